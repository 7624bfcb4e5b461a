//! The last rule for a physical plan. It walks down once, with the keys that the joins above will look for.

mod column_test;
mod conditions;
mod decimals;
mod descent;
mod groups;
mod join_keys;
mod lead;
mod rows;
mod sieve;
mod stand_in;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::aggregates::AggregateOutputMode::Final;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs};

use self::join_keys::KeyTest;
pub use self::lead::{FollowLead, Lead, LeadSlot};
use crate::joins::EstimatedExec;

type Plan = Arc<dyn ExecutionPlan>;

/// No later rule may rely on what kind a step is, apart from those that hold rows.
#[derive(Debug)]
pub struct QuickerSteps {
    /// A plan whose scans all have fewer rows stays as it is.
    pub large_rows: usize,
    pub follow_lead: FollowLead,
}

impl PhysicalOptimizerRule for QuickerSteps {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        if !plan.exists(|step| Ok(self.is_large_scan(step) || step.is::<EstimatedExec>()))? {
            return Ok(plan);
        }
        // A recursion runs its joins again for each level, with other keys.
        let shares_keys = !plan.exists(|step| Ok(step.is::<RecursiveQueryExec>()))?;
        Walk { rule: self, shares_keys }.visit(plan, Vec::new())
    }

    fn name(&self) -> &str {
        "QuickerSteps"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

impl QuickerSteps {
    fn is_large_scan(&self, step: &Plan) -> bool {
        let step = step.downcast_ref::<CooperativeExec>().map_or(step, CooperativeExec::input);
        let rows = || step.statistics_from_inputs(&[], &StatisticsArgs::new()).ok()?.num_rows.get_value().copied();
        step.children().is_empty() && rows().is_some_and(|rows| rows >= self.large_rows)
    }

    /// `scan` may be wrapped in a step that yields.
    fn following(&self, scan: Plan, lead: &LeadSlot) -> Result<Plan> {
        let follow = |step: Plan| match (self.follow_lead)(step.as_ref(), lead.clone()) {
            Some(following) => Ok(Transformed::yes(following)),
            None => Ok(Transformed::no(step)),
        };
        Ok(scan.transform_up(follow)?.data)
    }
}

struct Walk<'a> {
    rule: &'a QuickerSteps,
    shares_keys: bool,
}

impl Walk<'_> {
    /// The rows of `step` that fail one of `tests` are of no use to the steps above, and may be left out.
    #[recursive::recursive]
    fn visit(&self, step: Plan, tests: Vec<KeyTest>) -> Result<Plan> {
        if let Some(estimated) = step.downcast_ref::<EstimatedExec>() {
            return self.visit(estimated.input.clone(), tests);
        }
        let lead = LeadSlot::default();
        if self.rule.is_large_scan(&step) && !tests.is_empty() {
            return Ok(sieve::over(self.rule.following(step, &lead)?, tests, lead));
        }
        let gives_groups = step.downcast_ref::<AggregateExec>().is_some_and(|it| it.mode().output_mode() == Final);
        let mut of_groups = if gives_groups { tests.clone() } else { Vec::new() };
        let mut passed = descent::pass_down(&step, tests);
        if let Some(filter) = step.downcast_ref::<FilterExec>().filter(|filter| filter.fetch().is_none()) {
            let tests = passed.swap_remove(0);
            return Ok(match self.rule.is_large_scan(filter.input()) {
                true => sieve::in_place_of(filter, self.rule.following(filter.input().clone(), &lead)?, tests, lead),
                false => sieve::in_place_of(filter, self.visit(filter.input().clone(), tests)?, Vec::new(), lead),
            });
        }
        let join = step.downcast_ref::<HashJoinExec>().filter(|_| self.shares_keys);
        let keys = join.map(join_keys::of_join).unwrap_or_default();
        for key in &keys {
            passed[1].push(key.test.clone());
        }
        let inputs = step.children().into_iter().zip(passed).map(|(input, tests)| self.visit(input.clone(), tests));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        for key in keys.into_iter().filter(|key| key.test.is_placed()) {
            inputs[0] = key.collect_from(inputs[0].clone());
        }
        let step = quicker(replace_children_if_necessary(step, inputs)?)?;
        of_groups.retain(KeyTest::is_placed);
        Ok(if of_groups.is_empty() { step } else { sieve::over_groups(step, of_groups) })
    }
}

fn quicker(step: Plan) -> Result<Plan> {
    if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
        return Ok(decimals::in_projection(projection)?.unwrap_or(step));
    }
    let Some(aggregate) = step.downcast_ref::<AggregateExec>() else { return Ok(step) };
    Ok(groups::in_place_of(decimals::in_aggregate(aggregate)?))
}
