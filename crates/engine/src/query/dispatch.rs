//! Sends a plan only if every step of it is known to give the same rows when its partitions run in different processes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use evenkeel_error::Code;
use evenkeel_store::Workers;
use futures::executor::block_on;

use super::{Rows, ScanExec, batches};
use crate::cluster::reports::one_for_each;
use crate::cluster::step::{Step, StepExec, pieces};
use crate::cluster::{Cluster, Job, Plan, Wire, failure};
use crate::work::Shared;
use crate::{Error, Result, sql};

/// Ballista runs lost tasks again by itself, but not at every moment: not once the rows are being fetched, for one.
const MOST_ATTEMPTS: usize = 3;

/// Fewer are not worth a task.
const LEAST_PAGES: usize = 4;

const PORTABLE_STEPS: &str = "AggregateExec BoundedWindowAggExec CoalescePartitionsExec CooperativeExec CrossJoinExec \
    DataSourceExec EmptyExec FilterExec ForgetExec GlobalLimitExec HashJoinExec InterleaveExec LocalLimitExec \
    NestedLoopJoinExec PlaceholderRowExec ProjectionExec RepartitionExec ScanExec SortExec SortExec(TopK) \
    SortMergeJoinExec SortPreservingMergeExec UnionExec UnnestExec WindowAggExec";

/// Among a session's extensions: the fewest rows that are worth a partition of a scan.
pub(crate) struct PartitionRows(pub usize);

/// Why a plan runs in this process.
type Verdict<T> = Result<T, String>;

pub(crate) struct Prepared {
    db: Arc<Shared>,
    job: Job,
    pub plan: Plan,
    /// Its scans keep the files from being deleted.
    original: Option<Plan>,
}

pub(crate) fn prepare(
    db: &Arc<Shared>,
    session: &SessionState,
    plan: &LogicalPlan,
) -> Result<Option<Verdict<Prepared>>> {
    let uses_hash_joins = session.config_options().optimizer.prefer_hash_join;
    db.cluster.as_deref().map(|cluster| prepare_with(db, cluster, session, plan, uses_hash_joins, &Ok)).transpose()
}

/// `complete` may put more steps on top.
pub(crate) fn prepare_with(
    db: &Arc<Shared>,
    cluster: &dyn Cluster,
    session: &SessionState,
    logical: &LogicalPlan,
    uses_hash_joins: bool,
    complete: &dyn Fn(Plan) -> Result<Plan>,
) -> Result<Verdict<Prepared>> {
    if matches!(logical, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) {
        return Ok(Err("it is explained".into()));
    }
    let least_rows = db.page_rows * LEAST_PAGES;
    let mut config = session.config().clone().with_extension(Arc::new(PartitionRows(least_rows)));
    let options = config.options_mut();
    options.execution.target_partitions = cluster.tasks();
    // What the partitions of a step share in memory, they cannot share across processes.
    let optimizer = &mut options.optimizer;
    (optimizer.hash_join_single_partition_threshold, optimizer.hash_join_single_partition_threshold_rows) = (0, 0);
    (optimizer.enable_dynamic_filter_pushdown, optimizer.repartition_file_scans) = (false, false);
    optimizer.prefer_hash_join = uses_hash_joins;
    let remote = SessionStateBuilder::new_from_existing(session.clone()).with_config(config);
    let mut remote = remote.with_physical_optimizer_rules(sql::physical_rules(true)).build();
    *remote.execution_props_mut() = session.execution_props().clone();
    let original = {
        let _entered = db.handle.enter();
        block_on(remote.create_physical_plan(logical))?
    };
    let (mut objection, mut rows, mut has_hash_join) = (None, 0, false);
    original.exists(|step| {
        let tasks = step.downcast_ref::<ScanExec>().into_iter().flat_map(|scan| scan.partitions.iter().flatten());
        rows += tasks.map(|task| task.rows).sum::<usize>();
        has_hash_join |= step.is::<HashJoinExec>();
        objection = objection.take().or_else(|| objection_to(step));
        Ok(false)
    })?;
    match objection {
        _ if rows < least_rows => Ok(Err("it reads few rows".into())),
        Some(_) if uses_hash_joins && has_hash_join => prepare_with(db, cluster, session, logical, false, complete),
        Some(objection) => Ok(Err(objection)),
        None => {
            let plan = complete(original.clone().transform_up(|step| Ok(with_packed_scan(step)?))?.data)?;
            Ok(package(db, cluster, &remote, plan, Some(original)))
        }
    }
}

fn objection_to(step: &Plan) -> Option<String> {
    let name = step.name();
    let (hash_join, loop_join) = (step.downcast_ref::<HashJoinExec>(), step.downcast_ref::<NestedLoopJoinExec>());
    let needs_all_partitions = |join: &NestedLoopJoinExec| {
        use JoinType::*;
        join.right().output_partitioning().partition_count() > 1
            && !matches!(join.join_type(), Inner | Right | RightSemi | RightAnti | RightMark)
    };
    let is_shuffle =
        step.is::<RepartitionExec>() || matches!(name, "CoalescePartitionsExec" | "SortPreservingMergeExec");
    let scan = step.downcast_ref::<ScanExec>();
    Some(match () {
        () if !PORTABLE_STEPS.split_whitespace().any(|known| known == name) => format!("it needs a {name}"),
        () if scan.is_some_and(|scan| scan.partitions.iter().flatten().any(|task| !task.is_scan())) => {
            "it looks up keys, or reads changes or history".into()
        }
        () if hash_join.is_some_and(|join| *join.partition_mode() != PartitionMode::Partitioned || join.null_aware)
            || loop_join.is_some_and(needs_all_partitions) =>
        {
            "one of its joins needs all its rows in one process".into()
        }
        () if (is_shuffle && evenkeel_corrections::knows_equalities(step))
            || (step.is::<RepartitionExec>() && step.output_ordering().is_some()) =>
        {
            "it relies on what a shuffle would forget".into()
        }
        () if step.is::<RepartitionExec>() && !matches!(step.output_partitioning(), Partitioning::Hash(..)) => {
            "it deals rows out in turn".into()
        }
        () => return None,
    })
}

fn with_packed_scan(step: Plan) -> Result<Transformed<Plan>> {
    let Some(scan) = step.downcast_ref::<ScanExec>() else { return Ok(Transformed::no(step)) };
    let packed = evenkeel_store::Task::pack(&scan.partitions)?.into_iter().map(|message| vec![message]);
    let rows = scan.partitions.iter().flatten().map(|task| task.rows).sum();
    let step = Step::Scan { table: scan.label.clone(), layout: (*scan.layout).clone(), rows };
    Ok(Transformed::yes(StepExec::plain(pieces(packed.collect())?, step)))
}

pub(crate) fn package(
    db: &Arc<Shared>,
    cluster: &dyn Cluster,
    session: &SessionState,
    plan: Plan,
    original: Option<Plan>,
) -> Verdict<Prepared> {
    let wire = Wire::for_zone(sql::time_zone(session)).map_err(|error| error.to_string())?;
    let job = cluster.job(plan.clone(), session.config(), Arc::new(wire))?;
    Ok(Prepared { db: db.clone(), job, plan, original })
}

impl Prepared {
    fn start(&self) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let original = self.original.clone();
        batches(&self.db, (self.job)(), failure::decode).inspect(move |_| _ = &original)
    }

    fn attempt<T>(&self, run: impl Fn() -> Result<T>) -> Result<T> {
        (1..MOST_ATTEMPTS)
            .map(|_| run())
            .find(|result| !result.as_ref().is_err_and(Error::may_pass))
            .unwrap_or_else(run)
    }

    pub(crate) fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.attempt(|| self.start().collect())
    }

    pub fn rows(&self) -> Rows {
        let started = self.attempt(|| {
            let mut rest = self.start();
            Ok(rest.next().transpose()?.map(Ok).into_iter().chain(rest))
        });
        let schema: SchemaRef = self.plan.schema();
        match started {
            Ok(batches) => Rows::new(schema, batches),
            Err(error) => Rows::new(schema, std::iter::once(Err(error))),
        }
    }
}

/// A cluster, as the store sees it.
pub(crate) struct Executors {
    db: Arc<Shared>,
    cluster: Arc<dyn Cluster>,
}

impl Executors {
    pub fn of(db: &Arc<Shared>) -> Option<Self> {
        Some(Self { db: db.clone(), cluster: db.cluster.clone()? })
    }

    fn reports(&self, errands: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let count = errands.len();
        let numbered = |(errand, number): (Vec<u8>, u32)| vec![[errand, number.to_le_bytes().into()].concat()];
        let plan = StepExec::plain(pieces(errands.into_iter().zip(0..).map(numbered).collect())?, Step::Errands);
        let job = package(&self.db, &*self.cluster, &*self.db.session("UTC")?, plan, None).map_err(Error::storage)?;
        let reports = one_for_each(&job.collect()?)?;
        if reports.len() != count {
            return Err(Error::internal("the cluster has lost a report"));
        }
        Ok(reports.into_values().map(|report| report.for_store).collect())
    }
}

impl Workers for Executors {
    fn count(&self) -> usize {
        self.cluster.tasks()
    }

    fn run(&self, errands: Vec<Vec<u8>>) -> evenkeel_store::Result<Vec<Vec<u8>>> {
        self.reports(errands).map_err(|error| match error.code() {
            Code::Cancelled => evenkeel_store::Error::Stopped(error.message().to_owned()),
            _ => evenkeel_store::Error::Io(error.message().to_owned()),
        })
    }
}
