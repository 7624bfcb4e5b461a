//! A stable sort of rows that fit in memory.
//!
//! Integer keys are packed into one number with the row's index in its low bits: rows (7, 2) and (9, 0), whose
//! columns span 7..=9 and 0..=2, become 0 * 3 + 2 and 2 * 3 + 0. Other keys go through Arrow's row encoding.

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, SortField};

use super::order::{Integers, Order, integers};
use crate::{ColumnId, Frame, Result};

pub(crate) fn sort_frame(frame: Frame, by: &[ColumnId]) -> Result<Frame> {
    match sort_rows(&frame.arrays(by)?)? {
        Some(rows) => frame.take(rows),
        None => Ok(frame),
    }
}

/// The rows in order, or `None` if they are in order already.
pub(crate) fn sort_rows(keys: &[ArrayRef]) -> Result<Option<Vec<u32>>> {
    let len = keys.first().map_or(0, |key| key.len());
    let order = Order::new(keys, keys)?;
    if (1..len).all(|row| order.cmp(row - 1, row).is_le()) {
        return Ok(None);
    }
    let (packed, span, columns) = pack(keys, len);
    let mut rows = sort_packed(&packed, span);
    if columns == 0 {
        return sort_encoded(keys).map(Some);
    }
    if columns < keys.len() {
        let rest = Order::new(&keys[columns..], &keys[columns..])?;
        for tied in rows.chunk_by_mut(|&a, &b| packed[a as usize] == packed[b as usize]) {
            tied.sort_by(|&a, &b| rest.cmp(a as usize, b as usize));
        }
    }
    Ok(Some(rows))
}

/// Packs as many leading columns as fit in 64 bits. Returns the numbers, their upper bound and that count.
fn pack(keys: &[ArrayRef], len: usize) -> (Vec<u64>, u64, usize) {
    fn add<T: Copy + Ord + Into<i64>>(packed: &mut Vec<u64>, span: u64, values: &[T]) -> Option<u64> {
        let first = *values.first()?;
        let (low, high) = values.iter().fold((first, first), |(low, high), &value| (low.min(value), high.max(value)));
        let (low, width) = (low.into(), high.into().abs_diff(low.into()).checked_add(1)?);
        let span = span.checked_mul(width)?;
        packed.resize(values.len(), 0);
        if width > 1 {
            for (number, &value) in packed.iter_mut().zip(values) {
                *number = *number * width + value.into().wrapping_sub(low) as u64;
            }
        }
        Some(span)
    }
    let (mut packed, mut span, mut columns) = (Vec::with_capacity(len), 1, 0);
    for key in keys {
        let wider = match integers(key) {
            Some(Integers::Long(values)) => add(&mut packed, span, &values),
            Some(Integers::Int(values)) => add(&mut packed, span, &values),
            None => None,
        };
        let Some(wider) = wider else { break };
        (span, columns) = (wider, columns + 1);
    }
    (packed, span, columns)
}

fn sort_packed(packed: &[u64], span: u64) -> Vec<u32> {
    let row_bits = usize::BITS - packed.len().leading_zeros();
    let key_bits = u64::BITS - (span - 1).leading_zeros();
    if key_bits + row_bits > 64 {
        let mut pairs: Vec<(u64, u32)> = packed.iter().copied().zip(0..).collect();
        pairs.sort_unstable();
        return pairs.into_iter().map(|(_, row)| row).collect();
    }
    let mut numbers: Vec<u64> = packed.iter().zip(0..).map(|(key, row)| key << row_bits | row).collect();
    match packed.len() > 4096 && key_bits <= 44 {
        true => radix_sort(&mut numbers, row_bits, key_bits),
        false => numbers.sort_unstable(),
    }
    numbers.into_iter().map(|number| (number & ((1 << row_bits) - 1)) as u32).collect()
}

/// Sorts by the `bits` bits above the lowest `skip`, least significant digit first.
fn radix_sort(numbers: &mut Vec<u64>, skip: u32, bits: u32) {
    let passes = bits.div_ceil(11);
    let width = bits.div_ceil(passes.max(1));
    let mut spare = vec![0; numbers.len()];
    for pass in 0..passes {
        let digit = |number: u64| (number >> (skip + pass * width)) as usize & ((1 << width) - 1) & 2047;
        let mut next = [0u32; 2048];
        numbers.iter().for_each(|&number| next[digit(number)] += 1);
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &number in numbers.iter() {
            let slot = &mut next[digit(number)];
            spare[*slot as usize] = number;
            *slot += 1;
        }
        std::mem::swap(numbers, &mut spare);
    }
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
