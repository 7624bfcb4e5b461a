//! The first stage of a `GROUP BY`, for as long as a row's group can be found without hashing its key.
//!
//! When that ends, or memory is refused, the state so far is passed on and DataFusion's own operator takes the rest. The
//! final stage merges both.
//!
//! With DataFusion's operator alone, TPC-H's query 1 takes 1.2 times as long, query 13 1.5 times and query 18 1.8 times
//! (`bench/run queries --scale 2`).

mod integers;
mod texts;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::{EmptyRecordBatchStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use self::integers::Integers;
use self::texts::Texts;
use super::Plan;
use super::stand_in::{StandIn, Work, generate};

/// Numbers the groups from 0, as they turn up.
trait Grouping: Send {
    /// Each row's group. `None` if the keys do not suit it any more.
    fn assign(&mut self, keys: &[ArrayRef]) -> Result<Option<Vec<usize>>>;

    fn len(&self) -> usize;

    /// Its bytes.
    fn size(&self) -> usize;

    fn into_keys(self: Box<Self>) -> Result<Vec<ArrayRef>>;
}

/// The aggregate itself, unless it fits.
pub(super) fn in_place_of(aggregate: AggregateExec) -> Plan {
    let aggregate = Arc::new(aggregate);
    if !fits(&aggregate) || grouping(&aggregate).is_none() {
        return aggregate;
    }
    StandIn::in_place_of(aggregate.clone(), aggregate.input().clone(), String::new(), FirstStage(aggregate))
}

/// A group's state must be of a fixed size, so that one batch cannot add much.
fn fits(aggregate: &AggregateExec) -> bool {
    let keys = aggregate.group_expr().expr().len();
    *aggregate.mode() == AggregateMode::Partial
        && *aggregate.input_order_mode() == InputOrderMode::Linear
        && aggregate.group_expr().is_single()
        && aggregate.schema().fields().iter().skip(keys).all(|field| field.data_type().is_primitive())
        && aggregate.limit_options().is_none()
        && aggregate.aggr_expr().iter().all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty())
}

fn grouping(aggregate: &AggregateExec) -> Option<Box<dyn Grouping>> {
    let schema = aggregate.schema();
    match &schema.fields()[..aggregate.group_expr().expr().len()] {
        [] => None,
        [key] if Integers::takes(key.data_type()) => Some(Box::new(Integers::new(key.data_type().clone()))),
        keys if keys.iter().all(|key| *key.data_type() == DataType::Utf8View) => Some(Box::new(Texts::new(keys.len()))),
        _ => None,
    }
}

struct FirstStage(Arc<AggregateExec>);

impl Work for FirstStage {
    fn run(
        self: Arc<Self>,
        mut input: SendableRecordBatchStream,
        _: usize,
        context: Arc<TaskContext>,
    ) -> SendableRecordBatchStream {
        let aggregate = self.0.clone();
        generate(aggregate.schema(), move |mut output| async move {
            let memory = MemoryConsumer::new("a GROUP BY").with_can_spill(true).register(context.memory_pool());
            let mut groups = Groups::new(&aggregate)?;
            let mut refused = None;
            while refused.is_none()
                && let Some(batch) = input.try_next().await?
            {
                if memory.try_resize(groups.size()).is_err() || !groups.add(&aggregate, &batch)? {
                    refused = Some(batch);
                }
            }
            let state = groups.state(aggregate.schema())?;
            let batch_rows = context.session_config().batch_size();
            for start in (0..state.num_rows()).step_by(batch_rows) {
                output.emit(state.slice(start, batch_rows.min(state.num_rows() - start))).await;
            }
            drop((state, memory));
            let Some(refused) = refused else { return Ok(()) };
            let mut states = hand_over(aggregate, refused, input, context)?;
            while let Some(state) = states.try_next().await? {
                output.emit(state).await;
            }
            Ok(())
        })
    }
}

/// Runs DataFusion's operator on `first`, and on what `input` has left.
fn hand_over(
    aggregate: Arc<AggregateExec>,
    first: RecordBatch,
    input: SendableRecordBatchStream,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let schema = input.schema();
    let rows = Box::pin(RecordBatchStreamAdapter::new(schema.clone(), stream::iter([Ok(first)]).chain(input)));
    let rest = Arc::new(Rest(schema.clone(), Mutex::new(Some(rows))));
    let rest = StreamingTableExec::try_new(schema, vec![rest], None, [], false, None)?;
    replace_children_if_necessary(aggregate, vec![Arc::new(rest)])?.execute(0, context)
}

/// What is left of an input.
struct Rest(SchemaRef, Mutex<Option<SendableRecordBatchStream>>);

impl fmt::Debug for Rest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rest")
    }
}

impl PartitionStream for Rest {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.1.lock().take().unwrap_or_else(|| Box::pin(EmptyRecordBatchStream::new(self.0.clone())))
    }
}

struct Groups {
    grouping: Box<dyn Grouping>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
}

impl Groups {
    fn new(aggregate: &AggregateExec) -> Result<Self> {
        let grouping = grouping(aggregate).ok_or_else(|| internal_datafusion_err!("an aggregate lost its keys"))?;
        let accumulators = aggregate.aggr_expr().iter().map(|call| call.create_groups_accumulator());
        Ok(Self { grouping, accumulators: accumulators.collect::<Result<_>>()? })
    }

    fn size(&self) -> usize {
        self.grouping.size() + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>()
    }

    /// Returns whether it has taken the rows.
    fn add(&mut self, aggregate: &AggregateExec, batch: &RecordBatch) -> Result<bool> {
        let values = |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(batch)?.into_array(batch.num_rows());
        let keys = aggregate.group_expr().expr().iter().map(|(key, _)| values(key)).collect::<Result<Vec<_>>>()?;
        let Some(groups) = self.grouping.assign(&keys)? else { return Ok(false) };
        let calls = aggregate.aggr_expr().iter().zip(aggregate.filter_expr());
        for (accumulator, (call, filter)) in self.accumulators.iter_mut().zip(calls) {
            let arguments = call.expressions().iter().map(values).collect::<Result<Vec<_>>>()?;
            let filter = filter.as_ref().map(values).transpose()?;
            accumulator.update_batch(
                &arguments,
                &groups,
                filter.as_ref().map(AsArray::as_boolean),
                self.grouping.len(),
            )?;
        }
        Ok(true)
    }

    fn state(mut self, schema: SchemaRef) -> Result<RecordBatch> {
        if self.grouping.len() == 0 {
            return Ok(RecordBatch::new_empty(schema));
        }
        let mut columns = self.grouping.into_keys()?;
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}
