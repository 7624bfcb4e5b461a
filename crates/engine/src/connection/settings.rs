//! The statements that change a session, and how its settings reach DataFusion.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::SessionState;
use evenkeel_error::Code;

use super::Connection;
use crate::Result;
use crate::catalog::{self, SearchPath};
use crate::client::{DIALECT, Phase, READ_ONLY, SEARCH_PATH, Scope};
use crate::sql::{self, Dialect, Discard, SessionCommand, Verb};

/// The settings that a session's state is made from.
#[derive(PartialEq)]
pub(super) struct Basis {
    zone: String,
    dialect: Dialect,
    search_path: Option<String>,
    temporary_schema: Option<String>,
}

impl Connection {
    fn basis(&self) -> Basis {
        let settings = self.backend.settings.lock();
        Basis {
            zone: settings.zone(),
            dialect: settings.dialect(),
            search_path: settings.search_path().map(str::to_owned),
            temporary_schema: self.temporary.as_ref().map(|schema| schema.name.clone()),
        }
    }

    /// Makes the session's state follow the settings, which a query can change too. `now()` stays as it is.
    pub(super) fn follow_settings(&mut self) -> Result<&mut Arc<SessionState>> {
        let basis = self.basis();
        let followed = match self.session.take() {
            Some((own, session)) if own == basis => (own, session),
            outdated => {
                let mut session = self.session_for(&basis)?;
                if let Some((_, old)) = outdated {
                    session.execution_props_mut().query_execution_start_time =
                        old.execution_props().query_execution_start_time;
                }
                (basis, Arc::new(session))
            }
        };
        Ok(&mut self.session.insert(followed).1)
    }

    fn session_for(&self, basis: &Basis) -> Result<SessionState> {
        let mut session = SessionState::clone(&*self.db.session(&basis.zone)?);
        session.mark_start_execution();
        sql::set_dialect(&mut session, basis.dialect);
        let mut path = SearchPath { temporary: basis.temporary_schema.clone(), ..SearchPath::default() };
        if let Some(listed) = &basis.search_path {
            let user = self.backend.client.name();
            let expanded = |schema: String| if schema == "$user" { user.to_owned() } else { schema };
            path.schemas = SearchPath::schemas_in(listed)?.into_iter().map(expanded).collect();
        }
        session.config_mut().set_extension(Arc::new(path));
        session.config_mut().set_extension(self.backend.clone());
        Ok(session)
    }

    pub(super) fn session(&self) -> Result<Arc<SessionState>> {
        match &self.session {
            Some((_, session)) => Ok(session.clone()),
            None => self.session_for(&self.basis()).map(Arc::new),
        }
    }

    /// A connection reads it at its first statement, so that its statements keep their meaning.
    pub(super) fn read_database_dialect(&mut self) -> Result<()> {
        let dialect = catalog::database_dialect(self.db.store.begin()?.base())?;
        self.backend.settings.lock().database_dialect = dialect;
        self.knows_database_dialect = true;
        Ok(())
    }

    pub(super) fn run_session_command(&mut self, command: SessionCommand) -> Result<Verb> {
        Ok(match command {
            SessionCommand::Set { name, value, is_local } => {
                if (is_local || name == READ_ONLY) && self.open.is_none() {
                    self.notices.push(format!("{name} was set for a transaction, and none is open"));
                }
                if name == DIALECT && value.is_none() {
                    self.read_database_dialect()?;
                }
                let scope = if is_local { Scope::Transaction } else { Scope::Session };
                self.backend.settings.lock().set(&name, value.as_deref(), scope, || self.role())?;
                Verb::Set
            }
            SessionCommand::SetTransaction { is_read_only } => {
                self.backend.settings.lock().set_read_only(is_read_only);
                Verb::Set
            }
            SessionCommand::ResetAll => self.reset_all().map(|()| Verb::Reset)?,
            SessionCommand::Discard(Discard::All) if self.open.is_some() => {
                return Err(Code::InsideTransaction.error("DISCARD ALL cannot run inside a transaction"));
            }
            SessionCommand::Discard(Discard::All) => {
                self.reset_all()?;
                self.backend.peers.locks.release_where(|lock| lock.owner == self.backend.number);
                self.drop_temporary_objects().map(|()| Verb::DiscardAll)?
            }
            SessionCommand::Discard(Discard::Temporary) => self.drop_temporary_objects().map(|()| Verb::Discard)?,
            SessionCommand::Discard(Discard::Nothing) => Verb::Discard,
            SessionCommand::Lock(tables) => self.lock_tables(&tables).map(|()| Verb::Lock)?,
            SessionCommand::Unlisten => Verb::Unlisten,
        })
    }

    fn reset_all(&mut self) -> Result<()> {
        self.backend.settings.lock().reset_all();
        self.read_database_dialect()
    }
}

#[doc(hidden)]
impl Connection {
    /// Takes the settings that a client asks for as it connects. `RESET` goes back to them.
    pub fn log_in<'a>(&mut self, settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<()> {
        self.read_database_dialect()?;
        for (name, value) in settings {
            // Some drivers quote the whole list.
            let value = if name == SEARCH_PATH { value.trim_matches('\'') } else { value };
            self.backend.settings.lock().set(name, Some(value), Scope::Login, || self.role())?;
        }
        Ok(())
    }

    /// What `SET` has changed, for a client that has a new connection for each request.
    pub fn changed_settings(&self) -> BTreeMap<String, String> {
        self.backend.settings.lock().changed().map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// Takes what [`Self::changed_settings`] gave on another connection.
    pub fn restore_settings(&mut self, settings: &BTreeMap<String, String>) -> Result<()> {
        let set = |name: &str, value| self.backend.settings.lock().set(name, value, Scope::Session, || self.role());
        // The dialect comes last, since under `postgres` a zone such as `+05:00` would change its sign.
        let (dialect, others): (Vec<_>, Vec<_>) =
            settings.iter().partition(|(name, _)| name.eq_ignore_ascii_case(DIALECT));
        others.into_iter().chain(dialect).try_for_each(|(name, value)| set(name, Some(value)))
    }

    /// What `pg_backend_pid()` gives.
    pub fn pid(&self) -> i32 {
        self.backend.client.id
    }

    pub fn setting(&self, name: &str) -> Result<String> {
        self.backend.settings.lock().get(name)
    }

    /// As Arrow spells it.
    pub fn time_zone(&self) -> String {
        self.backend.settings.lock().zone()
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        self.backend.settings.lock().statement_timeout()
    }

    pub fn wants_notices(&self) -> bool {
        self.backend.settings.lock().wants_notices()
    }

    pub fn is_read_only(&self) -> bool {
        self.backend.settings.lock().is_read_only()
    }

    pub fn dialect(&self) -> Dialect {
        self.backend.settings.lock().dialect()
    }

    /// The client has had all its answers.
    pub fn rest(&mut self) {
        let phase = match &self.open {
            Some(open) if open.failed => Phase::IdleInFailedTransaction,
            Some(_) => Phase::IdleInTransaction,
            None => {
                self.forget_transaction();
                Phase::Idle
            }
        };
        self.backend.enter(phase, self.db.store.now());
    }
}
