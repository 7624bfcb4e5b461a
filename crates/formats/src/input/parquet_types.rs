//! What Parquet's types mean, where the decoder's Arrow types lose it.
//!
//! | In the file | The decoder gives | It becomes |
//! |---|---|---|
//! | `UUID` | 16 bytes | Its text, as every other format has it |
//! | `INTERVAL` | Days and time, without the months | All three, read from its 12 bytes |
//! | `INT96` | Nanoseconds, which wrap around after 2262 | Microseconds; an instant if Spark or Hive wrote it |
//! | DuckDB's `-infinity` | The negative of the largest value | The smallest value |
//!
//! The file's leaf columns are in the order in which a walk meets the leaves of its Arrow types.

use std::slice::Iter;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, IntervalMonthDayNanoArray, RecordBatch, make_array};
use arrow::datatypes::{
    DataType, Date32Type, Field, FieldRef, IntervalMonthDayNano, Schema, TimeUnit, TimestampMicrosecondType,
};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use crate::convert::uuids;
use crate::error::Result;
use crate::types::{TIMESTAMP, timestamptz};

/// The keys that Spark and Hive leave in a footer. Other writers of `INT96` mean the time on a wall clock.
const WRITERS_OF_INSTANTS: [&str; 3] =
    ["org.apache.spark.version", "org.apache.spark.sql.parquet.row.metadata", "writer.time.zone"];

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Uuid,
    Interval,
    Int96,
    /// It may be a date or a timestamp that is `-infinity`.
    FromDuckDb,
}

/// One for each leaf column.
pub(super) struct Meanings(Vec<Meaning>);

impl Meanings {
    /// Reads a footer, and sets the decoder up to lose nothing.
    pub(super) fn load(file: &impl ChunkReader) -> Result<(ArrowReaderMetadata, Self), ParquetError> {
        let mut metadata = ArrowReaderMetadata::load(file, ArrowReaderOptions::new())?;
        let footer = metadata.metadata().file_metadata();
        let is_duckdb = footer.created_by().is_some_and(|writer| writer.starts_with("DuckDB"));
        let mut keys = footer.key_value_metadata().into_iter().flatten();
        let has_instants = keys.any(|entry| WRITERS_OF_INSTANTS.contains(&entry.key.as_str()));
        let meaning = |leaf: &ColumnDescPtr| match leaf.physical_type() {
            Physical::INT96 => Meaning::Int96,
            _ if leaf.logical_type_ref() == Some(&LogicalType::Uuid) => Meaning::Uuid,
            _ if leaf.converted_type() == ConvertedType::INTERVAL => Meaning::Interval,
            _ if is_duckdb => Meaning::FromDuckDb,
            _ => Meaning::Plain,
        };
        let leaves: Vec<Meaning> = metadata.parquet_schema().columns().iter().map(meaning).collect();
        if leaves.contains(&Meaning::Interval) {
            let schema = SchemaDescriptor::new(intervals_as_bytes(&metadata.parquet_schema().root_schema_ptr())?);
            metadata = ArrowReaderMetadata::load(file, ArrowReaderOptions::new().with_parquet_schema(schema.into()))?;
        }
        if leaves.contains(&Meaning::Int96) {
            let mut leaves = leaves.iter();
            let fields =
                metadata.schema().fields().iter().map(|field| int96_as_micros(field, &mut leaves, has_instants));
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
            metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?;
        }
        Ok((metadata, Self(leaves)))
    }

    pub(super) fn restore(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        if self.0.iter().all(|meaning| matches!(meaning, Meaning::Plain | Meaning::Int96)) {
            return Ok(batch.clone());
        }
        let mut leaves = self.0.iter();
        with_columns(batch, |_, array| restored(array, &mut leaves))
    }
}

/// The same for batches that a program gave, where an extension type tells a UUID.
pub(super) fn with_text_uuids(batch: RecordBatch) -> Result<RecordBatch> {
    let is_uuid = |field: &Field| {
        field.extension_type_name() == Some("arrow.uuid") && *field.data_type() == DataType::FixedSizeBinary(16)
    };
    if !batch.schema_ref().fields().iter().any(|field| is_uuid(field)) {
        return Ok(batch);
    }
    with_columns(&batch, |field, array| Ok(if is_uuid(field) { uuids(array) } else { array.clone() }))
}

fn with_columns(
    batch: &RecordBatch,
    mut new: impl FnMut(&Field, &ArrayRef) -> Result<ArrayRef>,
) -> Result<RecordBatch> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = columns.map(|(field, array)| Ok((field.name(), new(field, array)?, true)));
    Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
}

fn intervals_as_bytes(node: &TypePtr) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    Ok(Arc::new(match node.as_ref() {
        Type::GroupType { fields, .. } => Type::GroupType {
            basic_info: info.clone(),
            fields: fields.iter().map(intervals_as_bytes).collect::<Result<_, _>>()?,
        },
        _ if info.converted_type() == ConvertedType::INTERVAL => {
            let bytes = Type::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY);
            bytes.with_repetition(info.repetition()).with_length(12).build()?
        }
        _ => return Ok(node.clone()),
    }))
}

/// The type with other fields inside it, or `None` if it is a leaf.
fn with_parts(of: &DataType, mut part: impl FnMut(&FieldRef) -> FieldRef) -> Option<DataType> {
    Some(match of {
        DataType::List(item) => DataType::List(part(item)),
        DataType::LargeList(item) => DataType::LargeList(part(item)),
        DataType::ListView(item) => DataType::ListView(part(item)),
        DataType::LargeListView(item) => DataType::LargeListView(part(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(part(item), *size),
        DataType::Map(entries, is_sorted) => DataType::Map(part(entries), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(part).collect()),
        _ => return None,
    })
}

fn retyped(field: &Field, data_type: DataType) -> FieldRef {
    Arc::new(field.clone().with_data_type(data_type))
}

fn int96_as_micros(field: &FieldRef, leaves: &mut Iter<Meaning>, has_instants: bool) -> FieldRef {
    if let Some(nested) = with_parts(field.data_type(), |part| int96_as_micros(part, leaves, has_instants)) {
        return retyped(field, nested);
    }
    match (leaves.next(), field.data_type()) {
        (Some(Meaning::Int96), DataType::Timestamp(_, zone)) => {
            retyped(field, if zone.is_some() || has_instants { timestamptz() } else { TIMESTAMP })
        }
        _ => field.clone(),
    }
}

fn restored(array: &ArrayRef, leaves: &mut Iter<Meaning>) -> Result<ArrayRef> {
    if with_parts(array.data_type(), Arc::clone).is_none() {
        return Ok(restored_leaf(array, leaves.next()));
    }
    let data = array.to_data();
    let parts = data.child_data().iter().map(|part| Ok(restored(&make_array(part.clone()), leaves)?.to_data()));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let mut types = parts.iter().map(|part| part.data_type().clone());
    let data_type = with_parts(array.data_type(), |field| retyped(field, types.next().unwrap_or(DataType::Null)));
    Ok(make_array(data.into_builder().data_type(data_type.unwrap_or(DataType::Null)).child_data(parts).build()?))
}

fn restored_leaf(array: &ArrayRef, meaning: Option<&Meaning>) -> ArrayRef {
    match (meaning, array.data_type()) {
        (Some(Meaning::Uuid), DataType::FixedSizeBinary(16)) => uuids(array),
        (Some(Meaning::Interval), DataType::FixedSizeBinary(12)) => {
            let intervals = array.as_fixed_size_binary().iter().map(|bytes| bytes.map(interval));
            Arc::new(intervals.collect::<IntervalMonthDayNanoArray>())
        }
        (Some(Meaning::FromDuckDb), DataType::Date32) => {
            let days = array.as_primitive::<Date32Type>();
            Arc::new(days.unary::<_, Date32Type>(|days| if days == -i32::MAX { i32::MIN } else { days }))
        }
        (Some(Meaning::FromDuckDb), DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            let times = array.as_primitive::<TimestampMicrosecondType>();
            let times = times.unary::<_, TimestampMicrosecondType>(|at| if at == -i64::MAX { i64::MIN } else { at });
            Arc::new(times.with_data_type(array.data_type().clone()))
        }
        _ => array.clone(),
    }
}

/// Months, days and milliseconds, four little-endian bytes each.
fn interval(bytes: &[u8]) -> IntervalMonthDayNano {
    let part = |index: usize| bytes.as_chunks::<4>().0[index];
    let millis = i64::from(u32::from_le_bytes(part(2)));
    IntervalMonthDayNano::new(i32::from_le_bytes(part(0)), i32::from_le_bytes(part(1)), millis * 1_000_000)
}
