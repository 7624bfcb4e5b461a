//! Which files a snapshot still reaches, found without opening the manifests that cannot bear on the answer.
//!
//! A root has, for each manifest, the range of its files' names and a digest of them. Files are named in the order in
//! which they are written, so the ranges are narrow. Manifests whose ranges overlap form a *stretch*. If the names in
//! question that fall in a stretch have its digest, they are exactly its files.

use std::collections::HashSet;

use crate::parts::{Entry, Manifest, Part, Parts, Placed, digest};
use crate::store::Context;
use crate::{Result, Snapshot};

/// The files and blobs of some tables.
pub(super) struct Reach<'a> {
    context: &'a Context,
    /// Those that are known without a manifest: the loose segments' files, the roots and the manifests themselves.
    direct: HashSet<&'a str>,
    /// Of loose segments, and not of masks.
    blobs: HashSet<i64>,
    /// By their lowest names.
    entries: Vec<&'a Entry>,
}

impl<'a> Reach<'a> {
    pub fn of_snapshot(context: &'a Context, snapshot: &'a Snapshot) -> Result<Self> {
        Self::of(context, snapshot.objects.all().map(|object| &object.parts))
    }

    pub fn of(context: &'a Context, tables: impl Iterator<Item = &'a Parts>) -> Result<Self> {
        let mut reach = Self { context, direct: HashSet::new(), blobs: HashSet::new(), entries: Vec::new() };
        for parts in tables {
            let loose = parts.loose.iter().flat_map(|part| part.segment.meta.files());
            reach.direct.extend(loose.chain(parts.side_files(context)?).map(|file| file.name.as_str()));
            reach
                .blobs
                .extend(parts.loose.iter().filter_map(|part| part.segment.body.blob.or(part.segment.body.summary)));
            reach.entries.extend(parts.entries(context)?);
        }
        reach.entries.sort_by_key(|entry| &entry.names.0);
        Ok(reach)
    }

    pub fn has_blob(&self, id: i64) -> bool {
        self.blobs.contains(&id)
    }

    /// Those of `names` that no table has, in order.
    pub fn unreached(&self, names: impl IntoIterator<Item = String>) -> Result<Vec<String>> {
        let names = self.indirect(names);
        let mut is_reached = vec![false; names.len()];
        for stretch in self.stretches() {
            let places = within(&names, stretch);
            if has_digest(stretch, &names[places.clone()]) {
                is_reached[places].fill(true);
                continue;
            }
            for entry in stretch.iter().filter(|entry| !within(&names, &[entry]).is_empty()) {
                for part in Manifest::open(self.context, &entry.file)?.parts() {
                    for at in part?.segment.meta.files().filter_map(|file| names.binary_search(&file.name).ok()) {
                        is_reached[at] = true;
                    }
                }
            }
        }
        Ok(names.into_iter().zip(is_reached).filter(|(_, is_reached)| !is_reached).map(|(name, _)| name).collect())
    }

    /// The manifests that may list a file which is not among `names`.
    pub fn beyond(&self, names: impl IntoIterator<Item = String>) -> Vec<&'a Entry> {
        let names = self.indirect(names);
        let doubtful = self.stretches().filter(|stretch| !has_digest(stretch, &names[within(&names, stretch)]));
        doubtful.flatten().copied().collect()
    }

    /// Sorted, and each once.
    fn indirect(&self, names: impl IntoIterator<Item = String>) -> Vec<String> {
        let mut names: Vec<String> = names.into_iter().filter(|name| !self.direct.contains(name.as_str())).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    fn stretches(&self) -> impl Iterator<Item = &[&'a Entry]> {
        let mut highest = "";
        self.entries.chunk_by(move |entry, next| {
            highest = highest.max(entry.names.1.as_str());
            next.names.0.as_str() <= highest
        })
    }
}

/// The indexes of those of `parts` that a clone took over, and that one of the `others` still has.
pub(super) fn shared_with<'a>(
    context: &'a Context,
    parts: &[Placed],
    others: impl Iterator<Item = &'a Parts>,
) -> Result<HashSet<usize>> {
    let cloned = || parts.iter().filter(|(_, part)| part.segment.meta.cloned_from_ordinal.is_some());
    if cloned().next().is_none() {
        return Ok(HashSet::new());
    }
    let reach = Reach::of(context, others)?;
    let names = cloned().filter_map(|(_, part)| Some(part.segment.meta.file.as_ref()?.name.clone()));
    let alone = reach.unreached(names)?;
    let is_shared = |part: &Part| match &part.segment.meta.file {
        Some(file) => alone.binary_search(&file.name).is_err(),
        None => part.segment.body.blob.is_some_and(|blob| reach.has_blob(blob)),
    };
    Ok(cloned().filter(|(_, part)| is_shared(part)).map(|(index, _)| *index).collect())
}

/// The places of the sorted `names` that fall in the stretch.
fn within(names: &[String], stretch: &[&Entry]) -> std::ops::Range<usize> {
    let lowest = stretch.iter().map(|entry| &entry.names.0).min();
    let highest = stretch.iter().map(|entry| &entry.names.1).max();
    names.partition_point(|name| Some(name) < lowest)..names.partition_point(|name| Some(name) <= highest)
}

fn has_digest(stretch: &[&Entry], names: &[String]) -> bool {
    stretch.iter().fold(0, |sum: u64, entry| sum.wrapping_add(entry.digest)) == digest(names.iter().map(String::as_str))
}
