//! DataFusion's physical optimiser rules, and a few of our own around them.

mod distinct_memory;
mod few_groups;
mod forget;
mod stop_joins;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, config::ConfigOptions};
use datafusion::physical_optimizer::{PhysicalOptimizerRule, optimizer::PhysicalOptimizer};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

pub(crate) use self::forget::{ForgetExec, knows_equalities};
use self::forget::{forget_constants, forget_equalities};

type Plan = Arc<dyn ExecutionPlan>;

/// Rewrites each step of a plan, inputs first.
#[derive(Debug)]
struct Rule {
    name: &'static str,
    rewrite: fn(Plan) -> Result<Transformed<Plan>>,
}

/// A plan for a cluster goes without the steps that only this process can run.
pub(crate) fn rules(is_for_cluster: bool) -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    let own = |name, rewrite| Arc::new(Rule { name, rewrite });
    // It finds columns by name, so above a join of two that share one it can test the wrong column. The logical plan has
    // had its filters pushed down already, and our scans take none at this stage.
    rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    rules.insert(0, own("Forget", if is_for_cluster { forget_equalities } else { forget_constants }));
    rules.insert(rules.len() - 1, own("RestoreSorts", restore_sorts));
    rules.insert(rules.len() - 1, own("YieldAfterJoins", stop_joins::yield_after));
    if !is_for_cluster {
        rules.push(own("CheckInJoinFilters", stop_joins::check_in_filter));
        rules.push(own("ReleaseDistinctSets", distinct_memory::release));
        rules.push(own("GroupFewValues", few_groups::group_few_values));
    }
    rules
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

/// A sort by a constant column is dropped, and moving a projection can then forget that the column is constant.
fn restore_sorts(plan: Plan) -> Result<Transformed<Plan>> {
    let (mut inputs, mut lacks_one): (Vec<_>, _) = (plan.children().into_iter().cloned().collect(), false);
    for (input, required) in inputs.iter_mut().zip(plan.required_input_ordering()) {
        let Some(order) = required.map(|required| required.into_single()) else { continue };
        if !input.equivalence_properties().ordering_satisfy_requirement(order.clone())? {
            *input = Arc::new(SortExec::new(order.into(), input.clone()).with_preserve_partitioning(true));
            lacks_one = true;
        }
    }
    Ok(if lacks_one { Transformed::yes(replace_children_if_necessary(plan, inputs)?) } else { Transformed::no(plan) })
}
