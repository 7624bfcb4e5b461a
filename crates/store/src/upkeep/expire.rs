//! How far retention lets a table forget.

use crate::object::Expired;
use crate::{Object, Result, Snapshot, Store, Version};

impl Store {
    /// The last write that is older than the table's retention: every state from it on must stay readable.
    pub(crate) fn retention_floor(&self, table: &Object) -> Result<Version> {
        let Some(retention) = table.table()?.retention else { return Ok(table.floor()) };
        let cutoff = if retention == 0 { i64::MAX } else { self.now().saturating_sub(retention) };
        match self.version_at(table, cutoff)? {
            Some(version) => self.floor_at_or_below(table, version),
            None => Ok(table.floor()),
        }
    }

    /// The floor is always a write, so a reader that is below it has truly missed something.
    pub(super) fn floor_at_or_below(&self, table: &Object, version: Version) -> Result<Version> {
        Ok(self.context.catalog.last_write(table.id, version)?.unwrap_or(0).max(table.floor()))
    }

    /// The retention floor, lowered to what streams and views have yet to read.
    pub(super) fn storage_floor(&self, snapshot: &Snapshot, table: &Object) -> Result<Version> {
        let mut floor = if table.dropped.is_some() { table.written } else { self.retention_floor(table)? };
        for hold in snapshot.holders(table.id).flat_map(|object| &object.progress.holds) {
            if hold.table == table.id && hold.reach(table) < floor && !self.has_lapsed(hold, table)? {
                floor = self.floor_at_or_below(table, hold.reach(table))?;
            }
        }
        Ok(floor)
    }

    /// The table's record of what has expired, once its floor is `floor`.
    pub(crate) fn expired_at(&self, table: &Object, floor: Version) -> Result<Expired> {
        let mut expired = Expired { floor, ..Expired::clone(&table.expired) };
        for entry in self.log(table.id, table.floor(), floor)? {
            expired.source_time = expired.source_time.max(entry.source_time);
            expired.lost_history |= entry.ended > 0;
        }
        Ok(expired)
    }
}
