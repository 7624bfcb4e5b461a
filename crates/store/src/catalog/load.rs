//! Brings a snapshot up to date by reading only what has changed since.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Catalog, Masked, ROOT_ID, Sql, check_format};
use crate::mask::{Mask, Masks};
use crate::parts::{Listed, Part, Parts, Root, RootRef};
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
    let none = Parts::default();
    let old = before.map_or(&none, |before| &before.parts);
    let parts = match before.is_some_and(|before| before.layout == layout) {
        true => updated(catalog, id, written, known.revision, old.clone(), &none)?,
        false => updated(catalog, id, written, -1, Parts::default(), old)?,
    };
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

/// `parts` with what the catalog has gained after the revision `since`. It takes from `old` what that has read already.
fn updated(
    catalog: &dyn Sql,
    object: ObjectId,
    written: Version,
    since: i64,
    mut parts: Parts,
    old: &Parts,
) -> Result<Parts> {
    let old_loose: HashMap<_, _> = old.loose.iter().map(|part| (part.segment.id, part)).collect();
    let sql = "SELECT id, meta, blob, summary FROM segments WHERE object = ?1 AND revision > ?2";
    for (id, meta, blob, summary) in catalog.rows::<(_, String, _, _)>(sql, &[&object, &since])? {
        if id == ROOT_ID {
            let reference: RootRef = serde_json::from_str(&meta)?;
            let same = old.root().filter(|root| root.reference.file.name == reference.file.name);
            parts.listed = Some(Listed::new(same.cloned().unwrap_or_else(|| Root::new(reference, written))));
            continue;
        }
        parts.loose.push(match old_loose.get(&Some(id)) {
            Some(old) => Part { segment: old.segment.clone(), masks: Arc::default() },
            None => Part::new(Segment::stored(id, serde_json::from_str(&meta)?, blob, summary)),
        });
    }
    parts.loose.sort_by_key(Part::seniority);

    let mut gained = masks(catalog, object, since, old)?;
    let same_or_more = |had: Option<&Arc<Masks>>, has: &Masks, masks: Vec<Arc<Mask>>| {
        let is_same = |had: &&Arc<Masks>| had.list.iter().map(|it| it.blob).eq(masks.iter().map(|it| it.blob));
        had.filter(is_same).cloned().unwrap_or_else(|| has.adding(masks))
    };
    for part in &mut parts.loose {
        if let Some(masks) = part.segment.id.and_then(|id| gained.remove(&Masked::Loose(id))) {
            part.masks = same_or_more(old_loose.get(&part.segment.id).map(|old| &old.masks), &part.masks, masks);
        }
    }
    for (masked, masks) in gained {
        if let Masked::Listed(index) = masked
            && index < parts.first_loose()
        {
            let had = old.listed.as_ref().and_then(|old| old.amendments.get(index));
            parts.set_loose_masks(index, same_or_more(had, &parts.loose_masks(index), masks));
        }
    }
    Ok(parts)
}

fn masks(catalog: &dyn Sql, object: ObjectId, since: i64, old: &Parts) -> Result<HashMap<Masked, Vec<Arc<Mask>>>> {
    let sql = "SELECT segment, blob, first_version, last_version, count FROM masks
               WHERE object = ?1 AND revision > ?2 ORDER BY blob";
    let amended = old.listed.iter().flat_map(|listed| listed.amendments.within(..)).map(|(_, masks)| masks);
    let known = old.loose.iter().map(|part| &part.masks).chain(amended).flat_map(|masks| &masks.list);
    let known: HashMap<_, _> = known.map(|mask| (mask.blob, mask)).collect();
    let mut by_segment: HashMap<Masked, Vec<Arc<Mask>>> = HashMap::new();
    for (segment, blob, first, last, count) in catalog.rows(sql, &[&object, &since])? {
        let mask = known.get(&Some(blob)).map(|&mask| mask.clone());
        let mask = mask.unwrap_or_else(|| Arc::new(Mask::stored(blob, first, last, count)));
        by_segment.entry(Masked::decode(segment)).or_default().push(mask);
    }
    Ok(by_segment)
}
