//! One wrapper, and what it does for each of DataFusion's operators that hold rows.

mod aggregate;
mod band;
mod grace;
mod join;
mod sort;
mod source;
mod window;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryPool, UnboundedMemoryPool};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext, TryEmitter, async_try_stream};
use datafusion::physical_expr::{LexOrdering, PhysicalExpr};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, Statistics, StatisticsArgs,
};
use futures::TryStreamExt;

use crate::budget::task_context;
use crate::frugal::Thrift;
use crate::spool::Disk;

type Plan = Arc<dyn ExecutionPlan>;
type Rows = SendableRecordBatchStream;
type Output = TryEmitter<RecordBatch, DataFusionError>;

/// A sort with a LIMIT keeps a heap of that many rows, which cannot spill.
const MOST_HEAP_ROWS: usize = 100_000;

pub(crate) fn wrap(plan: Plan, thrift: Thrift) -> Result<Plan> {
    let most_heap_rows = if thrift == Thrift::Frugal { 0 } else { MOST_HEAP_ROWS };
    let wrap_step = |step: Plan| {
        let operator = if step.is::<HashJoinExec>() || step.is::<NestedLoopJoinExec>() || step.is::<CrossJoinExec>() {
            Operator::Join
        } else if step.downcast_ref::<AggregateExec>().is_some_and(|it| !it.group_expr().is_true_no_grouping()) {
            Operator::Aggregate
        } else if step.is::<WindowAggExec>() {
            Operator::Window
        } else if step.is::<SortPreservingMergeExec>() {
            Operator::Merge
        } else if let Some(sort) = step.downcast_ref::<SortExec>()
            && sort.fetch().is_none_or(|rows| rows > most_heap_rows)
        {
            Operator::Sort(sort.expr().clone())
        } else {
            return Ok(Transformed::no(step));
        };
        Ok(Transformed::yes(SpillingExec::over(step, operator)))
    };
    plan.transform_up(wrap_step).data()
}

#[derive(Clone)]
enum Operator {
    Join,
    Aggregate,
    Sort(LexOrdering),
    Merge,
    Window,
}

/// Stands in for `step`, with the same inputs and properties.
pub(crate) struct SpillingExec {
    step: Plan,
    operator: Operator,
    shared_build: join::SharedBuild,
    metrics: ExecutionPlanMetricsSet,
}

/// The run of one partition of a step.
#[derive(Clone)]
struct Task {
    step: Plan,
    partition: usize,
    context: Arc<TaskContext>,
    disk: Disk,
}

impl Task {
    fn input(&self, child: usize) -> Result<Rows> {
        self.step.children()[child].execute(self.partition, self.context.clone())
    }

    fn context_with(&self, pool: Arc<dyn MemoryPool>) -> Arc<TaskContext> {
        task_context(self.context.session_config().clone(), RuntimeEnv::clone(&self.context.runtime_env()), pool)
    }

    /// For DataFusion's operator over rows whose memory has been reserved already.
    fn unmetered(&self) -> Arc<TaskContext> {
        self.context_with(Arc::new(UnboundedMemoryPool::default()))
    }
}

/// The batches that `generator` emits. It starts at the first poll.
pub(crate) fn generate<F>(schema: SchemaRef, generator: impl FnOnce(Output) -> F + Send + 'static) -> Rows
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    Box::pin(RecordBatchStreamAdapter::new(schema, async_try_stream(generator)))
}

async fn forward(mut rows: Rows, output: &mut Output) -> Result<()> {
    while let Some(batch) = rows.try_next().await? {
        output.emit(batch).await;
    }
    Ok(())
}

impl SpillingExec {
    fn over(step: Plan, operator: Operator) -> Plan {
        Arc::new(Self { step, operator, shared_build: Default::default(), metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl fmt::Debug for SpillingExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.step.fmt(f)
    }
}

impl DisplayAs for SpillingExec {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.step.fmt_as(style, f)
    }
}

impl ExecutionPlan for SpillingExec {
    fn name(&self) -> &str {
        self.step.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.step.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.step.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.step.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Self::over(replace_children_if_necessary(self.step.clone(), inputs)?, self.operator.clone()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<Rows> {
        let disk = Disk::new(&context, MetricBuilder::new(&self.metrics).spilled_bytes(partition));
        let task = Task { step: self.step.clone(), partition, context, disk };
        let rows = match &self.operator {
            Operator::Join => join::run(task, &self.shared_build),
            Operator::Aggregate => aggregate::run(&task)?,
            Operator::Sort(order) => sort::run(task, order.clone())?,
            Operator::Merge => sort::merge_partitions(&task)?,
            Operator::Window => window::run(task),
        };
        let counted = MetricBuilder::new(&self.metrics).output_rows(partition);
        let rows = rows.inspect_ok(move |batch| counted.add(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.step.child_stats_requests(partition)
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        self.step.statistics_from_inputs(inputs, args)
    }
}
