//! What reading one of a dump's files has shown about it.

use std::collections::BTreeSet;

use evenkeel_formats::Changes;
use evenkeel_store::{Column, Frame, KeyDigest};
use serde::{Deserialize, Serialize};

use super::snapshot::Snapshot;
use crate::Result;
use crate::write::Target;

/// A dump with a file of more is not laid out by partition, and its record would be large.
const MOST_PARTITIONS: usize = 256;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Content {
    pub rows: u64,
    pub partitions: BTreeSet<KeyDigest>,
    /// Whether to read it again would do more than give the same rows.
    pub must_be_read: bool,
}

impl Content {
    /// If so, `partitions` is not complete.
    pub(super) fn is_too_mixed(&self) -> bool {
        self.partitions.len() > MOST_PARTITIONS
    }

    pub(super) fn note_partitions(&mut self, target: &Target, rows: &Frame) -> Result<()> {
        if !self.is_too_mixed() {
            self.partitions.extend(target.def.partitions_of(&target.details.partition_by, rows)?);
        }
        Ok(())
    }

    /// `rows` are those of `changes`, with their defaults.
    pub(super) fn add(&mut self, target: &Target, dump: &Snapshot, changes: &Changes, rows: &Frame) -> Result<()> {
        self.rows += rows.len() as u64;
        self.note_partitions(target, rows)?;
        let is_log = changes.ops.is_some() || changes.positions.is_some() || changes.source_times.is_some();
        let gets_new_default = |column: &Column| {
            !has_fixed_default(column)
                && changes.rows.column_by_name(&column.name).is_none()
                && !dump.ignores(target, column)
        };
        self.must_be_read |= is_log
            || !changes.rejects.is_empty()
            || (!rows.is_empty() && target.def.columns.iter().any(gets_new_default))
            || target.find_expired(rows)?.is_some_and(|expired| expired.contains(&true));
        Ok(())
    }
}

/// Only the plainest constants count. Text may be `'now'` to a column of another type.
fn has_fixed_default(column: &Column) -> bool {
    let Some(default) = column.default.as_deref().map(str::trim) else { return true };
    let quoted = default.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    match quoted {
        Some(text) => column.data_type.is_string() && !text.replace("''", "").contains('\''),
        None => {
            ["true", "false", "null"].iter().any(|word| default.eq_ignore_ascii_case(word))
                || default.chars().all(|c| c.is_ascii_digit() || "+-.".contains(c))
        }
    }
}
