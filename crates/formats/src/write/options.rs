use std::path::Path;

use crate::error::{Error, Result};
use crate::options::{Format, delimiter, flag};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Gzip,
    Zstd,
}

#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    format: Option<Format>,
    compression: Option<Compression>,
    pub(super) no_header: bool,
    pub(super) delimiter: Option<u8>,
    pub(super) null: String,
    pub(super) safe_for_spreadsheets: bool,
}

impl WriteOptions {
    pub const NAMES: &[&str] = &["format", "compression", "header", "delimiter", "null", "safe_for_spreadsheets"];

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let name = name.to_ascii_lowercase();
        match name.as_str() {
            "format" => {
                let format = value.parse().ok().filter(|format: &Format| format.can_be_written());
                self.format = Some(format.ok_or_else(|| Error::bad_option(&name, value, "csv, json or parquet"))?);
                self.delimiter = self.delimiter.or(value.eq_ignore_ascii_case("tsv").then_some(b'\t'));
            }
            "compression" => {
                self.compression = Some(match value.to_ascii_lowercase().as_str() {
                    "none" => Compression::None,
                    "gzip" => Compression::Gzip,
                    "zstd" => Compression::Zstd,
                    _ => return Err(Error::bad_option(&name, value, "none, gzip or zstd")),
                });
            }
            "header" => self.no_header = !flag(&name, value)?,
            "delimiter" => self.delimiter = Some(delimiter(value)?),
            "null" if value.contains(['"', '\r', '\n']) => {
                return Err(Error::bad_option(&name, value, "text without quotes or line breaks"));
            }
            "null" => self.null = value.to_owned(),
            "safe_for_spreadsheets" => self.safe_for_spreadsheets = flag(&name, value)?,
            _ => return Err(Error::unknown_option(&name, Self::NAMES)),
        }
        Ok(())
    }

    /// Fills in what the path's extensions say and no option does.
    pub(super) fn for_path(&self, path: &Path) -> Result<(Format, Option<Compression>, Self)> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (name, compression) = match name.rsplit_once('.') {
            Some((name, "gz" | "gzip")) => (name, Some(Compression::Gzip)),
            Some((name, "zst" | "zstd")) => (name, Some(Compression::Zstd)),
            _ => (name.as_str(), None),
        };
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let by_extension = extension.parse().ok().filter(|format: &Format| format.can_be_written());
        let unknown = || {
            Error::Option(format!(
                "the name '{}' does not show a format; set format to csv, json or parquet",
                path.display()
            ))
        };
        let format = self.format.or(by_extension).ok_or_else(unknown)?;
        let delimiter = self.delimiter.or((extension == "tsv").then_some(b'\t'));
        if self.null.contains(char::from(delimiter.unwrap_or(b','))) {
            return Err(Error::bad_option("null", &self.null, "text without the delimiter"));
        }
        Ok((format, self.compression.or(compression), Self { delimiter, ..self.clone() }))
    }
}
