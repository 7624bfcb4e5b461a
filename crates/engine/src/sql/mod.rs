//! The SQL front end: from text to statements, and from queries and writes to logical plans. It also has
//! our functions, and our corrections to physical plans.
//!
//! It knows nothing of storage. [`Relations`] tells it what a name stands for, and [`Target`] what a write goes to.

mod calendar;
mod functions;
mod options;
mod parser;
mod physical;
mod plan;
mod script;
mod session;
mod statement;
mod sum;
mod types;
mod write;

pub(crate) use functions::Recipe;
pub use options::{Options, Period};
pub(crate) use parser::check_columns;
pub use parser::{parse, parse_name, parse_query};
pub(crate) use physical::{ForgetExec, knows_equalities, rules as physical_rules};
pub use plan::{
    PlannedQuery, Planner, Probe, Read, Reference, Relation, Relations, Timeline, Version, Watermark, hidden,
};
pub use script::{ScriptStatement, placeholders, split_statements};
pub use session::{session_state, set_time_zone, time_zone, time_zone_name};
pub use statement::*;
pub use types::type_name;
pub use write::{Action, LiteralColumn, LiteralKind, Literals, Target, Write, WritePlan};
