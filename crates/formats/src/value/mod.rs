//! The text forms of single values, in both directions.

pub(crate) mod calendar;
pub(crate) mod interval;
pub(crate) mod moment;
pub(crate) mod number;
pub(crate) mod text;

pub(crate) use calendar::{Unit, Zone};
pub(crate) use moment::{DateFormat, Moment};
pub(crate) use number::{Mark, Numeral};

use crate::error::Cause;

/// The cause of a value that is simply not of the wanted type.
pub(crate) const INVALID: Cause = "";

pub(crate) fn is_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// What databases write for NULL. In a column that is not text they can mean nothing else.
pub(crate) const NULL_MARKERS: [&str; 2] = ["NULL", "\\N"];

/// One of those, or of the words that R, pandas and spreadsheets write for a missing value.
pub(crate) fn null_word(text: &str) -> Option<&'static str> {
    NULL_MARKERS.into_iter().chain(["null", "NA", "N/A", "n/a", "#N/A", "<NA>"]).find(|word| *word == text)
}

pub(crate) fn parse_bool(text: &str) -> Option<bool> {
    if is_any(text, &["true", "t", "yes", "y", "on", "1"]) {
        return Some(true);
    }
    is_any(text, &["false", "f", "no", "n", "off", "0"]).then_some(false)
}

/// Whether a word for infinity stands for the positive one.
pub(crate) fn parse_infinity(text: &str) -> Option<bool> {
    if is_any(text, &["infinity", "+infinity", "inf", "+inf", "positive_infinity"]) {
        return Some(true);
    }
    is_any(text, &["-infinity", "-inf", "negative_infinity"]).then_some(false)
}
