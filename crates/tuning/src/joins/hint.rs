//! Carries an estimate to DataFusion's choice of a join's build side, as the statistics of a step that does nothing.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchemaRef, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

/// DataFusion multiplies the rows of a cross join's sides, and those by their width.
const MOST_ROWS: f64 = 1e12;

pub(super) fn with_rows(input: Arc<LogicalPlan>, rows: f64) -> Arc<LogicalPlan> {
    let node = Arc::new(Estimated { input, rows: rows.min(MOST_ROWS) as usize });
    Arc::new(LogicalPlan::Extension(Extension { node }))
}

/// DataFusion's planner, taught the steps that `order_joins` adds.
pub fn planner() -> impl PhysicalPlanner {
    DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(EstimatePlanner)])
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Estimated {
    input: Arc<LogicalPlan>,
    rows: usize,
}

impl UserDefinedLogicalNodeCore for Estimated {
    fn name(&self) -> &str {
        "Estimated"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Estimated: rows={}", self.rows)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { input: Arc::new(inputs.swap_remove(0)), rows: self.rows })
    }
}

struct EstimatePlanner;

#[async_trait]
impl ExtensionPlanner for EstimatePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let estimated = node.as_any().downcast_ref::<Estimated>();
        Ok(estimated.map(|it| Arc::new(EstimatedExec { input: inputs[0].clone(), rows: it.rows }) as _))
    }
}

/// `QuickerSteps` takes it out again.
#[derive(Debug)]
pub(crate) struct EstimatedExec {
    pub input: Arc<dyn ExecutionPlan>,
    rows: usize,
}

impl DisplayAs for EstimatedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "EstimatedExec: rows={}", self.rows)
    }
}

impl ExecutionPlan for EstimatedExec {
    fn name(&self) -> &str {
        "EstimatedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: inputs.swap_remove(0), rows: self.rows }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(self.rows))))
    }
}
