//! Keeps a filter from growing without bound on its way down.
//!
//! To move a filter below a projection, DataFusion puts each column's definition in place of each mention of it. Under n
//! steps such as `CASE WHEN x > 0 THEN x - 1 ELSE x END AS x`, the filter `x > 2` ends with 3^n mentions of `x`.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};

/// How many nodes one step may add to a term by repeating definitions.
const MOST_REPEATED_NODES: usize = 64;
const MOST_ADDED_MENTIONS: usize = 256;

/// Has `push_down` move a filter, less the terms that would swell.
pub(crate) fn without_swelling(
    plan: LogicalPlan,
    push_down: impl Fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
) -> Result<Transformed<LogicalPlan>> {
    let (terms, input) = stacked_filters(&plan);
    let (staying, moving): (Vec<&Expr>, Vec<&Expr>) = terms.into_iter().partition(|term| swells(term, input));
    let Some(staying) = conjunction(staying.into_iter().cloned()) else { return push_down(plan) };
    let Some(moving) = conjunction(moving.into_iter().cloned()) else { return Ok(Transformed::no(plan)) };
    let moved = push_down(filtered(input.clone(), moving)?)?;
    Ok(Transformed::yes(filtered(moved.data, staying)?))
}

fn filtered(input: LogicalPlan, predicate: Expr) -> Result<LogicalPlan> {
    Filter::try_new(predicate, Arc::new(input)).map(LogicalPlan::Filter)
}

/// The terms of the filters at the top of a plan, which DataFusion moves as one, lowest first; and what is under them.
fn stacked_filters(plan: &LogicalPlan) -> (Vec<&Expr>, &LogicalPlan) {
    let LogicalPlan::Filter(filter) = plan else { return (Vec::new(), plan) };
    let (mut terms, input) = stacked_filters(&filter.input);
    terms.extend(split_conjunction(&filter.predicate));
    (terms, input)
}

fn swells(term: &Expr, input: &LogicalPlan) -> bool {
    let definitions = match input {
        LogicalPlan::Projection(projection) => &projection.expr,
        LogicalPlan::Aggregate(aggregate) => &aggregate.group_expr,
        _ => return false,
    };
    let repeated_nodes = |(column, count): (&Column, usize)| {
        let definition = definitions.get(input.schema().maybe_index_of_column(column)?)?;
        Some((count - 1) * (nodes(definition) - 1))
    };
    term.column_refs_counts().into_iter().filter_map(repeated_nodes).sum::<usize>() > MOST_REPEATED_NODES
}

/// In search of an outer join, DataFusion takes a copy of a filter through all the projections below it at once.
pub(crate) fn swells_through_projections(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Filter(filter) = plan else { return false };
    let mut mentions = filter.predicate.column_refs_counts();
    let most = mentions.values().sum::<usize>() + MOST_ADDED_MENTIONS;
    let mut step = filter.input.as_ref();
    while let LogicalPlan::Projection(projection) = step {
        for (column, count) in std::mem::take(&mut mentions) {
            let Some(at) = projection.schema.maybe_index_of_column(column) else { continue };
            for (below, times) in projection.expr[at].column_refs_counts() {
                *mentions.entry(below).or_default() += count * times;
            }
        }
        if mentions.values().sum::<usize>() > most {
            return true;
        }
        step = &projection.input;
    }
    false
}

fn nodes(expr: &Expr) -> usize {
    let mut count = 0;
    // The walk fails only if the visitor does.
    let _ = expr.apply(|part| {
        count += usize::from(!matches!(part, Expr::Alias(_)));
        Ok(TreeNodeRecursion::Continue)
    });
    count
}
