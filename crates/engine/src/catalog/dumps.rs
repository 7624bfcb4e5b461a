//! What a table remembers of its last dump's files, so that the next dump need not read those that are the same.
//!
//! The record states a fact about the version that wrote it: to load these files under these terms would have changed
//! nothing in their partitions. So it is never wrong, only old, and nothing has to withdraw it.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, Int64Array, StringArray};
use arrow::datatypes::DataType;
use evenkeel_store::{Column, Frame, KeyDigest, ObjectId, Progress, Task, Transaction, Version};
use serde::{Deserialize, Serialize};

use super::{Role, ensure_side_table, progress, side_table};
use crate::Result;

const IDENTITY: u32 = 1;
const ROWS: u32 = 2;
const PARTITIONS: u32 = 3;

pub struct DumpRecord {
    pub heading: Heading,
    pub files: Vec<RecordedFile>,
}

/// The side table's progress.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Heading {
    /// A digest of all but the files that decides what a load does.
    pub terms: String,
    /// How many rows the table had afterwards.
    pub table_rows: u64,
}

pub struct RecordedFile {
    /// `None` if it must be read again in any case.
    pub identity: Option<String>,
    pub rows: u64,
    pub partitions: Vec<KeyDigest>,
}

/// A record that waits for the end of its transaction. It would not hold if the table were written again before that.
pub struct PendingRecord {
    pub record: DumpRecord,
    pub rows_changed: u64,
}

fn columns() -> Vec<Column> {
    vec![
        Column::new(IDENTITY, "identity", DataType::Utf8),
        Column::new(ROWS, "rows", DataType::Int64),
        Column::new(PARTITIONS, "partitions", DataType::Binary),
    ]
}

/// With the version that it is about.
pub fn last_record(txn: &Transaction, table: ObjectId) -> Result<Option<(DumpRecord, Version)>> {
    let Some(side) = side_table(txn, table, &Role::DumpFiles) else { return Ok(None) };
    let mut files = Vec::new();
    for frame in Task::run(txn.table_of(side)?.scan(&columns(), None)?) {
        let frame = frame?;
        let identities = frame.column(IDENTITY)?.as_string::<i32>();
        let partitions = frame.column(PARTITIONS)?.as_binary::<i32>();
        for ((identity, &rows), digests) in identities.iter().zip(frame.ints(ROWS)?).zip(partitions) {
            let partitions = digests.unwrap_or_default().as_chunks().0.iter().copied().map(KeyDigest::from_bytes);
            let identity = identity.map(str::to_owned);
            files.push(RecordedFile { identity, rows: rows as u64, partitions: partitions.collect() });
        }
    }
    Ok(Some((DumpRecord { heading: progress(side)?, files }, side.written)))
}

impl PendingRecord {
    /// A dump that changes nothing makes no commit, and its record must not make one either.
    pub fn save(&self, txn: &mut Transaction, table: ObjectId) -> Result<()> {
        let is_edited = txn.state().get(table).is_some() && txn.edited().any(|id| id == table);
        if !is_edited || txn.rows_changed(table) != self.rows_changed {
            return Ok(());
        }
        let DumpRecord { heading, files } = &self.record;
        let digests = |file: &RecordedFile| file.partitions.iter().flat_map(|it| it.to_bytes()).collect::<Vec<u8>>();
        let rows = Frame::new(files.len())
            .with(IDENTITY, Arc::new(files.iter().map(|file| file.identity.as_deref()).collect::<StringArray>()))
            .with(ROWS, Arc::new(Int64Array::from_iter_values(files.iter().map(|file| file.rows as i64))))
            .with(PARTITIONS, Arc::new(BinaryArray::from_iter_values(files.iter().map(digests))));
        let (id, def) = ensure_side_table(txn, table, Role::DumpFiles, columns(), 0)?;
        let mut staging = txn.store().staging();
        staging.push(&def, rows)?;
        txn.truncate(id)?;
        txn.apply(id, &staging.finish()?)?;
        Ok(txn.set_progress(id, Progress { holds: Vec::new(), details: serde_json::to_value(heading)? })?)
    }
}
