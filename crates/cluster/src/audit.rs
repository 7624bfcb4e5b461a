//! Fails a job in which a stage has read other files than the stage before it wrote. The client then runs it again.
//!
//! When an executor is lost, Ballista 55 starts a half-done stage over, but forgets to withdraw what its finished tasks
//! had handed on. Their rows would come twice.
//!
//! This is also where a job's client can be seen, so it notes whether that still waits.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ballista_core::error::Result;
use ballista_core::serde::protobuf::{JobStatus, job_status, task_status::Status};
use ballista_core::{JobId, JobStatusSubscriber};
use ballista_scheduler::cluster::{JobState, JobStateEventStream};
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::execution_stage::{ExecutionStage, SuccessfulStage};
use datafusion::prelude::{SessionConfig, SessionContext};
use evenkeel_engine::service::may_come_twice;

pub struct Audited {
    jobs: Arc<dyn JobState>,
    /// Of the jobs that have not ended.
    clients: Mutex<HashMap<JobId, JobStatusSubscriber>>,
}

impl Audited {
    pub fn new(jobs: Arc<dyn JobState>) -> Self {
        Self { jobs, clients: Mutex::default() }
    }

    /// Whether the job's client has stopped waiting for it, or has died.
    pub fn is_abandoned(&self, id: &JobId) -> bool {
        self.clients().get(id).is_some_and(JobStatusSubscriber::is_closed)
    }

    fn clients(&self) -> MutexGuard<'_, HashMap<JobId, JobStatusSubscriber>> {
        self.clients.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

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
        // A client leaves once it hears of the end, and still wants the rows.
        if matches!(job.status().status, Some(job_status::Status::Successful(_) | job_status::Status::Failed(_))) {
            self.clients().remove(id);
        }
        if !job.is_successful() || adds_up(job) {
            return self.jobs.save_job(id, job).await;
        }
        let mut failed = job.cloned();
        let cause = "an executor was lost, and some rows were handed on twice";
        tracing::warn!("job {id} must run again: {cause}");
        failed.fail_job(cause.into());
        self.jobs.save_job(id, &failed).await
    }

    fn accept_job(&self, id: &JobId, name: &str, queued_at: u64) -> Result<()> {
        self.jobs.accept_job(id, name, queued_at)
    }

    fn pending_job_number(&self) -> usize {
        self.jobs.pending_job_number()
    }

    async fn submit_job(&self, id: JobId, job: &ExecutionGraphBox, client: Option<JobStatusSubscriber>) -> Result<()> {
        self.jobs.submit_job(id.clone(), job, client.clone()).await?;
        if let Some(client) = client {
            self.clients().insert(id, client);
        }
        Ok(())
    }

    async fn get_jobs(&self) -> Result<HashSet<JobId>> {
        self.jobs.get_jobs().await
    }

    async fn get_all_jobs(&self) -> Result<HashSet<JobId>> {
        self.jobs.get_all_jobs().await
    }

    async fn get_job_status(&self, id: &JobId) -> Result<Option<JobStatus>> {
        self.jobs.get_job_status(id).await
    }

    async fn get_execution_graph(&self, id: &JobId) -> Result<Option<ExecutionGraphBox>> {
        self.jobs.get_execution_graph(id).await
    }

    async fn fail_unscheduled_job(&self, id: &JobId, reason: String) -> Result<()> {
        self.jobs.fail_unscheduled_job(id, reason).await
    }

    async fn remove_job(&self, id: &JobId) -> Result<()> {
        self.jobs.remove_job(id).await
    }

    async fn try_acquire_job(&self, id: &JobId) -> Result<Option<ExecutionGraphBox>> {
        self.jobs.try_acquire_job(id).await
    }

    async fn job_state_events(&self) -> Result<JobStateEventStream> {
        self.jobs.job_state_events().await
    }

    async fn create_or_update_session(&self, id: &str, config: &SessionConfig) -> Result<Arc<SessionContext>> {
        self.jobs.create_or_update_session(id, config).await
    }

    async fn remove_session(&self, id: &str) -> Result<()> {
        self.jobs.remove_session(id).await
    }

    fn produce_config(&self) -> SessionConfig {
        self.jobs.produce_config()
    }
}
