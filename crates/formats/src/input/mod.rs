//! From paths and streams to blocks of whole records.

mod batch_stream;
mod blocks;
mod columnar;
mod encoding;
mod layout;
mod parquet;
mod parquet_object;
mod parquet_types;
mod paths;
mod spool;
mod workbook;

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use self::parquet::{ParquetFile, Slice, json_block};
pub(crate) use batch_stream::{BATCHES, BatchStream};
pub(crate) use blocks::{Block, Blocks, Framing, Part, Splitter};
pub(crate) use columnar::Columnar;
pub(crate) use encoding::Utf8Reader;
pub(crate) use layout::{Partition, is_snowflake_unload, partitions};
pub use layout::{is_full_load, load_order, natural_key, told_by_name};
pub(crate) use paths::WILDCARDS;
pub use paths::{cheap_fingerprint, entry_fingerprint, expand, fingerprint, is_regular, matching};
pub(crate) use spool::Spool;
pub(crate) use workbook::sheet_as_csv;

use crate::error::{Error, Result};

pub(crate) type Bytes = Box<dyn Read + Send>;

/// How much of the raw input has been read.
#[derive(Clone, Default)]
pub(crate) struct Progress(Arc<AtomicU64>);

impl Progress {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn add(&self, bytes: u64) {
        self.0.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(crate) fn reset(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

struct Counted(Bytes, Progress);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.add(count as u64))
    }
}

/// Says what a decompressor's complaint means.
struct Decompressed<R>(R, &'static str);

impl<R: Read> Read for Decompressed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let explain = |cause: io::Error| {
            io::Error::new(cause.kind(), format!("the {} data is cut off or damaged ({cause})", self.1))
        };
        self.0.read(buffer).map_err(explain)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Container {
    Text,
    Parquet,
    Avro,
    /// Or any other ZIP archive.
    Workbook,
}

pub(crate) struct Content {
    pub bytes: Bytes,
    pub compressed: bool,
    pub container: Container,
}

/// Undoes any compression, and tells what the content is, by the first bytes.
pub(crate) fn unpack(name: &str, raw: Bytes, progress: &Progress) -> Result<Content> {
    let failed = |cause| Error::io(name, cause);
    let (magic, bytes) = peek(Box::new(Counted(raw, progress.clone()))).map_err(failed)?;
    let (bytes, compressed): (Bytes, _) = match magic[..] {
        [0x1f, 0x8b, ..] => (Box::new(Decompressed(flate2::read::MultiGzDecoder::new(bytes), "gzip")), true),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            (Box::new(Decompressed(zstd::Decoder::new(bytes).map_err(failed)?, "zstd")), true)
        }
        _ => (bytes, false),
    };
    let (magic, bytes) = peek(bytes).map_err(failed)?;
    let container = container(&magic).map_err(|foreign| Error::in_file(name, format!("it is {foreign}")))?;
    Ok(Content { bytes, compressed, container })
}

/// An error says what else it is. Where a header could begin with the same letters, a control byte must follow.
fn container(magic: &[u8]) -> Result<Container, &'static str> {
    let is_binary = |rest: &[u8]| rest.iter().any(|byte| matches!(byte, ..9 | 14..32));
    Err(match magic {
        [b'P', b'A', b'R', b'1'] | [b'P', b'A', b'R', b'1', ..9 | 14..32 | 128.., ..] => return Ok(Container::Parquet),
        [b'O', b'b', b'j', 1, ..] => return Ok(Container::Avro),
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => return Ok(Container::Workbook),
        [b'P', b'A', b'R', b'E', rest @ ..] if is_binary(rest) => "an encrypted Parquet file; decrypt it first",
        [b'B', b'Z', b'h', _, b'1', b'A', ..]
        | [0xfd, b'7', b'z', b'X', ..]
        | [b'7', b'z', 0xbc, 0xaf, ..]
        | [b'R', b'a', b'r', b'!', 0x1a, ..]
        | [0xff, 6, 0, 0, b's', b'N', ..]
        | [4, 0x22, 0x4d, 0x18, ..]
        | [0x1f, 0x8b, ..] => "compressed in a way that cannot be read; use gzip or zstd, once",
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => "Arrow; convert it to Parquet",
        [b'O', b'R', b'C', rest @ ..] if is_binary(rest) => "ORC; convert it to Parquet",
        [b'%', b'P', b'D', b'F', b'-', ..] => "a PDF document; export its table as CSV",
        _ if magic.starts_with(b"SQLite format 3") => "a SQLite database; export its table as CSV",
        _ if magic.starts_with(b"<?xml") || magic.to_ascii_lowercase().starts_with(b"<!doctype html") => {
            "XML or HTML; convert it to CSV or JSON"
        }
        _ => return Ok(Container::Text),
    })
}

fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut magic = Vec::new();
    bytes.by_ref().take(16).read_to_end(&mut magic)?;
    Ok((magic.clone(), Box::new(Cursor::new(magic).chain(bytes))))
}
