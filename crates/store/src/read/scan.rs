//! Scans. A row is there unless it is masked, so a scan never merges or sorts.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use roaring::RoaringBitmap;

use super::arrival;
use super::{Address, FrameIter, Table};
use crate::parts::Part;
use crate::record::Kind;
use crate::segment::Class;
use crate::system::{self, *};
use crate::{Column, Error, Frame, Result, ZoneStats};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: u64 = 4 << 20;
const PAGES_PER_TASK: usize = 64;

/// Says for each zone whether it can hold a wanted row, or `None` if it cannot tell.
pub type Pruner<'a> = &'a dyn Fn(&ZoneStats) -> Option<Vec<bool>>;

/// A piece of a read, which does no work until it is opened.
#[derive(Clone)]
pub struct Task {
    /// About how many rows it has to go through.
    pub rows: usize,
    open: Arc<dyn Fn() -> Result<FrameIter> + Send + Sync>,
    piece: Option<Arc<Piece>>,
}

/// Some rows of one segment.
pub(super) struct Piece {
    pub table: Table,
    pub index: usize,
    pub part: Part,
    pub ranges: Vec<Range<u32>>,
}

impl Task {
    pub fn new(rows: usize, open: impl Fn() -> Result<FrameIter> + Send + Sync + 'static) -> Self {
        Self { rows, open: Arc::new(open), piece: None }
    }

    pub fn is_scan(&self) -> bool {
        self.piece.is_some()
    }

    pub(super) fn piece(&self) -> Option<&Piece> {
        self.piece.as_deref()
    }

    pub(super) fn of_piece(piece: Piece, columns: Arc<[Column]>) -> Self {
        let rows = piece.ranges.iter().map(ExactSizeIterator::len).sum();
        let piece = Arc::new(piece);
        let own = piece.clone();
        let open = move || own.table.scan_part(own.index, &own.part, &columns, &own.ranges);
        Self { piece: Some(piece), ..Self::new(rows, open) }
    }

    /// Up to `rows` neighbouring rows from its `start`th on, masked ones too. `None` unless it is a plain scan.
    pub fn excerpt(&self, start: usize, rows: usize, columns: &[Column]) -> Result<Option<Frame>> {
        let Some(piece) = &self.piece else { return Ok(None) };
        let mut ahead = start as u32;
        for range in &piece.ranges {
            let first = range.start + ahead;
            if first < range.end {
                let wanted = first..range.end.min(first + rows as u32);
                return piece.part.segment.read(&piece.table.context, columns, &[wanted]).map(Some);
            }
            ahead -= range.len() as u32;
        }
        Ok(None)
    }

    /// A task that reads `columns` of only those rows which `test` picks, given their `tested` columns. `None` if that
    /// is more than one row in `rarity`, or if this is no plain scan.
    pub fn picking<E: From<Error>>(
        &self,
        columns: &[Column],
        tested: &[Column],
        rarity: usize,
        test: impl Fn(&Frame) -> Result<BooleanBuffer, E>,
    ) -> Result<Option<Self>, E> {
        let Some(Piece { table, index, part, ranges }) = self.piece() else { return Ok(None) };
        let mut rows = ranges.iter().cloned().flatten();
        let mut picked: Vec<Range<u32>> = Vec::new();
        let mut count = 0;
        for frame in part.segment.batches(&table.context, tested, ranges, BATCH_ROWS)? {
            let picks = test(&frame?)?;
            count += picks.count_set_bits();
            if count * rarity > self.rows {
                return Ok(None);
            }
            let mut passed = 0;
            for place in picks.set_indices() {
                let Some(row) = rows.nth(place - passed) else { break };
                passed = place + 1;
                match picked.last_mut() {
                    Some(last) if last.end == row => last.end += 1,
                    _ => picked.push(row..row + 1),
                }
            }
            if passed < picks.len() {
                rows.nth(picks.len() - passed - 1);
            }
        }
        table.count_read(self.rows - count);
        let piece = Piece { table: table.clone(), index: *index, part: part.clone(), ranges: picked };
        Ok(Some(Self::of_piece(piece, columns.into())))
    }

    /// A task that makes one frame.
    pub fn once(rows: usize, read: impl Fn() -> Result<Frame> + Send + Sync + 'static) -> Self {
        Self::new(rows, move || Ok(Box::new(std::iter::once(read()))))
    }

    /// The frames of `tasks`, one task after the other, without the empty ones.
    pub fn run(tasks: Vec<Task>) -> FrameIter {
        let frames =
            tasks.into_iter().flat_map(|task| (task.open)().unwrap_or_else(|e| Box::new(std::iter::once(Err(e)))));
        Box::new(frames.filter(|frame| !frame.as_ref().is_ok_and(Frame::is_empty)))
    }
}

impl Table {
    /// Tasks that together yield every row, apart from those in zones that `prune` rules out.
    pub fn scan(&self, columns: &[Column], prune: Option<Pruner>) -> Result<Vec<Task>> {
        let task_rows = (self.context.config.page_rows * PAGES_PER_TASK) as u32;
        let mut tasks = Vec::new();
        let mut parts = self.parts_left_by(prune, |outline| self.has_rows_in(outline))?;
        if self.object.parts.listed.is_some() {
            parts.sort_by_key(|(_, part)| part.seniority());
        }
        let columns: Arc<[Column]> = columns.into();
        for (index, part) in parts {
            if part.unmasked() == 0 && part.masks.last_version() <= self.version {
                continue;
            }
            let ranges = self.pruned(&part, prune)?;
            for start in (0..part.segment.meta.rows).step_by(task_rows as usize) {
                let clipped = ranges.iter().map(|range| range.start.max(start)..range.end.min(start + task_rows));
                let clipped: Vec<_> = clipped.filter(|range| !range.is_empty()).collect();
                if !clipped.is_empty() {
                    let piece = Piece { table: self.clone(), index, part: Part::clone(&part), ranges: clipped };
                    tasks.push(Task::of_piece(piece, columns.clone()));
                }
            }
        }
        Ok(tasks)
    }

    pub(super) fn pruned(&self, part: &Part, prune: Option<Pruner>) -> Result<Vec<Range<u32>>> {
        let (segment, context) = (&part.segment, &self.context);
        let (Some(prune), Some(file)) = (prune, segment.file()) else { return Ok(segment.all_rows()) };
        if segment.summary(context)?.and_then(prune).is_some_and(|kept| !kept.contains(&true)) {
            return Ok(Vec::new());
        }
        let zones = file.zones(context)?;
        Ok(match prune(&zones) {
            Some(kept) => zones.ranges((0..kept.len()).filter(|&zone| kept[zone])),
            None => segment.all_rows(),
        })
    }

    fn scan_part(&self, index: usize, part: &Part, columns: &[Column], ranges: &[Range<u32>]) -> Result<FrameIter> {
        let absent = self.absent(part, ranges, Class::Rows)?;
        let total: usize = ranges.iter().map(ExactSizeIterator::len).sum();
        let mut present = BooleanBufferBuilder::new(total);
        for range in ranges {
            let offset = present.len();
            present.append_n(range.len(), true);
            absent.range(range.clone()).for_each(|row| present.set_bit(offset + (row - range.start) as usize, false));
        }
        let present = present.finish();
        let count = present.count_set_bits();
        self.count_read(count);
        if count == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        let wants_address = columns.iter().any(|column| column.id == ADDRESS);
        let mut addresses = Vec::from(ranges).into_iter().flatten().map(move |row| Address::new(index, row).0);
        let (mut offset, arriving) = (0, arrival::is_wanted(columns).then(|| self.clone()));
        let row_bytes = (part.segment.meta.bytes / u64::from(part.segment.meta.rows.max(1))).max(1);
        let batch_rows = ((BATCH_BYTES / row_bytes) as usize).clamp(1, BATCH_ROWS);
        let frames = part.segment.batches(&self.context, &arrival::stored_columns(columns), ranges, batch_rows)?;
        Ok(Box::new(frames.map(move |frame| {
            let mut frame = match &arriving {
                Some(table) => table.with_arrival(frame?)?,
                None => frame?,
            };
            if wants_address {
                frame.set_ints(ADDRESS, addresses.by_ref().take(frame.len()).collect::<Vec<_>>());
            }
            offset += frame.len();
            match count == total {
                true => Ok(frame),
                false => frame.filter(&BooleanArray::new(present.slice(offset - frame.len(), frame.len()), None)),
            }
        })))
    }

    /// At least those rows of `ranges` that were not current records of `class` at this version.
    pub(crate) fn absent(&self, part: &Part, ranges: &[Range<u32>], class: Class) -> Result<Arc<RoaringBitmap>> {
        let meta = &part.segment.meta;
        let mut absent = part.masks.at(&self.context, self.version)?;
        if meta.class == Class::History || meta.versions.1 > self.version {
            let frame = part.segment.read(&self.context, &system::columns(&[VERSION, END_VERSION, KIND]), ranges)?;
            let (versions, ends, kinds) = (frame.ints(VERSION)?, frame.optional_ints(END_VERSION), frame.codes(KIND));
            let is_absent = |at: usize| {
                versions[at] > self.version
                    || ends(at).is_some_and(|end| end <= self.version)
                    || Kind(kinds(at)).is_tombstone() != (class == Class::Tombstones)
            };
            let rows = ranges.iter().cloned().flatten().enumerate();
            Arc::make_mut(&mut absent).extend(rows.filter(|(at, _)| is_absent(*at)).map(|(_, row)| row));
        }
        Ok(absent)
    }
}
