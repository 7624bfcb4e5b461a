//! To compare a time in seconds or milliseconds with a finer constant, DataFusion cuts the constant down to that unit.
//! So it takes 10 seconds for at least 10.5. It does that by undoing the cast of the time, which is hidden from it here.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};

pub(crate) fn hide_casts(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_cast_to_time =
        |part: &Expr| Ok(matches!(part, Expr::Cast(cast) if matches!(cast.field.data_type(), DataType::Timestamp(..))));
    let mut has_cast = false;
    plan.apply_expressions(|expr| {
        has_cast |= expr.exists(is_cast_to_time)?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !has_cast {
        return Ok(Transformed::no(plan));
    }
    let schema = merge_schema(&plan.inputs());
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|part| hide_operands(part, &schema))?.update_data(|expr| name.restore(expr)))
    })
}

fn hide_operands(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let compares = match &expr {
        Expr::BinaryExpr(binary) => binary.op.negate().is_some(),
        other => matches!(other, Expr::Between(_) | Expr::InList(_)),
    };
    if !compares {
        return Ok(Transformed::no(expr));
    }
    expr.map_children(|operand| {
        let Expr::Cast(cast) = &operand else { return Ok(Transformed::no(operand)) };
        let zero = match (cast.expr.get_type(schema), cast.field.data_type()) {
            (
                Ok(DataType::Timestamp(from @ (TimeUnit::Second | TimeUnit::Millisecond), _)),
                DataType::Timestamp(to, _),
            ) if from < *to => ScalarValue::new_zero(&DataType::Duration(*to))?,
            _ => return Ok(Transformed::no(operand)),
        };
        Ok(Transformed::yes(operand + lit(zero)))
    })
}
