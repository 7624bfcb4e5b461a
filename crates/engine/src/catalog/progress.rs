//! What objects store as their work goes on. These types are stored as JSON, so their spelling is part of the format.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_incremental::WatermarkId;
use evenkeel_store::{Object, ObjectId, Version};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::marks;
use crate::Result;

/// Reads the part of an object's progress that is the engine's.
pub fn progress<T: Default + DeserializeOwned>(object: &Object) -> Result<T> {
    let stored = &object.progress.details;
    Ok(if stored.is_null() { T::default() } else { T::deserialize(stored)? })
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The stored progress of a view or a pipeline. The version that it reflects is in its holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// Why the last refresh failed. The view then keeps its last good rows.
    pub error: Option<String>,
    /// Set if that failure was its own, and not that of a view which it reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<Setback>,
    /// Whether a refresh might succeed now, although the last one did not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub owes_retry: bool,
    pub refreshed_at: i64,
    /// Set while the rows are not those of the present query.
    pub needs_build: bool,
    /// Whether the query's result changes by itself, so that a schedule refreshes it even when no input has changed.
    pub follows_clock: bool,
    /// Whether that is because it reads the clock, in a way that no plan follows. It is then as old as its last refresh.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ages: bool,
    /// If its plan does follow the clock: the time for which it equals its query, and when that can next cease to hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_change: Option<i64>,
    /// The release that derived the state. Another one builds it afresh, in case it computes anything differently.
    /// It is emptied when an input's declared types change, which can have the same effect.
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
    /// How many incremental refreshes have met a defect in evenkeel, and were run in full instead.
    #[serde(skip_serializing_if = "is_zero")]
    pub internal_errors: u64,
    /// For an assertion: the time of the commit that broke it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub violated_since: Option<i64>,
}

/// When a failing view is tried again.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setback {
    /// How many microseconds the server waits after the last full try, and the time at which they are over.
    pub wait: i64,
    pub not_before: i64,
    /// Whether that try ran out of memory, which says nothing about the data.
    pub lacks_memory: bool,
    /// Whether so much has changed since the last good refresh that no cheap one is left to try.
    pub is_far_behind: bool,
}

/// What a pipeline has been through since it last started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Course {
    /// It has read the rows that came after this version.
    pub since: Version,
    pub watermark: i64,
    pub late_rows: u64,
    /// Whether all of those carry its id in the quarantine. In formats 1 and 2 they have only its name.
    #[serde(default)]
    pub tags_late_rows: bool,
    /// Whether its joins on an interval forget rows, and turn late ones away. Those of formats 1 and 2 take every row.
    #[serde(default)]
    pub ends_intervals: bool,
    /// Whether its output has the columns or the key that an earlier release gave it, and this one would not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherits_shape: bool,
    /// For each input that has lost rows to expiry, the latest version that had stored one of them.
    pub expired: BTreeMap<ObjectId, Version>,
}

impl Status {
    /// Whether the clock has made a row enter or leave since the last refresh, and no failure stands in the way.
    pub fn is_passed_by(&self, now: i64) -> bool {
        self.error.is_none() && self.next_change.is_some_and(|time| time <= now)
    }

    pub fn watermark(&self, id: WatermarkId) -> i64 {
        self.watermarks.iter().find(|(known, _)| *known == id).map_or(marks::NONE, |(_, at)| *at)
    }
}

/// One row of `system.refreshes`, kept as the note of the view's log entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Refreshed {
    pub mode: String,
    pub reason: String,
    pub rows_read: u64,
    pub rows_changed: u64,
    pub millis: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Refreshed {
    /// The mode of a refresh that ran out of memory.
    pub const POSTPONED: &str = "postponed";
}

/// A partition's values as text, in UTC.
pub type Partition = Vec<Option<String>>;

/// How far a stream has been consumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offset {
    pub version: Version,
    /// Whether the table's rows at `version` are yet to be given as appends, apart from those of `partitions`.
    pub initial_rows: bool,
    pub partitions: Vec<(Partition, Version)>,
}

/// What commits with a source's rows, or after a sink's delivery.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkProgress {
    /// For people to read; `None` until the first commit.
    pub position: Option<String>,
    /// The source time through which the tables lack nothing.
    pub complete_through: Option<i64>,
    /// The tables that a source writes.
    pub tables: Vec<ObjectId>,
    /// How many of the `RESYNC`s are done.
    pub resyncs: u32,
    /// The connector's own.
    pub state: serde_json::Value,
}

/// What a table remembers of the last dump that had an id.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LastDump {
    pub snapshot_id: Option<String>,
    /// A hash of its files; `None` for a stream.
    pub fingerprint: Option<String>,
    pub rows: u64,
}
