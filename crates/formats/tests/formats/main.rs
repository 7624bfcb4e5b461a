//! Tests of the public API.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod captures;
mod csv;
mod debezium;
mod garbled;
mod guesses;
mod json;
mod logs;
mod meanings;
mod order;
mod parquet;
mod quarantine;
mod sources;
mod support;
mod values;
