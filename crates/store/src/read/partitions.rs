//! Partitions named by digests of their values, so that a note of one can be kept after its rows have been erased.

use std::collections::BTreeSet;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, UInt64Type};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{KeySet, Table};
use crate::erased::digests;
use crate::parts::Part;
use crate::segment::Class;
use crate::sort::group_starts;
use crate::{Column, ColumnId, Frame, KeyDigest, Result, TableDef};

/// Some of a table's partitions. Its columns must pass [`TableDef::can_name_partitions`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partitions {
    pub columns: Vec<ColumnId>,
    pub digests: BTreeSet<KeyDigest>,
}

impl TableDef {
    /// Whether equal values of these columns always have one digest. A float's zero has two, for one.
    pub fn can_name_partitions(&self, columns: &[ColumnId]) -> bool {
        use DataType::*;
        let is_exact = |of: &DataType| {
            of.is_integer() || matches!(of, Utf8 | Boolean | Date32 | Timestamp(..) | Decimal128(..) | Decimal256(..))
        };
        !columns.is_empty() && columns.iter().all(|&id| self.column(id).is_ok_and(|it| is_exact(&it.data_type)))
    }

    /// The partitions that `rows` lie in.
    pub fn partitions_of(&self, columns: &[ColumnId], rows: &Frame) -> Result<Vec<KeyDigest>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let typed = self.columns_of(columns)?;
        let (_, heads) = runs(rows, &typed)?;
        digests(&typed, &KeySet::new(self, &heads)?.frame())
    }
}

/// Where each run of rows that agree in `columns` starts, with the end last; and the values of each run.
fn runs(rows: &Frame, columns: &[Column]) -> Result<(Vec<u32>, Frame)> {
    let ids: Vec<ColumnId> = columns.iter().map(|column| column.id).collect();
    let values = rows.clone().retain(|id, _| ids.contains(&id)).conform(columns)?;
    let starts = group_starts(&values.arrays(&ids)?, values.len())?;
    let heads = values.take(starts[..starts.len() - 1].to_vec())?;
    Ok((starts, heads))
}

impl Table {
    /// How many of the present rows lie in `partitions`.
    pub fn count_within(&self, partitions: &Partitions) -> Result<u64> {
        let mut count = 0;
        for (_, part) in self.parts_of(Class::Rows)? {
            count += self.rows_within(&part, partitions)?.difference_len(part.masks.all(&self.context)?);
        }
        Ok(count)
    }

    /// The rows of a segment that lie in `partitions`, masked or not. A file of one partition is not opened.
    pub(crate) fn rows_within(&self, part: &Part, partitions: &Partitions) -> Result<RoaringBitmap> {
        let segment = &part.segment;
        let mut within = RoaringBitmap::new();
        if let Some(only) = self.sole_partition(part, &partitions.columns)? {
            if partitions.digests.contains(&only) {
                within.insert_range(0..segment.meta.rows);
            }
            return Ok(within);
        }
        let columns = self.def.columns_of(&partitions.columns)?;
        let (starts, heads) = runs(&segment.read(&self.context, &columns, &segment.all_rows())?, &columns)?;
        for (run, digest) in starts.windows(2).zip(digests(&columns, &heads)?) {
            if partitions.digests.contains(&digest) {
                within.insert_range(run[0]..run[1]);
            }
        }
        Ok(within)
    }

    /// The partition of all of a segment's rows, if its summary shows that they have one.
    pub(crate) fn sole_partition(&self, part: &Part, columns: &[ColumnId]) -> Result<Option<KeyDigest>> {
        let Some(summary) = part.segment.summary(&self.context)? else { return Ok(None) };
        let columns = self.def.columns_of(columns)?;
        let mut values = Frame::new(1);
        for column in &columns {
            let has_no_nulls =
                summary.null_counts(column).is_some_and(|it| it.as_primitive::<UInt64Type>().value(0) == 0);
            match summary.min(column).zip(summary.max(column)) {
                Some((low, high)) if has_no_nulls && low.is_valid(0) && *low == *high => values.set(column.id, low),
                _ => return Ok(None),
            }
        }
        Ok(digests(&columns, &values)?.pop())
    }
}
