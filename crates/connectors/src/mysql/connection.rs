//! The option `url`, and a blocking connection. No message quotes the URL, since it may hold a password.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, DriverError, Error, Opts, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;
use tokio::runtime::Runtime;

use crate::fault::{Fault, Result, stuck};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Address {
    options: Opts,
    /// Whether it goes on without TLS if the server has none.
    is_lenient: bool,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let url = url::Url::parse(text).ok().filter(|url| url.scheme() == "mysql" && url.has_host());
        let Some(url) = url else { return stuck("option url must look like mysql://user:password@host:3306/database") };
        let part =
            |text: &str| Some(percent_decode_str(text).decode_utf8_lossy().into_owned()).filter(|it| !it.is_empty());
        let (mut mode, mut authority) = ("PREFERRED".to_owned(), None);
        for (name, value) in url.query_pairs() {
            match name.replace('_', "-").as_str() {
                "ssl-mode" | "sslmode" => mode = value.to_uppercase(),
                "ssl-ca" => authority = Some(PathBuf::from(&*value)),
                _ => return stuck("option url has an unknown parameter; it takes ssl-mode and ssl-ca"),
            }
        }
        let checked = SslOpts::default()
            .with_disable_built_in_roots(authority.is_some())
            .with_root_certs(authority.into_iter().map(Into::into).collect());
        let tls = match mode.as_str() {
            "DISABLED" => None,
            "PREFERRED" | "REQUIRED" => {
                Some(checked.with_danger_accept_invalid_certs(true).with_danger_skip_domain_validation(true))
            }
            "VERIFY_CA" => Some(checked.with_danger_skip_domain_validation(true)),
            "VERIFY_IDENTITY" => Some(checked),
            _ => return stuck("ssl-mode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"),
        };
        let options = OptsBuilder::default()
            .ip_or_hostname(url.host_str().unwrap_or_default().trim_matches(['[', ']']))
            .tcp_port(url.port().unwrap_or(3306))
            .user(part(url.username()))
            .pass(url.password().and_then(part))
            .db_name(part(url.path().trim_start_matches('/')))
            .prefer_socket(false)
            .tcp_keepalive(Some(Duration::from_secs(30)))
            .max_allowed_packet(Some(1 << 30))
            .ssl_opts(tls)
            // The server waits for us while a large commit is made.
            .init(vec!["SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', net_write_timeout = 86400, wait_timeout = 604800"]);
        Ok(Self { options: options.into(), is_lenient: mode == "PREFERRED" })
    }

    pub fn database(&self) -> Option<&str> {
        self.options.db_name()
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        /// Too many connections, shutting down, lock waits, a changed definition, and killed sessions.
        const PASSING: [u16; 9] = [1040, 1053, 1203, 1205, 1213, 1317, 1412, 3169, 4031];
        match error {
            Error::Server(error) if PASSING.contains(&error.code) => {
                Self::Passing(format!("MySQL says: {}", error.message))
            }
            Error::Server(error) => Self::Stuck(format!("MySQL says: {}", error.message)),
            Error::Io(_) | Error::Driver(DriverError::ConnectionClosed) => Self::Passing(error.to_string()),
            _ => Self::Stuck(error.to_string()),
        }
    }
}

pub struct Connection {
    pub inner: Conn,
    pub runtime: Arc<Runtime>,
}

impl Connection {
    pub fn open(address: &Address) -> Result<Self> {
        // The driver takes its cryptography from the process's default.
        let _ = Arc::unwrap_or_clone(evenkeel_io::crypto()).install_default();
        let runtime = Arc::new(tokio::runtime::Builder::new_current_thread().enable_all().build()?);
        let options = &address.options;
        let connect = async {
            match Conn::new(options.clone()).await {
                Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) if address.is_lenient => {
                    Conn::new(OptsBuilder::from_opts(options.clone()).ssl_opts(None)).await
                }
                other => other,
            }
        };
        let inner = match runtime.block_on(async { tokio::time::timeout(CONNECT_TIMEOUT, connect).await }) {
            Ok(connected) => connected.map_err(Fault::from),
            Err(_) => Err(Fault::Passing("it does not answer".into())),
        };
        let explain = |cause| format!("cannot connect to {}:{}: {cause}", options.ip_or_hostname(), options.tcp_port());
        Ok(Self { inner: inner.map_err(|fault| fault.explained(explain))?, runtime })
    }

    pub fn query<T: FromRow + Send + 'static>(&mut self, sql: &str) -> Result<Vec<T>> {
        Ok(self.runtime.block_on(self.inner.query(sql))?)
    }

    pub fn first<T: FromRow + Send + 'static>(&mut self, sql: &str) -> Result<T> {
        self.query(sql)?.into_iter().next().ok_or_else(|| Fault::Passing("MySQL has sent no row".into()))
    }

    pub fn run(&mut self, sql: &str) -> Result<()> {
        Ok(self.runtime.block_on(self.inner.query_drop(sql))?)
    }
}
