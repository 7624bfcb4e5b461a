//! A server's address, in either of libpq's forms. No message quotes it, since it may hold a password.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::Result;

const KEYS: [&str; 12] = [
    "host",
    "port",
    "user",
    "password",
    "dbname",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "connect_timeout",
    "application_name",
    "channel_binding",
];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone)]
pub struct Address {
    values: BTreeMap<String, String>,
    pub port: u16,
    pub ssl_mode: SslMode,
}

fn from_url(rest: &str) -> Option<Vec<(String, String)>> {
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (server, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (host, port) = server.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((server, ""));
    let parts = [
        ("user", user),
        ("password", password),
        ("host", host.trim_matches(['[', ']'])),
        ("port", port),
        ("dbname", database),
    ];
    let parameters = query.split('&').filter(|it| !it.is_empty()).map(|parameter| parameter.split_once('='));
    let decode =
        |(key, value): (&str, &str)| Some((key.to_owned(), percent_decode_str(value).decode_utf8().ok()?.into_owned()));
    parts.into_iter().map(Some).chain(parameters).map(|pair| decode(pair?)).collect()
}

fn from_keywords(mut text: &str) -> Option<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    while !text.trim().is_empty() {
        let (key, rest) = text.split_once('=')?;
        let quoted = rest.trim_start().strip_prefix('\'');
        let (mut chars, mut value) = (quoted.unwrap_or(rest.trim_start()).chars(), String::new());
        while let Some(c) = chars.next().filter(|&c| if quoted.is_some() { c != '\'' } else { !c.is_whitespace() }) {
            value.push(if c == '\\' { chars.next()? } else { c });
        }
        pairs.push((key.trim().to_owned(), value));
        text = chars.as_str();
    }
    Some(pairs)
}

impl Address {
    /// Messages call it `option`. It may have the parameters `more` besides libpq's.
    pub fn parse(option: &str, text: &str, more: &[&str]) -> Result<Self> {
        let malformed = || format!("{option} must look like postgres://user:password@host:5432/database");
        let keys = [&KEYS, more].concat();
        let url = text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://"));
        let pairs = url.map_or_else(|| from_keywords(text), from_url).ok_or_else(malformed)?;
        if pairs.iter().any(|(key, _)| !keys.contains(&key.as_str())) {
            return Err(format!("{option} has an unknown parameter; it takes {}", keys.join(", ")));
        }
        let values = pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        let mut address = Self { values, port: 5432, ssl_mode: SslMode::Prefer };
        address.port = address.get("port").map_or(Ok(5432), str::parse).map_err(|_| malformed())?;
        address.ssl_mode = match address.get("sslmode") {
            _ if address.get("channel_binding") == Some("require") => {
                return Err("channel_binding=require is not supported: use sslmode=verify-full instead".to_owned());
            }
            Some("disable") => SslMode::Disable,
            None | Some("allow" | "prefer") => SslMode::Prefer,
            Some("require") if address.get("sslrootcert").is_none() => SslMode::Require,
            Some("require" | "verify-ca") => SslMode::VerifyCa,
            Some("verify-full") => SslMode::VerifyFull,
            _ => return Err("sslmode must be disable, prefer, require, verify-ca or verify-full".to_owned()),
        };
        Ok(address)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn connect_timeout(&self) -> Duration {
        let seconds = self.get("connect_timeout").and_then(|seconds| seconds.parse().ok()).filter(|&it| it > 0);
        Duration::from_secs(seconds.unwrap_or(10))
    }

    pub fn host(&self) -> &str {
        self.get("host").unwrap_or("localhost")
    }

    pub fn user(&self) -> String {
        self.get("user").map(str::to_owned).or_else(|| std::env::var("USER").ok()).unwrap_or("postgres".into())
    }
}
