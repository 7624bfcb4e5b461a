//! The first records of a file under one dialect, and where among them the header stands.

use std::collections::HashSet;

use super::{Dialect, is_blank};
use crate::column::Cell;
use crate::read::fold;
use crate::value::Moment;
use crate::value::number::to_plain;

pub(super) const SAMPLE_RECORDS: usize = 200;
const MAX_TITLE_LINES: usize = 50;

pub(super) fn is_number(text: &str) -> bool {
    to_plain(text, '.').or_else(|| to_plain(text, ',')).is_some()
}

pub(super) fn is_number_or_date(text: &str) -> bool {
    is_number(text) || Moment::parse_iso(text).is_some()
}

pub(super) struct Row<'a> {
    pub fields: Vec<Cell<'a>>,
    pub start: usize,
    pub next: usize,
}

impl Row<'_> {
    pub(super) fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !is_blank(field)).count()
    }

    fn is_comment(&self) -> bool {
        self.fields.first().is_some_and(|field| field.raw.starts_with("# "))
    }

    /// Whether it holds numbers or dates. Beside words, years and dates may well be column names.
    pub(super) fn looks_like_data(&self) -> bool {
        let texts = || self.fields.iter().filter(|field| !is_blank(field)).map(|field| field.raw.trim());
        let is_year = |text: &str| text.parse().is_ok_and(|year: u32| (1800..2200).contains(&year));
        texts().any(|text| is_number(text) && !is_year(text)) || texts().all(is_number_or_date)
    }

    /// Whether a space follows each delimiter.
    pub(super) fn is_padded(&self) -> bool {
        self.fields.len() > 1 && self.fields[1..].iter().all(|field| field.raw.starts_with(' '))
    }

    /// Whether it is the line of dashes that `sqlcmd` and `psql` draw under a header.
    pub(super) fn is_ruler(&self) -> bool {
        let is_line = |field: &Cell| !is_blank(field) && field.raw.bytes().all(|byte| b"-+ ".contains(&byte));
        self.fields.iter().all(is_line) && self.fields.iter().any(|field| field.raw.contains("--"))
    }
}

pub(super) struct Sample<'a> {
    pub dialect: Dialect,
    pub rows: Vec<Row<'a>>,
    /// The number of fields in the table, and how many records have it.
    pub width: usize,
    pub agreeing: usize,
    /// The row that names the most of the table's columns, and how many.
    pub named: Option<(usize, usize)>,
}

impl<'a> Sample<'a> {
    pub(super) fn new(text: &'a str, mut at: usize, dialect: Dialect, known: &HashSet<String>) -> Self {
        let mut rows = Vec::new();
        while at < text.len() && rows.len() < SAMPLE_RECORDS {
            let mut fields = Vec::new();
            let next = dialect.record(text, at, "", &mut fields).next;
            rows.push(Row { fields, start: at, next });
            at = next;
        }
        let (agreeing, width) = table_width(&rows).unwrap_or((0, 1));
        let matches = |row: &Row| row.fields.iter().filter(|field| known.contains(&fold(&field.text()))).count();
        let named = rows.iter().take(MAX_TITLE_LINES).map(matches).enumerate().rev().max_by_key(|(_, count)| *count);
        Self { dialect, rows, width, agreeing, named: named.filter(|(_, count)| *count > 0) }
    }

    pub(super) fn score(&self) -> (usize, usize, usize) {
        (self.named.map_or(0, |(_, count)| count), self.agreeing, self.width)
    }

    pub(super) fn filled_rows(&self) -> impl Iterator<Item = &Row<'a>> + Clone {
        self.rows.iter().filter(|row| row.filled() > 0)
    }

    pub(super) fn header(&self) -> Option<usize> {
        let found = self.header_by_names().or_else(|| self.header_by_shape())?;
        Some(self.narrower_header_above(found).unwrap_or(found))
    }

    /// A row that names a few columns may be data, such as `name,value` above `id,7`.
    fn header_by_names(&self) -> Option<usize> {
        let (index, count) = self.named?;
        (count * 2 > self.rows[index].filled() && !self.rows[index].looks_like_data()).then_some(index)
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
            let is_short = row.filled() * 2 <= usual && !(index == first && self.leaves_last_columns_unnamed(index));
            row.filled() == 0 || row.is_comment() || usual > 1 && !unnamed_index && (is_short || gap_follows)
        };
        let found = (first..self.rows.len().min(MAX_TITLE_LINES)).find(|&index| !is_title(index));
        Some(found.filter(|&index| !self.rows[index].looks_like_data()).unwrap_or(first))
    }

    /// `name,city,,` is a header, unless the next row is one: words, where the rows below it have numbers.
    fn leaves_last_columns_unnamed(&self, index: usize) -> bool {
        let [row, next, below @ ..] = &self.rows[index..] else { return false };
        let names = row.fields.iter().take_while(|field| !is_blank(field)).count();
        let is_plain = |row: &Row| !row.fields.iter().any(|field| is_number_or_date(field.raw.trim()));
        let next_is_header = !next.looks_like_data() && !below.iter().all(is_plain);
        row.fields.len() == self.width && names > 1 && is_plain(row) && next.filled() > names && !next_is_header
    }

    /// Where two exports were joined and the second has more columns, the first one's rows are no title.
    fn narrower_header_above(&self, index: usize) -> Option<usize> {
        let names: HashSet<String> = self.rows[index].fields.iter().map(|field| fold(&field.text())).collect();
        (0..index.saturating_sub(1)).find(|&above| {
            let (row, next) = (&self.rows[above], &self.rows[above + 1]);
            let is_name = |field: &Cell| !is_blank(field) && names.contains(&fold(&field.text()));
            row.fields.len() > 1 && row.fields.iter().all(is_name) && next.fields.len() == row.fields.len()
        })
    }
}

/// How many records have the table's number of fields, and that number; `None` for a single column.
fn table_width(rows: &[Row]) -> Option<(usize, usize)> {
    let rows: Vec<&Row> = rows.iter().filter(|row| row.filled() > 0 && !row.is_comment()).collect();
    let of_width = |width: usize| rows.iter().filter(move |row| row.fields.len() == width);
    let votes = rows.iter().map(|row| (of_width(row.fields.len()).count(), row.fields.len()));
    let (agreeing, width) = votes.filter(|(_, width)| *width > 1).max()?;

    // A report may have more lines of `name,value` above its table than rows in it.
    let last_width = rows.last()?.fields.len();
    let (above, table) = rows.split_at(rows.iter().position(|row| row.fields.len() == last_width)?);
    let is_labelled = |row: &&Row| row.fields.len() <= 2 && !is_number_or_date(row.fields[0].raw.trim());
    let is_table = table.len() > 1 && table.iter().all(|row| row.fields.len() == last_width);
    if last_width >= 4 && is_table && above.iter().all(is_labelled) && !table[0].looks_like_data() {
        return Some((table.len(), last_width));
    }
    // A stray delimiter does not make a table of a single column; a title above a short one does not unmake it.
    let is_prose = of_width(width).all(|row| row.is_padded() && !row.looks_like_data());
    (agreeing * 2 >= rows.len() || last_width == width && agreeing > 1 && !is_prose).then_some((agreeing, width))
}
