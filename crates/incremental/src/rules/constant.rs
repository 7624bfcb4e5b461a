//! ```text
//! dC = 0
//! ```
//!
//! The rows are computed when a join first asks for them, and then kept with the plan.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, common};
use datafusion::prelude::SessionConfig;

use crate::delta::Delta;

#[derive(Debug)]
pub struct Constant {
    plan: Box<LogicalPlan>,
    schema: SchemaRef,
    /// Not the session itself, which would keep its catalog alive.
    options: Arc<ConfigOptions>,
    rows: OnceLock<Delta>,
}

impl Constant {
    pub fn new(plan: &LogicalPlan, schema: &SchemaRef, session: &SessionState) -> Self {
        let options = Arc::clone(session.config_options());
        Self { plan: Box::new(plan.clone()), schema: Arc::clone(schema), options, rows: OnceLock::new() }
    }

    pub fn rows(&self) -> Result<Delta> {
        if let Some(rows) = self.rows.get() {
            return Ok(rows.clone());
        }
        let config = SessionConfig::from(self.options.as_ref().clone()).with_target_partitions(1);
        let session = SessionStateBuilder::new().with_config(config).build();
        let plan = block_on(session.create_physical_plan(&self.plan))?;
        let rows = Delta::from_batches(&self.schema, &execute(&plan, &session.task_ctx())?)?;
        Ok(self.rows.get_or_init(|| rows).clone())
    }
}

/// Runs a plan on this thread, one partition after another.
pub fn execute(plan: &Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    for partition in 0..plan.output_partitioning().partition_count() {
        batches.extend(block_on(common::collect(plan.execute(partition, Arc::clone(context))?))?);
    }
    Ok(batches)
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => std::thread::park(),
        }
    }
}
