//! Walks the records of a block and hands each to its format.

use super::draft::{Arena, Draft, Member};
use super::plan::Plan;
use super::{Job, fold};
use crate::column::{Cell, Kind};
use crate::csv::{Header, Stray, count_lines, is_blank};
use crate::error::{Error, Result};
use crate::input::Block;
use crate::json::Tape;
use crate::log::Parser;
use crate::options::Format;

const NOT_UTF8: &str = "the record is not valid UTF-8; if the file is in another encoding, set the option encoding";

/// A part of a block. `text` is as long as `bytes`, with `?` for every byte that is not UTF-8.
#[derive(Clone, Copy)]
struct Text<'a> {
    text: &'a str,
    bytes: &'a [u8],
    line: u64,
    damaged: bool,
}

impl<'a> Text<'a> {
    /// Begins the record in this span; returns whether it can be read.
    #[inline]
    fn begin(&self, start: usize, end: usize, draft: &mut Draft<'a>) -> bool {
        draft.begin(&self.bytes[start..end], self.line);
        let damaged = self.damaged && self.text.as_bytes()[start..end] != self.bytes[start..end];
        if damaged {
            draft.fault(NOT_UTF8.into());
        }
        !damaged
    }
}

pub(super) fn parse<'a>(block: &'a Block, job: &'a Job, plan: &'a Plan, arena: &'a Arena) -> Result<Draft<'a>> {
    let mut parser = Parser::new(Draft::new(job, plan, arena), job);
    let (text, damaged) = match simdutf8::basic::from_utf8(&block.bytes) {
        Ok(text) => (text, false),
        Err(_) => (parser.draft.keep(patched(&block.bytes).into()), true),
    };
    let parts = block.parts.iter().filter_map(|part| {
        Some(Text {
            text: text.get(part.span.clone())?,
            bytes: &block.bytes[part.span.clone()],
            line: part.line,
            damaged,
        })
    });
    parser.draft.take_partitions().map_err(|cause| Error::in_file(&job.name, cause))?;
    match &job.csv {
        Some(header) => {
            let slots =
                if job.format.is_change_log() { Vec::new() } else { header_slots(header, job, &mut parser.draft)? };
            parts.into_iter().try_for_each(|part| csv_records(part, header, &slots, job, &mut parser))?;
        }
        None => {
            let mut tape = if job.format == Format::Debezium { Tape::skipping_schemas() } else { Tape::default() };
            parts.for_each(|part| json_records(part, block.framed, &mut tape, &mut parser));
        }
    }
    Ok(parser.draft)
}

pub(super) fn patched(bytes: &[u8]) -> String {
    bytes.utf8_chunks().fold(String::new(), |text, chunk| text + chunk.valid() + &"?".repeat(chunk.invalid().len()))
}

fn json_records<'a>(mut part: Text<'a>, framed: bool, tape: &mut Tape<'a>, parser: &mut Parser<'a>) {
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', if framed { &[] } else { part.bytes }).chain([part.bytes.len()]) {
        let record = part.text[start..end].trim_ascii_end();
        if !record.is_empty() && part.begin(start, start + record.len(), &mut parser.draft) {
            let outcome = match tape.parse(record) {
                Ok(json) => parser.json(json),
                Err(malformed) => {
                    Err(format!("malformed JSON at byte {} of the record: {}", malformed.at + 1, malformed.cause))
                }
            };
            outcome.unwrap_or_else(|reason| parser.draft.fault(reason));
        }
        (start, part.line) = (end + 1, part.line + 1);
    }
}

fn header_slots<'a>(header: &'a Header, job: &Job, draft: &mut Draft<'a>) -> Result<Vec<usize>> {
    let mut slots = Vec::new();
    for (index, name) in header.names.iter().enumerate() {
        let slot = draft.column(Cell::new(Kind::Text, name)).map_err(|cause| Error::in_file(&job.name, cause))?;
        if slots.contains(&slot) {
            return Err(Error::in_file(
                &job.name,
                format!(
                    "the CSV header has the column \"{}\" twice; rename one, or set header, skip_rows or format",
                    fold(name)
                ),
            ));
        }
        draft.columns[slot].present |= !header.nameless.contains(&index);
        slots.push(slot);
    }
    Ok(slots)
}

fn csv_records<'a>(
    mut part: Text<'a>,
    header: &'a Header,
    slots: &[usize],
    job: &Job,
    parser: &mut Parser<'a>,
) -> Result<()> {
    let (null, mut fields, mut at) = (job.options.null.as_deref().unwrap_or(""), Vec::new(), 0);
    let has_nul = job.options.null.is_none() && memchr::memchr(0, part.bytes).is_some();
    let is_untidy = has_nul || header.dialect.trimmed || header.dialect.bare_numbers;
    // A client's COPY, which keeps empty rows, sends nothing but rows.
    let seeks_strays = job.options.skip_strays.unwrap_or(!job.options.keep_empty_rows) && job.retry.is_none();
    while at < part.text.len() {
        let record = header.dialect.record(part.text, at, null, &mut fields);
        if is_untidy {
            header.dialect.tidy(&mut fields, part.text.as_bytes(), null, has_nul);
        }
        let is_stray = match seeks_strays.then(|| header.stray(&fields)).flatten() {
            Some(stray) => skips(stray, part.line, part.text[record.next..].trim().is_empty(), job)?,
            None => false,
        };
        let is_blank_line = part.bytes[at..record.end].trim_ascii().is_empty() && fields.len() == 1;
        let is_empty = record.fault.is_none()
            && fields.iter().all(is_blank)
            && is_unquoted_blank(&part.bytes[at..record.end], header);
        if is_stray || is_empty && (!job.options.keep_empty_rows || is_blank_line && header.names.len() > 1) {
            parser.draft.skipped += 1;
        } else if part.begin(at, record.end, &mut parser.draft) {
            let outcome = match record.fault.map(String::from).or_else(|| check_width(&mut fields, header)) {
                Some(reason) => Err(reason),
                None if job.format.is_change_log() => parser.fields(members(header, &fields)),
                None => {
                    parser.draft.row(slots, &fields);
                    Ok(())
                }
            };
            outcome.unwrap_or_else(|reason| parser.draft.fault(reason));
        }
        part.line += if record.spans_lines { count_lines(&part.bytes[at..record.next]) } else { 1 };
        at = record.next;
    }
    Ok(())
}

/// Whether a line that may be no row is left out.
#[cold]
fn skips(stray: Stray, line: u64, is_last: bool, job: &Job) -> Result<bool> {
    let skipped = match stray {
        Stray::Header => "a repeated header",
        Stray::Footer => "a footer",
        Stray::Total => "a total",
        Stray::DoubtfulTotal if job.options.skip_strays == Some(true) => "a total",
        Stray::DoubtfulTotal => {
            if is_last {
                let text = "it was loaded as a row, but looks like a total; stray_rows = 'skip' leaves it out";
                job.notebook.say_at("doubtful total", &job.name, line, text);
            }
            return Ok(false);
        }
        // The rows below it would land in the wrong columns, so the quarantine is no place for it.
        Stray::OtherHeader => {
            let cause = "it is a header with other columns; load the exports apart, or set stray_rows = 'keep'";
            return Err(Error::at_line(&job.name, line, cause));
        }
    };
    job.notebook.say_at(skipped, &job.name, line, format!("skipped {skipped}; stray_rows = 'keep' loads such lines"));
    Ok(true)
}

/// A NULL marker is a value, and so is `""` in a file of one column.
fn is_unquoted_blank(record: &[u8], header: &Header) -> bool {
    let is_wide = header.names.len() > 1;
    record.iter().all(|&byte| byte == header.dialect.delimiter || byte.is_ascii_whitespace() || is_wide && byte == b'"')
}

fn check_width(fields: &mut [Cell], header: &Header) -> Option<String> {
    let found = fields.len();
    if !header.admits(found) {
        let delimiter = char::from(header.dialect.delimiter).escape_default();
        let wanted = header.least_width();
        let title = if found > wanted && header.is_written { "; if the header is a title, set skip_rows" } else { "" };
        return Some(format!(
            "expected {wanted} fields, found {found}; check the quotes, and that the delimiter is '{delimiter}'{title}"
        ));
    }
    for &index in header.nameless.iter().filter(|&&index| index < found) {
        if is_blank(&fields[index]) {
            fields[index] = Cell::ABSENT;
        }
    }
    None
}

fn members<'a>(header: &'a Header, fields: &[Cell<'a>]) -> impl Iterator<Item = Member<'a>> {
    let named = header.names.iter().zip(fields).filter(|(_, field)| field.kind != Kind::Absent);
    named.map(|(name, &value)| Member {
        name: Cell::new(Kind::Text, name.trim().strip_prefix("after.").unwrap_or(name.trim())),
        value,
    })
}
