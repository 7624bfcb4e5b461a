//! How far down a plan a test of a join's keys may move.

use std::sync::Arc;

use datafusion::common::{JoinSide, JoinType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;

use super::Plan;
use super::join_keys::KeyTest;

/// A column of one of a step's inputs.
struct Source {
    input: usize,
    column: usize,
}

/// The tests for each input of `step`. Those that cannot move are dropped, since their join tests every row anyway.
pub(super) fn pass_down(step: &Plan, tests: Vec<KeyTest>) -> Vec<Vec<KeyTest>> {
    let mut passed = vec![Vec::new(); step.children().len()];
    // With fewer rows below a limit, other rows would come through it.
    if step.fetch().is_some() {
        return passed;
    }
    for test in tests {
        if step.is::<UnionExec>() {
            passed.iter_mut().for_each(|tests| tests.push(test.clone()));
        } else if let Some(source) = source_of(step, test.column) {
            passed[source.input].push(test.on_column(source.column));
        }
    }
    passed
}

/// The input's column that `column` copies, if leaving out that input's rows takes only rows with their values from `step`.
fn source_of(step: &Plan, column: usize) -> Option<Source> {
    let copied = |expr: &Arc<dyn PhysicalExpr>| Some(expr.downcast_ref::<Column>()?.index());
    let column = if step.is::<CooperativeExec>() || step.is::<RepartitionExec>() || step.is::<CoalescePartitionsExec>()
    {
        column
    } else if let Some(filter) = step.downcast_ref::<FilterExec>() {
        filter.projection().as_ref().map_or(column, |kept| kept[column])
    } else if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
        copied(&projection.expr()[column].expr)?
    } else if let Some(aggregate) = step.downcast_ref::<AggregateExec>() {
        let is_plain = aggregate.group_expr().is_single() && aggregate.limit_options().is_none();
        copied(&aggregate.group_expr().expr().get(column).filter(|_| is_plain)?.0)?
    } else {
        return source_in_join(step.downcast_ref()?, column);
    };
    Some(Source { input: 0, column })
}

/// The other side of an outer join is left alone: without a row there, its partners would gain NULLs.
fn source_in_join(join: &HashJoinExec, column: usize) -> Option<Source> {
    use JoinType::*;
    let (_, sources) = build_join_schema(&join.left.schema(), &join.right.schema(), &join.join_type);
    let source = &sources[join.projection.as_ref().map_or(column, |kept| kept[column])];
    let input = match (source.side, join.join_type) {
        _ if join.null_aware => return None,
        (JoinSide::Left, Inner | Left | LeftSemi | LeftAnti | LeftMark) => 0,
        (JoinSide::Right, Inner | Right | RightSemi | RightAnti | RightMark) => 1,
        _ => return None,
    };
    Some(Source { input, column: source.index })
}
