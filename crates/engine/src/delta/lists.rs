//! The published files of each manifest, in a list of its own. An entry of the log names only the lists, so the next
//! one need not look at the manifests that have stayed as they were.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use evenkeel_io::files;
use evenkeel_store::{Column, StoredGroup};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::data::Added;
use crate::Result;

/// Delta Lake's tools leave a folder alone if its name starts with an underscore.
const FOLDER: &str = "_evenkeel";

/// A file, with its statistics as the log has them.
#[derive(Serialize, Deserialize)]
pub(super) struct Described {
    pub file: Added,
    pub stats: String,
}

/// Those of one published table.
pub(super) struct Lists(PathBuf);

/// It differs whenever the list would. The table's loose segments have none.
pub(super) fn name(group: &StoredGroup, columns: &[Column]) -> Result<Option<String>> {
    let columns = xxh3_64(&serde_json::to_vec(columns)?);
    Ok(group.fingerprint.map(|rows| format!("{rows:032x}-{columns:016x}.json")))
}

impl Lists {
    pub fn of(table_folder: &Path) -> Self {
        Self(table_folder.join(FOLDER))
    }

    pub fn read(&self, name: &str) -> Result<Vec<Described>> {
        Ok(serde_json::from_slice(&files::read(&self.0.join(name))?)?)
    }

    pub fn write(&self, name: &str, list: &[Described]) -> Result<()> {
        files::create_folder(&self.0)?;
        files::write_whole(&self.0.join(name), serde_json::to_vec(list)?.as_slice())?;
        Ok(files::sync_folder(&self.0)?)
    }

    pub fn remove_all_but(&self, kept: &BTreeSet<String>) -> Result<()> {
        let is_kept = |path: &Path| path.file_name().and_then(|name| name.to_str()).is_some_and(|it| kept.contains(it));
        Ok(files::list(&self.0)?.iter().filter(|it| !is_kept(&it.path)).try_for_each(|it| files::remove(&it.path))?)
    }
}
