//! Runs queries: finds what their names stand for, and feeds DataFusion from the store.

mod exec;
mod layout;
mod past;
mod point;
mod provider;
mod prune;
mod resolve;
mod run;

pub(crate) use self::exec::ScanExec;
pub(crate) use self::layout::{Layout, as_type};
pub(crate) use self::past::{dropped_at_tag, version_of};
pub(crate) use self::provider::{Follow, Provider};
pub(crate) use self::resolve::{Found, Resolver};
pub use self::run::Rows;
pub(crate) use self::run::{batches, execute, explain, rows};
