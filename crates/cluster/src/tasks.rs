//! Runs tasks as Ballista does, with three changes.
//!
//! - Each task's files have a random number. Ballista numbers them afresh when it starts a stage over, and a reader
//!   takes any file of the right number on its own disk for the one it wants.
//! - No metrics are reported. Under a `UNION`, tasks differ in how many they have, and the job would then never end.
//! - A task stops when its job has ended. Ballista tells only executors to which it pushes tasks, so ours ask.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ballista_core::JobId;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use datafusion::error::Result;
use datafusion::execution::{TaskContext, config::SessionConfig};
use datafusion::physical_plan::{ExecutionPlan, metrics::MetricsSet};

use crate::scheduler_link::SchedulerLink;
use crate::stop::{Permit, stoppable};

/// How often a running task asks whether it is still wanted.
const ASKING_PERIOD: Duration = Duration::from_millis(500);

pub struct Tasks(pub SchedulerLink);

#[derive(Debug)]
struct Task {
    inner: Arc<dyn QueryStageExecutor>,
    number: usize,
    job: JobId,
    scheduler: SchedulerLink,
    permit: Mutex<Option<Permit>>,
}

impl ExecutionEngine for Tasks {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        _: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        folder: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let number = (RandomState::new().hash_one(std::time::SystemTime::now()) >> 1) as usize;
        let (plan, permit) = stoppable(plan)?;
        let inner = DefaultExecutionEngine::new().create_query_stage_exec(
            job.clone(),
            stage,
            number,
            partitions,
            plan,
            folder,
            config,
        )?;
        Ok(Arc::new(Task { inner, number, job, scheduler: self.0.clone(), permit: Mutex::new(Some(permit)) }))
    }
}

impl Task {
    /// A scheduler that cannot be reached may still want the task.
    async fn job_ends(&self) {
        loop {
            tokio::time::sleep(ASKING_PERIOD).await;
            if matches!(self.scheduler.is_running(&self.job).await, Ok(false)) {
                return;
            }
        }
    }
}

#[async_trait::async_trait]
impl QueryStageExecutor for Task {
    async fn execute_query_stage(&self, _: usize, context: Arc<TaskContext>) -> Result<Vec<ShuffleWritePartition>> {
        let permit = self.permit.lock().unwrap_or_else(PoisonError::into_inner).take();
        let mut work = self.inner.execute_query_stage(self.number, context);
        tokio::select! {
            done = &mut work => return done,
            () = self.job_ends() => drop(permit),
        }
        work.await
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        Vec::new()
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}
