//! What must happen before a commit, and the loop that makes one.
//!
//! A write locks its tables and the views that follow them, and only then looks at the database, so writers of the same
//! tables take turns and others never meet. The commit still validates all that was read. After a conflict the write
//! is done again, with what it read locked too.

pub(crate) mod assertions;
pub(crate) mod compaction;
mod unasked;
pub(crate) mod upkeep;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::SessionState;
use evenkeel_store::{Commit, ObjectId, Transaction};

pub(crate) use self::unasked::{
    has_sought_old_views, record_failure, refresh_overdue, refresh_scheduled, refresh_scheduled_for,
    release_dropped_sources,
};
use crate::client::Backend;
use crate::work::{Shared, Work};
use crate::{Error, Result, catalog, delta, sql, streams, views, watermarks};

const MOST_ATTEMPTS: u32 = 200;

/// Catches up, and has the assertions judge the result. Nothing may be written after this.
pub(crate) fn settle(work: &mut Work) -> Result<()> {
    catch_up(work)?;
    for (table, record) in std::mem::take(&mut work.dumps) {
        record.save(&mut work.txn, table)?;
    }
    assertions::enforce(work)
}

/// Moves streams and watermarks, and refreshes views, pipelines and indexes.
pub(crate) fn catch_up(work: &mut Work) -> Result<()> {
    streams::advance(work)?;
    watermarks::advance(work)?;
    views::settle(work)?;
    views::settle_indexes(work)?;
    work.changes = Arc::default();
    delta::check(&work.txn)
}

/// A fork in which the views have caught up with the writes so far.
pub(crate) fn settled(work: &Work) -> Result<Work> {
    let mut fork = Work { consumed: Vec::new(), ..work.clone() };
    catch_up(&mut fork)?;
    Ok(fork)
}

/// Runs `action` and commits what it did. `targets` are the objects that it is known to write.
pub(crate) fn transact<T>(
    db: &Arc<Shared>,
    session: &Arc<SessionState>,
    targets: &BTreeSet<ObjectId>,
    statement: &str,
    notices: &mut Vec<String>,
    action: impl FnMut(&mut Work) -> Result<T>,
) -> Result<T> {
    let (result, edited) = transact_without_upkeep(db, session, targets, statement, notices, action)?;
    upkeep::after_commit(db, session, &edited, notices);
    Ok(result)
}

/// Also returns the objects that are owed their upkeep.
pub(crate) fn transact_without_upkeep<T>(
    db: &Arc<Shared>,
    session: &Arc<SessionState>,
    targets: &BTreeSet<ObjectId>,
    statement: &str,
    notices: &mut Vec<String>,
    mut action: impl FnMut(&mut Work) -> Result<T>,
) -> Result<(T, Vec<ObjectId>)> {
    // Locks only save second tries, so a view that another process has just made may go without.
    let mut locked = catalog::locks_for(&db.store.last_seen(), targets);
    let statement = &catalog::signed(Backend::of(session).as_ref().and_then(|it| it.client.user.as_deref()), statement);
    for attempt in 0..MOST_ATTEMPTS {
        let locks = db.store.lock(&locked)?;
        let mut work = Work::begin(db, session)?;
        let result = action(&mut work)?;
        let own_notices = work.notices.len();
        settle(&mut work)?;
        // They would name views, and values, that the user may not read.
        if work.access().is_restricted() {
            work.notices.truncate(own_notices);
        }
        evenkeel_error::interrupt::check()?;
        let Work { txn, notices: told, .. } = work;
        match try_commit(txn, statement)? {
            Tried::Done { edited } => {
                notices.extend(told);
                return Ok((result, edited));
            }
            Tried::Conflict { read } => locked.extend(read),
        }
        drop(locks);
        std::thread::sleep(Duration::from_micros(fastrand::u64(..=u64::from(attempt) * 500)));
    }
    Err(Error::conflict("other writers kept changing what this statement reads; run it again"))
}

pub(crate) enum Tried {
    /// With the objects that are owed their upkeep.
    Done { edited: Vec<ObjectId> },
    /// With the objects that the next try should lock.
    Conflict { read: BTreeSet<ObjectId> },
}

/// Commits a transaction that has settled, unless another has got in its way.
pub(crate) fn try_commit(txn: Transaction, statement: &str) -> Result<Tried> {
    let before = txn.restarted();
    let read = || {
        let existing = before.reads().into_iter().filter(|&id| before.base().get(id).is_some());
        existing.map(|id| catalog::keeper(before.base(), id)).collect()
    };
    let edited = txn.edited().collect();
    Ok(match txn.commit(statement)? {
        Commit::Done(Some(_)) => Tried::Done { edited },
        Commit::Done(None) => Tried::Done { edited: Vec::new() },
        Commit::Conflict => Tried::Conflict { read: read() },
    })
}

/// The ids of those of `names` that exist now.
pub(crate) fn ids_of<'a>(db: &Shared, names: impl IntoIterator<Item = &'a sql::Name>) -> Result<BTreeSet<ObjectId>> {
    let txn = db.store.begin()?;
    Ok(names.into_iter().filter_map(|name| Some(txn.base().find(&catalog::qualify(name))?.id)).collect())
}
