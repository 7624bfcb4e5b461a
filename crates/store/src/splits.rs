//! Cuts a table's keys into ranges, so that workers which each write one range write files that do not overlap.
//!
//! The cuts come from a sample. A poor sample makes ranges of unlike sizes, and never a wrong result.

use rayon::prelude::*;

use crate::parts::{Part, Placed};
use crate::segment::Class;
use crate::sort::{Order, partition_point};
use crate::{Column, Frame, KeySet, Result, Table, TableDef};

/// Keys in order. Range n has the keys from split n - 1 up to, but without, split n.
pub struct Splits {
    columns: Vec<Column>,
    keys: Frame,
}

const SAMPLES_PER_RANGE: usize = 8;

impl Splits {
    /// At most so many `ranges`, which share the sample's keys evenly.
    pub fn of_sample(def: &TableDef, sample: &Frame, ranges: usize) -> Result<Self> {
        let columns = def.columns_of(&def.key)?;
        if columns.is_empty() || sample.is_empty() {
            return Ok(Self { keys: Frame::default().conform(&columns)?, columns });
        }
        let keys = sample.clone().retain(|id, _| def.key.contains(&id)).conform(&columns)?;
        let sorted = KeySet::new(def, &keys)?.frame();
        let ranges = ranges.min(sorted.len());
        let keys = sorted.take((1..ranges).map(|range| (range * sorted.len() / ranges) as u32).collect())?;
        Ok(Self { columns, keys })
    }

    pub fn ranges(&self) -> usize {
        self.keys.len() + 1
    }

    /// The range of each of `rows`.
    pub fn range_of(&self, rows: &Frame) -> Result<Vec<usize>> {
        let values = |frame: &Frame| self.columns.iter().map(|column| frame.values(column)).collect::<Result<Vec<_>>>();
        let order = Order::new(&values(&self.keys)?, &values(rows)?)?;
        let splits = self.keys.len();
        let mut range = 0;
        let find = |row: usize| {
            let is_at_or_before = |split: usize| order.cmp(split, row).is_le();
            // Neighbours tend to share a range.
            if (range > 0 && !is_at_or_before(range - 1)) || (range < splits && is_at_or_before(range)) {
                range = partition_point(0..splits, is_at_or_before);
            }
            range
        };
        Ok((0..rows.len()).map(find).collect())
    }

    /// Only the splits around one range, and its number among them.
    pub(crate) fn around(&self, range: usize) -> (Self, usize) {
        let first = range.saturating_sub(1);
        let keys = self.keys.slice(first, (range + 1).min(self.keys.len()) - first);
        (Self { columns: self.columns.clone(), keys }, range - first)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        self.keys.encode()
    }

    pub fn decode(def: &TableDef, bytes: &[u8]) -> Result<Self> {
        Ok(Self { columns: def.columns_of(&def.key)?, keys: Frame::decode(bytes.to_vec().into())? })
    }
}

impl Table {
    /// At most so many `ranges`, which share the present rows evenly.
    pub fn splits(&self, ranges: usize) -> Result<Splits> {
        self.splits_of(&self.parts_of(Class::Rows)?, ranges)
    }

    /// The same for the records of some segments.
    pub(crate) fn splits_of(&self, parts: &[Placed], ranges: usize) -> Result<Splits> {
        let rows_of = |(_, part): &Placed| u64::from(part.segment.meta.rows);
        let total: u64 = parts.iter().map(rows_of).sum();
        let stride = (total / (ranges * SAMPLES_PER_RANGE) as u64).max(1);
        let mut picks = Vec::new();
        let mut next = stride / 2;
        for placed in parts {
            let rows: Vec<u32> = (next..rows_of(placed)).step_by(stride as usize).map(|row| row as u32).collect();
            next = next + rows.len() as u64 * stride - rows_of(placed);
            if !rows.is_empty() && ranges > 1 {
                picks.push((placed, rows));
            }
        }
        let key = self.def.columns_of(&self.def.key)?;
        let sample = |((index, part), rows): &(&Placed, Vec<u32>)| match self.key_bounds(part)? {
            // A large table gives at most one key of a file, which need not be opened for that.
            Some(bounds) if rows.len() == 1 => Ok(bounds.slice(0, 1)),
            _ => self.take(*index, &key, rows),
        };
        let samples = picks.par_iter().map(sample).collect::<Result<Vec<_>>>()?;
        Splits::of_sample(&self.def, &Frame::concat(&samples)?, ranges)
    }

    /// Two keys between which all of a file's lie, if its summary tells.
    pub(crate) fn key_bounds(&self, part: &Part) -> Result<Option<Frame>> {
        let segment = &part.segment;
        let Some(summary) = segment.summary(&self.context)? else { return Ok(None) };
        let is_sorted = segment.meta.sorted_by == self.def.key;
        let mut bounds = Frame::new(2);
        for column in self.def.columns_of(&self.def.key)? {
            // Of a clustered file, each column's extremes make keys that no row need have.
            let ends = match is_sorted {
                true => summary.first(&column).zip(summary.last(&column)),
                false => summary
                    .min(&column)
                    .zip(summary.max(&column))
                    .filter(|(low, high)| column.not_null && low.null_count() + high.null_count() == 0),
            };
            let Some((low, high)) = ends else { return Ok(None) };
            bounds.set(column.id, arrow::compute::concat(&[&low, &high])?);
        }
        Ok(Some(bounds))
    }
}
