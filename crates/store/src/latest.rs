//! The latest snapshot of a process. Its own commits enter it from memory, and only those of others from the catalog.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::sharing::Pin;
use crate::store::Context;
use crate::{Object, Result, Snapshot, Version};

#[derive(Default)]
pub(crate) struct Latest {
    snapshot: Mutex<Arc<Snapshot>>,
    pending: Mutex<Option<Arc<Saved>>>,
}

/// A commit as it stands in the catalog.
pub(crate) struct Saved {
    pub revision: i64,
    pub version: Version,
    pub committed_at: i64,
    pub objects: Vec<Arc<Object>>,
}

/// A commit that lacks only the end of its catalog transaction. A reader may find that done before the writer does.
/// If it fails, this must be dropped before another process can take the same revision.
pub(crate) struct Pending<'a> {
    latest: &'a Latest,
    pub saved: Arc<Saved>,
}

impl Latest {
    pub fn known(&self) -> Arc<Snapshot> {
        self.snapshot.lock().clone()
    }

    pub fn announce(&self, saved: Saved) -> Pending<'_> {
        let saved = Arc::new(saved);
        *self.pending.lock() = Some(saved.clone());
        Pending { latest: self, saved }
    }
}

impl Pending<'_> {
    /// Returns whether the snapshot now has the commit. It does not if another process's revision came before it.
    pub fn install(self) -> bool {
        let mut snapshot = self.latest.snapshot.lock();
        self.saved.enter(&mut snapshot);
        snapshot.revision >= self.saved.revision
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.latest.pending.lock().take_if(|pending| Arc::ptr_eq(pending, &self.saved));
    }
}

impl Saved {
    fn enter(&self, snapshot: &mut Arc<Snapshot>) {
        if snapshot.revision + 1 != self.revision {
            return;
        }
        let mut objects = snapshot.objects.clone();
        for mut object in self.objects.iter().cloned() {
            // Upkeep may have rearranged an object whose rows the commit did not write.
            if let Some(known) = objects.get(object.id).filter(|known| known.layout != object.layout) {
                let object = Arc::make_mut(&mut object);
                object.parts.clone_from(&known.parts);
                object.layout = known.layout;
                object.expired = known.expired.clone();
            }
            objects.put(object);
        }
        let Self { revision, version, committed_at, .. } = *self;
        *snapshot = Arc::new(Snapshot { version, committed_at, revision, objects });
    }
}

impl Context {
    /// The latest snapshot, and a pin that keeps its files.
    pub fn snapshot(&self) -> Result<(Arc<Snapshot>, Pin)> {
        let mut latest = self.latest.snapshot.lock();
        // Pinning finds out whether an idle lease has been lost, and `hold` then takes another.
        let _probe = self.catalog.is_shared().then(|| self.lease.pin(latest.revision));
        if self.catalog.exists() {
            let _ = self.lease.hold();
        }
        let known = self.lease.pin(latest.revision);
        let revision = self.catalog.revision_at_hand()?;
        if revision == Some(latest.revision) {
            return Ok((latest.clone(), known));
        }
        let pending = self.latest.pending.lock().clone();
        if let Some(own) = pending.filter(|own| revision == Some(own.revision)) {
            own.enter(&mut latest);
        }
        if revision != Some(latest.revision) {
            match self.catalog.newer_than(&latest)? {
                Some(newer) => *latest = Arc::new(newer),
                None => return Ok((latest.clone(), known)),
            }
        }
        Ok((latest.clone(), known.moved_to(latest.revision)))
    }
}
