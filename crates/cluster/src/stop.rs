//! Ends a running task. Ballista spawns a task's work apart from its future, so to drop that stops nothing.
//!
//! Every step of the plan reads its input through a gate, which fails once the task is stopped.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, exec_datafusion_err, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::channel::oneshot;
use futures::future::Shared;
use futures::{FutureExt, StreamExt, stream};

type Plan = Arc<dyn ExecutionPlan>;

/// The plan runs for as long as this lives.
#[derive(Debug)]
pub struct Permit {
    _sender: oneshot::Sender<()>,
}

#[derive(Debug)]
struct GateExec {
    input: Plan,
    stopped: Shared<oneshot::Receiver<()>>,
}

/// The root stays the root, since Ballista looks for its own writer there.
pub fn stoppable(plan: Plan) -> Result<(Plan, Permit)> {
    let (sender, stopped) = oneshot::channel();
    let stopped = stopped.shared();
    let gate = |input| Ok(Transformed::yes(Arc::new(GateExec { input, stopped: stopped.clone() }) as Plan));
    let plan = plan.map_children(|input| input.transform_up(gate))?.data;
    Ok((plan, Permit { _sender: sender }))
}

impl DisplayAs for GateExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for GateExec {
    fn name(&self) -> &str {
        "GateExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a gate lost its input"))?;
        Ok(Arc::new(Self { input, stopped: self.stopped.clone() }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut input = Some(self.input.execute(partition, context)?);
        let mut stopped = self.stopped.clone();
        let batches = stream::poll_fn(move |waker| match &mut input {
            None => Poll::Ready(None),
            Some(_) if stopped.poll_unpin(waker).is_ready() => {
                input = None;
                Poll::Ready(Some(Err(exec_datafusion_err!("the task was stopped, because its job has ended"))))
            }
            Some(batches) => batches.poll_next_unpin(waker),
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
