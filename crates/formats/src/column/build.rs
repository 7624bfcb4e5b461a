//! Builds an array of a given type from cells, one tight loop for each type.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, NullBufferBuilder, PrimitiveArray, StringBuilder};
use arrow::datatypes::*;

use super::{Cell, Declared, Kind, NullWords, Style, Wire};
use crate::error::Misfit;
use crate::error::{Cause, Error, Result, quoted};
use crate::types::{INTERVAL, TIME, type_name};
use crate::value::calendar::MICROS_PER_DAY;
use crate::value::interval::parse_interval;
use crate::value::moment::parse_time;
use crate::value::number::{OUT_OF_RANGE, parse_float, parse_integer};
use crate::value::{DateFormat, INVALID, Mark, Moment, Numeral, Zone, is_any, null_word, parse_bool};

const CODE: Cause = "an earlier load took the column for numbers, which would drop its leading zeros; \
                     change it with ALTER COLUMN ... TYPE TEXT";
const BEYOND_DOUBLE: Cause = "it would be rounded; change the column with ALTER COLUMN ... TYPE DECIMAL";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// SQL's assignment: numbers round, and a date takes the day of a timestamp.
    Assign,
    /// A file of rows: decimals round to the column's scale, as in PostgreSQL's `COPY`.
    Rows,
    /// A change log: nothing rounds.
    Log,
}

#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    pub mode: Mode,
    pub zone: Zone,
    pub date_format: Option<&'a DateFormat>,
    pub null: Option<&'a str>,
}

/// A cell that does not fit; it is NULL in the array.
pub(crate) struct Failure {
    pub misfit: Misfit,
    pub row: usize,
    pub reason: String,
}

pub(crate) struct Builder<'a> {
    pub rules: Rules<'a>,
    pub style: Style,
    pub declarations: &'a [Declared],
    pub failures: Vec<Failure>,
}

impl Builder<'_> {
    pub(crate) fn build(&mut self, cells: &[Cell], to: &DataType) -> Result<ArrayRef> {
        // Each field of a struct has a unit of its own.
        let known = self.style.unit;
        if known.is_none() && matches!(to, DataType::Timestamp(..) | DataType::Time64(_)) {
            self.style.unit = self.style.unit_shown(cells, self.declarations, to);
        }
        let built = self.values(cells, to);
        self.style.unit = known;
        built
    }

    fn values(&mut self, cells: &[Cell], to: &DataType) -> Result<ArrayRef> {
        let Rules { mode, zone, date_format, .. } = self.rules;
        let (day_first, rounds) = (self.style.day_first, mode != Mode::Log && !self.style.unrounded);
        let moment = |text: &str| Moment::parse(text, date_format, day_first);
        Ok(match to {
            DataType::Utf8 => self.text(cells),
            DataType::Binary => self.binary(cells),
            DataType::Boolean => {
                let mut parse = |(row, cell)| self.parse(row, cell, to, |text| parse_bool(text).ok_or(INVALID));
                Arc::new(cells.iter().enumerate().map(&mut parse).collect::<BooleanArray>())
            }
            DataType::Int8 => self.integers::<Int8Type>(cells, to),
            DataType::Int16 => self.integers::<Int16Type>(cells, to),
            DataType::Int32 => self.integers::<Int32Type>(cells, to),
            DataType::Int64 => self.integers::<Int64Type>(cells, to),
            DataType::UInt8 => self.integers::<UInt8Type>(cells, to),
            DataType::UInt16 => self.integers::<UInt16Type>(cells, to),
            DataType::UInt32 => self.integers::<UInt32Type>(cells, to),
            // Debezium sends the upper half of this type's range as negative numbers.
            DataType::UInt64 if self.declarations[0].wire == Wire::Connect => {
                let wrapped = |text: &str| text.parse::<i64>().map(i64::cast_unsigned);
                self.numbers::<UInt64Type>(cells, to, |text| wrapped(text).or_else(|_| parse_integer(text, false)))
            }
            DataType::UInt64 => self.integers::<UInt64Type>(cells, to),
            DataType::Float32 => self.numbers::<Float32Type>(cells, to, parse_float),
            DataType::Float64 if self.style.unrounded => self.numbers::<Float64Type>(cells, to, parse_unrounded),
            DataType::Float64 => self.numbers::<Float64Type>(cells, to, parse_float),
            &DataType::Decimal128(precision, scale) => {
                let parse = decimal_parser(precision, scale, rounds);
                self.numbers::<Decimal128Type>(cells, to, |text| parse(text).map(i256::as_i128))
            }
            &DataType::Decimal256(precision, scale) => {
                self.numbers::<Decimal256Type>(cells, to, decimal_parser(precision, scale, rounds))
            }
            DataType::Date32 => {
                self.primitives::<Date32Type>(cells, to, |text, _| moment(text)?.date(zone, mode == Mode::Assign))
            }
            &TIME => self.primitives::<Time64MicrosecondType>(cells, to, |text, _| {
                parse_time(text).or_else(|cause| match moment(text) {
                    Ok(moment @ Moment::Finite { time: Some(_), .. }) if mode == Mode::Assign => {
                        Ok(moment.wall_clock(zone)?.rem_euclid(MICROS_PER_DAY))
                    }
                    _ => Err(cause),
                })
            }),
            DataType::Timestamp(TimeUnit::Microsecond, None) => {
                self.primitives::<TimestampMicrosecondType>(cells, to, |text, _| moment(text)?.wall_clock(zone))
            }
            DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => {
                self.primitives::<TimestampMicrosecondType>(cells, to, |text, _| moment(text)?.instant(zone))
            }
            &INTERVAL => self.primitives::<IntervalMonthDayNanoType>(cells, to, |text, _| parse_interval(text)),
            DataType::List(item) => self.lists(cells, to, item)?,
            DataType::Struct(fields) => self.structs(cells, to, fields)?,
            _ => return Err(Error::Data(format!("{to} is not a column type"))),
        })
    }

    #[inline]
    pub(super) fn decode<'c>(&mut self, row: usize, cell: &Cell<'c>, to: &DataType) -> Option<Cow<'c, str>> {
        if !cell.has_value() {
            return None;
        }
        let decoded = self.declarations[cell.declared as usize].wire.decode(cell, to, &self.style);
        decoded.unwrap_or_else(|cause| self.fail(row, cell, to, cause))
    }

    #[inline]
    fn parse<T>(
        &mut self,
        row: usize,
        cell: &Cell,
        to: &DataType,
        parse: impl Fn(&str) -> Result<T, Cause>,
    ) -> Option<T> {
        let text = self.decode(row, cell, to)?;
        if cell.kind == Kind::Number {
            return parse(&text).map_or_else(|cause| self.fail(row, cell, to, cause), Some);
        }
        let text = text.trim();
        if self.is_null_field(cell, text) {
            return None;
        }
        if self.style.guessed && is_zero_padded(text) && to.is_numeric() {
            return self.fail(row, cell, to, CODE);
        }
        parse(text).map_or_else(|cause| self.fail(row, cell, to, cause), Some)
    }

    /// Outside text columns, quotes around a field do not keep it from being NULL.
    pub(super) fn is_null_field(&self, cell: &Cell, text: &str) -> bool {
        matches!(cell.kind, Kind::Field | Kind::Protected) && (text.is_empty() || self.rules.null == Some(text))
    }

    #[cold]
    pub(super) fn fail<T>(&mut self, row: usize, cell: &Cell, to: &DataType, cause: Cause) -> Option<T> {
        let text = cell.text();
        let word = null_word(text.trim()).filter(|_| cell.is_field());
        if word.is_some_and(|word| NullWords::of(word) <= self.style.null_words) {
            return None;
        }
        let means_null = cell.is_field() && is_any(text.trim(), &["null", "\\N", "NA", "N/A", "#N/A", "none", "-"]);
        let cause = if means_null { "if it stands for NULL, say so with the option null" } else { cause };
        let colon = if cause.is_empty() { "" } else { ": " };
        let reason = format!("{} is not a valid {}{colon}{cause}", quoted(&text), type_name(to));
        let misfit = if cause == OUT_OF_RANGE { Misfit::OutOfRange } else { Misfit::Malformed };
        self.failures.push(Failure { misfit, row, reason });
        None
    }

    fn primitives<T: ArrowPrimitiveType>(
        &mut self,
        cells: &[Cell],
        to: &DataType,
        parse: impl Fn(&str, Kind) -> Result<T::Native, Cause>,
    ) -> ArrayRef {
        let mut nulls = NullBufferBuilder::new(cells.len());
        let values = cells.iter().enumerate().map(|(row, cell)| {
            let value = self.parse(row, cell, to, |text| parse(text, cell.kind));
            nulls.append(value.is_some());
            value.unwrap_or_default()
        });
        let values: Vec<T::Native> = values.collect();
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(to.clone()))
    }

    fn numbers<T: ArrowPrimitiveType>(
        &mut self,
        cells: &[Cell],
        to: &DataType,
        parse: impl Fn(&str) -> Result<T::Native, Cause>,
    ) -> ArrayRef {
        let mark = self.style.mark;
        self.primitives::<T>(cells, to, |text, kind| {
            if kind == Kind::Number { Mark::Plain } else { mark }.read(text, &parse)
        })
    }

    fn integers<T: ArrowPrimitiveType<Native: FromStr + TryFrom<i128>>>(
        &mut self,
        cells: &[Cell],
        to: &DataType,
    ) -> ArrayRef {
        let round = self.rules.mode == Mode::Assign && cells.iter().any(|cell| cell.kind == Kind::Number);
        self.numbers::<T>(cells, to, |text| parse_integer(text, round))
    }

    fn text(&mut self, cells: &[Cell]) -> ArrayRef {
        let mut values = StringBuilder::with_capacity(cells.len(), cells.iter().map(|cell| cell.raw.len()).sum());
        for (row, cell) in cells.iter().enumerate() {
            values.append_option(self.decode(row, cell, &DataType::Utf8));
        }
        Arc::new(values.finish())
    }
}

#[inline]
pub(super) fn is_zero_padded(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// A whole number is most likely an id, which its neighbour must not stand in for.
fn parse_unrounded(text: &str) -> Result<f64, Cause> {
    let value: f64 = parse_float(text)?;
    let is_rounded = value.abs() > 9e15 && text.parse::<i128>().is_ok_and(|whole| whole != value as i128);
    if is_rounded { Err(BEYOND_DOUBLE) } else { Ok(value) }
}

fn decimal_parser(precision: u8, scale: i8, round: bool) -> impl Fn(&str) -> Result<i256, Cause> {
    let limit = i256::from_i128(10).wrapping_pow(precision.into());
    move |text| {
        let value = Numeral::parse(text).ok_or(INVALID)?.scaled(scale, round)?;
        if value.wrapping_abs() < limit { Ok(value) } else { Err(OUT_OF_RANGE) }
    }
}
