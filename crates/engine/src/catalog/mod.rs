//! Every type that the engine stores, how objects are found, and the graph of their definitions. Nothing here plans or
//! runs a query.
#![deny(clippy::wildcard_enum_match_arm)]

pub mod assertions;
mod audits;
mod columns;
pub mod deployments;
mod details;
pub mod dumps;
pub mod erasures;
pub mod grants;
mod graph;
mod health;
pub mod marks;
mod names;
mod oids;
pub mod options;
mod overdue;
mod progress;
mod scram;
mod search_path;
mod shape;
mod side_tables;
mod signature;
mod spelling;
pub mod users;

pub use self::audits::{Audit, add_audit, audits};
pub use self::columns::{SqlColumn, columns_for};
pub use self::details::*;
pub use self::graph::{
    Trait, affected, all_dependents, all_sources, dependents, downstream, having, indexes, is_unseen, keeper,
    locks_for, of_kind, owned, source_ids,
};
pub use self::health::{check_readable, check_readable_at, upstream_failure};
pub use self::names::*;
pub use self::oids::{oid, part_oid};
pub use self::options::{DEFAULT_MAX_FUTURE, DEFAULT_RETENTION};
pub use self::overdue::{all_overdue, overdue_for};
pub use self::progress::{Course, LastDump, LinkProgress, Offset, Partition, Refreshed, Setback, Status, progress};
pub use self::scram::{Secret, random_bytes};
pub use self::search_path::{SearchPath, has_schema, has_temporary_name, is_temporary, temporary_schema};
pub use self::shape::{arrange, column_named, ids_named, widen};
pub use self::side_tables::{ensure_side_table, narrow_columns, side_table};
pub use self::signature::{signed, signer_and_statement};
pub use self::spelling::{column_list, format_time, period, quoted};

pub const DAY_MICROS: i64 = 86_400_000_000;
