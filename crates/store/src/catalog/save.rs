//! The statements of one catalog transaction.

use xxhash_rust::xxh3::xxh3_64;

use super::sql::Values;
use super::{LogEntry, Masked, ROOT_ID, Sql, values};
use crate::mask::Mask;
use crate::object::Expired;
use crate::parts::{Entry, Listed, Manifest, Part, RootRef};
use crate::segment::{FileRef, Meta, Segment};
use crate::store::Context;
use crate::{Error, Name, Object, ObjectId, Result, Version};

pub(crate) struct Writer<'a> {
    pub catalog: &'a dyn Sql,
    /// The revision being written.
    pub revision: i64,
    pub version: Version,
    pub committed_at: i64,
    removal: i64,
    next_id: i64,
}

impl<'a> Writer<'a> {
    pub(super) fn new(catalog: &'a dyn Sql) -> Result<Self> {
        let (revision, version, committed_at, removal, next_id) =
            catalog.head("SELECT revision + 1, version, committed_at, removal, next_id FROM head")?;
        Ok(Self { catalog, revision, version, committed_at, removal, next_id })
    }

    pub(super) fn finish(self) -> Result<()> {
        self.run(
            "UPDATE head SET revision = ?1, version = ?2, committed_at = ?3, removal = ?4, next_id = ?5",
            values![self.revision, self.version, self.committed_at, self.removal, self.next_id],
        )
    }

    pub fn run(&self, sql: &'static str, values: Values) -> Result<()> {
        self.catalog.run(sql, values)
    }

    /// The object's `touched` and `layout`, unless it is gone.
    pub fn state(&self, id: ObjectId) -> Result<Option<(Version, i64)>> {
        self.catalog.row("SELECT touched, layout FROM objects WHERE id = ?1 AND dropped IS NULL", &[&id])
    }

    /// The table's floor; 0 if it is gone.
    pub fn floor(&self, id: ObjectId) -> Result<Version> {
        let expired = self.catalog.row::<(String,)>("SELECT expired FROM objects WHERE id = ?1", &[&id])?;
        Ok(expired
            .map(|(text,)| serde_json::from_str::<Expired>(&text))
            .transpose()?
            .map_or(0, |expired| expired.floor))
    }

    /// Whether upkeep has let go of anything since `revision`.
    pub fn has_forgotten_since(&self, revision: i64) -> Result<bool> {
        let sql = "SELECT id FROM objects WHERE layout > ?1 LIMIT 1";
        Ok(self.removal > revision || !self.catalog.query(sql, &[&revision])?.is_empty())
    }

    pub fn owner_of(&self, name: &Name) -> Result<Option<ObjectId>> {
        let sql = "SELECT id FROM objects WHERE schema = ?1 AND name = ?2 AND dropped IS NULL";
        Ok(self.catalog.column(sql, &[&name.schema, &name.name])?.pop())
    }

    /// Saves the object's own row, and its definition if this commit made it.
    pub fn put_object(&self, object: &Object) -> Result<()> {
        let Object { id, created, dropped, defined, written, touched, layout, .. } = object;
        let Name { schema, name } = object.name();
        let progress = super::progress::encode(object)?;
        if *defined != self.version && dropped.is_none() {
            return self.run(
                "UPDATE objects SET revision = ?1, written = ?2, touched = ?3, progress = ?4 WHERE id = ?5",
                values![self.revision, written, touched, progress, id],
            );
        }
        let expired = serde_json::to_string(&object.expired)?;
        self.run(
            "INSERT INTO objects VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
             ON CONFLICT (id) DO UPDATE SET (schema, name, revision, dropped, defined, written, touched, progress) =
                 (?2, ?3, ?4, ?7, ?8, ?9, ?10, ?11)",
            values![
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
        self.run("INSERT INTO definitions VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING", values![id, defined, definition])
    }

    /// Takes the object out of the way of one that is about to get its name.
    pub fn free_name(&self, id: ObjectId) -> Result<()> {
        self.run("UPDATE objects SET dropped = ?1 WHERE id = ?2", values![self.version, id])
    }

    pub fn remove_object(&mut self, context: &Context, object: &Object) -> Result<()> {
        self.removal = self.revision;
        object.parts.loose.iter().try_for_each(|part| self.remove_part(object.id, part))?;
        if let Some(listed) = &object.parts.listed {
            self.remove_listed(context, object.id, listed)?;
        }
        self.run("DELETE FROM objects WHERE id = ?1", values![object.id])?;
        self.run("DELETE FROM definitions WHERE object = ?1", values![object.id])
    }

    fn remove_listed(&self, context: &Context, object: ObjectId, Listed { root, amendments }: &Listed) -> Result<()> {
        for (_, masks) in amendments.within(..) {
            masks.list.iter().try_for_each(|mask| self.remove_mask(object, mask))?;
        }
        let discard_all = |entry: &Entry| {
            self.discard_file(&entry.file)?;
            Manifest::open(context, &entry.file)?.parts().try_for_each(|part| self.remove_part(object, &part?))
        };
        match root.entries(context).and_then(|entries| entries.iter().try_for_each(discard_all)) {
            // A damaged table can be dropped all the same. VACUUM then finds the files that nothing names.
            Ok(()) | Err(Error::Corrupt(_)) => {}
            Err(other) => return Err(other),
        }
        self.discard_file(&root.reference.file)?;
        self.set_root(object, None)
    }

    /// Records that segments or masks were replaced, or have expired.
    pub fn rearranged(&self, id: ObjectId, expired: &Expired) -> Result<()> {
        self.run(
            "UPDATE objects SET revision = ?1, layout = ?1, expired = ?2 WHERE id = ?3",
            values![self.revision, serde_json::to_string(expired)?, id],
        )
    }

    fn new_id(&mut self) -> i64 {
        self.next_id += 1;
        self.next_id - 1
    }

    fn put_blob(&mut self, data: &[u8]) -> Result<i64> {
        let id = self.new_id();
        self.run("INSERT INTO blobs VALUES (?1, ?2, ?3)", values![id, xxh3_64(data) as i64, data])?;
        Ok(id)
    }

    pub fn add_segment(
        &mut self,
        context: &Context,
        object: ObjectId,
        segment: &Segment,
        meta: Meta,
    ) -> Result<Segment> {
        let mut blob = |stored: Option<i64>, bytes: &dyn Fn() -> Result<Vec<u8>>| match stored {
            Some(id) => Ok(Some(id)),
            None => self.put_blob(&bytes()?).map(Some),
        };
        let (records, summary) = match segment.summary(context)? {
            Some(summary) => (None, blob(segment.body.summary, &|| summary.encode())?),
            None => (blob(segment.body.blob, &|| segment.inline(context)?.encode())?, None),
        };
        let id = self.new_id();
        self.run(
            "INSERT INTO segments VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            values![object, id, self.revision, serde_json::to_string(&meta)?, records, summary],
        )?;
        Ok(segment.saved(id, meta, records, summary))
    }

    /// Saves `mask` as if its versions were `shift` higher.
    pub fn add_mask(
        &mut self,
        context: &Context,
        object: ObjectId,
        segment: Masked,
        mask: &Mask,
        shift: i64,
    ) -> Result<Mask> {
        let blob = self.put_blob(&mask.encode(context)?)?;
        let segment = segment.encode();
        self.run(
            "INSERT INTO masks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            values![object, blob, segment, self.revision, mask.first + shift, mask.last + shift, mask.count],
        )?;
        Ok(mask.saved(blob, shift))
    }

    pub fn remove_mask(&self, object: ObjectId, mask: &Mask) -> Result<()> {
        self.run("DELETE FROM masks WHERE object = ?1 AND blob = ?2", values![object, mask.blob])?;
        self.discard(None, mask.blob)
    }

    /// Gives the mask to the listed file at `index`.
    pub fn move_mask(&self, object: ObjectId, mask: &Mask, index: usize) -> Result<()> {
        let sql = "UPDATE masks SET segment = ?3 WHERE object = ?1 AND blob = ?2";
        self.run(sql, values![object, mask.blob, Masked::Listed(index).encode()])
    }

    /// Lets go of the segment and its masks. A manifest that lists it is the caller's to replace.
    pub fn remove_part(&self, object: ObjectId, part: &Part) -> Result<()> {
        let mut masks = part.masks.list.iter().filter(|mask| mask.blob.is_some());
        masks.try_for_each(|mask| self.remove_mask(object, mask))?;
        part.segment.meta.files().try_for_each(|file| self.discard_file(file))?;
        self.remove_row_of(object, &part.segment)
    }

    /// Takes the segment out of the catalog, if it is loose, and leaves its files and masks.
    pub fn remove_row_of(&self, object: ObjectId, segment: &Segment) -> Result<()> {
        let Some(blob) = segment.body.blob.or(segment.body.summary) else { return Ok(()) };
        self.run("DELETE FROM segments WHERE object = ?1 AND id = ?2", values![object, segment.id])?;
        self.discard(None, Some(blob))
    }

    pub fn set_root(&self, object: ObjectId, root: Option<&RootRef>) -> Result<()> {
        self.run("DELETE FROM segments WHERE object = ?1 AND id = ?2", values![object, ROOT_ID])?;
        let Some(root) = root else { return Ok(()) };
        self.run(
            "INSERT INTO segments VALUES (?1, ?2, ?3, ?4, NULL, NULL)",
            values![object, ROOT_ID, self.revision, serde_json::to_string(root)?],
        )
    }

    pub fn discard_file(&self, file: &FileRef) -> Result<()> {
        self.discard(Some(&file.name), None)
    }

    fn discard(&self, file: Option<&str>, blob: Option<i64>) -> Result<()> {
        self.run("INSERT INTO garbage VALUES (?1, ?2, ?3)", values![self.revision, file, blob])
    }

    /// Forgets the garbage of revisions up to `revision`, and returns the files and blobs that no later garbage names.
    pub fn take_garbage(&self, revision: i64) -> Result<Vec<(Option<String>, Option<i64>)>> {
        let sql = "SELECT file, blob FROM garbage GROUP BY file, blob HAVING max(revision) <= ?1";
        let garbage = self.catalog.rows(sql, &[&revision])?;
        self.run("DELETE FROM garbage WHERE revision <= ?1", values![revision])?;
        Ok(garbage)
    }

    pub fn log(&self, entry: &LogEntry) -> Result<()> {
        let LogEntry { object, version, committed_at, statement, added, removed, ended, source_time, note } = entry;
        self.run(
            "INSERT INTO log VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
            values![object, version, committed_at, statement, added, removed, ended, source_time, note],
        )
    }
}
