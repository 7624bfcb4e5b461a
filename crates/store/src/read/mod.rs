//! Reading a table: by scan, by key, as changes, and as history.

mod arrival;
mod changes;
mod deletions;
mod export;
mod feed;
mod found;
mod history;
mod locate;
mod lookup;
mod packed;
mod partitions;
mod records;
mod scan;
mod segments;
mod stretches;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

pub use self::changes::{Change, Endings};
pub use self::export::{StoredGroup, StoredRows};
pub use self::feed::ChangeKind;
pub use self::found::Found;
pub use self::history::Clock;
pub use self::locate::KeySet;
pub(crate) use self::locate::Match;
pub(crate) use self::lookup::{Address, Hit};
pub use self::partitions::Partitions;
pub use self::scan::{Pruner, Task};
pub use self::segments::Size;
pub use self::stretches::Stretch;
use crate::sharing::Pin;
use crate::store::Context;
use crate::{Definition, Error, Frame, Object, Result, TableDef, Version};

pub type FrameIter = Box<dyn Iterator<Item = Result<Frame>> + Send>;

/// One table at one version. Its files stay for as long as it lives.
#[derive(Clone)]
pub struct Table {
    pub(crate) context: Arc<Context>,
    pub(crate) pin: Arc<Pin>,
    pub(crate) object: Arc<Object>,
    pub(crate) def: SharedDef,
    pub(crate) version: Version,
    /// The version and commit time of what is not committed yet.
    pub(crate) provisional: (Version, i64),
    rows_read: Arc<AtomicU64>,
}

/// The table's part of a definition that has one, without a copy of it.
#[derive(Clone)]
pub(crate) struct SharedDef(Arc<Definition>);

impl std::ops::Deref for SharedDef {
    type Target = TableDef;

    fn deref(&self) -> &TableDef {
        static NONE: LazyLock<TableDef> = LazyLock::new(TableDef::default);
        self.0.table.as_ref().unwrap_or_else(|| &NONE)
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at version {}", self.object.name(), self.version)
    }
}

impl Table {
    pub(crate) fn new(
        context: Arc<Context>,
        pin: Arc<Pin>,
        object: Arc<Object>,
        provisional: (Version, i64),
    ) -> Result<Self> {
        object.table()?;
        let def = SharedDef(object.definition.clone());
        Ok(Self { context, pin, object, def, version: provisional.0, provisional, rows_read: Arc::default() })
    }

    pub fn def(&self) -> &TableDef {
        &self.def
    }

    pub fn object(&self) -> &Arc<Object> {
        &self.object
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// The rows of `version`, in today's columns. The caller checks that the version is retained.
    pub fn at(&self, version: Version) -> Self {
        Self { version, ..self.clone() }
    }

    /// The rows of `version`, in the columns that the table had then.
    pub fn as_it_was(&self, version: Version) -> Result<Self> {
        if version >= self.object.defined {
            return Ok(self.at(version));
        }
        let def = self.context.catalog.definition_at(self.object.id, version)?.filter(|it| it.table.is_some());
        let def =
            def.ok_or_else(|| Error::Invalid(format!("{} did not exist at version {version}", self.object.name())))?;
        Ok(Self { def: SharedDef(Arc::new(def)), ..self.at(version) })
    }

    /// Adds the rows that are read from now on to `counter`.
    pub fn metered(self, counter: &Arc<AtomicU64>) -> Self {
        Self { rows_read: counter.clone(), ..self }
    }

    pub fn meter(&self) -> &AtomicU64 {
        &self.rows_read
    }

    fn count_read(&self, rows: usize) {
        self.rows_read.fetch_add(rows as u64, Ordering::Relaxed);
    }

    /// Whether nothing has been written since this version.
    pub fn is_current(&self) -> bool {
        self.version >= self.object.written
    }

    /// The commit time of each of `versions`, all of which wrote to this table.
    fn commit_times(&self, versions: &[Version]) -> Result<Vec<i64>> {
        let mut distinct = versions.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        distinct.retain(|&version| version < self.provisional.0);
        let times = self.context.catalog.times(self.object.id, &distinct)?;
        let time = |version| distinct.binary_search(version).ok().and_then(|at| times.get(at).copied().flatten());
        Ok(versions.iter().map(|version| time(version).unwrap_or(self.provisional.1)).collect())
    }
}
