//! A filter's most selective condition, by which its scan can pick rows before it reads their other columns.

use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;

use super::column_test::ColumnTest;

/// The filter sets it once it has seen that few rows pass. It still tests every row, so a scan may ignore this.
pub type LeadSlot = Arc<OnceLock<Lead>>;

/// The same scan, watching the slot. `None` if it is of a kind that cannot.
pub type FollowLead = fn(&dyn ExecutionPlan, LeadSlot) -> Option<Arc<dyn ExecutionPlan>>;

pub struct Lead {
    /// Its place among the scan's columns.
    pub column: usize,
    pub(super) test: ColumnTest,
}

impl Lead {
    /// Picking rows pays only if fewer than one in this many pass, since a page is decoded up to its last wanted row.
    pub const RARITY: usize = 40;

    pub fn passing(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        self.test.passing(values, &BooleanBuffer::new_set(values.len()))
    }
}
