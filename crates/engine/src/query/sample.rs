//! Samples of stored tables, by which a plan's joins are ordered.

use datafusion::common::Result;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableScan;
use evenkeel_tuning::{Sample, Tables};

use super::Provider;
use super::provider::Reading;

/// Each slice costs a read of every column, from object storage too.
const MOST_SLICES: usize = 8;
const ROWS_PER_SLICE: usize = 32_768;
const SLICE_ROWS: usize = 512;

pub(super) struct StoredTables<'a> {
    pub session: &'a SessionState,
    pub large_rows: usize,
}

/// `None` unless the scan reads a stored table's rows.
fn provider_of(scan: &TableScan) -> Option<Provider> {
    let provider = source_as_provider(&scan.source).ok()?;
    Provider::of(provider.as_ref()).filter(|provider| provider.shows_rows()).cloned()
}

impl Tables for StoredTables<'_> {
    fn is_large(&self, scan: &TableScan) -> bool {
        provider_of(scan).is_some_and(|provider| provider.table.object().row_count() as usize >= self.large_rows)
    }

    fn sample(&self, scan: &TableScan) -> Result<Option<Sample>> {
        let Some(provider) = provider_of(scan) else { return Ok(None) };
        let reading = provider.reading(self.session, scan.projection.as_ref(), &scan.filters)?;
        Ok(Some(sample(&reading)?))
    }
}

fn sample(reading: &Reading) -> crate::Result<Sample> {
    let rows: usize = reading.tasks.iter().map(|task| task.rows).sum();
    let columns = reading.shown.needed_as_views();
    let count = (rows / ROWS_PER_SLICE).clamp(2, MOST_SLICES);
    let mut starts = (0..rows).step_by(rows.div_ceil(count).max(SLICE_ROWS)).peekable();
    let mut slices = Vec::new();
    let mut rows_before = 0;
    for task in &reading.tasks {
        while let Some(start) = starts.next_if(|&start| start < rows_before + task.rows) {
            if let Some(frame) = task.excerpt(start - rows_before, SLICE_ROWS, &columns)? {
                slices.push(reading.shown.batch(&frame)?);
            }
        }
        rows_before += task.rows;
    }
    Ok(Sample { rows, slices })
}
