//! Questions about past commits.

use super::sql::Values;
use super::{Catalog, Sql};
use crate::{ObjectId, Result, Version};

/// What one commit did to one object.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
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

impl LogEntry {
    pub(crate) fn count_in(&mut self, more: &Self) {
        self.added += more.added;
        self.removed += more.removed;
        self.ended += more.ended;
        self.source_time = self.source_time.max(more.source_time);
    }
}

impl Catalog {
    fn entries(&self, sql: &'static str, values: Values) -> Result<Vec<LogEntry>> {
        let entry = |(object, version, committed_at, statement, added, removed, ended, source_time, note)| LogEntry {
            object,
            version,
            committed_at,
            statement,
            added,
            removed,
            ended,
            source_time,
            note,
        };
        self.read(|catalog| Ok(catalog.rows(sql, values)?.into_iter().map(entry).collect()))
    }

    pub fn whole_log(&self, to: Version) -> Result<Vec<LogEntry>> {
        self.entries("SELECT * FROM log WHERE version <= ?1 ORDER BY version", &[&to])
    }

    pub fn log(&self, object: ObjectId, from: Version, to: Version) -> Result<Vec<LogEntry>> {
        self.entries(
            "SELECT * FROM log WHERE object = ?1 AND version > ?2 AND version <= ?3 ORDER BY version",
            &[&object, &from, &to],
        )
    }

    /// The first commit after `version` that added or removed rows.
    pub fn first_change_after(&self, object: ObjectId, version: Version) -> Result<Option<LogEntry>> {
        let sql = "SELECT * FROM log WHERE object = ?1 AND version > ?2 AND added + removed > 0
                   ORDER BY version LIMIT 1";
        Ok(self.entries(sql, &[&object, &version])?.pop())
    }

    /// The last commit up to `version` that wrote records.
    pub fn last_write(&self, object: ObjectId, version: Version) -> Result<Option<Version>> {
        let sql = "SELECT * FROM log WHERE object = ?1 AND version <= ?2 AND source_time IS NOT NULL
                   ORDER BY version DESC LIMIT 1";
        Ok(self.entries(sql, &[&object, &version])?.pop().map(|entry| entry.version))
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
        let time = |catalog: &dyn Sql, version| Ok(first_from(catalog, object, version)?.map(|(_, time)| time));
        self.read(|catalog| versions.iter().map(|&version| time(catalog, version)).collect())
    }
}

fn first_from(catalog: &dyn Sql, object: ObjectId, version: Version) -> Result<Option<(Version, i64)>> {
    let sql = "SELECT version, committed_at FROM log WHERE object = ?1 AND version >= ?2 ORDER BY version LIMIT 1";
    catalog.row(sql, &[&object, &version])
}
