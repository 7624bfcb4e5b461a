//! What a read has to tell its user: each guess that it made, and each option that it had no use for.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::options::ReadOptions;

/// The notices of one read, or of all the reads of a load. Each topic is told once, however many files it is true of.
#[derive(Clone, Debug, Default)]
pub struct Notices {
    said: Vec<Notice>,
    /// The options that applied to some input; one that names columns is listed for each, as `time_unit created`.
    used: BTreeSet<String>,
    /// Lines above a header. All others that carry no row are counted by their batch.
    pub skipped: u64,
    /// Whether a log has rows of a snapshot that rank below all its streamed changes.
    pub has_early_snapshot: bool,
}

#[derive(Clone, Debug)]
struct Notice {
    topic: String,
    /// Where it was first met, or zero.
    line: u64,
    text: String,
    files: BTreeSet<String>,
}

/// The topics of changes that were put in the order of their file.
pub(crate) const PLACED: &str = "placed";
pub(crate) const TIES: &str = "ties";

impl Notices {
    /// Adds what a later input has to tell.
    pub fn merge(&mut self, later: Self) {
        self.used.extend(later.used);
        self.skipped += later.skipped;
        self.has_early_snapshot |= later.has_early_snapshot;
        for notice in later.said {
            match self.said.iter_mut().find(|known| known.topic == notice.topic) {
                Some(known) => known.files.extend(notice.files),
                None => self.said.push(notice),
            }
        }
    }

    pub fn tells_of_ties(&self) -> bool {
        self.said.iter().any(|notice| notice.topic == TIES || notice.topic == PLACED)
    }

    pub fn guesses(&self) -> Vec<String> {
        let text = |notice: &Notice| match notice.files.len() {
            0 | 1 => notice.text.clone(),
            2 => format!("{} (likewise in 1 more file)", notice.text),
            files => format!("{} (likewise in {} more files)", notice.text, files - 1),
        };
        self.said.iter().map(text).collect()
    }

    /// A notice for each of the options that no input had a use for. There is none if nothing was read.
    pub fn unused(&self, options: &ReadOptions) -> Vec<String> {
        if self.used.is_empty() {
            return Vec::new();
        }
        let given: BTreeSet<&str> = options.given.iter().map(|(name, _)| name.as_str()).collect();
        let unused = given.into_iter().filter(|name| !self.used.contains(*name));
        let mut notices: Vec<String> =
            unused.map(|name| format!("option {name} had no effect: {}", ReadOptions::purpose(name))).collect();
        if self.used.contains("time_unit") {
            let named = options.time_units.iter().filter_map(|(column, _)| column.as_ref());
            let unused = named.filter(|column| !self.used.contains(&unit_of(column)));
            notices.extend(unused.map(|column| {
                format!("option time_unit had no effect on \"{column}\", which is not a TIMESTAMP or TIME column")
            }));
        }
        notices
    }
}

/// How the use of `time_unit` for a column is noted.
pub(crate) fn unit_of(column: &str) -> String {
    format!("time_unit {}", column.to_lowercase())
}

/// Where the threads of one read write their notices. A block may be parsed twice, so a repeat adds nothing.
#[derive(Clone, Default)]
pub(crate) struct Notebook(Arc<Mutex<Notices>>);

impl Notebook {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Notices> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// About a whole file.
    pub(crate) fn say(&self, topic: &str, file: &str, text: impl std::fmt::Display) {
        self.note(topic, Some(file), 0, || format!("{file}: {text}"));
    }

    /// About a line, and any like it. The first one is named.
    pub(crate) fn say_at(&self, topic: &str, file: &str, line: u64, text: impl std::fmt::Display) {
        self.note(topic, Some(file), line, || format!("{file}, line {line}: {text}"));
    }

    /// About a column, whichever files it came from.
    pub(crate) fn say_of_column(&self, column: &str, text: impl std::fmt::Display) {
        self.note(&format!("column {column}"), None, 0, || format!("column \"{column}\" {text}"));
    }

    fn note(&self, topic: &str, file: Option<&str>, line: u64, text: impl FnOnce() -> String) {
        let said = &mut self.lock().said;
        let known = said.iter().position(|notice| notice.topic == topic);
        if known.is_some_and(|known| said[known].line <= line) {
            return;
        }
        let files = file.map(str::to_owned).into_iter().collect();
        let notice = Notice { topic: topic.to_owned(), line, text: text(), files };
        match known {
            Some(known) => said[known] = notice,
            None => said.push(notice),
        }
    }

    pub(crate) fn used(&self, options: &[&str]) {
        self.lock().used.extend(options.iter().map(|name| (*name).to_owned()));
    }
}

/// `1 line`, `2 lines`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
