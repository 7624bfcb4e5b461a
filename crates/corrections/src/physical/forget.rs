//! An outer join and a grouping set put NULLs into a column that was constant. DataFusion goes on taking it for a
//! constant, and so would not sort or partition by it. It also takes some windows' results for sorted, which they are not.
//! A step that passes rows on, and nothing known of them, stops both.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::SetMonotonicity;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, SlidingAggregateWindowExpr, WindowExpr};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};

fn adds_nulls(plan: &dyn ExecutionPlan) -> bool {
    let plan = plan as &dyn std::any::Any;
    let join = (plan.downcast_ref::<HashJoinExec>().map(|join| *join.join_type()))
        .or_else(|| plan.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type()))
        .or_else(|| plan.downcast_ref::<SortMergeJoinExec>().map(SortMergeJoinExec::join_type));
    join.is_some_and(|kind| kind.is_outer())
        || plan.downcast_ref::<AggregateExec>().is_some_and(|it| !it.group_expr().is_single())
}

fn window_calls(plan: &Arc<dyn ExecutionPlan>) -> &[Arc<dyn WindowExpr>] {
    let bounded = plan.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr);
    bounded.or(plan.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr)).unwrap_or_default()
}

/// Where `b = 2`, DataFusion sorts by `a % b` for a window that is partitioned by `a % 2`, and then misses that order.
fn partitions_by_expression(plan: &Arc<dyn ExecutionPlan>) -> bool {
    window_calls(plan).iter().flat_map(|call| call.partition_by()).any(|key| !key.is::<Column>())
}

/// DataFusion takes the results of `max`, `min` and `count` over a frame for sorted. They are not: a running `max` is NULL
/// until its first value, and a sliding frame also loses rows.
fn claims_false_order(call: &Arc<dyn WindowExpr>) -> bool {
    let is_monotonic = |it: &AggregateFunctionExpr| it.set_monotonicity() != SetMonotonicity::NotMonotonic;
    if let Some(sliding) = call.as_any().downcast_ref::<SlidingAggregateWindowExpr>() {
        return is_monotonic(sliding.get_aggregate_expr());
    }
    let is_running = !call.get_window_frame().end_bound.is_unbounded();
    let aggregate = call.as_any().downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    is_running && aggregate.is_some_and(|it| is_monotonic(it) && it.is_nullable())
}

/// Forgets the order that a window wrongly claims for its results.
pub(super) fn forget_window_order(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    match window_calls(&plan).iter().any(claims_false_order) {
        true => Ok(Transformed::yes(ForgetExec::over(plan))),
        false => Ok(Transformed::no(plan)),
    }
}

pub(super) fn forget_constants(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    if partitions_by_expression(&plan) && plan.children().into_iter().any(knows_equalities) {
        let inputs = plan.children().into_iter().cloned().map(ForgetExec::over).collect();
        return replace_children_if_necessary(plan, inputs).map(Transformed::yes);
    }
    let has_constants = |input: &&Arc<dyn ExecutionPlan>| !input.equivalence_properties().constants().is_empty();
    // A grouping set can also put a NULL into one of two equal columns.
    let parts_equals = plan.is::<AggregateExec>() && knows_equalities(&plan);
    match adds_nulls(plan.as_ref()) && (parts_equals || plan.children().iter().chain([&&plan]).any(has_constants)) {
        true => Ok(Transformed::yes(ForgetExec::over(plan))),
        false => Ok(Transformed::no(plan)),
    }
}

/// For a cluster. A shuffle forgets which columns are constant or equal, and the scheduler may swap a join's sides, so no
/// later step may rely on any of that.
pub(super) fn forget_equalities(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    match knows_equalities(&plan) || super::is_join(&plan) {
        true => Ok(Transformed::yes(ForgetExec::over(plan))),
        false => Ok(Transformed::no(plan)),
    }
}

pub fn knows_equalities(plan: &Arc<dyn ExecutionPlan>) -> bool {
    !plan.equivalence_properties().eq_group().is_empty()
}

#[derive(Debug)]
pub struct ForgetExec {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl ForgetExec {
    pub fn over(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let partitioning =
            datafusion::physical_plan::Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            partitioning,
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Arc::new(Self { input, properties: Arc::new(properties) })
    }
}

impl DisplayAs for ForgetExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for ForgetExec {
    fn name(&self) -> &str {
        "ForgetExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        inputs.pop().map(Self::over).ok_or_else(|| internal_datafusion_err!("a step lost its input"))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
