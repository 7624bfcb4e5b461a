#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod columns;
mod concurrency;
mod errands;
mod files;
mod format;
mod log;
mod manifests;
mod model;
mod pages;
mod reading;
mod replacing;
mod retention;
mod sharing;
mod stretches;
mod support;
mod writing;
