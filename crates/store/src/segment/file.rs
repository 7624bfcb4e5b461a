//! Reads a data file: only the pages that are asked for, and none of them unchecked.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::datatypes::DataType::{self, Utf8View};
use arrow::datatypes::Field;
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelectionPolicy};
use parquet::file::reader::ChunkReader;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::fetched::Fetched;
use super::footer::Footer;
use super::memo::{FileId, Item};
use super::pages::{self, ColumnReader, PageAt};
use super::{ZoneStats, bloom, covering};
use crate::folder::Folder;
use crate::store::Context;
use crate::{Column, ColumnId, Error, Frame, FrameIter, Result};

pub(super) const BLOCK_BYTES: u64 = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileRef {
    pub name: String,
    pub size: u64,
    /// Where our own sections start.
    pub trailer: u64,
    pub checksum: String,
}

#[derive(Debug)]
pub(crate) struct DataFile {
    pub reference: FileRef,
    pub(super) id: FileId,
    /// Set on a file that this process wrote, which it deletes again unless a commit takes it.
    staged_in: Option<Arc<Folder>>,
    committed: AtomicBool,
}

fn unreadable(name: &str) -> Error {
    Error::Corrupt(format!("data/{name} is unreadable"))
}

pub(super) fn block_checksum(block: &[u8]) -> [u8; 4] {
    (xxh3_64(block) as u32).to_le_bytes()
}

impl DataFile {
    pub fn new(reference: FileRef) -> Self {
        Self { id: FileId::of(&reference), reference, staged_in: None, committed: true.into() }
    }

    pub fn staged(reference: FileRef, folder: Arc<Folder>) -> Self {
        Self { id: FileId::of(&reference), reference, staged_in: Some(folder), committed: false.into() }
    }

    /// Leaves the file on disk when this is dropped.
    pub fn keep(&self) {
        self.committed.store(true, Ordering::Relaxed);
    }

    fn tail(&self, context: &Context) -> Result<Bytes> {
        let (file, range) = (&self.reference, self.reference.trailer..self.reference.size);
        let is_sound = |tail: &[Bytes]| format!("{:016x}", xxh3_64(&tail[0])) == file.checksum;
        Ok(context.folder.read(file, &[range], is_sound)?.remove(0))
    }

    pub(super) fn footer(&self, context: &Context) -> Result<Arc<Footer>> {
        context.memo.get_or_load(self.id, Item::Footer, || {
            context.footers_read.fetch_add(1, Ordering::Relaxed);
            let footer = Footer::parse(&self.reference, self.tail(context)?)?;
            let bytes = footer.memory_size();
            Ok((footer, bytes))
        })
    }

    pub fn columns(&self, context: &Context) -> Result<Vec<Column>> {
        Ok(self.footer(context)?.directory.columns.clone())
    }

    /// `None` if the file lacks the column.
    pub(super) fn stored_type(&self, context: &Context, id: ColumnId) -> Result<Option<DataType>> {
        let footer = self.footer(context)?;
        Ok(footer.directory.columns.iter().find(|column| column.id == id).map(|column| column.data_type.clone()))
    }

    pub fn zones(&self, context: &Context) -> Result<Arc<ZoneStats>> {
        Ok(self.footer(context)?.zones.clone())
    }

    /// Tells, for a row of `values`, whether the file's first sort column may hold it. `None` without a filter.
    pub fn filter<'a>(
        &'a self,
        context: &Context,
        values: &'a ArrayRef,
    ) -> Result<Option<impl Fn(usize) -> bool + 'a>> {
        let footer = self.footer(context)?;
        let range = &footer.directory.filter;
        let Some(hash) = bloom::hashes(values).filter(|_| !range.is_empty()) else { return Ok(None) };
        let filter = context.memo.get_or_load(self.id, Item::Filter, || {
            let bytes = (range.end - range.start) as usize;
            Ok((self.fetch(context, &footer, vec![range.clone()])?.get_bytes(range.start, bytes)?, bytes))
        })?;
        Ok(Some(move |row| bloom::may_contain(&filter, hash(row))))
    }

    /// Reads the whole file afresh against its checksums.
    pub fn verified(&self, context: &Context) -> Result<impl std::io::Read + use<>> {
        context.folder.uncache(&self.reference.name);
        let tail = self.tail(context)?;
        let footer = Footer::parse(&self.reference, tail.clone())?;
        let everything = 0..self.reference.trailer;
        let (_, pages) = self.fetch(context, &footer, vec![everything])?.pieces.remove(0);
        Ok(pages.chain(tail).reader())
    }

    fn fetch(&self, context: &Context, footer: &Footer, mut ranges: Vec<Range<u64>>) -> Result<Fetched> {
        let checksums = &footer.checksums;
        ranges.sort_unstable_by_key(|range| range.start);
        let mut blocks: Vec<Range<u64>> = Vec::new();
        for range in ranges {
            let start = range.start / BLOCK_BYTES * BLOCK_BYTES;
            let end = range.end.next_multiple_of(BLOCK_BYTES).min(self.reference.trailer);
            match blocks.last_mut() {
                Some(last) if start <= last.end + BLOCK_BYTES => last.end = last.end.max(end),
                _ => blocks.push(start..end),
            }
        }
        let matches = |(range, bytes): (&Range<u64>, &Bytes)| {
            let expected = checksums[(range.start / BLOCK_BYTES * 4) as usize..].chunks(4);
            bytes.chunks(BLOCK_BYTES as usize).zip(expected).all(|(block, sum)| block_checksum(block) == sum)
        };
        let bytes = context.folder.read(&self.reference, &blocks, |bytes| blocks.iter().zip(bytes).all(matches))?;
        Ok(Fetched { size: self.reference.size, pieces: blocks.iter().map(|range| range.start).zip(bytes).collect() })
    }

    /// As `read`, for `rows` that ascend and may repeat.
    pub(super) fn take(&self, context: &Context, columns: &[Column], rows: &[u32]) -> Result<Frame> {
        if columns.is_empty() {
            return Ok(Frame::new(rows.len()));
        }
        let (ranges, picks) = covering(rows.iter().map(|&row| row..row + 1));
        let frame = Frame::concat(&self.read(context, columns, &ranges, usize::MAX)?.collect::<Result<Vec<_>>>()?)?;
        if picks.iter().copied().eq(0..frame.len() as u32) { Ok(frame) } else { frame.take(picks) }
    }

    /// Reads those of `columns` that the file has, in their stored types or as string views.
    pub fn read(
        &self,
        context: &Context,
        columns: &[Column],
        ranges: &[Range<u32>],
        batch_rows: usize,
    ) -> Result<FrameIter> {
        let footer = self.footer(context)?;
        let rows: Vec<_> = ranges.iter().filter(|r| !r.is_empty()).map(|r| r.start as usize..r.end as usize).collect();
        let as_views = columns.iter().any(|column| column.data_type == Utf8View);
        let schema = footer.pages.metadata.file_metadata().schema_descr();
        let (mut own, mut others, mut roots, mut wanted) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for leaf in (0..schema.num_columns()).filter(|_| !rows.is_empty()) {
            let root = schema.get_column_root_idx(leaf);
            let stored = &footer.directory.columns[root];
            if columns.iter().all(|column| column.id != stored.id) {
                continue;
            }
            let data_type = if as_views && stored.data_type == DataType::Utf8 { &Utf8View } else { &stored.data_type };
            let mut want = |pages: &[PageAt]| {
                wanted.extend(pages.iter().flat_map(|page| [page.dictionary.clone(), page.bytes.clone()]));
            };
            if let Some(reader) = ColumnReader::new(&footer.pages, leaf, data_type, &rows) {
                want(&reader.pages);
                own.push((stored.id, reader));
                continue;
            }
            want(&footer.pages.locate(leaf, &rows).ok_or_else(|| unreadable(&self.reference.name))?);
            if roots.last() != Some(&root) {
                roots.push(root);
                others.push((stored.id, stored.data_type.clone()));
            }
        }
        wanted.retain(|bytes| !bytes.is_empty());
        let (file, name) = (self.fetch(context, &footer, wanted)?, self.reference.name.clone());
        let mut rest = None;
        if !others.is_empty() {
            let metadata = footer.for_parquet_crate(as_views)?;
            let (groups, selection) = footer.select(&rows);
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
                .with_projection(ProjectionMask::roots(schema, roots))
                .with_row_groups(groups)
                .with_row_selection(selection)
                .with_row_selection_policy(RowSelectionPolicy::Selectors)
                .with_batch_size(batch_rows.min(rows.iter().map(Range::len).sum()));
            rest = Some(reader.build()?);
        }
        Ok(Box::new(pages::batches(rows, batch_rows).map(move |(rows, count)| {
            let (mut frame, unreadable) = (Frame::new(count), || unreadable(&name));
            for (id, reader) in &mut own {
                frame.set(*id, reader.read(&file, &rows, count).ok_or_else(unreadable)?);
            }
            if let Some(rest) = &mut rest {
                let batch =
                    rest.next().transpose()?.filter(|batch| batch.num_rows() == count).ok_or_else(unreadable)?;
                for ((id, of), array) in others.iter().zip(batch.columns()) {
                    frame.set(*id, if array.data_type().is_string() { array.clone() } else { retype(array, of)? });
                }
            }
            Ok(frame)
        })))
    }
}

impl Drop for DataFile {
    fn drop(&mut self) {
        if let Some(folder) = self.staged_in.as_ref().filter(|_| !self.committed.load(Ordering::Relaxed)) {
            // VACUUM finds the file later if this fails.
            let _ = folder.delete(&self.reference.name);
        }
    }
}

/// Parquet's own intervals stop at milliseconds, so ours are stored as their sixteen bytes.
pub(super) fn in_parquet(data_type: &DataType) -> DataType {
    let field = |field: &Arc<Field>| Arc::new(field.as_ref().clone().with_data_type(in_parquet(field.data_type())));
    match data_type {
        DataType::Interval(_) => DataType::FixedSizeBinary(16),
        DataType::List(item) => DataType::List(field(item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        other => other.clone(),
    }
}

/// Gives the same buffers another type of the same layout.
pub(super) fn retype(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    fn retype_data(data: ArrayData, to: &DataType) -> Result<ArrayData> {
        let child_types: Vec<&DataType> = match to {
            DataType::List(item) => vec![item.data_type()],
            DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
            _ => Vec::new(),
        };
        let children = data.child_data().iter().zip(child_types).map(|(child, to)| retype_data(child.clone(), to));
        let children = children.collect::<Result<_>>()?;
        Ok(data.into_builder().data_type(to.clone()).child_data(children).align_buffers(true).build()?)
    }
    match array.data_type() == to {
        true => Ok(array.clone()),
        false => Ok(make_array(retype_data(array.to_data(), to)?)),
    }
}
