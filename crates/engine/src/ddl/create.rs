//! Creates views, streams, schemas and tags.

use evenkeel_store::{Definition, Name as StoredName, Transaction};

use super::{Slot, drop, slot};
use crate::catalog::{self, BoundQuery, Details, StreamDetails, StreamKind};
use crate::query::{Found, Resolver};
use crate::sql::{CreateView, IfExists, Name, ObjectKind, Options, Period};
use crate::streams::{self, DEFAULT_MAX_LAG, Offset};
use crate::work::Work;
use crate::{Error, Result, views};

pub(super) fn view(work: &mut Work, create: &CreateView) -> Result<()> {
    let (name, kind) = (
        catalog::qualify(&create.name),
        if create.materialized { ObjectKind::MaterializedView } else { ObjectKind::View },
    );
    let replaced = match slot(work, kind, &name, create.if_exists)? {
        Slot::Keep => return Ok(()),
        Slot::Free => None,
        Slot::Replace(id) => Some(id),
    };
    let resolver = Resolver::for_view(work, &work.session);
    let schema = resolver.planner().query_as(&create.query, &create.columns)?.plan.schema().clone();
    let Found { bindings, objects, not_in_views, .. } = resolver.finish();
    let upstream = replaced.map(|id| catalog::all_dependents(work.txn.state(), id)).transpose()?.unwrap_or_default();
    if upstream.iter().map(|object| object.id).chain(replaced).any(|id| objects.contains(&id)) {
        return Err(Error::invalid(format!("{name} would depend on itself")));
    }
    // A writer that began before this view existed must not commit without it.
    objects.iter().try_for_each(|&id| work.txn.touch(id))?;
    let query = BoundQuery { sql: create.query.text.clone(), names: create.columns.clone(), bindings };
    if create.materialized {
        return match not_in_views {
            Some(what) => Err(Error::invalid(format!(
                "a materialized view cannot read {what}: copy its rows into a table with INSERT"
            ))),
            None => views::create(work, name, replaced, query, &create.options),
        };
    }
    let Some(id) = replaced else {
        return Ok(work.txn.create(Transaction::new_id(), Details::View(query).definition(name, None)?)?);
    };
    if let (Details::View(old), Some(dependent)) = (Details::of(work.txn.read(id)?)?, upstream.first()) {
        let old = Resolver::for_view(work, &work.session).bound(&old)?.plan.schema().clone();
        let columns = |schema: &datafusion::common::DFSchema| {
            schema.fields().iter().map(|f| (f.name().clone(), f.data_type().clone())).collect::<Vec<_>>()
        };
        if columns(&old) != columns(&schema) {
            return Err(Error::invalid(format!(
                "{} reads {name}, so its columns cannot change: drop that first",
                catalog::describe(dependent)
            )));
        }
    }
    Details::View(query).save(&mut work.txn, id)?;
    upstream
        .iter()
        .filter(|object| catalog::kind(object) == Some(ObjectKind::MaterializedView))
        .try_for_each(|view| views::rebuild(work, view.id))
}

pub(super) fn stream(
    work: &mut Work,
    name: &Name,
    source: &Name,
    options: &Options,
    if_exists: IfExists,
) -> Result<()> {
    options.check(&["type", "show_initial_rows", "max_lag"])?;
    let name = catalog::qualify(name);
    match slot(work, ObjectKind::Stream, &name, if_exists)? {
        Slot::Keep => return Ok(()),
        Slot::Free => {}
        Slot::Replace(id) => drop::objects(work, &[id], false)?,
    }
    let table = catalog::find(work.txn.state(), source)?.clone();
    if table.definition.table.is_none() {
        return Err(Error::invalid(format!(
            "{} keeps no rows: a stream needs a table or a materialized view",
            catalog::describe(&table)
        )));
    }
    let kind = streams::kind(options, "type")?.unwrap_or(StreamKind::MinDelta);
    let stream = StreamDetails {
        table: table.id,
        kind,
        max_lag: options.duration("max_lag")?.map_or(Some(DEFAULT_MAX_LAG), Period::micros),
    };
    let (id, initial_rows) = (Transaction::new_id(), options.bool("show_initial_rows")?.unwrap_or(false));
    work.txn.touch(table.id)?;
    work.txn.create(id, Details::Stream(stream.clone()).definition(name, None)?)?;
    streams::save(work, id, &stream, &Offset { version: work.txn.base().version, initial_rows, partitions: Vec::new() })
}

pub(super) fn schema(work: &mut Work, name: &str, if_not_exists: bool) -> Result<()> {
    if catalog::is_reserved_schema(name) || name == StoredName::DEFAULT_SCHEMA {
        return if if_not_exists && !name.starts_with('$') {
            Ok(())
        } else {
            Err(Error::invalid(format!("schema {name} is evenkeel's own: choose another name")))
        };
    }
    let name = catalog::filed_name(ObjectKind::Schema, &Name::bare(name));
    match slot(work, ObjectKind::Schema, &name, if if_not_exists { IfExists::Skip } else { IfExists::Fail })? {
        Slot::Free => Ok(work.txn.create(Transaction::new_id(), Details::Schema.definition(name, None)?)?),
        _ => Ok(()),
    }
}

pub(super) fn tag(work: &mut Work, name: &str, if_exists: IfExists) -> Result<()> {
    if name.parse::<u64>().is_ok() {
        return Err(Error::invalid(format!(
            "a tag named {name} would be taken for a version: put a letter in its name"
        )));
    }
    let name = catalog::filed_name(ObjectKind::Tag, &Name::bare(name));
    match slot(work, ObjectKind::Tag, &name, if_exists)? {
        Slot::Keep => return Ok(()),
        Slot::Free => {}
        Slot::Replace(id) => work.txn.drop_object(id)?,
    }
    // If a commit came between, VACUUM could drop rows of this version before it saw the tag.
    work.txn.need_exact_version();
    let definition = Definition { pin: Some(work.txn.base().version), ..Details::Tag.definition(name, None)? };
    Ok(work.txn.create(Transaction::new_id(), definition)?)
}
