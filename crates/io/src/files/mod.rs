//! Blocking access to files. A path that starts with `s3://` names an object, and any other a file on a disk.
//!
//! Object storage is found through the usual `AWS_*` environment variables.

mod bucket;
mod download;
mod lent;
mod listing;
mod object;
mod transport;

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Result, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;

pub use self::download::OpenObject;
pub use self::lent::object_store;
use self::object::Object;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub path: PathBuf,
    pub size: u64,
    pub modified: SystemTime,
    /// For an object, a text that differs whenever its content does.
    pub tag: Option<String>,
}

impl Entry {
    fn local(path: PathBuf, metadata: &fs::Metadata) -> Result<Self> {
        Ok(Self { path, size: metadata.len(), modified: metadata.modified()?, tag: None })
    }
}

pub fn is_remote(path: impl AsRef<Path>) -> bool {
    path.as_ref().to_str().is_some_and(|path| path.starts_with(object::SCHEME))
}

/// `None` unless it is a regular file or an object.
pub fn stat(path: &Path) -> Result<Option<Entry>> {
    let found = match Object::at(path)? {
        Some(object) => object.head(),
        None => fs::metadata(path)
            .and_then(|it| if it.is_file() { Entry::local(path.into(), &it) } else { Err(ErrorKind::NotFound.into()) }),
    };
    unless_missing(found)
}

/// The files in a folder and in those below it; none if it does not exist.
pub fn list(folder: &Path) -> Result<Vec<Entry>> {
    let mut found = list_all(folder)?;
    found.retain(|entry| object::can_be_named(&entry.path));
    Ok(found)
}

/// The same, with the objects whose keys are no paths, such as `a//b`. Any request for one of those is an error.
pub fn list_all(folder: &Path) -> Result<Vec<Entry>> {
    if let Some(prefix) = Object::at(folder)? {
        return prefix.list();
    }
    let mut found = Vec::new();
    for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        match unless_missing(entry.metadata())? {
            Some(metadata) if metadata.is_dir() => found.extend(list_all(&entry.path())?),
            Some(metadata) => found.push(Entry::local(entry.path(), &metadata)?),
            None => {}
        }
    }
    Ok(found)
}

/// An object that is replaced while it is read gives an error, never a mixture.
pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    Ok(match OpenObject::at(path)? {
        Some(object) => Box::new(object.read_all()),
        None => Box::new(File::open(path)?),
    })
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}

/// Ranges of an object that lie close together are fetched in one request.
pub fn read_ranges(path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    match Object::at(path)? {
        Some(object) => object.ranges(ranges.to_vec()),
        None => {
            let mut file = File::open(path)?;
            ranges.iter().map(|range| read_range(&mut file, range.clone())).collect()
        }
    }
}

pub fn read_range(file: &mut File, range: Range<u64>) -> Result<Bytes> {
    let length = range.end - range.start;
    // A short read is worth zeroing its buffer for, to save the seek.
    #[cfg(unix)]
    if length <= 64 << 10 {
        let mut bytes = vec![0; length as usize];
        return std::os::unix::fs::FileExt::read_exact_at(file, &mut bytes, range.start).map(|()| bytes.into());
    }
    let mut bytes = Vec::with_capacity(length as usize);
    std::io::Seek::seek(file, std::io::SeekFrom::Start(range.start))?;
    if file.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes.into())
}

/// Writes a file that nothing names yet. Its bytes are durable on return, and its name after `sync_folder`.
pub fn create(path: &Path, bytes: Bytes) -> Result<()> {
    if let Some(object) = Object::at(path)? {
        return object.put(bytes);
    }
    let mut file = File::create_new(path)?;
    file.write_all(&bytes).and_then(|()| file.sync_all()).inspect_err(|_| drop(fs::remove_file(path)))
}

/// The file appears, or is replaced, whole or not at all.
pub fn write_whole(path: &Path, mut content: impl Read) -> Result<u64> {
    if let Some(object) = Object::at(path)? {
        return object.upload(&mut content);
    }
    // Unlike the default for temporary files, this gives the permissions of any new file.
    let mut draft =
        tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder_of(path), |it| File::create_new(it))?;
    let size = std::io::copy(&mut content, draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(|_| size).map_err(|error| error.error)
}

/// What `write_whole` leaves behind when its process is killed has a name that starts so.
pub const DRAFT_PREFIX: &str = ".evenkeel-";

/// Gives a file a second name without reading it: by a hard link, or by a copy that the object store makes.
pub fn link(from: &Path, to: &Path) -> Result<()> {
    match (Object::at(from)?, Object::at(to)?) {
        (Some(from), Some(to)) => from.copy_to(&to),
        _ => fs::hard_link(from, to),
    }
}

/// A file that is not there is no error.
pub fn remove(path: &Path) -> Result<()> {
    unless_missing(Object::at(path)?.map_or_else(|| fs::remove_file(path), |object| object.delete())).map(drop)
}

pub fn remove_folder(folder: &Path) -> Result<()> {
    match is_remote(folder) {
        true => list(folder)?.iter().try_for_each(|entry| remove(&entry.path)),
        false => unless_missing(fs::remove_dir_all(folder)).map(drop),
    }
}

/// Creates a folder and those above it, so that none of them is lost with the power.
pub fn create_folder(path: &Path) -> Result<()> {
    if is_remote(path) || path.is_dir() {
        return Ok(());
    }
    create_folder(folder_of(path))?;
    match fs::create_dir(path) {
        Err(cause) if !path.is_dir() => Err(cause),
        // Whoever finds the folder takes it for durable, so it must not stay unless it is.
        _ => sync_folder(folder_of(path)).inspect_err(|_| drop(fs::remove_dir(path))),
    }
}

/// Makes the names in a folder durable.
pub fn sync_folder(path: &Path) -> Result<()> {
    if cfg!(unix) && !is_remote(path) { File::open(path)?.sync_all() } else { Ok(()) }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}
