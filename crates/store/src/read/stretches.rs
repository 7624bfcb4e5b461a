//! Reading ranges of a table that is sorted by a binary column, or only the first or last rows of each.
//!
//! Each segment is sorted, so a range is two positions in it. Finding one decodes at most one page of the key column.
//! Where only a few rows are wanted, segments take turns from the nearest on, until no other can have a nearer row.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use roaring::RoaringBitmap;

use super::{Found, Table};
use crate::parts::Part;
use crate::segment::Class;
use crate::sort::partition_point;
use crate::{Column, Error, Result, ZoneStats};

/// A segment forgets its decoded pages when it has this many.
const PAGES_KEPT: usize = 64;

/// The rows whose key is at least `low`, and below `high`.
#[derive(Clone, Copy, Debug)]
pub struct Stretch<'a> {
    pub low: &'a [u8],
    pub high: &'a [u8],
    /// No more than this many are wanted: the first, or the last.
    pub rows: usize,
    pub from_end: bool,
    /// Whether all rows that have the key of a wanted one are wanted too.
    pub with_ties: bool,
}

impl Stretch<'_> {
    /// Less if `a` is nearer to the end that is read from.
    fn compare(&self, a: &[u8], b: &[u8]) -> Ordering {
        if self.from_end { b.cmp(a) } else { a.cmp(b) }
    }

    fn wants(&self, taken: usize, last: Option<&[u8]>, key: &[u8]) -> bool {
        taken < self.rows || (self.with_ties && last == Some(key))
    }
}

/// The keys of one segment.
struct Keys<'a> {
    table: &'a Table,
    column: &'a Column,
    index: usize,
    part: &'a Part,
    masked: Arc<RoaringBitmap>,
    lowest: Vec<u8>,
    highest: Vec<u8>,
    page_rows: u32,
    /// The first key of each page, once it has been needed.
    fences: Option<BinaryArray>,
    pages: HashMap<u32, BinaryArray>,
    found: RoaringBitmap,
}

/// A row that may be among those wanted.
struct Candidate {
    key: Vec<u8>,
    segment: usize,
    row: u32,
}

fn unsorted() -> Error {
    Error::Internal("a table is not sorted by a binary column".into())
}

impl<'a> Keys<'a> {
    fn open(table: &'a Table, column: &'a Column, index: usize, part: &'a Part) -> Result<Self> {
        let segment = &part.segment;
        if segment.meta.sorted_by.first() != Some(&column.id) {
            return Err(unsorted());
        }
        let mut pages = HashMap::new();
        let mut fences = None;
        let (firsts, lasts) = match segment.summary(&table.context)? {
            Some(summary) => summary.first(column).zip(summary.last(column)).ok_or_else(unsorted)?,
            None => {
                let all = segment.inline(&table.context)?.values(column)?;
                pages.insert(0, all.as_binary().clone());
                fences = Some(all.as_binary().slice(0, 1));
                (all.clone(), all)
            }
        };
        Ok(Self {
            table,
            column,
            index,
            part,
            masked: part.masks.all(&table.context)?.clone(),
            lowest: firsts.as_binary::<i32>().value(0).to_vec(),
            highest: lasts.as_binary::<i32>().value(lasts.len() - 1).to_vec(),
            page_rows: segment.meta.rows,
            fences,
            pages,
            found: RoaringBitmap::new(),
        })
    }

    fn fences(&mut self) -> Result<&BinaryArray> {
        if self.fences.is_none() {
            let zones = self.part.segment.file().ok_or_else(unsorted)?.zones(&self.table.context)?;
            self.page_rows = zones.rows_of(0).end;
            self.fences = zones.first(self.column).map(|keys| keys.as_binary().clone());
        }
        self.fences.as_ref().ok_or_else(unsorted)
    }

    fn page(&mut self, page: u32) -> Result<&BinaryArray> {
        if !self.pages.contains_key(&page) {
            if self.pages.len() == PAGES_KEPT {
                self.pages.clear();
            }
            let segment = &self.part.segment;
            let rows = page * self.page_rows..segment.meta.rows.min((page + 1) * self.page_rows);
            let keys = segment.read(&self.table.context, std::slice::from_ref(self.column), &[rows])?;
            self.pages.insert(page, keys.values(self.column)?.as_binary().clone());
        }
        Ok(&self.pages[&page])
    }

    fn key(&mut self, row: u32) -> Result<&[u8]> {
        self.fences()?;
        let within = row % self.page_rows;
        Ok(self.page(row / self.page_rows)?.value(within as usize))
    }

    /// How many rows have a lower key.
    fn position(&mut self, key: &[u8]) -> Result<u32> {
        if key <= self.lowest.as_slice() {
            return Ok(0);
        }
        if key > self.highest.as_slice() {
            return Ok(self.part.segment.meta.rows);
        }
        let below = |keys: &BinaryArray| partition_point(0..keys.len(), |at| keys.value(at) < key) as u32;
        let page = below(self.fences()?) - 1;
        Ok(page * self.page_rows + below(self.page(page)?))
    }

    fn overlaps(&self, stretch: &Stretch) -> bool {
        stretch.low <= self.highest.as_slice() && self.lowest.as_slice() < stretch.high
    }

    fn range(&mut self, stretch: &Stretch) -> Result<Range<u32>> {
        let start = self.position(stretch.low)?;
        Ok(start..self.position(stretch.high)?.max(start))
    }

    fn nearest(&self, stretch: &Stretch) -> &[u8] {
        if stretch.from_end { &self.highest } else { &self.lowest }
    }

    /// Takes the next row that is not masked off one end of `rows`. A queue leaves long runs of masked ones.
    fn next_row(&self, rows: &mut Range<u32>, from_end: bool) -> Option<u32> {
        let near = |count: usize| match from_end {
            true => rows.end - count as u32..rows.end,
            false => rows.start..rows.start + count as u32,
        };
        let masked = partition_point(0..rows.len(), |at| self.masked.contains_range(near(at + 1)));
        if from_end { rows.nth_back(masked) } else { rows.nth(masked) }
    }
}

impl Table {
    /// The present rows that any of `stretches` asks for, each once. The table's first sort column must be binary, and
    /// have no NULLs.
    pub fn find_stretches(&self, stretches: &[Stretch], columns: &[Column]) -> Result<Found> {
        let column = self.def.column(*self.def.key.first().ok_or_else(unsorted)?)?;
        let prune = |zones: &ZoneStats| overlapping(stretches, &zones.min(column)?, &zones.max(column)?);
        let parts = self.parts_left_by(Some(&prune), |outline| outline.class == Class::Rows)?;
        let parts = parts.iter().filter(|(_, part)| part.unmasked() > 0);
        let mut segments =
            parts.map(|(index, part)| Keys::open(self, column, *index, part)).collect::<Result<Vec<_>>>()?;
        for stretch in stretches.iter().filter(|stretch| stretch.rows > 0) {
            let mut ranges = Vec::new();
            for (at, segment) in segments.iter_mut().enumerate().filter(|(_, segment)| segment.overlaps(stretch)) {
                ranges.push((at, segment.range(stretch)?));
            }
            if ranges.iter().map(|(_, rows)| rows.len()).sum::<usize>() <= stretch.rows {
                for (at, rows) in ranges {
                    segments[at].found.insert_range(rows);
                }
                continue;
            }
            for Candidate { segment, row, .. } in nearest_rows(stretch, ranges, &mut segments)? {
                segments[segment].found.insert(row);
            }
        }
        let rows = segments.into_iter().map(|keys| (keys.index, (keys.found - &*keys.masked).iter().collect()));
        Ok(Found::new(self, columns, rows))
    }
}

/// For each pair of bounds, whether it leaves room for a row of some stretch.
fn overlapping(stretches: &[Stretch], lows: &ArrayRef, highs: &ArrayRef) -> Option<Vec<bool>> {
    let overlaps = |(low, high): (Option<&[u8]>, Option<&[u8]>)| {
        stretches.iter().any(|it| low.is_none_or(|low| low < it.high) && high.is_none_or(|high| it.low <= high))
    };
    Some(lows.as_binary_opt::<i32>()?.iter().zip(highs.as_binary_opt::<i32>()?).map(overlaps).collect())
}

/// `ranges` are the stretch's rows in each segment that has some.
fn nearest_rows(
    stretch: &Stretch,
    mut ranges: Vec<(usize, Range<u32>)>,
    segments: &mut [Keys],
) -> Result<Vec<Candidate>> {
    ranges.sort_by(|(a, _), (b, _)| stretch.compare(segments[*a].nearest(stretch), segments[*b].nearest(stretch)));
    let mut best: Vec<Candidate> = Vec::new();
    for (at, mut rows) in ranges {
        let segment = &mut segments[at];
        let farthest = best.last().filter(|_| best.len() >= stretch.rows).map(|last| last.key.as_slice());
        let is_too_far = |key: &[u8]| farthest.is_some_and(|farthest| stretch.compare(key, farthest).is_gt());
        if is_too_far(segment.nearest(stretch)) {
            break;
        }
        let mut own: Vec<Candidate> = Vec::new();
        while let Some(row) = segment.next_row(&mut rows, stretch.from_end) {
            let key = segment.key(row)?;
            if is_too_far(key) || !stretch.wants(own.len(), own.last().map(|last| last.key.as_slice()), key) {
                break;
            }
            own.push(Candidate { key: key.to_vec(), segment: at, row });
        }
        best.append(&mut own);
        best.sort_by(|a, b| stretch.compare(&a.key, &b.key));
        let is_wanted = |at: &usize| stretch.wants(*at, Some(&best[at - 1].key), &best[*at].key);
        best.truncate((1..best.len()).find(|at| !is_wanted(at)).unwrap_or(best.len()));
    }
    Ok(best)
}
