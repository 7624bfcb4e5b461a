//! Avro, in files and in messages. Both become JSON, so that an envelope in Avro means what it means anywhere.

mod columns;
mod file;
mod json;
mod lenient;

pub(crate) use file::AvroFile;
pub use json::AvroSchema;
