//! One sorted run, in memory or in a temporary file.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::folder::read_range;
use crate::{ColumnId, Error, Frame, Result};

/// A spilled block is read whole, so this bounds what is read in vain at each end of a key range.
const BLOCK_BYTES: usize = 256 << 10;

pub(super) struct Run {
    /// The first key of each block.
    pub fences: Frame,
    pub block_rows: usize,
    pub rows: usize,
    pub bytes: usize,
    storage: Storage,
}

enum Storage {
    Memory(Frame),
    Spilled(Arc<Mutex<File>>, Vec<Range<u64>>),
}

impl Run {
    pub fn new(frame: Frame, by: &[ColumnId], most_block_rows: usize, spill: Option<Arc<Mutex<File>>>) -> Result<Self> {
        let (rows, bytes) = (frame.len(), frame.size());
        let block_rows = (BLOCK_BYTES * rows / bytes.max(1)).clamp(1, most_block_rows);
        let starts = (0..rows).step_by(block_rows);
        let keys = frame.clone().retain(|id, _| by.contains(&id));
        let fences = keys.take(starts.clone().map(|row| row as u32).collect())?;
        let storage = match spill {
            None => Storage::Memory(frame),
            Some(file) => {
                let block = |start: usize| append(&file, &frame.slice(start, block_rows.min(rows - start)).encode()?);
                let blocks = starts.map(block).collect::<Result<_>>()?;
                Storage::Spilled(file, blocks)
            }
        };
        Ok(Self { fences, block_rows, rows, bytes, storage })
    }

    pub fn read(&self, blocks: Range<usize>) -> Result<Vec<Frame>> {
        match &self.storage {
            Storage::Memory(frame) => {
                let [start, end] = [blocks.start, blocks.end].map(|block| (block * self.block_rows).min(self.rows));
                Ok(vec![frame.slice(start, end - start)])
            }
            Storage::Spilled(file, ranges) => {
                let block = |range: &Range<u64>| {
                    let bytes = read_range(&mut file.lock(), range.clone()).map_err(|cause| failed("read", cause))?;
                    Frame::decode(bytes)
                };
                ranges[blocks].iter().map(block).collect()
            }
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
