//! Sends each range of keys to a task of its own through Ballista's shuffle, which knows only hashes.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use datafusion::common::hash_utils::create_hashes;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use evenkeel_store::Frame;

use crate::{Error, Result};

/// The chance that so many for each partition miss one is under one in a billion, and the hash is fixed.
const CANDIDATES: usize = 32;
const SAMPLE_ROWS: usize = 256;

/// For each partition of a shuffle, a value that goes there. Should Ballista hash otherwise, some tasks would get
/// several ranges, and their files would overlap; no row would be wrong.
pub(crate) fn labels_for(partitions: usize) -> Result<Vec<u32>> {
    let candidates: ArrayRef = Arc::new(UInt32Array::from_iter_values(0..(partitions * CANDIDATES) as u32));
    let mut hashes = vec![0; candidates.len()];
    create_hashes(&[candidates], REPARTITION_RANDOM_STATE.random_state(), &mut hashes)?;
    let mut labels = vec![None; partitions];
    for (hash, candidate) in hashes.into_iter().zip(0..) {
        labels[(hash % partitions as u64) as usize].get_or_insert(candidate);
    }
    labels.into_iter().collect::<Option<_>>().ok_or_else(|| Error::internal("no value goes to a shuffle's partition"))
}

/// Keeps a few hundred rows, evenly spaced among however many it is given.
#[derive(Default)]
pub(crate) struct Sampler {
    pub kept: Frame,
    seen: usize,
    /// Every row whose number is a multiple of two to this power is kept.
    thinnings: u32,
}

impl Sampler {
    pub fn push(&mut self, rows: &Frame) -> Result<()> {
        let stride = 1 << self.thinnings;
        let first = self.seen.next_multiple_of(stride) - self.seen;
        let picked = rows.take((first as u32..rows.len() as u32).step_by(stride).collect())?;
        self.seen += rows.len();
        self.kept = Frame::concat(&[std::mem::take(&mut self.kept), picked])?;
        while self.kept.len() > SAMPLE_ROWS {
            self.kept = self.kept.filter_by(|row| row % 2 == 0)?;
            self.thinnings += 1;
        }
        Ok(())
    }
}
