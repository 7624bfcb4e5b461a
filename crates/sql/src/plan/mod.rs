//! From a query to a logical plan.
//!
//! The [`Binder`] walks the syntax tree once. It resolves each name in its scope, gives each expression a SQL type,
//! chooses functions and casts by those types and the dialect, and builds DataFusion's plan. DataFusion then only
//! optimises and runs it.
//!
//! | Module | Job |
//! |---|---|
//! | `expr` | Expressions |
//! | `from` | Tables, functions in `FROM` and joins |
//! | `query` | The clauses of a `SELECT`, set operations and `WITH` |
//! | `scope`, `level` | What a name means, and what one `SELECT` has met so far |
//! | `names`, `steps` | The plan's own names and steps |

mod binder;
mod constants;
mod expr;
mod from;
mod level;
mod names;
mod precedence;
mod probe;
mod query;
mod relations;
mod scope;
pub(super) mod steps;
mod survey;
mod typed;
mod unsupported;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

pub(super) use binder::Binder;
pub(super) use constants::has_subquery;
pub(super) use from::Source;
pub use names::label_of;
pub use probe::Probe;
pub(super) use probe::placeholder;
pub(super) use query::Rows;
pub use relations::{
    CatalogFunction, Read, Reference, Relation, Relations, SqlFunction, SqlParameter, SqlReturns, Timeline, Version,
    Watermark, hidden, stored_query_of_files,
};
pub(super) use scope::{Attribute, Scope};
pub(super) use typed::Typed;

use super::{Dialect, Query, Type};
use evenkeel_error::{Error, Result};

/// Plans the parts of one statement. Making one costs nothing.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub(super) state: &'a SessionState,
    relations: &'a dyn Relations,
    version: u64,
    default_read: &'a Read,
    /// Set while a statement with parameters is described, and not run.
    pub(super) probe: Option<&'a Probe>,
    /// Whether the rows leave the database, and are not read by another query.
    is_for_client: bool,
}

/// The plan of a query: its types are final, but it is not yet optimised.
#[derive(Clone, Debug)]
pub struct PlannedQuery {
    /// Its columns have distinct names, fit for a table: `sum`, `sum_2`.
    pub plan: LogicalPlan,
    /// The headings to show, which may repeat: `sum`, `sum`.
    pub names: Vec<String>,
    /// One for each column.
    pub types: Vec<Type>,
    pub dialect: Dialect,
}

impl From<PlannedQuery> for Relation {
    fn from(query: PlannedQuery) -> Self {
        Self::Plan { plan: query.plan, types: query.types }
    }
}

impl<'a> Planner<'a> {
    /// `version` is what `current_version()` returns.
    pub fn new(state: &'a SessionState, relations: &'a dyn Relations, version: u64) -> Self {
        Self { state, relations, version, default_read: &Read::Current, probe: None, is_for_client: true }
    }

    /// For a view's query. It reads every table that names no read of its own in this way, which is how a view is read
    /// in the past.
    pub fn reading(self, default_read: &'a Read) -> Self {
        Self { default_read, is_for_client: false, ..self }
    }

    pub fn probing(self, probe: &'a Probe) -> Self {
        Self { probe: Some(probe), ..self }
    }

    pub fn query(&self, query: &Query) -> Result<PlannedQuery> {
        self.query_as(query, &[])
    }

    /// Plans a query whose first columns are renamed, as in `CREATE VIEW v (a, b)`.
    pub fn query_as(&self, query: &Query, columns: &[String]) -> Result<PlannedQuery> {
        let planned = self.bind(query, columns);
        planned.map_err(|error| if query.typed { error } else { error.without_place() })
    }

    fn bind(&self, query: &Query, columns: &[String]) -> Result<PlannedQuery> {
        let mut binder = Binder::new(*self, query.mentions.clone());
        // Whoever reads PostgreSQL's catalog has written for PostgreSQL.
        if !binder.is_postgres() && query.tables().any(|table| self.relations.is_postgres_catalog(&table)) {
            binder.dialect = Dialect::Postgres;
        }
        let (plan, attributes) = binder.result(&query.tree)?;
        let (mut names, types): (Vec<_>, _) = attributes.into_iter().map(|it| (it.name, it.value.declared())).unzip();
        let Some(renamed) = names.get_mut(..columns.len()) else {
            let message = format!("{} columns are named, but the query has {}", columns.len(), names.len());
            return Err(Error::invalid(message));
        };
        renamed.clone_from_slice(columns);
        let plan = self.finish(steps::renamed(plan, &names::distinct(&names))?)?;
        Ok(PlannedQuery { plan, names, types, dialect: binder.dialect })
    }

    /// Completes a plan, so that it can be corrected, optimised and run.
    pub(super) fn finish(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let plan = match self.probe {
            Some(_) => probe::without_parameters(plan)?,
            None => plan,
        };
        // Not `execute_and_check`, which refuses many subqueries that are turned into joins before they run.
        let rules = &self.state.analyzer().rules;
        Ok(rules.iter().try_fold(plan, |plan, rule| rule.analyze(plan, self.state.config_options()))?)
    }
}
