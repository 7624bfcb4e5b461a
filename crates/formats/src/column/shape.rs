//! Inference: a summary of all the values of a column, and the type that holds every one of them unchanged.

use arrow::datatypes::DataType;

use super::build::is_zero_padded;
use super::{Cell, Clues, Declared, Kind, NullWords, Rules, Style, Wire};
use crate::error::quoted;
use crate::types::{INTERVAL, TIME, TIMESTAMP, common, decimal, digits, integer_range, is_decimal, timestamptz};
use crate::value::moment::{UNKNOWN_ORDER, parse_time};
use crate::value::number::to_plain;
use crate::value::{Mark, Moment, Numeral, is_any, null_word, parse_infinity};

const BOOLEAN: u16 = 1;
/// "No" alone may be Norway.
const NO: u16 = 1 << 1;
const NUMBER: u16 = 1 << 2;
const NAN: u16 = 1 << 3;
const INFINITY: u16 = 1 << 4;
const DATE: u16 = 1 << 5;
const WALL_CLOCK: u16 = 1 << 6;
const INSTANT: u16 = 1 << 7;
const TIME_OF_DAY: u16 = 1 << 8;
const TEXT: u16 = 1 << 9;

/// With more values of text in one block, a column is text by nature, and the rest need no look.
const FEW_TEXTS: u64 = 20;

/// Room left before the point of an inferred decimal, for larger values in later loads.
const ROOMY_INTEGER_DIGITS: u32 = 20;

/// The size of a column's numbers under one decimal mark.
#[derive(Clone, Copy, Default)]
struct Extent {
    integer_digits: u32,
    scale: u32,
    /// With trailing zeros.
    written_scale: u32,
    min: i128,
    max: i128,
    fractional: bool,
    beyond_double: bool,
    unreadable: bool,
}

impl Extent {
    fn of(text: Option<&str>) -> Self {
        let Some((text, number)) = text.and_then(|text| Some((text, Numeral::parse(text)?))) else {
            return Self { unreadable: true, ..Self::default() };
        };
        let (integer_digits, scale) = number.size();
        let whole = number.scaled(0, true).ok().and_then(|value| value.to_i128()).unwrap_or(i128::MAX);
        Self {
            integer_digits,
            scale,
            written_scale: if number.exponent.is_none() { number.fraction.len() as u32 } else { scale },
            min: whole,
            max: whole,
            fractional: !number.fraction.is_empty() || number.exponent.is_some(),
            beyond_double: !number.survives_as_double(text) || number.exponent.is_none() && integer_digits > 15,
            unreadable: false,
        }
    }

    fn of_integer(value: i64) -> Self {
        let integer_digits = value.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1);
        Self {
            integer_digits,
            min: value.into(),
            max: value.into(),
            beyond_double: integer_digits > 15,
            ..Self::default()
        }
    }

    fn merge(&mut self, other: &Self) {
        self.integer_digits = self.integer_digits.max(other.integer_digits);
        self.scale = self.scale.max(other.scale);
        self.written_scale = self.written_scale.max(other.written_scale);
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.fractional |= other.fractional;
        self.beyond_double |= other.beyond_double;
        self.unreadable |= other.unreadable;
    }

    fn fits(&self, integer: &DataType) -> bool {
        integer_range(integer).is_some_and(|(min, max)| min <= self.min && self.max <= max)
    }

    fn decimal(&self) -> Option<DataType> {
        let scale = if self.integer_digits + self.written_scale <= 38 { self.written_scale } else { self.scale };
        let limit: u32 = if self.integer_digits + scale <= 38 { 38 } else { 76 };
        let room = if scale == 0 { 38 } else { ROOMY_INTEGER_DIGITS.min(limit.saturating_sub(scale)) };
        decimal(self.integer_digits.max(room), scale)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Shape {
    pub clues: Clues,
    /// The common type of all that the source declared.
    declared: Option<DataType>,
    /// The source says that the numbers are decimals.
    exact: bool,
    kinds: u16,
    with_point: Extent,
    with_comma: Extent,
    /// How many values are not text, and how many are.
    typed: u64,
    texts: u64,
    /// The first value of text, unless the column is text by nature.
    odd_text: Option<String>,
    is_plain_text: bool,
    /// The most doubtful of the words for NULL that it has.
    pub null_word: Option<&'static str>,
}

impl Shape {
    /// Surveys cells for a column of type `to`, which is `Null` if the type is yet to be chosen.
    pub(crate) fn of(cells: &[Cell], declarations: &[Declared], to: &DataType, style: &Style, rules: &Rules) -> Self {
        let mut shape = Self::default();
        if *to == DataType::Utf8 {
            return shape;
        }
        let mut last = None;
        for cell in cells.iter().filter(|cell| cell.kind != Kind::Absent) {
            let declared = &declarations[cell.declared as usize];
            if last.replace(cell.declared) != Some(cell.declared) {
                shape.declare(declared.data_type.as_ref());
                shape.exact |= declared.data_type.is_none()
                    && matches!(declared.wire, Wire::Exact | Wire::VariableDecimal | Wire::Decimal(_));
            }
            if cell.has_value() && (!shape.is_plain_text || *to != DataType::Null) {
                shape.observe(cell, declared, to, style, rules);
            }
        }
        shape
    }

    fn declare(&mut self, declared: Option<&DataType>) {
        self.declared = match (self.declared.take(), declared) {
            (Some(a), Some(b)) if a == TIME && *b == INTERVAL || a == INTERVAL && *b == TIME => Some(INTERVAL),
            (Some(a), Some(b)) if a == DataType::Date32 && *b == TIMESTAMP => Some(TIMESTAMP),
            (Some(a), Some(DataType::Date32)) if a == TIMESTAMP => Some(TIMESTAMP),
            (Some(a), Some(b)) => Some(common(&a, b).unwrap_or(DataType::Utf8)),
            (a, b) => a.or(b.cloned()),
        };
    }

    fn observe(&mut self, cell: &Cell, declared: &Declared, to: &DataType, style: &Style, rules: &Rules) {
        if *to == DataType::Null && declared.data_type.as_ref().is_some_and(|declared| *declared != TIME) {
            return;
        }
        if self.clues.note_count(cell, &declared.wire, to, style) {
            return;
        }
        if declared.wire == Wire::Connect && cell.is_string() && is_decimal(to) {
            self.clues.note_decimal_string(&cell.text());
        }
        let Ok(Some(text)) = declared.wire.decode(cell, to, style) else { return };
        let decoded_number = cell.kind == Kind::Object && !text.starts_with('{');
        self.exact |= decoded_number;
        let text = text.trim();
        if cell.is_field() && (text.is_empty() || rules.null == Some(text)) {
            return;
        }
        if cell.is_field() && rules.null.is_none() && text.len() <= 4 && null_word(text).is_some() {
            return self.note_null_word(null_word(text));
        }
        let kind = match (&declared.data_type, to) {
            // MySQL's TIME also holds durations.
            (Some(TIME), DataType::Null) if parse_time(text).is_err() => return self.declare(Some(&INTERVAL)),
            (Some(_), DataType::Null) => return,
            _ if to.is_temporal() => self.observe_moment(text, rules),
            _ if cell.is_field() && to.is_numeric() => self.observe_dressed(text, to.is_integer()),
            _ if to.is_numeric() || self.exact || cell.kind == Kind::Number => self.observe_number(text),
            (_, DataType::Null) if cell.is_field() => self.observe_field(text, rules),
            (_, DataType::Null) if cell.kind == Kind::Bool => BOOLEAN,
            (_, DataType::Null) if cell.is_string() => observe_string(text),
            _ => TEXT,
        };
        self.kinds |= kind;
        if kind != TEXT {
            self.typed += 1;
            return;
        }
        self.texts += 1;
        self.is_plain_text |= self.texts > FEW_TEXTS || is_zero_padded(text);
        self.odd_text.get_or_insert_with(|| text.chars().take(200).collect());
    }

    fn note_null_word(&mut self, word: Option<&'static str>) {
        self.null_word = word.into_iter().chain(self.null_word).max_by_key(|word| NullWords::of(word));
    }

    /// Why a new column is text although most of its values are not, if it is.
    pub(crate) fn reason_for_text(&self) -> Option<String> {
        if self.is_plain_text || self.declared.is_some() || self.typed < self.texts.max(1) || self.kinds & !TEXT == NO {
            return None;
        }
        Some(match &self.odd_text {
            Some(text) if self.texts == 1 => format!("one value, {}, is text", quoted(text)),
            Some(text) => format!("{} values, such as {}, are text", self.texts, quoted(text)),
            None if self.clues.has_both_orders() => "its dates have the day first and the month first".to_owned(),
            None if self.typed > 1 => "no other type holds all its values".to_owned(),
            None => return None,
        })
    }

    fn observe_number(&mut self, text: &str) -> u16 {
        let extent = text.parse().map_or_else(|_| Extent::of(Some(text)), Extent::of_integer);
        if extent.unreadable {
            return special_number(text);
        }
        self.with_point.merge(&extent);
        self.with_comma.merge(&extent);
        NUMBER
    }

    /// A number from a file, which may have a decimal comma or thousands separators.
    fn observe_dressed(&mut self, text: &str, whole: bool) -> u16 {
        let plain = Numeral::parse(text);
        if plain.is_some() && !text.contains('.') {
            return self.observe_number(text);
        }
        let point = if plain.is_some() { Some(text.to_owned()) } else { to_plain(text, '.') };
        let comma = to_plain(text, ',');
        let is_whole = |text: &str| !text.contains('.');
        let ends_in_zeros = text.ends_with("000");
        match (&point, &comma) {
            (None, None) => return special_number(text),
            (Some(point), Some(comma)) if point == comma => {}
            // In a column of integers, 1,234 is not a fraction.
            (Some(point), Some(_)) if whole && !ends_in_zeros && is_whole(point) => self.clues.only_point += 1,
            (Some(_), Some(_)) if text.contains('.') => self.clues.either_point = true,
            (Some(_), Some(_)) => self.clues.either_comma = true,
            (Some(_), None) => self.clues.only_point += 1,
            (None, Some(_)) => self.clues.only_comma += 1,
        }
        self.clues.dressed |= plain.is_none();
        self.with_point.merge(&Extent::of(point.as_deref()));
        self.with_comma.merge(&Extent::of(comma.as_deref()));
        NUMBER
    }

    fn observe_moment(&mut self, text: &str, rules: &Rules) -> u16 {
        match Moment::parse(text, rules.date_format, rules.date_format.map(|format| format.day_first)) {
            Err(UNKNOWN_ORDER) => self.clues.note_order(text).map_or(TEXT, moment_kind),
            parsed => parsed.map_or(TEXT, moment_kind),
        }
    }

    fn observe_field(&mut self, text: &str, rules: &Rules) -> u16 {
        if rules.date_format.and_then(|format| format.parse(text)).is_some() {
            return self.observe_moment(text, rules);
        }
        if let Some(moment) = Moment::parse_iso(text) {
            return moment_kind(moment);
        }
        let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
        // Zero-padded codes, telephone numbers and IP addresses only look like numbers.
        let is_code = matches!(unsigned, [b'0', b'0'..=b'9', ..] | [b'+', ..])
            || !text.contains(',') && text.bytes().filter(|&byte| byte == b'.').count() == 3;
        match if is_code { TEXT } else { self.observe_dressed(text, false) } {
            TEXT if is_any(text, &["true", "false", "yes"]) => BOOLEAN,
            TEXT if text.eq_ignore_ascii_case("no") => NO,
            TEXT if text.len() > 5 && parse_time(text).is_ok() => TIME_OF_DAY,
            TEXT if (8..=64).contains(&text.len()) && Numeral::parse(text).is_none() => {
                self.observe_moment(text, rules)
            }
            kind => kind,
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.clues.merge(&other.clues);
        self.declare(other.declared.as_ref());
        self.exact |= other.exact;
        self.kinds |= other.kinds;
        self.with_point.merge(&other.with_point);
        self.with_comma.merge(&other.with_comma);
        self.typed += other.typed;
        self.texts += other.texts;
        self.is_plain_text |= other.is_plain_text;
        self.odd_text = self.odd_text.take().or_else(|| other.odd_text.clone());
        self.note_null_word(other.null_word);
    }

    /// The clues of a column of text say nothing about the other columns.
    pub(crate) fn is_text(&self) -> bool {
        self.kinds & TEXT != 0
    }

    fn extent(&self, style: &Style) -> Extent {
        if style.mark == Mark::Comma { self.with_comma } else { self.with_point }
    }

    /// The type for a new column, unless nothing but NULL was seen.
    pub(crate) fn infer(&self, style: &Style) -> Option<DataType> {
        let seen = self.infer_from_values(style);
        match (&self.declared, seen) {
            (Some(declared), Some(seen)) => Some(common(declared, &seen).unwrap_or(DataType::Utf8)),
            (declared, seen) => declared.clone().or(seen),
        }
    }

    fn infer_from_values(&self, style: &Style) -> Option<DataType> {
        let only = |needed: u16, allowed: u16| self.kinds & needed != 0 && self.kinds & !(needed | allowed) == 0;
        let extent = self.extent(style);
        let whole = self.kinds == NUMBER && !extent.fractional;
        Some(match self.kinds {
            0 | NUMBER if self.exact => extent.decimal().unwrap_or(DataType::Utf8),
            0 => return self.null_word.map(|_| DataType::Utf8),
            _ if extent.unreadable || self.exact || self.clues.has_both_orders() => DataType::Utf8,
            _ if whole && extent.fits(&DataType::Int64) => DataType::Int64,
            _ if whole && extent.integer_digits > 38 => DataType::Utf8,
            _ if only(NUMBER, NAN | INFINITY) && !extent.beyond_double => DataType::Float64,
            NUMBER => extent.decimal().unwrap_or(DataType::Utf8),
            _ if only(BOOLEAN, NO) => DataType::Boolean,
            _ if only(DATE, INFINITY) => DataType::Date32,
            _ if only(WALL_CLOCK, DATE | INFINITY) => TIMESTAMP,
            _ if only(INSTANT, WALL_CLOCK | DATE | INFINITY) => timestamptz(),
            TIME_OF_DAY => TIME,
            _ => DataType::Utf8,
        })
    }

    /// The type that an existing column needs for the source's schema and its numbers.
    pub(crate) fn widen(&self, current: &DataType, style: &Style, inferred: bool) -> DataType {
        let current = self.declared.as_ref().and_then(|declared| widened(current, declared)).unwrap_or(current.clone());
        let extent = self.extent(style);
        let whole = extent.scale == 0 || !(self.exact || inferred);
        let needed = match digits(&current) {
            Some(_) if current.is_integer() && whole && extent.fits(&current) => None,
            Some(_) if current.is_integer() && whole => {
                let wider = [DataType::Int32, DataType::Int64].into_iter().find(|wider| extent.fits(wider));
                wider.or_else(|| Extent { scale: 0, written_scale: 0, ..extent }.decimal())
            }
            Some(_) => decimal(extent.integer_digits, extent.scale),
            None => None,
        };
        needed.and_then(|needed| common(&current, &needed)).unwrap_or(current)
    }
}

/// The type that a column takes on when its source declares another, if that is a change.
pub(crate) fn widened(current: &DataType, declared: &DataType) -> Option<DataType> {
    // Someone who chose a decimal for a source's integers has not been overtaken by the source.
    let chosen = is_decimal(current) && declared.is_integer() || current.is_floating() && !declared.is_floating();
    common(current, declared).filter(|wider| wider != current && !chosen)
}

fn special_number(text: &str) -> u16 {
    match parse_infinity(text) {
        Some(_) => INFINITY,
        None if text.eq_ignore_ascii_case("nan") => NAN,
        None => TEXT,
    }
}

/// A JSON string is text, unless it is a date or a timestamp in ISO 8601, or one of the floats that JSON lacks.
fn observe_string(text: &str) -> u16 {
    Moment::parse_iso(text).map_or_else(|| special_number(text), moment_kind)
}

fn moment_kind(moment: Moment) -> u16 {
    match moment {
        Moment::Infinite { .. } => INFINITY,
        Moment::Finite { offset: Some(_), .. } => INSTANT,
        Moment::Finite { time: Some(_), .. } => WALL_CLOCK,
        Moment::Finite { .. } => DATE,
    }
}
