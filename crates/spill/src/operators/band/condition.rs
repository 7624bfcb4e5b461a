//! Finds the band in a join's condition, and measures each row's interval.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::{eq, not_distinct};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, NullEquality, Result};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};

use super::intervals::Interval;
use crate::operators::Plan;

/// A join's condition, of which one part is `left.low <= right.high AND right.low <= left.high`.
#[derive(Clone)]
pub(in crate::operators) struct Condition {
    pub(super) filter: JoinFilter,
    left: Terms,
    right: Terms,
    nulls: NullEquality,
}

/// What the condition reads of one side, over that side's own columns.
#[derive(Clone)]
pub(super) struct Terms {
    keys: Vec<PhysicalExprRef>,
    low: PhysicalExprRef,
    high: PhysicalExprRef,
}

/// A part of the filter that says `lesser <= greater`, or more.
struct Comparison {
    lesser: PhysicalExprRef,
    greater: PhysicalExprRef,
    lesser_side: JoinSide,
}

impl Condition {
    /// `None` unless the step is a join with a band.
    pub fn of(step: &Plan) -> Option<Self> {
        let (filter, keys, nulls) = match step.downcast_ref::<HashJoinExec>() {
            Some(hash) if hash.null_aware => return None,
            Some(hash) => (hash.filter()?, hash.on(), hash.null_equality()),
            None => (step.downcast_ref::<NestedLoopJoinExec>()?.filter()?, &[][..], NullEquality::NullEqualsNothing),
        };
        let left_schema = step.children()[0].schema();
        let is_plain = |key: &PhysicalExprRef| key.data_type(&left_schema).is_ok_and(|it| compares_plainly(&it));
        if !keys.iter().all(|(key, _)| is_plain(key)) {
            return None;
        }
        let terms = split_conjunction(filter.expression());
        let all: Vec<Comparison> = terms.into_iter().filter_map(|term| Comparison::of(term, filter)).collect();
        let of_side = |side: JoinSide| all.iter().filter(move |it| it.lesser_side == side);
        let pairs = of_side(JoinSide::Left).flat_map(|up| of_side(JoinSide::Right).map(move |down| (up, down)));
        // Ends that come from the same columns are the likeliest to make a short interval.
        let related = |a, b| usize::from(collect_columns(a) == collect_columns(b));
        let (up, down) =
            pairs.max_by_key(|(up, down)| related(&up.lesser, &down.greater) + related(&down.lesser, &up.greater))?;
        let (left_keys, right_keys) = keys.iter().cloned().unzip();
        Some(Self {
            filter: filter.clone(),
            left: Terms { keys: left_keys, low: up.lesser.clone(), high: down.greater.clone() },
            right: Terms { keys: right_keys, low: down.lesser.clone(), high: up.greater.clone() },
            nulls,
        })
    }

    pub(super) fn terms(&self, side: JoinSide) -> &Terms {
        if side == JoinSide::Left { &self.left } else { &self.right }
    }

    pub(super) fn keys_equal(&self, one: &ArrayRef, other: &ArrayRef) -> Result<BooleanArray> {
        Ok(match self.nulls {
            NullEquality::NullEqualsNothing => eq(one, other)?,
            NullEquality::NullEqualsNull => not_distinct(one, other)?,
        })
    }
}

/// Whether Arrow's own equality is the join's.
fn compares_plainly(key: &DataType) -> bool {
    (key.is_primitive() && !key.is_floating()) || key.is_string() || matches!(key, DataType::Binary | DataType::Boolean)
}

impl Comparison {
    fn of(term: &PhysicalExprRef, filter: &JoinFilter) -> Option<Self> {
        let binary = term.downcast_ref::<BinaryExpr>().filter(|_| !is_volatile(term))?;
        let (lesser, greater) = match binary.op() {
            Operator::Lt | Operator::LtEq => (binary.left(), binary.right()),
            Operator::Gt | Operator::GtEq => (binary.right(), binary.left()),
            _ => return None,
        };
        let compared = lesser.data_type(filter.schema()).ok()?;
        let is_time = matches!(compared, DataType::Date32 | DataType::Timestamp(..) | DataType::Time64(_));
        if !(compared.is_numeric() || is_time) || compared != greater.data_type(filter.schema()).ok()? {
            return None;
        }
        let (lesser_side, lesser) = on_one_side(lesser, filter)?;
        let (greater_side, greater) = on_one_side(greater, filter)?;
        (lesser_side != greater_side).then_some(Self { lesser, greater, lesser_side })
    }
}

/// A part of the filter that reads just one side, over that side's columns.
fn on_one_side(expr: &PhysicalExprRef, filter: &JoinFilter) -> Option<(JoinSide, PhysicalExprRef)> {
    let origin = |column: &Column| &filter.column_indices()[column.index()];
    let columns = collect_columns(expr);
    let side = origin(columns.iter().next()?).side;
    if columns.iter().any(|column| origin(column).side != side) {
        return None;
    }
    let moved = expr.clone().transform_up(|part| {
        Ok(match part.downcast_ref::<Column>() {
            Some(column) => Transformed::yes(Arc::new(Column::new(column.name(), origin(column).index))),
            None => Transformed::no(part),
        })
    });
    Some((side, moved.data().ok()?))
}

impl Terms {
    pub fn keys(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        evaluate_expressions_to_arrays(&self.keys, rows)
    }

    /// One for each row, unless an end is NULL.
    pub fn intervals(&self, rows: &RecordBatch, keys: &[ArrayRef]) -> Result<Vec<Option<Interval>>> {
        let mut hashes = vec![0; rows.num_rows()];
        create_hashes(keys, &RandomState::with_seed(0xBA4D), &mut hashes)?;
        let lows = positions(&self.low, rows, f64::NEG_INFINITY);
        let highs = positions(&self.high, rows, f64::INFINITY);
        let interval =
            |(key, (low, high)): (u64, (Option<f64>, Option<f64>))| Some(Interval { key, low: low?, high: high? });
        Ok(hashes.into_iter().zip(lows.into_iter().zip(highs)).map(interval).collect())
    }
}

/// The values as floats. Rounding can make two equal but never swaps them, so no match is missed.
///
/// What has no position is `unbounded`: a NaN, and all of them if one cannot be computed. The join itself might never
/// have come to that row, so whether it fails is left to the filter.
fn positions(end: &PhysicalExprRef, rows: &RecordBatch, unbounded: f64) -> Vec<Option<f64>> {
    let measure = || -> Result<ArrayRef> {
        let values = end.evaluate(rows)?.into_array(rows.num_rows())?;
        let numbers = if values.data_type().is_temporal() { cast(&values, &DataType::Int64)? } else { values };
        Ok(cast(&numbers, &DataType::Float64)?)
    };
    let Ok(floats) = measure() else { return vec![Some(unbounded); rows.num_rows()] };
    let position = |value: f64| if value.is_nan() { unbounded } else { value };
    floats.as_primitive::<Float64Type>().iter().map(|value| value.map(position)).collect()
}
