//! The Arrow types that columns have, and which of them hold all the values of another.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};

use crate::error::{Error, Result};

pub(crate) const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

pub(crate) fn timestamptz() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
}

pub(crate) fn list_of(item: DataType) -> DataType {
    DataType::List(Arc::new(Field::new_list_field(item, true)))
}

/// The decimal type with these digits before and after the point, if there is one.
pub(crate) fn decimal(integer_digits: u32, scale: u32) -> Option<DataType> {
    match integer_digits.saturating_add(scale).max(1) {
        precision @ ..=38 => Some(DataType::Decimal128(precision as u8, scale as i8)),
        precision @ ..=76 => Some(DataType::Decimal256(precision as u8, scale as i8)),
        _ => None,
    }
}

pub(crate) fn is_decimal(of: &DataType) -> bool {
    matches!(of, DataType::Decimal128(..) | DataType::Decimal256(..))
}

pub(crate) fn integer_range(of: &DataType) -> Option<(i128, i128)> {
    let bits = 8 * of.primitive_width().filter(|_| of.is_integer())?;
    Some(if of.is_signed_integer() { (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) })
}

/// The digits before and after the point that an integer or decimal type may need.
pub(crate) fn digits(of: &DataType) -> Option<(u32, u32)> {
    match *of {
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => {
            Some(((i32::from(precision) - i32::from(scale)).max(0) as u32, scale.max(0) as u32))
        }
        _ => integer_range(of).map(|(_, max)| (max.ilog10() + 1, 0)),
    }
}

/// Whether `to` is another type that holds every value of `from`, and Arrow's cast gets them there.
pub fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => false,
        (Float32 | Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32, Float64) => true,
        (Int8 | Int16 | UInt8 | UInt16, Float32) => true,
        (Decimal256(..), Decimal128(..)) => false,
        (_, Decimal128(..) | Decimal256(..)) => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
        (List(from), List(to)) => widens(from.data_type(), to.data_type()),
        _ => integer_range(from).zip(integer_range(to)).is_some_and(|(from, to)| to.0 <= from.0 && from.1 <= to.1),
    }
}

/// The narrowest type that holds the values of both.
pub(crate) fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    if a == b || widens(b, a) {
        return Some(a.clone());
    }
    if widens(a, b) {
        return Some(b.clone());
    }
    if let (DataType::List(a), DataType::List(b)) = (a, b) {
        return common(a.data_type(), b.data_type()).map(list_of);
    }
    let holds_both = |wide: &DataType| widens(a, wide) && widens(b, wide);
    let exact = digits(a).zip(digits(b)).and_then(|(a, b)| decimal(a.0.max(b.0), a.1.max(b.1)));
    [DataType::Int16, DataType::Int32, DataType::Int64].into_iter().chain(exact).find(holds_both)
}

/// The column type that holds values of this Arrow type.
pub fn column_type(of: &DataType) -> Result<DataType> {
    use DataType::*;
    let unsupported = || Error::Data(format!("no column type holds values of type {of}; cast them to text"));
    Ok(match of {
        Boolean | Float32 | Float64 => of.clone(),
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => of.clone(),
        Decimal128(_, 0..) | Decimal256(_, 0..) => of.clone(),
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => {
            digits(of).and_then(|(integer, scale)| decimal(integer, scale)).ok_or_else(unsupported)?
        }
        Float16 => Float32,
        Null | Utf8 | LargeUtf8 | Utf8View | Map(..) => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date32 | Date64 => Date32,
        Time32(_) | Time64(_) => TIME,
        Timestamp(_, None) => TIMESTAMP,
        Timestamp(_, Some(_)) => timestamptz(),
        Interval(_) | Duration(_) => INTERVAL,
        Dictionary(_, values) => column_type(values)?,
        RunEndEncoded(_, values) => column_type(values.data_type())?,
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            list_of(column_type(item.data_type())?)
        }
        Struct(fields) if !fields.is_empty() => {
            let fields = fields.iter().map(|field| Ok(Field::new(field.name(), column_type(field.data_type())?, true)));
            Struct(fields.collect::<Result<Fields>>()?)
        }
        Struct(_) | Union(..) => return Err(unsupported()),
    })
}

/// The type as SQL spells it.
pub fn type_name(of: &DataType) -> String {
    use DataType::*;
    let name = match of {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "TINYINT UNSIGNED",
        UInt16 => "SMALLINT UNSIGNED",
        UInt32 => "INTEGER UNSIGNED",
        UInt64 => "BIGINT UNSIGNED",
        Float16 | Float32 => "REAL",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "TEXT",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BYTEA",
        Date32 | Date64 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(_, None) => "TIMESTAMP",
        Timestamp(_, Some(_)) => "TIMESTAMPTZ",
        Interval(_) | Duration(_) => "INTERVAL",
        Map(..) => "MAP",
        Union(..) => "UNION",
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => return format!("DECIMAL({p},{s})"),
        Dictionary(_, values) => return type_name(values),
        RunEndEncoded(_, values) => return type_name(values.data_type()),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            return format!("{}[]", type_name(item.data_type()));
        }
        Struct(fields) => {
            let fields: Vec<_> = fields.iter().map(|f| format!("{} {}", f.name(), type_name(f.data_type()))).collect();
            return format!("STRUCT<{}>", fields.join(", "));
        }
    };
    name.to_owned()
}
