//! What has been read from data files, kept in memory within a share of the limit. No answer depends on it.

use std::any::Any;
use std::sync::Arc;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::FileRef;
use crate::{ColumnId, Error, Result};

/// The same whenever a file is met, so that what is known of it outlasts the manifest or snapshot that named it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Item {
    /// A manifest or a root.
    Manifest,
    Footer,
    Filter,
    /// The values of one column in one zone.
    Page(ColumnId, usize),
}

#[derive(Clone)]
struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

pub(crate) struct Memo(Cache<(FileId, Item), Entry, ByBytes>);

impl FileId {
    pub fn of(file: &FileRef) -> Self {
        Self(xxh3_64_with_seed(file.name.as_bytes(), xxh3_64(file.checksum.as_bytes())))
    }
}

impl Weighter<(FileId, Item), Entry> for ByBytes {
    fn weight(&self, _: &(FileId, Item), entry: &Entry) -> u64 {
        const BOOKKEEPING: usize = 128;
        (entry.bytes + BOOKKEEPING) as u64
    }
}

impl Memo {
    pub fn new(bytes: usize) -> Result<Self> {
        // An entry must fit in one shard, and a wide file's footer is large.
        let options =
            OptionsBuilder::new().shards(1).estimated_items_capacity(4096).weight_capacity(bytes as u64).build();
        let options = options.map_err(|cause| Error::Internal(cause.to_string()))?;
        Ok(Self(Cache::with_options(options, ByBytes, DefaultHashBuilder::default(), DefaultLifecycle::default())))
    }

    /// `load` also says how many bytes the value takes.
    pub fn get_or_load<T: Any + Send + Sync>(
        &self,
        file: FileId,
        item: Item,
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        if let Some(known) = self.get(file, item) {
            return Ok(known);
        }
        let (value, bytes) = load()?;
        let value = Arc::new(value);
        self.keep(file, item, value.clone(), bytes);
        Ok(value)
    }

    pub(super) fn get<T: Any + Send + Sync>(&self, file: FileId, item: Item) -> Option<Arc<T>> {
        self.0.get(&(file, item))?.value.downcast().ok()
    }

    pub(super) fn keep(&self, file: FileId, item: Item, value: Arc<dyn Any + Send + Sync>, bytes: usize) {
        self.0.insert((file, item), Entry { value, bytes });
    }
}
