//! Work on a cluster. Plans are made here and sent whole, with our own steps in them; only the commit is central.
//!
//! | Module | Job |
//! |---|---|
//! | `step` | Our operator |
//! | `shares`, `reports` | How rows are shared out among tasks that write, and what those answer |
//! | `wire`, `failure` | Our steps, functions and errors as bytes |
//!
//! `query::dispatch` decides whether a plan can be sent, `write::spread` has executors write a table, and
//! `service::worker` is what an executor runs.

pub(crate) mod failure;
pub(crate) mod reports;
pub(crate) mod shares;
pub(crate) mod step;
mod wire;

use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::config::SessionConfig;
use datafusion::physical_plan::ExecutionPlan;

pub use self::step::may_come_twice;
pub use self::wire::Wire;

pub(crate) type Plan = Arc<dyn ExecutionPlan>;

/// Starts a job. Its rows come when all of it has succeeded.
pub type Job = Box<dyn Fn() -> SendableRecordBatchStream + Send + Sync>;

pub trait Cluster: Send + Sync {
    /// Into how many tasks a stage is cut.
    fn tasks(&self) -> usize;

    /// An error says why the plan cannot be sent.
    fn job(&self, plan: Plan, config: &SessionConfig, wire: Arc<Wire>) -> Result<Job, String>;
}
