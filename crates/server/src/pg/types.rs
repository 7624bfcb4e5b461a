//! The PostgreSQL type that stands for each Arrow type.

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use postgres_types::Type;

/// Days and microseconds from 1970 to 2000, where PostgreSQL counts from.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;
/// Marks a field of text as JSON.
pub const JSON_MARK: &str = "json";

/// Each type, its array, its name as `format_type` gives it, its name in evenkeel, and its size.
pub static TYPES: [(Type, Type, &str, &str, i16); 20] = [
    (Type::BOOL, Type::BOOL_ARRAY, "boolean", "BOOLEAN", 1),
    (Type::INT2, Type::INT2_ARRAY, "smallint", "SMALLINT", 2),
    (Type::INT4, Type::INT4_ARRAY, "integer", "INTEGER", 4),
    (Type::INT8, Type::INT8_ARRAY, "bigint", "BIGINT", 8),
    (Type::OID, Type::OID_ARRAY, "oid", "BIGINT", 4),
    (Type::NUMERIC, Type::NUMERIC_ARRAY, "numeric", "DECIMAL", -1),
    (Type::FLOAT4, Type::FLOAT4_ARRAY, "real", "REAL", 4),
    (Type::FLOAT8, Type::FLOAT8_ARRAY, "double precision", "DOUBLE", 8),
    (Type::TEXT, Type::TEXT_ARRAY, "text", "TEXT", -1),
    (Type::VARCHAR, Type::VARCHAR_ARRAY, "character varying", "TEXT", -1),
    (Type::NAME, Type::NAME_ARRAY, "name", "TEXT", 64),
    (Type::JSON, Type::JSON_ARRAY, "json", "TEXT", -1),
    (Type::JSONB, Type::JSONB_ARRAY, "jsonb", "TEXT", -1),
    (Type::UUID, Type::UUID_ARRAY, "uuid", "TEXT", 16),
    (Type::BYTEA, Type::BYTEA_ARRAY, "bytea", "BYTEA", -1),
    (Type::DATE, Type::DATE_ARRAY, "date", "DATE", 4),
    (Type::TIME, Type::TIME_ARRAY, "time without time zone", "TIME", 8),
    (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY, "timestamp without time zone", "TIMESTAMP", 8),
    (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY, "timestamp with time zone", "TIMESTAMPTZ", 8),
    (Type::INTERVAL, Type::INTERVAL_ARRAY, "interval", "INTERVAL", 16),
];

pub fn item_of(array: &Type) -> Option<&'static Type> {
    TYPES.iter().find(|(_, own, ..)| own == array).map(|(item, ..)| item)
}

pub fn sql_name(of: &Type) -> Option<&'static str> {
    TYPES.iter().find(|(own, ..)| own == of).map(|(_, _, _, name, _)| *name)
}

pub fn size(of: &Type) -> i16 {
    TYPES.iter().find(|(own, ..)| own == of).map_or(-1, |(.., size)| *size)
}

pub fn of_field(field: &Field) -> Type {
    if field.metadata().contains_key(JSON_MARK) { Type::JSON } else { of(field.data_type()).0 }
}

/// With the Arrow type that its values are written from. Structs, maps and lists of lists are JSON.
pub fn of(data_type: &DataType) -> (Type, DataType) {
    use DataType::*;
    match data_type {
        Boolean => (Type::BOOL, Boolean),
        Int8 | Int16 | UInt8 => (Type::INT2, Int16),
        Int32 | UInt16 => (Type::INT4, Int32),
        Int64 | UInt32 => (Type::INT8, Int64),
        UInt64 | Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => (Type::NUMERIC, data_type.clone()),
        Float16 | Float32 => (Type::FLOAT4, Float32),
        Float64 => (Type::FLOAT8, Float64),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => (Type::BYTEA, Binary),
        Date32 | Date64 => (Type::DATE, Date32),
        Time32(_) | Time64(_) => (Type::TIME, Time64(TimeUnit::Microsecond)),
        Timestamp(_, zone) => (
            if zone.is_some() { Type::TIMESTAMPTZ } else { Type::TIMESTAMP },
            Timestamp(TimeUnit::Microsecond, zone.clone()),
        ),
        Interval(_) | Duration(_) => (Type::INTERVAL, Interval(IntervalUnit::MonthDayNano)),
        Dictionary(_, values) => of(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) if !item.data_type().is_nested() => {
            let (item, held) = of(item.data_type());
            let array =
                TYPES.iter().find(|(own, ..)| *own == item).map_or(Type::TEXT_ARRAY, |(_, array, ..)| array.clone());
            (array, DataType::new_list(held, true))
        }
        other => (if other.is_nested() { Type::JSON } else { Type::TEXT }, other.clone()),
    }
}

/// The precision and scale of a decimal, packed as PostgreSQL packs them.
pub fn modifier(data_type: &DataType) -> i32 {
    match data_type {
        DataType::Decimal128(precision, scale @ 0..) | DataType::Decimal256(precision, scale @ 0..) => {
            (i32::from(*precision) << 16 | i32::from(*scale)) + 4
        }
        _ => -1,
    }
}
