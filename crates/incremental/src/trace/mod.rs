//! Which change to an input moved which rows of a query's result.
//!
//! The changes are put in one order, and each has a *stamp* that sorts by it. A relation is *traced* by giving all the
//! rows that it ever has, each with the stamp at which it comes (weight 1) or goes (weight -1). The rows of the start
//! have the empty stamp. So the relation after change t is the sum of its rows with a stamp up to t.
//!
//! ```text
//! orders                          SELECT sum(amount) FROM orders
//! amount  stamp  weight           sum  stamp  weight
//!     30             +1            30             +1
//!     30      a      -1            30      a      -1
//!     31      a      +1            31      a      +1
//!    400      b      +1            31      b      -1
//!                                 431      b      +1
//! ```
//!
//! Some steps, such as `max` or a window, would have to be run again for each change. They are run only at the start
//! and at the end, and each of their groups takes its whole difference at a stamp of its own: a *bundle*. The changes
//! that reached the group are its *members*. A bundle sorts after every change, and can be a member of another.
//!
//! The result is one plan for DataFusion, which costs a few runs of the query. Nothing is stored for it.

mod aggregate;
mod join;
mod roles;
mod rows;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Projection, TableScan, TableSource, Unnest, Window, lit,
};

pub use self::roles::{Role, roles};
use self::rows::{Traced, columns_of, start};
use crate::functions::sort_key;
use crate::rewrite;

/// A table over the stretch of its past that is traced.
pub struct TableSpan {
    pub before: Arc<dyn TableSource>,
    pub after: Arc<dyn TableSource>,
    /// The table's columns, then a binary stamp that starts with a zero byte, then a 64-bit weight.
    pub changes: Arc<dyn TableSource>,
}

/// Recognises the scans of tables that change. Any other scan is taken to be constant.
pub type Spans<'a> = &'a dyn Fn(&TableScan) -> Result<Option<TableSpan>>;

pub struct Trace {
    /// The query's columns, a stamp and a weight that is not 0: the rows that came or went after the start.
    pub moves: LogicalPlan,
    /// Plans of (bundle, member). A bundle's members come after all that it is a member of.
    pub members: Vec<LogicalPlan>,
}

/// Whether the stamp is a bundle's, and not a change's.
pub fn is_bundle(stamp: &[u8]) -> bool {
    stamp.first().is_some_and(|first| *first != 0)
}

/// Traces a query, given as the SQL planner made it.
pub fn trace(query: &LogicalPlan, session: &SessionState, spans: Spans) -> Result<Trace> {
    let tracer = Tracer::new(spans);
    let rows = tracer.node(&rewrite::simplify(query, session)?)?;
    tracer.finish(&rows)
}

/// As [`trace`], with all changes in one bundle. The query then runs only on data that was committed.
pub fn trace_as_one(query: &LogicalPlan, session: &SessionState, spans: Spans) -> Result<Trace> {
    let tracer = Tracer::new(spans);
    let rows = tracer.whole(&rewrite::simplify(query, session)?)?;
    tracer.finish(&rows)
}

/// The rows that differ between two results, in the form of [`Trace::moves`].
pub fn difference(before: &LogicalPlan, after: &LogicalPlan) -> Result<LogicalPlan> {
    let tracer = Tracer::new(&|_| Ok(None));
    let gone = tracer.stamped(rewrite::refine(before)?, start(), -1)?;
    let come = tracer.stamped(rewrite::refine(after)?, start(), 1)?;
    tracer.net(&tracer.union(vec![gone, come])?)
}

struct Tracer<'a> {
    spans: Spans<'a>,
    /// How many names and bundles have been given out.
    serial: Cell<u64>,
    /// Inputs first.
    members: RefCell<Vec<LogicalPlan>>,
}

type End = fn(TableSpan) -> Arc<dyn TableSource>;

impl<'a> Tracer<'a> {
    fn new(spans: Spans<'a>) -> Self {
        Self { spans, serial: Cell::new(0), members: RefCell::default() }
    }

    fn finish(&self, rows: &Traced) -> Result<Trace> {
        let members = self.members.take().into_iter().rev().collect();
        Ok(Trace { moves: self.net(&rows.after_start()?)?, members })
    }

    fn node(&self, plan: &LogicalPlan) -> Result<Traced> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => self.stamped(plan.clone(), start(), 1),
            LogicalPlan::SubqueryAlias(alias) => self.node(&alias.input),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => self.node(&sort.input),
            LogicalPlan::Filter(filter) => {
                let input = self.node(&filter.input)?;
                input.filter(input.bind(&filter.predicate, filter.input.schema())?)
            }
            LogicalPlan::Projection(projection) => {
                let input = self.node(&projection.input)?;
                self.project(&input, input.bind_all(&projection.expr, projection.input.schema())?)
            }
            LogicalPlan::Union(union) => {
                let branch = |input: &Arc<LogicalPlan>| self.conform(&self.node(input)?, plan.schema());
                self.union(union.inputs.iter().map(branch).collect::<Result<_>>()?)
            }
            LogicalPlan::Unnest(unnest) => self.unnest(unnest),
            LogicalPlan::Join(join) if join::is_traceable(join) => self.join(join),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window, plan),
            LogicalPlan::Limit(_) | LogicalPlan::Sort(_) => self.bundled(plan, &[], &self.node(plan.inputs()[0])?, &[]),
            _ => self.whole(plan),
        }
    }

    fn scan(&self, scan: &TableScan) -> Result<Traced> {
        let first = self.stamped(self.at(&LogicalPlan::TableScan(scan.clone()), |span| span.before)?, start(), 1)?;
        self.union([first].into_iter().chain(self.changes(scan)?).collect())
    }

    fn changes(&self, scan: &TableScan) -> Result<Option<Traced>> {
        let Some(span) = (self.spans)(scan)? else { return Ok(None) };
        let width = scan.source.schema().fields().len();
        let mut shown = scan.projection.clone().unwrap_or_else(|| (0..width).collect());
        shown.extend([width, width + 1]);
        Traced::of(LogicalPlanBuilder::scan(self.fresh(), span.changes, Some(shown))?.build()?).map(Some)
    }

    /// The plan, untraced, over the tables as they are at one end.
    fn at(&self, plan: &LogicalPlan, end: End) -> Result<LogicalPlan> {
        let replace = |step: LogicalPlan| {
            let LogicalPlan::TableScan(scan) = &step else { return Ok(Transformed::no(step)) };
            let Some(span) = (self.spans)(scan)? else { return Ok(Transformed::no(step)) };
            // DataFusion takes two scans of one name to be the same.
            let rows = LogicalPlanBuilder::scan(self.fresh(), end(span), scan.projection.clone())?;
            Ok(Transformed::yes(rows.alias(scan.table_name.clone())?.build()?))
        };
        plan.clone().transform_up(replace).data()
    }

    fn unnest(&self, unnest: &Unnest) -> Result<Traced> {
        let input = self.node(&unnest.input)?;
        let names = unnest.input.schema().columns().into_iter();
        let named =
            input.columns.iter().zip(names).map(|(it, name)| it.clone().alias_qualified(name.relation, name.name));
        let exprs = named.chain([input.stamp.clone(), input.weight.clone()]).collect();
        let input = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input.plan.clone()))?);
        let opened = Traced::of(unnest_with_options(input, unnest.exec_columns.clone(), unnest.options.clone())?)?;
        self.project(&opened, opened.columns.clone())
    }

    fn window(&self, window: &Window, plan: &LogicalPlan) -> Result<Traced> {
        let partition = |call: &Expr| match call.clone().unalias() {
            Expr::WindowFunction(call) => call.params.partition_by,
            _ => Vec::new(),
        };
        let mut keys = window.window_expr.first().map(partition).unwrap_or_default();
        keys.retain(|key| window.window_expr.iter().all(|call| partition(call).contains(key)));
        let input = self.node(&window.input)?;
        self.bundled(plan, &keys, &input, &input.bind_all(&keys, window.input.schema())?)
    }

    /// A step with a bundle for each value of `keys`. `input_keys` are the same for the rows of its input.
    fn bundled(&self, plan: &LogicalPlan, keys: &[Expr], input: &Traced, input_keys: &[Expr]) -> Result<Traced> {
        let number = self.next_serial();
        self.add_members(number, input, input_keys)?;
        self.leap(plan, bundle(number, keys))
    }

    /// A step of which nothing is known but the tables beneath it.
    fn whole(&self, plan: &LogicalPlan) -> Result<Traced> {
        let number = self.next_serial();
        plan.apply(|step| {
            if let LogicalPlan::TableScan(scan) = step
                && let Some(changes) = self.changes(scan)?
            {
                self.add_members(number, &changes, &[])?;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        self.leap(plan, bundle(number, &[]))
    }

    /// The plan's rows at the start, which all give way to those at the end at `stamp`.
    fn leap(&self, plan: &LogicalPlan, stamp: Expr) -> Result<Traced> {
        let before = self.at(plan, |span| span.before)?;
        let first = self.come_and_go(before.clone(), columns_of(&before), start(), stamp.clone())?;
        self.union(vec![first, self.stamped(self.at(plan, |span| span.after)?, stamp, 1)?])
    }

    fn add_members(&self, number: u64, input: &Traced, keys: &[Expr]) -> Result<()> {
        let columns = [vec![bundle(number, keys)], input.columns.clone()].concat();
        let moved = Traced::of(self.net(&self.project(&input.after_start()?, columns)?)?)?;
        let pairs = self.grouped(moved.plan.clone(), vec![moved.columns[0].clone(), moved.stamp], Vec::new())?;
        self.members.borrow_mut().push(pairs);
        Ok(())
    }
}

/// A sort key starts with 1 unless its first value is NULL.
fn bundle(number: u64, keys: &[Expr]) -> Expr {
    let parts = [lit(number)].into_iter().chain(keys.iter().cloned());
    sort_key(&parts.map(|part| part.sort(true, false)).collect::<Vec<_>>())
}
