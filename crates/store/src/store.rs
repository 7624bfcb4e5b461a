//! An open database.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::catalog::Catalog;
use crate::folder::{Folder, INCOMING};
use crate::latest::Latest;
use crate::parts::Part;
use crate::segment::Memo;
use crate::sharing::{Lease, Machine, Registry, Server, Watchers, writer_of};
use crate::{
    Column, Error, Hold, Locks, LogEntry, Object, ObjectId, Result, Site, Snapshot, Sorter, Stop, Transaction, Version,
};

#[derive(Clone)]
pub struct Config {
    /// Sorts keep a quarter of this in memory, and work in chunks that are a small fraction of it. An eighth is for
    /// what has been read from files.
    pub memory_limit: usize,
    /// The most rows that are sorted or applied at once: a chunk.
    pub chunk_rows: usize,
    pub page_rows: usize,
    /// A segment up to this size is kept in the catalog.
    pub inline_bytes: usize,
    /// The most files in a manifest. A run of a sixteenth as many is listed in one, and is not merged again.
    pub manifest_files: usize,
    /// The most rows in a file. Only a very large table has files of more than one chunk.
    pub file_rows: usize,
    /// Microseconds since 1970.
    pub clock: Arc<dyn Fn() -> i64 + Send + Sync>,
    /// Gives what can end the work of the thread that calls it.
    pub stop: fn() -> Stop,
    /// Gives the object whose lock the writers of a table hold. A compaction takes it too.
    pub keeper: fn(&Snapshot, ObjectId) -> ObjectId,
}

impl Default for Config {
    fn default() -> Self {
        let clock = || SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64);
        Self {
            memory_limit: 4 << 30,
            chunk_rows: 1 << 20,
            page_rows: 2048,
            inline_bytes: 128 << 10,
            manifest_files: 1024,
            file_rows: 8 << 20,
            clock: Arc::new(clock),
            stop: Stop::default,
            keeper: |_, table| table,
        }
    }
}

/// What every part of an open store shares.
pub(crate) struct Context {
    pub config: Config,
    pub folder: Arc<Folder>,
    pub memo: Arc<Memo>,
    pub catalog: Catalog,
    pub registry: Arc<dyn Registry>,
    pub lease: Arc<Lease>,
    pub latest: Latest,
    /// Of sorted runs in memory.
    pub sort_bytes: AtomicUsize,
    pub manifests_read: Arc<AtomicU64>,
    pub footers_read: AtomicU64,
    pub watchers: Watchers,
}

impl Context {
    pub fn new(
        config: Config,
        folder: Arc<Folder>,
        catalog: Catalog,
        registry: Arc<dyn Registry>,
        lease: Arc<Lease>,
        memo: Arc<Memo>,
    ) -> Self {
        Self {
            config,
            folder,
            memo,
            catalog,
            registry,
            lease,
            latest: Latest::default(),
            sort_bytes: AtomicUsize::new(0),
            manifests_read: Arc::default(),
            footers_read: AtomicU64::new(0),
            watchers: Watchers::default(),
        }
    }

    pub fn blob(&self, id: Option<i64>) -> Result<Vec<u8>> {
        self.catalog.blob(id.ok_or_else(|| Error::Corrupt("a segment has neither a file nor rows".into()))?)
    }

    /// Fetches the summaries that these loose files of `object` lack with one query, if they are many.
    pub fn read_summaries<'a>(&self, object: ObjectId, parts: impl Iterator<Item = &'a Part>) -> Result<()> {
        const FEW: usize = 3;
        let lacking = parts.filter_map(|part| Some((part.segment.id?, part)).filter(|_| part.segment.lacks_summary()));
        let lacking: BTreeMap<i64, &Part> = lacking.collect();
        let (Some(&first), Some(&last)) = (lacking.keys().next(), lacking.keys().next_back()) else { return Ok(()) };
        if lacking.len() <= FEW {
            return Ok(());
        }
        for (id, bytes) in self.catalog.summaries(object, first..=last)? {
            lacking.get(&id).map_or(Ok(()), |part| part.segment.take_summary(bytes))?;
        }
        Ok(())
    }

    pub fn stop(&self) -> Stop {
        (self.config.stop)()
    }

    pub fn workers(&self) -> usize {
        rayon::current_num_threads().min(self.config.memory_limit >> 26).max(1)
    }

    /// A worker holds several copies of its chunk at a time: as read, sorted, applied and encoded.
    pub fn chunk_bytes(&self) -> usize {
        self.worker_bytes().min(64 << 20)
    }

    /// The most that a worker may hold as one frame.
    pub fn worker_bytes(&self) -> usize {
        (self.config.memory_limit / 12 / self.workers()).max(1 << 10)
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
    pub(crate) workers: Option<Arc<dyn crate::Workers>>,
}

impl Store {
    /// Nothing is created until the first write.
    pub fn open(path: &Path, config: Config) -> Result<Self> {
        let root = root_at(path)?;
        let store = Self::at(&root, &Site::read(&root)?, config)?;
        let is_ours = |name: &String| writer_of(name).is_some();
        // Asked twice, since a first writer may come in between.
        if !store.exists() && store.context.folder.data_files()?.iter().any(is_ours) && !store.exists() {
            let advice = match root.join(INCOMING).exists() {
                true => "a backup into this folder was cut off: run it again",
                false => "there are data files: put it back, or use a backup",
            };
            return Err(Error::Corrupt(format!(
                "{} is missing, and {advice}",
                store.context.folder.catalog().display()
            )));
        }
        Ok(store)
    }

    /// The database in a folder that a backup may have begun to fill.
    pub(crate) fn destination(path: &Path, config: Config) -> Result<Self> {
        Self::at(&root_at(path)?, &Site::default(), config)
    }

    /// A store with no tables of its own, which works on the parcels of others and keeps its cache in `folder`.
    pub fn worker(folder: &Path, cache_bytes: u64, config: Config) -> Result<Self> {
        Self::at(&root_at(folder)?, &Site { cache_bytes, ..Site::default() }, config)
    }

    fn at(root: &Path, site: &Site, config: Config) -> Result<Self> {
        let (folder, server) = (site.folder(root), site.server()?);
        if let Some(server) = &server {
            crate::site::check_storage(server, &folder)?;
        }
        let machine = Machine::new(folder.clone());
        let registry: Arc<dyn Registry> = match server.clone() {
            Some(postgres) => Arc::new(Server { postgres, machine }),
            None => Arc::new(machine),
        };
        let (catalog, lease) = (Catalog::new(folder.clone(), server), Lease::new(registry.clone()));
        let memo = Arc::new(Memo::new(config.memory_limit / 8)?);
        let context = Context::new(config, folder, catalog, registry, lease, memo);
        context.catalog.check_log()?;
        context.snapshot()?;
        Ok(Self { context: Arc::new(context), workers: None })
    }

    pub fn path(&self) -> &Path {
        self.context.folder.root()
    }

    /// What holds the data files: the database's folder, another, or a prefix in object storage.
    pub fn storage(&self) -> &Path {
        self.context.folder.storage()
    }

    /// Whether other machines may use the database too.
    pub fn is_shared(&self) -> bool {
        self.context.catalog.is_shared()
    }

    pub fn exists(&self) -> bool {
        self.context.catalog.exists()
    }

    /// How often this handle has had to read a manifest.
    pub fn manifests_read(&self) -> u64 {
        self.context.manifests_read.load(Ordering::Relaxed)
    }

    /// How often this handle has had to read the footer of a data file.
    pub fn footers_read(&self) -> u64 {
        self.context.footers_read.load(Ordering::Relaxed)
    }

    pub fn now(&self) -> i64 {
        (self.context.config.clock)()
    }

    /// Starts from the latest version. A transaction that only reads is simply dropped.
    pub fn begin(&self) -> Result<Transaction> {
        Transaction::new(self.clone())
    }

    /// The latest version that this process knows of, which has its own commits. It keeps no file from being deleted.
    pub fn last_seen(&self) -> Arc<Snapshot> {
        self.context.latest.known()
    }

    /// Waits for other writers of these objects. A transaction begun after this has no conflict on them.
    pub fn lock(&self, objects: &BTreeSet<ObjectId>) -> Result<Locks> {
        self.context.registry.lock_objects(objects, &self.context.stop())
    }

    /// Waits for the lock of this name, which one holder has at a time, in any process.
    pub fn lock_named(&self, name: &str) -> Result<Locks> {
        self.context.registry.lock(name, &self.context.stop())
    }

    /// The same, or `None` if it is taken.
    pub fn try_lock(&self, name: &str) -> Result<Option<Locks>> {
        self.context.registry.try_lock(name)
    }

    /// What a process has noted under `name` for others to see. It is part of no commit, and a crash may lose it.
    pub fn status(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.context.registry.status(name)
    }

    pub fn set_status(&self, name: &str, status: Option<&[u8]>) -> Result<()> {
        self.context.registry.set_status(name, status)
    }

    pub fn sorter(&self, by: Vec<Column>) -> Sorter {
        Sorter::new(&self.context, by)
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
        let seen = hold.reach(table);
        if seen < table.floor() {
            return Ok(true);
        }
        let Some(max_lag) = hold.max_lag.filter(|_| table.written > seen) else { return Ok(false) };
        let oldest = self.context.catalog.first_change_after(table.id, seen)?;
        Ok(oldest.is_some_and(|entry| entry.committed_at < self.now().saturating_sub(max_lag)))
    }

    /// What the table's retention promises, whether or not VACUUM has caught up with it.
    pub fn horizon(&self, table: &Object) -> Result<Horizon> {
        let expired = self.expired_at(table, self.retention_floor(table)?)?;
        Ok(Horizon { version: expired.floor, source_time: expired.source_time.filter(|_| expired.lost_history) })
    }
}

pub(crate) fn root_at(path: &Path) -> Result<PathBuf> {
    if evenkeel_io::files::is_remote(path) {
        return Err(Error::Invalid(format!(
            "a database is a folder: make one with evenkeel init DB --storage {}",
            path.display()
        )));
    }
    if path.exists() && !path.is_dir() {
        return Err(Error::Invalid(format!("{} is a file, and a database is a folder", path.display())));
    }
    std::path::absolute(path).map_err(|cause| Error::io("open", path, cause))
}

/// Seeded by the operating system, since it names things that other processes must not name alike.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(0)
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
