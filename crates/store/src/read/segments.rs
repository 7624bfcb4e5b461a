//! The segments that a read has to look at. It opens no manifest that can be ruled out.

use std::borrow::Cow;

use super::{KeySet, Pruner, Table};
use crate::parts::{Outline, Part, Placed};
use crate::segment::{Class, Meta, SegmentInfo};
use crate::{Result, ZoneStats};

/// What a table takes up, with its history.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub files: usize,
    /// Of those files, and of the rows that are kept in the catalog.
    pub bytes: u64,
}

fn stored_bytes(meta: &Meta) -> u64 {
    if meta.file.is_some() { meta.files().map(|file| file.size).sum() } else { meta.bytes }
}

impl Table {
    pub(crate) fn part(&self, index: usize) -> Result<Cow<'_, Part>> {
        self.object.parts.get(&self.context, index)
    }

    pub(crate) fn parts(&self, wanted: impl Fn(&Outline) -> bool) -> Result<Vec<Placed<'_>>> {
        self.object.parts.select(&self.context, wanted, None)
    }

    pub(crate) fn parts_of(&self, class: Class) -> Result<Vec<Placed<'_>>> {
        self.parts(|outline| outline.class == class)
    }

    /// At least those of the `wanted` segments that have one of `keys`.
    pub(crate) fn parts_with(&self, keys: &KeySet, wanted: impl Fn(&Outline) -> bool) -> Result<Vec<Placed<'_>>> {
        let sieve = |zones: &ZoneStats| keys.may_lie_in(zones).map(Some);
        self.with_summaries(self.object.parts.select(&self.context, wanted, Some(&sieve))?)
    }

    /// At least those of the `wanted` segments that `prune` does not rule out.
    pub(super) fn parts_left_by(
        &self,
        prune: Option<Pruner>,
        wanted: impl Fn(&Outline) -> bool,
    ) -> Result<Vec<Placed<'_>>> {
        let Some(prune) = prune else { return self.parts(wanted) };
        self.with_summaries(self.object.parts.select(&self.context, wanted, Some(&|zones| Ok(prune(zones))))?)
    }

    fn with_summaries<'a>(&self, parts: Vec<Placed<'a>>) -> Result<Vec<Placed<'a>>> {
        self.context.read_summaries(self.object.id, parts.iter().map(|(_, part)| &**part))?;
        Ok(parts)
    }

    /// Whether such segments can hold rows of this version.
    pub(super) fn has_rows_in(&self, outline: &Outline) -> bool {
        let held_then = outline.class == Class::History && outline.ends.1 > self.version;
        outline.versions.0 <= self.version && (outline.class == Class::Rows || held_then)
    }

    pub fn size(&self) -> Size {
        let root = self.object.parts.root().map(|root| &root.reference);
        let loose = || self.object.parts.loose.iter().map(|part| &part.segment.meta);
        Size {
            files: root.map_or(0, |root| root.len()) + loose().filter(|meta| meta.file.is_some()).count(),
            bytes: root.map_or(0, |root| root.stored_bytes) + loose().map(stored_bytes).sum::<u64>(),
        }
    }

    pub fn segments(&self) -> Result<Vec<SegmentInfo>> {
        let info = |index: usize| {
            let part = self.part(index)?;
            let meta = &part.segment.meta;
            Ok(SegmentInfo {
                class: match meta.class {
                    Class::Rows => "rows",
                    Class::Tombstones => "tombstones",
                    Class::History => "history",
                },
                file: meta.file.as_ref().map(|file| format!("data/{}", file.name)),
                rows: meta.rows.into(),
                masked: part.masks.count(),
                bytes: stored_bytes(meta),
                versions: meta.versions,
            })
        };
        (0..self.object.parts.len()).map(info).collect()
    }
}
