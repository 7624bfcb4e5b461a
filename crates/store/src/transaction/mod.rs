//! A transaction: a private copy of the catalog that becomes one commit.
//!
//! Its writes carry the provisional version `base + 1` until the commit gives them the real one. The commit checks
//! that nothing the transaction looked at has been touched since, even if nothing was derived from it.

mod catch_up;
mod commit;
mod merge;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use imbl::{OrdMap, OrdSet};
use parking_lot::Mutex;

use crate::sharing::Pin;
use crate::store::{Context, random_id};
use crate::{Definition, Error, LogEntry, Object, ObjectId, Progress, Result, Snapshot, Store, Table, Version};

/// Cloning forks the transaction, which is how a statement is undone. Forks share what they have read.
#[derive(Clone)]
pub struct Transaction {
    store: Store,
    base: Arc<Snapshot>,
    state: Snapshot,
    pub(crate) pin: Arc<Pin>,
    reads: Arc<Mutex<BTreeSet<ObjectId>>>,
    needs_exact_version: Arc<AtomicBool>,
    edits: OrdMap<ObjectId, Edit>,
    /// The tables that have been written since `tidy`.
    pub(crate) untidy: OrdSet<ObjectId>,
}

/// What the transaction has done to one object.
#[derive(Clone, Default)]
pub(crate) struct Edit {
    pub entry: LogEntry,
    pub next_ordinal: i64,
    /// Whether a record without a source time was written; its commit time then stands in.
    pub untimed: bool,
    /// Touching an object for the sake of conflicts alone is no commit.
    significant: bool,
}

#[must_use]
#[derive(Debug, PartialEq)]
pub enum Commit {
    /// Committed as this version, or `None` if there was nothing to commit.
    Done(Option<Version>),
    /// Another commit got in first. Nothing was written; begin again.
    Conflict,
}

impl Transaction {
    pub(crate) fn new(store: Store) -> Result<Self> {
        let (base, pin) = store.context.snapshot()?;
        let mut state = Snapshot::clone(&base);
        state.version = base.version + 1;
        state.committed_at = store.now().max(base.committed_at + 1);
        Ok(Self {
            store,
            base,
            state,
            pin: Arc::new(pin),
            reads: Arc::default(),
            needs_exact_version: Arc::default(),
            edits: OrdMap::new(),
            untidy: OrdSet::new(),
        })
    }

    /// A transaction on the same version, without this one's writes.
    pub fn restarted(&self) -> Self {
        let state = Snapshot { objects: self.base.objects.clone(), ..self.state.clone() };
        Self { state, edits: OrdMap::new(), untidy: OrdSet::new(), ..self.clone() }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.store.context
    }

    /// The database as it was at the start.
    pub fn base(&self) -> &Snapshot {
        &self.base
    }

    /// The database with this transaction's writes, under its provisional version and commit time.
    pub fn state(&self) -> &Snapshot {
        &self.state
    }

    /// The object, which the commit will now validate.
    pub fn read(&self, id: ObjectId) -> Result<&Arc<Object>> {
        self.reads.lock().insert(id);
        self.state.object(id)
    }

    pub fn reads(&self) -> BTreeSet<ObjectId> {
        self.reads.lock().clone()
    }

    pub fn edited(&self) -> impl Iterator<Item = ObjectId> {
        self.edits.keys().copied()
    }

    /// Rows added plus rows removed so far.
    pub fn rows_changed(&self, id: ObjectId) -> u64 {
        self.edits.get(&id).map_or(0, |edit| (edit.entry.added + edit.entry.removed) as u64)
    }

    /// The table as this transaction sees it now. Later writes do not show in it.
    pub fn table(&self, id: ObjectId) -> Result<Table> {
        self.table_of(self.read(id)?)
    }

    /// Like `table`, for any object of this transaction's snapshots, dropped ones too. It is not validated.
    pub fn table_of(&self, object: &Arc<Object>) -> Result<Table> {
        Table::new(
            self.context().clone(),
            self.pin.clone(),
            object.clone(),
            (self.state.version, self.state.committed_at),
        )
    }

    /// Call this when the provisional version or commit time is stored as data. Any other commit then conflicts.
    pub fn need_exact_version(&self) {
        self.needs_exact_version.store(true, Ordering::Relaxed);
    }

    /// An id for an object that is yet to be created.
    pub fn new_id() -> ObjectId {
        random_id()
    }

    pub fn create(&mut self, id: ObjectId, definition: Definition) -> Result<()> {
        let version = self.state.version;
        let object = Object {
            id,
            definition: Arc::new(self.checked(id, definition)?),
            progress: Arc::default(),
            created: version,
            dropped: None,
            defined: version,
            written: 0,
            touched: version,
            layout: 0,
            expired: Arc::default(),
            updates: None,
            parts: Default::default(),
        };
        self.state.objects.put(object);
        self.edit(id).map(drop)
    }

    pub fn define(&mut self, id: ObjectId, change: impl FnOnce(&mut Definition)) -> Result<()> {
        let before = self.read(id)?.definition.clone();
        let mut definition = Definition::clone(&before);
        change(&mut definition);
        let definition = self.checked(id, definition)?;
        if let Some((old, new)) = before.table.as_ref().zip(definition.table.as_ref())
            && !self.read(id)?.parts.is_empty()
        {
            old.check_order_survives(new)?;
        }
        if definition != *before {
            let version = self.state.version;
            self.replace_object(id, |object| Object { definition: Arc::new(definition), defined: version, ..object })?;
        }
        Ok(())
    }

    fn checked(&self, id: ObjectId, mut definition: Definition) -> Result<Definition> {
        if self.state.find(&definition.name).is_some_and(|other| other.id != id) {
            return Err(Error::NameTaken(definition.name));
        }
        for column in definition.table.iter_mut().flat_map(|table| &mut table.columns) {
            column.data_type = crate::column::as_stored(&column.data_type)?;
        }
        Ok(definition)
    }

    pub fn set_progress(&mut self, id: ObjectId, progress: Progress) -> Result<()> {
        if *self.read(id)?.progress != progress {
            self.replace_object(id, |object| Object { progress: Arc::new(progress), ..object })?;
        }
        Ok(())
    }

    /// Attaches `note` to the object's log entry for this commit.
    pub fn note(&mut self, id: ObjectId, note: String) -> Result<()> {
        self.edit(id)?.1.entry.note = Some(note);
        Ok(())
    }

    /// Makes transactions that have read the object conflict with this one, as when it gains a dependent.
    pub fn touch(&mut self, id: ObjectId) -> Result<()> {
        self.read(id)?;
        self.edits.entry(id).or_default();
        Ok(())
    }

    /// The object stays, out of sight, until upkeep finds that no tag reaches it.
    pub fn drop_object(&mut self, id: ObjectId) -> Result<()> {
        let version = self.state.version;
        self.replace_object(id, |object| Object { dropped: Some(version), ..object })?;
        if self.base.objects.get(id).is_none() {
            self.state.objects.remove(id);
            self.edits.remove(&id);
        }
        Ok(())
    }

    fn replace_object(&mut self, id: ObjectId, change: impl FnOnce(Object) -> Object) -> Result<()> {
        let changed = change(Object::clone(self.read(id)?));
        self.state.objects.put(changed);
        self.edits.entry(id).or_default().significant = true;
        Ok(())
    }

    /// For a change to the object's rows, which must leave its definition and progress alone.
    pub(crate) fn edit(&mut self, id: ObjectId) -> Result<(&mut Object, &mut Edit)> {
        self.read(id)?;
        let object = self.state.objects.rows_mut(id).ok_or_else(|| Error::Internal("an object vanished".into()))?;
        let edit = self.edits.entry(id).or_default();
        edit.significant = true;
        Ok((object, edit))
    }

    pub(crate) fn next_ordinal(&self, id: ObjectId) -> i64 {
        self.edits.get(&id).map_or(0, |edit| edit.next_ordinal)
    }
}
