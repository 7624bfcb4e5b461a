//! Creating and redefining materialized views.

use std::collections::BTreeSet;

use evenkeel_formats::widens;
use evenkeel_store::{Column, Hold, Name, ObjectId, Progress, TableDef, Transaction};

use super::build::output_definition;
use super::compile::compile;
use crate::catalog::options::{DIALECT, ViewSettings, set_for_view};
use crate::catalog::{self, BoundQuery, DEFAULT_RETENTION, Details, PipelineDetails, Refresh, Status, ViewDetails};
use crate::sql::Options;
use crate::work::{Compiled, Due, Work};
use crate::{Error, Result};

pub(super) fn new_settings(
    work: &Work,
    query: BoundQuery,
    pipeline: Option<PipelineDetails>,
    options: &Options,
) -> Result<ViewSettings> {
    let details = ViewDetails {
        query,
        time_zone: work.zone().to_owned(),
        refresh: Refresh::OnCommit,
        require_incremental: false,
        serve_stale: false,
        publish: false,
        pipeline,
        assertion: None,
    };
    let mut settings = ViewSettings { details, retention: Some(DEFAULT_RETENTION) };
    set_for_view(&mut settings, options)?;
    Ok(settings)
}

pub(super) fn compile_checked(work: &Work, id: ObjectId, details: &ViewDetails) -> Result<std::sync::Arc<Compiled>> {
    let compiled = compile(work, id, details, &BTreeSet::new())?;
    match &compiled.plan {
        Err(_) if details.pipeline.is_some() => compiled.pipeline_plan().map(|_| compiled.clone()),
        Err(reason) if details.require_incremental => Err(Error::invalid(format!(
            "the query has no incremental plan, because {reason}: change it, or leave out require_incremental = true"
        ))),
        _ => Ok(compiled),
    }
}

/// A view that replaces one of the same columns takes over its table, so streams and views see only the difference.
pub(crate) fn create(
    work: &mut Work,
    name: Name,
    replaced: Option<ObjectId>,
    query: BoundQuery,
    options: &Options,
) -> Result<()> {
    let ViewSettings { details, retention } = new_settings(work, query, None, options)?;
    let mut id = Transaction::new_id();
    let compiled = compile_checked(work, id, &details)?;
    let def = TableDef { retention, ..output_definition(&compiled)? };
    if let Err(reason) = &compiled.plan {
        work.notices.push(format!("{name} will be refreshed in full each time, because {reason}"));
    }
    match replaced.map(|old| work.txn.read(old).cloned()).transpose()? {
        Some(old) if work.is_deploying || has_same_columns(old.table()?, &def) => {
            id = old.id;
            // What is defined after it in this commit must see its new columns.
            super::reshape::view(work, id, &def)?;
            set_retention(work, id, def.retention)?;
            Details::MaterializedView(details).save(&mut work.txn, id)?;
        }
        old => {
            if let Some(old) = old {
                if let Some(dependent) = catalog::dependents(work.txn.state(), old.id).first() {
                    return Err(Error::invalid(format!(
                        "{} reads {name}, so its columns cannot change: drop that first",
                        catalog::describe(dependent)
                    )));
                }
                work.drop_with_owned(old.id)?;
                super::release_narrow_tables(work, &old)?;
            }
            work.txn.create(id, Details::MaterializedView(details).definition(name, Some(def))?)?;
        }
    }
    rebuild(work, id)
}

pub(super) fn set_retention(work: &mut Work, id: ObjectId, retention: Option<i64>) -> Result<()> {
    Ok(work.txn.define(id, |definition| definition.table.iter_mut().for_each(|table| table.retention = retention))?)
}

pub(super) fn has_same_columns(old: &TableDef, new: &TableDef) -> bool {
    let is_alike = |(old, new): (&Column, &Column)| {
        old.name == new.name && (old.data_type == new.data_type || widens(&old.data_type, &new.data_type))
    };
    old.columns.len() == new.columns.len() && old.columns.iter().zip(&new.columns).all(is_alike)
}

/// Has the view built afresh at the commit, which fails if its query does.
pub(crate) fn rebuild(work: &mut Work, id: ObjectId) -> Result<()> {
    let view = work.txn.read(id)?.clone();
    let compiled = compile_checked(work, id, catalog::view_details(&view)?)?;
    compiled.inputs.iter().try_for_each(|&input| work.txn.touch(input))?;
    // The holds are what orders the view after its inputs.
    let holds = compiled.inputs.iter().map(|&table| Hold::new(table, work.txn.base().version, None)).collect();
    let status = Status {
        needs_build: true,
        split: BTreeSet::new(),
        follows_clock: !compiled.is_repeatable,
        ..catalog::progress(&view)?
    };
    work.txn.set_progress(id, Progress { holds, details: serde_json::to_value(status)? })?;
    work.due.insert(id, Due::Build);
    Ok(())
}

pub(crate) fn set_options(work: &mut Work, id: ObjectId, options: &Options) -> Result<()> {
    if options.text(DIALECT).is_some() {
        return Err(Error::invalid("the dialect goes with the query: give both to CREATE OR REPLACE"));
    }
    let view = work.txn.read(id)?.clone();
    let before = catalog::view_details(&view)?;
    let table = catalog::output(&view).unwrap_or(id);
    let mut settings = ViewSettings::of(work.txn.state(), &view)?;
    let kept = settings.retention;
    set_for_view(&mut settings, options)?;
    let ViewSettings { details, retention } = settings;
    compile_checked(work, id, &details)?;
    if retention != kept {
        set_retention(work, table, retention)?;
    }
    let kind = if details.pipeline.is_some() { Details::Pipeline } else { Details::MaterializedView };
    kind(details.clone()).save(&mut work.txn, id)?;
    if details.time_zone != before.time_zone && details.pipeline.is_none() {
        return rebuild(work, id);
    }
    if details.refresh == Refresh::OnCommit && before.refresh != Refresh::OnCommit {
        view.progress.holds.iter().try_for_each(|hold| work.txn.touch(hold.table))?;
        work.due.entry(id).or_insert(if details.pipeline.is_some() { Due::Scheduled } else { Due::Refresh(None) });
    }
    Ok(())
}
