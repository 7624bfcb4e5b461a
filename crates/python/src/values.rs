//! Arrow's values as Python's.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, timezone::Tz};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Float64Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType, UInt64Type,
};
use arrow::temporal_conversions::{date32_to_datetime, time64us_to_time, timestamp_us_to_datetime};
use chrono::{Datelike, NaiveDateTime, Offset, TimeDelta, TimeZone};
use evenkeel::Error;
use evenkeel_error::Code;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyTuple, PyType};

use crate::errors::exception;

type Objects<'py> = Vec<Bound<'py, PyAny>>;

const DAY_MICROS: i64 = 86_400_000_000;
/// Python's `date.min` and `date.max`, in days since 1970.
const FIRST_DAY: i32 = -719_162;
const LAST_DAY: i32 = 2_932_896;

/// Python has no infinite dates, so its first and last stand for them.
pub fn finite_day(day: i32) -> i32 {
    match day {
        i32::MIN => FIRST_DAY,
        i32::MAX => LAST_DAY,
        _ => day,
    }
}

pub fn finite_micros(micros: i64) -> i64 {
    match micros {
        i64::MIN => i64::from(FIRST_DAY) * DAY_MICROS,
        i64::MAX => i64::from(LAST_DAY + 1) * DAY_MICROS - 1,
        _ => micros,
    }
}

/// A month counts as 30 days, as it does when intervals are compared.
pub fn interval_micros(interval: IntervalMonthDayNano) -> Result<i64, Error> {
    let days = i128::from(interval.months) * 30 + i128::from(interval.days);
    let micros = days * i128::from(DAY_MICROS) + i128::from(interval.nanoseconds / 1000);
    micros.try_into().map_err(|_| beyond_python("an interval"))
}

fn beyond_python(what: &str) -> Error {
    Code::DateTimeOutOfRange.error(format!("{what} is beyond what Python can hold: cast it to TEXT"))
}

pub fn tuples<'py>(py: Python<'py>, batch: &RecordBatch) -> PyResult<Vec<Bound<'py, PyTuple>>> {
    let columns = batch.columns().iter().map(|column| objects(py, column)).collect::<PyResult<Vec<_>>>()?;
    (0..batch.num_rows()).map(|row| PyTuple::new(py, columns.iter().map(|column| &column[row]))).collect()
}

/// Converts the values that are not NULL.
fn each<'py, T, U: IntoPyObject<'py>>(
    py: Python<'py>,
    values: impl IntoIterator<Item = Option<T>>,
    convert: impl Fn(T) -> PyResult<U>,
) -> PyResult<Objects<'py>> {
    values.into_iter().map(|value| value.map(&convert).transpose()?.into_bound_py_any(py)).collect()
}

fn objects<'py>(py: Python<'py>, column: &ArrayRef) -> PyResult<Objects<'py>> {
    static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let cast_to = |data_type: &DataType| cast(column, data_type).map_err(|error| exception(py, error));
    match column.data_type() {
        DataType::Null => Ok(vec![py.None().into_bound(py); column.len()]),
        DataType::Boolean => each(py, column.as_boolean(), Ok),
        DataType::UInt64 => each(py, column.as_primitive::<UInt64Type>(), Ok),
        of if of.is_integer() => each(py, cast_to(&DataType::Int64)?.as_primitive::<Int64Type>(), Ok),
        of if of.is_floating() => each(py, cast_to(&DataType::Float64)?.as_primitive::<Float64Type>(), Ok),
        of if of.is_numeric() => {
            let decimal = DECIMAL.import(py, "decimal", "Decimal")?;
            each(py, cast_to(&DataType::Utf8)?.as_string::<i32>(), |digits| decimal.call1((digits,)))
        }
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            each(py, cast_to(&DataType::Utf8View)?.as_string_view(), Ok)
        }
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            each(py, cast_to(&DataType::LargeBinary)?.as_binary::<i64>(), Ok)
        }
        DataType::Date32 | DataType::Date64 => {
            each(py, cast_to(&DataType::Date32)?.as_primitive::<Date32Type>(), |day| {
                Ok(within_years(py, date32_to_datetime(finite_day(day)))?.date())
            })
        }
        DataType::Time32(_) | DataType::Time64(_) => {
            let times = cast_to(&DataType::Time64(TimeUnit::Microsecond))?;
            each(py, times.as_primitive::<Time64MicrosecondType>(), |micros| {
                time64us_to_time(micros).ok_or_else(|| exception(py, beyond_python("the time 24:00")))
            })
        }
        DataType::Timestamp(_, zone) => {
            timestamps(py, &cast_to(&DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?, zone.as_deref())
        }
        DataType::Interval(_) | DataType::Duration(_) => {
            let intervals = cast_to(&DataType::Interval(IntervalUnit::MonthDayNano))?;
            each(py, intervals.as_primitive::<IntervalMonthDayNanoType>(), |interval| {
                interval_micros(interval).map(TimeDelta::microseconds).map_err(|error| exception(py, error))
            })
        }
        DataType::List(_) => each(py, column.as_list::<i32>().iter(), |items| PyList::new(py, objects(py, &items)?)),
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            objects(py, &cast_to(&DataType::List(item.clone()))?)
        }
        DataType::Dictionary(_, values) => objects(py, &cast_to(values)?),
        DataType::Struct(fields) => {
            let members = column.as_struct().columns().iter().map(|member| objects(py, member));
            let members = members.collect::<PyResult<Vec<_>>>()?;
            each(py, present_rows(column), |row| {
                dictionary(py, fields.iter().zip(&members).map(|(field, member)| (field.name(), &member[row])))
            })
        }
        DataType::Map(..) => each(py, column.as_map().iter(), |entries| {
            dictionary(py, objects(py, entries.column(0))?.into_iter().zip(&objects(py, entries.column(1))?))
        }),
        other => Err(exception(py, Code::NotSupported.error(format!("{other} has no Python type: cast it to TEXT")))),
    }
}

fn present_rows(column: &ArrayRef) -> impl Iterator<Item = Option<usize>> {
    (0..column.len()).map(|row| column.is_valid(row).then_some(row))
}

fn dictionary<'a, 'py: 'a>(
    py: Python<'py>,
    entries: impl Iterator<Item = (impl IntoPyObject<'py>, &'a Bound<'py, PyAny>)>,
) -> PyResult<Bound<'py, PyDict>> {
    let dictionary = PyDict::new(py);
    for (key, value) in entries {
        dictionary.set_item(key, value)?;
    }
    Ok(dictionary)
}

fn within_years(py: Python, time: Option<NaiveDateTime>) -> PyResult<NaiveDateTime> {
    time.filter(|time| (1..=9999).contains(&time.year())).ok_or_else(|| exception(py, beyond_python("a date")))
}

/// An instant gets the offset that the connection's zone has at that moment.
fn timestamps<'py>(py: Python<'py>, column: &ArrayRef, zone: Option<&str>) -> PyResult<Objects<'py>> {
    let times = column.as_primitive::<TimestampMicrosecondType>();
    let naive = |micros| within_years(py, timestamp_us_to_datetime(finite_micros(micros)));
    let Some(zone) = zone else { return each(py, times, naive) };
    let zone: Tz = zone.parse().map_err(|error: arrow::error::ArrowError| exception(py, error))?;
    each(py, times, |micros| {
        let utc = naive(micros)?.and_utc().fixed_offset();
        let local = utc.with_timezone(&zone.offset_from_utc_datetime(&utc.naive_utc()).fix());
        // At the ends of the calendar, only UTC can be sure to stay within it.
        Ok(if finite_micros(micros) == micros && (1..=9999).contains(&local.year()) { local } else { utc })
    })
}
