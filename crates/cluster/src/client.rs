//! Submits finished plans to a scheduler.

use std::sync::{Arc, LazyLock};

use ballista_core::config::{
    BALLISTA_BROADCAST_JOIN_THRESHOLD_BYTES, BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, BallistaConfig,
};
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::error::Result;
use datafusion::execution::config::SessionConfig;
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

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(crate::runtime);

pub struct Client {
    url: String,
    tasks: usize,
}

impl Client {
    /// It connects only when there is work.
    pub fn new(address: &str, tasks: usize) -> evenkeel_engine::Result<Self> {
        let (host, port) = crate::host_and_port(address)?;
        Ok(Self { url: format!("http://{host}:{port}"), tasks })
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
            .set_usize(BALLISTA_BROADCAST_JOIN_THRESHOLD_BYTES, 0)
            .set_usize(BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, MOST_MESSAGE_BYTES as usize);
        match arrives_unchanged(&plan, &config, &codec) {
            Ok(true) => {}
            Ok(false) => return Err("Ballista would change its plan".into()),
            Err(error) => return Err(evenkeel_engine::Error::from(error).to_string()),
        }
        let (url, runtime) = (self.url.clone(), RUNTIME.as_ref().map_err(ToString::to_string)?);
        Ok(Box::new(move || {
            let mut output = RecordBatchReceiverStream::builder(plan.schema(), 2);
            let (url, plan, config, codec, sender) =
                (url.clone(), plan.clone(), config.clone(), codec.clone(), output.tx());
            let run = async move {
                let (settings, session) = (config.ballista_config(), "evenkeel".to_owned());
                let mut batches =
                    execute_physical_plan::<PhysicalPlanNode>(url, &settings, plan, &*codec, session, config).await?;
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
