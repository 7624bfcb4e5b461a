//! A Delta table's change feed: rows with `_change_type`, `_commit_version` and `_commit_timestamp`.
//!
//! The changes of one version have no order. All that it took away ranks below all that it put in, so the old image
//! of an update is a delete, which stands only if the key changed.

use super::position::{self, Rank};
use super::{Outcome, Parser, unknown_operation};
use crate::changes::Op;
use crate::read::Grain;

pub(super) const CHANGE_TYPE: &str = "_change_type";
pub(super) const VERSION: &str = "_commit_version";
pub(super) const TIMESTAMP: &str = "_commit_timestamp";

impl Parser<'_> {
    pub(super) fn delta_change(&mut self) -> Outcome {
        let kind = self.take(CHANGE_TYPE);
        let version = self.take(VERSION);
        let committed = self.take(TIMESTAMP);
        let (op, rank) = match kind.word() {
            "insert" => (Op::Insert, Rank::Insert),
            "update_postimage" => (Op::Update, Rank::Update),
            // Without a version, nothing says that the new image is the later one.
            "update_preimage" if !version.has_value() => return self.skip(),
            "delete" | "update_preimage" => (Op::Delete, Rank::Read),
            _ => return Err(unknown_operation(CHANGE_TYPE, kind)),
        };
        if version.has_value() {
            position::write_version(&mut self.position, position::number(VERSION, version)?, rank);
            self.grain = Grain::Version;
        }
        self.change(op, "changes", self.source_time(TIMESTAMP, committed)?)
    }
}
