//! Binds expressions: resolves their names, and chooses their functions and casts by their operands' types.

mod access;
mod aggregate;
mod arguments;
mod arithmetic;
mod call;
mod cast;
mod catalog;
mod collect;
mod column;
mod compare;
mod conditional;
mod constructor;
mod frame;
mod inline;
mod keyword;
mod library;
mod literal;
mod native;
mod operator;
mod pattern;
mod set;
mod special;
mod statistics;
mod subquery;
mod time;
mod unify;
mod window;

use datafusion::logical_expr::{Expr, Operator, not};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr as Sql};
use evenkeel_error::{Code, Error, Place, Result};
use evenkeel_functions::{Context, Type};

pub(super) use self::arguments::{Arguments, argument_list, function_name, marked_call, parts, plain_argument};
pub(super) use self::compare::Ordered;
pub(super) use self::unify::Meeting;
use super::unsupported::refusal;
use super::{Binder, Typed};
use crate::parser::place_of;

impl Binder<'_> {
    #[recursive::recursive]
    pub(super) fn expression(&mut self, expr: &Sql) -> Result<Typed> {
        self.bind(expr).map_err(|error| if error.place().is_some() { error } else { error.at(place(expr)) })
    }

    pub(super) fn expressions<'t>(&mut self, exprs: impl IntoIterator<Item = &'t Sql>) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.expression(expr)).collect()
    }

    fn bind(&mut self, expr: &Sql) -> Result<Typed> {
        match expr {
            Sql::Nested(inner) => self.expression(inner),
            Sql::Identifier(name) => self.column(std::slice::from_ref(name)),
            Sql::CompoundIdentifier(parts) => self.column(parts),
            Sql::QualifiedWildcard(name, _) => self.whole_row(name),
            Sql::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Sql::Value(value) => self.literal(&value.value),
            Sql::Interval(interval) => self.interval(interval, false),
            Sql::TypedString(typed) => {
                let text = typed.value.value.clone().into_string();
                let text = text.ok_or_else(|| Error::invalid("a type's name must be followed by a quoted value"))?;
                self.cast_as_written(Typed::quoted(&text), &typed.data_type)
            }
            Sql::Cast { format: Some(_), .. } => Err(refusal("CAST with FORMAT")),
            Sql::Cast { kind, expr, data_type, array, .. } => self.cast_expression(kind, expr, data_type, *array),
            Sql::Collate { expr, collation } => self.collate(expr, collation),
            Sql::UnaryOp { op, expr } => self.prefix(op, expr),
            Sql::BinaryOp { .. } => self.infix_chain(expr),
            Sql::IsNull(operand) => self.is_null(operand, true),
            Sql::IsNotNull(operand) => self.is_null(operand, false),
            Sql::IsTrue(operand) => self.test(operand, Expr::is_true),
            Sql::IsNotTrue(operand) => self.test(operand, Expr::is_not_true),
            Sql::IsFalse(operand) => self.test(operand, Expr::is_false),
            Sql::IsNotFalse(operand) => self.test(operand, Expr::is_not_false),
            Sql::IsUnknown(operand) => self.test(operand, Expr::is_unknown),
            Sql::IsNotUnknown(operand) => self.test(operand, Expr::is_not_unknown),
            Sql::IsDistinctFrom(left, right) => self.comparison(left, Operator::IsDistinctFrom, right),
            Sql::IsNotDistinctFrom(left, right) => self.comparison(left, Operator::IsNotDistinctFrom, right),
            Sql::Between { expr, negated, low, high } => self.between(expr, low, high, *negated),
            Sql::InList { expr, list, negated } => self.in_list(expr, list, *negated),
            Sql::InSubquery { expr, subquery, negated } => self.in_subquery(expr, subquery, *negated),
            Sql::AnyOp { left, compare_op, right, .. } => self.quantified(left, compare_op, right, false),
            Sql::AllOp { left, compare_op, right } => self.quantified(left, compare_op, right, true),
            Sql::Exists { subquery, negated } => self.exists(subquery, *negated),
            Sql::Subquery(query) => self.scalar_subquery(query),
            Sql::Like { .. } | Sql::ILike { .. } | Sql::SimilarTo { .. } => self.pattern_test(expr),
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Sql::Function(call) => self.call(call),
            Sql::Array(array) => self.array(&array.elem, None),
            Sql::Tuple(items) => {
                let items = self.row_items(items)?;
                self.row(items)
            }
            Sql::Struct { values, fields } if fields.is_empty() => self.structure(values),
            Sql::Dictionary(fields) => self.dictionary(fields),
            Sql::Map(map) => {
                let parts = self.expressions(map.entries.iter().flat_map(|entry| [&*entry.key, &*entry.value]))?;
                self.map(parts)
            }
            other => self.keyword_function(other),
        }
    }

    /// A value where a boolean is needed.
    pub(super) fn truth(&mut self, value: Typed, place: &str) -> Result<Expr> {
        match value.sql_type {
            Type::Boolean | Type::Unknown => Ok(self.coerce(value, &Type::Boolean, Context::Implicit)?.expr),
            ref other => Err(Code::TypeMismatch.error(format!("{place} needs a boolean, not {other}"))),
        }
    }

    pub(super) fn condition(&mut self, expr: &Sql, within: &str) -> Result<Expr> {
        let value = self.expression(expr)?;
        self.truth(value, within).map_err(|error| error.at(place(expr)))
    }

    /// A condition that keeps a row only when it is true, so that NULL is as good as false.
    #[recursive::recursive]
    pub(super) fn predicate(&mut self, expr: &Sql) -> Result<Expr> {
        match expr {
            Sql::BinaryOp { left, op: BinaryOperator::And, right } => {
                Ok(self.predicate(left)?.and(self.predicate(right)?))
            }
            Sql::InSubquery { expr: row, subquery, negated: false } if constructor::written_row(row).is_some() => {
                self.row_is_among(row, subquery)
            }
            _ => self.condition(expr, self.level.clause.name),
        }
    }

    fn test(&mut self, operand: &Sql, test: fn(Expr) -> Expr) -> Result<Typed> {
        Ok(Typed::boolean(test(self.condition(operand, "IS")?)))
    }

    /// Text compares by bytes, which is what these collations ask for.
    fn collate(&mut self, expr: &Sql, collation: &ast::ObjectName) -> Result<Typed> {
        let name = collation.0.last().and_then(|part| part.as_ident()).map(|name| name.value.as_str());
        if !matches!(name, Some("C" | "POSIX" | "ucs_basic" | "pg_c_utf8" | "default")) {
            let message = format!("COLLATE {collation} is not supported: text compares by bytes, as under \"C\"");
            return Err(Code::NotSupported.error(message));
        }
        self.expression(expr)
    }
}

fn negated_if(is_negated: bool, test: Expr) -> Typed {
    Typed::boolean(if is_negated { not(test) } else { test })
}

/// Where an expression starts, as far as the syntax tree tells.
pub(super) fn place(mut expr: &Sql) -> Option<Place> {
    loop {
        expr = match expr {
            Sql::Identifier(name) => return place_of(name),
            Sql::CompoundIdentifier(parts) => return place_of(parts.first()?),
            Sql::Function(call) => return place_of(call.name.0.first()?.as_ident()?),
            Sql::Value(value) | Sql::TypedString(ast::TypedString { value, .. }) => {
                return Place::known(value.span.start.line, value.span.start.column);
            }
            Sql::Case { case_token, .. } => {
                return Place::known(case_token.0.span.start.line, case_token.0.span.start.column);
            }
            Sql::Subquery(query) | Sql::Exists { subquery: query, .. } => {
                let start = query.body.as_select()?.select_token.0.span.start;
                return Place::known(start.line, start.column);
            }
            Sql::Tuple(items) | Sql::Struct { values: items, .. } | Sql::Array(ast::Array { elem: items, .. }) => {
                items.first()?
            }
            Sql::Nested(first)
            | Sql::IsNull(first)
            | Sql::IsNotNull(first)
            | Sql::IsTrue(first)
            | Sql::IsNotTrue(first)
            | Sql::IsFalse(first)
            | Sql::IsNotFalse(first)
            | Sql::IsUnknown(first)
            | Sql::IsNotUnknown(first)
            | Sql::IsDistinctFrom(first, _)
            | Sql::IsNotDistinctFrom(first, _)
            | Sql::AtTimeZone { timestamp: first, .. }
            | Sql::ILike { expr: first, .. }
            | Sql::SimilarTo { expr: first, .. }
            | Sql::RLike { expr: first, .. }
            | Sql::Collate { expr: first, .. }
            | Sql::Ceil { expr: first, .. }
            | Sql::Floor { expr: first, .. }
            | Sql::Position { expr: first, .. }
            | Sql::Substring { expr: first, .. }
            | Sql::Trim { expr: first, .. }
            | Sql::Overlay { expr: first, .. }
            | Sql::BinaryOp { left: first, .. }
            | Sql::AnyOp { left: first, .. }
            | Sql::AllOp { left: first, .. }
            | Sql::UnaryOp { expr: first, .. }
            | Sql::Cast { expr: first, .. }
            | Sql::Between { expr: first, .. }
            | Sql::InList { expr: first, .. }
            | Sql::InSubquery { expr: first, .. }
            | Sql::Like { expr: first, .. }
            | Sql::Extract { expr: first, .. }
            | Sql::Interval(ast::Interval { value: first, .. })
            | Sql::CompoundFieldAccess { root: first, .. } => first,
            _ => return None,
        };
    }
}

pub(super) fn unbracketed(mut expr: &Sql) -> &Sql {
    while let Sql::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// `integer, text`, for a message.
fn type_list<'t>(values: impl IntoIterator<Item = &'t Typed>) -> String {
    values.into_iter().map(|value| shown_type(value).to_string()).collect::<Vec<_>>().join(", ")
}

/// The type that PostgreSQL would name, whose small integer literals have 32 bits.
fn shown_type(value: &Typed) -> Type {
    match &value.sql_type {
        Type::BigInt if value.is_small => Type::Integer,
        Type::Array(item) if value.is_small && **item == Type::BigInt => Type::array(Type::Integer),
        _ => value.declared(),
    }
}
