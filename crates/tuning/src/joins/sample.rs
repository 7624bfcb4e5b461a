//! What a few slices of a table tell about the whole.

use arrow::array::RecordBatch;
use datafusion::catalog::Session;
use datafusion::common::hash_utils::{RandomState, with_hashes};
use datafusion::common::{DFSchema, cast::as_boolean_array};
use datafusion::logical_expr::Expr;
use hashbrown::HashSet;

/// Stands for the rows that a scan will read.
pub struct Sample {
    pub rows: usize,
    /// Runs of neighbouring rows from places spread over the scan, in its columns. There may be none.
    pub slices: Vec<RecordBatch>,
}

impl Sample {
    fn sampled_rows(&self) -> usize {
        self.slices.iter().map(RecordBatch::num_rows).sum()
    }

    /// The share of the rows for which `condition` is true. `None` if it cannot be tried.
    pub(super) fn share_passing(&self, condition: &Expr, schema: &DFSchema, session: &dyn Session) -> Option<f64> {
        if self.slices.is_empty() || condition.is_volatile() {
            return None;
        }
        let condition = session.create_physical_expr(condition.clone(), schema).ok()?;
        let mut passing = 0;
        for slice in &self.slices {
            let verdicts = condition.evaluate(slice).ok()?.into_array(slice.num_rows()).ok()?;
            passing += as_boolean_array(&verdicts).ok()?.true_count();
        }
        // A condition that no sampled row meets is rare, and not impossible.
        Some((passing as f64).max(0.5) / self.sampled_rows().max(1) as f64)
    }

    /// About how many different values a column has.
    ///
    /// The slices are dealt into two halves. If those have `a` and `b` values and share `m`, the column has about
    /// `a * b / m`. If they share none, as with a key or a column that the table is sorted by, the values grow with the
    /// rows.
    pub(super) fn distinct_values(&self, column: usize) -> f64 {
        let mut halves = [HashSet::<u64>::new(), HashSet::new()];
        for (number, slice) in self.slices.iter().enumerate() {
            let note = |hashes: &[u64]| {
                halves[number % 2].extend(hashes);
                Ok(())
            };
            if with_hashes([slice.column(column)], &RandomState::default(), note).is_err() {
                return self.rows as f64;
            }
        }
        let [even, odd] = &halves;
        let shared = even.intersection(odd).count();
        let seen = even.len() + odd.len() - shared;
        if seen == 0 {
            return self.rows as f64;
        }
        let growing = seen as f64 * self.rows as f64 / self.sampled_rows() as f64;
        match shared {
            0 => growing,
            _ => growing.min((even.len() * odd.len()) as f64 / shared as f64),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};

    use super::*;

    /// The estimate for a million rows, each with the value that `value` gives for its number.
    fn distinct(value: impl Fn(i64) -> i64) -> f64 {
        let slice = |start: i64| {
            let values = Int64Array::from_iter_values((start..start + 512).map(&value));
            RecordBatch::try_from_iter([("c", Arc::new(values) as ArrayRef)]).unwrap()
        };
        Sample { rows: 1_000_000, slices: (0..8).map(|number| slice(number * 125_000)).collect() }.distinct_values(0)
    }

    #[test]
    fn distinct_values_are_near_the_truth_whether_sorted_or_scattered() {
        let scattered = |row: i64| ((row as u64).pow(2).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 33) as i64;
        assert_eq!(distinct(|row| row), 1_000_000.0);
        assert_eq!(distinct(|row| row / 4), 250_000.0);
        assert_eq!(distinct(|row| scattered(row) % 25), 25.0);
        assert!((7_000.0..14_000.0).contains(&distinct(|row| scattered(row) % 10_000)));
    }
}
