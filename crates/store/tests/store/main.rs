#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod columns;
mod concurrency;
mod files;
mod log;
mod model;
mod replacing;
mod retention;
mod support;
mod writing;
