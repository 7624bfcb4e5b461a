//! One refresh: each node's change in turn, inputs first.
//!
//! So when a rule runs, every state below it is already up to date, and a lookup finds present rows. Every change
//! that is recorded has been cancelled: no row in it has both signs, so each is in the table now or was before.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::arrow::array::ArrayRef;
use datafusion::error::Result;

use crate::data::{Access, Data, Source, StateId};
use crate::delta::Delta;
use crate::graph::NodeId;
use crate::plan::Refreshed;
use crate::program::Program;

pub struct Run<'a> {
    pub program: &'a Program,
    pub data: &'a mut dyn Data,
    /// The changes so far that are not empty.
    changes: BTreeMap<NodeId, Delta>,
    read_whole: Vec<Source>,
}

impl<'a> Run<'a> {
    pub fn new(program: &'a Program, data: &'a mut dyn Data) -> Self {
        Self { program, data, changes: BTreeMap::new(), read_whole: Vec::new() }
    }

    pub fn finish(mut self) -> Result<Refreshed> {
        let program = self.program;
        let (mut oversized, mut largest_group) = (BTreeSet::new(), 0);
        for (id, rule) in &program.rules {
            let inputs = program.graph[*id].op.inputs();
            if !inputs.is_empty() && !inputs.iter().any(|input| self.changes.contains_key(input)) {
                continue;
            }
            let change = rule.change(*id, &mut self)?;
            if !change.is_empty() {
                if let Some((aggregate, rows)) = program.oversized_at(*id, &change.rows, |at| at) {
                    oversized.insert(aggregate);
                    largest_group = rows.max(largest_group);
                }
                self.changes.insert(*id, change);
            }
        }
        let mut change = self.change(program.root);
        if program.unique_key.is_none() {
            change = change.consolidate()?;
        }
        let change = Delta::from_columns(&program.schema, change.rows.columns().to_vec(), change.weights)?;
        Ok(Refreshed { change, read_whole: self.read_whole, oversized, largest_group })
    }

    /// The change of a node whose turn has passed; for any other, nothing.
    pub fn change(&self, node: NodeId) -> Delta {
        self.changes.get(&node).cloned().unwrap_or_else(|| Delta::empty(&self.program.graph[node].schema))
    }

    /// At least the rows of a scan or a state that have these keys.
    pub fn probe(&mut self, node: NodeId, access: &Access, keys: &[ArrayRef]) -> Result<Delta> {
        let one_row = self.program.graph[node].unique.iter().any(Vec::is_empty);
        if access.keys.is_empty() && !one_row {
            self.note_read_whole(access.source);
        }
        Delta::from_batches(&self.program.graph[node].schema, &self.data.probe(access, keys)?)
    }

    pub fn note_read_whole(&mut self, source: Source) {
        if !self.read_whole.contains(&source) {
            self.read_whole.push(source);
        }
    }

    /// Stores a consolidated change.
    pub fn write(&mut self, state: StateId, change: &Delta) -> Result<()> {
        if change.is_empty() || self.program.states[state].is_output {
            return Ok(());
        }
        self.data.write_state(state, change)
    }
}
