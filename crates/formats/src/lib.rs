//! Turns files and change logs into Arrow batches of changes, and batches back into files. Knows nothing of storage.
//!
//! | Module | Job |
//! |---|---|
//! | `input` | Paths, compression, encodings, Parquet and workbooks; cuts text into blocks of whole records |
//! | `avro`, `delta` | Avro as JSON, and Delta tables as batches |
//! | `json`, `csv` | Syntax: where each value stands in a block |
//! | `log` | What each format's records mean: operation, row, position |
//! | `column`, `value` | Values to typed arrays; inference |
//! | `read` | Runs the above on blocks in parallel, and settles the columns |
//! | `notices` | What a read guessed, and which options it had no use for |
//! | `write` | CSV, JSON and Parquet output |

mod avro;
mod changes;
mod column;
mod convert;
mod csv;
mod delta;
mod error;
mod input;
mod json;
mod log;
mod notices;
mod options;
mod read;
mod types;
mod value;
mod write;

pub use avro::AvroSchema;
pub use changes::{Changes, Input, Op, Reject, Source, Target, Truncate};
pub use convert::{convert, parse_exactly};
pub use delta::{DeltaHead, DeltaTable, replaced_files_notice};
pub use error::{Error, Misfit, Result};
pub use input::{
    cheap_fingerprint, entry_fingerprint, expand, fingerprint, is_full_load, is_regular, load_order, matching,
    natural_key, told_by_name,
};
pub use log::{mysql_type, postgresql_type, stream_position};
pub use notices::Notices;
pub use options::{Format, OnNewColumn, ReadOptions};
pub use read::{Inferred, Reader, Ties, infer, read, reject_rows};
pub use types::{column_type, type_name, widens};
pub use value::text::{TextColumn, json_rows};
pub use write::{ParquetWriter, WriteOptions, Writer};
