//! Reaching a PostgreSQL server. An error is a message for the user.

mod address;
mod tls;

use std::time::Duration;

use tokio_postgres::{Client, Config, config};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::address::{Address, SslMode};
pub use self::tls::tls_config;

type Result<T, E = String> = std::result::Result<T, E>;

/// The client's futures are to be given to [`crate::wait_for`]. A server that has vanished is noticed within a minute.
pub fn connect(address: &Address) -> Result<Client> {
    let mut config = Config::new();
    config.host(address.host()).port(address.port).user(address.user()).connect_timeout(address.connect_timeout());
    config.application_name(address.get("application_name").unwrap_or("evenkeel"));
    config.keepalives_idle(Duration::from_secs(20)).keepalives_interval(Duration::from_secs(10)).keepalives_retries(3);
    config.tcp_user_timeout(Duration::from_secs(50));
    config.ssl_mode(match address.ssl_mode {
        SslMode::Disable => config::SslMode::Disable,
        SslMode::Prefer => config::SslMode::Prefer,
        _ => config::SslMode::Require,
    });
    address.get("dbname").map(|name| config.dbname(name));
    address.get("password").map(str::to_owned).or(std::env::var("PGPASSWORD").ok()).map(|it| config.password(it));
    let (tls, patience) = (MakeRustlsConnect::new(tls_config(address)?), address.connect_timeout());
    let connected = crate::wait_for(async move {
        let reply = tokio::time::timeout(patience, config.connect(tls)).await.map_err(|_| "it does not answer")?;
        let (client, connection) = reply.map_err(|error| describe(&error))?;
        tokio::spawn(connection);
        Ok(client)
    });
    (connected.unwrap_or_else(|error| Err(error.to_string())))
        .map_err(|cause: String| format!("cannot connect to {}:{}: {cause}", address.host(), address.port))
}

pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => cause.to_string(),
        (None, None) => error.to_string(),
    }
}
