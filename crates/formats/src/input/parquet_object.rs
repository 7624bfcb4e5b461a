//! A Parquet file in object storage, fetched by ranges: first its footer, and then each row group when it is wanted.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::{Buf, Bytes};
use evenkeel_io::files::OpenObject;
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};
use tempfile::NamedTempFile;

/// Most footers fit, and so do whole files that are small.
const TAIL_BYTES: u64 = 256 << 10;
/// A file ends with the length of its footer and `PAR1`.
const ENDING_BYTES: usize = 8;
/// Spark and Hive aim at row groups of 128 MB. A larger one waits in the temporary folder.
const MOST_HELD_BYTES: u64 = 160 << 20;

pub(super) struct ParquetObject {
    object: OpenObject,
    tail: Stretch,
    groups: Mutex<HashMap<usize, OpenGroup>>,
}

/// Some bytes of a file, which the decoder addresses by their place in the whole.
#[derive(Clone)]
pub(super) struct Stretch {
    start: u64,
    bytes: Bytes,
}

#[derive(Clone)]
pub(super) enum Fetched {
    Held(Stretch),
    /// The bytes are at their own place, after a hole.
    Spilled(Arc<NamedTempFile>),
}

/// A row group of which some slices are still to come. They share one fetch.
#[derive(Default)]
struct OpenGroup {
    fetched: Arc<OnceLock<Result<Fetched, String>>>,
    rows_taken: usize,
}

fn fetch(object: &OpenObject, range: Range<u64>) -> io::Result<Stretch> {
    let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
    object.read(range.clone()).read_to_end(&mut bytes)?;
    Ok(Stretch { start: range.start, bytes: bytes.into() })
}

impl ParquetObject {
    pub fn open(object: OpenObject) -> io::Result<Self> {
        let size = object.size();
        let mut tail = fetch(&object, size.saturating_sub(TAIL_BYTES)..size)?;
        if let Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) = tail.bytes.last_chunk::<ENDING_BYTES>()
            && let Some(footer) = size.checked_sub(u64::from(u32::from_le_bytes([a, b, c, d])) + ENDING_BYTES as u64)
            && footer < tail.start
        {
            tail = fetch(&object, footer..size)?;
        }
        Ok(Self { object, tail, groups: Mutex::default() })
    }

    /// It holds the footer, unless the file is damaged.
    pub fn tail(&self) -> &Stretch {
        &self.tail
    }

    /// The bytes of a row group, for a slice of so many `rows`. They are let go of with the group's last slice.
    pub fn group(&self, number: usize, group: &RowGroupMetaData, rows: usize) -> Result<Fetched, String> {
        let mut groups = self.groups.lock().unwrap_or_else(PoisonError::into_inner);
        let open = groups.entry(number).or_default();
        open.rows_taken += rows;
        let fetched = open.fetched.clone();
        if open.rows_taken as i64 >= group.num_rows() {
            groups.remove(&number);
        }
        drop(groups);
        fetched.get_or_init(|| self.fetch_group(self.extent(group)).map_err(|cause| cause.to_string())).clone()
    }

    /// A damaged footer may name any bytes. The decoder refuses those that the file lacks.
    fn extent(&self, group: &RowGroupMetaData) -> Range<u64> {
        let within_file = |offset: i64| u64::try_from(offset).unwrap_or(0).min(self.object.size());
        let chunks = group.columns().iter().map(|column| {
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            within_file(start)..within_file(start.saturating_add(column.compressed_size().max(0)))
        });
        chunks.reduce(|all, chunk| all.start.min(chunk.start)..all.end.max(chunk.end)).unwrap_or(0..0)
    }

    fn fetch_group(&self, extent: Range<u64>) -> io::Result<Fetched> {
        if extent.start >= self.tail.start {
            return Ok(Fetched::Held(self.tail.clone()));
        }
        if extent.end - extent.start <= MOST_HELD_BYTES {
            return fetch(&self.object, extent).map(Fetched::Held);
        }
        let mut spilled = NamedTempFile::new()?;
        spilled.seek(SeekFrom::Start(extent.start))?;
        io::copy(&mut self.object.read(extent), spilled.as_file_mut())?;
        Ok(Fetched::Spilled(Arc::new(spilled)))
    }
}

impl Stretch {
    fn onwards_from(&self, start: u64) -> Result<Bytes, ParquetError> {
        let offset = start.checked_sub(self.start).filter(|&offset| offset <= self.bytes.len() as u64);
        offset.map(|offset| self.bytes.slice(offset as usize..)).ok_or_else(out_of_place)
    }
}

fn out_of_place() -> ParquetError {
    ParquetError::EOF("a part of it is not where its footer says".into())
}

impl Length for Stretch {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Stretch {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.onwards_from(start)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let rest = self.onwards_from(start)?;
        (length <= rest.len()).then(|| rest.slice(..length)).ok_or_else(out_of_place)
    }
}
