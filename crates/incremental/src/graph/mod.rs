//! The operators that the rules know, as a graph in which equal subqueries are one node.
//!
//! A node comes after its inputs. Its expressions name the columns of its input by position; for a join's filter,
//! the left columns and then the right.

mod fingerprint;
mod properties;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::UnnestOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::data::InputId;
use crate::plan::AggregateId;
use crate::scalar::{as_column, columns, inline};

pub use properties::describe;

pub type NodeId = usize;

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Scan(Scan),
    /// A plan that reads no input.
    Constant(Box<LogicalPlan>),
    Filter(NodeId, Expr),
    Project(NodeId, Vec<Expr>),
    Union(Vec<NodeId>),
    Unnest(Unnest),
    Join(Join),
    Aggregate(Aggregate),
    Window(Window),
    TopN(TopN),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scan {
    pub input: InputId,
    pub table: String,
    pub table_schema: SchemaRef,
    pub columns: Vec<usize>,
    pub primary_key: Vec<usize>,
    pub rows: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unnest {
    pub input: NodeId,
    /// Each list column, with the depth to which it is unnested.
    pub lists: Vec<(usize, usize)>,
    pub structs: Vec<usize>,
    /// Without recursions, which `lists` holds.
    pub options: UnnestOptions,
    /// For each output column, the input column that it merely repeats.
    pub repeats: Vec<Option<usize>>,
    pub schema: SchemaRef,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Semi,
    Anti,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JoinKey {
    pub left: Expr,
    pub right: Expr,
    pub nulls_match: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub left: NodeId,
    pub right: NodeId,
    pub on: Vec<JoinKey>,
    pub filter: Option<Expr>,
    /// For a left join, a node with the right side's distinct keys. Its change tells which rows gain or lose padding.
    pub present_keys: Option<NodeId>,
}

/// Yields the groups, then the calls.
#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub input: NodeId,
    pub groups: Vec<Expr>,
    pub calls: Vec<Expr>,
    /// Which call is `count(*)`. There always is one: it tells when a group empties, and when it grows huge.
    pub count: usize,
    /// Set if splitting would help.
    pub split_as: Option<AggregateId>,
}

/// Yields the input's columns, then the calls, which all have one partitioning and one order.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub input: NodeId,
    pub partition: Vec<usize>,
    pub calls: Vec<Expr>,
}

/// The input's column 0 is its sort key.
#[derive(Clone, Debug, PartialEq)]
pub struct TopN {
    pub input: NodeId,
    pub skip: usize,
    pub fetch: Option<usize>,
}

impl Op {
    pub fn inputs(&self) -> Vec<NodeId> {
        match self {
            Self::Scan(_) | Self::Constant(_) => Vec::new(),
            Self::Filter(input, _)
            | Self::Project(input, _)
            | Self::Unnest(Unnest { input, .. })
            | Self::Aggregate(Aggregate { input, .. })
            | Self::Window(Window { input, .. })
            | Self::TopN(TopN { input, .. }) => vec![*input],
            Self::Union(inputs) => inputs.clone(),
            Self::Join(join) => [join.left, join.right].into_iter().chain(join.present_keys).collect(),
        }
    }
}

impl Join {
    pub fn cross(left: NodeId, right: NodeId) -> Self {
        Self { kind: JoinKind::Inner, left, right, on: Vec::new(), filter: None, present_keys: None }
    }

    pub fn left_keys(&self) -> Vec<Expr> {
        self.on.iter().map(|key| key.left.clone()).collect()
    }

    pub fn right_keys(&self) -> Vec<Expr> {
        self.on.iter().map(|key| key.right.clone()).collect()
    }
}

#[derive(Debug)]
pub struct Node {
    pub op: Op,
    pub schema: SchemaRef,
    /// The columns as the user would name them.
    pub labels: Vec<String>,
    /// Sets of columns in which no two rows agree.
    pub unique: Vec<Vec<usize>>,
    /// A rough size, for choosing what to probe first.
    pub rows: u64,
    /// Whether any input lies below.
    pub changes: bool,
    pub fingerprint: String,
}

impl Node {
    pub fn width(&self) -> usize {
        self.schema.fields().len()
    }
}

#[derive(Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl Graph {
    pub fn add(&mut self, op: Op) -> Result<NodeId> {
        let fingerprint = fingerprint::of(self, &op);
        if let Some(id) = self.nodes.iter().position(|node| node.fingerprint == fingerprint && node.op == op) {
            return Ok(id);
        }
        self.nodes.push(Node {
            schema: properties::schema(self, &op)?,
            labels: properties::labels(self, &op),
            unique: properties::unique(self, &op),
            rows: properties::rows(self, &op),
            changes: matches!(op, Op::Scan(_)) || op.inputs().iter().any(|input| self[*input].changes),
            fingerprint,
            op,
        });
        Ok(self.nodes.len() - 1)
    }

    /// Adds a projection unless it does nothing, merged with one below it if that repeats no work.
    pub fn project(&mut self, input: NodeId, exprs: Vec<Expr>) -> Result<NodeId> {
        if exprs == columns(0..self[input].width()) {
            return Ok(input);
        }
        let only_picks = |exprs: &[Expr]| exprs.iter().all(|expr| as_column(expr).is_some());
        if let Op::Project(source, below) = &self[input].op
            && (only_picks(&exprs) || only_picks(below))
        {
            let merged = exprs.iter().map(|expr| inline(expr, below)).collect::<Result<_>>()?;
            return self.project(*source, merged);
        }
        self.add(Op::Project(input, exprs))
    }

    /// The nodes that `root` depends on and `root` itself, inputs first.
    pub fn below(&self, root: NodeId) -> Vec<NodeId> {
        let mut needed = vec![false; root + 1];
        needed[root] = true;
        for id in (0..=root).rev() {
            if needed[id] {
                self[id].op.inputs().into_iter().for_each(|input| needed[input] = true);
            }
        }
        (0..=root).filter(|id| needed[*id]).collect()
    }

    /// Whether no two rows of a node agree in these expressions.
    pub fn is_unique_on(&self, id: NodeId, keys: &[Expr]) -> bool {
        properties::is_unique_on(&self[id], keys)
    }
}
