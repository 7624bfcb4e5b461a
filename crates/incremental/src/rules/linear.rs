//! Filter, projection, UNION ALL and unnest work row by row:
//!
//! ```text
//! d f(X) = f(dX)
//! ```

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Int64Array};
use datafusion::arrow::datatypes::{DataType, Int64Type, SchemaRef};
use datafusion::common::internal_err;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::unnest::{ListUnnest, UnnestExec};

use super::constant::execute;
use crate::delta::{Delta, batch};
use crate::graph::{Node, Op, Unnest};
use crate::lookup::Planner;
use crate::scalar::{Scalar, evaluate_all, schema_of, types_of};

#[derive(Debug)]
pub struct Linear {
    step: Step,
    input_schema: SchemaRef,
    schema: SchemaRef,
}

#[derive(Debug)]
enum Step {
    Filter(Scalar),
    Project(Vec<Scalar>),
    Union,
    Unnest(Unnest, Arc<TaskContext>),
}

impl Linear {
    pub fn compile(node: &Node, planner: &Planner) -> Result<Self> {
        let input_schema = Arc::clone(&planner.graph[node.op.inputs()[0]].schema);
        let step = match &node.op {
            Op::Filter(_, predicate) => Step::Filter(planner.compiler.scalar(predicate, &input_schema)?),
            Op::Project(_, exprs) => Step::Project(planner.compiler.scalars(exprs, &input_schema)?),
            Op::Union(_) => Step::Union,
            Op::Unnest(unnest) => Step::Unnest(unnest.clone(), Arc::default()),
            other => return internal_err!("{other:?} is not linear"),
        };
        Ok(Self { step, input_schema, schema: Arc::clone(&node.schema) })
    }

    pub fn change(&self, inputs: Vec<Delta>) -> Result<Delta> {
        let change = self.apply(inputs)?;
        // A filter cannot make two rows equal.
        if matches!(self.step, Step::Filter(_)) { Ok(change) } else { change.cancel() }
    }

    pub fn apply(&self, inputs: Vec<Delta>) -> Result<Delta> {
        let input = Delta::concat(&self.input_schema, inputs)?;
        match &self.step {
            _ if input.is_empty() => Ok(Delta::empty(&self.schema)),
            Step::Filter(predicate) => input.filter(&predicate.test(&input.rows)?),
            Step::Project(exprs) => Delta::from_columns(&self.schema, evaluate_all(exprs, &input.rows)?, input.weights),
            Step::Union => Ok(input),
            Step::Unnest(unnest, context) => self.unnest(unnest, context, input),
        }
    }

    /// The weights go through DataFusion's operator as one more column.
    fn unnest(&self, unnest: &Unnest, context: &Arc<TaskContext>, input: Delta) -> Result<Delta> {
        let weighted = |schema: &SchemaRef| schema_of(types_of(schema).chain([DataType::Int64]));
        let (len, mut columns) = (input.len(), input.rows.columns().to_vec());
        columns.push(Arc::new(Int64Array::from(input.weights)));
        let rows = batch(&weighted(&self.input_schema), columns, len)?;
        let source = MemorySourceConfig::try_new_exec(&[vec![rows.clone()]], rows.schema(), None)?;
        let lists = unnest.lists.iter().map(|(at, depth)| ListUnnest { index_in_input_schema: *at, depth: *depth });
        let (structs, options) = (unnest.structs.clone(), unnest.options.clone());
        let plan: Arc<dyn ExecutionPlan> =
            Arc::new(UnnestExec::new(source, lists.collect(), structs, weighted(&self.schema), options)?);
        let width = self.schema.fields().len();
        let parts = execute(&plan, context)?.into_iter().map(|rows| {
            let weights = rows.column(width).as_primitive::<Int64Type>().values().to_vec();
            Delta::from_columns(&self.schema, rows.columns()[..width].to_vec(), weights)
        });
        Delta::concat(&self.schema, parts.collect::<Result<Vec<_>>>()?)
    }
}
