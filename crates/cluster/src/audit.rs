//! Fails a job in which a stage has read other files than the stage before it wrote. The client then runs it again.
//!
//! When an executor is lost, Ballista 55 starts a half-done stage over, but forgets to withdraw what its finished tasks
//! had handed on. Their rows would come twice.

use std::collections::HashSet;
use std::sync::Arc;

use ballista_core::error::Result;
use ballista_core::serde::protobuf::{JobStatus, task_status::Status};
use ballista_core::{JobId, JobStatusSubscriber};
use ballista_scheduler::cluster::{JobState, JobStateEventStream};
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::execution_stage::{ExecutionStage, SuccessfulStage};
use datafusion::prelude::{SessionConfig, SessionContext};
use evenkeel_engine::service::may_come_twice;

pub struct Audited(pub Arc<dyn JobState>);

fn files_written(stage: &SuccessfulStage) -> usize {
    let files = |status: &Status| if let Status::Successful(done) = status { done.partitions.len() } else { 0 };
    stage.task_infos.iter().map(|task| files(&task.task_status)).sum()
}

fn adds_up(job: &ExecutionGraphBox) -> bool {
    let stage =
        |id| job.stages().get(id).and_then(|it| if let ExecutionStage::Successful(it) = it { Some(it) } else { None });
    job.stages().keys().filter_map(stage).flat_map(|reader| &reader.inputs).all(|(id, input)| {
        let read: usize = input.partition_locations.values().map(Vec::len).sum();
        stage(id).is_some_and(|writer| {
            files_written(writer) == read
                || (files_written(writer) < read && writer.plan.children().into_iter().all(may_come_twice))
        })
    })
}

#[async_trait::async_trait]
impl JobState for Audited {
    async fn save_job(&self, id: &JobId, job: &ExecutionGraphBox) -> Result<()> {
        if !job.is_successful() || adds_up(job) {
            return self.0.save_job(id, job).await;
        }
        let mut failed = job.cloned();
        let cause = "an executor was lost, and some rows were handed on twice";
        tracing::warn!("job {id} must run again: {cause}");
        failed.fail_job(cause.into());
        self.0.save_job(id, &failed).await
    }

    fn accept_job(&self, id: &JobId, name: &str, queued_at: u64) -> Result<()> {
        self.0.accept_job(id, name, queued_at)
    }

    fn pending_job_number(&self) -> usize {
        self.0.pending_job_number()
    }

    async fn submit_job(&self, id: JobId, job: &ExecutionGraphBox, client: Option<JobStatusSubscriber>) -> Result<()> {
        self.0.submit_job(id, job, client).await
    }

    async fn get_jobs(&self) -> Result<HashSet<JobId>> {
        self.0.get_jobs().await
    }

    async fn get_all_jobs(&self) -> Result<HashSet<JobId>> {
        self.0.get_all_jobs().await
    }

    async fn get_job_status(&self, id: &JobId) -> Result<Option<JobStatus>> {
        self.0.get_job_status(id).await
    }

    async fn get_execution_graph(&self, id: &JobId) -> Result<Option<ExecutionGraphBox>> {
        self.0.get_execution_graph(id).await
    }

    async fn fail_unscheduled_job(&self, id: &JobId, reason: String) -> Result<()> {
        self.0.fail_unscheduled_job(id, reason).await
    }

    async fn remove_job(&self, id: &JobId) -> Result<()> {
        self.0.remove_job(id).await
    }

    async fn try_acquire_job(&self, id: &JobId) -> Result<Option<ExecutionGraphBox>> {
        self.0.try_acquire_job(id).await
    }

    async fn job_state_events(&self) -> Result<JobStateEventStream> {
        self.0.job_state_events().await
    }

    async fn create_or_update_session(&self, id: &str, config: &SessionConfig) -> Result<Arc<SessionContext>> {
        self.0.create_or_update_session(id, config).await
    }

    async fn remove_session(&self, id: &str) -> Result<()> {
        self.0.remove_session(id).await
    }

    fn produce_config(&self) -> SessionConfig {
        self.0.produce_config()
    }
}
