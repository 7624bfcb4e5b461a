//! A join on a band: two comparisons between the sides, one each way.
//!
//! ```text
//! L.low <= R.high AND R.low <= L.high        the intervals overlap; in `x BETWEEN a AND b`, x is both ends of its own
//! ```
//!
//! DataFusion tests every pair of rows that share the keys. Here one side is *held* in a tree of intervals, each row of
//! the other side *probes* it, and the condition is tested only on what that finds. Rows come in the order of the probes.

mod condition;
mod intervals;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat_batches, filter, take};
use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use futures::TryStreamExt;

pub(super) use self::condition::Condition;
use self::condition::Terms;
use self::intervals::{Interval, Intervals};
use super::{Output, Rows, generate};
use crate::batches::with_columns;

/// What a band join is asked to do.
pub(super) struct Request {
    pub condition: Condition,
    pub kind: JoinType,
    pub held_side: JoinSide,
    pub probe_schema: SchemaRef,
    /// The columns of the whole join that it gives, if not all.
    pub projection: Option<Vec<usize>>,
    /// How many streams will probe it. The last to end gives the held rows that are due.
    pub streams: usize,
    pub batch_rows: usize,
}

pub(super) struct BandJoin {
    condition: Condition,
    /// As if the held side were the left.
    kind: JoinType,
    held_side: JoinSide,
    held: Keyed,
    intervals: Intervals,
    has_match: Vec<AtomicBool>,
    open_streams: AtomicUsize,
    schema: SchemaRef,
    columns: Vec<ColumnIndex>,
    batch_rows: usize,
}

/// Some rows of one side.
struct Keyed {
    rows: RecordBatch,
    keys: Vec<ArrayRef>,
}

/// Rows of the result, by their places in each side. NULL stands for a side that they lack.
struct Pairs {
    held: UInt32Array,
    probe: UInt32Array,
    /// For a mark join: whether each had a match.
    marks: Option<BooleanArray>,
}

impl Keyed {
    fn new(rows: RecordBatch, terms: &Terms) -> Result<(Self, Vec<Option<Interval>>)> {
        let keys = terms.keys(&rows)?;
        let intervals = terms.intervals(&rows, &keys)?;
        Ok((Self { rows, keys }, intervals))
    }
}

impl Pairs {
    fn new(held: impl Into<UInt32Array>, probe: impl Into<UInt32Array>) -> Self {
        Self { held: held.into(), probe: probe.into(), marks: None }
    }

    fn len(&self) -> usize {
        self.held.len()
    }

    fn pieces(&self, rows: usize) -> impl Iterator<Item = Self> {
        (0..self.len()).step_by(rows).map(move |start| {
            let len = rows.min(self.len() - start);
            let marks = self.marks.as_ref().map(|marks| marks.slice(start, len));
            Self { held: self.held.slice(start, len), probe: self.probe.slice(start, len), marks }
        })
    }

    fn filter(&self, keep: &BooleanArray) -> Result<Self> {
        let kept = |places| filter(places, keep).map(|kept| kept.as_primitive().clone());
        Ok(Self { held: kept(&self.held)?, probe: kept(&self.probe)?, marks: None })
    }
}

impl BandJoin {
    pub async fn new(request: Request, held: Rows) -> Result<Arc<Self>> {
        let Request { condition, kind, held_side, probe_schema, projection, streams, batch_rows } = request;
        let held_schema = held.schema();
        let rows = concat_batches(&held_schema, &held.try_collect::<Vec<_>>().await?)?;
        let (mut schema, mut columns) = match held_side {
            JoinSide::Left => build_join_schema(&held_schema, &probe_schema, &kind),
            _ => build_join_schema(&probe_schema, &held_schema, &kind),
        };
        if let Some(projection) = projection {
            schema = schema.project(&projection)?;
            columns = projection.iter().map(|&at| columns[at].clone()).collect();
        }
        let (held, intervals) = Keyed::new(rows, condition.terms(held_side))?;
        Ok(Arc::new(Self {
            kind: if held_side == JoinSide::Left { kind } else { kind.swap() },
            has_match: intervals.iter().map(|_| AtomicBool::new(false)).collect(),
            intervals: Intervals::new(intervals),
            open_streams: AtomicUsize::new(streams),
            schema: Arc::new(schema),
            condition,
            held_side,
            held,
            columns,
            batch_rows,
        }))
    }

    pub fn probe(self: Arc<Self>, mut rows: Rows) -> Rows {
        generate(self.schema.clone(), move |mut output| async move {
            while let Some(batch) = rows.try_next().await? {
                self.probe_batch(batch, &mut output).await?;
            }
            if self.open_streams.fetch_sub(1, Ordering::AcqRel) == 1 {
                self.emit(&self.due_of_held(), &RecordBatch::new_empty(rows.schema()), &mut output).await?;
            }
            Ok(())
        })
    }

    async fn probe_batch(&self, batch: RecordBatch, output: &mut Output) -> Result<()> {
        let (probe, intervals) = Keyed::new(batch, self.condition.terms(self.held_side.negate()))?;
        let mut next = 0;
        while (next as usize) < intervals.len() {
            let first = next;
            let mut held_rows = Vec::new();
            let mut probe_rows = Vec::new();
            while held_rows.len() < self.batch_rows
                && let Some(interval) = intervals.get(next as usize)
            {
                interval.iter().for_each(|interval| self.intervals.overlapping(*interval, &mut held_rows));
                probe_rows.resize(held_rows.len(), next);
                next += 1;
            }
            let mut matches = Vec::new();
            for candidates in Pairs::new(held_rows, probe_rows).pieces(self.batch_rows) {
                let passed = self.passing(candidates, &probe)?;
                matches.extend(passed.held.values().iter().copied().zip(passed.probe.values().iter().copied()));
                // A statement can be cancelled only while it waits.
                tokio::task::coop::consume_budget().await;
            }
            matches.iter().for_each(|(held, _)| self.has_match[*held as usize].store(true, Ordering::Relaxed));
            self.emit(&self.due_of_probes(first..next, &matches), &probe.rows, output).await?;
        }
        Ok(())
    }

    fn passing(&self, mut pairs: Pairs, probe: &Keyed) -> Result<Pairs> {
        for (held_key, probe_key) in self.held.keys.iter().zip(&probe.keys) {
            let held_key = take(held_key, &pairs.held, None)?;
            let probe_key = take(probe_key, &pairs.probe, None)?;
            pairs = pairs.filter(&self.condition.keys_equal(&held_key, &probe_key)?)?;
        }
        if pairs.len() == 0 {
            return Ok(pairs);
        }
        let condition = &self.condition.filter;
        let rows = self.rows(&pairs, &probe.rows, condition.schema(), condition.column_indices())?;
        pairs.filter(condition.expression().evaluate(&rows)?.into_array(pairs.len())?.as_boolean())
    }

    /// What the join gives for some probes, from their `matches` as (held row, probe).
    fn due_of_probes(&self, probes: Range<u32>, mut matches: &[(u32, u32)]) -> Pairs {
        let gives_pairs = matches!(self.kind, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full);
        let mut held_rows = Vec::new();
        let mut probe_rows = Vec::new();
        let mut marks = Vec::new();
        for probe in probes {
            let own;
            (own, matches) = matches.split_at(matches.iter().take_while(|(_, other)| *other == probe).count());
            let stands_alone = match self.kind {
                JoinType::Right | JoinType::Full | JoinType::RightAnti => own.is_empty(),
                JoinType::RightSemi => !own.is_empty(),
                kind => kind == JoinType::RightMark,
            };
            if stands_alone {
                held_rows.push(None);
                marks.push(!own.is_empty());
            } else if gives_pairs {
                held_rows.extend(own.iter().map(|(held, _)| Some(*held)));
            }
            probe_rows.resize(held_rows.len(), probe);
        }
        Pairs { marks: (self.kind == JoinType::RightMark).then(|| marks.into()), ..Pairs::new(held_rows, probe_rows) }
    }

    /// What the join gives for the held rows, once all probes have been made.
    fn due_of_held(&self) -> Pairs {
        let has_match = |row: &u32| self.has_match[*row as usize].load(Ordering::Relaxed);
        let stands_alone = |row: &u32| match self.kind {
            JoinType::Left | JoinType::Full | JoinType::LeftAnti => !has_match(row),
            JoinType::LeftSemi => has_match(row),
            kind => kind == JoinType::LeftMark,
        };
        let rows: Vec<u32> = (0..self.has_match.len() as u32).filter(stands_alone).collect();
        let marks = (self.kind == JoinType::LeftMark).then(|| rows.iter().map(has_match).collect::<Vec<_>>().into());
        Pairs { marks, probe: UInt32Array::new_null(rows.len()), held: rows.into() }
    }

    async fn emit(&self, pairs: &Pairs, probe: &RecordBatch, output: &mut Output) -> Result<()> {
        for piece in pairs.pieces(self.batch_rows) {
            output.emit(self.rows(&piece, probe, &self.schema, &self.columns)?).await;
        }
        Ok(())
    }

    fn rows(
        &self,
        pairs: &Pairs,
        probe: &RecordBatch,
        schema: &SchemaRef,
        columns: &[ColumnIndex],
    ) -> Result<RecordBatch> {
        let values = |column: &ColumnIndex| -> Result<ArrayRef> {
            let (rows, places) = match (column.side, &pairs.marks) {
                (JoinSide::None, Some(marks)) => return Ok(Arc::new(marks.clone())),
                (side, _) if side == self.held_side => (&self.held.rows, &pairs.held),
                _ => (probe, &pairs.probe),
            };
            let values = rows.column(column.index);
            Ok(if values.is_empty() {
                new_null_array(values.data_type(), pairs.len())
            } else {
                take(values, places, None)?
            })
        };
        with_columns(schema.clone(), columns.iter().map(values).collect::<Result<_>>()?, pairs.len())
    }
}
