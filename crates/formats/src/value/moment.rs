//! Dates, times and timestamps in their usual spellings.

use chrono::format::{Item, Parsed, StrftimeItems};

use super::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, Zone, days_from_civil};
use super::number::OUT_OF_RANGE;
use super::{INVALID, is_any, parse_infinity};
use crate::error::Cause;

pub(crate) const UNKNOWN_ORDER: Cause = "it is ambiguous, as the day or the month may come first; \
                                         set date_format to 'DD/MM/YYYY' or 'MM/DD/YYYY'";
const SHORT_YEAR: Cause = "its year is ambiguous; set date_format, such as 'DD/MM/YY'";
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The `date_format` option.
#[derive(Clone, Debug)]
pub(crate) struct DateFormat {
    pattern: Vec<Item<'static>>,
    pub day_first: bool,
}

impl DateFormat {
    pub(crate) fn new(format: &str) -> Option<Self> {
        if is_any(format, &["dmy", "mdy", "ymd", "iso"]) {
            return Some(Self { pattern: Vec::new(), day_first: format.starts_with(['d', 'D']) });
        }
        let format = if format.contains('%') { format.to_owned() } else { Self::to_strftime(format) };
        let find = |names: &[&str]| names.iter().find_map(|name| format.find(name));
        let day = find(&["%d", "%e", "%-d", "%F", "%D", "%j"])?;
        let day_first = find(&["%m", "%-m", "%b", "%B"]).is_some_and(|month| day < month);
        Some(Self { pattern: StrftimeItems::new(&format).parse_to_owned().ok()?, day_first })
    }

    /// Translates the date of a pattern such as `DD/MM/YYYY HH:MI`. Times need no pattern.
    fn to_strftime(format: &str) -> String {
        let format = format.to_ascii_uppercase();
        let date = format.split("HH").next().unwrap_or_default().trim_end_matches([' ', 'T', '\'']);
        let names = [("YYYY", "%1"), ("YY", "%y"), ("MONTH", "%b"), ("MMMM", "%b"), ("MMM", "%b"), ("MON", "%b")];
        let numbers = [("MM", "%m"), ("M", "%m"), ("DD", "%d"), ("D", "%d"), ("%1", "%Y")];
        names.iter().chain(&numbers).fold(date.to_owned(), |format, (from, to)| format.replace(from, to))
    }

    pub(crate) fn parse(&self, text: &str) -> Option<Moment> {
        let mut parsed = Parsed::new();
        let rest = chrono::format::parse_and_remainder(&mut parsed, text, self.pattern.iter()).ok()?;
        if parsed.year().is_some_and(|year| year < 100) {
            return None;
        }
        let days = parsed.to_naive_date().ok()?.and_hms_opt(0, 0, 0)?.and_utc().timestamp() / 86_400;
        if !rest.is_empty() {
            let (time, rest) = clock(rest.strip_prefix([' ', 'T'])?.trim_start())?;
            return Moment::at(days, time, rest);
        }
        let time = parsed.to_naive_time().ok().and_then(|time| (time - chrono::NaiveTime::MIN).num_microseconds());
        Some(Moment::Finite { days, time, offset: parsed.offset() })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    Finite { days: i64, time: Option<i64>, offset: Option<i32> },
    Infinite { future: bool },
}

impl Moment {
    /// `day_first` settles dates such as 03/04/2026.
    pub(crate) fn parse(text: &str, format: Option<&DateFormat>, day_first: Option<bool>) -> Result<Self, Cause> {
        if let Some(moment) = format.and_then(|format| format.parse(text)).or_else(|| Self::parse_iso(text)) {
            return Ok(moment);
        }
        if let Some(future) = parse_infinity(text) {
            return Ok(Self::Infinite { future });
        }
        let (text, before_christ) = text.strip_suffix(" BC").map_or((text, false), |text| (text, true));
        let Some(colon) = text.find(':') else {
            return Ok(Self::Finite { days: date(text, None, before_christ, day_first)?, time: None, offset: None });
        };
        let (day, time) = text.split_at(text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let (time, rest) = clock(time).ok_or(INVALID)?;
        // C and PostgreSQL's own style put the year after the time.
        let (year, rest) = match digits(rest.trim_start()) {
            Some((year, 4, rest)) => (Some(year), rest),
            _ => (None, rest),
        };
        let days = date(day.strip_suffix('T').unwrap_or(day), year, before_christ, day_first)?;
        Self::at(days, time, rest).ok_or(INVALID)
    }

    /// `YYYY-MM-DD`, alone or with a time.
    pub(crate) fn parse_iso(text: &str) -> Option<Self> {
        let (year @ 1.., 4, rest) = digits(text)? else { return None };
        let (month, 2, rest) = digits(rest.strip_prefix('-')?)? else { return None };
        let (day, 2, rest) = digits(rest.strip_prefix('-')?)? else { return None };
        let days = days_from_civil(year, month, day)?;
        if rest.is_empty() {
            return Some(Self::Finite { days, time: None, offset: None });
        }
        let (time, rest) = clock(rest.strip_prefix(['T', 't', ' '])?)?;
        Self::at(days, time, rest)
    }

    fn at(days: i64, time: i64, zone: &str) -> Option<Self> {
        let offset = match zone.trim_start() {
            "" => None,
            zone => Some(offset(zone).or_else(|| {
                let named = Zone::named(zone).ok().filter(|_| zone.contains('/'))?;
                Some(named.offset_of_local(days.checked_mul(MICROS_PER_DAY)?.checked_add(time)?))
            })?),
        };
        Some(Self::Finite { days, time: Some(time), offset })
    }

    /// Microseconds since the epoch; a time that names no zone is in `zone`.
    pub(crate) fn instant(self, zone: Zone) -> Result<i64, Cause> {
        match self {
            Self::Infinite { future } => Ok(if future { i64::MAX } else { i64::MIN }),
            Self::Finite { days, time, offset } => {
                let local = days.checked_mul(MICROS_PER_DAY).and_then(|micros| micros.checked_add(time.unwrap_or(0)));
                let local = local.ok_or(OUT_OF_RANGE)?;
                let east = offset.unwrap_or_else(|| zone.offset_of_local(local));
                local.checked_sub(i64::from(east) * MICROS_PER_SECOND).ok_or(OUT_OF_RANGE)
            }
        }
    }

    /// What a clock in `zone` shows, in microseconds since the epoch.
    pub(crate) fn wall_clock(self, zone: Zone) -> Result<i64, Cause> {
        let micros = self.instant(Zone::default())?;
        let zoned = matches!(self, Self::Finite { offset: Some(_), .. });
        Ok(if zoned { micros.saturating_add(i64::from(zone.offset_at(micros)) * MICROS_PER_SECOND) } else { micros })
    }

    pub(crate) fn date(self, zone: Zone, drop_time: bool) -> Result<i32, Cause> {
        let days = match self {
            Self::Infinite { future } => return Ok(if future { i32::MAX } else { i32::MIN }),
            Self::Finite { time: Some(_), .. } if drop_time => self.wall_clock(zone)?.div_euclid(MICROS_PER_DAY),
            Self::Finite { days, time: None | Some(0), .. } => days,
            Self::Finite { .. } => return Err("it has a time of day"),
        };
        days.try_into().map_err(|_| OUT_OF_RANGE)
    }
}

/// Microseconds since midnight, up to `24:00`. A time with an offset is moved to UTC.
pub(crate) fn parse_time(text: &str) -> Result<i64, Cause> {
    let (time, rest) = clock(text).ok_or(INVALID)?;
    match if rest.is_empty() { 0 } else { offset(rest.trim_start()).ok_or(INVALID)? } {
        0 => Ok(time),
        east => Ok((time - i64::from(east) * MICROS_PER_SECOND).rem_euclid(MICROS_PER_DAY)),
    }
}

/// The leading number, how many digits it has, and what follows.
fn digits(text: &str) -> Option<(i64, usize, &str)> {
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    let value = || text.bytes().take(length).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    (1..=9).contains(&length).then(|| (value(), length, &text[length..]))
}

/// `H:MM[:SS[.fraction]][ AM|PM]` in microseconds, and what follows.
fn clock(text: &str) -> Option<(i64, &str)> {
    let (mut hour, 1..=2, rest) = digits(text)? else { return None };
    let (minute @ ..60, 2, mut rest) = digits(rest.strip_prefix(':')?)? else { return None };
    let mut micros = 0;
    if let Some(seconds) = rest.strip_prefix(':') {
        let (second @ ..=60, 2, after) = digits(seconds)? else { return None };
        (micros, rest) = (second * MICROS_PER_SECOND, after);
        if let Some(fraction) = rest.strip_prefix(['.', ',']) {
            rest = fraction.trim_start_matches(|c: char| c.is_ascii_digit());
            let (value, length, _) = digits(&fraction[..(fraction.len() - rest.len()).min(6)])?;
            micros += value * 10_i64.pow(6 - length as u32);
        }
    }
    if let Some((half, after)) = rest.trim_start().split_at_checked(2)
        && is_any(half, &["am", "pm"])
        && !after.starts_with(char::is_alphabetic)
    {
        hour = (hour <= 12).then_some(hour % 12)? + if half.starts_with(['p', 'P']) { 12 } else { 0 };
        rest = after;
    }
    let time = (hour * 60 + minute) * 60 * MICROS_PER_SECOND + micros;
    (time <= MICROS_PER_DAY).then_some((time, rest))
}

/// Seconds east of UTC for `Z`, `UTC`, `+02`, `+0530`, `+05:30` and `+05:53:28`.
fn offset(text: &str) -> Option<i32> {
    if is_any(text, &["Z", "UTC", "GMT"]) {
        return Some(0);
    }
    let text = text.split_once('[').filter(|_| text.ends_with(']')).map_or(text, |(offset, _zone)| offset);
    let text = text.strip_suffix(" UTC").unwrap_or(text);
    let (mut seconds, mut rest) = match digits(text.strip_prefix(['+', '-'])?)? {
        (hours, 1..=2, rest) => (hours * 3600, rest),
        (both, 4, "") if both % 100 < 60 => (both / 100 * 3600 + both % 100 * 60, ""),
        _ => return None,
    };
    for weight in [60, 1] {
        if let Some((value @ ..60, 2, after)) = rest.strip_prefix(':').and_then(digits) {
            (seconds, rest) = (seconds + value * weight, after);
        }
    }
    (rest.is_empty() && seconds <= 18 * 3600).then_some(if text.starts_with('-') { -seconds } else { seconds } as i32)
}

fn date(text: &str, year: Option<i64>, before_christ: bool, day_first: Option<bool>) -> Result<i64, Cause> {
    let (signed, unsigned) = text.strip_prefix(['+', '-']).map_or((false, text), |rest| (true, rest));
    let (mut numbers, month) = date_parts(unsigned).ok_or(INVALID)?;
    numbers.extend(year.map(|year| (year, 4)));
    let (year, month, day) = match (numbers.as_slice(), month) {
        (&[(year, 4..), (month, 1..=2), (day, 1..=2)], None) => (year, month, day),
        _ if signed => return Err(INVALID),
        (&[(all, 8)], None) => (all / 10_000, all / 100 % 100, all % 100),
        (&[(day, 1..=2), (year, 4)] | &[(year, 4), (day, 1..=2)], Some(month)) => (year, month, day),
        (&[(a, 1..=2), (b, 1..=2), (year, 4)], None) => match day_first {
            Some(true) => (year, b, a),
            Some(false) => (year, a, b),
            None if a > 12 && b > 12 || a == 0 || b == 0 => return Err(INVALID),
            // Nobody writes the month first with dots.
            None if a == b || text.contains('.') => (year, b, a),
            None => return Err(UNKNOWN_ORDER),
        },
        (&[(_, 1..=2), (_, 1..=2), (_, 2)], None) | (&[(_, 1..=2), (_, 2)], Some(_)) => return Err(SHORT_YEAR),
        _ => return Err(INVALID),
    };
    let year = match year {
        0 if !signed => return Err(INVALID),
        10_000.. if !signed => return Err(OUT_OF_RANGE),
        _ if before_christ => 1 - year,
        _ if text.starts_with('-') => -year,
        _ => year,
    };
    days_from_civil(year, month, day).ok_or("there is no such day")
}

/// A number and how many digits it was written with.
type Part = (i64, usize);

/// The numbers of a date, and its month if it is named.
fn date_parts(text: &str) -> Option<(Vec<Part>, Option<i64>)> {
    let (mut numbers, mut month) = (Vec::new(), None);
    for word in text.split([' ', '-', '/', '.', ',', '年', '月', '日']).filter(|word| !word.is_empty()) {
        let begins =
            |name: &&str| word.len() >= 3 && name.get(..word.len()).is_some_and(|n| n.eq_ignore_ascii_case(word));
        match digits(word) {
            Some((value, length, "" | "st" | "nd" | "rd" | "th")) if numbers.len() < 3 => numbers.push((value, length)),
            None if WEEKDAYS.iter().any(begins) => {}
            None if month.is_none() => month = Some(MONTHS.iter().position(begins)? as i64 + 1),
            _ => return None,
        }
    }
    Some((numbers, month))
}
