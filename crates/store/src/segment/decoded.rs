//! Reads a file a zone at a time, through the pages that have been decoded before.
//!
//! A lookup must decode a whole page of the key to find one row in it, and a commit's views then look the same rows up
//! again. So a file that is often read sparsely has its pages kept. Dense reads pass them by, as they would only push out
//! what is useful.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{Array, ArrayRef};

use super::memo::Item;
use super::{DataFile, Segment};
use crate::store::Context;
use crate::{Column, Frame, Result};

/// A read is sparse if it wants at most one row in this many of its zones' rows.
const SPARSE: usize = 8;
/// Fresh memory for a page costs about as much as decoding it this many times.
const READS_BEFORE_KEEPING: usize = 4;

impl DataFile {
    /// Counts a read of so many `rows` in so many `zones`, and says whether it should go through the kept pages.
    pub fn keeps_pages(&self, context: &Context, rows: usize, zones: usize) -> Result<bool> {
        let footer = self.footer(context)?;
        let is_sparse = rows * SPARSE <= zones * footer.zones.rows_of(0).len();
        let often = READS_BEFORE_KEEPING * footer.zones.zones();
        Ok(is_sparse && footer.sparse_reads.fetch_add(zones, Ordering::Relaxed) >= often)
    }

    /// A frame for each of the ascending `zones`, with those of `columns` that the file has.
    pub fn read_zones(
        &self,
        context: &Context,
        columns: &[Column],
        zones: &[usize],
        keeps: bool,
    ) -> Result<Vec<Frame>> {
        let stats = self.zones(context)?;
        let read = |columns: &[Column], zones: &[usize]| -> Result<Vec<Frame>> {
            self.read(context, columns, &stats.ranges(zones.iter().copied()), stats.rows_of(0).len())?.collect()
        };
        if !keeps {
            return read(columns, zones);
        }
        let mut frames: Vec<Frame> = zones.iter().map(|&zone| Frame::new(stats.rows_of(zone).len())).collect();
        for column in columns {
            if self.stored_type(context, column.id)?.is_none() {
                continue;
            }
            let mut missing = Vec::new();
            for (frame, &zone) in frames.iter_mut().zip(zones) {
                match context.memo.get::<ArrayRef>(self.id, Item::Page(column.id, zone)) {
                    Some(page) => frame.set(column.id, ArrayRef::clone(&page)),
                    None => missing.push((frame, zone)),
                }
            }
            if missing.is_empty() {
                continue;
            }
            let decoded =
                read(std::slice::from_ref(column), &missing.iter().map(|(_, zone)| *zone).collect::<Vec<_>>())?;
            for ((frame, zone), decoded) in missing.into_iter().zip(decoded) {
                let page = decoded.column(column.id)?;
                let bytes = page.get_array_memory_size();
                context.memo.keep(self.id, Item::Page(column.id, zone), Arc::new(page.clone()), bytes);
                frame.set(column.id, page.clone());
            }
        }
        Ok(frames)
    }
}

impl Segment {
    /// Of the ascending `rows`, the columns that are worth keeping: numbers and times, if the rows are few.
    pub(super) fn take_through_pages(&self, context: &Context, columns: &[Column], rows: &[u32]) -> Result<Frame> {
        let mut taken = Frame::new(rows.len());
        let Some(file) = self.file().filter(|_| !rows.is_empty()) else { return Ok(taken) };
        let mut worth_keeping = Vec::new();
        for column in columns.iter().filter(|column| !self.overrides(column.id)) {
            if file.stored_type(context, column.id)?.is_some_and(|stored| stored.is_primitive()) {
                worth_keeping.push(column);
            }
        }
        if worth_keeping.is_empty() {
            return Ok(taken);
        }
        let stats = file.zones(context)?;
        let zone_rows = stats.rows_of(0).len();
        let mut zones = Vec::new();
        let mut places = Vec::with_capacity(rows.len());
        for &row in rows {
            let zone = row as usize / zone_rows;
            if zones.last() != Some(&zone) {
                zones.push(zone);
            }
            places.push((zones.len() - 1, row as usize % zone_rows));
        }
        if !file.keeps_pages(context, rows.len(), zones.len())? {
            return Ok(taken);
        }
        for column in worth_keeping {
            let frames = file.read_zones(context, std::slice::from_ref(column), &zones, true)?;
            let pages = frames.iter().map(|frame| Ok(frame.column(column.id)?.as_ref()));
            taken.set(column.id, arrow::compute::interleave(&pages.collect::<Result<Vec<_>>>()?, &places)?);
        }
        Ok(taken)
    }
}
