//! The timeline of deployments. Its JSON is part of the format.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, StringArray};
use arrow::datatypes::DataType;
use evenkeel_store::{Column, ColumnId, Frame, KeySet, Name, Table, TableDef, Task, Transaction, Version, system};
use serde::{Deserialize, Serialize};

use super::{Details, Role, internal_name};
use crate::Result;

const NUMBER: ColumnId = 1;
const RECORD: ColumnId = 2;

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub by: Option<String>,
    pub restores: Option<u64>,
    pub definitions: Vec<Source>,
    pub changes: Vec<Entry>,
}

/// A record, with its place in the timeline.
pub struct Deployed {
    pub number: i64,
    pub version: Version,
    pub committed_at: i64,
    pub record: Record,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub object: String,
    pub kind: String,
    pub action: Action,
    pub verdict: Verdict,
    pub reason: String,
    pub chosen: Vec<String>,
    /// As a plan prints them. A record of format 2 has none.
    #[serde(default)]
    pub edits: Vec<String>,
}

/// One statement of a project.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub file: String,
    pub line: usize,
    pub sql: String,
}

/// From the mildest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Safe,
    Rebuild,
    ReplayOptional,
    Acknowledge,
    ReplayRequired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Alter,
    Drop,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Safe => "safe",
            Self::Rebuild => "rebuild",
            Self::ReplayOptional => "replay_optional",
            Self::Acknowledge => "acknowledge",
            Self::ReplayRequired => "replay_required",
        })
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "create",
            Self::Alter => "alter",
            Self::Drop => "drop",
        })
    }
}

/// The statements, as a script.
pub fn script(sources: &[Source]) -> String {
    let may_end_in_comment = |sql: &str| sql.lines().last().is_some_and(|line| line.contains("--"));
    sources.iter().flat_map(|it| [it.sql.as_str(), if may_end_in_comment(&it.sql) { "\n;\n" } else { ";\n" }]).collect()
}

fn table_name() -> Name {
    internal_name("deployments".into())
}

fn table(txn: &Transaction) -> Result<Option<Table>> {
    Ok(txn.state().find(&table_name()).map(|table| txn.table(table.id)).transpose()?)
}

fn key(number: u64) -> Frame {
    Frame::new(1).with(NUMBER, Arc::new(Int64Array::from(vec![number as i64])))
}

fn records(frame: &Frame) -> Result<Vec<Record>> {
    frame.column(RECORD)?.as_string::<i32>().iter().flatten().map(|text| Ok(serde_json::from_str(text)?)).collect()
}

/// Also the number of the last one.
pub fn count(txn: &Transaction) -> Result<u64> {
    Ok(table(txn)?.map_or(0, |table| table.object().row_count()))
}

pub fn find(txn: &Transaction, number: u64) -> Result<Option<Record>> {
    let Some(table) = table(txn)? else { return Ok(None) };
    let found = table.lookup(&KeySet::new(table.def(), &key(number))?, &table.def().columns)?;
    Ok(if found.is_empty() { None } else { records(&found)?.pop() })
}

/// The oldest first.
pub fn all(txn: &Transaction) -> Result<Vec<Deployed>> {
    let Some(table) = table(txn)? else { return Ok(Vec::new()) };
    let columns = [table.def().columns.clone(), system::columns(&[system::VERSION, system::COMMITTED_AT])].concat();
    let mut all = Vec::new();
    for frame in Task::run(table.scan(&columns, None)?) {
        let frame = frame?;
        for (row, record) in records(&frame)?.into_iter().enumerate() {
            all.push(Deployed {
                number: frame.ints(NUMBER)?[row],
                version: frame.ints(system::VERSION)?[row],
                committed_at: frame.ints(system::COMMITTED_AT)?[row],
                record,
            });
        }
    }
    all.sort_by_key(|deployed| deployed.number);
    Ok(all)
}

/// Returns its number.
pub fn add(txn: &mut Transaction, record: &Record) -> Result<u64> {
    let number = count(txn)? + 1;
    let id = match table(txn)? {
        Some(table) => table.object().id,
        None => create_table(txn)?,
    };
    let text = StringArray::from(vec![serde_json::to_string(record)?]);
    let mut staging = txn.store().staging();
    staging.push(txn.read(id)?.table()?, key(number).with(RECORD, Arc::new(text)))?;
    txn.apply(id, &staging.finish()?)?;
    Ok(number)
}

fn create_table(txn: &mut Transaction) -> Result<evenkeel_store::ObjectId> {
    let columns = vec![Column::new(NUMBER, "number", DataType::Int64), Column::new(RECORD, "record", DataType::Utf8)];
    let def = TableDef { columns, keyed: true, key: vec![NUMBER], retention: Some(0), ..TableDef::default() };
    let id = Transaction::new_id();
    txn.create(id, Details::Internal { owner: id, role: Role::Deployments }.definition(table_name(), Some(def))?)?;
    Ok(id)
}
