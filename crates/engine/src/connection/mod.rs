//! A connection: runs statements, alone or in a transaction.

mod access;
mod describe;
mod group;
mod transaction;

use std::sync::Arc;

use datafusion::execution::SessionState;

use crate::database::Shared;
use crate::query::Resolver;
use crate::sql::{self, Name, Statement};
use crate::work::{Work, ids_of, transact};
use crate::{Error, ErrorKind, Load, LoadReport, Result, Rows, ddl, export, load, query, system, upkeep, views, write};

pub use self::access::Client;
pub use self::describe::Description;
pub(crate) use self::group::Groups;
use self::transaction::{Action, Open};
use crate::interrupt::Interrupt;
use crate::sql::Savepoint;
use crate::users;

/// How much of a statement's text its commit keeps.
const LOGGED_CHARS: usize = 160;

/// What a statement gave.
#[non_exhaustive]
pub enum Outcome {
    Rows(Rows),
    /// A summary, such as `INSERT 3`.
    Done(String),
    Loaded(LoadReport),
}

/// One user's session. Its calls block.
pub struct Connection {
    db: Arc<Shared>,
    zone: String,
    session: Option<Arc<SessionState>>,
    open: Option<Open>,
    /// Set for a connection that a server makes on behalf of someone.
    client: Option<Client>,
    notices: Vec<String>,
}

fn logged(text: &str) -> String {
    text.trim().chars().take(LOGGED_CHARS).collect()
}

impl Connection {
    pub(crate) fn new(db: Arc<Shared>) -> Self {
        Self { db, zone: "+00:00".into(), session: None, open: None, client: None, notices: Vec::new() }
    }

    /// Runs one statement. [`split_statements`](crate::split_statements) cuts a script into them.
    pub fn execute(&mut self, statement: &str) -> Result<Outcome> {
        let parsed = sql::parse(statement).inspect_err(|_| self.spoil())?;
        self.execute_parsed(parsed, statement)
    }

    #[doc(hidden)]
    pub fn execute_parsed(&mut self, statement: Statement, text: &str) -> Result<Outcome> {
        match statement {
            Statement::Commit => Interrupt::scope(self.interrupt(), || self.commit()).map(Outcome::Done),
            Statement::Rollback => {
                self.notices.extend(self.open.take().is_none().then(|| "there is no transaction to roll back".into()));
                Ok(Outcome::Done("ROLLBACK".into()))
            }
            Statement::Savepoint(Savepoint::RollBack, name) => {
                self.savepoint(Savepoint::RollBack, &name).map(|done| Outcome::Done(done.into()))
            }
            _ => self.guarded(|connection| {
                connection.authorize(access::needed(&statement, connection.user()))?;
                connection.run(statement, text)
            }),
        }
    }

    /// Loads files or streams as one commit, and creates the table from them if it is missing.
    pub fn load(&mut self, load: Load) -> Result<LoadReport> {
        self.guarded(|connection| {
            connection.authorize(access::Need::WRITE)?;
            let request = load.into_request()?;
            let statement = format!("load {}", request.table);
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
            return Err(Error::invalid("an earlier statement of this transaction failed: end it with ROLLBACK"));
        }
        let mut session = match self.session.take() {
            Some(session) => session,
            None => self.db.session(&self.zone)?,
        };
        // `now()` is the start of the transaction.
        if self.open.is_none() {
            Arc::make_mut(&mut session).mark_start_execution();
        }
        self.session = Some(session);
        Interrupt::scope(self.interrupt(), || run(self)).inspect_err(|_| self.spoil())
    }

    fn interrupt(&self) -> Option<Arc<Interrupt>> {
        self.client.as_ref().map(|client| client.interrupt.clone())
    }

    fn session(&self) -> Result<Arc<SessionState>> {
        self.session.clone().map_or_else(|| self.db.session(&self.zone), Ok)
    }

    /// The database as this connection sees it. Nothing done to the result is kept.
    fn view_of_database(&self) -> Result<Work> {
        match &self.open {
            Some(open) => Ok(Work { session: self.session()?, ..open.work.clone() }),
            None => Work::begin(&self.db, &self.session()?),
        }
    }

    fn run(&mut self, statement: Statement, text: &str) -> Result<Outcome> {
        let done = |summary: &str| Ok(Outcome::Done(summary.to_owned()));
        match statement {
            Statement::Query(query) => self.read(|resolver| query::rows(resolver, &query)).map(Outcome::Rows),
            Statement::Explain { query, analyze, verbose } => {
                self.read(|resolver| query::explain(resolver, &query, analyze, verbose)).map(Outcome::Rows)
            }
            Statement::CopyTo { query, path, options } => export::copy_to(
                self.read(|resolver| query::rows(resolver, &query))?,
                path.as_deref(),
                &options,
                &self.db,
                &mut self.notices,
            ),
            Statement::Show(show) => system::show(&self.view_of_database()?, &show).map(Outcome::Rows),
            Statement::ExplainRefresh(name) => views::explain(&self.view_of_database()?, &name).map(Outcome::Rows),
            Statement::Refresh { name, mode, dry_run: true } => {
                views::dry_run(self.view_of_database()?, &name, mode).map(Outcome::Rows)
            }
            Statement::CopyFrom { table, columns, path, options } => {
                let from = match path {
                    Some(path) => load::Source::Path(path),
                    None => load::Source::Stream("<stdin>".into(), Some(self.input()?)),
                };
                self.run_load(load::Request::copy(table, columns, from, options), text).map(Outcome::Loaded)
            }
            Statement::RetryQuarantine(table) => self.run_load(load::Request::retry(table), text).map(Outcome::Loaded),
            Statement::Optimize(_) | Statement::Vacuum(_) if self.open.is_some() => {
                Err(Error::invalid("OPTIMIZE and VACUUM cannot run inside a transaction"))
            }
            Statement::Optimize(name) => upkeep::optimize(&self.db, name.as_ref()).and_then(|()| done("OPTIMIZE")),
            Statement::Vacuum(name) => upkeep::vacuum(&self.db, &self.session()?, name.as_ref(), &mut self.notices)
                .and_then(|()| done("VACUUM")),
            Statement::Begin { is_read_only } => self.begin(is_read_only).and_then(|()| done("BEGIN")),
            Statement::Savepoint(action, name) => self.savepoint(action, &name).and_then(done),
            Statement::Subscribe(_) => {
                Err(Error::invalid("SUBSCRIBE needs evenkeel serve; here, read @incr() or a stream"))
            }
            Statement::User(change) => {
                // Its text holds a password.
                let logged = change.to_string();
                self.write(&[], &logged, Box::new(move |work| users::run(work, &change)))
            }
            Statement::Write(write) if self.open.is_none() && self.client.is_some() => {
                let job = group::Job::new(write, self.session()?, logged(text));
                group::run(&self.db, job, &mut self.notices).map(Outcome::Done)
            }
            Statement::SetTimeZone(zone) => {
                (self.zone, self.session) = (zone, None);
                done("SET")
            }
            Statement::Write(write) => {
                let table = [write.table.clone()];
                self.write(&table, text, Box::new(move |work| write::run(work, &write)))
            }
            Statement::RefreshPipeline(ref name) if self.open.is_none() => {
                let (name, session) = (name.clone(), self.session()?);
                let outcome =
                    self.write(&ddl::targets(&statement), text, Box::new(move |work| ddl::run(work, &statement)));
                // The failure of the refresh is the one to report.
                outcome.inspect_err(|error| drop(views::record_failure(&self.db, &session, &name, error)))
            }
            other => {
                // The options of a source or sink may hold a password.
                let text = match &other {
                    Statement::CreateLink(create) => {
                        &format!("CREATE {} {}", create.kind.to_string().to_uppercase(), create.name)
                    }
                    Statement::Alter { kind, name, .. } if kind.is_link() => {
                        &format!("ALTER {} {name}", kind.to_string().to_uppercase())
                    }
                    _ => text,
                };
                self.write(&ddl::targets(&other), text, Box::new(move |work| ddl::run(work, &other)))
            }
        }
    }

    fn read<T>(&mut self, read: impl Fn(&Resolver) -> Result<T>) -> Result<T> {
        if self.open.is_none() {
            views::refresh_scheduled(&self.db, &self.session()?, &mut self.notices);
        }
        let work = self.view_of_database()?;
        let resolver = Resolver::new(&work);
        let result = read(&resolver)?;
        let found = resolver.finish();
        self.notices.extend(found.notices);
        self.open.iter_mut().for_each(|open| open.shown.extend(&found.objects));
        Ok(result)
    }

    fn write(&mut self, targets: &[Name], text: &str, action: Action) -> Result<Outcome> {
        let session = self.session()?;
        let Some(open) = &mut self.open else {
            let statement = logged(text);
            return transact(&self.db, &session, &ids_of(&self.db, targets)?, &statement, &mut self.notices, action)
                .map(Outcome::Done);
        };
        open.work.session = session.clone();
        let due = open.work.due.clone();
        let summary = action(&mut open.work)?;
        if open.work.due != due {
            open.work.settled()?;
        }
        // Of two consumers, the one that commits second fails, even if doing its writes again would change nothing.
        open.shown.extend(open.work.consumed.iter().map(|consumption| consumption.stream));
        self.notices.append(&mut open.work.notices);
        open.writes.push((action, session, summary.clone()));
        Ok(Outcome::Done(summary))
    }

    /// Reading and sorting the input take no lock. They start over only if the table has changed under them.
    fn run_load(&mut self, mut request: load::Request, text: &str) -> Result<LoadReport> {
        const MOST_READS: usize = 8;
        let mut reads = 0;
        loop {
            reads += 1;
            let mut work = self.view_of_database()?;
            let intake = Arc::new(load::read(&work, &mut request)?);
            let applied = match intake.is_dry_run() {
                true => intake.apply(&mut work).map(|_| self.notices.append(&mut work.notices)),
                false => {
                    drop(work);
                    let intake = intake.clone();
                    self.write(std::slice::from_ref(&request.table), text, Box::new(move |work| intake.apply(work)))
                        .map(drop)
                }
            };
            match applied {
                Err(error)
                    if error.kind() == ErrorKind::Conflict && request.can_be_read_again() && reads < MOST_READS => {}
                other => return other.map(|()| intake.report()),
            }
        }
    }
}
