//! Materialized views. A view is a table, a query, and the version of its inputs that it reflects.
//!
//! `evenkeel_incremental` knows how a query's result changes. This module gives it tables to read and to keep state
//! in, decides between that and a full run, and publishes the difference in the commit that caused it.

mod build;
mod choice;
mod compile;
mod data;
mod define;
mod explain;
mod guard;
mod holds;
mod index;
mod narrow;
mod outlet;
mod parallel;
mod pipeline;
mod refresh;
mod reshape;
mod schedule;
mod setback;
mod tables;
mod takeover;
mod upgrade;

pub(crate) use self::define::{create, rebuild, set_options};
pub(crate) use self::explain::{dry_run, explain};
pub(crate) use self::guard::{break_dependents, check_dependents, mend_dependents, misfit};
pub(crate) use self::index::settle as settle_indexes;
pub(crate) use self::narrow::release_narrow_tables;
pub(crate) use self::pipeline::{
    Outlook, check_recall, check_replay, create_pipeline, outlook, recompute_state, release_output,
    remembers_deleted_rows, tag_late_rows,
};
pub(crate) use self::schedule::{due_by_clock, is_outdated, refresh_due, request_refresh, settle};
pub(crate) use self::setback::note_failure;
pub(crate) use self::tables::{addresses_below, may_be_below, to_frame};
pub(crate) use self::takeover::take_over;
pub(crate) use self::upgrade::{define_table, is_of_old_planner, of_old_planner};
