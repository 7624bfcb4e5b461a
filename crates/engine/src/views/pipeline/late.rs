//! Puts the rows that a pipeline turned away in the quarantine of the table that they came from.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Decimal128Type;
use evenkeel_formats::{Reject, json_rows};
use evenkeel_incremental::{ARRIVAL, Late, Lateness};
use evenkeel_store::{Frame, Name, Object, ObjectId, system};

use crate::query::Follow;
use crate::views::compile::Compiled;
use crate::views::refresh::Refresher;
use crate::views::status::Status;
use crate::work::Work;
use crate::{Error, Result, catalog, load};

/// Tell apart the copies that a union makes of one row.
const COPY_BITS: i128 = 0xFFFF;

fn arrivals(values: &ArrayRef) -> impl Iterator<Item = i128> + '_ {
    values.as_primitive::<Decimal128Type>().values().iter().map(|arrival| arrival & !COPY_BITS)
}

/// Stands in the quarantine where the name of a file would.
fn label(pipeline: &Name) -> String {
    format!("pipeline {pipeline}")
}

/// A replay finds its own late rows by the pipeline's name, so they follow a change of it.
pub(crate) fn relabel_late_rows(work: &mut Work, pipeline: &Object, name: &Name) -> Result<()> {
    if catalog::progress::<Status>(pipeline)?.pipeline.is_none_or(|course| course.late_rows == 0) {
        return Ok(());
    }
    let (old, new) = (label(pipeline.name()), label(name));
    let relabel = |it: Reject| Some(if it.file == old { Reject { file: new.clone(), ..it } } else { it });
    pipeline.progress.holds.iter().try_for_each(|hold| load::revise(work, hold.table, relabel))
}

impl Refresher<'_> {
    pub(super) fn quarantine_label(&self) -> Result<String> {
        Ok(label(self.work.txn.read(self.id)?.name()))
    }

    /// `fed` holds the rows of each input that the run was given.
    pub(super) fn quarantine(&mut self, compiled: &Compiled, fed: &[Frame], late: Vec<Late>) -> Result<()> {
        let mut by_arrival = BTreeMap::new();
        for Late { mut columns, why } in late {
            if let Some((_, values)) = columns.iter().find(|(label, _)| label.starts_with(ARRIVAL)) {
                by_arrival.extend(arrivals(values).map(|arrival| (arrival, why)));
                continue;
            }
            // It stems from a join or an aggregate, so it is kept as the function saw it.
            columns.retain(|(label, _)| !label.contains("window_"));
            let input = compiled.scans.iter().find(|scan| scan.follow != Some(Follow::Lookup));
            let input = input.ok_or_else(|| Error::internal("a late row has no input"))?.table;
            self.set_aside(input, &RecordBatch::try_from_iter(columns)?, std::iter::repeat(why))?;
        }
        for (scan, rows) in compiled.scans.iter().zip(fed) {
            let Some(own) = rows.get(system::ARRIVAL).filter(|_| !by_arrival.is_empty() && !rows.is_empty()) else {
                continue;
            };
            let found = arrivals(own)
                .zip(rows.ints(system::ADDRESS)?)
                .filter_map(|(it, at)| Some((*at, by_arrival.remove(&it)?)));
            let (addresses, reasons): (Vec<i64>, Vec<Lateness>) = found.unzip();
            let table = self.input(scan.table)?;
            let whole = table.rows_at(&addresses, &table.def().columns)?;
            let columns = table.def().columns.iter().map(|column| Ok((&column.name, whole.values(column)?)));
            self.set_aside(scan.table, &RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?, reasons)?;
        }
        if by_arrival.is_empty() { Ok(()) } else { Err(Error::internal("a late row is in none of the inputs")) }
    }

    fn set_aside(
        &mut self,
        table: ObjectId,
        rows: &RecordBatch,
        reasons: impl IntoIterator<Item = Lateness>,
    ) -> Result<()> {
        let (file, first) = (self.quarantine_label()?, self.course()?.late_rows + 1);
        let reject = |((record, why), line)| {
            let reason = if why == Lateness::Late { "late" } else { "no event time" }.to_owned();
            Reject { file: file.clone(), line, reason, record, context: String::new() }
        };
        let rejects: Vec<Reject> = json_rows(rows)?.into_iter().zip(reasons).zip(first..).map(reject).collect();
        self.course()?.late_rows += rejects.len() as u64;
        load::add_to_quarantine(self.work, table, &rejects)
    }
}
