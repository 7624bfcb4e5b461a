//! The values of one connection's settings.

use std::time::Duration;

use evenkeel_error::Code;
use imbl::OrdMap;

use super::known::{self, DEFAULT_READ_ONLY, DIALECT, KNOWN, READ_ONLY, Rule, STATEMENT_TIMEOUT};
use super::zone;
use crate::Result;
use crate::catalog::SearchPath;
use crate::catalog::users::Role;
use crate::sql::{Dialect, Period};

const MOST_CUSTOM_SETTINGS: usize = 1000;
const LONGEST_VALUE: usize = 1 << 16;

/// By names in lower case.
type Values = OrdMap<String, String>;

/// How long a value lasts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// `RESET` goes back to it.
    Login,
    Session,
    Transaction,
}

/// A transaction keeps a copy to go back to.
#[derive(Clone)]
pub(crate) struct Settings {
    login: Values,
    session: Values,
    local: Values,
    time_limit: Option<Duration>,
    pub database_dialect: Dialect,
}

fn spelled(time: Option<Duration>) -> String {
    match time.map_or(0, |time| time.as_millis()) {
        0 => "0".into(),
        millis => format!("{millis}ms"),
    }
}

/// `None` is no limit.
fn time(name: &str, text: &str) -> Result<Option<Duration>> {
    let millis = text.trim().parse::<u32>().ok().map(|millis| i64::from(millis) * 1000);
    let micros = millis.or_else(|| Period::parse(text)?.micros());
    let mistake = || Code::BadArgument.error(format!("{name} takes milliseconds, or a time such as '30s'"));
    Ok(Some(Duration::from_micros(micros.ok_or_else(mistake)?.unsigned_abs())).filter(|time| !time.is_zero()))
}

fn switch(name: &str, text: &str) -> Result<&'static str> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "t" | "yes" | "1" => Ok("on"),
        "off" | "false" | "f" | "no" | "0" => Ok("off"),
        _ => Err(Code::BadArgument.error(format!("{name} takes on or off"))),
    }
}

impl Settings {
    pub fn new(user: &str, time_limit: Option<Duration>) -> Self {
        let login = [("session_authorization", user.to_owned()), (STATEMENT_TIMEOUT, spelled(time_limit))];
        Self {
            login: login.into_iter().collect(),
            session: Values::new(),
            local: Values::new(),
            time_limit,
            database_dialect: Dialect::default(),
        }
    }

    /// `name` is in lower case.
    fn given(&self, name: &str) -> Option<&str> {
        [&self.local, &self.session, &self.login].into_iter().find_map(|values| values.get(name)).map(String::as_str)
    }

    pub fn get(&self, name: &str) -> Result<String> {
        let name = name.to_ascii_lowercase();
        match self.given(&name) {
            Some(value) => Ok(value.to_owned()),
            None => self.default(&name).ok_or_else(|| known::unknown(&name)),
        }
    }

    fn default(&self, name: &str) -> Option<String> {
        match name {
            DIALECT => Some(self.database_dialect.to_string()),
            READ_ONLY => self.get(DEFAULT_READ_ONLY).ok(),
            _ => Some(known::find(name)?.default.to_owned()),
        }
    }

    /// Each name and value, but not the user's own.
    pub fn all(&self) -> Vec<(&'static str, String)> {
        let mut all: Vec<_> =
            KNOWN.iter().map(|known| (known.name, self.get(known.name).unwrap_or_default())).collect();
        all.sort_by_key(|(name, _)| name.to_ascii_lowercase());
        all
    }

    /// What `SET` has changed for the session.
    pub fn changed(&self) -> impl Iterator<Item = (&String, &String)> {
        self.session.iter()
    }

    /// No value means the one that the connection began with. `role` is asked only where it matters.
    pub fn set(
        &mut self,
        name: &str,
        value: Option<&str>,
        scope: Scope,
        role: impl Fn() -> Result<Role>,
    ) -> Result<()> {
        let name = name.to_ascii_lowercase();
        let rule = known::find(&name).map(|known| known.rule).or(known::is_custom(&name).then_some(Rule::Free));
        let rule = rule.ok_or_else(|| known::unknown(&name))?;
        let scope = if name == READ_ONLY { Scope::Transaction } else { scope };
        let value = match value {
            Some(value) if name == STATEMENT_TIMEOUT => Some(spelled(self.allowed(time(&name, value)?, role)?)),
            Some(value) => Some(self.checked(&name, rule, value, scope)?),
            None if scope == Scope::Transaction || known::is_custom(&name) => {
                Some(self.login.get(&name).cloned().or_else(|| self.default(&name)).unwrap_or_default())
            }
            None => None,
        };
        self.local.remove(&name);
        let values = match scope {
            Scope::Login => &mut self.login,
            Scope::Session => &mut self.session,
            Scope::Transaction => &mut self.local,
        };
        if values.len() >= KNOWN.len() + MOST_CUSTOM_SETTINGS && !values.contains_key(&name) {
            return Err(
                Code::Limit.error(format!("a connection has at most {MOST_CUSTOM_SETTINGS} settings of its own"))
            );
        }
        match value {
            Some(value) => values.insert(name, value),
            None => values.remove(&name),
        };
        Ok(())
    }

    /// The value as `SHOW` will give it.
    fn checked(&self, name: &str, rule: Rule, value: &str, scope: Scope) -> Result<String> {
        let refuse =
            |own: &str| Code::NotSupported.error(format!("{name} is always {own} here, and cannot be {value}"));
        match rule {
            _ if name.len() + value.len() > LONGEST_VALUE => {
                Err(Code::Limit.error(format!("a setting has at most {LONGEST_VALUE} bytes")))
            }
            Rule::Fixed(alike) => {
                let own = self.get(name)?;
                let is_value = |known: &str| known.eq_ignore_ascii_case(value.trim_matches('\''));
                if is_value(&own) || alike.iter().copied().any(is_value) { Ok(own) } else { Err(refuse(&own)) }
            }
            Rule::Free => Ok(value.to_owned()),
            Rule::Switch => switch(name, value).map(str::to_owned),
            Rule::Time => time(name, value).map(spelled),
            Rule::Zone => zone::shown(value, scope == Scope::Login || self.dialect() == Dialect::Postgres),
            Rule::Dialect => Ok(value.parse::<Dialect>()?.to_string()),
            Rule::Path => SearchPath::schemas_in(value).map(|_| value.to_owned()),
            Rule::FloatDigits if matches!(value.parse(), Ok(1..=3)) => Ok(value.to_owned()),
            Rule::FloatDigits => Err(refuse("above 0")),
            Rule::User => {
                let own = self.get("session_authorization")?;
                if value == own || value == self.default(name).unwrap_or_default() {
                    Ok(value.to_owned())
                } else {
                    Err(refuse(&own))
                }
            }
        }
    }

    /// Only an admin may go past the server's limit. Drivers send 0 by habit, so for others that means the limit.
    fn allowed(&self, asked: Option<Duration>, role: impl Fn() -> Result<Role>) -> Result<Option<Duration>> {
        match self.time_limit {
            Some(most) if role()? < Role::Admin => match asked {
                Some(asked) if asked > most => {
                    Err(Code::Denied.error(format!("only an admin may set statement_timeout above {most:?}")))
                }
                _ => Ok(asked.or(Some(most))),
            },
            _ => Ok(asked),
        }
    }

    pub fn reset_all(&mut self) {
        self.session.clear();
        self.local =
            self.local.iter().filter(|(name, _)| *name == READ_ONLY).map(|(a, b)| (a.clone(), b.clone())).collect();
    }

    pub fn end_transaction(&mut self) {
        self.local.clear();
    }

    /// A later change of the default leaves the transaction as it is.
    pub fn set_read_only(&mut self, is_read_only: Option<bool>) {
        let is_read_only = is_read_only.unwrap_or_else(|| self.is_read_only());
        self.local.insert(READ_ONLY.into(), if is_read_only { "on" } else { "off" }.into());
    }

    pub fn is_read_only(&self) -> bool {
        self.given(READ_ONLY).or_else(|| self.given(DEFAULT_READ_ONLY)) == Some("on")
    }

    pub fn dialect(&self) -> Dialect {
        self.given(DIALECT).and_then(|name| name.parse().ok()).unwrap_or(self.database_dialect)
    }

    /// As Arrow spells it.
    pub fn zone(&self) -> String {
        zone::for_arrow(self.given(known::TIME_ZONE).unwrap_or("UTC"))
    }

    /// `None` is the default.
    pub fn search_path(&self) -> Option<&str> {
        self.given(known::SEARCH_PATH)
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        time(STATEMENT_TIMEOUT, self.given(STATEMENT_TIMEOUT)?).ok()?
    }

    pub fn lock_timeout(&self) -> Option<Duration> {
        time(known::LOCK_TIMEOUT, self.given(known::LOCK_TIMEOUT)?).ok()?
    }

    pub fn wants_notices(&self) -> bool {
        let level = self.given(known::MESSAGES).unwrap_or_default();
        !["warning", "error"].iter().any(|quiet| quiet.eq_ignore_ascii_case(level))
    }
}
