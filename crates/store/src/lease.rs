//! Leases and table locks, both built on file locks, so that the operating system releases those of a dead process.
//!
//! Each open store holds `leases/NAME` locked and writes in it the oldest catalog revision that it is reading. A file
//! that became unreachable at revision `r` may go once every live lease says `r` or more. Files are named after the
//! lease of their writer, so a file that the catalog lacks may go once that lease is dead.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::folder::Folder;
use crate::{Error, ObjectId, Result};

const IDLE: i64 = i64::MAX;

#[derive(Debug)]
pub(crate) struct Lease {
    folder: Arc<Folder>,
    name: String,
    files_named: AtomicU64,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    file: Option<File>,
    /// How many readers are at each revision.
    pins: BTreeMap<i64, usize>,
    published: Option<i64>,
}

/// Keeps everything that the catalog held at a revision, or has held since, from being deleted.
#[derive(Debug)]
pub(crate) struct Pin {
    lease: Arc<Lease>,
    revision: i64,
}

impl Lease {
    pub fn new(folder: Arc<Folder>) -> Self {
        let name = format!("{:016x}", crate::store::random());
        Self { folder, name, files_named: AtomicU64::new(0), state: Mutex::default() }
    }

    fn path(&self) -> PathBuf {
        self.folder.root().join("leases").join(&self.name)
    }

    /// Creates the lease's file if need be. A writer must hold it; a reader of a read-only folder goes without.
    pub fn hold(&self) -> Result<()> {
        let mut state = self.state.lock();
        if state.file.is_some() {
            return Ok(());
        }
        // A sweep must not find the file between its creation and its lock.
        let _creating = Locks::shared(&self.folder, "leases")?;
        let path = self.folder.subfolder("leases")?.join(&self.name);
        let file = File::create(&path).and_then(|file| file.lock().map(|()| file));
        state.file = Some(file.map_err(|cause| Error::io("create", &path, cause))?);
        state.publish();
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        match self.path().exists() {
            true => Ok(()),
            false => Err(Error::Io(format!("{} was removed while it was in use", self.path().display()))),
        }
    }

    pub fn pin(self: &Arc<Self>, revision: i64) -> Pin {
        let mut state = self.state.lock();
        *state.pins.entry(revision).or_default() += 1;
        state.publish();
        Pin { lease: self.clone(), revision }
    }

    pub fn new_file_name(&self) -> String {
        format!("{}-{:06}.parquet", self.name, self.files_named.fetch_add(1, Ordering::Relaxed))
    }

    /// The live leases with their revisions. Removes the dead ones.
    pub fn live(&self) -> Result<BTreeMap<String, i64>> {
        let _sweeping = Locks::exclusive(&self.folder, "leases")?;
        let mut live = BTreeMap::new();
        for name in self.folder.list("leases")? {
            let path = self.folder.root().join("leases").join(&name);
            match File::open(&path).map(|file| file.try_lock()) {
                Ok(Ok(())) => drop(fs::remove_file(&path)),
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {}
                // A lease that cannot be read holds everything.
                _ => drop(live.insert(name, read_revision(&path).unwrap_or(0))),
            }
        }
        Ok(live)
    }
}

/// The lease that a data file is named after; `None` for a file that is not ours.
pub(crate) fn writer_of(file: &str) -> Option<&str> {
    let (lease, number) = file.strip_suffix(".parquet")?.split_once('-')?;
    (lease.len() == 16 && u64::from_str_radix(lease, 16).is_ok() && number.parse::<u64>().is_ok()).then_some(lease)
}

/// The revision is written twice, so that a read that overlaps a write is noticed.
fn read_revision(path: &std::path::Path) -> Option<i64> {
    let bytes = fs::read(path).ok()?;
    let (first, second) = bytes.split_first_chunk::<8>()?;
    (first == second).then(|| i64::from_be_bytes(*first))
}

impl State {
    fn publish(&mut self) {
        let oldest = self.pins.keys().next().copied().unwrap_or(IDLE);
        if let Some(file) = self.file.as_mut().filter(|_| self.published != Some(oldest)) {
            // If the disk is too full for this, the file stays empty, which holds everything.
            let written = file.rewind().and_then(|()| file.write_all([oldest.to_be_bytes(); 2].as_flattened()));
            self.published = written.ok().map(|()| oldest);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.state.get_mut().file.is_some() {
            let _ = fs::remove_file(self.path());
        }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut state = self.lease.state.lock();
        match state.pins.get_mut(&self.revision) {
            Some(readers) if *readers > 1 => *readers -= 1,
            _ => drop(state.pins.remove(&self.revision)),
        }
        state.publish();
    }
}

/// File locks, released on drop.
#[derive(Debug, Default)]
pub struct Locks {
    files: Vec<File>,
}

impl Locks {
    fn take(folder: &Folder, name: &str, lock: impl FnOnce(&File) -> std::io::Result<()>) -> Result<Self> {
        let path = folder.subfolder("locks")?.join(name);
        let file = OpenOptions::new().create(true).append(true).open(&path);
        let file = file.and_then(|file| lock(&file).map(|()| file)).map_err(|cause| Error::io("lock", &path, cause))?;
        Ok(Self { files: vec![file] })
    }

    pub(crate) fn exclusive(folder: &Folder, name: &str) -> Result<Self> {
        Self::take(folder, name, File::lock)
    }

    fn shared(folder: &Folder, name: &str) -> Result<Self> {
        Self::take(folder, name, File::lock_shared)
    }

    /// `None` if someone else has the lock.
    pub(crate) fn attempt(folder: &Folder, name: &str) -> Result<Option<Self>> {
        let mut busy = false;
        let locks = Self::take(folder, name, |file| match file.try_lock() {
            Err(TryLockError::Error(cause)) => Err(cause),
            outcome => {
                busy = outcome.is_err();
                Ok(())
            }
        })?;
        Ok((!busy).then_some(locks))
    }

    /// Locks in id order, so that two writers never wait for each other.
    pub(crate) fn objects(folder: &Folder, ids: &BTreeSet<ObjectId>) -> Result<Self> {
        let mut files = Vec::new();
        for id in ids {
            files.append(&mut Self::exclusive(folder, &id.to_string())?.files);
        }
        Ok(Self { files })
    }
}
