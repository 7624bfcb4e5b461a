//! The leaf of every physical plan: runs the store's tasks, each of which carries its file and masks.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::config::SessionConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use evenkeel_store::{Frame, Task};
use evenkeel_tuning::{Lead, LeadSlot};

use super::dispatch::PartitionRows;
use crate::layout::Layout;

/// Fewer rows than this are not worth a thread.
const ROWS_PER_PARTITION: usize = 32_768;

#[derive(Clone)]
pub(crate) struct ScanExec {
    pub label: String,
    pub layout: Arc<Layout>,
    pub partitions: Vec<Vec<Task>>,
    rows: Precision<usize>,
    properties: Arc<PlanProperties>,
    lead: LeadSlot,
}

impl ScanExec {
    /// `exact_rows` lets DataFusion answer `count(*)` without a scan.
    pub fn new(
        label: String,
        layout: Layout,
        tasks: Vec<Task>,
        config: &SessionConfig,
        exact_rows: Option<usize>,
    ) -> Self {
        let total: usize = tasks.iter().map(|task| task.rows).sum();
        let least = config.get_extension::<PartitionRows>().map_or(ROWS_PER_PARTITION, |rows| rows.0);
        let count = config.target_partitions().min(total / least).min(tasks.len()).max(1);
        let (mut partitions, mut loads) = (vec![Vec::new(); count], vec![0; count]);
        // Dealt out by load, since masks make some stretches of a table dearer than others.
        for task in tasks {
            let least = (0..count).min_by_key(|&partition| loads[partition]).unwrap_or(0);
            loads[least] += task.rows;
            partitions[least].push(task);
        }
        let properties = PlanProperties::new(
            EquivalenceProperties::new(layout.schema.clone()),
            Partitioning::UnknownPartitioning(count),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let rows = exact_rows.map_or(Precision::Inexact(total), Precision::Exact);
        Self {
            label,
            layout: Arc::new(layout),
            partitions,
            rows,
            properties: Arc::new(properties),
            lead: LeadSlot::default(),
        }
    }

    pub fn follow_lead(step: &dyn ExecutionPlan, lead: LeadSlot) -> Option<Arc<dyn ExecutionPlan>> {
        Some(Arc::new(Self { lead, ..step.downcast_ref::<Self>()?.clone() }))
    }
}

/// The task itself, unless few of its rows pass the lead.
fn led(task: Task, layout: &Layout, lead: Option<&Lead>) -> crate::Result<Task> {
    let is_own = |lead: &&Lead| layout.stored(lead.column).is_some_and(|column| !column.is_system());
    let Some(lead) = lead.filter(is_own).filter(|_| layout.schema.fields().len() > 1) else { return Ok(task) };
    let tested = layout.project(&[lead.column])?;
    let test = |frame: &Frame| -> crate::Result<_> { Ok(lead.passing(tested.batch(frame)?.column(0))?) };
    Ok(task.picking(&layout.needed_as_views(), &tested.needed_as_views(), Lead::RARITY, test)?.unwrap_or(task))
}

/// The lead is looked for as each task starts, since the filter finds it in the first batches.
fn run(task: Task, layout: Arc<Layout>, lead: &LeadSlot) -> impl Iterator<Item = crate::Result<RecordBatch>> + use<> {
    let frames = flattened(led(task, &layout, lead.get()).map(|task| Task::run(vec![task]).map(|frame| Ok(frame?))));
    frames.flat_map(move |frame| flattened(frame.map(|frame| layout.batches(frame))))
}

/// The items, or the error as the only one.
fn flattened<T, I: Iterator<Item = crate::Result<T>>>(
    items: crate::Result<I>,
) -> impl Iterator<Item = crate::Result<T>> {
    let (items, error) = match items {
        Ok(items) => (Some(items), None),
        Err(error) => (None, Some(Err(error))),
    };
    items.into_iter().flatten().chain(error)
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<&str> = self.layout.schema.fields().iter().map(|field| field.name().as_str()).collect();
        let rows: usize = self.partitions.iter().flatten().map(|task| task.rows).sum();
        write!(f, "ScanExec: {}, columns=[{}], rows_to_read={rows}", self.label, columns.join(", "))
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let layout = self.layout.clone();
        let lead = self.lead.clone();
        let tasks = self.partitions[partition].clone().into_iter();
        let batches = tasks.flat_map(move |task| run(task, layout.clone(), &lead)).map(|batch| Ok(batch?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::iter(batches))))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = match args.partition() {
            Some(partition) => Precision::Inexact(self.partitions[partition].iter().map(|task| task.rows).sum()),
            None => self.rows,
        };
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}
