//! Reads an object, or a part of one, a few ranges ahead of the reader.

use std::collections::VecDeque;
use std::io::{Read, Result};
use std::ops::Range;
use std::path::Path;

use bytes::{Buf, Bytes};

use super::Entry;
use super::object::Object;

/// The first range of a whole object is short, since many readers want only to know what kind of file it is.
const FIRST_BYTES: u64 = 256 << 10;
const RANGE_BYTES: u64 = 8 << 20;
const RANGES_AHEAD: usize = 4;

/// An object with the content that it had when it was opened. Once that is replaced, a read is an error.
#[derive(Clone)]
pub struct OpenObject {
    object: Object,
    entry: Entry,
}

struct Download {
    source: OpenObject,
    unasked: Range<u64>,
    starts_short: bool,
    ahead: VecDeque<Box<dyn FnOnce() -> Result<Bytes> + Send>>,
    current: Bytes,
    /// After a failure, going on with the next range would skip one.
    has_failed: bool,
}

impl OpenObject {
    /// `None` for a path on a disk.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        Object::at(path)?.map(|object| Ok(Self { entry: object.head()?, object })).transpose()
    }

    pub fn size(&self) -> u64 {
        self.entry.size
    }

    pub fn read(&self, range: Range<u64>) -> impl Read + Send + use<> {
        self.download(range, false)
    }

    pub(super) fn read_all(&self) -> impl Read + Send + use<> {
        self.download(0..self.size(), true)
    }

    fn download(&self, unasked: Range<u64>, starts_short: bool) -> Download {
        let source = self.clone();
        Download { source, unasked, starts_short, ahead: VecDeque::new(), current: Bytes::new(), has_failed: false }
    }
}

impl Download {
    fn ask_ahead(&mut self) {
        let is_short = std::mem::take(&mut self.starts_short);
        let (length, most) = if is_short { (FIRST_BYTES, 1) } else { (RANGE_BYTES, RANGES_AHEAD) };
        while self.ahead.len() < most && !self.unasked.is_empty() {
            let range = self.unasked.start..self.unasked.end.min(self.unasked.start + length);
            self.unasked.start = range.end;
            self.ahead.push_back(Box::new(self.source.object.start_range(range, self.source.entry.tag.clone())));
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
