//! The database's folder. All reads and writes of data files pass through here.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Folder {
    root: PathBuf,
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn catalog(&self) -> PathBuf {
        self.root.join("catalog.sqlite")
    }

    pub fn data(&self, name: &str) -> PathBuf {
        self.root.join("data").join(name)
    }

    /// A folder inside the database's, made on first use.
    pub fn subfolder(&self, name: &str) -> Result<PathBuf> {
        let path = self.root.join(name);
        create_durably(&path)?;
        Ok(path)
    }

    /// Writes a data file and makes its bytes durable. Its name is durable after `sync_data`.
    pub fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.subfolder("data")?.join(name);
        let written = File::create_new(&path).and_then(|mut file| {
            file.write_all(bytes)?;
            file.sync_all()
        });
        written.map_err(|cause| {
            let _ = fs::remove_file(&path);
            Error::io("write", &path, cause)
        })
    }

    pub fn sync_data(&self) -> Result<()> {
        sync_folder(&self.root.join("data"))
    }

    pub fn read(&self, name: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let path = self.data(name);
        let read = || -> std::io::Result<Vec<Bytes>> {
            let mut file = File::open(&path)?;
            ranges.iter().map(|range| read_range(&mut file, range.clone())).collect()
        };
        read().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => Error::Corrupt(format!("{} is missing", path.display())),
            ErrorKind::UnexpectedEof => Error::Corrupt(format!("{} is cut short", path.display())),
            _ => Error::io("read", &path, cause),
        })
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        let path = self.data(name);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::io("delete", &path, cause)),
            _ => Ok(()),
        }
    }

    /// The names in a subfolder; none if it does not exist.
    pub fn list(&self, subfolder: &str) -> Result<Vec<String>> {
        let path = self.root.join(subfolder);
        match fs::read_dir(&path) {
            Ok(entries) => Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect()),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(cause) => Err(Error::io("list", &path, cause)),
        }
    }

    /// A nameless file for spilled rows. It is beside the data if it can be: the system's folder may live in memory.
    pub fn scratch(&self) -> Result<File> {
        tempfile::tempfile_in(&self.root)
            .or_else(|_| tempfile::tempfile())
            .map_err(|cause| Error::io("create a temporary file in", &self.root, cause))
    }
}

pub(crate) fn read_range(file: &mut File, range: Range<u64>) -> std::io::Result<Bytes> {
    let length = range.end - range.start;
    // A short read is worth zeroing its buffer for, to save the seek.
    #[cfg(unix)]
    if length <= 64 << 10 {
        let mut bytes = vec![0; length as usize];
        return std::os::unix::fs::FileExt::read_exact_at(file, &mut bytes, range.start).map(|()| bytes.into());
    }
    let mut bytes = Vec::with_capacity(length as usize);
    file.seek(SeekFrom::Start(range.start))?;
    if file.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes.into())
}

/// Creates a folder and those above it, so that none of them is lost with the power.
fn create_durably(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    create_durably(parent)?;
    match fs::create_dir(path) {
        Err(cause) if !path.is_dir() => Err(Error::io("create the folder", path, cause)),
        _ => sync_folder(parent),
    }
}

pub(crate) fn sync_folder(path: &Path) -> Result<()> {
    if cfg!(unix) {
        File::open(path).and_then(|folder| folder.sync_all()).map_err(|cause| Error::io("sync", path, cause))?;
    }
    Ok(())
}
