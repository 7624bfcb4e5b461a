//! Calendar arithmetic over the whole range of a column, which is wider than `chrono`'s, and ISO 8601 output.

use std::fmt::Write;

use arrow::array::timezone::Tz;
use arrow::datatypes::TimeUnit;
use chrono::{DateTime, LocalResult, Offset, TimeZone};

use crate::error::{Error, Result};

pub(crate) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(crate) const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// What a count of time since the epoch, or since midnight, counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    pub(crate) const ALL: [Self; 4] = [Self::Seconds, Self::Millis, Self::Micros, Self::Nanos];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|unit| name.eq_ignore_ascii_case(unit.name()))
    }

    pub(crate) fn name(self) -> &'static str {
        ["s", "ms", "us", "ns"][self as usize]
    }

    pub(crate) fn of(unit: TimeUnit) -> Self {
        match unit {
            TimeUnit::Second => Self::Seconds,
            TimeUnit::Millisecond => Self::Millis,
            TimeUnit::Microsecond => Self::Micros,
            TimeUnit::Nanosecond => Self::Nanos,
        }
    }

    pub(crate) fn per_second(self) -> i64 {
        1000_i64.pow(self as u32)
    }

    pub(crate) fn nanos(self, count: i64) -> i128 {
        i128::from(count) * i128::from(1_000_000_000 / self.per_second())
    }

    pub(crate) fn micros(self, count: i64) -> Option<i64> {
        match self {
            Self::Nanos => Some(count.div_euclid(1000)),
            _ => count.checked_mul(MICROS_PER_SECOND / self.per_second()),
        }
    }

    /// The one unit in which this count is a time between 1973 and 2200.
    pub(crate) fn of_recent(count: i64) -> Option<Self> {
        Self::ALL.into_iter().find(|unit| (100_000_000..7_300_000_000).contains(&(count / unit.per_second())))
    }
}

/// A time zone; `None` is UTC.
#[derive(Clone, Copy, Default)]
pub(crate) struct Zone(Option<Tz>);

impl Zone {
    pub(crate) fn named(name: &str) -> Result<Self> {
        if super::is_any(name, &["+00:00", "UTC", "Z", "Etc/UTC", "GMT"]) {
            return Ok(Self(None));
        }
        let unknown = || Error::bad_option("time_zone", name, "a name such as Europe/Paris, or an offset");
        Ok(Self(Some(name.parse().map_err(|_| unknown())?)))
    }

    pub(crate) fn is_utc(self) -> bool {
        self.0.is_none()
    }

    /// Seconds east of UTC at an instant.
    pub(crate) fn offset_at(self, micros: i64) -> i32 {
        let known = self.0.zip(DateTime::from_timestamp_micros(micros));
        known.map_or(0, |(zone, time)| zone.offset_from_utc_datetime(&time.naive_utc()).fix().local_minus_utc())
    }

    /// Seconds east of UTC at a wall-clock time. As in PostgreSQL, a repeated time is its second occurrence, and a
    /// skipped one has the offset from before the jump.
    pub(crate) fn offset_of_local(self, micros: i64) -> i32 {
        let Some((zone, time)) = self.0.zip(DateTime::from_timestamp_micros(micros)) else { return 0 };
        match zone.offset_from_local_datetime(&time.naive_utc()) {
            LocalResult::Single(offset) | LocalResult::Ambiguous(_, offset) => offset.fix().local_minus_utc(),
            LocalResult::None => self.offset_at(micros - MICROS_PER_DAY),
        }
    }
}

/// Days since 1970-01-01, if the date exists. Years are counted from March, which puts the leap day last.
pub(crate) fn days_from_civil(year: i64, month: i64, day: i64) -> Option<i64> {
    let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let lengths = [31, 28 + i64::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    if day < 1 || day > *lengths.get(usize::try_from(month - 1).ok()?)? {
        return None;
    }
    let (year, month) = if month <= 2 { (year - 1, month + 9) } else { (year, month - 3) };
    Some(days_before_march(year) + (153 * month + 2) / 5 + day - 1)
}

fn days_before_march(year: i64) -> i64 {
    year * 365 + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400) - 719_468
}

pub(crate) fn civil_from_days(days: i64) -> (i64, i64, i64) {
    let mut year = ((days + 719_468) * 400).div_euclid(146_097) + 1;
    while days_before_march(year) > days {
        year -= 1;
    }
    let day_of_year = days - days_before_march(year);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

pub(crate) fn write_date(days: i64, out: &mut String) {
    if days == i64::from(i32::MAX) || days == i64::from(i32::MIN) {
        return out.push_str(if days > 0 { "infinity" } else { "-infinity" });
    }
    let _ = match civil_from_days(days) {
        (year @ 1..=9999, month, day) => write!(out, "{year:04}-{month:02}-{day:02}"),
        (year, month, day) => write!(out, "{year:+05}-{month:02}-{day:02}"),
    };
}

/// Writes a time of day, with no fraction or one of 3, 6 or 9 digits.
pub(crate) fn write_time(count: i64, unit: Unit, out: &mut String) {
    let (seconds, rest) = ((count / unit.per_second()).unsigned_abs(), count % unit.per_second());
    let sign = if count < 0 { "-" } else { "" };
    let _ = write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let _ = match unit.nanos(rest).abs() as i64 {
        0 => Ok(()),
        nanos if nanos % 1_000_000 == 0 => write!(out, ".{:03}", nanos / 1_000_000),
        nanos if nanos % 1000 == 0 => write!(out, ".{:06}", nanos / 1000),
        nanos => write!(out, ".{nanos:09}"),
    };
}

pub(crate) fn write_timestamp(count: i64, unit: Unit, zone: Option<Zone>, out: &mut String) {
    if count == i64::MAX || count == i64::MIN {
        return out.push_str(if count > 0 { "infinity" } else { "-infinity" });
    }
    let offset = zone.zip(unit.micros(count)).map_or(0, |(zone, micros)| zone.offset_at(micros));
    let per_day = 86_400 * unit.per_second();
    let time = count.rem_euclid(per_day) + i64::from(offset) * unit.per_second();
    write_date(count.div_euclid(per_day) + time.div_euclid(per_day), out);
    out.push('T');
    write_time(time.rem_euclid(per_day), unit, out);
    let (sign, east) = (if offset < 0 { '-' } else { '+' }, offset.abs());
    let _ = match zone {
        None => Ok(()),
        Some(zone) if zone.is_utc() => write!(out, "Z"),
        Some(_) if east % 60 == 0 => write!(out, "{sign}{:02}:{:02}", east / 3600, east / 60 % 60),
        Some(_) => write!(out, "{sign}{:02}:{:02}:{:02}", east / 3600, east / 60 % 60, east % 60),
    };
}
