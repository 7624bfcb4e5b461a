//! Compaction takes no version and is no change.
//!
//! It rewrites segments with every record's identity kept. Masked records move to history segments, each with its end,
//! or are dropped if no version that can be read holds them. Writers go on meanwhile: the table is locked only at the
//! end, when the masks that landed on the old segments are moved to the new ones by identity.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::Int64Array;

use super::reach::shared_with;
use super::relist::Relisting;
use super::{Effort, Purge, policy};
use crate::catalog::{Masked, Writer, values};
use crate::mask::{Mask, Orphans};
use crate::object::Expired;
use crate::parts::{Entry, Part, Placed};
use crate::segment::{Class, Segment};
use crate::system::{self, *};
use crate::write::Output;
use crate::{Column, Error, Frame, Object, ObjectId, Result, Snapshot, Sorter, Store, Table, Version, position};

pub(super) struct Compaction {
    pub table: Table,
    pub pins: Vec<Version>,
    pub expired: Expired,
    /// Tombstones committed before this are dropped.
    pub tombstone_cutoff: Option<i64>,
    pub snapshot: Arc<Snapshot>,
}

/// One table's new segments and masks, which no reader sees yet.
pub(super) struct Rewrite {
    compaction: Compaction,
    chosen: BTreeSet<usize>,
    segments: Vec<Segment>,
    merged_masks: Vec<MergedMasks>,
    relisting: Option<Relisting>,
}

impl Rewrite {
    pub fn writes_files(&self) -> bool {
        self.relisting.is_some() || self.segments.iter().any(|segment| segment.file().is_some())
    }
}

impl Store {
    /// `None` if the table has nothing to compact.
    pub(super) fn rewrite(&self, id: ObjectId, effort: Effort, purge: Option<&Purge>) -> Result<Option<Rewrite>> {
        let transaction = self.begin()?;
        let Some(object) = transaction.base().objects.get(id) else { return Ok(None) };
        let mut compaction = Compaction {
            table: transaction.table_of(object)?,
            snapshot: Arc::new(transaction.base().clone()),
            pins: transaction.base().pins(),
            expired: self.expired_at(object, self.storage_floor(transaction.base(), object)?)?,
            tombstone_cutoff: object.table()?.tombstone_retention.map(|retention| self.now().saturating_sub(retention)),
        };
        let amendments = policy::due_amendments(&self.context, object)?;
        let chosen = match purge {
            Some(purge) => purge.segments(&compaction.table)?,
            None => compaction.choose(effort, &amendments.to_fold)?,
        };
        let relisting = Relisting::write(&compaction.table, &chosen, &amendments.to_fold)?;
        let mut merged_masks = Vec::new();
        // New manifests take masks in or give them other indexes, so merging waits for the next round.
        if relisting.is_none() {
            let loose = object.parts.all_loose().map(|(index, _)| index);
            for index in loose.chain(amendments.to_merge).filter(|index| !chosen.contains(index)) {
                merged_masks.extend(merge_masks(&compaction.table, index)?);
            }
            if chosen.is_empty() && merged_masks.is_empty() && compaction.expired == *object.expired {
                return Ok(None);
            }
        }
        let sent = match self.workers.as_deref().filter(|_| purge.is_none()) {
            Some(workers) => compaction.rewrite_by(workers, &chosen)?,
            None => None,
        };
        let segments = sent.map_or_else(|| compaction.rewrite(&chosen, purge), Ok)?;
        Ok(Some(Rewrite { compaction, chosen, segments, merged_masks, relisting }))
    }

    /// Puts rewrites of different tables in place, with one sync of the catalog. Returns how many were still good.
    pub(super) fn swap_in(&self, rewrites: &[Rewrite]) -> Result<usize> {
        if rewrites.is_empty() {
            return Ok(0);
        }
        if rewrites.iter().any(Rewrite::writes_files) {
            self.context.folder.sync_data()?;
        }
        self.context.lease.hold()?;
        let keeper =
            |it: &Rewrite| (self.context.config.keeper)(&it.compaction.snapshot, it.compaction.table.object.id);
        let _writers_wait = self.lock(&rewrites.iter().map(keeper).collect())?;
        let done = self.context.catalog.write(|writer| {
            // Read inside the catalog's transaction, so that not even a writer without the lock can slip in.
            let latest = self.context.snapshot()?.0;
            let mut done = 0;
            for rewrite in rewrites {
                done += usize::from(self.save_rewrite(writer, &latest, rewrite)?);
            }
            Ok((done > 0).then_some(done))
        })?;
        Ok(done.unwrap_or(0))
    }

    fn save_rewrite(&self, writer: &mut Writer, latest: &Snapshot, rewrite: &Rewrite) -> Result<bool> {
        let Rewrite { compaction, chosen, segments, merged_masks, relisting } = rewrite;
        let object = &compaction.table.object;
        let Some(now) = latest.objects.get(object.id).filter(|now| compaction.still_holds(now)) else {
            return Ok(false);
        };
        // A tag, a hold or a longer retention may have come to need what this rewrite left out.
        let is_pinned = |pin: &Version| *pin < compaction.expired.floor && !compaction.pins.contains(pin);
        if latest.pins().iter().any(is_pinned) || self.storage_floor(latest, now)? < compaction.expired.floor {
            return Ok(false);
        }
        if !compaction.table.pin.has_held(writer)? {
            return Ok(false);
        }
        compaction.swap(writer, now, chosen, segments)?;
        if let Some(relisting) = relisting {
            relisting.save(writer, &self.context, now)?;
        }
        for (segment, old, merged) in merged_masks {
            old.iter().try_for_each(|mask| writer.remove_mask(object.id, mask))?;
            writer.add_mask(&self.context, object.id, *segment, merged, 0)?;
        }
        compaction.forget(writer)?;
        segments.iter().flat_map(|segment| segment.files()).for_each(|file| file.keep());
        Ok(true)
    }
}

/// A segment, the masks to merge, and their merger.
type MergedMasks = (Masked, Vec<Arc<Mask>>, Mask);

fn merge_masks(table: &Table, index: usize) -> Result<Option<MergedMasks>> {
    let parts = &table.object.parts;
    let old = policy::masks_to_merge(&parts.loose_masks(index));
    if old.is_empty() {
        return Ok(None);
    }
    let merged = Mask::merged(&table.context, &old)?;
    Ok(Some((Masked::of(parts, index)?, old, merged)))
}

impl Compaction {
    /// Whether a record that held from version `from` until `to` can still be read.
    fn is_retained(&self, from: Version, to: Version) -> bool {
        to > self.expired.floor || self.pins.iter().any(|pin| (from.max(self.expired.cut)..to).contains(pin))
    }

    /// Whether the whole segment can go unread.
    pub(super) fn is_spent(&self, part: &Part) -> bool {
        part.ended_by().is_some_and(|end| !self.is_retained(part.segment.meta.versions.0, end))
    }

    /// The segments to rewrite or drop. The manifests of the files `to_fold` are written again in any case.
    fn choose(&self, effort: Effort, to_fold: &BTreeSet<usize>) -> Result<BTreeSet<usize>> {
        let (context, object) = (&self.table.context, &self.table.object);
        let parts = self.candidates(effort, to_fold)?;
        let is_listed = |index: usize| index < object.parts.first_loose();
        let is_due = |(index, part): &&Placed| {
            self.is_spent(part) || (is_listed(*index) && policy::is_worth_rewriting(context, part))
        };
        let mut chosen: BTreeSet<usize> = parts.iter().filter(is_due).map(|(index, _)| *index).collect();
        match effort {
            Effort::Routine => {
                chosen.extend(
                    Class::ALL.into_iter().flat_map(|class| policy::segments_to_rewrite(context, object, class)),
                );
            }
            Effort::Optimize => {
                for class in Class::ALL {
                    let parts = || parts.iter().filter(|(_, part)| part.segment.meta.class == class);
                    let runs: BTreeSet<i64> = parts().map(|(_, part)| part.segment.meta.run).collect();
                    let is_unclustered = |part: &Part| class == Class::Rows && self.is_unclustered(part);
                    let is_untidy = |part: &Part| runs.len() > 1 || !part.masks.list.is_empty() || is_unclustered(part);
                    chosen.extend(parts().filter(|(_, part)| is_untidy(part)).map(|(index, _)| *index));
                }
            }
            Effort::Vacuum => {
                let older = self.snapshot.objects.all().filter(|other| other.created < object.created);
                let shared = shared_with(context, &parts, older.map(|other| &other.parts))?;
                for (index, part) in &parts {
                    if self.holds_expired(part, shared.contains(index))? {
                        chosen.insert(*index);
                    }
                }
            }
        }
        Ok(chosen)
    }

    /// The loose segments, and at least those listed ones that this effort could choose.
    fn candidates(&self, effort: Effort, to_fold: &BTreeSet<usize>) -> Result<Vec<Placed<'_>>> {
        let parts = &self.table.object.parts;
        let floor = self.expired.floor;
        let may_hold_expired = |entry: &Entry| {
            let has_old_tombstones = entry.outline.class == Class::Tombstones && self.tombstone_cutoff.is_some();
            has_old_tombstones || entry.endings.is_some_and(|(first, _)| first <= floor || entry.outline.is_cloned)
        };
        let is_wanted = |entry: &Entry| {
            effort == Effort::Optimize
                || to_fold.contains(&entry.first)
                || entry.lives.iter().any(|&(from, to)| !self.is_retained(from, to))
                || (effort == Effort::Vacuum && may_hold_expired(entry))
        };
        let amendments =
            parts.listed.iter().filter(|_| effort == Effort::Vacuum).flat_map(|it| it.amendments.within(..));
        let expired = amendments.filter(|(_, masks)| masks.list.iter().any(|mask| mask.first <= floor));
        parts.with_manifests(&self.table.context, is_wanted, expired.map(|(index, _)| index))
    }

    fn is_unclustered(&self, part: &Part) -> bool {
        let def = &self.table.def;
        part.segment.file().is_some()
            && part.segment.meta.sorted_by != *if def.cluster.is_empty() { &def.key } else { &def.cluster }
    }

    /// `is_shared` says whether an older table has the segment too.
    fn holds_expired(&self, part: &Part, is_shared: bool) -> Result<bool> {
        let (meta, floor) = (&part.segment.meta, self.expired.floor);
        if let (Class::Tombstones, Some(cutoff)) = (meta.class, self.tombstone_cutoff) {
            let times =
                part.segment.read(&self.table.context, &[system::column(COMMITTED_AT)], &part.segment.all_rows())?;
            if times.ints(COMMITTED_AT)?.iter().any(|&time| time <= cutoff) {
                return Ok(true);
            }
        }
        if meta.class != Class::History {
            if meta.cloned_from_ordinal.is_none() {
                return Ok(part.masks.list.iter().any(|mask| mask.first <= floor));
            }
            // Rows that were never the clone's have ended in the version that made it. To rewrite a segment that its
            // source still has would free nothing.
            return Ok(!is_shared && part.masks.list.iter().any(|mask| mask.first <= floor.max(meta.versions.0)));
        }
        if meta.ends.0 > floor {
            return Ok(false);
        }
        let spans = part.segment.read(
            &self.table.context,
            &system::columns(&[VERSION, END_VERSION]),
            &part.segment.all_rows(),
        )?;
        Ok(spans.ints(VERSION)?.iter().zip(spans.ints(END_VERSION)?).any(|(&from, &to)| !self.is_retained(from, to)))
    }

    fn rewrite(&mut self, chosen: &BTreeSet<usize>, purge: Option<&Purge>) -> Result<Vec<Segment>> {
        let table = &self.table.clone();
        let output = Output::new(table);
        let all_rows = |index: usize| Ok((0..table.part(index)?.segment.meta.rows).collect());
        self.rewrite_into(&output, chosen, purge, &all_rows)?;
        output.into_segments()
    }

    /// `rows_of` gives the rows to take of a segment.
    pub(super) fn rewrite_into(
        &mut self,
        output: &Output,
        chosen: &BTreeSet<usize>,
        purge: Option<&Purge>,
        rows_of: &dyn Fn(usize) -> Result<Vec<u32>>,
    ) -> Result<()> {
        let table = &self.table.clone();
        let def = &table.def;
        let retired =
            def.retired.iter().filter(|(_, dropped)| self.is_retained(0, *dropped)).map(|(column, _)| column.clone());
        let columns: Vec<Column> = def.columns.iter().cloned().chain(retired).collect();
        let key = def.columns_of(&def.key)?;
        let identity = if def.keyed || def.key.is_empty() { Vec::new() } else { system::columns(&[VERSION, ORDINAL]) };
        let by = [key.clone(), identity].concat();
        let mut sorters: BTreeMap<Class, Sorter> =
            Class::ALL.map(|class| (class, Sorter::new(&table.context, by.clone()))).into();
        let mut parts = chosen.iter().map(|&index| Ok((index, table.part(index)?))).collect::<Result<Vec<_>>>()?;
        parts.sort_by_key(|(_, part)| part.seniority());
        for (index, part) in parts {
            if self.is_spent(&part) {
                continue;
            }
            let (class, rows) = (part.segment.meta.class, rows_of(index)?);
            if rows.is_empty() {
                continue;
            }
            let records = table.records(index, if class == Class::Tombstones { &key } else { &columns }, &rows)?;
            let records = purge.iter().try_fold(records, |records, purge| purge.without(table, records))?;
            let records = if class == Class::Tombstones { self.end_old_tombstones(records)? } else { records };
            let (versions, ends) = (records.ints(VERSION)?, records.optional_ints(END_VERSION));
            let ended = records.filter_by(|row| ends(row).is_some_and(|end| self.is_retained(versions[row], end)))?;
            let current = records.filter_by(|row| ends(row).is_none())?.without(&END);
            for (class, frame) in [(Class::History, ended.conform(&columns)?), (class, current)] {
                sorters.get_mut(&class).map(|sorter| sorter.push(frame)).transpose()?;
            }
        }
        for (class, sorter) in sorters {
            sorter.finish()?.map(|index, chunk| output.add(index, class, chunk))?;
        }
        Ok(())
    }

    /// An old tombstone stops guarding its key. It stays in the history for as long as the row that it deleted.
    fn end_old_tombstones(&mut self, tombstones: Frame) -> Result<Frame> {
        let Some(cutoff) = self.tombstone_cutoff else { return Ok(tombstones) };
        let (versions, times, positions) =
            (tombstones.ints(VERSION)?, tombstones.ints(COMMITTED_AT)?, tombstones.bytes(POSITION));
        let ends = tombstones.optional_ints(END_VERSION);
        let is_old = |row: usize| times[row] <= cutoff && ends(row).is_none();
        let highest = (0..tombstones.len()).filter(|&row| is_old(row)).map(&positions);
        let highest = highest.max_by(|a, b| position::compare(a, b)).map(<[u8]>::to_vec);
        self.expired.tombstones = position::higher(self.expired.tombstones.take(), highest);
        let ends: Int64Array =
            (0..tombstones.len()).map(|row| ends(row).or(is_old(row).then_some(versions[row]))).collect();
        Ok(tombstones.clone().with(END_VERSION, Arc::new(ends)))
    }

    /// Whether the rewrite is still good for the table as it is `now`.
    fn still_holds(&self, now: &Object) -> bool {
        let before = &self.table.object;
        let same_order = now.table().is_ok_and(|def| def.key == self.table.def.key);
        now.layout == before.layout && same_order && now.dropped == before.dropped
    }

    fn swap(&self, writer: &mut Writer, now: &Object, old: &BTreeSet<usize>, new: &[Segment]) -> Result<()> {
        let context = &self.table.context;
        let mut landed = Orphans::default();
        for &index in old {
            // Commits only add segments, behind those that there are.
            let part = &*now.parts.get(context, index)?;
            if part.segment.id != self.table.part(index)?.segment.id {
                return Err(Error::Internal("a segment has moved during its compaction".into()));
            }
            landed.add(context, &part.segment, part.masks.ends(context, self.table.object.written, i64::MAX)?)?;
            writer.remove_part(now.id, part)?;
        }
        for segment in new {
            let saved = writer.add_segment(context, now.id, segment, segment.meta.clone())?;
            // Its blob cannot be read before the commit, so the rows come from the segment as it was written.
            let written = Arc::new(Segment { id: saved.id, meta: segment.meta.clone(), body: segment.body.clone() });
            if let Some((id, mask)) = saved.id.zip(landed.adopt(context, &written)?) {
                writer.add_mask(context, now.id, Masked::Loose(id), &mask, 0)?;
            }
        }
        Ok(())
    }

    /// Records the new floor, and drops the log and the definitions below it.
    fn forget(&self, writer: &Writer) -> Result<()> {
        let (id, floor) = (self.table.object.id, self.expired.floor);
        writer.rearranged(id, &self.expired)?;
        writer.run("DELETE FROM log WHERE object = ?1 AND version < ?2", values![id, floor])?;
        writer.run(
            "DELETE FROM definitions WHERE object = ?1
             AND version < (SELECT max(version) FROM definitions WHERE object = ?1 AND version <= ?2)",
            values![id, self.pins.iter().copied().fold(floor, Version::min)],
        )
    }
}
