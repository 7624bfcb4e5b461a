//! Which segments to rewrite, and which masks to merge.
//!
//! Runs are sorted into tiers by size, each eight times the last. A full tier becomes one run of a higher tier, so a
//! row is rewritten once for each tier, and a lookup meets a few runs of each. A run of many files has *settled*:
//! it goes into manifests, and is merged no more. Its files are still rewritten one by one, once they are mostly masked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::mask::{Mask, Masks};
use crate::parts::{Entry, Part};
use crate::segment::Class;
use crate::store::Context;
use crate::{Object, Result, Version};

/// Runs in the catalog are cheap to merge, and each costs every lookup something; files are dearer to merge.
const INLINE_RUNS_PER_TIER: usize = 16;
const FILE_RUNS_PER_TIER: usize = 12;
const MASKS_PER_SEGMENT: usize = 16;
/// Merging a mask of up to this many rows costs less than reading it from its manifest a few times.
const TINY_MASK_ROWS: u32 = 256;
/// A table may have as many amended files as this many manifests list.
const AMENDED_MANIFESTS: usize = 2;
/// How many times as much as is due may gather.
const PATIENCE: usize = 4;

pub(super) fn is_overdue(context: &Context, object: &Object) -> bool {
    let parts = &object.parts;
    let most = PATIENCE * INLINE_RUNS_PER_TIER;
    let is_crowded = |&class: &Class| {
        let due = segments_to_rewrite(context, object, class).into_iter();
        due.map(|index| parts.loose[index - parts.first_loose()].segment.meta.run).collect::<BTreeSet<_>>().len()
            >= most
    };
    let has_too_many = |masks: &Masks| masks.list.len() >= PATIENCE * MASKS_PER_SEGMENT;
    parts.loose.iter().any(|part| has_too_many(&part.masks))
        || parts.amended_since(object.written - 1).any(|index| has_too_many(&parts.loose_masks(index)))
        || (parts.loose.len() >= most && Class::ALL.iter().any(is_crowded))
}

pub(super) fn is_due(context: &Context, object: &Object) -> Result<bool> {
    let amendments = due_amendments(context, object)?;
    if !amendments.to_fold.is_empty() || !amendments.to_merge.is_empty() {
        return Ok(true);
    }
    let loose = &object.parts.loose;
    let may_be_due = |part: &Part| part.segment.file().is_some() || part.masks.list.len() >= MASKS_PER_SEGMENT;
    if loose.len() < INLINE_RUNS_PER_TIER && !loose.iter().any(may_be_due) {
        return Ok(false);
    }
    Ok(loose.iter().any(|part| !masks_to_merge(&part.masks).is_empty())
        || Class::ALL.iter().any(|&class| !segments_to_rewrite(context, object, class).is_empty())
        || !settled(context, object, &BTreeSet::new()).is_empty())
}

/// The loose segments of the lowest full tier, and those that are mostly masked.
pub(super) fn segments_to_rewrite(context: &Context, object: &Object, class: Class) -> Vec<usize> {
    let mut runs: BTreeMap<i64, Vec<(usize, &Part)>> = BTreeMap::new();
    for (index, part) in object.parts.loose_of(class).filter(|(_, part)| is_worth_merging(context, object, part)) {
        runs.entry(part.segment.meta.run).or_default().push((index, part));
    }
    let mut tiers: BTreeMap<u32, Vec<_>> = BTreeMap::new();
    for run in runs.into_values().filter(|run| !has_settled(context, run.iter().map(|(_, part)| *part))) {
        let rows: u64 = run.iter().map(|(_, part)| part.unmasked()).sum();
        tiers.entry((rows / 32).max(1).ilog(8)).or_default().push(run);
    }
    let is_full = |runs: &Vec<Vec<(usize, &Part)>>| {
        let inline = runs.iter().flatten().all(|(_, part)| part.segment.file().is_none());
        runs.len() >= if inline { INLINE_RUNS_PER_TIER } else { FILE_RUNS_PER_TIER }
    };
    let full = tiers.into_values().find(is_full).into_iter().flatten().flatten();
    let hollow = object.parts.loose_of(class).filter(|(_, part)| is_worth_rewriting(context, part));
    let mut chosen: Vec<usize> = full.chain(hollow).map(|(index, _)| index).collect();
    chosen.sort_unstable();
    chosen.dedup();
    chosen
}

fn is_hollow(part: &Part) -> bool {
    part.segment.file().is_some() && part.unmasked() * 2 < u64::from(part.segment.meta.rows)
}

pub(super) fn is_worth_rewriting(context: &Context, part: &Part) -> bool {
    is_hollow(part) && !only_waits_to_expire(context, part)
}

/// How many files are worth a manifest of their own.
fn many_files(context: &Context) -> usize {
    (context.config.manifest_files / 16).max(2)
}

fn has_settled<'a>(context: &Context, run: impl Iterator<Item = &'a Part>) -> bool {
    run.filter(|part| part.segment.file().is_some()).count() >= many_files(context)
}

/// The loose files to list, but for those `removed`: each settled run, and together the others that no merge would take.
pub(super) fn settled<'a>(context: &Context, object: &'a Object, removed: &BTreeSet<usize>) -> Vec<Vec<&'a Part>> {
    let mut groups = Vec::new();
    if object.parts.loose.len() < many_files(context) {
        return groups;
    }
    for class in Class::ALL {
        let mut runs: BTreeMap<i64, Vec<&Part>> = BTreeMap::new();
        for (index, part) in object.parts.loose_of(class) {
            if part.segment.file().is_some() && !removed.contains(&index) {
                runs.entry(part.segment.meta.run).or_default().push(part);
            }
        }
        let (long, short): (Vec<_>, Vec<_>) = runs.into_values().partition(|run| run.len() >= many_files(context));
        groups.extend(long);
        let mut others: Vec<&Part> = short.concat();
        others.retain(|part| !is_worth_merging(context, object, part));
        if others.len() >= many_files(context) {
            others.sort_by_key(|part| part.seniority());
            groups.push(others);
        }
    }
    groups.sort_by_key(|group| group[0].seniority());
    groups
}

/// What the amendments of a table's listed files call for, by the indexes of those files.
#[derive(Default)]
pub(super) struct DueAmendments {
    /// Their manifests are to be written again.
    pub to_fold: BTreeSet<usize>,
    /// They have too many masks in the catalog.
    pub to_merge: Vec<usize>,
}

/// It looks only at the files that have been amended since it last found nothing, so a commit pays for its own.
pub(super) fn due_amendments(context: &Context, object: &Object) -> Result<DueAmendments> {
    let mut due = DueAmendments::default();
    let Some(listed) = &object.parts.listed else { return Ok(due) };
    let amended = |entry: &Entry| listed.amendments.within(entry.indexes());
    let mut counted = BTreeSet::new();
    for index in listed.amendments.since(listed.root.examined.load(Ordering::Relaxed)) {
        let entry = listed.root.entry_of(context, index)?;
        if due.to_fold.contains(&entry.first) {
            continue;
        }
        // One commit of scattered keys masks most of a manifest's files, so folding waits for the masks of several.
        let masks = || amended(entry).map(|(_, masks)| masks.list.len()).sum::<usize>();
        let is_crowded = counted.insert(entry.first) && masks() >= context.config.manifest_files;
        if is_crowded || is_hollow(&*object.parts.get(context, index)?) {
            due.to_fold.insert(entry.first);
        } else if object.parts.loose_masks(index).list.len() >= MASKS_PER_SEGMENT {
            due.to_merge.push(index);
        }
    }
    // Each process reads all amendments when it opens the table. So past a limit, the most amended manifests take in half.
    let most = AMENDED_MANIFESTS * context.config.manifest_files;
    let mut left = listed.amendments.len();
    if left > most {
        let entries = listed.root.entries(context)?.iter();
        let mut counts: Vec<(usize, usize)> = entries.map(|entry| (amended(entry).count(), entry.first)).collect();
        counts.sort_unstable();
        while left > most / 2
            && let Some((count, first)) = counts.pop()
        {
            due.to_fold.insert(first);
            left -= count;
        }
    }
    if due.to_fold.is_empty() && due.to_merge.is_empty() {
        listed.root.examined.fetch_max(object.written, Ordering::Relaxed);
    }
    Ok(due)
}

/// A lookup pays for every run that it meets. A scan pays for a file only while it is small.
fn is_worth_merging(context: &Context, object: &Object, part: &Part) -> bool {
    let is_sorted = object.definition.table.as_ref().is_some_and(|table| !table.key.is_empty());
    if is_sorted { !only_waits_to_expire(context, part) } else { !fills_chunk(context, part, 8) }
}

/// Rewriting a large file in which every record has ended would only move it.
fn only_waits_to_expire(context: &Context, part: &Part) -> bool {
    fills_chunk(context, part, 2) && part.ended_by().is_some()
}

/// For the files in which every record has ended, the versions by which they had.
pub(super) fn ends_of_files<'a>(
    context: &Context,
    object: &'a Object,
) -> Result<impl Iterator<Item = Version> + use<'a>> {
    let listed = object.parts.entries(context)?.iter().flat_map(|entry| &entry.lives).map(|&(_, end)| end);
    let loose = object.parts.loose.iter().filter(|part| part.segment.file().is_some());
    Ok(listed.chain(loose.filter_map(Part::ended_by)))
}

/// Whether the segment is at least the `nth` part of a chunk.
fn fills_chunk(context: &Context, part: &Part, nth: usize) -> bool {
    let meta = &part.segment.meta;
    meta.rows as usize >= context.config.chunk_rows / nth || meta.bytes as usize >= context.chunk_bytes() / nth
}

/// The smaller masks of a segment that has too many. A large one is left until the others add up to a part of it.
pub(super) fn masks_to_merge(masks: &Masks) -> Vec<Arc<Mask>> {
    if masks.list.len() < MASKS_PER_SEGMENT {
        return Vec::new();
    }
    let mut masks = masks.list.clone();
    masks.sort_by_key(|mask| mask.count);
    let mut total = 0;
    let is_small = |(rank, mask): &(usize, Arc<Mask>)| {
        let small = *rank < MASKS_PER_SEGMENT / 2 || u64::from(mask.count) <= total * 2;
        total += u64::from(mask.count);
        small
    };
    masks.into_iter().enumerate().take_while(is_small).map(|(_, mask)| mask).collect()
}

/// For a file that goes into a manifest, where each of its masks takes a read of its own.
pub(super) fn masks_to_merge_when_listed(masks: &Masks) -> Vec<Arc<Mask>> {
    if masks.list.len() >= MASKS_PER_SEGMENT {
        return masks_to_merge(masks);
    }
    masks.list.iter().filter(|mask| mask.count <= TINY_MASK_ROWS).cloned().collect()
}
