//! A filter that tries its simple conditions on whole columns, and copies the rows that pass once.
//!
//! After each selective term of an `AND`, DataFusion copies the batch, and then spreads the next term's verdicts back.
//! That took half the time of a scan with four conditions.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{BatchCoalescer, filter_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use futures::TryStreamExt;

use super::Plan;
use super::column_test::ColumnTest;
use super::conditions::{Simple, true_rows};
use super::join_keys::KeyTest;
use super::lead::{Lead, LeadSlot};
use super::stand_in::{StandIn, Work, generate};

/// The simple conditions are put in order again after this many batches, since rows far apart may be unlike.
const BATCHES_PER_TRIAL: usize = 48;

struct Sieve {
    simple: Vec<Simple>,
    /// Those that may be slow, or fail. Each sees only the rows that have passed all before it.
    others: Vec<Arc<dyn PhysicalExpr>>,
    projection: Option<Vec<usize>>,
    schema: SchemaRef,
    lead: LeadSlot,
    /// Whether a test of keys may be left to its join.
    may_skip_keys: bool,
}

/// Tests the rows of a scan that has no filter.
pub(super) fn over(scan: Plan, keys: Vec<KeyTest>, lead: LeadSlot) -> Plan {
    let note = format!("FilterExec: {}", place(&keys, &scan));
    let simple = keys.into_iter().map(has_key).collect();
    let sieve =
        Sieve { simple, others: Vec::new(), projection: None, schema: scan.schema(), lead, may_skip_keys: true };
    StandIn::over(scan, note, sieve)
}

/// A scan tests its rows only while that pays, so a group without a match may have lost some of its rows and not all.
/// Such a group must go before anything computes with it, and divides by its sum of zero.
pub(super) fn over_groups(aggregate: Plan, keys: Vec<KeyTest>) -> Plan {
    let note = format!("FilterExec: {}", place(&keys, &aggregate));
    let sieve = Sieve {
        simple: keys.into_iter().map(has_key).collect(),
        others: Vec::new(),
        projection: None,
        schema: aggregate.schema(),
        lead: LeadSlot::default(),
        may_skip_keys: false,
    };
    StandIn::over(aggregate, note, sieve)
}

pub(super) fn in_place_of(filter: &FilterExec, input: Plan, keys: Vec<KeyTest>, lead: LeadSlot) -> Plan {
    let note = if keys.is_empty() { String::new() } else { format!(", {}", place(&keys, &input)) };
    let mut simple = keys.into_iter().map(has_key).collect();
    let mut others = Vec::new();
    for condition in split_conjunction(filter.predicate()) {
        match Simple::of(condition, &input.schema()) {
            Some(condition) => condition.add_to(&mut simple),
            None => others.push(condition.clone()),
        }
    }
    let projection = filter.projection().as_ref().map(|kept| kept.to_vec());
    let sieve = Sieve { simple, others, projection, schema: filter.schema(), lead, may_skip_keys: true };
    StandIn::in_place_of(Arc::new(filter.clone()), input, note, sieve)
}

fn has_key(test: KeyTest) -> Simple {
    Simple::OfColumn(test.column, ColumnTest::HasKey(test))
}

/// Returns what `EXPLAIN` says of the tests.
fn place(keys: &[KeyTest], input: &Plan) -> String {
    keys.iter().for_each(KeyTest::place);
    let schema = input.schema();
    let names: Vec<&str> = keys.iter().map(|test| schema.field(test.column).name().as_str()).collect();
    format!("join_keys=[{}]", names.join(", "))
}

impl Sieve {
    /// The simple conditions, first those that the fewest of the batch's rows pass. Keys that nearly all rows have are
    /// left to their join.
    fn trial(&self, batch: &RecordBatch) -> Result<Vec<&Simple>> {
        let all = BooleanBuffer::new_set(batch.num_rows());
        let mut tried = Vec::new();
        for condition in &self.simple {
            let passed = condition.passing(batch, &all)?.count_set_bits();
            let may_skip = self.may_skip_keys && matches!(condition, Simple::OfColumn(_, ColumnTest::HasKey(_)));
            if !may_skip || passed * 10 <= all.len() * 9 {
                tried.push((passed, condition));
            }
        }
        tried.sort_by_key(|&(passed, _)| passed);
        if let Some(&(passed, Simple::OfColumn(column, test))) = tried.first()
            && passed * Lead::RARITY < all.len()
        {
            self.lead.get_or_init(|| Lead { column: *column, test: test.clone() });
        }
        Ok(tried.into_iter().map(|(_, condition)| condition).collect())
    }

    fn apply(&self, simple: &[&Simple], mut batch: RecordBatch) -> Result<RecordBatch> {
        let all = BooleanBuffer::new_set(batch.num_rows());
        let mut passing = simple.iter().try_fold(all, |within, condition| condition.passing(&batch, &within))?;
        for condition in &self.others {
            batch = filter_record_batch(&batch, &BooleanArray::new(passing, None))?;
            if batch.num_rows() == 0 {
                return Ok(RecordBatch::new_empty(self.schema.clone()));
            }
            passing = true_rows(condition, &batch)?;
        }
        if let Some(kept) = &self.projection {
            batch = batch.project(kept)?;
        }
        Ok(filter_record_batch(&batch, &BooleanArray::new(passing, None))?)
    }
}

impl Work for Sieve {
    fn run(
        self: Arc<Self>,
        mut input: SendableRecordBatchStream,
        _: usize,
        context: Arc<TaskContext>,
    ) -> SendableRecordBatchStream {
        let batch_rows = context.session_config().batch_size();
        generate(self.schema.clone(), move |mut output| async move {
            let mut gathered = BatchCoalescer::new(self.schema.clone(), batch_rows);
            gathered.set_biggest_coalesce_batch_size(Some(batch_rows / 4));
            let mut simple = Vec::new();
            let mut batches = 0_usize;
            while let Some(batch) = input.try_next().await? {
                if batches.is_multiple_of(BATCHES_PER_TRIAL) {
                    simple = self.trial(&batch)?;
                }
                batches += 1;
                gathered.push_batch(self.apply(&simple, batch)?)?;
                while let Some(batch) = gathered.next_completed_batch() {
                    output.emit(batch).await;
                }
            }
            gathered.finish_buffered_batch()?;
            if let Some(batch) = gathered.next_completed_batch() {
                output.emit(batch).await;
            }
            Ok(())
        })
    }
}
