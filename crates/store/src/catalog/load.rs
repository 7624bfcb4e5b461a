//! Brings a snapshot up to date by reading only what has changed since.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Catalog, Sql, check_format};
use crate::mask::{Mask, Masks};
use crate::object::Part;
use crate::segment::Segment;
use crate::{Definition, Error, Object, ObjectId, Result, Snapshot, Version};

type ObjectRow = (ObjectId, i64, Version, Option<Version>, Version, Version, Version, String, String);

impl Catalog {
    /// `None` if `known` is still the latest.
    pub fn newer_than(&self, known: &Snapshot) -> Result<Option<Snapshot>> {
        self.read(|catalog| {
            let (revision, version, committed_at, removal): (i64, _, _, i64) =
                catalog.head("SELECT revision, version, committed_at, removal FROM head")?;
            if revision == known.revision {
                return Ok(None);
            }
            check_format(catalog, &self.folder)?;
            let mut objects = known.objects.clone();
            if removal > known.revision {
                let ids = HashSet::<ObjectId>::from_iter(catalog.column("SELECT id FROM objects", &[])?);
                known.objects.all().filter(|object| !ids.contains(&object.id)).for_each(|gone| objects.remove(gone.id));
            }
            let sql = "SELECT id, layout, created, dropped, defined, written, touched, progress, expired
                       FROM objects WHERE revision > ?1";
            for row in catalog.rows(sql, &[&known.revision])? {
                objects.put(object(catalog, row, known)?);
            }
            Ok(Some(Snapshot { version, committed_at, revision, objects }))
        })
    }

    pub fn definition_at(&self, object: ObjectId, version: Version) -> Result<Option<Definition>> {
        self.read(|catalog| definition(catalog, object, version))
    }

    pub fn identity(&self) -> Result<String> {
        self.read(|catalog| Ok(catalog.head::<(String,)>("SELECT id FROM head")?.0))
    }

    pub fn backed_up_at(&self) -> Result<Option<Version>> {
        self.read(|catalog| Ok(catalog.head::<(Option<Version>,)>("SELECT backed_up_at FROM head")?.0))
    }

    pub fn garbage_files(&self) -> Result<HashSet<String>> {
        self.read(|catalog| {
            catalog.column("SELECT file FROM garbage WHERE file IS NOT NULL", &[]).map(HashSet::from_iter)
        })
    }
}

fn definition(catalog: &dyn Sql, object: ObjectId, version: Version) -> Result<Option<Definition>> {
    let sql = "SELECT definition FROM definitions WHERE object = ?1 AND version <= ?2 ORDER BY version DESC LIMIT 1";
    Ok(catalog.row::<(String,)>(sql, &[&object, &version])?.map(|(text,)| serde_json::from_str(&text)).transpose()?)
}

fn object(catalog: &dyn Sql, row: ObjectRow, known: &Snapshot) -> Result<Object> {
    let (id, layout, created, dropped, defined, written, touched, progress, expired) = row;
    let before = known.objects.get(id);
    let definition = match before.filter(|before| before.defined == defined) {
        Some(before) => before.definition.clone(),
        None => {
            Arc::new(definition(catalog, id, defined)?.ok_or_else(|| Error::Corrupt("a definition is missing".into()))?)
        }
    };
    let old_parts = before.map_or(&[][..], |before| &before.parts);
    let (mut parts, since) = match before.is_some_and(|before| before.layout == layout) {
        true => (old_parts.to_vec(), known.revision),
        false => (Vec::new(), -1),
    };
    let old_parts: HashMap<_, _> = old_parts.iter().filter(|_| since < 0).map(|part| (part.segment.id, part)).collect();
    add_segments(catalog, id, since, &old_parts, &mut parts)?;
    add_masks(catalog, id, since, &old_parts, &mut parts)?;
    parts.sort_by_key(|part| (part.segment.meta.versions.0, part.segment.id));
    let (progress, updates) = super::progress::decode(&progress)?;
    let expired = Arc::new(serde_json::from_str(&expired)?);
    Ok(Object {
        id,
        definition,
        progress,
        created,
        dropped,
        defined,
        written,
        touched,
        layout,
        expired,
        updates,
        parts,
    })
}

type OldParts<'a> = HashMap<Option<i64>, &'a Part>;

fn add_segments(catalog: &dyn Sql, object: ObjectId, since: i64, old: &OldParts, parts: &mut Vec<Part>) -> Result<()> {
    let sql = "SELECT id, meta, blob, summary FROM segments WHERE object = ?1 AND revision > ?2";
    for (id, meta, blob, summary) in catalog.rows::<(_, String, _, _)>(sql, &[&object, &since])? {
        parts.push(match old.get(&Some(id)) {
            Some(old) => Part { segment: old.segment.clone(), masks: Arc::default() },
            None => Part::new(Segment::stored(id, serde_json::from_str(&meta)?, blob, summary)),
        });
    }
    Ok(())
}

fn add_masks(catalog: &dyn Sql, object: ObjectId, since: i64, old: &OldParts, parts: &mut [Part]) -> Result<()> {
    let sql = "SELECT segment, blob, first_version, last_version, count FROM masks
               WHERE object = ?1 AND revision > ?2 ORDER BY blob";
    let mut by_segment: HashMap<Option<i64>, Vec<Arc<Mask>>> = HashMap::new();
    let known: HashMap<_, _> = old.values().flat_map(|part| &part.masks.list).map(|mask| (mask.blob, mask)).collect();
    for (segment, blob, first, last, count) in catalog.rows(sql, &[&object, &since])? {
        let mask = known.get(&Some(blob)).map(|&mask| mask.clone());
        let mask = mask.unwrap_or_else(|| Arc::new(Mask::stored(blob, first, last, count)));
        by_segment.entry(segment).or_default().push(mask);
    }
    for part in parts {
        let Some(masks) = by_segment.remove(&part.segment.id) else { continue };
        let same = |old: &Masks| old.list.iter().map(|mask| mask.blob).eq(masks.iter().map(|mask| mask.blob));
        part.masks = match old.get(&part.segment.id).filter(|old| same(&old.masks)) {
            Some(old) => old.masks.clone(),
            None => part.masks.adding(masks),
        };
    }
    Ok(())
}
