//! Runs tasks as Ballista does, with two changes.
//!
//! - Each task's files have a random number. Ballista numbers them afresh when it starts a stage over, and a reader
//!   takes any file of the right number on its own disk for the one it wants.
//! - No metrics are reported. Under a `UNION`, tasks differ in how many they have, and the job would then never end.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use datafusion::error::Result;
use datafusion::execution::{TaskContext, config::SessionConfig};
use datafusion::physical_plan::{ExecutionPlan, metrics::MetricsSet};

pub struct Tasks;

#[derive(Debug)]
struct Task {
    inner: Arc<dyn QueryStageExecutor>,
    number: usize,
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
        let inner = DefaultExecutionEngine::new()
            .create_query_stage_exec(job, stage, number, partitions, plan, folder, config)?;
        Ok(Arc::new(Task { inner, number }))
    }
}

#[async_trait::async_trait]
impl QueryStageExecutor for Task {
    async fn execute_query_stage(&self, _: usize, context: Arc<TaskContext>) -> Result<Vec<ShuffleWritePartition>> {
        self.inner.execute_query_stage(self.number, context).await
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
