//! The text and JSON forms of any Arrow value. Whatever is written here loads back as the same value.

use std::fmt::{Debug, Write};
use std::ops::Range;

use arrow::array::{Array, AsArray, downcast_dictionary_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::calendar::{MICROS_PER_DAY, Unit, Zone, write_date, write_time, write_timestamp};
use super::interval::write_interval;
use crate::error::{Error, Result};

type Form<'a> = Box<dyn Fn(usize, &mut String) -> Result<()> + 'a>;

/// Writes the values of an array as text. Lists, structs and maps are written as JSON.
pub struct TextColumn<'a> {
    nulls: Option<NullBuffer>,
    form: Form<'a>,
    json: Json,
}

/// How the text form stands in JSON.
#[derive(Clone, Copy)]
enum Json {
    Bare,
    Quoted,
    /// Bare, but for NaN and the infinities.
    Float,
}

impl<'a> TextColumn<'a> {
    pub fn new(array: &'a dyn Array) -> Self {
        let form = form(array).unwrap_or_else(|error| {
            let message = error.to_string();
            Box::new(move |_, _| Err(Error::Data(message.clone())))
        });
        Self { nulls: array.logical_nulls(), form, json: json_form(array.data_type()) }
    }

    /// Appends a row's value; appends nothing and returns false if it is NULL.
    pub fn write(&self, row: usize, out: &mut String) -> Result<bool> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(false);
        }
        (self.form)(row, out).map(|()| true)
    }

    /// Appends a row's value as JSON.
    pub fn write_json(&self, row: usize, out: &mut String) -> Result<()> {
        let start = out.len();
        if !self.write(row, out)? {
            out.push_str("null");
            return Ok(());
        }
        let quote = match self.json {
            Json::Bare => false,
            Json::Quoted => true,
            Json::Float => out.ends_with(['N', 'y']),
        };
        if quote && out[start..].bytes().any(needs_escape) {
            let text = out.split_off(start);
            write_json_string(&text, out);
        } else if quote {
            out.insert(start, '"');
            out.push('"');
        }
        Ok(())
    }
}

/// Writes the rows of named columns as JSON objects.
pub(crate) struct JsonObjects<'a>(Vec<(String, TextColumn<'a>)>);

/// Each row as a JSON object.
pub fn json_rows(rows: &arrow::array::RecordBatch) -> Result<Vec<String>> {
    let objects = JsonObjects::new(rows.schema_ref().fields(), rows.columns());
    let object = |row| {
        let mut text = String::new();
        objects.write_without(row, &[], &mut text).map(|()| text)
    };
    (0..rows.num_rows()).map(object).collect()
}

impl<'a> JsonObjects<'a> {
    pub(crate) fn new(fields: &Fields, columns: &'a [arrow::array::ArrayRef]) -> Self {
        let members = fields.iter().zip(columns).map(|(field, column)| {
            let mut label = String::new();
            write_json_string(field.name(), &mut label);
            (label + ":", TextColumn::new(column))
        });
        Self(members.collect())
    }

    pub(crate) fn write(&self, row: usize, out: &mut String) -> Result<()> {
        self.write_without(row, &[], out)
    }

    /// `omitted` ascends.
    pub(crate) fn write_without(&self, row: usize, omitted: &[usize], out: &mut String) -> Result<()> {
        joined(0..self.0.len() - omitted.len(), ['{', '}'], out, |at, out| {
            let member = omitted.iter().fold(at, |member, &gap| member + usize::from(gap <= member));
            out.push_str(&self.0[member].0);
            self.0[member].1.write_json(row, out)
        })
    }
}

fn needs_escape(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

pub(crate) fn write_json_string(text: &str, out: &mut String) {
    let _ = write!(out, "{}", serde_json::Value::from(text));
}

fn json_form(of: &DataType) -> Json {
    match of {
        DataType::Dictionary(_, values) => json_form(values),
        DataType::Union(..) | DataType::RunEndEncoded(..) => Json::Quoted,
        _ if of.is_floating() => Json::Float,
        _ if of.is_numeric() || of.is_nested() || *of == DataType::Boolean => Json::Bare,
        _ => Json::Quoted,
    }
}

fn form<'a>(array: &'a dyn Array) -> Result<Form<'a>> {
    use DataType::*;
    Ok(match array.data_type() {
        Utf8 => strings(array.as_string::<i32>(), |a, row| a.value(row)),
        LargeUtf8 => strings(array.as_string::<i64>(), |a, row| a.value(row)),
        Utf8View => strings(array.as_string_view(), |a, row| a.value(row)),
        Binary => bytes(array.as_binary::<i32>(), |a, row| a.value(row)),
        LargeBinary => bytes(array.as_binary::<i64>(), |a, row| a.value(row)),
        BinaryView => bytes(array.as_binary_view(), |a, row| a.value(row)),
        FixedSizeBinary(_) => bytes(array.as_fixed_size_binary(), |a, row| a.value(row)),
        Float16 => each::<Float16Type>(array, |value, out| write_float(value.to_f32(), out)),
        Float32 => each::<Float32Type>(array, write_float),
        Float64 => each::<Float64Type>(array, write_float),
        Date32 => each::<Date32Type>(array, |days, out| write_date(days.into(), out)),
        Date64 => each::<Date64Type>(array, |millis, out| write_date(millis.div_euclid(MICROS_PER_DAY / 1000), out)),
        Time32(unit) | Time64(unit) => counts(array, *unit, write_time)?,
        Duration(unit) => counts(array, *unit, |count, unit, out| write_interval(0, 0, unit.nanos(count), out))?,
        Timestamp(unit, zone) => {
            let zone = zone.as_deref().map(Zone::named).transpose()?;
            counts(array, *unit, move |count, unit, out| write_timestamp(count, unit, zone, out))?
        }
        Interval(IntervalUnit::YearMonth) => {
            each::<IntervalYearMonthType>(array, |n, out| write_interval(n, 0, 0, out))
        }
        Interval(IntervalUnit::DayTime) => each::<IntervalDayTimeType>(array, |value, out| {
            write_interval(0, value.days, Unit::Millis.nanos(value.milliseconds.into()), out);
        }),
        Interval(IntervalUnit::MonthDayNano) => each::<IntervalMonthDayNanoType>(array, |value, out| {
            write_interval(value.months, value.days, value.nanoseconds.into(), out);
        }),
        Dictionary(..) => dictionary(array)?,
        _ => match nested(array) {
            Some(form) => form,
            None => {
                let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
                Box::new(move |row, out| Ok(formatter.value(row).write(out)?))
            }
        },
    })
}

fn nested<'a>(array: &'a dyn Array) -> Option<Form<'a>> {
    let between = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    Some(match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            list(lists.values(), move |row| between(lists.value_offsets(), row))
        }
        DataType::LargeList(_) => {
            let (lists, offsets) = (array.as_list::<i64>(), array.as_list::<i64>().value_offsets());
            list(lists.values(), |row| offsets[row] as usize..offsets[row + 1] as usize)
        }
        DataType::ListView(_) => {
            let lists = array.as_list_view::<i32>();
            list(lists.values(), |row| {
                lists.offsets()[row] as usize..(lists.offsets()[row] + lists.sizes()[row]) as usize
            })
        }
        DataType::LargeListView(_) => {
            let lists = array.as_list_view::<i64>();
            list(lists.values(), |row| {
                lists.offsets()[row] as usize..(lists.offsets()[row] + lists.sizes()[row]) as usize
            })
        }
        &DataType::FixedSizeList(_, size) => {
            list(array.as_fixed_size_list().values(), move |row| row * size as usize..(row + 1) * size as usize)
        }
        DataType::Struct(fields) => {
            let objects = JsonObjects::new(fields, array.as_struct().columns());
            Box::new(move |row, out| objects.write(row, out))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (keys, values) =
                (TextColumn { json: Json::Quoted, ..TextColumn::new(map.keys()) }, TextColumn::new(map.values()));
            Box::new(move |row, out| {
                joined(between(map.value_offsets(), row), ['{', '}'], out, |entry, out| {
                    keys.write_json(entry, out)?;
                    out.push(':');
                    values.write_json(entry, out)
                })
            })
        }
        _ => return None,
    })
}

fn dictionary<'a>(array: &'a dyn Array) -> Result<Form<'a>> {
    downcast_dictionary_array! {
        array => {
            let values = TextColumn::new(array.values());
            Ok(Box::new(move |row, out| values.write(array.keys().value(row).as_usize(), out).map(drop)))
        }
        other => Err(Error::Data(format!("values of type {other} cannot be written as text")))
    }
}

fn list<'a>(values: &'a dyn Array, range: impl Fn(usize) -> Range<usize> + 'a) -> Form<'a> {
    let values = TextColumn::new(values);
    Box::new(move |row, out| joined(range(row), ['[', ']'], out, |item, out| values.write_json(item, out)))
}

fn joined(
    items: Range<usize>,
    [open, close]: [char; 2],
    out: &mut String,
    write: impl Fn(usize, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for item in items.clone() {
        if item > items.start {
            out.push(',');
        }
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}

fn infallible<'a>(write: impl Fn(usize, &mut String) + 'a) -> Form<'a> {
    Box::new(move |row, out| {
        write(row, out);
        Ok(())
    })
}

fn strings<'a, A>(array: &'a A, get: fn(&'a A, usize) -> &'a str) -> Form<'a> {
    infallible(move |row, out| out.push_str(get(array, row)))
}

fn bytes<'a, A>(array: &'a A, get: fn(&'a A, usize) -> &'a [u8]) -> Form<'a> {
    infallible(move |row, out| out.push_str(&hex::encode(get(array, row))))
}

fn each<'a, T: ArrowPrimitiveType>(array: &'a dyn Array, write: impl Fn(T::Native, &mut String) + 'a) -> Form<'a> {
    let values = array.as_primitive::<T>().values();
    infallible(move |row, out| write(values[row], out))
}

fn counts<'a>(array: &dyn Array, unit: TimeUnit, write: impl Fn(i64, Unit, &mut String) + 'a) -> Result<Form<'a>> {
    let values = raw_counts(array)?.into_parts().1;
    Ok(infallible(move |row, out| write(values[row], Unit::of(unit), out)))
}

/// The numbers beneath times, timestamps or durations.
pub(crate) fn raw_counts(array: &dyn Array) -> Result<arrow::array::Int64Array> {
    let counts = match array.data_type() {
        DataType::Time32(_) => arrow::compute::cast(&arrow::compute::cast(array, &DataType::Int32)?, &DataType::Int64),
        _ => arrow::compute::cast(array, &DataType::Int64),
    };
    Ok(counts?.as_primitive::<Int64Type>().clone())
}

/// The shortest digits that read back as the same float.
fn write_float<T: Into<f64> + Copy + Debug>(value: T, out: &mut String) {
    let _ = match value.into() {
        f64::INFINITY => write!(out, "Infinity"),
        f64::NEG_INFINITY => write!(out, "-Infinity"),
        _ => write!(out, "{value:?}"),
    };
}
