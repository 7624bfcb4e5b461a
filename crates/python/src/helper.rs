//! Runs the engine on helper threads, while the Python thread that called waits without the GIL.
//!
//! A helper's stack is deep enough for any statement, whatever the caller's is. The caller stays free to notice Ctrl-C,
//! and it runs all the Python code that the work needs, as *errands*. So a generator that feeds a load runs on the
//! thread that it was made on, and no helper ever takes the GIL.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, process, thread};

use evenkeel::command::STACK_BYTES;
use evenkeel::{Canceller, Error, ErrorKind, Result};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::{exception, unusable};

/// How often a caller that waits looks for signals.
const TICK: Duration = Duration::from_millis(50);
const MOST_IDLE_HELPERS: usize = 8;

type Job = Box<dyn FnOnce() + Send>;
type Errand = Box<dyn FnOnce(Python) -> PyResult<()> + Send>;

static IDLE_HELPERS: Mutex<Vec<Sender<Job>>> = Mutex::new(Vec::new());
/// The process in which the engine has started its threads.
static OWNER: OnceLock<u32> = OnceLock::new();

/// Whether this process was forked from one that had used the engine. It has the engine's locks but not its threads.
#[pyfunction]
pub fn is_forked() -> bool {
    OWNER.get().is_some_and(|owner| *owner != process::id())
}

pub fn refuse_after_fork(py: Python) -> PyResult<()> {
    const MESSAGE: &str = "evenkeel cannot run in a process that was forked after it had connected: start processes \
                           with multiprocessing.get_context(\"spawn\"), or connect only after the fork";
    if is_forked() { Err(unusable(py, MESSAGE)) } else { Ok(()) }
}

/// A part of the engine that Python may drop on any thread. After a fork it is the parent's, and is left alone.
pub struct Held<T>(ManuallyDrop<T>);

impl<T> Held<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Held<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        if !is_forked() {
            // SAFETY: nothing uses the value after this. Dropping a plan recurses as deep as making it did.
            stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, || unsafe { ManuallyDrop::drop(&mut self.0) });
        }
    }
}

/// Stops a connection's work. It remembers that, since a cancel that falls between two statements stops neither.
pub struct Brake {
    canceller: Canceller,
    is_pulled: AtomicBool,
}

impl Brake {
    pub fn new(canceller: Canceller) -> Arc<Self> {
        Arc::new(Self { canceller, is_pulled: false.into() })
    }

    pub fn pull(&self) {
        self.is_pulled.store(true, Ordering::Relaxed);
        self.canceller.cancel();
    }

    pub fn release(&self) {
        self.is_pulled.store(false, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        match self.is_pulled.load(Ordering::Relaxed) {
            true => Err(Error::new(ErrorKind::Cancelled, "the statement was cancelled")),
            false => Ok(()),
        }
    }
}

enum Message {
    Errand(Errand),
    Done,
}

/// The Python thread for which a helper works.
#[derive(Clone)]
pub struct Caller(Sender<Message>);

impl Caller {
    /// Has the caller run `errand`. If that raises, the work is stopped and the caller raises the same.
    pub fn ask<T: Send + 'static>(&self, errand: impl FnOnce(Python) -> PyResult<T> + Send + 'static) -> io::Result<T> {
        let (reply, replied) = mpsc::channel();
        let _ = self.0.send(Message::Errand(Box::new(move |py| errand(py).map(|value| drop(reply.send(value))))));
        replied.recv().map_err(|_| io::Error::other("the input has failed"))
    }
}

fn idle_helper() -> io::Result<Sender<Job>> {
    if let Some(helper) = IDLE_HELPERS.lock().pop() {
        return Ok(helper);
    }
    let (helper, jobs) = mpsc::channel::<Job>();
    let builder = thread::Builder::new().name("evenkeel".into()).stack_size(STACK_BYTES);
    builder.spawn(move || jobs.into_iter().for_each(|job| job()))?;
    Ok(helper)
}

pub fn run<T: Send + 'static>(
    py: Python,
    brake: Option<&Brake>,
    work: impl FnOnce(&Caller) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    run_watched(py, brake, || Ok(()), work)
}

/// Calls `on_tick` now and then while it waits.
///
/// An exception, from a signal's handler, an errand or `on_tick`, is raised once the work has stopped. A second one
/// ends the wait, for work that cannot be stopped.
pub fn run_watched<T: Send + 'static>(
    py: Python,
    brake: Option<&Brake>,
    mut on_tick: impl FnMut() -> PyResult<()>,
    work: impl FnOnce(&Caller) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    OWNER.get_or_init(process::id);
    refuse_after_fork(py)?;
    let helper = idle_helper().map_err(|error| exception(py, error))?;
    let (sender, mut messages) = mpsc::channel();
    let (reply, replied) = mpsc::channel();
    let _ = helper.send(Box::new(move || {
        let caller = Caller(sender);
        if let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| work(&caller))) {
            let _ = reply.send(outcome);
        }
        let _ = caller.0.send(Message::Done);
    }));

    let mut raised = None;
    let mut next_tick = Instant::now() + TICK;
    loop {
        let inbox = &mut messages;
        match py.detach(move || inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now()))) {
            Ok(Message::Errand(errand)) if raised.is_none() => raised = errand(py).err(),
            Ok(Message::Errand(_)) | Err(RecvTimeoutError::Timeout) => {}
            Ok(Message::Done) | Err(RecvTimeoutError::Disconnected) => break,
        }
        if Instant::now() >= next_tick {
            next_tick = Instant::now() + TICK;
            match raised {
                Some(_) => py.check_signals()?,
                None => raised = py.check_signals().and_then(|()| on_tick()).err(),
            }
        }
        if let Some(brake) = brake.filter(|brake| raised.is_some() || brake.check().is_err()) {
            brake.pull();
        }
    }

    let mut idle = IDLE_HELPERS.lock();
    if idle.len() < MOST_IDLE_HELPERS {
        idle.push(helper);
    }
    drop(idle);
    let outcome = replied.try_recv().unwrap_or_else(|_| Err(Error::internal("internal error; please report it")));
    raised.map_or_else(|| outcome.map_err(|error| exception(py, error)), Err)
}
