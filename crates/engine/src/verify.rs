//! Checks a whole database, at one version.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use evenkeel_store::{Column, Frame, Object, Order, Sorted, Task};

use crate::catalog::Status;
use crate::layout::as_type;
use crate::query::{self, Resolver};
use crate::sql::ObjectKind;
use crate::work::{Shared, Work};
use crate::{Error, ErrorKind, Result, catalog, views};

/// What [`Database::verify`](crate::Database::verify) looked at, and what it found wrong.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    pub tables: usize,
    pub views: usize,
    pub files: usize,
    pub problems: Vec<String>,
}

pub(crate) fn run(db: &Arc<Shared>) -> Result<Verification> {
    if !db.store.exists() {
        return Err(Error::invalid(format!("there is no database at {}", db.store.path().display())));
    }
    let work = Work::begin(db, &db.session("+00:00")?)?;
    let mut found = Verification { problems: db.store.catalog_problems()?, ..Verification::default() };
    let snapshot = work.txn.base();
    for object in snapshot.objects().chain(snapshot.dropped()).filter(|object| object.definition.table.is_some()) {
        let table = work.txn.table_of(object)?;
        found.tables += usize::from(object.dropped.is_none() && catalog::kind(object) == Some(ObjectKind::Table));
        found.files += table.size().files;
        found.problems.extend(table.problems());
    }
    for object in snapshot.objects() {
        let is_sound =
            |hold: &evenkeel_store::Hold| snapshot.get(hold.table).is_some() && hold.version <= snapshot.version;
        if !object.progress.holds.iter().all(is_sound) {
            found.problems.push(format!(
                "{}: its offset names a table or a version that does not exist",
                catalog::describe(object)
            ));
        }
    }
    for view in catalog::of_kind(snapshot, ObjectKind::MaterializedView) {
        found.views += 1;
        found
            .problems
            .extend(check_view(&work, view).err().map(|problem| format!("{}: {problem}", catalog::describe(view))));
    }
    Ok(found)
}

fn check_view(work: &Work, view: &Arc<Object>) -> Result<()> {
    let (details, status, snapshot) =
        (catalog::view_details(view)?, catalog::progress::<Status>(view)?, work.txn.base());
    let holds = &view.progress.holds;
    let has_expired =
        holds.iter().any(|hold| snapshot.get(hold.table).is_some_and(|input| hold.reach(input) < input.floor()));
    let follows_commits = details.refresh == catalog::Refresh::OnCommit && status.error.is_none();
    let reach = |hold: &evenkeel_store::Hold| snapshot.get(hold.table).map_or(hold.version, |input| hold.reach(input));
    let version = holds.iter().map(reach).max().filter(|_| !follows_commits).unwrap_or(snapshot.version);
    // There is nothing to compare with if the clock or chance made the rows, or if what made them is gone,
    // be it their input or their release.
    if has_expired || status.follows_clock || views::is_of_old_planner(&status) {
        return Ok(());
    }
    let mut session = work.db.session(&details.time_zone)?.as_ref().clone();
    if let Some(clock) = status.clock {
        session.execution_props_mut().query_execution_start_time = chrono::DateTime::from_timestamp_micros(clock);
    }
    let table = work.txn.table_of(view)?;
    let mut order = table.def().columns.clone();
    order.sort_by_key(|column| has_floats(&column.data_type));
    let (mut stored, mut expected) = (work.db.store.sorter(order.clone()), work.db.store.sorter(order.clone()));
    Task::run(table.scan(&order, None)?).try_for_each(|frame| stored.push(frame?))?;
    let mut recompute = || -> Result<()> {
        let query = evenkeel_incremental::refine(
            &Resolver::for_view(work, &session).pinned(version).bound(&details.query)?.plan,
        )?;
        for batch in query::execute(&work.db, &session, &query)? {
            expected.push(views::to_frame(&batch?, &table.def().columns, &details.time_zone)?)?;
        }
        Ok(())
    };
    match recompute() {
        Err(error) if error.kind() == ErrorKind::Invalid && status.error.is_some() => Ok(()),
        other => other.and_then(|()| compare(stored.finish()?, expected.finish()?, &order)),
    }
}

fn has_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) => has_floats(item.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| has_floats(field.data_type())),
        other => other.is_floating(),
    }
}

/// Both are sorted by `columns`, of which the floats come last.
fn compare(stored: Sorted, expected: Sorted, columns: &[Column]) -> Result<()> {
    if stored.rows() != expected.rows() {
        return Err(Error::invalid(format!("it has {} rows, and its query gives {}", stored.rows(), expected.rows())));
    }
    let (mut expected, mut rest) = (expected.into_iter(), Frame::default());
    for chunk in stored {
        let mut chunk = chunk?;
        while !chunk.is_empty() {
            if rest.is_empty() {
                rest = expected.next().ok_or_else(|| Error::internal("a sort lost rows"))??;
            }
            let rows = chunk.len().min(rest.len());
            for column in columns {
                let (own, right) = (chunk.slice(0, rows).values(column)?, rest.slice(0, rows).values(column)?);
                if let Some(row) = first_difference(&own, &right)? {
                    let show = |values| arrow::util::display::array_value_to_string(values, row).unwrap_or_default();
                    return Err(Error::invalid(format!(
                        "column {} has '{}' where its query gives '{}'",
                        column.name,
                        show(&own),
                        show(&right)
                    )));
                }
            }
            (chunk, rest) = (chunk.slice(rows, chunk.len() - rows), rest.slice(rows, rest.len() - rows));
        }
    }
    Ok(())
}

fn first_difference(own: &ArrayRef, right: &ArrayRef) -> Result<Option<usize>> {
    let order = Order::new(std::slice::from_ref(own), std::slice::from_ref(right))?;
    let mut differing = (0..own.len()).filter(|&row| order.cmp(row, row).is_ne());
    if !own.data_type().is_floating() {
        return Ok(differing.next());
    }
    let tolerance = if *own.data_type() == DataType::Float32 { 1e-4 } else { 1e-9 };
    let (own, right) = (as_type(own, &DataType::Float64)?, as_type(right, &DataType::Float64)?);
    let (own, right) = (own.as_primitive::<Float64Type>(), right.as_primitive::<Float64Type>());
    let is_close =
        |a: f64, b: f64| (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * a.abs().max(b.abs()).max(1.0);
    Ok(differing.find(|&row| own.is_null(row) || right.is_null(row) || !is_close(own.value(row), right.value(row))))
}
