//! Conventions that one value cannot show but a column often does: 03/04/2026 is in April if 25/04/2026 stands
//! below it. Where nothing settles a convention it stays unknown, and the values that depend on it are refused.

use arrow::datatypes::DataType;
use serde_json::{Value, json};

use super::wire::{base64, connect_timestamp, is_epoch};
use super::{Cell, Declared, Kind, Wire};
use crate::options::ReadOptions;
use crate::value::calendar::{MICROS_PER_DAY, civil_from_days};
use crate::value::number::parse_integer;
use crate::value::{Mark, Moment, NULL_MARKERS, Numeral, Unit};

/// The end of the year 9999, in milliseconds.
const LAST_MILLI: u64 = 253_402_300_800_000;
/// Counts that are a time between 1740 and 2200 in milliseconds, and within 85 days of 1970 in microseconds.
const LIKELY_MILLIS: u64 = 7_300_000_000_000;

/// Which words stand for NULL in a column that is not text. Each kind takes in those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NullWords {
    #[default]
    None,
    /// `NULL` and `\N`.
    Markers,
    /// Also `NA` and its like.
    All,
}

impl NullWords {
    pub(crate) fn of(word: &str) -> Self {
        if NULL_MARKERS.contains(&word) { Self::Markers } else { Self::All }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Style {
    pub mark: Mark,
    pub day_first: Option<bool>,
    pub unit: Option<Unit>,
    pub unit_given: bool,
    pub base64_decimals: Option<bool>,
    /// A decimal with more digits than the column holds does not fit, where a file of rows would have it rounded.
    pub unrounded: bool,
    /// The column's type was guessed from other input, so `007` does not fit a number.
    pub guessed: bool,
    pub base64_bytes: Option<bool>,
    pub null_words: NullWords,
}

impl Style {
    /// Options overrule whatever the data suggests.
    pub(crate) fn under(self, options: &ReadOptions, column: &str) -> Self {
        let unit = options.time_unit(column);
        Self {
            mark: options.decimal_separator.unwrap_or(self.mark),
            day_first: options.date_format.as_ref().map(|format| format.day_first).or(self.day_first),
            unit: unit.or(self.unit),
            unit_given: unit.is_some(),
            base64_decimals: options.base64_decimals.or(self.base64_decimals),
            base64_bytes: options.base64_bytes,
            ..self
        }
    }

    /// The one unit that the counts among some cells of a column show. Debezium's milliseconds look like microseconds
    /// near 1970, so only a whole input can show those.
    pub(crate) fn unit_shown(&self, cells: &[Cell], declarations: &[Declared], to: &DataType) -> Option<Unit> {
        let mut clues = Clues::default();
        cells.iter().for_each(|cell| _ = clues.note_count(cell, &declarations[cell.declared as usize].wire, to, self));
        clues.unit.filter(|unit| *unit != Unit::Millis || declarations[0].wire != Wire::Connect)
    }

    /// The unit of a time or timestamp in a Debezium log without a schema.
    pub(super) fn connect_unit(&self, count: i64) -> Option<Unit> {
        let size = count.unsigned_abs();
        if self.unit_given {
            return self.unit;
        }
        if count == 0 || connect_timestamp(count).unsigned_abs() >= i64::MAX as u64 {
            return Some(Unit::Micros);
        }
        match self.unit {
            // Between the likely range and the year 9999, which marks "no end", microseconds are as plausible.
            Some(Unit::Millis) if size > LIKELY_MILLIS * 10 && count < (LAST_MILLI - 32_000_000_000) as i64 => None,
            // The source's column may have been given more digits since.
            Some(Unit::Nanos) if Unit::of_recent(count) == Some(Unit::Micros) => None,
            unit => unit,
        }
    }

    pub(crate) fn to_json(self) -> Option<Value> {
        let mark = match self.mark {
            Mark::Plain => None,
            Mark::Point => Some("."),
            Mark::Comma => Some(","),
            Mark::Unknown => Some("?"),
        };
        let unit = self.unit.map(Unit::name);
        let mut json = json!({"mark": mark, "day_first": self.day_first, "unit": unit, "base64": self.base64_decimals});
        if self.null_words != NullWords::None {
            json["all_null_words"] = (self.null_words == NullWords::All).into();
        }
        json.as_object()?.values().any(|known| !known.is_null()).then_some(json)
    }

    pub(crate) fn from_json(json: &Value) -> Self {
        Self {
            mark: match json["mark"].as_str() {
                None => Mark::Plain,
                Some(".") => Mark::Point,
                Some(",") => Mark::Comma,
                Some(_) => Mark::Unknown,
            },
            day_first: json["day_first"].as_bool(),
            unit: json["unit"].as_str().and_then(Unit::named),
            base64_decimals: json["base64"].as_bool(),
            null_words: match json["all_null_words"].as_bool() {
                None => NullWords::None,
                Some(false) => NullWords::Markers,
                Some(true) => NullWords::All,
            },
            ..Self::default()
        }
    }
}

/// The unit that a count's size shows, if it shows one.
fn finest_unit(count: i64, to: &DataType) -> Option<Unit> {
    const DAY: u64 = MICROS_PER_DAY as u64;
    match (to, connect_timestamp(count).unsigned_abs()) {
        (_, size) if size >= i64::MAX as u64 => None,
        (DataType::Time64(_), size) if size > DAY => Some(Unit::Nanos),
        (DataType::Time64(_), size) => (size > DAY / 1000).then_some(Unit::Micros),
        (_, size) if size > LAST_MILLI * 1000 => Some(Unit::Nanos),
        // Nanoseconds from the 1960s or 1970s, unless it is a far date that stands for "no end" or "always".
        (_, size) if size > LIKELY_MILLIS * 1000 => {
            let (_, month, day) = civil_from_days(count.div_euclid(MICROS_PER_DAY));
            matches!((month, day), (1, 1) | (12, 31)).then_some(Unit::Micros)
        }
        (_, size) if size > LAST_MILLI => Some(Unit::Micros),
        (_, size) => (100_000_000_000..LIKELY_MILLIS).contains(&size).then_some(Unit::Millis),
    }
}

/// What the values of a column, or of a whole file, show of their conventions.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clues {
    /// Numbers that only read with a decimal point, and with a decimal comma.
    pub only_point: u64,
    pub only_comma: u64,
    /// Numbers such as 1.234, and such as 1,234.
    pub either_point: bool,
    pub either_comma: bool,
    /// Whether any number is not in plain notation.
    pub dressed: bool,
    day_first: bool,
    month_first: bool,
    unit: Option<Unit>,
    only_base64: bool,
    only_digits: bool,
}

impl Clues {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.only_point += other.only_point;
        self.only_comma += other.only_comma;
        self.either_point |= other.either_point;
        self.either_comma |= other.either_comma;
        self.dressed |= other.dressed;
        self.day_first |= other.day_first;
        self.month_first |= other.month_first;
        self.note_unit(other.unit);
        self.only_base64 |= other.only_base64;
        self.only_digits |= other.only_digits;
    }

    fn note_unit(&mut self, unit: Option<Unit>) {
        self.unit = self.unit.into_iter().chain(unit).max_by_key(|unit| *unit as u8);
    }

    /// Returns whether the cell is a count of some unit that nothing declares.
    pub(super) fn note_count(&mut self, cell: &Cell, wire: &Wire, to: &DataType, style: &Style) -> bool {
        let unit = match wire {
            Wire::Connect if cell.kind == Kind::Number && to.is_temporal() => {
                cell.raw.parse().ok().and_then(|count| finest_unit(count, to))
            }
            Wire::Plain if matches!(to, DataType::Timestamp(..)) && is_epoch(cell, style) => {
                parse_integer(cell.raw, true).ok().and_then(Unit::of_recent)
            }
            _ => return false,
        };
        self.note_unit(unit);
        true
    }

    pub(super) fn note_decimal_string(&mut self, text: &str) {
        let (is_base64, is_digits) = (base64(text).is_ok(), Numeral::parse(text).is_some());
        self.only_base64 |= is_base64 && !is_digits;
        self.only_digits |= is_digits && !is_base64;
    }

    /// Reads a date whose order of day and month is open, in whichever order it can be read.
    pub(super) fn note_order(&mut self, text: &str) -> Option<Moment> {
        let [day_first, month_first] = [true, false].map(|order| Moment::parse(text, None, Some(order)).ok());
        self.day_first |= month_first.is_none() && day_first.is_some();
        self.month_first |= day_first.is_none() && month_first.is_some();
        day_first.or(month_first)
    }

    pub(crate) fn has_both_orders(&self) -> bool {
        self.day_first && self.month_first
    }

    fn order(&self) -> Option<bool> {
        (self.day_first != self.month_first).then_some(self.day_first)
    }

    fn mark(&self, file: &Self, delimiter: Option<u8>) -> Mark {
        let doubtful = match delimiter {
            Some(b';') => self.either_point || self.either_comma,
            Some(b',') | None => file.only_comma > 0,
            Some(_) => self.either_comma,
        };
        match (self.only_point, self.only_comma) {
            (point, comma) if comma > point => Mark::Comma,
            (1.., _) if !self.dressed => Mark::Plain,
            (1.., _) => Mark::Point,
            _ if !self.dressed && !self.either_point => Mark::Plain,
            _ if file.only_comma > 0 && file.only_point == 0 && delimiter != Some(b',') => Mark::Comma,
            _ if doubtful && (file.only_point == 0 || file.only_comma > 0) => Mark::Unknown,
            _ if self.dressed => Mark::Point,
            _ => Mark::Plain,
        }
    }

    /// The column's own clues come first, then those of the file's other columns, then the delimiter.
    pub(crate) fn style(&self, file: &Self, delimiter: Option<u8>) -> Style {
        Style {
            mark: self.mark(file, delimiter),
            day_first: self.order().or(file.order()),
            unit: self.unit,
            base64_decimals: (self.only_digits || self.only_base64).then_some(!self.only_digits),
            ..Style::default()
        }
    }
}
