//! Starts Ballista's scheduler and executor.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use axum::http::StatusCode;
use axum::routing::get;
use ballista_core::config::TaskSchedulingPolicy::PullStaged;
use ballista_core::error::BallistaError;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::utils::default_config_producer;
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::flight_service::BallistaFlightService;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use evenkeel_engine::service::executor_wire;
use evenkeel_engine::{Config, Error, Result};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;

use crate::audit::Audited;
use crate::codec::Codec;
use crate::scheduler_link::SchedulerLink;
use crate::security::{Security, SecurityOptions};
use crate::tasks::Tasks;
use crate::watch::watch_jobs;
use crate::{MOST_MESSAGE_BYTES, failed, host_and_port, runtime};

const HEARTBEAT_SECONDS: u64 = 1;
/// How long a job's shuffled rows and its result stay on the executors' disks.
const RESULT_SECONDS: u64 = 1800;

pub struct SchedulerOptions {
    pub listen: SocketAddr,
    /// The name by which others reach this machine.
    pub host: String,
    pub executor_timeout_seconds: u64,
    pub security: SecurityOptions,
}

pub struct ExecutorOptions {
    pub scheduler: String,
    pub listen: SocketAddr,
    pub host: String,
    pub cores: usize,
    pub memory_limit: usize,
    pub folder: PathBuf,
    pub cache_bytes: u64,
    pub security: SecurityOptions,
}

/// It must be called within the runtime.
fn bind(address: SocketAddr, security: &Security) -> Result<TcpIncoming> {
    if !address.ip().is_loopback() {
        security.warn_if_open();
    }
    let bound = TcpIncoming::bind(address);
    Ok(bound.map_err(|cause| Error::invalid(format!("cannot listen on {address}: {cause}")))?.with_nodelay(Some(true)))
}

/// Ballista's service and its two probes. Its own server for them can have neither TLS nor a guard.
fn scheduler_routes(scheduler: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>) -> Routes {
    let service = SchedulerGrpcServer::new(scheduler.clone())
        .max_decoding_message_size(MOST_MESSAGE_BYTES as usize)
        .max_encoding_message_size(MOST_MESSAGE_BYTES as usize);
    let readiness =
        move || std::future::ready(if scheduler.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE });
    Routes::new(service).into_axum_router().route("/healthz", get("ok")).route("/readyz", get(readiness)).into()
}

/// Serves the shuffled rows in `folder`, in place of Ballista's own server.
fn shuffle_server(
    folder: &str,
    listener: TcpIncoming,
    security: &Arc<Security>,
) -> Result<Arc<ArrowFlightServerProvider>> {
    let service = FlightServiceServer::new(BallistaFlightService::new(folder.to_owned()))
        .max_decoding_message_size(MOST_MESSAGE_BYTES as usize)
        .max_encoding_message_size(MOST_MESSAGE_BYTES as usize);
    let unstarted = Mutex::new(Some((security.server(Routes::new(service))?, listener)));
    Ok(Arc::new(move |_, _, mut shutdown, _| {
        let unstarted = unstarted.lock().unwrap_or_else(PoisonError::into_inner).take();
        tokio::spawn(async move {
            let (server, listener) = unstarted.ok_or(BallistaError::Internal("it was started twice".into()))?;
            Ok(server.serve_with_incoming_shutdown(listener, shutdown.recv()).await?)
        })
    }))
}

/// An executor may start before its scheduler. One that is refused must say so, where Ballista would try for ever.
async fn await_scheduler(scheduler: &SchedulerLink, address: &str) -> Result<()> {
    if !scheduler.listens().await {
        tracing::warn!("waiting for the scheduler at {address}");
        while !scheduler.listens().await {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
    scheduler.check().await.map_err(failed)
}

/// Runs until the process is stopped. `on_ready` gets the address that it listens on.
pub fn run_scheduler(options: SchedulerOptions, on_ready: impl FnOnce(SocketAddr)) -> Result<()> {
    let security = Security::new(&options.security, "")?;
    let runtime = runtime()?;
    let listener = runtime.block_on(async { bind(options.listen, &security) })?;
    let address = listener.local_addr()?;
    let config = SchedulerConfig {
        external_host: options.host,
        bind_host: address.ip().to_string(),
        bind_port: address.port(),
        // With pushed tasks, the scheduler loses count of the free cores when it starts a stage over.
        scheduling_policy: PullStaged,
        finished_job_data_clean_up_interval_seconds: RESULT_SECONDS,
        finished_job_state_clean_up_interval_seconds: RESULT_SECONDS + 60,
        grpc_server_max_decoding_message_size: MOST_MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: MOST_MESSAGE_BYTES,
        grpc_client_max_message_size: MOST_MESSAGE_BYTES,
        executor_timeout_seconds: options.executor_timeout_seconds,
        no_executors_grace_period_seconds: options.executor_timeout_seconds,
        expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
        override_physical_codec: Some(Arc::new(Codec::new(Arc::default()))),
        // To cancel tasks it would call a port that an executor which pulls does not open, and that may be anybody's.
        override_create_grpc_client_endpoint: Some(Arc::new(|_| Err("executors are not called".into()))),
        ..SchedulerConfig::default()
    };
    runtime.block_on(async {
        let cluster = BallistaCluster::new_from_config(&config).await.map_err(failed)?;
        let jobs = Arc::new(Audited::new(cluster.job_state()));
        let cluster = BallistaCluster::new(cluster.cluster_state(), jobs.clone());
        let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster.clone(), Arc::new(config))
            .await
            .map_err(failed)?;
        let patience = Duration::from_secs(options.executor_timeout_seconds);
        tokio::spawn(watch_jobs(scheduler.clone(), cluster, jobs, patience));
        let server = security.server(scheduler_routes(scheduler))?;
        on_ready(address);
        server.serve_with_incoming(listener).await.map_err(failed)
    })
}

/// Runs until the process is stopped. `on_ready` is called once the scheduler knows it.
pub fn run_executor(options: ExecutorOptions, on_ready: impl FnOnce(SocketAddr) + Send + 'static) -> Result<()> {
    let (scheduler_host, scheduler_port) = host_and_port(&options.scheduler)?;
    let security = Security::new(&options.security, &options.scheduler)?;
    let runtime = runtime()?;
    let listener = runtime.block_on(async { bind(options.listen, &security) })?;
    let address = listener.local_addr()?;
    let shuffle = options.folder.join("shuffle");
    std::fs::create_dir_all(&shuffle)
        .map_err(|cause| failed(format!("cannot create {}: {cause}", shuffle.display())))?;
    let shuffle = shuffle.to_string_lossy().into_owned();
    let shuffle_server = shuffle_server(&shuffle, listener, &security)?;
    let scheduler_address = format!("{scheduler_host}:{scheduler_port}");
    let scheduler = runtime.block_on(async { SchedulerLink::new(&scheduler_address, &security) })?;
    runtime.block_on(await_scheduler(&scheduler, &scheduler_address))?;
    let endpoints = security.for_ballista();
    // Half is for DataFusion's operators, and half for our sorts.
    let memory_limit = options.memory_limit / 2;
    let wire = executor_wire(&options.folder, options.cache_bytes, Config::default().with_memory_limit(memory_limit))?;
    let config = ExecutorProcessConfig {
        bind_host: if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() },
        external_host: Some(options.host),
        port: address.port(),
        scheduler_host: scheduler_host.to_owned(),
        scheduler_port,
        scheduler_connect_timeout_seconds: 60,
        vcores: options.cores,
        task_scheduling_policy: PullStaged,
        work_dir: Some(shuffle),
        job_data_ttl_seconds: 86_400,
        job_data_clean_up_interval_seconds: 3600,
        grpc_max_decoding_message_size: MOST_MESSAGE_BYTES,
        grpc_max_encoding_message_size: MOST_MESSAGE_BYTES,
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        override_execution_engine: Some(Arc::new(Tasks(scheduler))),
        override_arrow_flight_service: Some(shuffle_server),
        override_create_grpc_client_endpoint: Some(endpoints.clone()),
        override_config_producer: Some(Arc::new(move || {
            default_config_producer().with_ballista_override_create_grpc_client_endpoint(endpoints.clone())
        })),
        memory_pool_size: Some(memory_limit as u64),
        override_physical_codec: Some(Arc::new(Codec::new(Arc::new(wire)))),
        ..ExecutorProcessConfig::default()
    };
    let health = config.health.clone();
    std::thread::spawn(move || {
        while !health.is_ready() {
            std::thread::sleep(Duration::from_millis(20));
        }
        on_ready(address);
    });
    runtime.block_on(start_executor_process(Arc::new(config))).map_err(failed)
}
