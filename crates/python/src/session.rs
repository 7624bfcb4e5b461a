//! One connection to a database in this process.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, TryLockError, Weak};

use evenkeel::command::{Origin, error_in_statement, parse_size};
use evenkeel::service::Response;
use evenkeel::sql::{self, Statement};
use evenkeel::{Config, Connection, Database, Error, Result, split_statements};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tempfile::TempDir;

use crate::errors::unusable;
use crate::helper::{self, Brake, Caller, Held};
use crate::load::{LoadReport, Request};
use crate::parameters::Parameters;
use crate::rows::{Rows, Ties};

struct Open {
    connection: Connection,
    database: Database,
    /// The folder of a database that was opened without a path. It goes with its last connection.
    scratch: Option<Arc<TempDir>>,
}

/// Its calls must not overlap, which `Connection` in Python sees to.
#[pyclass(frozen, module = "evenkeel._evenkeel")]
pub struct Session {
    /// `None` once it is closed. A panic poisons the lock, and so ends the use of the connection.
    open: Arc<Mutex<Option<Held<Open>>>>,
    pub ties: Ties,
}

/// What a statement gave.
#[derive(Default)]
#[pyclass(frozen, module = "evenkeel._evenkeel")]
pub struct Answer {
    #[pyo3(get)]
    rows: Option<Rows>,
    /// Such as `INSERT 3`.
    #[pyo3(get)]
    summary: Option<String>,
    /// The rows that it has written.
    #[pyo3(get)]
    count: Option<u64>,
}

impl Session {
    fn over(database: Database, scratch: Option<Arc<TempDir>>) -> Self {
        let mut connection = database.connect();
        let brake = Brake::new(connection.canceller());
        let ties = Ties { brake, scratch: scratch.as_ref().map_or_else(Weak::new, Arc::downgrade) };
        Self { open: Arc::new(Mutex::new(Some(Held::new(Open { connection, database, scratch })))), ties }
    }

    fn peek<T>(&self, py: Python, look: impl FnOnce(&mut Open) -> T) -> PyResult<T> {
        helper::refuse_after_fork(py)?;
        match self.open.try_lock().as_deref_mut() {
            Ok(Some(open)) => Ok(look(open)),
            Ok(None) => Err(unusable(py, "the connection is closed")),
            Err(TryLockError::WouldBlock) => Err(unusable(py, "the connection is still stopping its last statement")),
            Err(TryLockError::Poisoned(_)) => Err(unusable(py, "the connection has had an internal error: close it")),
        }
    }

    /// Runs `work` on a helper thread.
    pub fn run<T: Send + 'static>(
        &self,
        py: Python,
        on_tick: impl FnMut() -> PyResult<()>,
        work: impl FnOnce(&mut Connection, &Caller) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        self.peek(py, |_| ())?;
        self.ties.brake.release();
        let open = self.open.clone();
        helper::run_watched(py, Some(&self.ties.brake), on_tick, move |caller| match open.lock().as_deref_mut() {
            Ok(Some(open)) => work(&mut open.connection, caller),
            _ => Err(Error::invalid("the connection is closed")),
        })
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python, path: Option<PathBuf>, memory_limit: Option<&str>) -> PyResult<Self> {
        let limit = memory_limit.map(parse_size).transpose();
        let limit = limit.map_err(|advice| PyValueError::new_err(format!("memory_limit: {advice}")))?;
        let config = limit.into_iter().fold(Config::default(), Config::with_memory_limit);
        let config = config.with_connectors(evenkeel_connectors::Builtin);
        helper::run(py, None, move |_| match path {
            Some(path) => Ok(Self::over(Database::open(path, config)?, None)),
            None => {
                let scratch = tempfile::Builder::new().prefix("evenkeel-").tempdir()?;
                Ok(Self::over(Database::open(scratch.path(), config)?, Some(Arc::new(scratch))))
            }
        })
    }

    /// Another connection to the same database, within the same memory limit.
    fn duplicate(&self, py: Python) -> PyResult<Self> {
        self.peek(py, |open| Self::over(open.database.clone(), open.scratch.clone()))
    }

    /// Runs a script once for each set of parameters. It gives what its last statement gave, with the sum of the counts.
    fn execute(&self, py: Python, script: String, runs: Vec<Parameters>) -> PyResult<Answer> {
        let ties = self.ties.clone();
        let work = move |connection: &mut Connection, _: &Caller| {
            let mut answer = Answer::default();
            for parameters in runs {
                let next = run_script(connection, &ties, &script, parameters).inspect_err(|_| connection.spoil())?;
                answer = Answer { count: next.count.map(|count| count + answer.count.unwrap_or(0)), ..next };
            }
            Ok(answer)
        };
        self.run(py, || Ok(()), work)
    }

    fn load(&self, py: Python, request: Request) -> PyResult<LoadReport> {
        request.run(py, self)
    }

    fn take_notices(&self, py: Python) -> Vec<String> {
        self.peek(py, |open| open.connection.take_notices()).unwrap_or_default()
    }

    fn in_transaction(&self, py: Python) -> PyResult<bool> {
        self.peek(py, |open| open.connection.in_transaction())
    }

    fn interrupt(&self, py: Python) -> PyResult<()> {
        helper::refuse_after_fork(py).map(|()| self.ties.brake.pull())
    }

    /// Undoes an open transaction. A statement that is at work is stopped, and keeps the connection until it has ended.
    fn close(&self, py: Python) {
        if helper::is_forked() {
            return;
        }
        py.detach(|| match self.open.try_lock() {
            Ok(mut open) => *open = None,
            Err(TryLockError::Poisoned(open)) => *open.into_inner() = None,
            Err(TryLockError::WouldBlock) => self.ties.brake.pull(),
        });
    }
}

fn run_script(connection: &mut Connection, ties: &Ties, script: &str, parameters: Parameters) -> Result<Answer> {
    let is_as_written = parameters.is_empty();
    let script = parameters.fill(script)?;
    let statements: Vec<_> = split_statements(&script).collect();
    let origin = Origin { name: (statements.len() > 1).then_some("<script>"), text: &script, lines_before: 0 };
    let mut answer = Answer::default();
    for statement in &statements {
        // Nobody will read an earlier query's rows, but it may still fail.
        answer.rows.take().map_or(Ok(()), |rows| rows.discard())?;
        ties.brake.check()?;
        answer = run_statement(connection, ties, statement.text).map_err(|error| match is_as_written {
            true => error.code().error(error_in_statement(&error, statement, &origin)),
            // Its place is one in the filled text, which holds the values.
            false => error,
        })?;
    }
    Ok(answer)
}

fn run_statement(connection: &mut Connection, ties: &Ties, text: &str) -> Result<Answer> {
    let statement = sql::parse(text)?;
    match statement {
        Statement::CopyFrom { path: None, .. } => {
            return Err(Error::invalid("COPY FROM STDIN has no input here: give load() a file or a frame"));
        }
        Statement::Subscribe(_) => return Err(Error::invalid("SUBSCRIBE needs a server: here, call subscribe()")),
        _ => {}
    }
    let (summary, rows) = match connection.execute_parsed(statement, text)? {
        Response::Rows(rows) => (None, Some(rows)),
        Response::Done(summary) => (Some(summary), None),
        Response::Returned(summary, rows) => (Some(summary), Some(rows)),
        Response::Loaded(report) => {
            let count = report.inserted + report.updated + report.deleted;
            return Ok(Answer { rows: None, summary: Some(report.to_string()), count: Some(count) });
        }
    };
    Ok(Answer {
        rows: rows.map(|rows| Rows::start(rows, ties)).transpose()?,
        summary: summary.map(|summary| summary.to_string()),
        count: summary.and_then(|summary| summary.count),
    })
}
