//! Recursive queries. Every row gets one more column, its *level*: the round that made it.
//!
//! The step is lowered as it is written, and then copied with the level carried along. That copy exists only if each
//! of the step's rows comes from one row of the last round, which is also what makes the step linear.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::logical_expr::{self as logical, EmptyRelation, Expr, LogicalPlan, TableScan, lit};

use super::{Lowering, intern};
use crate::functions::canonical;
use crate::graph::{Graph, Join, JoinKind, NodeId, Op, Recursive, Unnest, Working};
use crate::scalar::{as_widened_column, column, columns, inline, schema_of, substitute, types_of};

impl Lowering<'_> {
    pub(super) fn recursive(&mut self, query: &logical::RecursiveQuery, plan: &LogicalPlan) -> Result<NodeId> {
        if self.is_pipeline {
            return not_impl_err!("it is recursive");
        }
        if matches!(*query.recursive_term, LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, .. })) {
            return self.without_step(query);
        }
        let start = self.node(&query.static_term)?;
        let start = self.conform(start, plan.schema())?;
        if self.graph[start].recurs {
            return not_impl_err!("it has one recursion within the step of another");
        }
        let width = self.graph[start].width();
        let value = |(at, data_type)| if query.is_distinct { canonical(column(at), &data_type) } else { column(at) };
        let values: Vec<_> = types_of(&self.graph[start].schema).enumerate().map(value).collect();
        let start = self.graph.project(start, [values.clone(), vec![lit(0_i64)]].concat())?;
        let number = intern(&mut self.recursions, query.clone());
        let node = &self.graph[start];
        let names = plan.schema().fields().iter().map(|field| without_number(field.name()));
        let labels = names.chain(["level"]).map(String::from).collect();
        let working = Working { number, schema: node.schema.clone(), labels, rows: node.rows };
        let working = self.graph.add(Op::Working(working))?;

        self.working.push((query.name.clone(), working));
        let step = self.node(&query.recursive_term);
        self.working.pop();
        let step = self.conform(step?, plan.schema())?;
        let mut carrier = Carrier { graph: &mut self.graph, working, key: Vec::new() };
        let step = carrier.carry(step)?;
        let key = if carrier.key.is_empty() { vec![0] } else { carrier.key };
        let step = self.graph.project(step, [values, vec![column(width) + lit(1_i64)]].concat())?;
        let all =
            self.graph.add(Op::Recursive(Recursive { start, step, working, key, is_distinct: query.is_distinct }))?;
        self.graph.project(all, columns(0..width))
    }

    /// For a step that the optimiser has found to give no row.
    fn without_step(&mut self, query: &logical::RecursiveQuery) -> Result<NodeId> {
        let start = &query.static_term;
        if !query.is_distinct {
            return self.node(start);
        }
        let all_columns = start.schema().columns().into_iter().map(Expr::Column).collect();
        self.node(&LogicalPlan::Aggregate(logical::Aggregate::try_new(start.clone(), all_columns, Vec::new())?))
    }

    /// The last round's rows, if that is what the scan reads.
    pub(super) fn last_round(&mut self, scan: &TableScan) -> Result<Option<NodeId>> {
        let Some((_, working)) = self.working.iter().rfind(|(name, _)| name == scan.table_name.table()) else {
            return Ok(None);
        };
        let shown = scan.projection.clone().unwrap_or_else(|| (0..self.graph[*working].width() - 1).collect());
        self.graph.project(*working, columns(shown)).map(Some)
    }
}

/// The binder tells columns of one name apart as `(name)#2`.
fn without_number(name: &str) -> &str {
    name.rsplit_once(")#").and_then(|(stem, _)| stem.strip_prefix('(')).unwrap_or(name)
}

struct Carrier<'a> {
    graph: &'a mut Graph,
    working: NodeId,
    /// The recursion's columns by which the step's first join looks its rows up.
    key: Vec<usize>,
}

impl Carrier<'_> {
    /// The same node, with the level of the row that each of its rows comes from as a last column.
    fn carry(&mut self, id: NodeId) -> Result<NodeId> {
        let width = self.graph[id].width();
        match self.graph[id].op.clone() {
            _ if id == self.working => self.graph.project(id, columns((0..width).chain([width - 1]))),
            Op::Filter(input, predicate) => {
                let input = self.carry(input)?;
                self.graph.add(Op::Filter(input, predicate))
            }
            Op::Project(input, mut exprs) => {
                exprs.push(column(self.graph[input].width()));
                let input = self.carry(input)?;
                self.graph.project(input, exprs)
            }
            Op::Union(inputs) => {
                let inputs = inputs.into_iter().map(|input| self.carry(input)).collect::<Result<_>>()?;
                self.graph.add(Op::Union(inputs))
            }
            Op::Unnest(mut unnest) => {
                unnest.repeats.push(Some(self.graph[unnest.input].width()));
                let schema = schema_of(types_of(&unnest.schema).chain([DataType::Int64]));
                let input = self.carry(unnest.input)?;
                self.graph.add(Op::Unnest(Unnest { input, schema, ..unnest }))
            }
            Op::Join(join) if !self.graph[join.right].recurs => self.carry_left(join, width),
            Op::Join(join) if !self.graph[join.left].recurs && join.kind == JoinKind::Inner => {
                self.note_key(join.right, join.right_keys());
                let right = self.carry(join.right)?;
                self.graph.add(Op::Join(Join { right, ..join }))
            }
            _ => not_impl_err!("the step of its recursion does more with the last round than filter, compute and join"),
        }
    }

    fn carry_left(&mut self, join: Join, width: usize) -> Result<NodeId> {
        self.note_key(join.left, join.left_keys());
        let level = self.graph[join.left].width();
        let moved = |at: usize| if at < level { at } else { at + 1 };
        let filter = join.filter.as_ref().map(|filter| substitute(filter, |at| Some(column(moved(at))))).transpose()?;
        let left = self.carry(join.left)?;
        let joined = self.graph.add(Op::Join(Join { left, filter, ..join }))?;
        self.graph.project(joined, columns((0..width).map(moved).chain([level])))
    }

    fn note_key(&mut self, id: NodeId, keys: Vec<Expr>) {
        match &self.graph[id].op {
            Op::Working(working) => {
                self.key = keys.iter().filter_map(|key| as_widened_column(key, &working.schema)).collect();
            }
            Op::Filter(input, _) => self.note_key(*input, keys),
            Op::Project(input, exprs) => {
                self.note_key(*input, keys.iter().filter_map(|key| inline(key, exprs).ok()).collect());
            }
            _ => {}
        }
    }
}
