//! Where a table's segments are after upkeep has changed their indexes. It opens only the manifests that are new.

use std::collections::{HashMap, HashSet};

use super::{Manifest, Parts};
use crate::Result;
use crate::store::Context;

pub(crate) struct Moves<'a> {
    context: &'a Context,
    before: &'a Parts,
    /// For each manifest that has stayed, by its name, the index of its first segment now.
    stayed: HashMap<&'a str, usize>,
    /// The indexes of all other segments, by their ids.
    others: HashMap<i64, usize>,
}

impl<'a> Moves<'a> {
    pub fn between(context: &'a Context, before: &'a Parts, after: &'a Parts) -> Result<Self> {
        let mut stayed = HashMap::new();
        let mut others: HashMap<i64, usize> =
            after.all_loose().filter_map(|(index, part)| Some((part.segment.id?, index))).collect();
        let known: HashSet<&str> = before.entries(context)?.iter().map(|entry| entry.file.name.as_str()).collect();
        for entry in after.entries(context)? {
            if known.contains(entry.file.name.as_str()) {
                stayed.insert(entry.file.name.as_str(), entry.first);
            } else {
                others.extend(Manifest::open(context, &entry.file)?.ids().iter().copied().zip(entry.indexes()));
            }
        }
        Ok(Self { context, before, stayed, others })
    }

    /// The new index of the segment that was at `index`, unless it is gone.
    pub fn follow(&self, index: usize) -> Result<Option<usize>> {
        if let Some(root) = self.before.root().filter(|_| index < self.before.first_loose()) {
            let entry = root.entry_of(self.context, index)?;
            if let Some(first) = self.stayed.get(entry.file.name.as_str()) {
                return Ok(Some(first + (index - entry.first)));
            }
        }
        Ok(self.before.get(self.context, index)?.segment.id.and_then(|id| self.others.get(&id).copied()))
    }

    /// The new indexes of the segments that the table did not have before.
    pub fn arrivals(&self) -> Result<Vec<usize>> {
        let mut arrivals = self.others.clone();
        for id in self.before.loose.iter().filter_map(|part| part.segment.id) {
            arrivals.remove(&id);
        }
        let entries = self.before.entries(self.context)?.iter();
        for entry in entries.filter(|entry| !self.stayed.contains_key(entry.file.name.as_str())) {
            for id in Manifest::open(self.context, &entry.file)?.ids() {
                arrivals.remove(id);
            }
        }
        Ok(arrivals.into_values().collect())
    }
}
