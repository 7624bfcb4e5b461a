//! `serve`.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use evenkeel_engine::sql::Period;
use evenkeel_engine::{Config, Database};
use evenkeel_server::Options;
use tracing::Level;

use crate::failure::Result;
use crate::size::parse_size;

const PG_PORT: u16 = 5433;
const HTTP_PORT: u16 = 8433;

#[derive(Args)]
pub struct ServeArgs {
    /// The database's folder, created by the first write
    #[arg(value_name = "DB")]
    pub database: PathBuf,
    /// Speak the PostgreSQL protocol here. Without --pg or --http, it is 127.0.0.1:5433
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pg: Option<SocketAddr>,
    /// Serve HTTP and the console here. Without --pg or --http, it is 127.0.0.1:8433
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    http: Option<SocketAddr>,
    /// Require TLS, with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Answer HTTP requests for this host name too; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// The most connections for each protocol
    #[arg(long, value_name = "N", default_value = "100", value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: u16,
    /// The largest body of a load over HTTP
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = parse_size)]
    max_body_size: usize,
    /// Cancel a statement that runs longer; 0 never does
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_time)]
    statement_timeout: Duration,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: Level,
}

/// A port alone is on loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.trim_start_matches(':').parse().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let resolved = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    port.or_else(resolved).ok_or("write a port, or an address such as 127.0.0.1:5433")
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let period = Period::parse(text).ok_or("write a time such as 30s or 10m")?;
    Ok(Duration::from_micros(period.micros().unwrap_or(0) as u64))
}

pub fn start_log(level: Level) {
    tracing_subscriber::fmt()
        .with_ansi(false)
        .with_max_level(level)
        .with_target(false)
        .with_writer(std::io::stderr)
        .init();
}

pub fn run(args: ServeArgs, config: Config) -> Result<()> {
    start_log(args.log);
    let default = |port| (args.pg.is_none() && args.http.is_none()).then(|| (Ipv4Addr::LOCALHOST, port).into());
    let options = Options {
        pg: args.pg.or(default(PG_PORT)),
        http: args.http.or(default(HTTP_PORT)),
        tls: args.tls_cert.zip(args.tls_key),
        hosts: args.allow_host,
        max_connections: args.max_connections.into(),
        max_body_bytes: args.max_body_size,
        statement_timeout: Some(args.statement_timeout).filter(|timeout| !timeout.is_zero()),
    };
    until_stopped(Database::open(&args.database, config)?, options)
}

/// Serves the database, and runs its sources and sinks.
pub fn until_stopped(database: Database, options: Options) -> Result<()> {
    let _links = evenkeel_connectors::Supervisor::start(database.clone())?;
    Ok(evenkeel_server::serve(database, options)?)
}
