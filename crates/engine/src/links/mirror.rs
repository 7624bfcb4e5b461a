//! The part of a [`Feed`] that keeps tables equal to another database's: their columns, copies and changes.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int64Array, UInt8Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use evenkeel_store::{
    Change, ChangeKind, Column, ColumnId, Frame, ObjectId, Op, Replacement, Sorter, Source, Staging, TableDef, Task,
    Transaction, system,
};

use super::{Feed, LinkProgress, sql_name};
use crate::catalog::{self, Details, TableDetails};
use crate::sql::{self, Alteration, ObjectKind, Statement};
use crate::work::Work;
use crate::write::Target;
use crate::{Error, Result, ddl};

/// Marks a table's positions as a mirror's own.
const FAMILY: &str = "mirror";

#[derive(Clone, Debug)]
pub struct TableShape {
    pub name: sql::Name,
    pub columns: Vec<(String, DataType)>,
    /// Empty for a table without one.
    pub key: Vec<String>,
}

/// Rows of a copy, which have only `columns` and `times`, or changes.
#[derive(Default)]
pub struct MirrorRows {
    pub columns: Vec<(ColumnId, ArrayRef)>,
    pub times: Vec<i64>,
    /// Without a key, a delete has the whole row. With one, an insert that leaves values out is half of a key change.
    pub ops: Vec<evenkeel_formats::Op>,
    pub positions: Option<BinaryArray>,
    /// The values that stayed as they were, and were left out.
    pub unchanged: Vec<(ColumnId, BooleanBuffer)>,
}

/// A table's name, columns and primary key.
type Outline = (sql::Name, Vec<Column>, Vec<ColumnId>);

/// How a table differs from its source, in rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Difference {
    pub table: String,
    pub missing: u64,
    pub extra: u64,
    pub different: u64,
}

/// One table's rows since its columns last changed.
pub(super) struct Pending {
    target: Target,
    staging: Staging,
    /// The deleted rows of a table without a key.
    removed: Sorter,
    is_copy: bool,
}

pub(crate) fn create_if_missing(work: &mut Work, shape: &TableShape, id: ObjectId) -> Result<()> {
    let name = catalog::qualify(&shape.name);
    if work.txn.state().find(&name).is_some() {
        return Ok(());
    }
    if catalog::claim_schema(&mut work.txn, &name).is_err() {
        ddl::run(work, &Statement::CreateSchema { name: name.schema.clone(), if_not_exists: false })?;
    }
    let columns = shape.columns.iter().zip(1..).map(|((name, of), id)| Column::new(id, name, of.clone())).collect();
    let mut def = TableDef { columns, retention: Some(ddl::DEFAULT_RETENTION), ..TableDef::default() };
    let key = shape.key.iter().map(|name| Ok(ddl::column_named(&def.columns, name)?.id));
    let details = TableDetails { primary_key: key.collect::<Result<_>>()?, ..TableDetails::default() };
    ddl::arrange(&mut def, &details);
    Ok(work.txn.create(id, Details::Table(details).definition(name, Some(def))?)?)
}

impl Feed {
    /// The table to mirror `shape` in: a new one, an empty one, or one that a source has left.
    pub fn adopt(&mut self, shape: &TableShape) -> Result<ObjectId> {
        let (new_id, own, source) = (Transaction::new_id(), shape.clone(), self.link.id);
        let existing = self.draft()?.txn.state().find(&catalog::qualify(&shape.name)).map(|table| table.id);
        let id = existing.unwrap_or(new_id);
        self.define(move |work| {
            create_if_missing(work, &own, id)?;
            let table = work.txn.read(id).map_err(|_| Error::conflict(format!("{} was made meanwhile", own.name)))?;
            catalog::writable_details(work.txn.state(), table)?;
            let refuse = |why: String| {
                Err(Error::invalid(format!(
                    "table {} {why}: drop or rename it, or give this source another schema",
                    own.name
                )))
            };
            for other in catalog::of_kind(work.txn.state(), ObjectKind::Source).into_iter().filter(|it| it.id != source)
            {
                if catalog::progress::<LinkProgress>(other)?.tables.contains(&id) {
                    return refuse(format!("is written by {}", catalog::describe(other)));
                }
            }
            match table.row_count() == 0 || table.table()?.source.as_ref().is_some_and(|it| it.family == FAMILY) {
                true => Ok(()),
                false => refuse("has rows that no source gave it".into()),
            }
        })?;
        Ok(id)
    }

    /// `None` once the table has been dropped.
    pub fn shape(&self, table: ObjectId) -> Result<Option<Outline>> {
        let view = self.view()?;
        let Some(table) = view.txn.state().get(table) else { return Ok(None) };
        Ok(Some((sql_name(table.name()), table.table()?.columns.clone(), catalog::table_details(table)?.primary_key)))
    }

    /// It is refused where `ALTER TABLE` would be.
    pub fn alter(&mut self, table: ObjectId, change: Alteration) -> Result<()> {
        self.tables.insert(table);
        if self.pending.get(&table).is_some_and(|pending| !pending.is_copy) {
            self.close(table)?;
        }
        self.define(move |work| {
            let (name, changes) = (sql_name(work.txn.read(table)?.name()), vec![change.clone()]);
            ddl::run(work, &Statement::Alter { kind: ObjectKind::Table, name, if_exists: false, changes }).map(drop)
        })?;
        let def = self.draft()?.txn.read(table)?.table()?.clone();
        self.pending.entry(table).and_modify(|copy| copy.target.def = def);
        Ok(())
    }

    fn open(&mut self, table: ObjectId, is_copy: bool) -> Result<&mut Pending> {
        let pending = match self.pending.remove(&table) {
            Some(pending) => pending,
            None => {
                let draft = self.draft()?;
                let (mut target, store) = (Target::open(draft, table)?, &draft.db.store);
                let staging = if is_copy { store.unordered_staging() } else { store.staging() };
                target.is_replaced = is_copy;
                Pending { target, staging, removed: store.sorter(Vec::new()), is_copy }
            }
        };
        self.tables.insert(table);
        Ok(self.pending.entry(table).or_insert(pending))
    }

    /// The rows that are pushed until the next commit replace the table's, under a new epoch.
    pub fn start_copy(&mut self, table: ObjectId) -> Result<()> {
        self.close(table)?;
        self.open(table, true).map(drop)
    }

    /// Gives up a copy that has been started.
    pub fn abandon_copy(&mut self, table: ObjectId) {
        self.pending.remove(&table);
    }

    pub fn truncate(&mut self, table: ObjectId, position: &[u8], time: i64) -> Result<()> {
        self.close(table)?;
        self.open(table, false)?.staging.truncate(Some(position.to_vec()), Some(time));
        Ok(())
    }

    pub fn push(&mut self, table: ObjectId, rows: MirrorRows) -> Result<()> {
        use evenkeel_formats::Op as Given;
        let Pending { target, staging, removed, .. } = self.open(table, false)?;
        let mut frame = Frame::new(rows.times.len()).with(system::SOURCE_TIME, Arc::new(Int64Array::from(rows.times)));
        rows.columns.into_iter().for_each(|(id, values)| frame.set(id, values));
        let Some(positions) = rows.positions else { return target.stage(staging, frame) };
        if !target.def.keyed {
            removed.push(frame.filter_by(|row| rows.ops[row] == Given::Delete)?)?;
            return target.stage(staging, frame.filter_by(|row| rows.ops[row] != Given::Delete)?);
        }
        let op = |(row, op): (usize, &Given)| match op {
            Given::Delete => Op::DELETE.0,
            Given::Insert if rows.unchanged.iter().any(|(_, left_out)| left_out.value(row)) => Op::UPSERT.moved().0,
            Given::Insert | Given::Update => Op::UPSERT.0,
        };
        frame.set(system::OP, Arc::new(UInt8Array::from_iter_values(rows.ops.iter().enumerate().map(op))));
        if !rows.unchanged.is_empty() {
            Staging::leave_out(&mut frame, &rows.unchanged);
        }
        target.stage(staging, frame.with(system::POSITION, Arc::new(positions)))
    }

    /// Makes the table's pending rows a step.
    pub fn close(&mut self, table: ObjectId) -> Result<()> {
        let Some(Pending { staging, removed, is_copy, .. }) = self.pending.remove(&table) else { return Ok(()) };
        let (staged, removed) = (staging.finish()?, removed.finish()?);
        let source = Source { family: FAMILY.into(), name: Some(self.link.name.clone()) };
        self.steps.push(Box::new(move |work| {
            if is_copy {
                work.txn.forget_positions(table)?;
                work.txn.replace(table, &staged, &Replacement::default())?;
                return Ok(work
                    .txn
                    .define(table, |it| it.table.iter_mut().for_each(|def| def.source = Some(source.clone())))?);
            }
            let applied = work.txn.apply(table, &staged)?;
            crate::load::set_aside(work, table, &applied.too_old)?;
            removed.iter().try_for_each(|rows| work.txn.retract(table, rows?)).map_err(|error| match error {
                evenkeel_store::Error::Internal(cause) => Error::invalid(format!("{cause}: RESYNC repairs it")),
                other => other.into(),
            })
        }));
        Ok(())
    }

    pub(super) fn close_all(&mut self) -> Result<()> {
        self.pending.keys().copied().collect::<Vec<_>>().into_iter().try_for_each(|table| self.close(table))
    }

    /// What a commit would change in each table, had nothing been written since [`Feed::pin`]. Nothing is kept.
    pub fn compare(mut self) -> Result<Vec<Difference>> {
        self.close_all()?;
        let mut work = self.view()?;
        work = Work { txn: work.txn.restarted(), ..work };
        self.steps.iter().try_for_each(|step| step(&mut work))?;
        let compare = |&id: &ObjectId| {
            let table = work.txn.table(id)?;
            let mut found = Difference { table: table.object().name().to_string(), ..Difference::default() };
            let changes = Task::run(table.changes(work.txn.base().version, &table.def().columns, false));
            for frame in table.feed(ChangeKind::MinDelta, changes)? {
                let frame = frame?;
                for change in (0..frame.len()).map(frame.codes(system::CHANGE)).map(Change::of) {
                    found.missing += u64::from(change == Change::Append);
                    found.extra += u64::from(change == Change::Delete);
                    found.different += u64::from(change == Change::UpdateAfter);
                }
            }
            Ok(found)
        };
        self.tables.iter().map(compare).collect()
    }
}
