//! CSV, JSON and Parquet output.

mod csv;
mod options;
mod parquet;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use evenkeel_io::files;
use flate2::write::GzEncoder;
pub use options::WriteOptions;
use tempfile::NamedTempFile;

use self::options::Compression;
pub use self::parquet::ParquetWriter;
use crate::error::{Error, Result};
use crate::options::Format;
use crate::value::text::JsonObjects;

/// Rows formatted at a time.
const CHUNK_ROWS: usize = 4096;

pub struct Writer<W: Write = File> {
    name: String,
    schema: SchemaRef,
    output: Output<W>,
    /// A file being written, and the path that it gets when it is whole.
    staged: Option<(NamedTempFile, PathBuf)>,
}

enum Output<W: Write> {
    /// JSON, or CSV with these options. `pending` is formatted and not yet written.
    Text {
        sink: Box<Sink<W>>,
        csv: Option<WriteOptions>,
        pending: String,
    },
    Parquet(Box<ParquetWriter<File>>),
}

enum Sink<W: Write> {
    Plain(W),
    Gzip(GzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
}

impl Writer {
    /// Writes a file, which appears at `path` only when [`Writer::finish`] succeeds.
    pub fn create(path: &Path, schema: SchemaRef, options: &WriteOptions) -> Result<Self> {
        let (format, compression, options) = options.for_path(path)?;
        let name = path.display().to_string();
        let failed = |cause| Error::io(&name, cause);
        let (file, staged) = stage(path).map_err(failed)?;
        let output = match (format, compression) {
            (Format::Parquet, _) => Output::Parquet(Box::new(ParquetWriter::new(&name, file, &schema, compression)?)),
            (_, compression) => {
                let sink = match compression {
                    None | Some(Compression::None) => Sink::Plain(file),
                    Some(Compression::Gzip) => Sink::Gzip(GzEncoder::new(file, flate2::Compression::default())),
                    Some(Compression::Zstd) => Sink::Zstd(zstd::Encoder::new(file, 0).map_err(failed)?),
                };
                Output::text(sink, &schema, (format == Format::Csv).then_some(options))
            }
        };
        Ok(Self { name, schema, output, staged })
    }
}

/// Opens a temporary file beside `path`, or `path` itself if it is a pipe or a device, which must not be replaced.
fn stage(path: &Path) -> io::Result<(File, Option<(NamedTempFile, PathBuf)>)> {
    if files::is_remote(path) {
        let staged = NamedTempFile::new()?;
        return Ok((staged.as_file().try_clone()?, Some((staged, path.to_owned()))));
    }
    if path.exists() && !path.is_file() {
        return Ok((File::options().write(true).open(path)?, None));
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder)?;
    // Unlike the default for temporary files, this gives the permissions of any new file.
    let staged = tempfile::Builder::new().prefix(files::DRAFT_PREFIX).make_in(folder, |path| File::create_new(path))?;
    if let Ok(replaced) = path.metadata() {
        staged.as_file().set_permissions(replaced.permissions())?;
    }
    Ok((staged.as_file().try_clone()?, Some((staged, path))))
}

impl<W: Write> Output<W> {
    fn text(sink: Sink<W>, schema: &SchemaRef, csv: Option<WriteOptions>) -> Self {
        let mut pending = String::new();
        if let Some(options) = csv.as_ref().filter(|options| !options.no_header) {
            csv::header(schema, options, &mut pending);
        }
        Self::Text { sink: Box::new(sink), csv, pending }
    }
}

impl<W: Write> Writer<W> {
    /// CSV with a header.
    pub fn csv(out: W, schema: SchemaRef) -> Self {
        Self::to_stream(out, schema, Some(WriteOptions::default()))
    }

    /// The same, with no text that a spreadsheet would take for a formula.
    pub fn csv_for_spreadsheets(out: W, schema: SchemaRef) -> Self {
        let mut options = WriteOptions::default();
        options.safe_for_spreadsheets = true;
        Self::to_stream(out, schema, Some(options))
    }

    /// One JSON object a line.
    pub fn json(out: W, schema: SchemaRef) -> Self {
        Self::to_stream(out, schema, None)
    }

    pub fn is_csv(&self) -> bool {
        matches!(self.output, Output::Text { csv: Some(_), .. })
    }

    fn to_stream(out: W, schema: SchemaRef, csv: Option<WriteOptions>) -> Self {
        Self { name: "the output".into(), output: Output::text(Sink::Plain(out), &schema, csv), schema, staged: None }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (sink, csv, pending) = match &mut self.output {
            Output::Parquet(writer) => return writer.write(batch),
            Output::Text { sink, csv, pending } => (sink, csv, pending),
        };
        for start in (0..batch.num_rows()).step_by(CHUNK_ROWS) {
            let chunk = batch.slice(start, CHUNK_ROWS.min(batch.num_rows() - start));
            match csv {
                Some(options) => csv::rows(&chunk, options, pending)?,
                None => {
                    let objects = JsonObjects::new(self.schema.fields(), chunk.columns());
                    (0..chunk.num_rows())
                        .try_for_each(|row| objects.write(row, pending).map(|()| pending.push('\n')))?;
                }
            }
            sink.write(pending).map_err(|cause| Error::io(&self.name, cause))?;
            pending.clear();
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let failed = |cause| Error::io(&self.name, cause);
        match self.output {
            Output::Text { mut sink, pending, .. } => {
                sink.write(&pending).and_then(|()| sink.finish()).map_err(failed)?
            }
            Output::Parquet(writer) => writer.finish()?,
        }
        match self.staged {
            Some((file, path)) if files::is_remote(&path) => {
                file.reopen().and_then(|file| files::write_whole(&path, file)).map(drop)
            }
            Some((file, path)) => file.as_file().sync_all().and_then(|()| Ok(file.persist(path).map(drop)?)),
            None => Ok(()),
        }
        .map_err(failed)
    }
}

impl<W: Write> Sink<W> {
    fn write(&mut self, text: &str) -> io::Result<()> {
        match self {
            Self::Plain(out) => out.write_all(text.as_bytes()),
            Self::Gzip(out) => out.write_all(text.as_bytes()),
            Self::Zstd(out) => out.write_all(text.as_bytes()),
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::Plain(mut out) => out.flush(),
            Self::Gzip(out) => out.finish()?.flush(),
            Self::Zstd(out) => out.finish()?.flush(),
        }
    }
}
