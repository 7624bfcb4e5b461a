//! What a task that writes files tells the client.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use serde::{Deserialize, Serialize};

use crate::Result;

pub(crate) struct Report {
    pub for_store: Vec<u8>,
    pub tally: Tally,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub rows: u64,
    pub expired: u64,
    /// Of the watched column.
    pub highest: Option<i64>,
    /// Paths of a dump's files, with what their readers have noted.
    pub notes: Vec<(String, String)>,
}

pub(super) fn schema() -> SchemaRef {
    let [for_store, tally] = ["report", "tally"].map(|name| Field::new(name, DataType::Binary, false));
    Arc::new(Schema::new(vec![Field::new("number", DataType::UInt32, false), for_store, tally]))
}

impl Report {
    /// `number` is that of its share or its errand.
    pub fn numbered(self, number: u32) -> Result<RecordBatch> {
        let one = |bytes: Vec<u8>| Arc::new(BinaryArray::from_iter_values([bytes]));
        let number = Arc::new(UInt32Array::from(vec![number]));
        Ok(RecordBatch::try_new(schema(), vec![number, one(self.for_store), one(serde_json::to_vec(&self.tally)?)])?)
    }
}

/// By number. Work that was done twice counts once.
pub(crate) fn one_for_each(batches: &[RecordBatch]) -> Result<BTreeMap<u32, Report>> {
    let mut reports = BTreeMap::new();
    for batch in batches {
        let bytes = |column: usize, row: usize| batch.column(column).as_binary::<i32>().value(row);
        for (row, &number) in batch.column(0).as_primitive::<UInt32Type>().values().iter().enumerate() {
            let tally = serde_json::from_slice(bytes(2, row))?;
            reports.insert(number, Report { for_store: bytes(1, row).to_vec(), tally });
        }
    }
    Ok(reports)
}
