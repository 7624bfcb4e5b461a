//! Reads an object from start to end, a few ranges ahead of the reader.

use std::collections::VecDeque;
use std::io::{Read, Result};

use bytes::{Buf, Bytes};

use super::Entry;
use super::object::Object;

/// The first range is short, since many readers want only to know what kind of file it is.
const FIRST_BYTES: u64 = 256 << 10;
const RANGE_BYTES: u64 = 8 << 20;
const RANGES_AHEAD: usize = 4;

pub struct Download {
    object: Object,
    entry: Entry,
    asked_up_to: u64,
    ahead: VecDeque<Box<dyn FnOnce() -> Result<Bytes> + Send>>,
    current: Bytes,
    /// After a failure, going on with the next range would skip one.
    has_failed: bool,
}

impl Download {
    pub fn start(object: Object) -> Result<Self> {
        Ok(Self {
            entry: object.head()?,
            object,
            asked_up_to: 0,
            ahead: VecDeque::new(),
            current: Bytes::new(),
            has_failed: false,
        })
    }

    fn ask_ahead(&mut self) {
        let (length, most) = if self.asked_up_to == 0 { (FIRST_BYTES, 1) } else { (RANGE_BYTES, RANGES_AHEAD) };
        while self.ahead.len() < most && self.asked_up_to < self.entry.size {
            let range = self.asked_up_to..self.entry.size.min(self.asked_up_to + length);
            self.asked_up_to = range.end;
            self.ahead.push_back(Box::new(self.object.start_range(range, self.entry.tag.clone())));
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if self.has_failed {
            return Err(std::io::Error::other("an earlier read of the object failed"));
        }
        if self.current.is_empty() {
            self.ask_ahead();
            self.current = self
                .ahead
                .pop_front()
                .map_or(Ok(Bytes::new()), |range| range())
                .inspect_err(|_| self.has_failed = true)?;
        }
        (&mut self.current).reader().read(buffer)
    }
}
