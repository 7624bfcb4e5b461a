//! Debezium's events from MongoDB, whose images are strings of Extended JSON.

use arrow::datatypes::DataType;

use super::{Outcome, Parser};
use crate::column::{Cell, Declared, Kind, Wire};
use crate::json::Json;
use crate::read::{Draft, Member};
use crate::value::calendar::write_timestamp;
use crate::value::{Unit, Zone};

impl<'a> Parser<'a> {
    /// An event's value names its document only through an image; the id alone is in the message's key.
    pub(super) fn collect_documents(&mut self, op: &str, record: Json<'_, 'a>) -> Outcome {
        let (field, mode) = match op {
            "d" if record.cell("filter").is_string() => ("filter", ""),
            "d" => ("before", "change_streams_update_full_with_pre_image"),
            _ => ("after", "change_streams_update_full"),
        };
        if !record.cell(field).is_string() {
            return Err(format!("the MongoDB event has no \"{field}\" document: set capture.mode to {mode}"));
        }
        let text = self.draft.keep(record.cell(field).text());
        let document = self.inner.parse(text).map_err(|malformed| format!("{field}: bad JSON: {}", malformed.cause))?;
        if !document.is_object() {
            return Err(format!("{field}: it is not a MongoDB document"));
        }
        for member in document.children() {
            let value = scalar(member, &mut self.draft).unwrap_or(member.value());
            self.new.push(Member { name: member.name(), value });
        }
        Ok(())
    }
}

/// The value of `{"$oid": ...}` and its like.
fn scalar<'a>(value: Json<'_, 'a>, draft: &mut Draft<'a>) -> Option<Cell<'a>> {
    let inner = value.children().next()?;
    let declared = |cell: Cell<'a>, draft: &mut Draft, declared| Cell { declared: draft.declare(declared), ..cell };
    Some(match inner.key() {
        "$oid" | "$uuid" | "$symbol" => inner.value(),
        "$numberInt" | "$numberLong" | "$numberDouble" => Cell::new(Kind::Number, inner.value().raw),
        "$numberDecimal" => declared(Cell::new(Kind::Number, inner.value().raw), draft, Declared::untyped(Wire::Exact)),
        "$binary" => {
            let bytes = if inner.is_object() { inner.cell("base64") } else { inner.value() };
            declared(bytes, draft, Declared::new(DataType::Binary, Wire::Base64))
        }
        "$date" if inner.value().is_string() => inner.value(),
        "$date" => {
            let millis = if inner.is_object() { inner.cell("$numberLong") } else { inner.value() };
            let mut text = String::new();
            write_timestamp(millis.raw.parse().ok()?, Unit::Millis, Some(Zone::default()), &mut text);
            Cell::new(Kind::Text, draft.keep(text.into()))
        }
        _ => return None,
    })
}
