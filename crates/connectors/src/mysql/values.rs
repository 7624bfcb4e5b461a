//! A value's text, which must be the same whether it came from a `SELECT` or from the binlog.

use std::fmt::Write;

use encoding_rs::Encoding;
use mysql_async::Value;
use mysql_async::binlog::jsonb::{JsonContainer, JsonDom, JsonNumber, JsonScalar};
use mysql_async::binlog::value::BinlogValue;
use mysql_async::prelude::FromValue;

use crate::mirror::Column;

pub enum Kind {
    Plain,
    /// Its bits, and whether it is signed. The driver gives a `MEDIUMINT` of the binlog without its sign.
    Integer(u32, bool),
    Text(&'static Encoding),
    /// With the length that the binlog cuts its last zeros from.
    Binary(usize),
    Bits,
    Year,
    Date,
    /// The binlog has seconds since 1970.
    Timestamp,
    Enum(Vec<String>),
    Set(Vec<String>),
    Json,
}

pub fn encoding(character_set: &str) -> Option<&'static Encoding> {
    let label = match character_set {
        "utf8" | "utf8mb3" | "utf8mb4" | "ascii" => "utf-8",
        "ucs2" | "utf16" => "utf-16be",
        "utf16le" => "utf-16le",
        "cp932" => "shift_jis",
        "euckr" => "euc-kr",
        "koi8r" => "koi8-r",
        "latin1" | "latin2" | "cp1250" | "cp1251" | "cp1256" | "cp1257" | "gbk" | "gb2312" | "gb18030" | "big5" => {
            character_set
        }
        _ => return None,
    };
    Encoding::for_label(label.as_bytes())
}

/// The labels of `enum('a','b''s')`.
fn labels(list: &str) -> Vec<String> {
    let inner = list.strip_prefix('\'').and_then(|list| list.strip_suffix("')")).unwrap_or_default();
    let (mut labels, mut label, mut chars) = (Vec::new(), String::new(), inner.chars());
    while let Some(c) = chars.next() {
        match (c, matches!(c, '\'' | '\\').then(|| chars.next()).flatten()) {
            ('\'', Some(',')) => labels.extend(chars.next().map(|_| std::mem::take(&mut label))),
            ('\\', Some('n')) => label.push('\n'),
            ('\\', Some('r')) => label.push('\r'),
            ('\\', Some('0')) => label.push('\0'),
            (_, escaped) => label.push(escaped.unwrap_or(c)),
        }
    }
    labels.push(label);
    labels
}

impl Kind {
    pub fn of(column: &Column) -> Self {
        let (name, arguments) = column.declared.split_once('(').unwrap_or((&column.declared, ""));
        let integer = |bits| Self::Integer(bits, !column.declared.contains("unsigned"));
        match name.split(' ').next().unwrap_or(name) {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "enum" => Self::Enum(labels(arguments)),
            "set" => Self::Set(labels(arguments)),
            "bit" => Self::Bits,
            "year" => Self::Year,
            "date" => Self::Date,
            "timestamp" => Self::Timestamp,
            "json" => Self::Json,
            "binary" => Self::Binary(arguments.trim_end_matches(')').parse().unwrap_or(0)),
            _ if super::source::data_type(&column.declared) == Some(arrow::datatypes::DataType::Binary) => {
                Self::Binary(0)
            }
            _ => encoding(&column.wire).map_or(Self::Plain, Self::Text),
        }
    }

    /// Appends the value's text, and returns whether it has one. `None` for a value that the log gives only in part.
    pub fn write_logged(&self, value: &BinlogValue, out: &mut String) -> Option<bool> {
        let value = match value {
            BinlogValue::Value(value) => value,
            BinlogValue::Jsonb(json) => {
                out.push_str(&plain_json(json.clone().parse().ok()?).to_string());
                return Some(true);
            }
            BinlogValue::JsonDiff(_) => return None,
        };
        match (self, value) {
            (Self::Text(encoding), Value::Bytes(bytes)) => out.push_str(&encoding.decode_without_bom_handling(bytes).0),
            (&Self::Integer(bits, is_signed), Value::Int(_) | Value::UInt(_)) => {
                let raw = if let Value::Int(number) = value {
                    number.cast_unsigned()
                } else {
                    u64::from_value_opt(value.clone()).ok()?
                } << (64 - bits);
                let number = if is_signed {
                    Value::Int(raw.cast_signed() >> (64 - bits))
                } else {
                    Value::UInt(raw >> (64 - bits))
                };
                return self.write_selected(&number, out);
            }
            // The driver garbles a negative `TIME(1)` or `TIME(2)` that has a fraction.
            (_, Value::Time(.., 1_000_000..)) => return None,
            (Self::Year, Value::Bytes(year)) if year == b"1900" => out.push('0'),
            (Self::Enum(labels), Value::Int(number)) => {
                out.push_str(if *number == 0 { "" } else { labels.get(*number as usize - 1)? });
            }
            (Self::Set(labels), Value::Bytes(bits)) => {
                let is_set =
                    |(at, _): &(usize, &String)| bits.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1);
                out.push_str(
                    &labels.iter().enumerate().filter(is_set).map(|(_, it)| it.as_str()).collect::<Vec<_>>().join(","),
                );
            }
            (Self::Timestamp, Value::Bytes(count)) => {
                let count = str::from_utf8(count).ok()?;
                let (seconds, micros) = count.split_once('.').unwrap_or((count, "0"));
                let time = chrono::DateTime::from_timestamp(seconds.parse().ok()?, micros.parse::<u32>().ok()? * 1000)?;
                write!(out, "{}", time.format("%F %T%.6f")).ok()?;
                return Some(seconds != "0");
            }
            _ => return self.write_selected(value, out),
        }
        Some(true)
    }

    /// A date with a zero month or day is NULL.
    pub fn write_selected(&self, value: &Value, out: &mut String) -> Option<bool> {
        let written = match (self, value) {
            (_, Value::NULL | Value::Date(_, 0, ..) | Value::Date(_, _, 0, ..)) => return Some(false),
            (_, Value::Int(number)) => write!(out, "{number}"),
            (_, Value::UInt(number)) => write!(out, "{number}"),
            (_, Value::Float(number)) => write!(out, "{number:?}"),
            (_, Value::Double(number)) => write!(out, "{number:?}"),
            (Self::Date, Value::Date(year, month, day, ..)) => write!(out, "{year:04}-{month:02}-{day:02}"),
            (_, Value::Date(year, month, day, hour, minute, second, micros)) => {
                write!(out, "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}")
            }
            (_, Value::Time(is_negative, days, hours, minute, second, micros)) => {
                let (sign, hours) = (if *is_negative { "-" } else { "" }, days * 24 + u32::from(*hours));
                write!(out, "{sign}{hours:02}:{minute:02}:{second:02}.{micros:06}")
            }
            (Self::Binary(length), Value::Bytes(bytes)) => write!(out, "\\x{:0<1$}", hex::encode(bytes), length * 2),
            (Self::Bits, Value::Bytes(bytes)) => {
                write!(out, "{}", bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
            }
            (Self::Json, Value::Bytes(text)) => {
                write!(out, "{}", serde_json::from_slice::<serde_json::Value>(text).ok()?)
            }
            (_, Value::Bytes(text)) => out.write_str(&String::from_utf8_lossy(text)),
        };
        written.ok().map(|()| true)
    }
}

/// As a `SELECT` spells it, where a decimal is a number.
fn plain_json(json: JsonDom) -> serde_json::Value {
    match json {
        JsonDom::Container(JsonContainer::Array(items)) => items.into_iter().map(plain_json).collect(),
        JsonDom::Container(JsonContainer::Object(members)) => {
            members.into_iter().map(|(name, it)| (name, plain_json(it))).collect()
        }
        JsonDom::Scalar(JsonScalar::Number(JsonNumber::Decimal(number))) => {
            number.to_string().parse().unwrap_or_default()
        }
        JsonDom::Scalar(scalar) => scalar.into(),
    }
}
