//! Maxwell: `{"type", "database", "table", "data", "old", "ts", "position", "xoffset"}`.

use super::position::{self, SNAPSHOT, STREAM};
use super::{Outcome, Parser, collect, epoch, unknown_operation};
use crate::changes::Op;
use crate::column::Cell;
use crate::json::Json;
use crate::value::Unit;

pub(super) fn is_notice(kind: &str) -> bool {
    matches!(kind, "bootstrap-start" | "bootstrap-complete" | "heartbeat" | "ddl")
        || kind.starts_with("table-")
        || kind.starts_with("database-")
}

impl<'a> Parser<'a> {
    pub(super) fn maxwell(&mut self, record: Json<'_, 'a>) -> Outcome {
        let kind = record.cell("type");
        if is_notice(kind.word()) || !self.draft.wants([record.cell("database"), Cell::ABSENT, record.cell("table")]) {
            return self.skip();
        }
        let (op, phase) = match kind.word() {
            "bootstrap-insert" => {
                self.draft.has_early_snapshot = true;
                (Op::Insert, SNAPSHOT)
            }
            "insert" => (Op::Insert, STREAM),
            "update" => (Op::Update, STREAM),
            "delete" => (Op::Delete, STREAM),
            _ => return Err(unknown_operation("type", kind)),
        };
        let place = record.cell("position");
        if !place.word().is_empty() {
            let (file, offset) =
                position::binlog_position(place.raw).ok_or_else(|| position::invalid("position", place))?;
            // The last row of a transaction has `commit` in place of its offset.
            let is_last = record.cell("commit").word() == "true";
            let row = if is_last { u64::MAX } else { position::number("xoffset", record.cell("xoffset"))? };
            position::write(&mut self.position, phase, &[file, offset, row]);
        }
        self.draft.declare_key(record.get("primary_key_columns").children().map(Json::value));
        collect(record.get("data"), &mut self.new);
        if op == Op::Update {
            collect(record.get("old"), &mut self.old);
        }
        self.ordered_change(record, op, "maxwell", epoch("ts", record.cell("ts"), Unit::Seconds)?)
    }
}
