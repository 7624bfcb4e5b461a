//! `ERASE`: removes some keys of a table from every file of the database.
//!
//! One commit deletes the keys' rows, brings all that follows them up to date, and records the erasure. The rest is
//! upkeep that can be done again from that record, by whoever finds it unfinished.

mod copies;
mod earlier;
mod finish;
mod reach;
mod report;
mod search;
mod texts;

use std::sync::Arc;

use datafusion::execution::SessionState;
use evenkeel_error::Code;
use evenkeel_store::ObjectId;

pub(crate) use self::finish::finish_all;
use self::reach::Reach;
pub(crate) use self::report::schema as report_schema;
use self::report::{Done, Report, StateOutcome};
use self::search::Found;
use crate::catalog::erasures::{self, Erasure};
use crate::catalog::{self, Details, Role, Status};
use crate::client::Backend;
use crate::commit::{ids_of, transact_without_upkeep};
use crate::query::Rows;
use crate::sql::Erase;
use crate::work::{Due, Shared, Work};
use crate::write::quarantine;
use crate::{Result, commit, views};

/// `statement` is its text without the condition.
pub(crate) fn run(
    db: &Arc<Shared>,
    session: &Arc<SessionState>,
    erase: &Erase,
    statement: &str,
    notices: &mut Vec<String>,
) -> Result<Rows> {
    if erase.is_dry_run {
        return delete(&mut Work::begin(db, session)?, erase)?.rows();
    }
    let targets = ids_of(db, [&erase.table])?;
    let (report, _) = transact_without_upkeep(db, session, &targets, statement, notices, |work| delete(work, erase))?;
    let unfinished = "the rows are deleted, but not yet erased; VACUUM or another ERASE goes on from here";
    finish_all(db).map_err(|error| error.context(unfinished))?;
    report.rows()
}

fn delete(work: &mut Work, erase: &Erase) -> Result<Report> {
    let table = catalog::find(work.txn.state(), &erase.table)?.clone();
    catalog::writable_details(work.txn.state(), &table)?;
    if !table.table()?.keyed {
        return Err(Code::NotSupported.error(format!(
            "{} has no primary key, by which ERASE could follow a row through its versions",
            table.name()
        )));
    }
    let found = search::keys(work, &table, &erase.condition)?;
    let reach = Reach::of(&work.txn, table.id, table.name())?;
    let mut done = Done { keys: found.keys.len(), earlier_keys: found.earlier_keys, ..Done::default() };
    if found.keys.is_empty() {
        return Ok(Report::of_nothing(&table));
    }
    for holder in reach.tables.iter().filter(|it| it.dropped.is_none()) {
        done.rows.insert(holder.id, work.txn.erase(holder.id, &found.keys)?);
    }
    for clone in reach.clones_of_views().filter(|it| it.dropped.is_none()) {
        done.rows.insert(clone.id, copies::remove_telling_rows(work, clone.id, &found)?);
    }
    let owners = || reach.tables.iter().chain(&reach.followers).filter(|it| it.dropped.is_none());
    owners().try_for_each(|owner| drop_narrow_tables(work, owner.id))?;
    // Once the delete has been purged, a view that has not taken it in could never learn of it.
    for view in reach.refreshed() {
        work.due.insert(view.id, Due::Refresh(None));
    }
    // A pipeline that reads changes is given the deleted rows, and keeps them or turns them away as late.
    commit::catch_up(work)?;
    for owner in owners() {
        done.quarantined += quarantine::discard_where(work, owner.id, |record| found.is_in(record))?;
    }
    for pipeline in reach.pipelines() {
        if views::remembers_deleted_rows(work, pipeline.id)? {
            done.states.insert(pipeline.id, clean_state(work, &reach, pipeline.id, &found)?);
        }
    }
    let erasure = Erasure {
        table: table.id,
        table_name: table.name().clone(),
        by: Backend::of(&work.session).and_then(|backend| backend.client.user.clone()).or_else(crate::client::login),
        started_at: work.txn.state().committed_at,
        finished_at: None,
        key_count: found.keys.len() as u64,
        keys: found.keys,
        up_to: work.txn.base().version,
    };
    erasures::begin(&mut work.txn, erasure)?;
    Report::new(work, &reach, &done)
}

/// The texts are known only now, and whether the state can be computed again is certain only after the purge.
fn clean_state(work: &mut Work, reach: &Reach, pipeline: ObjectId, found: &Found) -> Result<StateOutcome> {
    let object = work.txn.read(pipeline)?.clone();
    let mut removed = 0;
    for state in catalog::progress::<Status>(&object)?.states {
        removed += copies::remove_telling_rows(work, state, found)?;
    }
    let reads_cut_view = object.progress.holds.iter().any(|hold| reach.views().any(|view| view.id == hold.table));
    match views::check_recall(work, pipeline) {
        Err(error) if error.is_incidental() => Err(error),
        Ok(()) if !reads_cut_view => Ok(StateOutcome::Recomputed),
        _ => Ok(StateOutcome::Searched { removed }),
    }
}

/// One may be behind its table, and so have rows that are long gone. A view that needs it makes it again.
fn drop_narrow_tables(work: &mut Work, owner: ObjectId) -> Result<()> {
    let state = work.txn.state();
    let entries: Vec<ObjectId> = catalog::indexes(state, owner).iter().filter_map(|(_, index)| index.entries).collect();
    let is_narrow = |it: &&Arc<evenkeel_store::Object>| {
        matches!(Details::of(it), Ok(Details::Internal { role: Role::Narrow { .. }, .. })) && !entries.contains(&it.id)
    };
    let narrow: Vec<ObjectId> = catalog::owned(state, owner).filter(is_narrow).map(|it| it.id).collect();
    narrow.into_iter().try_for_each(|id| Ok(work.txn.drop_object(id)?))
}
