//! Turns a draft into batches of changes, and its bad records into rejects or an error.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, filter_record_batch};
use arrow::datatypes::{Field, Schema};

use super::draft::{Cells, Cut, Draft};
use super::plan::{Column, Plan};
use super::ties::replaced_rows;
use super::{Job, reject};
use crate::changes::{Changes, Op, Truncate};
use crate::column::{Builder, Cell, Failure, Kind, Wire, widened};
use crate::error::{Error, Result};
use crate::options::OnNewColumn;

/// `None` if the block does not fit a plan that is not settled yet.
pub(super) fn finish(mut draft: Draft, job: &Job, plan: &Plan) -> Result<Option<Vec<Changes>>> {
    if !plan.settled && needs_survey(&draft, job, plan) {
        return Ok(None);
    }
    let mut built = Vec::new();
    // For the records whose first fault is a bad value.
    let mut misfits = BTreeMap::new();
    for (index, column) in plan.columns.iter().enumerate() {
        let Some((column, failures)) = build(&mut draft, index, column, job)? else { continue };
        if !plan.settled && !failures.is_empty() {
            return Ok(None);
        }
        for Failure { misfit, row, reason } in failures {
            let record = record_of(&draft, row);
            draft.faults.entry(record).or_insert_with(|| {
                misfits.insert(record, misfit);
                format!("column \"{}\": {reason}", column.field.name())
            });
        }
        built.push(column);
    }
    for (index, column) in plan.columns.iter().enumerate().filter(|(_, column)| column.required) {
        check_required(&mut draft, index, column, built.iter().find(|built| built.planned == index));
    }
    if let Some((&record, reason)) = draft.faults.first_key_value().filter(|_| !job.options.quarantine) {
        let error = Error::at_line(&job.name, draft.records[record].line, reason);
        return Err(match misfits.get(&record) {
            Some(&misfit) => Error::Value(misfit, error.to_string()),
            None => error,
        });
    }
    check_unknown_columns(&mut draft, job, plan)?;
    draft.tell();
    batches(draft, &built, job, plan).map(Some)
}

fn needs_survey(draft: &Draft, job: &Job, plan: &Plan) -> bool {
    let present = || draft.columns.iter().filter(|column| column.present);
    let outgrows_plan = |column: &Cells| match column.planned {
        Some(planned) => job.format.is_change_log() && is_declared_wider(draft, column, &plan.columns[planned]),
        None if plan.creating => true,
        None => {
            job.options.on_new_column == OnNewColumn::Add
                && column.cells.iter().any(|cell| cell.has_value() || cell.declared != 0)
        }
    };
    let names: Vec<&str> = present().map(|column| column.name.as_str()).collect();
    present().any(outgrows_plan) || !names.is_empty() && plan.check_columns(&names, job).is_err()
}

fn is_declared_wider(draft: &Draft, cells: &Cells, column: &Column) -> bool {
    let mut declarations =
        cells.cells.chunk_by(|a, b| a.declared == b.declared).map(|run| &draft.declarations[run[0].declared as usize]);
    declarations.any(|declared| {
        declared.data_type.as_ref().is_some_and(|declared| widened(&column.data_type, declared).is_some())
    })
}

struct Built {
    planned: usize,
    field: Field,
    array: ArrayRef,
    unchanged: Option<BooleanBuffer>,
}

/// Builds a column of the plan, unless the block has no call for it.
fn build(draft: &mut Draft, planned: usize, column: &Column, job: &Job) -> Result<Option<(Built, Vec<Failure>)>> {
    let found = draft.columns.iter_mut().find(|cells| cells.planned == Some(planned) && cells.present);
    let needed = column.new || !draft.partial_rows.is_empty() || column.key && !draft.truncates.is_empty();
    let Some(mut cells) = found.map(|found| std::mem::take(&mut found.cells)).or(needed.then(Vec::new)) else {
        return Ok(None);
    };
    cells.resize(draft.ops.len(), Cell::ABSENT);
    for &row in &draft.partial_rows {
        if cells[row].kind == Kind::Absent {
            cells[row].kind = Kind::Unchanged;
        }
    }
    let is_unchanged = |cell: &Cell| cell.kind == Kind::Unchanged;
    let may_leave_out = !draft.partial_rows.is_empty()
        || draft.declarations[0].wire == Wire::Connect
        || job.options.unavailable_value.is_some();
    let unchanged = (may_leave_out && cells.iter().any(is_unchanged)).then(|| cells.iter().map(is_unchanged).collect());
    let style = column.strict_style();
    let mut builder = Builder { rules: job.rules(), style, declarations: &draft.declarations, failures: Vec::new() };
    let array = builder.build(&cells, &column.data_type)?;
    let field = Field::new(&column.name, column.data_type.clone(), true);
    Ok(Some((Built { planned, field, array, unchanged }, builder.failures)))
}

fn record_of(draft: &Draft, row: usize) -> usize {
    draft.records.partition_point(|record| record.first_row <= row) - 1
}

fn fault_row(draft: &mut Draft, row: usize, reason: impl FnOnce() -> String) {
    let record = record_of(draft, row);
    draft.faults.entry(record).or_insert_with(reason);
}

fn check_required(draft: &mut Draft, planned: usize, column: &Column, built: Option<&Built>) {
    if built.is_some_and(|built| built.array.null_count() == 0) {
        return;
    }
    let unchanged = built.and_then(|built| built.unchanged.as_ref());
    for row in (0..draft.ops.len()).filter(|&row| built.is_none_or(|built| built.array.is_null(row))) {
        let cut = &draft.cuts[draft.cuts.partition_point(|cut| cut.row <= row) - 1];
        let has_default =
            draft.ops[row] != Op::Delete && cut.lacking.as_ref().is_some_and(|lacking| lacking.contains(&planned));
        let needs_no_value = draft.ops[row] == Op::Delete || unchanged.is_some_and(|unchanged| unchanged.value(row));
        if column.key && !has_default {
            fault_row(draft, row, || format!("the key column \"{}\" is NULL or missing", column.name));
        } else if !needs_no_value && !has_default {
            fault_row(draft, row, || format!("column \"{}\" is NULL or missing, but it is NOT NULL", column.name));
        }
    }
}

fn check_unknown_columns(draft: &mut Draft, job: &Job, plan: &Plan) -> Result<()> {
    let policy = job.options.on_new_column;
    if plan.creating || matches!(policy, OnNewColumn::Add | OnNewColumn::Ignore) {
        return Ok(());
    }
    for column in std::mem::take(&mut draft.columns).iter().filter(|column| column.planned.is_none() && column.present)
    {
        if policy == OnNewColumn::Fail {
            let row = column.cells.iter().position(|cell| cell.kind != Kind::Absent);
            let line = row.map_or(1, |row| draft.records[record_of(draft, row)].line);
            return Err(Error::at_line(&job.name, line, unknown_column(&column.name, "fail")));
        }
        for (row, _) in column.cells.iter().enumerate().filter(|(_, cell)| cell.has_value()) {
            fault_row(draft, row, || unknown_column(&column.name, "quarantine"));
        }
    }
    Ok(())
}

pub(super) fn unknown_column(name: &str, policy: &str) -> String {
    format!("the table has no column \"{}\", and its on_new_column is '{policy}'", name.trim())
}

pub(super) fn batch_of(fields: Vec<Field>, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
}

fn batches(mut draft: Draft, built: &[Built], job: &Job, plan: &Plan) -> Result<Vec<Changes>> {
    let mut good = vec![true; draft.ops.len()];
    for &record in draft.faults.keys() {
        let end = draft.records.get(record + 1).map_or(good.len(), |next| next.first_row);
        good[draft.records[record].first_row..end].fill(false);
    }
    let rejected_keys = if draft.faults.is_empty() { None } else { rejected_keys(built, &good, plan)? };
    let is_good = |row: usize| good[row];
    let replaced = replaced_rows(&draft.identities, &draft.ops, is_good);
    replaced.iter().for_each(|&row| good[row] = false);
    draft.skipped += replaced.len() as u64;
    if !draft.identities.is_empty() {
        draft.identities.resize(good.len(), None);
    }
    let (positions, times) = (draft.positions.finish(), draft.times.finish());
    let end = Cut { row: good.len(), truncate: draft.truncates.len(), ..Cut::default() };
    let mut batches = Vec::new();
    for (cut, next) in draft.cuts.iter().zip(draft.cuts.iter().skip(1).chain([&end])) {
        let (start, rows) = (cut.row, next.row - cut.row);
        let lacks = |built: &Built| cut.lacking.as_ref().is_some_and(|lacking| lacking.contains(&built.planned));
        let columns: Vec<&Built> = built.iter().filter(|built| !lacks(built)).collect();
        let (fields, arrays) =
            columns.iter().map(|built| (built.field.clone(), built.array.slice(start, rows))).unzip();
        let unchanged = columns
            .iter()
            .enumerate()
            .filter_map(|(index, built)| Some((index, built.unchanged.as_ref()?.slice(start, rows))));
        let truncates = draft.truncates[cut.truncate..next.truncate]
            .iter()
            .filter(|(record, _)| !draft.faults.contains_key(record));
        let mut changes = Changes {
            unchanged: unchanged.collect(),
            truncates: truncates.map(|(_, at)| Truncate { before_row: at.before_row - start, ..at.clone() }).collect(),
            source: cut.source.clone(),
            ..Changes::of_rows(batch_of(fields, arrays, rows)?)
        };
        if job.format.is_change_log() {
            changes.ops = Some(draft.ops[start..next.row].to_vec());
            changes.identities = draft.identities.get(start..next.row).unwrap_or_default().to_vec();
            changes.positions = Some(positions.slice(start, rows)).filter(|positions| positions.null_count() < rows);
            changes.source_times = Some(times.slice(start, rows)).filter(|times| times.null_count() < rows);
        }
        batches.push(if draft.faults.is_empty() && replaced.is_empty() {
            changes
        } else {
            keep_only(changes, &good[start..next.row])?
        });
    }
    if let Some(first) = batches.first_mut() {
        first.skipped = draft.skipped;
        first.rejects = reject::rejects(&draft, job, plan);
        first.rejected_keys = rejected_keys;
    }
    Ok(batches)
}

fn keep_only(mut changes: Changes, good: &[bool]) -> Result<Changes> {
    let mask = BooleanArray::from(good.to_vec());
    changes.rows = filter_record_batch(&changes.rows, &mask)?;
    if let Some(ops) = &mut changes.ops {
        *ops = ops.iter().zip(good).filter_map(|(op, good)| good.then_some(*op)).collect();
    }
    changes.identities = changes.identities.iter().zip(good).filter_map(|(it, good)| good.then_some(*it)).collect();
    if let Some(positions) = &mut changes.positions {
        *positions = filter(positions, &mask)?.as_binary().clone();
    }
    if let Some(times) = &mut changes.source_times {
        *times = filter(times, &mask)?.as_primitive().clone();
    }
    for (_, unchanged) in &mut changes.unchanged {
        *unchanged = unchanged.iter().zip(good).filter_map(|(bit, good)| good.then_some(bit)).collect();
    }
    for truncate in &mut changes.truncates {
        truncate.before_row = good[..truncate.before_row].iter().filter(|good| **good).count();
    }
    Ok(changes)
}

fn rejected_keys(built: &[Built], good: &[bool], plan: &Plan) -> Result<Option<RecordBatch>> {
    let column = |name: &String| built.iter().find(|built| built.field.name() == name);
    let Some(key) = plan.key.iter().map(column).collect::<Option<Vec<_>>>().filter(|key| !key.is_empty()) else {
        return Ok(None);
    };
    let is_wanted = |row: usize| !good[row] && key.iter().all(|built| built.array.is_valid(row));
    let mask = BooleanArray::from((0..good.len()).map(is_wanted).collect::<Vec<_>>());
    let (fields, arrays) = key.iter().map(|built| (built.field.clone(), built.array.clone())).unzip();
    Ok(Some(filter_record_batch(&batch_of(fields, arrays, good.len())?, &mask)?).filter(|keys| keys.num_rows() > 0))
}
