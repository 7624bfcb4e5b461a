//! DataFusion's physical optimiser rules, one of them guarded.

use std::sync::Arc;

use datafusion::common::{Result, config::ConfigOptions};
use datafusion::physical_optimizer::{
    PhysicalOptimizerRule, optimizer::PhysicalOptimizer, sanity_checker::SanityCheckPlan,
};
use datafusion::physical_plan::ExecutionPlan;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

pub(super) fn rules() -> Vec<Rule> {
    let mut rules = PhysicalOptimizer::new().rules;
    if let Some(last) = rules.iter_mut().rfind(|rule| rule.name() == "ProjectionPushdown") {
        *last = Arc::new(KeepsOrder(last.clone()));
    }
    rules
}

/// Moving a projection into a join can forget that a column is constant, after a sort by it was dropped for that reason.
#[derive(Debug)]
struct KeepsOrder(Rule);

impl PhysicalOptimizerRule for KeepsOrder {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let moved = self.0.optimize(plan.clone(), config)?;
        Ok(SanityCheckPlan::new().optimize(moved, config).unwrap_or(plan))
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
