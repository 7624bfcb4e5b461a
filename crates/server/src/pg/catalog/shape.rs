//! The names and kinds of a catalog query's columns. SQLite knows a kind only for a table's own column.

use sqlparser::ast::{
    BinaryOperator, DataType, Expr, FunctionArguments, Query, SelectItem, SetExpr, UnaryOperator, Value,
};

use super::functions::TRUTHS;
use super::translate::{arguments, last_part, type_word};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Boolean,
    Integer,
    Text,
    Json,
    Array,
}

impl Kind {
    pub fn declared(name: &str) -> Option<Self> {
        [("BOOL", Self::Boolean), ("INT", Self::Integer), ("TEXT", Self::Text), ("ARRAY", Self::Array)]
            .into_iter()
            .find(|(known, _)| *known == name)
            .map(|(_, kind)| kind)
    }

    pub fn of_type(data_type: &DataType) -> Option<Self> {
        match type_word(data_type).as_str() {
            word if word.ends_with("[]") || word.ends_with("vector") => Some(Self::Array),
            "bool" | "boolean" => Some(Self::Boolean),
            "int" | "integer" | "smallint" | "bigint" | "int2" | "int4" | "int8" | "oid" => Some(Self::Integer),
            "text" | "name" | "varchar" | "char" | "character varying" => Some(Self::Text),
            "json" | "jsonb" => Some(Self::Json),
            _ => None,
        }
    }
}

/// Empty if the query has a `*`.
pub fn columns(query: &Query) -> Vec<(String, Option<Kind>)> {
    let column = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(expr) => Some((name(expr), kind(expr, query))),
        SelectItem::ExprWithAlias { expr, alias } if alias.quote_style.is_none() => {
            Some((alias.value.to_lowercase(), kind(expr, query)))
        }
        SelectItem::ExprWithAlias { expr, alias } => Some((alias.value.clone(), kind(expr, query))),
        _ => None,
    };
    select(&query.body).and_then(|select| select.projection.iter().map(column).collect()).unwrap_or_default()
}

fn select(body: &SetExpr) -> Option<&sqlparser::ast::Select> {
    match body {
        SetExpr::Select(select) => Some(select),
        SetExpr::Query(query) => select(&query.body),
        SetExpr::SetOperation { left, .. } => select(left),
        _ => None,
    }
}

pub fn name(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => name.value.to_lowercase(),
        Expr::CompoundIdentifier(parts) => parts.last().map(|name| name.value.to_lowercase()).unwrap_or_default(),
        Expr::Function(function) => last_part(&function.name),
        Expr::Cast { expr, .. } | Expr::Nested(expr) => name(expr),
        _ => "?column?".into(),
    }
}

fn kind(expr: &Expr, within: &Query) -> Option<Kind> {
    use BinaryOperator::*;
    match expr {
        Expr::Value(value) => matches!(value.value, Value::Boolean(_)).then_some(Kind::Boolean),
        Expr::Nested(inner) => kind(inner, within),
        Expr::Cast { data_type, .. } => Kind::of_type(data_type),
        Expr::Array(_) => Some(Kind::Array),
        Expr::Subquery(query) => columns(query).first()?.1,
        Expr::Case { conditions, else_result, .. } => {
            conditions.iter().map(|when| &when.result).chain(else_result.as_deref()).find_map(|it| kind(it, within))
        }
        Expr::BinaryOp { op, .. } => {
            matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or | PGRegexMatch | PGRegexNotMatch)
                .then_some(Kind::Boolean)
        }
        Expr::UnaryOp { op: UnaryOperator::Not, .. }
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::Exists { .. }
        | Expr::AnyOp { .. }
        | Expr::AllOp { .. }
        | Expr::InList { .. }
        | Expr::InSubquery { .. }
        | Expr::Like { .. }
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..) => Some(Kind::Boolean),
        Expr::Function(function) => match last_part(&function.name).as_str() {
            "array_agg" | "array" | "current_schemas" => Some(Kind::Array),
            "json_build_object" => Some(Kind::Json),
            "count" => Some(Kind::Integer),
            "bool_and" | "bool_or" | "pg_table_is_visible" | "pg_is_in_recovery" => Some(Kind::Boolean),
            "coalesce" | "min" | "max" if !matches!(function.args, FunctionArguments::None) => {
                arguments(function).into_iter().find_map(|it| kind(it, within))
            }
            other => TRUTHS.contains(&other).then_some(Kind::Boolean),
        },
        Expr::CompoundIdentifier(parts) => {
            let [table, column] = &parts[..] else { return None };
            let from = select(&within.body)?
                .from
                .iter()
                .flat_map(|from| [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation)));
            let mut derived = from.filter_map(|factor| match factor {
                sqlparser::ast::TableFactor::Derived { subquery, alias: Some(alias), .. }
                    if alias.name.value == table.value =>
                {
                    Some(subquery)
                }
                _ => None,
            });
            columns(derived.next()?).into_iter().find(|(name, _)| *name == column.value)?.1
        }
        _ => None,
    }
}
