//! Compares new rows with a table, and writes only the difference.
//!
//! The new rows are sorted by key, so each chunk meets one range of the table. A bitmap for each segment notes the rows
//! that the new ones name; what is left unmarked at the end is missing.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::UInt8Array;
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::apply::Writing;
use super::walk::describe_key;
use super::{Applied, Op, Staged};
use crate::read::{Address, Match};
use crate::segment::{Class, covering};
use crate::sort::{Order, group_starts};
use crate::system::*;
use crate::{Column, ColumnId, Error, Frame, KeySet, ObjectId, Result, Table, Transaction};

/// What happens to rows of the table that the new rows do not name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Missing {
    Keep,
    Delete,
    /// Deleted only where these columns have values that the new rows have too.
    DeleteWithin(Vec<ColumnId>),
    /// Deleted everywhere but in these partitions.
    DeleteOutside(crate::Partitions),
}

/// What happens when two new rows have one key and different values, and neither has the higher position.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Duplicates {
    Refuse,
    LastWins,
}

#[derive(Clone, Debug)]
pub struct Replacement {
    pub missing: Missing,
    pub duplicates: Duplicates,
    /// Columns that do not make a row different.
    pub ignore: Vec<ColumnId>,
    /// Keys that never count as missing.
    pub spared: Vec<Frame>,
}

impl Default for Replacement {
    fn default() -> Self {
        Self { missing: Missing::Delete, duplicates: Duplicates::LastWins, ignore: Vec::new(), spared: Vec::new() }
    }
}

/// The rows of a table that new rows have named, and the partitions that those lie in.
pub(super) struct Seen<'a> {
    missing: &'a Missing,
    pub rows: Vec<Mutex<RoaringBitmap>>,
    pub partitions: Mutex<Vec<Frame>>,
}

impl<'a> Seen<'a> {
    pub fn new(table: &Table, missing: &'a Missing) -> Self {
        Self {
            missing,
            rows: (0..table.object.parts.len()).map(|_| Mutex::default()).collect(),
            partitions: Mutex::default(),
        }
    }

    pub fn mark(&self, addresses: impl Iterator<Item = Address>) {
        addresses.for_each(|address| self.mark_rows(address.part(), address.row()..address.row() + 1));
    }

    fn mark_rows(&self, part: usize, rows: Range<u32>) {
        if *self.missing != Missing::Keep {
            self.rows[part].lock().insert_range(rows);
        }
    }

    pub fn note_partitions(&self, table: &Table, rows: &Frame) -> Result<()> {
        if let Missing::DeleteWithin(columns) = self.missing {
            let partitions = KeySet::new(&table.def, &rows.clone().retain(|id, _| columns.contains(&id)))?;
            self.partitions.lock().push(partitions.frame());
        }
        Ok(())
    }

    /// The current records of `class` that were not named, segment by segment, and how many were in question.
    pub fn missing(&self, table: &Table, class: Class) -> Result<(Vec<(usize, RoaringBitmap)>, u64)> {
        let partitions = Frame::concat(&self.partitions.lock())?;
        let within = match self.missing {
            Missing::Keep => return Ok(Default::default()),
            Missing::DeleteWithin(_) if partitions.is_empty() => return Ok(Default::default()),
            Missing::DeleteWithin(_) => Some(KeySet::new(&table.def, &partitions)?),
            Missing::Delete | Missing::DeleteOutside(_) => None,
        };
        let (mut missing, mut covered) = (Vec::new(), 0);
        let parts = match &within {
            Some(within) => table.parts_with(within, |outline| outline.class == class)?,
            None => table.parts_of(class)?,
        };
        for (index, part) in parts {
            let mut rows = RoaringBitmap::new();
            match &within {
                Some(within) => rows.extend(table.matches(within, index)?.into_iter().flat_map(Match::rows)),
                None => drop(rows.insert_range(0..part.segment.meta.rows)),
            }
            if let Missing::DeleteOutside(spared) = self.missing {
                rows -= table.rows_within(&part, spared)?;
            }
            rows -= &**part.masks.all(&table.context)?;
            covered += rows.len();
            missing.push((index, rows - &*self.rows[index].lock()));
        }
        Ok((missing, covered))
    }
}

impl Transaction {
    /// Makes the table hold the staged rows. This is an edit: it wins whatever the positions.
    pub fn replace(&mut self, id: ObjectId, staged: &Staged, how: &Replacement) -> Result<Applied> {
        let table = self.table(id)?;
        if !table.def.keyed {
            return self.replace_bag(&table, staged, how, None);
        }
        let (writing, seen) = (Writing::new(&table, self, staged.notes.rows), Seen::new(&table, &how.missing));
        let applied = writing.compare(staged, how, &seen)?;
        writing.install(self)?;
        self.delete_missing(&table, &seen, how, applied)
    }

    pub(super) fn delete_missing(
        &mut self,
        table: &Table,
        seen: &Seen,
        how: &Replacement,
        mut applied: Applied,
    ) -> Result<Applied> {
        for spared in &how.spared {
            let keys = KeySet::new(&table.def, spared)?;
            seen.mark(table.hits(&keys, &[Class::Rows])?.0.iter().map(|hit| hit.address));
        }
        let (missing, covered) = seen.missing(table, Class::Rows)?;
        applied.add(self.delete_rows(table, missing, Op::DELETE.as_edit())?);
        applied.covered = covered;
        Ok(applied)
    }

    /// Applies `op` to the keys of the given rows of `table`.
    pub(super) fn delete_rows(&mut self, table: &Table, rows: Vec<(usize, RoaringBitmap)>, op: Op) -> Result<Applied> {
        let (key, mut deletes) = (table.def.columns_of(&table.def.key)?, self.store().staging());
        for (part, rows) in rows.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            let keys = table.gather(&rows.iter().map(|row| Address::new(part, row)).collect::<Vec<_>>(), &key)?;
            deletes.push(&table.def, with_op(keys, op))?;
        }
        self.apply(table.object.id, &deletes.finish()?)
    }
}

/// Cuts the masked rows out of `matches`.
fn unmasked(table: &Table, part: usize, matches: Vec<Match>) -> Result<Vec<Match>> {
    let masks = &table.part(part)?.masks;
    if matches.is_empty() || masks.list.is_empty() {
        return Ok(matches);
    }
    let (masked, mut kept) = (masks.all(&table.context)?, Vec::with_capacity(matches.len()));
    for found in matches {
        let mut row = found.row;
        for end in masked.range(found.rows()).chain([found.rows().end]) {
            kept.extend((row < end).then(|| Match { key: found.key + (row - found.row), row, len: end - row }));
            row = end + 1;
        }
    }
    Ok(kept)
}

/// Clears `differs` for each row of the chunk that equals its match in the given columns.
fn clear_equal(
    table: &Table,
    part: usize,
    matches: &[Match],
    (chunk, columns): (&Frame, &[Column]),
    differs: &mut [bool],
) -> Result<()> {
    if matches.is_empty() {
        return Ok(());
    }
    let (ranges, starts) = covering(matches.iter().map(|found| found.rows()));
    let stored = table.part(part)?.segment.read(&table.context, columns, &ranges)?;
    let ids: Vec<ColumnId> = columns.iter().map(|column| column.id).collect();
    let order = Order::new(&chunk.arrays(&ids)?, &stored.arrays(&ids)?)?;
    for (found, start) in matches.iter().zip(starts) {
        let (key, len, mut done) = (found.key as usize, found.len as usize, 0);
        while done < len {
            let run = order.equal_run(key + done, start as usize + done, len - done);
            differs[key + done..key + done + run].fill(false);
            done += run + 1;
        }
    }
    Ok(())
}

pub(super) fn with_op(frame: Frame, op: Op) -> Frame {
    let ops = UInt8Array::from(vec![op.0; frame.len()]);
    frame.with(OP, Arc::new(ops))
}

impl Writing<'_> {
    /// Writes the staged rows that differ from the table's, and marks the rows that they name.
    pub(super) fn compare(&self, staged: &Staged, how: &Replacement, seen: &Seen) -> Result<Applied> {
        let mut compared = self.table.def.value_columns();
        compared.retain(|column| !how.ignore.contains(&column.id));
        let mut applied = Applied::default();
        let outcomes =
            staged.sorted.map(|index, chunk| self.replace_chunk(index, chunk, &compared, how.duplicates, seen))?;
        outcomes.into_iter().for_each(|outcome| applied.add(outcome));
        Ok(applied)
    }

    fn replace_chunk(
        &self,
        index: usize,
        chunk: Frame,
        compared: &[Column],
        duplicates: Duplicates,
        seen: &Seen,
    ) -> Result<Applied> {
        let (table, staged_rows) = (self.table, chunk.len());
        let chunk = chunk.conform(&table.def.columns)?;
        let starts = group_starts(&chunk.arrays(&table.def.key)?, chunk.len())?;
        let keys = KeySet::of_groups(table.def.columns_of(&table.def.key)?, &chunk, &starts)?;
        let chunk = if keys.len() == chunk.len() {
            chunk
        } else {
            self.one_for_each_key(&chunk, &starts, compared, duplicates)?
        };
        seen.note_partitions(table, &chunk)?;
        let mut differs = vec![true; chunk.len()];
        for (part, _) in table.parts_with(&keys, |outline| outline.class == Class::Rows)? {
            let matches = unmasked(table, part, table.matches(&keys, part)?)?;
            matches.iter().for_each(|found| seen.mark_rows(part, found.rows()));
            clear_equal(table, part, &matches, (&chunk, compared), &mut differs)?;
        }
        let differing = match differs.contains(&false) {
            true => chunk.take((0..).zip(differs).filter_map(|(row, differs)| differs.then_some(row)).collect())?,
            false => chunk.clone(),
        };
        let mut applied = Applied::default();
        applied.counts.repeated = (staged_rows - chunk.len()) as u64;
        applied.counts.unchanged = (chunk.len() - differing.len()) as u64;
        if !differing.is_empty() {
            applied.add(self.apply_chunk(index, self.prepare(with_op(differing, Op::UPSERT.as_edit()))?)?);
        }
        Ok(applied)
    }

    fn one_for_each_key(
        &self,
        chunk: &Frame,
        starts: &[u32],
        compared: &[Column],
        duplicates: Duplicates,
    ) -> Result<Frame> {
        let values = chunk.arrays(&compared.iter().map(|column| column.id).collect::<Vec<_>>())?;
        let (values, positions) = (Order::new(&values, &values)?, chunk.bytes(POSITION));
        let pick = |group: &[u32]| {
            let rows = group[0] as usize..group[1] as usize;
            let best = rows.clone().max_by_key(|&row| positions(row)).unwrap_or(rows.start);
            let mut rivals = rows.filter(|&row| positions(row) == positions(best) && values.cmp(row, best).is_ne());
            if duplicates == Duplicates::Refuse && rivals.next().is_some() {
                return Err(Error::Invalid(format!(
                    "{} appears more than once, with different values: remove one, or give the table a sequence option that decides",
                    describe_key(&self.table.def, chunk, best)
                )));
            }
            Ok(best as u32)
        };
        chunk.take(starts.windows(2).map(pick).collect::<Result<_>>()?)
    }
}
