//! Has workers write a compaction's new segments. Each takes one range of keys from all the old ones.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::compact::Compaction;
use crate::errand::{Errand, only, run_all};
use crate::object::Expired;
use crate::parcel::{PackedTable, Parcel};
use crate::parts::{Part, Placed};
use crate::segment::Segment;
use crate::write::{Output, Produced};
use crate::{MOST_SHARES, Result, Splits, Store, Table, Version, Workers, position};

/// Fewer are merged sooner than they are sent.
const LEAST_PAGES: u64 = 4;
/// Of rows in memory. A lost errand has not done much more than this.
const BYTES_PER_ERRAND: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
pub(crate) struct Merge {
    /// With the segments that may have keys of the range.
    table: PackedTable,
    pins: Vec<Version>,
    expired: Expired,
    tombstone_cutoff: Option<i64>,
    /// The attachment with the splits, and the range's number among them. Without it, the segments are taken whole.
    range: Option<(usize, usize)>,
}

#[derive(Serialize, Deserialize)]
struct Report {
    produced: Produced,
    /// The highest position among the tombstones that were dropped.
    tombstones: Option<Vec<u8>>,
}

impl Compaction {
    /// As `rewrite`. `None` if there is too little to send.
    pub(super) fn rewrite_by(
        &mut self,
        workers: &dyn Workers,
        chosen: &BTreeSet<usize>,
    ) -> Result<Option<Vec<Segment>>> {
        let table = &self.table.clone();
        let config = &table.context.config;
        let mut parts = chosen.iter().map(|&index| Ok((index, table.part(index)?))).collect::<Result<Vec<_>>>()?;
        parts.retain(|(_, part)| !self.is_spent(part));
        parts.sort_by_key(|(_, part)| part.seniority());
        let files = || parts.iter().map(|(_, part)| &part.segment.meta).filter(|meta| meta.file.is_some());
        let rows: u64 = files().map(|meta| u64::from(meta.rows)).sum();
        if rows < LEAST_PAGES * config.page_rows as u64 {
            return Ok(None);
        }
        // No range is so short that its file would be small.
        let to_keep_busy = (rows as usize / (config.chunk_rows / 4).max(1)).clamp(1, workers.count());
        let to_keep_short = (files().map(|meta| meta.bytes).sum::<u64>() / BYTES_PER_ERRAND) as usize;
        let errands = to_keep_busy.max(to_keep_short).min(MOST_SHARES as usize);

        table.context.read_summaries(table.object.id, parts.iter().map(|(_, part)| &**part))?;
        let splits = if table.def.key.is_empty() { None } else { Some(table.splits_of(&parts, errands)?) };
        let groups = match &splits {
            Some(splits) => by_range(table, &parts, splits)?,
            None => parts
                .chunks(parts.len().div_ceil(errands))
                .map(|group| group.iter().map(|(_, part)| &**part).collect())
                .collect(),
        };
        let errand = |(range, group): (usize, &Vec<&Part>)| {
            let mut parcel = Parcel::default();
            let range = match splits.as_ref().map(|splits| splits.around(range)) {
                Some((splits, range)) => Some((parcel.attach(splits.encode()?), range)),
                None => None,
            };
            let merge = Merge {
                table: parcel.pack_table(table, &only(group.iter().copied()))?,
                pins: self.pins.clone(),
                expired: self.expired.clone(),
                tombstone_cutoff: self.tombstone_cutoff,
                range,
            };
            parcel.seal(&Errand::Merge(merge))
        };
        let output = Output::new(table);
        for report in run_all(workers, groups.iter().enumerate().map(errand))? {
            let (parcel, report): (_, Report) = Parcel::open(&report)?;
            output.adopt(&parcel, report.produced)?;
            self.expired.tombstones = position::higher(self.expired.tombstones.take(), report.tombstones);
        }
        output.into_segments().map(Some)
    }
}

/// For each range, those of `parts` that may have keys in it.
fn by_range<'a>(table: &Table, parts: &'a [Placed], splits: &Splits) -> Result<Vec<Vec<&'a Part>>> {
    let mut groups = vec![Vec::new(); splits.ranges()];
    for (_, part) in parts {
        let ends = table.key_bounds(part)?.map(|bounds| splits.range_of(&bounds)).transpose()?;
        let ranges = ends.map_or(0..groups.len(), |ends| ends[0]..ends[1] + 1);
        groups[ranges].iter_mut().for_each(|group| group.push(&**part));
    }
    Ok(groups)
}

impl Merge {
    pub(crate) fn run(self, worker: &Store, parcel: &Parcel) -> Result<Vec<u8>> {
        let Self { table, pins, expired, tombstone_cutoff, range } = self;
        let table = &parcel.table(worker, table)?;
        let range = match range {
            Some((splits, range)) => Some((Splits::decode(&table.def, &parcel.attachment(splits)?)?, range)),
            None => None,
        };
        let key = table.def.columns_of(&table.def.key)?;
        let rows_of = |index: usize| {
            let segment = &table.part(index)?.segment;
            let rows = 0..segment.meta.rows;
            let Some((splits, own)) = &range else { return Ok(rows.collect()) };
            let ranges = splits.range_of(&segment.read(&table.context, &key, &segment.all_rows())?)?;
            Ok(rows.filter(|&row| ranges[row as usize] == *own).collect())
        };
        let mut compaction =
            Compaction { table: table.clone(), pins, expired, tombstone_cutoff, snapshot: Default::default() };
        let output = Output::new(table);
        compaction.rewrite_into(&output, &(0..table.object.parts.len()).collect(), None, &rows_of)?;
        let mut answer = Parcel::default();
        let produced = output.hand_over(&mut answer)?;
        answer.seal(&Report { produced, tombstones: compaction.expired.tombstones })
    }
}
