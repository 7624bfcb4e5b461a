//! The record of a change that was read well and set aside afterwards: `{"op", "position", "source_time", "row"}`.
//! With `"partial": true`, the columns that the row lacks are unchanged.

use std::fmt::Write;

use super::{Outcome, Parser, collect, position, unknown_operation};
use crate::changes::Op;
use crate::column::{Cell, Kind};
use crate::json::Json;
use crate::read::Stamp;
use crate::value::calendar::write_timestamp;
use crate::value::{Unit, Zone};

pub(crate) fn write_stored(op: Op, position: Option<&[u8]>, time: Option<i64>, row: &str, is_partial: bool) -> String {
    let op = match op {
        Op::Insert => "insert",
        Op::Update => "update",
        Op::Delete => "delete",
    };
    let mut record = format!("{{\"op\":\"{op}\",");
    if let Some(position) = position {
        let _ = write!(record, "\"position\":\"{}\",", hex::encode(position));
    }
    if let Some(time) = time {
        record.push_str("\"source_time\":\"");
        write_timestamp(time, Unit::Micros, Some(Zone::default()), &mut record);
        record.push_str("\",");
    }
    record.extend(is_partial.then_some("\"partial\":true,"));
    format!("{record}\"row\":{row}}}")
}

impl<'a> Parser<'a> {
    pub(super) fn stored(&mut self, record: Json<'_, 'a>) -> Outcome {
        let op = match record.cell("op").word() {
            "insert" => Op::Insert,
            "update" => Op::Update,
            "delete" => Op::Delete,
            _ => return Err(unknown_operation("op", record.cell("op"))),
        };
        let position = record.cell("position");
        let position = hex::decode(position.word()).map_err(|_| position::invalid("position", position))?;
        let time = self.source_time("source_time", record.cell("source_time"))?;
        let source = self.job.stored.as_ref().and_then(Option::as_ref);
        let family = source.map_or("", |source| source.family.as_str());
        let name =
            source.and_then(|source| source.name.as_deref()).map_or(Cell::ABSENT, |name| Cell::new(Kind::Text, name));
        collect(record.get("row"), &mut self.new);
        let stamp = Stamp { family, name, position: &position, time, ..Stamp::default() };
        match record.cell("partial").word() {
            "true" => self.draft.partial_update(&self.new, stamp),
            _ => self.draft.change(op, &self.new, &[], stamp),
        }
    }
}
