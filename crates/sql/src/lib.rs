//! The SQL front end: from text to statements, and from queries and writes to logical plans. It also has our functions.
//!
//! It knows nothing of storage. [`Relations`] tells it what a name stands for, and [`Target`] what a write goes to.

mod constraint;
mod ddl;
mod functions;
mod grant;
mod names;
mod object;
mod options;
mod parameters;
mod parser;
mod physical;
mod plan;
mod script;
mod session;
mod statement;
mod stoppable;
mod summary;
mod types;
mod write;

pub use constraint::{Constraint, ConstraintRule};
pub use ddl::*;
pub use evenkeel_functions::{CatalogType, Digits, EnumType, Type};
pub use functions::Recipe;
pub use grant::{GrantChange, GrantTarget, Privilege};
pub use names::{Usage, with_column_names, with_names};
pub use object::{Name, ObjectKind, quote_name};
pub use options::{Options, Period};
pub use parameters::{Parameter, Value, count_parameters, quote_text, substitute};
pub use parser::{check_columns, parse, parse_constraint, parse_name, parse_query, parse_type};
pub use physical::physical_rules;
pub use plan::{
    CatalogFunction, PlannedQuery, Planner, Probe, Read, Reference, Relation, Relations, SqlFunction, SqlParameter,
    SqlReturns, Timeline, Version, Watermark, hidden, label_of, stored_query_of_files,
};
pub use script::{ScriptStatement, lexemes, split_statements};
pub use session::{
    Dialect, dialect, session_builder, session_state, set_dialect, set_time_zone, time_zone, time_zone_name,
};
pub use statement::*;
pub use summary::{Summary, Verb};
pub use types::{beyond_arrow, declared_name, stored_type, type_name};
pub use write::{Action, LiteralColumn, LiteralKind, Literals, Target, WRITTEN_SCHEMA, Write, WritePlan};
