//! Executes logical plans, and hands out their rows as they come.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_planner::PhysicalPlanner;
use evenkeel_corrections::{Check, stoppable_windows};
use evenkeel_spill::Thrift;
use evenkeel_tuning::order_joins;
use futures::stream::iter;
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::sample::StoredTables;
use super::{Heading, Resolver, dispatch};
use crate::sql::{PlannedQuery, Query};
use crate::work::Shared;
use crate::{Error, Result};
use evenkeel_error::Code;
use evenkeel_error::interrupt::Interrupt;

const MOST_BATCH_BYTES: usize = 4 << 20;

/// A query's result, as Arrow batches. It reads one version of the database, however long it is kept.
pub struct Rows {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
}

impl Rows {
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub(crate) fn new(schema: SchemaRef, batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static) -> Self {
        Self { schema, batches: Box::new(batches) }
    }

    pub(crate) fn of(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: Box::new(std::iter::once(Ok(batch))) }
    }

    /// The rows of `query`, as its client sees them.
    pub(crate) fn presented(self, query: &PlannedQuery) -> Self {
        let heading = Heading::new(query, &self.schema);
        Self::new(heading.schema.clone(), self.batches.map(move |batch| heading.present(batch?)))
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next()
    }
}

pub(crate) fn rows(resolver: &Resolver, query: &Query) -> Result<Rows> {
    rows_of(resolver, &resolver.planner().query(query)?)
}

/// As `rows`, for rows that go straight to the client.
pub(crate) fn traced_rows(resolver: &Resolver, query: &Query) -> Result<Rows> {
    let planned = resolver.planner().query(query)?;
    let rows = rows_of(resolver, &planned)?;
    Ok(Rows { schema: resolver.traced(&planned.plan, rows.schema), ..rows })
}

fn rows_of(resolver: &Resolver, planned: &PlannedQuery) -> Result<Rows> {
    Ok(resolver.run(&planned.plan)?.presented(planned))
}

pub(crate) fn explain(resolver: &Resolver, query: &Query, analyze: bool, verbose: bool) -> Result<Rows> {
    let plan = evenkeel_incremental::correct(&resolver.planner().query(query)?.plan)?;
    let rows = resolver.run(&LogicalPlanBuilder::from(plan.clone()).explain(verbose, analyze)?.build()?)?;
    let verdict = if analyze { None } else { dispatch::prepare(&resolver.work.db, resolver.session, &plan)? };
    let text = match verdict {
        None => return Ok(rows),
        Some(Ok(job)) => displayable(job.plan.as_ref()).indent(false).to_string(),
        Some(Err(reason)) => format!("not used, because {reason}"),
    };
    let line = ["cluster", &text].map(|text| Arc::new(StringArray::from(vec![text])) as ArrayRef);
    let line = RecordBatch::try_new(rows.schema(), line.into())?;
    Ok(Rows::new(rows.schema, rows.batches.chain([Ok(line)])))
}

/// A plan that runs out of memory before its first row is run again, in a slower form that needs less.
pub(crate) fn execute(db: &Arc<Shared>, session: &SessionState, plan: &LogicalPlan) -> Result<Rows> {
    let mut rows = start(db, session, plan, Thrift::Fast)?;
    let first = rows.next();
    if matches!(&first, Some(Err(error)) if error.code() == Code::OutOfMemory) {
        drop(rows);
        let mut session = session.clone();
        // On a cluster a hash join cannot spill.
        session.config_mut().options_mut().optimizer.prefer_hash_join = db.cluster.is_none();
        return start(db, &session, plan, Thrift::Frugal);
    }
    Ok(Rows { schema: rows.schema, batches: Box::new(first.into_iter().chain(rows.batches)) })
}

/// The caller's thread polls the plan, and DataFusion's own tasks go to the database's runtime.
fn start(db: &Arc<Shared>, session: &SessionState, plan: &LogicalPlan, thrift: Thrift) -> Result<Rows> {
    if let Some(Ok(job)) = dispatch::prepare(db, session, plan)? {
        return Ok(job.rows());
    }
    let _entered = db.handle.enter();
    let plan = evenkeel_spill::rewrite(session.optimize(plan)?, thrift)?;
    let interrupt = Interrupt::current();
    let check: Check = Arc::new(move || Ok(interrupt.as_ref().map_or(Ok(()), |interrupt| interrupt.check())?));
    let plan = stoppable_windows(plan, &check)?;
    let session = fitted(db, session, &plan)?;
    let plan = order_joins(plan, &*session, &StoredTables { session: &session, large_rows: db.large_rows() })?;
    let physical = db.block_on(evenkeel_tuning::planner().create_physical_plan(&plan, &*session))?;
    let schema = physical.schema();
    let stream = db.budget.execute(physical, session.config(), session.runtime_env(), thrift)?;
    // Many rows can share one long text, until whoever takes them copies it for each.
    let in_pieces = stream.map_ok(|batch| iter(evenkeel_spill::pieces(batch, MOST_BATCH_BYTES)).map(Ok)).try_flatten();
    let stream = Box::pin(RecordBatchStreamAdapter::new(schema.clone(), in_pieces));
    Ok(Rows::new(schema, batches(db, stream, Error::from)))
}

/// The session, with shorter batches if the plan's rows are too wide for the usual ones.
fn fitted<'a>(db: &Shared, session: &'a SessionState, plan: &LogicalPlan) -> Result<Cow<'a, SessionState>> {
    let mut columns = 0;
    plan.apply_with_subqueries(|step| {
        columns = columns.max(step.schema().fields().len());
        Ok(TreeNodeRecursion::Continue)
    })?;
    let rows = db.budget.batch_rows(columns);
    let mut session = Cow::Borrowed(session);
    if rows < session.config().batch_size() {
        let config = session.to_mut().config_mut();
        *config = config.clone().with_batch_size(rows);
    }
    Ok(session)
}

pub(crate) fn batches(
    db: &Arc<Shared>,
    stream: SendableRecordBatchStream,
    explain: fn(DataFusionError) -> Error,
) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
    let (db, interrupt, mut stream) = (db.clone(), Interrupt::current(), Some(stream));
    std::iter::from_fn(move || {
        let batch = stream.as_mut()?.next().map(|batch| batch.map(|batch| batch.map_err(explain)));
        let next = match &interrupt {
            Some(interrupt) => interrupt.wait_for(&db.handle, batch).unwrap_or_else(|error| Some(Err(error))),
            None => {
                let _entered = db.handle.enter();
                db.block_on(batch)
            }
        };
        stream.take_if(|_| !matches!(next, Some(Ok(_))));
        next
    })
}
