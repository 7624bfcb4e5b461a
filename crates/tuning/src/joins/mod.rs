//! DataFusion joins tables in the order that they are written, and guesses which side is the smaller. Here both follow
//! from estimates.

mod estimate;
mod hint;
mod order;
mod sample;

use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Join, LogicalPlan, TableScan};

use self::estimate::Estimate;
pub(crate) use self::hint::EstimatedExec;
pub use self::hint::planner;
use self::order::InnerJoins;
pub use self::sample::Sample;

/// What the planner may ask about the tables that a plan scans.
pub trait Tables {
    /// Whether a plan that scans it is worth the time that sampling takes.
    fn is_large(&self, scan: &TableScan) -> bool;

    /// `None` if nothing is known without reading it all.
    fn sample(&self, scan: &TableScan) -> Result<Option<Sample>>;
}

/// Takes a plan that has been optimised. Only `planner` can make a physical plan of the result.
pub fn order_joins(plan: LogicalPlan, session: &dyn Session, tables: &dyn Tables) -> Result<LogicalPlan> {
    let mut has_join = false;
    let mut is_large = false;
    plan.apply_with_subqueries(|step| {
        has_join |= matches!(step, LogicalPlan::Join(_));
        is_large |= matches!(step, LogicalPlan::TableScan(scan) if tables.is_large(scan));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !(has_join && is_large) {
        return Ok(plan);
    }
    Ok(Planner { session, tables }.visit(plan)?.plan)
}

/// A part of a plan, with its joins in order.
struct Planned {
    plan: LogicalPlan,
    estimate: Option<Estimate>,
}

struct Planner<'a> {
    session: &'a dyn Session,
    tables: &'a dyn Tables,
}

impl Planner<'_> {
    #[recursive::recursive]
    fn visit(&self, plan: LogicalPlan) -> Result<Planned> {
        if let Some(joins) = InnerJoins::of(&plan) {
            let inputs = joins.inputs.iter().map(|&input| self.visit(input.clone()));
            return joins.rebuild(inputs.collect::<Result<_>>()?);
        }
        let plan = plan.map_subqueries(|subquery| Ok(Transformed::yes(self.visit(subquery)?.plan)))?.data;
        let mut inputs = Vec::new();
        let plan = plan.map_children(|input| {
            let planned = self.visit(input)?;
            inputs.push(planned.estimate);
            Ok(Transformed::yes(planned.plan))
        })?;
        let Some(inputs) = inputs.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(Planned { plan: plan.data, estimate: None });
        };
        Ok(match (plan.data, inputs.as_slice()) {
            (LogicalPlan::TableScan(scan), _) => {
                let columns = scan.projected_schema.fields().len();
                let estimate = self.tables.sample(&scan)?.map(|sample| Estimate::of_table(sample, columns));
                Planned { plan: LogicalPlan::TableScan(scan), estimate }
            }
            (LogicalPlan::Join(join), [left, right]) => Planned::join(join, left, right),
            (plan, _) => Planned { estimate: Estimate::of_step(&plan, inputs, self.session), plan },
        })
    }
}

impl Planned {
    fn join(mut join: Join, left: &Estimate, right: &Estimate) -> Self {
        let estimate = Estimate::of_join(&join, left, right);
        join.left = hint::with_rows(join.left, left.rows);
        join.right = hint::with_rows(join.right, right.rows);
        Self { plan: LogicalPlan::Join(join), estimate: Some(estimate) }
    }
}
