use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, sync_channel};

use crate::error::{Error, Result};

/// Runs a bounded number of tasks on rayon's pool, and yields their results in order.
pub(super) struct Window<T>(VecDeque<Receiver<Result<T>>>);

impl<T: Send + 'static> Window<T> {
    pub(super) fn new() -> Self {
        Self(VecDeque::new())
    }

    pub(super) fn has_room(&self) -> bool {
        self.0.len() < (2 * rayon::current_num_threads()).min(16)
    }

    pub(super) fn push(&mut self, task: impl FnOnce() -> Result<T> + Send + 'static) {
        let (sender, receiver) = sync_channel(1);
        // A panic drops the sender, which `pop` reports; left to rayon it would end the process.
        let run = move || _ = catch_unwind(AssertUnwindSafe(task)).map(|result| sender.send(result));
        // A thread of the pool that waited for the pool could wait forever.
        if rayon::current_thread_index().is_some() {
            run()
        } else {
            rayon::spawn(run)
        }
        self.0.push_back(receiver);
    }

    pub(super) fn pop(&mut self) -> Result<Option<T>> {
        let failed = |_| Err(Error::Data("internal error: a parsing thread failed".into()));
        self.0.pop_front().map(|receiver| receiver.recv().unwrap_or_else(failed)).transpose()
    }
}
