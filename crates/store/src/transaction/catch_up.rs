//! Lets a transaction commit although its tables have been compacted since it began.
//!
//! A mask names rows by their place, which compaction changes. Their identity stays, so the transaction's masks move
//! to the new segments by that.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Transaction;
use crate::mask::Orphans;
use crate::parts::{Moves, Parts};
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
            let Some(parts) = self.moved_parts(&own.parts, &compacted.parts)? else { continue };
            let own =
                Object { parts, layout: compacted.layout, expired: compacted.expired.clone(), ..Object::clone(own) };
            self.state.objects.put(own);
            Arc::make_mut(&mut self.base).objects.put(Object::clone(compacted));
        }
        Ok(())
    }

    /// The parts of `compacted` with this transaction's masks, and then its own parts.
    fn moved_parts(&self, own: &Parts, compacted: &Parts) -> Result<Option<Parts>> {
        let context = self.context();
        let moves = Moves::between(context, own, compacted)?;
        let mut parts = compacted.clone();
        let mut orphans = Orphans::default();
        for (index, committed) in own.with_unsaved_masks(self.state.version) {
            let segment = own.get(context, index)?.segment.clone();
            if segment.id.is_none() {
                continue;
            }
            let masks = &own.loose_masks(index).list[committed..];
            match moves.follow(index)? {
                Some(moved) => parts.add_masks(moved, masks.iter().cloned()),
                None => {
                    let ends = masks.iter().map(|mask| mask.ends(context)).collect::<Result<Vec<_>>>()?;
                    orphans.add(context, &segment, ends.concat())?;
                }
            }
        }
        if !orphans.is_empty() {
            for index in moves.arrivals()? {
                let adopted = orphans.adopt(context, &compacted.get(context, index)?.segment)?;
                parts.add_masks(index, adopted.map(Arc::new));
            }
        }
        parts.loose.extend(own.loose.iter().filter(|part| part.segment.id.is_none()).cloned());
        Ok(orphans.is_empty().then_some(parts))
    }
}
