//! The column types that an Avro schema declares.

use arrow::datatypes::{DataType, Field, Fields, Schema};
use serde_json::Value as Json;

use super::json::{AvroSchema, debezium_name};
use crate::types::{INTERVAL, TIME, TIMESTAMP, decimal, list_of, timestamptz};

/// A record may hold itself. Such a one, and any that nests deeper than this, is kept as JSON text.
const MAX_DEPTH: usize = 16;
/// Named records that each hold the last twice would double at every level.
const MAX_FIELDS: usize = 100_000;

struct Walk<'a> {
    schema: &'a AvroSchema,
    /// The names of the records that are being described.
    within: Vec<&'a Json>,
    fields_seen: usize,
}

impl AvroSchema {
    /// `None` unless its values are records. A column of type `Null` takes its type from its values.
    pub(super) fn columns(&self) -> Option<Schema> {
        let mut walk = Walk { schema: self, within: Vec::new(), fields_seen: 0 };
        walk.fields(self.resolved(without_null(&self.json)?)).map(Schema::new)
    }
}

/// The one type of a union, besides `null`.
fn without_null(schema: &Json) -> Option<&Json> {
    let Some(branches) = schema.as_array() else { return Some(schema) };
    let mut others = branches.iter().filter(|branch| *branch != "null");
    others.next().filter(|_| others.next().is_none())
}

impl<'a> Walk<'a> {
    fn fields(&mut self, record: &'a Json) -> Option<Fields> {
        let members = record["fields"].as_array().filter(|members| !members.is_empty())?;
        self.fields_seen += members.len();
        if self.within.contains(&&record["name"]) || self.within.len() == MAX_DEPTH || self.fields_seen > MAX_FIELDS {
            return None;
        }
        self.within.push(&record["name"]);
        let field = |member: &'a Json| {
            Field::new(member["name"].as_str().unwrap_or_default(), self.data_type(&member["type"]), true)
        };
        let fields = members.iter().map(field).collect();
        self.within.pop();
        Some(fields)
    }

    fn data_type(&mut self, schema: &'a Json) -> DataType {
        let Some(schema) = without_null(schema).map(|schema| self.schema.resolved(schema)) else {
            return DataType::Null;
        };
        if let Some(logical) = logical(schema) {
            return logical;
        }
        match schema.as_str().or(schema["type"].as_str()) {
            None => self.data_type_inside(schema),
            Some("null") => DataType::Null,
            Some("boolean") => DataType::Boolean,
            Some("int") => DataType::Int32,
            Some("long") => DataType::Int64,
            Some("float") => DataType::Float32,
            Some("double") => DataType::Float64,
            Some("bytes" | "fixed") => DataType::Binary,
            Some("array") => list_of(self.data_type(&schema["items"])),
            Some("record") => self.fields(schema).map_or(DataType::Utf8, DataType::Struct),
            Some(_) => DataType::Utf8,
        }
    }

    /// `{"type": {...}}` is the type inside it.
    fn data_type_inside(&mut self, schema: &'a Json) -> DataType {
        schema.get("type").map_or(DataType::Utf8, |inner| self.data_type(inner))
    }
}

/// Avro's own logical types, Debezium's, and the `sqlType` that BigQuery gives its strings.
fn logical(schema: &Json) -> Option<DataType> {
    let name = debezium_name(schema).or(schema["logicalType"].as_str()).or(schema["sqlType"].as_str())?;
    Some(match name {
        "date" | "Date" | "DATE" => DataType::Date32,
        "time-millis" | "time-micros" | "Time" | "MicroTime" | "NanoTime" | "TIME" => TIME,
        "timestamp-millis" | "timestamp-micros" | "timestamp-nanos" | "ZonedTimestamp" => timestamptz(),
        "local-timestamp-millis" | "local-timestamp-micros" | "local-timestamp-nanos" => TIMESTAMP,
        "datetime" | "DATETIME" | "Timestamp" | "MicroTimestamp" | "NanoTimestamp" => TIMESTAMP,
        "duration" => INTERVAL,
        "uuid" => DataType::Utf8,
        "big-decimal" | "VariableScaleDecimal" => DataType::Null,
        "decimal" => {
            let number = |name: &str| u32::try_from(schema[name].as_u64().unwrap_or(0)).unwrap_or(u32::MAX);
            let integer_digits = number("precision").saturating_sub(number("scale"));
            decimal(integer_digits, number("scale")).unwrap_or(DataType::Null)
        }
        _ => return None,
    })
}
