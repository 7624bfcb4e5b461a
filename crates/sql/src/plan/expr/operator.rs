//! Prefix and infix operators.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit, not};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr as Sql, UnaryOperator, Value};
use evenkeel_error::{Code, Result};
use evenkeel_functions::{Context, Kind, Type};

use super::compare::{Side, comparison_operator};
use super::library::no_such_function;
use super::native::Template;
use crate::functions::Invocation;
use crate::plan::precedence::regroup_as_released;
use crate::plan::{Binder, Typed};

/// The sign of an operator, also of one written as `OPERATOR(pg_catalog.+)`.
pub(super) fn sign_of(op: &BinaryOperator) -> String {
    match op {
        BinaryOperator::PGCustomBinaryOperator(parts) => parts.last().cloned().unwrap_or_default(),
        other => other.to_string(),
    }
}

fn is_bitwise(expr: &Sql) -> bool {
    matches!(expr, Sql::BinaryOp { op, .. } if ["^", "|", "&", "<<", ">>"].contains(&sign_of(op).as_str()))
}

/// Whether a chain of operators without brackets has one that the default dialect groups in its own way.
#[recursive::recursive]
fn has_bitwise(expr: &Sql) -> bool {
    is_bitwise(expr) || matches!(expr, Sql::BinaryOp { left, right, .. } if has_bitwise(left) || has_bitwise(right))
}

fn is_from_library(value: &Typed) -> bool {
    matches!(&value.expr, Expr::ScalarFunction(call) if Invocation::of(&call.func).is_some())
}

impl Binder<'_> {
    pub(super) fn prefix(&mut self, op: &UnaryOperator, operand: &Sql) -> Result<Typed> {
        match (op, operand) {
            (UnaryOperator::Not, _) => return Ok(Typed::boolean(not(self.condition(operand, "NOT")?))),
            (UnaryOperator::Minus, Sql::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. })) => {
                return self.number(&format!("-{digits}"));
            }
            _ => {}
        }
        let value = self.expression(operand)?;
        match op {
            UnaryOperator::Plus if value.held.is_numeric() || value.held.is_temporal() => Ok(value),
            UnaryOperator::Minus if value.held.is_null() && !value.is_parameter() => Ok(value),
            UnaryOperator::Minus if value.held.is_decimal() || (value.held.is_floating() && !self.is_postgres()) => {
                Ok(value.with_expr(Expr::Negative(Box::new(value.expr.clone()))))
            }
            _ => {
                let is_small = value.is_small;
                let result = self.library(&op.to_string(), vec![value])?;
                Ok(self.folded(Typed { is_small, ..result }))
            }
        }
    }

    /// The top of a chain of infix operators.
    pub(super) fn infix_chain(&mut self, expr: &Sql) -> Result<Typed> {
        if self.is_postgres() || !has_bitwise(expr) {
            return self.infix(expr);
        }
        let mut regrouped = expr.clone();
        regroup_as_released(&mut regrouped);
        self.infix(&regrouped)
    }

    #[recursive::recursive]
    fn infix(&mut self, expr: &Sql) -> Result<Typed> {
        let Sql::BinaryOp { left, op, right } = expr else { return self.expression(expr) };
        let sign = sign_of(op);
        let is_chained = |side: &Sql| matches!(side, Sql::BinaryOp { .. });
        let result = match (op, comparison_operator(&sign)) {
            (_, Some(op)) if !is_chained(left) && !is_chained(right) => self.comparison(left, op, right),
            (BinaryOperator::Overlaps, _) => self.overlaps(left, right),
            _ => {
                let left = self.infix(left)?;
                let right = self.infix(right)?;
                self.operator(&sign, left, right)
            }
        };
        result.map_err(|error| error.at(super::place(expr)))
    }

    fn overlaps(&mut self, left: &Sql, right: &Sql) -> Result<Typed> {
        match (self.side(left)?, self.side(right)?) {
            (Side::Row(left), Side::Row(right)) if left.len() == 2 && right.len() == 2 => {
                self.library("overlaps", [left, right].concat())
            }
            _ => Err(Code::Syntax.error("OVERLAPS needs a pair on each side: (start, end) or (start, length)")),
        }
    }

    pub(in crate::plan) fn operator(&mut self, sign: &str, left: Typed, right: Typed) -> Result<Typed> {
        if let Some(op) = comparison_operator(sign) {
            return self.compare(left, op, right).map(Typed::boolean);
        }
        match sign {
            "AND" | "OR" => {
                let op = if sign == "AND" { Operator::And } else { Operator::Or };
                Ok(Typed::boolean(binary_expr(self.truth(left, sign)?, op, self.truth(right, sign)?)))
            }
            "+" => self.arithmetic(left, Operator::Plus, right),
            "-" => self.arithmetic(left, Operator::Minus, right),
            "*" => self.arithmetic(left, Operator::Multiply, right),
            "/" => self.arithmetic(left, Operator::Divide, right),
            "%" => self.arithmetic(left, Operator::Modulo, right),
            "||" => self.concatenation(left, right),
            "~~" | "~~*" | "!~~" | "!~~*" => self.like(left, right, None, sign.ends_with('*'), sign.starts_with('!')),
            "~" | "~*" | "!~" | "!~*" => self.regex_test(sign, left, right),
            "^" if !self.is_postgres() && Template::binary(&left, Operator::BitwiseXor, &right).is_some() => {
                self.note_difference("^ is exclusive or here, and a power in PostgreSQL");
                self.exclusive_or(left, right)
            }
            "#" | "XOR" => self.exclusive_or(left, right),
            "&" => self.released_operator(sign, left, Operator::BitwiseAnd, right),
            "|" => self.released_operator(sign, left, Operator::BitwiseOr, right),
            "<<" => self.released_operator(sign, left, Operator::BitwiseShiftLeft, right),
            ">>" => self.released_operator(sign, left, Operator::BitwiseShiftRight, right),
            _ => self.library(sign, vec![left, right]),
        }
    }

    /// DataFusion's operator in the default dialect if it takes the operands, and else the library's.
    pub(super) fn released_operator(&mut self, sign: &str, left: Typed, op: Operator, right: Typed) -> Result<Typed> {
        match Template::binary(&left, op, &right).filter(|_| !self.is_postgres()) {
            Some(template) => self.fill(template, vec![left, right]),
            None => self.library(sign, vec![left, right]),
        }
    }

    /// DataFusion cancels an operand that is repeated, even if it is NULL.
    fn exclusive_or(&mut self, left: Typed, right: Typed) -> Result<Typed> {
        let is_integer = |value: &Typed| matches!(value.held, DataType::Int16 | DataType::Int32 | DataType::Int64);
        if is_integer(&left) && is_integer(&right) {
            return self.library("#", vec![left, right]);
        }
        let mut result = self.released_operator("#", left, Operator::BitwiseXor, right)?;
        // The library has no such operator for other integers. Sums with zero hide that two operands are the same.
        if let Expr::BinaryExpr(BinaryExpr { left, right, .. }) = &mut result.expr
            && result.held.is_integer()
        {
            let zero = lit(ScalarValue::new_zero(&result.held)?);
            **left = std::mem::take(&mut **left) + zero.clone();
            **right = std::mem::take(&mut **right) - zero;
        }
        Ok(result)
    }

    fn concatenation(&mut self, left: Typed, right: Typed) -> Result<Typed> {
        let joins_arrays = left.sql_type.item().is_some() || right.sql_type.item().is_some();
        let (left, right) = if joins_arrays { (left, right) } else { (self.spelled(left)?, self.spelled(right)?) };
        let is_text = |value: &Typed| value.held.is_string() && (value.is_unknown() || value.sql_type.is_string());
        if self.is_postgres() && is_text(&left) && is_text(&right) {
            let left = self.coerce(left, &Type::Text, Context::Implicit)?;
            let right = self.coerce(right, &Type::Text, Context::Implicit)?;
            return self.native_operator(left, Operator::StringConcat, right);
        }
        let both = [&left, &right];
        let is_json = both.iter().all(|value| matches!(value.sql_type, Type::Jsonb | Type::Unknown))
            && both.iter().any(|value| value.sql_type == Type::Jsonb);
        // JSON that a function has built was never mere text.
        if both.iter().any(|value| value.sql_type.item().is_some() || (is_json && is_from_library(value))) {
            return self.array_concatenation(left, right);
        }
        if is_json {
            self.note_difference("|| joins JSON as text");
        }
        self.released_operator("||", left, Operator::StringConcat, right)
    }

    /// The default dialect also appends a quoted item, and an array to an array of arrays.
    fn array_concatenation(&mut self, left: Typed, right: Typed) -> Result<Typed> {
        let is_item = |value: &Typed| value.text().is_some_and(|text| !text.trim_start().starts_with('{'));
        let as_item = |value: Typed, array: &Typed| match array.sql_type.item() {
            Some(item) if !self.is_postgres() && is_item(&value) && item.is_held_as_text() => {
                value.labelled(item.clone())
            }
            _ => value,
        };
        let left = as_item(left, &right);
        let right = as_item(right, &left);
        let both = vec![left, right];
        match self.resolve("||", Kind::Scalar, &both)? {
            Some(resolved) => self.call_resolved(resolved, both),
            None if self.is_postgres() => Err(no_such_function("||", &both)),
            None if both[0].sql_type.item() == Some(&both[1].sql_type) => self.native("array_append", both),
            None if both[1].sql_type.item() == Some(&both[0].sql_type) => self.native("array_prepend", both),
            None => self.native("array_concat", both),
        }
    }

    pub(super) fn native_operator(&self, left: Typed, op: Operator, right: Typed) -> Result<Typed> {
        match Template::binary(&left, op, &right) {
            Some(template) => self.fill(template, vec![left, right]),
            None => Err(no_such_function(&op.to_string(), &[left, right])),
        }
    }
}
