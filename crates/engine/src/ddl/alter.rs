//! `ALTER`. Views and streams know tables and columns by id, so they follow renames.

use arrow::datatypes::DataType;
use evenkeel_formats::widens;
use evenkeel_functions::{Context, cast_context};
use evenkeel_store::{Column, ColumnId, Name, Object, ObjectId, TableDef, Task};

use super::table::{default_value, new_column};
use super::{retype, watermark};
use crate::catalog::{self, Details, SqlColumn, TableDetails, column_named, ids_named, options};
use crate::sql::{Alteration, ColumnDefinition, Dialect, ObjectKind, declared_name, quote_name};
use crate::work::Work;
use crate::write::{Target, assign};
use crate::{Error, Result, streams, views};
use evenkeel_error::Code;

pub(crate) fn run(work: &mut Work, id: ObjectId, change: &Alteration) -> Result<()> {
    let object = work.txn.read(id)?.clone();
    match (Details::of(&object)?.clone(), change) {
        (Details::Source(_) | Details::Sink(_), _) => super::link::alter(work, &object, change),
        (Details::Index(_), Alteration::Rename(to)) => super::index::rename(work, &object, to),
        (_, Alteration::Rename(to)) => {
            rename(work, &object, Name::new(to.schema.as_ref().unwrap_or(&object.name().schema), &to.name))
        }
        (_, Alteration::SetSchema(schema)) => rename(work, &object, Name::new(schema, &object.name().name)),
        (Details::Table(_), Alteration::AddConstraint(constraint)) => {
            super::add_constraint(work, id, constraint).map(drop)
        }
        (Details::Table(_), Alteration::DropConstraint { name, if_exists }) => {
            super::assertion::drop_constraint(work, &object, name, *if_exists)
        }
        (Details::Table(_), _) if let Some((own, wanted, value)) = rewriting(work, object.table()?, change)? => {
            let context = format!("column {} cannot become {}", own.name, declared_name(&wanted.sql_type()));
            retype::using(work, id, &own, &wanted, &value).map_err(|error| error.context(context))
        }
        (Details::Table(_), _) => {
            let affected = unguarded(work, id, change)?;
            affected.filter(|_| !work.is_deploying).map_or(Ok(()), |column| views::check_dependents(work, id, &column))
        }
        (Details::MaterializedView(_) | Details::Pipeline(_), Alteration::SetOptions(options)) => {
            views::set_options(work, id, options)
        }
        (Details::Stream(mut stream), Alteration::SetOptions(options)) => {
            options::set_for_stream(&mut stream, options)?;
            Details::Stream(stream.clone()).save(&mut work.txn, id)?;
            streams::save(work, id, &stream, &catalog::progress(&object)?)
        }
        _ => Err(Error::invalid(format!("{} cannot be changed in this way", catalog::describe(&object)))),
    }
}

fn rename(work: &mut Work, object: &Object, name: Name) -> Result<()> {
    let schemas = [&object.name().schema, &name.schema];
    if schemas[0] != schemas[1] && schemas.iter().any(|schema| catalog::is_temporary(work.txn.state(), schema)) {
        return Err(Code::NotSupported.error("an object cannot move into or out of a temporary schema"));
    }
    work.claim_schema(&name)?;
    if catalog::kind(object) == Some(ObjectKind::Pipeline) {
        views::tag_late_rows(work, object.id)?;
    }
    super::index::move_with_table(work, object.id, &name.schema)?;
    Ok(work.txn.define(object.id, |definition| definition.name = name)?)
}

/// For a change of type that computes the values anew: the column, what it becomes, and the new value as SQL.
fn rewriting(work: &Work, def: &TableDef, change: &Alteration) -> Result<Option<(Column, ColumnDefinition, String)>> {
    let Alteration::SetType { column, data_type, declared, using } = change else { return Ok(None) };
    let own = column_named(&def.columns, column)?;
    let wanted = ColumnDefinition {
        declared: declared.clone(),
        ..ColumnDefinition::held_as(own.name.clone(), data_type.clone())
    };
    let is_in_place = own.data_type == *data_type || widens(&own.data_type, data_type);
    let is_assignable = cast_context(&own.sql_type(), &wanted.sql_type()).is_some_and(|it| it <= Context::Assignment);
    let value = match using {
        Some(value) => value.clone(),
        None if work.dialect() == Dialect::Postgres && is_assignable && !is_in_place => quote_name(&own.name),
        None => return Ok(None),
    };
    Ok(Some((own.clone(), wanted, value)))
}

/// Alters a table whatever becomes of its views. Returns the column that was dropped or retyped, which can break one.
pub(crate) fn unguarded(work: &mut Work, id: ObjectId, change: &Alteration) -> Result<Option<Column>> {
    let object = work.txn.read(id)?.clone();
    let mut details = match change {
        Alteration::SetOptions(options) if options::leave_rows_alone(options) => {
            catalog::table_details(&object)?.clone()
        }
        _ => catalog::writable_details(work.txn.state(), &object)?.clone(),
    };
    let mut def = object.table()?.clone();
    let sequence = details.sequence.clone();
    let affected = table(work, id, &mut def, &mut details, change)?;
    let has_new_sequence = details.sequence != sequence;
    let comment = |column: &Column| {
        let old_name = &object.table().ok()?.column(column.id).ok()?.name;
        Some((column.name.clone(), object.definition.comments.columns.get(old_name)?.clone()))
    };
    let comments = def.columns.iter().filter_map(comment).collect();
    views::define_table(work, id, def)?;
    work.txn.define(id, |definition| definition.comments.columns = comments)?;
    Details::Table(details).save(&mut work.txn, id)?;
    if has_new_sequence {
        reposition(work, id)?;
    }
    Ok(affected)
}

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
            return Err(Code::DuplicateColumn.error(format!("column {name} already exists")));
        }
        Alteration::AddColumn { column, .. } => add_column(work, id, def, column)?,
        Alteration::DropColumn { name, if_exists: true } if column_named(&def.columns, name).is_err() => {
            work.notices.push(format!("column {name} does not exist: skipped"));
        }
        Alteration::DropColumn { name, .. } => {
            let column = drop_column(work, def, details, name)?;
            details.inferred.retain(|&id| id != column.id);
            return Ok(Some(column));
        }
        Alteration::RenameColumn { from, to } => column_mut(def, from)?.name.clone_from(to),
        Alteration::SetType { column, data_type, declared, .. } => {
            let column = column_named(&def.columns, column)?.clone();
            match *data_type == DataType::Utf8 && column.data_type != DataType::Utf8 {
                true => retype_as_text(work, id, def, details, &column)?,
                false => catalog::widen(def, details, column.id, data_type)?,
            }
            let retyped = column_mut(def, &column.name)?;
            retyped.declare(declared.clone())?;
            if work.dialect() == Dialect::Postgres && declared.is_some() {
                let fits = |values: &_| assign(values, retyped, Dialect::Postgres, work.zone()).map(drop);
                retype::check_values(work, id, &column, fits)
                    .map_err(|it| it.context(format!("column {}", column.name)))?;
            }
            details.inferred.retain(|&id| id != column.id);
            return Ok(Some(column));
        }
        Alteration::SetDefault { column, default, dialect } => {
            let column = column_mut(def, column)?;
            column.set_default(default.clone(), dialect.unwrap_or(work.dialect()))?;
            default_value(work, column)?;
        }
        Alteration::SetNotNull { column } => {
            let column = column_mut(def, column)?;
            retype::refuse_nulls(work, id, column)?;
            column.not_null = true;
        }
        Alteration::DropNotNull { column } => match column_mut(def, column)? {
            column if details.primary_key.contains(&column.id) => {
                return Err(Code::NotNull
                    .error(format!("column {} is part of the primary key, which cannot be NULL", column.name)));
            }
            column => column.not_null = false,
        },
        Alteration::SetOptions(options) => options::set_for_table(def, details, options)?,
        Alteration::ClusterBy(columns) => {
            details.cluster_by = ids_named(&def.columns, columns)?;
            catalog::arrange(def, details);
        }
        Alteration::SetWatermark(Some(clause)) => details.watermark = Some(watermark::rule(work, def, clause)?),
        Alteration::SetWatermark(None) => {
            (details.idle_timeout, details.max_future) = (None, None);
            return Ok(details.watermark.take().and_then(|rule| def.column(rule.column).ok().cloned()));
        }
        Alteration::Rename(_)
        | Alteration::SetSchema(_)
        | Alteration::AddConstraint(_)
        | Alteration::DropConstraint { .. }
        | Alteration::Resync
        | Alteration::Pause
        | Alteration::Resume => {}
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
    crate::sql::check_columns(def.columns.len())?;
    Ok(())
}

fn drop_column(work: &Work, def: &mut TableDef, details: &TableDetails, name: &str) -> Result<Column> {
    let column = column_named(&def.columns, name)?.clone();
    if let Some(why) = role(details, column.id).or((def.columns.len() == 1).then_some("the table's only column")) {
        return Err(Code::HasDependents.error(format!("column {name} cannot be dropped: it is {why}")));
    }
    def.columns.retain(|other| other.id != column.id);
    def.retired.push((column.clone(), work.txn.state().version));
    Ok(column)
}

/// What the table needs the column for, besides its values.
pub(super) fn role(details: &TableDetails, column: ColumnId) -> Option<&'static str> {
    let watermarked = Vec::from_iter(details.watermark.map(|rule| rule.column));
    let roles = [
        (&details.primary_key, "part of the primary key"),
        (&details.partition_by, "in PARTITION BY"),
        (&details.cluster_by, "in CLUSTER BY"),
        (&details.sequence, "the table's sequence"),
        (&watermarked, "the time of the table's WATERMARK"),
    ];
    roles.iter().find(|(ids, _)| ids.contains(&column)).map(|(_, role)| *role)
}

/// Text holds every number and boolean, but in another order, so nothing may be built on the old one.
fn retype_as_text(
    work: &Work,
    id: ObjectId,
    def: &mut TableDef,
    details: &TableDetails,
    column: &Column,
) -> Result<()> {
    let refuse = |why: String| Err(Error::invalid(format!("column {} cannot become TEXT: {why}", column.name)));
    let dependents = catalog::all_dependents(work.txn.state(), id);
    if let Some(role) = role(details, column.id) {
        return refuse(format!("it is {role}; copy the rows into a new table"));
    }
    if !column.data_type.is_numeric() && column.data_type != DataType::Boolean {
        return refuse("add a new one and UPDATE it instead".into());
    }
    if let Some(view) = dependents.iter().find(|view| catalog::is_refreshed(view)) {
        return refuse(format!("drop {} first, and create it again afterwards", catalog::describe(view)));
    }
    column_mut(def, &column.name)?.data_type = DataType::Utf8;
    Ok(())
}

/// Positions under another sequence do not compare, so each row gets its new one in a new epoch.
fn reposition(work: &mut Work, id: ObjectId) -> Result<()> {
    work.txn.forget_positions(id)?;
    let (target, mut staging) = (Target::open(work, id)?, work.db.store.staging());
    if target.details.sequence.is_empty() {
        return Ok(());
    }
    for rows in Task::run(work.txn.table(id)?.scan(&target.def.columns, None)?) {
        let rows = rows?;
        let values = target.def.columns.iter().map(|column| rows.values(column)).collect::<Result<Vec<_>, _>>()?;
        staging.push(&target.def, target.with_sequence(target.assign_some(&values, rows.len(), |_| false)?)?)?;
    }
    work.txn.apply(id, &staging.finish()?)?;
    Ok(())
}
