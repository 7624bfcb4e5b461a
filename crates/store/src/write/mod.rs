//! Writing to a table, within a transaction.

mod apply;
mod bag;
mod chunk;
mod copy;
mod deletion;
pub(crate) mod inherit;
mod output;
mod replace;
mod shares;
mod staging;
mod tail;
mod walk;

pub(crate) use self::deletion::Deletion;
pub(crate) use self::output::{Output, Produced};
pub use self::replace::{Duplicates, Missing, Replacement};
pub use self::shares::{MOST_SHARES, Share};
pub use self::staging::{Op, Staged, Staging};
use crate::Frame;

/// What became of the changes of a write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Counts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    pub unchanged: u64,
    pub repeated: u64,
    pub late: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
        self.unchanged += other.unchanged;
        self.repeated += other.repeated;
        self.late += other.late;
    }
}

#[derive(Debug, Default)]
pub struct Applied {
    pub counts: Counts,
    /// Changes that were not applied, because the tombstone that may have outranked them has been dropped.
    pub too_old: Vec<Frame>,
    /// Changes of a log whose positions did not tell them from a different change to their key.
    pub ties: u64,
    /// For a replacement, how many of the table's rows it could have deleted.
    pub covered: u64,
}

impl Applied {
    fn add(&mut self, other: Self) {
        self.counts += other.counts;
        self.ties += other.ties;
        self.too_old.extend(other.too_old);
    }
}
