//! The masks that listed files have gained since their manifests were written. A copy shares all that it leaves alone.

use std::ops::RangeBounds;
use std::sync::{Arc, OnceLock};

use imbl::{OrdMap, OrdSet};

use super::{Part, RootRef};
use crate::Version;
use crate::mask::Masks;
use crate::segment::Class;

#[derive(Clone, Debug, Default)]
pub(crate) struct Amendments {
    by_index: OrdMap<usize, Arc<Amendment>>,
    /// The last version that masked each file, and the file's index.
    by_version: OrdSet<(Version, usize)>,
    masked_rows: u64,
}

#[derive(Debug)]
struct Amendment {
    masks: Arc<Masks>,
    /// The manifest's masks and these. It is kept for the sake of their union.
    with_listed: OnceLock<Arc<Masks>>,
}

impl Amendments {
    /// How many files have any.
    pub fn len(&self) -> usize {
        self.by_index.len()
    }

    /// Not counting tombstones.
    pub fn masked_rows(&self) -> u64 {
        self.masked_rows
    }

    pub fn get(&self, index: usize) -> Option<&Arc<Masks>> {
        self.by_index.get(&index).map(|amendment| &amendment.masks)
    }

    pub fn within(&self, indexes: impl RangeBounds<usize>) -> impl Iterator<Item = (usize, &Arc<Masks>)> {
        self.by_index.range(indexes).map(|(&index, amendment)| (index, &amendment.masks))
    }

    pub fn since(&self, version: Version) -> impl Iterator<Item = usize> {
        self.by_version.range((version, usize::MAX)..).map(|&(_, index)| index)
    }

    pub fn set(&mut self, root: &RootRef, index: usize, masks: Arc<Masks>) {
        let rows = |masks: &Masks| if index < root.files[Class::Rows as usize] { masks.count() } else { 0 };
        if let Some(old) = self.by_index.remove(&index) {
            self.by_version.remove(&(old.masks.last_version(), index));
            self.masked_rows -= rows(&old.masks);
        }
        if !masks.list.is_empty() {
            self.by_version.insert((masks.last_version(), index));
            self.masked_rows += rows(&masks);
            self.by_index.insert(index, Arc::new(Amendment { masks, with_listed: OnceLock::new() }));
        }
    }

    /// `listed` is the file as its manifest has it.
    pub(super) fn applied_to(&self, index: usize, listed: &Part) -> Part {
        let masks = match self.by_index.get(&index) {
            None => &listed.masks,
            Some(only) if listed.masks.list.is_empty() => &only.masks,
            Some(more) => more.with_listed.get_or_init(|| listed.masks.adding(more.masks.list.iter().cloned())),
        };
        Part { segment: listed.segment.clone(), masks: masks.clone() }
    }
}
