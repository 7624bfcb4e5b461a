//! A Parquet file as slices that can be decoded side by side.

use std::fmt::Display;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use evenkeel_io::files::OpenObject;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::ChunkReader;
use tempfile::NamedTempFile;

use super::parquet_object::{Fetched, ParquetObject};
use super::parquet_types::Meanings;
use super::{Block, Bytes};
use crate::error::{Error, Result};
use crate::value::text::JsonObjects;

const SLICE_BYTES: u64 = 16 << 20;

pub(crate) struct ParquetFile {
    name: String,
    place: Place,
    size: u64,
    metadata: ArrowReaderMetadata,
    meanings: Meanings,
    /// Of the batches, once their meanings are restored.
    schema: SchemaRef,
    /// The copy of a stream, which is deleted with this.
    copy: Option<NamedTempFile>,
}

enum Place {
    Disk(PathBuf),
    Object(ParquetObject),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Slice {
    pub(super) group: usize,
    pub(super) offset: usize,
    pub(super) rows: usize,
    /// Counted from 1.
    pub first_row: u64,
    /// Its share of the file.
    pub bytes: u64,
}

fn damaged(name: &str, cause: impl Display) -> Error {
    Error::in_file(name, format!("the Parquet file is cut off or damaged ({cause})"))
}

impl ParquetFile {
    pub(crate) fn open(name: &str, path: &Path) -> Result<Self> {
        let failed = |cause| Error::io(name, cause);
        let ((metadata, meanings), size, place) = match OpenObject::at(path).map_err(failed)? {
            Some(object) => {
                let size = object.size();
                let object = ParquetObject::open(object).map_err(failed)?;
                (guarded(name, || Meanings::load(object.tail()))?, size, Place::Object(object))
            }
            None => {
                let file = File::open(path).map_err(failed)?;
                let size = file.metadata().map_err(failed)?.len();
                (guarded(name, || Meanings::load(&file))?, size, Place::Disk(path.to_owned()))
            }
        };
        let schema = meanings.restore(&RecordBatch::new_empty(metadata.schema().clone()))?.schema();
        Ok(Self { name: name.to_owned(), place, size, metadata, meanings, schema, copy: None })
    }

    /// Parquet is read from its end, so a stream is first copied to a file.
    pub(crate) fn copy_of(name: &str, mut bytes: Bytes) -> Result<Self> {
        let mut copy = NamedTempFile::new().map_err(|cause| Error::io(std::env::temp_dir().display(), cause))?;
        std::io::copy(&mut bytes, &mut copy).map_err(|cause| Error::io(name, cause))?;
        let opened = Self::open(name, copy.path())?;
        Ok(Self { copy: Some(copy), ..opened })
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Snowflake calls its columns `_COL_0`, `_COL_1` and so on, unless it is told to write their names.
    pub(crate) fn has_no_names(&self) -> bool {
        self.schema.fields().iter().enumerate().all(|(index, field)| *field.name() == format!("_COL_{index}"))
    }

    pub(crate) fn name_columns_as(&mut self, table: &Schema) {
        let fields = self.schema.fields().iter().zip(table.fields());
        let fields = fields.map(|(own, column)| own.as_ref().clone().with_name(column.name()));
        self.schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    }

    /// At least one slice, so that a file without rows still shows its columns.
    pub(crate) fn slices(&self, max_rows: u64) -> Vec<Slice> {
        let (mut slices, mut first_row) = (Vec::new(), 1);
        for (group, metadata) in self.metadata.metadata().row_groups().iter().enumerate() {
            let rows = metadata.num_rows().clamp(0, i64::from(u32::MAX)) as u64;
            let count = rows.div_ceil(max_rows).max((metadata.total_byte_size().max(1) as u64).div_ceil(SLICE_BYTES));
            let step = rows.div_ceil(count).max(1) as usize;
            for offset in (0..rows as usize).step_by(step) {
                let rows = step.min(rows as usize - offset);
                slices.push(Slice { group, offset, rows, first_row, bytes: 0 });
                first_row += rows as u64;
            }
        }
        slices.resize(slices.len().max(1), Slice::default());
        // A copied stream was counted as it was copied.
        let (size, count) = (if self.copy.is_some() { 0 } else { self.size }, slices.len() as u64);
        slices.iter_mut().zip(0..).for_each(|(slice, n)| slice.bytes = size * (n + 1) / count - size * n / count);
        slices
    }

    pub(crate) fn read(&self, slice: Slice) -> Result<RecordBatch> {
        if slice.rows == 0 {
            return Ok(RecordBatch::new_empty(self.schema().clone()));
        }
        let failed = |cause| Error::io(&self.name, cause);
        let object = match &self.place {
            // Clones of one handle would share its position.
            Place::Disk(path) => return self.decode(File::open(path).map_err(failed)?, slice),
            Place::Object(object) => object,
        };
        let fetched = object.group(slice.group, self.metadata.metadata().row_group(slice.group), slice.rows);
        match fetched.map_err(|cause| failed(std::io::Error::other(cause)))? {
            Fetched::Held(bytes) => self.decode(bytes, slice),
            Fetched::Spilled(file) => self.decode(file.reopen().map_err(failed)?, slice),
        }
    }

    fn decode(&self, file: impl ChunkReader + 'static, slice: Slice) -> Result<RecordBatch> {
        let decoded = guarded(&self.name, || {
            let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone());
            if slice.rows as i64 != self.metadata.metadata().row_group(slice.group).num_rows() {
                builder = builder.with_offset(slice.offset).with_limit(slice.rows);
            }
            let batch =
                builder.with_row_groups(vec![slice.group]).with_batch_size(slice.rows).build()?.next().transpose()?;
            batch
                .filter(|batch| batch.num_rows() == slice.rows)
                .ok_or_else(|| ParquetError::General("rows are missing".into()))
        })?;
        Ok(RecordBatch::try_new(self.schema.clone(), self.meanings.restore(&decoded)?.columns().to_vec())?)
    }
}

/// The decoder panics on some kinds of damage.
fn guarded<T>(name: &str, decode: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    let decoded = catch_unwind(AssertUnwindSafe(decode)).map_err(|_| damaged(name, "it cannot be decoded"))?;
    decoded.map_err(|cause| match cause.to_string().contains("encrypt") {
        true => Error::in_file(name, "it is an encrypted Parquet file; decrypt it first"),
        false => damaged(name, cause),
    })
}

/// Rows as lines of JSON, for what only the text path does: change formats, and picking out bad records.
pub(crate) fn json_block(batch: &RecordBatch, first_row: u64) -> Result<Block> {
    let (objects, mut text) = (JsonObjects::new(batch.schema_ref().fields(), batch.columns()), String::new());
    for row in 0..batch.num_rows() {
        objects.write(row, &mut text)?;
        text.push('\n');
    }
    Ok(Block::of_lines(text.into_bytes(), first_row))
}
