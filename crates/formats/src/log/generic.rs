//! `changes`: any log that names its own order, with the row at the top level, under `after`, or both.

use super::position::Rank;
use super::{Outcome, Parser, collect, unknown_operation};
use crate::changes::Op;
use crate::column::{Cell, Kind};
use crate::read::Member;
use crate::value::is_any;

const NOTICES: &[&str] = &["heartbeat", "ddl", "begin", "commit"];

impl<'a> Parser<'a> {
    pub(super) fn generic(&mut self) -> Outcome {
        let options = &self.job.options;
        let field = options.op_column.as_deref().unwrap_or("op");
        let operation = self.take(field);
        let (op, rank) = match operation.word().trim() {
            word if is_any(word, &["u", "update"]) => (Op::Update, Rank::Update),
            word if is_any(word, &["c", "i", "create", "insert"]) => (Op::Insert, Rank::Insert),
            word if is_any(word, &["d", "delete"]) => (Op::Delete, Rank::Delete),
            word if is_any(word, &["r", "read"]) => (Op::Insert, Rank::Read),
            word if is_any(word, NOTICES) => return self.skip(),
            "" => return Err(unknown_operation(field, operation) + "; op_column says where to look"),
            _ => return Err(unknown_operation(field, operation) + "; expected c, i, r, u, d or the whole word"),
        };
        let time = self.take_time(rank)?;
        self.merge_images(op)?;
        self.change(op, "changes", time)
    }

    /// Takes the time and the position, which may be the same column.
    fn take_time(&mut self, rank: Rank) -> Outcome<Option<i64>> {
        let options = &self.job.options;
        let field = options.time_column.as_deref().unwrap_or("commit_ts");
        let value = self.take_time_column(field);
        if value.kind == Kind::Absent && options.time_column.is_some() {
            return Err(format!("the record has no \"{field}\", which time_column names"));
        }
        self.take_position("lsn", rank)?;
        self.source_time(field, value)
    }

    /// Takes the time out of the row, unless the position is yet to be taken from it.
    pub(super) fn take_time_column(&mut self, field: &'a str) -> Cell<'a> {
        let value = self.take(field);
        let is_position = self.job.options.position_columns.iter().any(|name| name.eq_ignore_ascii_case(field));
        if value.kind != Kind::Absent && is_position {
            self.new.push(Member { name: Cell::new(Kind::Text, field), value });
        }
        value
    }

    /// Leaves the row in `new` and what is known of the old one in `old`. A field that stands both at the top level
    /// and under `after` has its old value in the first place and its new one in the second.
    fn merge_images(&mut self, op: Op) -> Outcome {
        let (before, after) = (self.take_image("before"), self.take_image("after"));
        let top_level = self.new.len();
        self.collect_image("before", before, true)?;
        self.collect_image("after", after, false)?;
        if op == Op::Delete {
            self.new.append(&mut self.old);
        }
        let mut index = top_level;
        while let Some(&inner) = self.new.get(index) {
            let Some(outer) = self.new[..index].iter().position(|outer| outer.name.raw == inner.name.raw) else {
                index += 1;
                continue;
            };
            self.new.remove(index);
            let outer = &mut self.new[outer];
            if op == Op::Update && !self.old.iter().any(|old| old.name.raw == outer.name.raw) {
                self.old.push(*outer);
            }
            if op != Op::Delete || !outer.value.has_value() {
                *outer = inner;
            }
        }
        Ok(())
    }

    /// `before` and `after` may also be ordinary columns of the table.
    fn take_image(&mut self, name: &str) -> Cell<'a> {
        let is_image = |cell: Cell| !cell.has_value() || cell.raw.is_empty() || cell.raw.starts_with('{');
        let found = self.new.iter().position(|member| member.name.raw == name && is_image(member.value));
        found.filter(|_| !self.draft.has_column(name)).map_or(Cell::ABSENT, |index| self.new.remove(index).value)
    }

    /// In CSV and Parquet, an image may be JSON in a string.
    fn collect_image(&mut self, name: &str, image: Cell<'a>, is_old: bool) -> Outcome {
        if !image.word().is_empty() {
            let text = self.draft.keep(image.text());
            let object =
                self.inner.parse(text).map_err(|malformed| format!("{name}: bad JSON: {}", malformed.cause))?;
            collect(object, if is_old { &mut self.old } else { &mut self.new });
        }
        Ok(())
    }
}
