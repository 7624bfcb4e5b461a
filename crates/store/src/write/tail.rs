//! Keeps a long transaction's own writes in few segments and masks.
//!
//! Each statement adds a segment and some masks, which every later lookup visits. So the newest of them are merged
//! whenever they are many and of like size, as the digits of a counter carry. A row is then merged a logarithmic number
//! of times, and a lookup meets a logarithmic number of segments.

use super::Output;
use crate::mask::Mask;
use crate::parts::Part;
use crate::segment::Class;
use crate::sort::sort_frame;
use crate::system::*;
use crate::{Frame, ObjectId, Result, Table, Transaction};

const LEAST_MERGED: usize = 8;

/// How many of the last `sizes` to merge: those that are each no larger than all that came after, if they are many.
fn due(sizes: impl DoubleEndedIterator<Item = u32>) -> usize {
    let mut total = 0;
    let is_small = |size: &u32| {
        let is_small = total == 0 || u64::from(*size) <= total;
        total += u64::from(*size);
        is_small
    };
    Some(sizes.rev().take_while(is_small).count()).filter(|count| *count >= LEAST_MERGED).unwrap_or(0)
}

impl Transaction {
    /// Call it between statements: it changes no row, but it does change their addresses.
    pub fn tidy(&mut self) -> Result<()> {
        for id in std::mem::take(&mut self.untidy) {
            if self.state().get(id).is_some() {
                Class::ALL.into_iter().try_for_each(|class| self.merge_segments(id, class))?;
                self.merge_masks(id)?;
            }
        }
        Ok(())
    }

    fn merge_segments(&mut self, id: ObjectId, class: Class) -> Result<()> {
        let object = self.read(id)?;
        let context = self.context();
        let is_own_and_small = |part: &Part| {
            let meta = &part.segment.meta;
            part.segment.id.is_none()
                && meta.cloned_from_ordinal.is_none()
                && (meta.bytes as usize) < context.chunk_bytes() / 32
                && (meta.rows as usize) < context.config.chunk_rows / 32
        };
        // Only the last segments, since a table without a key keeps its rows in the order of its segments.
        let mut own: Vec<(usize, &Part)> = object.parts.loose_of(class).collect();
        own.drain(..own.iter().rposition(|(_, part)| !is_own_and_small(part)).map_or(0, |at| at + 1));
        let count = due(own.iter().map(|(_, part)| part.segment.meta.rows));
        if count == 0 {
            return Ok(());
        }
        let chosen: Vec<usize> = own[own.len() - count..].iter().map(|(index, _)| *index).collect();
        let table = self.table(id)?;
        let merged = merge(&table, class, &chosen)?;
        let (object, _) = self.edit(id)?;
        let first_loose = object.parts.first_loose();
        for index in chosen.into_iter().rev() {
            object.parts.loose.remove(index - first_loose);
        }
        object.parts.loose.extend(merged);
        Ok(())
    }

    fn merge_masks(&mut self, id: ObjectId) -> Result<()> {
        let context = self.context().clone();
        for (index, committed) in self.read(id)?.parts.with_unsaved_masks(self.state().version) {
            let masks = self.read(id)?.parts.loose_masks(index);
            let kept = masks.list.len() - due(masks.list[committed..].iter().map(|mask| mask.count));
            if kept < masks.list.len() {
                let merged = masks.with_tail(kept, vec![Mask::merged(&context, &masks.list[kept..])?]);
                self.edit(id)?.0.parts.set_loose_masks(index, merged);
            }
        }
        Ok(())
    }
}

/// The records of some segments, with those that have ended set apart as history.
fn merge(table: &Table, class: Class, parts: &[usize]) -> Result<Vec<Part>> {
    let def = &table.def;
    let retired = def.retired.iter().filter(|(_, dropped)| *dropped == table.provisional.0);
    let all: Vec<_> = def.columns.iter().chain(retired.map(|(column, _)| column)).cloned().collect();
    let columns = if class == Class::Tombstones { def.columns_of(&def.key)? } else { all.clone() };
    let read = |&index: &usize| {
        let rows: Vec<u32> = (0..table.part(index)?.segment.meta.rows).collect();
        table.records(index, &columns, &rows)
    };
    let records = sort_frame(Frame::concat(&parts.iter().map(read).collect::<Result<Vec<_>>>()?)?, &def.key)?;
    let ends = records.optional_ints(END_VERSION);
    let ended = records.filter_by(|row| ends(row).is_some())?.conform(&all)?;
    let current = records.filter_by(|row| ends(row).is_none())?.without(&END);

    let output = Output::new(table);
    for (class, frame) in [(Class::History, ended), (class, current)] {
        // The commit gives these their values.
        output.add(0, class, frame.without(&[VERSION, COMMITTED_AT, END_VERSION]))?;
    }
    let (version, committed_at) = table.provisional;
    let stamped = output.into_segments()?.into_iter().map(|mut segment| {
        segment.meta.stamp(version, committed_at);
        Part::new(segment)
    });
    Ok(stamped.collect())
}
