//! Questions about past commits.

use rusqlite::{Connection, OptionalExtension, Params};

use super::Catalog;
use crate::{ObjectId, Result, Version};

/// What one commit did to one object.
#[derive(Clone, Debug, Default)]
pub struct LogEntry {
    pub object: ObjectId,
    pub version: Version,
    pub committed_at: i64,
    pub statement: String,
    pub added: i64,
    pub removed: i64,
    pub(crate) ended: i64,
    pub(crate) source_time: Option<i64>,
    /// Whatever the layer above recorded.
    pub note: Option<String>,
}

impl Catalog {
    /// The log entries for which the SQL in `filter` holds.
    fn entries(&self, filter: &str, values: impl Params) -> Result<Vec<LogEntry>> {
        self.read(|catalog| {
            let mut query = catalog.prepare_cached(&format!("SELECT * FROM log WHERE {filter}"))?;
            let entries = query.query_map(values, |row| {
                let (object, version, committed_at, statement, added, removed, ended, source_time, note) =
                    row.try_into()?;
                Ok(LogEntry { object, version, committed_at, statement, added, removed, ended, source_time, note })
            })?;
            Ok(entries.collect::<Result<_, _>>()?)
        })
    }

    pub fn whole_log(&self, to: Version) -> Result<Vec<LogEntry>> {
        self.entries("version <= ? ORDER BY version", [to])
    }

    pub fn log(&self, object: ObjectId, from: Version, to: Version) -> Result<Vec<LogEntry>> {
        self.entries("object = ? AND version > ? AND version <= ? ORDER BY version", [object, from, to])
    }

    /// The first commit after `version` that added or removed rows.
    pub fn first_change_after(&self, object: ObjectId, version: Version) -> Result<Option<LogEntry>> {
        let filter = "object = ? AND version > ? AND added + removed > 0 ORDER BY version LIMIT 1";
        Ok(self.entries(filter, [object, version])?.pop())
    }

    /// The last commit up to `version` that wrote records.
    pub fn last_write(&self, object: ObjectId, version: Version) -> Result<Option<Version>> {
        let filter = "object = ? AND version <= ? AND source_time IS NOT NULL ORDER BY version DESC LIMIT 1";
        Ok(self.entries(filter, [object, version])?.pop().map(|entry| entry.version))
    }

    /// The object's last commit at or before `time`, up to version `latest`.
    pub fn version_at(&self, object: ObjectId, time: i64, latest: Version) -> Result<Option<Version>> {
        self.read(|catalog| {
            // Commit times never go back, so a search over versions spares an index on them.
            let (mut low, mut high, mut found) = (0, latest, None);
            while low <= high {
                let middle = if found.is_none() { low } else { low + (high - low) / 2 };
                match first_from(catalog, object, middle)? {
                    Some((version, at)) if version <= high && at <= time => (low, found) = (version + 1, Some(version)),
                    _ => high = middle - 1,
                }
            }
            Ok(found)
        })
    }

    /// The commit time of each of the object's `versions`.
    pub fn times(&self, object: ObjectId, versions: &[Version]) -> Result<Vec<Option<i64>>> {
        let time = |catalog: &Connection, version| Ok(first_from(catalog, object, version)?.map(|(_, time)| time));
        self.read(|catalog| versions.iter().map(|&version| time(catalog, version)).collect())
    }
}

fn first_from(catalog: &Connection, object: ObjectId, version: Version) -> Result<Option<(Version, i64)>> {
    let sql = "SELECT version, committed_at FROM log WHERE object = ? AND version >= ? ORDER BY version LIMIT 1";
    Ok(catalog.prepare_cached(sql)?.query_row([object, version], |row| row.try_into()).optional()?)
}
