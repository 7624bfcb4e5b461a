//! Finds out what an input is, and sets up its reader.

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use evenkeel_io::files;

use super::parquet_rows::ParquetRows;
use super::text::{Reopen, TextReader};
use super::{Batches, Job};
use crate::avro::AvroFile;
use crate::changes::Target;
use crate::csv::{Header, Sniffed, Sniffer, is_binary};
use crate::error::{Error, Result};
use crate::input::{
    Block, Bytes, Columnar, Container, Content, Framing, ParquetFile, Progress, Splitter, Utf8Reader, is_full_load,
    is_regular, json_block, partitions, sheet_as_csv, unpack,
};
use crate::json::{Values, is_line_delimited, looks_like_json};
use crate::log::{field_prefix, json_field_prefix, recognise_columns, recognise_json};
use crate::notices::Notebook;
use crate::options::{Format, ReadOptions};

/// Rows of a Parquet change log are held as text, which takes more room.
const LOG_SLICE_ROWS: u64 = 16_384;

/// One input, and what it is read for.
#[derive(Clone)]
pub(super) struct Opening {
    pub name: String,
    /// Whether `name` is a path, whose folders may give columns.
    pub is_file: bool,
    pub options: ReadOptions,
    pub target: Target,
    pub progress: Progress,
    pub notebook: Notebook,
}

impl Opening {
    pub(super) fn file(&self, path: &Path) -> Result<Batches> {
        let content = self.unpack_file(path)?;
        match content.container {
            Container::Parquet if is_regular(path) && !content.compressed => {
                self.progress.reset();
                self.parquet(ParquetFile::open(&self.name, path)?)
            }
            Container::Text if is_regular(path) => {
                let path = path.to_owned();
                // All that there is to tell of its start has been told.
                let again = Self { notebook: Notebook::default(), ..self.clone() };
                let reopen: Reopen = Box::new(move || {
                    again.progress.reset();
                    Ok(Box::new(again.split(again.unpack_file(&path)?.bytes, false)?.0))
                });
                self.text(content.bytes, Some(reopen))
            }
            _ => self.once(content),
        }
    }

    pub(super) fn stream(&self, bytes: Bytes) -> Result<Batches> {
        self.once(unpack(&self.name, bytes, &self.progress)?)
    }

    pub(super) fn batches(&self, group: Option<Columnar>) -> Result<Batches> {
        group.map_or(Ok(Batches::Finished), |group| self.columnar(group))
    }

    /// A message that is broken cannot run into the next, or be taken for the start of another format.
    pub(super) fn messages(&self, all: &[(u64, Vec<u8>)]) -> Result<Batches> {
        let mut blocks = Block::of_records(all.iter().map(|(line, record)| (*line, record.as_slice()))).into_iter();
        let Some(first) = blocks.next() else { return Ok(Batches::Finished) };
        let mut job = self.json_job(&first)?;
        if job.format == Format::Csv {
            let delimiter = self.options.delimiter.or(Some(b','));
            let options = ReadOptions { header: Some(false), delimiter, ..self.options.clone() };
            let headless = Self { options, notebook: Notebook::default(), ..self.clone() };
            job.csv = headless.sniff(&first.bytes, false)?.map(|sniffed| sniffed.header);
        }
        Ok(Batches::Text(Box::new(TextReader::new(job, &self.target, first, Box::new(blocks.map(Ok)), None)?)))
    }

    fn unpack_file(&self, path: &Path) -> Result<Content> {
        let file = files::open(path).map_err(|cause| Error::io(&self.name, cause))?;
        unpack(&self.name, file, &self.progress)
    }

    /// For content that cannot be read from its start again.
    fn once(&self, content: Content) -> Result<Batches> {
        match content.container {
            Container::Text => self.text(content.bytes, None),
            Container::Parquet => self.parquet(ParquetFile::copy_of(&self.name, content.bytes)?),
            Container::Avro => self.avro(AvroFile::open(&self.name, content.bytes)?),
            Container::Workbook => self.workbook(content.bytes),
        }
    }

    /// The folders of a change log tell when it was written, so they add no column to a new table.
    fn job(&self, format: Format, prefix: Option<String>) -> Result<Job> {
        let mut job = Job::new(&self.name, format, &self.options, &self.target, &self.notebook)?;
        if let Some(prefix) = prefix.filter(|_| format == Format::Debezium) {
            let text =
                format!("it was read as Debezium's, with '{prefix}' before the added fields; field_prefix sets that");
            self.notebook.say("prefix", &self.name, text);
            job.options.set("field_prefix", &prefix)?;
        }
        job.is_full_load = self.is_full_load();
        job.partitions = if self.is_file { partitions(Path::new(&self.name)) } else { Vec::new() };
        if !job.partitions.is_empty() {
            self.notebook.used(&["hive_partitioning"]);
        }
        let columns = self.target.schema.fields();
        let has = |name: &str| columns.iter().any(|column| super::fold(column.name()) == super::fold(name));
        let takes_all = columns.is_empty() && !format.is_change_log();
        let is_admitted =
            |name: &String| self.options.partition_columns.as_ref().is_none_or(|only| only.contains(name));
        job.partitions.retain(|partition| is_admitted(&partition.column) && (takes_all || has(&partition.column)));
        Ok(job)
    }

    fn is_full_load(&self) -> bool {
        self.is_file && is_full_load(Path::new(&self.name))
    }

    /// For an input that has named columns, and is of the format `plain` unless it is a change log.
    fn tabular_job(&self, plain: Format, names: &[&str]) -> Result<Job> {
        let found = recognise_columns(names, &self.options, &self.target);
        let has_log_columns = found.is_some() || names.iter().any(|name| name.starts_with("AR_H_"));
        let format = match self.options.format {
            None if self.is_full_load() && has_log_columns => Format::Dms,
            None => found.unwrap_or(plain),
            Some(format @ (Format::Changes | Format::Dms | Format::Debezium | Format::Delta)) => format,
            Some(format) if format == plain => format,
            Some(format) => {
                return Err(Error::in_file(&self.name, format!("format is '{format}', but the content is {plain}")));
            }
        };
        self.job(format, field_prefix(names, &self.options, &self.target))
    }

    fn json_job(&self, first: &Block) -> Result<Job> {
        let format = self.options.format.unwrap_or_else(|| recognise_json(records(first), &self.options, &self.target));
        let prefix =
            (format == Format::Debezium).then(|| json_field_prefix(records(first), &self.options, &self.target));
        self.job(format, prefix.flatten())
    }

    fn parquet(&self, mut file: ParquetFile) -> Result<Batches> {
        let columns = &self.target.schema;
        let is_alike = |name: &String| columns.fields().iter().any(|it| it.name().eq_ignore_ascii_case(name));
        let fields = file.schema().fields();
        if file.has_no_names() && fields.len() == columns.fields().len() && !fields.iter().any(|it| is_alike(it.name()))
        {
            self.notebook.say("unnamed", &self.name, "its columns have no names, and were taken in the table's order");
            file.name_columns_as(columns);
        }
        self.columnar(Columnar::File(file.into()))
    }

    fn columnar(&self, file: Columnar) -> Result<Batches> {
        let names: Vec<&str> = file.schema().fields().iter().map(|field| field.name().as_str()).collect();
        let job = Job { file_schema: Some(file.schema().clone()), ..self.tabular_job(Format::Parquet, &names)? };
        if job.format == Format::Parquet {
            return Ok(Batches::Parquet(ParquetRows::new(file, job, &self.target, &self.progress)?));
        }
        let (file, progress, counted) = (Arc::new(file), self.progress.clone(), self.progress.get());
        let reopen: Reopen = Box::new(move || {
            let (file, progress) = (file.clone(), progress.clone());
            progress.reset();
            progress.add(counted);
            Ok(Box::new(file.slices(LOG_SLICE_ROWS).into_iter().map(move |slice| {
                progress.add(slice.bytes);
                json_block(&file.read(slice)?, slice.first_row)
            })))
        });
        let mut blocks = reopen()?;
        let first = blocks.next().transpose()?.unwrap_or_default();
        Ok(Batches::Text(Box::new(TextReader::new(job, &self.target, first, blocks, Some(reopen))?)))
    }

    fn avro(&self, file: AvroFile) -> Result<Batches> {
        let columns = file.columns.clone();
        let names: Vec<&str> = columns.fields().iter().map(|field| field.name().as_str()).collect();
        let job = Job { file_schema: Some(columns.clone()), ..self.tabular_job(Format::Avro, &names)? };
        let mut splitter = Splitter::new(&self.name, Box::new(file));
        let first = splitter.next().transpose()?.unwrap_or_default();
        Ok(Batches::Text(Box::new(TextReader::new(job, &self.target, first, Box::new(splitter), None)?)))
    }

    fn workbook(&self, bytes: Bytes) -> Result<Batches> {
        self.notebook.used(&["sheet"]);
        let csv = sheet_as_csv(&self.name, bytes, self.options.sheet.as_deref(), &self.notebook)?;
        let (splitter, sniffed) = self.split(Box::new(Cursor::new(csv)), true)?;
        self.records(splitter, sniffed, Format::Excel, None)
    }

    fn text(&self, bytes: Bytes, reopen: Option<Reopen>) -> Result<Batches> {
        let extension = Path::new(&self.name).extension().and_then(|it| it.to_str()).unwrap_or_default().to_lowercase();
        let by_name = ["parquet", "avro", "xlsx"].contains(&extension.as_str()).then(|| extension.parse());
        let cause = match self.options.format.or(by_name.transpose()?) {
            Some(Format::Parquet) => "it is not a Parquet file, or it is cut off: it does not begin with PAR1",
            Some(Format::Avro) => "it is not an Avro file: it does not begin with a schema",
            Some(Format::Excel) if self.options.format.is_some() => "it is not an Excel workbook",
            _ => {
                self.notebook.used(&["encoding"]);
                let (splitter, sniffed) = self.split(bytes, false)?;
                return self.records(splitter, sniffed, Format::Csv, reopen);
            }
        };
        Err(Error::in_file(&self.name, cause))
    }

    /// `plain` is the format of rows under a header.
    fn records(
        &self,
        mut splitter: Splitter,
        sniffed: Option<Sniffed>,
        plain: Format,
        reopen: Option<Reopen>,
    ) -> Result<Batches> {
        self.notebook.used(&["skip_rows"]);
        let first = splitter.next().transpose()?.unwrap_or_default();
        if sniffed.is_none() && first.bytes.trim_ascii().is_empty() {
            self.notebook.used(ReadOptions::NAMES);
        }
        let job = match sniffed {
            Some(Sniffed { header, null, .. }) => self.csv_job(header, null, plain)?,
            None => self.json_job(&first)?,
        };
        Ok(Batches::Text(Box::new(TextReader::new(job, &self.target, first, Box::new(splitter), reopen)?)))
    }

    fn csv_job(&self, header: Header, null: Option<&str>, plain: Format) -> Result<Job> {
        let names: Vec<&str> = header.names.iter().map(|name| name.trim()).collect();
        let mut job = self.tabular_job(plain, &names)?;
        if let Some(null) = null {
            job.options.set("null", null)?;
        }
        Ok(Job { csv: Some(header), ..job })
    }

    /// A splitter that stands at the first record, and the header if the text is CSV.
    fn split(&self, bytes: Bytes, is_sheet: bool) -> Result<(Splitter, Option<Sniffed>)> {
        let (name, options) = (&self.name, &self.options);
        let text =
            if is_sheet { bytes } else { Box::new(Utf8Reader::new(name, bytes, options.encoding, &self.notebook)) };
        let mut splitter = Splitter::new(name, text);
        splitter.skip_lines(options.skip_rows.unwrap_or(0))?;
        self.notebook.lock().skipped += splitter.lines_passed();
        let head = splitter.head()?;
        let is_json = match options.format {
            _ if is_sheet => false,
            Some(Format::Csv) => false,
            Some(Format::Json | Format::Maxwell | Format::Canal | Format::Wal2json) => true,
            Some(Format::Debezium) => !head.split(|&byte| byte == b'\n').next().is_some_and(is_flattened_header),
            _ => looks_like_json(head),
        };
        if is_json {
            splitter.framing =
                if is_line_delimited(head) { Framing::Lines } else { Framing::Values(Values::default()) };
            return Ok((splitter, None));
        }
        let not_text = || {
            Error::in_file(
                name,
                "it is not CSV, JSON, Parquet, Avro or a workbook, or its encoding or delimiter must be set",
            )
        };
        // Whoever gives the format and the encoding, as a client's COPY does, vouches for the text.
        let is_vouched_for = is_sheet || options.format.is_some() && options.encoding.is_some();
        if !is_vouched_for && is_binary(head, options.delimiter) {
            return Err(not_text());
        }
        let Some(sniffed) = self.sniff(head, is_sheet)? else {
            let blank = head.len();
            splitter.discard(blank);
            return Ok((splitter, None));
        };
        let has_control = |name: &String| name.contains(|c| matches!(c, '\0'..'\t' | '\x0e'..' '));
        if sniffed.header.names.iter().any(has_control) || str::from_utf8(&head[..sniffed.start]).is_err() {
            return Err(not_text());
        }
        self.notebook.lock().skipped += sniffed.skipped;
        splitter.discard(sniffed.start);
        splitter.framing = Framing::Csv(sniffed.header.dialect);
        Ok((splitter, Some(sniffed)))
    }

    fn sniff(&self, head: &[u8], is_sheet: bool) -> Result<Option<Sniffed>> {
        let Self { name, options, target, notebook, .. } = self;
        let sniffer = Sniffer { file: name, options, target, notebook, is_sheet };
        sniffer.sniff(&super::parse::patched(head)).map_err(|cause| Error::in_file(name, cause))
    }
}

fn records(block: &Block) -> impl Iterator<Item = &str> {
    let parts = block.parts.iter().map(|part| &block.bytes[part.span.clone()]);
    let records = parts.flat_map(|part| part.split(|&byte| byte == b'\n' && !block.framed));
    records.filter_map(|record| str::from_utf8(record).ok())
}

fn is_flattened_header(line: &[u8]) -> bool {
    !line.contains(&b':') && [&b"op"[..], b"__deleted"].iter().any(|name| memchr::memmem::find(line, name).is_some())
}
