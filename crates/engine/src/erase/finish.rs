//! What follows the commit of an erasure. Every step can be done again, so a crash only has it start over.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_error::interrupt;
use evenkeel_store::{ObjectId, Purge, Version};

use super::reach::Reach;
use super::texts;
use crate::catalog::erasures::{self, Erasure};
use crate::catalog::{self, Status};
use crate::commit::transact_without_upkeep;
use crate::sql::{ObjectKind, RefreshMode};
use crate::work::{Due, Link, Shared, State, Work};
use crate::{Result, delta, views};

/// How long a sink that is running gets to pass the delete on.
const SINK_PATIENCE: Duration = Duration::from_secs(15);
const SINK_POLL_PERIOD: Duration = Duration::from_millis(50);

pub(crate) fn finish_all(db: &Arc<Shared>) -> Result<()> {
    let first = || -> Result<_> {
        let txn = db.store.begin()?;
        Ok(erasures::unfinished(txn.base()).next().map(|(object, erasure)| (object.clone(), erasure.clone())))
    };
    while first()?.is_some() {
        let _alone = db.store.lock_named("erasure")?;
        if let Some((record, erasure)) = first()? {
            finish(db, &erasure, record.created)?;
            commit(db, &[record.id].into(), |work| erasures::finish(&mut work.txn, record.id))?;
        }
    }
    // Another machine may have erased rows that this one has read.
    if db.store.is_shared() && !erasures::all(db.store.begin()?.base()).is_empty() {
        db.store.uncache_deleted_files()?;
    }
    Ok(())
}

fn commit<T>(db: &Arc<Shared>, targets: &BTreeSet<ObjectId>, action: impl FnMut(&mut Work) -> Result<T>) -> Result<T> {
    let session = db.started_session("+00:00")?;
    Ok(transact_without_upkeep(db, &session, targets, "ERASE", &mut Vec::new(), action)?.0)
}

/// `deleted` is the version of its commit. No transaction stays open here, since the last step waits for all of them.
fn finish(db: &Arc<Shared>, erasure: &Erasure, deleted: Version) -> Result<()> {
    let reach = || Reach::of(&db.store.begin()?, erasure.table, &erasure.table_name);
    let before = reach()?;
    await_sinks(db, &before, deleted)?;
    texts::strike_out(db, &before, deleted)?;
    let purge = Purge { keys: &erasure.keys, version: erasure.up_to };
    before.tables.iter().try_for_each(|table| db.store.purge(table.id, &purge))?;

    let clean_from = refresh_readers_of_the_past(db, &before)?.unwrap_or(deleted);
    cut(db, &reach()?, clean_from)?;
    // Only now is there nothing left for a pipeline to read again.
    if let Some(clean_from) = recompute_pipeline_states(db, &before)? {
        cut(db, &reach()?, clean_from)?;
    }
    let after = reach()?;
    delta::withdraw(&db.store)?;
    after.all().filter(|it| catalog::is_published(it)).try_for_each(|it| delta::publish_afresh(&db.store, it))?;
    Ok(db.store.shred()?)
}

/// Returns the version from which the states are clean, if it has computed any again.
fn recompute_pipeline_states(db: &Arc<Shared>, reach: &Reach) -> Result<Option<Version>> {
    let mut clean_from = None;
    for pipeline in reach.pipelines() {
        let recompute = |work: &mut Work| match views::remembers_deleted_rows(work, pipeline.id)? {
            true => views::recompute_state(work, pipeline.id).map(|()| true),
            false => Ok(false),
        };
        match commit(db, &[pipeline.id].into(), recompute) {
            Ok(true) => clean_from = Some(db.store.begin()?.base().version),
            Err(error) if error.is_incidental() || error.may_pass() => return Err(error),
            // Its state has lost the rows that could be known by a text, and the erasure must still end.
            Ok(false) | Err(_) => {}
        }
    }
    Ok(clean_from)
}

fn cut(db: &Shared, reach: &Reach, clean_from: Version) -> Result<()> {
    let mut derived = reach.views().chain(reach.clones_of_views()).chain(&reach.side_tables);
    Ok(derived.try_for_each(|table| db.store.cut(table.id, clean_from))?)
}

/// The delete is purged with the rest, so a sink that has not sent it by then never does.
fn await_sinks(db: &Arc<Shared>, reach: &Reach, deleted: Version) -> Result<()> {
    let until = Instant::now() + SINK_PATIENCE;
    while Instant::now() < until {
        let snapshot = db.store.begin()?.base().clone();
        let is_behind = |link: &Link| {
            let holds = snapshot.get(link.id).map_or(&[][..], |sink| &sink.progress.holds);
            holds.iter().any(|hold| reach.all().any(|it| it.id == hold.table && hold.version < it.written.min(deleted)))
        };
        let sinks = Link::all(db, &snapshot, ObjectKind::Sink)?;
        if !sinks.iter().any(|sink| is_behind(sink) && sink.status().state == State::Running) {
            break;
        }
        interrupt::check()?;
        std::thread::sleep(SINK_POLL_PERIOD);
    }
    Ok(())
}

/// A view of a table's history has had the rows until the purge. Returns the version from which none has, if there is one.
fn refresh_readers_of_the_past(db: &Arc<Shared>, reach: &Reach) -> Result<Option<Version>> {
    let mut readers = BTreeSet::new();
    for view in reach.views().filter(|view| view.dropped.is_none()) {
        if catalog::progress::<Status>(view)?.follows_clock {
            readers.insert(view.id);
        }
    }
    if readers.is_empty() {
        return Ok(None);
    }
    commit(db, &readers, |work| {
        for id in catalog::downstream(work.txn.state(), &readers) {
            work.due.insert(id, Due::Refresh(readers.contains(&id).then_some(RefreshMode::Complete)));
        }
        Ok(())
    })?;
    Ok(Some(db.store.begin()?.base().version))
}
