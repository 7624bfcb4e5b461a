//! Finds the dialect and the header in the first records of a file, and tells what it guessed.
//!
//! The delimiter is the one that reveals the most of the table's column names, or else the one that splits most
//! records into the same number of fields. Lines above the header are skipped only if they are clearly not data.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use arrow::datatypes::DataType;

use super::sample::{Row, SAMPLE_RECORDS, Sample, is_number_or_date};
use super::stray::is_total_label;
use super::{Dialect, Header, count_lines, is_blank};
use crate::changes::Target;
use crate::column::Cell;
use crate::input::{is_full_load, is_snowflake_unload};
use crate::log::DMS_TIME_COLUMN;
use crate::notices::{Notebook, counted};
use crate::options::{Format, ReadOptions};
use crate::read::fold;
use crate::value::{Moment, NULL_MARKERS, is_any, null_word};

/// The delimiter of a file of one column: the unit separator, which text does not have.
const NO_DELIMITER: u8 = 0x1f;

pub(crate) struct Sniffer<'a> {
    pub file: &'a str,
    pub options: &'a ReadOptions,
    pub target: &'a Target,
    pub notebook: &'a Notebook,
    /// Whether the text was made from a workbook's sheet.
    pub is_sheet: bool,
}

pub(crate) struct Sniffed {
    pub header: Header,
    /// The offset of the first record.
    pub start: usize,
    /// The lines before that which are not the header.
    pub skipped: u64,
    /// What the file writes for NULL, if that is not an empty field and no option says.
    pub null: Option<&'static str>,
}

impl Sniffer<'_> {
    /// `None` if there is nothing but blank lines.
    pub(crate) fn sniff(&self, text: &str) -> Result<Option<Sniffed>, String> {
        let sample = self.best_sample(text);
        let Some(first) = sample.rows.iter().position(|row| row.filled() > 0) else { return Ok(None) };
        let (mut header, first_record, header_lines) = match self.names_without_header(&sample, first) {
            Some(names) => (Header::new(sample.dialect, names), 0, 0),
            None => {
                let index = self.header_row(&sample, first, text)?;
                let row = &sample.rows[index];
                let has_ruler = self.options.skip_strays != Some(false)
                    && !self.is_sheet
                    && sample.rows.get(index + 1).is_some_and(Row::is_ruler);
                let header = self.written_header(&sample, index, has_ruler, text)?;
                let lines = count_lines(&text.as_bytes()[row.start..row.next]);
                (header, index + 1 + usize::from(has_ruler), lines)
            }
        };
        let start = sample.rows[..first_record].last().map_or(sample.rows[0].start, |row| row.next);
        let records = &sample.rows[first_record..];
        header.typed = self.typed_columns(&header, records);
        let null = self.null_marker(&header, records);
        Ok(Some(Sniffed { header, start, skipped: count_lines(&text.as_bytes()[..start]) - header_lines, null }))
    }

    fn say(&self, topic: &str, text: impl std::fmt::Display) {
        self.notebook.say(topic, self.file, text);
    }

    fn table_columns(&self) -> Vec<String> {
        self.target.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    fn best_sample<'t>(&self, text: &'t str) -> Sample<'t> {
        let options = self.options;
        let known: HashSet<String> = self.table_columns().iter().chain(&self.target.key).map(|it| fold(it)).collect();
        if self.is_sheet {
            return Sample::new(text, 0, Dialect { bare_numbers: true, ..Dialect::of(b',') }, &known);
        }
        // Excel's own way to name the delimiter.
        let (hinted, start) = match text.as_bytes() {
            [_, _, _, b'=', byte, b'\r', b'\n', ..] if is_any(&text[..3], &["sep"]) => (Some(*byte), 7),
            [_, _, _, b'=', byte, b'\r' | b'\n', ..] if is_any(&text[..3], &["sep"]) => (Some(*byte), 6),
            _ => (None, 0),
        };
        let sample = |dialect| Sample::new(text, start, dialect, &known);
        let split_at = |delimiter| {
            let quotes = !options.no_quotes;
            sample(Dialect { quotes, backslash_escapes: options.backslash_escapes, ..Dialect::of(delimiter) })
        };
        let given = options.delimiter.or(hinted);
        let mut best = split_at(given.unwrap_or(b','));
        for other in [b'\t', b';', b'|'].into_iter().filter(|_| given.is_none()).map(split_at) {
            // On a tie the comma wins.
            if other.score() > best.score() {
                best = other;
            }
        }
        let head = &text[..best.rows.last().map_or(0, |row| row.next)];
        if head.contains('\\') || options.backslash_escapes || is_snowflake_unload(Path::new(self.file)) {
            let escaped = sample(Dialect { bare_escapes: true, ..best.dialect });
            if self.escapes_bare_fields(&best, &escaped, head) {
                return escaped;
            }
        }
        if given.is_none() && is_one_column_with_commas(&best) {
            self.say(
                "one column",
                "it was read as one column, though some lines have commas; delimiter overrules that",
            );
            return sample(Dialect { delimiter: NO_DELIMITER, ..best.dialect });
        }
        best
    }

    /// Snowflake and MySQL quote nothing, and put a backslash before a delimiter in a value. Writers that do quote
    /// leave the backslashes of other fields alone.
    fn escapes_bare_fields(&self, plain: &Sample, escaped: &Sample, head: &str) -> bool {
        let is_quoted = |field: &Cell| !field.raw.is_empty() && super::is_quoted(field, head.as_bytes());
        let has_quotes = plain.dialect.quotes && plain.rows.iter().flat_map(|row| &row.fields).any(is_quoted);
        let misfits = |sample: &Sample| sample.filled_rows().filter(|row| row.fields.len() != sample.width).count();
        let mends_widths = misfits(escaped) == 0 && misfits(plain) > 0 && escaped.width > 1;
        if self.options.backslash_escapes {
            return !has_quotes || mends_widths;
        }
        let is_asked_not_to = self.options.given.iter().any(|(name, _)| name == "escape");
        let does = !is_asked_not_to && !has_quotes && (mends_widths || is_snowflake_unload(Path::new(self.file)));
        if does && (mends_widths || head.contains("\\,") || head.contains("\\\\")) {
            self.say("escape", "a backslash was taken to protect the character after it; the option escape sets that");
        }
        does
    }

    /// The columns of a file whose first record is data, if it is known to be one.
    fn names_without_header(&self, sample: &Sample, first: usize) -> Option<Vec<String>> {
        if self.options.header != Some(true)
            && let Some(names) = self.dms_names(sample)
        {
            return Some(names);
        }
        let (row, columns) = (&sample.rows[first], self.table_columns());
        let is_bare_unload = is_snowflake_unload(Path::new(self.file))
            && sample.named.is_none()
            && if columns.is_empty() { row.looks_like_data() } else { row.fields.len() == columns.len() };
        match self.options.header {
            Some(false) => {}
            None if is_bare_unload => {
                self.say("header", "it was read without a header, as Snowflake unloads; the option header sets that");
            }
            _ => return None,
        }
        let numbered = || (1..=row.fields.len()).map(|number| format!("column{number}")).collect();
        Some(if columns.is_empty() { numbered() } else { columns })
    }

    /// DMS writes no header unless told to: its records are an operation, perhaps a time, and the table's columns.
    /// Those of its full load lack the operation.
    fn dms_names(&self, sample: &Sample) -> Option<Vec<String>> {
        let (options, columns) = (self.options, self.table_columns());
        let is_full_load = is_full_load(Path::new(self.file));
        let may_be_dms = options.format.is_none_or(|format| format == Format::Dms || is_full_load);
        let lacks_op = (options.format == Some(Format::Dms) || is_full_load) && sample.named.is_none();
        let time = options.time_column.as_ref().or(options.position_columns.first());
        let time = time.map_or(DMS_TIME_COLUMN, String::as_str);
        let first = sample.filled_rows().next().filter(|_| may_be_dms && !columns.is_empty())?;
        let is_time = |index: usize| Moment::parse_iso(first.fields[index].raw).is_some();
        let leading: &[&str] = match sample.width.checked_sub(columns.len()).filter(|it| *it < first.fields.len())? {
            0 if lacks_op => &[],
            1 if has_operations(sample) => &["Op"],
            1 if lacks_op && is_time(0) => &[time],
            2 if has_operations(sample) && is_time(1) => &["Op", time],
            _ => return None,
        };
        Some(leading.iter().map(|name| (*name).to_owned()).chain(columns).collect())
    }

    fn header_row(&self, sample: &Sample, first: usize, text: &str) -> Result<usize, String> {
        let index = sample.header().filter(|_| self.options.skip_rows.is_none()).unwrap_or(first);
        let row = &sample.rows[index];
        let names_a_column = sample.named.is_some_and(|(named, _)| named == index);
        let is_dms = sample.width > 1 && sample.agreeing > 1 && has_operations(sample);
        if self.options.header.is_none() && !names_a_column && (row.looks_like_data() || is_dms) {
            let advice = "set header to false or true, or skip_rows";
            return Err(format!("the first record looks like data, not like a header; {advice}"));
        }
        if index > first {
            let above = count_lines(&text.as_bytes()[..row.start]);
            let lines = counted(above, "line");
            self.say("title", format!("skipped {lines} above the header; the option skip_rows sets how many"));
        }
        Ok(index)
    }

    /// Makes room for a delimiter at the end of every record, and notes a space after each one.
    fn written_header(&self, sample: &Sample, index: usize, has_ruler: bool, text: &str) -> Result<Header, String> {
        let row = &sample.rows[index];
        if has_ruler && row.fields.len() == 1 && sample.rows[index + 1].fields[0].raw.contains("- -") {
            return Err("its columns are lined up with spaces; export it with a delimiter, as sqlcmd -s, does".into());
        }
        let padded = sample.dialect.delimiter != b' ' && row.is_padded();
        let dialect = Dialect { padded, trimmed: has_ruler, ..sample.dialect };
        let names_of = |fields: &[Cell]| -> Vec<String> { fields.iter().map(|it| name_of(it, padded)).collect() };
        let mut names = names_of(&row.fields);

        let mut narrower = Vec::new();
        if self.options.skip_strays != Some(false) && names.len() > 1 {
            for wider in headers_that_extend(row, sample.dialect, text).iter().map(|fields| names_of(fields)) {
                if wider.len() > names.len() && wider.starts_with(&names) {
                    narrower.push(std::mem::replace(&mut names, wider).len());
                }
            }
        }
        let width = names.len();
        let below = || sample.rows[index + 1..].iter().take(SAMPLE_RECORDS / 2).filter(|row| row.filled() > 0);
        let ends_in_delimiter = |row: &Row| row.fields.len() == width + 1 && is_blank(&row.fields[width]);
        if below().next().is_some() && below().all(ends_in_delimiter) {
            names.push(String::new());
        }
        let header = Header { is_written: true, narrower, ..Header::new(dialect, names) };
        let has_value = |column: usize| below().any(|row| row.fields.get(column).is_some_and(|it| !is_blank(it)));
        if let Some(&column) = header.nameless.iter().find(|&&column| column > 0 && has_value(column)) {
            let name = &header.names[column];
            self.say("nameless", format!("the header has no name for {name}; if it is a title, set skip_rows"));
        }
        Ok(header)
    }

    /// Which columns hold something other than text: by the table, or else by these records.
    fn typed_columns(&self, header: &Header, records: &[Row]) -> Vec<bool> {
        let fields = self.target.schema.fields().iter();
        let declared: HashMap<String, bool> =
            fields.map(|it| (fold(it.name()), *it.data_type() != DataType::Utf8)).collect();
        let is_typed = |(column, name): (usize, &String)| {
            let texts = records.iter().filter_map(|row| row.fields.get(column)).map(|field| field.word().trim());
            let is_value = |text: &&str| !text.is_empty() && null_word(text).is_none() && !is_total_label(text);
            let mut values = texts.filter(is_value).filter(|text| *text != name.trim()).peekable();
            declared
                .get(&fold(name))
                .copied()
                .unwrap_or_else(|| values.peek().is_some() && values.all(is_number_or_date))
        };
        header.names.iter().enumerate().map(is_typed).collect()
    }

    /// `NULL` among numbers can only be NULL, and then it is so among text too: SQL Server's tools write that, and
    /// Snowflake and MySQL write `\N`.
    fn null_marker(&self, header: &Header, records: &[Row]) -> Option<&'static str> {
        if self.options.null.is_some() || self.is_sheet {
            return None;
        }
        let records = || records.iter().filter(|row| row.filled() > 0 && row.fields.len() == header.names.len());
        let has = |marker: &str, is_typed: bool| {
            let mut fields = records().flat_map(|row| row.fields.iter().zip(&header.typed));
            fields.any(|(field, typed)| *typed == is_typed && field.word().trim() == marker)
        };
        let found: Vec<&str> = NULL_MARKERS.into_iter().filter(|marker| has(marker, true)).collect();
        let marker = match found[..] {
            [only] if !has("", true) => Some(only),
            [] if is_snowflake_unload(Path::new(self.file)) && has("\\N", false) => Some("\\N"),
            _ => None,
        };
        match (marker, NULL_MARKERS.into_iter().find(|marker| has(marker, false))) {
            (Some(marker), _) => self.say("null", format!("{marker} was read as NULL; the option null sets that")),
            (None, Some(word)) => {
                self.say("not null", format!("{word} was kept as text; the option null makes it NULL"))
            }
            (None, None) => {}
        }
        marker
    }
}

fn has_operations(sample: &Sample) -> bool {
    sample.filled_rows().all(|row| matches!(row.fields[0].raw, "I" | "U" | "D"))
}

/// Such as a list of names, a few of them written `Smith, Al`.
fn is_one_column_with_commas(sample: &Sample) -> bool {
    let mut wide = sample.filled_rows().filter(|row| row.fields.len() > 1).peekable();
    let starts_narrow = sample.filled_rows().next().is_some_and(|row| row.fields.len() == 1);
    let is_prose = |row: &Row| row.is_padded() && !row.fields[0].raw.starts_with("# ");
    sample.width == 1
        && sample.named.is_none_or(|(_, count)| count == 1)
        && starts_narrow
        && wide.peek().is_some()
        && wide.all(is_prose)
}

fn name_of(field: &Cell, is_padded: bool) -> String {
    let name = field.text();
    let unquoted = name.trim().strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    unquoted.filter(|_| is_padded).unwrap_or(&name).to_owned()
}

/// The later lines that begin with all of a header, and go on.
fn headers_that_extend<'t>(header: &Row, dialect: Dialect, text: &'t str) -> Vec<Vec<Cell<'t>>> {
    let start = format!("\n{}{}", text[header.start..header.next].trim_end(), char::from(dialect.delimiter));
    let found = memchr::memmem::find_iter(text.as_bytes(), &start).take(SAMPLE_RECORDS).map(|at| {
        let mut fields = Vec::new();
        dialect.record(text, at + 1, "", &mut fields);
        fields
    });
    found.collect()
}
