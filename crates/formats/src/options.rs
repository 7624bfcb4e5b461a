use std::fmt;
use std::str::FromStr;

use encoding_rs::Encoding;

use crate::error::{Error, Result};
use crate::value::{DateFormat, Mark, Unit, parse_bool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    Json,
    Parquet,
    Avro,
    Excel,
    Debezium,
    Maxwell,
    Canal,
    Wal2json,
    Dms,
    /// The change feed of a Delta table.
    Delta,
    Changes,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Parquet => "parquet",
            Self::Avro => "avro",
            Self::Excel => "excel",
            Self::Debezium => "debezium",
            Self::Maxwell => "maxwell",
            Self::Canal => "canal",
            Self::Wal2json => "wal2json",
            Self::Dms => "dms",
            Self::Delta => "delta",
            Self::Changes => "changes",
        }
    }

    pub fn is_change_log(self) -> bool {
        !self.can_be_written() && !matches!(self, Self::Avro | Self::Excel)
    }

    pub(crate) fn can_be_written(self) -> bool {
        matches!(self, Self::Csv | Self::Json | Self::Parquet)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        const EXPECTED: &str =
            "csv, json, parquet, avro, excel, delta, debezium, maxwell, canal, wal2json, dms or changes";
        Ok(match name.to_ascii_lowercase().as_str() {
            "csv" | "tsv" => Self::Csv,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "parquet" => Self::Parquet,
            "avro" => Self::Avro,
            "excel" | "xlsx" | "xls" => Self::Excel,
            "delta" => Self::Delta,
            "debezium" => Self::Debezium,
            "maxwell" => Self::Maxwell,
            "canal" => Self::Canal,
            "wal2json" => Self::Wal2json,
            "dms" => Self::Dms,
            "changes" => Self::Changes,
            _ => return Err(Error::bad_option("format", name, EXPECTED)),
        })
    }
}

/// What to do when the input has a column that the table lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnNewColumn {
    #[default]
    Add,
    Ignore,
    Quarantine,
    Fail,
}

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The zone of times that name none; UTC if `None`.
    pub time_zone: Option<String>,
    /// Set bad records aside instead of failing.
    pub quarantine: bool,
    pub on_new_column: OnNewColumn,
    /// Every call of `set`, so that a rejected record can be read again in the same way.
    pub(crate) given: Vec<(String, String)>,
    pub(crate) format: Option<Format>,
    pub(crate) source_tables: Vec<String>,
    pub(crate) position_columns: Vec<String>,
    pub(crate) op_column: Option<String>,
    pub(crate) time_column: Option<String>,
    pub(crate) delimiter: Option<u8>,
    pub(crate) no_quotes: bool,
    pub(crate) backslash_escapes: bool,
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) date_format: Option<DateFormat>,
    pub(crate) null: Option<String>,
    pub(crate) header: Option<bool>,
    pub(crate) skip_rows: Option<usize>,
    pub(crate) keep_empty_rows: bool,
    pub(crate) decimal_separator: Option<Mark>,
    /// Each for one column, or for all.
    pub(crate) time_units: Vec<(Option<String>, Unit)>,
    pub(crate) base64_decimals: Option<bool>,
    pub(crate) unavailable_value: Option<String>,
    pub(crate) base64_bytes: Option<bool>,
    /// Whether totals and repeated headers are left out; `None` if only those that are clearly no data.
    pub(crate) skip_strays: Option<bool>,
    /// Whether a column keeps its value when an update lacks it; `None` leaves that to the format.
    pub(crate) keep_missing: Option<bool>,
    pub(crate) field_prefix: Option<String>,
    pub(crate) sheet: Option<String>,
    /// The only folders that may give columns, by their names; `None` admits all.
    pub(crate) partition_columns: Option<Vec<String>>,
    pub(crate) delta_version: Option<u64>,
    pub(crate) delta_changes_from: Option<u64>,
}

impl ReadOptions {
    pub const NAMES: &[&str] = &[
        "format",
        "source_table",
        "position_column",
        "op_column",
        "time_column",
        "delimiter",
        "quote",
        "escape",
        "encoding",
        "date_format",
        "null",
        "header",
        "skip_rows",
        "empty_rows",
        "decimal_separator",
        "time_unit",
        "decimal_encoding",
        "unavailable_value",
        "binary_encoding",
        "stray_rows",
        "missing_fields",
        "field_prefix",
        "sheet",
        "hive_partitioning",
        "delta_version",
        "delta_changes_from",
    ];

    /// Why an option can be without effect.
    pub(crate) fn purpose(name: &str) -> &'static str {
        match name {
            "source_table" => "it is for a change log that names its tables",
            "position_column" => "the table holds the positions that the log itself gives",
            "op_column" | "time_column" => "it is for the formats changes and dms",
            "delimiter" | "quote" | "escape" => "it is for CSV",
            "encoding" => "it is for CSV and JSON",
            "skip_rows" => "it is for CSV, JSON and workbooks",
            "date_format" => "the input has no column of dates",
            "time_unit" => "it is for counts in a TIMESTAMP or TIME column; create the table with one first",
            "decimal_separator" => "the input has no column of numbers",
            "binary_encoding" => "it is for text in a BYTEA column; create the table with one first",
            "decimal_encoding" | "field_prefix" => "it is for Debezium",
            "unavailable_value" | "missing_fields" => "it is for change logs",
            "sheet" => "it is for workbooks",
            "hive_partitioning" => "no folder has a name such as day=2026-01-01",
            "delta_version" | "delta_changes_from" => "it is for the folder of a Delta table",
            _ => "it is for CSV and workbooks",
        }
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let name = name.to_ascii_lowercase();
        let bad = |expected: &str| Error::bad_option(&name, value, expected);
        let either = |no: &str, yes: &str| match value.to_ascii_lowercase() {
            given if given == no || given == yes => Ok(given == yes),
            _ => Err(bad(&format!("'{no}' or '{yes}'"))),
        };
        match name.as_str() {
            "format" => self.format = Some(value.parse()?),
            "source_table" => self.source_tables = list(value).ok_or_else(|| bad("one or more table names"))?,
            "position_column" => self.position_columns = list(value).ok_or_else(|| bad("one or more column names"))?,
            "op_column" => self.op_column = Some(value.trim().to_owned()),
            "time_column" => self.time_column = Some(value.trim().to_owned()),
            "delimiter" => self.delimiter = Some(delimiter(value)?),
            "quote" => self.no_quotes = value.is_empty() || either("\"", "none")?,
            "escape" => self.backslash_escapes = either("\"", "\\")?,
            "encoding" => {
                let expected = "a name such as utf-8, utf-16le, windows-1252 or shift_jis";
                self.encoding = Some(encoding(value).ok_or_else(|| bad(expected))?);
            }
            "date_format" => {
                let expected = "DMY, MDY or a pattern such as DD/MM/YYYY or %d/%m/%Y";
                self.date_format = Some(DateFormat::new(value).ok_or_else(|| bad(expected))?);
            }
            "null" => self.null = Some(value.to_owned()),
            "header" => self.header = Some(flag(&name, value)?),
            "skip_rows" => self.skip_rows = Some(value.parse().map_err(|_| bad("a number of lines"))?),
            "empty_rows" => self.keep_empty_rows = either("skip", "keep")?,
            "decimal_separator" => {
                self.decimal_separator = Some(if either(".", ",")? { Mark::Comma } else { Mark::Point });
            }
            "time_unit" => {
                let expected = "s, ms, us or ns, or a list such as 'created=ms, updated=us'";
                self.time_units = time_units(value).ok_or_else(|| bad(expected))?;
            }
            "decimal_encoding" => self.base64_decimals = Some(either("string", "base64")?),
            "unavailable_value" if value.is_empty() => return Err(bad("the connector's placeholder")),
            "unavailable_value" => self.unavailable_value = Some(value.to_owned()),
            "binary_encoding" => self.base64_bytes = Some(either("hex", "base64")?),
            "stray_rows" => self.skip_strays = Some(either("keep", "skip")?),
            "missing_fields" => self.keep_missing = Some(either("null", "keep")?),
            "field_prefix" => self.field_prefix = Some(value.to_owned()),
            "sheet" => self.sheet = Some(value.to_owned()),
            "hive_partitioning" => self.partition_columns = (!flag(&name, value)?).then(Vec::new),
            "delta_version" => self.delta_version = Some(value.parse().map_err(|_| bad("a version's number"))?),
            "delta_changes_from" => {
                self.delta_changes_from = Some(value.parse().map_err(|_| bad("a version's number"))?);
            }
            _ => return Err(Error::unknown_option(&name, Self::NAMES)),
        }
        self.given.push((name, value.to_owned()));
        Ok(())
    }

    pub(crate) fn time_unit(&self, column: &str) -> Option<Unit> {
        let named = |name: &Option<String>| name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(column));
        let own = self.time_units.iter().find(|(name, _)| named(name));
        own.or_else(|| self.time_units.iter().find(|(name, _)| name.is_none())).map(|(_, unit)| *unit)
    }
}

pub(crate) fn flag(name: &str, value: &str) -> Result<bool> {
    parse_bool(value).ok_or_else(|| Error::bad_option(name, value, "true or false"))
}

pub(crate) fn delimiter(value: &str) -> Result<u8> {
    match value.as_bytes() {
        b"\\t" | b"tab" | b"TAB" => Ok(b'\t'),
        [byte] if !matches!(byte, b'"' | b'\r' | b'\n') => Ok(*byte),
        _ => Err(Error::bad_option("delimiter", value, "one ASCII character, or 'tab'")),
    }
}

fn list(value: &str) -> Option<Vec<String>> {
    value.split(',').map(str::trim).map(|item| (!item.is_empty()).then(|| item.to_owned())).collect()
}

fn encoding(name: &str) -> Option<&'static Encoding> {
    let label = match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
        "latin1" | "win1252" => "windows-1252",
        "cp932" => "shift_jis",
        "utf8sig" => "utf-8",
        "utf16" | "utf16le" => "utf-16le",
        "utf16be" => "utf-16be",
        _ => name,
    };
    Encoding::for_label_no_replacement(label.as_bytes())
}

fn time_units(value: &str) -> Option<Vec<(Option<String>, Unit)>> {
    let entry = |item: &str| match item.rsplit_once('=') {
        Some((column, unit)) => Some((Some(column.trim().to_owned()), Unit::named(unit.trim())?)),
        None => Some((None, Unit::named(item.trim())?)),
    };
    value.split(',').map(entry).collect()
}
