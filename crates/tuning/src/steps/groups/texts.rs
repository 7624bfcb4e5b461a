//! Groups by text columns that have few values.
//!
//! A column such as a status comes from a dictionary, so equal values have equal views, and a small cache of views finds
//! a row's group.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use datafusion::common::Result;
use hashbrown::HashMap;

use super::Grouping;

const MOST_GROUPS: usize = 256;
const CACHE_BITS: u32 = 10;

pub(super) struct Texts {
    levels: Vec<Level>,
}

impl Texts {
    pub fn new(columns: usize) -> Self {
        Self { levels: (0..columns).map(|_| Level::new()).collect() }
    }
}

impl Grouping for Texts {
    fn assign(&mut self, keys: &[ArrayRef]) -> Result<Option<Vec<usize>>> {
        if self.len() > MOST_GROUPS {
            return Ok(None);
        }
        let mut groups = vec![0; keys[0].len()];
        for (level, keys) in self.levels.iter_mut().zip(keys) {
            level.refine(&mut groups, keys.as_string_view());
        }
        Ok(Some(groups))
    }

    fn len(&self) -> usize {
        self.levels.last().map_or(0, |level| level.groups.len())
    }

    /// It never has more than a batch's texts.
    fn size(&self) -> usize {
        0
    }

    fn into_keys(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        let mut numbers: Vec<usize> = (0..self.len()).collect();
        let mut columns: Vec<ArrayRef> = Vec::new();
        for level in self.levels.iter().rev() {
            let texts: StringViewArray = numbers.iter().map(|&number| level.groups[number].text.as_deref()).collect();
            columns.insert(0, Arc::new(texts));
            numbers.iter_mut().for_each(|number| *number = level.groups[*number].parent);
        }
        Ok(columns)
    }
}

/// The groups by one column and those before it. A group is a group of the level before, and a text.
struct Level {
    groups: Vec<Group>,
    numbers: HashMap<Group, usize>,
    /// A long text's view means something only within its batch, so each batch starts with an empty cache.
    cache: Box<[Cached; 1 << CACHE_BITS]>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Group {
    parent: usize,
    text: Option<Arc<str>>,
}

#[derive(Clone, Copy)]
struct Cached {
    view: u128,
    parent: usize,
    number: usize,
}

/// No text is as long as these views say.
const EMPTY_SLOT: Cached = Cached { view: u128::MAX, parent: 0, number: 0 };
const VIEW_OF_NULL: u128 = u128::MAX - 1;

impl Level {
    fn new() -> Self {
        Self { groups: Vec::new(), numbers: HashMap::new(), cache: Box::new([EMPTY_SLOT; 1 << CACHE_BITS]) }
    }

    #[cold]
    fn find(&mut self, parent: usize, keys: &StringViewArray, row: usize) -> usize {
        let group = Group { parent, text: keys.is_valid(row).then(|| keys.value(row).into()) };
        *self.numbers.entry(group).or_insert_with_key(|group| {
            self.groups.push(group.clone());
            self.groups.len() - 1
        })
    }

    /// Turns each row's group at the level before into its group at this one.
    fn refine(&mut self, groups: &mut [usize], keys: &StringViewArray) {
        self.cache.fill(EMPTY_SLOT);
        let nulls = keys.nulls().filter(|nulls| nulls.null_count() > 0);
        for (row, (group, &view)) in groups.iter_mut().zip(keys.views()).enumerate() {
            let view = if nulls.is_some_and(|nulls| nulls.is_null(row)) { VIEW_OF_NULL } else { view };
            let mixed = view as u64 ^ ((view >> 64) as u64).rotate_left(23) ^ (*group as u64) << 8;
            let slot = (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - CACHE_BITS)) as usize;
            if self.cache[slot].view != view || self.cache[slot].parent != *group {
                self.cache[slot] = Cached { view, parent: *group, number: self.find(*group, keys, row) };
            }
            *group = self.cache[slot].number;
        }
    }
}
