//! The parts of a file that were read and checked, for the decoders to take their pages from.

use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

#[derive(Clone)]
pub(crate) struct Fetched {
    pub size: u64,
    /// By ascending offset.
    pub pieces: Vec<(u64, Bytes)>,
}

impl Fetched {
    /// The piece that holds `start`, and the place of `start` in it.
    fn piece(&self, start: u64) -> Option<(&Bytes, usize)> {
        let (offset, bytes) = self.pieces[..self.pieces.partition_point(|(offset, _)| *offset <= start)].last()?;
        Some((bytes, (start - offset) as usize))
    }

    pub fn slice(&self, range: &Range<u64>) -> Option<&[u8]> {
        let (bytes, skip) = self.piece(range.start)?;
        bytes.get(skip..skip + (range.end - range.start) as usize)
    }

    fn from(&self, start: u64, least: usize) -> parquet::errors::Result<Bytes> {
        let (bytes, skip) = (self.piece(start).filter(|(bytes, skip)| skip + least <= bytes.len()))
            .ok_or_else(|| ParquetError::General(format!("the bytes at {start} were not fetched")))?;
        Ok(bytes.slice(skip..))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.from(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.from(start, length)?.split_to(length))
    }
}
