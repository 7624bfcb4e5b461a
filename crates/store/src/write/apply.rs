//! Applies staged changes to a table, chunk by chunk.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::BinaryBuilder;
use parking_lot::Mutex;

use super::{Applied, Op, Output, Staged, inherit};
use crate::read::Address;
use crate::record::Reason;
use crate::segment::Class;
use crate::system::{self, *};
use crate::{Column, ColumnId, Error, Frame, ObjectId, Result, Table, Transaction, Truncate, position};

/// One write to one table, shared by the threads that work on its chunks.
pub(super) struct Writing<'a> {
    pub table: &'a Table,
    pub output: Output<'a>,
    /// The ordinal of the first staged row.
    first_ordinal: i64,
    next_ordinal: AtomicI64,
    /// Rows staged before this ordinal were truncated by a log that has no positions.
    pub truncated_before: i64,
    pub compared: Mutex<Compared>,
    /// Columns that are dear to read, and of which no holder asks whether they have changed.
    pub unwatched: Vec<ColumnId>,
}

/// The changes that have been compared with their key's row, and the columns in which any may differ.
#[derive(Default)]
pub(super) struct Compared {
    pub changes: usize,
    pub differing: BTreeSet<ColumnId>,
}

impl<'a> Writing<'a> {
    /// Ordinals are set aside for `staged_rows` rows.
    pub fn new(table: &'a Table, transaction: &Transaction, staged_rows: i64) -> Self {
        Self::starting_at(table, transaction.next_ordinal(table.object.id), staged_rows)
    }

    pub fn starting_at(table: &'a Table, first_ordinal: i64, staged_rows: i64) -> Self {
        let next_ordinal = AtomicI64::new(first_ordinal + staged_rows);
        let output = Output::new(table);
        let compared = Mutex::default();
        Self { table, output, first_ordinal, next_ordinal, truncated_before: 0, compared, unwatched: Vec::new() }
    }

    pub fn new_ordinals(&self, count: usize) -> std::ops::Range<i64> {
        let first = self.next_ordinal.fetch_add(count as i64, Ordering::Relaxed);
        first..first + count as i64
    }

    /// Gives staged rows the table's present columns, their ordinals in the commit, and the epoch.
    pub fn prepare(&self, frame: Frame) -> Result<Frame> {
        let mut frame = frame.conform(&self.table.def.columns)?;
        match frame.ints(ORDINAL) {
            Ok(_) if self.first_ordinal == 0 => {}
            Ok(arrivals) => {
                frame.set_ints(ORDINAL, arrivals.iter().map(|n| n + self.first_ordinal).collect::<Vec<_>>())
            }
            Err(_) => frame.set_ints(ORDINAL, self.new_ordinals(frame.len()).collect::<Vec<_>>()),
        }
        if self.table.def.epoch == 0 || !self.table.def.keyed {
            return Ok(frame);
        }
        let epoch = position::epoch_prefix(self.table.def.epoch);
        let positions = {
            let (ops, given) = (frame.codes(OP), frame.bytes(POSITION));
            let (mut positions, mut position) =
                (BinaryBuilder::with_capacity(frame.len(), frame.len() * 8), Vec::new());
            for row in 0..frame.len() {
                position.clear();
                position.extend_from_slice(if Op(ops(row)).has(Op::EXACT) { &[] } else { &epoch });
                position.extend_from_slice(given(row));
                positions.append_value(&position);
            }
            positions.finish()
        };
        Ok(frame.with(POSITION, Arc::new(positions)))
    }

    pub fn end_all(&self, addresses: impl ExactSizeIterator<Item = Address>, reason: Reason) -> Result<()> {
        let ordinals = self.new_ordinals(addresses.len());
        self.output.end(addresses.zip(ordinals).map(|(address, ordinal)| (address, ordinal, reason)).collect())
    }

    pub fn install(self, transaction: &mut Transaction) -> Result<()> {
        self.output.install(transaction, self.next_ordinal.into_inner())
    }
}

impl Transaction {
    /// Each key keeps the change with the highest position. A table without a key takes the rows as they are.
    pub fn apply(&mut self, id: ObjectId, staged: &Staged) -> Result<Applied> {
        let mut applied = Applied::default();
        applied.counts.deleted = self.apply_truncates(id, staged)?;
        let linked = self.prepare_inheritance(id, staged, &mut applied)?;
        let table = self.table(id)?;
        let mut writing = Writing::new(&table, self, staged.notes.rows);
        writing.unwatched = self.unwatched_columns(&table);
        let blank_truncates = staged.notes.truncates.iter().filter(|(_, at, _)| at.is_empty() || !table.def.keyed);
        writing.truncated_before = blank_truncates.map(|(rows, ..)| writing.first_ordinal + rows).max().unwrap_or(0);
        let outcomes = staged.sorted.map(|index, chunk| {
            let chunk = writing.prepare(chunk)?;
            let given = chunk.len();
            let chunk = table.def.without_erased(chunk)?;
            let erased = (given - chunk.len()) as u64;
            let mut applied = match &linked {
                _ if chunk.is_empty() => Applied::default(),
                _ if !table.def.keyed => writing.append(index, chunk)?,
                Some(linked) => writing.apply_chunk(index, inherit::fill(&writing, chunk, linked)?)?,
                None => writing.apply_chunk(index, chunk)?,
            };
            applied.counts.repeated += erased;
            Ok(applied)
        })?;
        outcomes.into_iter().for_each(|outcome| applied.add(outcome));
        let compared = std::mem::take(writing.compared.get_mut());
        if compared.changes as u64 == staged.rows() {
            writing.output.only_updates(compared.differing);
        }
        writing.install(self)?;
        Ok(applied)
    }

    /// Text and nested values are dear, since a whole page is decompressed for each.
    fn unwatched_columns(&self, table: &Table) -> Vec<ColumnId> {
        let id = table.object.id;
        let is_dear = |column: &&Column| !column.data_type.is_primitive() && !table.def.key.contains(&column.id);
        let mut unwatched: Vec<ColumnId> = table.def.columns.iter().filter(is_dear).map(|column| column.id).collect();
        let holds = self.state().holders(id).flat_map(|holder| &holder.progress.holds).filter(|hold| hold.table == id);
        for watched in holds.filter_map(|hold| hold.columns.as_ref()) {
            if unwatched.is_empty() {
                break;
            }
            unwatched.retain(|column| !watched.contains(column));
        }
        unwatched
    }

    /// Refills rows whose old keys' changes have now arrived. Returns the records of keys that key changes link.
    fn prepare_inheritance(&mut self, id: ObjectId, staged: &Staged, applied: &mut Applied) -> Result<Option<Frame>> {
        let table = self.table(id)?;
        if !table.def.keyed || !(table.def.inherits || staged.notes.inherits) {
            return Ok(None);
        }
        let writing = Writing::new(&table, self, 0);
        let linked = inherit::linked(&table, Some((&writing, staged)))?;
        let refills = inherit::refills_among(&writing, &linked)?;
        if !refills.is_empty() {
            applied.add(writing.apply_chunk(0, refills)?);
        }
        writing.install(self)?;
        let moves = staged.notes.moves.iter().flat_map(|moves| (0..moves.len()).map(moves.bytes(POSITION)));
        let highest = moves.max_by(|a, b| position::compare(a, b));
        let highest = highest.map(|position| [&position::epoch_prefix(table.def.epoch), position].concat());
        self.define(id, |definition| {
            if let Some(def) = &mut definition.table {
                (def.inherits, def.last_move) = (true, position::higher(def.last_move.take(), highest));
            }
        })?;
        Ok(Some(linked))
    }

    /// Returns how many rows the source's truncates removed.
    fn apply_truncates(&mut self, id: ObjectId, staged: &Staged) -> Result<u64> {
        let mut removed = 0;
        for (_, given, source_time) in &staged.notes.truncates {
            let def = self.read(id)?.table()?.clone();
            let position = [position::epoch_prefix(def.epoch), given.clone()].concat();
            if given.is_empty() || !def.keyed {
                removed += self.end_rows(id, Reason::REMOVED, |held| held <= &position[..])?;
                continue;
            }
            if def.truncates.iter().any(|known| position::compare(&known.position, &position).is_eq()) {
                continue;
            }
            removed += self.end_rows(id, Reason::TRUNCATED, |held| position::compare(held, &position).is_lt())?;
            let time = source_time.unwrap_or(self.state().committed_at);
            self.define(id, |definition| {
                if let Some(def) = &mut definition.table {
                    let place =
                        def.truncates.partition_point(|known| position::compare(&known.position, &position).is_lt());
                    def.truncates.insert(place, Truncate { position, time });
                }
            })?;
        }
        Ok(removed)
    }

    /// Removes every row, and forgets their positions.
    pub fn truncate(&mut self, id: ObjectId) -> Result<u64> {
        let removed = self.end_rows(id, Reason::REMOVED, |_| true)?;
        self.forget_positions(id)?;
        Ok(removed)
    }

    /// Whatever is loaded next outranks all that the table holds, whoever its source is.
    pub fn forget_positions(&mut self, id: ObjectId) -> Result<()> {
        self.define(id, |definition| {
            definition.table.iter_mut().filter(|def| def.keyed).for_each(|def| def.start_epoch())
        })
    }

    /// Ends the rows whose position passes `test`.
    fn end_rows(&mut self, id: ObjectId, reason: Reason, test: impl Fn(&[u8]) -> bool) -> Result<u64> {
        let table = self.table(id)?;
        let (writing, mut removed) = (Writing::new(&table, self, 0), 0);
        for (index, part) in table.parts_of(Class::Rows)? {
            let frame = part.segment.read(&table.context, &[system::column(POSITION)], &part.segment.all_rows())?;
            let (positions, masked) = (frame.bytes(POSITION), part.masks.all(&table.context)?);
            let rows =
                (0..part.segment.meta.rows).filter(|&row| !masked.contains(row) && test(positions(row as usize)));
            let addresses: Vec<Address> = rows.map(|row| Address::new(index, row)).collect();
            removed += addresses.len() as u64;
            writing.end_all(addresses.into_iter(), reason)?;
        }
        writing.install(self)?;
        Ok(removed)
    }

    /// Ends the rows at `addresses`, as a scan of this transaction gave them, and leaves no tombstones.
    pub fn remove(&mut self, id: ObjectId, addresses: Vec<i64>) -> Result<u64> {
        self.end_at(id, addresses, Reason::REMOVED)
    }

    /// Like `remove`, for rows of a partition that has expired.
    pub fn expire(&mut self, id: ObjectId, addresses: Vec<i64>) -> Result<u64> {
        self.end_at(id, addresses, Reason::EXPIRED)
    }

    fn end_at(&mut self, id: ObjectId, mut addresses: Vec<i64>, reason: Reason) -> Result<u64> {
        addresses.sort_unstable();
        addresses.dedup();
        let table = self.table(id)?;
        let writing = Writing::new(&table, self, 0);
        for addresses in addresses.chunk_by(|&a, &b| Address(a).part() == Address(b).part()) {
            writing.end_all(addresses.iter().map(|&address| Address(address)), reason)?;
        }
        writing.install(self)?;
        Ok(addresses.len() as u64)
    }
}

impl Writing<'_> {
    pub fn append(&self, index: usize, chunk: Frame) -> Result<Applied> {
        let ops = chunk.codes(OP);
        if chunk.get(OP).is_some() && (0..chunk.len()).any(|row| Op(ops(row)).is(Op::DELETE)) {
            return Err(Error::Invalid(format!(
                "{} has no primary key, so a delete cannot name a row",
                self.table.object.name()
            )));
        }
        let ordinals = chunk.ints(ORDINAL)?;
        let kept = match self.truncated_before {
            0 => chunk.clone(),
            first => chunk.filter_by(|row| ordinals[row] >= first)?,
        };
        let mut applied = Applied::default();
        (applied.counts.inserted, applied.counts.late) = (kept.len() as u64, (chunk.len() - kept.len()) as u64);
        self.output.add(index, Class::Rows, kept.without(&[OP, POSITION, INHERITED]))?;
        Ok(applied)
    }
}
