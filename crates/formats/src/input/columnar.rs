//! Input that is in columns already: a Parquet file, or Arrow batches.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::parquet_types::with_text_uuids;
use super::{BATCHES, ParquetFile, Slice};
use crate::error::{Error, Result};

pub(crate) enum Columnar {
    File(Box<ParquetFile>),
    /// At least one, and all of one schema.
    Batches {
        batches: Vec<RecordBatch>,
        rows_before: u64,
    },
}

impl Columnar {
    /// `None` without a batch.
    pub fn of_batches(batches: Vec<RecordBatch>, rows_before: u64) -> Result<Option<Self>> {
        let columns = |batch: &RecordBatch| {
            batch.schema_ref().fields().iter().map(|it| (it.name().clone(), it.data_type().clone())).collect::<Vec<_>>()
        };
        if batches.windows(2).any(|pair| columns(&pair[0]) != columns(&pair[1])) {
            return Err(Error::in_file(BATCHES, "they differ in their columns; give each kind in a call of its own"));
        }
        let batches = batches.into_iter().map(with_text_uuids).collect::<Result<Vec<_>>>()?;
        Ok((!batches.is_empty()).then_some(Self::Batches { batches, rows_before }))
    }

    pub fn schema(&self) -> &SchemaRef {
        match self {
            Self::File(file) => file.schema(),
            Self::Batches { batches, .. } => batches[0].schema_ref(),
        }
    }

    /// At least one, so that input without rows still shows its columns.
    pub fn slices(&self, max_rows: u64) -> Vec<Slice> {
        let (batches, rows_before) = match self {
            Self::File(file) => return file.slices(max_rows),
            Self::Batches { batches, rows_before } => (batches, rows_before),
        };
        let mut slices = Vec::new();
        let mut first_row = rows_before + 1;
        for (group, batch) in batches.iter().enumerate() {
            for offset in (0..batch.num_rows().max(1)).step_by(max_rows as usize) {
                let rows = (batch.num_rows() - offset).min(max_rows as usize);
                slices.push(Slice { group, offset, rows, first_row, bytes: 0 });
                first_row += rows as u64;
            }
        }
        slices
    }

    pub fn read(&self, slice: Slice) -> Result<RecordBatch> {
        match self {
            Self::File(file) => file.read(slice),
            Self::Batches { batches, .. } => Ok(batches[slice.group].slice(slice.offset, slice.rows)),
        }
    }
}
