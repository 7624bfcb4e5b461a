//! Cuts a stream of Arrow batches into groups that fit in memory.

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::error::ArrowError;

use super::Columnar;
use crate::error::{Error, Result};

/// What messages call batches that a program gave.
pub(crate) const BATCHES: &str = "the batches";

/// Enough for all cores to have work.
const GROUP_BYTES: usize = 16 << 20;

pub(crate) struct BatchStream {
    pub name: String,
    reader: Box<dyn RecordBatchReader + Send>,
    /// `None` until the first group has been taken.
    rows_taken: Option<u64>,
    has_ended: bool,
}

impl BatchStream {
    pub fn new(name: &str, reader: Box<dyn RecordBatchReader + Send>) -> Self {
        Self { name: name.to_owned(), reader, rows_taken: None, has_ended: false }
    }

    /// There is always a first group, so that a stream without rows still shows its columns.
    pub fn next_group(&mut self) -> Result<Option<Columnar>> {
        let mut group = Vec::new();
        let mut bytes = 0;
        while !self.has_ended && bytes < GROUP_BYTES {
            let failed = |cause| match cause {
                ArrowError::ExternalError(cause) => Error::in_file(&self.name, cause),
                cause => Error::in_file(&self.name, cause),
            };
            match self.reader.next().transpose().map_err(failed)? {
                Some(batch) => {
                    bytes += batch.get_array_memory_size();
                    group.push(batch);
                }
                None => self.has_ended = true,
            }
        }
        if group.is_empty() && self.rows_taken.is_none() {
            group.push(RecordBatch::new_empty(self.reader.schema()));
        }
        let rows_before = self.rows_taken.unwrap_or(0);
        let rows: usize = group.iter().map(RecordBatch::num_rows).sum();
        self.rows_taken = Some(rows_before + rows as u64);
        Columnar::of_batches(group, rows_before)
    }
}
