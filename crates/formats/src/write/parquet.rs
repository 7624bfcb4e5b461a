use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression as Codec;
use parquet::file::properties::WriterProperties;

use super::options::Compression;
use crate::convert::convert;
use crate::error::{Error, Result};
use crate::types::{column_type, list_of};

const ROW_GROUP_ROWS: usize = 128 << 10;
const ROW_GROUP_BYTES: usize = 64 << 20;

pub struct ParquetWriter<W: Write> {
    name: String,
    schema: SchemaRef,
    writer: ArrowWriter<W>,
}

impl<W: Write + Send> ParquetWriter<W> {
    pub fn to_stream(out: W, schema: &Schema) -> Result<Self> {
        Self::new("the output", out, schema, None)
    }

    pub(super) fn new(name: &str, file: W, schema: &Schema, compression: Option<Compression>) -> Result<Self> {
        let fields = schema
            .fields()
            .iter()
            .map(|field| Ok(Field::new(field.name(), stored_type(&column_type(field.data_type())?), true)));
        let schema = Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?));
        let codec = match compression {
            None => Codec::SNAPPY,
            Some(Compression::None) => Codec::UNCOMPRESSED,
            Some(Compression::Gzip) => Codec::GZIP(Default::default()),
            Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
        };
        let properties =
            WriterProperties::builder().set_compression(codec).set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
        let writer = ArrowWriter::try_new(file, schema.clone(), Some(properties.build()));
        Ok(Self { name: name.to_owned(), schema, writer: writer.map_err(|cause| Error::in_file(name, cause))? })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let arrays = batch
            .columns()
            .iter()
            .zip(self.schema.fields())
            .map(|(array, field)| convert(array, field.data_type(), "UTC"));
        let batch = RecordBatch::try_new(self.schema.clone(), arrays.collect::<Result<_>>()?)?;
        self.writer.write(&batch).map_err(|cause| Error::in_file(&self.name, cause))?;
        if self.writer.memory_size() > ROW_GROUP_BYTES {
            self.writer.flush().map_err(|cause| Error::in_file(&self.name, cause))?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.writer.close().map(drop).map_err(|cause| Error::in_file(&self.name, cause))
    }
}

/// Parquet's interval has neither a sign nor microseconds, so intervals are written as text.
fn stored_type(of: &DataType) -> DataType {
    match of {
        DataType::Interval(_) => DataType::Utf8,
        DataType::List(item) => list_of(stored_type(item.data_type())),
        DataType::Struct(fields) => DataType::Struct(
            fields.iter().map(|field| Field::new(field.name(), stored_type(field.data_type()), true)).collect(),
        ),
        _ => of.clone(),
    }
}
