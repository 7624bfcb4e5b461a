//! Keeps tables equal to those of another database, whichever it is.
//!
//! The log is applied in whole transactions. Whatever the log cannot tell (a new table, a rewrite, a value that does
//! not fit) makes a table *stale*: its changes are passed over, a snapshot is taken, the log is read on to exactly the
//! snapshot's position, and the copy commits together with the other tables' changes. So every version shows all
//! tables at one position. The first copy, `RESYNC` and `verify --source` are the same steps with every table stale.

mod columns;
mod follow;
mod rows;
mod selection;
mod tables;

use arrow::datatypes::DataType;
use evenkeel_engine::sql::Name;
use serde::{Deserialize, Serialize};

pub use self::follow::{compare, lost, run, shapes};
pub use self::rows::Value;
pub use self::selection::Selection;
pub use self::tables::Mirror;
use crate::fault::Result;

/// A place between two transactions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// It grows with every transaction.
    pub number: u64,
    /// As the database writes it.
    pub text: String,
}

/// A table as its database describes it. This JSON is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    /// It survives a rename, where the database has such an id.
    pub id: String,
    pub schema: String,
    pub name: String,
    /// The entry of `tables` that names it; `None` under a wildcard.
    pub listed_as: Option<String>,
    pub columns: Vec<Column>,
    pub key: Vec<String>,
    /// The highest column number so far, dropped columns included.
    pub highest: u32,
    /// The table or its partitions, each with its file, which changes with a rewrite.
    pub files: Vec<(u32, u32)>,
    pub is_partitioned: bool,
    /// It changes if the table leaves the publication, even for a moment.
    pub membership: Option<String>,
    /// Why it cannot be mirrored, and what to do about that.
    #[serde(skip)]
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Column {
    /// It survives a rename; 0 where the database has no such number.
    pub number: u32,
    pub name: String,
    /// Its type, in the database's spelling.
    pub declared: String,
    /// What else its values are read by: a type's id, or a character set.
    pub wire: String,
    /// It changes with every `ALTER` of the column.
    pub stamp: String,
    /// The value of rows that predate the column.
    pub initial: Option<String>,
}

impl Shape {
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.schema, self.name)
    }
}

/// The end of the log at one moment.
pub struct End {
    pub number: u64,
    /// By the database's clock.
    pub time: i64,
    pub retained_bytes: Option<i64>,
}

pub struct Snapshot {
    pub position: Position,
    pub time: i64,
    pub shapes: Vec<Shape>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The log is read from it afterwards, for good.
    Start,
    /// The log that is being read goes on.
    Repair,
    /// The log is read from it afterwards, without a trace.
    Compare,
}

pub enum Event {
    /// Inside a transaction.
    Within,
    /// Every transaction before this number has been passed on whole, and no part of a later one.
    Between(u64),
    /// The same, and nothing more has come for a moment.
    Idle(u64),
}

pub type EachRow<'a> = &'a mut dyn FnMut(&[Value]) -> Result<()>;

pub trait Upstream {
    /// Positions compare only within one.
    fn identity(&self) -> String;
    fn selection(&self) -> &Selection;
    /// `None` for a decimal of no fixed size.
    fn typing(&self) -> fn(&str) -> Option<DataType>;
    /// The selected tables as they are now. Those that are `known` are followed through renames.
    fn catalog(&mut self, known: &[Shape]) -> Result<Vec<Shape>>;
    fn end(&mut self) -> Result<End>;
    /// Opens a snapshot, for `copy` to read.
    fn snapshot(&mut self, purpose: Purpose, known: &[Shape]) -> Result<Snapshot>;
    fn copy(&mut self, table: &Shape, each: EachRow) -> Result<()>;
    fn close_snapshot(&mut self) -> Result<()>;
    /// Refuses a position from which the log is no longer whole.
    fn start(&mut self, from: &Position) -> Result<()>;
    fn next(&mut self, mirror: &mut Mirror) -> Result<Event>;
    /// That of the last event between transactions.
    fn position(&self) -> Position;
    /// The position is durable here, so the log before it may go.
    fn acknowledge(&mut self, _number: u64) {}
    /// Whether a table that has become `now`, with no change in the log since, can do without a new copy.
    fn can_follow(&mut self, known: &Shape, now: &Shape) -> Result<bool>;
}

fn local_name(selection: &Selection, shape: &Shape) -> Name {
    Name { schema: selection.local_schema(&shape.schema), name: shape.name.clone() }
}
