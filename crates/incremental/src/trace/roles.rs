//! What each column of a query's result is made of.

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, Expr, JoinType, LogicalPlan};

use super::aggregate::Total;
use crate::rewrite;

/// A column that is computed from several others has the highest of their roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A group's key, or a value that no aggregate or window has touched.
    Plain,
    /// It comes from sums and counts.
    Total,
    /// It comes from another aggregate, or from a window.
    Other,
}

/// Of a query as the SQL planner made it.
pub fn roles(query: &LogicalPlan) -> Result<Vec<Role>> {
    of_step(&rewrite::refine(query)?)
}

fn of_expr(expr: &Expr, schema: &DFSchema, roles: &[Role]) -> Role {
    let read = expr.column_refs().into_iter().filter_map(|column| schema.maybe_index_of_column(column));
    read.map(|at| roles[at]).max().unwrap_or(Role::Plain)
}

fn of_step(plan: &LogicalPlan) -> Result<Vec<Role>> {
    let inputs = plan.inputs().into_iter().map(of_step).collect::<Result<Vec<_>>>()?;
    let width = plan.schema().fields().len();
    let mut roles = match plan {
        LogicalPlan::Projection(projection) => {
            projection.expr.iter().map(|expr| of_expr(expr, projection.input.schema(), &inputs[0])).collect()
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            distinct.select_expr.iter().map(|expr| of_expr(expr, distinct.input.schema(), &inputs[0])).collect()
        }
        LogicalPlan::Aggregate(aggregate) => {
            let mut roles = vec![Role::Plain; width - aggregate.aggr_expr.len()];
            for call in &aggregate.aggr_expr {
                roles.push(if Total::of(call, &aggregate.input)?.is_some() { Role::Total } else { Role::Other });
            }
            roles
        }
        LogicalPlan::Window(window) => [inputs[0].clone(), vec![Role::Other; window.window_expr.len()]].concat(),
        LogicalPlan::Union(_) => {
            (0..width).map(|at| inputs.iter().map(|input| input[at]).fold(Role::Plain, Role::max)).collect()
        }
        LogicalPlan::Unnest(unnest) => unnest.dependency_indices.iter().map(|at| inputs[0][*at]).collect(),
        LogicalPlan::Join(join) if matches!(join.join_type, JoinType::RightSemi | JoinType::RightAnti) => {
            inputs[1].clone()
        }
        _ => inputs.concat(),
    };
    roles.resize(width, Role::Plain);
    Ok(roles)
}
