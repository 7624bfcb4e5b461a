//! Reads a table through one of its indexes, where that is less work than its own pages would be.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::array::{Array, AsArray};
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::utils::conjunction;
use evenkeel_store::{Column, Frame, KeySet, Table, Task, Transaction, ZoneStats};

use super::prune::Filters;
use crate::layout::Layout;
use crate::{Result, catalog};

/// Entries that lead to rows are read while the query is planned, and held in memory.
const MOST_ENTRIES: usize = 1 << 19;

#[derive(Clone)]
pub(super) struct Index {
    pub name: String,
    entries: Table,
    /// The indexed table's column for each of the entries' own.
    columns: Vec<Column>,
}

impl Index {
    /// Those of a table's indexes that have just its rows. Inside a transaction that has written it, none has.
    pub fn current(txn: &Transaction, table: &Table, meter: &Arc<AtomicU64>) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for (object, index) in catalog::indexes(txn.state(), table.object().id) {
            let Some(entries) = index.entries.and_then(|id| txn.state().get(id)) else { continue };
            let is_current =
                entries.progress.holds.first().is_some_and(|hold| hold.reach(table.object()) >= table.object().written);
            if let Some(held) =
                catalog::narrow_columns(entries, table.def()).filter(|_| is_current && table.is_current())
            {
                let entries = txn.table(entries.id)?.metered(meter);
                found.push(Self { name: object.name().name.clone(), entries, columns: held.columns });
            }
        }
        Ok(found)
    }

    /// The entries' column that holds one of the table's.
    fn own_column(&self, column: &Column) -> Option<Column> {
        let place = self.columns.iter().position(|held| held.id == column.id)?;
        self.entries.def().columns.get(place).cloned()
    }

    /// Reads these columns of the table from the entries that may pass the filters. `None` if it lacks one.
    fn scan(&self, columns: &[Column], filters: &Filters) -> Result<Option<Vec<Task>>> {
        let Some(own) = columns.iter().map(|column| self.own_column(column)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let keep = |zones: &ZoneStats| filters.keep(zones, &|column| self.own_column(column));
        let places: Arc<[_]> = own.iter().zip(columns).map(|(own, column)| (own.clone(), column.id)).collect();
        let as_rows = |task: Task| {
            let places = places.clone();
            Task::new(task.rows, move || {
                let places = places.clone();
                Ok(Box::new(Task::run(vec![task.clone()]).map(move |entries| {
                    let entries = entries?;
                    places
                        .iter()
                        .try_fold(Frame::new(entries.len()), |rows, (own, id)| Ok(rows.with(*id, entries.values(own)?)))
                })))
            })
        };
        Ok(Some(self.entries.scan(&own, Some(&keep))?.into_iter().map(as_rows).collect()))
    }

    /// Tasks for the `shown` columns of at least the rows that pass `filters`, if they read fewer than `most_rows`.
    pub fn tasks(
        &self,
        (table, layout): (&Table, &Layout),
        shown: &Layout,
        (session, filters): (&dyn Session, &[Expr]),
        most_rows: usize,
    ) -> Result<Option<Vec<Task>>> {
        let is_held = |at: &usize| layout.stored(*at).is_some_and(|column| self.own_column(column).is_some());
        let held = layout.project(&(0..layout.schema.fields().len()).filter(is_held).collect::<Vec<_>>())?;
        let is_decided = |filter: &&Expr| filter.column_refs().iter().all(|it| held.schema.index_of(&it.name).is_ok());
        let filters: Vec<Expr> = filters.iter().filter(is_decided).cloned().collect();
        let pruning = Filters::new(session, &held, &filters)?;
        if !pruning.can_prune() {
            return Ok(None);
        }
        let rows = |tasks: &Vec<Task>| tasks.iter().map(|task| task.rows).sum::<usize>();
        if let Some(covering) = self.scan(&shown.needed(), &pruning)? {
            return Ok((rows(&covering) < most_rows).then_some(covering));
        }
        let mut columns = held.needed();
        let key = table.def().columns_of(&table.def().key)?;
        columns.extend(key.iter().filter(|key| held.needed().iter().all(|it| it.id != key.id)).cloned());
        let entries = self.scan(&columns, &pruning)?.filter(|_| table.def().keyed);
        let Some(entries) = entries.filter(|entries| rows(entries) <= MOST_ENTRIES.min(most_rows / 2)) else {
            return Ok(None);
        };
        let Some(found) = passing(entries, &held, session, filters)? else { return Ok(None) };
        if found.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let keys = KeySet::new(table.def(), &Frame::concat(&found)?.retain(|id, _| table.def().key.contains(&id)))?;
        if table.lookup_cost(&keys)? >= most_rows {
            return Ok(None);
        }
        let table = table.clone();
        let columns = shown.needed();
        Ok(Some(vec![Task::once(keys.len(), move || table.lookup(&keys, &columns))]))
    }
}

/// The entries that pass the filters. `None` if a filter fails on one, which the query itself may never ask it about.
fn passing(
    entries: Vec<Task>,
    layout: &Layout,
    session: &dyn Session,
    filters: Vec<Expr>,
) -> Result<Option<Vec<Frame>>> {
    let schema = DFSchema::try_from(layout.schema.clone())?;
    let filter = conjunction(unnormalize_cols(filters)).and_then(|it| session.create_physical_expr(it, &schema).ok());
    let Some(filter) = filter else { return Ok(None) };
    let mut found = Vec::new();
    for frame in Task::run(entries) {
        let frame = frame?;
        let verdicts = filter.evaluate(&layout.batch(&frame)?).and_then(|verdicts| verdicts.into_array(frame.len()));
        let Some(passes) = verdicts.ok().and_then(|verdicts| verdicts.as_boolean_opt().cloned()) else {
            return Ok(None);
        };
        found.push(frame.filter_by(|row| passes.is_valid(row) && passes.value(row))?);
    }
    found.retain(|frame| !frame.is_empty());
    Ok(Some(found))
}
