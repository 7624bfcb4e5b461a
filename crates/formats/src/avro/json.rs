//! An Avro value as the JSON that loads read.

use std::collections::HashMap;
use std::fmt::Write;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::{Schema, Uuid};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::DateTime;
use serde_json::Value as Json;

use super::lenient::{self, NESTING};

/// A writer's schema. The parser drops Kafka Connect's attributes, which say what a number means, so the JSON is kept beside it.
pub struct AvroSchema {
    pub(super) parsed: Schema,
    pub(super) json: Json,
    named: HashMap<String, Json>,
    /// Debezium's bytes are read as base64, and those of plain rows as hexadecimal.
    pub(super) is_envelope: bool,
}

/// Records, enums and fixed types, by the last part of their names.
fn collect_names(schema: &Json, named: &mut HashMap<String, Json>) {
    if let (Some(name), Some("record" | "enum" | "fixed")) = (schema["name"].as_str(), schema["type"].as_str()) {
        named.insert(short(name).to_owned(), schema.clone());
    }
    let parts = NESTING.into_iter().filter_map(|part| schema.get(part));
    schema.as_array().into_iter().flatten().chain(parts).for_each(|part| collect_names(part, named));
}

/// What Debezium means by a value, such as `MicroTimestamp`.
pub(super) fn debezium_name(schema: &Json) -> Option<&str> {
    schema["connect.name"].as_str()?.strip_prefix("io.debezium.").map(short)
}

fn short(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// A big-endian, two's complement number, times ten to the minus `scale`.
fn decimal(bytes: &[u8], scale: i64) -> Option<String> {
    let mut wide = [if *bytes.first()? >= 0x80 { 0xFF } else { 0 }; 32];
    wide.get_mut(32_usize.checked_sub(bytes.len())?..)?.copy_from_slice(bytes);
    let (unscaled, scale) =
        (arrow::datatypes::i256::from_be_bytes(wide).to_string(), usize::try_from(scale).ok().filter(|&it| it <= 76)?);
    let digits = format!("{:0>1$}", unscaled.trim_start_matches('-'), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Some(format!(
        "{}{whole}{}{fraction}",
        if unscaled.starts_with('-') { "-" } else { "" },
        if scale > 0 { "." } else { "" }
    ))
}

impl AvroSchema {
    pub fn new(schema: &str) -> Result<Self, String> {
        let json: Json = serde_json::from_str(schema).map_err(|cause| cause.to_string())?;
        let parsed = lenient::parse(&json).map_err(|cause| cause.to_string())?;
        let has = |name: &str| {
            json["fields"].as_array().is_some_and(|fields| fields.iter().any(|field| field["name"] == name))
        };
        let (is_envelope, mut named) = (has("op") && has("source") || has("__op") || has("__deleted"), HashMap::new());
        collect_names(&json, &mut named);
        Ok(Self { parsed, json, named, is_envelope })
    }

    /// One whole value, as JSON.
    pub fn read(&self, mut datum: &[u8]) -> Result<Vec<u8>, String> {
        let value = GenericDatumReader::builder(&self.parsed).build().and_then(|it| it.read_value(&mut datum));
        let (value, mut json) = (value.map_err(|cause| cause.to_string())?, String::new());
        match self.write(&value, &self.json, &mut json) {
            Some(()) if datum.is_empty() => Ok(json.into_bytes()),
            Some(()) => Err("it is too long".into()),
            None => Err("a value is out of range".into()),
        }
    }

    /// The definition of a type that is given by its name.
    pub(super) fn resolved<'a>(&'a self, schema: &'a Json) -> &'a Json {
        schema.as_str().and_then(|name| self.named.get(short(name))).unwrap_or(schema)
    }

    pub(super) fn write(&self, value: &Value, schema: &Json, out: &mut String) -> Option<()> {
        const DATE: &str = "%F";
        const TIME: &str = "%T%.f";
        const LOCAL: &str = "%F %T%.f";
        const INSTANT: &str = "%FT%T%.fZ";
        const DAY_MICROS: i64 = 86_400_000_000;
        let schema = self.resolved(schema);
        let meaning = debezium_name(schema);
        let time = |micros: Option<i64>, form: &str| {
            Some(Json::from(DateTime::from_timestamp_micros(micros?)?.format(form).to_string()))
        };
        let scalar = match (value, meaning) {
            (Value::Union(branch, value), _) => return self.write(value, &schema[*branch as usize], out),
            (Value::Record(fields), Some("VariableScaleDecimal")) => {
                let [(_, Value::Int(scale)), (_, Value::Bytes(bytes))] = &fields[..] else { return None };
                return out.write_str(&decimal(bytes, (*scale).into())?).ok();
            }
            (Value::Record(fields), _) => {
                return self.members(
                    fields.iter().enumerate().map(|(at, (name, it))| (Some(name), it, &schema["fields"][at]["type"])),
                    "{}",
                    out,
                );
            }
            (Value::Map(entries), _) => {
                let sorted: std::collections::BTreeMap<_, _> = entries.iter().collect();
                return self.members(
                    sorted.into_iter().map(|(name, it)| (Some(name), it, &schema["values"])),
                    "{}",
                    out,
                );
            }
            (Value::Array(items), _) => {
                return self.members(items.iter().map(|it| (None, it, &schema["items"])), "[]", out);
            }
            (Value::Decimal(number), _) => {
                return out
                    .write_str(&decimal(&Vec::try_from(number).ok()?, schema["scale"].as_i64().unwrap_or(0))?)
                    .ok();
            }
            (Value::BigDecimal(number), _) => return write!(out, "{number}").ok(),
            (Value::Date(days), _) | (Value::Int(days), Some("Date")) => {
                time(i64::from(*days).checked_mul(DAY_MICROS), DATE).unwrap_or((*days).into())
            }
            (Value::TimeMillis(millis), _) | (Value::Int(millis), Some("Time")) => {
                time(Some(i64::from(*millis) * 1000), TIME)?
            }
            (Value::TimeMicros(DAY_MICROS), _) | (Value::Long(DAY_MICROS), Some("MicroTime")) => "24:00:00".into(),
            (Value::TimeMicros(micros), _) | (Value::Long(micros), Some("MicroTime"))
                if (0..DAY_MICROS).contains(micros) =>
            {
                time(Some(*micros), TIME)?
            }
            (Value::Long(nanos), Some("NanoTime")) if (0..DAY_MICROS).contains(&(nanos / 1000)) => {
                time(Some(nanos / 1000), TIME)?
            }
            (Value::TimestampMillis(millis), _) => time(millis.checked_mul(1000), INSTANT)?,
            (Value::TimestampMicros(micros), _) => time(Some(*micros), INSTANT)?,
            (Value::TimestampNanos(nanos), _) => time(Some(nanos.div_euclid(1000)), INSTANT)?,
            (Value::LocalTimestampMillis(millis), _) | (Value::Long(millis), Some("Timestamp")) => {
                time(millis.checked_mul(1000), LOCAL).unwrap_or((*millis).into())
            }
            (Value::LocalTimestampMicros(micros), _) | (Value::Long(micros), Some("MicroTimestamp")) => {
                time(Some(*micros), LOCAL).unwrap_or((*micros).into())
            }
            (Value::LocalTimestampNanos(nanos), _) | (Value::Long(nanos), Some("NanoTimestamp")) => {
                time(Some(nanos.div_euclid(1000)), LOCAL)?
            }
            (Value::String(text), _) if schema["logicalType"] == "uuid" => {
                Uuid::try_parse(text).map_or_else(|_| text.clone(), |uuid| uuid.to_string()).into()
            }
            (Value::Bytes(bytes) | Value::Fixed(_, bytes), _) if self.is_envelope => {
                BASE64_STANDARD.encode(bytes).into()
            }
            (Value::Bytes(bytes) | Value::Fixed(_, bytes), _) => format!("\\x{}", hex::encode(bytes)).into(),
            (Value::Float(number), _) => {
                return write!(out, "{}", format!("{number:?}").replace("inf", "Infinity")).ok();
            }
            (Value::Double(number), _) => {
                return write!(out, "{}", format!("{number:?}").replace("inf", "Infinity")).ok();
            }
            (Value::Duration(length), _) => {
                let (months, days, millis) =
                    (u32::from(length.months()), u32::from(length.days()), u32::from(length.millis()));
                format!("P{months}M{days}DT{}.{:03}S", millis / 1000, millis % 1000).into()
            }
            _ => Json::try_from(value.clone()).ok()?,
        };
        write!(out, "{scalar}").ok()
    }

    fn members<'a>(
        &self,
        members: impl Iterator<Item = (Option<&'a String>, &'a Value, &'a Json)>,
        brackets: &str,
        out: &mut String,
    ) -> Option<()> {
        out.push_str(&brackets[..1]);
        for (at, (name, value, schema)) in members.enumerate() {
            out.push_str(if at == 0 { "" } else { "," });
            name.map_or(Ok(()), |name| write!(out, "{}:", Json::from(name.as_str()))).ok()?;
            self.write(value, schema, out)?;
        }
        out.write_str(&brackets[1..]).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TYPES: [&str; 14] = [
        r#"["null", "r"]"#,
        r#"{"type": "array", "items": "float"}"#,
        r#"{"type": "map", "values": ["null", "string", "double"]}"#,
        r#"{"type": "enum", "name": "e", "symbols": ["a", "b"]}"#,
        r#"{"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 4}"#,
        r#"{"type": "fixed", "name": "f", "size": 12, "logicalType": "duration"}"#,
        r#"{"type": "int", "logicalType": "date"}"#,
        r#"{"type": "int", "logicalType": "time-millis"}"#,
        r#"{"type": "long", "logicalType": "time-micros"}"#,
        r#"{"type": "long", "logicalType": "timestamp-millis"}"#,
        r#"{"type": "long", "connect.name": "io.debezium.time.NanoTimestamp"}"#,
        r#"{"type": "string", "logicalType": "uuid"}"#,
        r#"{"type": "bytes", "logicalType": "big-decimal"}"#,
        r#"{"type": "record", "name": "d", "connect.name": "io.debezium.data.VariableScaleDecimal",
            "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]}"#,
    ];

    fn record_of(field: &str) -> AvroSchema {
        let schema = format!(r#"{{"type": "record", "name": "r", "fields": [{{"name": "v", "type": {field}}}]}}"#);
        AvroSchema::new(&schema).unwrap()
    }

    #[test]
    fn random_bytes_are_refused_or_give_a_short_record() {
        let (schemas, mut rng, mut read) = (TYPES.map(record_of), fastrand::Rng::with_seed(1), 0);
        for _ in 0..30_000 {
            let bytes: Vec<u8> =
                (0..rng.usize(..14)).map(|_| [0, 255, rng.u8(..) & 14, rng.u8(..)][rng.usize(..4)]).collect();
            if let Ok(json) = rng.choice(&schemas).unwrap().read(&bytes) {
                assert!(json.starts_with(b"{\"v\":") && json.len() < 1000, "{bytes:?}");
                read += 1;
            }
        }
        assert!(read > 500, "{read}");
    }

    #[test]
    fn a_record_that_holds_itself_has_a_bounded_depth() {
        let list = record_of(TYPES[0]);
        assert_eq!(list.read(&[2, 0]).unwrap(), br#"{"v":{"v":null}}"#);
        assert!(list.read(&[2; 1 << 20]).unwrap_err().contains("recursion"));
    }
}
