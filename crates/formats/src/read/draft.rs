//! The changes of one block while they are still text: a column of cells for each name that the records use.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{BinaryBuilder, TimestampMicrosecondBuilder};
use arrow::datatypes::DataType;
use hashbrown::HashMap;

use super::plan::Plan;
use super::{Job, fold};
use crate::changes::{Op, Source, Truncate};
use crate::column::{Cell, Declared, Kind, Wire};
use crate::log::Outcome;
use crate::options::Format;
use crate::types::column_type;
use crate::value::Numeral;

pub(super) const MAX_COLUMNS: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    pub name: Cell<'a>,
    pub value: Cell<'a>,
}

/// Where and when a change happened. An empty position is none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp<'p, 'a> {
    pub family: &'a str,
    pub name: Cell<'a>,
    pub position: &'p [u8],
    pub time: Option<i64>,
}

pub(super) struct Cells<'a> {
    pub name: String,
    /// The name as the input writes it, escapes included.
    spelling: &'a str,
    /// Its index in the plan.
    pub planned: Option<usize>,
    key: bool,
    /// Shorter than the block if the last records lack the column.
    pub cells: Vec<Cell<'a>>,
    /// Whether a record or the header names it.
    pub present: bool,
    /// What the file's own schema declares.
    declared: u32,
}

pub(super) struct Record<'a> {
    pub bytes: &'a [u8],
    pub line: u64,
    pub first_row: usize,
}

/// The start of a run of changes that make one batch.
#[derive(Clone, Default)]
pub(super) struct Cut {
    pub row: usize,
    pub truncate: usize,
    pub source: Option<Source>,
    /// The columns with defaults that its rows lack, once it has a row.
    pub lacking: Option<Vec<usize>>,
}

/// Owns the few texts that cells refer to and the block does not contain.
#[derive(Default)]
pub(super) struct Arena(OnceCell<Box<(String, Arena)>>);

impl Drop for Arena {
    fn drop(&mut self) {
        while let Some(mut next) = self.0.take() {
            self.0 = std::mem::take(&mut next.1.0);
        }
    }
}

pub(crate) struct Draft<'a> {
    job: &'a Job,
    plan: &'a Plan,
    arena: &'a Arena,
    pub(super) columns: Vec<Cells<'a>>,
    by_spelling: HashMap<&'a str, usize>,
    /// The columns of the last new and old image; the next record most likely has the same.
    slots: [Vec<usize>; 2],
    defaulted: Vec<usize>,
    pub(super) declarations: Vec<Declared>,
    pub(super) records: Vec<Record<'a>>,
    /// Why records are bad, by their index.
    pub(super) faults: BTreeMap<usize, String>,
    pub(super) ops: Vec<Op>,
    /// Rows whose absent values are unchanged.
    pub(super) partial_rows: Vec<usize>,
    pub(super) positions: BinaryBuilder,
    pub(super) times: TimestampMicrosecondBuilder,
    /// Each with the index of its record.
    pub(super) truncates: Vec<(usize, Truncate)>,
    pub(super) cuts: Vec<Cut>,
    last_source: Option<(&'a str, &'a str)>,
    pub(super) tables: BTreeSet<String>,
    last_table: Option<([&'a str; 3], bool)>,
    pub(super) declared_key: Vec<String>,
    pub skipped: u64,
}

impl<'a> Draft<'a> {
    pub(super) fn new(job: &'a Job, plan: &'a Plan, arena: &'a Arena) -> Self {
        Self {
            job,
            plan,
            arena,
            columns: Vec::new(),
            by_spelling: HashMap::new(),
            slots: Default::default(),
            defaulted: (0..plan.columns.len()).filter(|&column| plan.columns[column].defaulted).collect(),
            declarations: vec![Declared::untyped(job.wire())],
            records: Vec::new(),
            faults: BTreeMap::new(),
            ops: Vec::new(),
            partial_rows: Vec::new(),
            positions: BinaryBuilder::new(),
            times: TimestampMicrosecondBuilder::new(),
            truncates: Vec::new(),
            cuts: vec![Cut::default()],
            last_source: None,
            tables: BTreeSet::new(),
            last_table: None,
            declared_key: Vec::new(),
            skipped: 0,
        }
    }

    pub(super) fn begin(&mut self, bytes: &'a [u8], line: u64) {
        self.records.push(Record { bytes, line, first_row: self.ops.len() });
    }

    /// Marks the record last begun as bad.
    pub(super) fn fault(&mut self, reason: String) {
        self.faults.entry(self.records.len() - 1).or_insert(reason);
    }

    pub(crate) fn keep(&mut self, text: Cow<'a, str>) -> &'a str {
        match text {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => {
                let (text, next) = &**self.arena.0.get_or_init(|| Box::new((text, Arena::default())));
                self.arena = next;
                text
            }
        }
    }

    pub(crate) fn declare(&mut self, declared: Declared) -> u32 {
        let known = self.declarations.iter().skip(1).position(|known| *known == declared);
        known.map_or_else(
            || {
                self.declarations.push(declared);
                self.declarations.len() - 1
            },
            |index| index + 1,
        ) as u32
    }

    pub(crate) fn declare_key(&mut self, names: impl Iterator<Item = Cell<'a>>) {
        if self.declared_key.is_empty() {
            self.declared_key.extend(names.map(|name| name.text().into_owned()));
        }
    }

    pub(crate) fn has_column(&self, name: &str) -> bool {
        self.plan.columns.iter().any(|column| !column.new && column.name == name)
    }

    /// Whether changes to this database, schema and table are to be read.
    #[inline]
    pub(crate) fn wants(&mut self, table: [Cell<'a>; 3]) -> bool {
        let words = table.map(|part| part.word());
        match self.last_table {
            Some((last, wanted)) if last == words => wanted,
            _ => {
                let parts: Vec<_> = table.iter().filter(|part| !part.word().is_empty()).map(Cell::text).collect();
                let name = parts.join(".");
                let wanted = words[2].is_empty() || super::survey::is_chosen(&name, &self.job.options.source_tables);
                self.tables.extend((wanted && !words[2].is_empty()).then_some(name));
                self.last_table = Some((words, wanted));
                wanted
            }
        }
    }

    /// The index of the column with this name, which is added if the block has not met it.
    pub(super) fn column(&mut self, name: Cell<'a>) -> Outcome<usize> {
        if let Some(&slot) = self.by_spelling.get(name.raw) {
            return Ok(slot);
        }
        let (text, slot) = (name.text(), self.columns.len());
        let (planned, folded) = (self.plan.find(&text), fold(&text));
        let same = |column: &Cells| column.planned == planned && (planned.is_some() || fold(&column.name) == folded);
        let slot = match self.columns.iter().position(same) {
            Some(slot) => slot,
            None if slot >= MAX_COLUMNS => {
                return Err(format!("the input has more than the limit of {MAX_COLUMNS} columns"));
            }
            None if folded.is_empty() => return Err("a column has no name".into()),
            None => {
                let key =
                    planned.map_or_else(|| self.plan.new_key(&text).is_some(), |column| self.plan.columns[column].key);
                let declared = self.declared_by_file(&text);
                let (name, spelling) = (text.into_owned(), name.raw);
                self.columns.push(Cells { name, spelling, planned, key, cells: Vec::new(), present: false, declared });
                slot
            }
        };
        self.by_spelling.insert(name.raw, slot);
        Ok(slot)
    }

    fn declared_by_file(&mut self, name: &str) -> u32 {
        let Some(schema) = &self.job.file_schema else { return 0 };
        let inside = |image| match schema.field_with_name(image).ok()?.data_type() {
            DataType::Struct(fields) => fields.find(name),
            _ => None,
        };
        let field = inside("after").or_else(|| schema.fields().find(name)).or_else(|| inside("before"));
        match field.filter(|(_, field)| !field.data_type().is_null()).map(|(_, field)| column_type(field.data_type())) {
            Some(Ok(DataType::Binary)) => self.declare(Declared::new(DataType::Binary, Wire::Hex)),
            Some(Ok(data_type)) => self.declare(Declared::new(data_type, Wire::Plain)),
            _ => 0,
        }
    }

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
    pub(super) fn row(&mut self, slots: &[usize], fields: &[Cell<'a>]) {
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
        if was_update && self.job.format == Format::Wal2json {
            old.cells().for_each(|(slot, cell)| _ = self.put(slot, cell));
            self.partial_rows.push(self.ops.len());
        }
        self.end_row(op, stamp);
        outcome
    }

    #[inline]
    fn end_row(&mut self, op: Op, stamp: &Stamp<'_, 'a>) {
        if self.job.format.is_change_log() {
            self.note_source(stamp);
            self.positions.append_option((!stamp.position.is_empty()).then_some(stamp.position));
            self.times.append_option(stamp.time);
        }
        if !self.defaulted.is_empty() && op != Op::Delete {
            self.note_lacking();
        }
        self.ops.push(op);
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
