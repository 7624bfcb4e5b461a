//! Statements that create, change and drop objects.

mod alter;
mod assertion;
mod comment;
mod create;
mod drop;
mod function;
mod grant;
mod index;
mod like;
mod link;
mod retype;
mod rights;
mod table;
mod user;
mod watermark;

use evenkeel_store::{Name as StoredName, ObjectId};

pub(crate) use self::alter::{run as alter, unguarded as alter_unguarded};
pub(crate) use self::assertion::add_constraint;
pub(crate) use self::comment::{set as set_comment, subject as comment_subject};
pub(crate) use self::create::dialect_of;
pub(crate) use self::drop::objects as drop_objects;
pub(crate) use self::function::check_and_rebind;
pub(crate) use self::grant::{claim_user, named_grants, run as change_grants};
pub(crate) use self::link::{create_if_missing, ensure_schema};
pub(crate) use self::retype::{Rows as Rewrite, forbid_nulls, rewrite_column};
pub(crate) use self::rights::within_rights;
pub(crate) use self::user::run as change_user;
use crate::catalog::assertions::shown_kind;
use crate::sql::{Comment, CreateIndex, Ddl, IfExists, Name, ObjectKind};
use crate::work::Work;
use crate::write::loaded_files;
use crate::{Error, Result, catalog, views};
use evenkeel_error::Code;

/// The existing objects that a statement writes, which are locked before it starts.
pub(crate) fn targets(statement: &Ddl) -> Vec<Name> {
    match statement {
        Ddl::CreateTable(create) => vec![create.name.clone()],
        Ddl::CreateView(create) | Ddl::CreateAssertion(create) => vec![create.name.clone()],
        Ddl::CreatePipeline(create) => vec![create.name.clone()],
        Ddl::Alter { name, .. }
        | Ddl::Refresh { name, .. }
        | Ddl::RefreshPipeline(name)
        | Ddl::Comment(Comment { name, .. })
        | Ddl::CreateIndex(CreateIndex { table: name, .. })
        | Ddl::Restore { table: name, .. } => {
            vec![name.clone()]
        }
        Ddl::Drop { names, .. } | Ddl::Truncate(names) => names.clone(),
        Ddl::CreateStream { .. }
        | Ddl::CreateLink(_)
        | Ddl::CreateSchema { .. }
        | Ddl::CreateTag { .. }
        | Ddl::CreateFunction(_)
        | Ddl::DropFunctions { .. }
        | Ddl::AlterDatabase { .. } => Vec::new(),
    }
}

/// It leaves pipelines to its caller, who must judge whether they can go on.
pub(crate) fn run(work: &mut Work, statement: &Ddl) -> Result<()> {
    match statement {
        Ddl::CreateTable(create) => table::create(work, create),
        Ddl::CreateView(create) if create.materialized => create::view(work, create, ObjectKind::MaterializedView),
        Ddl::CreateView(create) => create::view(work, create, ObjectKind::View),
        Ddl::CreateAssertion(create) => assertion::create(work, create, None),
        Ddl::CreatePipeline(create) => create::pipeline(work, create),
        Ddl::CreateStream { name, source, options, if_exists } => {
            create::stream(work, name, source, options, *if_exists)
        }
        Ddl::CreateLink(create) => link::create(work, create),
        Ddl::CreateFunction(create) => function::create(work, create),
        Ddl::CreateIndex(create) => index::create(work, create),
        Ddl::DropFunctions { functions, if_exists, cascade } => functions
            .iter()
            .try_for_each(|(name, types)| function::drop(work, name, types.as_deref(), *if_exists, *cascade)),
        Ddl::AlterDatabase { dialect } => create::database_settings(work, *dialect),
        Ddl::Comment(comment) => comment::run(work, comment),
        Ddl::CreateSchema { name, if_not_exists } => create::schema(work, name, *if_not_exists),
        Ddl::CreateTag { name, if_exists } => create::tag(work, name, *if_exists),
        Ddl::Alter { kind, name, if_exists, changes } => {
            // As in PostgreSQL, ALTER TABLE also takes a view. What it asks for must suit one.
            let actual = work.txn.state().find(&catalog::qualify(name)).and_then(|object| catalog::kind(object));
            let is_view = matches!(actual, Some(ObjectKind::View | ObjectKind::MaterializedView));
            let kind = actual.filter(|_| is_view && *kind == ObjectKind::Table).unwrap_or(*kind);
            let Some(id) = existing(work, kind, name, *if_exists)? else { return Ok(()) };
            changes.iter().try_for_each(|change| alter::run(work, id, change))
        }
        Ddl::Drop { kind, names, if_exists, cascade } => {
            let found = names.iter().filter_map(|name| existing(work, *kind, name, *if_exists).transpose());
            let ids = found.collect::<Result<Vec<_>>>()?;
            drop::objects(work, &ids, *cascade)
        }
        Ddl::Refresh { name, mode } => views::request_refresh(work, ObjectKind::MaterializedView, name, *mode),
        Ddl::RefreshPipeline(name) => views::request_refresh(work, ObjectKind::Pipeline, name, None),
        Ddl::Restore { table, to } => table::restore(work, table, to),
        Ddl::Truncate(names) => truncate(work, names),
    }
}

fn truncate(work: &mut Work, names: &[Name]) -> Result<()> {
    for name in names {
        let table = catalog::find(work.txn.state(), name)?.clone();
        catalog::writable_details(work.txn.state(), &table)?;
        work.txn.truncate(table.id)?;
        loaded_files::forget_loads(work, table.id, 0)?;
    }
    Ok(())
}

/// The object that `ALTER` or `DROP` names, unless it is missing and may be.
pub(crate) fn existing(work: &mut Work, kind: ObjectKind, name: &Name, if_exists: bool) -> Result<Option<ObjectId>> {
    let missing = || {
        let code = if kind == ObjectKind::Schema { Code::UndefinedSchema } else { Code::UndefinedTable };
        code.error(format!("{kind} {name} does not exist"))
    };
    let Some(object) = work.txn.state().find(&catalog::filed_name(kind, name)) else {
        if if_exists {
            work.notices.push(format!("{kind} {name} does not exist: skipped"));
            return Ok(None);
        }
        let with_hint = catalog::find(work.txn.state(), name).err().filter(|_| kind == ObjectKind::Table);
        return Err(with_hint.unwrap_or_else(missing));
    };
    match shown_kind(object) {
        Some(actual) if actual == kind => Ok(Some(object.id)),
        Some(actual) => Err(Error::invalid(format!(
            "{name} is {}, not {}: write {}",
            actual.with_article(),
            kind.with_article(),
            actual.to_string().to_uppercase()
        ))),
        None => Err(missing()),
    }
}

/// What `CREATE` finds under its name.
enum Slot {
    Free,
    /// Taken, and `IF NOT EXISTS` was given.
    Keep,
    Replace(ObjectId),
}

fn slot(work: &mut Work, kind: ObjectKind, name: &StoredName, if_exists: IfExists) -> Result<Slot> {
    if ![ObjectKind::Schema, ObjectKind::Tag, ObjectKind::Source, ObjectKind::Sink].contains(&kind)
        && (work.txn.state().find(name).is_none() || catalog::is_reserved_schema(&name.schema))
    {
        work.claim_schema(name)?;
    }
    let Some(object) = work.txn.state().find(name).cloned() else { return Ok(Slot::Free) };
    match if_exists {
        IfExists::Skip => {
            work.notices.push(format!("{} already exists: skipped", catalog::describe(&object)));
            Ok(Slot::Keep)
        }
        IfExists::Replace if shown_kind(&object) == Some(kind) => Ok(Slot::Replace(object.id)),
        _ => Err(Code::NameTaken.error(format!("{} already exists", catalog::describe(&object)))),
    }
}
