//! Submits finished plans to a scheduler. A job whose rows are dropped before they come is cancelled.

use std::sync::{Arc, LazyLock};

use ballista_core::config::{
    BALLISTA_BROADCAST_JOIN_THRESHOLD_BYTES, BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, BallistaConfig,
};
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, config::SessionConfig};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion_proto::protobuf::PhysicalPlanNode;
use evenkeel_engine::service::{Cluster, Job, Wire};
use futures::StreamExt;
use tokio::runtime::Runtime;

use crate::MOST_MESSAGE_BYTES;
use crate::codec::Codec;
use crate::rehearsal::arrives_unchanged;
use crate::scheduler_link::SchedulerLink;
use crate::security::{Security, SecurityOptions};

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(crate::runtime);

pub struct Client {
    address: String,
    security: Arc<Security>,
    tasks: usize,
}

impl Client {
    /// It connects only when there is work.
    pub fn new(address: &str, tasks: usize, security: &SecurityOptions) -> evenkeel_engine::Result<Self> {
        let (host, port) = crate::host_and_port(address)?;
        Ok(Self { address: format!("{host}:{port}"), security: Security::new(security, address)?, tasks })
    }
}

impl Cluster for Client {
    fn tasks(&self) -> usize {
        self.tasks
    }

    fn job(&self, plan: Arc<dyn ExecutionPlan>, config: &SessionConfig, wire: Arc<Wire>) -> Result<Job, String> {
        // The last stage is one task, so that it cannot be half done: see `audit`.
        let is_one_task = plan.properties().partitioning.partition_count() == 1;
        let plan = if is_one_task { plan } else { Arc::new(CoalescePartitionsExec::new(plan)) };
        let codec = Arc::new(Codec::new(wire));
        // A join that the scheduler turned into a broadcast would no longer be partitioned as the plan expects.
        let config = (config.clone().with_option_extension(BallistaConfig::default()))
            .with_ballista_override_create_grpc_client_endpoint(self.security.for_ballista())
            .set_usize(BALLISTA_BROADCAST_JOIN_THRESHOLD_BYTES, 0)
            .set_usize(BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, MOST_MESSAGE_BYTES as usize);
        match arrives_unchanged(&plan, &config, &codec) {
            Ok(true) => {}
            Ok(false) => return Err("Ballista would change its plan".into()),
            Err(error) => return Err(evenkeel_engine::Error::from(error).to_string()),
        }
        let runtime = RUNTIME.as_ref().map_err(ToString::to_string)?;
        let job = Arc::new(Submission {
            address: self.address.clone(),
            security: self.security.clone(),
            plan,
            config,
            codec,
        });
        Ok(Box::new(move || {
            let mut output = RecordBatchReceiverStream::builder(job.plan.schema(), 2);
            let job = job.clone();
            let sender = output.tx();
            let run = async move {
                let mut batches = job.run().await?;
                while let Some(batch) = batches.next().await {
                    if sender.send(batch).await.is_err() {
                        break;
                    }
                }
                Ok(())
            };
            output.spawn_on(run, runtime.handle());
            output.build()
        }))
    }
}

struct Submission {
    address: String,
    security: Arc<Security>,
    plan: Arc<dyn ExecutionPlan>,
    config: SessionConfig,
    codec: Arc<Codec>,
}

impl Submission {
    async fn run(&self) -> Result<SendableRecordBatchStream> {
        let url = format!("http://{}", self.address);
        let settings = self.config.ballista_config();
        let (plan, config) = (self.plan.clone(), self.config.clone());
        let run =
            execute_physical_plan::<PhysicalPlanNode>(url, &settings, plan, &*self.codec, "evenkeel".into(), config);
        let error = match run.await {
            Ok(batches) => return Ok(batches),
            Err(error) => error,
        };
        // Ballista gives a refused connection only in its debugging form.
        let scheduler = SchedulerLink::new(&self.address, &self.security)
            .map_err(|it| DataFusionError::Execution(it.to_string()))?;
        scheduler.check().await.map_err(DataFusionError::Execution)?;
        Err(error)
    }
}
