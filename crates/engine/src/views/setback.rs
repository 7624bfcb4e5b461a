//! What becomes of a view whose refresh fails.
//!
//! Only a full run proves that a query fails, and that is too dear for every commit. So once it is proved, a commit
//! tries only a cheap incremental step. If that does not mend the view, a *retry* is owed: the next read of the view
//! makes it, or else the server, after a wait that grows with what the last one cost.

use evenkeel_error::Code;
use evenkeel_store::{ObjectId, Progress};

use super::choice::SMALL_CHANGE_ROWS;
use super::refresh::Refresher;
use crate::catalog::{self, Refreshed, Setback, Status, upstream_failure};
use crate::work::Work;
use crate::{Error, Result};

const SHORTEST_WAIT: i64 = 1_000_000;
const LONGEST_WAIT: i64 = 3_600_000_000;
/// Retries take at most about one part in this many of the server's time.
const WAIT_PER_COST: i64 = 10;

/// Records why a refresh that was asked for has failed, unless that is known already.
pub(crate) fn note_failure(work: &mut Work, id: ObjectId, cause: &Error) -> Result<()> {
    if catalog::progress::<Status>(work.txn.read(id)?)?.error.as_deref() == Some(cause.message()) {
        return Ok(());
    }
    let record = leave_behind(work, id, cause, 0)?;
    Ok(work.txn.note(id, serde_json::to_string(&record)?)?)
}

/// After a refresh that did all it could, in `micros`.
pub(super) fn leave_behind(work: &mut Work, id: ObjectId, error: &Error, micros: i64) -> Result<Refreshed> {
    let view = work.txn.read(id)?.clone();
    let mut status: Status = catalog::progress(&view)?;
    let lacks_memory = error.code() == Code::OutOfMemory;
    let inputs = view.progress.holds.iter().map(|hold| hold.table);
    let is_own = upstream_failure(work.txn.state(), inputs)?.is_none() && (lacks_memory || status.pipeline.is_none());
    let doubled = status.setback.map_or(SHORTEST_WAIT, |last| last.wait.saturating_mul(2).min(LONGEST_WAIT));
    let wait = doubled.max(micros.saturating_mul(WAIT_PER_COST));
    let not_before = work.db.store.now().saturating_add(wait);
    status.setback = is_own.then_some(Setback { wait, not_before, lacks_memory, is_far_behind: false });
    // Time alone can take a bad row out of a view that follows the clock.
    status.owes_retry = is_own && (lacks_memory || status.clock.is_some());
    status.error = Some(error.to_string());
    record(work, id, status)
}

/// After a commit at which a failing view got only a cheap try, or none.
pub(super) fn owe_retry(work: &mut Work, id: ObjectId, is_far_behind: bool) -> Result<Refreshed> {
    let mut status: Status = catalog::progress(work.txn.read(id)?)?;
    status.setback.iter_mut().for_each(|setback| setback.is_far_behind = is_far_behind);
    status.owes_retry = true;
    record(work, id, status)
}

fn record(work: &mut Work, id: ObjectId, mut status: Status) -> Result<Refreshed> {
    super::holds::pin(&mut work.txn, id)?;
    let view = work.txn.read(id)?.clone();
    status.refreshed_at = work.txn.state().committed_at;
    work.txn
        .set_progress(id, Progress { holds: view.progress.holds.clone(), details: serde_json::to_value(&status)? })?;
    let name = view.name();
    let error = status.error.unwrap_or_default();
    let lacks_memory = status.setback.is_some_and(|setback| setback.lacks_memory);
    work.notices.push(match status.pipeline {
        Some(_) => format!("pipeline {name} has stopped: {error}"),
        None if lacks_memory => {
            format!("view {name} was not refreshed for lack of memory, and is tried again: {error}")
        }
        None => format!("view {name} was not refreshed, because its query fails on the new data: {error}"),
    });
    let mode = if lacks_memory { Refreshed::POSTPONED } else { "failed" };
    Ok(Refreshed { mode: mode.into(), reason: error.clone(), error: Some(error), ..Refreshed::default() })
}

impl Refresher<'_> {
    /// Whether the view's own query is known to fail, and running it is too dear for a commit that did not ask for it.
    pub fn is_dear_to_retry(&self) -> Result<bool> {
        if self.status.setback.is_none() || self.status.pipeline.is_some() {
            return Ok(false);
        }
        let state = self.work.txn.state();
        let inputs = || self.holds.iter().map(|hold| hold.table);
        let rows: u64 = inputs().filter_map(|id| state.get(id)).map(|input| input.row_count()).sum();
        Ok(rows > SMALL_CHANGE_ROWS && upstream_failure(state, inputs())?.is_none())
    }
}
