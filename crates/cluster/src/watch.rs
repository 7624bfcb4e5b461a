//! Ends a job that its client has left, and fails one that nothing works on and nothing will.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};

use crate::audit::Audited;

const PERIOD: Duration = Duration::from_millis(250);

pub async fn watch_jobs(
    scheduler: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    cluster: BallistaCluster,
    jobs: Arc<Audited>,
    patience: Duration,
) {
    let mut stalled_since = HashMap::new();
    loop {
        tokio::time::sleep(PERIOD).await;
        let has_executors = !cluster.cluster_state().registered_executor_metadata().await.is_empty();
        let earlier = std::mem::take(&mut stalled_since);
        for (id, running) in scheduler.state.task_manager.get_running_job_cache().iter() {
            if jobs.is_abandoned(id) {
                tracing::warn!("job {id} is cancelled, because its client has left");
                let _ = scheduler.cancel_job(id.clone()).await;
                continue;
            }
            let job = running.execution_graph.read().await;
            if !job.running_tasks().is_empty() || (has_executors && job.available_tasks() > 0) {
                continue;
            }
            let since =
                *stalled_since.entry(id.clone()).or_insert(earlier.get(id).copied().unwrap_or_else(Instant::now));
            if since.elapsed() > patience {
                let mut failed = job.cloned();
                drop(job);
                failed.fail_job(if has_executors { "it has stalled" } else { "the scheduler has no executor" }.into());
                let _ = (cluster.job_state().save_job(id, &failed).await, scheduler.cancel_job(id.clone()).await);
            }
        }
    }
}
