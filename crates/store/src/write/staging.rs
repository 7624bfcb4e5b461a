//! Changes on their way in: sorted by key, and spilled if need be, before any lock is taken.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};

use crate::record::Kind;
use crate::system::{self, *};
use crate::{Column, Frame, Result, Sorted, Sorter, Store, TableDef, position};

/// What a staged row asks for: a value of the `OP` column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op(pub u8);

impl Op {
    pub const UPSERT: Self = Self(0);
    pub const DELETE: Self = Self(1);
    /// Fails if the key has a row once the write's other changes to it are applied.
    pub const INSERT: Self = Self(2);
    pub const INSERT_IF_ABSENT: Self = Self(3);

    pub(crate) const EXACT: u8 = 64;
    pub(crate) const ONCE: u8 = 128;

    /// It wins whatever the positions, and keeps the row's position unless it brings a higher one.
    pub const fn as_edit(self) -> Self {
        Self(self.0 | Kind::EDIT)
    }

    /// It is the insert of a key change: what it leaves out comes from the key deleted at the same position.
    pub const fn moved(self) -> Self {
        Self(self.0 | Kind::MOVED)
    }

    /// Two such changes to one key are an error.
    pub const fn once(self) -> Self {
        Self(self.0 | Self::ONCE)
    }

    /// It sets exactly the position that it brings, epoch included.
    pub(crate) const fn exact(self) -> Self {
        Self(self.as_edit().0 | Self::EXACT)
    }

    pub fn is(self, base: Self) -> bool {
        self.0 & 3 == base.0
    }

    pub(crate) fn has(self, flag: u8) -> bool {
        self.0 & flag != 0
    }

    /// The flags that its record keeps.
    pub(crate) fn kind_flags(self) -> u8 {
        self.0 & (Kind::EDIT | Kind::MOVED | Kind::REFILL)
    }
}

pub struct Staging {
    sorter: Sorter,
    notes: Notes,
    numbered: bool,
}

/// What is learnt of the changes as they pass.
#[derive(Default)]
pub(crate) struct Notes {
    pub rows: i64,
    /// Each with the number of rows before it, its position and its source time.
    pub truncates: Vec<(i64, Vec<u8>, Option<i64>)>,
    pub inherits: bool,
    /// The inserts of key changes that inherit values.
    pub moves: Vec<Frame>,
    /// Kept only for a table that has had such key changes.
    pub lowest_position: Option<Vec<u8>>,
}

/// It can be applied again after a conflict.
pub struct Staged {
    pub(crate) sorted: Sorted,
    pub(crate) notes: Notes,
}

impl Store {
    /// Changes that are numbered as they arrive.
    pub fn staging(&self) -> Staging {
        Staging { sorter: self.sorter(Vec::new()), notes: Notes::default(), numbered: true }
    }

    /// Rows whose order means nothing, as in a dump.
    pub fn unordered_staging(&self) -> Staging {
        Staging { numbered: false, ..self.staging() }
    }
}

impl Staging {
    /// `frame` has the table's columns, and any of `OP`, `POSITION` (without an epoch) and `SOURCE_TIME`. The table may
    /// gain and widen columns between calls.
    pub fn push(&mut self, table: &TableDef, mut frame: Frame) -> Result<()> {
        let mut by: Vec<Column> = table.columns_of(&table.key)?;
        if table.keyed {
            for column in by.iter().filter(|column| column.not_null && column.data_type.is_floating()) {
                frame.set(column.id, without_negative_zero(&frame.values(column)?));
            }
        }
        if self.numbered || !table.keyed {
            frame.set_ints(ORDINAL, (self.notes.rows..self.notes.rows + frame.len() as i64).collect::<Vec<_>>());
            // This keeps a chunk small however many rows share the other columns.
            by.extend((!table.keyed && !by.is_empty()).then(|| system::column(ORDINAL)));
        }
        self.notes.observe(table, &frame)?;
        self.sorter.sort_by(by)?;
        self.sorter.push(frame)
    }

    /// Marks the values that `frame`'s changes leave out, by column, to be taken from the change before.
    pub fn leave_out(frame: &mut Frame, columns: &[(crate::ColumnId, arrow::buffer::BooleanBuffer)]) {
        frame.set(INHERITED, super::inherit::unresolved(frame.len(), columns));
    }

    /// The columns that one of `frame`'s changes leaves out.
    pub fn left_out(frame: &Frame, row: usize) -> Vec<crate::ColumnId> {
        super::inherit::columns_in(frame.bytes(INHERITED)(row))
    }

    /// The source emptied the table after the rows pushed so far.
    pub fn truncate(&mut self, position: Option<Vec<u8>>, source_time: Option<i64>) {
        self.notes.truncates.push((self.notes.rows, position.unwrap_or_default(), source_time));
    }

    pub fn finish(self) -> Result<Staged> {
        Ok(Staged { sorted: self.sorter.finish()?, notes: self.notes })
    }
}

impl Notes {
    fn observe(&mut self, table: &TableDef, frame: &Frame) -> Result<()> {
        self.rows += frame.len() as i64;
        if frame.get(INHERITED).is_some() {
            self.inherits = true;
            let ops = frame.codes(OP);
            self.moves
                .extend(Some(frame.filter_by(|row| Op(ops(row)).has(Kind::MOVED))?).filter(|moves| !moves.is_empty()));
        }
        if table.last_move.is_some() {
            let lowest = (0..frame.len()).map(frame.bytes(POSITION)).chain(self.lowest_position.as_deref());
            self.lowest_position = lowest.min_by(|a, b| position::compare(a, b)).map(<[u8]>::to_vec);
        }
        Ok(())
    }
}

impl Staged {
    pub fn rows(&self) -> u64 {
        self.notes.rows as u64
    }
}

/// SQL holds the two zeros equal, so they must be one key.
fn without_negative_zero(values: &ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Float32 => {
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(|value| value + 0.0))
        }
        _ => Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| value + 0.0)),
    }
}
