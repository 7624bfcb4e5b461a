//! The timeline of deployments. Its JSON is part of the format.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use evenkeel_store::{Column, ColumnId, Frame, KeySet, Table, TableDef, Task, Transaction, system};
use serde::{Deserialize, Serialize};

use super::finding::{Action, Verdict};
use super::project::Source;
use super::{Plan, Project};
use crate::catalog::{self, Details, Role};
use crate::system::Report;
use crate::work::Work;
use crate::{Error, Result};

const NUMBER: ColumnId = 1;
const RECORD: ColumnId = 2;

#[derive(Serialize, Deserialize)]
struct Record {
    by: Option<String>,
    restores: Option<u64>,
    definitions: Vec<Source>,
    changes: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    object: String,
    kind: String,
    action: Action,
    verdict: Verdict,
    reason: String,
    chosen: Vec<String>,
}

fn table_name() -> evenkeel_store::Name {
    catalog::internal_name("deployments".into())
}

fn table(work: &Work) -> Result<Option<Table>> {
    Ok(work.txn.state().find(&table_name()).map(|table| work.txn.table(table.id)).transpose()?)
}

/// Also the number of the last one.
pub(super) fn count(work: &Work) -> Result<u64> {
    Ok(table(work)?.map_or(0, |table| table.object().row_count()))
}

fn key(number: u64) -> Frame {
    Frame::new(1).with(NUMBER, Arc::new(Int64Array::from(vec![number as i64])))
}

fn records(frame: &Frame) -> Result<Vec<Record>> {
    frame.column(RECORD)?.as_string::<i32>().iter().flatten().map(|text| Ok(serde_json::from_str(text)?)).collect()
}

fn project(work: &Work, number: u64) -> Result<Option<Project>> {
    let Some(table) = table(work)? else { return Ok(None) };
    let found = table.lookup(&KeySet::new(table.def(), &key(number))?, &table.def().columns)?;
    let record = if found.is_empty() { None } else { records(&found)?.pop() };
    Ok(record.map(|record| Project { sources: record.definitions, restores: Some(number) }))
}

pub(super) fn latest(work: &Work) -> Result<Option<Project>> {
    project(work, count(work)?)
}

/// The definitions of a deployment, by default the one before the last.
pub(crate) fn deployed(db: &Arc<crate::database::Shared>, number: Option<u64>) -> Result<Project> {
    let work = super::begin(db)?;
    let count = count(&work)?;
    project(&work, number.unwrap_or(count.saturating_sub(1)))?.ok_or_else(|| {
        Error::invalid(match (number, count) {
            (_, 0) => "nothing has been deployed to this database".into(),
            (None, _) => "there is no deployment before the only one".into(),
            (Some(number), _) => format!("there is no deployment {number}; they go from 1 to {count}"),
        })
    })
}

/// Returns the deployment's number, unless there is nothing to record.
pub(super) fn write(work: &mut Work, plan: &Plan) -> Result<Option<u64>> {
    if plan.is_empty() && !plan.changes_scope {
        return Ok(None);
    }
    let number = count(work)? + 1;
    let (id, def) = match table(work)? {
        Some(table) => (table.object().id, table.def().clone()),
        None => {
            let columns =
                vec![Column::new(NUMBER, "number", DataType::Int64), Column::new(RECORD, "record", DataType::Utf8)];
            let def = TableDef { columns, keyed: true, key: vec![NUMBER], retention: Some(0), ..TableDef::default() };
            let id = Transaction::new_id();
            work.txn.create(
                id,
                Details::Internal { owner: id, role: Role::Deployments }.definition(table_name(), Some(def.clone()))?,
            )?;
            (id, def)
        }
    };
    let entries = plan.changes.iter().cloned().map(|change| Entry {
        object: change.object,
        kind: change.kind,
        action: change.action,
        verdict: change.verdict,
        reason: change.reason,
        chosen: change.chosen,
    });
    let record = Record {
        by: ["EVENKEEL_USER", "USER", "LOGNAME", "USERNAME"]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty())),
        restores: plan.project.restores,
        definitions: plan.project.sources.clone(),
        changes: entries.collect(),
    };
    let mut staging = work.db.store.staging();
    staging.push(&def, key(number).with(RECORD, Arc::new(StringArray::from(vec![serde_json::to_string(&record)?]))))?;
    work.txn.apply(id, &staging.finish()?)?;
    Ok(Some(number))
}

/// `system.deployments`.
pub(crate) fn report(work: &Work, zone: &str) -> Result<RecordBatch> {
    let mut rows: Vec<([i64; 3], Record)> = Vec::new();
    if let Some(table) = table(work)? {
        let columns = [table.def().columns.clone(), system::columns(&[system::VERSION, system::COMMITTED_AT])].concat();
        for frame in Task::run(table.scan(&columns, None)?) {
            let frame = frame?;
            let (numbers, versions, times) =
                (frame.ints(NUMBER)?, frame.ints(system::VERSION)?, frame.ints(system::COMMITTED_AT)?);
            rows.extend((0..frame.len()).map(|row| [numbers[row], versions[row], times[row]]).zip(records(&frame)?));
        }
    }
    rows.sort_by_key(|(stamp, _)| *stamp);
    let joined = |items: Vec<String>, separator: &str| Some(items.join(separator)).filter(|text| !text.is_empty());
    let verdict = |entry: &Entry| format!("{} {}: {}", entry.action, entry.object, entry.verdict);
    Report::new(&rows)
        .integer("id", |(stamp, _)| Some(stamp[0]))
        .integer("version", |(stamp, _)| Some(stamp[1]))
        .time("deployed_at", zone, |(stamp, _)| Some(stamp[2]))
        .text("deployed_by", |(_, record)| record.by.clone())
        .integer("rollback_to", |(_, record)| record.restores.map(|number| number as i64))
        .text("verdicts", |(_, record)| joined(record.changes.iter().map(verdict).collect(), ", "))
        .text("flags", |(_, record)| {
            joined(record.changes.iter().flat_map(|entry| entry.chosen.clone()).collect(), " ")
        })
        .text("changes", |(_, record)| serde_json::to_string(&record.changes).ok())
        .text("definitions", |(_, record)| {
            Some(Project { sources: record.definitions.clone(), restores: None }.to_string())
        })
        .batch()
}
