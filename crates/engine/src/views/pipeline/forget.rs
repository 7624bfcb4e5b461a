//! Takes erased rows out of a pipeline's state.
//!
//! A delete in a table whose rows the pipeline reads has it replay, which is enough. Changes that it has read, and what it
//! has looked up, stay in its state after a delete. That state is computed again once its inputs have been purged.

use std::sync::Arc;

use evenkeel_store::{ObjectId, Progress};

use crate::Result;
use crate::layout::Follow;
use crate::views::refresh::Refresher;
use crate::work::{Due, Replay, Work};

/// Whether the state of a pipeline that has caught up can have rows that its inputs no longer do.
pub(crate) fn remembers_deleted_rows(work: &mut Work, id: ObjectId) -> Result<bool> {
    let mut refresher = Refresher::new(work, id, &Arc::default())?;
    let reads_only_rows = refresher.compile()?.scans.iter().all(|scan| scan.follow == Some(Follow::Appends));
    let follows_deletes = reads_only_rows && refresher.course()?.expired.is_empty();
    Ok(!follows_deletes && !refresher.status.states.is_empty())
}

/// Fails if some of what the pipeline has read is past retention.
pub(crate) fn check_recall(work: &mut Work, id: ObjectId) -> Result<()> {
    let mut refresher = Refresher::new(work, id, &Arc::default())?;
    let since = refresher.course()?.since;
    refresher.check_reach(&*refresher.compile()?, since)
}

/// An output that is only appended to stays as it is. Any other must agree with the state, and so is replayed.
pub(crate) fn recompute_state(work: &mut Work, id: ObjectId) -> Result<()> {
    check_recall(work, id)?;
    let runtime = work.db.handle.clone();
    let _entered = runtime.enter();
    let mut refresher = Refresher::new(work, id, &Arc::default())?;
    let compiled = refresher.compile()?;
    if !compiled.pipeline_plan()?.appends() {
        let since = refresher.course()?.since;
        work.due.insert(id, Due::Replay(Replay { since, keeps_output: false }));
        return Ok(());
    }
    refresher.recompute_state(&compiled)?;
    let progress = Progress { holds: refresher.holds, details: serde_json::to_value(&refresher.status)? };
    Ok(work.txn.set_progress(id, progress)?)
}
