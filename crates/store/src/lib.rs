//! evenkeel's storage. It knows tables, versions and rows, and nothing of SQL.
//!
//! A table is a set of immutable, sorted *segments* and the *masks* that end their rows. Every write is a commit with
//! one database-wide version, so the changes in (a, b] are the rows added and the rows masked in those versions.
//! `docs/storage-format.md` describes what is on disk.

mod cache;
mod catalog;
mod column;
mod erased;
mod errand;
mod error;
mod folder;
mod frame;
mod latest;
mod mask;
mod object;
mod opaque;
mod parcel;
mod parts;
mod position;
mod post;
mod read;
mod record;
mod segment;
mod sharing;
mod side_file;
mod site;
mod snapshot;
mod sort;
mod splits;
mod stop;
mod store;
mod transaction;
mod updates;
mod upkeep;
mod varint;
mod write;

pub use catalog::{FORMAT_VERSION, LogEntry};
pub use column::{Column, ColumnId, system};
pub use erased::{ErasedKeys, KeyDigest};
pub use errand::Workers;
pub use error::{Error, Result};
pub use frame::Frame;
pub use object::{Comments, Definition, Hold, Name, Object, ObjectId, Progress, Source, TableDef, Truncate, Version};
pub use opaque::Opaque;
pub use position::sequence_positions;
pub use read::{
    Change, ChangeKind, Clock, Endings, Found, FrameIter, KeySet, Partitions, Pruner, Size, StoredGroup, StoredRows,
    Stretch, Table, Task,
};
pub use segment::{SegmentInfo, ZoneStats};
pub use sharing::Locks;
pub use site::Site;
pub use snapshot::{Index, Snapshot};
pub use sort::{Order, Sorted, Sorter};
pub use splits::Splits;
pub use stop::Stop;
pub use store::{Config, Horizon, Store};
pub use transaction::{Commit, Transaction};
pub use upkeep::{BackupReport, Effort, Purge};
pub use write::{Applied, Counts, Duplicates, MOST_SHARES, Missing, Op, Replacement, Share, Staged, Staging};
