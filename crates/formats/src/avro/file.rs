//! An Avro container file as lines of JSON. The library's own reader refuses the schemas that `lenient` admits.
//!
//! A file is four bytes of magic, a map with its schema and codec, and a marker. Each block is then a count of records,
//! their size, their bytes and the marker again.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::{Codec, Schema};
use arrow::datatypes::SchemaRef;

use super::AvroSchema;
use crate::error::{Error, Result};
use crate::input::Bytes;

const MAX_BLOCK_BYTES: u64 = 512 << 20;
/// About so much JSON is made at a time.
const CHUNK_BYTES: usize = 1 << 18;

pub(crate) struct AvroFile {
    pub columns: SchemaRef,
    bytes: BufReader<Bytes>,
    schema: AvroSchema,
    codec: Codec,
    marker: [u8; 16],
    block: Cursor<Vec<u8>>,
    records_left: u64,
    ready: Cursor<Vec<u8>>,
}

fn damaged(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the Avro file is cut off or damaged ({cause})"))
}

fn value(schema: &Schema, bytes: &mut impl Read) -> io::Result<Value> {
    GenericDatumReader::builder(schema).build().and_then(|reader| reader.read_value(bytes)).map_err(damaged)
}

fn count(bytes: &mut impl Read) -> io::Result<u64> {
    match value(&Schema::Long, bytes)? {
        Value::Long(count @ 0..) => Ok(count as u64),
        _ => Err(damaged("a count is negative")),
    }
}

fn fixed<const N: usize>(bytes: &mut impl Read) -> io::Result<[u8; N]> {
    let mut found = [0; N];
    bytes.read_exact(&mut found).map_err(damaged).map(|()| found)
}

fn header(bytes: &mut impl Read) -> io::Result<HashMap<String, Value>> {
    fixed::<4>(bytes)?;
    match value(&Schema::map(Schema::Bytes).build(), bytes)? {
        Value::Map(entries) => Ok(entries),
        _ => Err(damaged("it has no header")),
    }
}

impl AvroFile {
    pub(crate) fn open(name: &str, bytes: Bytes) -> Result<Self> {
        let mut bytes = BufReader::new(bytes);
        let header = header(&mut bytes).map_err(|cause| Error::io(name, cause))?;
        let marker = fixed(&mut bytes).map_err(|cause| Error::io(name, cause))?;
        let entry = |key: &str| match header.get(key) {
            Some(Value::Bytes(bytes)) => str::from_utf8(bytes).ok(),
            _ => None,
        };
        let refusal = |cause: String| Error::in_file(name, cause);
        let mut schema = AvroSchema::new(entry("avro.schema").unwrap_or_default())
            .map_err(|cause| refusal(format!("its Avro schema cannot be read: {cause}")))?;
        // The columns declare their bytes, so these are in hexadecimal even in an envelope.
        schema.is_envelope = false;
        let columns = schema.columns().ok_or_else(|| refusal("its Avro values are not records".into()))?;
        let codec = entry("avro.codec").unwrap_or("null");
        let codec = codec.parse().map_err(|_| {
            refusal(format!("its Avro codec, {codec}, cannot be read; use deflate, snappy or zstandard"))
        })?;
        Ok(Self {
            columns: Arc::new(columns),
            bytes,
            schema,
            codec,
            marker,
            block: Cursor::default(),
            records_left: 0,
            ready: Cursor::default(),
        })
    }

    fn next_block(&mut self) -> io::Result<()> {
        self.records_left = count(&mut self.bytes)?;
        let size = count(&mut self.bytes)?;
        if size.max(self.records_left) > MAX_BLOCK_BYTES {
            return Err(damaged(format!("a block is over the limit of {} MiB", MAX_BLOCK_BYTES >> 20)));
        }
        let mut block = Vec::new();
        self.bytes.by_ref().take(size).read_to_end(&mut block)?;
        if fixed(&mut self.bytes)? != self.marker {
            return Err(damaged("a block does not end in the file's marker"));
        }
        self.codec.decompress(&mut block).map_err(damaged)?;
        self.block = Cursor::new(block);
        Ok(())
    }

    fn next_lines(&mut self) -> io::Result<()> {
        let reader = GenericDatumReader::builder(&self.schema.parsed).build().map_err(damaged)?;
        let mut lines = String::new();
        while self.records_left > 0 && lines.len() < CHUNK_BYTES {
            let record = reader.read_value(&mut self.block).map_err(damaged)?;
            self.schema
                .write(&record, &self.schema.json, &mut lines)
                .ok_or_else(|| damaged("a value is out of range"))?;
            lines.push('\n');
            self.records_left -= 1;
        }
        if self.records_left == 0 && !self.block.fill_buf()?.is_empty() {
            return Err(damaged("a block has more than its records"));
        }
        self.ready = Cursor::new(lines.into_bytes());
        Ok(())
    }
}

impl Read for AvroFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            if self.records_left == 0 {
                if self.bytes.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                self.next_block()?;
            }
            self.next_lines()?;
        }
        self.ready.read(buffer)
    }
}
