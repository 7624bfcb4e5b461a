//! Adding rows to a draft: deletes keep only their key, and an update of the key becomes a delete and an insert.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Cut, Draft, Member, Stamp};
use crate::changes::{Op, Source, Truncate};
use crate::column::{Cell, Kind};
use crate::log::Outcome;
use crate::options::Format;
use crate::read::{Grain, Identity};
use crate::value::Numeral;

impl<'a> Draft<'a> {
    #[inline]
    fn resolve(&mut self, image: &[Member<'a>], which: usize) -> Outcome<Vec<usize>> {
        let mut slots = std::mem::take(&mut self.slots[which]);
        slots.resize(slots.len().max(image.len()), usize::MAX);
        for (member, slot) in image.iter().zip(&mut slots) {
            if self.columns.get(*slot).is_none_or(|column| column.spelling != member.name.raw) {
                *slot = self.column(member.name)?;
            }
        }
        Ok(slots)
    }

    /// Gives the row being added its value for a column; returns false if it has one.
    #[inline]
    fn put(&mut self, slot: usize, mut cell: Cell<'a>) -> bool {
        let (row, column) = (self.ops.len(), &mut self.columns[slot]);
        if column.cells.len() != row {
            if column.cells.len() > row {
                return false;
            }
            column.cells.resize(row, Cell::ABSENT);
        }
        if cell.declared == 0 {
            cell.declared = column.declared;
        }
        column.present |= cell.kind != Kind::Absent;
        column.cells.push(cell);
        true
    }

    /// Adds a row of a CSV file, which has the columns in `slots`.
    #[inline]
    pub(crate) fn row(&mut self, slots: &[usize], fields: &[Cell<'a>]) {
        slots.iter().zip(fields).for_each(|(&slot, &field)| _ = self.put(slot, field));
        self.end_row(Op::Insert, &Stamp::default());
    }

    /// Adds a change. The old row of a delete may be in either image; that of an update may be incomplete.
    pub(crate) fn change(&mut self, op: Op, new: &[Member<'a>], old: &[Member<'a>], stamp: Stamp<'_, 'a>) -> Outcome {
        let (new, old) = if op == Op::Delete && !old.is_empty() { (old, &[][..]) } else { (new, old) };
        if new.is_empty() && self.job.format.is_change_log() {
            return Err("the record has no row".into());
        }
        let (new_slots, old_slots) = (self.resolve(new, 0)?, self.resolve(old, 1)?);
        let (new, old) = (Image(new, &new_slots), Image(old, &old_slots));
        let outcome = match op {
            Op::Delete => {
                self.delete(new.cells(), &stamp);
                Ok(())
            }
            Op::Update if old.cells().any(|(slot, cell)| self.columns[slot].key && differs(cell, new.get(slot))) => {
                self.delete(old.cells().filter(|(_, cell)| cell.has_value()).chain(new.cells()), &stamp);
                self.upsert(Op::Insert, true, new, old, &stamp)
            }
            _ => self.upsert(op, op == Op::Update, new, old, &stamp),
        };
        self.slots = [new_slots, old_slots];
        outcome
    }

    /// An update that leaves the columns it lacks as they were.
    pub(crate) fn partial_update(&mut self, new: &[Member<'a>], stamp: Stamp<'_, 'a>) -> Outcome {
        self.partial_rows.push(self.ops.len());
        let outcome = self.change(Op::Update, new, &[], stamp);
        self.partial_rows.pop_if(|row| *row == self.ops.len());
        outcome
    }

    /// Outside the key a delete's values are junk; only what is declared about them is kept.
    fn delete(&mut self, cells: impl Iterator<Item = (usize, Cell<'a>)>, stamp: &Stamp<'_, 'a>) {
        for (slot, cell) in cells {
            let junk = Cell { declared: cell.declared, ..if cell.declared == 0 { Cell::ABSENT } else { Cell::NULL } };
            self.put(slot, if self.columns[slot].key || self.plan.key.is_empty() { cell } else { junk });
        }
        self.end_row(Op::Delete, stamp);
    }

    fn upsert(
        &mut self,
        op: Op,
        was_update: bool,
        new: Image<'_, 'a>,
        old: Image<'_, 'a>,
        stamp: &Stamp<'_, 'a>,
    ) -> Outcome {
        let mut outcome = Ok(());
        for (slot, mut cell) in new.cells() {
            // A value large enough to be left out is never empty, so an empty old one is junk.
            if cell.kind == Kind::Unchanged && !old.get(slot).word().is_empty() {
                cell = old.get(slot);
            }
            if !self.put(slot, cell) {
                outcome = Err(format!("the record has the column \"{}\" twice", self.columns[slot].name));
            }
        }
        if was_update && self.is_partial(new, old) {
            self.leave_out_the_rest(old);
        } else if was_update && self.job.format == Format::Changes && self.lacks_a_column(new) {
            self.short_update.get_or_insert(self.records.len() - 1);
        }
        self.end_row(op, stamp);
        outcome
    }

    /// Whether the columns that an update lacks keep their values.
    #[inline]
    fn is_partial(&self, new: Image, old: Image) -> bool {
        self.job.options.keep_missing.unwrap_or_else(|| match self.job.format {
            Format::Wal2json => true,
            // A minimal image has no old values. With those, a column with a default that it lacks is the table's own.
            Format::Maxwell | Format::Canal => old.0.is_empty() || self.lacks_a_column(new),
            // A file of columns has all that the source has.
            Format::Dms => self.job.csv.is_none() && self.job.file_schema.is_none(),
            _ => false,
        })
    }

    /// Of those without a default.
    fn lacks_a_column(&self, image: Image) -> bool {
        let slots = image.cells().map(|(slot, _)| slot).chain(self.partitions.iter().map(|(slot, _)| *slot));
        let planned = slots.filter_map(|slot| self.columns[slot].planned);
        planned.filter(|&column| !self.plan.columns[column].defaulted).count() + self.defaulted.len()
            < self.plan.columns.len()
    }

    /// An old image has the values that stayed. But in Maxwell's and Canal's, a column outside the key is there because
    /// it changed, so a new image that lacks it has dropped a NULL.
    fn leave_out_the_rest(&mut self, old: Image<'_, 'a>) {
        for (slot, cell) in old.cells() {
            let stayed = !matches!(self.job.format, Format::Maxwell | Format::Canal) || self.columns[slot].key;
            self.put(slot, if stayed { cell } else { Cell::NULL });
        }
        if self.partial_rows.last() != Some(&self.ops.len()) {
            self.partial_rows.push(self.ops.len());
        }
    }

    #[inline]
    fn end_row(&mut self, op: Op, stamp: &Stamp<'_, 'a>) {
        for index in 0..self.partitions.len() {
            let (slot, value) = self.partitions[index];
            if op != Op::Delete || self.columns[slot].key {
                self.put(slot, value);
            }
        }
        if self.job.format.is_change_log() {
            if stamp.grain != Grain::Exact && !stamp.position.is_empty() && !self.plan.key.is_empty() {
                self.identify(op, stamp);
            }
            self.note_source(stamp);
            self.positions.append_option((!stamp.position.is_empty()).then_some(stamp.position));
            self.times.append_option(stamp.time);
        }
        if !self.defaulted.is_empty() && op != Op::Delete {
            self.note_lacking();
        }
        self.ops.push(op);
    }

    /// The hashes are sums, since the columns of two blocks may be in different orders.
    fn identify(&mut self, op: Op, stamp: &Stamp<'_, 'a>) {
        let row = self.ops.len();
        let mut slot = xxh3_64(stamp.grain.split(stamp.position).0);
        let mut change = op as u64;
        for column in &self.columns {
            let Some(cell) = column.cells.get(row).filter(|cell| cell.has_value()) else { continue };
            let hash = xxh3_64_with_seed(cell.text().as_bytes(), column.seed);
            change = change.wrapping_add(hash);
            slot = slot.wrapping_add(if column.key { hash } else { 0 });
        }
        self.identities.resize(row, None);
        self.identities.push(Some(Identity { grain: stamp.grain, slot, change }));
    }

    pub(crate) fn truncate(&mut self, stamp: Stamp<'_, 'a>) {
        self.note_source(&stamp);
        let position = (!stamp.position.is_empty()).then(|| stamp.position.to_vec());
        self.truncates
            .push((self.records.len() - 1, Truncate { before_row: self.ops.len(), position, source_time: stamp.time }));
    }

    #[inline]
    fn note_source(&mut self, stamp: &Stamp<'_, 'a>) {
        let source = (stamp.family, stamp.name.word());
        if stamp.position.is_empty() || stamp.family.is_empty() || self.last_source == Some(source) {
            return;
        }
        if self.last_source.replace(source).is_some() {
            self.cut();
        }
        let name = stamp.name.has_value().then(|| stamp.name.text().into_owned());
        if let Some(cut) = self.cuts.last_mut() {
            cut.source = Some(Source { family: stamp.family.to_owned(), name });
        }
    }

    /// A default applies to a column that a batch lacks, so records that lack one cannot share a batch with others.
    fn note_lacking(&mut self) {
        let row = self.ops.len();
        let has =
            |planned| self.columns.iter().any(|column| column.planned == Some(planned) && column.cells.len() > row);
        let is_partial = self.partial_rows.last() == Some(&row);
        let lacking: Vec<usize> =
            self.defaulted.iter().copied().filter(|&planned| !is_partial && !has(planned)).collect();
        if self.cuts.last().and_then(|cut| cut.lacking.as_ref()).is_some_and(|before| *before != lacking) {
            self.cut();
        }
        if let Some(cut) = self.cuts.last_mut() {
            cut.lacking = Some(lacking);
        }
    }

    fn cut(&mut self) {
        let source = self.cuts.last().and_then(|cut| cut.source.clone());
        self.cuts.push(Cut { row: self.ops.len(), truncate: self.truncates.len(), source, lacking: None });
    }
}

/// The members of a row, with the column of each.
#[derive(Clone, Copy)]
struct Image<'i, 'a>(&'i [Member<'a>], &'i [usize]);

impl<'a> Image<'_, 'a> {
    #[inline]
    fn cells(self) -> impl Iterator<Item = (usize, Cell<'a>)> {
        self.1.iter().zip(self.0).map(|(&slot, member)| (slot, member.value))
    }

    fn get(self, wanted: usize) -> Cell<'a> {
        self.cells().find(|(slot, _)| *slot == wanted).map_or(Cell::ABSENT, |(_, cell)| cell)
    }
}

/// Whether a key's old and new value are both known, and not the same.
fn differs(old: Cell, new: Cell) -> bool {
    let same_number =
        || Numeral::parse(old.raw).zip(Numeral::parse(new.raw)).is_some_and(|(old, new)| old.same_value(&new));
    old.has_value() && new.has_value() && old.text() != new.text() && !(old.kind == Kind::Number && same_number())
}
