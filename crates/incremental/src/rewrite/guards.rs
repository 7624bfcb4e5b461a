//! Keeps three of DataFusion's optimiser rules away from the plans whose answer they would change.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// DataFusion's optimiser rules, made safe. Give them to every session that runs a query or a build, with
/// `SessionStateBuilder::with_optimizer_rules`.
pub fn optimiser_rules() -> Vec<Rule> {
    let guard = |rule: Rule| -> Rule {
        let unsafe_for = match rule.name() {
            "push_down_filter" => filters_a_total,
            "extract_equijoin_predicate" => matches_nulls,
            "eliminate_cross_join" => has_inner_join_that_matches_nulls,
            _ => return rule,
        };
        Arc::new(Guarded { rule, unsafe_for })
    };
    Optimizer::new().rules.into_iter().map(guard).collect()
}

/// A term without columns would be moved below the aggregate, which yields a row even for no input.
fn filters_a_total(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Filter(filter) = plan else { return false };
    match filter.input.as_ref() {
        LogicalPlan::Aggregate(aggregate) => matches!(aggregate.group_expr.as_slice(), [] | [Expr::GroupingSet(_)]),
        input => filters_a_total(input),
    }
}

/// A plain `=` would become one more key, and so match NULLs too.
fn matches_nulls(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Join(Join { null_equality: NullEquality::NullEqualsNull, .. }))
}

/// Adjacent inner joins would be rebuilt, all treating NULLs as the topmost does.
fn has_inner_join_that_matches_nulls(plan: &LogicalPlan) -> bool {
    let visit = |plan: &LogicalPlan| {
        let found = matches_nulls(plan) && matches!(plan, LogicalPlan::Join(Join { join_type: JoinType::Inner, .. }));
        Ok(if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    !matches!(plan.apply_with_subqueries(visit), Ok(TreeNodeRecursion::Continue))
}

#[derive(Debug)]
struct Guarded {
    rule: Rule,
    unsafe_for: fn(&LogicalPlan) -> bool,
}

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if (self.unsafe_for)(&plan) { Ok(Transformed::no(plan)) } else { self.rule.rewrite(plan, config) }
    }
}
