//! AWS Database Migration Service: `{"data", "metadata"}` on Kafka and Kinesis, and rows with an `Op` column on S3.

use super::position::Rank;
use super::{Outcome, Parser, collect, unknown_operation};
use crate::changes::Op;
use crate::column::Cell;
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
        let is_position = |member: &Json| self.job.options.position_columns.iter().any(|name| name == member.key());
        let in_metadata = metadata.children().filter(is_position).filter(|it| !record.get("data").has(it.key()));
        self.new.extend(in_metadata.map(|member| Member { name: member.name(), value: member.value() }));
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
        let committed = self.take_time_column(field);
        let time = self.source_time(field, committed)?.or(time);
        // A full load has no place in the log, so it need not have the log's columns.
        let is_positioned = |name: &String| self.new.iter().any(|member| member.name.raw.eq_ignore_ascii_case(name));
        if !self.job.is_full_load || self.job.options.position_columns.iter().all(is_positioned) {
            self.take_position(SEQUENCE_COLUMN, if self.job.is_full_load { Rank::Read } else { Rank::of(op) })?;
        }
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
}
