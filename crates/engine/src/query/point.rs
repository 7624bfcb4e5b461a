//! Answers `SELECT columns FROM t WHERE key = constant` from the store.
//!
//! Optimising and planning such a query take many times as long as its lookup. Anything else goes to DataFusion.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use evenkeel_store::{Frame, KeySet};

use super::Provider;
use crate::Result;

pub(super) fn lookup(plan: &LogicalPlan) -> Option<Result<RecordBatch>> {
    let LogicalPlan::Projection(projection) = plan else { return None };
    let LogicalPlan::Filter(filter) = projection.input.as_ref() else { return None };
    let input = match filter.input.as_ref() {
        LogicalPlan::SubqueryAlias(alias) => alias.input.as_ref(),
        input => input,
    };
    let LogicalPlan::TableScan(scan) = input else { return None };
    let source = source_as_provider(&scan.source).ok()?;
    let is_plain = scan.projection.is_none() && scan.filters.is_empty() && scan.fetch.is_none();
    let provider = Provider::of(source.as_ref()).filter(|provider| is_plain && provider.shows_rows())?;
    let place = |expr: &Expr| filter.input.schema().maybe_index_of_column(expr.try_as_col()?);

    let (def, mut key) = (provider.table.def(), Frame::new(1));
    for condition in split_conjunction(&filter.predicate) {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return None };
        let at = place(left)?;
        let column = provider.layout.stored(at).filter(|it| def.key.contains(&it.id) && key.get(it.id).is_none())?;
        let shown_type = provider.layout.schema.field(at).data_type();
        let is_as_stored = *shown_type == column.data_type || shown_type.is_string() && column.data_type.is_string();
        key.set(column.id, exactly(right, &column.data_type).filter(|_| is_as_stored)?.to_array().ok()?);
    }
    if !def.keyed || def.key.iter().any(|&id| key.get(id).is_none()) {
        return None;
    }
    let shown: Vec<usize> = projection.expr.iter().map(|expr| place(&expr.clone().unalias())).collect::<Option<_>>()?;
    let read = || {
        let layout = provider.layout.project(&shown)?;
        layout.batch(&provider.table.lookup(&KeySet::new(def, &key)?, &layout.needed())?)
    };
    Some(read())
}

/// A constant as a value of a key's type, where comparing the two leaves no room for rounding.
fn exactly(constant: &Expr, to: &DataType) -> Option<ScalarValue> {
    let value = match constant {
        Expr::Literal(value, _) if !value.is_null() => value.clone(),
        Expr::Cast(cast) => exactly(&cast.expr, cast.field.data_type())?,
        _ => return None,
    };
    let from = value.data_type();
    match value.try_as_str().flatten() {
        Some(text) if to.is_integer() => ScalarValue::from(text.parse::<i64>().ok()?).cast_to(to).ok(),
        Some(_) if to.is_string() => value.cast_to(to).ok(),
        _ if from.is_integer() && to.is_integer() => value.cast_to(to).ok(),
        _ => None,
    }
}
