//! Changes the few columns that pandas or polars cannot take as they are. All others are handed on without a copy.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, RecordBatchOptions, StructArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Date32Type, DurationMicrosecondType, Field, IntervalMonthDayNanoType,
    IntervalUnit, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType,
};
use evenkeel::Result;
use evenkeel_error::Code;

use crate::values::{finite_day, finite_micros, interval_micros};

#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    Arrow,
    Pandas,
    Polars,
}

impl Library {
    pub fn named(name: &str) -> Self {
        match name {
            "pandas" => Self::Pandas,
            "polars" => Self::Polars,
            _ => Self::Arrow,
        }
    }
}

pub fn adapt(schema: SchemaRef, batches: Vec<RecordBatch>, library: Library) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    if library == Library::Arrow {
        return Ok((schema, batches));
    }
    let names = distinct_names(&schema);
    let adapt_batch = |batch: &RecordBatch| -> Result<RecordBatch> {
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for (name, column) in names.iter().zip(batch.columns()) {
            let column = adapt_column(column, library).map_err(|error| error.context(format!("column {name}")))?;
            fields.push(Field::new(name, column.data_type().clone(), true));
            columns.push(column);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
    };
    let adapted = adapt_batch(&RecordBatch::new_empty(schema.clone()))?.schema();
    Ok((adapted, batches.iter().map(adapt_batch).collect::<Result<_>>()?))
}

/// A second `id` becomes `id_1`.
fn distinct_names(schema: &Schema) -> Vec<String> {
    let mut taken: HashSet<String> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let mut seen = HashSet::new();
    let mut distinct = |name: &String| match seen.insert(name.clone()) {
        true => name.clone(),
        false => (1..).map(|number| format!("{name}_{number}")).find(|it| taken.insert(it.clone())).unwrap_or_default(),
    };
    schema.fields().iter().map(|field| distinct(field.name())).collect()
}

fn adapt_column(column: &ArrayRef, library: Library) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            let intervals = column.as_primitive::<IntervalMonthDayNanoType>();
            Arc::new(intervals.try_unary::<_, DurationMicrosecondType, _>(interval_micros)?)
        }
        DataType::Date32 => {
            let days = column.as_primitive::<Date32Type>();
            match days.values().iter().all(|day| finite_day(*day) == *day) {
                true => column.clone(),
                false => Arc::new(days.unary::<_, Date32Type>(finite_day)),
            }
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let times = column.as_primitive::<TimestampMicrosecondType>();
            let times = match times.values().iter().all(|time| finite_micros(*time) == *time) {
                true => times.clone(),
                false => times.unary(finite_micros),
            };
            // Polars knows only zones that have a name.
            let is_utc = |zone: &str| zone == "+00:00" || library == Library::Polars && zone.starts_with(['+', '-']);
            Arc::new(times.with_timezone_opt(zone.as_deref().map(|zone| if is_utc(zone) { "UTC" } else { zone })))
        }
        DataType::Decimal256(_, scale) if library == Library::Polars => {
            let narrow = DataType::Decimal128(DECIMAL128_MAX_PRECISION, *scale);
            cast_with_options(column, &narrow, &CastOptions { safe: false, ..CastOptions::default() }).map_err(
                |_| Code::OutOfRange.error("polars holds decimals of up to 38 digits: cast it to fewer, or to DOUBLE"),
            )?
        }
        DataType::List(_) => {
            let (item, offsets, values, nulls) = column.as_list::<i32>().clone().into_parts();
            let values = adapt_column(&values, library)?;
            Arc::new(ListArray::try_new(Arc::new(retyped(&item, &values)), offsets, values, nulls)?)
        }
        DataType::Struct(fields) => {
            let members = column.as_struct().columns().iter().map(|member| adapt_column(member, library));
            let members = members.collect::<Result<Vec<_>>>()?;
            let fields = fields.iter().zip(&members).map(|(field, member)| retyped(field, member)).collect();
            Arc::new(StructArray::try_new_with_length(fields, members, column.nulls().cloned(), column.len())?)
        }
        _ => column.clone(),
    })
}

fn retyped(field: &Field, values: &ArrayRef) -> Field {
    field.clone().with_data_type(values.data_type().clone())
}
