//! What the catalog holds: objects and their definitions.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::parts::Parts;
use crate::updates::Updates;
use crate::{Column, ColumnId, ErasedKeys, Error, Opaque, Result};

pub type Version = i64;
/// Random, so that a transaction can name what it creates without asking the catalog.
pub type ObjectId = i64;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name {
    pub schema: String,
    pub name: String,
}

impl Name {
    pub const DEFAULT_SCHEMA: &str = "public";

    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.schema.as_str() {
            Self::DEFAULT_SCHEMA => f.write_str(&self.name),
            schema => write!(f, "{schema}.{}", self.name),
        }
    }
}

/// The versioned part of an object: each change to it is kept for as long as the rows of that version are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: Name,
    /// Present if the object holds rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<TableDef>,
    /// A version of the whole database that this object keeps readable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<Version>,
    /// What the layer above knows of the object.
    pub details: Opaque,
    #[serde(default, skip_serializing_if = "Comments::is_empty")]
    pub comments: Comments,
}

/// What people have written about an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Comments {
    pub own: Option<String>,
    /// By name, since the columns of an object without rows have no ids.
    pub columns: BTreeMap<String, String>,
}

impl Comments {
    pub fn is_empty(&self) -> bool {
        self.own.is_none() && self.columns.is_empty()
    }

    /// Of a column, or else of the object.
    pub fn get(&self, column: Option<&str>) -> Option<&str> {
        column.map_or(self.own.as_ref(), |column| self.columns.get(column)).map(String::as_str)
    }

    pub fn set(&mut self, column: Option<&str>, text: Option<String>) {
        match (column, text) {
            (None, text) => self.own = text,
            (Some(column), Some(text)) => drop(self.columns.insert(column.to_owned(), text)),
            (Some(column), None) => drop(self.columns.remove(column)),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableDef {
    pub columns: Vec<Column>,
    /// Dropped columns, with the version that dropped each. Compaction keeps their values for time travel.
    pub retired: Vec<(Column, Version)>,
    /// Whether `key` is unique. Otherwise the table is a bag.
    pub keyed: bool,
    /// What segments are sorted by, and looked up by.
    pub key: Vec<ColumnId>,
    /// If not empty, large files are sorted by these instead, and carry an index on `key`.
    pub cluster: Vec<ColumnId>,
    /// In microseconds; `None` is for ever.
    pub retention: Option<i64>,
    pub tombstone_retention: Option<i64>,
    pub epoch: u32,
    /// Whose positions the table holds in this epoch.
    pub source: Option<Source>,
    /// The source's truncates, lowest first. The last is a floor below which no change applies.
    pub truncates: Vec<Truncate>,
    /// Whether any change has left values out, to be taken from the one before it.
    pub inherits: bool,
    /// The highest position of a key change that inherited values from its old key.
    pub last_move: Option<Vec<u8>>,
    #[serde(skip_serializing_if = "ErasedKeys::is_empty")]
    pub erased: ErasedKeys,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub family: String,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Truncate {
    pub position: Vec<u8>,
    /// When the source committed it, or else when it arrived.
    pub time: i64,
}

impl TableDef {
    pub fn column(&self, id: ColumnId) -> Result<&Column> {
        let found = self.columns.iter().find(|column| column.id == id);
        found.ok_or_else(|| Error::Corrupt(format!("a table refers to column {id}, which it lacks")))
    }

    pub fn columns_of(&self, ids: &[ColumnId]) -> Result<Vec<Column>> {
        ids.iter().map(|&id| self.column(id).cloned()).collect()
    }

    pub fn next_column_id(&self) -> ColumnId {
        self.columns.iter().chain(self.retired.iter().map(|(column, _)| column)).map(|c| c.id).max().unwrap_or(0) + 1
    }

    /// Whatever is loaded from now on outranks all that the table holds.
    pub fn start_epoch(&mut self) {
        self.epoch += 1;
        self.source = None;
    }

    /// Stored segments are searched in the order they were written in, and text sorts unlike what it spells.
    pub(crate) fn check_order_survives(&self, next: &Self) -> Result<()> {
        let is_bytes = |column: &Column| matches!(column.data_type, DataType::Utf8 | DataType::Binary);
        for column in self.columns_of(&[&self.key[..], &self.cluster].concat())? {
            if next.column(column.id).is_ok_and(|next| is_bytes(next) != is_bytes(&column)) {
                return Err(Error::Invalid(format!(
                    "the table is sorted by {}, and the new type sorts differently: copy the rows to a new table",
                    column.name
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn column_ids(&self) -> Vec<ColumnId> {
        self.columns.iter().map(|column| column.id).collect()
    }

    pub(crate) fn value_columns(&self) -> Vec<Column> {
        self.columns.iter().filter(|column| !self.key.contains(&column.id)).cloned().collect()
    }

    /// The truncate floor of the present epoch.
    pub(crate) fn floor(&self) -> &[u8] {
        let epoch = crate::position::epoch_prefix(self.epoch);
        let last = self.truncates.last().filter(|last| crate::position::split(&last.position).0 == epoch);
        last.map_or(&[], |last| &last.position)
    }
}

/// The part of an object that moves with its work, and of which only the latest value is kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub holds: Vec<Hold>,
    pub details: serde_json::Value,
}

/// Keeps the changes of `table` after `version` from expiring.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub table: ObjectId,
    pub version: Version,
    /// The hold lapses once a change has waited this many microseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_lag: Option<i64>,
    /// If the holder reads only these columns, the hold moves on by itself over updates of others. See `reach`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Arc<[ColumnId]>>,
}

impl Hold {
    /// A hold on every change.
    pub fn new(table: ObjectId, version: Version, max_lag: Option<i64>) -> Self {
        Self { table, version, max_lag, columns: None }
    }
}

/// What retention has taken from a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Expired {
    /// The oldest version that can be read, tags aside.
    pub floor: Version,
    /// The latest source time among the commits up to the floor, and whether any of them ended a record.
    pub source_time: Option<i64>,
    pub lost_history: bool,
    /// The highest position among the tombstones that were dropped.
    pub tombstones: Option<Vec<u8>>,
    /// No tag keeps a version below this one.
    #[serde(skip_serializing_if = "is_zero")]
    pub cut: Version,
}

fn is_zero(version: &Version) -> bool {
    *version == 0
}

#[derive(Clone, Debug)]
pub struct Object {
    pub id: ObjectId,
    pub definition: Arc<Definition>,
    pub progress: Arc<Progress>,
    pub created: Version,
    /// Set on a dropped table that a tag still reaches.
    pub dropped: Option<Version>,
    /// The last commit that changed the definition.
    pub defined: Version,
    /// The last commit that wrote records.
    pub written: Version,
    /// The last commit that did anything to the object. Transactions validate this.
    pub touched: Version,
    /// The catalog revision that last rearranged segments or masks.
    pub(crate) layout: i64,
    pub(crate) expired: Arc<Expired>,
    pub(crate) updates: Option<Arc<Updates>>,
    pub(crate) parts: Parts,
}

impl Object {
    pub fn name(&self) -> &Name {
        &self.definition.name
    }

    pub fn table(&self) -> Result<&TableDef> {
        self.definition.table.as_ref().ok_or_else(|| Error::Invalid(format!("{} is not a table", self.name())))
    }

    pub fn row_count(&self) -> u64 {
        self.parts.row_count()
    }

    /// The oldest version whose rows are all still stored, whatever the table's retention promises.
    pub fn floor(&self) -> Version {
        self.expired.floor
    }
}
