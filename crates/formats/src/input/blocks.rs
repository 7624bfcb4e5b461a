//! Cuts text into blocks of whole records, which can then be parsed side by side.

use std::io::Read;
use std::ops::Range;

use super::Bytes;
use crate::csv::{Dialect, count_lines};
use crate::error::{Error, Result};
use crate::json::Values;

const BLOCK_BYTES: usize = 1 << 20;
const MAX_RECORD_BYTES: usize = 128 << 20;

pub(crate) type Blocks = Box<dyn Iterator<Item = Result<Block>> + Send>;

#[derive(Clone, Default)]
pub(crate) struct Block {
    pub bytes: Vec<u8>,
    pub parts: Vec<Part>,
    /// Each part is one JSON record, whatever line breaks it has.
    pub framed: bool,
}

#[derive(Clone)]
pub(crate) struct Part {
    pub span: Range<usize>,
    pub line: u64,
}

impl Block {
    pub(crate) fn of_lines(bytes: Vec<u8>, line: u64) -> Self {
        Self { parts: vec![Part { span: 0..bytes.len(), line }], bytes, framed: false }
    }

    /// Blocks of records that are known to be whole, each with its line.
    pub(crate) fn of_records<'a>(records: impl Iterator<Item = (u64, &'a [u8])>) -> Vec<Self> {
        let mut blocks: Vec<Self> = Vec::new();
        for (line, record) in records {
            let open = blocks.pop_if(|block| block.bytes.len() < BLOCK_BYTES);
            let mut block = open.unwrap_or(Self { framed: true, ..Self::default() });
            block.parts.push(Part { span: block.bytes.len()..block.bytes.len() + record.len(), line });
            block.bytes.extend(record);
            block.bytes.push(b'\n');
            blocks.push(block);
        }
        blocks
    }
}

pub(crate) enum Framing {
    Lines,
    Values(Values),
    Csv(Dialect),
}

pub(crate) struct Splitter {
    name: String,
    bytes: Bytes,
    buffer: Vec<u8>,
    at_end: bool,
    line: u64,
    started: bool,
    pub framing: Framing,
}

impl Splitter {
    pub(crate) fn new(name: &str, bytes: Bytes) -> Self {
        let name = name.to_owned();
        Self { name, bytes, buffer: Vec::new(), at_end: false, line: 1, started: false, framing: Framing::Lines }
    }

    /// What comes next, up to about a block.
    pub(crate) fn head(&mut self) -> Result<&[u8]> {
        self.fill(BLOCK_BYTES)?;
        Ok(&self.buffer)
    }

    /// How many lines lie behind.
    pub(crate) fn lines_passed(&self) -> u64 {
        self.line - 1
    }

    pub(crate) fn discard(&mut self, bytes: usize) {
        self.line += count_lines(&self.buffer[..bytes]);
        self.buffer.drain(..bytes);
    }

    pub(crate) fn skip_lines(&mut self, mut count: usize) -> Result<()> {
        while count > 0 && !self.head()?.is_empty() {
            let mut at = 0;
            while count > 0
                && let Some(end) = memchr::memchr2(b'\n', b'\r', &self.buffer[at..])
            {
                at += end + 1 + usize::from(self.buffer[at + end..].starts_with(b"\r\n"));
                count -= 1;
            }
            self.discard(if at == 0 { self.buffer.len() } else { at });
        }
        Ok(())
    }

    fn fill(&mut self, size: usize) -> Result<()> {
        let wanted = size.saturating_sub(self.buffer.len());
        if !self.at_end && wanted > 0 {
            self.buffer.reserve_exact(wanted);
            let read = self.bytes.by_ref().take(wanted as u64).read_to_end(&mut self.buffer);
            self.at_end = read.map_err(|cause| Error::io(&self.name, cause))? < wanted;
        }
        Ok(())
    }

    fn next_block(&mut self) -> Result<Option<Block>> {
        let mut size = BLOCK_BYTES;
        loop {
            self.fill(size)?;
            // Even an empty input has one block, to carry its header.
            if self.buffer.is_empty() && self.started {
                return match self.framing {
                    Framing::Values(Values { in_array: true }) => {
                        Err(Error::at_line(&self.name, self.line, "the file is cut off: its array is never closed"))
                    }
                    _ => Ok(None),
                };
            }
            if let Some(block) = self.cut() {
                self.started = true;
                return Ok(Some(block));
            }
            if self.buffer.len() > MAX_RECORD_BYTES {
                let cause = format!(
                    "the record is longer than the limit of {} MiB; a quote may be open",
                    MAX_RECORD_BYTES >> 20
                );
                return Err(Error::at_line(&self.name, self.line, cause));
            }
            size = (self.buffer.len() * 2).min(MAX_RECORD_BYTES + 1);
        }
    }

    fn cut(&mut self) -> Option<Block> {
        let (records, end) = match &mut self.framing {
            Framing::Values(values) => match values.split(&self.buffer, self.at_end) {
                (_, 0) if !self.at_end => return None,
                (records, end) => (Some(records), end),
            },
            _ if self.at_end => (None, self.buffer.len()),
            Framing::Lines => (None, memchr::memrchr(b'\n', &self.buffer)? + 1),
            Framing::Csv(dialect) => (None, dialect.last_boundary(&self.buffer)?),
        };
        let rest = self.buffer.split_off(end);
        let mut block = Block::of_lines(std::mem::replace(&mut self.buffer, rest), self.line);
        let mut counted = 0;
        if let Some(records) = records {
            let part = |span: Range<usize>| {
                self.line += count_lines(&block.bytes[counted..span.start]);
                counted = span.start;
                Part { span, line: self.line }
            };
            (block.parts, block.framed) = (records.into_iter().map(part).collect(), true);
        }
        self.line += count_lines(&block.bytes[counted..]);
        Some(block)
    }
}

impl Iterator for Splitter {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_block().transpose()
    }
}
