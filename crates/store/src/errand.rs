//! Work that other processes can do for this one. An *errand* is bytes, and so is its report.
//!
//! A worker reads and writes files, and changes nothing: the sender adopts the files. So an errand may be run twice.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::parcel::Parcel;
use crate::parts::{Part, Parts};
use crate::upkeep::Merge;
use crate::write::Deletion;
use crate::{Result, Store};

/// The errands of one round are in memory at once, and in one message.
const ROUND_BYTES: usize = 256 << 20;

pub trait Workers: Send + Sync {
    /// How many errands keep them all busy.
    fn count(&self) -> usize;

    /// Has each errand go through [`Store::run_errand`] somewhere, and returns one report for each, in order.
    fn run(&self, errands: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>>;
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Errand {
    Delete(Deletion),
    Merge(Merge),
}

impl Store {
    /// The same store, whose large compactions are done by `workers`.
    pub fn with_workers(&self, workers: Arc<dyn Workers>) -> Self {
        Self { context: self.context.clone(), workers: Some(workers) }
    }

    pub fn run_errand(&self, errand: &[u8]) -> Result<Vec<u8>> {
        match Parcel::open(errand)? {
            (parcel, Errand::Delete(deletion)) => deletion.run(self, &parcel),
            (parcel, Errand::Merge(merge)) => merge.run(self, &parcel),
        }
    }
}

/// For an errand's table, which has these segments under indexes from 0.
pub(crate) fn only<'a>(parts: impl Iterator<Item = &'a Part>) -> Parts {
    Parts { listed: None, loose: parts.cloned().collect() }
}

/// Returns the reports in order.
pub(crate) fn run_all(workers: &dyn Workers, errands: impl Iterator<Item = Result<Vec<u8>>>) -> Result<Vec<Vec<u8>>> {
    let mut errands = errands.peekable();
    let mut reports = Vec::new();
    let mut round = Vec::new();
    let mut bytes = 0;
    while let Some(errand) = errands.next().transpose()? {
        bytes += errand.len();
        round.push(errand);
        if bytes >= ROUND_BYTES || errands.peek().is_none() {
            reports.extend(workers.run(std::mem::take(&mut round))?);
            bytes = 0;
        }
    }
    Ok(reports)
}
