//! Kafka Connect's schemas, with Debezium's logical types.

use arrow::datatypes::{DataType, Field, Fields};
use serde_json::Value;

use super::{Declarations, Outcome};
use crate::column::{Declared, Wire};
use crate::read::Draft;
use crate::types::{INTERVAL, TIME, TIMESTAMP, decimal, list_of, timestamptz};
use crate::value::Unit;

/// Declares the columns of a row, or of the row images in an envelope.
pub(super) fn columns(schema: &str, enveloped: bool, draft: &mut Draft) -> Outcome<Declarations> {
    let schema: Value = serde_json::from_str(schema).map_err(|cause| format!("the schema cannot be read: {cause}"))?;
    let image = fields(&schema).find(|(name, _)| enveloped && matches!(*name, "before" | "after"));
    let columns = fields(image.map_or(&schema, |(_, image)| image)).map(|(name, field)| {
        let declared = declaration(field, draft);
        (name.to_owned(), draft.declare(declared))
    });
    Ok(columns.collect())
}

fn fields(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["fields"].as_array().into_iter().flatten().filter_map(|field| Some((field["field"].as_str()?, field)))
}

fn declaration(schema: &Value, draft: &mut Draft) -> Declared {
    if let Some(declared) = logical(schema) {
        return declared;
    }
    let plain = match schema["type"].as_str().unwrap_or_default() {
        "boolean" => DataType::Boolean,
        "int8" => DataType::Int8,
        "int16" => DataType::Int16,
        "int32" => DataType::Int32,
        "int64" => DataType::Int64,
        "float" | "float32" => DataType::Float32,
        "double" | "float64" => DataType::Float64,
        "bytes" => return Declared::new(DataType::Binary, Wire::Base64),
        "array" => {
            let (item, declared) = part(&schema["items"], draft);
            return Declared::new(list_of(item), Wire::List(declared));
        }
        "struct" if fields(schema).next().is_some() => {
            let members = fields(schema).map(|(name, field)| {
                let (data_type, declared) = part(field, draft);
                (Field::new(name, data_type, true), (name.to_owned(), declared))
            });
            let (fields, members): (Vec<_>, _) = members.unzip();
            return Declared::new(DataType::Struct(Fields::from(fields)), Wire::Struct(members));
        }
        _ => DataType::Utf8,
    };
    Declared::new(plain, Wire::Plain)
}

/// Inside a list or a struct, a decimal of unlimited size is kept as text.
fn part(schema: &Value, draft: &mut Draft) -> (DataType, u32) {
    let declared = declaration(schema, draft);
    (declared.data_type.clone().unwrap_or(DataType::Utf8), draft.declare(declared))
}

fn logical(schema: &Value) -> Option<Declared> {
    let name = schema["name"].as_str()?;
    let name = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))?;
    let parameter = |name: &str| {
        let value = &schema["parameters"][name];
        value.as_i64().or_else(|| value.as_str()?.parse().ok())
    };
    let (data_type, wire) = match name {
        "Date" => (DataType::Date32, Wire::Days),
        "Time" => (TIME, Wire::Time(Unit::Millis)),
        "MicroTime" => (TIME, Wire::Time(Unit::Micros)),
        "NanoTime" => (TIME, Wire::Time(Unit::Nanos)),
        "Timestamp" => (TIMESTAMP, Wire::Timestamp(Unit::Millis)),
        "MicroTimestamp" => (TIMESTAMP, Wire::Timestamp(Unit::Micros)),
        "NanoTimestamp" => (TIMESTAMP, Wire::Timestamp(Unit::Nanos)),
        "ZonedTimestamp" => (timestamptz(), Wire::Plain),
        "IsoDate" => (DataType::Date32, Wire::Zulu),
        "IsoTime" => (TIME, Wire::Zulu),
        "IsoTimestamp" => (TIMESTAMP, Wire::Zulu),
        "MicroDuration" => (INTERVAL, Wire::Duration(Unit::Micros)),
        "NanoDuration" => (INTERVAL, Wire::Duration(Unit::Nanos)),
        "Interval" => (INTERVAL, Wire::Plain),
        "Bits" => (DataType::Utf8, Wire::Bits(parameter("length").unwrap_or(1).try_into().ok()?)),
        "VariableScaleDecimal" => return Some(Declared::untyped(Wire::VariableDecimal)),
        "Decimal" => {
            let scale = i32::try_from(parameter("scale").unwrap_or(0)).ok()?;
            let integer_digits = parameter("connect.decimal.precision")
                .and_then(|all| u32::try_from(all.checked_sub(scale.into())?).ok());
            let data_type = integer_digits.and_then(|digits| decimal(digits, scale.max(0) as u32));
            return Some(Declared { data_type, wire: Wire::Decimal(scale) });
        }
        _ => return None,
    };
    Some(Declared::new(data_type, wire))
}
