//! Loads from paths, and from the bytes or Arrow batches that Python code gives.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use evenkeel::{Connection, Load};
use evenkeel_error::Code;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator};
use pyo3_arrow::PyRecordBatchReader;

use crate::errors::exception;
use crate::helper::Caller;
use crate::session::Session;

/// `_loading.Request`. One of `paths`, `blocks` and `frames` has the input.
#[derive(FromPyObject)]
pub struct Request {
    table: String,
    key: Vec<String>,
    options: Vec<(String, String)>,
    paths: Vec<String>,
    /// What messages call `blocks`.
    name: String,
    /// Of `bytes`.
    blocks: Option<Py<PyIterator>>,
    /// Of objects that have `__arrow_c_stream__`.
    frames: Option<Py<PyIterator>>,
    on_progress: Option<Py<PyAny>>,
}

/// The bytes that have been read, and their total if that is known.
type Progress = (u64, Option<u64>);

impl Request {
    pub fn run(self, py: Python, session: &Session) -> PyResult<LoadReport> {
        let Self { table, key, options, paths, name, blocks, frames, on_progress } = self;
        let load = options.into_iter().fold(Load::new(table).key(key), |load, (name, value)| load.option(name, value));
        let mut load = paths.into_iter().fold(load, Load::path);
        let progress = Arc::new(Mutex::new(Progress::default()));
        let frames = frames.map(|frames| Frames::start(py, frames, progress.clone())).transpose()?;
        if frames.is_none() {
            let progress = progress.clone();
            load = load.on_progress(move |done, total| *progress.lock() = (done, total));
        }
        let work = move |connection: &mut Connection, caller: &Caller| {
            if let Some(blocks) = blocks {
                let reader = Blocks { caller: caller.clone(), blocks: Arc::new(blocks), block: Cursor::default() };
                load = load.reader(name, Box::new(reader));
            }
            if let Some(frames) = frames {
                let schema = frames.schema.clone();
                load = load.batch_reader(Batches { caller: caller.clone(), schema, frames: Some(frames) });
            }
            connection.load(load)
        };
        let report_progress = || {
            let progress = *progress.lock();
            on_progress.as_ref().map_or(Ok(()), |callback| callback.call1(py, progress).map(drop))
        };
        let report = session.run(py, report_progress, work)?;
        report_progress()?;
        Ok(report.into())
    }
}

fn next_of<'py>(py: Python<'py>, iterator: &Py<PyIterator>) -> PyResult<Option<Bound<'py, PyAny>>> {
    iterator.bind(py).clone().next().transpose()
}

struct Blocks {
    caller: Caller,
    blocks: Arc<Py<PyIterator>>,
    block: Cursor<Vec<u8>>,
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.position() == self.block.get_ref().len() as u64 {
            let blocks = self.blocks.clone();
            let next = self.caller.ask(move |py| {
                next_of(py, &blocks)?.map(|block| Ok(block.cast::<PyBytes>()?.as_bytes().to_vec())).transpose()
            })?;
            let Some(block) = next else { return Ok(0) };
            self.block = Cursor::new(block);
        }
        self.block.read(buffer)
    }
}

/// The batches of one frame after another. Only the caller's thread reads them, since they may come from Python code.
struct Frames {
    schema: SchemaRef,
    current: Box<dyn RecordBatchReader + Send>,
    later: Py<PyIterator>,
    progress: Arc<Mutex<Progress>>,
}

impl Frames {
    fn open_next(py: Python, frames: &Py<PyIterator>) -> PyResult<Option<Box<dyn RecordBatchReader + Send>>> {
        next_of(py, frames)?.map(|frame| frame.extract::<PyRecordBatchReader>()?.into_reader()).transpose()
    }

    fn start(py: Python, frames: Py<PyIterator>, progress: Arc<Mutex<Progress>>) -> PyResult<Self> {
        let current = Self::open_next(py, &frames)?;
        let current = current.ok_or_else(|| exception(py, Code::Invalid.error("there is no frame to load")))?;
        Ok(Self { schema: current.schema(), current, later: frames, progress })
    }

    fn next_batch(&mut self, py: Python) -> PyResult<Option<RecordBatch>> {
        loop {
            let current = &mut self.current;
            if let Some(batch) = py.detach(move || current.next()) {
                let failed = |error| exception(py, Code::BadArgument.error(format!("the frame has failed: {error}")));
                let batch = batch.map_err(failed)?;
                let sizes = batch.columns().iter().filter_map(|column| column.to_data().get_slice_memory_size().ok());
                self.progress.lock().0 += sizes.sum::<usize>() as u64;
                return Ok(Some(batch));
            }
            let Some(next) = Self::open_next(py, &self.later)? else { return Ok(None) };
            let first = columns_of(&self.schema);
            let this = columns_of(&next.schema());
            if first != this {
                let message =
                    format!("the frames must have the same columns: the first has {first}, a later one {this}");
                return Err(exception(py, Code::TypeMismatch.error(message)));
            }
            self.current = next;
        }
    }
}

fn columns_of(schema: &Schema) -> String {
    let columns: Vec<_> =
        schema.fields().iter().map(|field| format!("{} {}", field.name(), field.data_type())).collect();
    format!("({})", columns.join(", "))
}

/// `Frames` as the engine reads them. They go to the caller with each errand, and come back with its batch.
struct Batches {
    caller: Caller,
    schema: SchemaRef,
    frames: Option<Frames>,
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut frames = self.frames.take()?;
        match self.caller.ask(move |py| Ok(frames.next_batch(py)?.map(|batch| (batch, frames)))) {
            Ok(Some((batch, frames))) => {
                self.frames = Some(frames);
                Some(Ok(batch))
            }
            Ok(None) => None,
            Err(error) => Some(Err(error.into())),
        }
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// What became of a load's records. It prints as one line.
#[pyclass(frozen, module = "evenkeel")]
pub struct LoadReport {
    #[pyo3(get)]
    table: String,
    #[pyo3(get)]
    inserted: u64,
    #[pyo3(get)]
    updated: u64,
    #[pyo3(get)]
    deleted: u64,
    /// Changes that won and left the table's rows as they were.
    #[pyo3(get)]
    unchanged: u64,
    /// Changes that had been received before.
    #[pyo3(get)]
    repeated: u64,
    /// Changes that lost to a newer one, and entered only the history.
    #[pyo3(get)]
    late: u64,
    /// Records that were set aside in `system.quarantine`.
    #[pyo3(get)]
    quarantined: u64,
    /// Rows for partitions that have expired.
    #[pyo3(get)]
    expired: u64,
    /// Records that carry no row, or belong to another table.
    #[pyo3(get)]
    skipped: u64,
    /// A dump's partitions whose files were not read, since nothing had changed in them.
    #[pyo3(get)]
    unread_partitions: u64,
    /// If true, nothing was written.
    #[pyo3(get)]
    dry_run: bool,
    line: String,
}

impl From<evenkeel::LoadReport> for LoadReport {
    fn from(report: evenkeel::LoadReport) -> Self {
        Self {
            line: report.to_string(),
            table: report.table,
            inserted: report.inserted,
            updated: report.updated,
            deleted: report.deleted,
            unchanged: report.unchanged,
            repeated: report.repeated,
            late: report.late,
            quarantined: report.quarantined,
            expired: report.expired,
            skipped: report.skipped,
            unread_partitions: report.unread_partitions,
            dry_run: report.dry_run,
        }
    }
}

#[pymethods]
impl LoadReport {
    fn __repr__(&self) -> &str {
        &self.line
    }
}
