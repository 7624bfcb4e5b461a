//! The database's folder, and the place of its data files. All but a backup's copies pass through here.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use evenkeel_io::files;

use crate::cache::Cache;
use crate::segment::FileRef;
use crate::store::get_or_try_init;
use crate::{Error, Result};

/// The subfolder in which a backup's catalog waits until its files are there.
pub(crate) const INCOMING: &str = "incoming";

#[derive(Debug)]
pub(crate) struct Folder {
    root: PathBuf,
    /// What holds `data`: the root itself, another folder, or a prefix in object storage.
    storage: PathBuf,
    cache: Option<Arc<Cache>>,
    /// Whoever made `data` may have been killed before its name was synced, so each process does that once.
    is_data_named: OnceLock<()>,
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { storage: root.clone(), root, cache: None, is_data_named: OnceLock::new() }
    }

    pub fn with_storage(root: PathBuf, storage: PathBuf, cache_bytes: u64) -> Self {
        let cache = (cache_bytes > 0).then(|| Arc::new(Cache::new(root.join("cache"), cache_bytes)));
        Self { root, storage, cache, is_data_named: OnceLock::new() }
    }

    /// The same folder and cache, with the data files of another database.
    pub fn reaching(&self, storage: &Path) -> Self {
        Self {
            root: self.root.clone(),
            storage: storage.to_owned(),
            cache: self.cache.clone(),
            is_data_named: OnceLock::new(),
        }
    }

    fn cache(&self) -> Option<&Cache> {
        self.cache.as_deref().filter(|_| files::is_remote(&self.storage))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn storage(&self) -> &Path {
        &self.storage
    }

    pub fn catalog(&self) -> PathBuf {
        self.root.join("catalog.sqlite")
    }

    pub fn data(&self, name: &str) -> PathBuf {
        self.storage.join("data").join(name)
    }

    /// A folder inside the database's, made on first use.
    pub fn subfolder(&self, name: &str) -> Result<PathBuf> {
        created(self.root.join(name))
    }

    /// Writes a data file and makes its bytes durable. Its name is durable after `sync_data`.
    pub fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        let path = created(self.storage.join("data"))?.join(name);
        files::create(&path, bytes.clone()).map_err(|cause| Error::io("write", &path, cause))?;
        self.cache().iter().for_each(|cache| cache.fill(&path, &bytes));
        Ok(())
    }

    pub fn sync_data(&self) -> Result<()> {
        let path = created(self.storage.join("data"))?;
        let sync = |path: &Path| files::sync_folder(path).map_err(|cause| Error::io("sync", path, cause));
        get_or_try_init(&self.is_data_named, || sync(&self.storage))?;
        sync(&path)
    }

    /// Reads ranges that `is_sound` accepts.
    pub fn read(
        &self,
        file: &FileRef,
        ranges: &[Range<u64>],
        is_sound: impl Fn(&[Bytes]) -> bool,
    ) -> Result<Vec<Bytes>> {
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let path = self.data(&file.name);
        let damaged = |how: &str| Error::Corrupt(format!("{} {how}", path.display()));
        let failed = |cause: std::io::Error| match cause.kind() {
            ErrorKind::NotFound => damaged("is missing"),
            ErrorKind::UnexpectedEof => damaged("is cut short"),
            _ => Error::io("read", &path, cause),
        };
        if let Some(cache) = self.cache() {
            match cache.read(&path, file.size, ranges).map_err(failed)? {
                pieces if is_sound(&pieces) => return Ok(pieces),
                _ => cache.forget(&path),
            }
        }
        let pieces = files::read_ranges(&path, ranges).map_err(failed)?;
        if is_sound(&pieces) { Ok(pieces) } else { Err(damaged("does not match its checksum")) }
    }

    pub fn check_written(&self, file: &FileRef) -> Result<()> {
        let path = self.data(&file.name);
        match files::stat(&path).map_err(|cause| Error::io("read", &path, cause))? {
            Some(found) if found.size == file.size => Ok(()),
            _ => Err(Error::Io(format!(
                "an executor wrote {}, which is not there: give it the same storage",
                path.display()
            ))),
        }
    }

    /// Makes the next read of the file go to the storage.
    pub fn uncache(&self, name: &str) {
        self.cache().iter().for_each(|cache| cache.forget(&self.data(name)));
    }

    /// Deletes the cached blocks of these files so that no crash brings them back.
    pub fn uncache_for_good(&self, names: &[String]) -> Result<()> {
        let cache = self.root.join("cache");
        for path in names.iter().map(|name| cache.join(name)) {
            files::remove_folder(&path).map_err(|cause| Error::io("delete", &path, cause))?;
        }
        if names.is_empty() {
            Ok(())
        } else {
            files::sync_folder(&cache).map_err(|cause| Error::io("sync", &cache, cause))
        }
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        self.uncache(name);
        files::remove(&self.data(name)).map_err(|cause| Error::io("delete", &self.data(name), cause))
    }

    pub fn data_files(&self) -> Result<Vec<String>> {
        let path = self.storage.join("data");
        let entries = files::list(&path).map_err(|cause| Error::io("list", &path, cause))?;
        Ok(entries.iter().filter_map(|entry| Some(entry.path.strip_prefix(&path).ok()?.to_str()?.to_owned())).collect())
    }

    /// The names in a subfolder; none if it does not exist.
    pub fn list(&self, subfolder: &str) -> Result<Vec<String>> {
        let path = self.root.join(subfolder);
        let names =
            |entries: fs::ReadDir| entries.map(|it| Ok(it?.file_name().to_string_lossy().into_owned())).collect();
        match fs::read_dir(&path).and_then(names) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(|cause| Error::io("list", &path, cause)),
        }
    }

    /// A nameless file for spilled rows. It is in the database's folder if it can be: the system's may live in memory.
    pub fn scratch(&self) -> Result<File> {
        tempfile::tempfile_in(&self.root)
            .or_else(|_| tempfile::tempfile())
            .map_err(|cause| Error::io("create a temporary file in", &self.root, cause))
    }
}

fn created(path: PathBuf) -> Result<PathBuf> {
    files::create_folder(&path).map_err(|cause| Error::io("create the folder", &path, cause))?;
    Ok(path)
}
