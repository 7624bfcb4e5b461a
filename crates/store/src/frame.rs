//! Rows in memory, with columns known by id.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow::buffer::Buffer;
use arrow::compute::{CastOptions, FilterBuilder};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, UInt8Type};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};

use crate::{Column, ColumnId, Error, Result};

/// Like a `RecordBatch`, but a column that is absent counts as NULL, so unused system columns cost nothing.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    len: usize,
    columns: Vec<(ColumnId, ArrayRef)>,
}

impl Frame {
    pub fn new(len: usize) -> Self {
        Self { len, columns: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn with(mut self, id: ColumnId, array: ArrayRef) -> Self {
        self.set(id, array);
        self
    }

    pub fn set(&mut self, id: ColumnId, array: ArrayRef) {
        debug_assert_eq!(array.len(), self.len);
        match self.columns.iter_mut().find(|(known, _)| *known == id) {
            Some((_, slot)) => *slot = array,
            None => self.columns.push((id, array)),
        }
    }

    /// With the columns of `other`, which has the same rows, that this frame lacks.
    pub fn with_others_of(mut self, other: &Self) -> Self {
        for (id, array) in other.iter() {
            if self.get(id).is_none() {
                self.columns.push((id, array.clone()));
            }
        }
        self
    }

    pub fn set_ints(&mut self, id: ColumnId, values: impl Into<Int64Array>) {
        self.set(id, Arc::new(values.into()));
    }

    pub fn retain(mut self, keep: impl Fn(ColumnId, &ArrayRef) -> bool) -> Self {
        self.columns.retain(|(id, array)| keep(*id, array));
        self
    }

    pub(crate) fn without(self, ids: &[ColumnId]) -> Self {
        self.retain(|id, _| !ids.contains(&id))
    }

    pub fn get(&self, id: ColumnId) -> Option<&ArrayRef> {
        self.columns.iter().find(|(known, _)| *known == id).map(|(_, array)| array)
    }

    pub fn column(&self, id: ColumnId) -> Result<&ArrayRef> {
        self.get(id).ok_or_else(|| Error::Internal(format!("column {id} was not read")))
    }

    pub(crate) fn arrays(&self, ids: &[ColumnId]) -> Result<Vec<ArrayRef>> {
        ids.iter().map(|&id| self.column(id).cloned()).collect()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (ColumnId, &ArrayRef)> {
        self.columns.iter().map(|(id, array)| (*id, array))
    }

    /// The values of `column` in its type, NULL if the frame lacks it.
    pub fn values(&self, column: &Column) -> Result<ArrayRef> {
        match self.get(column.id) {
            Some(array) => cast(array, &column.data_type),
            None => Ok(new_null_array(&column.data_type, self.len)),
        }
    }

    /// Makes each of `columns` present and of its type.
    pub(crate) fn conform(mut self, columns: &[Column]) -> Result<Self> {
        for column in columns {
            self.set(column.id, self.values(column)?);
        }
        Ok(self)
    }

    /// An integer system column that every row has.
    pub fn ints(&self, id: ColumnId) -> Result<&[i64]> {
        Ok(self.column(id)?.as_primitive::<Int64Type>().values())
    }

    pub fn optional_ints(&self, id: ColumnId) -> impl Fn(usize) -> Option<i64> + Sync + '_ {
        let array = self.get(id).map(|array| array.as_primitive::<Int64Type>());
        move |row| array.filter(|array| array.is_valid(row)).map(|array| array.value(row))
    }

    /// A one-byte system column; NULL reads as zero.
    pub fn codes(&self, id: ColumnId) -> impl Fn(usize) -> u8 + Sync + '_ {
        let array = self.get(id).map(|array| array.as_primitive::<UInt8Type>());
        move |row| array.filter(|array| array.is_valid(row)).map_or(0, |array| array.value(row))
    }

    /// A binary system column; NULL reads as empty.
    pub(crate) fn bytes<'a>(&'a self, id: ColumnId) -> impl Fn(usize) -> &'a [u8] + Sync + 'a {
        let array = self.get(id).map(|array| array.as_binary::<i32>());
        move |row| array.filter(|array| array.is_valid(row)).map_or(&[][..], |array| array.value(row))
    }

    fn map(&self, len: usize, apply: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<Self> {
        let columns = self.columns.iter().map(|(id, array)| Ok((*id, apply(array)?))).collect::<Result<_>>()?;
        Ok(Self { len, columns })
    }

    pub fn slice(&self, offset: usize, len: usize) -> Self {
        Self { len, columns: self.columns.iter().map(|(id, array)| (*id, array.slice(offset, len))).collect() }
    }

    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        self.take_array(&UInt32Array::from(rows))
    }

    pub(crate) fn take_array(&self, rows: &UInt32Array) -> Result<Self> {
        self.map(rows.len(), |array| Ok(arrow::compute::take(array, rows, None)?))
    }

    pub fn filter(&self, keep: &BooleanArray) -> Result<Self> {
        if keep.true_count() == self.len {
            return Ok(self.clone());
        }
        let builder = FilterBuilder::new(keep);
        let predicate = if self.columns.len() > 1 { builder.optimize().build() } else { builder.build() };
        self.map(predicate.count(), |array| Ok(predicate.filter(array)?))
    }

    pub fn filter_by(&self, keep: impl FnMut(usize) -> bool) -> Result<Self> {
        self.filter(&BooleanArray::new(arrow::buffer::BooleanBuffer::collect_bool(self.len, keep), None))
    }

    /// Where the frames differ in a column's type, the last one's stands: types only ever widen.
    pub fn concat(frames: &[Frame]) -> Result<Self> {
        if let [only] = frames {
            return Ok(only.clone());
        }
        let mut types: Vec<(ColumnId, &DataType)> = Vec::new();
        for (id, array) in frames.iter().rev().flat_map(Frame::iter) {
            if !types.iter().any(|(known, _)| *known == id) {
                types.push((id, array.data_type()));
            }
        }
        let mut joined = Self::new(frames.iter().map(Frame::len).sum());
        for (id, data_type) in types {
            let piece = |frame: &Frame| match frame.get(id) {
                Some(array) => cast(array, data_type),
                None => Ok(new_null_array(data_type, frame.len)),
            };
            let pieces = frames.iter().map(piece).collect::<Result<Vec<_>>>()?;
            joined.set(id, arrow::compute::concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
        }
        Ok(joined)
    }

    /// The bytes that these rows take, not counting what a slice shares with others.
    pub fn size(&self) -> usize {
        let size = |array: &ArrayRef| match array.data_type().primitive_width() {
            Some(width) => width * array.len(),
            None if *array.data_type() == DataType::Utf8View => {
                16 * array.len() + array.as_string_view().total_buffer_bytes_used()
            }
            None => array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size()),
        };
        self.columns.iter().map(|(_, array)| size(array)).sum()
    }

    /// Whether it keeps little memory alive besides its rows, as a slice of a large frame would.
    pub(crate) fn is_compact(&self) -> bool {
        const SLACK_PER_COLUMN: usize = 2048;
        let kept: usize = self.columns.iter().map(|(_, array)| array.get_buffer_memory_size()).sum();
        kept <= SLACK_PER_COLUMN * self.columns.len() || kept <= 4 * self.size()
    }

    /// An Arrow IPC stream of one batch, with each field named by its column id.
    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        let fields: Vec<_> =
            self.iter().map(|(id, array)| Field::new(id.to_string(), array.data_type().clone(), true)).collect();
        // A slice of string views would otherwise be written with all the text that it shares.
        let own = |array: &ArrayRef| array.as_string_view_opt().map_or(array.clone(), |views| Arc::new(views.gc()));
        let batch = RecordBatch::try_new_with_options(
            Arc::new(Schema::new(fields)),
            self.iter().map(|(_, array)| own(array)).collect(),
            &RecordBatchOptions::new().with_row_count(Some(self.len)),
        )?;
        let options = IpcWriteOptions::try_new(8, false, arrow::ipc::MetadataVersion::V5)?;
        let bytes = Vec::with_capacity(self.size() + (self.len / 8 + 160) * self.columns.len() + 256);
        let mut writer = StreamWriter::try_new_with_options(bytes, batch.schema_ref(), options)?;
        writer.write(&batch)?;
        Ok(writer.into_inner()?)
    }

    pub(crate) fn decode(bytes: bytes::Bytes) -> Result<Self> {
        let corrupt = || Error::Corrupt("stored rows are unreadable".into());
        let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?.ok_or_else(corrupt)?;
        let ids = batch.schema_ref().fields().iter().map(|field| field.name().parse().map_err(|_| corrupt()));
        let columns = ids.zip(batch.columns()).map(|(id, array)| Ok((id?, array.clone()))).collect::<Result<_>>()?;
        Ok(Self { len: batch.num_rows(), columns })
    }
}

/// Reads stored values in another type of the same column: wider now, or narrower in the past.
///
/// A value that does not fit becomes NULL. That happens only to rows newer than the version being read.
pub(crate) fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    Ok(arrow::compute::cast_with_options(array, to, &CastOptions { safe: true, ..CastOptions::default() })?)
}
