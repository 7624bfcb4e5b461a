//! A Grace hash join. Both sides are split by the hash of their keys, so that
//!
//! ```text
//! J(L, R) = J(L1, R1) + ... + J(Ln, Rn)
//! ```
//!
//! A pair whose smaller side still does not fit is split again. One that cannot be split, because it has one key or the
//! join has none, is joined in blocks of a side in which the join is linear: `J(L, R) = J(A, R) + J(B, R)` for
//! `L = A + B`. A full join is linear in neither, so it is a left join plus the right rows that have no match.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};

use super::band::{self, BandJoin, Condition};
use super::source::Source;
use super::{Output, Plan, Rows, Task, generate, sort};
use crate::batches::with_columns;
use crate::held::spillable;
use crate::spool::{Hashing, Spool};

const FIRST_BUCKETS: usize = 64;
const LATER_BUCKETS: usize = 16;
const MOST_SPLITS: u64 = 6;
/// Pieces of less would be mostly their headers.
const LEAST_SPLIT_WEIGHT: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Left,
    Right,
}

pub(super) struct Grace {
    task: Task,
    kind: JoinType,
    /// The columns of the whole join that the step gives.
    projection: Option<Vec<usize>>,
    /// For `NOT IN`, where a NULL on the right concerns every left row.
    is_null_aware: bool,
    band: Option<Condition>,
}

struct Pair {
    left: Spool,
    right: Spool,
    splits: u64,
}

impl Pair {
    fn side(&mut self, side: Side) -> &mut Spool {
        if side == Side::Left { &mut self.left } else { &mut self.right }
    }
}

impl Grace {
    pub fn new(task: Task) -> Self {
        let hash = task.step.downcast_ref::<HashJoinExec>();
        let nested = task.step.downcast_ref::<NestedLoopJoinExec>();
        let kind = hash.map(|it| *it.join_type()).or(nested.map(|it| *it.join_type())).unwrap_or(JoinType::Inner);
        let projection = hash.map(|it| &it.projection).or(nested.map(|it| it.projection()));
        let projection = projection.and_then(|columns| columns.as_deref()).map(<[usize]>::to_vec);
        let is_null_aware = hash.is_some_and(|it| it.null_aware);
        Self { band: Condition::of(&task.step), task, kind, projection, is_null_aware }
    }

    /// What the step asks of a band join that holds its left side, if it has a band.
    pub fn band_request(&self, streams: usize) -> Option<band::Request> {
        Some(band::Request {
            condition: self.band.clone()?,
            kind: self.kind,
            held_side: JoinSide::Left,
            probe_schema: self.task.step.children()[1].schema(),
            projection: self.projection.clone(),
            streams,
            batch_rows: self.task.context.session_config().batch_size(),
        })
    }

    pub fn is_linear_in(&self, side: Side) -> bool {
        match self.kind {
            JoinType::Inner => true,
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => side == Side::Left,
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => side == Side::Right,
            JoinType::Full => false,
        }
    }

    fn keys(&self, side: Side) -> Vec<PhysicalExprRef> {
        let hash = self.task.step.downcast_ref::<HashJoinExec>().filter(|_| !self.is_null_aware);
        let pairs = hash.into_iter().flat_map(|it| it.on().iter().cloned());
        pairs.map(|(left, right)| if side == Side::Left { left } else { right }).collect()
    }

    pub async fn split(&self, side: Side, rows: Rows, depth: u64) -> Result<Vec<Spool>> {
        let buckets = if depth == 0 { FIRST_BUCKETS } else { LATER_BUCKETS };
        self.task.disk.split(rows, &Hashing { keys: &self.keys(side), buckets, depth }, &self.task.context).await
    }

    /// The step's rows, from its left side's buckets and its right side.
    pub fn join(self, left: Vec<Spool>, right: Rows) -> Result<Rows> {
        let task = self.task.clone();
        let projection = self.projection.clone();
        let inputs = task.step.children();
        let whole = self.plan(self.kind, inputs[0].clone(), inputs[1].clone(), Side::Left)?;
        let schema = whole.schema();
        let mut rows = generate(schema.clone(), move |mut output| async move {
            let right = self.split(Side::Right, right, 0).await?;
            let pairs = left.into_iter().zip(right).map(|(left, right)| Pair { left, right, splits: 1 });
            self.join_pairs(pairs.collect(), &mut Padded { output: &mut output, schema }).await
        });
        // In memory the join would have kept the order of its right side, and the plan above may rely on that.
        if let Some(order) = whole.output_ordering() {
            rows = sort::sorted(task.clone(), rows, order.clone(), None);
        }
        let schema = task.step.schema();
        let rows = rows.map(move |batch| {
            let batch = batch?;
            let columns = match &projection {
                Some(columns) => columns.iter().map(|at| batch.column(*at).clone()).collect(),
                None => batch.columns().to_vec(),
            };
            with_columns(schema.clone(), columns, batch.num_rows())
        });
        Ok(sort::limited(Box::pin(RecordBatchStreamAdapter::new(task.step.schema(), rows)), task.step.fetch()))
    }

    async fn join_pairs(&self, mut pairs: Vec<Pair>, output: &mut Padded<'_>) -> Result<()> {
        let memory = spillable("a join", &self.task.context);
        while let Some(mut pair) = pairs.pop() {
            if pair.left.rows() + pair.right.rows() == 0 {
                continue;
            }
            let is_right_smaller = pair.right.weight() < pair.left.weight();
            let smaller = if is_right_smaller && !self.is_null_aware { Side::Right } else { Side::Left };
            let weight = pair.side(smaller).weight();
            if weight <= LEAST_SPLIT_WEIGHT || memory.try_resize(weight).is_ok() {
                output.pass(self.run(self.kind, pair.left, pair.right, smaller).await?).await?;
                continue;
            }
            memory.free();
            if pair.splits < MOST_SPLITS && !self.keys(smaller).is_empty() {
                pairs.extend(self.split_pair(pair, smaller).await?);
                continue;
            }
            let passes = match self.kind {
                JoinType::Full => vec![(JoinType::Left, Side::Left), (JoinType::RightAnti, Side::Right)],
                JoinType::Inner => vec![(JoinType::Inner, smaller)],
                kind if self.is_linear_in(Side::Left) => vec![(kind, Side::Left)],
                kind => vec![(kind, Side::Right)],
            };
            for (kind, side) in passes {
                let mut rest = pair.side(side).clone();
                while let Some(block) = rest.take_block(&memory) {
                    let rows = match side {
                        Side::Left => self.run(kind, block, pair.right.clone(), side).await?,
                        Side::Right => self.run(kind, pair.left.clone(), block, side).await?,
                    };
                    output.pass(rows).await?;
                }
            }
        }
        Ok(())
    }

    async fn split_pair(&self, mut pair: Pair, smaller: Side) -> Result<Vec<Pair>> {
        let rows = pair.side(smaller).rows();
        let left = self.split(Side::Left, pair.left.into_stream(), pair.splits).await?;
        let right = self.split(Side::Right, pair.right.into_stream(), pair.splits).await?;
        let part = |(left, right)| {
            let mut part = Pair { left, right, splits: pair.splits + 1 };
            // Rows that all stayed together have one key.
            if part.side(smaller).rows() == rows {
                part.splits = MOST_SPLITS;
            }
            part
        };
        Ok(left.into_iter().zip(right).map(part).collect())
    }

    async fn run(&self, kind: JoinType, left: Spool, right: Spool, held: Side) -> Result<Rows> {
        let left = left.into_stream();
        let right = right.into_stream();
        let Some(request) = self.band_request(1) else {
            return self.plan(kind, Source::of(left), Source::of(right), held)?.execute(0, self.task.unmetered());
        };
        let (held_side, held, probe) =
            if held == Side::Left { (JoinSide::Left, left, right) } else { (JoinSide::Right, right, left) };
        let request = band::Request { kind, held_side, probe_schema: probe.schema(), projection: None, ..request };
        Ok(BandJoin::new(request, held).await?.probe(probe))
    }

    /// DataFusion's join with all its columns, which holds the side `held` in memory.
    fn plan(&self, kind: JoinType, left: Plan, right: Plan, held: Side) -> Result<Plan> {
        let Some(hash) = self.task.step.downcast_ref::<HashJoinExec>() else {
            let filter = self.task.step.downcast_ref::<NestedLoopJoinExec>().and_then(|it| it.filter().cloned());
            let join = NestedLoopJoinExec::try_new(left, right, filter, &kind, None)?;
            return if held == Side::Left { Ok(Arc::new(join)) } else { join.swap_inputs() };
        };
        let builder = hash.builder().reset_state().with_new_children(vec![left, right])?;
        let builder = builder.with_type(kind).with_projection(None).with_fetch(None);
        let join = builder.with_partition_mode(PartitionMode::CollectLeft).build()?;
        if held == Side::Left { Ok(Arc::new(join)) } else { join.swap_inputs(PartitionMode::CollectLeft) }
    }
}

/// Passes rows on in the whole join's schema. The right rows of a full join that had no match get NULLs before them.
struct Padded<'a> {
    output: &'a mut Output,
    schema: SchemaRef,
}

impl Padded<'_> {
    async fn pass(&mut self, mut rows: Rows) -> Result<()> {
        while let Some(batch) = rows.try_next().await? {
            let batch = self.pad(&batch)?;
            self.output.emit(batch).await;
        }
        Ok(())
    }

    fn pad(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let fields = self.schema.fields();
        let missing = &fields[..fields.len() - batch.num_columns()];
        let nulls = missing.iter().map(|field| new_null_array(field.data_type(), batch.num_rows()));
        with_columns(self.schema.clone(), nulls.chain(batch.columns().iter().cloned()).collect(), batch.num_rows())
    }
}
