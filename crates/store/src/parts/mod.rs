//! A table's segments, and how a read finds those that it needs.
//!
//! A small table has only *loose* segments: the catalog has a row for each, and every snapshot holds them all. Upkeep
//! moves the settled files of a large table into *manifests*, which are immutable files themselves, and so is the *root*
//! that lists them. A snapshot holds only the root's name and totals, and each level is read when it is first needed:
//!
//! ```text
//! catalog        loose segments, their masks, the root's name, and amendments
//! root           for each manifest: totals, versions, and the bounds of each column
//! manifest       for each of up to 1,024 files: its description, its statistics and its masks
//! ```
//!
//! A commit never writes a manifest. Its masks on listed files are *amendments*, which upkeep folds in later.
//!
//! A segment is known by its *index*. The listed ones come first, in the order of the root, and then the loose ones.

mod amendments;
mod manifest;
mod moves;
mod root;

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::amendments::Amendments;
pub(crate) use self::manifest::Manifest;
pub(crate) use self::moves::Moves;
pub(crate) use self::root::{Entry, Root, RootRef, digest};
use crate::mask::{Mask, Masks};
use crate::segment::{Class, FileRef, Meta, Segment};
use crate::store::Context;
use crate::{Error, Result, Version, ZoneStats};

/// The extension of manifests and roots.
pub(crate) const MANIFEST: &str = "manifest";

/// A segment as one table holds it.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub segment: Arc<Segment>,
    pub masks: Arc<Masks>,
}

/// A part with its index.
pub(crate) type Placed<'a> = (usize, Cow<'a, Part>);

/// Says for each zone whether it can hold a wanted row, or `None` if it cannot tell.
pub(crate) type Sieve<'a> = &'a dyn Fn(&ZoneStats) -> Result<Option<Vec<bool>>>;

/// What is known of a segment, or of all those of a manifest, without statistics. A test of it must pass for a manifest
/// if it would for any of its segments.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub class: Class,
    pub versions: (Version, Version),
    /// For history, the lowest and highest version at which records ended.
    pub ends: (Version, Version),
    /// Whether any record is the insert of a key change that inherits values.
    pub moves: bool,
    pub is_cloned: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Parts {
    pub listed: Option<Listed>,
    /// From the oldest to the newest.
    pub loose: Vec<Part>,
}

#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub root: Arc<Root>,
    pub amendments: Amendments,
}

impl Part {
    pub fn new(segment: Segment) -> Self {
        Self { segment: Arc::new(segment), masks: Arc::default() }
    }

    pub fn unmasked(&self) -> u64 {
        u64::from(self.segment.meta.rows) - self.masks.count()
    }

    /// Sorts older segments first. A table without a key has its rows in this order.
    pub fn seniority(&self) -> (Version, i64) {
        (self.segment.meta.versions.0, self.segment.id.unwrap_or(i64::MAX))
    }

    /// The version by which all of its records had ended, if they have.
    pub fn ended_by(&self) -> Option<Version> {
        match self.segment.meta.class {
            Class::History => Some(self.segment.meta.ends.1),
            _ => (self.unmasked() == 0).then(|| self.masks.last_version()),
        }
    }
}

impl Outline {
    pub fn of(meta: &Meta) -> Self {
        let Meta { class, versions, ends, moves, .. } = *meta;
        Self { class, versions, ends, moves, is_cloned: meta.cloned_from_ordinal.is_some() }
    }

    fn with(self, other: Self) -> Self {
        Self {
            class: self.class,
            versions: spanning(self.versions, other.versions),
            ends: spanning(self.ends, other.ends),
            moves: self.moves || other.moves,
            is_cloned: self.is_cloned || other.is_cloned,
        }
    }
}

fn spanning(a: (Version, Version), b: (Version, Version)) -> (Version, Version) {
    (a.0.min(b.0), a.1.max(b.1))
}

impl Parts {
    pub fn len(&self) -> usize {
        self.first_loose() + self.loose.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The index of the first loose segment.
    pub fn first_loose(&self) -> usize {
        self.root().map_or(0, |root| root.reference.len())
    }

    pub fn root(&self) -> Option<&Arc<Root>> {
        self.listed.as_ref().map(|listed| &listed.root)
    }

    /// What the root says of each manifest.
    pub fn entries(&self, context: &Context) -> Result<&[Entry]> {
        self.root().map_or(Ok(&[]), |root| root.entries(context))
    }

    /// The manifests and their root.
    pub fn side_files<'a>(&'a self, context: &Context) -> Result<impl Iterator<Item = &'a FileRef> + use<'a>> {
        let manifests = self.entries(context)?.iter().map(|entry| &entry.file);
        Ok(manifests.chain(self.root().map(|root| &root.reference.file)))
    }

    /// With their indexes.
    pub fn all_loose(&self) -> impl Iterator<Item = (usize, &Part)> {
        (self.first_loose()..).zip(&self.loose)
    }

    pub fn loose_of(&self, class: Class) -> impl Iterator<Item = (usize, &Part)> {
        self.all_loose().filter(move |(_, part)| part.segment.meta.class == class)
    }

    pub fn row_count(&self) -> u64 {
        let listed = self.listed.as_ref().map_or(0, |it| it.root.reference.rows - it.amendments.masked_rows());
        listed + self.loose_of(Class::Rows).map(|(_, part)| part.unmasked()).sum::<u64>()
    }

    pub fn get(&self, context: &Context, index: usize) -> Result<Cow<'_, Part>> {
        match &self.listed {
            Some(listed) if index < self.first_loose() => {
                let entry = listed.root.entry_of(context, index)?;
                listed.part(entry, &*Manifest::open(context, &entry.file)?, index).map(Cow::Owned)
            }
            _ => {
                let part = self.loose.get(index - self.first_loose());
                part.map(Cow::Borrowed).ok_or_else(|| Error::Internal("an address names no segment".into()))
            }
        }
    }

    /// The `wanted` segments, by index. `sieve` rules out manifests and listed files, and is not asked about loose ones.
    pub fn select(
        &self,
        context: &Context,
        wanted: impl Fn(&Outline) -> bool,
        sieve: Option<Sieve>,
    ) -> Result<Vec<Placed<'_>>> {
        let is_wanted = |part: &Part| wanted(&Outline::of(&part.segment.meta));
        let mut selected = Vec::new();
        if let Some(listed) = &self.listed {
            let sift = |zones: &ZoneStats| sieve.map_or(Ok(None), |sieve| sieve(zones));
            let kept = sift(listed.root.statistics(context)?)?;
            for (at, entry) in listed.root.entries(context)?.iter().enumerate() {
                if kept.as_ref().is_some_and(|kept| !kept[at]) || !wanted(&entry.outline) {
                    continue;
                }
                let manifest = Manifest::open(context, &entry.file)?;
                let kept = sift(manifest.statistics())?;
                for index in entry.indexes().filter(|index| kept.as_ref().is_none_or(|kept| kept[index - entry.first]))
                {
                    let part = listed.part(entry, &manifest, index)?;
                    if is_wanted(&part) {
                        selected.push((index, Cow::Owned(part)));
                    }
                }
            }
        }
        let loose = self.all_loose().filter(|(_, part)| is_wanted(part));
        selected.extend(loose.map(|(index, part)| (index, Cow::Borrowed(part))));
        Ok(selected)
    }

    /// By index: the loose segments, the files of the `wanted` manifests, and the listed files at `also`.
    pub fn with_manifests(
        &self,
        context: &Context,
        wanted: impl Fn(&Entry) -> bool,
        also: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<Placed<'_>>> {
        let entries = self.entries(context)?.iter().filter(|entry| wanted(entry));
        let mut listed: Vec<usize> = entries.flat_map(Entry::indexes).chain(also).collect();
        listed.sort_unstable();
        listed.dedup();
        let listed = listed.into_iter().map(|index| Ok((index, self.get(context, index)?)));
        listed.chain(self.all_loose().map(|(index, part)| Ok((index, Cow::Borrowed(part))))).collect()
    }

    /// At least the segments in which a record has begun or ended after `version`.
    pub fn changed_since(&self, context: &Context, version: Version) -> Result<Vec<Placed<'_>>> {
        let has_changed =
            |entry: &Entry| entry.outline.versions.1 > version || entry.endings.is_some_and(|(_, last)| last > version);
        self.with_manifests(context, has_changed, self.amended_since(version))
    }

    /// The indexes of the listed files that have an amendment after `version`.
    pub fn amended_since(&self, version: Version) -> impl Iterator<Item = usize> {
        self.listed.iter().flat_map(move |listed| listed.amendments.since(version))
    }

    /// The index of each segment that a transaction has masked under its `provisional` version, and how many of the
    /// segment's `loose_masks` come before the transaction's.
    pub fn with_unsaved_masks(&self, provisional: Version) -> Vec<(usize, usize)> {
        let is_masked = |part: &Part| part.masks.list.last().is_some_and(|mask| mask.blob.is_none());
        let loose = self.all_loose().filter(|(_, part)| is_masked(part)).map(|(index, _)| index);
        let saved = |index| self.loose_masks(index).list.iter().take_while(|mask| mask.blob.is_some()).count();
        self.amended_since(provisional - 1).chain(loose).map(|index| (index, saved(index))).collect()
    }

    /// The segment's masks that are in no manifest.
    pub fn loose_masks(&self, index: usize) -> Arc<Masks> {
        match &self.listed {
            Some(listed) if index < self.first_loose() => listed.amendments.get(index).cloned().unwrap_or_default(),
            _ => self.loose[index - self.first_loose()].masks.clone(),
        }
    }

    pub fn add_masks(&mut self, index: usize, masks: impl IntoIterator<Item = Arc<Mask>>) {
        self.set_loose_masks(index, self.loose_masks(index).adding(masks));
    }

    pub fn set_loose_masks(&mut self, index: usize, masks: Arc<Masks>) {
        let first_loose = self.first_loose();
        match &mut self.listed {
            Some(listed) if index < first_loose => listed.amendments.set(&listed.root.reference, index, masks),
            _ => self.loose[index - first_loose].masks = masks,
        }
    }
}

impl Listed {
    pub fn new(root: Arc<Root>) -> Self {
        Self { root, amendments: Amendments::default() }
    }

    fn part(&self, entry: &Entry, manifest: &Manifest, index: usize) -> Result<Part> {
        Ok(self.amendments.applied_to(index, manifest.part(index - entry.first)?))
    }
}
