//! The changes of one block while they are still text: a column of cells for each name that the records use.

mod rows;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{BinaryBuilder, TimestampMicrosecondBuilder};
use arrow::datatypes::DataType;
use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::plan::Plan;
use super::{Grain, Identity, Job, fold};
use crate::changes::{Op, Source, Truncate};
use crate::column::{Cell, Declared, Kind, Wire};
use crate::log::Outcome;
use crate::types::column_type;

pub(crate) const MAX_COLUMNS: usize = 4096;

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
    pub grain: Grain,
    pub time: Option<i64>,
}

pub(super) struct Cells<'a> {
    pub name: String,
    /// The name as the input writes it, escapes included.
    spelling: &'a str,
    /// Its index in the plan.
    pub planned: Option<usize>,
    key: bool,
    /// A hash of its name, which is the same in every block.
    seed: u64,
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
    /// The columns that the file's folders give, each with its value.
    partitions: Vec<(usize, Cell<'a>)>,
    /// For the rows whose positions can tie. It is shorter than the block if the last ones' cannot.
    pub(super) identities: Vec<Option<Identity>>,
    pub has_early_snapshot: bool,
    /// The record of the first update in `changes` that lacks a column.
    short_update: Option<usize>,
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
            partitions: Vec::new(),
            identities: Vec::new(),
            has_early_snapshot: false,
            short_update: None,
        }
    }

    /// Has every row take the columns of the file's folders that it lacks.
    pub(super) fn take_partitions(&mut self) -> Outcome {
        for partition in &self.job.partitions {
            let slot = self.column(Cell::new(Kind::Text, &partition.column))?;
            self.columns[slot].present = true;
            self.partitions
                .push((slot, partition.value.as_deref().map_or(Cell::NULL, |it| Cell::new(Kind::Field, it))));
        }
        Ok(())
    }

    /// Notes what the user should hear of a block that has been read.
    pub(super) fn tell(&self) {
        let Job { notebook, name, .. } = self.job;
        notebook.lock().has_early_snapshot |= self.has_early_snapshot;
        if self.last_table.is_some_and(|(table, _)| !table[2].is_empty()) {
            notebook.used(&["source_table"]);
        }
        if let Some(record) = self.short_update.filter(|_| self.job.options.keep_missing.is_none()) {
            let text = "an update lacks a column, which became NULL; with missing_fields = 'keep' it keeps its value";
            notebook.say_at("missing", name, self.records[record].line, text);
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
                let wanted = words[2].is_empty() || super::tables::is_chosen(&name, &self.job.options.source_tables);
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
        let seed = xxh3_64(folded.as_bytes());
        let is_named_so = |column: &Cells| column.seed == seed && fold(&column.name) == folded;
        let same = |column: &Cells| column.planned == planned && (planned.is_some() || is_named_so(column));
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
                let cells = Vec::new();
                self.columns.push(Cells { name, spelling, planned, key, seed, cells, present: false, declared });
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
}
