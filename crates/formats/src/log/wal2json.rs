//! wal2json. Format 1 has a record for each transaction, format 2 for each change. An update leaves out the large
//! values that it did not touch.

use super::position::{self, STREAM};
use super::{Outcome, Parser, sql_types, unknown_operation};
use crate::changes::Op;
use crate::column::{Cell, Kind};
use crate::json::Json;
use crate::read::Member;

const FORMAT_1: &str = "wal2json-1";
const FORMAT_2: &str = "wal2json-2";

impl<'a> Parser<'a> {
    pub(super) fn wal2json(&mut self, record: Json<'_, 'a>) -> Outcome {
        let time = self.source_time("timestamp", record.cell("timestamp"))?;
        if record.get("change").is_array() { self.transaction(record, time) } else { self.single_change(record, time) }
    }

    fn transaction(&mut self, record: Json<'_, 'a>, time: Option<i64>) -> Outcome {
        let commit = position::number("nextlsn", record.cell("nextlsn"))?;
        let mut changes = record.get("change").children().peekable();
        if changes.peek().is_none() {
            return self.skip();
        }
        for (change, ordinal) in changes.zip(0..) {
            self.clear();
            if commit != 0 {
                position::write(&mut self.position, STREAM, &[commit, ordinal]);
            }
            self.change_of_transaction(record, change, time)?;
        }
        Ok(())
    }

    fn change_of_transaction(&mut self, record: Json<'_, 'a>, change: Json<'_, 'a>, time: Option<i64>) -> Outcome {
        let kind = change.cell("kind");
        if kind.word() == "message" || !self.draft.wants([Cell::ABSENT, change.cell("schema"), change.cell("table")]) {
            return self.skip();
        }
        let op = match kind.word() {
            "insert" => Op::Insert,
            "update" => Op::Update,
            "delete" => Op::Delete,
            "truncate" => return self.ordered_truncate(record, FORMAT_1, time),
            _ => return Err(unknown_operation("kind", kind)),
        };
        self.draft.declare_key(change.get("pk").get("pknames").children().map(Json::value));
        let lists = [
            (change, ["columnnames", "columntypes", "columnvalues"]),
            (change.get("oldkeys"), ["keynames", "keytypes", "keyvalues"]),
        ];
        for ((holder, keys), is_old) in lists.into_iter().zip([false, true]) {
            let [names, types, values] = keys.map(|key| holder.get(key));
            if names.children().count() != values.children().count() {
                return Err(format!("\"{}\" and \"{}\" differ in length", keys[0], keys[2]));
            }
            let mut types = types.children();
            for (name, value) in names.children().zip(values.children()) {
                self.add_column(name.value(), types.next().unwrap_or_default().value(), value.value(), is_old)?;
            }
        }
        self.ordered_change(record, op, FORMAT_1, time)
    }

    fn single_change(&mut self, record: Json<'_, 'a>, time: Option<i64>) -> Outcome {
        let action = record.cell("action");
        if matches!(action.word(), "B" | "C" | "M")
            || !self.draft.wants([Cell::ABSENT, record.cell("schema"), record.cell("table")])
        {
            return self.skip();
        }
        // A change's LSN is not commit order, but two transactions that touch one key commit one after the other.
        let lsn = position::number("lsn", record.cell("lsn"))?;
        if lsn != 0 {
            position::write(&mut self.position, STREAM, &[time.unwrap_or(0).max(0) as u64, lsn]);
        }
        let op = match action.word() {
            "I" => Op::Insert,
            "U" => Op::Update,
            "D" => Op::Delete,
            "T" => return self.ordered_truncate(record, FORMAT_2, time),
            _ => return Err(unknown_operation("action", action)),
        };
        self.draft.declare_key(record.get("pk").children().map(|column| column.cell("name")));
        for (list, is_old) in [("columns", false), ("identity", true)] {
            for column in record.get(list).children() {
                self.add_column(column.cell("name"), column.cell("type"), column.cell("value"), is_old)?;
            }
        }
        self.ordered_change(record, op, FORMAT_2, time)
    }

    fn add_column(&mut self, name: Cell<'a>, spelling: Cell<'a>, mut value: Cell<'a>, is_old: bool) -> Outcome {
        if !name.is_string() || value.kind == Kind::Absent {
            return Err("a column has no name or no value".into());
        }
        if spelling.is_string() {
            let declared = self.declarations(spelling.raw, |draft| {
                Ok([(String::new(), draft.declare(sql_types::postgresql(&spelling.text())))].into())
            })?;
            value.declared = declared[0].1;
        }
        if is_old { &mut self.old } else { &mut self.new }.push(Member { name, value });
        Ok(())
    }
}
