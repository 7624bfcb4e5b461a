//! Canal's flat messages: `{"type", "database", "table", "data": [...], "old": [...], "mysqlType", "es"}`.
//! Their `id` counts batches and starts again with the server, so it is no position.

use super::{Outcome, Parser, collect, epoch, sql_types, unknown_operation};
use crate::changes::Op;
use crate::column::Cell;
use crate::json::Json;
use crate::read::Draft;
use crate::value::{Unit, is_any};

const NOTICES: &[&str] =
    &["QUERY", "CREATE", "ALTER", "ERASE", "RENAME", "CINDEX", "DINDEX", "GTID", "MHEARTBEAT", "TIDB_WATERMARK"];

impl<'a> Parser<'a> {
    pub(super) fn canal(&mut self, record: Json<'_, 'a>) -> Outcome {
        let kind = record.cell("type");
        let is = |name: &str| kind.word().eq_ignore_ascii_case(name);
        let is_notice = !is("TRUNCATE") && (record.cell("isDdl").word() == "true" || is_any(kind.word(), NOTICES));
        if is_notice || !self.draft.wants([record.cell("database"), Cell::ABSENT, record.cell("table")]) {
            return self.skip();
        }
        let time = epoch("es", record.cell("es"), Unit::Millis)?;
        let ops = [("INSERT", Op::Insert), ("INIT", Op::Insert), ("UPDATE", Op::Update), ("DELETE", Op::Delete)];
        let op = match ops.iter().find(|(name, _)| is(name)) {
            Some((_, op)) => *op,
            None if is("TRUNCATE") => return self.ordered_truncate(record, "", time),
            None => return Err(unknown_operation("type", kind)),
        };
        let (rows, types, mut old_rows) = (record.get("data"), record.get("mysqlType"), record.get("old").children());
        if !rows.is_array() {
            return Err("the record has no rows: \"data\" is not an array".into());
        }
        self.draft.declare_key(record.get("pkNames").children().map(Json::value));
        for row in rows.children() {
            self.clear();
            collect(row, &mut self.new);
            collect(old_rows.next().filter(|_| op == Op::Update).unwrap_or_default(), &mut self.old);
            self.declare(types.value().raw, |draft| {
                Ok(types.children().map(|column| declare(column, draft)).collect())
            })?;
            self.ordered_change(record, op, "", time)?;
        }
        Ok(())
    }
}

fn declare(column: Json, draft: &mut Draft) -> (String, u32) {
    (column.name().text().into_owned(), draft.declare(sql_types::mysql(&column.value().text())))
}
