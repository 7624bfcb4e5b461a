//! Reading rows by key, and by address.

use rayon::prelude::*;

use super::arrival;
use super::{KeySet, Match, Table};
use crate::parts::Part;
use crate::segment::Class;
use crate::sort::{Order, sort_frame};
use crate::system::ADDRESS;
use crate::{Column, Frame, Result};

/// Less work than this is not worth waking another thread for.
const PARALLEL_ROWS: usize = 32;

/// A segment's place among the table's, and a row's place in the segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address(pub i64);

impl Address {
    pub fn new(part: usize, row: u32) -> Self {
        Self((part as i64) << 32 | i64::from(row))
    }

    pub fn part(self) -> usize {
        (self.0 >> 32) as usize
    }

    pub fn row(self) -> u32 {
        self.0 as u32
    }
}

/// A record that has one of the keys sought.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hit {
    pub key: u32,
    pub address: Address,
}

/// Applies `work` to each item, on several threads if there are `rows` enough.
pub(super) fn each<T: Sync, R: Send>(
    items: &[T],
    rows: usize,
    work: impl Fn(&T) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    match rows >= PARALLEL_ROWS && items.len() > 1 {
        true => items.par_iter().with_max_len(1).map(work).collect(),
        false => items.iter().map(work).collect(),
    }
}

impl Table {
    /// The rows that have one of `keys`.
    pub fn lookup(&self, keys: &KeySet, columns: &[Column]) -> Result<Frame> {
        let keys = keys.widened(self.object.table()?)?;
        let parts = self.parts_with(&keys, |outline| self.has_rows_in(outline))?;
        let frames = each(&parts, keys.len(), |(index, part)| {
            let rows = self.rows_with(&keys, part)?;
            self.count_read(rows.len());
            (!rows.is_empty()).then(|| self.take_from(*index, part, columns, &rows)).transpose()
        })?;
        self.joined(frames.into_iter().flatten().collect(), columns)
    }

    /// How many rows a lookup of `keys` would have to decode.
    pub fn lookup_cost(&self, keys: &KeySet) -> Result<usize> {
        let parts = self.parts_with(keys, |outline| self.has_rows_in(outline))?;
        parts.iter().map(|(_, part)| keys.cost(&self.context, &self.def, &part.segment)).sum()
    }

    /// The first `count` rows of the present in key order. The table must not be clustered.
    pub fn head(&self, count: usize) -> Result<Frame> {
        let mut frames = Vec::new();
        for (index, part) in self.parts_of(Class::Rows)? {
            let masked = part.masks.all(&self.context)?;
            let rows: Vec<u32> = (0..part.segment.meta.rows).filter(|&row| !masked.contains(row)).take(count).collect();
            self.count_read(rows.len());
            frames.push(self.take(index, &self.def.columns, &rows)?);
        }
        let sorted = sort_frame(self.joined(frames, &self.def.columns)?, &self.def.key)?;
        Ok(sorted.slice(0, count.min(sorted.len())))
    }

    /// About `count` rows from all over the table, masked ones among them.
    pub fn sample(&self, count: usize, columns: &[Column]) -> Result<Frame> {
        let parts = &self.object.parts;
        let manifests =
            || parts.entries(&self.context).map(|all| all.iter().filter(|it| it.outline.class == Class::Rows));
        let listed: u64 = manifests()?.map(|entry| entry.records).sum();
        let loose: u64 = parts.loose_of(Class::Rows).map(|(_, part)| u64::from(part.segment.meta.rows)).sum();
        let step = (listed + loose) / count.max(1) as u64 + 1;
        let mut next = (step - 1) / 2;
        let mut addresses = Vec::new();
        // Each is some segments and their number of rows, so that a manifest which has no pick can be passed over.
        let groups = manifests()?.map(|entry| (entry.indexes(), entry.records));
        let single = |(index, part): (usize, &Part)| (index..index + 1, u64::from(part.segment.meta.rows));
        for (indexes, rows) in groups.chain(parts.loose_of(Class::Rows).map(single)) {
            if next >= rows {
                next -= rows;
                continue;
            }
            for index in indexes {
                let rows = u64::from(self.part(index)?.segment.meta.rows);
                while next < rows {
                    addresses.push(Address::new(index, next as u32));
                    next += step;
                }
                next -= rows;
            }
        }
        self.gather(&addresses, columns)
    }

    /// Concatenates what was read, with the table's columns present even if nothing was.
    fn joined(&self, frames: Vec<Frame>, columns: &[Column]) -> Result<Frame> {
        match frames.is_empty() {
            true => Frame::default().conform(columns),
            false => Frame::concat(&frames),
        }
    }

    pub(crate) fn take(&self, index: usize, columns: &[Column], rows: &[u32]) -> Result<Frame> {
        self.take_from(index, &*self.part(index)?, columns, rows)
    }

    fn take_from(&self, index: usize, part: &Part, columns: &[Column], rows: &[u32]) -> Result<Frame> {
        let mut frame = part.segment.take(&self.context, &arrival::stored_columns(columns), rows)?;
        if arrival::is_wanted(columns) {
            frame = self.with_arrival(frame)?;
        }
        if columns.iter().any(|column| column.id == ADDRESS) {
            frame.set_ints(ADDRESS, rows.iter().map(|&row| Address::new(index, row).0).collect::<Vec<_>>());
        }
        Ok(frame)
    }

    /// The records of `classes` that have one of `keys`, by address: the current ones, and those that have ended.
    pub(crate) fn hits(&self, keys: &KeySet, classes: &[Class]) -> Result<(Vec<Hit>, Vec<Hit>)> {
        let parts = self.parts_with(keys, |outline| classes.contains(&outline.class))?;
        let mut found = each(&parts, keys.len(), |&(index, ref part)| {
            let matches = keys.locate(&self.context, &self.def, &part.segment)?.matches;
            let hits = matches
                .iter()
                .flat_map(|found| found.pairs())
                .map(|(key, row)| Hit { key, address: Address::new(index, row) });
            Ok(match part.segment.meta.class {
                Class::History => (Vec::new(), hits.collect()),
                _ if matches.is_empty() || part.masks.list.is_empty() => (hits.collect(), Vec::new()),
                _ => {
                    let masked = part.masks.all(&self.context)?;
                    hits.partition(|hit| !masked.contains(hit.address.row()))
                }
            })
        })?;
        let (mut current, mut ended) = (Vec::new(), Vec::new());
        for (more_current, more_ended) in &mut found {
            if current.is_empty() {
                std::mem::swap(&mut current, more_current);
            }
            current.append(more_current);
            ended.append(more_ended);
        }
        Ok((current, ended))
    }

    /// The rows of one segment that have one of `keys`, masked or not.
    pub(crate) fn matches(&self, keys: &KeySet, index: usize) -> Result<Vec<Match>> {
        Ok(keys.locate(&self.context, &self.def, &self.part(index)?.segment)?.matches)
    }

    /// The rows that were read with these values of `ADDRESS`, in that order.
    pub fn rows_at(&self, addresses: &[i64], columns: &[Column]) -> Result<Frame> {
        self.gather(&addresses.iter().copied().map(Address).collect::<Vec<_>>(), columns)
    }

    /// The records at `addresses`, in that order.
    pub(crate) fn gather(&self, addresses: &[Address], columns: &[Column]) -> Result<Frame> {
        let mut sorted: Vec<(Address, u32)> = addresses.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let by_part: Vec<_> = sorted.chunk_by(|a, b| a.0.part() == b.0.part()).collect();
        let frames = each(&by_part, addresses.len(), |entries| {
            self.take(
                entries[0].0.part(),
                columns,
                &entries.iter().map(|(address, _)| address.row()).collect::<Vec<_>>(),
            )
        })?;
        let frame = self.joined(frames, columns)?;
        if addresses.is_sorted() {
            return Ok(frame);
        }
        let mut places = vec![0; sorted.len()];
        sorted.iter().zip(0..).for_each(|((_, asked), place)| places[*asked as usize] = place);
        frame.take(places)
    }

    /// Those of `pairs` in which row `key` of `frame` equals the stored row in all of `columns`.
    ///
    /// The pairs ascend by address. Columns are read one at a time, and each only for the pairs that are still equal.
    pub(crate) fn equal_pairs(&self, frame: &Frame, pairs: &[Hit], columns: &[Column]) -> Result<Vec<Hit>> {
        let columns = self.most_telling_first(frame, pairs, columns)?;
        let by_part: Vec<_> = pairs.chunk_by(|a, b| a.address.part() == b.address.part()).collect();
        let equal = each(&by_part, pairs.len(), |pairs| {
            columns.iter().try_fold(pairs.to_vec(), |equal, column| self.keep_equal(frame, equal, column))
        })?;
        Ok(equal.concat())
    }

    fn most_telling_first(&self, frame: &Frame, pairs: &[Hit], columns: &[Column]) -> Result<Vec<Column>> {
        let is_in_first_part = |hit: &&Hit| hit.address.part() == pairs[0].address.part();
        let sample: Vec<Hit> = pairs.iter().take(16).filter(is_in_first_part).copied().collect();
        let rank = |column: &Column| {
            let equal = self.keep_equal(frame, sample.clone(), column)?.len();
            // Text costs several times as much to decode as a number.
            Ok((equal + if column.data_type.is_primitive() { 0 } else { sample.len() / 2 }, column.clone()))
        };
        let mut ranked = columns.iter().map(rank).collect::<Result<Vec<_>>>()?;
        ranked.sort_by_key(|(rank, _)| *rank);
        Ok(ranked.into_iter().map(|(_, column)| column).collect())
    }

    /// All `pairs` are in one segment.
    fn keep_equal(&self, frame: &Frame, mut pairs: Vec<Hit>, column: &Column) -> Result<Vec<Hit>> {
        let Some(first) = pairs.first() else { return Ok(pairs) };
        let ids = [column.id];
        let rows: Vec<u32> = pairs.iter().map(|hit| hit.address.row()).collect();
        let stored = self.take(first.address.part(), std::slice::from_ref(column), &rows)?;
        let given = frame.clone().retain(|id, _| ids.contains(&id)).take(pairs.iter().map(|hit| hit.key).collect())?;
        let order = Order::new(&given.arrays(&ids)?, &stored.arrays(&ids)?)?;
        let (mut next, mut kept) = (0, 0);
        while next < pairs.len() {
            let run = order.equal_run(next, next, pairs.len() - next);
            pairs.copy_within(next..next + run, kept);
            (next, kept) = (next + run + 1, kept + run);
        }
        pairs.truncate(kept);
        Ok(pairs)
    }
}
