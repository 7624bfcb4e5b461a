//! Makes one table hold what another holds, or held: by reference in a clone, by difference in a restore.

use std::sync::Arc;

use super::replace::{Seen, with_op};
use super::{Applied, Missing, Op, Replacement};
use crate::mask::{End, Mask};
use crate::parts::{Outline, Part};
use crate::read::Address;
use crate::record::Reason;
use crate::segment::{Class, Meta, Segment};
use crate::system::{self, *};
use crate::{Frame, KeySet, ObjectId, Result, Table, Transaction};

/// The records of `class` that are current at the table's version, as (segment, the rows that are not among them).
fn current_records(table: &Table, class: Class) -> Result<Vec<(usize, Arc<roaring::RoaringBitmap>)>> {
    let mut found = Vec::new();
    let held_then = |outline: &Outline| outline.class == Class::History && outline.ends.1 > table.version;
    let mut parts = table.parts(|it| it.versions.0 <= table.version && (it.class == class || held_then(it)))?;
    parts.sort_by_key(|(_, part)| part.seniority());
    for (index, part) in parts {
        let absent = table.absent(&part, &part.segment.all_rows(), class)?;
        found.extend((absent.len() < u64::from(part.segment.meta.rows)).then_some((index, absent)));
    }
    Ok(found)
}

impl Transaction {
    /// Fills the new table `id`, which has the definition of `source`, with references to the source's segments.
    pub fn clone_from(&mut self, id: ObjectId, source: &Table) -> Result<()> {
        let (version, committed_at) = (self.state().version, self.state().committed_at);
        let left_behind = self.store().expired_at(&source.object, source.version)?;
        let (object, edit) = self.edit(id)?;
        for class in [Class::Rows, Class::Tombstones] {
            for (index, absent) in current_records(source, class)? {
                let original = &source.part(index)?.segment;
                let mut meta = Meta { class, cloned_from_ordinal: Some(edit.next_ordinal), ..original.meta.clone() };
                meta.stamp(version, committed_at);
                edit.next_ordinal += i64::from(meta.rows);
                let mut part = Part::new(Segment { id: None, meta, body: original.body.clone() });
                if !absent.is_empty() {
                    let ends = absent.iter().map(|row| End { row, version, ordinal: 0, reason: Reason::FOREIGN });
                    part.masks = part.masks.adding([Arc::new(Mask::new(ends.collect())?)]);
                }
                object.parts.loose.push(part);
            }
        }
        let expired = Arc::make_mut(&mut object.expired);
        expired.tombstones.clone_from(&source.object.expired.tombstones);
        // The clone has none of the source's history, so it cannot answer for the source times that need it.
        (expired.source_time, expired.lost_history) = (left_behind.source_time, left_behind.lost_history);
        (object.written, edit.entry.added) = (version, object.row_count() as i64);
        Ok(())
    }

    /// Gives table `id` the rows and positions of `source`, writing only what differs. `columns` names, for each of the
    /// table's columns, the source's column to read and the type to read it in.
    pub fn restore(&mut self, id: ObjectId, source: &Table, columns: &[crate::Column]) -> Result<Applied> {
        let table = self.table(id)?;
        let mut staging = self.store().staging();
        let wanted = [columns, &system::columns(&[POSITION, SOURCE_TIME])].concat();
        for (class, op) in [(Class::Rows, Op::UPSERT), (Class::Tombstones, Op::DELETE)] {
            for (index, absent) in current_records(source, class)? {
                let rows = (0..source.part(index)?.segment.meta.rows).filter(|&row| !absent.contains(row));
                let read = source.gather(&rows.map(|row| Address::new(index, row)).collect::<Vec<_>>(), &wanted)?;
                let mut frame: Frame = read.clone().retain(|id, _| id >= FIRST);
                for (own, theirs) in table.def.columns.iter().zip(columns) {
                    frame.set(own.id, read.values(theirs)?);
                }
                staging.push(&table.def, with_op(frame, op.exact()))?;
            }
        }
        let staged = staging.finish()?;
        if !table.def.keyed {
            return self.replace(id, &staged, &Replacement::default());
        }
        let seen = Seen::new(&table, &Missing::Delete);
        for chunk in staged.sorted.iter() {
            let keys = KeySet::new(&table.def, &chunk?.retain(|id, _| table.def.key.contains(&id)))?;
            seen.mark(table.hits(&keys, &[Class::Rows, Class::Tombstones])?.0.iter().map(|hit| hit.address));
        }
        self.define(id, |definition| {
            if let Some(def) = &mut definition.table {
                (def.epoch, def.source, def.truncates) =
                    (source.def.epoch, source.def.source.clone(), source.def.truncates.clone());
            }
        })?;
        let mut applied = self.apply(id, &staged)?;
        for class in [Class::Rows, Class::Tombstones] {
            applied.add(self.delete_rows(&table, seen.missing(&table, class)?.0, Op::DELETE.exact())?);
        }
        Ok(applied)
    }
}
