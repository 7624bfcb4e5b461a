//! Parquet's page index, parsed for one column of one row group at a time.
//!
//! A lookup wants a few of them from each of many files. The `parquet` crate parses all or none, which took a third of the
//! time to open a file.

use std::ops::Range;
use std::sync::OnceLock;

use parquet::file::metadata::ParquetMetaData;
use parquet::file::page_index::offset_index::PageLocation;

use super::bits::{pick, signed_varint, varint};
use crate::segment::fetched::Fetched;
use crate::sort::partition_point;

/// In Thrift's compact protocol, the byte that announces a struct's next field, by that field's type.
const NEXT_I32: u8 = 0x15;
const NEXT_I64: u8 = 0x16;
const NEXT_LIST: u8 = 0x19;
const END_OF_STRUCT: u8 = 0;
/// A list's first byte has this for a length if the true one follows.
const LONG_LIST: u8 = 15;

/// Where a page is, and which rows of the file it has.
pub(crate) struct PageAt {
    pub bytes: Range<u64>,
    /// Empty if its row group has none.
    pub dictionary: Range<u64>,
    pub(super) rows: Range<usize>,
}

pub(crate) struct PageIndex {
    /// Parquet's footer, without its indexes.
    pub metadata: ParquetMetaData,
    /// The end of the file, which has them.
    tail: Fetched,
    /// By row group, and then by leaf column. `None` where the index is missing or malformed.
    chunks: Vec<OnceLock<Option<Vec<PageLocation>>>>,
}

impl PageIndex {
    pub fn new(metadata: ParquetMetaData, tail: Fetched) -> Self {
        let chunks = metadata.num_row_groups() * metadata.file_metadata().schema_descr().num_columns();
        Self { metadata, tail, chunks: vec![OnceLock::new(); chunks] }
    }

    /// The pages of one leaf column that hold the ascending `rows`. `None` if the file lacks a sound page index.
    pub fn locate(&self, leaf: usize, mut rows: &[Range<usize>]) -> Option<Vec<PageAt>> {
        let mut pages = Vec::new();
        let mut end = 0;
        for (number, group) in self.metadata.row_groups().iter().enumerate() {
            let start = end;
            end += group.num_rows() as usize;
            if rows.first().is_none_or(|first| first.start >= end) {
                continue;
            }
            let locations = self.locations(number, leaf)?;
            let dictionary = group.column(leaf).byte_range().0..locations.first()?.offset as u64;
            let first_row = |page: usize| locations.get(page).map_or(end, |at| start + at.first_row_index as usize);
            let mut next = 0;
            pick(&mut rows, start..end, |within| {
                let past = |row: usize| partition_point(next..locations.len(), |page| first_row(page) <= start + row);
                let found = past(within.start).saturating_sub(1).max(next)..past(within.end - 1);
                next = found.end;
                pages.extend(found.map(|page| {
                    let offset = locations[page].offset as u64;
                    let bytes = offset..offset + locations[page].compressed_page_size as u64;
                    PageAt { bytes, dictionary: dictionary.clone(), rows: first_row(page)..first_row(page + 1) }
                }));
            });
        }
        Some(pages)
    }

    fn locations(&self, group: usize, leaf: usize) -> Option<&[PageLocation]> {
        let columns = self.metadata.row_group(group).columns();
        let read = || {
            let start = u64::try_from(columns[leaf].offset_index_offset()?).ok()?;
            let length = u64::try_from(columns[leaf].offset_index_length()?).ok()?;
            parse(self.tail.slice(&(start..start + length))?)
        };
        self.chunks[group * columns.len() + leaf].get_or_init(read).as_deref()
    }
}

/// An `OffsetIndex` starts with its list of pages. What follows that is of no use here.
fn parse(mut bytes: &[u8]) -> Option<Vec<PageLocation>> {
    bytes = bytes.strip_prefix(&[NEXT_LIST])?;
    let pages = match *bytes.split_off_first()? >> 4 {
        LONG_LIST => usize::try_from(varint(&mut bytes)?).ok()?,
        few => usize::from(few),
    };
    let mut locations = Vec::with_capacity(pages.min(bytes.len()));
    for _ in 0..pages {
        let mut integer = |announced: u8| {
            bytes = bytes.strip_prefix(&[announced])?;
            signed_varint(&mut bytes)
        };
        let offset = integer(NEXT_I64)?;
        let compressed_page_size = i32::try_from(integer(NEXT_I32)?).ok()?;
        let first_row_index = integer(NEXT_I64)?;
        bytes = bytes.strip_prefix(&[END_OF_STRUCT])?;
        locations.push(PageLocation { offset, compressed_page_size, first_row_index });
    }
    Some(locations)
}
