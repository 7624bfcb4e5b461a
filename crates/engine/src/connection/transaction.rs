//! Explicit transactions and their savepoints.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::execution::SessionState;
use evenkeel_store::{ObjectId, Snapshot};

use super::Connection;
use crate::sql::Savepoint;
use crate::work::{Work, transact};
use crate::{Error, Result};

const MOST_SAVEPOINTS: usize = 1000;

/// A write, which can be done again on a later version. It returns its summary.
pub(super) type Action = Box<dyn Fn(&mut Work) -> Result<String> + Send>;

/// An explicit transaction. It takes no locks until `COMMIT`. If others have got in its way by then, its writes are
/// done again, which is sound if all that the client was told still holds.
pub(super) struct Open {
    pub work: Work,
    pub writes: Vec<(Action, Arc<SessionState>, String)>,
    /// The objects that queries have shown to the client.
    pub shown: BTreeSet<ObjectId>,
    /// Each with the transaction as it was, and how many writes it had.
    savepoints: Vec<(String, Work, usize)>,
    pub failed: bool,
    pub is_read_only: bool,
}

impl Connection {
    pub(super) fn begin(&mut self, is_read_only: bool) -> Result<()> {
        if self.open.is_some() {
            return Err(Error::invalid("a transaction is open already"));
        }
        let (work, (writes, shown, savepoints)) = (self.view_of_database()?, Default::default());
        self.open = Some(Open { work, writes, shown, savepoints, failed: false, is_read_only });
        Ok(())
    }

    /// What was read after a savepoint still counts at the commit, since the client has seen it.
    pub(super) fn savepoint(&mut self, action: Savepoint, name: &str) -> Result<&'static str> {
        let open = self
            .open
            .as_mut()
            .ok_or_else(|| Error::invalid("savepoints are only for a transaction: BEGIN one first"))?;
        let found = open.savepoints.iter().rposition(|(known, ..)| known == name);
        match (action, found) {
            (Savepoint::Set, _) if open.savepoints.len() == MOST_SAVEPOINTS => {
                Err(Error::limit(format!("a transaction has at most {MOST_SAVEPOINTS} savepoints: RELEASE some")))
            }
            (Savepoint::Set, _) => {
                open.savepoints.push((name.to_owned(), open.work.clone(), open.writes.len()));
                Ok("SAVEPOINT")
            }
            (_, None) => Err(Error::invalid(format!("savepoint {name} does not exist"))),
            (Savepoint::Release, Some(at)) => {
                open.savepoints.truncate(at);
                Ok("RELEASE")
            }
            (Savepoint::RollBack, Some(at)) => {
                open.savepoints.truncate(at + 1);
                let (_, work, writes) = &open.savepoints[at];
                open.writes.truncate(*writes);
                (open.work, open.failed) = (work.clone(), false);
                Ok("ROLLBACK")
            }
        }
    }

    pub(super) fn commit(&mut self) -> Result<String> {
        let Some(Open { work, writes, shown, failed, .. }) = self.open.take() else {
            self.notices.push("there is no transaction to commit".into());
            return Ok("COMMIT".into());
        };
        if failed {
            return Err(Error::invalid("the transaction was rolled back, because one of its statements failed"));
        }
        if writes.is_empty() {
            return Ok("COMMIT".into());
        }
        let session = work.session.clone();
        let targets =
            work.txn.edited().chain(work.due.keys().copied()).filter(|&id| work.txn.base().get(id).is_some()).collect();
        let (before, mut first) = (work.txn.base().clone(), Some(work));
        transact(&self.db, &session, &targets, "COMMIT", &mut self.notices, |work| {
            match first.take().filter(|first| is_untouched(&before, work.txn.base(), &first.txn.reads())) {
                Some(first) => *work = first,
                None => redo(work, &before, &shown, &writes)?,
            }
            Ok("COMMIT".to_owned())
        })
    }
}

fn is_untouched(before: &Snapshot, now: &Snapshot, ids: &BTreeSet<ObjectId>) -> bool {
    let touched = |snapshot: &Snapshot, id| snapshot.get(id).map(|object| object.touched);
    ids.iter().all(|&id| touched(before, id) == touched(now, id))
}

fn redo(
    work: &mut Work,
    before: &Snapshot,
    shown: &BTreeSet<ObjectId>,
    writes: &[(Action, Arc<SessionState>, String)],
) -> Result<()> {
    let conflict =
        || Error::conflict("the transaction was rolled back, because another changed what it had read; run it again");
    if !is_untouched(before, work.txn.base(), shown) {
        return Err(conflict());
    }
    shown.iter().filter(|&&id| before.get(id).is_some()).try_for_each(|&id| work.txn.read(id).map(drop))?;
    for (action, session, summary) in writes {
        work.session = session.clone();
        match action(work) {
            Ok(again) if again == *summary => work.notices.clear(),
            Err(error) if error.is_passing() => return Err(error),
            _ => return Err(conflict()),
        }
    }
    Ok(())
}
