//! Tells a file that was loaded before, where neither a key nor a position would.

use std::path::Path;

use evenkeel_formats::{Changes, Reader};

use super::stager::Stager;
use crate::Result;
use crate::sql::Options;
use crate::work::Work;
use crate::write::loaded_files::{self, LoadedFile};

/// The options that choose a part of a file.
pub(super) const PARTS: [&str; 3] = ["sheet", "delta_version", "delta_changes_from"];

impl Stager {
    /// Whether loading a file twice could do harm. `head` has its first changes.
    pub fn cannot_tell_repeats(&self, path: &Path, head: &[Changes]) -> bool {
        let has_rows = |changes: &&Changes| changes.rows.num_rows() > 0;
        // Loaded again, a full load would undo the changes that followed it.
        let is_log = |changes: &Changes| changes.ops.is_some() || evenkeel_formats::is_full_load(path);
        let lacks_positions = head.iter().filter(has_rows).any(|it| is_log(it) && it.positions.is_none());
        self.settings.snapshot.is_none()
            && (!self.has_key() || lacks_positions && self.target.details.sequence.is_empty())
    }

    /// Has the load record the file, and returns true, unless it is a repeat that is to be skipped.
    pub fn admit_file(&mut self, work: &Work, path: &Path, reader: &Reader, options: &Options) -> Result<bool> {
        let name = path.display().to_string();
        let mut content = format!("{:032x}", evenkeel_formats::fingerprint(path)?);
        content.push_str(options.text("source_table").unwrap_or_default());
        content.extend(PARTS.iter().filter_map(|part| Some(format!(" {part} {}", options.text(part)?))));
        let file = LoadedFile { fingerprint: content.clone() + &reader.partition(), name: name.clone() };
        // Files were recorded without their partitions before those became columns.
        let unpartitioned = LoadedFile { fingerprint: content, name: name.clone() };
        let is_repeat = self.files.iter().any(|other| other.fingerprint == file.fingerprint)
            || loaded_files::was_loaded(work, self.target.id, &file)?
            || loaded_files::loaded_as(work, self.target.id, &unpartitioned)?.as_ref() == Some(&name);
        let table = evenkeel_formats::DeltaTable::of_log(path);
        if is_repeat && !self.settings.force {
            let name = table.map_or(name, |table| table.name());
            self.notices.push(format!(
                "{name} was skipped, because the same content is loaded already; force = true loads it again"
            ));
            return Ok(false);
        }
        let has_rows = work.txn.state().get(self.target.id).is_some_and(|table| table.row_count() > 0);
        if let Some(table) = table.filter(|_| has_rows && !reader.format().is_change_log()) {
            self.notices.push(format!(
                "all rows of {} were added, also any that were loaded before; mode = 'snapshot' compares instead",
                table.name()
            ));
        }
        self.files.push(file);
        Ok(true)
    }
}
