//! A workbook's sheet as CSV, so that titles, totals and types are found as in any other table that a person saved.
//!
//! Numbers are bare and all else is in quotes. A line is a row of the sheet, unless a cell above it has a line break.

use std::io::{Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets, open_workbook_auto_from_rs};

use super::Bytes;
use crate::error::{Error, Result};
use crate::notices::Notebook;
use crate::read::MAX_COLUMNS;
use crate::value::Unit;
use crate::value::calendar::{write_date, write_time, write_timestamp};

/// A workbook is read in memory.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_SHEET_BYTES: usize = 1 << 30;
const MAX_NOTE_LINES: usize = 20;
const MILLIS_PER_DAY: i64 = 86_400_000;

type Workbook<'a> = Sheets<Cursor<&'a [u8]>>;

/// `wanted` is a sheet's name, or its number from 1. Without it, the first visible sheet with a table is taken.
pub(crate) fn sheet_as_csv(name: &str, bytes: Bytes, wanted: Option<&str>, notebook: &Notebook) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    bytes.take(MAX_FILE_BYTES + 1).read_to_end(&mut file).map_err(|cause| Error::io(name, cause))?;
    if file.len() as u64 > MAX_FILE_BYTES {
        let cause = format!("it is a ZIP archive, or a workbook over the limit of {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Error::in_file(name, format!("{cause}; unpack it, or save it as CSV")));
    }
    // The library panics on some kinds of damage.
    let sheet = catch_unwind(AssertUnwindSafe(|| chosen_sheet(&file, wanted, name, notebook)));
    let sheet = sheet.unwrap_or_else(|_| Err("the workbook is damaged".into()));
    let sheet = sheet.map_err(|cause| Error::in_file(name, cause))?;
    if let Some(row) = sheet.uncomputed {
        let text = "a formula has no saved result, and is NULL; open the workbook in a spreadsheet and save it";
        notebook.say_at("formula", name, u64::from(row) + 1, text);
    }
    sheet.csv().map_err(|cause| Error::in_file(name, cause))
}

fn chosen_sheet(file: &[u8], wanted: Option<&str>, name: &str, notebook: &Notebook) -> Result<Sheet, String> {
    let mut workbook = open_workbook_auto_from_rs(Cursor::new(file)).map_err(|_| match file.starts_with(b"PK") {
        true => "it is a ZIP archive, or an Excel workbook that is cut off; unpack it, or save it again",
        false => "it is not an Excel workbook that can be read; if it has a password, save it without one",
    })?;
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let listed = |sheets: &[calamine::Sheet]| {
        sheets.iter().take(20).map(|sheet| format!("'{}'", sheet.name)).collect::<Vec<_>>().join(", ")
    };
    if let Some(wanted) = wanted {
        let by_name = sheets.iter().find(|sheet| sheet.name.trim().to_lowercase() == wanted.trim().to_lowercase());
        let found = by_name.or_else(|| sheets.get(wanted.parse::<usize>().ok()?.checked_sub(1)?));
        let found = found.ok_or_else(|| format!("it has no sheet '{wanted}', only {}", listed(&sheets)))?;
        return Sheet::read(&mut workbook, &found.name);
    }
    sheets.retain(|sheet| sheet.visible == SheetVisible::Visible);
    let mut chosen: Option<(usize, Sheet)> = None;
    for (index, candidate) in sheets.iter().enumerate() {
        let sheet = Sheet::read(&mut workbook, &candidate.name)?;
        if !sheet.is_note() {
            chosen = Some((index, sheet));
            break;
        }
        if chosen.is_none() && !sheet.cells.is_empty() {
            chosen = Some((index, sheet));
        }
    }
    let Some((index, sheet)) = chosen else { return Ok(Sheet::default()) };
    let read = sheets.remove(index).name;
    if !sheets.is_empty() {
        notebook.say(
            "sheet",
            name,
            format!("sheet '{read}' was read, and not {}; the option sheet chooses", listed(&sheets)),
        );
    }
    Ok(sheet)
}

/// Only the cells that have a value, so that one far from the others costs no more than any.
#[derive(Default)]
struct Sheet {
    cells: Vec<Placed>,
    /// The fields of all cells, one after another.
    text: String,
    /// The first row with a formula that its writer did not compute.
    uncomputed: Option<u32>,
}

struct Placed {
    row: u32,
    column: u32,
    field: std::ops::Range<usize>,
}

impl Sheet {
    fn read(workbook: &mut Workbook, name: &str) -> Result<Self, String> {
        let damaged = |cause: &dyn std::fmt::Display| format!("sheet '{name}' cannot be read: {cause}");
        let mut sheet = Self::default();
        if let Sheets::Xlsx(workbook) = workbook {
            let mut cells = workbook.worksheet_cells_reader(name).map_err(|cause| damaged(&cause))?;
            while let Some(cell) = cells.next_cell_with_formula().map_err(|cause| damaged(&cause))? {
                let value = Data::from(cell.value);
                if value == Data::Empty && cell.formula.is_some_and(|formula| !formula.is_empty()) {
                    sheet.uncomputed.get_or_insert(cell.pos.0);
                }
                sheet.push(cell.pos.0, cell.pos.1, &value)?;
            }
        } else {
            let range = workbook.worksheet_range(name).map_err(|cause| damaged(&cause))?;
            let (top, left) = range.start().unwrap_or_default();
            for (row, column, value) in range.used_cells() {
                sheet.push(top + row as u32, left + column as u32, value)?;
            }
        }
        sheet.cells.sort_by_key(|cell| (cell.row, cell.column));
        sheet.cells.dedup_by_key(|cell| (cell.row, cell.column));
        Ok(sheet)
    }

    fn push(&mut self, row: u32, column: u32, value: &Data) -> Result<(), String> {
        let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
        let field = match value {
            Data::Empty => return Ok(()),
            Data::String(text) if text.is_empty() => return Ok(()),
            Data::Int(_) | Data::Float(_) => value.to_string(),
            Data::DateTime(time) => quoted(&time_text(time)),
            _ => quoted(&value.to_string()),
        };
        let start = self.text.len();
        self.text.push_str(&field);
        self.cells.push(Placed { row, column, field: start..self.text.len() });
        check_size(self.text.len() + self.cells.len() * size_of::<Placed>())
    }

    /// Whether it has at most a few lines of text in one column, as a cover sheet does.
    fn is_note(&self) -> bool {
        let is_line =
            |cell: &Placed| cell.column == self.cells[0].column && self.text[cell.field.clone()].starts_with('"');
        self.cells.len() <= MAX_NOTE_LINES && self.cells.iter().all(is_line)
    }

    fn csv(&self) -> Result<Vec<u8>, String> {
        let left = self.cells.iter().map(|cell| cell.column).min().unwrap_or(0);
        let right = self.cells.iter().map(|cell| cell.column).max().unwrap_or(0);
        if (right - left) as usize >= MAX_COLUMNS {
            return Err(format!("the sheet spans more than the limit of {MAX_COLUMNS} columns; clear its stray cells"));
        }
        let rows = || self.cells.chunk_by(|a, b| a.row == b.row);
        let height = self.cells.last().map_or(0, |cell| cell.row as usize);
        check_size(rows().count().saturating_mul((right - left) as usize).saturating_add(height))?;
        let mut csv = Vec::with_capacity(self.text.len() + self.cells.len());
        let mut line = 0;
        for cells in rows() {
            csv.resize(csv.len() + (cells[0].row - line) as usize, b'\n');
            line = cells[0].row;
            let mut column = left;
            for cell in cells {
                csv.resize(csv.len() + (cell.column - column) as usize, b',');
                csv.extend(self.text[cell.field.clone()].bytes());
                column = cell.column;
            }
            csv.resize(csv.len() + (right - column) as usize, b',');
        }
        Ok(csv)
    }
}

fn check_size(bytes: usize) -> Result<(), String> {
    match bytes > MAX_SHEET_BYTES {
        true => Err(format!("the sheet is over the limit of {} GiB; save it as CSV", MAX_SHEET_BYTES >> 30)),
        false => Ok(()),
    }
}

/// A date is a count of days with a format. One below a day is a time, and a whole one has no time.
fn time_text(time: &ExcelDateTime) -> String {
    let mut text = String::new();
    let is_length = time.is_duration() || time.as_f64() < 1.0;
    // The library's arithmetic overflows far beyond the year 9999, where a spreadsheet's dates end.
    let moment = (!is_length && time.as_f64() < 3e6).then(|| time.as_datetime()).flatten();
    match moment.map(|moment| moment.and_utc().timestamp_millis()) {
        Some(millis) if millis % MILLIS_PER_DAY == 0 => write_date(millis / MILLIS_PER_DAY, &mut text),
        Some(millis) => write_timestamp(millis, Unit::Millis, None, &mut text),
        None if is_length => {
            write_time((time.as_f64() * MILLIS_PER_DAY as f64).round() as i64, Unit::Millis, &mut text)
        }
        None => text = time.as_f64().to_string(),
    }
    text
}
