//! Work that changes no answer: compaction, expiry, deleting files, checking them and copying them.

mod backup;
mod compact;
mod erase;
mod expire;
mod merge;
mod policy;
mod reach;
mod relist;
mod sweep;
mod verify;

pub use self::backup::BackupReport;
pub use self::erase::Purge;
pub(crate) use self::merge::Merge;
use crate::{Object, ObjectId, Result, Snapshot, Store, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Only what has become due. Cheap when nothing has, so it can follow every commit.
    Routine,
    /// Leaves the fewest segments and no masked rows.
    Optimize,
    /// Leaves nothing that has expired.
    Vacuum,
}

/// Their writers wait while they are put in place, and each keeps a lock until then.
const TABLES_PER_SYNC: usize = 128;

fn upkeep_lock(table: ObjectId) -> String {
    format!("{table}-upkeep")
}

impl Store {
    /// Expires and compacts one table. Returns whether anything changed; `sweep` then deletes what was let go of.
    pub fn maintain(&self, id: ObjectId, effort: Effort) -> Result<bool> {
        if effort == Effort::Routine {
            return Ok(self.maintain_due(&[id])? > 0);
        }
        if self.context.snapshot()?.0.objects.get(id).is_none_or(|object| object.definition.table.is_none()) {
            return Ok(false);
        }
        let alone = self.lock_named(&upkeep_lock(id))?;
        let done = self.swap_in(self.rewrite(id, effort, None)?.as_slice())?;
        drop(alone);
        Ok(done + self.maintain_due(&[id])? > 0)
    }

    /// The routine upkeep of some tables, which share their syncs. Returns how many compactions it made.
    pub fn maintain_due(&self, tables: &[ObjectId]) -> Result<usize> {
        let mut done = 0;
        let mut tables = tables.to_vec();
        // One merge can fill the next tier, but there are only so many tiers.
        for _ in 0..8 {
            let (latest, files_stay) = self.context.snapshot()?;
            tables = self.due_for_upkeep(&latest, &tables)?;
            drop(files_stay);
            let before = done;
            for group in tables.chunks(TABLES_PER_SYNC) {
                done += self.compact_together(group)?;
            }
            if done == before {
                break;
            }
        }
        Ok(done)
    }

    pub fn due_for_upkeep(&self, snapshot: &Snapshot, tables: &[ObjectId]) -> Result<Vec<ObjectId>> {
        let mut due = Vec::new();
        for object in tables.iter().filter_map(|&id| snapshot.objects.get(id)) {
            if object.definition.table.is_none() {
                continue;
            }
            // Without a pin on the snapshot, its manifests may be gone. The compaction then looks at the latest ones.
            let ends = policy::ends_of_files(&self.context, object);
            let is_due = policy::is_due(&self.context, object).unwrap_or(true);
            if is_due || ends.map_or(Ok(true), |ends| self.has_expired_file(snapshot, object, ends))? {
                due.push(object.id);
            }
        }
        Ok(due)
    }

    /// Passes over a table that somebody else is compacting.
    fn compact_together(&self, tables: &[ObjectId]) -> Result<usize> {
        let mut locks = Vec::new();
        let mut rewrites = Vec::new();
        for &id in tables {
            let Some(alone) = self.try_lock(&upkeep_lock(id))? else { continue };
            locks.push(alone);
            rewrites.extend(self.rewrite(id, Effort::Routine, None)?);
        }
        self.swap_in(&rewrites)
    }

    /// Whether so much is due that lookups suffer, and a writer should not add more before it has been seen to.
    pub fn is_overdue(&self, table: &Object) -> bool {
        policy::is_overdue(&self.context, table)
    }

    /// Whether a whole file has passed out of retention since the floor last moved.
    fn has_expired_file(
        &self,
        snapshot: &Snapshot,
        object: &Object,
        ends: impl Iterator<Item = Version>,
    ) -> Result<bool> {
        match ends.filter(|&end| end > object.floor()).min() {
            Some(end) => Ok(end <= self.storage_floor(snapshot, object)?),
            None => Ok(false),
        }
    }
}
