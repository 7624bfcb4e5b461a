//! Reading stored records whole, whether current or ended.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Int64Array, UInt8Array};

use super::{Hit, KeySet, Table};
use crate::record::Reason;
use crate::segment::Class;
use crate::system::{self, *};
use crate::{Column, Frame, Result};

impl Table {
    /// `columns`, and all that a record has besides.
    pub(crate) fn record_columns(columns: &[Column]) -> Vec<Column> {
        [columns, &system::columns(&RECORD), &system::columns(&END)].concat()
    }

    /// The records at `rows` of a segment, each with its end if it has one. A clone's foreign rows are left out.
    pub(crate) fn records(&self, index: usize, columns: &[Column], rows: &[u32]) -> Result<Frame> {
        let mut frame = self.take(index, &Self::record_columns(columns), rows)?;
        let ends = self.part(index)?.masks.ends(&self.context, 0, i64::MAX)?;
        if ends.is_empty() {
            return Ok(frame);
        }
        let end_of = |row: &u32| ends.binary_search_by_key(row, |end| end.row).ok().map(|at| ends[at]);
        let ends: Vec<_> = rows.iter().map(end_of).collect();
        frame.set_ints(END_VERSION, ends.iter().map(|end| end.map(|end| end.version)).collect::<Int64Array>());
        frame.set_ints(END_ORDINAL, ends.iter().map(|end| end.map(|end| end.ordinal)).collect::<Int64Array>());
        frame.set(END_REASON, Arc::new(ends.iter().map(|end| end.map(|end| end.reason.0)).collect::<UInt8Array>()));
        frame.filter_by(|at| ends[at].is_none_or(|end| end.reason != Reason::FOREIGN))
    }

    /// Leaves out the rows that lie in a cloned segment but were never part of the clone.
    pub(crate) fn drop_foreign(&self, hits: &mut Vec<Hit>) -> Result<()> {
        for index in hits.iter().map(|hit| hit.address.part()).collect::<BTreeSet<_>>() {
            let foreign = self.foreign_rows(index)?;
            if !foreign.is_empty() {
                hits.retain(|hit| hit.address.part() != index || foreign.binary_search(&hit.address.row()).is_err());
            }
        }
        Ok(())
    }

    /// In ascending order; none unless the segment is a clone's.
    pub(super) fn foreign_rows(&self, index: usize) -> Result<Vec<u32>> {
        let part = self.part(index)?;
        if part.segment.meta.cloned_from_ordinal.is_none() {
            return Ok(Vec::new());
        }
        let ends = part.masks.ends(&self.context, 0, part.segment.meta.versions.0)?;
        Ok(ends.iter().filter(|end| end.reason == Reason::FOREIGN).map(|end| end.row).collect())
    }

    /// Every record of `keys`, current or not.
    pub(crate) fn records_of(&self, keys: &KeySet) -> Result<Frame> {
        let (mut hits, mut ended) = self.hits(keys, &Class::ALL)?;
        hits.append(&mut ended);
        hits.sort_unstable_by_key(|hit| hit.address);
        let frames = hits.chunk_by(|a, b| a.address.part() == b.address.part()).map(|hits| {
            let rows: Vec<u32> = hits.iter().map(|hit| hit.address.row()).collect();
            self.records(hits[0].address.part(), &self.def.columns, &rows)
        });
        Frame::concat(&frames.collect::<Result<Vec<_>>>()?)
    }
}
