//! Lets a transaction commit although its tables have been compacted since it began.
//!
//! A mask names rows by their place, which compaction changes. Their identity stays, so the transaction's masks move
//! to the new segments by that.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Transaction;
use crate::mask::{Mask, Orphans};
use crate::object::Part;
use crate::{Object, ObjectId, Result, Snapshot};

impl Transaction {
    /// Takes over the layout that `newer` has for those of `tables` that no commit has touched. One that it cannot take
    /// over is left for the commit to find. The rows' addresses change.
    pub fn catch_up(&mut self, newer: &Snapshot, tables: impl FnOnce() -> BTreeSet<ObjectId>) -> Result<()> {
        // The commit compares a new hold or pin with what had expired when the transaction began.
        let keeps_more = |id: &ObjectId| {
            let kept = |object: &Arc<Object>| (object.progress.holds.clone(), object.definition.pin);
            self.state.get(*id).is_some_and(|now| kept(now) != self.base.get(*id).map(kept).unwrap_or_default())
        };
        if newer.revision == self.base.revision || self.edits.keys().any(keeps_more) {
            return Ok(());
        }
        for id in tables() {
            let (Some(before), Some(compacted), Some(own)) = (self.base.get(id), newer.get(id), self.state.get(id))
            else {
                continue;
            };
            let is_only_compacted = compacted.touched == before.touched && compacted.layout != before.layout;
            if !is_only_compacted || compacted.expired.tombstones != before.expired.tombstones {
                continue;
            }
            let Some(parts) = self.moved_parts(own, compacted)? else { continue };
            let own =
                Object { parts, layout: compacted.layout, expired: compacted.expired.clone(), ..Object::clone(own) };
            self.state.objects.put(own);
            Arc::make_mut(&mut self.base).objects.put(Object::clone(compacted));
        }
        Ok(())
    }

    /// The parts of `compacted` with this transaction's masks, and then its own parts.
    fn moved_parts(&self, own: &Object, compacted: &Object) -> Result<Option<Vec<Part>>> {
        let context = self.context();
        let mut parts = compacted.parts.clone();
        let mut places: HashMap<_, _> = parts.iter().enumerate().map(|(at, part)| (part.segment.id, at)).collect();
        let mut orphans = Orphans::default();
        for part in own.parts.iter().filter(|part| part.segment.id.is_some()) {
            let masks = part.masks.list.iter().filter(|mask| mask.blob.is_none());
            match places.remove(&part.segment.id) {
                Some(at) => parts[at].masks = parts[at].masks.adding(masks.cloned()),
                None => {
                    let ends = masks.map(|mask| mask.ends(context)).collect::<Result<Vec<_>>>()?;
                    orphans.add(context, &part.segment, ends.concat())?;
                }
            }
        }
        for at in places.into_values() {
            let adopted: Option<Mask> = orphans.adopt(context, &parts[at].segment)?;
            parts[at].masks = parts[at].masks.adding(adopted.map(Arc::new));
        }
        parts.extend(own.parts.iter().filter(|part| part.segment.id.is_none()).cloned());
        Ok(orphans.is_empty().then_some(parts))
    }
}
