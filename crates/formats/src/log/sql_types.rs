//! Column types as PostgreSQL and MySQL spell them. A type without a counterpart is kept as text.

use arrow::datatypes::DataType::{self, *};

use crate::column::{Declared, Wire};
use crate::types::{INTERVAL, TIME, TIMESTAMP, decimal, list_of, timestamptz};

/// The words of a type, and what stands in its parentheses.
fn split(spelling: &str) -> (String, &str) {
    match spelling.split_once('(').and_then(|(name, rest)| Some((name, rest.rsplit_once(')')?))) {
        Some((name, (arguments, rest))) => (format!("{name} {}", rest.trim()).trim().to_ascii_lowercase(), arguments),
        None => (spelling.trim().to_ascii_lowercase(), ""),
    }
}

fn numeric(arguments: &str) -> Declared {
    let mut numbers = arguments.split(',').map(|number| number.trim().parse::<u32>().ok());
    let size = numbers.next().flatten().zip(numbers.next().unwrap_or(Some(0)));
    Declared {
        data_type: size.and_then(|(precision, scale)| decimal(precision.saturating_sub(scale), scale)),
        wire: Wire::Exact,
    }
}

/// `None` for a numeric of unlimited size.
pub fn postgresql_type(spelling: &str) -> Option<DataType> {
    postgresql(spelling).data_type
}

pub fn mysql_type(spelling: &str) -> Option<DataType> {
    mysql(spelling).data_type
}

pub(super) fn postgresql(spelling: &str) -> Declared {
    if let Some(item) = spelling.strip_suffix("[]").or_else(|| spelling.strip_prefix('_')) {
        return Declared::new(list_of(postgresql_scalar(item).data_type.unwrap_or(Utf8)), Wire::Plain);
    }
    postgresql_scalar(spelling)
}

fn postgresql_scalar(spelling: &str) -> Declared {
    let (name, arguments) = split(spelling);
    let data_type = match name.as_str() {
        "boolean" | "bool" => Boolean,
        "smallint" | "int2" => Int16,
        "integer" | "int" | "int4" => Int32,
        "bigint" | "int8" | "oid" => Int64,
        "real" | "float4" => Float32,
        "double precision" | "float8" => Float64,
        "numeric" | "decimal" => return numeric(arguments),
        "bytea" => Binary,
        "date" => Date32,
        "time" | "time without time zone" => TIME,
        "timestamp" | "timestamp without time zone" => TIMESTAMP,
        "timestamptz" | "timestamp with time zone" => timestamptz(),
        _ if name.split(' ').next() == Some("interval") => INTERVAL,
        _ => Utf8,
    };
    Declared::new(data_type, Wire::Plain)
}

/// As Canal sends them.
pub(super) fn mysql(spelling: &str) -> Declared {
    let (name, arguments) = split(spelling);
    let integer = |signed: DataType, unsigned: DataType| if name.contains("unsigned") { unsigned } else { signed };
    let data_type = match name.split(' ').next().unwrap_or_default() {
        "bool" | "boolean" => Boolean,
        "tinyint" => integer(Int8, Int16),
        "smallint" => integer(Int16, Int32),
        "mediumint" | "year" => Int32,
        "int" | "integer" => integer(Int32, Int64),
        "bigint" => integer(Int64, UInt64),
        "serial" | "bit" => UInt64,
        "float" if arguments.parse().is_ok_and(|bits: u32| bits > 24) => Float64,
        "float" => Float32,
        "double" | "real" => Float64,
        "decimal" | "numeric" | "fixed" | "dec" => return numeric(arguments),
        "date" => Date32,
        "time" => TIME,
        "datetime" | "timestamp" => TIMESTAMP,
        "enum" => return Declared::new(Utf8, Wire::Enum(labels(arguments))),
        "set" => return Declared::new(Utf8, Wire::Set(labels(arguments))),
        name if ["blob", "binary", "geometry", "point", "linestring", "polygon", "collection"]
            .iter()
            .any(|end| name.ends_with(end)) =>
        {
            return Declared::new(Binary, Wire::Latin1);
        }
        _ => Utf8,
    };
    Declared::new(data_type, Wire::MySql)
}

/// The strings of `'a','b''s'`.
fn labels(list: &str) -> Vec<String> {
    let (mut labels, mut label, mut chars) = (Vec::new(), None::<String>, list.chars().peekable());
    while let Some(c) = chars.next() {
        match &mut label {
            None => label = (c == '\'').then(String::new),
            Some(text) if c != '\'' || chars.next_if_eq(&'\'').is_some() => text.push(c),
            Some(_) => labels.extend(label.take()),
        }
    }
    labels
}
