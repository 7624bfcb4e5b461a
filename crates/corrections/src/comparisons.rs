//! When it moves a filter, DataFusion merges the comparisons of one column with constants, and assumes that each has the
//! column first. So it takes `x = 1 AND 1 = x` for false, and `x >= 1 AND 1 < x` for `x >= 1`. A join's condition comes
//! in the order in which it was written.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr};

/// Turns such comparisons round, before a filter is moved. Filters that lie on each other are merged in one step.
pub(crate) fn turn_filters(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Filter(_)) {
        return Ok(Transformed::no(plan));
    }
    plan.map_expressions(turn_terms)?.transform_data(|plan| plan.map_children(turn_filters))
}

fn turn_terms(predicate: Expr) -> Result<Transformed<Expr>> {
    use Operator::{And, Eq, Gt, GtEq, Lt, LtEq};
    match &predicate {
        Expr::Alias(_) | Expr::BinaryExpr(BinaryExpr { op: And, .. }) => predicate.map_children(turn_terms),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Eq | Lt | LtEq | Gt | GtEq), right }) => {
            let is_backwards = left.as_literal().is_some() && right.try_as_col().is_some();
            Ok(match op.swap().filter(|_| is_backwards) {
                Some(turned) => Transformed::yes(binary_expr(Expr::clone(right), turned, Expr::clone(left))),
                None => Transformed::no(predicate),
            })
        }
        _ => Ok(Transformed::no(predicate)),
    }
}
