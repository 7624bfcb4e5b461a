//! Erasure: the one kind of upkeep that changes what can be read of the past.
//!
//! A commit first deletes the keys' rows. Compaction then *purges* their records from the tables that have those keys,
//! and *cuts* the past off the tables that derive from them. Last, the files that were let go of are waited out. Each
//! step after the commit can be done again, and needs only digests of the keys.

use std::collections::{BTreeMap, BTreeSet};

use super::reach::{Reach, shared_with};
use super::{Effort, upkeep_lock};
use crate::catalog::values;
use crate::object::Expired;
use crate::parts::{Entry, Part};
use crate::read::Address;
use crate::record::Kind;
use crate::segment::Class;
use crate::stop::CHECK_PERIOD;
use crate::system::{self, *};
use crate::{
    Column, Definition, Frame, FrameIter, KeyDigest, LogEntry, Object, ObjectId, Result, Store, Table, Transaction,
    Version, position,
};

/// The records of these keys up to this version.
pub struct Purge<'a> {
    pub keys: &'a BTreeSet<KeyDigest>,
    pub version: Version,
}

impl Purge<'_> {
    pub(super) fn without(&self, table: &Table, records: Frame) -> Result<Frame> {
        let is_erased = table.def.has_keys(&records, self.keys)?;
        let versions = records.ints(VERSION)?;
        records.filter_by(|row| !is_erased[row] || versions[row] > self.version)
    }

    /// The segments that have any, be it only as rows that are foreign to a clone.
    pub(super) fn segments(&self, table: &Table) -> Result<BTreeSet<usize>> {
        let columns = [table.def.columns_of(&table.def.key)?, system::columns(&[VERSION])].concat();
        let mut found = BTreeSet::new();
        for index in 0..table.object.parts.len() {
            table.context.stop().check()?;
            let keys = table.take(index, &columns, &every_row(&*table.part(index)?))?;
            if self.without(table, keys.clone())?.len() < keys.len() {
                found.insert(index);
            }
        }
        Ok(found)
    }
}

fn every_row(part: &Part) -> Vec<u32> {
    (0..part.segment.meta.rows).collect()
}

impl Table {
    /// Every record that is still stored, whatever its version. A tombstone has NULL for all but its key.
    pub fn stored_records(&self, columns: &[Column], with_tombstones: bool) -> FrameIter {
        let (table, columns) = (self.clone(), columns.to_vec());
        Box::new((0..self.object.parts.len()).map(move |index| {
            table.context.stop().check()?;
            let part = table.part(index)?;
            let records = table.records(index, &columns, &every_row(&part))?;
            let kinds = records.codes(KIND);
            let is_tombstone = |row| part.segment.meta.class == Class::Tombstones || Kind(kinds(row)).is_tombstone();
            records.filter_by(|row| with_tombstones || !is_tombstone(row))
        }))
    }

    /// Whether both have one of the same segments, as a clone and its source do until they are compacted.
    pub fn shares_rows_with(&self, other: &Self) -> Result<bool> {
        let has_cloned_from = |clone: &Self, source: &Self| -> Result<bool> {
            let cloned = clone.parts(|outline| outline.is_cloned)?;
            Ok(!shared_with(&self.context, &cloned, std::iter::once(&source.object.parts))?.is_empty())
        };
        Ok(has_cloned_from(self, other)? || has_cloned_from(other, self)?)
    }
}

impl Object {
    /// An erasure has cut off the versions before this one, for tags too.
    pub fn cut(&self) -> Version {
        self.expired.cut
    }
}

impl Transaction {
    /// Deletes the rows of these keys, and keeps out the changes that the table has had of them. Returns how many rows.
    pub fn erase(&mut self, id: ObjectId, keys: &BTreeSet<KeyDigest>) -> Result<u64> {
        let table = self.table(id)?;
        let columns = [table.def.columns_of(&table.def.key)?, system::columns(&[POSITION])].concat();
        let mut highest: BTreeMap<KeyDigest, Vec<u8>> = BTreeMap::new();
        let mut current = Vec::new();
        for index in 0..table.object.parts.len() {
            table.context.stop().check()?;
            let part = &*table.part(index)?;
            let records = table.take(index, &columns, &every_row(part))?;
            let (positions, masked) = (records.bytes(POSITION), part.masks.all(&table.context)?);
            for (digest, row) in table.def.key_digests(&records)?.into_iter().zip(0..).filter(|it| keys.contains(&it.0))
            {
                let known = highest.entry(digest).or_default();
                if position::compare(positions(row as usize), known).is_gt() {
                    *known = positions(row as usize).to_vec();
                }
                if part.segment.meta.class == Class::Rows && !masked.contains(row) {
                    current.push(Address::new(index, row).0);
                }
            }
        }
        highest.retain(|_, position| !position::is_blank(position));
        self.define(id, |definition| {
            if let Some(def) = &mut definition.table {
                def.erased.add(highest);
            }
        })?;
        self.remove(id, current)
    }
}

impl Store {
    /// Every definition of the object that is still stored, by the version that made it.
    pub fn definitions(&self, id: ObjectId) -> Result<BTreeMap<Version, Definition>> {
        let sql = "SELECT version, definition FROM definitions WHERE object = ?1";
        let rows: Vec<(Version, String)> = self.context.catalog.read(|catalog| catalog.rows(sql, &[&id]))?;
        rows.iter().map(|(version, text)| Ok((*version, serde_json::from_str(text)?))).collect()
    }

    /// Lets `reword` change the statement and the note of each log entry up to `version`. All of a commit's entries get a
    /// statement that one is given.
    pub fn reword_log(&self, version: Version, reword: impl Fn(&mut LogEntry)) -> Result<()> {
        for page in self.log_pages(None, 0..=version, false) {
            self.context.stop().check()?;
            let page = page?;
            let mut reworded = page.clone();
            reworded.iter_mut().for_each(&reword);
            let pairs = || page.iter().zip(&reworded);
            if pairs().all(|(old, new)| old.statement == new.statement && old.note == new.note) {
                continue;
            }
            self.context.catalog.write(|writer| {
                for (old, LogEntry { object, version, statement, note, .. }) in pairs() {
                    if old.statement != *statement {
                        writer.run("UPDATE log SET statement = ?2 WHERE version = ?1", values![version, statement])?;
                    }
                    if old.note != *note {
                        let sql = "UPDATE log SET note = ?3 WHERE object = ?1 AND version = ?2";
                        writer.run(sql, values![object, version, note])?;
                    }
                }
                Ok(Some(()))
            })?;
        }
        Ok(())
    }

    /// Rewrites the segments of a table, dropped or not, that have such records.
    pub fn purge(&self, id: ObjectId, purge: &Purge) -> Result<()> {
        let _alone = self.lock_named(&upkeep_lock(id))?;
        // A compaction gives way if a tag or a hold comes meanwhile.
        loop {
            let txn = self.begin()?;
            let Some(object) = txn.base().objects.get(id) else { return Ok(()) };
            let segments = purge.segments(&txn.table_of(object)?)?;
            if segments.is_empty() || self.swap_in(self.rewrite(id, Effort::Routine, Some(purge))?.as_slice())? > 0 {
                return Ok(());
            }
        }
    }

    /// Leaves a table nothing that had ended by `version`, whatever its retention, its readers and the tags want. Of a
    /// dropped table it leaves nothing at all.
    pub fn cut(&self, id: ObjectId, version: Version) -> Result<()> {
        let _alone = self.lock_named(&upkeep_lock(id))?;
        let latest = self.context.snapshot()?.0;
        let Some(object) = latest.objects.get(id) else { return Ok(()) };
        let floor = self.floor_at_or_below(object, version)?;
        let expired = Expired { cut: floor, ..self.expired_at(object, floor)? };
        self.context.catalog.write(|writer| {
            match self.context.snapshot()?.0.objects.get(id) {
                Some(now) if now.dropped.is_some() => writer.remove_object(&self.context, now)?,
                Some(_) => writer.rearranged(id, &expired)?,
                None => return Ok(None),
            }
            // The note of a refresh that failed may quote a value.
            writer.run("DELETE FROM log WHERE object = ?1 AND version < ?2", values![id, floor])?;
            Ok(Some(()))
        })?;
        while self.swap_in(self.rewrite(id, Effort::Vacuum, None)?.as_slice())? == 0
            && self.has_ended_rows(id, floor)?
        {
            self.context.stop().check()?;
        }
        Ok(())
    }

    fn has_ended_rows(&self, id: ObjectId, floor: Version) -> Result<bool> {
        let has_some = |part: &Part| match part.segment.meta.class {
            Class::History => part.segment.meta.ends.0 <= floor,
            Class::Rows | Class::Tombstones => part.masks.list.iter().any(|mask| mask.first <= floor),
        };
        let (latest, _files_stay) = self.context.snapshot()?;
        let Some(object) = latest.get(id) else { return Ok(false) };
        let may_have_some = |entry: &Entry| entry.endings.is_some_and(|(first, _)| first <= floor);
        let mut parts = object.parts.with_manifests(&self.context, may_have_some, object.parts.amended_since(0))?;
        parts.retain(|(_, part)| has_some(part));
        // A clone's source has been cut before it, so what they still share is clean.
        let older = latest.objects.all().filter(|other| other.created < object.created);
        Ok(shared_with(&self.context, &parts, older.map(|other| &other.parts))?.len() < parts.len())
    }

    /// Returns once all that has been let go of so far is gone: from the storage, from this folder's cache, and from the
    /// catalog's free space. It waits for those who still read it.
    pub fn shred(&self) -> Result<()> {
        self.sweep(Effort::Vacuum)?;
        let revision = self.context.snapshot()?.0.revision;
        let sql = "SELECT revision FROM garbage WHERE revision <= ?1 LIMIT 1";
        while !self.context.catalog.read(|catalog| catalog.query(sql, &[&revision]))?.is_empty() {
            self.context.stop().check()?;
            std::thread::sleep(CHECK_PERIOD);
            self.sweep(Effort::Routine)?;
        }
        self.uncache_deleted_files()?;
        // Or a power cut could bring the files back.
        self.context.folder.sync_data()?;
        self.context.catalog.rewrite()
    }

    /// Drops this folder's cached blocks of the files that no table has, whichever machine has deleted them.
    pub fn uncache_deleted_files(&self) -> Result<()> {
        let (latest, _files_stay) = self.context.snapshot()?;
        let folder = &self.context.folder;
        folder.uncache_for_good(&Reach::of_snapshot(&self.context, &latest)?.unreached(folder.list("cache")?)?)
    }
}
