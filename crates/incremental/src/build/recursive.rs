//! The plans of a recursion's two states.

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::{self as logical, LogicalPlan, LogicalPlanBuilder, RecursiveQuery, lit, try_cast};

use super::{Builder, columns_of, named};
use crate::functions::is_first_level;
use crate::graph::{NodeId, Recursive};
use crate::scalar::types_of;

impl Builder<'_> {
    /// The rows with their levels.
    pub(super) fn recursion(&mut self, recursive: &Recursive) -> Result<LogicalPlan> {
        let schema = &self.program.graph[recursive.working].schema;
        let name = self.name();
        let table = provider_as_source(Arc::new(CteWorkTable::new(&name, Arc::clone(schema))));
        let last_round = LogicalPlanBuilder::scan(TableReference::bare(name.as_str()), table, None)?.build()?;
        let is_first = is_first_level(types_of(schema).collect());
        let term = |rows: LogicalPlan| {
            if !recursive.is_distinct {
                return named(rows, schema).map(Arc::new);
            }
            let passes = is_first.call(columns_of(&rows));
            // The limit keeps the optimiser from showing the filter a row that the term itself would reject.
            let rows = LogicalPlanBuilder::from(rows).limit(0, Some(i64::MAX as usize))?.filter(passes)?;
            named(rows.build()?, schema).map(Arc::new)
        };
        let start = term(nullable(self.rows(recursive.start)?)?)?;
        let step = term(self.step_over(recursive, last_round)?)?;
        let all = LogicalPlan::RecursiveQuery(RecursiveQuery::try_new(name, start, step, recursive.is_distinct)?);
        let exprs = columns_of(&all);
        self.project(all, exprs)
    }

    /// How often each row is derived at each level.
    pub(super) fn derivations(&mut self, id: NodeId, recursive: &Recursive) -> Result<LogicalPlan> {
        let start = self.rows(recursive.start)?;
        let stored = self.rows(id)?;
        let step = named(self.step_over(recursive, stored)?, start.schema().as_arrow())?;
        let all = logical::union(start, step)?;
        let groups = columns_of(&all);
        let calls = self.aliased(vec![count(lit(1_i64))]);
        Ok(LogicalPlan::Aggregate(logical::Aggregate::try_new(Arc::new(all), groups, calls)?))
    }

    fn step_over(&mut self, recursive: &Recursive, rows: LogicalPlan) -> Result<LogicalPlan> {
        self.working = Some(rows);
        let step = self.rows(recursive.step);
        self.working = None;
        step
    }
}

/// DataFusion refuses a recursion whose column is never NULL by its logical plan, if the physical plan cannot tell.
fn nullable(rows: LogicalPlan) -> Result<LogicalPlan> {
    let columns = columns_of(&rows).into_iter().zip(rows.schema().fields()).enumerate();
    let cast = columns.map(|(at, (column, field))| try_cast(column, field.data_type().clone()).alias(format!("n{at}")));
    Ok(LogicalPlan::Projection(logical::Projection::try_new(cast.collect(), Arc::new(rows))?))
}
