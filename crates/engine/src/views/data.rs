//! What an incremental plan reads and writes during one refresh.

use std::collections::{BTreeMap, HashSet};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type};
use evenkeel_incremental::{Access, Batches, Data, Delta, InputId, Plan, Source, StateId, Stretch, WatermarkId};
use evenkeel_store::{Change, Column, Frame, FrameIter, KeySet, ObjectId, Table, Task, system};

use super::choice::Limits;
use super::narrow::Route;
use super::outlet::Outlet;
use super::refresh::Refresher;
use super::tables;
use crate::layout::{Layout, as_type};
use crate::work::{Compiled, Scanned};
use crate::{Error, Result};

pub(super) struct Tables<'a, 'w> {
    pub refresher: &'a mut Refresher<'w>,
    pub compiled: &'a Compiled,
    pub plan: &'a Plan,
    pub feed: Feed<'a>,
    pub limits: Limits,
    /// Present once the view's change has begun to come in parts.
    pub outlet: Option<Outlet>,
}

pub(super) enum Feed<'a> {
    /// Every change since the last refresh, and each watermark as it was then and as it is now.
    View(BTreeMap<WatermarkId, (i64, i64)>),
    /// Some new rows of each input, and the pipeline's watermark before and after them.
    Pipeline(&'a [Frame], (i64, i64)),
}

pub(super) fn weights(changes: &Frame) -> Vec<i64> {
    (0..changes.len())
        .map(changes.codes(system::CHANGE))
        .map(|code| if Change::of(code).adds() { 1 } else { -1 })
        .collect()
}

impl Tables<'_, '_> {
    fn table(&self, id: ObjectId) -> Result<Table> {
        Ok(self.refresher.work.txn.table(id)?.metered(&self.refresher.meter))
    }

    fn state(&self, state: StateId) -> Result<(Table, Layout)> {
        let table = self.table(self.refresher.state_table(self.plan, state)?)?;
        let layout = Layout::typed(
            &table.def().columns,
            self.plan.states()[state].schema.clone(),
            &self.refresher.details.time_zone,
        );
        Ok((table, layout))
    }

    /// The rows of `table` that have these values in these columns, or all rows if there are no columns.
    fn find<'c>(
        &mut self,
        table: &Table,
        keys: impl Iterator<Item = (&'c Column, &'c ArrayRef)>,
        wanted: &[Column],
    ) -> Result<FrameIter> {
        let (mut frame, mut seen) = (None::<Frame>, HashSet::new());
        let mut floats = Vec::new();
        for (column, values) in keys.filter(|(column, _)| seen.insert(column.id)) {
            let values = tables::to_column(values, column, &self.refresher.details.time_zone)?;
            frame.get_or_insert_with(|| Frame::new(values.len())).set(column.id, values);
            floats.extend(column.data_type.is_floating().then_some(column));
        }
        let Some(frame) = frame else {
            self.limits.read_whole(table.object().row_count())?;
            return Ok(Task::run(table.scan(wanted, None)?));
        };
        let keys = KeySet::new(table.def(), &floats.into_iter().try_fold(frame, with_both_zeros)?)?;
        let found = table.find(&keys, wanted)?;
        self.limits.read(found.rows() as u64)?;
        Ok(Box::new(found))
    }

    fn probe_input(&mut self, route: &Route, keys: &[ArrayRef]) -> Result<FrameIter> {
        let input = self.table(route.table)?;
        let state = self.refresher.work.txn.state();
        let own = self.refresher.status.narrow_tables.iter().filter_map(|&id| state.get(id));
        let needed = route.shown.needed();
        let Some(narrow) = route.find(&input, own)? else {
            return self.find(&input, route.plain_keys().map(|(place, column)| (column, &keys[place])), &needed);
        };
        let table = self.table(narrow.object.id)?;
        let places: Vec<_> = needed.iter().map(|column| route.place_of(&narrow, column.id)).collect();
        let frames = self.find(&table, table.def().columns.iter().zip(keys), &table.def().columns_of(&places)?)?;
        let as_input = move |rows: Frame| {
            let mut widened = Frame::new(rows.len());
            for (column, place) in needed.iter().zip(&places) {
                widened.set(column.id, rows.column(*place)?.clone());
            }
            Ok(widened)
        };
        Ok(Box::new(frames.map(move |rows| as_input(rows?))))
    }

    fn take_below(&mut self, state: StateId, column: usize, bound: i64, wanted: bool) -> Result<Vec<RecordBatch>> {
        let (table, layout) = self.state(state)?;
        let addresses = tables::addresses_below(&table, &table.def().columns[column], bound)?;
        if addresses.is_empty() {
            return Ok(Vec::new());
        }
        let rows = wanted.then(|| layout.batch(&table.rows_at(&addresses, &table.def().columns)?)).transpose()?;
        self.refresher.work.txn.remove(table.object().id, addresses)?;
        Ok(rows.into_iter().collect())
    }

    fn rows(&mut self, access: &Access, keys: &[ArrayRef]) -> Result<Batches> {
        let (frames, shown) = match (Route::new(self.compiled, access)?, access.source) {
            (Some(route), _) => (self.probe_input(&route, keys)?, route.shown),
            (None, Source::State(state)) => {
                let (table, layout) = self.state(state)?;
                let plain = access
                    .keys
                    .iter()
                    .zip(keys)
                    .filter_map(|(key, values)| Some((layout.stored(key.column?)?, values)));
                let shown = layout.project(&access.columns)?;
                (self.find(&table, plain, &shown.needed())?, shown)
            }
            (None, Source::Input(_)) => return Err(Error::internal("an input has no route")),
        };
        Ok(batches(frames, shown))
    }
}

fn in_store(stretch: &Stretch) -> evenkeel_store::Stretch<'_> {
    let Stretch { low, high, rows, from_end, with_ties } = stretch;
    evenkeel_store::Stretch { low, high, rows: *rows, from_end: *from_end, with_ties: *with_ties }
}

fn batches(frames: FrameIter, layout: Layout) -> Batches {
    Box::new(frames.map(move |frame| Ok(layout.batch(&frame.map_err(Error::from)?)?)))
}

/// The store tells 0 from -0, and SQL does not.
fn with_both_zeros(keys: Frame, column: &Column) -> Result<Frame> {
    let values = as_type(keys.column(column.id)?, &DataType::Float64)?;
    let zeros = keys.filter_by(|row| values.is_valid(row) && values.as_primitive::<Float64Type>().value(row) == 0.0)?;
    let flipped = arrow::compute::kernels::numeric::neg(zeros.column(column.id)?)?;
    Ok(Frame::concat(&[keys, zeros.with(column.id, flipped)])?)
}

impl Data for Tables<'_, '_> {
    fn delta(&mut self, input: InputId, columns: &[usize]) -> datafusion::error::Result<Delta> {
        let Scanned { table: id, layout, .. } = &self.compiled.scans[input as usize];
        let shown = layout.project(columns)?;
        if let Feed::Pipeline(rows, _) = self.feed {
            return Ok(Delta::uniform(shown.batch(&rows[input as usize])?, 1));
        }
        let (table, since) = (self.table(*id)?, self.refresher.version_of(*id));
        if table.object().written <= since {
            return Ok(Delta::empty(&shown.schema));
        }
        let most_bytes = self.limits.bytes.unwrap_or(usize::MAX);
        let changes =
            self.refresher.work.changes.of(&table, since, &shown.needed(), most_bytes, &self.refresher.meter)?;
        let changes =
            changes.ok_or_else(|| Error::limit("the change does not fit in its share of the memory limit"))?;
        Ok(Delta { rows: shown.batch(&changes)?, weights: weights(&changes) })
    }

    fn probe(&mut self, access: &Access, keys: &[ArrayRef]) -> datafusion::error::Result<Batches> {
        Ok(self.rows(access, keys)?)
    }

    fn stretches(&mut self, state: StateId, stretches: &[Stretch]) -> datafusion::error::Result<Batches> {
        let (table, layout) = self.state(state)?;
        let stretches: Vec<_> = stretches.iter().map(in_store).collect();
        let found = table.find_stretches(&stretches, &table.def().columns).map_err(Error::from)?;
        self.limits.read(found.rows() as u64)?;
        Ok(batches(Box::new(found), layout))
    }

    fn clock(&self) -> (i64, i64) {
        (self.refresher.status.clock.unwrap_or(self.refresher.now), self.refresher.now)
    }

    fn allowance(&self) -> Option<usize> {
        self.limits.bytes
    }

    fn hold_output(&mut self, part: &Delta) -> datafusion::error::Result<()> {
        let outlet = match &mut self.outlet {
            Some(outlet) => outlet,
            None => self.outlet.insert(Outlet::new(self.refresher.work, self.refresher.id)?),
        };
        Ok(outlet.push(part, &self.refresher.details.time_zone)?)
    }

    fn check_interrupt(&self) -> datafusion::error::Result<()> {
        Ok(evenkeel_error::interrupt::check()?)
    }

    fn head(&mut self, state: StateId, rows: usize) -> datafusion::error::Result<Vec<RecordBatch>> {
        let (table, layout) = self.state(state)?;
        Ok(vec![layout.batch(&table.head(rows).map_err(Error::from)?)?])
    }

    fn expire(
        &mut self,
        state: StateId,
        column: usize,
        bound: i64,
        wanted: bool,
    ) -> datafusion::error::Result<Vec<RecordBatch>> {
        Ok(self.take_below(state, column, bound, wanted)?)
    }

    fn watermark(&self, of: &[WatermarkId]) -> (i64, i64) {
        match &self.feed {
            Feed::Pipeline(_, own) => *own,
            Feed::View(all) => {
                of.iter().filter_map(|id| all.get(id)).fold((i64::MAX, i64::MAX), |a, b| (a.0.min(b.0), a.1.min(b.1)))
            }
        }
    }

    fn write_state(&mut self, state: StateId, change: &Delta) -> datafusion::error::Result<()> {
        let (id, zone) = (self.refresher.state_table(self.plan, state)?, self.refresher.details.time_zone.clone());
        Ok(tables::write(self.refresher.work, id, change, &zone)?)
    }
}
