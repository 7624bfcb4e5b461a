//! Collects the segments and masks that the chunks of one write produce.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::mask::{End, Mask};
use crate::parcel::{PackedMask, PackedSegment, Parcel};
use crate::parts::Part;
use crate::read::Address;
use crate::record::{Kind, Reason};
use crate::segment::{Class, Segment};
use crate::store::random_id;
use crate::system::*;
use crate::updates::Updates;
use crate::{ColumnId, Frame, LogEntry, Result, Table, Transaction};

/// A table gets files of n chunks once it has n times this many chunks.
const CHUNKS_BEFORE_GROWTH: usize = 1024;
const MOST_CHUNKS_PER_FILE: usize = 8;

pub(crate) struct Output<'a> {
    table: &'a Table,
    run: i64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with the number of its first chunk.
    segments: Vec<(usize, Segment)>,
    /// Of those segments, in memory.
    bytes: u64,
    /// Frames too small for a segment of their own, by chunk.
    waiting: BTreeMap<Class, BTreeMap<usize, Frame>>,
    masks: Vec<(usize, Mask)>,
    totals: LogEntry,
    untimed: bool,
    /// Set if the write is known to do nothing but update these columns.
    updated: Option<BTreeSet<ColumnId>>,
}

/// An output on its way from a worker.
#[derive(Serialize, Deserialize)]
pub(crate) struct Produced {
    segments: Vec<PackedSegment>,
    masks: Vec<(usize, PackedMask)>,
    totals: LogEntry,
    untimed: bool,
}

impl Produced {
    /// For the output of a worker whose table had only these of our segments.
    pub fn of_parts(mut self, parts: &[usize]) -> Self {
        self.masks.iter_mut().for_each(|(part, _)| *part = parts[*part]);
        self
    }
}

impl<'a> Output<'a> {
    pub fn new(table: &'a Table) -> Self {
        Self { table, run: random_id(), state: Mutex::default() }
    }

    /// Adds the records of one chunk, sorted by key. Chunks are numbered in key order.
    pub fn add(&self, chunk: usize, class: Class, frame: Frame) -> Result<()> {
        if frame.is_empty() {
            return Ok(());
        }
        self.count(class, &frame);
        let context = &self.table.context;
        let is_large =
            |rows: usize, bytes: usize| rows >= context.config.chunk_rows / 4 || bytes >= context.chunk_bytes() / 4;
        let (own_rows, own_bytes) = (frame.len(), frame.size());
        let chunks = if is_large(own_rows, own_bytes) { self.chunks_per_file() } else { 1 };
        let frames = if chunks == 1 && is_large(own_rows, own_bytes) {
            BTreeMap::from([(chunk, frame)])
        } else {
            let mut state = self.state.lock();
            let waiting = state.waiting.entry(class).or_default();
            waiting.insert(chunk, frame);
            let rows: usize = waiting.values().map(Frame::len).sum();
            let bytes: usize = waiting.values().map(Frame::size).sum();
            let most_bytes = (chunks * context.chunk_bytes()).min(context.worker_bytes());
            let is_full = match chunks {
                1 => is_large(rows / 3, bytes / 3),
                // Another frame like this one would not fit.
                _ => rows + own_rows > chunks * context.config.chunk_rows || bytes + own_bytes > most_bytes,
            };
            if !is_full {
                return Ok(());
            }
            std::mem::take(waiting)
        };
        self.write(class, frames)
    }

    /// It grows with the table, and with what this write has added to it so far.
    fn chunks_per_file(&self) -> usize {
        let (context, parts) = (&self.table.context, &self.table.object.parts);
        let state = self.state.lock();
        let rows = parts.row_count() + state.totals.added as u64;
        let bytes = parts.root().map_or(0, |root| root.reference.bytes) + state.bytes;
        let chunks = (rows as usize / context.config.chunk_rows).max(bytes as usize / context.chunk_bytes());
        (chunks / CHUNKS_BEFORE_GROWTH).clamp(1, MOST_CHUNKS_PER_FILE)
    }

    fn write(&self, class: Class, frames: BTreeMap<usize, Frame>) -> Result<()> {
        let Some(&first) = frames.keys().next() else { return Ok(()) };
        let frame = Frame::concat(&frames.into_values().collect::<Vec<_>>())?;
        let context = &self.table.context;
        let rows = frame.len().div_ceil(frame.len().div_ceil(context.config.file_rows));
        for start in (0..frame.len()).step_by(rows) {
            let piece =
                if rows == frame.len() { frame.clone() } else { frame.slice(start, rows.min(frame.len() - start)) };
            let segment = Segment::write(context, &self.table.def, class, self.run, piece)?;
            let mut state = self.state.lock();
            state.bytes += segment.meta.bytes;
            state.segments.push((first, segment));
        }
        Ok(())
    }

    fn count(&self, class: Class, frame: &Frame) {
        let (kinds, reasons, times) = (frame.codes(KIND), frame.codes(END_REASON), frame.optional_ints(SOURCE_TIME));
        let rows_if = |id| if frame.get(id).is_some() { 0..frame.len() } else { 0..0 };
        let is_unseen = |kind: Kind| kind.has(Kind::LATE) || !matches!(kind.base(), Kind::INSERT | Kind::UPDATE);
        let unseen = rows_if(KIND).filter(|&row| is_unseen(Kind(kinds(row)))).count();
        let removed = rows_if(END_REASON).filter(|&row| removes_row(Reason(reasons(row)))).count();
        let latest = rows_if(SOURCE_TIME).filter_map(&times).max();
        let mut state = self.state.lock();
        state.totals.added += (frame.len() - unseen) as i64;
        state.totals.removed += removed as i64;
        state.totals.ended += if class == Class::History { frame.len() as i64 } else { 0 };
        state.totals.source_time = state.totals.source_time.max(latest);
        state.untimed |= frame.get(SOURCE_TIME).is_none_or(|times| times.null_count() > 0);
    }

    /// Ends stored records, each with its ordinal and reason.
    pub fn end(&self, mut ends: Vec<(Address, i64, Reason)>) -> Result<()> {
        ends.sort_unstable_by_key(|(address, ..)| *address);
        let version = self.table.provisional.0;
        for ends in ends.chunk_by(|a, b| a.0.part() == b.0.part()) {
            let mask = Mask::new(
                ends.iter().map(|&(at, ordinal, reason)| End { row: at.row(), version, ordinal, reason }).collect(),
            )?;
            let mut state = self.state.lock();
            state.masks.push((ends[0].0.part(), mask));
            state.totals.ended += ends.len() as i64;
            state.totals.removed += ends.iter().filter(|(.., reason)| removes_row(*reason)).count() as i64;
            state.untimed |= ends.iter().any(|(.., reason)| [Reason::REMOVED, Reason::EXPIRED].contains(reason));
        }
        Ok(())
    }

    pub fn only_updates(&self, columns: BTreeSet<ColumnId>) {
        self.state.lock().updated = Some(columns);
    }

    fn flush(self) -> Result<State> {
        let waiting: Vec<_> = std::mem::take(&mut self.state.lock().waiting).into_iter().collect();
        let inline_bytes = self.table.context.config.inline_bytes;
        let files = waiting.iter().filter(|(_, frames)| frames.values().map(Frame::size).sum::<usize>() > inline_bytes);
        match files.count() > 1 {
            true => waiting.into_par_iter().try_for_each(|(class, frames)| self.write(class, frames))?,
            false => waiting.into_iter().try_for_each(|(class, frames)| self.write(class, frames))?,
        }
        let mut state = self.state.into_inner();
        state.segments.sort_by_key(|(chunk, segment)| (*chunk, segment.meta.class));
        Ok(state)
    }

    pub fn into_segments(self) -> Result<Vec<Segment>> {
        Ok(self.flush()?.segments.into_iter().map(|(_, segment)| segment).collect())
    }

    /// The files stay, for the process that adopts them.
    pub(crate) fn hand_over(self, parcel: &mut Parcel) -> Result<Produced> {
        let context = &self.table.context;
        let State { segments, masks, totals, untimed, .. } = self.flush()?;
        let masks =
            masks.iter().map(|(part, mask)| Ok((*part, parcel.pack_mask(context, mask)?))).collect::<Result<_>>()?;
        let packed =
            segments.iter().map(|(_, segment)| parcel.pack_segment(context, segment)).collect::<Result<_>>()?;
        segments.iter().flat_map(|(_, segment)| segment.files()).for_each(|file| file.keep());
        Ok(Produced { segments: packed, masks, totals, untimed })
    }

    pub(crate) fn adopt(&self, parcel: &Parcel, produced: Produced) -> Result<()> {
        let mut state = self.state.lock();
        // A worker that reaches other storage under the same name must not get its files committed.
        if let Some(file) = produced.segments.iter().find_map(PackedSegment::file) {
            self.table.context.folder.check_written(file)?;
        }
        for packed in produced.segments {
            let (mut segment, place) = (parcel.segment(packed, Some(&self.table.context))?, state.segments.len());
            segment.meta.run = self.run;
            state.segments.push((place, segment));
        }
        for (part, mask) in &produced.masks {
            state.masks.push((*part, parcel.mask(mask)?));
        }
        state.totals.count_in(&produced.totals);
        state.untimed |= produced.untimed;
        Ok(())
    }

    /// Makes the output part of `transaction`, whose next write to the table starts at `next_ordinal`.
    pub fn install(self, transaction: &mut Transaction, next_ordinal: i64) -> Result<()> {
        let (id, (version, committed_at)) = (self.table.object.id, self.table.provisional);
        let State { segments, masks, totals, untimed, updated, .. } = self.flush()?;
        if segments.is_empty() && masks.is_empty() {
            return Ok(());
        }
        transaction.untidy.insert(id);
        let (object, edit) = transaction.edit(id)?;
        for (part, mask) in masks {
            object.parts.add_masks(part, [Arc::new(mask)]);
        }
        for (_, mut segment) in segments {
            segment.meta.stamp(version, committed_at);
            object.parts.loose.push(Part::new(segment));
        }
        object.updates = updated.map(|columns| Arc::new(Updates::after(object, &columns, version)));
        object.written = version;
        edit.next_ordinal = next_ordinal;
        edit.untimed |= untimed;
        edit.entry.count_in(&totals);
        Ok(())
    }
}

fn removes_row(reason: Reason) -> bool {
    reason.is_delete() || reason == Reason::UPDATED
}
