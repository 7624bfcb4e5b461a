//! Which columns a table's latest writes have changed. A reader of only other columns can pass over those writes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{ColumnId, Hold, Object, Version};

/// Kept for as long as every write only updates rows, and knows in which columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Updates {
    /// The last write of any other kind.
    since: Version,
    /// The last write after that which may have changed each column.
    columns: BTreeMap<ColumnId, Version>,
}

impl Updates {
    /// Those of `table` once the commit `version` has updated `columns`.
    pub fn after(table: &Object, columns: &BTreeSet<ColumnId>, version: Version) -> Self {
        let first = || Self { since: table.written, columns: BTreeMap::new() };
        let mut updates = table.updates.as_deref().cloned().unwrap_or_else(first);
        updates.columns.extend(columns.iter().map(|&column| (column, version)));
        updates
    }

    pub fn versions_mut(&mut self) -> impl Iterator<Item = &mut Version> {
        self.columns.values_mut().chain([&mut self.since])
    }

    fn last_change_of(&self, columns: &[ColumnId]) -> Version {
        columns.iter().filter_map(|column| self.columns.get(column)).copied().fold(self.since, Version::max)
    }
}

impl Hold {
    /// The latest version of `table` in which the holder would find nothing new.
    pub fn reach(&self, table: &Object) -> Version {
        match self.columns.as_ref().zip(table.updates.as_ref()) {
            Some((columns, updates)) if updates.last_change_of(columns) <= self.version => {
                self.version.max(table.written)
            }
            _ => self.version,
        }
    }
}
