//! Lines below a header that are no rows: the header again, where exports were joined; a total; a tool's footer.

use std::collections::HashSet;

use super::sample::is_number;
use super::{Dialect, Header, is_blank};
use crate::column::Cell;
use crate::value::is_any;

const TOTALS: [&str; 9] =
    ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totale", "total général"];
const COMPLETION: &str = "Completion time: ";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stray {
    Header,
    /// The header's names in another order, or with others among them.
    OtherHeader,
    /// Its label stands in a column of numbers or dates, so it cannot be a row.
    Total,
    /// Its label stands in a column of text, so it may be a row.
    DoubtfulTotal,
    /// `(3 rows affected)`, or a line of dashes.
    Footer,
}

pub(super) fn is_total_label(text: &str) -> bool {
    is_any(text.trim_end_matches(':'), &TOTALS)
}

fn is_footer(line: &str) -> bool {
    let count = line.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')?.split_once(' '));
    let is_rows = |words: &str| matches!(words, "row" | "rows" | "row affected" | "rows affected" | "row(s) affected");
    count.is_some_and(|(count, words)| count.parse::<u64>().is_ok() && is_rows(words)) || line.starts_with(COMPLETION)
}

/// A file that was joined to another may still have its byte order mark.
fn word<'a>(field: &Cell<'a>) -> &'a str {
    field.word().trim_start_matches('\u{feff}').trim().trim_matches('"')
}

/// For each first byte, a bit for each length that the first field of a stray line can have. It clears nearly every
/// record at the cost of one lookup.
#[derive(Clone, Debug)]
pub(super) struct Suspects(Box<[u64; 256]>);

impl Suspects {
    pub(super) fn new(names: &[String], dialect: Dialect) -> Self {
        let mut lengths = Box::new([0; 256]);
        for name in names.iter().flat_map(|name| [name.as_str(), name.trim()]).filter(|name| !name.is_empty()) {
            lengths[usize::from(name.as_bytes()[0])] |= Self::bit(name);
        }
        for total in TOTALS {
            for first in [total.as_bytes()[0], total.as_bytes()[0].to_ascii_uppercase()] {
                // A colon and a space may follow.
                lengths[usize::from(first)] |= Self::bit(total) * 0b111;
            }
        }
        lengths[usize::from(b'C')] |= u64::MAX << COMPLETION.len();
        // The last is the start of a byte order mark.
        for first in [b'(', b' ', if dialect.trimmed { b'-' } else { b' ' }, 0xef] {
            lengths[usize::from(first)] = u64::MAX;
        }
        Self(lengths)
    }

    fn bit(text: &str) -> u64 {
        1 << text.len().min(63)
    }
}

impl Header {
    #[inline]
    pub(crate) fn stray(&self, fields: &[Cell]) -> Option<Stray> {
        let (column, label) = fields.iter().enumerate().find(|(_, field)| !field.raw.is_empty())?;
        if self.suspects.0[usize::from(label.raw.as_bytes()[0])] & Suspects::bit(label.raw) == 0 {
            return None;
        }
        self.stray_with_label(fields, column, word(label))
    }

    fn stray_with_label(&self, fields: &[Cell], column: usize, label: &str) -> Option<Stray> {
        let filled = || fields.iter().filter(|field| !is_blank(field));
        if is_footer(label) && filled().count() == 1 {
            return Some(Stray::Footer);
        }
        if !self.is_written {
            return None;
        }
        if self.dialect.trimmed && fields.iter().all(|field| field.raw.bytes().all(|byte| b"-+ ".contains(&byte))) {
            return Some(Stray::Footer);
        }
        if is_total_label(label) && filled().any(|field| is_number(field.raw.trim())) {
            return Some(if self.typed.get(column) == Some(&true) { Stray::Total } else { Stray::DoubtfulTotal });
        }
        let is_name = |text: &str| self.names.iter().any(|name| name.trim() == text);
        if fields.len() < 2 || !is_name(label) {
            return None;
        }
        let is_in_place = |(index, field): (usize, &Cell)| {
            is_blank(field) && self.nameless.contains(&index)
                || self.names.get(index).is_some_and(|name| name.trim() == word(field))
        };
        if self.admits(fields.len()) && fields.iter().enumerate().all(is_in_place) {
            return Some(Stray::Header);
        }
        let words: HashSet<&str> = fields.iter().map(word).collect();
        let shared = self.names.iter().filter(|name| words.contains(name.trim())).count();
        (shared > 1 && shared == fields.len().min(self.names.len())).then_some(Stray::OtherHeader)
    }
}
