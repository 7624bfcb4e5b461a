//! A connection: runs statements, alone or in a transaction.

mod access;
mod cancel;
mod describe;
mod group;
mod outcome;
mod settings;
mod statements;
mod temporary;
mod transaction;

use std::io::Read;
use std::sync::Arc;

use datafusion::execution::SessionState;
use evenkeel_error::Code;

pub use self::cancel::Canceller;
pub use self::describe::Description;
pub(crate) use self::group::Groups;
pub use self::outcome::{Outcome, Response};
use self::settings::Basis;
use self::temporary::TemporarySchema;
pub(crate) use self::temporary::clear_abandoned;
use self::transaction::Open;
use crate::Result;
use crate::client::{Backend, Client};
use crate::load::{Load, LoadReport};
use crate::sql::{self, ObjectKind, Parameter, Statement, Usage};
use crate::work::{Shared, Work};

/// One user's session. Its calls block.
pub struct Connection {
    db: Arc<Shared>,
    groups: Arc<Groups>,
    backend: Arc<Backend>,
    /// Whether a server has made it on behalf of someone.
    is_served: bool,
    /// Set once anybody can stop its statements.
    can_be_stopped: bool,
    knows_database_dialect: bool,
    /// Its clock stands at the start of the transaction, or of the statement outside one.
    session: Option<(Basis, Arc<SessionState>)>,
    open: Option<Open>,
    temporary: Option<TemporarySchema>,
    notices: Vec<String>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.open = None;
        self.temporary = None;
        self.backend.peers.remove(&self.backend);
    }
}

impl Connection {
    pub(crate) fn new(db: Arc<Shared>, groups: Arc<Groups>, client: Option<Client>) -> Self {
        Self {
            is_served: client.is_some(),
            can_be_stopped: client.is_some(),
            backend: db.backends.add(client.unwrap_or_else(Client::embedding), db.store.now()),
            db,
            groups,
            knows_database_dialect: false,
            session: None,
            open: None,
            temporary: None,
            notices: Vec::new(),
        }
    }

    /// Runs one statement. [`split_statements`](crate::split_statements) cuts a script into them.
    pub fn execute(&mut self, statement: &str) -> Result<Outcome> {
        let parsed = sql::parse(statement).inspect_err(|_| self.spoil())?;
        self.execute_parsed(parsed, statement).map(Outcome::from)
    }

    /// Runs one statement, with values for its `$1`, `$2` and so on. No value is ever read as SQL.
    pub fn execute_with(&mut self, statement: &str, parameters: &[Parameter]) -> Result<Outcome> {
        let filled = Parameter::fill(statement, parameters).inspect_err(|_| self.spoil())?;
        // A place would be one in the filled text.
        self.execute(&filled).map_err(|error| if parameters.is_empty() { error } else { error.without_place() })
    }

    /// Runs `COPY ... FROM STDIN` on `input`, which is read as it comes.
    pub fn copy_from(&mut self, statement: &str, input: impl Read + Send + 'static) -> Result<LoadReport> {
        let parsed = sql::parse(statement).inspect_err(|_| self.spoil())?;
        self.copy_parsed(parsed, statement, Box::new(input))
    }

    #[doc(hidden)]
    pub fn copy_parsed(&mut self, statement: Statement, text: &str, input: Box<dyn Read + Send>) -> Result<LoadReport> {
        let Statement::CopyFrom { mut table, columns, path: None, options } = statement else {
            self.spoil();
            return Err(Code::Invalid.error("only COPY ... FROM STDIN takes an input"));
        };
        self.announce(text);
        self.authorized(access::Need::WRITE, |connection| {
            connection.complete_name(&mut table, Usage::Finds(ObjectKind::Table))?;
            connection.copy_stream(table, columns, options, input, text)
        })
    }

    #[doc(hidden)]
    pub fn execute_parsed(&mut self, mut statement: Statement, text: &str) -> Result<Response> {
        let text = statements::without_secrets(&statement, text);
        self.announce(&text);
        match access::needed(&statement, self.user()) {
            None => self.interruptible(|connection| connection.run(statement, &text)),
            Some(need) => self.authorized(need, |connection| {
                connection.complete_names(&mut statement)?;
                connection.refuse_unseen(&mut statement)?;
                connection.run(statement, &text)
            }),
        }
    }

    /// Loads files or streams as one commit, and creates the table from them if it is missing.
    pub fn load(&mut self, load: Load) -> Result<LoadReport> {
        self.authorized(access::Need::WRITE, |connection| {
            let mut request = load.into_request()?;
            // The connection may have no temporary schema yet, and only creating something there gives it one.
            let is_temporary = request.table.schema.as_deref() == Some(sql::Name::TEMPORARY);
            let usage = if is_temporary { Usage::Creates } else { Usage::Finds(ObjectKind::Table) };
            connection.complete_name(&mut request.table, usage)?;
            let statement = format!("load {}", request.table);
            connection.announce(&statement);
            connection.run_load(request, &statement)
        })
    }

    /// The warnings and remarks since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    pub fn in_transaction(&self) -> bool {
        self.open.is_some()
    }

    /// As in PostgreSQL, an error spoils the transaction that it happens in.
    fn guarded<T>(&mut self, run: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.is_spoiled() {
            let message = "an earlier statement of this transaction failed: end it with ROLLBACK";
            return Err(Code::FailedTransaction.error(message));
        }
        if self.open.is_none() {
            self.forget_transaction();
            if !self.knows_database_dialect {
                self.read_database_dialect()?;
            }
            Arc::make_mut(self.follow_settings()?).mark_start_execution();
            self.apply_on_commit()?;
        } else {
            self.follow_settings()?;
        }
        self.interruptible(run).inspect_err(|_| self.spoil())
    }

    /// Shows other connections what this one is about to do.
    fn announce(&self, text: &str) {
        self.backend.start_statement(text, self.db.store.now(), self.open.is_some());
    }

    /// The database as this connection sees it. Nothing done to the result is kept.
    fn view_of_database(&self) -> Result<Work> {
        match &self.open {
            Some(open) => Ok(Work { session: self.session()?, ..open.work.clone() }),
            None => Work::begin(&self.db, &self.session()?),
        }
    }
}
