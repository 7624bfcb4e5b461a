//! The threads that wait on sockets. Callers block on a channel, so they may themselves run inside any executor.

use std::io::{Error, Result};
use std::sync::{LazyLock, mpsc};

use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().thread_name("network").enable_all().build());

/// Starts `work`, and returns a function that waits for it.
pub fn spawn<T: Send + 'static, Work: Future<Output = T> + Send + 'static>(
    work: Work,
) -> impl FnOnce() -> Result<T> + Send + use<T, Work> {
    let (sender, receiver) = mpsc::sync_channel(1);
    if let Ok(runtime) = &*RUNTIME {
        runtime.spawn(async move { drop(sender.send(work.await)) });
    }
    move || receiver.recv().map_err(|_| Error::other("a network thread failed"))
}

pub fn wait_for<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    spawn(work)()
}
