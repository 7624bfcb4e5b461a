//! `ALTER`. Views and streams know tables and columns by id, so they follow renames.

use evenkeel_store::{Column, ColumnId, Name, ObjectId, TableDef};

use super::shape::{self, column_named, ids_named};
use super::table::{default_value, new_column};
use crate::catalog::{self, Details, TableDetails};
use crate::sql::{Alteration, ColumnDefinition, Period};
use crate::work::Work;
use crate::{Error, Result, streams, views};

pub(super) fn run(work: &mut Work, id: ObjectId, change: &Alteration) -> Result<()> {
    let object = work.txn.read(id)?.clone();
    match (Details::of(&object)?, change) {
        (_, Alteration::Rename(to)) => {
            let name = Name::new(to.schema.as_ref().unwrap_or(&object.name().schema), &to.name);
            catalog::claim_schema(&mut work.txn, &name)?;
            Ok(work.txn.define(id, |definition| definition.name = name)?)
        }
        (Details::Table(mut details), _) => {
            let mut def = object.table()?.clone();
            let affected = table(work, id, &mut def, &mut details, change)?;
            work.txn.define(id, |definition| definition.table = Some(def))?;
            Details::Table(details).save(&mut work.txn, id)?;
            affected.map_or(Ok(()), |column| views::check_dependents(work, id, &column))
        }
        (Details::MaterializedView(_), Alteration::SetOptions(options)) => views::set_options(work, id, options),
        (Details::Stream(mut stream), Alteration::SetOptions(options)) => {
            options.check(&["max_lag"])?;
            stream.max_lag = options.duration("max_lag")?.map_or(stream.max_lag, Period::micros);
            Details::Stream(stream.clone()).save(&mut work.txn, id)?;
            streams::save(work, id, &stream, &catalog::progress(&object)?)
        }
        _ => Err(Error::invalid(format!("{} cannot be changed in this way", catalog::describe(&object)))),
    }
}

/// Returns the column that was dropped or retyped, since that can break a view.
fn table(
    work: &mut Work,
    id: ObjectId,
    def: &mut TableDef,
    details: &mut TableDetails,
    change: &Alteration,
) -> Result<Option<Column>> {
    let has = |def: &TableDef, name: &str| def.columns.iter().any(|column| column.name == name);
    match change {
        Alteration::AddColumn { column, if_not_exists: true } if has(def, &column.name) => {
            work.notices.push(format!("column {} already exists: skipped", column.name));
        }
        Alteration::AddColumn { column: ColumnDefinition { name, .. }, .. }
        | Alteration::RenameColumn { to: name, .. }
            if has(def, name) =>
        {
            return Err(Error::invalid(format!("column {name} already exists")));
        }
        Alteration::AddColumn { column, .. } => add_column(work, id, def, column)?,
        Alteration::DropColumn { name, if_exists: true } if column_named(&def.columns, name).is_err() => {
            work.notices.push(format!("column {name} does not exist: skipped"));
        }
        Alteration::DropColumn { name, .. } => return drop_column(work, def, details, name).map(Some),
        Alteration::RenameColumn { from, to } => column_mut(def, from)?.name.clone_from(to),
        Alteration::SetType { column, data_type } => {
            let column = column_named(&def.columns, column)?.clone();
            shape::widen(def, details, column.id, data_type)?;
            return Ok(Some(column));
        }
        Alteration::SetDefault { column, default } => {
            let column = column_mut(def, column)?;
            column.default.clone_from(default);
            default_value(work, column)?;
        }
        Alteration::DropNotNull { column } => match column_mut(def, column)? {
            column if details.primary_key.contains(&column.id) => {
                return Err(Error::invalid(format!(
                    "column {} is part of the primary key, which cannot be NULL",
                    column.name
                )));
            }
            column => column.not_null = false,
        },
        Alteration::SetOptions(options) => {
            let sequence = details.sequence.clone();
            shape::set_options(def, details, options)?;
            if details.sequence != sequence && work.txn.read(id)?.row_count() > 0 {
                return Err(Error::invalid(
                    "option sequence cannot change while the table has rows, whose positions follow the old one: copy them into a new table",
                ));
            }
            if details.sequence != sequence {
                def.start_epoch();
            }
        }
        Alteration::ClusterBy(columns) => {
            details.cluster_by = ids_named(&def.columns, columns)?;
            shape::arrange(def, details);
        }
        Alteration::Rename(_) => {}
    }
    Ok(None)
}

fn column_mut<'a>(def: &'a mut TableDef, name: &str) -> Result<&'a mut Column> {
    let id = column_named(&def.columns, name)?.id;
    def.columns.iter_mut().find(|column| column.id == id).ok_or_else(|| Error::internal("a column vanished"))
}

fn add_column(work: &Work, id: ObjectId, def: &mut TableDef, declared: &ColumnDefinition) -> Result<()> {
    let mut column = new_column(work, declared, def.next_column_id())?;
    let has_rows = work.txn.read(id)?.row_count() > 0;
    let refuse = |why: &str| Err(Error::invalid(format!("column {} {why}", declared.name)));
    match default_value(work, &column)?.filter(|value| value.null_count() == 0) {
        Some(value) if has_rows && default_value(work, &column)?.is_some_and(|again| *again != *value) => {
            return refuse(
                "has a default that differs from row to row: add it without one, UPDATE it, then SET DEFAULT",
            );
        }
        Some(value) => column.set_initial(value)?,
        None if column.not_null && has_rows => {
            return refuse("is NOT NULL, so it needs a DEFAULT for the rows that the table has");
        }
        None => {}
    }
    def.columns.push(column);
    Ok(())
}

fn drop_column(work: &Work, def: &mut TableDef, details: &TableDetails, name: &str) -> Result<Column> {
    let column = column_named(&def.columns, name)?.clone();
    let uses: [(&[ColumnId], &str); 4] = [
        (&details.primary_key, "part of the primary key"),
        (&details.partition_by, "in PARTITION BY"),
        (&details.cluster_by, "in CLUSTER BY"),
        (&details.sequence, "the table's sequence"),
    ];
    let why = uses.iter().find(|(ids, _)| ids.contains(&column.id)).map(|(_, why)| *why);
    if let Some(why) = why.or((def.columns.len() == 1).then_some("the table's only column")) {
        return Err(Error::invalid(format!("column {name} cannot be dropped: it is {why}")));
    }
    def.columns.retain(|other| other.id != column.id);
    def.retired.push((column.clone(), work.txn.state().version));
    Ok(column)
}
