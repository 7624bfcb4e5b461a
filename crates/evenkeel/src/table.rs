//! Rows as a table whose columns line up.

use std::io::{self, Write};

use arrow::{array::RecordBatch, datatypes::Schema};
use evenkeel_engine::{Error, text::TextColumn};
use unicode_width::UnicodeWidthStr;

use crate::output::{cannot_print, count, printable};

/// Rows are measured this many at a time, so a long result needs little memory. Columns only ever grow.
const PAGE_ROWS: usize = 10_000;
/// A value wider than this is shown whole, but does not widen its column.
const MAX_WIDTH: usize = 200;

pub struct Table<W> {
    out: W,
    /// Taken when it is printed.
    header: Option<Vec<String>>,
    is_numeric: Vec<bool>,
    widths: Vec<usize>,
    page: Vec<Vec<String>>,
    rows: usize,
}

impl<W: Write> Table<W> {
    pub fn new(out: W, schema: &Schema) -> Self {
        let header: Vec<_> = schema.fields().iter().map(|field| printable(field.name()).into_owned()).collect();
        Self {
            out,
            is_numeric: schema.fields().iter().map(|field| field.data_type().is_numeric()).collect(),
            widths: header.iter().map(|name| name.width()).collect(),
            header: Some(header),
            page: Vec::new(),
            rows: 0,
        }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        let columns: Vec<_> = batch.columns().iter().map(|column| TextColumn::new(column.as_ref())).collect();
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            let mut cells = Vec::with_capacity(columns.len());
            for (column, width) in columns.iter().zip(&mut self.widths) {
                text.clear();
                let is_present = column.write(row, &mut text).map_err(cannot_print)?;
                let cell = printable(if is_present { &text } else { "NULL" });
                *width = cell.width().min(MAX_WIDTH).max(*width);
                cells.push(cell.into_owned());
            }
            self.page.push(cells);
            if self.page.len() == PAGE_ROWS {
                self.print_page().map_err(cannot_print)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.print_page().and_then(|()| writeln!(self.out, "({})", count(self.rows, "row"))).map_err(cannot_print)
    }

    fn print_page(&mut self) -> io::Result<()> {
        if let Some(header) = self.header.take() {
            self.print_row(&header)?;
            let rules: Vec<_> = self.widths.iter().map(|width| "-".repeat(width + 2)).collect();
            writeln!(self.out, "{}", rules.join("+"))?;
        }
        self.rows += self.page.len();
        std::mem::take(&mut self.page).iter().try_for_each(|cells| self.print_row(cells))
    }

    fn print_row(&mut self, cells: &[String]) -> io::Result<()> {
        for (index, cell) in cells.iter().enumerate() {
            let padding = " ".repeat(self.widths[index].saturating_sub(cell.width()));
            let separator = if index == 0 { " " } else { " | " };
            if self.is_numeric[index] {
                write!(self.out, "{separator}{padding}{cell}")?;
            } else if index + 1 < cells.len() {
                write!(self.out, "{separator}{cell}{padding}")?;
            } else {
                write!(self.out, "{separator}{cell}")?;
            }
        }
        writeln!(self.out)
    }
}
