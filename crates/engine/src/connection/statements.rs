//! What a connection does with each kind of statement.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use evenkeel_error::Code;

use super::transaction::{Action, Effect, Open};
use super::{Connection, Response, group, temporary};
use crate::commit::{ids_of, transact, upkeep};
use crate::load::{self, LoadReport};
use crate::query::{self, Resolver, Rows};
use crate::sql::{Ddl, Name, Options, Query, Savepoint, Statement, Verb, Write};
use crate::work::Work;
use crate::{Error, Result, catalog, causes, commit, ddl, deploy, erase, export, system, views, write};

/// How much of a statement's text its commit keeps.
const LOGGED_CHARS: usize = 160;
const MOST_READS_OF_A_LOAD: usize = 8;

fn logged(text: &str) -> String {
    text.trim().chars().take(LOGGED_CHARS).collect()
}

/// The text of a statement as others may see it. That of a user, a source or a sink may hold a password, and
/// that of an erasure has what is to be forgotten.
pub(super) fn without_secrets<'a>(statement: &Statement, text: &'a str) -> Cow<'a, str> {
    match statement {
        Statement::User(change) => change.to_string().into(),
        Statement::Erase(erase) => format!("ERASE FROM {}", erase.table).into(),
        Statement::Ddl(ddl @ Ddl::CreateLink(create)) => format!("{} {}", ddl.verb(), create.name).into(),
        Statement::Ddl(ddl @ Ddl::Alter { kind, name, .. }) if kind.is_link() => {
            format!("{} {name}", ddl.verb()).into()
        }
        _ => text.into(),
    }
}

impl Connection {
    pub(super) fn run(&mut self, statement: Statement, text: &str) -> Result<Response> {
        let sees_to_gathered_rows = matches!(
            statement,
            Statement::Write(_)
                | Statement::Commit
                | Statement::Rollback
                | Statement::Savepoint(Savepoint::RollBack, _)
        );
        if !sees_to_gathered_rows {
            self.apply_gathered()?;
        }
        Ok(match statement {
            Statement::Query(query) => Response::Rows(self.read(|resolver| query::traced_rows(resolver, &query))?),
            Statement::Explain { query, analyze, verbose } => {
                Response::Rows(self.read(|resolver| query::explain(resolver, &query, analyze, verbose))?)
            }
            Statement::Show(show) => Response::Rows(system::show(&self.view_of_database()?, &show)?),
            Statement::ExplainRefresh(name) => Response::Rows(views::explain(&self.view_of_database()?, &name)?),
            Statement::ExplainChange(explain) => {
                Response::Rows(causes::explain(&self.view_of_database()?, &explain, &mut self.notices)?)
            }
            Statement::DryRefresh { name, mode } => {
                Response::Rows(views::dry_run(self.view_of_database()?, &name, mode)?)
            }
            Statement::CopyTo { query, path: None, options } => {
                export::refuse_file_options(&options)?;
                Response::Rows(self.query(&query)?)
            }
            Statement::CopyTo { query, path: Some(path), options } => {
                let rows = self.query(&query)?;
                let count = export::to_file(rows, Path::new(&path), &options, &self.db, &mut self.notices)?;
                Response::Done(Verb::Copy.counting(count))
            }
            Statement::CopyFrom { table, columns, path: Some(path), options } => {
                let request = load::Request::copy(table, columns, load::Source::Path(path), options);
                Response::Loaded(self.run_load(request, text)?)
            }
            // A client must never be given the server's own standard input.
            Statement::CopyFrom { path: None, .. } if self.is_served => {
                return Err(Error::invalid("COPY FROM STDIN has no input here: use the load route"));
            }
            Statement::CopyFrom { table, columns, path: None, options } => {
                Response::Loaded(self.copy_stream(table, columns, options, Box::new(std::io::stdin()), text)?)
            }
            Statement::RetryQuarantine(table) => Response::Loaded(self.run_load(load::Request::retry(table), text)?),
            Statement::Write(write) => self.run_write(write, text)?,
            Statement::Ddl(statement) => self.run_ddl(statement, text)?,
            Statement::User(change) => {
                let action = move |work: &mut Work| ddl::change_user(work, &change).map(|()| change.verb().into());
                self.write(&[], text, Box::new(action))?.into()
            }
            Statement::Grant(change) => {
                let action = move |work: &mut Work| ddl::change_grants(work, &change).map(|()| change.verb().into());
                self.write(&[], text, Box::new(action))?.into()
            }
            Statement::Optimize(_) | Statement::Vacuum(_) if self.open.is_some() => {
                return Err(Code::InsideTransaction.error("OPTIMIZE and VACUUM cannot run inside a transaction"));
            }
            Statement::Erase(_) if self.open.is_some() => {
                return Err(Code::InsideTransaction.error("ERASE cannot run inside a transaction"));
            }
            Statement::Erase(statement) => {
                Response::Rows(erase::run(&self.db, &self.session()?, &statement, text, &mut self.notices)?)
            }
            Statement::Optimize(name) => upkeep::optimize(&self.db, name.as_ref()).map(|()| Verb::Optimize)?.into(),
            Statement::Vacuum(name) => {
                temporary::clear_abandoned(&self.db)?;
                erase::finish_all(&self.db)?;
                upkeep::vacuum(&self.db, &self.session()?, name.as_ref(), &mut self.notices)?;
                Verb::Vacuum.into()
            }
            Statement::Analyze(names) => {
                let work = self.view_of_database()?;
                names.iter().try_for_each(|name| catalog::find(work.txn.state(), name).map(drop))?;
                Verb::Analyze.into()
            }
            Statement::Session(command) => self.run_session_command(command)?.into(),
            Statement::Begin { is_read_only } => self.begin(is_read_only).map(|()| Verb::Begin)?.into(),
            Statement::Savepoint(action, name) => self.savepoint(action, &name)?.into(),
            Statement::Commit => self.commit().map(|()| Verb::Commit)?.into(),
            Statement::Rollback => {
                self.roll_back();
                Verb::Rollback.into()
            }
            Statement::Subscribe(_) => {
                return Err(Error::invalid("SUBSCRIBE needs evenkeel serve; here, read @incr() or a stream"));
            }
        })
    }

    fn apply_gathered(&mut self) -> Result<()> {
        self.open.as_mut().map_or(Ok(()), Open::apply_gathered)
    }

    fn query(&mut self, query: &Query) -> Result<Rows> {
        self.read(|resolver| query::rows(resolver, query))
    }

    fn read<T>(&mut self, read: impl Fn(&Resolver) -> Result<T>) -> Result<T> {
        // A server keeps the schedules itself, so there a query waits only for what it reads.
        let mut minds_own_schedules = self.open.is_none() && self.is_served && commit::has_sought_old_views(&self.db);
        if self.open.is_none() && !minds_own_schedules {
            commit::refresh_scheduled(&self.db, &self.session()?, &mut self.notices);
        }
        let mut refreshed = self.open.is_none().then(BTreeSet::new);
        let (result, found) = loop {
            let work = self.view_of_database()?;
            let resolver = Resolver::new(&work).reporting_overdue(refreshed.as_ref());
            let result = read(&resolver);
            let found = resolver.finish();
            if std::mem::take(&mut minds_own_schedules)
                && commit::refresh_scheduled_for(&work, &found.inputs, &mut self.notices)
            {
                continue;
            }
            if found.overdue.is_empty() {
                break (result?, found);
            }
            let has_committed = commit::refresh_overdue(&self.db, &self.session()?, Some(&found.overdue)).is_ok();
            refreshed = refreshed.filter(|_| has_committed).map(|earlier| &earlier | &found.overdue);
        };
        self.open.iter_mut().for_each(|open| open.show(found.sightings()));
        self.notices.extend(found.notices);
        Ok(result)
    }

    fn run_write(&mut self, write: Box<Write>, text: &str) -> Result<Response> {
        let session = self.session()?;
        if let Some(open) = &mut self.open {
            return open.write_rows(write, session, &mut self.notices).map(Response::from);
        }
        if self.is_served {
            let job = group::Job::new(write, session, logged(text));
            return group::run(&self.db, &self.groups, job, &mut self.notices).map(Response::from);
        }
        let table = [write.table.clone()];
        Ok(self.write(&table, text, Box::new(move |work| write::run(work, &write).map(Effect::Done)))?.into())
    }

    fn run_ddl(&mut self, statement: Ddl, text: &str) -> Result<Response> {
        let statement = Arc::new(statement);
        let records_failure = matches!(*statement, Ddl::RefreshPipeline(_)) && self.open.is_none();
        let failed = Arc::new(OnceLock::new());
        let listener = records_failure.then(|| failed.clone());
        let adds_view = matches!(&*statement, Ddl::CreateView(create) if self.is_free_in_transaction(&create.name));
        if matches!(*statement, Ddl::AlterDatabase { .. }) {
            self.knows_database_dialect = false;
        }
        let targets = ddl::targets(&statement);
        let user = self.acting_user()?;
        let definition = statement.clone();
        let action: Action = Box::new(move |work| {
            work.user.clone_from(&user);
            work.failed_refresh.clone_from(&listener);
            ddl::within_rights(work, &definition, |work| deploy::run_guarded(work, &definition))?;
            temporary::refuse_lasting_dependents(work).map(|()| definition.verb().into())
        });
        let session = self.session()?;
        let rule = self.rule_on_commit(&statement)?;
        let effect = match &mut self.open {
            Some(open) if adds_view => open.add_view(action, session.clone(), &mut self.notices),
            _ => self.write(&targets, text, action),
        };
        if let Some(failed) = failed.get() {
            // The failure of the refresh is the one to report.
            let _ = commit::record_failure(&self.db, &session, failed);
        }
        effect.inspect(|_| self.note_rule_on_commit(rule)).map(Response::from)
    }

    fn is_free_in_transaction(&self, name: &Name) -> bool {
        self.open.as_ref().is_some_and(|open| open.work.txn.state().find(&catalog::qualify(name)).is_none())
    }

    pub(super) fn write(&mut self, targets: &[Name], text: &str, action: Action) -> Result<Effect> {
        let session = self.session()?;
        match &mut self.open {
            Some(open) => open.write(action, session, &mut self.notices),
            None => transact(&self.db, &session, &ids_of(&self.db, targets)?, &logged(text), &mut self.notices, action),
        }
    }

    pub(super) fn copy_stream(
        &mut self,
        table: Name,
        columns: Vec<String>,
        options: Options,
        input: Box<dyn Read + Send>,
        text: &str,
    ) -> Result<LoadReport> {
        let from = load::Source::Stream("<stdin>".into(), Some(input));
        self.run_load(load::Request::copy(table, columns, from, options), text)
    }

    /// Reading and sorting the input take no lock. They start over only if the table has changed under them.
    pub(super) fn run_load(&mut self, mut request: load::Request, text: &str) -> Result<LoadReport> {
        self.apply_gathered()?;
        let mut reads = 0;
        loop {
            reads += 1;
            let mut work = self.view_of_database()?;
            let intake = Arc::new(load::read(&work, &mut request)?);
            let applied = if intake.is_dry_run() {
                intake.apply(&mut work).map(|_| self.notices.append(&mut work.notices))
            } else {
                drop(work);
                let intake = intake.clone();
                let action: Action = Box::new(move |work| intake.apply(work).map(Effect::Loaded));
                self.write(std::slice::from_ref(&request.table), text, action).map(drop)
            };
            let may_read_again = request.can_be_read_again() && reads < MOST_READS_OF_A_LOAD;
            match applied {
                Err(error) if error.code() == Code::OutdatedInput && may_read_again => {}
                other => return other.map(|()| intake.report()),
            }
        }
    }
}
