//! The statements of one catalog transaction.

use rusqlite::{Connection, OptionalExtension, Params, params};
use xxhash_rust::xxh3::xxh3_64;

use super::LogEntry;
use crate::mask::Mask;
use crate::object::{Expired, Part};
use crate::segment::{Meta, Segment};
use crate::store::Context;
use crate::{Name, Object, ObjectId, Result, Version};

pub(crate) struct Writer<'a> {
    catalog: &'a Connection,
    /// The revision being written.
    pub revision: i64,
    pub version: Version,
    pub committed_at: i64,
    removal: i64,
    next_id: i64,
}

impl<'a> Writer<'a> {
    pub(super) fn new(catalog: &'a Connection) -> Result<Self> {
        let mut head =
            catalog.prepare_cached("SELECT revision + 1, version, committed_at, removal, next_id FROM head")?;
        let (revision, version, committed_at, removal, next_id) = head.query_row([], |row| row.try_into())?;
        Ok(Self { catalog, revision, version, committed_at, removal, next_id })
    }

    pub(super) fn finish(self) -> Result<()> {
        self.run(
            "UPDATE head SET revision = ?, version = ?, committed_at = ?, removal = ?, next_id = ?",
            [self.revision, self.version, self.committed_at, self.removal, self.next_id],
        )
    }

    pub fn run(&self, sql: &str, values: impl Params) -> Result<()> {
        self.catalog.prepare_cached(sql)?.execute(values)?;
        Ok(())
    }

    /// Gives the pages of deleted rows back to the file system.
    pub fn shrink(&self) -> Result<()> {
        let mut statement = self.catalog.prepare("PRAGMA incremental_vacuum")?;
        let mut steps = statement.query([])?;
        while steps.next()?.is_some() {}
        Ok(())
    }

    /// The object's `touched` and `layout`, unless it is gone.
    pub fn state(&self, id: ObjectId) -> Result<Option<(Version, i64)>> {
        let mut query =
            self.catalog.prepare_cached("SELECT touched, layout FROM objects WHERE id = ? AND dropped IS NULL")?;
        Ok(query.query_row([id], |row| row.try_into()).optional()?)
    }

    /// The table's floor; 0 if it is gone.
    pub fn floor(&self, id: ObjectId) -> Result<Version> {
        let mut query = self.catalog.prepare_cached("SELECT expired ->> 'floor' FROM objects WHERE id = ?")?;
        Ok(query.query_row([id], |row| row.get(0)).optional()?.unwrap_or(0))
    }

    /// Whether upkeep has let go of anything since `revision`.
    pub fn has_forgotten_since(&self, revision: i64) -> Result<bool> {
        let mut query = self.catalog.prepare_cached("SELECT 1 FROM objects WHERE layout > ?")?;
        Ok(self.removal > revision || query.exists([revision])?)
    }

    pub fn owner_of(&self, name: &Name) -> Result<Option<ObjectId>> {
        let mut query =
            self.catalog.prepare_cached("SELECT id FROM objects WHERE schema = ? AND name = ? AND dropped IS NULL")?;
        Ok(query.query_row([&name.schema, &name.name], |row| row.get(0)).optional()?)
    }

    /// Saves the object's own row, and its definition if this commit made it.
    pub fn put_object(&self, object: &Object) -> Result<()> {
        let Object { id, created, dropped, defined, written, touched, layout, .. } = object;
        let (Name { schema, name }, progress) = (object.name(), serde_json::to_string(&object.progress)?);
        if *defined != self.version && dropped.is_none() {
            return self.run(
                "UPDATE objects SET revision = ?, written = ?, touched = ?, progress = ? WHERE id = ?",
                params![self.revision, written, touched, progress, id],
            );
        }
        let expired = serde_json::to_string(&object.expired)?;
        self.run(
            "INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT (id) DO UPDATE SET (schema, name, revision, dropped, defined, written, touched, progress) =
                 (?2, ?3, ?4, ?7, ?8, ?9, ?10, ?11)",
            params![
                id,
                schema,
                name,
                self.revision,
                layout,
                created,
                dropped,
                defined,
                written,
                touched,
                progress,
                expired
            ],
        )?;
        let definition = serde_json::to_string(&object.definition)?;
        self.run("INSERT OR IGNORE INTO definitions VALUES (?, ?, ?)", params![id, defined, definition])
    }

    /// Takes the object out of the way of one that is about to get its name.
    pub fn free_name(&self, id: ObjectId) -> Result<()> {
        self.run("UPDATE objects SET dropped = ? WHERE id = ?", [self.version, id])
    }

    pub fn remove_object(&mut self, object: &Object) -> Result<()> {
        self.removal = self.revision;
        object.parts.iter().try_for_each(|part| self.remove_part(object.id, part))?;
        self.run("DELETE FROM objects WHERE id = ?", [object.id])?;
        self.run("DELETE FROM definitions WHERE object = ?", [object.id])
    }

    /// Records that segments or masks were replaced, or have expired.
    pub fn rearranged(&self, id: ObjectId, expired: &Expired) -> Result<()> {
        let values = params![self.revision, serde_json::to_string(expired)?, id];
        self.run("UPDATE objects SET revision = ?1, layout = ?1, expired = ?2 WHERE id = ?3", values)
    }

    fn new_id(&mut self) -> i64 {
        self.next_id += 1;
        self.next_id - 1
    }

    fn put_blob(&mut self, data: &[u8]) -> Result<i64> {
        let id = self.new_id();
        self.run("INSERT INTO blobs VALUES (?, ?, ?)", params![id, xxh3_64(data) as i64, data])?;
        Ok(id)
    }

    pub fn add_segment(&mut self, context: &Context, object: ObjectId, segment: &Segment, meta: &Meta) -> Result<i64> {
        let mut blob = |stored: Option<i64>, bytes: &dyn Fn() -> Result<Vec<u8>>| match stored {
            Some(id) => Ok(Some(id)),
            None => self.put_blob(&bytes()?).map(Some),
        };
        let (records, summary) = match segment.summary(context)? {
            Some(summary) => (None, blob(segment.body.summary, &|| summary.encode())?),
            None => (blob(segment.body.blob, &|| segment.inline(context)?.encode())?, None),
        };
        let id = self.new_id();
        let values = params![object, id, self.revision, serde_json::to_string(meta)?, records, summary];
        self.run("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?)", values)?;
        Ok(id)
    }

    /// Saves `mask` as if its versions were `shift` higher.
    pub fn add_mask(
        &mut self,
        context: &Context,
        object: ObjectId,
        segment: i64,
        mask: &Mask,
        shift: i64,
    ) -> Result<()> {
        let blob = self.put_blob(&mask.encode(context)?)?;
        let values = params![object, blob, segment, self.revision, mask.first + shift, mask.last + shift, mask.count];
        self.run("INSERT INTO masks VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    }

    pub fn remove_mask(&self, object: ObjectId, mask: &Mask) -> Result<()> {
        self.run("DELETE FROM masks WHERE object = ? AND blob = ?", params![object, mask.blob])?;
        self.discard(None, mask.blob)
    }

    pub fn remove_part(&self, object: ObjectId, part: &Part) -> Result<()> {
        let Segment { id, meta, body } = &*part.segment;
        self.run("DELETE FROM segments WHERE object = ? AND id = ?", params![object, id])?;
        part.masks.list.iter().try_for_each(|mask| self.remove_mask(object, mask))?;
        meta.files().try_for_each(|file| self.discard(Some(&file.name), None))?;
        self.discard(None, body.blob.or(body.summary))
    }

    fn discard(&self, file: Option<&str>, blob: Option<i64>) -> Result<()> {
        self.run("INSERT INTO garbage VALUES (?, ?, ?)", params![self.revision, file, blob])
    }

    /// Forgets the garbage of revisions up to `revision`, and returns the files and blobs that no later garbage names.
    pub fn take_garbage(&self, revision: i64) -> Result<Vec<(Option<String>, Option<i64>)>> {
        let mut query = self
            .catalog
            .prepare_cached("SELECT file, blob FROM garbage GROUP BY file, blob HAVING max(revision) <= ?")?;
        let garbage = query.query_map([revision], |row| row.try_into())?.collect::<Result<_, _>>()?;
        self.run("DELETE FROM garbage WHERE revision <= ?", [revision])?;
        Ok(garbage)
    }

    pub fn log(&self, entry: &LogEntry) -> Result<()> {
        let LogEntry { object, version, committed_at, statement, added, removed, ended, source_time, note } = entry;
        let values = params![object, version, committed_at, statement, added, removed, ended, source_time, note];
        self.run("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
    }
}
