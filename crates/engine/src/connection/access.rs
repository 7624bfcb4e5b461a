//! What the user of a connection may do.

use std::sync::Arc;

use evenkeel_error::{Code, without_suggestions};

use super::Connection;
use crate::catalog::grants::Rights;
use crate::catalog::users::{self, Role};
use crate::sql::{Ddl, Savepoint, Statement, Usage, UserChange};
use crate::work::ActingUser;
use crate::{Result, catalog};

#[derive(Clone, Copy)]
pub(super) struct Need {
    role: Role,
    what: &'static str,
    writes: bool,
    /// Whether grants can stand in for the role. They are checked where the statement's names are resolved.
    is_grantable: bool,
}

impl Need {
    const LINK: Self = Self::admin("define sources and sinks");
    pub const READ: Self = Self { role: Role::Reader, what: "read", writes: false, is_grantable: true };
    pub const WRITE: Self = Self { role: Role::Writer, what: "change the database", writes: true, is_grantable: true };

    const fn admin(what: &'static str) -> Self {
        Self { role: Role::Admin, what, writes: true, is_grantable: false }
    }
}

/// `None` for what ends or mends a transaction, which anybody may do, even after it has failed.
pub(super) fn needed(statement: &Statement, user: Option<&str>) -> Option<Need> {
    let files = |writes| Need { writes, ..Need::admin("use the server's files (STDIN and STDOUT use the client's)") };
    Some(match statement {
        Statement::Commit | Statement::Rollback | Statement::Savepoint(Savepoint::RollBack, _) => return None,
        Statement::CopyFrom { path: Some(_), .. } => files(true),
        Statement::CopyTo { path: Some(_), .. } => files(false),
        Statement::User(UserChange::Alter { name, options })
            if user == Some(name) && options.text("role").is_none() =>
        {
            Need { writes: true, ..Need::READ }
        }
        Statement::User(_) => Need::admin("manage users"),
        Statement::Erase(_) => Need::admin("erase"),
        Statement::Grant(_) => Need::admin("grant and revoke"),
        Statement::Ddl(statement) => needed_to_define(statement),
        Statement::Query(_)
        | Statement::Explain { .. }
        | Statement::ExplainRefresh(_)
        | Statement::ExplainChange(_)
        | Statement::CopyTo { .. }
        | Statement::Subscribe(_)
        | Statement::Show(_)
        | Statement::Session(_)
        | Statement::Analyze(_)
        | Statement::Begin { .. }
        | Statement::Savepoint(..) => Need::READ,
        Statement::Write(_) | Statement::CopyFrom { .. } => Need::WRITE,
        Statement::RetryQuarantine(_)
        | Statement::DryRefresh { .. }
        | Statement::Optimize(_)
        | Statement::Vacuum(_) => Need { is_grantable: false, ..Need::WRITE },
    })
}

/// What a statement drops along with its object is checked when it comes to that.
fn needed_to_define(statement: &Ddl) -> Need {
    match statement {
        Ddl::CreateLink(_) => Need::LINK,
        Ddl::AlterDatabase { .. } => Need::admin("change the database's settings"),
        Ddl::Alter { kind, .. } | Ddl::Drop { kind, .. } if kind.is_link() => Need::LINK,
        Ddl::CreateTable(_)
        | Ddl::CreateView(_)
        | Ddl::CreateAssertion(_)
        | Ddl::CreatePipeline(_)
        | Ddl::CreateStream { .. }
        | Ddl::CreateSchema { .. }
        | Ddl::CreateTag { .. }
        | Ddl::CreateFunction(_)
        | Ddl::CreateIndex(_)
        | Ddl::DropFunctions { .. }
        | Ddl::Comment(_)
        | Ddl::Alter { .. }
        | Ddl::Drop { .. }
        | Ddl::Refresh { .. }
        | Ddl::RefreshPipeline(_)
        | Ddl::Restore { .. }
        | Ddl::Truncate(_) => Need::WRITE,
    }
}

#[doc(hidden)]
impl Connection {
    /// Has an open transaction fail, as any error in it does.
    pub fn spoil(&mut self) {
        self.open.iter_mut().for_each(|open| open.failed = true);
    }

    pub fn is_spoiled(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.failed)
    }

    pub fn role(&self) -> Result<Role> {
        Ok(self.acting_user()?.map_or(Role::Admin, |user| user.role))
    }

    /// The role and the grants are looked up each time, so a change to a user counts at once, even inside a transaction.
    pub(super) fn acting_user(&self) -> Result<Option<ActingUser>> {
        let Some(name) = self.user() else { return Ok(None) };
        let latest = self.db.store.begin()?;
        let Some(user) = users::find(latest.base(), name)? else {
            return Err(Code::Denied.error(format!("user {name} has been dropped")));
        };
        *self.backend.rights.lock() = Rights::of(latest.base(), name, user.role)?.map(Arc::new);
        Ok(Some(ActingUser { name: name.to_owned(), role: user.role }))
    }

    pub(super) fn user(&self) -> Option<&str> {
        self.backend.client.user.as_deref()
    }

    /// Runs a statement that needs `need`.
    pub(super) fn authorized<T>(&mut self, need: Need, run: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.guarded(|connection| {
            connection.authorize(need)?;
            if connection.is_restricted() { without_suggestions(|| run(connection)) } else { run(connection) }
        })
    }

    pub(super) fn is_restricted(&self) -> bool {
        self.backend.rights.lock().as_ref().is_some_and(|rights| rights.role == Role::Restricted)
    }

    /// Whatever a statement does with an object that it names, a restricted user must hold some grant on it.
    pub(super) fn refuse_unseen(&self, statement: &mut Statement) -> Result<()> {
        if !self.is_restricted() {
            return Ok(());
        }
        let work = self.view_of_database()?;
        for (name, usage) in statement.names_mut() {
            let Usage::Finds(kind) = usage else { continue };
            if work.txn.state().find(&catalog::filed_name(kind, name)).is_some_and(|it| !work.access().can_see(it)) {
                return Err(work.access().refusal(format!("use {name}")));
            }
        }
        Ok(())
    }

    /// Lets a server refuse a load before it has read the body.
    pub fn check_load(&mut self, table: &crate::sql::Name) -> Result<()> {
        let table = self.locate(table.clone())?;
        self.authorized(Need::WRITE, |connection| {
            let work = connection.view_of_database()?;
            work.txn.state().find(&catalog::qualify(&table)).map_or(Ok(()), |it| work.access().require_to_load(it))
        })
    }

    fn authorize(&self, need: Need) -> Result<()> {
        if let Some(user) = self.acting_user()? {
            let has_grants = self.backend.rights.lock().as_ref().is_some_and(|rights| rights.has_any_grant());
            if !(need.is_grantable && (has_grants || user.role == Role::Restricted)) {
                user.require(need.role, need.what)?;
            }
        }
        if need.writes && self.is_read_only() {
            return Err(Code::ReadOnlyTransaction.error("the transaction is READ ONLY"));
        }
        Ok(())
    }
}
