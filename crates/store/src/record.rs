//! The stored codes that say what a record is, and why it ended.

/// What a record did when it arrived, in the low two bits, and flags above them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Kind(pub u8);

impl Kind {
    pub const INSERT: Self = Self(0);
    pub const UPDATE: Self = Self(1);
    /// The same values at a higher position.
    pub const RAISE: Self = Self(2);
    pub const TOMBSTONE: Self = Self(3);

    /// It lost on arrival, and was never current.
    pub const LATE: u8 = 4;
    /// It was made here, and kept the position of the record before it.
    pub const EDIT: u8 = 8;
    /// It is the insert of a key change, and inherits values from the old key.
    pub const MOVED: u8 = 16;
    /// It restates the change before it with inherited values that arrived later.
    pub const REFILL: u8 = 32;

    pub fn base(self) -> Self {
        Self(self.0 & 3)
    }

    pub fn is_tombstone(self) -> bool {
        self.base() == Self::TOMBSTONE
    }

    pub fn has(self, flag: u8) -> bool {
        self.0 & flag != 0
    }

    pub fn with(self, flags: u8) -> Self {
        Self(self.0 | flags)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reason(pub u8);

impl Reason {
    /// Another row took its key.
    pub const UPDATED: Self = Self(1);
    /// A tombstone took its key.
    pub const DELETED: Self = Self(2);
    /// It was deleted, and no record follows it.
    pub const REMOVED: Self = Self(3);
    /// It lay below a truncate in the source.
    pub const TRUNCATED: Self = Self(4);
    /// Its partition expired.
    pub const EXPIRED: Self = Self(5);
    /// The same values took its key, at a higher position.
    pub const RAISED: Self = Self(6);
    /// It was no row of the table: a tombstone, or a change that lost.
    pub const UNSEEN: Self = Self(7);
    /// It is in a cloned file, but was never part of the clone.
    pub const FOREIGN: Self = Self(8);

    pub fn is_delete(self) -> bool {
        matches!(self, Self::DELETED | Self::REMOVED | Self::TRUNCATED | Self::EXPIRED)
    }
}
