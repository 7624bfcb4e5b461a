//! Finds a sorted set of keys in one segment, decoding as few pages as it can.
//!
//! A file is passed over on its summary, then each page on its zone: a page is read only if some key lies between its
//! first and last rows, and within the bounds of every key column. Only the key columns are decoded.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::datatypes::UInt64Type;

use crate::frame::cast;
use crate::segment::{DataFile, Segment, Stat};
use crate::sort::{Order, group_starts, partition_point, sort_frame};
use crate::store::Context;
use crate::system::{self, ROW};
use crate::{Column, ColumnId, Frame, Result, TableDef, ZoneStats};

/// In a page that the keys' order says nothing of, testing more keys than this costs more than reading the page.
const MOST_KEYS_TESTED: usize = 2048;

/// Distinct values of some columns, in order.
#[derive(Clone, Debug)]
pub struct KeySet {
    pub(crate) columns: Vec<Column>,
    pub(crate) keys: Vec<ArrayRef>,
    len: usize,
}

/// The keys that a zone can hold.
struct Candidate {
    zone: usize,
    keys: Range<usize>,
}

/// Matches in row order, and how many rows were gone through that the keys' order could not skip.
#[derive(Default)]
pub(super) struct Located {
    pub matches: Vec<Match>,
    pub searched: usize,
}

/// `len` consecutive keys that consecutive rows have. A dump matches its table in a few long stretches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Match {
    pub key: u32,
    pub row: u32,
    pub len: u32,
}

impl Match {
    pub fn rows(self) -> Range<u32> {
        self.row..self.row + self.len
    }

    /// Each key with its row.
    pub fn pairs(self) -> impl Iterator<Item = (u32, u32)> {
        (self.key..).zip(self.rows())
    }
}

impl KeySet {
    /// The keys are the columns of `frame` that belong to `table`, in any order and with repeats.
    pub fn new(table: &TableDef, frame: &Frame) -> Result<Self> {
        let leads = |order: &[ColumnId]| order.first().is_some_and(|&id| frame.get(id).is_some());
        let order = if leads(&table.key) || !leads(&table.cluster) { &table.key } else { &table.cluster };
        let mut columns: Vec<Column> = table.columns.iter().filter(|c| frame.get(c.id).is_some()).cloned().collect();
        columns.sort_by_key(|column| order.iter().position(|&id| id == column.id).unwrap_or(usize::MAX));
        let ids: Vec<ColumnId> = columns.iter().map(|column| column.id).collect();
        let sorted = sort_frame(frame.clone().retain(|id, _| ids.contains(&id)).conform(&columns)?, &ids)?;
        let starts = group_starts(&sorted.arrays(&ids)?, sorted.len())?;
        Self::of_groups(columns, &sorted, &starts)
    }

    /// The keys in the types of `table`. Read in a narrower type of the past, newer rows would be out of order.
    pub(super) fn widened(&self, table: &TableDef) -> Result<Self> {
        let mut widened = self.clone();
        for (column, keys) in widened.columns.iter_mut().zip(&mut widened.keys) {
            if let Some(now) = table.columns.iter().find(|now| now.id == column.id)
                && now.data_type.is_string() == column.data_type.is_string()
            {
                (*keys, *column) = (cast(keys, &now.data_type)?, now.clone());
            }
        }
        Ok(widened)
    }

    /// One key for each group of `sorted`.
    pub(crate) fn of_groups(columns: Vec<Column>, sorted: &Frame, starts: &[u32]) -> Result<Self> {
        let (ids, len) = (columns.iter().map(|column| column.id).collect::<Vec<_>>(), starts.len() - 1);
        let keys = sorted.clone().retain(|id, _| ids.contains(&id));
        let keys = if len == sorted.len() { keys } else { keys.take(starts[..len].to_vec())? };
        Ok(Self { columns, keys: keys.arrays(&ids)?, len })
    }

    pub(crate) fn frame(&self) -> Frame {
        self.columns
            .iter()
            .zip(&self.keys)
            .fold(Frame::new(self.len), |frame, (c, keys)| frame.with(c.id, keys.clone()))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many of the leading key columns are also the leading columns of `sorted_by`.
    fn prefix(&self, sorted_by: &[ColumnId]) -> usize {
        self.columns.iter().zip(sorted_by).take_while(|(column, id)| column.id == **id).count()
    }

    /// For each zone, whether its bounds admit one of the keys.
    pub(crate) fn may_lie_in(&self, zones: &ZoneStats) -> Result<Vec<bool>> {
        let mut admits = vec![false; zones.zones()];
        for candidate in self.candidates(zones, 0, 0..self.len, MOST_KEYS_TESTED, &|_| true)? {
            admits[candidate.zone] = true;
        }
        Ok(admits)
    }

    pub(super) fn locate(&self, context: &Context, table: &TableDef, segment: &Segment) -> Result<Located> {
        let mut located = Located::default();
        let Some((file, prefix)) = self.source(table, segment) else {
            let rows = self.columns.iter().map(|column| segment.inline_values(context, column));
            let order = Order::new(&self.keys, &rows.collect::<Result<Vec<_>>>()?)?;
            let all = segment.meta.rows as usize;
            self.search(&order, self.prefix(&segment.meta.sorted_by), 0..self.len, all, 0, &mut located);
            return Ok(located);
        };
        let candidates = self.pages(context, segment, file, prefix)?;
        if candidates.is_empty() {
            return Ok(located);
        }
        let stats = file.zones(context)?;
        let is_index = segment.index().is_some_and(|index| std::ptr::eq(index, file));
        let with_places = is_index.then(|| [&self.columns[..], &[system::column(ROW)]].concat());
        let columns = with_places.as_ref().unwrap_or(&self.columns);
        let keeps = file.keeps_pages(context, candidates.iter().map(|it| it.keys.len()).sum(), candidates.len())?;
        // A batch at a time, so that the decoded keys are still in the processor's cache when they are searched.
        for batch in candidates.chunks(64) {
            let zones: Vec<usize> = batch.iter().map(|candidate| candidate.zone).collect();
            for (Candidate { zone, keys }, rows) in batch.iter().zip(file.read_zones(context, columns, &zones, keeps)?)
            {
                let rows = segment.complete(rows, &self.columns, &mut std::iter::empty())?;
                let found = located.matches.len();
                let base = if is_index { 0 } else { stats.rows_of(*zone).start };
                self.search(&self.order_against(&rows)?, prefix, keys.clone(), rows.len(), base, &mut located);
                if is_index {
                    let places = rows.ints(ROW)?;
                    let in_index = located.matches.split_off(found).into_iter().flat_map(Match::pairs);
                    let in_file = |(key, at): (u32, u32)| Match { key, row: places[at as usize] as u32, len: 1 };
                    located.matches.extend(in_index.map(in_file));
                }
            }
        }
        if is_index {
            located.matches.sort_unstable_by_key(|found| found.row);
        }
        Ok(located)
    }

    /// How many rows `locate` would decode.
    pub(super) fn cost(&self, context: &Context, table: &TableDef, segment: &Segment) -> Result<usize> {
        let Some((file, prefix)) = self.source(table, segment) else { return Ok(0) };
        let pages = self.pages(context, segment, file, prefix)?;
        if pages.is_empty() {
            return Ok(0);
        }
        let zones = file.zones(context)?;
        Ok(pages.iter().map(|page| zones.rows_of(page.zone).len()).sum())
    }

    /// The file or its index, whichever is sorted more like the keys, and by how many of their columns.
    fn source<'a>(&self, table: &TableDef, segment: &'a Segment) -> Option<(&'a DataFile, usize)> {
        let file = segment.file()?;
        let in_file = self.prefix(&segment.meta.sorted_by);
        let in_index = self.prefix(&table.key);
        match segment.index() {
            Some(index) if in_index > in_file && self.columns.iter().all(|c| table.key.contains(&c.id)) => {
                Some((index, in_index))
            }
            _ => Some((file, in_file)),
        }
    }

    fn order_against(&self, rows: &Frame) -> Result<Order> {
        Order::new(&self.keys, &self.columns.iter().map(|column| rows.values(column)).collect::<Result<Vec<_>>>()?)
    }

    fn pages(&self, context: &Context, segment: &Segment, file: &DataFile, prefix: usize) -> Result<Vec<Candidate>> {
        let Some(summary) = segment.summary(context)? else { return Ok(Vec::new()) };
        let in_file =
            self.candidates(summary, self.prefix(&segment.meta.sorted_by), 0..self.len, usize::MAX, &|_| true)?;
        let Some(Candidate { keys, .. }) = in_file.into_iter().next() else { return Ok(Vec::new()) };
        let filter = if prefix > 0 { file.filter(context, &self.keys[0])? } else { None };
        let admits = |key| filter.as_ref().is_none_or(|filter| filter(key));
        self.candidates(&*file.zones(context)?, prefix, keys, MOST_KEYS_TESTED, &admits)
    }

    fn candidates(
        &self,
        zones: &ZoneStats,
        prefix: usize,
        within: Range<usize>,
        most_tested: usize,
        admits: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<Candidate>> {
        let fence = |stat| -> Result<Option<Order>> {
            let rows: Option<Vec<_>> = self.columns[..prefix].iter().map(|column| zones.get(stat, column)).collect();
            rows.filter(|_| prefix > 0).map(|rows| Order::new(&self.keys[..prefix], &rows)).transpose()
        };
        let fences = fence(Stat::First)?.zip(fence(Stat::Last)?);
        let bounds = self.columns.iter().zip(&self.keys).map(|(column, keys)| Bounds::new(zones, column, keys));
        let bounds = bounds.collect::<Result<Vec<_>>>()?;
        let mut candidates = Vec::new();
        let mut start = within.start;
        let mut zone = 0;
        while zone < zones.zones() && start < within.end {
            let keys = match (&fences, bounds.first()) {
                (Some((first, last)), _) => {
                    zone = partition_point(zone..zones.zones() - 1, |zone| last.cmp(start, zone).is_gt());
                    start = partition_point(start..within.end, |key| first.cmp(key, zone).is_lt());
                    start..partition_point(start..within.end, |key| last.cmp(key, zone).is_le())
                }
                (None, Some(Some(bounds))) if bounds.is_beside(zone, &within) => {
                    zone += 1;
                    continue;
                }
                (None, Some(Some(bounds))) => bounds.range(zone, within.clone()),
                _ => within.clone(),
            };
            let fits = |key| bounds.iter().flatten().all(|bounds| bounds.admit(key, zone)) && admits(key);
            if keys.len() > most_tested || keys.clone().any(fits) {
                candidates.push(Candidate { zone, keys });
            }
            zone += 1;
        }
        Ok(candidates)
    }

    /// Matches `keys` with so many `rows`, the first of which is row `base` of its segment.
    fn search(&self, order: &Order, prefix: usize, keys: Range<usize>, rows: usize, base: u32, out: &mut Located) {
        let stretch =
            |key: usize, row: usize, len: usize| Match { key: key as u32, row: base + row as u32, len: len as u32 };
        let mut key = keys.start;
        let mut row = 0;
        if prefix < self.columns.len() {
            let found = out.matches.len();
            for row in 0..rows {
                // Neighbours tend to share a key, or to lie between the same two.
                if key > keys.start && order.cmp(key - 1, row).is_ge() {
                    key = keys.start;
                }
                key = partition_point(key..keys.end, |key| order.cmp(key, row).is_lt());
                out.matches.extend((key < keys.end && order.cmp(key, row).is_eq()).then(|| stretch(key, row, 1)));
            }
            out.searched += rows - (out.matches.len() - found);
            return;
        }
        while key < keys.end && row < rows {
            match order.cmp(key, row) {
                Ordering::Less => key = partition_point(key + 1..keys.end, |key| order.cmp(key, row).is_lt()),
                Ordering::Greater => row = order.seek(key, row + 1..rows),
                Ordering::Equal => {
                    let run = 1 + order.equal_run(key + 1, row + 1, (keys.end - key).min(rows - row) - 1);
                    out.matches.push(stretch(key, row, run));
                    // The last key stays, since the next row may have it too.
                    (key, row) = (key + run - 1, row + run);
                }
            }
        }
    }
}

/// One key column against the lowest and highest values of each zone.
struct Bounds {
    keys: ArrayRef,
    low: Order,
    high: (ArrayRef, Order),
    nulls: UInt64Array,
}

impl Bounds {
    fn new(zones: &ZoneStats, column: &Column, keys: &ArrayRef) -> Result<Option<Self>> {
        let (Some(low), Some(high), Some(nulls)) = (zones.min(column), zones.max(column), zones.null_counts(column))
        else {
            return Ok(None);
        };
        let against =
            |bound: ArrayRef| Order::new(std::slice::from_ref(keys), std::slice::from_ref(&bound)).map(|o| (bound, o));
        let nulls = nulls.as_primitive::<UInt64Type>().clone();
        Ok(Some(Self { keys: keys.clone(), low: against(low)?.1, high: against(high)?, nulls }))
    }

    fn has_nulls(&self, zone: usize) -> bool {
        self.nulls.value(zone) > 0 || self.nulls.is_null(zone)
    }

    fn is_below(&self, key: usize, zone: usize) -> bool {
        self.low.cmp(key, zone).is_lt()
    }

    fn is_above(&self, key: usize, zone: usize) -> bool {
        self.high.1.cmp(key, zone).is_gt() && self.high.0.is_valid(zone)
    }

    fn admit(&self, key: usize, zone: usize) -> bool {
        match self.keys.is_null(key) {
            true => self.has_nulls(zone),
            false => !self.is_below(key, zone) && !self.is_above(key, zone),
        }
    }

    /// Whether all of `keys`, which are sorted by this column first, lie on one side of the zone. Most zones are.
    fn is_beside(&self, zone: usize, keys: &Range<usize>) -> bool {
        self.is_above(keys.start, zone) || (self.is_below(keys.end - 1, zone) && !self.has_nulls(zone))
    }

    /// The keys that can be in the zone, given that they are sorted by this column first.
    fn range(&self, zone: usize, within: Range<usize>) -> Range<usize> {
        let start = partition_point(within.clone(), |key| !self.has_nulls(zone) && self.is_below(key, zone));
        start..partition_point(start..within.end, |key| !self.is_above(key, zone))
    }
}
