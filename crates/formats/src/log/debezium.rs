//! Debezium: `{"before", "after", "source", "op"}`, perhaps inside `{"schema", "payload"}`, or flattened to a row with
//! fields such as `__op`.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::debezium_source::Origin;
use super::position::{Rank, SNAPSHOT};
use super::{Outcome, Parser, collect, connect_schema, unknown_operation};
use crate::changes::Op;
use crate::column::{Cell, Kind};
use crate::json::Json;
use crate::read::{Member, Stamp};
use crate::value::parse_bool;

const DEFAULT_PLACEHOLDER: &str = "__debezium_unavailable_value";
/// The default placeholder as an item of a UUID array.
const UUID_PLACEHOLDER: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// The forms of the placeholder for a value that PostgreSQL left out of its log.
pub(crate) struct Placeholders {
    strings: [String; 4],
    /// Arrays and maps, as JSON without spaces.
    nested: Vec<String>,
}

impl Placeholders {
    pub(crate) fn new(custom: Option<&str>) -> Self {
        let text = custom.unwrap_or(DEFAULT_PLACEHOLDER);
        let strings =
            [text.to_owned(), BASE64_STANDARD.encode(text), hex::encode(text), format!("\\x{}", hex::encode(text))];
        let map = serde_json::json!({text: text});
        let nested = strings.iter().map(String::as_str).chain([UUID_PLACEHOLDER]).map(|item| serde_json::json!([item]));
        let nested = nested.chain([serde_json::json!(text.as_bytes()), map]).map(|json| json.to_string());
        Self { nested: nested.collect(), strings }
    }

    #[inline]
    fn matches(&self, cell: &Cell) -> bool {
        let without_spaces = || cell.raw.bytes().filter(|&byte| byte != b' ');
        match cell.kind {
            Kind::Text | Kind::Field => self.strings.iter().any(|form| form == cell.raw),
            Kind::Escaped => cell.raw.len() < 200 && self.strings.iter().any(|form| *form == cell.text()),
            Kind::Array | Kind::Object => self.nested.iter().any(|form| without_spaces().eq(form.bytes())),
            _ => false,
        }
    }

    pub(super) fn mark(&self, image: &mut [Member]) {
        image
            .iter_mut()
            .filter(|member| self.matches(&member.value))
            .for_each(|member| member.value.kind = Kind::Unchanged);
    }
}

/// Heartbeats, transaction markers and schema changes.
pub(super) fn is_notice(record: Json) -> bool {
    record.children().map(Json::key).eq(["ts_ms"])
        || record.has("status") && record.has("event_count")
        || record.get("source").is_object() && (record.has("ddl") || record.has("tableChanges"))
}

pub(super) fn is_wrapped(record: Json) -> bool {
    match record.children().count() {
        2 => record.has("schema") && record.has("payload"),
        1 => record.get("payload").has("op") && record.get("payload").has("source"),
        _ => false,
    }
}

/// Avro's JSON encoding, as its console consumer prints, writes a value that may be null as `{"its type": value}`.
fn without_union<'t, 'a>(value: Json<'t, 'a>) -> Json<'t, 'a> {
    let mut members = value.children();
    members.next().filter(|_| value.is_object() && members.next().is_none()).unwrap_or(value)
}

fn is_avro_image(image: Json) -> bool {
    let inner = without_union(image);
    inner.key().ends_with(".Value") && inner.is_object()
}

fn collect_avro<'a>(image: Json<'_, 'a>, members: &mut Vec<Member<'a>>) -> Outcome {
    for member in without_union(image).children() {
        let value = without_union(member);
        if member.is_object() && value.key() == "bytes" {
            return Err(
                "the record is in Avro's JSON encoding, whose bytes need their schema: load the Avro itself".into()
            );
        }
        members.push(Member { name: member.name(), value: value.value() });
    }
    Ok(())
}

impl<'a> Parser<'a> {
    pub(super) fn debezium(&mut self, record: Json<'_, 'a>) -> Outcome {
        if !is_wrapped(record) {
            return self.payload(record, Cell::ABSENT);
        }
        match record.get("payload") {
            payload if payload.is_object() => self.payload(payload, record.cell("schema")),
            payload if payload.value().has_value() => Err("the payload is not a JSON object".into()),
            _ => self.skip(),
        }
    }

    fn payload(&mut self, record: Json<'_, 'a>, schema: Cell<'a>) -> Outcome {
        let [mut before, mut after, mut source, mut op] = [Json::default(); 4];
        let mut flattened = false;
        for member in record.children() {
            match member.key() {
                "before" => before = member,
                "after" => after = member,
                "source" => source = member,
                "op" => op = member,
                "__op" | "__deleted" => flattened = true,
                _ => {}
            }
        }
        let (op, has_image) = (op.value(), before.is_object() || after.is_object());
        if op.kind == Kind::Absent && is_notice(record) {
            return self.skip();
        }
        let is_envelope = has_image || op.has_value() && (source.is_object() || record.has("after"));
        if flattened || !is_envelope {
            collect(record, &mut self.new);
            self.apply_schema(schema, false)?;
            return self.flattened();
        }
        let is_avro = is_avro_image(after) || is_avro_image(before);
        let mut origin = Origin::default();
        for member in source.children() {
            origin.set(member.key(), if is_avro { without_union(member) } else { member }.value());
        }
        if op.word() == "m" || !self.draft.wants(origin.table) {
            return self.skip();
        }
        match op.word() {
            "c" | "r" | "u" | "d" if !has_image && origin.is_mongodb() => self.collect_documents(op.word(), record)?,
            "c" | "r" | "u" if !after.is_object() => {
                return Err("the record has no row: \"after\" is not an object".into());
            }
            "d" if !has_image => {
                let advice = "give the source's table a primary key or a replica identity";
                return Err(format!("the delete has no \"before\" image, so its key is unknown; {advice}"));
            }
            _ if is_avro => {
                collect_avro(after, &mut self.new)?;
                collect_avro(before, &mut self.old)?;
            }
            _ => {
                collect(after, &mut self.new);
                collect(before, &mut self.old);
                self.apply_schema(schema, true)?;
            }
        }
        let family = self.job.orders_by_column.then(|| self.position_by_column(record, rank(op))).transpose()?;
        self.debezium_change(op, &origin, family)
    }

    fn apply_schema(&mut self, schema: Cell<'a>, enveloped: bool) -> Outcome {
        if schema.kind != Kind::Object {
            return Ok(());
        }
        self.declare(schema.raw, |draft| connect_schema::columns(schema.raw, enveloped, draft))
    }

    /// The row is in `self.new`, with the fields that `ExtractNewRecordState` added.
    pub(super) fn flattened(&mut self) -> Outcome {
        let prefix = self.job.options.field_prefix.as_deref().unwrap_or("__");
        let (mut origin, mut op, mut deleted) = (Origin::default(), Cell::ABSENT, false);
        let mut fields = std::mem::take(&mut self.new);
        // The fields that were added may hold the position that the user named.
        if self.job.orders_by_column {
            self.new.clone_from(&fields);
        }
        fields.retain(|member| {
            // This one keeps its name whatever the prefix.
            let name =
                if member.name.raw == "__deleted" { Some("deleted") } else { member.name.raw.strip_prefix(prefix) };
            let Some(name) = name else { return true };
            // Without a prefix, most of Debezium's names are as likely to be a column's.
            let is_added = !prefix.is_empty() || member.name.raw == "__deleted" || is_unmistakable(name);
            match name {
                _ if !is_added => return true,
                "op" => op = member.value,
                "deleted" => deleted = parse_bool(member.value.word()) == Some(true),
                // When the connector saw the change, not when the source committed it.
                "ts_ms" | "ts_us" | "ts_ns" => {}
                _ if name.starts_with("transaction_") => {}
                _ => {
                    let is_known = origin.set(name.strip_prefix("source_").unwrap_or(name), member.value);
                    let is_column = Origin::may_be_column(name) && self.draft.has_column(member.name.raw);
                    return is_column || !is_known && (prefix.is_empty() || !name.starts_with("source_"));
                }
            }
            false
        });
        if !self.draft.wants(origin.table) {
            return self.skip();
        }
        let op = match op.word() {
            _ if deleted => Cell::new(Kind::Text, "d"),
            "" => Cell::new(Kind::Text, "c"),
            _ => op,
        };
        let family =
            self.job.orders_by_column.then(|| self.position_by_column(Json::default(), rank(op))).transpose()?;
        self.new = fields;
        self.debezium_change(op, &origin, family)
    }

    /// `named_family` is set if the position has been taken from `position_column`.
    fn debezium_change(&mut self, op: Cell, origin: &Origin<'a>, named_family: Option<&'a str>) -> Outcome {
        let kind = match op.word() {
            "c" | "r" => Some(Op::Insert),
            "u" => Some(Op::Update),
            "d" => Some(Op::Delete),
            "t" => None,
            _ => return Err(unknown_operation("op", op)),
        };
        let time = origin.time()?;
        let family = named_family.unwrap_or_else(|| origin.family());
        if named_family.is_none() {
            self.grain = origin.write_position(family, op.raw == "r", time, &mut self.position)?;
            self.draft.has_early_snapshot |= op.raw == "r" && self.position.first().is_none_or(|it| *it == SNAPSHOT);
        }
        let stamp = Stamp { family, name: origin.name, position: &self.position, grain: self.grain, time };
        let Some(kind) = kind else {
            self.draft.truncate(stamp);
            return Ok(());
        };
        self.job.placeholders.mark(&mut self.new);
        self.job.placeholders.mark(&mut self.old);
        self.draft.change(kind, &self.new, &self.old, stamp)
    }
}

fn rank(op: Cell) -> Rank {
    match op.word() {
        "c" => Rank::Insert,
        "u" => Rank::Update,
        "d" => Rank::Delete,
        _ => Rank::Read,
    }
}

fn is_unmistakable(field: &str) -> bool {
    matches!(
        field,
        "op" | "lsn" | "txId" | "ts_ms" | "scn" | "commit_scn" | "commit_lsn" | "change_lsn" | "event_serial_no"
    ) || field.starts_with("source_")
}
