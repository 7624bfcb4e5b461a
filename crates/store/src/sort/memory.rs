//! A stable sort of rows that fit in memory.
//!
//! Integer keys are packed into one number with the row's index in its low bits: rows (7, 2) and (9, 0), whose
//! columns span 7..=9 and 0..=2, become 0 * 3 + 2 and 2 * 3 + 0. Other keys go through Arrow's row encoding.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int8Type, Int16Type, UInt8Type, UInt16Type, UInt32Type};
use arrow::row::{RowConverter, SortField};

use super::order::{Integers, Order, bounds, integers};
use crate::{ColumnId, Frame, Result};

const DIGIT_BITS: u32 = 11;

pub(crate) fn sort_frame(frame: Frame, by: &[ColumnId]) -> Result<Frame> {
    match sort_rows(&frame.arrays(by)?)? {
        Some(rows) => frame.take(rows),
        None => Ok(frame),
    }
}

/// The rows in order, or `None` if they are in order already.
pub(crate) fn sort_rows(keys: &[ArrayRef]) -> Result<Option<Vec<u32>>> {
    let keys: Vec<ArrayRef> = keys.iter().filter(|key| *key.data_type() != DataType::Null).cloned().collect();
    let len = keys.first().map_or(0, |key| key.len());
    let (packed, span, columns) = pack(&keys, len);
    let is_sorted = |order: Order| (1..len).all(|row| order.cmp(row - 1, row).is_le());
    if packed.is_sorted() && (columns == keys.len() || is_sorted(Order::new(&keys, &keys)?)) {
        return Ok(None);
    }
    if columns == 0 {
        return sort_encoded(&keys).map(Some);
    }
    if columns == keys.len() {
        return Ok(Some(sort_packed(packed, span)));
    }
    let mut rows = sort_packed(packed.clone(), span);
    let rest = Order::new(&keys[columns..], &keys[columns..])?;
    for tied in rows.chunk_by_mut(|&a, &b| packed[a as usize] == packed[b as usize]) {
        tied.sort_by(|&a, &b| rest.cmp(a as usize, b as usize));
    }
    Ok(Some(rows))
}

/// Packs as many leading columns as fit in 64 bits. Returns the numbers, their upper bound and that count.
fn pack(keys: &[ArrayRef], len: usize) -> (Vec<u64>, u64, usize) {
    fn add<T: Copy + Ord + Into<i64>>(packed: &mut Vec<u64>, span: u64, values: &[T]) -> Option<u64> {
        let (low, high) = bounds(values)?;
        let width = high.abs_diff(low).checked_add(1)?;
        let (wider, offset) = (span.checked_mul(width)?, |value: T| value.into().wrapping_sub(low) as u64);
        match (packed.is_empty(), width) {
            (true, _) => packed.extend(values.iter().map(|&value| offset(value))),
            (false, 1) => {}
            (false, _) => {
                packed.iter_mut().zip(values).for_each(|(number, &value)| *number = *number * width + offset(value))
            }
        }
        Some(wider)
    }
    let (mut packed, mut span, mut columns) = (Vec::with_capacity(len), 1, 0);
    for key in keys.iter().take_while(|key| key.null_count() == 0) {
        let wider = match (integers(key), key.data_type()) {
            (Some(Integers::Long(values)), _) => add(&mut packed, span, &values),
            (Some(Integers::Int(values)), _) => add(&mut packed, span, &values),
            (_, DataType::Int8) => add(&mut packed, span, key.as_primitive::<Int8Type>().values()),
            (_, DataType::Int16) => add(&mut packed, span, key.as_primitive::<Int16Type>().values()),
            (_, DataType::UInt8) => add(&mut packed, span, key.as_primitive::<UInt8Type>().values()),
            (_, DataType::UInt16) => add(&mut packed, span, key.as_primitive::<UInt16Type>().values()),
            (_, DataType::UInt32) => add(&mut packed, span, key.as_primitive::<UInt32Type>().values()),
            _ => None,
        };
        let Some(wider) = wider else { break };
        (span, columns) = (wider, columns + 1);
    }
    (packed, span, columns)
}

fn sort_packed(mut numbers: Vec<u64>, span: u64) -> Vec<u32> {
    let row_bits = usize::BITS - numbers.len().leading_zeros();
    let key_bits = u64::BITS - (span - 1).leading_zeros();
    if key_bits + row_bits > 64 {
        let mut pairs: Vec<(u64, u32)> = numbers.into_iter().zip(0..).collect();
        pairs.sort_unstable();
        return pairs.into_iter().map(|(_, row)| row).collect();
    }
    numbers.iter_mut().enumerate().for_each(|(row, number)| *number = *number << row_bits | row as u64);
    let row = |number: u64| (number & ((1 << row_bits) - 1)) as u32;
    if numbers.len() <= 4096 || key_bits > 4 * DIGIT_BITS {
        numbers.sort_unstable();
        return numbers.into_iter().map(row).collect();
    }
    // A radix sort, least significant digit first. The last pass keeps only the rows.
    let passes = key_bits.div_ceil(DIGIT_BITS).max(1);
    let width = key_bits.div_ceil(passes);
    for pass in 0..passes - 1 {
        numbers = scatter(&numbers, row_bits + pass * width, width, |number| number);
    }
    scatter(&numbers, row_bits + (passes - 1) * width, width, row)
}

/// Orders `numbers` by the `width` bits above the lowest `skip`, keeping their order otherwise.
fn scatter<T: Copy + Default>(numbers: &[u64], skip: u32, width: u32, keep: impl Fn(u64) -> T) -> Vec<T> {
    let digit = |number: u64| (number >> skip) as usize & ((1 << width) - 1) & ((1 << DIGIT_BITS) - 1);
    let mut next = [0u32; 1 << DIGIT_BITS];
    numbers.iter().for_each(|&number| next[digit(number)] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut ordered = vec![T::default(); numbers.len()];
    for &number in numbers {
        let slot = &mut next[digit(number)];
        ordered[*slot as usize] = keep(number);
        *slot += 1;
    }
    ordered
}

fn sort_encoded(keys: &[ArrayRef]) -> Result<Vec<u32>> {
    let converter = RowConverter::new(keys.iter().map(|key| SortField::new(key.data_type().clone())).collect())?;
    let rows = converter.convert_columns(keys)?;
    // Most comparisons are settled by twelve bytes held in line, taken from where the rows start to differ.
    let first = rows.row(0).data();
    let shared = rows
        .iter()
        .fold(first.len(), |shared, row| first[..shared].iter().zip(row.data()).take_while(|(a, b)| a == b).count());
    let entry = |(row, index): (arrow::row::Row<'_>, u32)| {
        let (mut head, rest) = ([0; 16], &row.data()[shared..]);
        head[..rest.len().min(12)].copy_from_slice(&rest[..rest.len().min(12)]);
        u128::from_be_bytes(head) | u128::from(index)
    };
    let mut entries: Vec<u128> = rows.iter().zip(0..).map(entry).collect();
    entries.sort_unstable();
    for tied in entries.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
        tied.sort_by_key(|&entry| rows.row(entry as u32 as usize));
    }
    Ok(entries.into_iter().map(|entry| entry as u32).collect())
}
