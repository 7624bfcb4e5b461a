//! The keys of a join's build side, as bits that the scan on its probe side tests its rows against.
//!
//! A join reads its build side first. If that is 200 parts, the scan of order lines can drop all other parts' lines before
//! they are copied, grouped or hashed. A bit may stand for several keys, so a row can pass in vain, but none fails that has
//! a match.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Date32Type, Int32Type, Int64Type};
use datafusion::common::hash_utils::{RandomState, with_hashes};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::HashJoinExec;
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::Plan;
use super::rows::keep_where;
use super::stand_in::{StandIn, Work, generate};

/// The bits of more keys would not stay in the processor's cache.
const MOST_KEYS: usize = 2 << 20;
/// About one row in this many passes in vain.
const BITS_PER_KEY: u64 = 16;
/// Integers that span no more than this get a bit each, however few they are.
const SMALL_SPAN: u64 = 8 << 20;

/// One equality of a join.
pub(super) struct JoinKey {
    built: Arc<dyn PhysicalExpr>,
    pub test: KeyTest,
}

/// Whether a column's values are among the keys.
#[derive(Clone)]
pub(super) struct KeyTest {
    pub column: usize,
    keys: Arc<Keys>,
}

#[derive(Default)]
struct Keys {
    /// Set once the build side has been read whole.
    bits: OnceLock<Bits>,
    is_placed: AtomicBool,
}

/// None, unless the join drops the probing rows that have no match.
pub(super) fn of_join(join: &HashJoinExec) -> Vec<JoinKey> {
    use JoinType::*;
    let drops_unmatched = matches!(join.join_type, Inner | Left | LeftSemi | RightSemi | LeftAnti);
    if !drops_unmatched || join.null_aware || join.null_equality != NullEquality::NullEqualsNothing {
        return Vec::new();
    }
    let key = |(built, probing): &(Arc<dyn PhysicalExpr>, Arc<dyn PhysicalExpr>)| {
        let schema = join.right.schema();
        let is_long = |cast: &&CastExpr| {
            *cast.cast_type() == DataType::Int64 && matches!(cast.expr().data_type(&schema), Ok(DataType::Int32))
        };
        let probing = probing.downcast_ref::<CastExpr>().filter(is_long).map_or(probing, CastExpr::expr);
        let column = probing.downcast_ref::<Column>()?.index();
        // A float has two zeros and many NaNs, and its bits would have to agree with the join on which are equal.
        let data_type = schema.field(column).data_type();
        let is_plain = !data_type.is_floating() && !data_type.is_nested();
        // A computed key would be computed twice.
        let is_stored = built.downcast_ref::<CastExpr>().map_or(built, CastExpr::expr).is::<Column>();
        (is_plain && is_stored)
            .then(|| JoinKey { built: built.clone(), test: KeyTest { column, keys: Arc::default() } })
    };
    join.on.iter().filter_map(key).collect()
}

impl KeyTest {
    pub fn on_column(self, column: usize) -> Self {
        Self { column, ..self }
    }

    /// Says that a step will run it, so that the keys are worth collecting.
    pub fn place(&self) {
        self.keys.is_placed.store(true, Relaxed);
    }

    pub fn is_placed(&self) -> bool {
        self.keys.is_placed.load(Relaxed)
    }

    /// The rows of `within` that may have a match. Until the keys are known, all may.
    pub fn passing(&self, values: &ArrayRef, within: &BooleanBuffer) -> Result<BooleanBuffer> {
        let Some(bits) = self.keys.bits.get() else { return Ok(within.clone()) };
        Ok(keep_where(within, &numbers(values)?, bits.test()))
    }
}

/// Integers stand for themselves, and other values have their hash. A NULL, which matches nothing, gets any number.
fn numbers(values: &ArrayRef) -> Result<ScalarBuffer<i64>> {
    let widened = |values: &[i32]| values.iter().map(|&value| i64::from(value)).collect();
    match values.data_type() {
        DataType::Int64 => Ok(values.as_primitive::<Int64Type>().values().clone()),
        DataType::Int32 => Ok(widened(values.as_primitive::<Int32Type>().values())),
        DataType::Date32 => Ok(widened(values.as_primitive::<Date32Type>().values())),
        _ => with_hashes([values], &RandomState::default(), |hashes| Ok(hashes.iter().map(|&it| it as i64).collect())),
    }
}

struct Bits {
    bytes: Vec<u8>,
    /// A number's bit is the top of its product with this.
    multiplier: u64,
    shift: u32,
}

impl Bits {
    fn new(numbers: &[i64]) -> Self {
        let low = numbers.iter().min().copied().unwrap_or(0);
        let high = numbers.iter().max().copied().unwrap_or(0);
        let hashed_size = numbers.len() as u64 * BITS_PER_KEY;
        let is_dense = high.abs_diff(low) < hashed_size.max(SMALL_SPAN);
        // The span alone would let every number outside it pass as often as those within.
        let size = if is_dense { (high.abs_diff(low) + 1).max(hashed_size) } else { hashed_size };
        let size = size.max(1 << 16).next_power_of_two();
        let shift = u64::BITS - size.ilog2();
        // A power of two moves the number's low bits to the top.
        let multiplier = if is_dense { 1 << shift } else { 0x9E37_79B9_7F4A_7C15 };
        let mut bytes = vec![0; size as usize / 8];
        for &number in numbers {
            let place = place(number, multiplier, shift);
            bytes[place / 8] |= 1 << (place % 8);
        }
        Self { bytes, multiplier, shift }
    }

    fn test(&self) -> impl Fn(i64) -> bool {
        let Self { ref bytes, multiplier, shift } = *self;
        let bytes = bytes.as_slice();
        move |number| {
            let place = place(number, multiplier, shift);
            bytes[place / 8] >> (place % 8) & 1 == 1
        }
    }
}

#[inline]
fn place(number: i64, multiplier: u64, shift: u32) -> usize {
    ((number as u64).wrapping_mul(multiplier) >> shift) as usize
}

impl JoinKey {
    /// A step that passes on the join's build side, and notes its keys.
    pub fn collect_from(self, input: Plan) -> Plan {
        let unread = (0..input.output_partitioning().partition_count()).collect();
        let collected = Mutex::new(Some(Collected { numbers: Vec::new(), unread, memory: None }));
        StandIn::over(input, "JoinKeysExec".into(), Collector { key: self, collected })
    }
}

struct Collector {
    key: JoinKey,
    /// `None` once the keys are too many, or have become bits.
    collected: Mutex<Option<Collected>>,
}

struct Collected {
    numbers: Vec<i64>,
    /// The partitions that have not reached their end.
    unread: Vec<usize>,
    memory: Option<MemoryReservation>,
}

impl Work for Collector {
    fn run(
        self: Arc<Self>,
        mut input: SendableRecordBatchStream,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> SendableRecordBatchStream {
        generate(input.schema(), move |mut output| async move {
            while let Some(batch) = input.try_next().await? {
                self.add(&batch, &context)?;
                output.emit(batch).await;
            }
            self.finish(partition);
            Ok(())
        })
    }
}

impl Collector {
    fn add(&self, batch: &RecordBatch, context: &TaskContext) -> Result<()> {
        let mut slot = self.collected.lock();
        let Some(collected) = slot.as_mut() else { return Ok(()) };
        let register = || MemoryConsumer::new("a join's keys").with_can_spill(true).register(context.memory_pool());
        // The list may be twice as long as its numbers.
        let has_room = collected.memory.get_or_insert_with(register).try_grow(batch.num_rows() * 16).is_ok();
        if !has_room || collected.numbers.len() + batch.num_rows() > MOST_KEYS {
            *slot = None;
            return Ok(());
        }
        let values = self.key.built.evaluate(batch)?.into_array(batch.num_rows())?;
        collected.numbers.extend_from_slice(&numbers(&values)?);
        Ok(())
    }

    fn finish(&self, partition: usize) {
        let is_whole = |collected: &mut Collected| {
            collected.unread.retain(|&unread| unread != partition);
            collected.unread.is_empty()
        };
        if let Some(collected) = self.collected.lock().take_if(is_whole) {
            self.key.test.keys.bits.get_or_init(|| Bits::new(&collected.numbers));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_passes_and_few_others_do() {
        let dense: Vec<i64> = (-5_000..5_000).map(|key| key * 7).collect();
        let sparse: Vec<i64> = (-5_000..5_000).map(|key| key * 7_000_000_007).chain([i64::MIN, i64::MAX]).collect();
        for keys in [dense, sparse] {
            let bits = Bits::new(&keys);
            assert!(keys.iter().all(|&key| bits.test()(key)));
            assert!(keys.iter().filter(|&&key| bits.test()(key.wrapping_add(1))).count() < keys.len() / 8);
        }
        assert!(!Bits::new(&[]).test()(0));
    }
}
