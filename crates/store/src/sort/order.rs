//! Compares a row of one set of arrays with a row of another.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, DynComparator, make_comparator};
use arrow::buffer::ScalarBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Int32Type, Int64Type, Time64MicrosecondType, TimeUnit,
    TimestampMicrosecondType,
};

use crate::Result;

const LEAST_GUESSED_ROWS: usize = 64;

pub struct Order {
    lanes: Vec<Lane>,
}

/// The usual key types get their own cases, which spares a call through a pointer for each value.
enum Lane {
    Long(ScalarBuffer<i64>, ScalarBuffer<i64>),
    Int(ScalarBuffer<i32>, ScalarBuffer<i32>),
    Bytes(BinaryArray, BinaryArray),
    Other(DynComparator),
}

pub(crate) enum Integers {
    Long(ScalarBuffer<i64>),
    Int(ScalarBuffer<i32>),
}

impl Integers {
    pub fn len(&self) -> usize {
        match self {
            Self::Long(values) => values.len(),
            Self::Int(values) => values.len(),
        }
    }

    pub fn bounds(&self) -> Option<(i64, i64)> {
        match self {
            Self::Long(values) => bounds(values),
            Self::Int(values) => bounds(values),
        }
    }
}

/// The lowest and highest value.
pub(crate) fn bounds<T: Copy + Ord + Into<i64>>(values: &[T]) -> Option<(i64, i64)> {
    let first = *values.first()?;
    if values[1..] == values[..values.len() - 1] {
        return Some((first.into(), first.into()));
    }
    let (low, high) = values.iter().fold((first, first), |(low, high), &value| (low.min(value), high.max(value)));
    Some((low.into(), high.into()))
}

/// The values of an array that has no NULLs and sorts as signed 32-bit or 64-bit integers do.
pub(crate) fn integers(array: &dyn Array) -> Option<Integers> {
    fn values<T: ArrowPrimitiveType>(array: &dyn Array) -> ScalarBuffer<T::Native> {
        array.as_primitive::<T>().values().clone()
    }
    Some(match array.data_type() {
        _ if array.null_count() > 0 => return None,
        DataType::Int64 => Integers::Long(values::<Int64Type>(array)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => Integers::Long(values::<TimestampMicrosecondType>(array)),
        DataType::Time64(TimeUnit::Microsecond) => Integers::Long(values::<Time64MicrosecondType>(array)),
        DataType::Int32 => Integers::Int(values::<Int32Type>(array)),
        DataType::Date32 => Integers::Int(values::<Date32Type>(array)),
        _ => return None,
    })
}

fn byte_strings(array: &dyn Array) -> Option<BinaryArray> {
    match array.data_type() {
        DataType::Utf8 if array.null_count() == 0 => Some(array.as_string::<i32>().clone().into()),
        DataType::Binary if array.null_count() == 0 => Some(array.as_binary().clone()),
        _ => None,
    }
}

impl Lane {
    fn new(left: &ArrayRef, right: &ArrayRef) -> Result<Self> {
        Ok(match (integers(left), integers(right)) {
            (Some(Integers::Long(left)), Some(Integers::Long(right))) => Self::Long(left, right),
            (Some(Integers::Int(left)), Some(Integers::Int(right))) => Self::Int(left, right),
            _ if let Some((left, right)) = byte_strings(left).zip(byte_strings(right)) => Self::Bytes(left, right),
            _ => Self::Other(make_comparator(left, right, SortOptions::default())?),
        })
    }

    #[inline(always)]
    fn cmp(&self, i: usize, j: usize) -> Ordering {
        match self {
            Self::Long(left, right) => left[i].cmp(&right[j]),
            Self::Int(left, right) => left[i].cmp(&right[j]),
            Self::Bytes(left, right) => left.value(i).cmp(right.value(j)),
            Self::Other(compare) => compare(i, j),
        }
    }

    fn equal_run(&self, i: usize, j: usize, limit: usize) -> usize {
        match self {
            Self::Long(left, right) => common_prefix(&left[i..i + limit], &right[j..j + limit]),
            Self::Int(left, right) => common_prefix(&left[i..i + limit], &right[j..j + limit]),
            _ => (0..limit).find(|step| self.cmp(i + step, j + step).is_ne()).unwrap_or(limit),
        }
    }
}

fn common_prefix<T: PartialEq>(left: &[T], right: &[T]) -> usize {
    let blocks = left.chunks_exact(32).zip(right.chunks_exact(32)).take_while(|(a, b)| a == b).count() * 32;
    blocks + left[blocks..].iter().zip(&right[blocks..]).take_while(|(a, b)| a == b).count()
}

impl Order {
    /// The arrays must be of the same types, pair by pair.
    pub fn new(left: &[ArrayRef], right: &[ArrayRef]) -> Result<Self> {
        Ok(Self { lanes: left.iter().zip(right).map(|(left, right)| Lane::new(left, right)).collect::<Result<_>>()? })
    }

    #[inline(always)]
    pub fn cmp(&self, left: usize, right: usize) -> Ordering {
        for lane in &self.lanes {
            let order = lane.cmp(left, right);
            if order.is_ne() {
                return order;
            }
        }
        Ordering::Equal
    }

    /// The first of the sorted `rows` on the right that is not below the `left` one.
    ///
    /// Integers tend to be spread evenly, so the search starts where that would put it. In a page that is not in the
    /// processor's cache, that saves most of the reads from memory.
    #[inline]
    pub(crate) fn seek(&self, left: usize, rows: Range<usize>) -> usize {
        let is_below = |row: usize| self.cmp(left, row).is_gt();
        let [wanted, first, last] = match self.lanes.first() {
            _ if rows.len() < LEAST_GUESSED_ROWS => return partition_point(rows, is_below),
            Some(Lane::Long(keys, own)) => [keys[left], own[rows.start], own[rows.end - 1]].map(|it| it as f64),
            Some(Lane::Int(keys, own)) => [keys[left], own[rows.start], own[rows.end - 1]].map(f64::from),
            _ => return partition_point(rows, is_below),
        };
        // With equal ends the share is not a number, which becomes 0.
        let ahead = ((wanted - first) / (last - first) * (rows.len() - 1) as f64) as usize;
        let guess = rows.start + ahead.min(rows.len() - 1);
        if is_below(guess) {
            return partition_point(guess + 1..rows.end, is_below);
        }
        guess - partition_point(0..guess - rows.start, |back| !is_below(guess - 1 - back))
    }

    /// How many rows in a row are equal from `left` and `right` on, up to `limit`.
    pub(crate) fn equal_run(&self, left: usize, right: usize, limit: usize) -> usize {
        // A window that doubles keeps one column from running far past the first difference in another.
        let (mut done, mut window) = (0, 2);
        while done < limit {
            let asked = window.min(limit - done);
            let run = self.lanes.iter().fold(asked, |run, lane| lane.equal_run(left + done, right + done, run));
            done += run;
            if run < asked {
                break;
            }
            window *= 4;
        }
        done
    }
}

/// The first index in `range` for which `before` is false. Quickest when that is near the start.
#[inline]
pub(crate) fn partition_point(range: Range<usize>, before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut step) = (range.start, 1);
    while low + step <= range.end && before(low + step - 1) {
        low += step;
        step *= 2;
    }
    let mut high = (low + step - 1).min(range.end);
    while low < high {
        let middle = low + (high - low) / 2;
        match before(middle) {
            true => low = middle + 1,
            false => high = middle,
        }
    }
    low
}

/// Where each run of equal rows starts, and then `len`.
pub(crate) fn group_starts(keys: &[ArrayRef], len: usize) -> Result<Vec<u32>> {
    fn mark<T: PartialEq>(differs: &mut [bool], values: &[T]) {
        let neighbours = values.iter().zip(values.get(1..).unwrap_or_default());
        differs.iter_mut().zip(neighbours).for_each(|(differs, (a, b))| *differs |= a != b);
    }
    let mut differs = vec![false; len.saturating_sub(1)];
    // Of sorted keys the last column changes most often, and is often enough to show that all are distinct.
    for key in keys.iter().rev() {
        match Lane::new(key, key)? {
            Lane::Long(values, _) => mark(&mut differs, &values),
            Lane::Int(values, _) => mark(&mut differs, &values),
            lane => differs.iter_mut().enumerate().for_each(|(i, d)| *d = *d || lane.cmp(i, i + 1).is_ne()),
        }
        if !differs.contains(&false) {
            return Ok((0..=len as u32).collect());
        }
    }
    let mut starts = Vec::with_capacity(len + 1);
    starts.extend((len > 0).then_some(0));
    starts.extend((1..).zip(differs).filter_map(|(row, differs)| differs.then_some(row)));
    starts.push(len as u32);
    Ok(starts)
}
