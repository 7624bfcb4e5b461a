//! Finds the delimiter and the header in the first records of a file.
//!
//! The delimiter is the one that reveals the most of the table's column names, or else the one that splits most
//! records into the same number of fields. Lines above the header are skipped only if they are clearly not data.

use std::collections::HashSet;

use super::{Dialect, Header, is_blank};
use crate::changes::Target;
use crate::column::Cell;
use crate::options::{Format, ReadOptions};
use crate::read::fold;
use crate::value::number::to_plain;
use crate::value::{Moment, is_any};

const SAMPLE_RECORDS: usize = 200;
const MAX_TITLE_LINES: usize = 50;

struct Row<'a> {
    fields: Vec<Cell<'a>>,
    start: usize,
    next: usize,
}

impl Row<'_> {
    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !is_blank(field)).count()
    }

    fn is_comment(&self) -> bool {
        self.fields.first().is_some_and(|field| field.raw.starts_with("# "))
    }

    /// Whether it holds numbers or dates. Beside words, years and dates may well be column names.
    fn looks_like_data(&self) -> bool {
        let texts = || self.fields.iter().filter(|field| !is_blank(field)).map(|field| field.raw.trim());
        let is_number = |text: &str| to_plain(text, '.').or_else(|| to_plain(text, ',')).is_some();
        let is_year = |text: &str| text.parse().is_ok_and(|year: u32| (1800..2200).contains(&year));
        texts().any(|text| is_number(text) && !is_year(text))
            || texts().all(|text| is_number(text) || Moment::parse_iso(text).is_some())
    }
}

struct Sample<'a> {
    dialect: Dialect,
    rows: Vec<Row<'a>>,
    /// The most common number of fields, and how many records have it.
    width: usize,
    agreeing: usize,
    /// The row that names the most of the table's columns, and how many.
    named: Option<(usize, usize)>,
}

impl<'a> Sample<'a> {
    fn new(text: &'a str, mut at: usize, dialect: Dialect, known: &HashSet<String>) -> Self {
        let mut rows = Vec::new();
        while at < text.len() && rows.len() < SAMPLE_RECORDS {
            let mut fields = Vec::new();
            let next = dialect.record(text, at, "", &mut fields).next;
            rows.push(Row { fields, start: at, next });
            at = next;
        }
        let widths: Vec<usize> =
            rows.iter().filter(|row| row.filled() > 0 && !row.is_comment()).map(|row| row.fields.len()).collect();
        let votes = widths.iter().map(|&width| (widths.iter().filter(|&&other| other == width).count(), width));
        let (agreeing, width) = votes.filter(|(_, width)| *width > 1).max().unwrap_or((0, 1));
        // One stray delimiter does not make a table of a single column; a title above a short one does not unmake it.
        let is_table = agreeing * 2 >= widths.len()
            || rows.iter().rfind(|row| row.filled() > 0).is_some_and(|row| row.fields.len() == width && agreeing > 1);
        let (agreeing, width) = if is_table { (agreeing, width) } else { (0, 1) };
        let matches = |row: &Row| row.fields.iter().filter(|field| known.contains(&fold(&field.text()))).count();
        let named = rows.iter().take(MAX_TITLE_LINES).map(matches).enumerate().rev().max_by_key(|(_, count)| *count);
        Self { dialect, rows, width, agreeing, named: named.filter(|(_, count)| *count > 0) }
    }

    fn score(&self) -> (usize, usize, usize) {
        (self.named.map_or(0, |(_, count)| count), self.agreeing, self.width)
    }

    /// The first row that spans the table, unless it is one of a few narrower lines that a gap sets apart.
    fn header_by_shape(&self) -> Option<usize> {
        let first = self.rows.iter().position(|row| row.filled() > 0)?;
        let usual = self.rows.iter().map(Row::filled).max()?.min(self.width);
        let is_title = |index: usize| {
            let row = &self.rows[index];
            let unnamed_index = row.fields.len() == self.width && row.fields.last().is_some_and(|last| !is_blank(last));
            let gap_follows =
                self.rows[index..].iter().take_while(|row| row.filled() < usual).any(|row| row.filled() == 0);
            row.filled() == 0
                || row.is_comment()
                || usual > 1 && !unnamed_index && (row.filled() * 2 <= usual || gap_follows)
        };
        let found = (first..self.rows.len().min(MAX_TITLE_LINES)).find(|&index| !is_title(index));
        Some(found.filter(|&index| !self.rows[index].looks_like_data()).unwrap_or(first))
    }

    /// A row that names a few columns may be data, such as `name,value` above `id,7`.
    fn header_by_names(&self) -> Option<usize> {
        let (index, count) = self.named?;
        (count * 2 > self.rows[index].filled() && !self.rows[index].looks_like_data()).then_some(index)
    }

    /// DMS writes no header unless told to: its records are an operation, perhaps a time, and the table's columns.
    fn dms_names(&self, options: &ReadOptions, target: &Target) -> Option<Vec<String>> {
        let filled = || self.rows.iter().filter(|row| row.filled() > 0);
        let has_op = filled().all(|row| matches!(row.fields[0].raw, "I" | "U" | "D"));
        let columns = target.schema.fields().iter().map(|field| field.name().clone());
        let time = options.time_column.clone().unwrap_or_else(|| crate::log::DMS_TIME_COLUMN.to_owned());
        let second_is_time = filled().next()?.fields.get(1).is_some_and(|field| Moment::parse_iso(field.raw).is_some());
        let leading = match self.width.checked_sub(columns.len()).filter(|_| columns.len() > 0)? {
            0 if options.format == Some(Format::Dms) && self.named.is_none() => vec![],
            1 if has_op => vec!["Op".to_owned()],
            2 if has_op && second_is_time => vec!["Op".to_owned(), time],
            _ => return None,
        };
        Some(leading.into_iter().chain(columns).collect())
    }

    /// Makes room for a delimiter at the end of every record, and notes a space after each one.
    fn header(&self, index: usize) -> Header {
        let fields = &self.rows[index].fields;
        let padded = self.dialect.delimiter != b' '
            && fields.len() > 1
            && fields[1..].iter().all(|field| field.raw.starts_with(' '));
        let name = |field: &Cell| {
            let name = field.text();
            let unquoted = name.trim().strip_prefix('"').and_then(|name| name.strip_suffix('"'));
            unquoted.filter(|_| padded).unwrap_or(&name).to_owned()
        };
        let mut names: Vec<String> = fields.iter().map(name).collect();
        let mut below =
            self.rows[index + 1..].iter().take(SAMPLE_RECORDS / 2).filter(|row| row.filled() > 0).peekable();
        if below.peek().is_some()
            && below.all(|row| row.fields.len() == fields.len() + 1 && is_blank(&row.fields[fields.len()]))
        {
            names.push(String::new());
        }
        Header::new(Dialect { padded, ..self.dialect }, names)
    }
}

/// The header, and the offset of the first record after it; `None` if there is nothing but blank lines.
pub(crate) fn sniff(text: &str, options: &ReadOptions, target: &Target) -> Result<Option<(Header, usize)>, String> {
    let sample = best_sample(text, options, target);
    let Some(first) = sample.rows.iter().position(|row| row.filled() > 0) else { return Ok(None) };
    let start = sample.rows[0].start;
    if options.header != Some(true)
        && matches!(options.format, None | Some(Format::Dms))
        && let Some(names) = sample.dms_names(options, target)
    {
        return Ok(Some((Header::new(sample.dialect, names), start)));
    }
    if options.header == Some(false) {
        let names = match target.schema.fields() {
            fields if fields.is_empty() => {
                (1..=sample.rows[first].fields.len()).map(|n| format!("column{n}")).collect()
            }
            fields => fields.iter().map(|field| field.name().clone()).collect(),
        };
        return Ok(Some((Header::new(sample.dialect, names), start)));
    }
    let found = sample.header_by_names().or_else(|| sample.header_by_shape());
    let index = found.filter(|_| options.skip_rows.is_none()).unwrap_or(first);
    let names_a_column = sample.named.is_some_and(|(row, _)| row == index);
    if options.header.is_none() && !names_a_column && sample.rows[index].looks_like_data() {
        return Err(
            "the first record looks like data, not like a header; set header to false or true, or skip_rows".into()
        );
    }
    Ok(Some((sample.header(index), sample.rows[index].next)))
}

fn best_sample<'a>(text: &'a str, options: &ReadOptions, target: &Target) -> Sample<'a> {
    let names = target.schema.fields().iter().map(|field| field.name());
    let known: HashSet<String> = names.chain(&target.key).map(|name| fold(name)).collect();
    // Excel's own way to name the delimiter.
    let (hinted, start) = match text.as_bytes() {
        [_, _, _, b'=', byte, b'\r', b'\n', ..] if is_any(&text[..3], &["sep"]) => (Some(*byte), 7),
        [_, _, _, b'=', byte, b'\r' | b'\n', ..] if is_any(&text[..3], &["sep"]) => (Some(*byte), 6),
        _ => (None, 0),
    };
    let sample = |delimiter| {
        let dialect = Dialect {
            delimiter,
            quotes: !options.no_quotes,
            backslash_escapes: options.backslash_escapes,
            padded: false,
        };
        Sample::new(text, start, dialect, &known)
    };
    if let Some(delimiter) = options.delimiter.or(hinted) {
        return sample(delimiter);
    }
    // On a tie the comma wins.
    [b'\t', b';', b'|']
        .map(sample)
        .into_iter()
        .fold(sample(b','), |best, other| if other.score() > best.score() { other } else { best })
}
