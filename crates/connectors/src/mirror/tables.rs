//! The mirrored tables, and the changes to them that are not yet committed.

use arrow::datatypes::DataType;
use evenkeel_engine::service::{ColumnId, Feed, ObjectId};
use evenkeel_engine::sql::Alteration;
use evenkeel_formats::{Op, stream_position, widens};
use serde::{Deserialize, Serialize};

use super::Shape;
use super::rows::{Rows, Value};
use crate::fault::Result;

/// What a decimal of no fixed size starts as, and what it grows to.
pub(super) const USUAL_DECIMAL: DataType = DataType::Decimal128(38, 10);
const WIDEST_DECIMAL: DataType = DataType::Decimal256(76, 38);
const NOTE: &str = "tables";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Table {
    pub shape: Shape,
    pub local: ObjectId,
    /// For each of the shape's columns, ours.
    pub columns: Vec<ColumnId>,
    /// The columns that have had a value which no type of ours holds.
    pub as_text: Vec<String>,
    #[serde(skip)]
    pub types: Vec<DataType>,
    #[serde(skip)]
    pub key: Vec<usize>,
    #[serde(skip)]
    pub is_stale: bool,
    #[serde(skip)]
    pub rows: Rows,
}

pub struct Mirror {
    pub(super) feed: Feed,
    pub(super) tables: Vec<Table>,
    pub(super) typing: fn(&str) -> Option<DataType>,
    /// It grows whenever a table's place or shape changes.
    pub(super) generation: u64,
    saved_generation: u64,
    /// Rows and changes since the last commit.
    pub(super) changes: u64,
    pub(super) notices: Vec<String>,
    /// The transaction at hand: its number, its commit time, and how many changes it has had.
    transaction: (u64, i64, u64),
    /// The commit time of the last transaction that has ended.
    completed_time: i64,
}

impl Mirror {
    pub(super) fn open(feed: Feed, typing: fn(&str) -> Option<DataType>) -> Result<Self> {
        let tables = feed.recall(NOTE)?.map(|note| serde_json::from_str(&note)).transpose()?.unwrap_or_default();
        let (generation, saved_generation, changes, notices, transaction) = Default::default();
        let mut mirror = Self {
            feed,
            tables,
            typing,
            generation,
            saved_generation,
            changes,
            notices,
            transaction,
            completed_time: 0,
        };
        (0..mirror.tables.len()).try_for_each(|at| mirror.look_at(at))?;
        Ok(mirror)
    }

    /// Reads our table's types. One that someone has dropped, or taken a column from, is copied again.
    pub(super) fn look_at(&mut self, at: usize) -> Result<()> {
        let table = &mut self.tables[at];
        let own = self.feed.shape(table.local)?.map(|(_, columns, _)| columns).unwrap_or_default();
        let types = table.columns.iter().map(|&id| Some(own.iter().find(|it| it.id == id)?.data_type.clone()));
        match types.collect() {
            Some(types) => table.types = types,
            None => table.is_stale = true,
        }
        let place = |name: &String| table.shape.columns.iter().position(|column| column.name == *name);
        table.key = table.shape.key.iter().filter_map(place).collect();
        Ok(())
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn shapes(&self) -> impl Iterator<Item = &Shape> {
        self.tables.iter().map(|table| &table.shape)
    }

    pub fn shape(&self, at: usize) -> &Shape {
        &self.tables[at].shape
    }

    pub fn is_stale(&self, at: usize) -> bool {
        self.tables[at].is_stale
    }

    /// Has the table copied again before the next commit.
    pub fn distrust(&mut self, at: usize, why: &str) {
        let table = &mut self.tables[at];
        if !std::mem::replace(&mut table.is_stale, true) {
            self.notices.push(format!("{} is copied again, because {why}", table.shape.full_name()));
        }
        table.rows = Rows::default();
    }

    pub fn begin(&mut self, number: u64, time: i64) {
        self.transaction = (number, time, 0);
    }

    pub fn end(&mut self) {
        self.completed_time = self.transaction.1;
    }

    pub(super) fn completed_time(&self) -> i64 {
        self.completed_time
    }

    fn next_position(&mut self) -> [u8; 17] {
        self.transaction.2 += 1;
        stream_position(self.transaction.0, self.transaction.2)
    }

    /// An insert has no `old` row, and a delete no `new` one. An update needs the old row only if its key changes.
    pub fn change<'a>(&mut self, at: usize, old: Option<&[Value<'a>]>, new: Option<&[Value<'a>]>) -> Result<()> {
        if [old, new].into_iter().flatten().any(|row| row.len() != self.tables[at].columns.len()) {
            self.distrust(at, "its log has rows with other columns");
        }
        if self.tables[at].is_stale {
            return Ok(());
        }
        let (first, second, time) = (self.next_position(), self.next_position(), self.transaction.1);
        let Table { key, types, rows, .. } = &mut self.tables[at];
        let filled = |column: usize| match (new.map(|new| new[column]), old.map(|old| old[column])) {
            (Some(Value::Unchanged), Some(old @ Value::Text(_))) => old,
            (new, _) => new.unwrap_or(Value::Null),
        };
        let moves = |old: &&[Value]| key.is_empty() || key.iter().any(|&it| !is_same(old[it], filled(it), &types[it]));
        let removed = old.filter(|old| new.is_none() || moves(old));
        if let Some(old) = removed {
            rows.push(
                old.iter()
                    .enumerate()
                    .map(|(column, &value)| if key.is_empty() || key.contains(&column) { value } else { Value::Null }),
                time,
                Some((Op::Delete, first)),
            );
        }
        if new.is_some() {
            // A row that moves takes what it leaves out from the key that was deleted at its own position.
            let inherits = (0..types.len()).any(|column| filled(column) == Value::Unchanged);
            let change =
                (if removed.is_some() { Op::Insert } else { Op::Update }, if inherits { first } else { second });
            rows.push((0..types.len()).map(filled), time, Some(change));
        }
        self.changes += 1;
        if rows.is_full() { self.flush(at) } else { Ok(()) }
    }

    pub(super) fn copied(&mut self, at: usize, row: &[Value], time: i64) -> Result<()> {
        let table = &mut self.tables[at];
        if !table.is_stale {
            table.rows.push(row.iter().copied(), time, None);
            self.changes += 1;
        }
        if table.rows.is_full() { self.flush(at) } else { Ok(()) }
    }

    pub fn truncate(&mut self, at: usize) -> Result<()> {
        self.flush(at)?;
        if !self.tables[at].is_stale {
            let position = self.next_position();
            self.feed.truncate(self.tables[at].local, &position, self.transaction.1)?;
            self.changes += 1;
        }
        Ok(())
    }

    /// Stages the table's rows. A column grows to hold its values, and in the last resort becomes text.
    pub(super) fn flush(&mut self, at: usize) -> Result<()> {
        let (rows, mut columns) = (std::mem::take(&mut self.tables[at].rows), Vec::new());
        if rows.is_empty() {
            return Ok(());
        }
        for place in 0..self.tables[at].columns.len() {
            let table = &mut self.tables[at];
            let (id, column, own) = (table.columns[place], &table.shape.columns[place], &table.types[place]);
            let parsed = rows.parse(place, own).or_else(|error| {
                let declared = (self.typing)(&column.declared);
                let wider = declared.map_or(vec![USUAL_DECIMAL, WIDEST_DECIMAL], |declared| vec![declared]);
                wider
                    .iter()
                    .filter(|wider| widens(own, wider))
                    .find_map(|wider| rows.parse(place, wider).ok())
                    .ok_or(error)
            });
            match parsed {
                Ok(values) if values.data_type() == own => columns.push((id, values)),
                Ok(values) => {
                    let data_type = values.data_type().clone();
                    table.types[place] = data_type.clone();
                    self.alter_column(at, id, |column| Alteration::SetType { column, data_type })?;
                    columns.push((id, values));
                }
                Err(error) => {
                    let why = format!("its column {} must become TEXT: {error}", column.name);
                    table.as_text.push(column.name.clone());
                    self.distrust(at, &why);
                    return Ok(());
                }
            }
        }
        Ok(self.feed.push(self.tables[at].local, rows.finish(columns))?)
    }

    pub(super) fn flush_all(&mut self) -> Result<()> {
        (0..self.tables.len()).try_for_each(|at| self.flush(at))
    }

    pub(super) fn has_news(&self) -> bool {
        self.changes > 0 || self.generation != self.saved_generation
    }

    /// Adds the shapes to the next commit, if they have changed.
    pub(super) fn save(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.saved_generation, self.generation) != self.generation {
            self.feed.remember(NOTE.into(), serde_json::to_string(&self.tables)?);
        }
        Ok(())
    }
}

/// 1.50 and 1.5 are one key.
fn is_same(old: Value, new: Value, of: &DataType) -> bool {
    fn trimmed(number: &str) -> &str {
        if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
    }
    match (old, new, of) {
        (Value::Text(old), Value::Text(new), DataType::Decimal128(..) | DataType::Decimal256(..)) => {
            trimmed(old) == trimmed(new)
        }
        _ => old == new,
    }
}
