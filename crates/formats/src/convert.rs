//! Strict conversion between Arrow types. Exact conversions use Arrow's kernels; all others go through the values'
//! text, so that they follow the same rules as a load and name the value that fails.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringArray, StructArray, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options, filter};
use arrow::datatypes::{DataType, FieldRef, Fields, TimeUnit, TimestampMicrosecondType};

use crate::column::{Builder, Cell, Declared, Kind, Mode, Rules, Style, Wire};
use crate::error::Misfit;
use crate::error::{Error, Result};
use crate::types::{column_type, is_decimal, type_name, widens};
use crate::value::text::{TextColumn, raw_counts};
use crate::value::{Unit, Zone};

/// SQL's assignment cast. Times without a zone are in `time_zone`.
pub fn convert(array: &ArrayRef, to: &DataType, time_zone: &str) -> Result<ArrayRef> {
    let rules = Rules { mode: Mode::Assign, zone: Zone::named(time_zone)?, date_format: None, null: None };
    Converter { rules, style: Style::default() }.convert(array, to)
}

/// Values in the text that a database writes for them, in UTC. Nothing is rounded.
pub fn parse_exactly<'a>(values: impl Iterator<Item = Option<&'a str>>, to: &DataType) -> Result<ArrayRef> {
    let rules = Rules { mode: Mode::Log, zone: Zone::default(), date_format: None, null: None };
    let kind = if to.is_numeric() { Kind::Number } else { Kind::Text };
    let cells: Vec<Cell> = values.map(|value| value.map_or(Cell::NULL, |text| Cell::new(kind, text))).collect();
    Converter { rules, style: Style::default() }.build(&cells, to, Wire::Plain)
}

pub(crate) struct Converter<'a> {
    pub rules: Rules<'a>,
    pub style: Style,
}

impl Converter<'_> {
    pub(crate) fn convert(&self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        match (array.data_type(), to) {
            (from, _) if from == to => Ok(array.clone()),
            (Null, _) => Ok(new_null_array(to, array.len())),
            (_, Utf8View | LargeUtf8 | BinaryView | LargeBinary) => cast(&self.convert(array, &column_type(to)?)?, to),
            (Dictionary(_, values), _) => self.convert(&cast(array, values)?, to),
            (RunEndEncoded(_, values), _) => self.convert(&cast(array, values.data_type())?, to),
            (Utf8View | LargeUtf8, Utf8) | (BinaryView | LargeBinary | FixedSizeBinary(_), Binary) => cast(array, to),
            (FixedSizeBinary(16), Utf8) => Ok(uuids(array)),
            (Binary | BinaryView | LargeBinary | FixedSizeBinary(_), Utf8) => self.through_text(array, to, Wire::Hex),
            (List(_), List(item)) => self.lists(array, item),
            (LargeList(from) | ListView(from) | LargeListView(from) | FixedSizeList(from, _), List(item)) => {
                self.lists(&cast(array, &List(from.clone()))?, item)
            }
            (Struct(_), Struct(fields)) => self.structs(array, fields),
            (Timestamp(unit, from), Timestamp(TimeUnit::Microsecond, zone))
                if from.is_some() == zone.is_some() || self.rules.zone.is_utc() =>
            {
                timestamps(array, Unit::of(*unit), to).or_else(|_| self.through_text(array, to, Wire::Exact))
            }
            (from, _) if self.is_direct(from, to) => {
                cast(array, to).or_else(|_| self.through_text(array, to, Wire::Exact))
            }
            _ => self.through_text(array, to, Wire::Exact),
        }
    }

    /// Whether Arrow's strict cast gives what parsing the text would.
    fn is_direct(&self, from: &DataType, to: &DataType) -> bool {
        let rescales = is_decimal(from) && is_decimal(to) && self.rules.mode != Mode::Log;
        let may_round = to.is_floating() && self.style.unrounded;
        widens(from, to) || from.is_integer() && to.is_numeric() && !may_round || rescales && !self.style.unrounded
    }

    fn through_text(&self, array: &ArrayRef, to: &DataType, wire: Wire) -> Result<ArrayRef> {
        let kind = if array.data_type().is_numeric() { Kind::Number } else { Kind::Text };
        let (column, mut text, mut spans) = (TextColumn::new(array), String::new(), Vec::with_capacity(array.len()));
        for row in 0..array.len() {
            let start = text.len();
            spans.push(column.write(row, &mut text)?.then_some(start..text.len()));
        }
        let cells: Vec<_> =
            spans.into_iter().map(|span| span.map_or(Cell::NULL, |span| Cell::new(kind, &text[span]))).collect();
        self.build(&cells, to, wire)
    }

    fn build(&self, cells: &[Cell], to: &DataType, wire: Wire) -> Result<ArrayRef> {
        let declarations = [Declared::untyped(wire)];
        let mut builder =
            Builder { rules: self.rules, style: self.style, declarations: &declarations, failures: Vec::new() };
        let built = builder.build(cells, to)?;
        builder
            .failures
            .into_iter()
            .next()
            .map_or(Ok(built), |failure| Err(Error::Value(failure.misfit, failure.reason)))
    }

    /// Converts only the items that the lists use: those of NULL lists and beyond a slice may be anything.
    fn lists(&self, array: &ArrayRef, item: &FieldRef) -> Result<ArrayRef> {
        let lists = array.as_list::<i32>();
        let mut used = vec![false; lists.values().len()];
        let lengths = lists.value_offsets().windows(2).enumerate().map(|(row, span)| {
            let span = if lists.is_valid(row) { span[0] as usize..span[1] as usize } else { 0..0 };
            used[span.clone()].fill(true);
            span.len()
        });
        let offsets = OffsetBuffer::from_lengths(lengths);
        let values = self.convert(&filter(lists.values(), &used.into())?, item.data_type())?;
        Ok(Arc::new(ListArray::try_new(item.clone(), offsets, values, lists.nulls().cloned())?))
    }

    /// Fields match by name, or by position if no name does.
    fn structs(&self, array: &ArrayRef, fields: &Fields) -> Result<ArrayRef> {
        let structs = array.as_struct();
        let find = |name: &str| {
            let exact = structs.fields().iter().position(|field| field.name() == name);
            exact.or_else(|| structs.fields().iter().position(|field| field.name().eq_ignore_ascii_case(name)))
        };
        let mut sources: Vec<_> = fields.iter().map(|field| find(field.name())).collect();
        if sources.iter().all(Option::is_none) && fields.len() == structs.num_columns() {
            sources = (0..fields.len()).map(Some).collect();
        }
        if let Some(extra) = (0..structs.num_columns()).find(|index| !sources.contains(&Some(*index))) {
            let to = type_name(&DataType::Struct(fields.clone()));
            return Err(Error::Data(format!("{to} has no field \"{}\"", structs.fields()[extra].name())));
        }
        let parts = fields.iter().zip(sources).map(|(field, source)| match source {
            Some(index) => self.convert(structs.column(index), field.data_type()),
            None => Ok(new_null_array(field.data_type(), structs.len())),
        });
        Ok(Arc::new(StructArray::try_new(fields.clone(), parts.collect::<Result<_>>()?, structs.nulls().cloned())?))
    }
}

pub(crate) fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn timestamps(array: &ArrayRef, unit: Unit, to: &DataType) -> Result<ArrayRef> {
    let counts = raw_counts(array)?;
    let micros = match unit {
        Unit::Micros => counts.reinterpret_cast::<TimestampMicrosecondType>(),
        _ => counts.try_unary(|count| match count {
            i64::MAX => Ok(count),
            // DuckDB writes `-infinity` as the negative of the largest value.
            _ if count <= -i64::MAX => Ok(i64::MIN),
            _ => unit
                .micros(count)
                .ok_or_else(|| Error::Value(Misfit::OutOfRange, format!("{count} is out of range for a timestamp"))),
        })?,
    };
    Ok(Arc::new(micros.with_data_type(to.clone())))
}

pub(crate) fn uuids(array: &ArrayRef) -> ArrayRef {
    let uuid = |bytes: &[u8]| [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-");
    Arc::new(array.as_fixed_size_binary().iter().map(|bytes| bytes.map(uuid)).collect::<StringArray>())
}
