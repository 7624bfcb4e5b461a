use std::collections::HashMap;

use arrow::datatypes::SchemaRef;

use crate::changes::Source;
use crate::column::{Mode, Rules, Style, Wire};
use crate::csv::Header;
use crate::error::Result;
use crate::log::Placeholders;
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
}

impl Job {
    pub(super) fn new(name: &str, format: Format, options: &ReadOptions) -> Result<Self> {
        let zone = options.time_zone.as_deref().map(Zone::named).transpose()?.unwrap_or_default();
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
        })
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
