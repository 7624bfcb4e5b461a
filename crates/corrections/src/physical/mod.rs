//! DataFusion's physical optimiser rules, with corrections around them.

mod distinct_memory;
mod forget;
mod recursion;
mod sorts;
mod statistics;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PiecewiseMergeJoinExec, SortMergeJoinExec, SymmetricHashJoinExec,
};

pub use self::forget::{ForgetExec, knows_equalities};
use self::forget::{forget_constants, forget_equalities, forget_window_order};

type Plan = Arc<dyn ExecutionPlan>;
pub type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

#[derive(Debug)]
struct Rule {
    name: &'static str,
    rewrite: fn(Plan) -> Result<Transformed<Plan>>,
}

/// A rule that rewrites each step of a plan, inputs first.
pub fn physical_rule(name: &'static str, rewrite: fn(Plan) -> Result<Transformed<Plan>>) -> PhysicalRule {
    Arc::new(Rule { name, rewrite })
}

/// `more` come just before DataFusion checks the plan. One for a cluster goes without the steps that only this process
/// can run.
pub fn physical_rules(is_for_cluster: bool, more: Vec<PhysicalRule>) -> Vec<PhysicalRule> {
    let mut stock = PhysicalOptimizer::new().rules;
    // It finds columns by name, so above a join of two that share one it can test the wrong column. The logical plan has
    // had its filters pushed down already, and our scans take none at this stage.
    let pushdowns = [FilterPushdown::new(), FilterPushdown::new_post_optimization()];
    stock.retain(|rule| pushdowns.iter().all(|pushdown| pushdown.name() != rule.name()));
    let sanity_check = stock.pop();

    let mut rules = vec![physical_rule("Forget", if is_for_cluster { forget_equalities } else { forget_constants })];
    rules.push(physical_rule("ForgetWindowOrder", forget_window_order));
    rules.extend(stock.into_iter().map(statistics::without_distinct_counts));
    rules.push(physical_rule("RestoreSorts", sorts::restore_sorts));
    rules.extend(more);
    rules.extend(sanity_check);
    if !is_for_cluster {
        rules.push(physical_rule("ReleaseDistinctSets", distinct_memory::release));
        rules.push(physical_rule("KeepNewRows", recursion::keep_new_rows));
    }
    rules
}

pub fn is_join(step: &Plan) -> bool {
    step.is::<HashJoinExec>()
        || step.is::<SortMergeJoinExec>()
        || step.is::<NestedLoopJoinExec>()
        || step.is::<CrossJoinExec>()
        || step.is::<PiecewiseMergeJoinExec>()
        || step.is::<SymmetricHashJoinExec>()
}

impl PhysicalOptimizerRule for Rule {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(self.rewrite).data()
    }

    fn name(&self) -> &str {
        self.name
    }

    fn schema_check(&self) -> bool {
        true
    }
}
