//! Sharing on one machine, through files in the database's folder. A lease is a locked file that holds its revision.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{Entry, Holder, Locks, Registry};
use crate::catalog::Sql;
use crate::folder::Folder;
use crate::{Error, ObjectId, Result, Stop};

pub(crate) struct Machine {
    folder: Arc<Folder>,
    /// Opened by the first lock, since a database that is only read may not be writable.
    #[cfg(target_os = "linux")]
    ranges: std::sync::OnceLock<Arc<super::ranges::Ranges>>,
}

struct LeaseFile(File, PathBuf);

/// Released on drop.
pub(crate) struct FileLock {
    file: File,
}

impl Drop for FileLock {
    /// Closing the file would not be enough if the process has forked, since the child has it open too.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl FileLock {
    fn take(folder: &Folder, name: &str, lock: impl FnOnce(&File) -> std::io::Result<()>) -> Result<Self> {
        let path = folder.subfolder("locks")?.join(name);
        let file = OpenOptions::new().create(true).append(true).open(&path);
        let file = file.and_then(|file| lock(&file).map(|()| file)).map_err(|cause| Error::io("lock", &path, cause))?;
        Ok(Self { file })
    }

    pub fn exclusive(folder: &Folder, name: &str) -> Result<Self> {
        Self::take(folder, name, File::lock)
    }

    /// `None` if someone else has the lock.
    fn attempt(folder: &Folder, name: &str) -> Result<Option<Self>> {
        let mut busy = false;
        let lock = Self::take(folder, name, |file| match file.try_lock() {
            Err(TryLockError::Error(cause)) => Err(cause),
            outcome => {
                busy = outcome.is_err();
                Ok(())
            }
        })?;
        Ok((!busy).then_some(lock))
    }
}

impl Holder for Vec<FileLock> {
    fn is_holding(&self) -> bool {
        true
    }
}

impl Machine {
    pub fn new(folder: Arc<Folder>) -> Self {
        Self {
            folder,
            #[cfg(target_os = "linux")]
            ranges: std::sync::OnceLock::new(),
        }
    }

    fn lock_file(&self, name: &str, stop: &Stop) -> Result<FileLock> {
        if let Some(lock) = FileLock::attempt(&self.folder, name)? {
            return Ok(lock);
        }
        let (folder, name) = (self.folder.clone(), name.to_owned());
        stop.wait_for(move || FileLock::exclusive(&folder, &name), || ())
    }

    fn lease_path(&self, lease: &str) -> PathBuf {
        self.folder.root().join("leases").join(lease)
    }

    fn status_path(&self, name: &str) -> PathBuf {
        self.folder.root().join("status").join(format!("{name}.json"))
    }
}

impl Registry for Machine {
    #[cfg(target_os = "linux")]
    fn lock_objects(&self, objects: &BTreeSet<ObjectId>, stop: &Stop) -> Result<Locks> {
        if objects.is_empty() {
            return Ok(Locks { holder: Box::new(Vec::<FileLock>::new()) });
        }
        crate::store::get_or_try_init(&self.ranges, || super::ranges::Ranges::open(&self.folder))?.lock(objects, stop)
    }

    /// Only Linux has locks of bytes that belong to an open file, and not to its whole process.
    #[cfg(not(target_os = "linux"))]
    fn lock_objects(&self, objects: &BTreeSet<ObjectId>, stop: &Stop) -> Result<Locks> {
        let files = objects.iter().map(|id| self.lock_file(&id.to_string(), stop)).collect::<Result<Vec<_>>>()?;
        Ok(Locks { holder: Box::new(files) })
    }

    fn lock(&self, name: &str, stop: &Stop) -> Result<Locks> {
        Ok(Locks { holder: Box::new(vec![self.lock_file(name, stop)?]) })
    }

    fn try_lock(&self, name: &str) -> Result<Option<Locks>> {
        Ok(FileLock::attempt(&self.folder, name)?.map(|file| Locks { holder: Box::new(vec![file]) }))
    }

    fn enter(&self, lease: &str) -> Result<Box<dyn Entry>> {
        // A sweep must not find the file between its creation and its lock.
        let _creating = FileLock::take(&self.folder, "leases", File::lock_shared)?;
        let path = self.folder.subfolder("leases")?.join(lease);
        let file = File::create(&path).and_then(|file| file.lock().map(|()| file));
        Ok(Box::new(LeaseFile(file.map_err(|cause| Error::io("create", &path, cause))?, path)))
    }

    /// Nothing of ours removes a locked lease, so the folder may have been deleted, catalog and all.
    fn is_entered(&self, lease: &str, _: &dyn Sql) -> Result<bool> {
        match self.lease_path(lease) {
            path if path.exists() => Ok(true),
            path => Err(Error::Io(format!("{} was removed while it was in use", path.display()))),
        }
    }

    fn live(&self) -> Result<BTreeMap<String, i64>> {
        let _sweeping = FileLock::exclusive(&self.folder, "leases")?;
        let mut live = BTreeMap::new();
        for name in self.folder.list("leases")? {
            let path = self.lease_path(&name);
            match File::open(&path).map(|file| file.try_lock()) {
                Ok(Ok(())) => drop(fs::remove_file(&path)),
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                // A lease that cannot be read holds everything.
                _ => drop(live.insert(name, read_revision(&path).unwrap_or(0))),
            }
        }
        Ok(live)
    }

    fn patience(&self) -> Option<Duration> {
        None
    }

    fn status(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(fs::read(self.status_path(name)).ok())
    }

    fn set_status(&self, name: &str, status: Option<&[u8]>) -> Result<()> {
        let (path, draft) = (self.status_path(name), self.folder.subfolder("status")?.join(format!("{name}.new")));
        let written = match status {
            Some(status) => fs::write(&draft, status).and_then(|()| fs::rename(&draft, &path)),
            None => evenkeel_io::files::remove(&path),
        };
        written.map_err(|cause| Error::io("write", &path, cause))
    }
}

/// The revision is written twice, so that a read that overlaps a write is noticed.
fn read_revision(path: &Path) -> Option<i64> {
    let bytes = fs::read(path).ok()?;
    let (first, second) = bytes.split_first_chunk::<8>()?;
    (first == second).then(|| i64::from_be_bytes(*first))
}

impl Entry for LeaseFile {
    fn publish(&mut self, revision: i64) -> bool {
        // An empty file holds everything, and needs no room on a full disk.
        if self.0.write_all_at([revision.to_be_bytes(); 2].as_flattened(), 0).is_err() {
            let _ = self.0.set_len(0);
        }
        true
    }
}

impl Drop for LeaseFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.1);
    }
}
