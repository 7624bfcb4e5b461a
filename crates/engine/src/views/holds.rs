//! What a view has seen of its inputs.
//!
//! A view that refreshes with every commit names the columns that it reads in its holds. A commit that updates only
//! other columns then neither runs nor writes anything for it, and its holds move on by themselves.

use std::sync::Arc;

use evenkeel_incremental::InputId;
use evenkeel_store::{Column, ColumnId, Hold, ObjectId, Progress, Snapshot, Transaction, Version};

use crate::Result;
use crate::catalog::Refresh;
use crate::work::Compiled;

/// The latest version of its table, in this transaction or before it, in which the holder would find nothing new.
pub(super) fn reach(txn: &Transaction, hold: &Hold) -> Version {
    let within = |snapshot: &Snapshot| snapshot.get(hold.table).map_or(hold.version, |table| hold.reach(table));
    within(txn.base()).max(within(txn.state()))
}

/// Those of a view that has just caught up with `version`.
pub(super) fn after_refresh(compiled: &Compiled, version: Version, max_lag: Option<i64>) -> Result<Vec<Hold>> {
    let hold = |&table: &ObjectId| Ok(Hold { table, version, max_lag, columns: columns_read(compiled, table)? });
    compiled.inputs.iter().map(hold).collect()
}

/// `None` if the view can depend on more than the values of some columns, or need not take in each commit.
fn columns_read(compiled: &Compiled, table: ObjectId) -> Result<Option<Arc<[ColumnId]>>> {
    let follows_commits = compiled.details.refresh == Refresh::OnCommit && compiled.details.pipeline.is_none();
    let minds_time = compiled.reads_clock || compiled.keeps_versions || !compiled.watermarks.is_empty();
    let Some(plan) = compiled.plan.as_ref().ok().filter(|_| follows_commits && compiled.is_repeatable && !minds_time)
    else {
        return Ok(None);
    };
    let mut columns = Vec::new();
    for (input, scan) in compiled.scans.iter().enumerate().filter(|(_, scan)| scan.table == table) {
        columns.extend(scan.layout.project(&Vec::from_iter(plan.columns_read(input as InputId)))?.needed());
    }
    Ok(own_columns(&columns))
}

/// `None` if one of them is the system's, which any write can change.
pub(super) fn own_columns(columns: &[Column]) -> Option<Arc<[ColumnId]>> {
    columns.iter().map(|column| (!column.is_system()).then_some(column.id)).collect()
}

/// For a view that is left behind by this commit. Once one of its columns has changed, a hold would fall back to the
/// version that it names, whose changes may have expired.
pub(super) fn pin(txn: &mut Transaction, view: ObjectId) -> Result<()> {
    let progress = txn.state().object(view)?.progress.clone();
    if progress.holds.iter().all(|hold| hold.columns.is_none()) {
        return Ok(());
    }
    let pinned = |hold: &Hold| {
        let version = txn.base().get(hold.table).map_or(hold.version, |table| hold.reach(table));
        Hold::new(hold.table, version, hold.max_lag)
    };
    let holds = progress.holds.iter().map(pinned).collect();
    Ok(txn.set_progress(view, Progress { holds, details: progress.details.clone() })?)
}
