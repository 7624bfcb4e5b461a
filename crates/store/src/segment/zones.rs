//! Statistics for each page of a file, or for a whole file.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, UInt64Array};
use arrow::datatypes::DataType;

use super::stacked::ROWS;
use crate::column::keeps_order;
use crate::frame::cast;
use crate::sort::{Integers, Order, integers};
use crate::{Column, ColumnId, Frame, Result, system};

/// Longer bounds are not worth their room.
const LONGEST_BOUND: usize = 128;

#[derive(Clone, Copy)]
pub(crate) enum Stat {
    Min = 0,
    Max = 1,
    Nulls = 2,
    /// The values of the zone's first and last rows, kept for the columns that the file is sorted by.
    First = 3,
    Last = 4,
}

impl Stat {
    pub(super) fn of(self, column: ColumnId) -> ColumnId {
        column | (self as u32) << 26
    }

    /// Whether `id` is this statistic of some column.
    pub(super) fn is_in(self, id: ColumnId) -> bool {
        id >> 26 == self as u32
    }

    pub(super) fn column_of(id: ColumnId) -> ColumnId {
        id & ((1 << 26) - 1)
    }
}

/// One entry for each zone: a fixed number of consecutive rows, or whole files. A NULL or absent bound is unknown.
#[derive(Debug)]
pub struct ZoneStats {
    stats: Frame,
    rows: u32,
    zone_rows: u32,
}

impl ZoneStats {
    /// The statistics of `frame` by zone, and as a whole.
    pub(crate) fn compute(frame: &Frame, sorted_by: &[ColumnId], zone_rows: usize) -> Result<(Self, Self)> {
        let zones: Vec<_> = (0..frame.len()).step_by(zone_rows).map(|at| at..frame.len().min(at + zone_rows)).collect();
        let (mut by_zone, mut whole) = (Frame::new(zones.len()), Frame::new(1));
        for (id, array) in frame.iter() {
            let mut record = |stat: Stat, each: Vec<Option<u32>>, overall: Option<u32>| -> Result<()> {
                by_zone.set(stat.of(id), arrow::compute::take(array, &UInt32Array::from(each), None)?);
                whole.set(stat.of(id), arrow::compute::take(array, &UInt32Array::from(vec![overall]), None)?);
                Ok(())
            };
            if sorted_by.contains(&id) {
                record(Stat::First, zones.iter().map(|zone| Some(zone.start as u32)).collect(), Some(0))?;
                let last = Some(frame.len() as u32 - 1);
                record(Stat::Last, zones.iter().map(|zone| Some(zone.end as u32 - 1)).collect(), last)?;
            }
            if !is_worth_bounds(id, array.data_type()) {
                continue;
            }
            let order = Order::new(std::slice::from_ref(array), std::slice::from_ref(array))?;
            let (lows, highs): (Vec<_>, Vec<_>) =
                zones.iter().map(|zone| extremes(array, &order, zone.clone())).unzip();
            let lowest = lows.iter().flatten().copied().min_by(|&a, &b| order.cmp(a as usize, b as usize));
            let highest = highs.iter().flatten().copied().max_by(|&a, &b| order.cmp(a as usize, b as usize));
            let short = |row: Option<u32>| row.filter(|&row| length(array, row as usize) <= LONGEST_BOUND);
            record(Stat::Min, lows.into_iter().map(short).collect(), short(lowest))?;
            record(Stat::Max, highs.into_iter().map(short).collect(), short(highest))?;
            if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
                let counts = zones.iter().map(|zone| nulls.slice(zone.start, zone.len()).null_count() as u64);
                by_zone.set(Stat::Nulls.of(id), Arc::new(UInt64Array::from_iter_values(counts)));
                whole.set(Stat::Nulls.of(id), Arc::new(UInt64Array::from(vec![nulls.null_count() as u64])));
            }
        }
        let rows = frame.len() as u32;
        Ok((
            Self { stats: by_zone, rows, zone_rows: zone_rows as u32 },
            Self { stats: whole, rows, zone_rows: u32::MAX },
        ))
    }

    /// The summary of a file of so many rows.
    pub(crate) fn of_file(stats: Frame, rows: u32) -> Self {
        Self { stats, rows, zone_rows: u32::MAX }
    }

    /// Zones that are no ranges of one file, and so bring their numbers of rows with them.
    pub(crate) fn of_files(stats: Frame) -> Self {
        Self::of_file(stats, 0)
    }

    pub(crate) fn frame(&self) -> &Frame {
        &self.stats
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        self.stats.encode()
    }

    pub(crate) fn decode(bytes: bytes::Bytes, rows: u32, zone_rows: u32) -> Result<Self> {
        Ok(Self { stats: Frame::decode(bytes)?, rows, zone_rows })
    }

    pub fn zones(&self) -> usize {
        self.stats.len()
    }

    /// As `UInt64`.
    pub fn row_counts(&self) -> ArrayRef {
        let counts = (0..self.zones()).map(|zone| self.rows_of(zone).len() as u64);
        self.stats.get(ROWS).cloned().unwrap_or_else(|| Arc::new(UInt64Array::from_iter_values(counts)))
    }

    pub(crate) fn rows_of(&self, zone: usize) -> Range<u32> {
        let start = |zone: usize| (zone as u32).saturating_mul(self.zone_rows).min(self.rows);
        start(zone)..start(zone + 1)
    }

    /// The rows of the given zones, which ascend.
    pub(crate) fn ranges(&self, zones: impl Iterator<Item = usize>) -> Vec<Range<u32>> {
        let mut ranges: Vec<Range<u32>> = Vec::new();
        for rows in zones.map(|zone| self.rows_of(zone)) {
            match ranges.last_mut() {
                Some(last) if last.end == rows.start => last.end = rows.end,
                _ => ranges.push(rows),
            }
        }
        ranges
    }

    pub(crate) fn get(&self, stat: Stat, column: &Column) -> Option<ArrayRef> {
        let stored = self.stats.get(stat.of(column.id))?;
        keeps_order(stored.data_type(), &column.data_type).then(|| cast(stored, &column.data_type).ok())?
    }

    pub fn min(&self, column: &Column) -> Option<ArrayRef> {
        self.get(Stat::Min, column)
    }

    pub fn max(&self, column: &Column) -> Option<ArrayRef> {
        self.get(Stat::Max, column)
    }

    /// The value in each zone's first row, for a column that the segment is sorted by.
    pub fn first(&self, column: &Column) -> Option<ArrayRef> {
        self.get(Stat::First, column)
    }

    pub fn last(&self, column: &Column) -> Option<ArrayRef> {
        self.get(Stat::Last, column)
    }

    /// As `UInt64`.
    pub fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        self.stats.get(Stat::Min.of(column.id))?;
        let none = || Arc::new(UInt64Array::from(vec![0; self.zones()])) as ArrayRef;
        Some(self.stats.get(Stat::Nulls.of(column.id)).cloned().unwrap_or_else(none))
    }
}

/// Floats go without, since SQL and the sort order disagree on zero's sign.
pub(super) fn is_worth_bounds(id: ColumnId, data_type: &DataType) -> bool {
    let searched = id < system::FIRST || id == system::VERSION || id == system::END_VERSION;
    searched && !data_type.is_nested() && !data_type.is_floating() && !matches!(data_type, DataType::Interval(_))
}

fn length(array: &ArrayRef, row: usize) -> usize {
    match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().value(row).len(),
        DataType::Binary => array.as_binary::<i32>().value(row).len(),
        _ => 0,
    }
}

/// The rows that hold the lowest and highest value of a zone.
pub(super) fn extremes(array: &ArrayRef, order: &Order, zone: Range<usize>) -> (Option<u32>, Option<u32>) {
    fn of<T: Copy + Ord>(values: &[T], start: usize) -> (Option<u32>, Option<u32>) {
        let row = |wanted: Option<T>| values.iter().position(|&v| Some(v) == wanted).map(|at| (start + at) as u32);
        (row(values.iter().copied().min()), row(values.iter().copied().max()))
    }
    match integers(array) {
        Some(Integers::Long(values)) => of(&values[zone.clone()], zone.start),
        Some(Integers::Int(values)) => of(&values[zone.clone()], zone.start),
        None => {
            let nulls = array.nulls();
            let mut rows = zone.filter(|&row| nulls.is_none_or(|nulls| nulls.is_valid(row)));
            let Some(first) = rows.next() else { return (None, None) };
            let (low, high) = rows.fold((first, first), |(low, high), row| match order.cmp(row, low).is_lt() {
                true => (row, high),
                false => (low, if order.cmp(row, high).is_gt() { row } else { high }),
            });
            (Some(low as u32), Some(high as u32))
        }
    }
}
