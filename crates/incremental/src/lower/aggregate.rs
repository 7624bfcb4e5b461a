//! Aggregates, with the extra columns that their upkeep needs. Grouping sets are a union of one aggregate each.

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, powerset};
use datafusion::logical_expr::{self as logical, Expr, GroupingSet, lit};

use super::calls::{Upkeep, as_call, average, count_of_rows, count_of_values, sum_for_average, upkeep};
use super::{Lowering, intern, split};
use crate::functions::{Percentile, canonical};
use crate::graph::{Aggregate, Graph, NodeId, Op};
use crate::plan::AggregateId;
use crate::scalar::{column, columns, type_of};

/// One of an aggregate's grouping sets.
pub struct KeySet {
    pub groups: Vec<Expr>,
    /// What its rows have in the aggregate's columns, up to the calls.
    pub keys: Vec<GroupingKey>,
}

pub enum GroupingKey {
    /// One of the set's own groups, by its place.
    Group(usize),
    Constant(ScalarValue),
}

pub fn grouping_keys(plan: &logical::Aggregate, sets: &[Vec<Expr>]) -> Result<Vec<KeySet>> {
    let all = grouping_set_to_exprlist(&plan.group_expr)?;
    let masks: Vec<Vec<bool>> = sets.iter().map(|set| all.iter().map(|key| set.contains(key)).collect()).collect();
    let mut found = Vec::new();
    for (number, mask) in masks.iter().enumerate() {
        let mut groups = Vec::new();
        let mut keys = Vec::new();
        for (at, key) in all.iter().enumerate() {
            keys.push(match mask[at] {
                true => GroupingKey::Group(intern(&mut groups, (*key).clone())),
                false => GroupingKey::Constant(ScalarValue::try_from(plan.schema.field(at).data_type())?),
            });
        }
        // DataFusion's grouping id: a bit for each absent key, below the number of equal sets before this one.
        let repeats = masks[..number].iter().filter(|earlier| *earlier == mask).count() as u64;
        let id = mask.iter().fold(repeats, |id, present| id << 1 | u64::from(!present));
        keys.push(GroupingKey::Constant(ScalarValue::from(id).cast_to(plan.schema.field(all.len()).data_type())?));
        found.push(KeySet { groups, keys });
    }
    Ok(found)
}

impl Lowering<'_> {
    pub(super) fn aggregate(&mut self, plan: &logical::Aggregate) -> Result<NodeId> {
        match plan.group_expr.as_slice() {
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => self.grouping_sets(plan, sets),
            [Expr::GroupingSet(GroupingSet::Rollup(keys))] => {
                self.grouping_sets(plan, &(0..=keys.len()).map(|len| keys[..len].to_vec()).collect::<Vec<_>>())
            }
            [Expr::GroupingSet(GroupingSet::Cube(keys))] => {
                let sets = powerset(keys)?.into_iter().map(|set| set.into_iter().cloned().collect());
                self.grouping_sets(plan, &sets.collect::<Vec<_>>())
            }
            groups => self.grouping_set(plan, groups, 0),
        }
    }

    fn grouping_set(&mut self, plan: &logical::Aggregate, groups: &[Expr], number: usize) -> Result<NodeId> {
        let input = self.node(&plan.input)?;
        let (input, mut exprs) = self.bind_over(input, &[groups, &plan.aggr_expr].concat(), plan.input.schema())?;
        let calls = exprs.split_off(groups.len());
        let groups = exprs;
        let id = intern(&mut self.aggregates, (plan.clone(), number)) as AggregateId;
        // A pipeline cannot build its state again once a group has grown, so it splits from the start.
        let recomputes = |call| upkeep(call, &self.graph[input]).is_ok_and(|it| it == Upkeep::Recompute);
        let splits_now = self.is_pipeline && self.graph[input].changes && calls.iter().any(recomputes);
        if !split::helps(&groups, &calls, &self.graph[input], self.is_pipeline)? {
            grouped(&mut self.graph, input, &groups, &calls, None)
        } else if splits_now || self.split.contains(&id) {
            split::in_parts(&mut self.graph, input, &groups, &calls)
        } else {
            grouped(&mut self.graph, input, &groups, &calls, Some(id))
        }
    }

    fn grouping_sets(&mut self, plan: &logical::Aggregate, sets: &[Vec<Expr>]) -> Result<NodeId> {
        let mut branches = Vec::new();
        for (number, KeySet { groups, keys }) in grouping_keys(plan, sets)?.into_iter().enumerate() {
            let key = |key: GroupingKey| match key {
                GroupingKey::Group(at) => column(at),
                GroupingKey::Constant(value) => lit(value),
            };
            let mut exprs: Vec<Expr> = keys.into_iter().map(key).collect();
            exprs.extend(columns(groups.len()..groups.len() + plan.aggr_expr.len()));
            let node = self.grouping_set(plan, &groups, number)?;
            let node = self.graph.project(node, exprs)?;
            branches.push(self.conform(node, &plan.schema)?);
        }
        self.graph.add(Op::Union(branches))
    }
}

/// The distinct values of some expressions. With none, one row if the input has any.
pub fn distinct(graph: &mut Graph, input: NodeId, keys: &[Expr]) -> Result<NodeId> {
    if !keys.is_empty() {
        return grouped(graph, input, keys, &[], None);
    }
    let counted = grouped(graph, input, &[], &[count_of_rows()], None)?;
    let any = graph.add(Op::Filter(counted, column(0).gt(lit(0_i64))))?;
    graph.project(any, Vec::new())
}

/// A node that yields the groups and then the calls.
pub fn grouped(
    graph: &mut Graph,
    input: NodeId,
    groups: &[Expr],
    calls: &[Expr],
    split_as: Option<AggregateId>,
) -> Result<NodeId> {
    let schema = graph[input].schema.clone();
    let (mut keys, mut kept, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
    for group in groups {
        outputs.push(column(intern(&mut keys, canonical(group.clone(), &type_of(group, &schema)?))));
    }
    let upkeeps = calls.iter().map(|call| upkeep(call, &graph[input])).collect::<Result<Vec<_>>>()?;
    // If one call has to read its group again, the others may as well, and need no columns of their own.
    let running = !upkeeps.contains(&Upkeep::Recompute);
    let mut keep = |call: Expr| column(keys.len() + intern(&mut kept, call));
    for (call, upkeep) in calls.iter().zip(upkeeps) {
        outputs.push(match upkeep {
            Upkeep::Average if running => {
                let sum = sum_for_average(call, &schema)?;
                average(keep(sum.clone()), keep(count_of_values(&sum)?), &type_of(call, &schema)?)
            }
            Upkeep::Sum if running => {
                let sum = keep(call.clone());
                keep(count_of_values(call)?);
                sum
            }
            _ => match Percentile::of(as_call(call)?) {
                Some(percentile) => percentile.unmarked(as_call(call)?, &mut keep),
                None => keep(call.clone()),
            },
        });
    }
    let count = intern(&mut kept, count_of_rows());
    let node = graph.add(Op::Aggregate(Aggregate { input, groups: keys, calls: kept, count, split_as }))?;
    graph.project(node, outputs)
}
