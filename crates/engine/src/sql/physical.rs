//! DataFusion's physical optimiser rules, and a few of our own around them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, config::ConfigOptions};
use datafusion::physical_optimizer::{PhysicalOptimizerRule, optimizer::PhysicalOptimizer};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

pub(super) fn rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    // It finds columns by name, so above a join of two that share one it can test the wrong column. The logical plan has
    // had its filters pushed down already, and our scans take none at this stage.
    rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    rules.insert(0, Arc::new(super::constants::ForgetConstants));
    rules.insert(rules.len() - 1, Arc::new(RestoreSorts));
    rules.insert(rules.len() - 1, Arc::new(YieldAfterJoins));
    rules.push(Arc::new(super::distinct_memory::ReleaseDistinctSets));
    rules.push(Arc::new(super::few_groups::GroupFewValues));
    rules
}

/// A sort by a constant column is dropped, and moving a projection can then forget that the column is constant.
#[derive(Debug)]
struct RestoreSorts;

fn restore_sorts(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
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

impl PhysicalOptimizerRule for RestoreSorts {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(restore_sorts).data()
    }

    fn name(&self) -> &str {
        "RestoreSorts"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// DataFusion yields only where it reads. A join can give billions of rows between two reads, and could not be stopped.
#[derive(Debug)]
struct YieldAfterJoins;

impl PhysicalOptimizerRule for YieldAfterJoins {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let wrap = |plan: Arc<dyn ExecutionPlan>| match plan.name().ends_with("JoinExec") {
            true => Ok(Transformed::yes(Arc::new(CooperativeExec::new(plan)) as _)),
            false => Ok(Transformed::no(plan)),
        };
        plan.transform_up(wrap).data()
    }

    fn name(&self) -> &str {
        "YieldAfterJoins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
