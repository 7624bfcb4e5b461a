//! Where a view stands, and what each refresh did.

use evenkeel_incremental::WatermarkId;
use std::collections::{BTreeMap, BTreeSet};

use evenkeel_store::{Object, ObjectId, Snapshot, Transaction, Version};
use serde::{Deserialize, Serialize};

use crate::catalog;
use crate::sql::ObjectKind;
use crate::watermarks;
use crate::{Error, Result};

/// The stored progress of a view or a pipeline. The version that it reflects is in its holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    /// Why the last refresh failed. The view then keeps its last good rows.
    pub error: Option<String>,
    pub refreshed_at: i64,
    /// Set while the rows are not those of the present query.
    pub needs_build: bool,
    /// Whether the query's result changes by itself, so that a schedule refreshes it even when no input has changed.
    pub follows_clock: bool,
    /// The release that derived the state. Another one builds it afresh, in case it computes anything differently.
    pub planner: String,
    /// The tables of the plan's states, in order, less the one that is the view itself.
    pub states: Vec<ObjectId>,
    pub narrow_tables: Vec<ObjectId>,
    pub split: BTreeSet<u32>,
    /// How many rows each input had when it was last asked whether some keys need a narrow table.
    pub reviewed: BTreeMap<String, u64>,
    /// The watermarks that it follows, as it last saw them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub watermarks: Vec<(WatermarkId, i64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<Course>,
}

/// What a pipeline has been through since it last started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Course {
    /// It has read the rows that came after this version.
    pub since: Version,
    pub watermark: i64,
    pub late_rows: u64,
    /// For each input that has lost rows to expiry, the latest version that had stored one of them.
    pub expired: BTreeMap<ObjectId, Version>,
}

impl Status {
    pub fn watermark(&self, id: WatermarkId) -> i64 {
        self.watermarks.iter().find(|(known, _)| *known == id).map_or(watermarks::NONE, |(_, at)| *at)
    }
}

/// One row of `system.refreshes`, kept as the note of the view's log entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Refreshed {
    pub mode: String,
    pub reason: String,
    pub rows_read: u64,
    pub rows_changed: u64,
    pub millis: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Why the view does not equal its query: its own failure, or that of a view which it follows.
pub(super) fn failure(snapshot: &Snapshot, view: &Object) -> Result<Option<String>> {
    let Some(error) = catalog::progress::<Status>(view)?.error else { return Ok(None) };
    let upstream = upstream_failure(snapshot, view.progress.holds.iter().map(|hold| hold.table))?;
    Ok(upstream.or_else(|| Some(format!("view {} fails on the present data: {error}", view.name()))))
}

pub(super) fn upstream_failure(snapshot: &Snapshot, inputs: impl Iterator<Item = ObjectId>) -> Result<Option<String>> {
    let views = inputs
        .filter_map(|id| snapshot.get(id))
        .filter(|input| catalog::kind(input) == Some(ObjectKind::MaterializedView));
    views.map(|view| failure(snapshot, view)).find_map(Result::transpose).transpose()
}

/// An error for a view that is behind because its query fails, or only a warning if the view asks for that.
pub(crate) fn check_readable(snapshot: &Snapshot, object: &Object) -> Result<Option<String>> {
    if let Some(pipeline) = catalog::writer(snapshot, object) {
        let stopped =
            |why| format!("{} is behind, because {} has stopped: {why}", object.name(), catalog::describe(pipeline));
        let inputs = pipeline.progress.holds.iter().map(|hold| hold.table);
        return Ok(catalog::progress::<Status>(pipeline)?.error.or(upstream_failure(snapshot, inputs)?).map(stopped));
    }
    if catalog::kind(object) != Some(ObjectKind::MaterializedView) {
        return Ok(None);
    }
    match failure(snapshot, object)? {
        None => Ok(None),
        Some(cause) if catalog::view_details(object)?.serve_stale => {
            Ok(Some(format!("{} is stale, and shows its last good rows, because {cause}", object.name())))
        }
        Some(cause) => Err(Error::invalid(format!(
            "{cause}. It catches up once the data allows; on_error = 'serve_stale' shows its last good rows meanwhile"
        ))),
    }
}

pub(crate) fn check_readable_at(txn: &Transaction, object: &Object, version: Version) -> Result<()> {
    if catalog::kind(object) != Some(ObjectKind::MaterializedView) || catalog::view_details(object)?.serve_stale {
        return Ok(());
    }
    let note = txn.store().log(object.id, 0, version)?.into_iter().rev().find_map(|entry| entry.note);
    match note.map(|note| serde_json::from_str::<Refreshed>(&note)).transpose()?.and_then(|refreshed| refreshed.error) {
        Some(error) => {
            Err(Error::invalid(format!("view {} failed on the data of version {version}: {error}", object.name())))
        }
        None => Ok(()),
    }
}
