//! A query's incremental plan: derived once, then interpreted at each refresh.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};

use crate::data::{Access, Data, Input, InputId, Late, Source, State, StateId};
use crate::delta::Delta;
use crate::event::WatermarkId;
use crate::explain::Step;
use crate::forward::{Watermarks, forward};
use crate::graph::{NodeId, Op};
use crate::program::Program;
use crate::rules::Rule;
use crate::run::Run;
use crate::{build, explain, lower, rewrite};

/// Names one aggregate of a query. The same query gives the same ids, whichever of them are split.
pub type AggregateId = u32;

/// The choices that shape a plan.
#[derive(Clone, Debug)]
pub struct Options {
    /// Aggregates to keep in levels, so that a change to a huge group reads only a small part of it.
    pub split: BTreeSet<AggregateId>,
    /// An aggregate that would gain from splitting is reported once one of its groups has more rows than this.
    pub max_cell_rows: i64,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    View,
    /// It reads no input twice, turns late rows away and forgets what is behind its watermark.
    Pipeline {
        emits_on_close: bool,
        /// If not, a join on an interval keeps all its rows, and so takes late ones too.
        ends_intervals: bool,
    },
}

impl Default for Options {
    fn default() -> Self {
        Self { split: BTreeSet::new(), max_cell_rows: 10_000, mode: Mode::View }
    }
}

/// Why [`prepare`] gave no plan.
#[derive(Debug)]
pub enum PrepareError {
    /// The query can only be run in full; the text says why, in the user's terms.
    NotIncremental(String),
    /// The query cannot be planned at all.
    Invalid(DataFusionError),
}

impl From<DataFusionError> for PrepareError {
    fn from(error: DataFusionError) -> Self {
        Self::Invalid(error)
    }
}

impl std::fmt::Display for PrepareError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotIncremental(reason) => f.write_str(reason),
            Self::Invalid(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for PrepareError {}

/// What one refresh found.
#[derive(Debug)]
pub struct Refreshed {
    /// The view's change, less the parts given to [`Data::hold_output`]. No row in it has both signs. With a unique
    /// key, a key has at most one row of weight -1 and one of 1 in the whole change.
    pub change: Delta,
    /// Tables that had to be read whole (other than states of one row).
    pub read_whole: Vec<Source>,
    /// Aggregates to add to [`Options::split`].
    pub oversized: BTreeSet<AggregateId>,
    /// The rows in the largest group of those.
    pub largest_group: i64,
    pub late: Vec<Late>,
}

/// What a build reads.
#[derive(Clone, Copy)]
pub struct Tables<'a> {
    /// An input with the schema it had in [`prepare`], or a state already built.
    pub source: &'a dyn Fn(Source) -> Result<Arc<dyn TableSource>>,
    /// The lowest of these watermarks.
    pub watermark: &'a dyn Fn(&[WatermarkId]) -> i64,
    /// The view's clock, in microseconds since 1970.
    pub now: i64,
}

/// How to keep one query's result up to date. It holds no input's provider, so it stays valid while their schemas do.
#[derive(Debug)]
pub struct Plan {
    program: Program,
    watermarks: Watermarks,
}

/// Derives the incremental plan of a query, given as the SQL planner made it: neither analysed nor optimised.
///
/// `input` recognises the scans of tables that can change. Any other scan is taken to be constant.
pub fn prepare(
    query: &LogicalPlan,
    session: &SessionState,
    input: &dyn Fn(&TableScan) -> Option<Input>,
    options: &Options,
) -> Result<Plan, PrepareError> {
    let optimised = rewrite::optimise(query, session, options.mode)?;
    let (graph, root) = lower::lower(&optimised, input, options).map_err(|error| match error {
        DataFusionError::NotImplemented(reason) => PrepareError::NotIncremental(reason),
        other => PrepareError::Invalid(other),
    })?;
    let (graph, root, watermarks) = match options.mode {
        Mode::View => (graph, root, Watermarks::default()),
        Mode::Pipeline { emits_on_close, ends_intervals } => forward(&graph, root, emits_on_close, ends_intervals)?,
    };
    Ok(Plan { program: Program::compile(graph, root, optimised.schema(), session, options)?, watermarks })
}

impl Plan {
    /// The view's columns: the query's names and types, all nullable.
    pub fn schema(&self) -> &SchemaRef {
        &self.program.schema
    }

    /// Columns in which no two rows of the view agree, NULL counting as a value. Empty if it has at most one row.
    pub fn unique_key(&self) -> Option<&[usize]> {
        self.program.unique_key.as_deref()
    }

    /// Whether no change ever removes a row of the result.
    pub fn appends(&self) -> bool {
        self.program.graph[self.program.root].appends
    }

    /// Empty for a view.
    pub fn watermarks(&self) -> &Watermarks {
        &self.watermarks
    }

    /// The inputs that the result depends on.
    pub fn inputs(&self) -> &[InputId] {
        &self.program.inputs
    }

    /// The columns of an input that some step reads.
    pub fn columns_read(&self, input: InputId) -> BTreeSet<usize> {
        let ops = self.program.rules.keys().map(|id| &self.program.graph[*id].op);
        let scans = ops.filter_map(|op| if let Op::Scan(scan) = op { Some(scan) } else { None });
        scans.filter(|scan| scan.input == input).flat_map(|scan| scan.columns.iter().copied()).collect()
    }

    /// The tables to keep, each after those that it is built from.
    pub fn states(&self) -> &[State] {
        &self.program.states
    }

    /// Every access that a refresh can pass to [`Data::probe`].
    pub fn accesses(&self) -> &[Access] {
        &self.program.accesses
    }

    /// A query for a state's whole contents, unsorted, from the inputs and earlier states.
    pub fn build_state(&self, state: StateId, tables: Tables) -> Result<LogicalPlan> {
        build::state(&self.program, state, tables)
    }

    /// A query for the view's whole contents, from the inputs and every state that is not the output itself.
    pub fn build_output(&self, tables: Tables) -> Result<LogicalPlan> {
        build::output(&self.program, tables)
    }

    /// A state's column of group sizes, and the aggregate to add to [`Options::split`] if one is too large.
    pub fn group_sizes(&self, state: StateId) -> Option<(usize, AggregateId)> {
        let home = self.program.homes.get(state)?;
        let Op::Aggregate(aggregate) = &self.program.graph[home.node].op else { return None };
        Some((*home.columns.get(aggregate.groups.len() + aggregate.count)?, aggregate.split_as?))
    }

    /// The aggregate to add to [`Options::split`], if a state of this many rows shows that finding one group's rows
    /// would read over `most` rows. Under a filter, that can be so however small the groups are.
    pub fn too_coarse(&self, state: StateId, groups: u64, most: i64) -> Option<AggregateId> {
        let graph = &self.program.graph;
        let Op::Aggregate(aggregate) = &graph[self.program.homes.get(state)?.node].op else { return None };
        aggregate.split_as.filter(|_| graph[aggregate.input].rows / groups.max(1) > most.unsigned_abs())
    }

    /// About how many pairs of rows a full run compares, in the joins that no equality or band narrows down.
    pub fn pairs_compared(&self) -> u64 {
        let graph = &self.program.graph;
        let pairs = |id: &NodeId| match &graph[*id].op {
            Op::Join(join) if join.on.is_empty() && !join.is_banded => {
                graph[join.left].rows.saturating_mul(graph[join.right].rows)
            }
            _ => 0,
        };
        self.program.rules.keys().map(pairs).fold(0, u64::saturating_add)
    }

    /// Brings the states up to date and returns the view's change. After an error, discard what was written.
    ///
    /// It blocks, so call it on a plain thread; one that has entered a Tokio runtime, if a constant scan needs that.
    pub fn refresh(&self, data: &mut dyn Data) -> Result<Refreshed> {
        Run::new(&self.program, data).finish()
    }

    /// Whether rows enter and leave the result as time passes.
    pub fn follows_clock(&self) -> bool {
        self.program.rules.values().any(|rule| matches!(rule, Rule::Clocked(_)))
    }

    /// The first time after the clock's at which the result may change by itself. The states must be up to date.
    pub fn next_change(&self, data: &mut dyn Data) -> Result<Option<i64>> {
        let mut run = Run::new(&self.program, data);
        let mut times = Vec::new();
        for rule in self.program.rules.values() {
            if let Rule::Clocked(rule) = rule {
                times.extend(rule.next_change(&mut run)?);
            }
        }
        Ok(times.into_iter().min())
    }

    /// The plan in the user's terms, inputs first.
    pub fn explain(&self) -> Vec<Step> {
        explain::steps(&self.program)
    }
}
