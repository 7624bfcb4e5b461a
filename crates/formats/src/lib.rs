//! Turns files and change logs into Arrow batches of changes, and batches back into files.
#![allow(dead_code, unused_variables)]
mod changes;
mod error;
mod options;
#[path = "input/paths.rs"]
mod paths;
mod types;
pub use changes::*;
pub use error::{Error, Result};
pub use options::{Format, OnNewColumn, ReadOptions};
pub use paths::*;
pub use types::{column_type, type_name, widens};
use arrow::{array::*, datatypes::*};
mod value {
    #[derive(Clone, Debug)] pub struct DateFormat;
    impl DateFormat { pub fn new(_: &str) -> Option<Self> { None } }
    #[derive(Clone, Debug)] pub enum Mark { Point, Comma }
    #[derive(Clone, Copy, Debug)] pub struct Unit;
    impl Unit { pub fn named(_: &str) -> Option<Self> { None } }
    pub fn parse_bool(text: &str) -> Option<bool> { text.parse().ok() }
}
fn pending<T>() -> Result<T> { Err(Error::Data("not built yet".into())) }
pub struct Reader;
impl Iterator for Reader { type Item = Result<Changes>; fn next(&mut self) -> Option<Self::Item> { None } }
impl Reader {
    pub fn format(&self) -> Format { Format::Csv }
    pub fn bytes_read(&self) -> u64 { 0 }
    pub fn declared_key(&self) -> Vec<String> { Vec::new() }
}
pub fn read(input: Input, options: &ReadOptions, target: &Target) -> Result<Reader> { pending() }
pub fn reject_rows(rows: &RecordBatch, ops: &[Op], positions: &BinaryArray, source_times: &TimestampMicrosecondArray, source: Option<&Source>, reason: &str) -> Result<Vec<Reject>> { pending() }
pub fn convert(array: &ArrayRef, to: &DataType, time_zone: &str) -> Result<ArrayRef> { pending() }
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {}
impl WriteOptions {
    pub const NAMES: &[&str] = &["format", "header", "delimiter", "null", "safe_for_spreadsheets"];
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> { pending() }
}
pub struct Writer<W = std::fs::File>(W);
impl Writer { pub fn create(path: &std::path::Path, schema: SchemaRef, options: &WriteOptions) -> Result<Self> { pending() } }
impl<W: std::io::Write> Writer<W> {
    pub fn csv(out: W, schema: SchemaRef) -> Self { Self(out) }
    pub fn json(out: W, schema: SchemaRef) -> Self { Self(out) }
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> { pending() }
    pub fn finish(self) -> Result<()> { pending() }
}
pub struct TextColumn<'a>(&'a dyn Array);
impl<'a> TextColumn<'a> {
    pub fn new(array: &'a dyn Array) -> Self { Self(array) }
    pub fn write(&self, row: usize, out: &mut String) -> Result<bool> { pending() }
}
