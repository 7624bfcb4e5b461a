//! From text to a [`Statement`].
//!
//! `sqlparser` reads queries, expressions and types, with the additions of [`grammar`]. The statements around them
//! are read here, so a clause that would have no effect is a syntax error instead of being dropped.

mod assertions;
mod commands;
mod cursor;
mod definitions;
mod doris;
mod erase;
mod grammar;
mod grants;
mod indexes;
mod limits;
mod qualifiers;
mod routines;
mod sessions;
mod settings;
mod tables;
mod writes;

use datafusion::sql::sqlparser::ast::{self, Ident};
pub use limits::check_columns;

use super::write::Literals;
use super::{MARK, Name, Query, Statement};
use cursor::Cursor;
use evenkeel_error::{Error, Place, Result};

/// Reads one statement, with or without its semicolon.
pub fn parse(text: &str) -> Result<Statement> {
    limits::check_length(text, limits::MAX_LITERAL_INSERT_BYTES)?;
    match literal_insert(text) {
        Some(statement) => Ok(statement),
        None => parse_all(text, Cursor::statement),
    }
}

/// Reads a query, such as the stored text of a view.
pub fn parse_query(text: &str) -> Result<Query> {
    parse_all(text, Cursor::query)
}

/// Reads a name as SQL would: `Sales.Orders` is `orders` in the schema `sales`.
pub fn parse_name(text: &str) -> Result<Name> {
    parse_all(text, Cursor::name)
}

/// Reads a constraint as it stands after the columns of a table.
pub fn parse_constraint(text: &str) -> Result<crate::ConstraintRule> {
    parse_all(text, |cursor| cursor.constraint_rule(None)?.ok_or_else(|| cursor.expected("a constraint")))
}

pub fn parse_type(text: &str) -> Result<crate::Type> {
    let written = parse_all(text, |cursor| Ok(cursor.parser.parse_data_type()?))?;
    crate::types::catalog_type(&written).map_or_else(|| crate::types::sql_type(&written), Ok)
}

pub(super) fn parse_expression(text: &str) -> Result<ast::Expr> {
    parse_all(text, Cursor::expression)
}

fn parse_all<'a, T>(text: &'a str, read: impl FnOnce(&mut Cursor<'a>) -> Result<T>) -> Result<T> {
    let mut cursor = Cursor::new(text)?;
    let parsed = read(&mut cursor).map_err(|error| error.at(cursor.place()))?;
    cursor.finish()?;
    Ok(parsed)
}

/// Reads `INSERT ... VALUES` of plain literals without making tokens of its rows. All else, mistakes included, is
/// left to the full parser.
fn literal_insert(text: &str) -> Option<Statement> {
    let (rows, literals) = Literals::find(text)?;
    let outline = format!("{} (NULL) {}", &text[..rows.start], &text[rows.end..]);
    let Ok(Statement::Write(mut write)) = parse_all(&outline, Cursor::statement) else { return None };
    write.replace_values(literals).then_some(Statement::Write(write))
}

/// The name that an identifier stands for.
pub(super) fn fold(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

pub(super) fn place_of(ident: &Ident) -> Option<Place> {
    Place::known(ident.span.start.line, ident.span.start.column)
}

/// Takes a table's name apart into the name proper and the index of its qualifier.
pub(super) fn split_name(parts: &[&Ident]) -> Result<(Name, Option<usize>)> {
    let qualifier = parts.last().and_then(|last| last.value.strip_prefix(MARK)?.parse().ok());
    let name = match &parts[..parts.len() - usize::from(qualifier.is_some())] {
        [name] => Name::bare(fold(name)),
        // A catalog has one database, and clients call it by any name.
        [schema, name] | [_, schema, name] => Name { schema: Some(fold(schema)), name: fold(name) },
        _ => {
            let place = parts.first().and_then(|first| place_of(first));
            return Err(Error::invalid("a name has at most three parts: database.schema.table").at(place));
        }
    };
    Ok((name, qualifier))
}
