//! From DataFusion's optimised plan to the graph. Many operators of SQL become few here.

mod aggregate;
mod band;
mod calls;
mod clock;
mod join;
mod quantile;
mod reach;
mod recursive;
mod split;
mod tower;
mod window;

use std::collections::BTreeSet;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, UnnestOptions, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{self as logical, Expr, FetchType, LogicalPlan, SkipType, SortExpr, TableScan, cast};

use crate::data::Input;
use crate::event::{self, Clock, GateKind};
use crate::functions::sort_key;
use crate::graph::{Closing, Gate, Graph, Keep, NodeId, Op, Scan, TopN, Unnest};
use crate::plan::{AggregateId, Mode, Options};
use crate::scalar::{as_column, column, columns, schema_of, types_of};

pub use aggregate::{GroupingKey, grouping_keys};
pub use band::{Comparison, comparisons};
pub use calls::{Upkeep, count_of_values, rereads, upkeep};
pub use reach::{Extent, Fold, Reach, reach};

pub fn lower(
    plan: &LogicalPlan,
    input: &dyn Fn(&TableScan) -> Option<Input>,
    options: &Options,
) -> Result<(Graph, NodeId)> {
    let mut lowering = Lowering {
        graph: Graph::default(),
        input,
        split: &options.split,
        is_pipeline: options.mode != Mode::View,
        aggregates: Vec::new(),
        recursions: Vec::new(),
        working: Vec::new(),
    };
    let root = lowering.node(plan)?;
    Ok((lowering.graph, root))
}

struct Lowering<'a> {
    graph: Graph,
    input: &'a dyn Fn(&TableScan) -> Option<Input>,
    split: &'a BTreeSet<AggregateId>,
    is_pipeline: bool,
    /// The aggregates met so far, once for each grouping set. The position of one is its id.
    aggregates: Vec<(logical::Aggregate, usize)>,
    recursions: Vec<logical::RecursiveQuery>,
    /// The name and the last round of each recursion whose step is being lowered.
    working: Vec<(String, NodeId)>,
}

/// The expression with its columns named by position, and without aliases.
fn bind(expr: &Expr, schema: &DFSchema) -> Result<Expr> {
    if clock::reads_clock(expr) {
        return not_impl_err!("it compares with now() in a window, an ORDER BY or the condition of an outer join");
    }
    bind_with_clock(expr, schema)
}

fn bind_with_clock(expr: &Expr, schema: &DFSchema) -> Result<Expr> {
    let rename = |expr| match expr {
        Expr::Column(named) => Ok(Transformed::yes(column(schema.index_of_column(&named)?))),
        Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
        Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_) | Expr::SetComparison(_) => {
            not_impl_err!("it has a subquery that cannot be turned into a join")
        }
        other => Ok(Transformed::no(other)),
    };
    expr.clone().transform_up(rename).data()
}

fn bind_all<'a>(exprs: impl IntoIterator<Item = &'a Expr>, schema: &DFSchema) -> Result<Vec<Expr>> {
    exprs.into_iter().map(|expr| bind(expr, schema)).collect()
}

/// The position of an item, which is added if it is new.
fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl Lowering<'_> {
    /// A node with the plan's columns, in its order and of its types.
    fn node(&mut self, plan: &LogicalPlan) -> Result<NodeId> {
        let node = match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan)?,
            LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => {
                self.graph.add(Op::Constant(plan.clone().into()))?
            }
            LogicalPlan::SubqueryAlias(logical::SubqueryAlias { input, .. })
            | LogicalPlan::Repartition(logical::Repartition { input, .. })
            | LogicalPlan::Sort(logical::Sort { input, fetch: None, .. }) => self.node(input)?,
            LogicalPlan::Sort(_) => self.limit(plan, 0, None)?,
            LogicalPlan::Limit(limit) => match (limit.get_skip_type()?, limit.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(fetch)) => self.limit(&limit.input, skip, fetch)?,
                _ => return not_impl_err!("its LIMIT or OFFSET is not a constant"),
            },
            LogicalPlan::Filter(filter) => {
                let input = self.node(&filter.input)?;
                self.filter(input, bind_with_clock(&filter.predicate, filter.input.schema())?)?
            }
            LogicalPlan::Projection(projection) => {
                let input = self.node(&projection.input)?;
                let (input, exprs) = self.bind_over(input, &projection.expr, projection.input.schema())?;
                self.graph.project(input, exprs)?
            }
            LogicalPlan::Union(union) => {
                let branch = |input: &_| self.node(input).and_then(|node| self.conform(node, plan.schema()));
                let inputs = union.inputs.iter().map(AsRef::as_ref).map(branch).collect::<Result<_>>()?;
                self.graph.add(Op::Union(inputs))?
            }
            LogicalPlan::Unnest(unnest) => self.unnest(unnest)?,
            LogicalPlan::Join(join) => self.join(join)?,
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            LogicalPlan::Window(window) => self.window(window)?,
            LogicalPlan::RecursiveQuery(query) => self.recursive(query, plan)?,
            other => match event::Gate::of(other) {
                Some(gate) => self.gate(gate)?,
                None => return not_impl_err!("it has a step with no incremental rule: {}", other.display()),
            },
        };
        self.conform(node, plan.schema())
    }

    /// Binds expressions that may compare with the clock. They are then over the node that it returns.
    fn bind_over(&mut self, input: NodeId, exprs: &[Expr], schema: &DFSchema) -> Result<(NodeId, Vec<Expr>)> {
        let mut exprs = exprs.iter().map(|expr| bind_with_clock(expr, schema)).collect::<Result<Vec<_>>>()?;
        Ok((clock::with_outcomes(&mut self.graph, input, &mut exprs)?, exprs))
    }

    /// The terms that compare with the clock come last, so that only the rows which pass the others are kept for them.
    fn filter(&mut self, mut input: NodeId, predicate: Expr) -> Result<NodeId> {
        if !clock::reads_clock(&predicate) {
            let input = window::within_ranks(&mut self.graph, input, &predicate)?;
            return self.graph.add(Op::Filter(input, predicate));
        }
        let width = self.graph[input].width();
        let (mut timed, steady): (Vec<_>, Vec<_>) =
            split_conjunction_owned(predicate).into_iter().partition(clock::reads_clock);
        if let Some(steady) = conjunction(steady) {
            input = self.filter(input, steady)?;
        }
        input = clock::with_outcomes(&mut self.graph, input, &mut timed)?;
        if let Some(timed) = conjunction(timed) {
            input = self.graph.add(Op::Filter(input, timed))?;
        }
        self.graph.project(input, columns(0..width))
    }

    fn conform(&mut self, node: NodeId, schema: &DFSchema) -> Result<NodeId> {
        let types = types_of(&self.graph[node].schema).zip(types_of(schema.as_arrow())).enumerate();
        let exprs = types.map(|(at, (is, wanted))| if is == wanted { column(at) } else { cast(column(at), wanted) });
        let exprs = exprs.collect();
        self.graph.project(node, exprs)
    }

    fn scan(&mut self, scan: &TableScan) -> Result<NodeId> {
        let Some(input) = (self.input)(scan) else {
            if let Some(rows) = self.last_round(scan)? {
                return Ok(rows);
            }
            return self.graph.add(Op::Constant(LogicalPlan::TableScan(scan.clone()).into()));
        };
        let table_schema = scan.source.schema();
        self.graph.add(Op::Scan(Scan {
            input: input.id,
            table: scan.table_name.to_string(),
            columns: scan.projection.clone().unwrap_or_else(|| (0..table_schema.fields().len()).collect()),
            table_schema,
            primary_key: input.primary_key,
            rows: input.rows,
            facts: input.facts,
        }))
    }

    fn gate(&mut self, gate: &event::Gate) -> Result<NodeId> {
        let input = self.node(&gate.input)?;
        let mut columns: Vec<_> = bind_all(&gate.columns, gate.input.schema())?.iter().filter_map(as_column).collect();
        let GateKind::Passed { watermarks, .. } = &gate.kind else {
            let (function, kind) = (gate.function, gate.kind.clone());
            return self.graph.add(Op::Gate(Gate { input, function, kind, columns, clock: None }));
        };
        let (due, clock) = (columns.remove(0), Clock::After(Clock::Watermark(watermarks.clone()).into()));
        let keep = Keep { input, keys: vec![column(due)], order: columns, recalls: None };
        self.graph.add_closing(Op::Keep(keep), Some(Closing { column: due, clock, emits: true, is_final: false }))
    }

    fn unnest(&mut self, unnest: &logical::Unnest) -> Result<NodeId> {
        let lists: Vec<_> = unnest.list_type_columns.iter().map(|(at, list)| (*at, list.depth)).collect();
        let structs = unnest.struct_type_columns.clone();
        let untouched = |at: &usize| !structs.contains(at) && lists.iter().all(|(list, _)| list != at);
        let repeats = unnest.dependency_indices.iter().map(|at| Some(*at).filter(untouched)).collect();
        let options = UnnestOptions { recursions: Vec::new(), ..unnest.options.clone() };
        let (input, schema) = (self.node(&unnest.input)?, schema_of(types_of(unnest.schema.as_arrow())));
        self.graph.add(Op::Unnest(Unnest { input, lists, structs, options, repeats, schema }))
    }

    /// Takes the order from a sort that only projections hide.
    fn limit(&mut self, plan: &LogicalPlan, skip: usize, fetch: Option<usize>) -> Result<NodeId> {
        match plan {
            LogicalPlan::SubqueryAlias(alias) => self.limit(&alias.input, skip, fetch),
            LogicalPlan::Projection(projection) => {
                let input = self.limit(&projection.input, skip, fetch)?;
                let (input, exprs) = self.bind_over(input, &projection.expr, projection.input.schema())?;
                self.graph.project(input, exprs)
            }
            LogicalPlan::Sort(sort) => {
                let sorted = sort.fetch.map(|rows| rows.saturating_sub(skip));
                self.top_n(&sort.input, &sort.expr, skip, fetch.into_iter().chain(sorted).min())
            }
            _ => self.top_n(plan, &[], skip, fetch),
        }
    }

    fn top_n(&mut self, plan: &LogicalPlan, order: &[SortExpr], skip: usize, fetch: Option<usize>) -> Result<NodeId> {
        let rows = self.node(plan)?;
        let width = self.graph[rows].width();
        let bound = order.iter().map(|sort| Ok(sort.with_expr(bind(&sort.expr, plan.schema())?)));
        let mut order = bound.collect::<Result<Vec<_>>>()?;
        // The rule needs rows with equal keys to be equal, whatever the optimiser has made of the order.
        let unsorted = columns(0..width).into_iter().filter(|column| order.iter().all(|sort| sort.expr != *column));
        let unsorted: Vec<_> = unsorted.map(|column| column.sort(true, false)).collect();
        order.extend(unsorted);
        let input = self.graph.project(rows, [vec![sort_key(&order)], columns(0..width)].concat())?;
        let top = self.graph.add(Op::TopN(TopN { input, skip, fetch }))?;
        self.graph.project(top, columns(1..=width))
    }
}
