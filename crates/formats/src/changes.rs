//! What goes into a read and what comes out of it.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch, RecordBatchReader, TimestampMicrosecondArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Schema, SchemaRef};

use crate::input::BATCHES;
use crate::read::Identity;

pub enum Input {
    File(PathBuf),
    Stream {
        name: String,
        reader: Box<dyn Read + Send>,
    },
    Batches(Vec<RecordBatch>),
    /// Batches that are read as they come.
    BatchStream(Box<dyn RecordBatchReader + Send>),
    /// Messages of one JSON or CSV record each, with the number that errors give as its line.
    Records {
        name: String,
        records: Vec<(u64, Vec<u8>)>,
    },
    /// Records that an earlier read set aside.
    Rejected(Vec<Reject>),
}

impl Input {
    /// What messages call it.
    pub fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Stream { name, .. } | Self::Records { name, .. } => name.clone(),
            Self::Batches(_) | Self::BatchStream(_) => BATCHES.to_owned(),
            Self::Rejected(_) => "the quarantine".to_owned(),
        }
    }
}

/// The table that the input is read for.
#[derive(Clone, Debug)]
pub struct Target {
    /// Empty if the table is to be created. A non-nullable field rejects NULL, except outside the key of a delete.
    pub schema: SchemaRef,
    pub key: Vec<String>,
    /// Columns that the input may lack although they are NOT NULL.
    pub defaulted: Vec<String>,
    /// Columns whose types were guessed from earlier input. They widen to hold any number unrounded.
    pub inferred: Vec<String>,
    /// The same, with those that cannot widen. Text that only looks like a number does not fit one.
    pub guessed: Vec<String>,
    /// The family of the positions that the table holds.
    pub family: Option<String>,
}

/// A table that is to be created, without a key.
impl Default for Target {
    fn default() -> Self {
        Self {
            schema: Arc::new(Schema::empty()),
            key: Vec::new(),
            defaulted: Vec::new(),
            inferred: Vec::new(),
            guessed: Vec::new(),
            family: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Also a row of a snapshot.
    Insert,
    Update,
    Delete,
}

/// A run of changes in input order.
#[derive(Clone, Debug)]
pub struct Changes {
    /// The columns that the input has, all nullable. One that matches the target has the target's name, and its
    /// type or a wider one.
    pub rows: RecordBatch,
    /// `None` for row formats. A delete has its key and NULL elsewhere (without a key, the whole old row). A key
    /// change is a delete directly followed by an insert at the same position.
    pub ops: Option<Vec<Op>>,
    /// Order-preserving bytes; `None`, or a null entry, where there is no position.
    pub positions: Option<BinaryArray>,
    pub source_times: Option<TimestampMicrosecondArray>,
    /// For a column of `rows`, the values that the change left out. They are NULL in `rows`.
    pub unchanged: Vec<(usize, BooleanBuffer)>,
    pub truncates: Vec<Truncate>,
    pub source: Option<Source>,
    pub rejects: Vec<Reject>,
    /// The key columns of the rejects whose key could be read.
    pub rejected_keys: Option<RecordBatch>,
    /// Records that carry no row, or belong to another table.
    pub skipped: u64,
    /// For each row, until the reader has broken the ties among them. Empty if no position can tie.
    pub(crate) identities: Vec<Option<Identity>>,
}

impl Changes {
    pub(crate) fn of_rows(rows: RecordBatch) -> Self {
        Self {
            rows,
            ops: None,
            positions: None,
            source_times: None,
            unchanged: Vec::new(),
            truncates: Vec::new(),
            source: None,
            rejects: Vec::new(),
            rejected_keys: None,
            skipped: 0,
            identities: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Truncate {
    pub before_row: usize,
    pub position: Option<Vec<u8>>,
    pub source_time: Option<i64>,
}

/// Whose positions a batch carries. Those of different sources cannot be compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub family: String,
    pub name: Option<String>,
}

/// A record that was set aside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    pub file: String,
    /// For Parquet, the number of the row.
    pub line: u64,
    pub reason: String,
    pub record: String,
    /// JSON with all that [`Input::Rejected`] needs to read `record` again.
    pub context: String,
}
