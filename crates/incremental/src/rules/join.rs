//! Inner, left, semi and anti joins are all linear in their left side:
//!
//! ```text
//! dJ = J(dL, R_now) + [J(L_old, R_now) - J(L_old, R_old)]
//! ```
//!
//! The bracket is zero outside the keys of `dR`, so only those rows of `L` are read. For an inner join it is
//! `J(L_old, dR)`. A left join adds the padded rows that come and go, which the change of `R`'s distinct keys names.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array, new_null_array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;

use crate::delta::Delta;
use crate::graph::{self, JoinKind, Node, NodeId};
use crate::keys::{Groups, KeySet, Members};
use crate::lookup::{LookupId, Planner};
use crate::run::Run;
use crate::scalar::{Scalar, evaluate_all, schema_of, types_of};

/// The filter sees this many candidate pairs at a time, so that a join without keys stays small in memory.
const PAIRS_AT_A_TIME: usize = 65_536;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Left,
    Right,
}

#[derive(Debug)]
pub struct Join {
    kind: JoinKind,
    left: NodeId,
    right: NodeId,
    present_keys: Option<NodeId>,
    left_keys: Vec<Scalar>,
    right_keys: Vec<Scalar>,
    nulls_match: Vec<bool>,
    filter: Option<Scalar>,
    pair_schema: SchemaRef,
    schema: SchemaRef,
    /// Each side's rows by its keys; absent if no change ever needs them.
    pub left_rows: Option<LookupId>,
    pub right_rows: Option<LookupId>,
}

/// Positions of rows that match.
#[derive(Default)]
struct Pairs {
    left: Vec<u32>,
    right: Vec<u32>,
}

impl Join {
    pub fn compile(join: &graph::Join, node: &Node, planner: &mut Planner) -> Result<Self> {
        let (left, right) = (&planner.graph[join.left], &planner.graph[join.right]);
        let pair_schema = schema_of(types_of(&left.schema).chain(types_of(&right.schema)));
        let reads_right = left.changes || right.changes && join.kind != JoinKind::Inner;
        Ok(Self {
            kind: join.kind,
            left: join.left,
            right: join.right,
            present_keys: join.present_keys,
            left_keys: planner.compiler.scalars(&join.left_keys(), &left.schema)?,
            right_keys: planner.compiler.scalars(&join.right_keys(), &right.schema)?,
            nulls_match: join.on.iter().map(|key| key.nulls_match).collect(),
            filter: join.filter.as_ref().map(|filter| planner.compiler.scalar(filter, &pair_schema)).transpose()?,
            pair_schema,
            schema: Arc::clone(&node.schema),
            left_rows: right.changes.then(|| planner.lookup(join.left, join.left_keys())).transpose()?,
            right_rows: reads_right.then(|| planner.lookup(join.right, join.right_keys())).transpose()?,
        })
    }

    pub fn change(&self, run: &mut Run) -> Result<Delta> {
        let (left_change, right_change) = (run.change(self.left), run.change(self.right));
        let mut change = Delta::empty(&self.schema);
        if let Some(right_rows) = self.right_rows {
            change = self.complete(Side::Left, &left_change, right_rows, run)?;
        }
        if let Some(left_rows) = self.left_rows.filter(|_| !right_change.is_empty()) {
            let keys = self.wanted_by(Side::Right, &right_change)?;
            let touched = keys.contains(&evaluate_all(&self.left_keys, &left_change.rows)?, left_change.len())?;
            let left_old = run.fetch(left_rows, &keys)?.minus(left_change.filter(&touched)?)?.cancel()?;
            change = change.plus(self.bracket(&left_old, right_change, run)?)?;
        }
        change.cancel()
    }

    fn bracket(&self, left_old: &Delta, right_change: Delta, run: &mut Run) -> Result<Delta> {
        if let Some(keys) = self.present_keys {
            let unmatched = self.unmatched(left_old, &run.change(keys))?;
            return self.apply(JoinKind::Inner, left_old, &right_change, run)?.plus(self.pad(unmatched)?);
        }
        let Some(right_rows) = self.right_rows.filter(|_| self.kind != JoinKind::Inner) else {
            return self.apply(JoinKind::Inner, left_old, &right_change, run);
        };
        let right_now = run.fetch(right_rows, &self.wanted_by(Side::Left, left_old)?)?;
        let right_old = right_now.clone().minus(right_change.clone())?.cancel()?;
        if self.kind != JoinKind::Left {
            return self
                .apply(self.kind, left_old, &right_now, run)?
                .minus(self.apply(self.kind, left_old, &right_old, run)?);
        }
        // The pairs that did not change would only cancel, so they are never made.
        let unmatched = self.apply(JoinKind::Anti, left_old, &right_now, run)?;
        let unmatched = unmatched.minus(self.apply(JoinKind::Anti, left_old, &right_old, run)?)?;
        self.apply(JoinKind::Inner, left_old, &right_change, run)?.plus(self.pad(unmatched)?)
    }

    /// The change of the left rows that have no match: a key that comes takes its rows away, and the reverse.
    fn unmatched(&self, left: &Delta, key_change: &Delta) -> Result<Delta> {
        if left.is_empty() || key_change.is_empty() {
            return Ok(Delta::empty(left.rows.schema_ref()));
        }
        let groups = Groups::by_value(key_change.rows.columns(), key_change.len())?;
        let (signs, keys) = (groups.totals(&key_change.weights), evaluate_all(&self.left_keys, &left.rows)?);
        let (found, can_match) = (groups.find(&keys, left.len())?, self.can_match(&keys, left.len()));
        let weighed = |row: usize| Some((row as u32, -left.weights[row] * signs[found[row]? as usize]));
        let (rows, weights) = can_match.set_indices().filter_map(weighed).filter(|(_, weight)| *weight != 0).unzip();
        left.pick(rows, weights)
    }

    /// The join's rows that come from these rows of one side, with the other side as it is now.
    pub fn complete(&self, side: Side, rows: &Delta, other: LookupId, run: &mut Run) -> Result<Delta> {
        if rows.is_empty() {
            return Ok(Delta::empty(&self.schema));
        }
        let others = run.fetch(other, &self.wanted_by(side, rows)?)?;
        match side {
            Side::Left => self.apply(self.kind, rows, &others, run),
            Side::Right => self.apply(JoinKind::Inner, &others, rows, run),
        }
    }

    /// The keys that these rows could match.
    fn wanted_by(&self, side: Side, rows: &Delta) -> Result<KeySet> {
        let keys = evaluate_all(if side == Side::Left { &self.left_keys } else { &self.right_keys }, &rows.rows)?;
        KeySet::of_masked(&keys, &BooleanArray::from(self.can_match(&keys, rows.len())))
    }

    fn can_match(&self, keys: &[ArrayRef], len: usize) -> BooleanBuffer {
        let strict = keys.iter().zip(&self.nulls_match).filter(|(_, nulls_match)| !**nulls_match);
        let nulls =
            strict.fold(None, |nulls, (key, _)| NullBuffer::union(nulls.as_ref(), key.logical_nulls().as_ref()));
        nulls.map_or_else(|| BooleanBuffer::new_set(len), NullBuffer::into_inner)
    }

    /// Unless the join is inner, the right rows that can match must have positive weights.
    fn apply(&self, kind: JoinKind, left: &Delta, right: &Delta, run: &Run) -> Result<Delta> {
        let (mut matched, mut kept) = (vec![false; left.len()], Pairs::default());
        let only_existence = matches!(kind, JoinKind::Semi | JoinKind::Anti);
        self.for_each_match(left, right, only_existence, |pairs| {
            pairs.left.iter().for_each(|row| matched[*row as usize] = true);
            if !only_existence {
                kept.left.extend(pairs.left);
                kept.right.extend(pairs.right);
            }
            run.data.check_interrupt()
        })?;
        let having = |wanted: bool| left.filter(&matched.iter().map(|it| *it == wanted).collect::<Vec<_>>().into());
        match kind {
            JoinKind::Inner => self.combine(left, right, &kept),
            JoinKind::Left => self.combine(left, right, &kept)?.plus(self.pad(having(false)?)?),
            JoinKind::Semi => having(true),
            JoinKind::Anti => having(false),
        }
    }

    fn for_each_match(
        &self,
        left: &Delta,
        right: &Delta,
        one_will_do: bool,
        mut emit: impl FnMut(Pairs) -> Result<()>,
    ) -> Result<()> {
        if left.is_empty() || right.is_empty() {
            return Ok(());
        }
        let groups = Groups::by_value(&evaluate_all(&self.right_keys, &right.rows)?, right.len())?;
        let members = Members::new(&groups.ids, groups.count());
        let keys = evaluate_all(&self.left_keys, &left.rows)?;
        let can_match = self.can_match(&keys, left.len());
        let most = if one_will_do && self.filter.is_none() { 1 } else { usize::MAX };
        let mut pairs = Pairs::default();
        for (row, group) in groups.find(&keys, left.len())?.into_iter().enumerate() {
            let Some(group) = group.filter(|_| can_match.value(row)) else { continue };
            pairs.right.extend(members.rows[members.range(group as usize)].iter().take(most));
            pairs.left.resize(pairs.right.len(), row as u32);
            if pairs.left.len() >= PAIRS_AT_A_TIME {
                emit(self.passing(left, right, std::mem::take(&mut pairs))?)?;
            }
        }
        emit(self.passing(left, right, pairs)?)
    }

    fn passing(&self, left: &Delta, right: &Delta, pairs: Pairs) -> Result<Pairs> {
        let Some(filter) = &self.filter else { return Ok(pairs) };
        let passed = filter.test(&self.combine(left, right, &pairs)?.rows)?;
        let kept = pairs.left.into_iter().zip(pairs.right).zip(&passed).filter(|(_, passed)| *passed == Some(true));
        let (left, right) = kept.map(|(pair, _)| pair).unzip();
        Ok(Pairs { left, right })
    }

    fn combine(&self, left: &Delta, right: &Delta, pairs: &Pairs) -> Result<Delta> {
        let pick =
            |side: &Delta, rows: &[u32]| take_arrays(side.rows.columns(), &UInt32Array::from(rows.to_vec()), None);
        let columns = [pick(left, &pairs.left)?, pick(right, &pairs.right)?].concat();
        let weight = |(l, r): (&u32, &u32)| left.weights[*l as usize] * right.weights[*r as usize];
        Delta::from_columns(&self.pair_schema, columns, pairs.left.iter().zip(&pairs.right).map(weight).collect())
    }

    fn pad(&self, left: Delta) -> Result<Delta> {
        let mut columns = left.rows.columns().to_vec();
        let padding = types_of(&self.pair_schema).skip(columns.len());
        columns.extend(padding.map(|data_type| new_null_array(&data_type, left.len())));
        Delta::from_columns(&self.pair_schema, columns, left.weights)
    }
}
