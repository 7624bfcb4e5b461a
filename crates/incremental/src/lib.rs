//! Incremental maintenance of SQL queries: from the change of a query's inputs to the change of its result.
//!
//! [`prepare`] rewrites a DataFusion plan (`rewrite`), lowers it to a small graph of operators (`lower`, `graph`) and
//! compiles that (`program`). A refresh (`run`) then asks each operator two things: its change, by the formula at the
//! top of its file in `rules`, and its present rows for some keys (`lookup`). Past rows are never read: they are the
//! present rows less the change. A state that is kept in order can also be read by range (`ordered`).
//! The crate does no I/O; it reaches tables through [`Data`].
//!
//! [`trace`] answers another question with the same algebra: which change to an input moved which rows.

mod build;
mod data;
mod delta;
mod event;
mod explain;
mod forward;
mod functions;
mod graph;
mod keys;
mod lookup;
mod lower;
mod ordered;
mod pieces;
mod plan;
mod program;
mod recipe;
mod rewrite;
mod rules;
mod run;
mod scalar;
mod trace;

pub use data::{
    Access, Batches, Data, Facts, Input, InputId, Key, Late, Lateness, Reading, Source, State, StateId, Stretch,
};
pub use delta::Delta;
pub use event::{
    ARRIVAL, AsOfSide, Clock, Events, Gate, GateKind, Span, Timed, WatermarkId, asof_join, watermarks_read,
};
pub use explain::Step;
pub use forward::Watermarks;
pub use graph::phrase;
pub use plan::{AggregateId, Mode, Options, Plan, PrepareError, Refreshed, Tables, prepare};
pub use recipe::Recipe;
pub use rewrite::{correct, refine};
pub use trace::{Role, Spans, TableSpan, Trace, difference, is_bundle, roles, trace, trace_as_one};
