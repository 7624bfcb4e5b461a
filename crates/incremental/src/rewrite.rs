//! From a query as the SQL planner made it to one that DataFusion can run, or that can be lowered.

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::optimizer::{self, Optimizer, OptimizerRule};
use evenkeel_corrections::{correct_and_settle, for_each_expr, optimiser_rules};

use crate::event::{Gates, open_gates};
use crate::functions::{is_clock, mark_clock_tests, mark_percentiles};
use crate::plan::{Mode, PrepareError};

/// The query with our corrections to DataFusion, and without the gates of event-time functions. It must be neither
/// analysed nor optimised yet.
pub fn correct(query: &LogicalPlan) -> Result<LogicalPlan> {
    open_gates(evenkeel_corrections::correct(query)?, Gates::None)
}

/// As [`correct`], and where SQL leaves a choice among tied rows, makes the one that an incremental plan makes.
/// Run from scratch, the result is what a view must hold.
pub fn refine(query: &LogicalPlan) -> Result<LogicalPlan> {
    open_gates(correct_and_settle(query)?, Gates::None)
}

pub(crate) fn optimise(query: &LogicalPlan, session: &SessionState, mode: Mode) -> Result<LogicalPlan, PrepareError> {
    let is_view = mode == Mode::View;
    check_steady(query, is_view)?;
    let marked = if is_view { &mark_percentiles(query)? } else { query };
    let refined = open_gates(correct_and_settle(marked)?, if is_view { Gates::Passed } else { Gates::All })?;
    let analysed = session.analyzer().execute_and_check(refined, session.config_options(), |_, _| ())?;
    let analysed = mark_clock_tests(analysed, session)?;
    check_steady(&analysed, false)?;
    Ok(reshape(analysed, session)?)
}

/// As [`refine`], in few kinds of steps, each with only the columns that it needs.
pub(crate) fn simplify(query: &LogicalPlan, session: &SessionState) -> Result<LogicalPlan> {
    reshape(session.analyzer().execute_and_check(refine(query)?, session.config_options(), |_, _| ())?, session)
}

fn reshape(analysed: LogicalPlan, session: &SessionState) -> Result<LogicalPlan> {
    let mut optimiser = Optimizer::with_rules(optimiser_rules());
    optimiser.rules.retain(|rule| shapes_for_lowering(rule.as_ref()));
    optimiser.optimize(analysed, session, |_, _| ())
}

/// Whether it is among the rules that give the shapes `lower` wants. Left out are those that copy limits, split
/// aggregates or hide keys behind shared subexpressions, and those for subqueries, of which none remain.
fn shapes_for_lowering(rule: &dyn OptimizerRule) -> bool {
    let wanted: [&dyn OptimizerRule; 12] = [
        &optimizer::optimize_unions::OptimizeUnions::new(),
        &optimizer::simplify_expressions::SimplifyExpressions::new(),
        &optimizer::replace_distinct_aggregate::ReplaceDistinctWithAggregate::new(),
        &optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate::new(),
        &optimizer::eliminate_duplicated_expr::EliminateDuplicatedExpr::new(),
        &optimizer::eliminate_filter::EliminateFilter::new(),
        &optimizer::eliminate_cross_join::EliminateCrossJoin::new(),
        &optimizer::eliminate_limit::EliminateLimit::new(),
        &optimizer::propagate_empty_relation::PropagateEmptyRelation::new(),
        &optimizer::eliminate_outer_join::EliminateOuterJoin::new(),
        &optimizer::push_down_filter::PushDownFilter::new(),
        &optimizer::optimize_projections::OptimizeProjections::new(),
    ];
    wanted.iter().any(|wanted| wanted.name() == rule.name())
}

/// Refuses a query whose result changes by itself, which no longer shows once constants are folded.
fn check_steady(query: &LogicalPlan, allows_clock: bool) -> Result<(), PrepareError> {
    let mut reason = None;
    for_each_expr(query, |expr| {
        let Expr::ScalarFunction(call) = expr else { return };
        match call.func.signature().volatility {
            Volatility::Immutable => {}
            Volatility::Stable if allows_clock && is_clock(call) => {}
            Volatility::Stable => reason = Some(format!("{}() changes with time while the tables do not", call.name())),
            Volatility::Volatile => reason = Some(format!("{}() gives a different value each time", call.name())),
        }
    });
    reason.map_or(Ok(()), |reason| Err(PrepareError::NotIncremental(reason)))
}
