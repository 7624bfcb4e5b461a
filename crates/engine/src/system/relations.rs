//! Every relation, as a server describes it to its clients.

use std::collections::BTreeSet;

use evenkeel_store::{Column, Object, ObjectId, Snapshot};

use crate::catalog::{self, Details, Status};
use crate::sql::ObjectKind;
use crate::work::Work;
use crate::{Result, views};

/// A table, view, stream or pipeline.
pub struct Relation {
    pub id: ObjectId,
    pub schema: String,
    pub name: String,
    pub kind: ObjectKind,
    pub columns: Vec<Column>,
    /// Places among the columns.
    pub primary_key: Vec<usize>,
    /// The columns that tell its rows apart, if it shows them all: a table's primary key, or a view's groups.
    pub row_key: Vec<usize>,
    /// The last version that changed its rows or its definition.
    pub version: i64,
    pub has_query: bool,
    pub definition: String,
    pub rows: Option<u64>,
    pub sources: Vec<ObjectId>,
    /// For a view or pipeline that is behind its inputs: when it last caught up, in microseconds since 1970.
    pub behind_since: Option<i64>,
    pub error: Option<String>,
    /// What a reader of it is told, such as that an assertion holds it back.
    pub warning: Option<String>,
    /// How many of its incremental refreshes have met a defect in evenkeel.
    pub internal_errors: Option<u64>,
}

pub(crate) fn relations(work: &Work) -> Result<Vec<Relation>> {
    let state = work.txn.state();
    let kinds =
        [ObjectKind::Table, ObjectKind::View, ObjectKind::MaterializedView, ObjectKind::Stream, ObjectKind::Pipeline];
    let objects =
        kinds.into_iter().flat_map(|kind| catalog::of_kind(state, kind).into_iter().map(move |object| (object, kind)));
    let access = work.access();
    let lasting =
        objects.filter(|(object, _)| !catalog::is_temporary(state, &object.name().schema) && access.can_see(object));
    lasting.map(|(object, kind)| relation(work, object, kind)).collect()
}

fn relation(work: &Work, object: &Object, kind: ObjectKind) -> Result<Relation> {
    let mut reading = reading(work.txn.state(), object);
    let columns = match (kind != ObjectKind::Pipeline).then(|| super::columns_of(work, object)) {
        Some(Err(error)) if kind == ObjectKind::View && !error.is_incidental() => {
            reading = Err(error);
            Vec::new()
        }
        columns => columns.transpose()?.unwrap_or_default(),
    };
    let place = |id: &_| columns.iter().position(|column| column.id == *id);
    let keyed = object.definition.table.as_ref().filter(|table| table.keyed);
    let (warning, unreadable) = match reading {
        Ok(warning) => (warning, None),
        Err(error) => (None, Some(error.message().to_owned())),
    };
    let details = Details::of(object)?;
    let key = if let Details::Table(table) = details { table.primary_key.as_slice() } else { &[] };
    let status = catalog::is_refreshed(object).then(|| catalog::progress::<Status>(object)).transpose()?;
    let is_behind = status.as_ref().is_some_and(|it| it.error.is_some() || it.ages)
        || (status.is_some() && views::is_outdated(&work.txn, object)?);
    let last_good = || {
        let log = work.db.store.log(object.id, 0, object.progress.holds.first()?.version).ok()?;
        log.last().map(|entry| entry.committed_at)
    };
    Ok(Relation {
        id: object.id,
        schema: object.name().schema.clone(),
        name: object.name().name.clone(),
        kind: catalog::assertions::shown_kind(object).unwrap_or(kind),
        primary_key: key.iter().filter_map(place).collect(),
        row_key: keyed.and_then(|table| table.key.iter().map(place).collect()).unwrap_or_default(),
        version: object.written.max(object.defined),
        columns,
        has_query: details.query().is_some(),
        definition: super::create_statement(work, object)?,
        rows: object.definition.table.is_some().then(|| object.row_count()),
        sources: catalog::source_ids(work.txn.state(), object)?,
        behind_since: status.as_ref().filter(|_| is_behind).map(|status| match status.error {
            Some(_) => last_good().unwrap_or(status.refreshed_at),
            None => status.refreshed_at,
        }),
        internal_errors: status.as_ref().map(|status| status.internal_errors),
        error: status.map_or(unreadable, |status| status.error),
        warning,
    })
}

/// The error or the warning that a query of the object would meet, as far as that is known without running it.
fn reading(snapshot: &Snapshot, object: &Object) -> Result<Option<String>> {
    let mut warning = None;
    let mut seen = BTreeSet::new();
    let mut waiting = vec![object];
    while let Some(object) = waiting.pop() {
        if catalog::kind(object) == Some(ObjectKind::View) {
            let inputs = catalog::source_ids(snapshot, object)?.into_iter().filter(|&id| seen.insert(id));
            waiting.extend(inputs.filter_map(|id| snapshot.get(id)).map(|input| &**input));
        } else {
            warning = warning.or(catalog::check_readable(snapshot, object)?);
        }
    }
    Ok(warning)
}
