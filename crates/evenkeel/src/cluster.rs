//! `--cluster`, and the processes of a cluster. Without the Cargo feature `cluster`, both say how to get it.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use evenkeel_engine::Config;

use crate::failure::Result;
use crate::size::parse_cache_size;

#[derive(Args)]
pub struct ClusterArgs {
    /// Run large queries, view builds, dumps and compactions on the cluster with this scheduler; https:// for TLS
    #[arg(long, global = true, value_name = "HOST:PORT", display_order = 101)]
    cluster: Option<String>,
    /// Into how many tasks to cut each stage there; about the cluster's cores
    #[arg(long, global = true, value_name = "N", default_value = "16", value_parser = clap::value_parser!(u16).range(2..=4096), display_order = 102)]
    cluster_tasks: u16,
    /// Take the cluster's secret from this file, and not from EVENKEEL_CLUSTER_SECRET
    #[arg(long, global = true, value_name = "FILE", display_order = 103)]
    cluster_secret_file: Option<PathBuf>,
    /// Use TLS within the cluster, and trust these PEM authorities in place of the system's
    #[arg(long, global = true, value_name = "FILE", display_order = 104)]
    cluster_ca: Option<PathBuf>,
}

impl ClusterArgs {
    pub fn attach(&self, config: Config) -> Result<Config> {
        self.cluster.iter().try_fold(config, |config, address| attach(config, address, self))
    }
}

#[derive(Subcommand)]
pub enum Process {
    /// Hand out the tasks of each job
    #[command(after_help = "Example:\n  evenkeel cluster scheduler --listen 0.0.0.0:50050 --host scheduler.internal")]
    Scheduler {
        #[command(flatten)]
        network: Network,
        /// Give an executor's tasks to others when it has been silent for this long
        #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = clap::value_parser!(u64).range(2..))]
        executor_timeout: u64,
    },
    /// Run tasks. It needs the storage's credentials, and none for the catalog
    #[command(after_help = "Example:
  evenkeel cluster executor --scheduler scheduler.internal:50050 --listen 0.0.0.0:50051 --host worker-1.internal")]
    Executor {
        /// The scheduler to work for
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
        scheduler: String,
        #[command(flatten)]
        network: Network,
        /// How many tasks to run at once [default: one for each core]
        #[arg(long, value_name = "N")]
        cores: Option<std::num::NonZeroUsize>,
        /// For shuffled rows, spilled rows and the cache [default: a temporary folder]
        #[arg(long, value_name = "DIR")]
        work_dir: Option<PathBuf>,
        /// How much of the data in object storage to keep there; 0 for none
        #[arg(long, value_name = "SIZE", default_value = "10GB", value_parser = parse_cache_size)]
        cache_size: u64,
    },
}

#[derive(Args)]
pub struct Network {
    /// Whoever reaches it and has the secret, if there is one, can run work [default: loopback; port 50050 for a scheduler]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// The name by which others reach this machine [default: the IP of --listen]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Require TLS, with this PEM certificate chain for --host
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[cfg(feature = "cluster")]
pub use built::{attach, run};
#[cfg(not(feature = "cluster"))]
pub use left_out::{attach, run};

#[cfg(feature = "cluster")]
mod built {
    use evenkeel_cluster::{Client, ExecutorOptions, SchedulerOptions, SecurityOptions, run_executor, run_scheduler};
    use tracing::Level;
    use tracing_subscriber::{filter::LevelFilter, filter::Targets, prelude::*};

    use super::*;
    use crate::failure::Failure;
    use crate::output::note;

    impl ClusterArgs {
        fn security(&self, network: Option<&Network>) -> SecurityOptions {
            SecurityOptions {
                secret_file: self.cluster_secret_file.clone(),
                authorities: self.cluster_ca.clone(),
                identity: network.and_then(|it| it.tls_cert.clone().zip(it.tls_key.clone())),
            }
        }
    }

    impl Network {
        fn resolve(self, default_port: u16) -> Result<(SocketAddr, String)> {
            let listen = self.listen.unwrap_or(([127, 0, 0, 1], default_port).into());
            let host = self.host.or_else(|| (!listen.ip().is_unspecified()).then(|| listen.ip().to_string()));
            Ok((listen, host.ok_or_else(|| Failure::new("say with --host by which name others reach this machine"))?))
        }
    }

    pub fn attach(config: Config, address: &str, args: &ClusterArgs) -> Result<Config> {
        Ok(config.with_cluster(Client::new(address, args.cluster_tasks.into(), &args.security(None))?))
    }

    pub fn run(process: Process, args: &ClusterArgs, config: &Config) -> Result<()> {
        // The first of these warns of every stage that has no metrics, and the second of each cancelled task.
        let shown = Targets::new()
            .with_default(Level::WARN)
            .with_target("ballista_scheduler::state::execution_stage", Level::ERROR)
            .with_target("ballista_scheduler::state::executor_manager", LevelFilter::OFF);
        tracing_subscriber::fmt().with_ansi(false).with_writer(std::io::stderr).finish().with(shown).init();
        match process {
            Process::Scheduler { network, executor_timeout } => {
                let security = args.security(Some(&network));
                let (listen, host) = network.resolve(50050)?;
                let options = SchedulerOptions { listen, host, executor_timeout_seconds: executor_timeout, security };
                Ok(run_scheduler(options, |address| note(format_args!("the scheduler is ready on {address}")))?)
            }
            Process::Executor { scheduler, network, cores, work_dir, cache_size } => {
                let security = args.security(Some(&network));
                let ((listen, host), memory_limit) = (network.resolve(0)?, config.memory_limit());
                let temporary = work_dir.is_none().then(tempfile::tempdir).transpose().map_err(Failure::new)?;
                let folder = work_dir.or(temporary.as_ref().map(|it| it.path().into())).unwrap_or_default();
                let cores = cores.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
                let options = ExecutorOptions {
                    scheduler,
                    listen,
                    host,
                    cores,
                    memory_limit,
                    folder,
                    cache_bytes: cache_size,
                    security,
                };
                Ok(run_executor(options, |address| note(format_args!("the executor is ready on {address}")))?)
            }
        }
    }
}

#[cfg(not(feature = "cluster"))]
mod left_out {
    use super::*;

    const ADVICE: &str = "this evenkeel was built without Ballista: install it again with --features cluster";

    pub fn attach(_: Config, _: &str, _: &ClusterArgs) -> Result<Config> {
        Err(crate::failure::Failure::new(ADVICE))
    }

    pub fn run(_: Process, _: &ClusterArgs, _: &Config) -> Result<()> {
        Err(crate::failure::Failure::new(ADVICE))
    }
}
