//! CSV syntax: RFC 4180 with any delimiter and any line ending. A quote is special only at the start of a field.

mod header;
mod sample;
mod sniff;
mod stray;

pub(crate) use header::Header;
pub(crate) use sniff::{Sniffed, Sniffer};
pub(crate) use stray::Stray;

use crate::column::{Cell, Kind};
use crate::error::Cause;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    pub delimiter: u8,
    pub quotes: bool,
    /// Inside quotes.
    pub backslash_escapes: bool,
    /// Outside quotes, a backslash protects a delimiter, a line ending or another backslash.
    pub bare_escapes: bool,
    /// A space follows each delimiter and is no part of the field.
    pub padded: bool,
    /// Fields are lined up with spaces on either side.
    pub trimmed: bool,
    /// A field without quotes is a number in plain notation, whatever the others look like.
    pub bare_numbers: bool,
}

/// Where a record ends.
pub(crate) struct RecordEnd {
    pub end: usize,
    /// Past its line ending.
    pub next: usize,
    pub spans_lines: bool,
    pub fault: Option<Cause>,
}

impl Dialect {
    pub(crate) fn of(delimiter: u8) -> Self {
        Self {
            delimiter,
            quotes: true,
            backslash_escapes: false,
            bare_escapes: false,
            padded: false,
            trimmed: false,
            bare_numbers: false,
        }
    }

    /// Splits the record at `at` into `fields`. An unquoted field equal to `null` is NULL.
    pub(crate) fn record<'a>(&self, text: &'a str, mut at: usize, null: &str, fields: &mut Vec<Cell<'a>>) -> RecordEnd {
        let bytes = text.as_bytes();
        let (mut fault, mut spans_lines) = (None, false);
        fields.clear();
        loop {
            if self.padded {
                at += bytes[at..].iter().take_while(|&&byte| byte == b' ').count();
            }
            if self.quotes && bytes.get(at) == Some(&b'"') {
                let Some((close, kind)) = self.closing_quote(bytes, at + 1) else {
                    let fault = Some("a quote is never closed; the file may be cut off");
                    return RecordEnd { end: text.len(), next: text.len(), spans_lines: true, fault };
                };
                fields.push(Cell::new(kind, &text[at + 1..close]));
                spans_lines |= memchr::memchr2(b'\n', b'\r', &bytes[at..close]).is_some();
                at = self.field_end(bytes, close + 1);
                if !bytes[close + 1..at].trim_ascii().is_empty() {
                    fault = Some("text follows a closing quote; double the quotes inside, or set escape or quote");
                }
            } else if self.bare_escapes {
                let raw = &text[at..self.escaped_field_end(bytes, at)];
                let kind = if raw.contains('\\') { Kind::Protected } else { Kind::Field };
                spans_lines |= kind == Kind::Protected && raw.contains(['\n', '\r']);
                fields.push(if raw == null { Cell::NULL } else { Cell::new(kind, raw) });
                at += raw.len();
            } else {
                let raw = &text[at..self.field_end(bytes, at)];
                fields.push(if raw == null { Cell::NULL } else { Cell::new(Kind::Field, raw) });
                at += raw.len();
            }
            let ending = match bytes[at..] {
                [byte, ..] if byte == self.delimiter => {
                    at += 1;
                    continue;
                }
                [b'\r', b'\n', ..] => 2,
                [_, ..] => 1,
                [] => 0,
            };
            return RecordEnd { end: at, next: at + ending, spans_lines, fault };
        }
    }

    #[inline]
    fn ends_field(&self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    #[inline]
    fn field_end(&self, bytes: &[u8], at: usize) -> usize {
        at + bytes[at..].iter().take_while(|&&byte| !self.ends_field(byte)).count()
    }

    fn escaped_field_end(&self, bytes: &[u8], mut at: usize) -> usize {
        while let Some(&byte) = bytes.get(at).filter(|&&byte| !self.ends_field(byte)) {
            at += if byte == b'\\' { 2 } else { 1 };
        }
        at.min(bytes.len())
    }

    /// What few dialects need done to a record's fields, apart from the scanner so that the others do not pay for it.
    /// `has_nul` is for `bcp`, which writes an empty string as a zero byte.
    pub(crate) fn tidy(&self, fields: &mut [Cell], text: &[u8], null: &str, has_nul: bool) {
        for field in fields.iter_mut().filter(|field| field.kind == Kind::Field) {
            if is_quoted(field, text) {
                continue;
            }
            if self.bare_numbers && !field.raw.is_empty() {
                field.kind = Kind::Number;
            } else if has_nul && field.raw == "\0" {
                field.raw = "";
            } else if self.trimmed {
                let raw = field.raw.trim_matches(' ');
                *field = if raw == null { Cell::NULL } else { Cell::new(Kind::Field, raw) };
            }
        }
    }

    fn closing_quote(&self, bytes: &[u8], mut at: usize) -> Option<(usize, Kind)> {
        let (escape, mut kind) = (if self.backslash_escapes { b'\\' } else { b'"' }, Kind::Field);
        loop {
            at += memchr::memchr2(b'"', escape, bytes.get(at..)?)?;
            kind = match bytes[at..] {
                [b'\\', ..] => Kind::Backslashed,
                [_, b'"', ..] if !self.backslash_escapes => Kind::Doubled,
                _ => return Some((at, kind)),
            };
            at += 2;
        }
    }

    /// The end of the last complete record. Hopping from quote to quote is far cheaper than splitting the fields,
    /// which is what lets blocks be split in parallel.
    pub(crate) fn last_boundary(&self, bytes: &[u8]) -> Option<usize> {
        // A final CR may be half of a line ending.
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        if self.bare_escapes {
            return self.last_escaped_boundary(bytes);
        }
        let (mut unquoted, mut at) = (Vec::new(), 0);
        loop {
            let quote = memchr::memchr(b'"', &bytes[at..]).filter(|_| self.quotes).map(|found| at + found);
            unquoted.push(at..quote.unwrap_or(bytes.len()));
            let Some(quote) = quote else { break };
            let before = bytes[..quote].iter().rfind(|&&byte| !self.padded || byte != b' ');
            at = match before {
                Some(&byte) if !self.ends_field(byte) => quote + 1,
                _ => match self.closing_quote(bytes, quote + 1) {
                    Some((close, _)) => close + 1,
                    None => break,
                },
            };
        }
        unquoted.into_iter().rev().find_map(|span| Some(span.start + memchr::memrchr2(b'\n', b'\r', &bytes[span])? + 1))
    }

    /// A line ending may be protected, so every field has to be walked.
    fn last_escaped_boundary(&self, bytes: &[u8]) -> Option<usize> {
        let (mut boundary, mut at) = (None, 0);
        while at < bytes.len() {
            if self.quotes && bytes[at] == b'"' {
                let Some((close, _)) = self.closing_quote(bytes, at + 1) else { break };
                at = self.field_end(bytes, close + 1);
            } else {
                at = self.escaped_field_end(bytes, at);
            }
            if matches!(bytes.get(at), Some(b'\n' | b'\r')) {
                boundary = Some(at + 1);
            }
            at += 1;
        }
        boundary
    }
}

/// Whether a field that lies in `text` stood in quotes.
fn is_quoted(field: &Cell, text: &[u8]) -> bool {
    let start = field.raw.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
    text.get(start.wrapping_sub(1)) == Some(&b'"')
}

/// Whether the start of an input has control characters as no table of text does.
pub(crate) fn is_binary(head: &[u8], delimiter: Option<u8>) -> bool {
    let head = &head[..head.len().min(8192)];
    let separates = |at: Option<usize>| at.and_then(|at| head.get(at)).is_none_or(|byte| b"\t\r\n,;|".contains(byte));
    let is_control = |&(at, &byte): &(usize, &u8)| match byte {
        0 => !separates(at.checked_sub(1)) || !separates(Some(at + 1)),
        1..9 | 14..26 | 28..32 => Some(byte) != delimiter,
        _ => false,
    };
    let controls = head.iter().enumerate().filter(is_control).count();
    controls > 2 && controls * 20 > head.len()
}

/// Line endings of any kind.
pub(crate) fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n')).count();
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns) as u64
}

pub(crate) fn is_blank(field: &Cell) -> bool {
    field.word().trim().is_empty()
}
