//! A traced relation, and the plain steps over one. Columns go by position, and every step names its own afresh.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, ExprSchemable, Filter, LogicalPlan, LogicalPlanBuilder, Projection, Union,
    Window, WindowFrame, cast, lit, when,
};
use evenkeel_corrections::checked_sum;

use super::Tracer;

#[derive(Clone)]
pub struct Traced {
    pub plan: LogicalPlan,
    pub columns: Vec<Expr>,
    pub stamp: Expr,
    /// 1 or -1, until rows are summed.
    pub weight: Expr,
}

/// The stamp of the rows that were there before any change.
pub fn start() -> Expr {
    lit(ScalarValue::Binary(Some(Vec::new())))
}

pub fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

pub fn null_of(data_type: &DataType) -> Result<Expr> {
    ScalarValue::try_from(data_type).map(lit)
}

pub fn sum(value: Expr) -> Expr {
    checked_sum().call(vec![value])
}

/// The sum of a value over the rows of its group, up to this one's stamp.
pub fn running_sum(value: Expr, groups: &[Expr], stamp: &Expr) -> Result<Expr> {
    in_order(WindowFunction::new(Arc::new(checked_sum()), vec![value]).into(), groups, stamp)
}

pub fn in_order(call: Expr, groups: &[Expr], stamp: &Expr) -> Result<Expr> {
    let order = vec![stamp.clone().sort(true, false)];
    call.partition_by(groups.to_vec()).order_by(order).window_frame(WindowFrame::new(Some(true))).build()
}

pub fn filtered(plan: LogicalPlan, predicate: Expr) -> Result<LogicalPlan> {
    Filter::try_new(predicate, Arc::new(plan)).map(LogicalPlan::Filter)
}

/// An expression over `schema`, put over these columns.
pub fn bind(expr: &Expr, schema: &DFSchema, columns: &[Expr]) -> Result<Expr> {
    let rename = |part| match part {
        Expr::Column(named) => Ok(Transformed::yes(columns[schema.index_of_column(&named)?].clone())),
        Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
        other => Ok(Transformed::no(other)),
    };
    expr.clone().transform_up(rename).data()
}

impl Traced {
    /// A plan whose last two columns are the stamp and the weight.
    pub fn of(plan: LogicalPlan) -> Result<Self> {
        let all = columns_of(&plan);
        let [columns @ .., stamp, weight] = all.as_slice() else { return internal_err!("a trace has no stamp") };
        Ok(Self { plan, columns: columns.to_vec(), stamp: stamp.clone(), weight: weight.clone() })
    }

    /// `schema` is that of the step which this traces.
    pub fn bind(&self, expr: &Expr, schema: &DFSchema) -> Result<Expr> {
        bind(expr, schema, &self.columns)
    }

    pub fn bind_all(&self, exprs: &[Expr], schema: &DFSchema) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.bind(expr, schema)).collect()
    }

    pub fn filter(&self, predicate: Expr) -> Result<Self> {
        Ok(Self { plan: filtered(self.plan.clone(), predicate)?, ..self.clone() })
    }

    pub fn after_start(&self) -> Result<Self> {
        self.filter(self.stamp.clone().not_eq(start()))
    }

    pub fn null_like(&self, expr: &Expr) -> Result<Expr> {
        null_of(&expr.get_type(self.plan.schema())?)
    }

    pub fn nulls_like(&self, exprs: &[Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.null_like(expr)).collect()
    }
}

impl Tracer<'_> {
    pub(super) fn next_serial(&self) -> u64 {
        self.serial.replace(self.serial.get() + 1)
    }

    pub(super) fn fresh(&self) -> String {
        format!("__trace_{}", self.next_serial())
    }

    fn named(&self, exprs: Vec<Expr>) -> Vec<Expr> {
        exprs.into_iter().map(|expr| expr.alias(self.fresh())).collect()
    }

    pub(super) fn select(&self, plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
        Projection::try_new(self.named(exprs), Arc::new(plan)).map(LogicalPlan::Projection)
    }

    pub(super) fn grouped(&self, plan: LogicalPlan, groups: Vec<Expr>, calls: Vec<Expr>) -> Result<LogicalPlan> {
        Aggregate::try_new(Arc::new(plan), groups, self.named(calls)).map(LogicalPlan::Aggregate)
    }

    /// The plan with a column more for each call, and those columns.
    pub(super) fn windowed(&self, plan: LogicalPlan, calls: Vec<Expr>) -> Result<(LogicalPlan, Vec<Expr>)> {
        let width = plan.schema().fields().len();
        let plan = LogicalPlan::Window(Window::try_new(self.named(calls), Arc::new(plan))?);
        let added = columns_of(&plan).split_off(width);
        Ok((plan, added))
    }

    pub(super) fn traced(&self, plan: LogicalPlan, columns: Vec<Expr>, stamp: Expr, weight: Expr) -> Result<Traced> {
        Traced::of(self.select(plan, [columns, vec![stamp, weight]].concat())?)
    }

    /// The rows of a plan that is not traced.
    pub(super) fn stamped(&self, plan: LogicalPlan, stamp: Expr, weight: i64) -> Result<Traced> {
        let columns = columns_of(&plan);
        self.traced(plan, columns, stamp, lit(weight))
    }

    pub(super) fn project(&self, rows: &Traced, columns: Vec<Expr>) -> Result<Traced> {
        self.traced(rows.plan.clone(), columns, rows.stamp.clone(), rows.weight.clone())
    }

    pub(super) fn conform(&self, rows: &Traced, schema: &DFSchema) -> Result<Traced> {
        let columns = rows.columns.iter().zip(schema.fields());
        self.project(rows, columns.map(|(column, field)| cast(column.clone(), field.data_type().clone())).collect())
    }

    pub(super) fn union(&self, branches: Vec<Traced>) -> Result<Traced> {
        let [first, _, ..] = branches.as_slice() else {
            return self.project(&branches[0], branches[0].columns.clone());
        };
        let names: Vec<String> = (0..first.columns.len() + 2).map(|_| self.fresh()).collect();
        let alike = |branch: Traced| {
            let exprs = branch.columns.into_iter().chain([branch.stamp, branch.weight]);
            let exprs = exprs.zip(&names).map(|(expr, name)| expr.alias(name)).collect();
            Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(branch.plan))?)))
        };
        let inputs = branches.into_iter().map(alike).collect::<Result<_>>()?;
        Traced::of(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?))
    }

    /// Each row of the plan twice, and a column that is 1 in one copy and -1 in the other.
    pub(super) fn doubled(&self, plan: LogicalPlan) -> Result<(LogicalPlan, Expr)> {
        let signs = ScalarValue::new_list_nullable(&[1_i64.into(), (-1_i64).into()], &DataType::Int64);
        let sign = Column::new_unqualified(self.fresh());
        let exprs = columns_of(&plan).into_iter().chain([lit(ScalarValue::List(signs)).alias(&sign.name)]).collect();
        let listed = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(plan))?);
        Ok((LogicalPlanBuilder::from(listed).unnest_column(sign.clone())?.build()?, sign.into()))
    }

    /// Rows that come at one stamp and go at another, unless that is NULL.
    pub(super) fn come_and_go(&self, plan: LogicalPlan, columns: Vec<Expr>, comes: Expr, goes: Expr) -> Result<Traced> {
        let both = Traced::of(self.select(plan, [columns, vec![comes, goes]].concat())?)?;
        let Traced { plan, columns, stamp: comes, weight: goes } = both;
        let (plan, sign) = self.doubled(plan)?;
        let stamp = when(sign.clone().gt(lit(0_i64)), comes).otherwise(goes)?;
        let rows = self.traced(plan, columns, stamp, sign)?;
        rows.filter(rows.stamp.clone().is_not_null())
    }

    /// Each row once for each stamp, with the sum of its weights.
    pub(super) fn summed(&self, rows: &Traced) -> Result<Traced> {
        let groups = [rows.columns.clone(), vec![rows.stamp.clone()]].concat();
        Traced::of(self.grouped(rows.plan.clone(), groups, vec![sum(rows.weight.clone())])?)
    }

    /// The same, where that is not 0.
    pub(super) fn net(&self, rows: &Traced) -> Result<LogicalPlan> {
        let summed = self.summed(rows)?;
        filtered(summed.plan, summed.weight.not_eq(lit(0_i64)))
    }
}
