//! Which views refresh in a commit, and in what order.

use std::collections::BTreeSet;

use evenkeel_error::Code;
use evenkeel_store::{Hold, Object, ObjectId, Snapshot, Transaction};

use super::holds;
use super::parallel::Wave;
use super::refresh::refresh;
use crate::catalog::assertions::{self, Holdup};
use crate::catalog::{self, Refresh, Status, Trait, marks, upstream_failure};
use crate::sql::{Name, ObjectKind, RefreshMode};
use crate::work::{Due, Work};
use crate::{Error, Result, watermarks};

/// Whether an input has rows, or columns, that the view has not seen.
fn is_behind(snapshot: &Snapshot, view: &Object) -> bool {
    let is_unseen =
        |hold: &Hold| snapshot.get(hold.table).is_some_and(|input| catalog::is_unseen(snapshot, input, hold));
    view.progress.holds.iter().any(is_unseen)
}

/// Whether a refresh would change the view, or whether it can be read.
pub(crate) fn is_outdated(txn: &Transaction, view: &Object) -> Result<bool> {
    let state = txn.state();
    let mut is_behind = is_behind(state, view);
    if is_behind && catalog::output(view).is_none() {
        return Ok(true);
    }
    let status = catalog::progress::<Status>(view)?;
    let inputs = || view.progress.holds.iter().map(|hold| hold.table);
    is_behind |= status.is_passed_by(txn.store().now());
    for &(id, seen) in &status.watermarks {
        is_behind |= marks::current(txn, id)? != seen;
    }
    if status.pipeline.is_none() {
        return Ok(is_behind || status.error.is_some() != upstream_failure(state, inputs())?.is_some());
    }
    if !is_behind || upstream_failure(state, inputs())?.is_some() {
        return Ok(false);
    }
    if status.error.is_none() {
        return Ok(true);
    }
    // More rows would not help a pipeline that has stopped, but the removal of a bad one might.
    for input in inputs().filter(|&input| state.get(input).is_some()) {
        if txn.table(input)?.endings(txn.base().version)?.rewritten {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_on_schedule(view: &Object, now: i64) -> Result<bool> {
    Ok(match catalog::view_details(view)?.refresh {
        Refresh::OnCommit => true,
        Refresh::Manual => false,
        Refresh::Every(period) => now.saturating_sub(catalog::progress::<Status>(view)?.refreshed_at) >= period,
    })
}

/// Polling a pipeline with `REFRESH` makes no commit.
fn has_nothing_to_do(txn: &Transaction, object: &Object, asked: Option<Due>) -> Result<bool> {
    let Some(pipeline) = catalog::view_details(object)?.pipeline else { return Ok(false) };
    let is_sound = catalog::progress::<Status>(object)?.error.is_none() && !is_behind(txn.state(), object);
    Ok(matches!(asked, Some(Due::Refresh(_))) && !pipeline.commit_empty && is_sound && !is_outdated(txn, object)?)
}

/// Refreshes the views that were asked for, and those that follow what the transaction wrote.
pub(crate) fn settle(work: &mut Work) -> Result<()> {
    let edited = work.txn.edited().collect();
    refresh_from(work, edited)
}

/// Refreshes just the views that were asked for, and their readers. The others must have settled already.
pub(crate) fn refresh_due(work: &mut Work) -> Result<()> {
    refresh_from(work, BTreeSet::new())
}

fn refresh_from(work: &mut Work, mut changed: BTreeSet<ObjectId>) -> Result<()> {
    let due = std::mem::take(&mut work.due);
    changed.extend(due.keys());
    let mut holdup = Holdup::of(work.txn.state());
    let mut wave = Wave::default();
    for id in assertions::refresh_order(work.txn.base(), work.txn.state(), changed) {
        let Some(view) = work.txn.state().get(id).filter(|view| catalog::is_refreshed(view)).cloned() else {
            continue;
        };
        let asked = due.get(&id).copied();
        let is_assertion = assertions::of(&view).is_some();
        let goes_alone = asked.is_some() || is_assertion || work.is_deploying || catalog::output(&view).is_some();
        if goes_alone || view.progress.holds.iter().any(|hold| wave.has(hold.table)) {
            wave.run(work)?;
        }
        // The wave may have bound it to other columns.
        let view = work.txn.state().object(id)?.clone();
        if let Some(cause) = holdup.of_view(id) {
            if !matches!(asked, None | Some(Due::IfBehind | Due::Scheduled)) {
                return Err(Code::Violation.error(format!("{} is held, because {cause}", catalog::describe(&view))));
            }
            holds::pin(&mut work.txn, id)?;
        } else if !is_due(&work.txn, &view, asked)? {
            if is_behind(work.txn.state(), &view) {
                holds::pin(&mut work.txn, id)?;
            }
        } else if goes_alone {
            refresh_alone(work, &view, asked)?;
            if is_assertion {
                holdup = Holdup::of(work.txn.state());
            }
        } else {
            wave.add(id, &catalog::progress::<Status>(&view)?.narrow_tables);
        }
    }
    wave.run(work)
}

fn is_due(txn: &Transaction, view: &Object, asked: Option<Due>) -> Result<bool> {
    let is_asked = match asked {
        None => false,
        Some(Due::IfBehind) => is_outdated(txn, view)?,
        Some(Due::Scheduled) => true,
        Some(_) => !has_nothing_to_do(txn, view, asked)?,
    };
    Ok(is_asked || (is_outdated(txn, view)? && is_on_schedule(view, txn.state().committed_at)?))
}

fn refresh_alone(work: &mut Work, view: &Object, asked: Option<Due>) -> Result<()> {
    let was_sound = catalog::progress::<Status>(view)?.error.is_none();
    // A write leaves a failing view behind and goes on. A deployment must not.
    match refresh(work, view.id, asked)?.error.filter(|_| work.is_deploying && was_sound) {
        Some(error) => Err(Error::invalid(format!("{} would fail: {error}", catalog::describe(view)))),
        None => Ok(()),
    }
}

pub(crate) fn request_refresh(work: &mut Work, kind: ObjectKind, name: &Name, mode: Option<RefreshMode>) -> Result<()> {
    let view = catalog::find(work.txn.state(), name)?;
    if catalog::kind(view) != Some(kind) {
        return Err(Error::invalid(format!("{} is not a {kind}", catalog::describe(view))));
    }
    let mut idle = watermarks::idle(&work.txn, false)?;
    idle.retain(|((table, _), _)| catalog::downstream(work.txn.state(), &[*table].into()).contains(&view.id));
    work.due.entry(view.id).or_insert(Due::Refresh(mode));
    watermarks::tick(work, idle)
}

/// The views and pipelines whose period is over, and that a refresh would change.
pub(crate) fn due_by_clock(txn: &Transaction) -> Result<BTreeSet<ObjectId>> {
    let mut due = BTreeSet::new();
    for view in catalog::having(txn.state(), Trait::Periodic) {
        if is_on_schedule(view, txn.store().now())?
            && (catalog::progress::<Status>(view)?.follows_clock || is_outdated(txn, view)?)
        {
            due.insert(view.id);
        }
    }
    Ok(due)
}
