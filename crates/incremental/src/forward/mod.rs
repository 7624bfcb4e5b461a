//! Turns a view's graph into a pipeline's, which only moves forward.
//!
//! A pipeline cannot read its inputs again, so whatever a rule would look up there is kept (`Keep`). In return it may
//! forget: this pass follows each watermark up through the graph, and where a state is keyed by a column in which no
//! lower value can still come, it marks the state as *closing*. Closed rows leave the state. Under
//! `EMIT ON WINDOW CLOSE` they are the node's only output.

mod interval;

use std::collections::{BTreeMap, BTreeSet};

use datafusion::common::{internal_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;

use crate::event::{self, Clock, GateKind, WatermarkId};
use crate::graph::{Closing, Gate, Graph, Join, JoinKind, Keep, NodeId, Op, Timed, Window};
use crate::lower::rereads;
use crate::scalar::{as_column, columns};

/// What is known of a column's future values.
#[derive(Clone, Debug)]
struct Time {
    clock: Clock,
    /// Whether late rows have been turned away, so that the clock is a promise.
    is_strict: bool,
    sources: BTreeSet<WatermarkId>,
}

type Times = Vec<Option<Time>>;

/// The watermarks that a pipeline takes, and those that it gives.
#[derive(Debug, Default)]
pub struct Watermarks {
    /// The pipeline's own is the lowest of these.
    pub sources: BTreeSet<WatermarkId>,
    /// For some columns of the output, how their watermarks follow from the pipeline's.
    pub output: Vec<(usize, Clock)>,
}

pub fn forward(old: &Graph, root: NodeId, on_close: bool, ends_intervals: bool) -> Result<(Graph, NodeId, Watermarks)> {
    let (graph, times, moved, sources) = Default::default();
    let mut pass = Pass { graph, times, moved, sources, on_close, ends_intervals };
    for id in old.below(root) {
        let new = pass.node(old[id].op.clone(), old[id].closing.clone())?;
        pass.moved.insert(id, new);
    }
    let root = pass.moved[&root];
    if !pass.graph[root].changes {
        return plan_err!("a pipeline must read the rows or the changes of some table; @current() is only a lookup");
    }
    if on_close && (pass.sources.is_empty() || !pass.graph[root].appends) {
        return plan_err!(
            "EMIT ON WINDOW CLOSE needs every result to belong to a window that closes: declare a WATERMARK for the \
             time that TUMBLE, HOP or SESSION is given, and GROUP BY window_start or window_end"
        );
    }
    let mut output = Vec::new();
    for (at, time) in pass.times[&root].iter().enumerate() {
        if let Some(time) = time.as_ref().filter(|time| time.clock != Clock::Always) {
            pass.sources.extend(&time.sources);
            output.push((at, time.clock.clone()));
        }
    }
    Ok((pass.graph, root, Watermarks { sources: pass.sources, output }))
}

struct Pass {
    graph: Graph,
    times: BTreeMap<NodeId, Times>,
    moved: BTreeMap<NodeId, NodeId>,
    sources: BTreeSet<WatermarkId>,
    on_close: bool,
    ends_intervals: bool,
}

/// The time of a column whose rows come from either of two.
fn either(a: &Option<Time>, b: &Option<Time>) -> Option<Time> {
    let (a, b) = a.as_ref().zip(b.as_ref()).filter(|(a, b)| a.clock == b.clock)?;
    Some(Time { clock: a.clock.clone(), is_strict: a.is_strict && b.is_strict, sources: &a.sources | &b.sources })
}

/// When rows wait for `column`, only it and the other edge of its window still keep their promise.
fn waiting_for(mut times: Times, column: usize) -> Times {
    let clock = times[column].as_ref().map(|time| time.clock.clone());
    for (at, time) in times.iter_mut().enumerate() {
        time.take_if(|time| at != column && !clock.as_ref().is_some_and(|clock| clock.ticks_with(&time.clock)));
    }
    times
}

/// The best of `among` to close a state by.
fn closing(times: &Times, among: impl IntoIterator<Item = usize>, emits: bool) -> Option<Closing> {
    let strict = among.into_iter().filter_map(|at| Some((at, times[at].as_ref().filter(|time| time.is_strict)?)));
    let (column, time) = strict.min_by_key(|(_, time)| time.clock == Clock::Always)?;
    Some(Closing { column, clock: time.clock.clone(), emits, is_final: true })
}

impl Pass {
    fn add(&mut self, op: Op, closing: Option<Closing>, mut times: Times) -> Result<NodeId> {
        let id = self.graph.add_closing(op, closing)?;
        times.resize(self.graph[id].width(), None);
        self.times.insert(id, times);
        Ok(id)
    }

    fn times_of(&self, input: NodeId, exprs: &[Expr]) -> Times {
        exprs.iter().map(|expr| self.times[&input][as_column(expr)?].clone()).collect()
    }

    fn node(&mut self, mut op: Op, closes: Option<Closing>) -> Result<NodeId> {
        op.move_inputs(|input| self.moved[&input]);
        let times = match &op {
            Op::Scan(scan) => {
                let time = |column: &usize| {
                    let (_, source) = scan.facts.watermarks.iter().find(|(at, _)| at == column)?;
                    Some(Time { clock: Clock::Watermark(Vec::new()), is_strict: false, sources: [*source].into() })
                };
                scan.columns.iter().map(time).collect()
            }
            Op::Constant(_) | Op::TopN(_) | Op::Timed(_) => Vec::new(),
            Op::Filter(input, _) => self.times[input].clone(),
            Op::Project(input, exprs) => self.times_of(*input, exprs),
            Op::Unnest(it) => it.repeats.iter().map(|from| self.times[&it.input][(*from)?].clone()).collect(),
            Op::Union(inputs) => self.union(inputs)?,
            Op::Gate(gate) => return self.gate(gate.clone()),
            Op::Keep(keep) => return self.release(keep.clone(), closes),
            Op::Join(join) => return self.join(join.clone()),
            Op::Aggregate(aggregate) => {
                let (mut aggregate, times) = (aggregate.clone(), self.times_of(aggregate.input, &aggregate.groups));
                let input = &self.graph[aggregate.input];
                if input.changes
                    && !self.is_sorted_by(aggregate.input, &aggregate.groups)
                    && rereads(&aggregate.calls, input)?
                {
                    let by =
                        closing(&self.times[&aggregate.input], aggregate.groups.iter().filter_map(as_column), false);
                    aggregate.input = self.keep(aggregate.input, aggregate.groups.clone(), by)?;
                }
                return self.keyed(Op::Aggregate(aggregate), 0..times.len(), times);
            }
            Op::Window(window) => return self.window(window.clone()),
            Op::Head(_) | Op::Quantile(_) | Op::Clocked(_) | Op::Working(_) | Op::Recursive(_) => {
                return internal_err!("a pipeline was lowered as a view");
            }
        };
        self.add(op, None, times)
    }

    /// Whether a node's rows for these keys are in a state already, and stay there for as long as the keys do.
    fn is_sorted_by(&self, id: NodeId, keys: &[Expr]) -> bool {
        let node = &self.graph[id];
        let stays = node.closing.as_ref().is_none_or(|closing| !closing.emits && closing.column < keys.len());
        keys == columns(0..keys.len())
            && match &node.op {
                Op::Project(input, exprs) => self.is_sorted_by(*input, &exprs[..keys.len()]),
                Op::Aggregate(aggregate) => stays && keys.len() <= aggregate.groups.len(),
                _ => false,
            }
    }

    fn union(&self, inputs: &[NodeId]) -> Result<Times> {
        let nodes = || inputs.iter().map(|input| &self.graph[*input]);
        if nodes().any(|node| node.changes) && nodes().any(|node| node.looks_up && !node.changes) {
            return plan_err!("@current() is a lookup, and adds no rows of its own: join it instead of using UNION");
        }
        let merge =
            |all: Times, input: &NodeId| all.iter().zip(&self.times[input]).map(|(a, b)| either(a, b)).collect();
        Ok(inputs.iter().fold(self.times[&inputs[0]].clone(), merge))
    }

    /// An operator whose state is keyed by the columns `key`.
    fn keyed(&mut self, op: Op, key: impl IntoIterator<Item = usize>, times: Times) -> Result<NodeId> {
        let closes = closing(&times, key, self.on_close);
        let times = match &closes {
            Some(closing) if closing.emits => waiting_for(times, closing.column),
            _ => times,
        };
        self.add(op, closes, times)
    }

    fn keep(&mut self, input: NodeId, keys: Vec<Expr>, closes: Option<Closing>) -> Result<NodeId> {
        self.add(Op::Keep(Keep { input, keys, order: Vec::new(), recalls: None }), closes, self.times[&input].clone())
    }

    fn gate(&mut self, mut gate: Gate) -> Result<NodeId> {
        let mut times = self.times[&gate.input].clone();
        if let Some(time) = times[gate.columns[0]].clone().filter(|time| time.clock != Clock::Always) {
            let strict = |clock| Some(Time { clock, is_strict: true, sources: time.sources.clone() });
            match &gate.kind {
                GateKind::Closed(windows) => {
                    times[gate.columns[1]] = strict(Clock::WindowStart(time.clock.clone().into(), windows.clone()));
                    times[gate.columns[2]] = strict(Clock::WindowEnd(time.clock.clone().into(), windows.clone()));
                }
                GateKind::Behind => times[gate.columns[0]] = strict(time.clock.clone()),
                _ => {}
            }
            self.sources.extend(&time.sources);
            gate.clock = Some(time.clock);
        }
        self.add(Op::Gate(gate), None, times)
    }

    /// Rows that wait for the watermark to pass them.
    fn release(&mut self, keep: Keep, closes: Option<Closing>) -> Result<NodeId> {
        let (times, by) = (self.times[&keep.input].clone(), keep.order[0]);
        let no_watermark = || plan_datafusion_err!("the time that HEARTBEAT or REORDER is given has no watermark here");
        let clock = Clock::After(times[by].clone().ok_or_else(no_watermark)?.clock.into());
        self.add(Op::Keep(keep), closes.map(|closing| Closing { clock, ..closing }), waiting_for(times, by))
    }

    fn window(&mut self, mut window: Window) -> Result<NodeId> {
        let (input, width) = (self.times[&window.input].clone(), self.graph[window.input].width());
        let calls: Option<Vec<_>> = window.calls.iter().map(event::Timed::of).collect();
        let time = window.order().first().copied().flatten().filter(|_| window.order_by()[0].asc);
        let clocked = time.and_then(|at| Some((at, input[at].clone().filter(|time| time.clock != Clock::Always)?)));
        let (Some(calls), Some((at, time)), true) = (calls, clocked, self.graph[window.input].appends) else {
            let key = window.partition.clone();
            let mut times = waiting_for_any(input, &key);
            times.resize(width + window.calls.len(), None);
            return self.keyed(Op::Window(window), key, times);
        };
        if calls[0] == event::Timed::Carried {
            window.input = self.on_time(window.input, at, "ASOF JOIN")?;
            self.sources.extend(&time.sources);
        }
        let is_session = matches!(calls[0], event::Timed::SessionStart(_) | event::Timed::SessionEnd(_));
        let strict = |clock| Some(Time { clock, is_strict: true, sources: time.sources.clone() });
        let mut times = vec![None; width];
        if matches!(calls[0], event::Timed::First(_) | event::Timed::Latest { .. } | event::Timed::Carried) {
            times[at] = strict(time.clock.clone());
        }
        times.extend(calls.iter().map(|call| match call {
            event::Timed::Silence(_) => strict(time.clock.clone()),
            event::Timed::SessionEnd(_) => strict(Clock::After(time.clock.clone().into())),
            event::Timed::SessionStart(_) if self.on_close => strict(Clock::Always),
            _ => None,
        }));
        self.add(
            Op::Timed(Timed { window, clock: time.clock.clone(), is_eager: is_session && !self.on_close }),
            None,
            times,
        )
    }

    fn join(&mut self, mut join: Join) -> Result<NodeId> {
        let (left, right) = (&self.graph[join.left], &self.graph[join.right]);
        let (width, mut times) = (left.width(), [&self.times[&join.left][..], &self.times[&join.right]].concat());
        if !(left.changes && right.changes) {
            return self.lookup(join, times);
        }
        // A row can meet the other side for as long as that can still bring its key.
        let shared = |key: &crate::graph::JoinKey| {
            let (left, right) = as_column(&key.left).zip(as_column(&key.right))?;
            let time =
                either(&times[left], &times[width + right]).filter(|it| it.is_strict && it.clock != Clock::Always)?;
            Some((left, right, time.clock))
        };
        let shared = join.on.iter().find_map(shared);
        if let Some(nearness) = self.nearness(&join).filter(|_| shared.is_none() && self.ends_intervals) {
            return self.interval_join(join, &nearness);
        }
        let closes = |column, clock: &Clock| Closing { column, clock: clock.clone(), emits: false, is_final: true };
        join.left = self.keep(join.left, join.left_keys(), shared.as_ref().map(|(at, _, clock)| closes(*at, clock)))?;
        join.right =
            self.keep(join.right, join.right_keys(), shared.as_ref().map(|(_, at, clock)| closes(*at, clock)))?;
        // Under EMIT the count of keys would come late, and the join can do without it.
        join.present_keys.take_if(|_| self.on_close);
        let Some((left, right, _)) = shared else { return self.add(Op::Join(join), None, Vec::new()) };
        let of_right = waiting_for(times.split_off(width), right);
        times = waiting_for(times, left);
        times.extend(of_right.into_iter().filter(|_| join.kind == JoinKind::Inner));
        let joined = self.add(Op::Join(join), None, times)?;
        if !self.on_close || self.graph[joined].appends {
            return Ok(joined);
        }
        let keep = Keep { input: joined, keys: Vec::new(), order: vec![left], recalls: None };
        self.keyed(Op::Keep(keep), [left], self.times[&joined].clone())
    }

    /// A join of which at most one side changes.
    fn lookup(&mut self, mut join: Join, mut times: Times) -> Result<NodeId> {
        let (left, right) = (&self.graph[join.left], &self.graph[join.right]);
        if left.looks_up && right.changes && join.kind != JoinKind::Inner {
            return plan_err!("@current() is a lookup, so it cannot be the side of a join whose rows are all kept");
        }
        let (moving, fixed, offset) =
            if right.changes { (join.right, join.left, left.width()) } else { (join.left, join.right, 0) };
        if right.changes && join.kind != JoinKind::Inner {
            join.right = self.keep(join.right, join.right_keys(), None)?;
            join.present_keys.take_if(|_| self.on_close);
            times.clear();
        }
        let joined = self.add(Op::Join(join), None, times.clone())?;
        if self.graph[moving].appends || !self.graph[moving].changes || !self.graph[fixed].looks_up {
            return Ok(joined);
        }
        // The looked-up row may have changed since, so what is taken back must be remembered.
        let Some(key) = self.graph[moving].unique.first().cloned() else {
            return plan_err!("@current() cannot be joined to rows that change and have no key: join it earlier");
        };
        let keys = columns(key.iter().map(|at| at + offset));
        let closes = closing(&self.times[&joined], key.iter().map(|at| at + offset), false);
        self.add(Op::Keep(Keep { input: joined, keys, order: Vec::new(), recalls: Some((moving, key)) }), closes, times)
    }
}

/// A window changes old rows of a partition, so only the partition's own columns keep their promise.
fn waiting_for_any(times: Times, key: &[usize]) -> Times {
    let kept: Vec<Times> = key.iter().map(|at| waiting_for(times.clone(), *at)).collect();
    (0..times.len()).map(|at| kept.iter().find_map(|times| times[at].clone())).collect()
}
