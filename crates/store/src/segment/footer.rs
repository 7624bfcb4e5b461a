//! What follows a data file's pages.
//!
//! Before Parquet's footer a file has three sections of our own: a directory, the zone statistics and a checksum for each
//! block of what precedes them. The catalog holds the checksum of everything from there on.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use bytes::{Buf, Bytes};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
use parquet::file::page_index::offset_index::PageLocation;
use serde::{Deserialize, Serialize};

use super::encode::parquet_schema;
use super::fetched::Fetched;
use super::pages::PageIndex;
use super::{FileRef, ZoneStats};
use crate::store::get_or_try_init;
use crate::{Column, ColumnId, Result};

/// What an open file keeps for each column besides its bytes: the arrays of its zones, and its fields.
const BYTES_PER_COLUMN: usize = 2048;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Directory {
    pub columns: Vec<Column>,
    pub required: Vec<bool>,
    pub sorted_by: Vec<ColumnId>,
    pub zone_rows: u32,
    /// The bytes of the Bloom filter over the first sort column; empty if there is none.
    pub filter: Range<u64>,
}

pub(super) struct Footer {
    pub directory: Directory,
    pub zones: Arc<ZoneStats>,
    pub checksums: Bytes,
    pub pages: PageIndex,
    /// How many zones this process has read for just a few of their rows.
    pub sparse_reads: AtomicUsize,
    /// The bytes that all this was parsed from.
    tail: Fetched,
    tail_bytes: usize,
    as_stored: OnceLock<ArrowReaderMetadata>,
    /// For reading text as string views.
    with_views: OnceLock<ArrowReaderMetadata>,
}

impl Footer {
    /// `tail` is the file from its trailer on, and has matched its checksum.
    pub fn parse(file: &FileRef, tail: Bytes) -> Result<Self> {
        let mut rest = tail.clone();
        let [directory, zones, checksums] = [(); 3].map(|()| {
            let length = rest.get_u64_le() as usize;
            rest.split_to(length.next_multiple_of(8)).split_to(length)
        });
        let directory: Directory = serde_json::from_slice(&directory)?;
        let tail_bytes = tail.len();
        let tail = Fetched { size: file.size, pieces: vec![(file.trailer, tail)] };
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&tail)?;
        let zones = ZoneStats::decode(zones, metadata.file_metadata().num_rows() as u32, directory.zone_rows)?;
        Ok(Self {
            directory,
            zones: zones.into(),
            checksums,
            pages: PageIndex::new(metadata, tail.clone()),
            sparse_reads: AtomicUsize::new(0),
            tail,
            tail_bytes,
            as_stored: OnceLock::new(),
            with_views: OnceLock::new(),
        })
    }

    /// About what it takes at the most: with every page's place parsed, here and again by the `parquet` crate.
    pub fn memory_size(&self) -> usize {
        let columns = self.directory.columns.len();
        let page_index = columns * self.zones.zones() * size_of::<PageLocation>();
        self.tail_bytes + columns * BYTES_PER_COLUMN + 2 * (self.pages.metadata.memory_size() + page_index)
    }

    /// The crate's reader wants the page index of all columns, so that is parsed only when a column is left to it.
    pub fn for_parquet_crate(&self, as_views: bool) -> Result<&ArrowReaderMetadata> {
        let options = |columns: &[Column]| {
            ArrowReaderOptions::new().with_schema(parquet_schema(columns, &self.directory.required).into())
        };
        let as_stored = get_or_try_init(&self.as_stored, || {
            let reader = ParquetMetaDataReader::new().with_offset_index_policy(PageIndexPolicy::Required);
            let metadata = reader.parse_and_finish(&self.tail)?;
            Ok(ArrowReaderMetadata::try_new(metadata.into(), options(&self.directory.columns))?)
        })?;
        if !as_views {
            return Ok(as_stored);
        }
        get_or_try_init(&self.with_views, || {
            let mut columns = self.directory.columns.clone();
            for column in columns.iter_mut().filter(|column| column.data_type == DataType::Utf8) {
                column.data_type = DataType::Utf8View;
            }
            Ok(ArrowReaderMetadata::try_new(as_stored.metadata().clone(), options(&columns))?)
        })
    }

    /// The row groups that hold `rows`, and the selection within them.
    pub fn select(&self, rows: &[Range<usize>]) -> (Vec<usize>, RowSelection) {
        let (mut groups, mut selected, mut start, mut rows_before) = (Vec::new(), Vec::new(), 0, 0);
        for (number, group) in self.pages.metadata.row_groups().iter().enumerate() {
            let (end, known) = (start + group.num_rows() as usize, selected.len());
            let overlapping = rows[rows.partition_point(|r| r.end <= start)..].iter().take_while(|r| r.start < end);
            let place = |row: usize| rows_before + row.clamp(start, end) - start;
            selected.extend(overlapping.map(|range| place(range.start)..place(range.end)));
            if selected.len() > known {
                groups.push(number);
                rows_before += end - start;
            }
            start = end;
        }
        (groups, RowSelection::from_consecutive_ranges(selected.into_iter(), rows_before))
    }
}
