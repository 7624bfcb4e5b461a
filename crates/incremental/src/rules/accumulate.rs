//! `f(X | g)` for some groups `g`, by DataFusion's own accumulators, so that every function means what it does there.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{cast, lexsort_to_indices, take_arrays};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, Expr};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};

use crate::keys::Members;
use crate::scalar::{Compiler, type_of};

#[derive(Debug)]
pub struct Call {
    function: Arc<AggregateFunctionExpr>,
    filter: Option<Arc<dyn PhysicalExpr>>,
    data_type: DataType,
}

impl Call {
    pub fn compile(call: &Expr, schema: &SchemaRef, compiler: &Compiler) -> Result<Self> {
        let compiled = compiler.aggregate(call, schema)?;
        Ok(Self { function: compiled.aggregate, filter: compiled.filter, data_type: type_of(call, schema)? })
    }

    /// One value for each of `groups` groups, given the group of each row.
    pub fn evaluate(&self, rows: &RecordBatch, ids: &[u32], groups: usize) -> Result<ArrayRef> {
        let values = |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(rows)?.into_array(rows.num_rows());
        let order = self.function.order_bys();
        let args = self.function.expressions().into_iter().chain(order.iter().map(|sort| Arc::clone(&sort.expr)));
        let args = args.map(|arg| values(&arg)).collect::<Result<Vec<_>>>()?;
        let filter = self.filter.as_ref().map(values).transpose()?;
        let filter = filter.map(|filter| cast(&filter, &DataType::Boolean)).transpose()?;
        let filter = filter.as_ref().map(|filter| filter.as_boolean());
        let results = if groups > 1 && order.is_empty() && self.function.groups_accumulator_supported() {
            let ids: Vec<_> = ids.iter().map(|id| *id as usize).collect();
            let mut accumulator = self.function.create_groups_accumulator()?;
            accumulator.update_batch(&args, &ids, filter, groups)?;
            accumulator.evaluate(EmitTo::All)?
        } else {
            self.one_by_one(&args, in_order(rows, order, filter)?, ids, groups)?
        };
        Ok(cast(&results, &self.data_type)?)
    }

    fn one_by_one(&self, args: &[ArrayRef], rows: Vec<u32>, ids: &[u32], groups: usize) -> Result<ArrayRef> {
        let members = Members::new(&rows.iter().map(|row| ids[*row as usize]).collect::<Vec<_>>(), groups);
        let gathered = UInt32Array::from_iter_values(members.rows.iter().map(|at| rows[*at as usize]));
        let args = take_arrays(args, &gathered, None)?;
        let result = |group: usize| {
            let (mut accumulator, range) = (self.function.create_accumulator()?, members.range(group));
            if !range.is_empty() {
                accumulator
                    .update_batch(&args.iter().map(|arg| arg.slice(range.start, range.len())).collect::<Vec<_>>())?;
            }
            accumulator.evaluate()
        };
        ScalarValue::iter_to_array((0..groups).map(result).collect::<Result<Vec<_>>>()?)
    }
}

/// The positions of the rows that pass the filter, in this order.
pub fn in_order(rows: &RecordBatch, order: &[PhysicalSortExpr], filter: Option<&BooleanArray>) -> Result<Vec<u32>> {
    let mut positions: Vec<u32> = if order.is_empty() {
        (0..rows.num_rows() as u32).collect()
    } else {
        let columns = order.iter().map(|sort| sort.evaluate_to_sort_column(rows)).collect::<Result<Vec<_>>>()?;
        lexsort_to_indices(&columns, None)?.values().to_vec()
    };
    if let Some(filter) = filter {
        let passes: Vec<_> = filter.iter().collect();
        positions.retain(|row| passes[*row as usize] == Some(true));
    }
    Ok(positions)
}
