//! Statistics in which a zone is a whole file, or all the files of a manifest. Here a count of NULLs can be unknown too.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, UInt64Array};
use arrow::compute::{sum, take};
use arrow::datatypes::UInt64Type;

use super::zones::{Stat, ZoneStats, extremes, is_worth_bounds};
use crate::sort::Order;
use crate::{Column, ColumnId, Frame, Result};

/// The column with each zone's number of rows.
pub(super) const ROWS: ColumnId = 5 << 26;

impl ZoneStats {
    /// A zone for each of `summaries`, which must not differ in the type of any column.
    pub(crate) fn stack(summaries: &[&Self]) -> Result<Self> {
        let none: ArrayRef = Arc::new(UInt64Array::from(vec![0]));
        let complete = |summary: &&Self| {
            let mut frame = summary.frame().clone().with(ROWS, summary.row_counts());
            for (id, _) in summary.frame().iter().filter(|(id, _)| Stat::Min.is_in(*id)) {
                if frame.get(Stat::Nulls.of(id)).is_none() {
                    frame.set(Stat::Nulls.of(id), none.clone());
                }
            }
            frame
        };
        Ok(Self::of_files(Frame::concat(&summaries.iter().map(complete).collect::<Vec<_>>())?))
    }

    /// One of the summaries that were stacked: that of a file of so many `rows`, which is `sorted_by` these columns.
    pub(super) fn unstack(&self, zone: usize, rows: u32, sorted_by: &[ColumnId]) -> Self {
        let had = |id: ColumnId, _: &ArrayRef| match Stat::First.is_in(id) || Stat::Last.is_in(id) {
            true => sorted_by.contains(&Stat::column_of(id)),
            false => self.frame().get(Stat::Nulls.of(Stat::column_of(id))).is_some_and(|nulls| nulls.is_valid(zone)),
        };
        Self::of_file(self.frame().clone().retain(had).slice(zone, 1), rows)
    }

    /// Only the bounds and counts of `columns`, in their types.
    pub(crate) fn conformed(&self, columns: &[Column]) -> Frame {
        let mut frame = Frame::new(self.zones()).with(ROWS, self.row_counts());
        for column in columns.iter().filter(|column| is_worth_bounds(column.id, &column.data_type)) {
            if let (Some(lows), Some(highs), Some(nulls)) =
                (self.min(column), self.max(column), self.null_counts(column))
            {
                frame.set(Stat::Min.of(column.id), lows);
                frame.set(Stat::Max.of(column.id), highs);
                frame.set(Stat::Nulls.of(column.id), nulls);
            }
        }
        frame
    }

    /// As `conformed`, with all the zones taken as one.
    pub(crate) fn hull(&self, columns: &[Column]) -> Result<Frame> {
        let zones = self.conformed(columns);
        let rows = zones.column(ROWS)?.as_primitive::<UInt64Type>();
        let mut hull = Frame::new(1).with(ROWS, total(rows));
        for column in columns {
            let Some(nulls) = zones.get(Stat::Nulls.of(column.id)) else { continue };
            let nulls = nulls.as_primitive::<UInt64Type>();
            hull.set(Stat::Nulls.of(column.id), total(nulls));
            for stat in [Stat::Min, Stat::Max] {
                let bounds = zones.column(stat.of(column.id))?;
                // A zone that has values but no bound could have any.
                let has_no_values = |zone: usize| nulls.is_valid(zone) && nulls.value(zone) == rows.value(zone);
                let is_known = (0..zones.len()).all(|zone| bounds.is_valid(zone) || has_no_values(zone));
                let order = Order::new(std::slice::from_ref(bounds), std::slice::from_ref(bounds))?;
                let (lowest, highest) = extremes(bounds, &order, 0..zones.len());
                let row = if matches!(stat, Stat::Min) { lowest } else { highest };
                hull.set(stat.of(column.id), take(bounds, &UInt32Array::from(vec![row.filter(|_| is_known)]), None)?);
            }
        }
        Ok(hull)
    }
}

/// Unknown if any of the counts is.
fn total(counts: &UInt64Array) -> ArrayRef {
    Arc::new(UInt64Array::from(vec![sum(counts).filter(|_| counts.null_count() == 0)]))
}
