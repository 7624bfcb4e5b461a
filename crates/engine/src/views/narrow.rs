//! Narrow tables: the columns that a refresh needs from an input, sorted by what it looks them up by.
//!
//! They only save time. One is made when sampling shows that the input's own pages do not prune well, is shared by
//! every view and index that can use it, and goes with the last of them. Any of those brings it up to date.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use evenkeel_incremental::{Access, Delta, Key, Plan, Source};
use evenkeel_store::{
    Column, ColumnId, Frame, Hold, KeySet, Object, ObjectId, Progress, Table, Task, Transaction, Version, system,
};

use super::choice::{SMALL_CHANGE_ROWS, allowance};
use super::holds::{self, reach};
use super::refresh::Refresher;
use super::{data, tables};
use crate::Result;
use crate::catalog::{self, Details, Role, Status, Trait};
use crate::layout::Layout;
use crate::sql::ObjectKind;
use crate::work::{Compiled, Scanned, Work};

/// Reading this many pages for one key is as good as a narrow table, and a table of fewer needs none.
const PAGES_PER_KEY: usize = 5;
/// Each commit that is not yet merged costs a lookup a page, as it would in a narrow table. So once a table has been
/// found to prune well, only this many pages overturn that.
const PAGES_PER_KEY_LATER: usize = 40;
const SAMPLED_KEYS: usize = 8;

/// One way of reading an input, in the store's terms.
pub(super) struct Route<'a> {
    pub access: &'a Access,
    pub table: ObjectId,
    pub layout: &'a Layout,
    /// The columns that the access returns.
    pub shown: Layout,
    keys: Vec<String>,
}

/// A narrow table that serves a route.
pub(super) struct Narrow {
    pub object: Arc<Object>,
    /// The input's columns that follow the keys.
    payload: Vec<ColumnId>,
}

impl<'a> Route<'a> {
    /// `None` for an access to state.
    pub fn new(compiled: &'a Compiled, access: &'a Access) -> Result<Option<Self>> {
        let Source::Input(input) = access.source else { return Ok(None) };
        let Scanned { table, layout, .. } = &compiled.scans[input as usize];
        let shown = layout.project(&access.columns)?;
        let zone = crate::sql::time_zone(&compiled.session);
        let describe = |key: &Key| match key.column.and_then(|position| layout.stored(position)) {
            Some(column) => format!("#{}", column.id),
            None => format!(
                "{} over {:?} in {zone}",
                key.text,
                layout.needed().iter().map(|column| column.id).collect::<Vec<_>>()
            ),
        };
        Ok(Some(Self { access, table: *table, layout, shown, keys: access.keys.iter().map(describe).collect() }))
    }

    pub fn all(compiled: &'a Compiled, plan: &'a Plan) -> Result<Vec<Self>> {
        plan.accesses()
            .iter()
            .filter(|access| !access.keys.is_empty())
            .filter_map(|access| Self::new(compiled, access).transpose())
            .collect()
    }

    fn label(&self) -> String {
        format!("{} by {}", self.table, self.keys.join(", "))
    }

    /// The keys that are columns of the input, each with its place among the keys.
    pub fn plain_keys(&self) -> impl Iterator<Item = (usize, &Column)> {
        let column = |key: &Key| self.layout.stored(key.column?).filter(|column| column.id < system::VERSION);
        self.access.keys.iter().enumerate().filter_map(move |(place, key)| Some((place, column(key)?)))
    }

    /// The columns of a narrow table with this payload: the keys, then the input's columns that are not keys.
    fn narrow_columns(&self, input: &Table, payload: &[ColumnId]) -> Result<Vec<Column>> {
        let keys = self.access.keys.iter().map(|key| tables::exact_type(&key.data_type));
        let types = keys.chain(payload.iter().map(|&id| Ok(input_column(input, id)?.data_type)));
        types.zip(1..).map(|(data_type, id)| Ok(Column::new(id, format!("c{id}"), data_type?))).collect()
    }

    fn payload(&self) -> Vec<ColumnId> {
        self.shown.needed().iter().map(|column| column.id).filter(|id| !self.keys.contains(&format!("#{id}"))).collect()
    }

    /// The first of `candidates` that has the route's keys and all its columns, in their present types.
    pub fn find<'b>(&self, input: &Table, candidates: impl Iterator<Item = &'b Arc<Object>>) -> Result<Option<Narrow>> {
        for object in candidates.filter(|object| catalog::owner(object) == Some(self.table)) {
            let Details::Internal { role: Role::Narrow { keys, columns: payload }, .. } = Details::of(object)? else {
                continue;
            };
            let has_columns = *keys == self.keys && self.payload().iter().all(|id| payload.contains(id));
            let has_lost_one =
                payload.iter().any(|&id| id < system::VERSION && input.def().columns.iter().all(|it| it.id != id));
            if has_columns && !has_lost_one && object.table()?.columns == self.narrow_columns(input, payload)? {
                return Ok(Some(Narrow { object: object.clone(), payload: payload.clone() }));
            }
        }
        Ok(None)
    }

    /// Whether the input's own order, or the statistics of its pages, find a key's rows in a few pages.
    fn prunes_well(&self, input: &Table, most_rows: usize) -> Result<bool> {
        let (def, plain): (_, Vec<Column>) =
            (input.def(), self.plain_keys().map(|(_, column)| column.clone()).collect());
        let is_plain = |id: &ColumnId| plain.iter().any(|column| column.id == *id);
        let leading = def.key.iter().take_while(|id| is_plain(id)).count();
        if leading == self.keys.len() || (def.keyed && leading == def.key.len()) {
            return Ok(true);
        }
        if plain.is_empty() {
            return Ok(false);
        }
        let sample = input.sample(SAMPLED_KEYS, &plain)?;
        let cost = |row| input.lookup_cost(&KeySet::new(def, &sample.slice(row, 1))?);
        Ok((0..sample.len()).map(cost).sum::<Result<usize, _>>()? <= sample.len() * most_rows)
    }

    /// The narrow table's rows for `frame`, which has the input's columns that `Narrow::needed` names.
    fn narrow_rows(&self, narrow: &Narrow, input: &Table, frame: &Frame) -> Result<RecordBatch> {
        let shown = self.shown.batch(frame)?;
        let keys = self.access.keys.iter().map(|key| key.evaluate(&shown).map_err(crate::Error::from));
        let values = keys.chain(narrow.payload.iter().map(|&id| Ok(frame.values(&input_column(input, id)?)?)));
        Ok(RecordBatch::try_from_iter(
            values.enumerate().map(|(at, values)| Ok((at.to_string(), values?))).collect::<Result<Vec<_>>>()?,
        )?)
    }

    /// The narrow table's column that holds one of the input's.
    pub fn place_of(&self, narrow: &Narrow, id: ColumnId) -> ColumnId {
        let as_key = self.keys.iter().position(|key| *key == format!("#{id}"));
        let as_payload = || narrow.payload.iter().position(|&other| other == id).map(|at| self.keys.len() + at);
        as_key.or_else(as_payload).map_or(0, |place| place as ColumnId + 1)
    }
}

fn input_column(input: &Table, id: ColumnId) -> Result<Column> {
    Ok(if [system::SOURCE_TIME, system::ARRIVAL].contains(&id) {
        system::column(id)
    } else {
        input.def().column(id)?.clone()
    })
}

impl Narrow {
    fn needed(&self, route: &Route, input: &Table) -> Result<Vec<Column>> {
        let mut columns = route.shown.needed();
        for &id in &self.payload {
            if columns.iter().all(|column| column.id != id) {
                columns.push(input_column(input, id)?);
            }
        }
        Ok(columns)
    }
}

impl Refresher<'_> {
    /// Brings the view's narrow tables up to date. Where an input has changed much, it first asks which it needs.
    pub fn prepare_narrow_tables(&mut self, compiled: &Compiled, plan: &Plan) -> Result<()> {
        let (mut used, mut reviewed) = (Vec::new(), self.status.reviewed.clone());
        for route in Route::all(compiled, plan)? {
            let input = self.work.txn.table(route.table)?.metered(&self.meter);
            let (rows, state) = (input.object().row_count(), self.work.txn.state());
            let own = self.status.narrow_tables.iter().chain(&used).filter_map(|&id| state.get(id));
            let mut narrow = route.find(&input, own)?;
            let is_large = rows as usize > PAGES_PER_KEY * self.work.db.page_rows;
            if narrow.is_none() && is_large && self.is_due_for_review(&route, &input)? {
                let is_settled = reviewed.get(&route.label()).is_some_and(|then| rows < 2 * then);
                if !is_settled {
                    reviewed.insert(route.label(), rows);
                }
                let pages = if is_settled { PAGES_PER_KEY_LATER } else { PAGES_PER_KEY };
                if !route.prunes_well(&input, pages * self.work.db.page_rows)? {
                    narrow = Some(
                        route
                            .find(&input, catalog::owned(state, route.table))?
                            .map_or_else(|| create(self.work, &route, &input), Ok)?,
                    );
                }
            }
            if let Some(narrow) = narrow {
                if !self.status.narrow_tables.contains(&narrow.object.id) {
                    // Dropping its last other user must conflict with this.
                    self.work.txn.touch(narrow.object.id)?;
                }
                self.catch_up(&route, &narrow, &input)?;
                if !used.contains(&narrow.object.id) {
                    used.push(narrow.object.id);
                }
            }
        }
        let before = std::mem::replace(&mut self.status.narrow_tables, used);
        // One that no longer fits, because a column was widened, is made anew at once.
        let lost: Vec<ObjectId> = before.into_iter().filter(|id| !self.status.narrow_tables.contains(id)).collect();
        self.status.reviewed = if lost.is_empty() { reviewed } else { Default::default() };
        drop_unused(self.work, self.id, &lost)?;
        if lost.is_empty() { Ok(()) } else { self.prepare_narrow_tables(compiled, plan) }
    }

    fn is_due_for_review(&self, route: &Route, input: &Table) -> Result<bool> {
        let rows_then = self.status.reviewed.get(&route.label()).copied().unwrap_or(0);
        Ok(input.object().row_count() >= 2 * rows_then
            || self.changed_rows(input, self.version_of(route.table))? > SMALL_CHANGE_ROWS)
    }

    fn catch_up(&mut self, route: &Route, narrow: &Narrow, input: &Table) -> Result<()> {
        let how = match backlog(self.work, narrow.object.id, input)? {
            None => return Ok(()),
            Some(Backlog::Since(since)) if !self.is_small_change(input, since)? => Backlog::Everything,
            Some(how) => how,
        };
        let columns = narrow.needed(route, input)?;
        if columns.iter().any(|column| column.id == system::ARRIVAL) {
            self.work.txn.need_exact_version();
        }
        let rows = |frame: &Frame| route.narrow_rows(narrow, input, frame);
        take_in(self.work, narrow.object.id, (input, &columns), how, &self.details.time_zone, rows)
    }
}

/// What a narrow table has yet to take in.
pub(super) enum Backlog {
    Since(Version),
    Everything,
}

/// `None` if it is up to date.
pub(super) fn backlog(work: &Work, id: ObjectId, input: &Table) -> Result<Option<Backlog>> {
    Ok(match work.txn.read(id)?.progress.holds.first().map(|hold| reach(&work.txn, hold)) {
        Some(since) if since >= input.object().written => None,
        Some(since) if since >= input.object().floor() => Some(Backlog::Since(since)),
        _ => Some(Backlog::Everything),
    })
}

/// `rows` makes the narrow table's rows from these columns of the input.
pub(super) fn take_in(
    work: &mut Work,
    id: ObjectId,
    (input, columns): (&Table, &[Column]),
    backlog: Backlog,
    zone: &str,
    rows: impl Fn(&Frame) -> Result<RecordBatch>,
) -> Result<()> {
    let changes = match backlog {
        Backlog::Since(since) => work.changes.of(input, since, columns, allowance(&work.db), input.meter())?,
        Backlog::Everything => None,
    };
    match changes {
        Some(changes) => {
            let change = Delta { rows: rows(&changes)?, weights: data::weights(&changes) };
            tables::write(work, id, &change.consolidate()?, zone)?;
        }
        None => {
            let def = work.txn.read(id)?.table()?.clone();
            let mut staging = work.db.store.unordered_staging();
            for frame in Task::run(input.scan(columns, None)?) {
                evenkeel_error::interrupt::check()?;
                staging.push(&def, tables::to_frame(&rows(&frame?)?, &def.columns, zone)?)?;
            }
            work.txn.truncate(id)?;
            work.txn.apply(id, &staging.finish()?)?;
        }
    }
    let hold = Hold {
        table: input.object().id,
        version: work.txn.state().version,
        max_lag: Some(super::refresh::MAX_LAG),
        columns: holds::own_columns(columns),
    };
    Ok(work.txn.set_progress(id, Progress { holds: vec![hold], ..Progress::default() })?)
}

fn create(work: &mut Work, route: &Route, input: &Table) -> Result<Narrow> {
    let payload = route.payload();
    let role = Role::Narrow { keys: route.keys.clone(), columns: payload.clone() };
    let id = create_table(work, route.table, role, route.narrow_columns(input, &payload)?)?;
    Ok(Narrow { object: work.txn.read(id)?.clone(), payload })
}

pub(super) fn create_table(work: &mut Work, owner: ObjectId, role: Role, columns: Vec<Column>) -> Result<ObjectId> {
    let id = Transaction::new_id();
    let def = tables::definition(columns, &[], false);
    let name = catalog::internal_name(format!("{id}-narrow"));
    work.txn.create(id, Details::Internal { owner, role }.definition(name, Some(def))?)?;
    Ok(id)
}

/// Drops those of `candidates` that no view or index but `leaving` uses.
pub(super) fn drop_unused(work: &mut Work, leaving: ObjectId, candidates: &[ObjectId]) -> Result<()> {
    let mut unused: BTreeSet<ObjectId> =
        candidates.iter().copied().filter(|&id| work.txn.state().get(id).is_some()).collect();
    if unused.is_empty() {
        return Ok(());
    }
    let views = [ObjectKind::MaterializedView, ObjectKind::Pipeline]
        .map(|kind| catalog::having(work.txn.state(), Trait::Kind(kind)));
    for view in views.concat().into_iter().filter(|view| view.id != leaving) {
        let used = catalog::progress::<Status>(view)?.narrow_tables;
        unused.retain(|id| !used.contains(id));
    }
    for owner in candidates.iter().filter_map(|&id| catalog::owner(work.txn.state().get(id)?)) {
        let indexes = catalog::indexes(work.txn.state(), owner);
        unused.retain(|&id| !indexes.iter().any(|(index, details)| index.id != leaving && details.entries == Some(id)));
    }
    unused.into_iter().try_for_each(|id| Ok(work.txn.drop_object(id)?))
}

/// For an object that is being dropped.
pub(crate) fn release_narrow_tables(work: &mut Work, object: &Object) -> Result<()> {
    if let Some(index) = Details::of(object).ok().and_then(Details::index) {
        return drop_unused(work, object.id, index.entries.as_slice());
    }
    if !catalog::is_refreshed(object) {
        return Ok(());
    }
    drop_unused(work, object.id, &catalog::progress::<Status>(object)?.narrow_tables)
}
