//! Steps that we add to physical plans, to stop a statement sooner.

mod stop_joins;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use evenkeel_corrections::{PhysicalRule, physical_rule};

type Plan = Arc<dyn ExecutionPlan>;

/// A plan for a cluster goes without the steps that only this process can run.
pub fn physical_rules(is_for_cluster: bool) -> Vec<PhysicalRule> {
    let yielding = physical_rule("YieldAfterJoins", stop_joins::yield_after);
    let mut rules = evenkeel_corrections::physical_rules(is_for_cluster, vec![yielding]);
    if !is_for_cluster {
        rules.push(physical_rule("CheckInJoinFilters", stop_joins::check_in_filter));
    }
    rules
}
