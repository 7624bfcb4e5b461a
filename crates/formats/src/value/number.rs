//! Numbers stay text until the column's type is known, so that none passes through a float.

use std::str::FromStr;

use arrow::datatypes::i256;

use super::{INVALID, parse_infinity};
use crate::error::Cause;

pub(crate) const OUT_OF_RANGE: Cause = "it is out of range";
const UNKNOWN_MARK: Cause = "it reads differently with a decimal point and a decimal comma; set decimal_separator";
const OTHER_MARK: Cause = "if it has a decimal comma or thousands separators, set decimal_separator";

/// What separates the whole part of a number from its fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mark {
    /// A point, and nothing between the digits.
    #[default]
    Plain,
    Point,
    Comma,
    /// Only numbers that read alike either way, or only one way, are accepted.
    Unknown,
}

impl Mark {
    /// Hands `parse` the number in plain notation.
    #[inline]
    pub(crate) fn read<T>(self, text: &str, parse: impl Fn(&str) -> Result<T, Cause>) -> Result<T, Cause> {
        if self == Self::Plain {
            return parse(text);
        }
        let (point, comma) = (to_plain(text, '.'), to_plain(text, ','));
        match (self, point, comma) {
            (Self::Point, Some(plain), _) | (Self::Comma, _, Some(plain)) => parse(&plain),
            (Self::Unknown, Some(point), Some(comma)) if point != comma => Err(UNKNOWN_MARK),
            (Self::Unknown, Some(plain), _) | (Self::Unknown, _, Some(plain)) => parse(&plain),
            (_, None, None) => parse(text),
            _ => Err(OTHER_MARK),
        }
    }
}

/// Rewrites a number as a spreadsheet shows it, such as `(1.234,50)`, in plain notation.
pub(crate) fn to_plain(text: &str, mark: char) -> Option<String> {
    let negated = text
        .strip_prefix(['-', '\u{2212}'])
        .or_else(|| text.strip_suffix('-'))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = negated.unwrap_or(text);
    let (whole, fraction) = unsigned.split_once(mark).map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    let mut plain = String::from(if negated.is_some() { "-" } else { "" });
    match whole.chars().find(|c| matches!(c, '.' | ',' | ' ' | '\'' | '\u{2019}' | '\u{a0}' | '\u{202f}')) {
        Some(separator) if is_grouped(whole, separator) => plain.extend(whole.split(separator)),
        Some(_) => return None,
        None => plain.push_str(whole),
    }
    if let Some(fraction) = fraction {
        plain.push('.');
        plain.push_str(fraction);
    }
    Numeral::parse(&plain).is_some().then_some(plain)
}

/// Groups of three digits, or India's twos before a last three.
fn is_grouped(whole: &str, separator: char) -> bool {
    let sizes: Vec<usize> = whole.split(separator).map(str::len).collect();
    let [first, middle @ .., 3] = sizes.as_slice() else { return false };
    let all = |size| middle.iter().all(|&found| found == size);
    !whole.starts_with('0')
        && ((1..=3).contains(first) && all(3) || separator == ',' && (1..=2).contains(first) && all(2))
}

/// A number in plain notation: `[+-]digits[.digits][e[+-]digits]`.
#[derive(Clone, Copy)]
pub(crate) struct Numeral<'a> {
    pub negative: bool,
    pub whole: &'a str,
    pub fraction: &'a str,
    pub exponent: Option<i32>,
}

impl<'a> Numeral<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let split_digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = split_digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let exponent = match rest {
            "" => None,
            _ => Some(i32::from(rest.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?)),
        };
        let negative = text.starts_with('-');
        (whole.len() + fraction.len() > 0).then_some(Self { negative, whole, fraction, exponent })
    }

    pub(crate) fn digits(&self) -> impl DoubleEndedIterator<Item = u8> + 'a {
        self.whole.bytes().chain(self.fraction.bytes()).map(|digit| digit - b'0')
    }

    /// How many of the digits stand before the point.
    pub(crate) fn point(&self) -> i64 {
        self.whole.len() as i64 + i64::from(self.exponent.unwrap_or(0))
    }

    /// The range of digits from the first that is not zero to the last.
    fn significant(&self) -> (i64, i64) {
        let count = self.whole.len() + self.fraction.len();
        let last = self.digits().rev().position(|digit| digit != 0);
        match self.digits().position(|digit| digit != 0).zip(last) {
            Some((first, last)) => (first as i64, (count - last) as i64),
            None => (self.point(), self.point()),
        }
    }

    /// The digits that the value needs before and after the point.
    pub(crate) fn size(&self) -> (u32, u32) {
        let (first, end) = self.significant();
        ((self.point() - first).max(0) as u32, (end - self.point()).max(0) as u32)
    }

    pub(crate) fn same_value(&self, other: &Numeral) -> bool {
        let ((first, end), (other_first, other_end)) = (self.significant(), other.significant());
        let others = other.digits().skip(other_first as usize).take((other_end - other_first) as usize);
        self.digits().skip(first as usize).take((end - first) as usize).eq(others)
            && self.point() - first == other.point() - other_first
            && (self.negative == other.negative || first == end)
    }

    /// Whether a double gives these digits back.
    pub(crate) fn survives_as_double(&self, text: &str) -> bool {
        if self.whole.len() + self.fraction.len() <= 15 && self.exponent.is_none() {
            return true;
        }
        let Ok(value) = text.parse::<f64>() else { return false };
        // C's `%.17g` writes more digits than the shortest form, and means the same double.
        let printed = |printed: String| Numeral::parse(&printed).is_some_and(|again| again.same_value(self));
        printed(format!("{value:e}")) || (self.size().1 > 8 && printed(format!("{value:.16e}")))
    }

    /// The value times ten to the `scale`. Digits beyond it round half away from zero, or are an error.
    pub(crate) fn scaled(&self, scale: i8, round: bool) -> Result<i256, Cause> {
        let (first, end) = self.significant();
        let kept = self.point() + i64::from(scale);
        if end > kept && !round {
            return Err(if scale == 0 { "it is not a whole number" } else { "it has too many digits after the point" });
        }
        if first == end || kept < 0 {
            return Ok(i256::ZERO);
        }
        if kept - first > 76 {
            return Err(OUT_OF_RANGE);
        }
        let mut digits = self.digits().chain(std::iter::repeat(0));
        let taken = digits.by_ref().take(kept as usize);
        let mut value = if kept - first <= 38 {
            i256::from_i128(taken.fold(0, |sum, digit| sum * 10 + i128::from(digit)))
        } else {
            let ten = i256::from_i128(10);
            taken.fold(i256::ZERO, |sum, digit| sum.wrapping_mul(ten).wrapping_add(i256::from_i128(digit.into())))
        };
        if digits.next() >= Some(5) {
            value = value.wrapping_add(i256::ONE);
        }
        Ok(if self.negative { value.wrapping_neg() } else { value })
    }
}

#[inline]
pub(crate) fn parse_integer<T: FromStr + TryFrom<i128>>(text: &str, round: bool) -> Result<T, Cause> {
    text.parse().or_else(|_| {
        let value = Numeral::parse(text).ok_or(INVALID)?.scaled(0, round)?;
        value.to_i128().and_then(|value| T::try_from(value).ok()).ok_or(OUT_OF_RANGE)
    })
}

pub(crate) fn parse_float<T: FromStr + Into<f64> + From<f32> + Copy>(text: &str) -> Result<T, Cause> {
    match text.parse::<T>() {
        Ok(value) if !value.into().is_infinite() => Ok(value),
        parsed => match parse_infinity(text) {
            Some(positive) => Ok(T::from(if positive { f32::INFINITY } else { f32::NEG_INFINITY })),
            None => Err(if parsed.is_ok() { OUT_OF_RANGE } else { INVALID }),
        },
    }
}

/// Writes an unscaled integer with its point in place.
pub(crate) fn with_point(unscaled: &str, scale: i32) -> String {
    let (sign, digits) = unscaled.strip_prefix('-').map_or(("", unscaled), |digits| ("-", digits));
    if scale <= 0 {
        return format!("{sign}{digits}{}", "0".repeat(scale.unsigned_abs() as usize));
    }
    let padded = "0".repeat((scale as usize + 1).saturating_sub(digits.len())) + digits;
    let (whole, fraction) = padded.split_at(padded.len() - scale as usize);
    format!("{sign}{whole}.{fraction}")
}

/// The digits of a big-endian two's complement integer of any length.
pub(crate) fn big_integer(bytes: &[u8]) -> String {
    let negative = bytes.first().is_some_and(|byte| byte & 0x80 != 0);
    if bytes.len() <= 16 {
        return bytes.iter().fold(-i128::from(negative), |sum, &byte| sum << 8 | i128::from(byte)).to_string();
    }
    const BASE: u64 = 1_000_000_000_000_000;
    let mut limbs = vec![0];
    let mut multiply_add = |factor: u64, mut carry: u64| {
        for limb in &mut limbs {
            carry += *limb * factor;
            (*limb, carry) = (carry % BASE, carry / BASE);
        }
        limbs.extend((carry > 0).then_some(carry));
    };
    for &byte in bytes {
        multiply_add(256, u64::from(if negative { !byte } else { byte }));
    }
    multiply_add(1, u64::from(negative));
    let mut limbs = limbs.iter().rev();
    let top = format!("{}{}", if negative { "-" } else { "" }, limbs.next().unwrap_or(&0));
    limbs.fold(top, |text, limb| text + &format!("{limb:015}"))
}
