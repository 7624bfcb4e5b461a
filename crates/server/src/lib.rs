//! Serves an evenkeel database over the PostgreSQL protocol and HTTP, and runs its schedules and upkeep.
//!
//! This is what `evenkeel serve` is made of. It is no interface of its own, and may change in any release.

mod counters;
mod fault;
mod http;
mod metrics;
mod pg;
mod sessions;
mod state;
mod tls;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_engine::{Database, Error, Result};
use tracing::{info, warn};

use crate::state::State;

/// Planning recurses over a statement. Only the pages that it touches take memory.
const STACK_BYTES: usize = 256 << 20;
const SCHEDULE_PERIOD: Duration = Duration::from_millis(200);
const UPKEEP_PERIOD: Duration = Duration::from_secs(60);
/// How long a stop waits for connections to end.
const GRACE: Duration = Duration::from_secs(10);

pub struct Options {
    pub pg: Option<SocketAddr>,
    pub http: Option<SocketAddr>,
    /// PEM files: the certificate chain, and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// The names by which HTTP may be reached, beyond `localhost` and addresses.
    pub hosts: Vec<String>,
    /// For each protocol.
    pub max_connections: usize,
    pub max_body_bytes: usize,
    pub statement_timeout: Option<Duration>,
}

/// Serves until SIGTERM or Ctrl-C. What has not been committed by then is undone.
pub fn serve(database: Database, options: Options) -> Result<()> {
    let public = options.pg.iter().chain(&options.http).find(|address| !address.ip().is_loopback()).copied();
    if let Some(address) = public {
        if !database.has_users()? {
            return Err(Error::invalid(format!(
                "{address} can be reached from other machines, so the database needs users. Make one first, with \
                 evenkeel sql DB -c \"CREATE USER name PASSWORD '...' ROLE admin\""
            )));
        }
        if options.tls.is_none() {
            warn!("without --tls-cert, rows and HTTP passwords cross the network unencrypted");
        }
    }
    let bind = |flag: &str, address: Option<SocketAddr>| {
        let listen = |address| {
            TcpListener::bind(address).map_err(|error| {
                Error::invalid(format!("cannot listen on {address}: {error}; choose another with {flag}"))
            })
        };
        address.map(listen).transpose()
    };
    let (pg, http) = (bind("--pg", options.pg)?, bind("--http", options.http)?);
    let state = Arc::new(State::new(database, options, public.is_some())?);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(state.options.max_connections + 64)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(run(&state, pg, http));
    runtime.shutdown_background();
    Ok(outcome?)
}

async fn run(state: &Arc<State>, pg: Option<TcpListener>, http: Option<TcpListener>) -> io::Result<()> {
    let (stop, mut listeners) = (stop_signal()?, tokio::task::JoinSet::new());
    let asynchronous = |listener: TcpListener| {
        listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener))
    };
    if let Some(listener) = pg {
        info!("listening on postgresql://{}", listener.local_addr()?);
        listeners.spawn(pg::listen(state.clone(), asynchronous(listener)?));
    }
    if let Some(listener) = http {
        info!("listening on {}://{}", if state.tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        listeners.spawn(http::listen(state.clone(), asynchronous(listener)?));
    }
    let _compaction = state.database.compact_in_background();
    listeners.spawn(repeat(state.clone(), SCHEDULE_PERIOD, Database::run_schedules));
    listeners.spawn(repeat(state.clone(), UPKEEP_PERIOD, Database::run_upkeep));
    stop.await;

    info!("stopping");
    listeners.shutdown().await;
    state.stop();
    let start = Instant::now();
    while state.open_connections() > 0 && start.elapsed() < GRACE {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    info!("stopped");
    Ok(())
}

/// A failure that goes on is logged once.
async fn repeat(state: Arc<State>, period: Duration, task: fn(&Database) -> Result<Vec<String>>) {
    let mut last = Vec::new();
    loop {
        tokio::time::sleep(period).await;
        let database = state.database.clone();
        let notices = match tokio::task::spawn_blocking(move || task(&database)).await {
            Ok(outcome) => outcome.unwrap_or_else(|error| vec![error.to_string()]),
            Err(error) => vec![error.to_string()],
        };
        notices.iter().filter(|notice| !last.contains(*notice)).for_each(|notice| warn!(?notice));
        last = notices;
    }
}

/// A failure to accept, such as too many open files, passes.
async fn accept(listener: &tokio::net::TcpListener) -> (tokio::net::TcpStream, SocketAddr) {
    loop {
        match listener.accept().await.and_then(|(socket, peer)| socket.set_nodelay(true).map(|()| (socket, peer))) {
            Ok(accepted) => return accepted,
            Err(error) => warn!(%error, "cannot accept a connection"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// The handlers are in place when this returns.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
