//! One sorted run, in memory or in a temporary file.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use evenkeel_io::files::read_range;
use parking_lot::Mutex;

use super::slim::Slim;
use super::sort_frame;
use crate::store::{Context, get_or_try_init};
use crate::{ColumnId, Error, Frame, Result};

/// A spilled block is read whole, so this bounds what is read in vain at each end of a key range.
const BLOCK_BYTES: usize = 128 << 10;

/// The file that the runs of one sort spill to, made when the first of them needs it.
pub(super) type Spill = Arc<OnceLock<Mutex<File>>>;

pub(super) struct Run {
    /// The first key of each block.
    pub fences: Frame,
    pub block_rows: usize,
    pub rows: usize,
    /// The size of the rows as they were given.
    pub bytes: usize,
    /// All rows, or none if they were spilled.
    held: Slim,
    storage: Storage,
}

enum Storage {
    Memory { _reservation: Reservation },
    Spilled(Spill, Vec<Range<u64>>),
}

impl Run {
    /// Slimming pays only when there are other runs to hold beside this one.
    pub fn new(
        context: &Arc<Context>,
        frames: Vec<Frame>,
        by: &[ColumnId],
        spill: &Spill,
        is_alone: bool,
    ) -> Result<Self> {
        let bytes: usize = frames.iter().map(Frame::size).sum();
        let unsorted = if is_alone { Slim::plain(&frames)? } else { Slim::new(&frames)? };
        drop(frames);
        let mut held = Slim { frame: sort_frame(unsorted.frame, by)?, bases: unsorted.bases };
        let rows = held.frame.len();
        let block_rows = (BLOCK_BYTES * rows / bytes.max(1)).clamp(1, (context.config.chunk_rows / 16).max(1));
        let starts = (0..rows).step_by(block_rows);
        let keys = held.frame.clone().retain(|id, _| by.contains(&id));
        let fences = Slim::widen(&[held.with_frame(keys.take(starts.clone().map(|row| row as u32).collect())?)])?;

        let mut reservation = Reservation::new(context);
        let storage = if reservation.try_grow(held.frame.size()) || (is_alone && bytes < context.chunk_bytes() / 64) {
            Storage::Memory { _reservation: reservation }
        } else {
            let file = get_or_try_init(spill, || context.folder.scratch().map(Mutex::new))?;
            let frame = std::mem::take(&mut held.frame);
            let block = |start: usize| append(file, &frame.slice(start, block_rows.min(rows - start)).encode()?);
            Storage::Spilled(spill.clone(), starts.map(block).collect::<Result<_>>()?)
        };
        Ok(Self { fences, block_rows, rows, bytes, held, storage })
    }

    /// The rows of `blocks`. The first and the last block each come as a piece of their own.
    pub fn read(&self, blocks: Range<usize>) -> Result<Vec<Slim>> {
        let frames: Vec<Frame> = match &self.storage {
            _ if blocks.is_empty() => Vec::new(),
            Storage::Memory { .. } => {
                let cuts = [blocks.start, blocks.start + 1, (blocks.end - 1).max(blocks.start + 1), blocks.end];
                let cuts = cuts.map(|block| (block * self.block_rows).min(self.rows));
                cuts.windows(2)
                    .filter(|cut| cut[0] < cut[1])
                    .map(|cut| self.held.frame.slice(cut[0], cut[1] - cut[0]))
                    .collect()
            }
            Storage::Spilled(file, ranges) => {
                let file = file.get().ok_or_else(|| Error::Internal("a spilled run has no file".into()))?;
                let block = |range: &Range<u64>| {
                    let bytes = read_range(&mut file.lock(), range.clone()).map_err(|cause| failed("read", cause))?;
                    Frame::decode(bytes)
                };
                ranges[blocks].iter().map(block).collect::<Result<_>>()?
            }
        };
        Ok(frames.into_iter().map(|frame| self.held.with_frame(frame)).collect())
    }

    pub fn read_all(&self) -> Result<Frame> {
        match self.storage {
            Storage::Memory { .. } => Slim::widen(std::slice::from_ref(&self.held)),
            Storage::Spilled(..) => Slim::widen(&self.read(0..self.fences.len())?),
        }
    }
}

fn append(file: &Mutex<File>, bytes: &[u8]) -> Result<Range<u64>> {
    let mut file = file.lock();
    let start = file.seek(SeekFrom::End(0)).map_err(|cause| failed("write", cause))?;
    file.write_all(bytes).map_err(|cause| failed("write", cause))?;
    Ok(start..start + bytes.len() as u64)
}

fn failed(action: &str, cause: std::io::Error) -> Error {
    Error::Io(format!("cannot {action} a temporary file in the database's folder: {cause}"))
}

/// A share of the memory for sorted runs, given back on drop.
struct Reservation {
    context: Arc<Context>,
    bytes: usize,
}

impl Reservation {
    fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), bytes: 0 }
    }

    fn try_grow(&mut self, bytes: usize) -> bool {
        let grow = |used: usize| Some(used + bytes).filter(|&used| used <= self.context.config.memory_limit / 4);
        let grown = self.context.sort_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).is_ok();
        self.bytes += if grown { bytes } else { 0 };
        grown
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.context.sort_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
