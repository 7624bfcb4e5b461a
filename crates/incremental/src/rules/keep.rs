//! Stores its input, for the rule above to look up, or until a watermark lets it go:
//!
//! ```text
//! dK = dX
//! dK = added(dX) - stored(keys that dL removes)       above a lookup, whose answer for L may have changed since
//! ```

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;

use crate::data::StateId;
use crate::delta::Delta;
use crate::graph::{self, NodeId};
use crate::keys::KeySet;
use crate::lookup::{LookupId, Planner};
use crate::program::state_of;
use crate::run::Run;
use crate::scalar::{Scalar, evaluate_all};

#[derive(Debug)]
pub struct Keep {
    input: NodeId,
    state: StateId,
    stored_schema: SchemaRef,
    /// The keys that are not columns of the input. The state has them after those.
    computed: Vec<Scalar>,
    /// The looking side, its key, and the state's rows by that key.
    recalls: Option<(NodeId, Vec<usize>, LookupId)>,
}

impl Keep {
    pub fn compile(keep: &graph::Keep, id: NodeId, planner: &mut Planner) -> Result<Self> {
        let (schema, state) = (&planner.graph[id].schema, state_of(planner.homes, id)?);
        let recalls =
            keep.recalls.clone().map(|(side, key)| planner.lookup(id, keep.keys.clone()).map(|by| (side, key, by)));
        Ok(Self {
            input: keep.input,
            state,
            stored_schema: Arc::clone(&planner.states[state].schema),
            computed: planner.compiler.scalars(&keep.layout(schema)?.1, schema)?,
            recalls: recalls.transpose()?,
        })
    }

    pub fn change(&self, run: &mut Run) -> Result<Delta> {
        let mut change = run.change(self.input);
        if let Some((side, key, stored)) = &self.recalls {
            let removed = run.change(*side).signed(-1)?;
            let keys: Vec<_> = key.iter().map(|at| Arc::clone(removed.rows.column(*at))).collect();
            change = change.signed(1)?.minus(run.fetch(*stored, &KeySet::new(&keys, removed.len())?)?)?.cancel()?;
        }
        let columns = [change.rows.columns().to_vec(), evaluate_all(&self.computed, &change.rows)?].concat();
        run.write(self.state, &Delta::from_columns(&self.stored_schema, columns, change.weights.clone())?)?;
        Ok(change)
    }
}
