//! Functions in `FROM`.

use datafusion::sql::sqlparser::ast::{
    Expr as Sql, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableAlias, TableFactor,
};
use evenkeel_error::{Code, Error, Place, Result};
use evenkeel_functions::{Kind, Type};

use super::files::READ_FILES;
use super::{Source, events};
use crate::parser::{fold, place_of};
use crate::plan::expr::{Arguments, argument_list, function_name, plain_argument};
use crate::plan::level::Clause;
use crate::plan::scope::Attribute;
use crate::plan::unsupported::refusal;
use crate::plan::{Binder, SqlReturns, Typed, steps};
use crate::types::sql_type;
use crate::{MARK, Name};

/// A call in `FROM`, in any of its spellings.
pub(super) struct Call<'t> {
    pub name: ObjectName,
    pub arguments: Vec<FunctionArg>,
    pub has_ordinality: bool,
    pub alias: Option<&'t TableAlias>,
}

impl<'t> Call<'t> {
    pub fn of(factor: &'t TableFactor) -> Option<Self> {
        let (name, arguments, has_ordinality, alias) = match factor {
            TableFactor::Table { name, args: Some(args), with_ordinality, alias, .. } => {
                (name.clone(), args.args.clone(), with_ordinality, alias)
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. } => {
                (name.clone(), args.clone(), with_ordinality, alias)
            }
            TableFactor::UNNEST { array_exprs, with_ordinality, alias, .. } => {
                let arrays = array_exprs.iter().map(|array| FunctionArg::Unnamed(FunctionArgExpr::Expr(array.clone())));
                (vec![Ident::new("unnest")].into(), arrays.collect(), with_ordinality, alias)
            }
            _ => return None,
        };
        Some(Self { name, arguments, has_ordinality: *has_ordinality, alias: alias.as_ref() })
    }

    pub fn place(&self) -> Option<Place> {
        place_of(self.name.0.first()?.as_ident()?)
    }

    /// The calls that advance together: those of `ROWS FROM`, or one `unnest` for each array.
    fn members(&self) -> Result<Vec<(Name, &[FunctionArg])>> {
        let name = function_name(&self.name)?;
        if name.name == "unnest" && !self.arguments.is_empty() {
            return Ok(self.arguments.chunks(1).map(|array| (name.clone(), array)).collect());
        }
        if name.name.strip_prefix(MARK) != Some("rows_from") {
            return Ok(vec![(name, &self.arguments)]);
        }
        let member = |argument| match plain_argument(argument)? {
            Sql::Function(call) => Ok((function_name(&call.name)?, argument_list(call))),
            other => Err(Code::Syntax.error(format!("ROWS FROM takes calls of functions, not {other}"))),
        };
        self.arguments.iter().map(member).collect()
    }

    /// The record that `AS r(a int, b text)` declares.
    fn declared_row(&self) -> Result<Option<Type>> {
        let columns = self.alias.iter().flat_map(|alias| &alias.columns);
        let typed = columns.filter_map(|column| Some((fold(&column.name), column.data_type.as_ref()?)));
        let fields = typed.map(|(name, written)| Ok((name, sql_type(written)?))).collect::<Result<Vec<_>>>()?;
        Ok((!fields.is_empty()).then(|| Type::Record(fields.into())))
    }
}

impl Binder<'_> {
    pub(super) fn function_in_from(&mut self, call: &Call) -> Result<Source> {
        if let Some(function) = events::function(&call.name) {
            return self.event_function(function, call);
        }
        if function_name(&call.name)? == Name::bare(READ_FILES)
            && self.planner.relations.functions(&Name::bare(READ_FILES))?.is_empty()
        {
            return self.read_files(call).map_err(|error| error.at(call.place()));
        }
        let clause = Clause { allows_sets: true, ..Clause::plain("a function in FROM") };
        let planned = self.nested(|binder| binder.in_clause(clause, |binder| binder.function_rows(call)));
        planned.map_err(|error| error.at(call.place()))?.0.aliased(call.alias)
    }

    fn function_rows(&mut self, call: &Call) -> Result<Source> {
        let members = call.members()?;
        let label = members.first().map(|(name, _)| name.name.clone()).unwrap_or_default();
        let scalar_name = call.alias.filter(|_| members.len() == 1).map(|alias| fold(&alias.name));
        let mut items = Vec::new();
        let mut is_scalar = members.len() == 1 && !call.has_ordinality;
        for (name, written) in &members {
            let arguments = self.arguments(written)?;
            let column_name = scalar_name.as_deref().unwrap_or(&name.name);
            if is_scalar && let Some(source) = self.planned_whole(name, &arguments, column_name)? {
                return Ok(source);
            }
            let sets_before = self.level.sets.len();
            let value = self.member(name, arguments, call.declared_row()?)?;
            if members.len() > 1 && self.level.sets.is_empty() && sets_before == 0 {
                return Err(refusal("ROWS FROM with a function that gives one value"));
            }
            // The default dialect keeps the structs of an array whole.
            if matches!(value.sql_type, Type::Record(_)) && (name.name != "unnest" || self.is_postgres()) {
                is_scalar = false;
                items.extend(self.fields(value)?);
            } else {
                let has_own_name = name.name.starts_with("json") && name.name.contains("_array_elements");
                items.push(Attribute::new(if has_own_name { "value" } else { column_name }, self.settled(value)?));
            }
        }
        let sets = std::mem::take(&mut self.level.sets);
        let (plan, numbers) = self.opened(steps::one_row(), sets, call.has_ordinality || self.survey.collects)?;
        if call.has_ordinality {
            if numbers.len() > 1 {
                return Err(refusal("WITH ORDINALITY after a function of another one's rows"));
            }
            items.push(Attribute::new("ordinality", numbers.first().cloned().unwrap_or(Typed::literal(1_i64))));
        }
        let order = numbers.into_iter().map(|number| number.expr.sort(true, false)).collect();
        let rows = self.selected(plan, items, order)?;
        let mut source = self.derived(rows, &label)?;
        source.scope.ranges[0].is_scalar = is_scalar;
        Ok(source)
    }

    /// A call that has a better plan than an array of its rows.
    fn planned_whole(&mut self, name: &Name, arguments: &Arguments, column_name: &str) -> Result<Option<Source>> {
        if let Some(series) = self.constant_series(name, arguments, column_name)? {
            return Ok(Some(series));
        }
        if name.schema.is_none() && self.is_built_in(&name.name) {
            return Ok(None);
        }
        let call = self.sql_function(name, arguments)?;
        let Some(call) = call.filter(|call| !matches!(call.function.returns, SqlReturns::Value(_))) else {
            return Ok(None);
        };
        let mut rows = self.inlined_rows(&call)?;
        let is_scalar = matches!(call.function.returns, SqlReturns::Set(_));
        if is_scalar {
            rows.columns[0].name = column_name.to_owned();
        }
        let mut source = self.derived(rows, &name.name)?;
        source.scope.ranges[0].is_scalar = is_scalar;
        Ok(Some(source))
    }

    /// One row's value of a call.
    fn member(&mut self, name: &Name, arguments: Arguments, declared: Option<Type>) -> Result<Typed> {
        if name.schema.is_some() || !self.is_built_in(&name.name) {
            return self.named_function(name, arguments);
        }
        let name = name.name.as_str();
        let values = self.by_place(name, arguments)?;
        let kind = if name.ends_with("_to_recordset") { Kind::Set } else { Kind::Scalar };
        if let Some(row) = declared.filter(|_| name.contains("_to_record")) {
            let mut resolved =
                self.resolve(name, kind, &values)?.ok_or_else(|| Error::invalid(format!("{name} takes JSON")))?;
            resolved.result = if kind == Kind::Set { Type::array(row) } else { row };
            let value = self.call_resolved(resolved, values)?;
            return if kind == Kind::Set { self.rows_from(name, value) } else { Ok(value) };
        }
        if let Some(value) = self.on_catalog_types(name, &values)? {
            return Ok(value);
        }
        match self.set_function(name, &values)? {
            Some(array) => self.rows_from(name, array),
            None if name == "range" => self.function(name, values).and_then(|array| self.rows_from(name, array)),
            None => self.function(name, values),
        }
    }
}
