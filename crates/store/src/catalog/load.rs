//! Brings a snapshot up to date by reading only what has changed since.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::Catalog;
use crate::mask::{Mask, Masks};
use crate::object::Part;
use crate::segment::Segment;
use crate::{Definition, Error, Object, ObjectId, Result, Snapshot, Version};

impl Catalog {
    /// `None` if `known` is still the latest.
    pub fn newer_than(&self, known: &Snapshot) -> Result<Option<Snapshot>> {
        self.read(|catalog| {
            let mut head = catalog.prepare_cached("SELECT revision, version, committed_at, removal FROM head")?;
            let (revision, version, committed_at, removal): (i64, _, _, i64) =
                head.query_row([], |row| row.try_into())?;
            if revision == known.revision {
                return Ok(None);
            }
            self.check_format(catalog)?;
            let mut objects = known.objects.clone();
            if removal > known.revision {
                let mut query = catalog.prepare_cached("SELECT id FROM objects")?;
                let ids = query.query_map([], |row| row.get(0))?.collect::<Result<HashSet<ObjectId>, _>>()?;
                objects.retain(|id, _| ids.contains(id));
            }
            let mut query = catalog.prepare_cached(
                "SELECT id, layout, created, dropped, defined, written, touched, progress, expired
                 FROM objects WHERE revision > ?",
            )?;
            let mut rows = query.query([known.revision])?;
            while let Some(row) = rows.next()? {
                let object = object(catalog, row, known)?;
                objects.insert(object.id, Arc::new(object));
            }
            Ok(Some(Snapshot { version, committed_at, revision, objects }))
        })
    }

    pub fn definition_at(&self, object: ObjectId, version: Version) -> Result<Option<Definition>> {
        self.read(|catalog| definition(catalog, object, version))
    }

    pub fn identity(&self) -> Result<String> {
        self.read(|catalog| Ok(catalog.query_row("SELECT id FROM head", [], |row| row.get(0))?))
    }

    pub fn backed_up_at(&self) -> Result<Option<Version>> {
        self.read(|catalog| Ok(catalog.query_row("SELECT backed_up_at FROM head", [], |row| row.get(0))?))
    }

    pub fn garbage_files(&self) -> Result<HashSet<String>> {
        self.read(|catalog| {
            let mut query = catalog.prepare("SELECT file FROM garbage WHERE file IS NOT NULL")?;
            Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }

    /// What SQLite finds wrong with its own file.
    pub fn integrity_problems(&self) -> Result<Vec<String>> {
        self.read(|catalog| {
            let mut query = catalog.prepare(
                "SELECT 'catalog.sqlite: ' || quick_check FROM pragma_quick_check WHERE quick_check <> 'ok'",
            )?;
            Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }
}

fn definition(catalog: &Connection, object: ObjectId, version: Version) -> Result<Option<Definition>> {
    let mut query = catalog.prepare_cached(
        "SELECT definition FROM definitions WHERE object = ? AND version <= ? ORDER BY version DESC LIMIT 1",
    )?;
    let text: Option<String> = query.query_row([object, version], |row| row.get(0)).optional()?;
    Ok(text.map(|text| serde_json::from_str(&text)).transpose()?)
}

fn object(catalog: &Connection, row: &Row, known: &Snapshot) -> Result<Object> {
    let (id, layout, defined) = (row.get(0)?, row.get(1)?, row.get(4)?);
    let before = known.objects.get(&id);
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
    Ok(Object {
        id,
        definition,
        progress: Arc::new(serde_json::from_str(&row.get::<_, String>(7)?)?),
        created: row.get(2)?,
        dropped: row.get(3)?,
        defined,
        written: row.get(5)?,
        touched: row.get(6)?,
        layout,
        expired: Arc::new(serde_json::from_str(&row.get::<_, String>(8)?)?),
        parts,
    })
}

type OldParts<'a> = HashMap<Option<i64>, &'a Part>;

fn add_segments(
    catalog: &Connection,
    object: ObjectId,
    since: i64,
    old: &OldParts,
    parts: &mut Vec<Part>,
) -> Result<()> {
    let mut query =
        catalog.prepare_cached("SELECT id, meta, blob, summary FROM segments WHERE object = ? AND revision > ?")?;
    let mut rows = query.query([object, since])?;
    while let Some(row) = rows.next()? {
        let id = row.get(0)?;
        parts.push(match old.get(&Some(id)) {
            Some(old) => Part { segment: old.segment.clone(), masks: Arc::default() },
            None => Part::new(Segment::stored(
                id,
                serde_json::from_str(&row.get::<_, String>(1)?)?,
                row.get(2)?,
                row.get(3)?,
            )),
        });
    }
    Ok(())
}

fn add_masks(catalog: &Connection, object: ObjectId, since: i64, old: &OldParts, parts: &mut [Part]) -> Result<()> {
    let mut query = catalog.prepare_cached(
        "SELECT segment, blob, first_version, last_version, count FROM masks WHERE object = ? AND revision > ?",
    )?;
    let mut by_segment: HashMap<Option<i64>, Vec<Arc<Mask>>> = HashMap::new();
    let mut rows = query.query(params![object, since])?;
    while let Some(row) = rows.next()? {
        let mask = Mask::stored(row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?);
        by_segment.entry(row.get(0)?).or_default().push(Arc::new(mask));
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
