//! A query's rows, which any number of readers take by the number of a batch.
//!
//! The first batches are read at once and kept, so a small result holds nothing of the database. A later batch is kept
//! only if the result is read whole. Otherwise it goes to the first reader that asks, and any other gets an error.

use std::sync::{Arc, Weak};

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use evenkeel::command::printable;
use evenkeel::service::declared_type;
use evenkeel::sql::{declared_name, type_name};
use evenkeel::text::TextColumn;
use evenkeel::{Error, Result};
use parking_lot::Mutex;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3_arrow::{PyRecordBatch, PyRecordBatchReader, PyTable};
use tempfile::TempDir;

use crate::errors::exception;
use crate::frames::{self, Library};
use crate::helper::{self, Brake, Held};
use crate::values;

/// The first batches end once they have more than this many rows or bytes.
const HEAD_ROWS: usize = 10_000;
const HEAD_BYTES: usize = 64 << 20;

/// What rows need of their connection, which they may outlive.
#[derive(Clone)]
pub struct Ties {
    pub brake: Arc<Brake>,
    pub scratch: Weak<TempDir>,
}

struct Query {
    rows: evenkeel::Rows,
    _scratch: Option<Arc<TempDir>>,
}

enum Rest {
    Unread(Held<Query>),
    Finished,
    /// It is told to every reader, so that none takes a part for the whole.
    Failed(Error),
}

struct State {
    kept: Vec<RecordBatch>,
    /// How many batches have come, kept or not.
    count: usize,
    rest: Rest,
}

impl State {
    fn pull(&mut self) -> Result<Option<RecordBatch>> {
        let interrupted = Rest::Failed(Error::internal("the query has had an internal error"));
        let (rest, pulled) = match std::mem::replace(&mut self.rest, interrupted) {
            Rest::Finished => (Rest::Finished, Ok(None)),
            Rest::Failed(error) => (Rest::Failed(error.clone()), Err(error)),
            Rest::Unread(mut query) => {
                match query.rows.find(|batch| !batch.as_ref().is_ok_and(|it| it.num_rows() == 0)) {
                    Some(Ok(batch)) => (Rest::Unread(query), Ok(Some(batch))),
                    Some(Err(error)) => (Rest::Failed(error.clone()), Err(error)),
                    None => (Rest::Finished, Ok(None)),
                }
            }
        };
        self.rest = rest;
        self.count += usize::from(matches!(pulled, Ok(Some(_))));
        pulled
    }

    fn refuse_passed(&self, number: usize) -> Result<()> {
        const MESSAGE: &str = "this result has been read in pieces, which are not kept: run its query again";
        if number < self.count { Err(Error::invalid(MESSAGE)) } else { Ok(()) }
    }

    /// `None` if it takes the engine to tell.
    fn at_hand(&self, number: usize) -> Option<Option<RecordBatch>> {
        let is_past_the_end = number >= self.count && matches!(self.rest, Rest::Finished);
        self.kept.get(number).cloned().map(Some).or(is_past_the_end.then_some(None))
    }

    fn keep_all(&mut self) -> Result<Vec<RecordBatch>> {
        self.refuse_passed(self.kept.len())?;
        while let Some(batch) = self.pull()? {
            self.kept.push(batch);
        }
        Ok(self.kept.clone())
    }
}

#[derive(Clone)]
#[pyclass(frozen, skip_from_py_object, module = "evenkeel._evenkeel")]
pub struct Rows {
    schema: SchemaRef,
    /// The first batches again, to be shown without waiting for a reader.
    head: Arc<[RecordBatch]>,
    state: Arc<Mutex<State>>,
    brake: Arc<Brake>,
}

impl Rows {
    /// For a helper thread.
    pub fn start(rows: evenkeel::Rows, ties: &Ties) -> Result<Self> {
        let schema = rows.schema();
        let query = Held::new(Query { rows, _scratch: ties.scratch.upgrade() });
        let mut state = State { kept: Vec::new(), count: 0, rest: Rest::Unread(query) };
        let mut row_count = 0;
        let mut bytes = 0;
        while row_count <= HEAD_ROWS
            && bytes <= HEAD_BYTES
            && let Some(batch) = state.pull()?
        {
            row_count += batch.num_rows();
            bytes += batch.get_array_memory_size();
            state.kept.push(batch);
        }
        Ok(Self {
            schema,
            head: state.kept.as_slice().into(),
            state: Arc::new(Mutex::new(state)),
            brake: ties.brake.clone(),
        })
    }

    /// Runs the query to its end. For a helper thread.
    pub fn discard(&self) -> Result<()> {
        let mut state = self.state.lock();
        while state.pull()?.is_some() {}
        Ok(())
    }

    fn batch_at(&self, py: Python, number: usize) -> PyResult<Option<RecordBatch>> {
        if let Some(batch) = self.state.try_lock().and_then(|state| state.at_hand(number)) {
            return Ok(batch);
        }
        let state = self.state.clone();
        helper::run(py, Some(&self.brake), move |_| {
            let mut state = state.lock();
            state.at_hand(number).map_or_else(|| state.refuse_passed(number).and_then(|()| state.pull()), Ok)
        })
    }
}

#[pymethods]
impl Rows {
    /// The name and the SQL type of each.
    fn columns(&self) -> Vec<(String, String)> {
        let sql_type =
            |field| declared_type(field).map_or_else(|| type_name(field.data_type()), |it| declared_name(&it));
        self.schema.fields().iter().map(|field| (field.name().clone(), sql_type(field.as_ref()))).collect()
    }

    /// The number of rows, if all are at hand.
    fn count(&self) -> Option<usize> {
        let state = self.state.try_lock()?;
        let is_whole = matches!(state.rest, Rest::Finished) && state.kept.len() == state.count;
        is_whole.then(|| state.kept.iter().map(RecordBatch::num_rows).sum())
    }

    fn batch(&self, py: Python, number: usize) -> PyResult<Option<PyRecordBatch>> {
        Ok(self.batch_at(py, number)?.map(PyRecordBatch::new))
    }

    fn tuples<'py>(&self, py: Python<'py>, number: usize) -> PyResult<Option<Vec<Bound<'py, PyTuple>>>> {
        py.check_signals()?;
        self.batch_at(py, number)?.map(|batch| values::tuples(py, &batch)).transpose()
    }

    /// Reads and keeps all the rows, and gives them in the types that `library` takes.
    fn whole(&self, py: Python, library: &str) -> PyResult<PyTable> {
        let library = Library::named(library);
        let schema = self.schema.clone();
        let state = self.state.clone();
        let (schema, batches) = helper::run(py, Some(&self.brake), move |_| {
            let batches = state.lock().keep_all()?;
            frames::adapt(schema, batches, library)
        })?;
        PyTable::try_new(batches, schema)
    }

    /// It takes nothing until it is read, since some consumers first ask for a stream only to see its columns.
    fn stream(&self) -> PyRecordBatchReader {
        let rows = self.clone();
        let batches = (0..).map_while(move |number| {
            let batch = Python::try_attach(|py| rows.batch_at(py, number).map_err(|error| for_stream(py, &error)));
            batch.unwrap_or_else(|| Err(ArrowError::CDataInterface("Python is ending".into()))).transpose()
        });
        PyRecordBatchReader::new(Box::new(RecordBatchIterator::new(batches, self.schema.clone())))
    }

    /// The first rows as the shell spells them, with `None` for NULL.
    fn preview(&self, py: Python, most: usize) -> PyResult<Vec<Vec<Option<String>>>> {
        let mut rows = Vec::new();
        for batch in self.head.iter() {
            let columns: Vec<_> = batch.columns().iter().map(|column| TextColumn::new(column.as_ref())).collect();
            for row in 0..batch.num_rows().min(most - rows.len()) {
                let cell = |column: &TextColumn| {
                    let mut text = String::new();
                    let is_present = column.write(row, &mut text).map_err(|error| exception(py, error))?;
                    Ok(is_present.then_some(text))
                };
                rows.push(columns.iter().map(cell).collect::<PyResult<_>>()?);
            }
        }
        Ok(rows)
    }

    /// Ends the query. The rows that are kept can still be read.
    fn close(&self, py: Python) {
        // A reader that is at work keeps the query, which then ends with the last reference to it.
        if let Some(mut state) = self.state.try_lock().filter(|state| matches!(state.rest, Rest::Unread(_))) {
            let closed = Rest::Failed(Error::invalid("the result was closed before all its rows had been read"));
            let unread = std::mem::replace(&mut state.rest, closed);
            drop(state);
            py.detach(|| drop(unread));
        }
    }
}

/// Only text passes through a C stream, so Ctrl-C is sent once more, for Python to raise when the consumer returns.
fn for_stream(py: Python, error: &PyErr) -> ArrowError {
    if error.is_instance_of::<PyKeyboardInterrupt>(py) {
        // SAFETY: it takes no arguments, and may be called at any time.
        unsafe { pyo3::ffi::PyErr_SetInterrupt() };
    }
    ArrowError::ExternalError(printable(&error.to_string()).into_owned().into())
}
