//! An open database.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use crate::catalog::Catalog;
use crate::folder::Folder;
use crate::lease::{Lease, Pin};
use crate::{Column, Error, Hold, Locks, LogEntry, Object, ObjectId, Result, Snapshot, Sorter, Transaction, Version};

#[derive(Clone)]
pub struct Config {
    /// Sorts keep a quarter of this in memory, and work in chunks that are a small fraction of it.
    pub memory_limit: usize,
    /// The most rows that are sorted or applied at once, and so the most in a file.
    pub chunk_rows: usize,
    pub page_rows: usize,
    /// A segment up to this size is kept in the catalog.
    pub inline_bytes: usize,
    /// Microseconds since 1970.
    pub clock: Arc<dyn Fn() -> i64 + Send + Sync>,
}

impl Default for Config {
    fn default() -> Self {
        let clock = || SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64);
        Self {
            memory_limit: 4 << 30,
            chunk_rows: 1 << 20,
            page_rows: 2048,
            inline_bytes: 128 << 10,
            clock: Arc::new(clock),
        }
    }
}

/// What every part of an open store shares.
pub(crate) struct Context {
    pub config: Config,
    pub folder: Arc<Folder>,
    pub catalog: Catalog,
    pub lease: Arc<Lease>,
    latest: Mutex<Arc<Snapshot>>,
    sort_bytes: AtomicUsize,
}

impl Context {
    pub fn blob(&self, id: Option<i64>) -> Result<Vec<u8>> {
        self.catalog.blob(id.ok_or_else(|| Error::Corrupt("a segment has neither a file nor rows".into()))?)
    }

    pub fn workers(&self) -> usize {
        rayon::current_num_threads().min(self.config.memory_limit >> 26).max(1)
    }

    /// A worker holds several copies of its chunk at a time: as read, sorted, applied and encoded.
    pub fn chunk_bytes(&self) -> usize {
        (self.config.memory_limit / 12 / self.workers()).clamp(1 << 10, 64 << 20)
    }

    /// The latest snapshot, and a pin that keeps its files.
    pub fn snapshot(&self) -> Result<(Arc<Snapshot>, Pin)> {
        if self.catalog.exists() {
            let _ = self.lease.hold();
        }
        let mut latest = self.latest.lock();
        let known = self.lease.pin(latest.revision);
        match self.catalog.newer_than(&latest)? {
            Some(newer) => *latest = Arc::new(newer),
            None => return Ok((latest.clone(), known)),
        }
        Ok((latest.clone(), self.lease.pin(latest.revision)))
    }
}

/// A share of the memory for sorted runs, given back on drop.
pub(crate) struct Reservation {
    context: Arc<Context>,
    bytes: usize,
}

impl Reservation {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), bytes: 0 }
    }

    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let grow = |used: usize| Some(used + bytes).filter(|&used| used <= self.context.config.memory_limit / 4);
        let grown = self.context.sort_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).is_ok();
        self.bytes += if grown { bytes } else { 0 };
        grown
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.context.sort_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// How far back a table can be read.
#[derive(Clone, Copy, Debug)]
pub struct Horizon {
    pub version: Version,
    /// The oldest source time that can still be answered, if any cannot.
    pub source_time: Option<i64>,
}

#[derive(Clone)]
pub struct Store {
    pub(crate) context: Arc<Context>,
}

impl Store {
    /// Nothing is created until the first write.
    pub fn open(path: &Path, config: Config) -> Result<Self> {
        if path.exists() && !path.is_dir() {
            return Err(Error::Invalid(format!("{} is a file, and a database is a folder", path.display())));
        }
        let folder = Arc::new(Folder::new(std::path::absolute(path).map_err(|cause| Error::io("open", path, cause))?));
        let (catalog, lease) = (Catalog::new(folder.clone()), Arc::new(Lease::new(folder.clone())));
        let context =
            Context { config, folder, catalog, lease, latest: Mutex::default(), sort_bytes: AtomicUsize::new(0) };
        context.snapshot()?;
        Ok(Self { context: Arc::new(context) })
    }

    pub fn path(&self) -> &Path {
        self.context.folder.root()
    }

    pub fn exists(&self) -> bool {
        self.context.catalog.exists()
    }

    pub fn now(&self) -> i64 {
        (self.context.config.clock)()
    }

    /// Starts from the latest version. A transaction that only reads is simply dropped.
    pub fn begin(&self) -> Result<Transaction> {
        Transaction::new(self.clone())
    }

    /// Waits for other writers of these objects. A transaction begun after this has no conflict on them.
    pub fn lock(&self, objects: &BTreeSet<ObjectId>) -> Result<Locks> {
        Locks::objects(&self.context.folder, objects)
    }

    /// Waits for the lock of this name, which one holder has at a time, in any process.
    pub fn lock_named(&self, name: &str) -> Result<Locks> {
        Locks::exclusive(&self.context.folder, name)
    }

    /// The same, or `None` if it is taken.
    pub fn try_lock(&self, name: &str) -> Result<Option<Locks>> {
        Locks::attempt(&self.context.folder, name)
    }

    pub fn sorter(&self, by: Vec<Column>) -> Sorter {
        Sorter::new(&self.context, by)
    }

    /// Every retained log entry up to `version`, oldest first.
    pub fn whole_log(&self, version: Version) -> Result<Vec<LogEntry>> {
        self.context.catalog.whole_log(version)
    }

    /// The object's log entries in (`from`, `to`].
    pub fn log(&self, object: ObjectId, from: Version, to: Version) -> Result<Vec<LogEntry>> {
        self.context.catalog.log(object, from, to)
    }

    /// The object's last retained commit at or before `time`.
    pub fn version_at(&self, object: &Object, time: i64) -> Result<Option<Version>> {
        self.context.catalog.version_at(object.id, time, object.touched)
    }

    /// Whether a change has waited longer than the hold allows, or has expired already.
    pub fn has_lapsed(&self, hold: &Hold, table: &Object) -> Result<bool> {
        let (Some(max_lag), true) = (hold.max_lag, table.written > hold.version) else {
            return Ok(hold.version < table.floor());
        };
        let oldest = self.context.catalog.first_change_after(table.id, hold.version)?;
        Ok(hold.version < table.floor()
            || oldest.is_some_and(|entry| entry.committed_at < self.now().saturating_sub(max_lag)))
    }

    /// What the table's retention promises, whether or not VACUUM has caught up with it.
    pub fn horizon(&self, table: &Object) -> Result<Horizon> {
        let expired = self.expired_at(table, self.retention_floor(table)?)?;
        Ok(Horizon { version: expired.floor, source_time: expired.source_time.filter(|_| expired.lost_history) })
    }
}

/// Not seeded, since it names things that other processes must not name alike.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one((std::process::id(), SystemTime::now()))
}

/// An id that JSON numbers hold exactly.
pub(crate) fn random_id() -> i64 {
    (random() >> 11) as i64
}

pub(crate) fn get_or_try_init<T>(cell: &OnceLock<T>, init: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => init().map(|value| cell.get_or_init(|| value)),
    }
}
