//! Runs queries: finds what their names stand for, and feeds DataFusion from the store.

mod condition;
mod direct;
pub(crate) mod dispatch;
mod exec;
mod files;
mod heading;
mod index;
mod origin;
mod past;
mod provider;
mod prune;
mod report;
mod resolve;
mod run;
mod sample;
pub(crate) mod stream;
mod withheld;

pub(crate) use self::condition::select_where;
pub(crate) use self::exec::ScanExec;
pub(crate) use self::heading::{Heading, cast_each};
pub use self::heading::{declared_type, postgres_text, with_declared_type};
pub use self::origin::origin_of;
pub(crate) use self::past::{difference, dropped_at_tag, existing as existing_version, version_of};
pub(crate) use self::provider::Provider;
pub(crate) use self::report::Report;
pub(crate) use self::resolve::{Found, Resolver, bound_columns, check_size, default_values};
pub use self::run::Rows;
pub(crate) use self::run::{batches, execute, explain, rows, traced_rows};
