//! Which segments to rewrite, and which masks to merge.
//!
//! Runs are sorted into tiers by size, each eight times the last. A full tier becomes one run of a higher tier, so a
//! row is rewritten once for each tier, and a lookup meets a few runs of each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::mask::Mask;
use crate::object::Part;
use crate::segment::Class;
use crate::store::Context;
use crate::{Object, Version};

/// Runs in the catalog are cheap to merge, and each costs every lookup something; files are dearer to merge.
const INLINE_RUNS_PER_TIER: usize = 16;
const FILE_RUNS_PER_TIER: usize = 12;
const MASKS_PER_SEGMENT: usize = 16;
/// How many times as much as is due may gather.
const PATIENCE: usize = 4;

pub(super) fn is_overdue(context: &Context, object: &Object) -> bool {
    let most = PATIENCE * INLINE_RUNS_PER_TIER;
    let is_crowded = |&class: &Class| {
        let due = segments_to_rewrite(context, object, class).into_iter();
        due.map(|index| object.parts[index].segment.meta.run).collect::<BTreeSet<_>>().len() >= most
    };
    object.parts.iter().any(|part| part.masks.list.len() >= PATIENCE * MASKS_PER_SEGMENT)
        || (object.parts.len() >= most && Class::ALL.iter().any(is_crowded))
}

pub(super) fn is_due(context: &Context, object: &Object) -> bool {
    let may_be_due = |part: &Part| part.segment.file().is_some() || part.masks.list.len() >= MASKS_PER_SEGMENT;
    if object.parts.len() < INLINE_RUNS_PER_TIER && !object.parts.iter().any(may_be_due) {
        return false;
    }
    object.parts.iter().any(|part| !masks_to_merge(part).is_empty())
        || Class::ALL.iter().any(|&class| !segments_to_rewrite(context, object, class).is_empty())
}

/// The segments of the lowest full tier, and those that are mostly masked.
pub(super) fn segments_to_rewrite(context: &Context, object: &Object, class: Class) -> Vec<usize> {
    let mut runs: BTreeMap<i64, Vec<(usize, &Part)>> = BTreeMap::new();
    for (index, part) in object.parts_of(class).filter(|(_, part)| is_worth_merging(context, object, part)) {
        runs.entry(part.segment.meta.run).or_default().push((index, part));
    }
    let mut tiers: BTreeMap<u32, Vec<_>> = BTreeMap::new();
    for run in runs.into_values() {
        let rows: u64 = run.iter().map(|(_, part)| part.unmasked()).sum();
        tiers.entry((rows / 32).max(1).ilog(8)).or_default().push(run);
    }
    let is_full = |runs: &Vec<Vec<(usize, &Part)>>| {
        let inline = runs.iter().flatten().all(|(_, part)| part.segment.file().is_none());
        runs.len() >= if inline { INLINE_RUNS_PER_TIER } else { FILE_RUNS_PER_TIER }
    };
    let full = tiers.into_values().find(is_full).into_iter().flatten().flatten();
    let is_hollow =
        |part: &Part| part.segment.file().is_some() && part.unmasked() * 2 < u64::from(part.segment.meta.rows);
    let hollow = object.parts_of(class).filter(|(_, part)| is_hollow(part) && !only_waits_to_expire(context, part));
    let mut chosen: Vec<usize> = full.chain(hollow).map(|(index, _)| index).collect();
    chosen.sort_unstable();
    chosen.dedup();
    chosen
}

/// A lookup pays for every run that it meets. A scan pays for a file only while it is small.
fn is_worth_merging(context: &Context, object: &Object, part: &Part) -> bool {
    let is_sorted = object.definition.table.as_ref().is_some_and(|table| !table.key.is_empty());
    if is_sorted { !only_waits_to_expire(context, part) } else { !fills_chunk(context, part, 8) }
}

/// Rewriting a large file in which every record has ended would only move it.
fn only_waits_to_expire(context: &Context, part: &Part) -> bool {
    fills_chunk(context, part, 2) && ended_by(part).is_some()
}

/// The version by which all of a segment's records had ended, if they have.
pub(super) fn ended_by(part: &Part) -> Option<Version> {
    match part.segment.meta.class {
        Class::History => Some(part.segment.meta.ends.1),
        _ => (part.unmasked() == 0).then(|| part.masks.last_version()),
    }
}

/// Whether the segment is at least the `nth` part of a chunk.
fn fills_chunk(context: &Context, part: &Part, nth: usize) -> bool {
    let meta = &part.segment.meta;
    meta.rows as usize >= context.config.chunk_rows / nth || meta.bytes as usize >= context.chunk_bytes() / nth
}

/// The smaller masks of a segment that has too many. A large one is left until the others add up to a part of it.
pub(super) fn masks_to_merge(part: &Part) -> Vec<Arc<Mask>> {
    if part.masks.list.len() < MASKS_PER_SEGMENT {
        return Vec::new();
    }
    let mut masks = part.masks.list.clone();
    masks.sort_by_key(|mask| mask.count);
    let mut total = 0;
    let is_small = |(rank, mask): &(usize, Arc<Mask>)| {
        let small = *rank < MASKS_PER_SEGMENT / 2 || u64::from(mask.count) <= total * 2;
        total += u64::from(mask.count);
        small
    };
    masks.into_iter().enumerate().take_while(is_small).map(|(_, mask)| mask).collect()
}
