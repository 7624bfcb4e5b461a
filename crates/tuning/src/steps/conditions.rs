//! Conditions that cannot fail, and so may be tried in any order, on any rows.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, Literal};

use super::column_test::ColumnTest;
use super::rows::without_nulls;

type Expr = Arc<dyn PhysicalExpr>;

/// A longer list is searched by its hash table.
const MOST_TEXTS: usize = 8;

/// Only the rows for which it is true are told, which is enough for `AND` and `OR`.
pub(super) enum Simple {
    All(Vec<Self>),
    Either(Box<Self>, Box<Self>),
    OfColumn(usize, ColumnTest),
    Stock(Expr),
}

impl Simple {
    #[recursive::recursive]
    pub fn of(expr: &Expr, schema: &Schema) -> Option<Self> {
        let is_at_hand = |operand: &&Expr| operand.is::<Column>() || operand.is::<Literal>();
        let stock = || expr.children().iter().all(is_at_hand).then(|| Self::Stock(expr.clone()));
        if let Some(list) = expr.downcast_ref::<InListExpr>() {
            return Self::among(list.expr(), list.list(), list.negated(), schema);
        }
        if expr.is::<Column>() || expr.is::<IsNullExpr>() || expr.is::<IsNotNullExpr>() {
            return stock();
        }
        let binary = expr.downcast_ref::<BinaryExpr>()?;
        let left = || Self::of(binary.left(), schema);
        let right = || Self::of(binary.right(), schema);
        let among = |is_negated| Self::among(binary.left(), std::slice::from_ref(binary.right()), is_negated, schema);
        match binary.op() {
            Operator::And => {
                let mut terms = Vec::new();
                left()?.add_to(&mut terms);
                right()?.add_to(&mut terms);
                Some(Self::All(terms))
            }
            Operator::Or => Some(Self::Either(left()?.into(), right()?.into())),
            Operator::Eq => among(false).or_else(|| Self::between(binary, schema)).or_else(stock),
            Operator::NotEq => among(true).or_else(stock),
            Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
                Self::between(binary, schema).or_else(stock)
            }
            _ => None,
        }
    }

    /// Makes it one of the `terms` of an `AND`. Bounds of one column become one test.
    pub fn add_to(self, terms: &mut Vec<Self>) {
        if let Self::All(own) = self {
            return own.into_iter().for_each(|term| term.add_to(terms));
        }
        for term in terms.iter_mut() {
            if let Self::OfColumn(column, ColumnTest::Between(bounds)) = term
                && let Self::OfColumn(own, ColumnTest::Between(more)) = &self
                && column == own
            {
                *bounds = *bounds.start().max(more.start())..=*bounds.end().min(more.end());
                return;
            }
        }
        terms.push(self);
    }

    fn between(comparison: &BinaryExpr, schema: &Schema) -> Option<Self> {
        let column = comparison.left().downcast_ref::<Column>()?.index();
        let constant = comparison.right().downcast_ref::<Literal>()?.value();
        if constant.data_type() != *schema.field(column).data_type() {
            return None;
        }
        let value: i128 = match *constant {
            ScalarValue::Int32(value) | ScalarValue::Date32(value) => value?.into(),
            ScalarValue::Int64(value) | ScalarValue::TimestampMicrosecond(value, _) => value?.into(),
            ScalarValue::Decimal128(value, ..) => value?,
            _ => return None,
        };
        let bounds = match comparison.op() {
            Operator::Lt => i128::MIN..=value.checked_sub(1)?,
            Operator::LtEq => i128::MIN..=value,
            Operator::Eq => value..=value,
            Operator::GtEq => value..=i128::MAX,
            Operator::Gt => value.checked_add(1)?..=i128::MAX,
            _ => return None,
        };
        Some(Self::OfColumn(column, ColumnTest::Between(bounds)))
    }

    fn among(operand: &Expr, constants: &[Expr], is_negated: bool, schema: &Schema) -> Option<Self> {
        let text = |constant: &Expr| match constant.downcast_ref::<Literal>()?.value() {
            ScalarValue::Utf8View(text) => text.clone(),
            _ => None,
        };
        let column = operand.downcast_ref::<Column>()?.index();
        if *schema.field(column).data_type() != DataType::Utf8View || !(1..=MOST_TEXTS).contains(&constants.len()) {
            return None;
        }
        let texts = constants.iter().map(text).collect::<Option<_>>()?;
        Some(Self::OfColumn(column, ColumnTest::Among { texts, is_negated }))
    }

    /// The rows of `within` for which it is true.
    #[recursive::recursive]
    pub fn passing(&self, batch: &RecordBatch, within: &BooleanBuffer) -> Result<BooleanBuffer> {
        match self {
            Self::All(terms) => terms.iter().try_fold(within.clone(), |within, term| term.passing(batch, &within)),
            Self::Either(left, right) => Ok(&left.passing(batch, within)? | &right.passing(batch, within)?),
            Self::OfColumn(column, test) => test.passing(batch.column(*column), within),
            Self::Stock(condition) => Ok(within & &true_rows(condition, batch)?),
        }
    }
}

pub(super) fn true_rows(condition: &Expr, batch: &RecordBatch) -> Result<BooleanBuffer> {
    let verdicts = condition.evaluate(batch)?.into_array(batch.num_rows())?;
    Ok(without_nulls(as_boolean_array(&verdicts)?.values().clone(), verdicts.nulls()))
}
