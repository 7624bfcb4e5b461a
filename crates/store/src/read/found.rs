//! Rows that have been found, and are read a few megabytes at a time.

use std::ops::Range;

use super::lookup::each;
use super::{Address, KeySet, Match, Table};
use crate::parts::Part;
use crate::segment::Class;
use crate::{Column, Frame, Result};

const FRAME_BYTES: u64 = 4 << 20;

/// It knows how many rows there are before it has read any.
pub struct Found {
    table: Table,
    columns: Vec<Column>,
    /// For each segment that has some, its place and its rows in order. The next segment is last.
    parts: Vec<(usize, std::vec::IntoIter<u32>)>,
}

impl Found {
    pub(super) fn new(table: &Table, columns: &[Column], parts: impl Iterator<Item = (usize, Vec<u32>)>) -> Self {
        let parts = parts.filter(|(_, rows)| !rows.is_empty()).map(|(index, rows)| (index, rows.into_iter()));
        let mut parts: Vec<_> = parts.collect();
        parts.reverse();
        Self { table: table.clone(), columns: columns.to_vec(), parts }
    }

    /// How many rows are still to come.
    pub fn rows(&self) -> usize {
        self.parts.iter().map(|(_, rows)| rows.len()).sum()
    }
}

impl Iterator for Found {
    type Item = Result<Frame>;

    fn next(&mut self) -> Option<Result<Frame>> {
        let mut addresses = Vec::new();
        let mut room = FRAME_BYTES;
        while room > 0
            && let Some((index, rows)) = self.parts.last_mut()
        {
            let width = match self.table.part(*index) {
                Ok(part) => part.segment.meta.bytes / u64::from(part.segment.meta.rows.max(1)) + 1,
                Err(error) => return Some(Err(error)),
            };
            let count = rows.len().min(room.div_ceil(width) as usize);
            addresses.extend(rows.take(count).map(|row| Address::new(*index, row)));
            room = room.saturating_sub(count as u64 * width);
            if rows.len() == 0 {
                self.parts.pop();
            }
        }
        self.table.count_read(addresses.len());
        (!addresses.is_empty()).then(|| self.table.gather(&addresses, &self.columns))
    }
}

impl Table {
    /// As `lookup`, for keys that may have any number of rows.
    pub fn find(&self, keys: &KeySet, columns: &[Column]) -> Result<Found> {
        let keys = keys.widened(self.object.table()?)?;
        let parts = self.parts_with(&keys, |outline| self.has_rows_in(outline))?;
        let rows = each(&parts, keys.len(), |(index, part)| Ok((*index, self.rows_with(&keys, part)?)))?;
        Ok(Found::new(self, columns, rows.into_iter()))
    }

    /// The rows of one segment that have one of `keys`, in order.
    pub(super) fn rows_with(&self, keys: &KeySet, part: &Part) -> Result<Vec<u32>> {
        let located = keys.locate(&self.context, &self.def, &part.segment)?;
        self.count_read(located.searched);
        let mut rows: Vec<u32> = located.matches.into_iter().flat_map(Match::rows).collect();
        if !rows.is_empty() {
            let single_rows = rows.iter().map(|&row| row..row + 1).filter(|_| !self.is_current());
            let absent = self.absent(part, &single_rows.collect::<Vec<Range<u32>>>(), Class::Rows)?;
            rows.retain(|&row| !absent.contains(row));
        }
        Ok(rows)
    }
}
