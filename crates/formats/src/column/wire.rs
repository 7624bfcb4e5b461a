//! How sources encode values. Every encoding decodes to the value's ordinary text, which one set of parsers reads.

use std::borrow::Cow;

use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};

use super::{Cell, Kind, Style};
use crate::error::Cause;
use crate::json::Tape;
use crate::types::is_decimal;
use crate::value::calendar::{write_date, write_time, write_timestamp};
use crate::value::interval::write_interval;
use crate::value::number::{OUT_OF_RANGE, big_integer, parse_integer, with_point};
use crate::value::{INVALID, Numeral, Unit, Zone};

const UNKNOWN_UNIT: Cause = "the input does not say what unit it counts; set time_unit to 's', 'ms', 'us' or 'ns'";
const OTHER_UNIT: Cause = "its size suggests another unit than the column's other values have; set time_unit";
const UNKNOWN_ENCODING: Cause =
    "the log does not say how it writes decimals; set decimal_encoding to 'base64' or 'string'";
/// PostgreSQL's largest scale.
const MAX_SCALE: i32 = 16_383;
/// Enough for PostgreSQL's longest numeric.
const MAX_DECIMAL_BYTES: usize = 1 << 16;

/// What a source says about a column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Declared {
    pub data_type: Option<DataType>,
    pub wire: Wire,
}

impl Declared {
    pub(crate) fn new(data_type: DataType, wire: Wire) -> Self {
        Self { data_type: Some(data_type), wire }
    }

    pub(crate) fn untyped(wire: Wire) -> Self {
        Self { data_type: None, wire }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wire {
    Plain,
    /// Kafka Connect's JSON without its schema: the column's type has to tell the encoding.
    Connect,
    /// MySQL's text forms, with its zero dates. Binary is in base64.
    MySql,
    /// A decimal of unlimited size.
    Exact,
    Days,
    Time(Unit),
    Timestamp(Unit),
    Duration(Unit),
    /// ISO 8601 with a `Z` that means nothing.
    Zulu,
    Hex,
    Base64,
    /// Bytes as the characters U+0000 to U+00FF.
    Latin1,
    /// The unscaled value in base64, with this scale.
    Decimal(i32),
    /// `{"scale": 2, "value": "base64"}`
    VariableDecimal,
    /// So many bits, little-endian, in base64.
    Bits(usize),
    /// A number from 1 that picks a label.
    Enum(Vec<String>),
    /// A mask that picks labels.
    Set(Vec<String>),
    /// The declaration of the items.
    List(u32),
    Struct(Vec<(String, u32)>),
}

type Decoded<'a> = Result<Option<Cow<'a, str>>, Cause>;

impl Wire {
    /// The ordinary text of a cell that has a value, for a column of type `to`; `None` if it stands for NULL.
    #[inline]
    pub(crate) fn decode<'a>(&self, cell: &Cell<'a>, to: &DataType, style: &Style) -> Decoded<'a> {
        match self {
            Self::Plain | Self::Connect
                if matches!(cell.kind, Kind::Number | Kind::Text | Kind::Field)
                    && matches!(to, DataType::Utf8 | DataType::Int64 | DataType::Int32 | DataType::Float64) =>
            {
                Ok(Some(cell.raw.into()))
            }
            _ => self.decode_any(cell, to, style),
        }
    }

    fn decode_any<'a>(&self, cell: &Cell<'a>, to: &DataType, style: &Style) -> Decoded<'a> {
        let text = cell.text();
        let count = || parse_integer::<i64>(&text, false);
        let is_number = cell.kind == Kind::Number;
        let decoded = match self {
            Self::Connect => return connect(cell, to, style)?.decode_any(cell, to, style),
            Self::MySql if to.is_temporal() && text.starts_with("0000-00-00") => return Ok(None),
            Self::MySql if *to == DataType::Binary => return Self::Base64.decode_any(cell, to, style),
            Self::Plain if matches!(to, DataType::Timestamp(..)) && is_epoch(cell, style) => epoch(&text, to, style)?,
            Self::Days if is_number => written(|out| count().map(|days| write_date(connect_days(days), out)))?,
            Self::Time(unit) if is_number => written(|out| count().map(|count| write_time(count, *unit, out)))?,
            Self::Timestamp(unit) if is_number => {
                written(|out| count().map(|count| write_timestamp(connect_timestamp(count), *unit, None, out)))?
            }
            Self::Duration(unit) if is_number => {
                written(|out| count().map(|n| write_interval(0, 0, unit.nanos(n), out)))?
            }
            Self::Zulu => text.trim_end_matches('Z').to_owned(),
            Self::Hex => bytes(&hex::decode(text.strip_prefix("\\x").unwrap_or(&text)).map_err(|_| INVALID)?, to)?,
            Self::Base64 => bytes(&base64(&text)?, to)?,
            Self::Latin1 => {
                bytes(&text.chars().map(u8::try_from).collect::<Result<Vec<_>, _>>().map_err(|_| INVALID)?, to)?
            }
            Self::Decimal(scale) if cell.is_string() => decimal(&text, *scale)?,
            Self::VariableDecimal if cell.kind == Kind::Object => variable_decimal(cell.raw)?,
            Self::Bits(length) if cell.is_string() => bits(&base64(&text)?, *length, to)?,
            Self::Enum(labels) if *to == DataType::Utf8 => match text.parse::<usize>() {
                Ok(0) => String::new(),
                Ok(index) if index <= labels.len() => labels[index - 1].clone(),
                _ => return Ok(Some(text)),
            },
            Self::Set(labels) if *to == DataType::Utf8 => match text.parse::<u64>() {
                Ok(mask) => {
                    let chosen = labels.iter().zip(0..64).filter(|(_, bit)| mask >> bit & 1 == 1);
                    chosen.map(|(label, _)| label.as_str()).collect::<Vec<_>>().join(",")
                }
                Err(_) => return Ok(Some(text)),
            },
            _ => return Ok(Some(text)),
        };
        Ok(Some(decoded.into()))
    }
}

/// The encoding that Debezium uses for a source column of this type.
fn connect(cell: &Cell, to: &DataType, style: &Style) -> Result<Wire, Cause> {
    use DataType::*;
    Ok(match (cell.kind, to) {
        (Kind::Number, Date32) => Wire::Days,
        (Kind::Number, Time64(_) | Timestamp(..)) => {
            let unit = style.connect_unit(parse_integer(cell.raw, false)?).ok_or(UNKNOWN_UNIT)?;
            if matches!(to, Time64(_)) { Wire::Time(unit) } else { Wire::Timestamp(unit) }
        }
        (Kind::Number, Interval(_)) => Wire::Duration(Unit::Micros),
        (Kind::Object, _) if (to.is_numeric() || *to == Null) && variable_decimal(cell.raw).is_ok() => {
            Wire::VariableDecimal
        }
        (Kind::Text | Kind::Escaped, Decimal128(_, scale) | Decimal256(_, scale)) => match style.base64_decimals {
            Some(true) => Wire::Decimal((*scale).into()),
            None if base64(&cell.text()).is_ok() => return Err(UNKNOWN_ENCODING),
            _ => Wire::Exact,
        },
        _ if is_decimal(to) => Wire::Exact,
        _ => Wire::Plain,
    })
}

/// PostgreSQL's infinite dates overflow on their way through Debezium, differently in a snapshot and in the stream.
fn connect_days(days: i64) -> i64 {
    match days {
        -2_147_472_692 | -622_191_234 | -622_191_233 => i32::MAX.into(),
        -2_147_472_691 | -625_821_272 => i32::MIN.into(),
        _ => days,
    }
}

/// The JDBC driver's markers for infinity, which Debezium passes on whatever the unit.
pub(super) fn connect_timestamp(count: i64) -> i64 {
    match count {
        9_223_372_036_825_200_000.. => i64::MAX,
        ..=-9_223_372_036_832_400_000 => i64::MIN,
        _ => count,
    }
}

/// Eight digits in a file are more likely YYYYMMDD.
pub(super) fn is_epoch(cell: &Cell, style: &Style) -> bool {
    let long = style.unit_given || cell.raw.len() != 8;
    cell.kind == Kind::Number || long && Numeral::parse(cell.raw).is_some()
}

fn epoch(text: &str, to: &DataType, style: &Style) -> Result<String, Cause> {
    let own = parse_integer(text, true).ok().and_then(Unit::of_recent);
    if !style.unit_given && own.zip(style.unit).is_some_and(|(own, column)| own != column) {
        return Err(OTHER_UNIT);
    }
    let micros = epoch_micros(text, style.unit)?;
    let zone = matches!(to, DataType::Timestamp(_, Some(_))).then(Zone::default);
    let mut text = String::new();
    write_timestamp(micros, Unit::Micros, zone, &mut text);
    Ok(text)
}

/// A count since the epoch, perhaps with a fraction. Without a unit, its size has to tell.
pub(crate) fn epoch_micros(text: &str, unit: Option<Unit>) -> Result<i64, Cause> {
    let count = parse_integer(text, true)?;
    let unit = unit.or_else(|| Unit::of_recent(count)).or((count == 0).then_some(Unit::Seconds)).ok_or(UNKNOWN_UNIT)?;
    let micros = Numeral::parse(text).ok_or(INVALID)?.scaled(6 - 3 * unit as i8, true)?;
    micros.to_i128().and_then(|micros| micros.try_into().ok()).ok_or(OUT_OF_RANGE)
}

fn written(write: impl FnOnce(&mut String) -> Result<(), Cause>) -> Result<String, Cause> {
    let mut text = String::with_capacity(32);
    write(&mut text).map(|()| text)
}

pub(super) fn base64(text: &str) -> Result<Vec<u8>, Cause> {
    BASE64_STANDARD.decode(text).or_else(|_| BASE64_URL_SAFE.decode(text)).map_err(|_| "it is not base64")
}

fn bytes(bytes: &[u8], to: &DataType) -> Result<String, Cause> {
    match to {
        DataType::Utf8 => String::from_utf8(bytes.to_vec()).map_err(|_| "its bytes are not UTF-8"),
        _ => Ok(format!("\\x{}", hex::encode(bytes))),
    }
}

fn decimal(text: &str, scale: i32) -> Result<String, Cause> {
    let bytes = base64(text)?;
    if bytes.is_empty() || bytes.len() > MAX_DECIMAL_BYTES || !(-MAX_SCALE..=MAX_SCALE).contains(&scale) {
        return Err(OUT_OF_RANGE);
    }
    Ok(with_point(&big_integer(&bytes), scale))
}

fn variable_decimal(object: &str) -> Result<String, Cause> {
    let mut tape = Tape::default();
    let json = tape.parse(object).map_err(|_| INVALID)?;
    let scale = json.cell("scale").word().parse().map_err(|_| INVALID)?;
    if json.children().count() != 2 {
        return Err(INVALID);
    }
    decimal(&json.cell("value").text(), scale)
}

/// A string of ones and zeros, or the number or the bytes that it spells.
fn bits(little_endian: &[u8], length: usize, to: &DataType) -> Result<String, Cause> {
    let big_endian: Vec<u8> = [0].iter().chain(little_endian.iter().rev()).copied().collect();
    if *to == DataType::Binary {
        return bytes(&big_endian[1..], to);
    }
    if to.is_numeric() {
        return Ok(big_integer(&big_endian));
    }
    let digits: String = big_endian.iter().map(|byte| format!("{byte:08b}")).collect();
    // A varying bit string declares its greatest length, which may be two billion.
    let length = if length <= 4096 { length } else { 1 };
    Ok(format!("{:0>length$}", digits.trim_start_matches('0')))
}
