//! What the planner asks of the catalog.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use serde::{Deserialize, Serialize};

use crate::{Dialect, Name, Options, Type};
use evenkeel_error::{Error, Result};

/// The columns that `*` leaves out.
pub mod hidden {
    pub const VERSION: &str = "_version";
    pub const COMMITTED_AT: &str = "_committed_at";
    pub const SOURCE_TIME: &str = "_source_time";
    pub const CHANGE: &str = "_change";
    pub const ORDINAL: &str = "_ordinal";
    pub const DORIS_CHANGE: &str = "__doris_stream_change_type_col__";
    pub const DORIS_SEQUENCE: &str = "__doris_stream_sequence_col__";
    /// Tells apart the rows of a table without a key, for `UPDATE`, `DELETE` and `MERGE`.
    pub const ADDRESS: &str = "_address";

    pub const ALL: [&str; 8] =
        [VERSION, COMMITTED_AT, SOURCE_TIME, CHANGE, ORDINAL, DORIS_CHANGE, DORIS_SEQUENCE, ADDRESS];
}

pub trait Relations {
    /// Called once for each mention of a table, view or stream. An error gets the mention's place.
    fn resolve(&self, reference: &Reference) -> Result<Relation>;

    /// The rows of the files at a path. Only a statement's own query may read any.
    fn files(&self, _path: &str, _options: &Options) -> Result<Relation> {
        Err(stored_query_of_files())
    }

    fn timeline(&self) -> Timeline {
        Timeline { with_arrival: |_| None, watermark: |_, _| Ok(None) }
    }

    /// The overloads of a name that is not built in.
    fn functions(&self, _name: &Name) -> Result<Vec<Arc<SqlFunction>>> {
        Ok(Vec::new())
    }

    /// The overloads of a function that describes the database or acts on the session.
    fn catalog_functions(&self, _name: &str) -> Vec<CatalogFunction> {
        Vec::new()
    }

    /// Whether the name stands for a relation of `pg_catalog`.
    fn is_postgres_catalog(&self, _name: &Name) -> bool {
        false
    }

    /// Tells the user that a value differs between the dialects. Repeats are dropped.
    fn notice(&self, _text: String) {}
}

/// Nothing would tell a view that its files changed, and its readers would read them without the right to.
pub fn stored_query_of_files() -> Error {
    Error::invalid("a stored query cannot read files: load them into a table, or have a source follow their folder")
}

type RowFunction = dyn Fn(&[ScalarValue]) -> Result<ScalarValue> + Send + Sync;

/// A function that is called for one row at a time.
#[derive(Clone)]
pub struct CatalogFunction {
    pub parameters: Vec<Type>,
    /// An array, if the function gives rows.
    pub result: Type,
    pub gives_rows: bool,
    /// Whether it acts, and so must be called once for each row.
    pub is_volatile: bool,
    pub run: Arc<RowFunction>,
}

/// What `CREATE FUNCTION` made. A bare `NUMERIC` among its types stands for any decimal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlFunction {
    pub name: String,
    pub parameters: Vec<SqlParameter>,
    pub returns: SqlReturns,
    pub is_strict: bool,
    /// The text of one query.
    pub body: String,
    pub dialect: Dialect,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlParameter {
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub sql_type: Type,
    /// An expression, as SQL.
    pub default: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SqlReturns {
    Value(Type),
    Set(Type),
    Table(Vec<(String, Type)>),
}

/// A column's watermark, and where it stands.
pub type Watermark = (evenkeel_incremental::WatermarkId, i64);

/// What the event-time functions ask about the providers that [`Relations::resolve`] gave.
#[derive(Clone, Copy, Debug)]
pub struct Timeline {
    /// The same rows, with their order of arrival as a last column.
    pub with_arrival: fn(&dyn TableProvider) -> Option<Arc<dyn TableProvider>>,
    /// Of the column at a position.
    pub watermark: fn(&dyn TableProvider, usize) -> Result<Option<Watermark>>,
}

/// One mention of a table, view or stream.
#[derive(Clone, Debug)]
pub struct Reference {
    pub name: Name,
    pub read: Read,
    /// The items of `PARTITION (...)`, as text. `('a', 'b')` is two items of one value, `(('a', 1))` one of two.
    pub partitions: Option<Vec<Vec<Option<String>>>>,
    /// The hidden columns that the statement names anywhere.
    pub hidden: Vec<String>,
    /// That of the query in which it stands.
    pub dialect: Dialect,
    /// Whether it stands for the rows that a write changes.
    pub is_target: bool,
}

pub enum Relation {
    Table {
        provider: Arc<dyn TableProvider>,
        /// The provider's last columns: those asked for that it has, less any that a real column shadows.
        hidden: Vec<String>,
        /// By column name, the types that say more than the provider's.
        declared: HashMap<String, Type>,
        /// The primary key, if the read has one row for each key.
        key: Vec<String>,
    },
    /// The plan of a plain view, with the type of each column.
    Plan { plan: LogicalPlan, types: Vec<Type> },
}

impl Relation {
    /// Rows of which nothing is known beyond their Arrow types.
    pub fn plain(provider: Arc<dyn TableProvider>, hidden: Vec<String>) -> Self {
        Self::Table { provider, hidden, declared: HashMap::new(), key: Vec::new() }
    }
}

/// How a table is read. Times are microseconds since 1970, UTC.
#[derive(Clone, Debug, PartialEq)]
pub enum Read {
    Current,
    Version(Version),
    Time(i64),
    SourceTime(i64),
    History(Options),
    Incr(Options),
    /// `@current()`. Outside a pipeline it is the same as `Current`.
    Lookup,
    Snapshot,
    Reset,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Version {
    Number(u64),
    Tag(String),
}

impl Version {
    /// Digits are a number, and anything else is a tag.
    pub fn from_text(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Tag(text.to_owned()), Self::Number)
    }
}

/// Two references that may yield different rows never look the same.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |options: &Options| {
            options.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", ")
        };
        write!(f, "{}", self.name)?;
        match &self.read {
            Read::Current => Ok(()),
            Read::Version(Version::Number(number)) => write!(f, "@version({number})"),
            Read::Version(Version::Tag(tag)) => write!(f, "@tag({tag})"),
            Read::Time(micros) => write!(f, "@time({micros})"),
            Read::SourceTime(micros) => write!(f, "@source_time({micros})"),
            Read::History(options) => write!(f, "@history({})", list(options)),
            Read::Incr(options) => write!(f, "@incr({})", list(options)),
            Read::Lookup => f.write_str("@current()"),
            Read::Snapshot => f.write_str("@snapshot()"),
            Read::Reset => f.write_str("@reset()"),
        }?;
        self.partitions.iter().try_for_each(|partitions| write!(f, " partition {partitions:?}"))
    }
}
