//! DataFusion merges two `IN` lists of one value as sets. Where nothing is left, as in `x NOT IN (1) OR x NOT IN (2)`,
//! it gives true or false, also for an `x` that is NULL. That case is spelled out before it can.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr, lit};

/// A test that is, or that DataFusion will make, an `IN` list.
#[derive(Clone, Copy, PartialEq)]
struct Membership<'a> {
    value: &'a Expr,
    is_negated: bool,
    is_list: bool,
}

fn membership(test: &Expr) -> Option<Membership<'_>> {
    match test {
        Expr::InList(list) => Some(Membership { value: &list.expr, is_negated: list.negated, is_list: true }),
        Expr::Not(inner) => membership(inner).map(|inner| Membership { is_negated: !inner.is_negated, ..inner }),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            let value = if left.as_literal().is_some() { right } else { left };
            Some(Membership { value, is_negated: false, is_list: false })
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            let right = membership(right)?;
            let left = membership(left).filter(|left| left.value == right.value)?;
            Some(Membership { is_negated: left.is_negated && right.is_negated, is_list: true, ..left })
        }
        _ => None,
    }
}

fn keep_apart(expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) = &expr else {
        return Ok(Transformed::no(expr));
    };
    // Checking the right side first keeps a long chain linear.
    let Some(second) = membership(right).filter(|second| second.is_list) else { return Ok(Transformed::no(expr)) };
    let only_grows = |first: &Membership| [first, &second].iter().all(|it| it.is_negated == (*op == Operator::And));
    if !membership(left).is_some_and(|first| first.is_list && first.value == second.value && !only_grows(&first)) {
        return Ok(Transformed::no(expr));
    }
    let is_known = second.value.clone().is_not_null().and(right.as_ref().clone());
    let is_unknown = second.value.clone().is_null().and(lit(ScalarValue::Boolean(None)));
    Ok(Transformed::yes(binary_expr(left.as_ref().clone(), *op, is_known.or(is_unknown))))
}

/// Among the terms of a filter, false is as good as NULL.
fn keep_apart_within_terms(predicate: Expr) -> Result<Transformed<Expr>> {
    match predicate {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => predicate.map_children(keep_apart_within_terms),
        term => term.transform_up(keep_apart),
    }
}

pub(crate) fn keep_lists_apart(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::Filter(_) = plan {
        return plan.map_expressions(keep_apart_within_terms);
    }
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        if !expr.exists(|part| Ok(matches!(part, Expr::BinaryExpr(it) if it.op.is_logic_operator())))? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(expr.transform_up(keep_apart)?.update_data(|expr| name.restore(expr)))
    })
}
