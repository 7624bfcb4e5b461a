//! Does to a plan what the way to the executors would, to see whether it arrives unchanged.
//!
//! DataFusion's encoding has dropped parts of a plan without a word. And the scheduler optimises each stage again, which
//! has moved limits and added shuffles that see only one task's rows.

use std::sync::Arc;

use ballista_core::execution_plans::{ShuffleWriter, UnresolvedShuffleExec};
use ballista_scheduler::planner::{DefaultDistributedPlanner, DistributedPlanner};
use datafusion::error::Result;
use datafusion::execution::{TaskContext, config::SessionConfig};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;

use crate::codec::Codec;

pub fn arrives_unchanged(plan: &Arc<dyn ExecutionPlan>, config: &SessionConfig, codec: &Codec) -> Result<bool> {
    let mut bytes = Vec::new();
    PhysicalPlanNode::try_from_physical_plan(plan.clone(), codec)?.try_encode(&mut bytes)?;
    let context = TaskContext::default().with_session_config(config.clone());
    let copy = PhysicalPlanNode::try_decode(&bytes)?.try_into_physical_plan(&context, codec)?;
    let Ok(stages) = DefaultDistributedPlanner::new().plan_query_stages(&"rehearsal".into(), copy, config.options())
    else {
        return Ok(false);
    };
    let last = stages.last().and_then(|stage| stage.children().pop());
    Ok(last.is_some_and(|last| last.schema() == plan.schema() && is_same(plan, last, &stages)))
}

fn is_same(sent: &Arc<dyn ExecutionPlan>, staged: &Arc<dyn ExecutionPlan>, stages: &[Arc<dyn ShuffleWriter>]) -> bool {
    if let Some(shuffle) = staged.downcast_ref::<UnresolvedShuffleExec>() {
        let Some(stage) = stages.iter().find(|stage| stage.stage_id() == shuffle.stage_id) else { return false };
        let hashed = sent.downcast_ref::<RepartitionExec>().filter(|_| stage.shuffle_output_partitioning().is_some());
        return stage
            .children()
            .iter()
            .all(|staged| is_same(hashed.map_or(sent, RepartitionExec::input), staged, stages));
    }
    let line = |step: &Arc<dyn ExecutionPlan>| displayable(step.as_ref()).one_line().to_string();
    line(sent) == line(staged)
        && sent.children().len() == staged.children().len()
        && sent.children().into_iter().zip(staged.children()).all(|(sent, staged)| is_same(sent, staged, stages))
}
