//! Subqueries as joins, innermost first.
//!
//! A subquery is first *keyed*: made into a plain query with key columns, and conditions that match those to an outer
//! row (`pull_up` where that is possible, else `dependent`). Then:
//!
//! ```text
//! WHERE [NOT] EXISTS S  = semi or anti join
//! EXISTS S              = left join with S's distinct keys, and whether that matched
//! (SELECT f(x) FROM S)  = left join with f(x) by S's keys; a count that found no match is 0
//! x op ANY S            = true if EXISTS (S where x op y),
//!                         else NULL if EXISTS (S where y IS NULL) or x IS NULL and EXISTS S, else false
//! ```
//!
//! `IN` is `= ANY`, and `ALL` is `NOT ANY` of the opposite comparison.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, ScalarValue, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count;
use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Filter, Join, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, lit, not,
    when,
};

use super::dependent::{self, join, value_if_unmatched};
use super::only_value::checked_value;
use super::pull_up::{Keyed, pull_up};
use super::{Names, any_expr, columns_of, is_correlated, named_as, outer_column, project, refers_to, replace};

/// Unless `all` is set, leaves most scalar subqueries that depend on no outer row, which DataFusion runs well.
pub fn to_joins(query: LogicalPlan, all: bool) -> Result<LogicalPlan> {
    let rewriter = Rewriter { names: Names::default(), all };
    query.transform_up_with_subqueries(|plan| rewriter.plan(plan)).data()
}

struct Rewriter {
    names: Names,
    all: bool,
}

/// The rows for which subqueries are evaluated.
struct Outer {
    /// Before any subquery was joined: the cheaper source of outer values.
    base: LogicalPlan,
    plan: LogicalPlan,
}

/// `value op ANY (rows)`, or its negation.
struct Any {
    value: Expr,
    op: Operator,
    rows: Arc<LogicalPlan>,
    negated: bool,
}

impl Any {
    fn of(expr: &Expr) -> Result<Option<Self>> {
        let (value, op, subquery, negated) = match expr {
            Expr::InSubquery(it) => (&it.expr, Operator::Eq, &it.subquery, it.negated),
            Expr::SetComparison(it) if it.quantifier == SetQuantifier::Any => (&it.expr, it.op, &it.subquery, false),
            Expr::SetComparison(it) => {
                let op = it.op.negate().ok_or_else(|| plan_datafusion_err!("{} cannot be used with ALL", it.op))?;
                (&it.expr, op, &it.subquery, true)
            }
            Expr::Not(inner) => return Ok(Self::of(inner)?.map(|any| Self { negated: !any.negated, ..any })),
            _ => return Ok(None),
        };
        Ok(Some(Self { value: value.as_ref().clone(), op, rows: Arc::clone(&subquery.subquery), negated }))
    }
}

fn filter(plan: LogicalPlan, terms: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(terms) {
        Some(predicate) => Ok(LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(plan))?)),
        None => Ok(plan),
    }
}

fn only_column(rows: &LogicalPlan) -> Result<Expr> {
    match columns_of(rows.schema()).as_slice() {
        [column] => Ok(column.clone()),
        columns => plan_err!("a subquery used as a value must have one column, not {}", columns.len()),
    }
}

/// The plan with just the columns of `schema`.
fn restore(plan: LogicalPlan, schema: &DFSchema) -> Result<LogicalPlan> {
    if plan.schema().fields().len() == schema.fields().len() { Ok(plan) } else { project(plan, columns_of(schema)) }
}

impl Rewriter {
    fn is_subquery(&self, expr: &Expr) -> bool {
        match expr {
            Expr::ScalarSubquery(it) => {
                self.all
                    || is_taken_for_never_null(&it.subquery)
                    || any_expr(&it.subquery, |it| matches!(it, Expr::OuterReferenceColumn(..)))
            }
            other => matches!(other, Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_)),
        }
    }

    fn has_subquery(&self, expr: &Expr) -> bool {
        expr.exists(|part| Ok(self.is_subquery(part))).unwrap_or(true)
    }

    fn plan(&self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let schema = Arc::clone(plan.schema());
        let rewritten = match plan {
            LogicalPlan::Join(join)
                if dependent::is_lateral(&join) || join.filter.iter().any(|it| self.has_subquery(it)) =>
            {
                self.join(join)?
            }
            plan if plan.inputs().len() != 1 || !plan.expressions().iter().any(|expr| self.has_subquery(expr)) => {
                return Ok(Transformed::no(plan));
            }
            LogicalPlan::Filter(it) => self.filter(Arc::unwrap_or_clone(it.input), it.predicate)?,
            LogicalPlan::Limit(_) => return Ok(Transformed::no(plan)),
            plan => self.other(&plan)?,
        };
        restore(rewritten, &schema).map(Transformed::yes)
    }

    fn filter(&self, input: LogicalPlan, predicate: Expr) -> Result<LogicalPlan> {
        let (nested, plain) = split_conjunction_owned(predicate).into_iter().partition(|term| self.has_subquery(term));
        let base = filter(input, plain)?;
        let mut outer = Outer { plan: base.clone(), base };
        for term in nested {
            self.require(&mut outer, term)?;
        }
        Ok(outer.plan)
    }

    fn other(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let base = input_of(plan)?;
        let mut outer = Outer { plan: base.clone(), base };
        let mut exprs = Vec::new();
        for expr in plan.expressions() {
            let new = self.evaluate(&mut outer, expr.clone())?;
            exprs.push(if matches!(plan, LogicalPlan::Sort(_)) { new } else { named_as(&expr, new) });
        }
        plan.with_new_exprs(exprs, vec![outer.plan])
    }

    fn join(&self, mut plan: Join) -> Result<LogicalPlan> {
        if dependent::is_lateral(&plan) {
            plan = dependent::lateral(plan, &self.names)?;
        }
        let (left, right) = (Arc::unwrap_or_clone(plan.left), Arc::unwrap_or_clone(plan.right));
        let terms = plan.filter.map(split_conjunction_owned).unwrap_or_default();
        let (nested, mut terms): (Vec<_>, Vec<_>) = terms.into_iter().partition(|term| self.has_subquery(term));
        terms.extend(plan.on.into_iter().map(|(left, right)| left.eq(right)));
        if plan.join_type == JoinType::Inner {
            let joined = join(left, right, JoinType::Inner, terms)?;
            return conjunction(nested).map_or(Ok(joined.clone()), |predicate| self.filter(joined, predicate));
        }
        // In an outer join's condition, each subquery is evaluated on the side that it depends on.
        let mut sides = [left, right].map(|base| Outer { plan: base.clone(), base });
        for term in nested {
            let on_its_side = |part: Expr| {
                if !self.is_subquery(&part) {
                    return Ok(Transformed::no(part));
                }
                match sides.each_ref().map(|side| depends_on(&part, side.plan.schema())) {
                    [true, true] => not_impl_err!("a subquery in an outer join's ON may use columns of only one side"),
                    [_, right] => self.evaluate(&mut sides[usize::from(right)], part).map(Transformed::yes),
                }
            };
            terms.push(term.transform_up(on_its_side).data()?);
        }
        let [left, right] = sides;
        join(left.plan, right.plan, plan.join_type, terms)
    }

    /// Keeps the outer rows for which a term is true.
    fn require(&self, outer: &mut Outer, term: Expr) -> Result<()> {
        let rest = match (Any::of(&term)?, term) {
            (Some(any), _) => {
                let value = self.evaluate(outer, any.value.clone())?;
                self.require_rows(outer, &self.matching(outer, &any, &value)?, !any.negated)?;
                if any.negated { self.unknown(outer, &any, &value)?.map(not) } else { None }
            }
            (None, Expr::Exists(it)) => return self.require_rows(outer, &it.subquery.subquery, !it.negated),
            (None, term) => Some(self.evaluate(outer, term)?),
        };
        outer.plan = filter(outer.plan.clone(), rest.into_iter().collect())?;
        Ok(())
    }

    fn require_rows(&self, outer: &mut Outer, rows: &LogicalPlan, wanted: bool) -> Result<()> {
        if !is_correlated(rows, outer.plan.schema()) {
            let exists = self.exists(outer, rows)?;
            outer.plan = filter(outer.plan.clone(), vec![if wanted { exists } else { not(exists) }])?;
            return Ok(());
        }
        let keyed = self.keyed(outer, rows, true, false)?;
        let kind = if wanted { JoinType::LeftSemi } else { JoinType::LeftAnti };
        outer.plan = join(outer.plan.clone(), project(keyed.plan, keyed.keys)?, kind, keyed.conditions)?;
        Ok(())
    }

    /// The expression without subqueries, over columns that are added to `outer`.
    fn evaluate(&self, outer: &mut Outer, expr: Expr) -> Result<Expr> {
        let rewrite = |part: Expr| {
            if !self.is_subquery(&part) {
                return Ok(Transformed::no(part));
            }
            Ok(Transformed::yes(match (Any::of(&part)?, part) {
                (Some(any), _) => self.any(outer, &any)?,
                (None, Expr::Exists(it)) if it.negated => not(self.exists(outer, &it.subquery.subquery)?),
                (None, Expr::Exists(it)) => self.exists(outer, &it.subquery.subquery)?,
                (None, Expr::ScalarSubquery(it)) => self.scalar(outer, &it.subquery)?,
                (None, other) => other,
            }))
        };
        expr.transform_up(rewrite).data()
    }

    fn any(&self, outer: &mut Outer, any: &Any) -> Result<Expr> {
        let mut result = self.exists(outer, &self.matching(outer, any, &any.value)?)?;
        if let Some(unknown) = self.unknown(outer, any, &any.value)? {
            result = when(result, lit(true)).when(unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(false))?;
        }
        Ok(if any.negated { not(result) } else { result })
    }

    /// The rows for which the comparison is true.
    fn matching(&self, outer: &Outer, any: &Any, value: &Expr) -> Result<LogicalPlan> {
        let value = replace(value.clone(), |part| {
            let column = part.try_as_col()?;
            let (_, field) = outer.plan.schema().qualified_field_from_column(column).ok()?;
            Some(Expr::OuterReferenceColumn(Arc::clone(field), column.clone()))
        })?;
        filter(any.rows.as_ref().clone(), vec![binary_expr(value, any.op, only_column(&any.rows)?)])
    }

    /// Whether the comparison is NULL for some row; `None` if it cannot be.
    fn unknown(&self, outer: &mut Outer, any: &Any, value: &Expr) -> Result<Option<Expr>> {
        let (item, mut causes) = (only_column(&any.rows)?, Vec::new());
        if item.nullable(any.rows.schema())? {
            causes.push(self.exists(outer, &filter(any.rows.as_ref().clone(), vec![item.is_null()])?)?);
        }
        if value.nullable(outer.plan.schema())? {
            causes.push(value.clone().is_null().and(self.exists(outer, &any.rows)?));
        }
        Ok(causes.into_iter().reduce(Expr::or))
    }

    fn exists(&self, outer: &mut Outer, rows: &LogicalPlan) -> Result<Expr> {
        let keyed = self.keyed(outer, rows, true, true)?;
        let (calls, counts) = self.names.give([count(lit(1_i64))]);
        // The join sees only whether the count is zero, so that most changes stop short of it.
        let (flags, names) = self.names.give([counts[0].clone().gt(lit(0_i64))]);
        self.attach(outer, keyed, calls, flags)?;
        Ok(names[0].clone().is_true())
    }

    fn scalar(&self, outer: &mut Outer, subquery: &LogicalPlan) -> Result<Expr> {
        let (rows, calls, value) = match as_total(subquery, outer.plan.schema()) {
            Some((total, value)) => {
                let (calls, names) = self.names.give(total.aggr_expr.clone());
                let renamed =
                    |part: &Expr| Some(names[total.schema.maybe_index_of_column(part.try_as_col()?)?].clone());
                (total.input.as_ref(), calls, replace(value, renamed)?)
            }
            None => {
                let (calls, names) =
                    self.names.give([first_value(only_column(subquery)?, Vec::new()), count(lit(1_i64))]);
                (subquery, calls, checked_value(names[0].clone(), names[1].clone()))
            }
        };
        let keyed = self.keyed(outer, rows, false, true)?;
        if keyed.conditions.is_empty() {
            let (values, mut names) = self.names.give([value]);
            self.attach(outer, keyed, calls, values)?;
            return Ok(names.swap_remove(0));
        }
        let results: Vec<_> = calls.iter().map(|call| Expr::Column(call.qualified_name().1.into())).collect();
        let defaults = calls.iter().zip(&results).map(|(call, result)| value_if_unmatched(call, result.clone()));
        let defaults = defaults.collect::<Result<Vec<_>>>()?;
        self.attach(outer, keyed, calls, results.clone())?;
        replace(value, |part| Some(defaults[results.iter().position(|result| result == part)?].clone()))
    }

    /// Joins each outer row with `values`, which are computed from the `calls` over the rows of its key.
    fn attach(&self, outer: &mut Outer, keyed: Keyed, calls: Vec<Expr>, values: Vec<Expr>) -> Result<()> {
        let grouped = Aggregate::try_new(Arc::new(keyed.plan), keyed.keys.clone(), calls)?;
        let right = project(LogicalPlan::Aggregate(grouped), [keyed.keys, values].concat())?;
        outer.plan = if keyed.conditions.is_empty() {
            LogicalPlanBuilder::from(outer.plan.clone()).cross_join(right)?.build()?
        } else {
            join(outer.plan.clone(), right, JoinType::Left, keyed.conditions)?
        };
        Ok(())
    }

    /// With `one_key`, an outer row must match no more than one tuple of keys.
    fn keyed(&self, outer: &Outer, rows: &LogicalPlan, only_existence: bool, one_key: bool) -> Result<Keyed> {
        match pull_up(rows, outer.plan.schema(), only_existence, &self.names)? {
            Some(keyed) if keyed.matches_one_key || !one_key => Ok(keyed),
            _ => {
                let added = |expr: &Expr| refers_to(expr, outer.plan.schema()) && !refers_to(expr, outer.base.schema());
                dependent::keyed(if any_expr(rows, added) { &outer.plan } else { &outer.base }, rows, &self.names)
            }
        }
    }
}

/// DataFusion takes a subquery for never NULL if its column never is, although it may have no row.
fn is_taken_for_never_null(subquery: &LogicalPlan) -> bool {
    let has_one_row = match subquery.inputs().as_slice() {
        [LogicalPlan::EmptyRelation(nothing)] => {
            nothing.produce_one_row && matches!(subquery, LogicalPlan::Projection(_))
        }
        _ => as_total(subquery, &DFSchema::empty()).is_some(),
    };
    !has_one_row && subquery.schema().fields().iter().all(|field| !field.is_nullable())
}

/// A step's input. A subquery in ORDER BY may use columns that are not selected, so a sort's input gains those.
fn input_of(plan: &LogicalPlan) -> Result<LogicalPlan> {
    let input = plan.inputs()[0];
    let (LogicalPlan::Sort(_), LogicalPlan::Projection(selected)) = (plan, input) else { return Ok(input.clone()) };
    let unselected = |column: &Column| {
        let uses = |expr: &Expr| outer_column(expr, selected.input.schema()) == Some(column);
        !selected.schema.has_column(column) && any_expr(plan, uses)
    };
    let extra = selected.input.schema().columns().into_iter().filter(unselected).map(Expr::Column);
    project(selected.input.as_ref().clone(), selected.expr.iter().cloned().chain(extra).collect())
}

/// The parts of `SELECT value(calls) FROM rows`, a subquery that always has one row.
fn as_total<'a>(subquery: &'a LogicalPlan, outer: &DFSchema) -> Option<(&'a Aggregate, Expr)> {
    let LogicalPlan::Projection(projection) = subquery else { return None };
    let (LogicalPlan::Aggregate(total), [value]) = (projection.input.as_ref(), projection.expr.as_slice()) else {
        return None;
    };
    let plain = total.group_expr.is_empty() && !total.aggr_expr.iter().chain([value]).any(|it| refers_to(it, outer));
    plain.then(|| (total, value.clone().unalias()))
}

fn depends_on(subquery: &Expr, side: &DFSchema) -> bool {
    let rows = match subquery {
        Expr::Exists(it) => &it.subquery,
        Expr::InSubquery(it) => &it.subquery,
        Expr::SetComparison(it) => &it.subquery,
        Expr::ScalarSubquery(it) => it,
        _ => return false,
    };
    is_correlated(&rows.subquery, side) || subquery.column_refs().into_iter().any(|column| side.has_column(column))
}
