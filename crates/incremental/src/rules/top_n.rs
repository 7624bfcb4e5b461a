//! The state holds the whole input, sorted, so that a row which leaves the head has a successor:
//!
//! ```text
//! dT = head(stored + dX) - head(stored)
//! ```
//!
//! Rows with equal keys are equal, so the head is well defined.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::sort_to_indices;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;

use crate::data::{Source, StateId};
use crate::delta::Delta;
use crate::graph::{self, NodeId};
use crate::lookup::Planner;
use crate::program::state_of;
use crate::run::Run;

#[derive(Debug)]
pub struct TopN {
    input: NodeId,
    state: StateId,
    schema: SchemaRef,
    skip: usize,
    /// The number of rows up to the last that is wanted; absent for an OFFSET with no LIMIT.
    end: Option<usize>,
}

impl TopN {
    pub fn compile(top: &graph::TopN, id: NodeId, planner: &Planner) -> Result<Self> {
        Ok(Self {
            input: top.input,
            state: state_of(planner.homes, id)?,
            schema: Arc::clone(&planner.graph[id].schema),
            skip: top.skip,
            end: top.fetch.map(|fetch| fetch.saturating_add(top.skip)),
        })
    }

    pub fn change(&self, run: &mut Run) -> Result<Delta> {
        let (change, before) = (run.change(self.input).consolidate()?, self.rows(run)?);
        run.write(self.state, &change)?;
        if self.lies_beyond(&change, &before) {
            return Ok(Delta::empty(&self.schema));
        }
        self.rows(run)?.minus(before)?.consolidate()
    }

    fn lies_beyond(&self, change: &Delta, head: &Delta) -> bool {
        let last = head.rows.column(0).as_binary::<i32>().iter().next_back();
        let full = self.end == Some(self.skip + head.len());
        full && change.rows.column(0).as_binary::<i32>().iter().all(|key| Some(key) > last)
    }

    /// The present rows, in order.
    pub fn rows(&self, run: &mut Run) -> Result<Delta> {
        if self.end.is_none() {
            run.note_read_whole(Source::State(self.state));
        }
        let head = Delta::from_batches(&self.schema, &run.data.head(self.state, self.end.unwrap_or(usize::MAX))?)?;
        let order = sort_to_indices(head.rows.column(0), None, self.end)?;
        let wanted: Vec<_> = order.values().iter().skip(self.skip).copied().collect();
        let weights = vec![1; wanted.len()];
        head.pick(wanted, weights)
    }
}
