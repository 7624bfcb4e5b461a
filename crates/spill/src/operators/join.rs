//! A join reads its left side first. If that fits, DataFusion's operator runs as it was planned, or ours if the
//! join has a band. If not, both sides go to disk, and `grace` joins them there.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlanProperties, execute_stream};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt};
use parking_lot::Mutex;

use super::band::BandJoin;
use super::grace::{Grace, Side};
use super::source::{Source, feeding};
use super::{Plan, Rows, Task, forward, generate, sort};
use crate::held::{Filled, Held, spillable};
use crate::spool::Spool;

/// The left side, once it has been read.
enum Build {
    /// DataFusion's operator over the rows, and their memory.
    InMemory {
        join: Plan,
        _memory: MemoryReservation,
    },
    Banded {
        join: Arc<BandJoin>,
        _memory: MemoryReservation,
    },
    OnDisk {
        buckets: Vec<Spool>,
    },
}

type Building = Shared<BoxFuture<'static, Result<Arc<Build>, Arc<DataFusionError>>>>;

/// A left side that every partition joins, and how many partitions have yet to take it. The last leaves nothing here,
/// so the memory goes when the join ends, and not only with the plan.
#[derive(Default)]
pub(super) struct SharedBuild(Mutex<Option<(Building, usize)>>);

pub(super) fn run(task: Task, shared: &SharedBuild) -> Rows {
    let is_partitioned =
        task.step.downcast_ref::<HashJoinExec>().is_some_and(|it| *it.partition_mode() == PartitionMode::Partitioned);
    let building = if is_partitioned { start(task.clone(), 1) } else { shared.take(&task) };
    generate(task.step.schema(), move |mut output| async move {
        let build = building.await.map_err(DataFusionError::Shared)?;
        let buckets = match &*build {
            Build::InMemory { join, .. } => {
                return forward(join.execute(task.partition, task.unmetered())?, &mut output).await;
            }
            Build::Banded { join, .. } => {
                return forward(sort::limited(join.clone().probe(task.input(1)?), task.step.fetch()), &mut output)
                    .await;
            }
            Build::OnDisk { buckets } => buckets.clone(),
        };
        drop(build);
        let grace = Grace::new(task.clone());
        // Whether a left row has a match depends on every partition of the right side, so one task must see them all.
        let right = match is_partitioned || grace.is_linear_in(Side::Right) {
            true => task.input(1)?,
            false if task.partition == 0 => execute_stream(task.step.children()[1].clone(), task.context.clone())?,
            false => return Ok(()),
        };
        forward(grace.join(buckets, right)?, &mut output).await
    })
}

impl SharedBuild {
    fn take(&self, task: &Task) -> Building {
        let mut slot = self.0.lock();
        let partitions = task.step.output_partitioning().partition_count();
        let first = || (start(Task { partition: 0, ..task.clone() }, partitions), partitions);
        let (building, waiting) = slot.take().unwrap_or_else(first);
        if waiting > 1 {
            *slot = Some((building.clone(), waiting - 1));
        }
        building
    }
}

/// `partitions` of the right side will be joined to it.
fn start(task: Task, partitions: usize) -> Building {
    build(task, partitions).map_ok(Arc::new).map_err(Arc::new).boxed().shared()
}

async fn build(task: Task, partitions: usize) -> Result<Build> {
    let mut left = task.input(0)?;
    let mut held = Held::new(left.schema(), spillable("a join", &task.context));
    if held.fill(&mut left, usize::MAX).await? == Filled::All {
        let inputs = task.step.children();
        let (rows, memory) = held.into_parts();
        if let Some(request) = Grace::new(task.clone()).band_request(partitions) {
            return Ok(Build::Banded { join: BandJoin::new(request, rows).await?, _memory: memory });
        }
        let sources = vec![Source::in_place_of(inputs[0], rows), Source::in_context(inputs[1], task.context.clone())];
        return Ok(Build::InMemory { join: feeding(&task.step, sources)?, _memory: memory });
    }
    let (first, memory) = held.into_parts();
    drop(memory);
    let rows = Box::pin(RecordBatchStreamAdapter::new(left.schema(), first.chain(left)));
    Ok(Build::OnDisk { buckets: Grace::new(task).split(Side::Left, rows, 0).await? })
}
