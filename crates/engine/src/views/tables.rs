//! The tables that hold a view's rows and state: their shape, and how a signed change is written to them.

use std::collections::HashSet;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::max;
use arrow::datatypes::{DataType, Int64Type, Schema, TimeUnit};
use arrow::row::{RowConverter, SortField};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use evenkeel_formats::{column_type, convert};
use evenkeel_incremental::Delta;
use evenkeel_store::{Column, ColumnId, Frame, ObjectId, Op, Replacement, Table, TableDef, Task, ZoneStats, system};

use crate::layout::as_type;
use crate::work::Work;
use crate::write::{replace_with_query, with_op};
use crate::{Result, query};

/// A change is converted and written in parts of this size. An array of text cannot pass 2 GB.
const SLICE_BYTES: usize = 16 << 20;

/// A column type that gives every value of this type back exactly.
pub(super) fn exact_type(of: &DataType) -> Result<DataType> {
    match of {
        DataType::Timestamp(unit, _) | DataType::Time64(unit) if *unit != TimeUnit::Microsecond => Ok(DataType::Int64),
        DataType::Duration(_) | DataType::Date64 => Ok(DataType::Int64),
        DataType::Time32(_) => Ok(DataType::Int32),
        other => Ok(column_type(other)?),
    }
}

/// With `unique` the `key` columns are a key. Otherwise the table is a bag, sorted by all its columns, `key` first, so
/// that a row to retract can be looked up.
pub(super) fn definition(columns: Vec<Column>, key: &[usize], unique: bool) -> TableDef {
    let mut ids: Vec<ColumnId> = key.iter().map(|&position| columns[position].id).collect();
    if !unique {
        ids.extend(
            columns.iter().enumerate().filter(|(position, _)| !key.contains(position)).map(|(_, column)| column.id),
        );
    }
    TableDef { columns, keyed: unique, key: ids, retention: Some(0), ..TableDef::default() }
}

pub(super) fn hidden_columns(schema: &Schema) -> Result<Vec<Column>> {
    schema
        .fields()
        .iter()
        .zip(1..)
        .map(|(field, id)| Ok(Column::new(id, format!("c{id}"), exact_type(field.data_type())?)))
        .collect()
}

pub(super) fn to_column(values: &ArrayRef, column: &Column, zone: &str) -> Result<ArrayRef> {
    match values.data_type().is_temporal() && column.data_type.is_integer() {
        true => as_type(values, &column.data_type),
        false => Ok(convert(values, &column.data_type, zone)?),
    }
}

pub(crate) fn to_frame(batch: &RecordBatch, columns: &[Column], zone: &str) -> Result<Frame> {
    columns.iter().zip(batch.columns()).try_fold(Frame::new(batch.num_rows()), |frame, (column, values)| {
        Ok(frame.with(column.id, to_column(values, column, zone)?))
    })
}

/// Makes the table hold the query's rows, writing only the difference. Returns the highest value in column `watched`.
pub(super) fn replace(
    work: &mut Work,
    id: ObjectId,
    (session, query): (&SessionState, &LogicalPlan),
    zone: &str,
    watched: Option<usize>,
) -> Result<Option<i64>> {
    if let Some(replaced) = replace_with_query(work, id, (session, query), zone, watched)? {
        return Ok(replaced.highest);
    }
    let (def, mut staging, mut highest) =
        (work.txn.read(id)?.table()?.clone(), work.db.store.unordered_staging(), None);
    for batch in query::execute(&work.db, session, query)? {
        let batch = batch?;
        highest = highest.max(watched.and_then(|at| max(batch.columns().get(at)?.as_primitive_opt::<Int64Type>()?)));
        staging.push(&def, to_frame(&batch, &def.columns, zone)?)?;
    }
    work.txn.replace(id, &staging.finish()?, &Replacement::default())?;
    Ok(highest)
}

/// The change in parts that are small even once each row is copied as often as its weight says.
pub(super) fn slices(change: &Delta) -> impl Iterator<Item = Delta> {
    let widths = change.widths();
    let mut next = 0;
    // The copies of row `next` that earlier slices have.
    let mut given = 0;
    std::iter::from_fn(move || {
        let start = next;
        let mut weights = Vec::new();
        let mut room = SLICE_BYTES;
        while room > 0 && next < change.len() {
            let weight = change.weights[next];
            let copies = (weight.unsigned_abs() as usize - given).min(room.div_ceil(widths[next]));
            weights.push(copies as i64 * weight.signum());
            room = room.saturating_sub(copies * widths[next]);
            given += copies;
            if given == weight.unsigned_abs() as usize {
                next += 1;
                given = 0;
            }
        }
        (!weights.is_empty()).then(|| Delta { rows: change.rows.slice(start, weights.len()), weights })
    })
}

/// `change` is consolidated.
pub(super) fn write(work: &mut Work, id: ObjectId, change: &Delta, zone: &str) -> Result<()> {
    if change.is_empty() {
        return Ok(());
    }
    let def = work.txn.read(id)?.table()?.clone();
    let change = if def.keyed { &without_replaced(&def, change)? } else { change };
    let mut staging = work.db.store.staging();
    for slice in slices(change) {
        evenkeel_error::interrupt::check()?;
        let rows = to_frame(&slice.rows, &def.columns, zone)?;
        let copies = |sign: i64| {
            let times = |(weight, row): (&i64, u32)| std::iter::repeat_n(row, (weight * sign).max(0) as usize);
            rows.take(slice.weights.iter().zip(0..).flat_map(times).collect())
        };
        let removed = copies(-1)?;
        if def.keyed {
            staging.push(&def, with_op(removed, Op::DELETE))?;
        } else if !removed.is_empty() {
            work.txn.retract(id, removed)?;
        }
        staging.push(&def, copies(1)?)?;
    }
    work.txn.apply(id, &staging.finish()?)?;
    Ok(())
}

/// The change, with a weight of zero for each removed row whose key an added row takes.
fn without_replaced(def: &TableDef, change: &Delta) -> Result<Delta> {
    let adds = |weight: &i64| *weight > 0;
    let mut change = change.clone();
    if change.weights.iter().all(adds) || !change.weights.iter().any(adds) {
        return Ok(change);
    }
    if def.key.is_empty() {
        change.weights.iter_mut().for_each(|weight| *weight = (*weight).max(0));
        return Ok(change);
    }
    let columns = def.columns.iter().zip(change.rows.columns()).filter(|(column, _)| def.key.contains(&column.id));
    let columns: Vec<_> = columns.map(|(_, values)| values.clone()).collect();
    let converter = RowConverter::new(columns.iter().map(|it| SortField::new(it.data_type().clone())).collect())?;
    let keys = converter.convert_columns(&columns)?;
    let added = keys.iter().zip(&change.weights).filter(|(_, weight)| adds(weight));
    let taken: HashSet<_, hashbrown::DefaultHashBuilder> = added.map(|(key, _)| key).collect();
    for (key, weight) in keys.iter().zip(&mut change.weights) {
        if *weight < 0 && taken.contains(&key) {
            *weight = 0;
        }
    }
    Ok(change)
}

/// The rows whose time or date in `column` is below `bound`.
pub(crate) fn addresses_below(table: &Table, column: &Column, bound: i64) -> Result<Vec<i64>> {
    let may_hold = may_be_below(column, bound);
    let mut addresses = Vec::new();
    for frame in Task::run(table.scan(&[column.clone(), system::column(system::ADDRESS)], Some(&may_hold))?) {
        let frame = frame?;
        let times = as_type(&frame.values(column)?, &DataType::Int64)?;
        let rows = frame.ints(system::ADDRESS)?.iter().zip(times.as_primitive::<Int64Type>());
        addresses.extend(rows.filter_map(|(&address, time)| (time? < bound).then_some(address)));
    }
    Ok(addresses)
}

/// Says which zones can hold a row whose time in `column` is below `bound`.
pub(crate) fn may_be_below(column: &Column, bound: i64) -> impl Fn(&ZoneStats) -> Option<Vec<bool>> {
    move |zones| {
        let lows = as_type(&zones.min(column)?, &DataType::Int64).ok()?;
        Some(lows.as_primitive::<Int64Type>().iter().map(|low| low.is_none_or(|low| low < bound)).collect())
    }
}
