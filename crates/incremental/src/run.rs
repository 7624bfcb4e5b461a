//! One refresh: each node's change in turn, inputs first.
//!
//! So when a rule runs, every state below it is already up to date, and a lookup finds present rows. Every change
//! that is recorded has been cancelled: no row in it has both signs, so each is in the table now or was before.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::{SortColumn, lexsort_to_indices};
use datafusion::error::Result;

use crate::data::{Access, Data, Late, Lateness, Source, StateId};
use crate::delta::Delta;
use crate::event::Clock;
use crate::graph::{NodeId, Op};
use crate::plan::Refreshed;
use crate::program::{Program, state_of};
use crate::rules::Rule;

pub struct Run<'a> {
    pub program: &'a Program,
    pub data: &'a mut dyn Data,
    /// The changes so far that are not empty.
    changes: BTreeMap<NodeId, Delta>,
    read_whole: Vec<Source>,
    /// The changes to each state that close in this very refresh, and so are never written.
    closed: BTreeMap<StateId, Delta>,
    late: Vec<Late>,
}

impl<'a> Run<'a> {
    pub fn new(program: &'a Program, data: &'a mut dyn Data) -> Self {
        Self {
            program,
            data,
            changes: BTreeMap::new(),
            read_whole: Vec::new(),
            closed: BTreeMap::new(),
            late: Vec::new(),
        }
    }

    pub fn finish(mut self) -> Result<Refreshed> {
        let program = self.program;
        let (mut oversized, mut largest_group) = (BTreeSet::new(), 0);
        for (id, rule) in &program.rules {
            let (node, inputs) = (&program.graph[*id], program.graph[*id].op.inputs());
            let is_fed = inputs.is_empty() || inputs.iter().any(|input| self.changes.contains_key(input));
            let mut change = match node.changes && (is_fed || matches!(rule, Rule::Timed(_))) {
                true => rule.change(*id, &mut self)?,
                false => Delta::empty(&node.schema),
            };
            if node.emits() {
                change = self.close(*id)?;
            }
            if !change.is_empty() {
                if let Some((aggregate, rows)) = program.oversized_at(*id, &change.rows) {
                    oversized.insert(aggregate);
                    largest_group = rows.max(largest_group);
                }
                self.changes.insert(*id, change);
            }
        }
        // Only now, since the rules above have looked these rows up.
        for home in program.homes.iter().filter(|home| !program.graph[home.node].emits()) {
            self.close(home.node)?;
        }
        let mut change = self.change(program.root);
        if program.unique_key.is_none() && !program.graph[program.root].appends {
            change = change.consolidate()?;
        }
        let change = Delta::from_columns(&program.schema, change.rows.columns().to_vec(), change.weights)?;
        Ok(Refreshed { change, read_whole: self.read_whole, oversized, largest_group, late: self.late })
    }

    /// Takes the closed rows out of a node's state. Returns their change, if that is the node's output.
    fn close(&mut self, id: NodeId) -> Result<Delta> {
        let (node, state) = (&self.program.graph[id], state_of(&self.program.homes, id)?);
        let mut closed = Delta::empty(&node.schema);
        let Some(closing) = &node.closing else { return Ok(closed) };
        let (before, now) = self.bounds(&closing.clock);
        if now > before {
            closed = self.expire(state, closing.column, now, closing.emits)?;
        }
        if !closing.emits {
            return Ok(closed);
        }
        let closed = Delta::concat(&node.schema, [closed].into_iter().chain(self.closed.remove(&state)))?.cancel()?;
        let order = match &node.op {
            Op::Keep(keep) => keep.order.as_slice(),
            _ => std::slice::from_ref(&closing.column),
        };
        let by = order.iter().map(|at| SortColumn { values: closed.rows.column(*at).clone(), options: None });
        let order = lexsort_to_indices(&by.collect::<Vec<_>>(), None)?;
        closed.pick(order.values().to_vec(), order.values().iter().map(|row| closed.weights[*row as usize]).collect())
    }

    pub fn expire(&mut self, state: StateId, column: usize, bound: i64, wanted: bool) -> Result<Delta> {
        Delta::from_batches(&self.program.states[state].schema, &self.data.expire(state, column, bound, wanted)?)
    }

    /// Where a clock stood at the last refresh, and where it stands now.
    pub fn bounds(&self, clock: &Clock) -> (i64, i64) {
        (clock.bound(&|of| self.data.watermark(of).0), clock.bound(&|of| self.data.watermark(of).1))
    }

    /// Reports rows that start with the columns of node `of`.
    pub fn turn_away(&mut self, of: NodeId, rows: &Delta, why: Lateness) {
        let columns = self.program.graph[of].labels.iter().cloned().zip(rows.rows.columns().iter().cloned());
        self.late.extend((!rows.is_empty()).then(|| Late { columns: columns.collect(), why }));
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
        let schema = &self.program.graph[node].schema;
        let stored = Delta::from_batches(schema, &self.data.probe(access, keys)?)?;
        let Some(closed) = (if let Source::State(state) = access.source { self.closed.get(&state) } else { None })
        else {
            return Ok(stored);
        };
        let closed = Delta::from_columns(
            schema,
            closed.rows.project(&access.columns)?.columns().to_vec(),
            closed.weights.clone(),
        )?;
        // What it removes of the rows that were not asked for finds nothing to cancel.
        stored.plus(closed)?.cancel()?.signed(1)
    }

    pub fn note_read_whole(&mut self, source: Source) {
        if !self.read_whole.contains(&source) {
            self.read_whole.push(source);
        }
    }

    /// Stores a change in which no row has both signs.
    pub fn write(&mut self, state: StateId, change: &Delta) -> Result<()> {
        if change.is_empty() || self.program.states[state].is_output {
            return Ok(());
        }
        let Some(closing) = &self.program.graph[self.program.homes[state].node].closing else {
            return self.data.write_state(state, change);
        };
        let (closed, open) = change.split_at(closing.column, self.bounds(&closing.clock).1)?;
        self.closed.insert(state, closed);
        if open.is_empty() { Ok(()) } else { self.data.write_state(state, &open) }
    }
}
