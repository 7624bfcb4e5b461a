//! Which views refresh in a commit, and in what order.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::execution::SessionState;
use evenkeel_store::{Object, ObjectId, Snapshot};

use super::refresh::refresh;
use super::status::{Status, upstream_failure};
use crate::Result;
use crate::catalog::{self, Refresh};
use crate::database::Shared;
use crate::sql::{Name, ObjectKind, RefreshMode};
use crate::work::{Due, Work, transact};

fn views(snapshot: &Snapshot) -> impl Iterator<Item = &Arc<Object>> {
    snapshot.objects().filter(|object| catalog::kind(object) == Some(ObjectKind::MaterializedView))
}

/// `targets`, and every view that can refresh with them, each after the views that it reads.
fn downstream(snapshot: &Snapshot, targets: &BTreeSet<ObjectId>) -> Vec<ObjectId> {
    fn visit(snapshot: &Snapshot, id: ObjectId, seen: &mut BTreeSet<ObjectId>, order: &mut Vec<ObjectId>) {
        if seen.insert(id) {
            let readers = views(snapshot).filter(|view| view.progress.holds.iter().any(|hold| hold.table == id));
            readers.for_each(|reader| visit(snapshot, reader.id, seen, order));
            order.push(id);
        }
    }
    let (mut seen, mut order) = Default::default();
    targets.iter().for_each(|&id| visit(snapshot, id, &mut seen, &mut order));
    order.reverse();
    order
}

/// What a write to `targets` is likely to write too.
pub(crate) fn affected(snapshot: &Snapshot, targets: &BTreeSet<ObjectId>) -> BTreeSet<ObjectId> {
    let is_manual = |id: &ObjectId| {
        snapshot
            .get(*id)
            .is_some_and(|view| view.definition.details.get("refresh").is_some_and(|refresh| refresh == "manual"))
    };
    let mut ids: BTreeSet<ObjectId> =
        downstream(snapshot, targets).into_iter().filter(|id| targets.contains(id) || !is_manual(id)).collect();
    let owned: Vec<ObjectId> = snapshot
        .objects()
        .filter(|object| catalog::owner(object).is_some_and(|owner| ids.contains(&owner)))
        .map(|o| o.id)
        .collect();
    ids.extend(owned);
    ids
}

/// Whether an input has rows, or columns, that the view has not seen.
fn is_behind(snapshot: &Snapshot, view: &Object) -> bool {
    let is_ahead = |input: &Object, version| {
        input.written > version || (input.defined > version && input.defined == snapshot.version)
    };
    view.progress.holds.iter().any(|hold| snapshot.get(hold.table).is_some_and(|input| is_ahead(input, hold.version)))
}

/// Whether a refresh would change the view, or whether it can be read.
fn is_outdated(snapshot: &Snapshot, view: &Object) -> Result<bool> {
    let inputs = view.progress.holds.iter().map(|hold| hold.table);
    Ok(is_behind(snapshot, view)
        || catalog::progress::<Status>(view)?.error.is_some() != upstream_failure(snapshot, inputs)?.is_some())
}

fn is_on_schedule(view: &Object, now: i64) -> Result<bool> {
    Ok(match catalog::view_details(view)?.refresh {
        Refresh::OnCommit => true,
        Refresh::Manual => false,
        Refresh::Every(period) => now.saturating_sub(catalog::progress::<Status>(view)?.refreshed_at) >= period,
    })
}

/// Refreshes the views that were asked for, and those that follow what the transaction wrote.
pub(crate) fn settle(work: &mut Work) -> Result<()> {
    let due = std::mem::take(&mut work.due);
    let changed: BTreeSet<ObjectId> = work.txn.edited().chain(due.keys().copied()).collect();
    for id in downstream(work.txn.state(), &changed) {
        let state = work.txn.state();
        let Some(view) = state.get(id).filter(|view| catalog::kind(view) == Some(ObjectKind::MaterializedView)) else {
            continue;
        };
        let asked = due.get(&id).copied().filter(|due| *due != Due::Scheduled);
        if due.contains_key(&id) || (is_outdated(state, view)? && is_on_schedule(view, state.committed_at)?) {
            refresh(work, id, asked)?;
        }
    }
    Ok(())
}

pub(crate) fn request_refresh(work: &mut Work, name: &Name, mode: Option<RefreshMode>) -> Result<()> {
    let view = catalog::find(work.txn.state(), name)?;
    catalog::view_details(view)?;
    work.due.entry(view.id).or_insert(Due::Refresh(mode));
    Ok(())
}

/// No process need be running when a view's time comes, so the next query refreshes it first.
pub(crate) fn refresh_scheduled(db: &Arc<Shared>, session: &Arc<SessionState>, notices: &mut Vec<String>) {
    let due_in = |snapshot: &Snapshot| {
        let is_periodic =
            |view: &&Arc<Object>| view.definition.details.get("refresh").is_some_and(|refresh| refresh.is_object());
        let needs_it = |view: &Object| {
            is_outdated(snapshot, view).unwrap_or(false)
                || catalog::progress::<Status>(view).is_ok_and(|status| status.follows_clock)
        };
        let due = views(snapshot)
            .filter(is_periodic)
            .filter(|view| needs_it(view) && is_on_schedule(view, db.store.now()).unwrap_or(false));
        due.map(|view| view.id).collect::<BTreeSet<ObjectId>>()
    };
    let due = db.store.begin().map(|txn| due_in(txn.state())).unwrap_or_default();
    if due.is_empty() {
        return;
    }
    let refreshed = transact(db, session, &due, "scheduled refresh", notices, |work| {
        work.due = due_in(work.txn.state()).into_iter().map(|id| (id, Due::Scheduled)).collect();
        Ok(())
    });
    notices.extend(refreshed.err().map(|error| format!("a scheduled refresh could not run: {error}")));
}
