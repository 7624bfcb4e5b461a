//! AWS Database Migration Service: `{"data", "metadata"}` on Kafka and Kinesis, and rows with an `Op` column on S3.

use super::position::{self, Rank};
use super::{Outcome, Parser, collect, unknown_operation};
use crate::changes::Op;
use crate::column::{Cell, Kind};
use crate::json::Json;
use crate::read::Member;

/// The header fields that a DMS task can add as columns.
const SEQUENCE_COLUMN: &str = "AR_H_CHANGE_SEQ";
pub(crate) const TIME_COLUMN: &str = "AR_H_COMMIT_TIMESTAMP";

impl<'a> Parser<'a> {
    pub(super) fn dms_message(&mut self, record: Json<'_, 'a>) -> Outcome {
        let metadata = record.get("metadata");
        let operation = metadata.cell("operation");
        let is_truncate = matches!(operation.word(), "truncate" | "truncate-table");
        let is_notice = metadata.cell("record-type").word() != "data" && !is_truncate;
        if is_notice || !self.draft.wants([Cell::ABSENT, metadata.cell("schema-name"), metadata.cell("table-name")]) {
            return self.skip();
        }
        let field = if metadata.has("commit-timestamp") { "commit-timestamp" } else { "timestamp" };
        let time = self.source_time(field, metadata.cell(field))?;
        let op = match operation.word() {
            "load" | "insert" => Op::Insert,
            "update" => Op::Update,
            "delete" => Op::Delete,
            _ if is_truncate => return self.truncate("dms", time),
            _ => return Err(unknown_operation("operation", operation)),
        };
        collect(record.get("data"), &mut self.new);
        collect(record.get("before-image"), &mut self.old);
        self.dms_change(op, time)
    }

    pub(super) fn dms_row(&mut self) -> Outcome {
        let field = self.job.options.op_column.as_deref().unwrap_or("Op");
        let operation = self.take(field);
        let op = match operation.word().trim() {
            // The files of a full load have no operation.
            "" | "I" | "INSERT" => Op::Insert,
            "U" | "UPDATE" => Op::Update,
            "D" | "DELETE" => Op::Delete,
            _ => return Err(unknown_operation(field, operation)),
        };
        self.dms_change(op, None)
    }

    fn dms_change(&mut self, op: Op, time: Option<i64>) -> Outcome {
        let field = self.job.options.time_column.as_deref().unwrap_or(TIME_COLUMN);
        let committed = self.take(field);
        let time = self.source_time(field, committed)?.or(time);
        self.take_position(SEQUENCE_COLUMN, Rank::of(op))?;
        self.take_before_image();
        if op == Op::Delete {
            self.old.clear();
        }
        self.change(op, "dms", time)
    }

    /// `BI_x` is the old value of `x`.
    fn take_before_image(&mut self) {
        let mut index = 0;
        while let Some(&Member { name, value }) = self.new.get(index) {
            match name.raw.strip_prefix("BI_").filter(|raw| self.new.iter().any(|member| member.name.raw == *raw)) {
                Some(raw) => {
                    self.old.push(Member { name: Cell { raw, ..name }, value });
                    self.new.remove(index);
                }
                None => index += 1,
            }
        }
    }

    /// Moves the position's columns out of the row. One that the user named must be there.
    pub(super) fn take_position(&mut self, default: &str, rank: Rank) -> Outcome {
        let (named, zone) = (&self.job.options.position_columns, self.job.zone);
        if named.is_empty() {
            let part = (default, self.take(default));
            return position::write_general(&mut self.position, &[part], rank, zone);
        }
        let parts: Vec<_> = named.iter().map(|name| (name.as_str(), self.take(name))).collect();
        match parts.iter().find(|(_, cell)| cell.kind == Kind::Absent) {
            Some((name, _)) => Err(format!("the record has no \"{name}\", which position_column names")),
            None => position::write_general(&mut self.position, &parts, rank, zone),
        }
    }
}
