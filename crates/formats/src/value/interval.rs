//! Intervals: ISO 8601 (`P1Y2M3DT4H5M6.5S`) and PostgreSQL's style (`1 year 2 mons 3 days 04:05:06.5`).

use std::fmt::Write;

use arrow::datatypes::IntervalMonthDayNano;

use super::number::OUT_OF_RANGE;
use super::{INVALID, Numeral};
use crate::error::Cause;

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    nanos: i128,
}

impl Sum {
    /// As in PostgreSQL, a fraction of a month spills into days, and one of a day into time.
    fn add(&mut self, amount: &str, unit: &str) -> Option<()> {
        let amount = Numeral::parse(amount).filter(|amount| amount.size().0 <= 15)?.scaled(9, true).ok()?.to_i128()?;
        let unit = unit.to_ascii_lowercase();
        let (months, days, nanos) = match unit.strip_suffix('s').filter(|rest| rest.len() > 1).unwrap_or(&unit) {
            "year" | "yr" | "y" => (amount * 12, 0, 0),
            "month" | "mon" => (amount, 0, 0),
            "week" | "w" => (0, amount * 7, 0),
            "day" | "d" => (0, amount, 0),
            "hour" | "hr" | "h" => (0, 0, amount * 3600),
            "minute" | "min" | "m" => (0, 0, amount * 60),
            "second" | "sec" | "s" => (0, 0, amount),
            "millisecond" | "ms" => (0, 0, amount / 1000),
            "microsecond" | "us" => (0, 0, amount / 1_000_000),
            "nanosecond" | "ns" => (0, 0, amount / SECOND),
            _ => return None,
        };
        let days = days + months % SECOND * 30;
        self.months += months / SECOND;
        self.days += days / SECOND;
        self.nanos += nanos + days % SECOND * 86_400;
        Some(())
    }

    fn add_iso(&mut self, mut text: &str) -> Option<()> {
        let mut in_time = false;
        loop {
            if let Some(rest) = text.strip_prefix('T') {
                (in_time, text) = (true, rest);
            }
            let (amount, rest) = text.split_at(text.find(|c: char| c.is_ascii_uppercase())?);
            let unit = &rest[..1];
            self.add(amount, if unit == "M" && !in_time { "mon" } else { unit })?;
            text = &rest[1..];
            if text.is_empty() {
                return Some(());
            }
        }
    }

    fn add_clock(&mut self, clock: &str) -> Option<()> {
        let (sign, clock) = clock.strip_prefix('-').map_or(("", clock), |clock| ("-", clock));
        clock
            .splitn(3, ':')
            .zip(["h", "m", "s"])
            .try_for_each(|(amount, unit)| self.add(&format!("{sign}{amount}"), unit))
    }

    fn add_words(&mut self, text: &str) -> Option<()> {
        let mut words = text.split([' ', ',']).filter(|word| !word.is_empty()).peekable();
        words.peek()?;
        while let Some(word) = words.next() {
            match word.find(|c: char| c.is_ascii_alphabetic()) {
                _ if word.contains(':') => self.add_clock(word)?,
                Some(unit) => self.add(&word[..unit], &word[unit..])?,
                None => self.add(word, words.next()?)?,
            }
        }
        Some(())
    }
}

pub(crate) fn parse_interval(text: &str) -> Result<IntervalMonthDayNano, Cause> {
    let negated = text.strip_suffix(" ago").or_else(|| text.strip_prefix('-').filter(|rest| rest.starts_with('P')));
    let (sign, text) = negated.map_or((1, text), |text| (-1, text));
    let mut sum = Sum::default();
    match text.strip_prefix('P') {
        Some(iso) => sum.add_iso(iso),
        None => sum.add_words(text.trim_start_matches('@')),
    }
    .ok_or(INVALID)?;
    if i64::try_from(sum.nanos).is_err() {
        (sum.days, sum.nanos) = (sum.days + sum.nanos / DAY, sum.nanos % DAY);
    }
    match ((sign * sum.months).try_into(), (sign * sum.days).try_into(), (sign * sum.nanos).try_into()) {
        (Ok(months), Ok(days), Ok(nanos)) => Ok(IntervalMonthDayNano::new(months, days, nanos)),
        _ => Err(OUT_OF_RANGE),
    }
}

pub(crate) fn write_interval(months: i32, days: i32, nanos: i128, out: &mut String) {
    let part = |amount: i128, unit: char, out: &mut String| {
        if amount != 0 {
            let _ = write!(out, "{amount}{unit}");
        }
    };
    out.push('P');
    part((months / 12).into(), 'Y', out);
    part((months % 12).into(), 'M', out);
    part(days.into(), 'D', out);
    if nanos == 0 {
        return out.push_str(if months == 0 && days == 0 { "T0S" } else { "" });
    }
    out.push('T');
    part(nanos / SECOND / 3600, 'H', out);
    part(nanos / SECOND / 60 % 60, 'M', out);
    let rest = nanos % (60 * SECOND);
    if rest != 0 {
        let seconds = format!("{}{}.{:09}", if rest < 0 { "-" } else { "" }, rest.abs() / SECOND, rest.abs() % SECOND);
        out.push_str(seconds.trim_end_matches('0').trim_end_matches('.'));
        out.push('S');
    }
}
