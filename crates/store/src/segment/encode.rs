//! Writes Parquet for lookup: small pages, and an encoding picked for each column.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use xxhash_rust::xxh3::xxh3_64;

use super::file::{BLOCK_BYTES, DataFile, FileRef, block_checksum, in_parquet, retype};
use super::footer::Directory;
use super::{ZoneStats, bloom};
use crate::sort::group_starts;
use crate::store::Context;
use crate::{Column, ColumnId, Error, Frame, Result, TableDef, system};

const PAGES_PER_ROW_GROUP: usize = 64;

/// Returns the file, and its statistics as one zone.
pub(super) fn write(
    context: &Arc<Context>,
    table: &TableDef,
    frame: &Frame,
    sorted_by: &[ColumnId],
) -> Result<(DataFile, ZoneStats)> {
    let zone_rows = context.config.page_rows;
    let columns: Vec<Column> = frame.iter().map(|(id, array)| describe(table, id, array)).collect();
    let required: Vec<bool> = frame.iter().map(|(_, array)| array.null_count() == 0).collect();
    let schema = Arc::new(parquet_schema(&columns, &required));
    let arrays = frame.iter().zip(schema.fields()).map(|((_, array), field)| retype(array, field.data_type()));
    let batch = RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?)?;

    let properties = Arc::new(properties(&batch, zone_rows));
    let mut writer = file_writer(Vec::with_capacity(frame.size() / 2), &schema, &properties)?;
    write_pages(&mut writer, &batch, zone_rows * PAGES_PER_ROW_GROUP)?;

    let failed = |cause: std::io::Error| Error::Internal(cause.to_string());
    let filter_start = writer.bytes_written() as u64;
    if let Some(filter) = key_filter(frame, sorted_by)? {
        writer.write_all(&filter).map_err(failed)?;
    }
    writer.flush().map_err(failed)?;
    let trailer = writer.bytes_written();
    let checksums: Vec<u8> = writer.inner().chunks(BLOCK_BYTES as usize).flat_map(block_checksum).collect();
    let (zones, summary) = ZoneStats::compute(frame, sorted_by, zone_rows)?;
    let (sorted_by, filter) = (sorted_by.to_vec(), filter_start..trailer as u64);
    let directory = Directory { columns, required, sorted_by, zone_rows: zone_rows as u32, filter };
    for section in [serde_json::to_vec(&directory)?, zones.encode()?, checksums] {
        writer.write_all(&(section.len() as u64).to_le_bytes()).map_err(failed)?;
        writer.write_all(&section).map_err(failed)?;
        writer.write_all(&[0; 8][..section.len().next_multiple_of(8) - section.len()]).map_err(failed)?;
    }
    let bytes = bytes::Bytes::from(writer.into_inner()?);

    context.catalog.ensure()?;
    let name = context.lease.new_file_name("parquet")?;
    context.folder.put(&name, bytes.clone())?;
    let checksum = format!("{:016x}", xxh3_64(&bytes[trailer..]));
    let reference = FileRef { name, size: bytes.len() as u64, trailer: trailer as u64, checksum };
    Ok((DataFile::staged(reference, context.folder.clone()), summary))
}

fn file_writer<W: Write + Send>(
    to: W,
    schema: &Schema,
    properties: &WriterPropertiesPtr,
) -> Result<SerializedFileWriter<W>> {
    let schema = ArrowSchemaConverter::new().convert(schema)?.root_schema_ptr();
    Ok(SerializedFileWriter::new(to, schema, properties.clone())?)
}

/// One column at a time. `ArrowWriter` starts the encoders of all columns at once, and each takes a megabyte.
fn write_pages(file: &mut SerializedFileWriter<Vec<u8>>, batch: &RecordBatch, group_rows: usize) -> Result<()> {
    let encoders_of = |field: &FieldRef| {
        let alone = Arc::new(Schema::new([field.clone()]));
        Ok(ArrowRowGroupWriterFactory::new(&file_writer(std::io::sink(), &alone, file.properties())?, alone))
    };
    let fields = batch.schema_ref().fields();
    let factories = fields.iter().map(encoders_of).collect::<Result<Vec<_>>>()?;
    for (number, start) in (0..batch.num_rows()).step_by(group_rows).enumerate() {
        let rows = batch.slice(start, group_rows.min(batch.num_rows() - start));
        let mut group = file.next_row_group()?;
        for ((field, values), factory) in fields.iter().zip(rows.columns()).zip(&factories) {
            for (leaf, mut encoder) in compute_leaves(field, values)?.iter().zip(factory.create_column_writers(number)?)
            {
                encoder.write(leaf)?;
                encoder.close()?.append_to_row_group(&mut group)?;
            }
        }
        group.close()?;
    }
    Ok(())
}

fn describe(table: &TableDef, id: ColumnId, array: &ArrayRef) -> Column {
    let name = match table.column(id) {
        Ok(column) if !column.name.starts_with("_evenkeel_") => column.name.clone(),
        _ if id >= system::FIRST => system::column(id).name,
        _ => format!("_evenkeel_column_{id}"),
    };
    Column::new(id, name, array.data_type().clone())
}

pub(super) fn parquet_schema(columns: &[Column], required: &[bool]) -> Schema {
    let field = |(column, required): (&Column, &bool)| {
        let id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_string(), column.id.to_string())]);
        Field::new(&column.name, in_parquet(&column.data_type), !required).with_metadata(id)
    };
    Schema::new(columns.iter().zip(required).map(field).collect::<Vec<_>>())
}

fn key_filter(frame: &Frame, sorted_by: &[ColumnId]) -> Result<Option<Vec<u8>>> {
    let first = sorted_by.first().and_then(|&id| frame.get(id));
    let Some(first) = first.filter(|first| bloom::hashes(first).is_some()) else { return Ok(None) };
    let starts = group_starts(std::slice::from_ref(first), frame.len())?;
    Ok(bloom::build(first, &starts[..starts.len() - 1]))
}

fn properties(batch: &RecordBatch, page_rows: usize) -> WriterProperties {
    // The file's own zones stand in for Parquet's statistics, which would be computed a second time.
    let builder = WriterProperties::builder()
        .set_created_by("evenkeel".into())
        .set_statistics_enabled(EnabledStatistics::None)
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows)
        .set_dictionary_enabled(false)
        .set_compression(Compression::LZ4_RAW);
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    columns
        .fold(builder, |builder, (field, array)| tune(builder, ColumnPath::new(vec![field.name().clone()]), array))
        .build()
}

fn tune(builder: WriterPropertiesBuilder, path: ColumnPath, array: &ArrayRef) -> WriterPropertiesBuilder {
    let uncompressed =
        |builder: WriterPropertiesBuilder| builder.set_column_compression(path.clone(), Compression::UNCOMPRESSED);
    let strings: BinaryArray = match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().clone().into(),
        DataType::Binary => array.as_binary::<i32>().clone(),
        other if other.is_integer() || other.is_temporal() || matches!(other, DataType::Decimal128(..=18, _)) => {
            return uncompressed(builder).set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
        }
        _ => return builder,
    };
    let sample: Vec<&[u8]> =
        (0..strings.len()).step_by(strings.len() / 1024 + 1).map(|row| strings.value(row)).collect();
    let distinct: HashSet<&[u8]> = sample.iter().copied().collect();
    if distinct.len() * 3 <= sample.len() && distinct.iter().map(|value| value.len()).sum::<usize>() <= 16 << 10 {
        return uncompressed(builder)
            .set_column_dictionary_enabled(path.clone(), true)
            .set_column_dictionary_page_size_limit(path, 64 << 10);
    }
    let text = &strings.value_data()[strings.value_offsets()[0] as usize..];
    let text = &text[..text.len().min(32 << 10)];
    match lz4_flex::compress(text).len() * 4 < text.len() * 3 {
        true => builder,
        false => uncompressed(builder),
    }
}
