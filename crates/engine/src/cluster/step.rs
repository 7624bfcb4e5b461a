//! Our one operator on a cluster.
//!
//! Ballista cuts a stage into tasks by slicing the leaves that it knows, and would run a leaf of ours whole in every
//! task. So a scan is a step over rows in memory, each of which is one piece of work: a file's rows with their masks.

use std::fmt;
use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties, StatisticsArgs,
};
use evenkeel_error::interrupt::Interrupt;
use evenkeel_store::{Frame, TableDef};
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::{Plan, failure, reports};
use crate::catalog::TableDetails;
use crate::layout::Layout;
use datafusion::physical_expr::expressions::Column;

#[derive(Serialize, Deserialize)]
pub(crate) enum Step {
    /// From pieces of a scan to their rows.
    Scan { table: String, layout: Layout, rows: usize },
    /// From paths to the table's columns and each row's share, or to a sample of the keys. The attachment is the splits.
    Read(Destination, DumpFiles),
    /// The same from a query's rows.
    Convert(Destination),
    /// From those to one report for each partition. The attachment is the store's assignment.
    Write(Destination),
    /// From the store's errands, each with its number after it, to their reports.
    Errands,
}

/// How each file of a dump is to be read.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DumpFiles {
    pub columns: Vec<String>,
    pub options: Vec<(String, String)>,
    /// Whether its reader is to note what it has found.
    pub wants_notes: bool,
}

pub(crate) type Batches<'a> = &'a mut dyn Iterator<Item = crate::Result<RecordBatch>>;
pub(crate) type Emit<'a> = &'a dyn Fn(RecordBatch) -> crate::Result<()>;

/// What an executor does for each step. That takes most of the engine, which plans need not know.
pub(crate) trait RunsSteps: Send + Sync {
    fn run(&self, exec: &StepExec, input: Batches, emit: Emit) -> crate::Result<()>;
}

/// The table that rows are for.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Destination {
    pub def: TableDef,
    pub details: TableDetails,
    pub zone: String,
    pub now: i64,
    /// What the rows of each share are shuffled by. There are none while the keys are being sampled.
    pub labels: Vec<u32>,
    /// A column of the query, whose highest value is reported.
    pub watched: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct StepExec {
    pub step: Arc<Step>,
    pub attachment: Arc<[u8]>,
    input: Plan,
    worker: Option<Arc<dyn RunsSteps>>,
    properties: Arc<PlanProperties>,
}

/// A step's thread cannot be aborted, so it is told when nobody waits for its rows any more.
struct CancelsOnDrop(Arc<Interrupt>);

impl Drop for CancelsOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Destination {
    pub fn share_column(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        vec![Arc::new(Column::new("share", self.def.columns.len()))]
    }

    pub fn is_sampled(&self) -> bool {
        self.labels.is_empty()
    }

    /// The table's columns of a batch that has `schema`.
    pub fn frame(&self, batch: &RecordBatch) -> Frame {
        let columns = self.def.columns.iter().zip(batch.columns());
        columns.fold(Frame::new(batch.num_rows()), |rows, (column, values)| rows.with(column.id, values.clone()))
    }

    /// A row that has a note is none of the table's. It only takes the note from a file's reader to a report.
    pub fn schema(&self) -> SchemaRef {
        let columns = self.def.columns.iter().map(|it| Field::new(format!("c{}", it.id), it.data_type.clone(), true));
        let added = [Field::new("share", DataType::UInt32, false), Field::new("note", DataType::Utf8, true)];
        Arc::new(Schema::new(columns.chain(added).collect::<Vec<_>>()))
    }
}

/// Whether repeats among the step's rows do no harm. Of a share's reports, only one is taken.
pub fn may_come_twice(step: &Plan) -> bool {
    step.downcast_ref::<StepExec>().is_some_and(|it| matches!(*it.step, Step::Write(_) | Step::Errands))
}

/// A leaf with one row for each piece of work.
pub(crate) fn pieces(partitions: Vec<Vec<Vec<u8>>>) -> Result<Plan> {
    let schema = Arc::new(Schema::new(vec![Field::new("piece", DataType::Binary, false)]));
    let batch = |piece| RecordBatch::try_new(schema.clone(), vec![Arc::new(BinaryArray::from_iter_values([piece]))]);
    let partitions = partitions.into_iter().map(|pieces| pieces.into_iter().map(batch).collect());
    Ok(MemorySourceConfig::try_new_exec(&partitions.collect::<Result<Vec<_>, _>>()?, schema, None)?)
}

impl StepExec {
    pub fn over(input: Plan, step: Arc<Step>, attachment: Arc<[u8]>, worker: Option<Arc<dyn RunsSteps>>) -> Plan {
        let schema = match &*step {
            Step::Scan { layout, .. } => layout.schema.clone(),
            Step::Read(to, _) | Step::Convert(to) => to.schema(),
            Step::Write(_) | Step::Errands => reports::schema(),
        };
        let partitioning = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitioning,
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Arc::new(Self { step, attachment, input, worker, properties: Arc::new(properties) })
    }

    pub fn plain(input: Plan, step: Step) -> Plan {
        Self::over(input, Arc::new(step), Arc::default(), None)
    }
}

impl fmt::Debug for StepExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.step {
            Step::Scan { table, rows, .. } => write!(f, "StepExec: scan {table}, rows_to_read={rows}"),
            Step::Read(..) => f.write_str("StepExec: read files"),
            Step::Convert(_) => f.write_str("StepExec: convert"),
            Step::Write(_) => f.write_str("StepExec: compare and write"),
            Step::Errands => f.write_str("StepExec: delete or compact"),
        }
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl ExecutionPlan for StepExec {
    fn name(&self) -> &str {
        "StepExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    /// Without it, the scheduler's optimiser would drop the shuffle as needless.
    fn required_input_distribution(&self) -> Vec<Distribution> {
        vec![match &*self.step {
            Step::Write(to) => Distribution::KeyPartitioned(to.share_column()),
            _ => Distribution::UnspecifiedDistribution,
        }]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a step lost its input"))?;
        Ok(Self::over(input, self.step.clone(), self.attachment.clone(), self.worker.clone()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let worker = self.worker.clone().ok_or_else(|| internal_datafusion_err!("only an executor runs this step"))?;
        let (own, mut input) = (self.clone(), self.input.execute(partition, context)?);
        let mut output = RecordBatchReceiverStream::builder(self.schema(), 2);
        let (sender, runtime) = (output.tx(), tokio::runtime::Handle::current());
        let interrupt = Arc::new(Interrupt::default());
        let wanted = CancelsOnDrop(interrupt.clone());
        output.spawn_blocking(move || {
            // The input's own error goes on as it is, since Ballista can mend some of them.
            let mut input_error = None;
            let cut_off = || crate::Error::internal("a step was cut off");
            let mut batches = std::iter::from_fn(|| runtime.block_on(input.next())).map(|batch| {
                batch.map_err(|error| {
                    input_error = Some(error);
                    cut_off()
                })
            });
            let emit = |batch| sender.blocking_send(Ok(batch)).map_err(|_| cut_off());
            let done = Interrupt::scope(Some(interrupt), || worker.run(&own, &mut batches, &emit));
            done.map_err(|error| input_error.unwrap_or_else(|| failure::encode(&error)))
        });
        let batches = output.build().inspect(move |_| _ = &wanted);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = if let Step::Scan { rows, .. } = *self.step { Precision::Inexact(rows) } else { Precision::Absent };
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}
