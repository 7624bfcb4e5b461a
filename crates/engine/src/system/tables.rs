//! The tables of the schema `system`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use evenkeel_store::{Object, SegmentInfo, Snapshot};

use super::Report;
use crate::Result;
use crate::catalog::deployments::{self, Entry};
use crate::catalog::options::{STREAM_KINDS, VIOLATION_CHOICES, word_for};
use crate::catalog::{self, Details, Offset, Role, Status, assertions, column_list, marks, period, users};
use crate::query::stream;
use crate::sql::ObjectKind;
use crate::work::Work;

pub(super) fn of_kinds(work: &Work, kinds: &[ObjectKind]) -> Vec<Arc<Object>> {
    let of_kind = |&kind: &ObjectKind| {
        let stored = if kind == ObjectKind::Assertion { ObjectKind::MaterializedView } else { kind };
        catalog::of_kind(work.txn.state(), stored)
            .into_iter()
            .filter(move |it| assertions::shown_kind(it) == Some(kind))
    };
    let mut objects: Vec<Arc<Object>> = kinds.iter().flat_map(of_kind).cloned().collect();
    let path = work.search_path();
    let access = work.access();
    objects.retain(|it| path.can_see(work.txn.state(), &catalog::schema_of(it)) && access.can_see(it));
    objects.sort_by(|a, b| a.name().cmp(b.name()));
    objects
}

pub(super) fn tables(work: &Work, zone: &str) -> Result<RecordBatch> {
    let describe = |object: Arc<Object>| {
        let (size, horizon) = (work.txn.table_of(&object)?.size(), work.db.store.horizon(&object)?);
        let (key, error) = match Details::of(&object)? {
            Details::Table(details) => (column_list(object.table()?, &details.primary_key)?, None),
            _ => (String::new(), catalog::progress::<Status>(&object)?.error),
        };
        Ok((object, size, horizon.version, key, error))
    };
    let tables = of_kinds(work, &[ObjectKind::Table, ObjectKind::MaterializedView])
        .into_iter()
        .map(describe)
        .collect::<Result<Vec<_>>>()?;
    Report::new(&tables)
        .text("name", |(object, ..)| Some(object.name().to_string()))
        .text("kind", |(object, ..)| catalog::kind(object).map(|kind| kind.to_string()))
        .integer("rows", |(object, ..)| Some(object.row_count() as i64))
        .integer("bytes", |(_, size, ..)| Some(size.bytes as i64))
        .integer("files", |(_, size, ..)| Some(size.files as i64))
        .text("primary_key", |(.., key, _)| Some(key.clone()).filter(|key| !key.is_empty()))
        .text("retention", |(object, ..)| object.table().ok().map(|def| period(def.retention)))
        .integer("version", |(object, ..)| Some(object.written.max(object.defined)))
        .integer("oldest_version", |(object, _, oldest, ..)| Some(object.created.max(*oldest)))
        .text("source", |(object, ..)| {
            object.table().ok()?.source.clone().map(|source| source.name.unwrap_or(source.family))
        })
        .integer("epoch", |(object, ..)| object.table().ok().map(|def| def.epoch.into()))
        .text("error", |(.., error)| error.clone())
        .time("watermark", zone, |(object, ..)| {
            let column = catalog::table_details(object).ok()?.watermark?.column;
            marks::current(&work.txn, (object.id, column)).ok().filter(|at| *at != marks::NONE)
        })
        .batch()
}

/// A user's table by its name, and one of the engine's by what it is to its owner.
fn label(snapshot: &Snapshot, object: &Object) -> Result<String> {
    let Details::Internal { owner, role } = Details::of(object)? else { return Ok(object.name().to_string()) };
    let role = match role {
        Role::Quarantine => "quarantine",
        Role::LoadedFiles => "loaded files",
        Role::DumpFiles => "last dump's files",
        Role::Watermarks => "watermarks",
        Role::Deployments => return Ok("system.deployments".into()),
        Role::Audits => "audits",
        Role::Draft => "unfinished copy",
        Role::State { .. } => "state",
        Role::Narrow { .. } => "narrow",
    };
    let owner = snapshot.object(*owner)?;
    match catalog::kind(owner) {
        Some(ObjectKind::Source) => Ok(format!("{} ({role})", catalog::describe(owner))),
        _ => Ok(format!("{} ({role})", owner.name())),
    }
}

pub(super) fn files(work: &Work, _: &str) -> Result<RecordBatch> {
    let mut files: Vec<(String, SegmentInfo)> = Vec::new();
    let access = work.access();
    for object in
        work.txn.state().objects().filter(|object| object.definition.table.is_some() && access.can_see(object))
    {
        let name = label(work.txn.state(), object)?;
        files.extend(
            work.txn
                .table_of(object)?
                .segments()?
                .into_iter()
                .filter(|segment| segment.file.is_some())
                .map(|segment| (name.clone(), segment)),
        );
    }
    files.sort_by(|a, b| a.0.cmp(&b.0));
    Report::new(&files)
        .text("table_name", |(name, _)| Some(name.clone()))
        .text("path", |(_, file)| file.file.clone())
        .text("content", |(_, file)| Some(file.class.to_owned()))
        .integer("rows", |(_, file)| Some(file.rows as i64))
        .integer("masked_rows", |(_, file)| Some(file.masked as i64))
        .integer("bytes", |(_, file)| Some(file.bytes as i64))
        .integer("first_version", |(_, file)| Some(file.versions.0))
        .integer("last_version", |(_, file)| Some(file.versions.1))
        .batch()
}

pub(super) fn streams(work: &Work, zone: &str) -> Result<RecordBatch> {
    stream_report(work, &of_kinds(work, &[ObjectKind::Stream]), zone)
}

pub(super) fn stream_report(work: &Work, objects: &[Arc<Object>], zone: &str) -> Result<RecordBatch> {
    let mut streams = Vec::new();
    for object in objects {
        let Details::Stream(stream) = Details::of(object)? else { continue };
        let (table, offset) =
            (work.txn.state().object(stream.table)?.name().to_string(), catalog::progress::<Offset>(object)?);
        streams.push((
            object,
            table,
            offset.version,
            stream::is_stale(work, object)?,
            stream::lag(work, object, stream)?,
            stream,
        ));
    }
    let now = work.db.store.now();
    Report::new(&streams)
        .text("name", |(object, ..)| Some(object.name().to_string()))
        .text("table_name", |(_, table, ..)| Some(table.clone()))
        .text("type", |(.., stream)| Some(word_for(&STREAM_KINDS, stream.kind)))
        .integer("version", |(_, _, version, ..)| Some(*version))
        .boolean("stale", |(_, _, _, stale, ..)| Some(*stale))
        .integer("pending_changes", |(.., (changes, _), _)| Some(*changes))
        .time("oldest_change", zone, |(.., (_, oldest), _)| *oldest)
        .float("lag_seconds", |(.., (_, oldest), _)| {
            Some(oldest.map_or(0.0, |oldest| (now - oldest).max(0) as f64 / 1e6))
        })
        .text("max_lag", |(.., stream)| Some(period(stream.max_lag)))
        .batch()
}

pub(super) fn pipelines(work: &Work, zone: &str) -> Result<RecordBatch> {
    pipeline_report(work, &of_kinds(work, &[ObjectKind::Pipeline]), zone)
}

pub(super) fn pipeline_report(work: &Work, objects: &[Arc<Object>], zone: &str) -> Result<RecordBatch> {
    let state = work.txn.state();
    let pipelines =
        objects.iter().map(|object| Ok((object, catalog::progress(object)?))).collect::<Result<Vec<(_, Status)>>>()?;
    Report::new(&pipelines)
        .text("name", |(object, _)| Some(object.name().to_string()))
        .text("output", |(object, _)| Some(state.get(catalog::output(object)?)?.name().to_string()))
        .boolean("stopped", |(_, status)| Some(status.error.is_some()))
        .integer("version", |(object, _)| object.progress.holds.iter().map(|hold| hold.version).min())
        .time("watermark", zone, |(_, status)| {
            Some(status.pipeline.as_ref()?.watermark).filter(|at| *at != marks::NONE)
        })
        .integer("late_rows", |(_, status)| Some(status.pipeline.as_ref()?.late_rows as i64))
        .integer("state_rows", |(_, status)| {
            status.states.iter().map(|&id| Some(state.get(id)?.row_count() as i64)).sum()
        })
        .text("error", |(_, status)| status.error.clone())
        .batch()
}

pub(super) fn assertions(work: &Work, zone: &str) -> Result<RecordBatch> {
    assertion_report(work, &of_kinds(work, &[ObjectKind::Assertion]), zone)
}

pub(super) fn assertion_report(work: &Work, objects: &[Arc<Object>], zone: &str) -> Result<RecordBatch> {
    let all =
        objects.iter().map(|object| Ok((object, catalog::progress(object)?))).collect::<Result<Vec<(_, Status)>>>()?;
    let table = |object: &Object| work.txn.state().get(assertions::constraint(object)?.table);
    Report::new(&all)
        .text("name", |(object, _)| Some(object.name().to_string()))
        .integer("violations", |(object, status)| status.error.is_none().then(|| object.row_count() as i64))
        .time("since", zone, |(_, status)| status.violated_since)
        .text("on_violation", |(object, _)| Some(word_for(&VIOLATION_CHOICES, assertions::of(object)?.on_violation)))
        .text("table_name", |(object, _)| Some(table(object)?.name().to_string()))
        .text("error", |(_, status)| status.error.clone())
        .batch()
}

pub(super) fn erasures(work: &Work, zone: &str) -> Result<RecordBatch> {
    let shown = if work.access().is_restricted() { Vec::new() } else { catalog::erasures::all(work.txn.state()) };
    Report::new(&shown)
        .integer("version", |(record, _)| Some(record.created))
        .text("table_name", |(_, it)| Some(it.table_name.to_string()))
        .integer("keys", |(_, it)| Some(it.key_count as i64))
        .text("user_name", |(_, it)| it.by.clone())
        .time("started_at", zone, |(_, it)| Some(it.started_at))
        .time("finished_at", zone, |(_, it)| it.finished_at)
        .batch()
}

pub(super) fn tags(work: &Work, _: &str) -> Result<RecordBatch> {
    Report::new(&of_kinds(work, &[ObjectKind::Tag]))
        .text("name", |tag| Some(tag.name().name.clone()))
        .integer("version", |tag| tag.definition.pin)
        .batch()
}

pub(super) fn users(work: &Work, _: &str) -> Result<RecordBatch> {
    let state = work.txn.state();
    let access = work.access();
    let names: Vec<&str> =
        users::names(state).filter(|name| !access.is_restricted() || access.grantee() == Some(name)).collect();
    Report::new(&names)
        .text("name", |name| Some(name.to_string()))
        .text("role", |name| Some(users::find(state, name).ok()??.role.to_string()))
        .batch()
}

pub(super) fn deployments(work: &Work, zone: &str) -> Result<RecordBatch> {
    let joined = |items: Vec<String>, separator: &str| Some(items.join(separator)).filter(|text| !text.is_empty());
    let verdict = |entry: &Entry| format!("{} {}: {}", entry.action, entry.object, entry.verdict);
    let shown = if work.access().is_restricted() { Vec::new() } else { deployments::all(&work.txn)? };
    Report::new(&shown)
        .integer("id", |it| Some(it.number))
        .integer("version", |it| Some(it.version))
        .time("deployed_at", zone, |it| Some(it.committed_at))
        .text("deployed_by", |it| it.record.by.clone())
        .integer("rollback_to", |it| it.record.restores.map(|number| number as i64))
        .text("verdicts", |it| joined(it.record.changes.iter().map(verdict).collect(), ", "))
        .text("flags", |it| joined(it.record.changes.iter().flat_map(|entry| entry.chosen.clone()).collect(), " "))
        .text("changes", |it| serde_json::to_string(&it.record.changes).ok())
        .text("definitions", |it| Some(deployments::script(&it.record.definitions)))
        .batch()
}
