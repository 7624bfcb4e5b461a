//! A file in `data/` that holds no rows: a manifest, a list of manifests, or a long message to a cluster.
//!
//! It is some attachments, which are read one at a time, and then a tail. The tail starts with the checksum of all the
//! attachments, and whoever names the file holds the checksum of the tail.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Result;
use crate::folder::Folder;
use crate::segment::{DataFile, FileRef};
use crate::store::Context;

const CHECKSUM_BYTES: usize = 8;

/// Where an attachment starts and ends, and its checksum.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Span(u64, u64, String);

#[derive(Default)]
pub(crate) struct Draft(Vec<u8>);

fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

impl Draft {
    pub fn attach(&mut self, bytes: &[u8]) -> Span {
        let start = self.0.len() as u64;
        self.0.extend_from_slice(bytes);
        Span(start, self.0.len() as u64, checksum(bytes))
    }

    /// The file is deleted again when the result is dropped, unless it is kept.
    pub fn finish(self, context: &Context, extension: &str, tail: &[u8]) -> Result<DataFile> {
        let mut bytes = self.0;
        let trailer = bytes.len();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes.extend_from_slice(tail);
        let reference = FileRef {
            name: context.lease.new_file_name(extension)?,
            size: bytes.len() as u64,
            trailer: trailer as u64,
            checksum: checksum(&bytes[trailer..]),
        };
        context.folder.put(&reference.name, bytes.into())?;
        Ok(DataFile::staged(reference, context.folder.clone()))
    }
}

fn read(folder: &Folder, file: &FileRef, range: Range<u64>, is_sound: impl Fn(&[u8]) -> bool) -> Result<Bytes> {
    Ok(folder.read(file, &[range], |pieces| is_sound(&pieces[0]))?.remove(0))
}

pub(crate) fn attachment(folder: &Folder, file: &FileRef, Span(start, end, expected): &Span) -> Result<Bytes> {
    read(folder, file, *start..*end, |bytes| checksum(bytes) == *expected)
}

pub(crate) fn tail(folder: &Folder, file: &FileRef) -> Result<Bytes> {
    let tail = read(folder, file, file.trailer..file.size, |bytes| checksum(bytes) == file.checksum)?;
    Ok(tail.slice(CHECKSUM_BYTES..))
}

/// The whole file, as the storage has it.
pub(crate) fn verified(folder: &Folder, file: &FileRef) -> Result<Bytes> {
    folder.uncache(&file.name);
    read(folder, file, 0..file.size, |bytes| {
        let (attachments, tail) = bytes.split_at(file.trailer as usize);
        checksum(tail) == file.checksum && tail.starts_with(&xxh3_64(attachments).to_le_bytes())
    })
}
