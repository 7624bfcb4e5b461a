//! evenkeel on Apache Ballista. The scheduler, the executors and the shuffle are Ballista's, started with our codec.

mod audit;
mod client;
mod codec;
mod processes;
mod rehearsal;
mod scheduler_link;
mod security;
mod stop;
mod tasks;
mod watch;

pub use client::Client;
pub use processes::{ExecutorOptions, SchedulerOptions, run_executor, run_scheduler};
pub use security::SecurityOptions;

/// A plan holds the masks of all that it scans.
const MOST_MESSAGE_BYTES: u32 = 1 << 30;
/// DataFusion recurses over plans and expressions.
const STACK_BYTES: usize = 64 << 20;

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()
}

fn failed(cause: impl std::fmt::Display) -> evenkeel_engine::Error {
    evenkeel_engine::Error::storage(cause.to_string())
}

/// The errors around it say only "transport error".
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// The host and port of `host:port`, which may start with `http://` or `https://`.
fn host_and_port(address: &str) -> evenkeel_engine::Result<(&str, u16)> {
    let bare = address.trim_start_matches("http://").trim_start_matches("https://").trim_end_matches('/');
    let parts = bare.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    parts.filter(|(host, _)| !host.is_empty() && !host.contains('/')).ok_or_else(|| {
        evenkeel_engine::Error::invalid(format!("{address} is no address: write host:port, such as 127.0.0.1:50050"))
    })
}
