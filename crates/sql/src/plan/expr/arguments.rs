//! The name and the arguments of a call.

use datafusion::sql::sqlparser::ast::{
    self, Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName,
};
use evenkeel_error::{Code, Error, Result};

use super::unbracketed;
use crate::parser::{fold, place_of};
use crate::plan::unsupported::refusal;
use crate::plan::{Binder, Typed};
use crate::{MARK, Name};

#[derive(Clone, Default)]
pub(in crate::plan) struct Arguments {
    pub values: Vec<Typed>,
    /// Those of the last values, which were given as `name => value`.
    pub names: Vec<String>,
}

impl Arguments {
    /// The values at their parameters' places, up to the last one given. `None` if they do not fit.
    pub fn arranged(&self, parameters: &[&str]) -> Option<Vec<Option<Typed>>> {
        let (by_place, by_name) = self.values.split_at(self.values.len() - self.names.len());
        let mut places: Vec<_> = by_place.iter().cloned().map(Some).collect();
        for (name, value) in self.names.iter().zip(by_name) {
            let place = parameters.iter().position(|parameter| parameter.eq_ignore_ascii_case(name))?;
            places.resize(places.len().max(place + 1), None);
            if places[place].replace(value.clone()).is_some() {
                return None;
            }
        }
        Some(places)
    }
}

/// The name without the schema of the built-in functions.
pub(in crate::plan) fn function_name(written: &ObjectName) -> Result<Name> {
    let parts: Vec<_> = written.0.iter().filter_map(|part| part.as_ident()).map(fold).collect();
    match parts.as_slice() {
        [name] => Ok(Name::bare(name)),
        [schema, name] if schema == "pg_catalog" => Ok(Name::bare(name)),
        [schema, name] | [_, schema, name] => Ok(Name { schema: Some(schema.clone()), name: name.clone() }),
        _ => Err(Code::UndefinedFunction.error(format!("function {written} does not exist"))),
    }
}

pub(in crate::plan) fn argument_list(call: &ast::Function) -> &[FunctionArg] {
    match &call.args {
        FunctionArguments::List(list) => &list.args,
        FunctionArguments::None | FunctionArguments::Subquery(_) => &[],
    }
}

pub(in crate::plan) fn plain_argument(argument: &FunctionArg) -> Result<&Sql> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        other => Err(Error::invalid(format!("arguments go by their place, so {other} cannot stand here"))),
    }
}

/// The arguments, if `expr` is the call by which the parser stands for the syntax of this name.
pub(in crate::plan) fn marked_call<'t>(expr: &'t Sql, name: &str) -> Option<Vec<&'t Sql>> {
    let Sql::Function(call) = expr else { return None };
    let written = call.name.0.first()?.as_ident()?.value.strip_prefix(MARK)?;
    (written == name).then(|| argument_list(call).iter().filter_map(|it| plain_argument(it).ok()).collect())
}

pub(in crate::plan) fn parts(argument: &FunctionArg) -> Result<(Option<&Ident>, &FunctionArgExpr)> {
    match argument {
        FunctionArg::Unnamed(value) => Ok((None, value)),
        FunctionArg::Named { name, arg, .. } | FunctionArg::ExprNamed { name: Sql::Identifier(name), arg, .. } => {
            Ok((Some(name), arg))
        }
        FunctionArg::ExprNamed { .. } => Err(refusal(format!("the argument {argument}"))),
    }
}

impl Binder<'_> {
    pub(in crate::plan) fn arguments(&mut self, written: &[FunctionArg]) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for argument in written {
            let (name, value) = parts(argument)?;
            match name {
                Some(name) if arguments.names.contains(&fold(name)) => {
                    return Err(Code::Syntax.error(format!("{} is given twice", fold(name))).at(place_of(name)));
                }
                Some(name) => arguments.names.push(fold(name)),
                None if arguments.names.is_empty() => {}
                None => return Err(Code::Syntax.error("after an argument with a name, each one needs a name")),
            }
            match value {
                FunctionArgExpr::Expr(expr) => arguments.values.extend(self.argument(expr)?),
                FunctionArgExpr::QualifiedWildcard(table) => arguments.values.push(self.whole_row(table)?),
                _ => return Err(Code::Syntax.error("only count takes * for an argument")),
            }
        }
        Ok(arguments)
    }

    fn argument(&mut self, expr: &Sql) -> Result<Vec<Typed>> {
        match marked_call(expr, "variadic").and_then(|mut array| array.pop()).map(unbracketed) {
            None => self.expressions([expr]),
            Some(Sql::Array(array)) if !array.elem.is_empty() => self.expressions(&array.elem),
            Some(_) => Err(refusal("VARIADIC before anything but ARRAY[...]")),
        }
    }
}
