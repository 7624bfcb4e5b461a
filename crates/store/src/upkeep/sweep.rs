//! Deletes what nothing reaches any more. A file has no owner: any table, or any reader's lease, can keep it.

use std::collections::HashSet;

use super::reach::Reach;
use crate::catalog::{Writer, values};
use crate::sharing::writer_of;
use crate::{Effort, Result, Snapshot, Store};

/// How long log entries stay that no read of a table needs, in microseconds.
const LOG_RETENTION: i64 = 7 * 86_400_000_000;

impl Store {
    /// Returns how many files it deleted. Only `Effort::Vacuum` looks for files that a crashed writer left.
    pub fn sweep(&self, effort: Effort) -> Result<usize> {
        if !self.exists() {
            return Ok(0);
        }
        self.remove_dropped()?;
        // In this order: a reader that the leases do not show yet starts at this revision or a later one.
        let (before, manifests_stay) = self.context.snapshot()?;
        let oldest_read = self.context.lease.live()?.into_values().fold(before.revision, i64::min);
        let is_thorough = effort == Effort::Vacuum;
        let deleted = self.delete_due_files(&before, oldest_read)?;
        drop(manifests_stay);
        let mut files = Vec::new();
        self.context.catalog.write(|writer| {
            let garbage = writer.take_garbage(oldest_read)?;
            let latest = self.context.snapshot()?.0;
            if !garbage.is_empty() {
                let reach = Reach::of_snapshot(&self.context, &latest)?;
                let left = garbage.iter().filter_map(|(file, _)| file.clone()).filter(|file| !deleted.contains(file));
                files = reach.unreached(left)?;
                for blob in garbage.iter().filter_map(|(_, blob)| *blob).filter(|&blob| !reach.has_blob(blob)) {
                    writer.run("DELETE FROM blobs WHERE id = ?1", values![blob])?;
                }
            }
            if is_thorough {
                self.trim_log(writer, &latest)?;
                writer.catalog.shrink()?;
            }
            Ok((is_thorough || !garbage.is_empty()).then_some(()))
        })?;
        if is_thorough {
            files.extend(self.orphans()?);
        }
        files.iter().try_for_each(|file| self.context.folder.delete(file))?;
        Ok(deleted.len() + files.len())
    }

    /// They go before the catalog forgets them, so that after a failure or a crash the next sweep still knows of them.
    fn delete_due_files(&self, snapshot: &Snapshot, oldest_read: i64) -> Result<HashSet<String>> {
        let sql = "SELECT file FROM garbage WHERE file IS NOT NULL GROUP BY file HAVING max(revision) <= ?1";
        let mut due: Vec<String> = self.context.catalog.read(|catalog| catalog.column(sql, &[&oldest_read]))?;
        if !due.is_empty() {
            due = Reach::of_snapshot(&self.context, snapshot)?.unreached(due)?;
        }
        due.iter().try_for_each(|file| self.context.folder.delete(file))?;
        Ok(due.into_iter().collect())
    }

    /// Deletes the old entries that no floor will ever pass: of dropped objects, and of commits that only made progress.
    fn trim_log(&self, writer: &Writer, latest: &Snapshot) -> Result<()> {
        let now = self.now();
        let sql = "DELETE FROM log WHERE committed_at < ?1 AND object NOT IN (SELECT id FROM objects)";
        writer.run(sql, values![now - LOG_RETENTION])?;
        for object in latest.objects() {
            let Some(retention) = object.table().map_or(Some(0), |table| table.retention) else { continue };
            writer.run(
                "DELETE FROM log WHERE object = ?1 AND committed_at < ?2 AND version < ?3 AND source_time IS NULL
                 AND version NOT IN (SELECT version FROM definitions WHERE object = ?1)",
                values![object.id, now.saturating_sub(retention.max(LOG_RETENTION)), object.touched],
            )?;
        }
        Ok(())
    }

    /// Removes the dropped objects that no tag reaches.
    fn remove_dropped(&self) -> Result<()> {
        let is_due = |snapshot: &Snapshot, object: &crate::Object| {
            let lived = object.created..object.dropped.unwrap_or(0);
            object.definition.table.is_none() || !snapshot.pins().iter().any(|pin| lived.contains(pin))
        };
        let snapshot = self.context.snapshot()?.0;
        if !snapshot.dropped().any(|object| is_due(&snapshot, object)) {
            return Ok(());
        }
        self.context.catalog.write(|writer| {
            let latest = self.context.snapshot()?.0;
            for object in latest.dropped().filter(|object| is_due(&latest, object)) {
                writer.remove_object(&self.context, object)?;
                for lock in [object.id.to_string(), format!("{}-upkeep", object.id)] {
                    let _ = std::fs::remove_file(self.path().join("locks").join(lock));
                }
            }
            Ok(Some(()))
        })?;
        Ok(())
    }

    /// Files that the catalog does not know, whose writer is dead.
    fn orphans(&self) -> Result<Vec<String>> {
        if self.storage() != self.path() {
            crate::site::check_owner(&self.context.folder, &self.context.catalog.identity()?)?;
        }
        // In this order, so that a file is never taken for an orphan while it passes from its writer to the catalog.
        let mut files = self.context.folder.data_files()?;
        let leases = self.context.lease.live()?;
        let (latest, _manifests_stay) = self.context.snapshot()?;
        let waiting = self.context.catalog.garbage_files()?;
        files
            .retain(|file| writer_of(file).is_some_and(|lease| !leases.contains_key(lease)) && !waiting.contains(file));
        Reach::of_snapshot(&self.context, &latest)?.unreached(files)
    }
}
