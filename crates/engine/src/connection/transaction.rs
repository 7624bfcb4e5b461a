//! Explicit transactions and their savepoints.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::execution::SessionState;
use evenkeel_error::Code;
use evenkeel_store::{KeySet, Object, ObjectId, Snapshot, Table, Transaction, system};

use super::{Connection, Response};
use crate::client::Settings;
use crate::commit::{settled, transact};
use crate::load::LoadReport;
use crate::sql::{Name, ObjectKind, Savepoint, Summary, Verb, Write};
use crate::work::{Seen, Sightings, Work};
use crate::write::{self, Inserts, Wrote};
use crate::{Error, Result, catalog, views};

const MOST_SAVEPOINTS: usize = 1000;

/// A write, which can be done again on a later version.
pub(super) type Action = Box<dyn Fn(&mut Work) -> Result<Effect> + Send>;

/// What the client is told of a write.
#[derive(Clone, PartialEq)]
pub(super) enum Effect {
    Done(Wrote),
    Loaded(LoadReport),
}

/// An explicit transaction. It takes no locks until `COMMIT`. If others have got in its way by then, its writes are
/// done again, which is sound if all that the client was told still holds.
pub(super) struct Open {
    pub work: Work,
    writes: Vec<Written>,
    /// The last of the writes, which `work` does not have yet.
    gathered: Inserts,
    /// What queries have shown to the client.
    shown: Sightings,
    /// What the writes have read. The client sees that too, once it looks at the rows that they wrote.
    read_by_writes: Sightings,
    savepoints: Vec<Saved>,
    /// A fork in which the views have been built, for as long as nothing but new views has come since.
    rehearsal: Option<Work>,
    pub failed: bool,
    /// What a rollback goes back to.
    settings: Settings,
}

struct Written {
    action: Action,
    session: Arc<SessionState>,
    effect: Effect,
}

/// The transaction as it was at a savepoint.
struct Saved {
    name: String,
    work: Work,
    write_count: usize,
    settings: Settings,
}

impl From<Verb> for Effect {
    fn from(verb: Verb) -> Self {
        Self::Done(Summary::from(verb).into())
    }
}

impl From<Effect> for Response {
    fn from(effect: Effect) -> Self {
        match effect {
            Effect::Done(wrote) => wrote.into(),
            Effect::Loaded(report) => Self::Loaded(report),
        }
    }
}

impl Open {
    /// Has `work` take in the inserts that have been gathered. Whatever else reads or writes rows must call this first.
    pub fn apply_gathered(&mut self) -> Result<()> {
        self.gathered.apply(&mut self.work)
    }

    /// Drivers send a batch as one `INSERT` for each row, so plain ones are gathered and applied together.
    pub fn write_rows(
        &mut self,
        write: Box<Write>,
        session: Arc<SessionState>,
        notices: &mut Vec<String>,
    ) -> Result<Effect> {
        if !self.gathered.has_room_for(&self.work, &write) {
            self.apply_gathered()?;
        }
        self.work.session = session.clone();
        let gathered = self.gathered.add(&self.work, &write)?;
        let action: Action = Box::new(move |work| write::run(work, &write).map(Effect::Done));
        let Some(summary) = gathered else { return self.write(action, session, notices) };
        self.rehearsal = None;
        Ok(self.record(Written { action, session, effect: Effect::Done(summary.into()) }, notices))
    }

    pub fn show(&mut self, sightings: Sightings) {
        for (id, _) in sightings.iter() {
            if let Some(seen) = self.read_by_writes.take(id) {
                self.shown.add(id, seen);
            }
        }
        self.shown.merge(sightings);
    }

    /// Views are built at the commit, but the statement that asks for one fails at once if its query does.
    pub fn write(&mut self, action: Action, session: Arc<SessionState>, notices: &mut Vec<String>) -> Result<Effect> {
        self.apply_gathered()?;
        self.rehearsal = None;
        self.work.session = session.clone();
        let due = self.work.due.clone();
        let effect = run_and_tidy(&action, &mut self.work)?;
        if self.work.due != due {
            self.rehearsal = Some(settled(&self.work)?);
        }
        Ok(self.record(Written { action, session, effect }, notices))
    }

    /// As `write`, for a new view. That changes no other, so those that have been rehearsed are not built again.
    pub fn add_view(
        &mut self,
        action: Action,
        session: Arc<SessionState>,
        notices: &mut Vec<String>,
    ) -> Result<Effect> {
        let Some(mut rehearsal) = self.rehearsal.take() else { return self.write(action, session, notices) };
        self.work.session = session.clone();
        let effect = action(&mut self.work)?;
        rehearsal.session = session.clone();
        action(&mut rehearsal)?;
        views::refresh_due(&mut rehearsal)?;
        rehearsal.notices.clear();
        self.rehearsal = Some(rehearsal);
        Ok(self.record(Written { action, session, effect }, notices))
    }

    fn record(&mut self, written: Written, notices: &mut Vec<String>) -> Effect {
        // Of two consumers, the one that commits second fails, even if doing its writes again would change nothing.
        self.work.consumed.iter().for_each(|consumption| self.shown.add(consumption.stream, Seen::Whole));
        self.read_by_writes.merge(std::mem::take(&mut self.work.sightings));
        notices.append(&mut self.work.notices);
        let effect = written.effect.clone();
        self.writes.push(written);
        effect
    }
}

impl Connection {
    pub(super) fn begin(&mut self, is_read_only: Option<bool>) -> Result<()> {
        if self.open.is_some() {
            return Err(Error::invalid("a transaction is open already"));
        }
        self.open = Some(Open {
            work: self.view_of_database()?,
            writes: Vec::new(),
            gathered: Inserts::default(),
            shown: Sightings::default(),
            read_by_writes: Sightings::default(),
            savepoints: Vec::new(),
            rehearsal: None,
            failed: false,
            settings: self.backend.settings.lock().clone(),
        });
        self.backend.settings.lock().set_read_only(is_read_only);
        Ok(())
    }

    /// What was read after a savepoint still counts at the commit, since the client has seen it.
    pub(super) fn savepoint(&mut self, action: Savepoint, name: &str) -> Result<Verb> {
        let Some(open) = &mut self.open else {
            return Err(Code::NoTransaction.error("savepoints are only for a transaction: BEGIN one first"));
        };
        let found = open.savepoints.iter().rposition(|saved| saved.name == name);
        match (action, found) {
            (Savepoint::Set, _) if open.savepoints.len() == MOST_SAVEPOINTS => {
                Err(Error::limit(format!("a transaction has at most {MOST_SAVEPOINTS} savepoints: RELEASE some")))
            }
            (Savepoint::Set, _) => {
                open.savepoints.push(Saved {
                    name: name.to_owned(),
                    work: open.work.clone(),
                    write_count: open.writes.len(),
                    settings: self.backend.settings.lock().clone(),
                });
                Ok(Verb::Savepoint)
            }
            (_, None) => Err(Code::UndefinedSavepoint.error(format!("savepoint {name} does not exist"))),
            (Savepoint::Release, Some(at)) => {
                open.savepoints.truncate(at);
                Ok(Verb::Release)
            }
            (Savepoint::RollBack, Some(at)) => {
                open.savepoints.truncate(at + 1);
                let saved = &open.savepoints[at];
                open.writes.truncate(saved.write_count);
                open.gathered = Inserts::default();
                open.work = saved.work.clone();
                self.backend.settings.lock().clone_from(&saved.settings);
                open.rehearsal = None;
                open.failed = false;
                Ok(Verb::Rollback)
            }
        }
    }

    pub(super) fn roll_back(&mut self) {
        match self.open.take() {
            Some(open) => *self.backend.settings.lock() = open.settings,
            None => self.notices.push("there is no transaction to roll back".into()),
        }
        self.forget_transaction();
    }

    /// Ends the settings and locks that were for one transaction.
    pub(super) fn forget_transaction(&self) {
        self.backend.settings.lock().end_transaction();
        self.backend.peers.locks.release_where(|lock| lock.owner == self.backend.number && lock.is_local);
    }

    /// Nobody waits. The commit fails instead if another has changed one of the tables, as if it had been read.
    pub(super) fn lock_tables(&mut self, tables: &[Name]) -> Result<()> {
        let Some(open) = &mut self.open else {
            return Err(Code::NoTransaction.error("LOCK TABLE is only for a transaction: BEGIN one first"));
        };
        for table in tables {
            open.shown.add(catalog::find(open.work.txn.state(), table)?.id, Seen::Whole);
        }
        Ok(())
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        let Some(open) = self.open.take() else {
            self.notices.push("there is no transaction to commit".into());
            return Ok(());
        };
        let settings = open.settings.clone();
        let outcome = self.commit_writes(open).inspect_err(|_| *self.backend.settings.lock() = settings);
        self.forget_transaction();
        outcome
    }

    fn commit_writes(&mut self, open: Open) -> Result<()> {
        let Open { mut work, writes, mut gathered, shown, failed, .. } = open;
        if failed {
            return Err(Error::invalid("the transaction was rolled back, because one of its statements failed"));
        }
        if writes.is_empty() {
            return Ok(());
        }
        gathered.apply(&mut work)?;
        let session = work.session.clone();
        // It keeps the files of the version that the client saw, for `rows_are_the_same`.
        let seen = work.txn.restarted();
        let before = seen.base();
        let targets =
            work.txn.edited().chain(work.due.keys().copied()).filter(|&id| before.get(id).is_some()).collect();
        let mut first = Some(work);
        transact(&self.db, &session, &targets, "COMMIT", &mut self.notices, |work| {
            let now = work.txn.base();
            let Some(mut first) = first.take().filter(|first| is_untouched(before, now, &first.txn.reads())) else {
                return redo(work, &seen, &shown, &writes);
            };
            first.txn.catch_up(now, || catalog::affected(now, &targets))?;
            *work = first;
            Ok(())
        })
    }
}

fn run_and_tidy(action: &Action, work: &mut Work) -> Result<Effect> {
    let effect = action(work)?;
    work.txn.tidy()?;
    Ok(effect)
}

fn is_untouched(before: &Snapshot, now: &Snapshot, ids: &BTreeSet<ObjectId>) -> bool {
    let touched = |snapshot: &Snapshot, id| snapshot.get(id).map(|object| object.touched);
    ids.iter().all(|&id| touched(before, id) == touched(now, id))
}

/// A new view or index touches its table, and changes nothing that a query of it shows.
fn looks_the_same(before: Option<&Arc<Object>>, now: Option<&Arc<Object>>) -> bool {
    match before.zip(now) {
        Some((before, now)) if catalog::kind(now) == Some(ObjectKind::Stream) => before.touched == now.touched,
        Some((before, now)) => {
            before.written == now.written && before.defined == now.defined && before.progress == now.progress
        }
        None => before.is_none() && now.is_none(),
    }
}

/// Whether these keys have the very records that they had.
fn rows_are_the_same(before: &Table, now: &Table, lookups: &[KeySet]) -> Result<bool> {
    let identities = |table: &Table, keys: &KeySet| -> Result<Vec<(i64, i64)>> {
        let rows = table.lookup(keys, &[system::VERSION, system::ORDINAL].map(system::column))?;
        let versions = rows.ints(system::VERSION)?.iter().copied();
        let mut identities: Vec<_> = versions.zip(rows.ints(system::ORDINAL)?.iter().copied()).collect();
        identities.sort_unstable();
        Ok(identities)
    };
    for keys in lookups {
        if identities(before, keys)? != identities(now, keys)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether all that the client was shown of the version of `seen` holds for that of `txn`.
fn still_holds(shown: &Sightings, seen: &Transaction, txn: &Transaction) -> Result<bool> {
    for (id, rows) in shown.iter() {
        let before = seen.base().get(id);
        let now = txn.base().get(id);
        let holds = match (rows, before.zip(now)) {
            _ if looks_the_same(before, now) => true,
            (Seen::Keys(lookups), Some((before, now))) if before.defined == now.defined => {
                rows_are_the_same(&seen.table_of(before)?, &txn.table_of(now)?, lookups)?
            }
            _ => false,
        };
        if !holds {
            return Ok(false);
        }
        if before.is_some() {
            txn.read(id)?;
        }
    }
    Ok(true)
}

fn redo(work: &mut Work, seen: &Transaction, shown: &Sightings, writes: &[Written]) -> Result<()> {
    let conflict =
        || Error::conflict("the transaction was rolled back, because another changed what it had read; run it again");
    if !still_holds(shown, seen, &work.txn)? {
        return Err(conflict());
    }
    for Written { action, session, effect } in writes {
        work.session = session.clone();
        match run_and_tidy(action, work) {
            Ok(again) if again == *effect => work.notices.clear(),
            Err(error) if error.is_incidental() => return Err(error),
            _ => return Err(conflict()),
        }
    }
    Ok(())
}
