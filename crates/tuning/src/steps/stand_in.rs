//! A step with one input that has the properties of the step which it replaces, so the plan above stays valid.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext, TryEmitter, async_try_stream};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::TryStreamExt;

use super::Plan;

/// What a stand-in does with one partition of its input.
pub(super) trait Work: Send + Sync + 'static {
    fn run(
        self: Arc<Self>,
        input: SendableRecordBatchStream,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> SendableRecordBatchStream;
}

/// The batches that `generator` emits. It starts at the first poll.
pub(super) fn generate<F>(
    schema: SchemaRef,
    generator: impl FnOnce(TryEmitter<RecordBatch, DataFusionError>) -> F + Send + 'static,
) -> SendableRecordBatchStream
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    Box::pin(RecordBatchStreamAdapter::new(schema, async_try_stream(generator)))
}

#[derive(Clone)]
pub(super) struct StandIn {
    /// `EXPLAIN` shows this step, and then the note.
    replaced: Option<Plan>,
    note: String,
    properties: Arc<PlanProperties>,
    input: Plan,
    work: Arc<dyn Work>,
    metrics: ExecutionPlanMetricsSet,
}

impl StandIn {
    pub fn in_place_of(step: Plan, input: Plan, note: String, work: impl Work) -> Plan {
        let properties = step.properties().clone();
        let metrics = ExecutionPlanMetricsSet::new();
        Arc::new(Self { replaced: Some(step), note, properties, input, work: Arc::new(work), metrics })
    }

    /// For work that gives the input's rows, or some of them, in their order.
    pub fn over(input: Plan, note: String, work: impl Work) -> Plan {
        let properties = input.properties().clone();
        let metrics = ExecutionPlanMetricsSet::new();
        Arc::new(Self { replaced: None, note, properties, input, work: Arc::new(work), metrics })
    }
}

impl fmt::Debug for StandIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for StandIn {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(step) = &self.replaced {
            step.fmt_as(style, f)?;
        }
        f.write_str(&self.note)
    }
}

impl ExecutionPlan for StandIn {
    fn name(&self) -> &str {
        self.replaced.as_ref().map_or("StandIn", |step| step.name())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.replaced.as_ref().map_or(Ok(TreeNodeRecursion::Continue), |step| step.apply_expressions(visit))
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: inputs.swap_remove(0), metrics: ExecutionPlanMetricsSet::new(), ..(*self).clone() }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = self.work.clone().run(self.input.execute(partition, context.clone())?, partition, context);
        let counted = MetricBuilder::new(&self.metrics).output_rows(partition);
        let rows = rows.inspect_ok(move |batch| counted.add(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
