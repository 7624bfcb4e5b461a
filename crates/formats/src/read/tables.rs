//! Which of the tables in a log are loaded.

use std::collections::BTreeSet;

use super::Job;
use crate::error::{Error, Result};

fn matches(table: &str, pattern: &str) -> bool {
    let (table, pattern) = (table.to_lowercase(), pattern.to_lowercase());
    let glob = glob::Pattern::new(&pattern).ok();
    let mut endings = std::iter::successors(Some(table.as_str()), |name| Some(name.split_once('.')?.1));
    endings.any(|name| name == pattern || glob.as_ref().is_some_and(|glob| glob.matches(name)))
}

/// Whether `source_table` chooses a table, given as `database.schema.table` or the end of that.
pub(super) fn is_chosen(table: &str, patterns: &[String]) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| matches(table, pattern))
}

/// Changes to several tables go into one only if each is named, or matches a wildcard.
pub(super) fn check_tables(tables: &BTreeSet<String>, job: &Job) -> Result<()> {
    let patterns = &job.options.source_tables;
    let is_meant = |table: &String| {
        let alone = |pattern: &String| tables.iter().filter(|other| matches(other, pattern)).count() == 1;
        patterns.iter().any(|pattern| matches(table, pattern) && (pattern.contains(['*', '?']) || alone(pattern)))
    };
    if tables.len() < 2 || job.retry.is_some() || tables.iter().all(is_meant) {
        return Ok(());
    }
    let names = tables.iter().take(50).map(String::as_str).collect::<Vec<_>>().join(", ");
    let advice = "choose one with source_table, or list several there if they are one table, renamed or sharded";
    Err(Error::in_file(&job.name, format!("the log has changes to {} tables: {names}; {advice}", tables.len())))
}
