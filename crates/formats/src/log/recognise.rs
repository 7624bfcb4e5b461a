//! Tells a change format from its first records. A field that is a column of the table is data, not a sign.

use std::collections::HashSet;

use super::{debezium, delta_feed, maxwell};
use crate::changes::Target;
use crate::json::{Json, Tape};
use crate::options::{Format, ReadOptions};
use crate::read::fold;

const SAMPLE_RECORDS: usize = 100;

/// For CSV and Parquet, and the top level of JSON.
pub(crate) fn recognise_columns(names: &[&str], options: &ReadOptions, target: &Target) -> Option<Format> {
    let is_data = |name: &str| target.schema.fields().iter().any(|field| fold(field.name()) == name);
    let has = |wanted: &str| names.iter().any(|name| name.trim().eq_ignore_ascii_case(wanted)) && !is_data(wanted);
    let names_columns =
        options.op_column.is_some() || !options.position_columns.is_empty() || options.time_column.is_some();
    let names_feed = options.op_column.as_deref().is_none_or(|name| name == delta_feed::CHANGE_TYPE)
        && options.position_columns.iter().all(|name| name == delta_feed::VERSION || name == delta_feed::TIMESTAMP);
    let is_flattened = has("__op") || has("__deleted") || options.field_prefix.is_some();
    if is_flattened || field_prefix(names, options, target).is_some() {
        Some(Format::Debezium)
    } else if has(delta_feed::CHANGE_TYPE) && names_feed && (has(delta_feed::VERSION) || names_columns) {
        Some(Format::Delta)
    } else if has("op") && has("lsn") {
        Some(Format::Changes)
    } else if has("op") && names.first() == Some(&"Op") && !has("commit_ts") {
        Some(Format::Dms)
    } else if has("op") && has("source") && (has("after") || has("before")) {
        Some(Format::Debezium)
    } else if names_columns || has("op") && has("commit_ts") {
        Some(Format::Changes)
    } else {
        (has("op") && has("after")).then_some(if has("before") { Format::Debezium } else { Format::Changes })
    }
}

/// What a flattened record of Debezium's has before `op` in place of `__`, if the fields beside that show it to be one.
pub(crate) fn field_prefix(names: &[&str], options: &ReadOptions, target: &Target) -> Option<String> {
    const SIGNS: [&str; 6] = ["source_ts_ms", "source_lsn", "source_table", "source_file", "source_pos", "source_scn"];
    if options.field_prefix.is_some() || options.op_column.is_some() || names.contains(&"__op") {
        return None;
    }
    let is_data = |name: &str| target.schema.fields().iter().any(|field| fold(field.name()) == fold(name));
    let present: HashSet<&str> = names.iter().copied().collect();
    let has = |name: &str| present.contains(name) && !is_data(name);
    let is_prefix = |prefix: &&str| {
        let is_told = options.format == Some(Format::Debezium) || has("__deleted");
        let has_sign = |signs: &[&str]| signs.iter().any(|sign| has(&format!("{prefix}{sign}")));
        let has_images = present.contains("after") || present.contains("before");
        // Without a prefix, `op` with `lsn` is the format `changes`.
        match prefix.is_empty() {
            true => !has_images && (has_sign(&SIGNS) || is_told && has_sign(&["lsn"])),
            false if prefix.ends_with(char::is_alphanumeric) => false,
            false => has_sign(&SIGNS) || has_sign(&["lsn", "deleted"]) || is_told && has_sign(&["ts_ms", "table"]),
        }
    };
    let operations = names.iter().filter(|name| name.ends_with("op") && has(name));
    operations.filter_map(|name| name.strip_suffix("op")).find(is_prefix).map(str::to_owned)
}

/// The same, from the first records of JSON.
pub(crate) fn json_field_prefix<'a>(
    records: impl Iterator<Item = &'a str>,
    options: &ReadOptions,
    target: &Target,
) -> Option<String> {
    let mut tape = Tape::skipping_schemas();
    records.take(SAMPLE_RECORDS).find_map(|text| {
        let record = tape.parse(text).ok()?;
        let row = if debezium::is_wrapped(record) { record.get("payload") } else { record };
        let names: Vec<&str> = row.children().map(Json::key).collect();
        field_prefix(&names, options, target).filter(|_| !row.get("source").is_object())
    })
}

pub(crate) fn recognise_json<'a>(
    records: impl Iterator<Item = &'a str>,
    options: &ReadOptions,
    target: &Target,
) -> Format {
    let (mut tape, mut objects, mut notices) = (Tape::default(), 0, 0);
    for text in records {
        let Some(record) = tape.parse(text).ok().filter(|record| record.is_object()) else { continue };
        let names: Vec<&str> = record.children().map(Json::key).collect();
        let is_row = !names.is_empty() && names.iter().all(|name| target.schema.index_of(name).is_ok());
        if let Some(format) =
            envelope(record).or_else(|| recognise_columns(&names, options, target)).filter(|_| !is_row)
        {
            return format;
        }
        *(if debezium::is_notice(record) && !is_row { &mut notices } else { &mut objects }) += 1;
        if objects == SAMPLE_RECORDS {
            break;
        }
    }
    if objects == 0 && notices > 0 { Format::Debezium } else { Format::Json }
}

fn envelope(record: Json) -> Option<Format> {
    let (kind, action) = (record.cell("type").word(), record.cell("action").word());
    let only = |known: &[&str]| record.children().all(|member| known.contains(&member.key()));
    let is_wal2json_marker =
        matches!(action, "B" | "C") && only(&["action", "xid", "timestamp", "lsn", "nextlsn", "origin"]);
    let is_wal2json_change = record.has("table") && (record.has("columns") || record.has("identity") || action == "T");
    let transaction = record.get("change");
    let is_wal2json_transaction = transaction.is_array() && only(&["change", "xid", "nextlsn", "timestamp", "origin"]);
    if debezium::is_wrapped(record) && (record.get("schema").has("fields") || !record.cell("schema").has_value())
        || record.has("op") && record.get("source").has("connector")
    {
        Some(Format::Debezium)
    } else if record.get("metadata").has("record-type") {
        Some(Format::Dms)
    } else if record.has("isDdl") && record.has("type")
        || record.get("data").is_array() && record.has("table") && matches!(kind, "INSERT" | "UPDATE" | "DELETE")
    {
        Some(Format::Canal)
    } else if record.has("database")
        && (record.has("table") && record.get("data").is_object() && !kind.is_empty() || maxwell::is_notice(kind))
    {
        Some(Format::Maxwell)
    } else {
        (is_wal2json_marker || action.len() == 1 && is_wal2json_change || is_wal2json_transaction)
            .then_some(Format::Wal2json)
    }
}
