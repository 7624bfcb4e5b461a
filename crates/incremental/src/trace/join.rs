//! Traced joins. A pair counts from the later of its two stamps, with the product of its weights.
//!
//! ```text
//! present(R) = the distinct keys of R           absent(R) = all keys that R ever has - present(R)
//! L SEMI JOIN R = L JOIN present(R)             L ANTI JOIN R = L LEFT JOIN absent(R)
//! L LEFT JOIN R = L LEFT JOIN (R + absent(R))   L FULL JOIN R = L LEFT JOIN R + (R ANTI JOIN L, padded)
//! ```
//!
//! On the right of these, a plain left join pads the rows whose key R never has.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    self as logical, Expr, JoinConstraint, LogicalPlan, Operator, binary_expr, cast, lit, when,
};

use super::Tracer;
use super::rows::{Traced, bind, in_order, running_sum, start};

/// The two sides of a join and its condition, over their own columns.
#[derive(Clone)]
pub struct Sides {
    pub left: Traced,
    pub right: Traced,
    pub on: Vec<(Expr, Expr)>,
    pub nulls: NullEquality,
    pub filter: Option<Expr>,
}

/// A join whose condition is only that `keys` equal the first columns of `right`.
struct Keyed {
    left: Traced,
    keys: Vec<Expr>,
    right: Traced,
    nulls: NullEquality,
}

pub fn is_traceable(join: &logical::Join) -> bool {
    !join.null_aware && !matches!(join.join_type, JoinType::LeftMark | JoinType::RightMark)
}

impl Sides {
    fn swapped(&self) -> Self {
        let on = self.on.iter().map(|(left, right)| (right.clone(), left.clone())).collect();
        Self { left: self.right.clone(), right: self.left.clone(), on, ..self.clone() }
    }
}

impl Keyed {
    fn with(self, right: Traced) -> Sides {
        let on = self.keys.into_iter().zip(right.columns.clone()).collect();
        Sides { left: self.left, right, on, nulls: self.nulls, filter: None }
    }
}

impl Tracer<'_> {
    pub(super) fn join(&self, join: &logical::Join) -> Result<Traced> {
        let left = self.node(&join.left)?;
        let right = self.node(&join.right)?;
        let key = |(a, b): &(Expr, Expr)| Ok((left.bind(a, join.left.schema())?, right.bind(b, join.right.schema())?));
        let on = join.on.iter().map(key).collect::<Result<_>>()?;
        let schema = join.left.schema().join(join.right.schema())?;
        let columns = [left.columns.clone(), right.columns.clone()].concat();
        let filter = join.filter.as_ref().map(|filter| bind(filter, &schema, &columns)).transpose()?;
        let sides = Sides { left, right, on, nulls: join.null_equality, filter };
        match join.join_type {
            JoinType::Inner => self.pairs(sides, JoinType::Inner, columns),
            JoinType::Left => self.left_join(sides),
            JoinType::Right => {
                let swapped = self.left_join(sides.swapped())?;
                let mut columns = swapped.columns.clone();
                columns.rotate_left(sides.right.columns.len());
                self.project(&swapped, columns)
            }
            JoinType::Full => {
                let unmatched = self.anti_join(sides.swapped())?;
                let padded = [sides.left.nulls_like(&sides.left.columns)?, unmatched.columns.clone()].concat();
                self.union(vec![self.left_join(sides)?, self.project(&unmatched, padded)?])
            }
            JoinType::LeftSemi | JoinType::LeftMark => self.semi_join(sides),
            JoinType::RightSemi | JoinType::RightMark => self.semi_join(sides.swapped()),
            JoinType::LeftAnti => self.anti_join(sides),
            JoinType::RightAnti => self.anti_join(sides.swapped()),
        }
    }

    /// DataFusion's join of the two traces. A row that it pads is matched from the start.
    fn pairs(&self, sides: Sides, kind: JoinType, columns: Vec<Expr>) -> Result<Traced> {
        let Sides { left, right, on, nulls, filter } = sides;
        let is_later = right.stamp.clone().gt(left.stamp.clone());
        let stamp = when(is_later, right.stamp).otherwise(left.stamp)?;
        let weight = left.weight * coalesce(vec![right.weight, lit(1_i64)]);
        let filter = filter.or_else(|| (on.is_empty() && kind == JoinType::Left).then(|| lit(true)));
        let (left, right) = (left.plan.into(), right.plan.into());
        let join = logical::Join::try_new(left, right, on, filter, kind, JoinConstraint::On, nulls, false)?;
        self.traced(LogicalPlan::Join(join), columns, stamp, weight)
    }

    pub(super) fn left_join(&self, sides: Sides) -> Result<Traced> {
        let keyed = self.keyed(sides)?;
        let (keys, values) = keyed.right.columns.split_at(keyed.keys.len());
        let absent = self.absent(&keyed.right, keys)?;
        let padding = self.project(&absent, [absent.columns.clone(), keyed.right.nulls_like(values)?].concat())?;
        let right = self.union(vec![keyed.right.clone(), padding])?;
        let columns = [&keyed.left.columns, &right.columns[keys.len()..]].concat();
        self.pairs(keyed.with(right), JoinType::Left, columns)
    }

    fn semi_join(&self, sides: Sides) -> Result<Traced> {
        let keyed = self.keyed(sides)?;
        let present = self.present(&keyed.right, &keyed.right.columns[..keyed.keys.len()])?;
        let columns = keyed.left.columns.clone();
        self.pairs(keyed.with(present), JoinType::Inner, columns)
    }

    fn anti_join(&self, sides: Sides) -> Result<Traced> {
        let keyed = self.keyed(sides)?;
        let absent = self.absent(&keyed.right, &keyed.right.columns[..keyed.keys.len()])?;
        let columns = keyed.left.columns.clone();
        self.pairs(keyed.with(absent), JoinType::Left, columns)
    }

    /// A condition that is more than equalities is first tried on each distinct tuple of the left columns that it reads.
    fn keyed(&self, sides: Sides) -> Result<Keyed> {
        let Sides { left, right, on, nulls, filter } = sides;
        let Some(filter) = filter else {
            let (keys, right_keys): (Vec<Expr>, Vec<Expr>) = on.into_iter().unzip();
            let right = self.project(&right, [right_keys, right.columns.clone()].concat())?;
            return Ok(Keyed { left, keys, right, nulls });
        };
        let op = if nulls == NullEquality::NullEqualsNull { Operator::IsNotDistinctFrom } else { Operator::Eq };
        let condition = conjunction(on.into_iter().map(|(a, b)| binary_expr(a, op, b)).chain([filter]));
        let is_read = |column: &&Expr| {
            column.try_as_col().zip(condition.as_ref()).is_some_and(|(it, all)| all.column_refs().contains(it))
        };
        let keys: Vec<Expr> = left.columns.iter().filter(is_read).cloned().collect();
        if keys.is_empty() {
            let right = right.filter(condition.unwrap_or(lit(true)))?;
            return Ok(Keyed { left, keys, right, nulls });
        }
        let tuples = self.grouped(left.plan.clone(), keys.clone(), Vec::new())?;
        let tuples = Traced { plan: tuples, columns: keys.clone(), stamp: start(), weight: lit(1_i64) };
        let columns = [keys.clone(), right.columns.clone()].concat();
        let tried =
            Sides { left: tuples, right, on: Vec::new(), nulls: NullEquality::NullEqualsNothing, filter: condition };
        let right = self.pairs(tried, JoinType::Inner, columns)?;
        Ok(Keyed { left, keys, right, nulls: NullEquality::NullEqualsNull })
    }

    /// The distinct values of `keys`. Each comes with its first row and goes with its last.
    pub(super) fn present(&self, rows: &Traced, keys: &[Expr]) -> Result<Traced> {
        let (presence, _) = self.presence(rows, keys)?;
        presence.filter(presence.weight.clone().not_eq(lit(0_i64)))
    }

    /// Of the values that `keys` have in any row of the trace, those that are not present.
    fn absent(&self, rows: &Traced, keys: &[Expr]) -> Result<Traced> {
        let (presence, is_first) = self.presence(rows, keys)?;
        // One copy of each row undoes its presence. The other copy of a key's first row has it absent from the start.
        let (plan, sign) = self.doubled(presence.plan)?;
        let undoes = sign.lt(lit(0_i64));
        let stamp = when(undoes.clone(), presence.stamp).otherwise(start())?;
        let weight = when(undoes, -presence.weight).when(is_first, lit(1_i64)).otherwise(lit(0_i64))?;
        let rows = self.traced(plan, presence.columns, stamp, weight)?;
        rows.filter(rows.weight.clone().not_eq(lit(0_i64)))
    }

    /// A row for each key and stamp, whose weight is 0 unless the key comes or goes; and whether it is the key's first.
    fn presence(&self, rows: &Traced, keys: &[Expr]) -> Result<(Traced, Expr)> {
        let moves = self.summed(&self.project(rows, keys.to_vec())?)?;
        let running = running_sum(moves.weight.clone(), &moves.columns, &moves.stamp)?;
        let number = in_order(row_number(), &moves.columns, &moves.stamp)?;
        let (plan, added) = self.windowed(moves.plan, vec![running, number])?;
        let has_rows = cast(added[0].clone().gt(lit(0_i64)), DataType::Int64);
        let had_rows = cast(added[0].clone().gt(moves.weight), DataType::Int64);
        let is_first = added[1].clone().eq(lit(1_u64));
        let mut presence =
            self.traced(plan, [moves.columns, vec![is_first]].concat(), moves.stamp, has_rows - had_rows)?;
        let is_first = presence.columns.pop().unwrap_or_default();
        Ok((presence, is_first))
    }
}
