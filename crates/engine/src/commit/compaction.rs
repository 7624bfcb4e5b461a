//! The compaction that commits make due. A process that lives on does it on a thread of its own, and a writer joins in
//! only for a table that is far behind.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use evenkeel_store::{Effort, ObjectId, Snapshot, Store};

use crate::Result;
use crate::query::dispatch::Executors;
use crate::work::Shared;

const COMPACTIONS_PER_SWEEP: u64 = 8;

pub(super) fn after_commit(db: &Arc<Shared>, snapshot: &Snapshot, edited: &[ObjectId]) -> Result<()> {
    let due = db.store.due_for_upkeep(snapshot, edited)?;
    if due.is_empty() {
        return Ok(());
    }
    if !db.backlog.lock().is_in_background {
        return compact(db, &due);
    }
    let is_overdue = |id: &ObjectId| snapshot.get(*id).is_some_and(|table| db.store.is_overdue(table));
    let (overdue, later): (Vec<_>, Vec<_>) = due.into_iter().partition(is_overdue);
    hand_over(db, later)?;
    compact(db, &overdue)
}

/// The store, whose large compactions go to the cluster if there is one.
pub(super) fn compactor(db: &Arc<Shared>) -> Store {
    Executors::of(db).map_or_else(|| db.store.clone(), |executors| db.store.with_workers(Arc::new(executors)))
}

fn compact(db: &Arc<Shared>, tables: &[ObjectId]) -> Result<()> {
    let has_compacted = !tables.is_empty() && compactor(db).maintain_due(tables)? > 0;
    if has_compacted && db.pace.compactions.fetch_add(1, Ordering::Relaxed).is_multiple_of(COMPACTIONS_PER_SWEEP) {
        db.store.sweep(Effort::Routine)?;
    }
    Ok(())
}

/// The thread ends when nothing is left, so an idle database has none.
fn hand_over(db: &Arc<Shared>, tables: Vec<ObjectId>) -> Result<()> {
    let mut backlog = db.backlog.lock();
    backlog.tables.extend(tables);
    let is_at_work = backlog.is_being_worked_off && backlog.worker.as_ref().is_some_and(|it| !it.is_finished());
    if !is_at_work && !backlog.tables.is_empty() {
        let db = db.clone();
        backlog.worker = Some(std::thread::Builder::new().name("compaction".into()).spawn(move || work_off(&db))?);
        backlog.is_being_worked_off = true;
    }
    Ok(())
}

fn work_off(db: &Arc<Shared>) {
    loop {
        let mut backlog = db.backlog.lock();
        let tables = Vec::from_iter(std::mem::take(&mut backlog.tables));
        if tables.is_empty() {
            backlog.is_being_worked_off = false;
            return;
        }
        drop(backlog);
        if let Err(error) = compact(db, &tables) {
            db.backlog.lock().failure = Some(format!("a compaction failed, and will be tried again: {error}"));
        }
    }
}

/// Waits for the thread. Later commits do their own compaction.
pub(crate) fn leave_background(db: &Shared) {
    let mut backlog = db.backlog.lock();
    backlog.is_in_background = false;
    let worker = backlog.worker.take();
    drop(backlog);
    // A thread that has panicked has said so already.
    let _ = worker.map(std::thread::JoinHandle::join);
}
