//! Traced aggregates. A sum or a count after a change is the running sum of `weight * value` up to its stamp, and that
//! row of the group goes at the group's next stamp. The other calls are bundled by group, and joined to that.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::lead;
use datafusion::logical_expr::{
    self as logical, EmptyRelation, Expr, ExprSchemable, GroupingSet, LogicalPlan, cast, lit, when,
};

use super::Tracer;
use super::join::Sides;
use super::rows::{Traced, columns_of, filtered, in_order, running_sum, start, sum};
use crate::lower::{GroupingKey, grouping_keys};

/// A sum of numbers, or a count.
pub struct Total {
    /// NULL for a row that does not count.
    value: Expr,
    is_count: bool,
    is_distinct: bool,
    result: DataType,
}

impl Total {
    /// `call` is over `input`.
    pub fn of(call: &Expr, input: &LogicalPlan) -> Result<Option<Self>> {
        let result = call.get_type(input.schema())?;
        let Expr::AggregateFunction(call) = call.clone().unalias() else { return Ok(None) };
        let is_count = call.func.name() == "count";
        let is_sum = call.func.name() == "sum" && result.is_numeric();
        let ([value], true) = (call.params.args.as_slice(), is_count || is_sum) else { return Ok(None) };
        let value = call.params.filter.map_or(Ok(value.clone()), |filter| when(*filter, value.clone()).end())?;
        Ok(Some(Self { value, is_count, is_distinct: call.params.distinct, result }))
    }

    /// What a row adds to it: a count, and unless it is one, a sum.
    fn terms(&self, value: &Expr, weight: &Expr) -> Result<Vec<Expr>> {
        let count = when(value.clone().is_not_null(), weight.clone()).otherwise(lit(0_i64))?;
        if self.is_count {
            return Ok(vec![count]);
        }
        let signed = if self.result.is_integer() { DataType::Int64 } else { self.result.clone() };
        let value = cast(value.clone(), signed);
        Ok(vec![count, when(weight.clone().gt(lit(0_i64)), value.clone()).otherwise(-value)?])
    }

    /// Takes the running sums of its terms.
    fn value_of(&self, sums: &mut impl Iterator<Item = Expr>) -> Result<Expr> {
        let count = sums.next().unwrap_or_default();
        if self.is_count {
            return Ok(count);
        }
        when(count.gt(lit(0_i64)), cast(sums.next().unwrap_or_default(), self.result.clone())).end()
    }
}

impl Tracer<'_> {
    pub(super) fn aggregate(&self, plan: &logical::Aggregate) -> Result<Traced> {
        let input = self.node(&plan.input)?;
        let [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] = plan.group_expr.as_slice() else {
            return self.grouping_set(plan, &input, &plan.group_expr);
        };
        let mut branches = Vec::new();
        for set in grouping_keys(plan, sets)? {
            let rows = self.grouping_set(plan, &input, &set.groups)?;
            let key = |key: GroupingKey| match key {
                GroupingKey::Group(at) => rows.columns[at].clone(),
                GroupingKey::Constant(value) => lit(value),
            };
            let columns = set.keys.into_iter().map(key).chain(rows.columns[set.groups.len()..].iter().cloned());
            branches.push(self.project(&rows, columns.collect())?);
        }
        self.union(branches)
    }

    fn grouping_set(&self, plan: &logical::Aggregate, input: &Traced, groups: &[Expr]) -> Result<Traced> {
        let schema = plan.input.schema();
        let mut totals = Vec::new();
        let mut others = Vec::new();
        let mut is_total = Vec::new();
        for call in &plan.aggr_expr {
            let total = Total::of(call, &plan.input)?;
            is_total.push(total.is_some());
            match total {
                Some(total) => totals.push(Total { value: input.bind(&total.value, schema)?, ..total }),
                None => others.push(call.clone()),
            }
        }
        let keys = input.bind_all(groups, schema)?;
        if others.is_empty() {
            return self.totals(input, &keys, &totals);
        }
        let right = self.others(plan, input, groups, others)?;
        if totals.is_empty() {
            return Ok(right);
        }
        let left = self.totals(input, &keys, &totals)?;
        let on = left.columns.iter().cloned().zip(right.columns.iter().cloned()).take(keys.len()).collect();
        let width = left.columns.len();
        let both = self.left_join(Sides { left, right, on, nulls: NullEquality::NullEqualsNull, filter: None })?;
        let mut totals = both.columns[keys.len()..width].iter();
        let mut others = both.columns[width + keys.len()..].iter();
        let calls = is_total.into_iter().filter_map(|is_total| if is_total { totals.next() } else { others.next() });
        self.project(&both, both.columns[..keys.len()].iter().chain(calls).cloned().collect())
    }

    /// The groups and these calls. A bundle's members are the changes to the columns that they read.
    fn others(&self, plan: &logical::Aggregate, input: &Traced, groups: &[Expr], calls: Vec<Expr>) -> Result<Traced> {
        let schema = plan.input.schema();
        let is_read = |column: &Expr| {
            column.try_as_col().is_some_and(|it| calls.iter().any(|call| call.column_refs().contains(it)))
        };
        let read: Vec<Expr> = columns_of(&plan.input).into_iter().filter(is_read).collect();
        let narrowed = self.project(input, input.bind_all(&[groups, &read].concat(), schema)?)?;
        let step = LogicalPlan::Aggregate(logical::Aggregate::try_new(plan.input.clone(), groups.to_vec(), calls)?);
        self.bundled(&step, &columns_of(&step)[..groups.len()], &narrowed, &narrowed.columns[..groups.len()])
    }

    /// The keys, then the totals.
    fn totals(&self, input: &Traced, keys: &[Expr], totals: &[Total]) -> Result<Traced> {
        let counted = self.counted(input, keys, totals)?;
        let (keys, values) = counted.columns.split_at(keys.len());
        let is_row = values[0].clone();
        let mut terms = vec![when(is_row, counted.weight.clone()).otherwise(lit(0_i64))?];
        for (total, value) in totals.iter().zip(&values[1..]) {
            terms.extend(total.terms(value, &counted.weight)?);
        }

        let groups = [keys, std::slice::from_ref(&counted.stamp)].concat();
        let steps = self.grouped(counted.plan.clone(), groups, terms.into_iter().map(sum).collect())?;
        let running = columns_of(&steps).into_iter().skip(keys.len() + 1);
        let running = running.map(|step| running_sum(step, keys, &counted.stamp));
        let next = in_order(lead(counted.stamp.clone(), Some(1), None), keys, &counted.stamp);
        let (states, added) = self.windowed(steps, [next].into_iter().chain(running).collect::<Result<_>>()?)?;

        let (next, rows) = (added[0].clone(), added[1].clone());
        let mut sums = added.into_iter().skip(2);
        let values = totals.iter().map(|total| total.value_of(&mut sums));
        let columns = keys.iter().cloned().map(Ok).chain(values).collect::<Result<_>>()?;
        let states = if keys.is_empty() { states } else { filtered(states, rows.gt(lit(0_i64)))? };
        self.come_and_go(states, columns, counted.stamp.clone(), next)
    }

    /// The keys, whether it is a row of the input, and a value for each total. A distinct value has a row of its own.
    fn counted(&self, input: &Traced, keys: &[Expr], totals: &[Total]) -> Result<Traced> {
        let values: Vec<Expr> = totals.iter().map(|total| total.value.clone()).collect();
        let nulls = input.nulls_like(&values)?;
        let plain = totals.iter().zip(&nulls).map(|(total, null)| if total.is_distinct { null } else { &total.value });
        let columns = keys.iter().chain([&lit(true)]).chain(plain).cloned().collect();
        let mut branches = vec![self.project(input, columns)?];
        for (at, total) in totals.iter().enumerate().filter(|(_, total)| total.is_distinct) {
            let distinct = self.present(input, &[keys, std::slice::from_ref(&total.value)].concat())?;
            let mut values = nulls.clone();
            values[at] = distinct.columns[keys.len()].clone();
            branches.push(self.project(&distinct, [&distinct.columns[..keys.len()], &[lit(false)], &values].concat())?);
        }
        // An aggregate without keys has its row from the start, even over no rows.
        if keys.is_empty() {
            let one_row =
                LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: DFSchema::empty().into() });
            branches.push(self.traced(one_row, [vec![lit(false)], nulls].concat(), start(), lit(1_i64))?);
        }
        self.union(branches)
    }
}
