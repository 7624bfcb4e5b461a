//! Groups by one integer column whose values lie close together, as ids do. A value is its own place in a table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result;

use super::Grouping;

/// Values may span this many places however few rows there are. That is a megabyte.
const FREE_PLACES: usize = 1 << 18;
/// Beyond that, there may be this many places for each row so far, which is about the room that a hash table takes.
const PLACES_PER_ROW: usize = 8;
const MOST_PLACES: usize = 1 << 26;
const NO_GROUP: u32 = u32::MAX;

pub(super) struct Integers {
    data_type: DataType,
    /// The lowest and the highest value so far.
    bounds: Option<[i64; 2]>,
    /// The value of the first place.
    low: i64,
    places: Vec<u32>,
    /// Each group's value.
    values: Vec<i64>,
    group_of_null: Option<usize>,
    rows: usize,
}

impl Integers {
    pub fn takes(data_type: &DataType) -> bool {
        matches!(data_type, DataType::Int16 | DataType::Int32 | DataType::Int64 | DataType::Date32)
    }

    pub fn new(data_type: DataType) -> Self {
        Self { data_type, bounds: None, low: 0, places: Vec::new(), values: Vec::new(), group_of_null: None, rows: 0 }
    }

    /// Makes places for the values from `low` to `high`. `None` if they would be too many.
    fn cover(&mut self, low: i64, high: i64) -> Option<()> {
        let [lowest, highest] = self.bounds.map_or([low, high], |seen| [seen[0].min(low), seen[1].max(high)]);
        let most = (self.rows * PLACES_PER_ROW).clamp(FREE_PLACES, MOST_PLACES);
        if highest.abs_diff(lowest) >= most as u64 {
            return None;
        }
        if self.bounds.replace([lowest, highest]).is_none() {
            self.low = low;
        }
        if low < self.low {
            // As many places again keep values that descend from moving the table for each batch.
            let new_low = low.saturating_sub(self.places.len() as i64);
            let added = self.low.abs_diff(new_low) as usize;
            self.places.splice(..0, std::iter::repeat_n(NO_GROUP, added));
            self.low = new_low;
        }
        let len = self.places.len().max(high.abs_diff(self.low) as usize + 1);
        self.places.resize(len, NO_GROUP);
        Some(())
    }

    #[inline]
    fn group_of(&mut self, value: i64) -> usize {
        let group = &mut self.places[value.wrapping_sub(self.low) as usize];
        if *group == NO_GROUP {
            *group = self.values.len() as u32;
            self.values.push(value);
        }
        *group as usize
    }

    fn null_group(&mut self) -> usize {
        *self.group_of_null.get_or_insert_with(|| {
            self.values.push(0);
            self.values.len() - 1
        })
    }
}

impl Grouping for Integers {
    fn assign(&mut self, keys: &[ArrayRef]) -> Result<Option<Vec<usize>>> {
        let keys = cast(&keys[0], &DataType::Int64)?;
        let keys = keys.as_primitive::<Int64Type>();
        self.rows += keys.len();
        if let Some((low, high)) = min(keys).zip(max(keys))
            && self.cover(low, high).is_none()
        {
            return Ok(None);
        }
        if keys.null_count() == 0 {
            return Ok(Some(keys.values().iter().map(|&value| self.group_of(value)).collect()));
        }
        let group = |value| match value {
            Some(value) => self.group_of(value),
            None => self.null_group(),
        };
        Ok(Some(keys.iter().map(group).collect()))
    }

    fn len(&self) -> usize {
        self.values.len()
    }

    fn size(&self) -> usize {
        self.places.capacity() * size_of::<u32>() + self.values.capacity() * size_of::<i64>()
    }

    fn into_keys(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        let nulls = self.group_of_null.map(|null| (0..self.values.len()).map(|group| group != null).collect());
        let values: ArrayRef = Arc::new(Int64Array::new(self.values.into(), nulls));
        Ok(vec![cast(&values, &self.data_type)?])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_grows_both_ways_until_values_are_too_far_apart() {
        for origin in [0, i64::MIN + 9, i64::MAX - 9] {
            let mut groups = Box::new(Integers::new(DataType::Int64));
            let keys = |offsets: &[Option<i64>]| -> ArrayRef {
                Arc::new(offsets.iter().map(|offset| offset.map(|it| origin + it)).collect::<Int64Array>())
            };
            assert_eq!(groups.assign(&[keys(&[None])]).unwrap().unwrap(), [0]);
            assert_eq!(groups.assign(&[keys(&[Some(0), Some(9), Some(0)])]).unwrap().unwrap(), [1, 2, 1]);
            assert_eq!(groups.assign(&[keys(&[Some(-9), None, Some(9)])]).unwrap().unwrap(), [3, 0, 2]);
            assert_eq!(groups.assign(&[Arc::new(Int64Array::from(vec![1 << 40]))]).unwrap(), None);
            assert_eq!(groups.into_keys().unwrap(), [keys(&[None, Some(0), Some(9), Some(-9)])]);
        }
    }
}
