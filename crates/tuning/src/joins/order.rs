//! Orders adjacent inner joins, greedily: the two parts whose join has the fewest rows are joined, until one is left.
//!
//! Order lines, suppliers and one nation are thus joined from the nation on, whichever the query names first.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan, Operator, Projection};

use super::Planned;
use super::estimate::{Estimate, KeyOrigins, matching_pairs};

/// The search takes time with the third power of this.
const MOST_INPUTS: usize = 32;

/// Some of the inputs, a bit for each.
type InputSet = u64;

/// A tree of inner joins, taken apart.
pub(super) struct InnerJoins<'a> {
    root: &'a LogicalPlan,
    pub inputs: Vec<&'a LogicalPlan>,
    keys: Vec<&'a (Expr, Expr)>,
    filters: Vec<&'a Expr>,
}

/// A condition that has yet to be applied.
enum Pending<'a> {
    Key { sides: [&'a Expr; 2], inputs: [InputSet; 2], origins: KeyOrigins },
    Filter { condition: &'a Expr, inputs: InputSet },
}

/// Some of the inputs, joined.
struct Part {
    inputs: InputSet,
    planned: Planned,
}

impl<'a> InnerJoins<'a> {
    /// `None` unless `root` joins three inputs or more, which may be joined in any order.
    pub fn of(root: &'a LogicalPlan) -> Option<Self> {
        let mut joins = Self { root, inputs: Vec::new(), keys: Vec::new(), filters: Vec::new() };
        let mut open = vec![root];
        while let Some(plan) = open.pop() {
            match movable_join(plan) {
                Some(join) if joins.inputs.len() + open.len() + 2 <= MOST_INPUTS => {
                    joins.keys.extend(&join.on);
                    joins.filters.extend(join.filter.iter().flat_map(split_conjunction));
                    open.extend([join.right.as_ref(), join.left.as_ref()]);
                }
                _ => joins.inputs.push(plan),
            }
        }
        if joins.inputs.len() < 3 {
            return None;
        }
        // A projection between two joins may have hidden a column whose name another input has too.
        let join_schemas = |schema: DFSchema, input: &&LogicalPlan| schema.join(input.schema());
        joins.inputs.iter().try_fold(DFSchema::empty(), join_schemas).ok()?;
        Some(joins)
    }

    /// The same rows as the root's, from `inputs` in place of its own.
    pub fn rebuild(&self, inputs: Vec<Planned>) -> Result<Planned> {
        if inputs.iter().any(|input| input.estimate.is_none()) {
            let plan = as_written(self.root, &self.inputs, &mut inputs.into_iter())?;
            return Ok(Planned { plan, estimate: None });
        }
        let mut pending = self.conditions(&inputs);
        let mut parts: Vec<Part> = (0..).zip(inputs).map(|(bit, planned)| Part { inputs: 1 << bit, planned }).collect();
        let wanted = self.root.schema().columns();
        while let Some([first, second]) = cheapest_pair(&parts, &pending) {
            let right = parts.remove(second);
            let left = parts.remove(first);
            let inputs = left.inputs | right.inputs;
            let joined = join(left, right, &mut pending)?;
            let mut columns = joined.plan.schema().columns();
            columns.retain(|column| wanted.contains(column) || pending.iter().any(|it| it.reads(column)));
            let columns = if parts.is_empty() { wanted.clone() } else { columns };
            parts.insert(first, Part { inputs, planned: project(joined, columns)? });
        }
        parts.pop().map(|part| part.planned).ok_or_else(lost_input)
    }

    fn conditions(&self, inputs: &[Planned]) -> Vec<Pending<'a>> {
        let inputs_of = |expr: &Expr| -> InputSet {
            let columns = expr.column_refs();
            let is_read = |input: &LogicalPlan| columns.iter().any(|column| input.schema().has_column(column));
            (0..).zip(&self.inputs).filter(|(_, input)| is_read(input)).map(|(bit, _)| 1 << bit).sum()
        };
        let origin = |expr: &Expr| inputs.iter().find_map(|it| it.estimate.as_ref()?.origin(expr, it.plan.schema()));
        let keys = self.keys.iter().map(|(left, right)| {
            let sides = [left, right];
            Pending::Key { sides, inputs: sides.map(inputs_of), origins: sides.map(origin) }
        });
        let filters = self.filters.iter().map(|&condition| Pending::Filter { condition, inputs: inputs_of(condition) });
        keys.chain(filters).collect()
    }
}

fn lost_input() -> datafusion::error::DataFusionError {
    internal_datafusion_err!("a join lost an input")
}

/// The inner join that `plan` is, or takes columns from, if its conditions may be tried on any rows.
fn movable_join(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Projection(step) if step.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) => {
            movable_join(&step.input)
        }
        LogicalPlan::Join(join) => {
            let is_plain = join.join_type == JoinType::Inner && join.null_equality == NullEquality::NullEqualsNothing;
            let is_safe = || {
                join.on.iter().all(|(left, right)| is_column(left, &join.schema) && is_column(right, &join.schema))
                    && join.filter.iter().all(|filter| cannot_fail(filter, &join.schema))
            };
            (is_plain && is_safe()).then_some(join)
        }
        _ => None,
    }
}

/// Whether it is a column, as it is or in a type that holds all its values.
fn is_column(expr: &Expr, schema: &DFSchema) -> bool {
    let Expr::Cast(cast) = expr else { return matches!(expr, Expr::Column(_)) };
    let (Ok(from), Ok(to)) = (cast.expr.get_type(schema), expr.get_type(schema)) else { return false };
    let is_wider = from.is_integer() && to.is_signed_integer() && from.primitive_width() < to.primitive_width();
    (is_wider || (from.is_string() && to == DataType::Utf8View)) && is_column(&cast.expr, schema)
}

/// In another order a condition meets other rows, so one that can fail, such as a division, must stay where it is.
#[recursive::recursive]
fn cannot_fail(expr: &Expr, schema: &DFSchema) -> bool {
    use Operator::*;
    match expr {
        Expr::Literal(..) => true,
        Expr::BinaryExpr(binary) => {
            matches!(binary.op, And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq)
                && cannot_fail(&binary.left, schema)
                && cannot_fail(&binary.right, schema)
        }
        Expr::Not(inner) | Expr::IsNull(inner) | Expr::IsNotNull(inner) => cannot_fail(inner, schema),
        Expr::InList(list) => list.list.iter().chain([&*list.expr]).all(|item| cannot_fail(item, schema)),
        _ => is_column(expr, schema),
    }
}

/// The tree under `plan`, with the next of `planned` in the place of each of `inputs`.
fn as_written(
    plan: &LogicalPlan,
    inputs: &[&LogicalPlan],
    planned: &mut dyn Iterator<Item = Planned>,
) -> Result<LogicalPlan> {
    if inputs.iter().any(|&input| std::ptr::eq(input, plan)) {
        return planned.next().map(|input| input.plan).ok_or_else(lost_input);
    }
    let mut rebuilt = |child: &LogicalPlan| as_written(child, inputs, planned).map(Arc::new);
    Ok(match plan {
        LogicalPlan::Join(join) => {
            LogicalPlan::Join(Join { left: rebuilt(&join.left)?, right: rebuilt(&join.right)?, ..join.clone() })
        }
        LogicalPlan::Projection(step) => LogicalPlan::Projection(Projection::try_new_with_schema(
            step.expr.clone(),
            rebuilt(&step.input)?,
            step.schema.clone(),
        )?),
        _ => return Err(lost_input()),
    })
}

impl Pending<'_> {
    fn applies_to(&self, joined: InputSet) -> bool {
        match self {
            Self::Key { inputs, .. } => (inputs[0] | inputs[1]) & !joined == 0,
            Self::Filter { inputs, .. } => inputs & !joined == 0,
        }
    }

    fn reads(&self, column: &Column) -> bool {
        match self {
            Self::Key { sides, .. } => sides.iter().any(|side| side.column_refs().contains(column)),
            Self::Filter { condition, .. } => condition.column_refs().contains(column),
        }
    }
}

/// The places of the parts to join next, in ascending order. Parts with a key between them come before any without.
fn cheapest_pair(parts: &[Part], pending: &[Pending]) -> Option<[usize; 2]> {
    let cost = |pair: [usize; 2]| {
        let [left, right] = pair.map(|place| &parts[place]);
        let mut keys = Vec::new();
        let mut has_filter = false;
        for condition in pending.iter().filter(|condition| condition.applies_to(left.inputs | right.inputs)) {
            match condition {
                Pending::Key { inputs, origins, .. } => keys.push(left_first(origins.clone(), inputs, left)),
                Pending::Filter { .. } => has_filter = true,
            }
        }
        let sides = [left, right].map(|part| part.planned.estimate.as_ref().map_or(1.0, |estimate| estimate.rows));
        (keys.is_empty(), matching_pairs(&keys, has_filter, sides) as u128)
    };
    let pairs = (0..parts.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
    pairs.min_by_key(|&pair| cost(pair))
}

/// Turns what belongs to the two sides of a key so that the `left` part's comes first.
fn left_first<T>(mut sides: [T; 2], inputs: &[InputSet; 2], left: &Part) -> [T; 2] {
    if inputs[0] & left.inputs == 0 {
        sides.reverse();
    }
    sides
}

/// Takes the conditions that it applies out of `pending`.
fn join(left: Part, right: Part, pending: &mut Vec<Pending>) -> Result<Planned> {
    let mut on = Vec::new();
    let mut filters = Vec::new();
    for condition in pending.extract_if(.., |condition| condition.applies_to(left.inputs | right.inputs)) {
        match condition {
            Pending::Key { sides, inputs, .. } => on.push(left_first(sides.map(Expr::clone), &inputs, &left).into()),
            Pending::Filter { condition, .. } => filters.push(condition.clone()),
        }
    }
    let estimates: Option<(Estimate, Estimate)> = left.planned.estimate.zip(right.planned.estimate);
    let (of_left, of_right) = estimates.ok_or_else(lost_input)?;
    let join = Join::try_new(
        Arc::new(left.planned.plan),
        Arc::new(right.planned.plan),
        on,
        conjunction(filters),
        JoinType::Inner,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    )?;
    Ok(Planned::join(join, &of_left, &of_right))
}

fn project(input: Planned, columns: Vec<Column>) -> Result<Planned> {
    let exprs: Vec<Expr> = columns.into_iter().map(Expr::Column).collect();
    let estimate = input.estimate.map(|estimate| estimate.projected(&exprs, input.plan.schema()));
    Ok(Planned { plan: LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input.plan))?), estimate })
}
