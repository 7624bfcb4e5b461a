//! Where records begin and end in JSON that is not one record a line: an array, or indented values in a row.

use std::ops::Range;

use super::Tape;

pub(crate) fn looks_like_json(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    let lines = || head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let opens =
        |bytes: &[u8]| matches!(bytes.trim_ascii_start(), [] | [b'{' | b']', ..] | [b'n', b'u', b'l', b'l', ..]);
    let is_object = |line: &[u8]| line.starts_with(b"{\"") && line.ends_with(b"}");
    match head {
        [b'{', ..] => true,
        [b'[', rest @ ..] => opens(rest),
        // A log may open with tombstones, or in the middle of a record.
        _ => {
            lines()
                .find(|line| *line != b"null")
                .is_none_or(|_| lines().take(4).filter(|line| is_object(line)).count() > 1)
                || lines().next() == Some(b"null")
        }
    }
}

/// Lines are assumed unless the first record shows otherwise, so that a broken first line is just one bad record.
pub(crate) fn is_line_delimited(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    if !head.starts_with(b"{") {
        return !head.starts_with(b"[");
    }
    let line = head.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
    let is_valid = |bytes: &[u8]| str::from_utf8(bytes).is_ok_and(|text| Tape::default().parse(text).is_ok());
    match value_end(head) {
        Some(end) => end == line.len() || !is_valid(&head[..end]),
        None => !line.ends_with(b"{") && !line.ends_with(b"["),
    }
}

/// Finds one record after another; remembers between blocks whether an array is open.
#[derive(Default)]
pub(crate) struct Values {
    pub in_array: bool,
}

impl Values {
    /// The complete records in `bytes`, and where the rest begins.
    pub(crate) fn split(&mut self, bytes: &[u8], at_end: bool) -> (Vec<Range<usize>>, usize) {
        let (mut records, mut at) = (Vec::new(), 0);
        while let Some(&byte) = bytes.get(at) {
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' | b',' => {}
                b'[' if !self.in_array => self.in_array = true,
                b']' if self.in_array => self.in_array = false,
                _ => {
                    let Some(length) = value_end(&bytes[at..]).or(at_end.then_some(bytes.len() - at)) else { break };
                    records.push(at..at + length);
                    at += length - 1;
                }
            }
            at += 1;
        }
        (records, at)
    }
}

/// The length of the value that `bytes` start with, by counting brackets; the scanner checks the rest.
fn value_end(bytes: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (0_usize, 0);
    loop {
        match *bytes.get(at)? {
            b'"' => at = string_end(bytes, at + 1)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 || at == 0 => return Some(at + 1),
            b'}' | b']' | b',' | b'\n' if depth == 0 => return Some(at),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}
