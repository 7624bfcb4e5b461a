//! `OPTIMIZE` and `VACUUM`, and the part of them that runs unasked after a commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::execution::SessionState;
use evenkeel_error::interrupt::Interrupt;
use evenkeel_store::{Effort, Object, ObjectId};

use super::{compaction, release_dropped_sources, transact};
use crate::catalog::Details;
use crate::sql::Name;
use crate::work::{Shared, Work};
use crate::write::Target;
use crate::{Result, catalog, delta};

const EXPIRY_CHECK_MICROS: i64 = 3_600_000_000;

/// The commit stands whatever happens here, so a failure is only a notice.
pub(crate) fn after_commit(
    db: &Arc<Shared>,
    session: &Arc<SessionState>,
    edited: &[ObjectId],
    notices: &mut Vec<String>,
) {
    if edited.is_empty() {
        return;
    }
    let run = || -> Result<()> {
        let snapshot = db.store.last_seen();
        if edited.iter().filter_map(|&id| snapshot.get(id)).any(|object| catalog::is_retired(object)) {
            release_dropped_sources(db, notices)?;
        }
        for table in edited.iter().filter_map(|&id| snapshot.get(id)) {
            if has_partition_retention(table) && is_expiry_due(db, table.id) {
                expire_partitions(db, session, table.id, notices)?;
            }
        }
        compaction::after_commit(db, &snapshot, edited)?;
        if edited.iter().any(|&id| snapshot.get(id).is_none()) {
            db.store.sweep(Effort::Routine)?;
        }
        if edited.iter().any(|&id| snapshot.get(id).is_none_or(|object| object.defined == object.touched)) {
            delta::withdraw(&db.store)?;
        }
        publish(db, edited.iter().filter_map(|&id| snapshot.get(id)), false)
    };
    // Under a short statement_timeout, a compaction that could be stopped would start over after every commit.
    if let Err(error) = Interrupt::scope(None, run) {
        notices.push(format!("the commit succeeded, but the upkeep after it did not: {error}"));
    }
}

fn publish<'a>(db: &Shared, tables: impl IntoIterator<Item = &'a Arc<Object>>, is_forced: bool) -> Result<()> {
    tables
        .into_iter()
        .filter(|table| catalog::is_published(table))
        .for_each(|table| db.publisher.note_change(table.id));
    db.publisher.publish(&db.store, is_forced)
}

fn is_expiry_due(db: &Shared, table: ObjectId) -> bool {
    let now = db.store.now();
    let mut checked = db.pace.expiry_checked_at.lock();
    let is_due = checked.get(&table).is_none_or(|at| now - at >= EXPIRY_CHECK_MICROS);
    if is_due {
        checked.insert(table, now);
    }
    is_due
}

fn has_partition_retention(object: &Object) -> bool {
    Details::of(object).ok().and_then(Details::table).is_some_and(|table| table.partition_retention.is_some())
}

/// The named table with the engine's tables that serve it, or all tables.
fn tables(db: &Shared, name: Option<&Name>) -> Result<Vec<Arc<Object>>> {
    let txn = db.store.begin()?;
    let snapshot = txn.base();
    let Some(name) = name else {
        return Ok(snapshot
            .objects()
            .chain(snapshot.dropped())
            .filter(|object| object.definition.table.is_some())
            .cloned()
            .collect());
    };
    let table = catalog::find(snapshot, name)?;
    table.table()?;
    Ok(catalog::owned(snapshot, table.id).chain([table]).cloned().collect())
}

pub(crate) fn optimize(db: &Arc<Shared>, name: Option<&Name>) -> Result<()> {
    let store = compaction::compactor(db);
    tables(db, name)?.iter().try_for_each(|table| store.maintain(table.id, Effort::Optimize).map(drop))?;
    db.store.sweep(Effort::Routine)?;
    publish(db, &tables(db, name)?, true)
}

pub(crate) fn vacuum(
    db: &Arc<Shared>,
    session: &Arc<SessionState>,
    name: Option<&Name>,
    notices: &mut Vec<String>,
) -> Result<()> {
    let mut tables = tables(db, name)?;
    // A clone keeps a file for as long as its source does.
    tables.sort_by_key(|table| table.created);
    for table in tables.iter().filter(|table| table.dropped.is_none() && has_partition_retention(table)) {
        expire_partitions(db, session, table.id, notices)?;
    }
    let store = compaction::compactor(db);
    tables.iter().try_for_each(|table| store.maintain(table.id, Effort::Vacuum).map(drop))?;
    db.store.sweep(Effort::Vacuum)?;
    publish(db, &tables, true)
}

/// Expiry is a commit like any other, so streams and views see its deletes.
fn expire_partitions(
    db: &Arc<Shared>,
    session: &Arc<SessionState>,
    id: ObjectId,
    notices: &mut Vec<String>,
) -> Result<()> {
    transact(db, session, &BTreeSet::from([id]), "partition expiry", notices, |work: &mut Work| {
        let (target, table) = (Target::open(work, id)?, work.txn.table(id)?);
        let Some((column, cutoff)) = target.expiry() else { return Ok(()) };
        let addresses = crate::views::addresses_below(&table, column, cutoff)?;
        let count = work.txn.expire(id, addresses)?;
        work.notices.extend(
            (count > 0).then(|| format!("{count} rows of {} expired with their partitions", table.object().name())),
        );
        Ok(())
    })
}
