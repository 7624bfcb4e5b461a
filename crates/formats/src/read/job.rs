use std::collections::HashMap;

use arrow::datatypes::{DataType, SchemaRef};

use super::plan::Plan;

use crate::changes::{Source, Target};
use crate::column::{Mode, Rules, Style, Wire};
use crate::csv::Header;
use crate::error::Result;
use crate::input::Partition;
use crate::log::{Placeholders, names_coarse_position};
use crate::notices::{Notebook, unit_of};
use crate::options::{Format, ReadOptions};
use crate::value::Zone;

/// All that is fixed about the reading of one input.
pub(crate) struct Job {
    pub name: String,
    pub format: Format,
    pub options: ReadOptions,
    pub zone: Zone,
    pub placeholders: Placeholders,
    /// Set if the records are CSV; otherwise they are JSON.
    pub csv: Option<Header>,
    /// Set if the records stand for the rows of a Parquet file.
    pub file_schema: Option<SchemaRef>,
    /// Set if the records are changes that were set aside after reading, with the source of their positions.
    pub stored: Option<Option<Source>>,
    /// Set if the records were rejected before, with the conventions that their file showed.
    pub retry: Option<HashMap<String, Style>>,
    /// The folders above the file that give columns, to rows that lack them.
    pub partitions: Vec<Partition>,
    /// Whether the file is of DMS's full load.
    pub is_full_load: bool,
    /// Whether `position_column` takes the place of the positions that the format has of its own.
    pub orders_by_column: bool,
    pub has_coarse_positions: bool,
    pub notebook: Notebook,
}

impl Job {
    pub(super) fn new(
        name: &str,
        format: Format,
        options: &ReadOptions,
        target: &Target,
        notebook: &Notebook,
    ) -> Result<Self> {
        let zone = options.time_zone.as_deref().map(Zone::named).transpose()?.unwrap_or_default();
        let has_own_positions = matches!(format, Format::Debezium | Format::Maxwell | Format::Canal | Format::Wal2json);
        let holds_own_positions = target.family.as_ref().is_some_and(|family| family != "changes");
        Ok(Self {
            name: name.to_owned(),
            format,
            options: options.clone(),
            // Maxwell writes instants in UTC, and does not say so.
            zone: if format == Format::Maxwell { Zone::default() } else { zone },
            placeholders: Placeholders::new(options.unavailable_value.as_deref()),
            csv: None,
            file_schema: None,
            stored: None,
            retry: None,
            partitions: Vec::new(),
            is_full_load: false,
            orders_by_column: has_own_positions && !holds_own_positions && !options.position_columns.is_empty(),
            has_coarse_positions: names_coarse_position(options),
            notebook: notebook.clone(),
        })
    }

    /// Notes the options that apply to this input under a plan.
    pub(super) fn note_options(&self, plan: &Plan) {
        let used = |options: &[&str]| self.notebook.used(options);
        used(&["format"]);
        if let Some(header) = &self.csv {
            used(&["header", "null", "empty_rows", "stray_rows"]);
            used(if header.dialect.bare_numbers { &[] } else { &["delimiter", "quote", "escape"] });
        }
        if self.format.is_change_log() {
            used(&["unavailable_value", "missing_fields", "date_format"]);
        }
        match self.format {
            Format::Changes | Format::Dms | Format::Delta => used(&["position_column", "op_column", "time_column"]),
            Format::Debezium => used(&["decimal_encoding", "field_prefix"]),
            _ => {}
        }
        if self.orders_by_column {
            used(&["position_column"]);
        }
        if matches!(self.format, Format::Changes | Format::Dms) {
            used(&["time_unit", &unit_of(self.options.time_column.as_deref().unwrap_or("commit_ts"))]);
        }
        for column in &plan.columns {
            match &column.data_type {
                DataType::Timestamp(..) | DataType::Time64(_) => {
                    used(&["date_format", "time_unit", &unit_of(&column.name)])
                }
                DataType::Date32 => used(&["date_format"]),
                DataType::Binary => used(&["binary_encoding"]),
                nested if nested.is_nested() => {
                    used(&["date_format", "time_unit", "binary_encoding", "decimal_separator", &unit_of(&column.name)]);
                }
                number if number.is_numeric() => used(&["decimal_separator"]),
                _ => {}
            }
        }
    }

    pub(super) fn rules(&self) -> Rules<'_> {
        Rules {
            mode: if self.format.is_change_log() { Mode::Log } else { Mode::Rows },
            zone: self.zone,
            date_format: self.options.date_format.as_ref(),
            null: self.options.null.as_deref(),
        }
    }

    /// How values are encoded where nothing declares it.
    pub(super) fn wire(&self) -> Wire {
        match self.format {
            Format::Debezium => Wire::Connect,
            Format::Maxwell | Format::Canal => Wire::MySql,
            _ => Wire::Plain,
        }
    }

    pub(super) fn delimiter(&self) -> Option<u8> {
        self.csv.as_ref().map(|header| header.dialect.delimiter)
    }

    /// A column's conventions: those that options give, or else those remembered with a reject, or else `found`.
    pub(super) fn style(&self, column: &str, found: Style) -> Style {
        let remembered = self.retry.as_ref().and_then(|styles| styles.get(&super::fold(column)));
        remembered.copied().unwrap_or(found).under(&self.options, column)
    }
}
