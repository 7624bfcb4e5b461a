//! Delta Lake tables: the rows of one version, or the change feed from one version to another.
//!
//! Among the files of a load, a table goes by the path of its log. Only `kernel` knows the library.

mod kernel;

use std::path::{Path, PathBuf};

use evenkeel_io::files;
use xxhash_rust::xxh3::xxh3_128;

pub(crate) use self::kernel::batches;
use crate::error::{Error, Result};
use crate::input::WILDCARDS;

pub(crate) const LOG: &str = "_delta_log";

pub(crate) fn is_log(path: &Path) -> bool {
    path.ends_with(LOG)
}

/// The log of the table that a path names, if it names one.
fn log_of(path: &str) -> Result<Option<PathBuf>> {
    let log = if is_log(Path::new(path)) { PathBuf::from(path) } else { Path::new(path).join(LOG) };
    let exists = match files::is_remote(path) {
        true if path.contains(WILDCARDS) => false,
        true => !listing(&log)?.is_empty(),
        false => log.is_dir(),
    };
    Ok(exists.then_some(log))
}

/// A notice, if a pattern picks files out of a table. Those are not its rows.
pub fn replaced_files_notice(pattern: &str) -> Result<Option<String>> {
    let Some(wildcard) = pattern.find(WILDCARDS) else { return Ok(None) };
    let folder = pattern[..wildcard].rsplit_once('/').map_or(".", |(folder, _)| folder);
    let advice = "its files also have the rows that it replaced; its own path gives its present rows";
    Ok(log_of(folder)?.map(|_| format!("{folder} is a Delta table, and {advice}")))
}

fn listing(log: &Path) -> Result<Vec<files::Entry>> {
    files::list(log).map_err(|cause| Error::io(log.display(), cause))
}

/// The hash of the newest commit.
pub(crate) fn fingerprint(log: &Path) -> Result<u128> {
    let is_commit = |path: &PathBuf| path.parent() == Some(log) && path.extension().is_some_and(|it| it == "json");
    let newest = listing(log)?.into_iter().map(|entry| entry.path).filter(is_commit).max();
    let commit = newest.map(|commit| files::read(&commit)).transpose();
    Ok(xxh3_128(&commit.map_err(|cause| Error::io(log.display(), cause))?.unwrap_or_default()))
}

pub struct DeltaTable {
    log: PathBuf,
}

/// The newest state of a table.
pub struct DeltaHead {
    pub version: u64,
    pub has_change_feed: bool,
}

impl DeltaTable {
    pub fn at(path: &str) -> Result<Option<Self>> {
        Ok(log_of(path)?.map(|log| Self { log }))
    }

    /// For one of the paths that [`crate::expand`] gave.
    pub fn of_log(path: &Path) -> Option<Self> {
        is_log(path).then(|| Self { log: path.to_owned() })
    }

    /// A load of this path need not list the table's files to see that it is one.
    pub fn log(&self) -> String {
        self.log.display().to_string()
    }

    /// The path of its folder.
    pub fn name(&self) -> String {
        self.log.parent().filter(|folder| *folder != "").unwrap_or(Path::new(".")).display().to_string()
    }

    pub fn head(&self) -> Result<DeltaHead> {
        kernel::head(self)
    }

    /// A hash of the commit that made a version, if the log has it. It tells a table from one that took its place.
    pub fn commit(&self, version: u64) -> Result<Option<String>> {
        match files::read(&self.log.join(format!("{version:020}.json"))) {
            Ok(commit) => Ok(Some(format!("{:032x}", xxh3_128(&commit)))),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::io(self.log.display(), cause)),
        }
    }
}
