//! What is asked of a load, by `COPY` or through the library.

use std::io::Read;
use std::path::PathBuf;

use arrow::array::{RecordBatch, RecordBatchReader};

use crate::Result;
use crate::cluster::step::DumpFiles;
use crate::sql::{self, Name, Options};
use crate::write::loaded_files::LoadedFile;

type OnProgress = Box<dyn Fn(u64, Option<u64>) + Send + Sync>;

/// A load for [`Connection::load`](crate::Connection::load). It takes the options that `COPY` takes.
#[must_use]
pub struct Load {
    table: String,
    key: Vec<String>,
    options: Vec<(String, String)>,
    sources: Vec<Source>,
    on_progress: Option<OnProgress>,
    once: Option<LoadedFile>,
}

pub(crate) enum Source {
    /// A file, a folder or a glob.
    Path(String),
    /// It can be read once.
    Stream(String, Option<Box<dyn Read + Send>>),
    Batches(Vec<RecordBatch>),
    /// It can be read once.
    BatchStream(Option<Box<dyn RecordBatchReader + Send>>),
    Quarantine,
}

pub(crate) struct Request {
    pub table: Name,
    /// Whether a missing table is created from the data.
    pub(super) creates: bool,
    pub(super) key: Vec<String>,
    /// The columns that the input has, in order; empty for all.
    pub(super) columns: Vec<String>,
    pub(super) options: Options,
    pub(super) sources: Vec<Source>,
    pub(super) on_progress: Option<OnProgress>,
    /// An idempotency key, as the file that it is recorded as.
    pub(super) once: Option<LoadedFile>,
    /// Whether an input that can be read only once has been.
    pub(super) is_spent: bool,
}

impl Load {
    /// `table` is spelled as in SQL.
    pub fn new(table: impl Into<String>) -> Self {
        Self {
            table: table.into(),
            key: Vec::new(),
            options: Vec::new(),
            sources: Vec::new(),
            on_progress: None,
            once: None,
        }
    }

    /// The primary key, for a table that the load creates. That of an existing table must be the same.
    pub fn key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: columns.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.push((name.into(), value.into()));
        self
    }

    /// Adds a file, a folder or a glob.
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.sources.push(Source::Path(path.into()));
        self
    }

    /// Adds a stream, which messages call `name`.
    pub fn reader(mut self, name: impl Into<String>, reader: Box<dyn Read + Send>) -> Self {
        self.sources.push(Source::Stream(name.into(), Some(reader)));
        self
    }

    /// Adds Arrow batches that have the same columns. They are read as a Parquet file of those columns would be.
    pub fn batches(mut self, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        self.sources.push(Source::Batches(batches.into_iter().collect()));
        self
    }

    /// Adds Arrow batches that are read as they come, so that they need not fit in memory.
    pub fn batch_reader(mut self, reader: impl RecordBatchReader + Send + 'static) -> Self {
        self.sources.push(Source::BatchStream(Some(Box::new(reader))));
        self
    }

    /// `report` gets the bytes read so far, and the total if that is known.
    pub fn on_progress(self, report: impl Fn(u64, Option<u64>) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Box::new(report)), ..self }
    }

    /// Skips the load if the table has had one with this key. That is an error if its `digest` was another.
    #[doc(hidden)]
    pub fn once(self, key: &str, digest: String) -> Self {
        Self { once: Some(LoadedFile { fingerprint: format!("key {key}"), name: digest }), ..self }
    }

    pub(crate) fn into_request(self) -> Result<Request> {
        let Self { table, key, options, sources, on_progress, once } = self;
        let table = sql::parse_name(&table).map_err(|error| {
            error.without_place().context(format!("the table's name {table} may need double quotes"))
        })?;
        Ok(Request {
            table,
            creates: true,
            key,
            columns: Vec::new(),
            options: Options::from_pairs(options)?,
            sources,
            on_progress,
            once,
            is_spent: false,
        })
    }
}

impl Request {
    pub(super) fn new(table: Name, sources: Vec<Source>, options: Options) -> Self {
        let (key, columns, on_progress, once) = Default::default();
        Self { table, creates: false, key, columns, options, sources, on_progress, once, is_spent: false }
    }

    pub fn copy(table: Name, columns: Vec<String>, from: Source, options: Options) -> Self {
        Self { columns, ..Self::new(table, vec![from], options) }
    }

    pub fn files(table: &Name, key: &[String], options: &Options, paths: &[String]) -> Self {
        let sources = paths.iter().cloned().map(Source::Path).collect();
        Self { creates: true, key: key.to_vec(), ..Self::new(table.clone(), sources, options.clone()) }
    }

    pub(super) fn dump(table: Name, files: &DumpFiles, paths: &[PathBuf]) -> Result<Self> {
        let sources = paths.iter().map(|path| Source::Path(path.to_string_lossy().into_owned())).collect();
        let options = Options::from_pairs(files.options.clone())?;
        Ok(Self { columns: files.columns.clone(), ..Self::new(table, sources, options) })
    }

    pub fn retry(table: Name) -> Self {
        Self::new(table, vec![Source::Quarantine], Options::default())
    }

    pub(super) fn dump_files(&self) -> DumpFiles {
        let options = self.options.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        DumpFiles { columns: self.columns.clone(), options, wants_notes: false }
    }

    pub fn can_be_read_again(&self) -> bool {
        !self.is_spent
    }
}
