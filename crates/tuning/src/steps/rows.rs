//! Narrows a set of a batch's rows by a test of one column.

use arrow::buffer::{BooleanBuffer, NullBuffer};

/// If fewer than one row in this many is left, those are tested one by one.
const SPARSE: usize = 8;

/// The rows of `within` whose value passes.
#[inline]
pub(super) fn keep_where<T: Copy>(within: &BooleanBuffer, values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    let is_sparse = within.count_set_bits() < values.len() / SPARSE;
    let narrow = |(word, values): (u64, &[T])| match values.try_into() {
        Ok(whole) if word != 0 && !is_sparse => word & test_all(whole, &test),
        _ => test_some(word, values, &test),
    };
    let words: Vec<u64> = within.bit_chunks().iter_padded().zip(values.chunks(64)).map(narrow).collect();
    BooleanBuffer::new(words.into(), 0, values.len())
}

/// A byte for each verdict lets the compiler test several values at once. A product then gathers eight bytes' low bits.
#[inline]
fn test_all<T: Copy>(values: &[T; 64], test: impl Fn(T) -> bool) -> u64 {
    let mut verdicts = [0_u8; 64];
    verdicts.iter_mut().zip(values).for_each(|(verdict, &value)| *verdict = u8::from(test(value)));
    let gathered = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    verdicts.as_chunks::<8>().0.iter().rev().fold(0, |word, eight| word << 8 | gathered(eight))
}

#[inline]
fn test_some<T: Copy>(mut left: u64, values: &[T], test: impl Fn(T) -> bool) -> u64 {
    let mut word = 0;
    while left != 0 {
        let row = left.trailing_zeros();
        word |= u64::from(test(values[row as usize])) << row;
        left &= left - 1;
    }
    word
}

pub(super) fn without_nulls(rows: BooleanBuffer, nulls: Option<&NullBuffer>) -> BooleanBuffer {
    match nulls {
        Some(nulls) => &rows & nulls.inner(),
        None => rows,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_and_sparse_rows_are_narrowed_alike() {
        for (len, step) in [(0, 1), (63, 1), (64, 2), (200, 3), (1000, 37)] {
            let values: Vec<usize> = (0..len).collect();
            let within = BooleanBuffer::collect_bool(len + 3, |row| row % step == 3 % step).slice(3, len);
            let kept = keep_where(&within, &values, |value| value % 5 < 2);
            let expected: Vec<usize> = (0..len).filter(|row| row % step == 0 && row % 5 < 2).collect();
            assert_eq!(kept.set_indices().collect::<Vec<_>>(), expected);
        }
    }
}
