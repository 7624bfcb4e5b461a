//! Sorts any number of rows in bounded memory.
//!
//! Rows are cut into sorted runs, which spill when memory is short. The runs are not merged row by row. Instead the
//! key space is cut into ranges of a bounded size, and each range, a *chunk*, is gathered from all runs and sorted
//! again. Chunks are independent, so they can be worked on in parallel, and read more than once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;

use arrow::array::ArrayRef;

use super::run::{Run, Spill};
use super::slim::Slim;
use super::{Order, group_starts, partition_point, sort_frame};
use crate::store::Context;
use crate::{Column, ColumnId, Error, Frame, Result};

/// With more runs, the blocks at the ends of a chunk's range would outweigh it, so its rows are copied out of them.
const MANY_RUNS: usize = 256;

pub struct Sorter {
    context: Arc<Context>,
    by: Vec<Column>,
    buffer: Vec<Frame>,
    buffered: (usize, usize),
    sorting: Vec<JoinHandle<Result<Run>>>,
    runs: Vec<Run>,
    spill: Spill,
}

impl Sorter {
    /// With no columns to sort `by`, rows keep their order.
    pub(crate) fn new(context: &Arc<Context>, by: Vec<Column>) -> Self {
        let (buffer, sorting, runs, spill) = Default::default();
        Self { context: context.clone(), by, buffer, buffered: (0, 0), sorting, runs, spill }
    }

    pub fn push(&mut self, frame: Frame) -> Result<()> {
        let most_rows = self.context.config.chunk_rows;
        let frame = frame.conform(&self.by)?;
        for start in (0..frame.len()).step_by(most_rows) {
            let piece = frame.slice(start, most_rows.min(frame.len() - start));
            self.buffered = (self.buffered.0 + piece.len(), self.buffered.1 + piece.size());
            self.buffer.push(piece);
            if self.buffered.0 >= most_rows || self.buffered.1 >= self.context.chunk_bytes() {
                self.context.stop().check()?;
                let sort = self.cut_run(false);
                self.wait(self.context.workers() - 1)?;
                let thread = std::thread::Builder::new().spawn(sort);
                self.sorting.push(thread.map_err(|cause| Error::Io(format!("cannot start a thread: {cause}")))?);
            }
        }
        Ok(())
    }

    /// Changes the sort columns or their types, for the rows so far too.
    pub(crate) fn sort_by(&mut self, by: Vec<Column>) -> Result<()> {
        if by.iter().map(|c| (c.id, &c.data_type)).eq(self.by.iter().map(|c| (c.id, &c.data_type))) {
            return Ok(());
        }
        let earlier = std::mem::replace(self, Self::new(&self.context.clone(), by)).finish()?;
        earlier.into_iter().try_for_each(|chunk| self.push(chunk?))
    }

    fn cut_run(&mut self, is_alone: bool) -> impl FnOnce() -> Result<Run> + Send + use<> {
        let (context, by, spill) = (self.context.clone(), ids(&self.by), self.spill.clone());
        let frames = std::mem::take(&mut self.buffer);
        self.buffered = (0, 0);
        move || Run::new(&context, frames, &by, &spill, is_alone)
    }

    fn wait(&mut self, leave_running: usize) -> Result<()> {
        while self.sorting.len() > leave_running {
            self.runs.push(self.sorting.remove(0).join().map_err(|_| Error::Internal("a sort failed".into()))??);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        let is_alone = self.runs.is_empty() && self.sorting.is_empty();
        let last = if self.buffer.is_empty() { None } else { Some(self.cut_run(is_alone)()?) };
        self.wait(0)?;
        self.runs.extend(last);
        let Self { context, by, runs, .. } = self;
        let by = ids(&by);
        let splitters = if by.is_empty() || runs.len() < 2 { None } else { Some(splitters(&context, &runs, &by)?) };
        Ok(Sorted { context, by, runs, splitters })
    }
}

fn ids(columns: &[Column]) -> Vec<ColumnId> {
    columns.iter().map(|column| column.id).collect()
}

/// Distinct keys that cut the runs into ranges of about one chunk each.
fn splitters(context: &Context, runs: &[Run], by: &[ColumnId]) -> Result<Frame> {
    let fences = sort_frame(Frame::concat(&runs.iter().map(|run| run.fences.clone()).collect::<Vec<_>>())?, by)?;
    let (rows, bytes) = runs.iter().fold((0, 0), |(rows, bytes), run| (rows + run.rows, bytes + run.bytes));
    let chunks = rows.div_ceil(context.config.chunk_rows).max(bytes.div_ceil(context.chunk_bytes()));
    let picked = fences.take((1..chunks).map(|chunk| (chunk * fences.len() / chunks) as u32).collect())?;
    let mut distinct = group_starts(&picked.arrays(by)?, picked.len())?;
    distinct.pop();
    picked.take(distinct)
}

/// Sorted rows, in chunks. Equal keys share a chunk, and keep the order in which they were pushed.
pub struct Sorted {
    context: Arc<Context>,
    by: Vec<ColumnId>,
    runs: Vec<Run>,
    /// `None` if each run is a chunk.
    splitters: Option<Frame>,
}

impl Sorted {
    pub fn rows(&self) -> usize {
        self.runs.iter().map(|run| run.rows).sum()
    }

    pub(crate) fn chunks(&self) -> usize {
        self.splitters.as_ref().map_or(self.runs.len(), |splitters| splitters.len() + 1)
    }

    pub(crate) fn chunk(&self, index: usize) -> Result<Frame> {
        self.context.stop().check()?;
        let Some(splitters) = &self.splitters else {
            return self.runs[index].read_all();
        };
        let bounds = splitters.arrays(&self.by)?;
        // The rows of `frame` below the chunk, and those below the next chunk.
        let below = |frame: &Frame| -> Result<(usize, usize)> {
            let keys: Vec<ArrayRef> = frame.arrays(&self.by)?;
            let order = Order::new(&keys, &bounds)?;
            let count = |splitter| partition_point(0..frame.len(), |row| order.cmp(row, splitter).is_lt());
            Ok((
                index.checked_sub(1).map_or(0, count),
                if index < splitters.len() { count(index) } else { frame.len() },
            ))
        };
        let mut pieces = Vec::new();
        for run in &self.runs {
            let (first, end) = below(&run.fences)?;
            let blocks = run.read(first.saturating_sub(1)..end)?;
            let count = blocks.len();
            for (at, block) in blocks.into_iter().enumerate() {
                if at != 0 && at + 1 != count {
                    pieces.push(block);
                    continue;
                }
                let keys = block.with_frame(block.frame.clone().retain(|id, _| self.by.contains(&id)));
                let (start, end) = below(&Slim::widen(&[keys])?)?;
                let piece = match self.runs.len() > MANY_RUNS {
                    true => block.frame.take((start as u32..end as u32).collect())?,
                    false => block.frame.slice(start, end - start),
                };
                pieces.extend((start < end).then(|| block.with_frame(piece)));
            }
        }
        if pieces.is_empty() {
            return Ok(Frame::default());
        }
        // Offsets are a fraction of the values' size, so the sort's random reads mostly stay in the processor's cache.
        let Slim { frame, bases } = Slim::concat(&pieces)?;
        drop(pieces);
        Slim::widen(&[Slim { frame: sort_frame(frame, &self.by)?, bases }])
    }

    /// Calls `work` on each chunk that has rows, several at a time, and returns the results in chunk order.
    pub(crate) fn map<T: Send>(&self, work: impl Fn(usize, Frame) -> Result<T> + Sync) -> Result<Vec<T>> {
        let next = AtomicUsize::new(0);
        let stop = self.context.stop();
        let worker = || -> Result<Vec<(usize, T)>> {
            let mut done = Vec::new();
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                if index >= self.chunks() {
                    return Ok(done);
                }
                let chunk = stop.check().and_then(|()| self.chunk(index));
                let result = chunk.and_then(|c| (!c.is_empty()).then(|| work(index, c)).transpose());
                let result = result.inspect_err(|_| next.store(self.chunks(), Ordering::Relaxed))?;
                done.extend(result.map(|result| (index, result)));
            }
        };
        // Plain threads, because a pool's thread that waits for nested work would start another chunk meanwhile.
        let mut done = std::thread::scope(|scope| {
            let others: Vec<_> = (1..self.context.workers().min(self.chunks())).map(|_| scope.spawn(worker)).collect();
            let mut done = worker();
            for other in others {
                let theirs = other.join().unwrap_or_else(|_| Err(Error::Internal("a worker failed".into())));
                done = done.and_then(|mut done| theirs.map(|theirs| done.extend(theirs)).map(|()| done));
            }
            done
        })?;
        done.sort_by_key(|(index, _)| *index);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<Frame>> + '_ {
        (0..self.chunks()).map(|index| self.chunk(index)).filter(has_rows)
    }
}

fn has_rows(chunk: &Result<Frame>) -> bool {
    !chunk.as_ref().is_ok_and(Frame::is_empty)
}

impl IntoIterator for Sorted {
    type Item = Result<Frame>;
    type IntoIter = crate::FrameIter;

    fn into_iter(self) -> Self::IntoIter {
        Box::new((0..self.chunks()).map(move |index| self.chunk(index)).filter(has_rows))
    }
}
