//! Work on a cluster. Plans are made here and sent whole, with our own steps in them; only the commit is central.
//!
//! | Module | Job |
//! |---|---|
//! | `dispatch` | Decides whether a plan can be sent, and sends it |
//! | `replace` | Has executors compare new rows with a table, and write the difference |
//! | `step`, `worker` | Our operator, and what it does on an executor |
//! | `wire`, `failure` | Our steps, functions and errors as bytes |

mod dispatch;
mod failure;
mod replace;
mod step;
mod wire;
mod worker;

use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::config::SessionConfig;
use datafusion::physical_plan::ExecutionPlan;

use self::dispatch::Prepared;
pub(crate) use self::dispatch::{PartitionRows, prepare};
pub(crate) use self::replace::{DumpFiles, Replaced, replace_with_dump, replace_with_query};
pub use self::step::may_come_twice;
pub use self::wire::Wire;
pub use self::worker::Worker;

type Plan = Arc<dyn ExecutionPlan>;

/// Starts a job. Its rows come when all of it has succeeded.
pub type Job = Box<dyn Fn() -> SendableRecordBatchStream + Send + Sync>;

pub trait Cluster: Send + Sync {
    /// Into how many tasks a stage is cut.
    fn tasks(&self) -> usize;

    /// An error says why the plan cannot be sent.
    fn job(&self, plan: Plan, config: &SessionConfig, wire: Arc<Wire>) -> Result<Job, String>;
}
