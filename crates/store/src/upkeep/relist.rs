//! Writes the manifests and the root that a table has after a compaction.
//!
//! A manifest is written again if it loses a file, or if its amendments are due to be folded in. Loose files that have
//! settled get new ones. All other manifests stay as they are, unread.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::policy;
use crate::catalog::Writer;
use crate::mask::{Mask, Masks};
use crate::parts::{Entry, Listed, Manifest, Moves, Part, Parts, Root};
use crate::segment::{DataFile, FileRef};
use crate::sort::sort_rows;
use crate::store::Context;
use crate::{ColumnId, Error, Frame, Object, Result, Table, ZoneStats};

/// A table's new manifests, which no reader sees yet.
#[derive(Default)]
pub(super) struct Relisting {
    /// The new root, if any file is still listed. It has no loose segments.
    after: Parts,
    written: Vec<DataFile>,
    /// The root and the manifests that have been replaced.
    replaced: Vec<FileRef>,
    /// The ids of the loose segments that are now listed.
    absorbed: HashSet<i64>,
    /// The blobs of the masks that are now in manifests.
    folded: HashSet<i64>,
}

/// Manifests, and a zone of statistics for each.
#[derive(Default)]
struct Contents {
    entries: Vec<Entry>,
    zones: Vec<Frame>,
}

impl Relisting {
    /// `removed` are the indexes of the segments that go, and `due` those of files whose manifests take in their
    /// amendments. `None` if the manifests stay as they are.
    pub fn write(table: &Table, removed: &BTreeSet<usize>, due: &BTreeSet<usize>) -> Result<Option<Self>> {
        let (context, parts) = (&table.context, &table.object.parts);
        let settled = policy::settled(context, &table.object, removed);
        let is_changed = |entry: &Entry| [removed, due].iter().any(|set| set.range(entry.indexes()).next().is_some());
        let entries = parts.entries(context)?;
        if settled.is_empty() && !entries.iter().any(is_changed) {
            return Ok(None);
        }
        let mut relisting = Self::default();
        let mut contents = Contents::default();
        if let Some(root) = parts.root() {
            let staying: Vec<u32> =
                (0..entries.len() as u32).filter(|&at| !is_changed(&entries[at as usize])).collect();
            contents.entries.extend(staying.iter().map(|&at| entries[at as usize].clone()));
            contents.zones.push(root.statistics(context)?.conformed(&table.def.columns).take(staying)?);
            relisting.replaced.push(root.reference.file.clone());
        }
        for entry in entries.iter().filter(|entry| is_changed(entry)) {
            let kept = || entry.indexes().filter(|index| !removed.contains(index));
            let files = kept().map(|index| Ok(table.part(index)?.into_owned())).collect::<Result<Vec<_>>>()?;
            let zones = kept().map(|index| (index - entry.first) as u32).collect();
            let statistics = Manifest::open(context, &entry.file)?.statistics().frame().take(zones)?;
            relisting.add_manifest(table, &files, &ZoneStats::of_files(statistics), &mut contents)?;
            relisting.replaced.push(entry.file.clone());
        }
        for group in settled {
            relisting.absorb(table, group, &mut contents)?;
        }
        relisting.add_root(table, contents)?;
        Ok(Some(relisting))
    }

    /// Lists loose files of one class. Neighbours in the table's order share a manifest, so its bounds are narrow.
    fn absorb(&mut self, table: &Table, group: Vec<&Part>, contents: &mut Contents) -> Result<()> {
        let context = &table.context;
        self.absorbed.extend(group.iter().filter_map(|part| part.segment.id));
        context.read_summaries(table.object.id, group.iter().copied())?;
        for alike in by_types(context, &group)? {
            let summaries = alike.iter().map(|part| summary(context, part)).collect::<Result<Vec<_>>>()?;
            let statistics = ZoneStats::stack(&summaries)?;
            let key = table.def.columns_of(&table.def.key)?;
            let lowest = key.iter().map_while(|column| statistics.min(column));
            let order = sort_rows(&lowest.collect::<Vec<_>>())?.unwrap_or_else(|| (0..alike.len() as u32).collect());
            let manifests = alike.len().div_ceil(context.config.manifest_files);
            for zones in order.chunks(alike.len().div_ceil(manifests)) {
                let files: Vec<Part> = zones.iter().map(|&at| alike[at as usize].clone()).collect();
                let statistics = ZoneStats::of_files(statistics.frame().take(zones.to_vec())?);
                self.add_manifest(table, &files, &statistics, contents)?;
            }
        }
        Ok(())
    }

    fn add_manifest(
        &mut self,
        table: &Table,
        files: &[Part],
        zones: &ZoneStats,
        contents: &mut Contents,
    ) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let context = &table.context;
        context.stop().check()?;
        self.folded.extend(files.iter().flat_map(|part| &part.masks.list).filter_map(|mask| mask.blob));
        let files = files.iter().map(|part| with_fewer_masks(context, part)).collect::<Result<Vec<_>>>()?;
        let file = Manifest::write(context, &files, zones)?;
        contents.entries.push(Entry::new(file.reference.clone(), &files)?);
        contents.zones.push(zones.hull(&table.def.columns)?);
        self.written.push(file);
        Ok(())
    }

    fn add_root(&mut self, table: &Table, Contents { entries, zones }: Contents) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let mut order: Vec<u32> = (0..entries.len() as u32).collect();
        order.sort_by_key(|&at| entries[at as usize].outline.class);
        let entries: Vec<Entry> = order.iter().map(|&at| entries[at as usize].clone()).collect();
        let statistics = ZoneStats::of_files(Frame::concat(&zones)?.take(order)?);
        let (file, reference) = Root::write(&table.context, &entries, &statistics)?;
        self.after.listed = Some(Listed::new(Root::new(reference, table.object.written)));
        self.written.push(file);
        Ok(())
    }

    /// Whether a manifest has taken the mask in.
    pub fn has_folded(&self, mask: &Mask) -> bool {
        mask.blob.is_some_and(|blob| self.folded.contains(&blob))
    }

    /// Puts the manifests in place. `now` is the table with the masks that have landed meanwhile, which follow their
    /// files. Those of removed segments are the caller's to delete.
    pub fn save(&self, writer: &mut Writer, context: &Context, now: &Object) -> Result<()> {
        let parts = &now.parts;
        let absorbed =
            || parts.all_loose().filter(|(_, part)| part.segment.id.is_some_and(|id| self.absorbed.contains(&id)));
        let moves = Moves::between(context, parts, &self.after)?;
        for index in parts.amended_since(0).chain(absorbed().map(|(index, _)| index)) {
            let Some(moved) = moves.follow(index)? else { continue };
            for mask in &parts.loose_masks(index).list {
                if self.has_folded(mask) {
                    writer.remove_mask(now.id, mask)?;
                } else if moved != index || index >= parts.first_loose() {
                    writer.move_mask(now.id, mask, moved)?;
                }
            }
        }
        absorbed().try_for_each(|(_, part)| writer.remove_row_of(now.id, &part.segment))?;
        self.replaced.iter().try_for_each(|file| writer.discard_file(file))?;
        writer.set_root(now.id, self.after.root().map(|root| &root.reference))?;
        self.written.iter().for_each(DataFile::keep);
        Ok(())
    }
}

fn summary<'a>(context: &Context, part: &'a Part) -> Result<&'a ZoneStats> {
    part.segment.summary(context)?.ok_or_else(|| Error::Internal("only a file can be listed".into()))
}

/// Cuts `files` wherever a column has changed its type, since a manifest has one batch of statistics.
fn by_types<'a>(context: &Context, files: &[&'a Part]) -> Result<Vec<Vec<&'a Part>>> {
    let mut groups: Vec<Vec<&Part>> = Vec::new();
    let mut types: HashMap<ColumnId, &DataType> = HashMap::new();
    for &part in files {
        let own = || summary(context, part).map(|it| it.frame().iter().map(|(id, array)| (id, array.data_type())));
        let differs = own()?.any(|(id, own)| types.get(&id).is_some_and(|known| *known != own));
        match groups.last_mut() {
            Some(group) if !differs => group.push(part),
            _ => {
                types.clear();
                groups.push(vec![part]);
            }
        }
        types.extend(own()?);
    }
    Ok(groups)
}

fn with_fewer_masks(context: &Context, part: &Part) -> Result<Part> {
    let small = policy::masks_to_merge_when_listed(&part.masks);
    if small.len() < 2 {
        return Ok(part.clone());
    }
    let others = part.masks.list.iter().filter(|mask| !small.iter().any(|merged| Arc::ptr_eq(merged, mask)));
    let masks = others.cloned().chain([Arc::new(Mask::merged(context, &small)?)]);
    Ok(Part { segment: part.segment.clone(), masks: Masks::default().adding(masks) })
}
