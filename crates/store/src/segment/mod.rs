//! A segment: sorted records that never change, in a Parquet file or, when they are few, in the catalog.

mod bloom;
mod decoded;
mod encode;
mod fetched;
mod file;
mod footer;
mod memo;
mod pages;
mod stacked;
mod zones;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, Int64Array, UInt8Array};
use serde::{Deserialize, Serialize};

pub(crate) use self::file::{DataFile, FileRef};
pub(crate) use self::memo::{FileId, Item, Memo};
pub(crate) use self::zones::Stat;
pub use self::zones::ZoneStats;
use crate::folder::Folder;
use crate::frame::cast;
use crate::record::Kind;
use crate::sort::sort_rows;
use crate::store::{Context, get_or_try_init};
use crate::system::*;
use crate::{Column, ColumnId, Frame, FrameIter, Result, TableDef, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Class {
    /// Rows of the table, unless masked. A scan of the present reads only these.
    Rows,
    /// The keys and positions of deletes.
    Tombstones,
    /// Records that have ended, each with its end beside it. They are never masked.
    History,
}

impl Class {
    pub const ALL: [Self; 3] = [Self::Rows, Self::Tombstones, Self::History];
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Meta {
    pub class: Class,
    pub rows: u32,
    /// The size of the rows in memory.
    pub bytes: u64,
    /// Segments of one run were written together, and no key is in two of them unless the table is a bag.
    pub run: i64,
    pub sorted_by: Vec<ColumnId>,
    /// The lowest and highest version of its records.
    pub versions: (Version, Version),
    /// For history, the lowest and highest version at which its records ended.
    pub ends: (Version, Version),
    /// Set if all records are of one commit, `versions.0`. A file is written before its version is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub committed_at: Option<i64>,
    /// Set in a clone, whose records count as inserted by the clone's commit, from this ordinal on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloned_from_ordinal: Option<i64>,
    /// Whether any record is the insert of a key change that inherits values.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moves: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FileRef>,
    /// For a file that is not sorted by key: its keys in order, each with its row's number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<FileRef>,
}

impl Meta {
    /// Makes every record one of the commit `version`.
    pub fn stamp(&mut self, version: Version, committed_at: i64) {
        (self.versions, self.ends, self.committed_at) = ((version, version), (version, version), Some(committed_at));
    }

    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.file.iter().chain(&self.index)
    }
}

#[derive(Debug)]
pub(crate) struct Segment {
    /// `None` until it is committed.
    pub id: Option<i64>,
    pub meta: Meta,
    pub body: Arc<Body>,
}

/// What clones of a segment share.
#[derive(Debug, Default)]
pub(crate) struct Body {
    pub blob: Option<i64>,
    inline: OnceLock<Frame>,
    /// The blob with a whole file's statistics as one zone, by which it can be passed over without being opened.
    pub summary: Option<i64>,
    /// For a file in a manifest, which has no such blob: the manifest's statistics, and the file's zone in them.
    listed: Option<(Arc<ZoneStats>, usize)>,
    decoded_summary: OnceLock<ZoneStats>,
    file: Option<DataFile>,
    index: Option<DataFile>,
}

/// A segment as `system.files` shows it.
pub struct SegmentInfo {
    pub class: &'static str,
    /// `None` for rows kept in the catalog.
    pub file: Option<String>,
    pub rows: u64,
    pub masked: u64,
    pub bytes: u64,
    pub versions: (Version, Version),
}

impl Segment {
    pub fn stored(id: i64, meta: Meta, blob: Option<i64>, summary: Option<i64>) -> Self {
        let (file, index) = (meta.file.clone().map(DataFile::new), meta.index.clone().map(DataFile::new));
        let body = Body { blob, summary, file, index, ..Body::default() };
        Self { id: Some(id), meta, body: Arc::new(body) }
    }

    pub fn listed(id: i64, meta: Meta, statistics: Arc<ZoneStats>, zone: usize) -> Self {
        let (file, index) = (meta.file.clone().map(DataFile::new), meta.index.clone().map(DataFile::new));
        let body = Body { listed: Some((statistics, zone)), file, index, ..Body::default() };
        Self { id: Some(id), meta, body: Arc::new(body) }
    }

    /// This segment once it is in the catalog. It keeps what it has in memory, so that nothing is read back.
    pub fn saved(&self, id: i64, meta: Meta, blob: Option<i64>, summary: Option<i64>) -> Self {
        if self.body.blob.or(self.body.summary).is_some() {
            return Self { id: Some(id), meta, body: self.body.clone() };
        }
        let saved = Self::stored(id, meta, blob, summary);
        if let Some(frame) = self.body.inline.get().filter(|frame| frame.is_compact()) {
            saved.body.inline.get_or_init(|| frame.clone());
        }
        saved
    }

    /// `bytes` are its rows, or its file's summary. With `staged_in`, its files are deleted unless they are committed.
    pub fn received(meta: Meta, bytes: bytes::Bytes, staged_in: Option<&Arc<Folder>>) -> Result<Self> {
        let open = |file: FileRef| match staged_in {
            Some(folder) => DataFile::staged(file, folder.clone()),
            None => DataFile::new(file),
        };
        let mut body =
            Body { file: meta.file.clone().map(open), index: meta.index.clone().map(open), ..Body::default() };
        match body.file {
            Some(_) => body.decoded_summary = ZoneStats::decode(bytes, meta.rows, u32::MAX)?.into(),
            None => body.inline = Frame::decode(bytes)?.into(),
        }
        Ok(Self { id: None, meta, body: Arc::new(body) })
    }

    /// Stores `frame`, which is sorted by the table's key.
    pub fn write(context: &Arc<Context>, table: &TableDef, class: Class, run: i64, frame: Frame) -> Result<Self> {
        let kinds = frame.codes(KIND);
        let moves = frame.get(KIND).is_some() && (0..frame.len()).any(|row| Kind(kinds(row)).has(Kind::MOVED));
        drop(kinds);
        let mut frame = frame.retain(|id, array| id < FIRST || (id <= ROW && array.null_count() < array.len()));
        let span = |id| {
            let values = frame.ints(id).unwrap_or_default().iter().copied();
            (values.clone().min().unwrap_or(0), values.max().unwrap_or(0))
        };
        let mut meta = Meta {
            class,
            rows: frame.len() as u32,
            bytes: frame.size() as u64,
            run,
            sorted_by: table.key.clone(),
            versions: span(VERSION),
            ends: span(END_VERSION),
            committed_at: None,
            cloned_from_ordinal: None,
            moves,
            file: None,
            index: None,
        };
        if meta.bytes <= context.config.inline_bytes as u64 {
            return Ok(Self { id: None, meta, body: Arc::new(Body { inline: frame.into(), ..Body::default() }) });
        }
        let mut index = None;
        let clustered = class == Class::Rows && !table.cluster.is_empty();
        if let Some(order) = if clustered { sort_rows(&frame.arrays(&table.cluster)?)? } else { None } {
            let mut places = vec![0; order.len()];
            order.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
            let keys =
                frame.clone().retain(|id, _| table.key.contains(&id)).with(ROW, Arc::new(Int64Array::from(places)));
            index = Some(encode::write(context, table, &keys, &table.key)?.0);
            meta.sorted_by.clone_from(&table.cluster);
            frame = frame.take(order)?;
        }
        let (file, summary) = encode::write(context, table, &frame, &meta.sorted_by)?;
        (meta.file, meta.index) = (Some(file.reference.clone()), index.as_ref().map(|index| index.reference.clone()));
        let body = Body { decoded_summary: summary.into(), file: Some(file), index, ..Body::default() };
        Ok(Self { id: None, meta, body: Arc::new(body) })
    }

    pub fn file(&self) -> Option<&DataFile> {
        self.body.file.as_ref()
    }

    pub fn index(&self) -> Option<&DataFile> {
        self.body.index.as_ref()
    }

    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.file().into_iter().chain(self.index())
    }

    /// `None` unless the segment is a file.
    pub fn summary(&self, context: &Context) -> Result<Option<&ZoneStats>> {
        let decode = || match &self.body.listed {
            Some((statistics, zone)) => Ok(statistics.unstack(*zone, self.meta.rows, &self.meta.sorted_by)),
            None => ZoneStats::decode(context.blob(self.body.summary)?.into(), self.meta.rows, u32::MAX),
        };
        self.file().map(|_| get_or_try_init(&self.body.decoded_summary, decode)).transpose()
    }

    /// A file with statistics that say nothing, which is enough to read given rows of it. `None` unless it is a file.
    pub fn without_summary(&self) -> Option<Self> {
        let meta = Meta { index: None, ..self.meta.clone() };
        let decoded_summary = ZoneStats::of_file(Frame::new(1), meta.rows).into();
        let body = Body { file: Some(DataFile::new(meta.file.clone()?)), decoded_summary, ..Body::default() };
        Some(Self { id: self.id, meta, body: Arc::new(body) })
    }

    /// Whether `summary` would have to ask the catalog.
    pub fn lacks_summary(&self) -> bool {
        self.body.summary.is_some() && self.body.decoded_summary.get().is_none()
    }

    /// `bytes` are those of its summary's blob.
    pub fn take_summary(&self, bytes: Vec<u8>) -> Result<()> {
        let decode = || ZoneStats::decode(bytes.into(), self.meta.rows, u32::MAX);
        get_or_try_init(&self.body.decoded_summary, decode).map(drop)
    }

    /// The records of a segment that is kept in the catalog.
    pub fn inline(&self, context: &Context) -> Result<&Frame> {
        get_or_try_init(&self.body.inline, || Frame::decode(context.blob(self.body.blob)?.into()))
    }

    pub fn all_rows(&self) -> Vec<Range<u32>> {
        std::iter::once(0..self.meta.rows).collect()
    }

    /// Reads the rows of `ranges` in frames of up to `batch_rows`. A system column that is all NULL is left out.
    pub fn batches(
        self: &Arc<Self>,
        context: &Context,
        columns: &[Column],
        ranges: &[Range<u32>],
        batch_rows: usize,
    ) -> Result<FrameIter> {
        let frames: FrameIter = match self.file() {
            Some(file) => {
                let stored: Vec<Column> = columns.iter().filter(|column| !self.overrides(column.id)).cloned().collect();
                file.read(context, &stored, ranges, batch_rows)?
            }
            None => {
                let frame = self.inline_columns(context, columns)?;
                Box::new(std::iter::once(match ranges {
                    [only] => Ok(frame.slice(only.start as usize, only.len())),
                    _ => frame.take(ranges.iter().cloned().flatten().collect()),
                }))
            }
        };
        let (segment, columns) = (self.clone(), columns.to_vec());
        let mut rows = Vec::from(ranges).into_iter().flatten();
        Ok(Box::new(frames.map(move |frame| segment.complete(frame?, &columns, &mut rows))))
    }

    pub fn read(self: &Arc<Self>, context: &Context, columns: &[Column], ranges: &[Range<u32>]) -> Result<Frame> {
        if self.file().is_none() && matches!(ranges, [only] if *only == (0..self.meta.rows)) {
            return self.complete(self.inline_columns(context, columns)?, columns, &mut (0..self.meta.rows));
        }
        let frames = self.batches(context, columns, ranges, usize::MAX)?.collect::<Result<Vec<_>>>()?;
        match frames.is_empty() {
            true => self.complete(Frame::default(), columns, &mut std::iter::empty()),
            false => Frame::concat(&frames),
        }
    }

    /// Reads `rows`, which ascend and may repeat.
    pub fn take(&self, context: &Context, columns: &[Column], rows: &[u32]) -> Result<Frame> {
        let frame = match self.file() {
            Some(file) => {
                let known = self.take_through_pages(context, columns, rows)?;
                let is_left = |column: &&Column| known.get(column.id).is_none() && !self.overrides(column.id);
                let rest: Vec<Column> = columns.iter().filter(is_left).cloned().collect();
                file.take(context, &rest, rows)?.with_others_of(&known)
            }
            None => {
                let frame = self.inline_columns(context, columns)?;
                if rows.iter().copied().eq(0..self.meta.rows) { frame } else { frame.take(rows.to_vec())? }
            }
        };
        self.complete(frame, columns, &mut rows.iter().copied())
    }

    /// All the rows of a segment that is kept in the catalog, in one of the table's own columns.
    pub fn inline_values(&self, context: &Context, column: &Column) -> Result<ArrayRef> {
        let frame = self.inline(context)?;
        frame.get(column.id).map_or_else(|| column.absent(frame.len()), |values| cast(values, &column.data_type))
    }

    fn inline_columns(&self, context: &Context, columns: &[Column]) -> Result<Frame> {
        let stored = self.inline(context)?;
        let mut frame = Frame::new(stored.len());
        for column in columns.iter().filter(|column| !self.overrides(column.id)) {
            stored.get(column.id).into_iter().for_each(|values| frame.set(column.id, values.clone()));
        }
        Ok(frame)
    }

    /// Whether the catalog's entry decides this column, whatever the file holds.
    fn overrides(&self, id: ColumnId) -> bool {
        match id {
            VERSION | COMMITTED_AT | END_VERSION if self.meta.committed_at.is_some() => true,
            ORDINAL | CHANGED_VERSION | CHANGED_AT => self.meta.cloned_from_ordinal.is_some(),
            END_VERSION | END_ORDINAL | END_REASON => self.meta.class != Class::History,
            _ => false,
        }
    }

    pub fn complete(&self, mut frame: Frame, columns: &[Column], rows: &mut dyn Iterator<Item = u32>) -> Result<Frame> {
        let (meta, len) = (&self.meta, frame.len());
        for column in columns {
            match (column.id, frame.get(column.id), meta.committed_at, meta.cloned_from_ordinal) {
                (VERSION, None, ..) => frame.set_ints(VERSION, vec![meta.versions.0; len]),
                (COMMITTED_AT, None, time, _) => frame.set_ints(COMMITTED_AT, vec![time.unwrap_or(0); len]),
                (END_VERSION, None, ..) if meta.class == Class::History => {
                    frame.set_ints(END_VERSION, vec![meta.ends.0; len])
                }
                (ORDINAL, None, _, first) => {
                    let ordinals = rows.take(len).map(|row| first.unwrap_or(0) + i64::from(row));
                    frame.set_ints(ORDINAL, ordinals.collect::<Vec<_>>());
                }
                (KIND, Some(_), _, Some(_)) if meta.class == Class::Rows => {
                    let kinds = (0..len).map(frame.codes(KIND)).map(|kind| kind & Kind::EDIT);
                    let kinds = UInt8Array::from_iter_values(kinds);
                    frame.set(KIND, Arc::new(kinds));
                }
                (id, Some(array), ..) => frame.set(id, cast(array, &column.data_type)?),
                (_, None, ..) if column.is_system() => {}
                (id, None, ..) => frame.set(id, column.absent(len)?),
            }
        }
        Ok(frame)
    }
}
/// The ranges to read for the ascending `wanted` ones, and where each of those starts among the rows read.
pub(crate) fn covering(wanted: impl ExactSizeIterator<Item = Range<u32>>) -> (Vec<Range<u32>>, Vec<u32>) {
    // Decoding a few rows in between costs less than skipping them.
    const GAP: u32 = 24;
    let (mut ranges, mut starts, mut read) = (Vec::<Range<u32>>::new(), Vec::with_capacity(wanted.len()), 0);
    for rows in wanted {
        match ranges.last_mut() {
            Some(last) if rows.start < last.end + GAP => read += rows.end - std::mem::replace(&mut last.end, rows.end),
            _ => {
                read += rows.end - rows.start;
                ranges.push(rows.clone());
            }
        }
        starts.push(read - (rows.end - rows.start));
    }
    (ranges, starts)
}
