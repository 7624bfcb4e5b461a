//! Keeps some of DataFusion's optimiser rules away from the plans whose answer they would change, or that they would blow up.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, LogicalPlan};
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

use crate::aggregate_order::DropRepeatedKeys;
use crate::coarse_times::hide_casts;
use crate::comparisons::turn_filters;
use crate::in_lists::keep_lists_apart;
use crate::swelling::{swells_through_projections, without_swelling};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type Rewritten = Result<Transformed<LogicalPlan>>;
/// One of DataFusion's rules, applied to one step of a plan.
type Stock<'a> = &'a dyn Fn(LogicalPlan) -> Rewritten;
/// Rewrites a step in place of a rule, which it may call.
type Guard = fn(LogicalPlan, Stock) -> Rewritten;

/// DataFusion's optimiser rules, made safe. Give them to every session that runs a query or a build, with
/// `SessionStateBuilder::with_optimizer_rules`. A guarded rule keeps its name, so whoever picks it gets its guard too.
pub fn optimiser_rules() -> Vec<Rule> {
    let guards: [(&dyn OptimizerRule, Guard); 5] = [
        (&SimplifyExpressions::new(), |plan, stock| {
            keep_lists_apart(plan)?.transform_data(hide_casts)?.transform_data(stock)
        }),
        (&EliminateOuterJoin::new(), |plan, stock| unless(swells_through_projections, plan, stock)),
        (&PushDownFilter::new(), |plan, stock| {
            let push_down = |plan| turn_filters(plan)?.transform_data(|plan| unless(filters_a_total, plan, stock));
            without_swelling(plan, push_down)
        }),
        (&ExtractEquijoinPredicate::new(), |plan, stock| unless(matches_nulls, plan, stock)),
        (&EliminateCrossJoin::new(), |plan, stock| unless(has_inner_join_that_matches_nulls, plan, stock)),
    ];
    let guarded = |rule: Rule| -> Rule {
        match guards.iter().find(|(stock, _)| stock.name() == rule.name()) {
            Some(&(_, guard)) => Arc::new(Guarded { rule, guard }),
            None => rule,
        }
    };
    let mut rules: Vec<Rule> = Optimizer::new().rules.into_iter().map(guarded).collect();
    rules.push(Arc::new(DropRepeatedKeys));
    rules
}

fn unless(is_hazard: fn(&LogicalPlan) -> bool, plan: LogicalPlan, stock: Stock) -> Rewritten {
    if is_hazard(&plan) { Ok(Transformed::no(plan)) } else { stock(plan) }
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
    guard: Guard,
}

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        (self.guard)(plan, &|plan| self.rule.rewrite(plan, config))
    }
}
