//! The one step of a logical plan that knows of watermarks. It keeps its input's columns.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, LogicalPlanBuilder, UserDefinedLogicalNodeCore, cast, lit,
};

use super::{WatermarkId, Windows};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub struct Gate {
    /// The table function that made it.
    pub function: &'static str,
    pub kind: GateKind,
    /// As the kind lists them, then the row's arrival if that is known.
    pub(crate) columns: Vec<Expr>,
    pub(crate) input: Arc<LogicalPlan>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub enum GateKind {
    /// Of a time. A pipeline turns away the rows that are behind its watermark.
    Behind,
    /// Of a time, and its window's start and end. A pipeline turns away the rows whose window has closed.
    Closed(Windows),
    /// Of a time. Only the function above can tell which rows are late.
    Unknown,
    /// Of the time at which a row is due, and the columns that order it. It holds back the rows that are due after
    /// the lowest of these watermarks, which is at `now`.
    Passed { watermarks: Vec<WatermarkId>, now: i64 },
}

impl Gate {
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }

    pub(super) fn over(input: LogicalPlan, function: &'static str, kind: GateKind, columns: Vec<Expr>) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self { function, kind, columns, input: Arc::new(input) }) })
    }
}

impl UserDefinedLogicalNodeCore for Gate {
    fn name(&self) -> &str {
        self.function
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        self.columns.clone()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.function)
    }

    fn with_exprs_and_inputs(&self, columns: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a gate lost its input"))?;
        Ok(Self { columns, input: Arc::new(input), ..self.clone() })
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![wanted.to_vec()])
    }
}

/// Which gates a plan keeps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gates {
    /// DataFusion is to run it.
    None,
    /// Those that a view must follow as the watermark moves.
    Passed,
    All,
}

pub(crate) fn open_gates(query: LogicalPlan, kept: Gates) -> Result<LogicalPlan> {
    let open = |plan: LogicalPlan| {
        let Some(gate) = Gate::of(&plan) else { return Ok(Transformed::no(plan)) };
        let input = gate.input.as_ref().clone();
        Ok(match (&gate.kind, kept) {
            (_, Gates::All) | (GateKind::Passed { .. }, Gates::Passed) => Transformed::no(plan),
            (GateKind::Passed { now, .. }, Gates::None) => {
                let is_due = cast(gate.columns[0].clone(), DataType::Int64).lt_eq(lit(*now));
                let order = gate.columns[1..].iter().map(|column| column.clone().sort(true, false));
                Transformed::yes(LogicalPlanBuilder::from(input).filter(is_due)?.sort(order)?.build()?)
            }
            _ => Transformed::yes(input),
        })
    };
    query.transform_up_with_subqueries(open).data()
}

/// The watermarks that a query's result depends on, even when it is run from scratch.
pub fn watermarks_read(query: &LogicalPlan) -> Result<BTreeSet<WatermarkId>> {
    let mut read = BTreeSet::new();
    query.apply_with_subqueries(|plan| {
        if let Some(Gate { kind: GateKind::Passed { watermarks, .. }, .. }) = Gate::of(plan) {
            read.extend(watermarks);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(read)
}
