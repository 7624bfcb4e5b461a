//! Sums, differences and products of decimals that fit in 64 bits, as nearly all do.
//!
//! Arrow checks each 128-bit product for overflow, at several times the cost of the product. Two 64-bit values cannot
//! overflow. A batch with a wider value goes to DataFusion's own expression.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Decimal128Array, RecordBatch, RecordBatchOptions};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Decimal128Type, FieldRef, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;

use super::Plan;
use super::stand_in::{StandIn, Work};

type Expr = Arc<dyn PhysicalExpr>;

/// `None` if it computes no decimals.
pub(super) fn in_projection(projection: &ProjectionExec) -> Result<Option<Plan>> {
    let input = projection.input();
    let exprs = projection.expr().iter().map(|column| rewrite(&column.expr, &input.schema()));
    let exprs = exprs.collect::<Result<Vec<_>>>()?;
    if exprs.iter().all(|expr| !expr.transformed) {
        return Ok(None);
    }
    let work = Projecting { exprs: exprs.into_iter().map(|expr| expr.data).collect(), schema: projection.schema() };
    Ok(Some(StandIn::in_place_of(Arc::new(projection.clone()), input.clone(), String::new(), work)))
}

pub(super) fn in_aggregate(aggregate: &AggregateExec) -> Result<AggregateExec> {
    let mut calls = aggregate.aggr_expr().to_vec();
    let takes_rows = aggregate.mode().input_mode() == AggregateInputMode::Raw;
    for call in calls.iter_mut().filter(|call| takes_rows && call.order_bys().is_empty() && !call.is_reversed()) {
        let schema = aggregate.input().schema();
        let arguments =
            call.expressions().iter().map(|expr| Ok(rewrite(expr, &schema)?.data)).collect::<Result<_>>()?;
        if let Some(quicker) = call.with_new_expressions(arguments, Vec::new()) {
            *call = Arc::new(quicker);
        }
    }
    Ok(aggregate.with_new_aggr_exprs(calls))
}

fn rewrite(expr: &Expr, schema: &Schema) -> Result<Transformed<Expr>> {
    expr.clone().transform_down(|expr| {
        Ok(match Narrow::of(&expr, schema) {
            Some(narrow) => Transformed::yes(Arc::new(narrow) as Expr),
            None => Transformed::no(expr),
        })
    })
}

struct Projecting {
    exprs: Vec<Expr>,
    schema: SchemaRef,
}

impl Work for Projecting {
    fn run(
        self: Arc<Self>,
        input: SendableRecordBatchStream,
        _: usize,
        _: Arc<TaskContext>,
    ) -> SendableRecordBatchStream {
        let schema = self.schema.clone();
        let project = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let columns = self.exprs.iter().map(|expr| expr.evaluate(&batch)?.into_array(batch.num_rows()));
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns.collect::<Result<_>>()?, &options)?)
        };
        Box::pin(RecordBatchStreamAdapter::new(schema, input.map(project)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Formula {
    Product,
    /// `left * factors[0] + right * factors[1]`. The factors align the scales, and carry the sign of a difference.
    Sum {
        factors: [i64; 2],
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Narrow {
    stock: BinaryExpr,
    operands: [Expr; 2],
    formula: Formula,
    result: DataType,
}

impl Narrow {
    fn of(expr: &Expr, schema: &Schema) -> Option<Self> {
        let binary = expr.downcast_ref::<BinaryExpr>()?;
        if !matches!(binary.op(), Operator::Plus | Operator::Minus | Operator::Multiply) {
            return None;
        }
        let scale = |expr: &Expr| match expr.data_type(schema) {
            Ok(DataType::Decimal128(_, scale)) => u32::try_from(scale).ok(),
            _ => None,
        };
        let (left, right, result) = (scale(binary.left())?, scale(binary.right())?, scale(expr)?);
        let factor = |scale: u32| 10_i64.checked_pow(result.checked_sub(scale)?);
        let formula = match binary.op() {
            Operator::Plus => Formula::Sum { factors: [factor(left)?, factor(right)?] },
            Operator::Minus => Formula::Sum { factors: [factor(left)?, -factor(right)?] },
            _ => (left + right == result).then_some(Formula::Product)?,
        };
        let operands = [binary.left().clone(), binary.right().clone()];
        Some(Self { stock: binary.clone(), operands, formula, result: expr.data_type(schema).ok()? })
    }
}

/// The values of one side.
enum Operand {
    Constant(i128),
    Column(Decimal128Array),
}

impl Operand {
    fn of(value: ColumnarValue) -> Option<Self> {
        match value {
            ColumnarValue::Scalar(ScalarValue::Decimal128(value, ..)) => value.map(Self::Constant),
            ColumnarValue::Array(values) => values.as_primitive_opt::<Decimal128Type>().cloned().map(Self::Column),
            ColumnarValue::Scalar(_) => None,
        }
    }

    fn nulls(&self) -> Option<&NullBuffer> {
        match self {
            Self::Constant(_) => None,
            Self::Column(values) => values.nulls(),
        }
    }
}

/// `None` if a value is too wide, or if both sides are constants.
fn combine(left: &Operand, right: &Operand, formula: impl Fn(i64, i64) -> i128) -> Option<ScalarBuffer<i128>> {
    // The upper half of a narrow value only repeats its sign.
    let stray_bits = |value: i128| (value >> 64) as i64 ^ (value as i64) >> 63;
    let mut stray = 0;
    let mut apply = |left: i128, right: i128| {
        stray |= stray_bits(left) | stray_bits(right);
        formula(left as i64, right as i64)
    };
    let results: Vec<i128> = match (left, right) {
        (Operand::Constant(_), Operand::Constant(_)) => return None,
        (&Operand::Constant(left), Operand::Column(right)) => {
            right.values().iter().map(|&it| apply(left, it)).collect()
        }
        (Operand::Column(left), &Operand::Constant(right)) => {
            left.values().iter().map(|&it| apply(it, right)).collect()
        }
        (Operand::Column(left), Operand::Column(right)) => {
            left.values().iter().zip(right.values()).map(|(&left, &right)| apply(left, right)).collect()
        }
    };
    (stray == 0).then(|| results.into())
}

impl PhysicalExpr for Narrow {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let left = Operand::of(self.operands[0].evaluate(batch)?);
        let right = Operand::of(self.operands[1].evaluate(batch)?);
        let Some((left, right)) = left.zip(right) else { return self.stock.evaluate(batch) };
        let product = |a: i64, b: i64| i128::from(a) * i128::from(b);
        let values = match self.formula {
            Formula::Product => combine(&left, &right, product),
            Formula::Sum { factors } => combine(&left, &right, |a, b| product(a, factors[0]) + product(b, factors[1])),
        };
        let Some(values) = values else { return self.stock.evaluate(batch) };
        let results = Decimal128Array::try_new(values, NullBuffer::union(left.nulls(), right.nulls()))?;
        Ok(ColumnarValue::Array(Arc::new(results.with_data_type(self.result.clone()))))
    }

    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.stock.return_field(schema)
    }

    fn children(&self) -> Vec<&Expr> {
        self.operands.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Expr>) -> Result<Expr> {
        Ok(Arc::new(Self { operands: [children[0].clone(), children[1].clone()], ..(*self).clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.stock.fmt_sql(f)
    }
}

impl fmt::Display for Narrow {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.stock, f)
    }
}
