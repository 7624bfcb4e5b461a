//! A connection that a server makes for someone: what they may do, and how they are stopped.

use std::io::Read;
use std::sync::Arc;

use super::Connection;
use crate::interrupt::Interrupt;
use crate::sql::{Statement, UserChange};
use crate::users::{self, Role};
use crate::{Error, ErrorKind, Result};

pub struct Client {
    /// `None` is whoever reaches a server that has no users, and may do anything.
    user: Option<String>,
    pub(super) interrupt: Arc<Interrupt>,
    input: Option<Box<dyn Read + Send>>,
}

#[derive(Clone, Copy)]
pub(super) struct Need {
    role: Role,
    what: &'static str,
    writes: bool,
}

impl Need {
    const LINK: Self = Self { role: Role::Admin, what: "define sources and sinks", writes: true };
    pub const READ: Self = Self { role: Role::Reader, what: "read", writes: false };
    pub const WRITE: Self = Self { role: Role::Writer, what: "change the database", writes: true };
}

pub(super) fn needed(statement: &Statement, user: Option<&str>) -> Need {
    let files =
        |writes| Need { role: Role::Admin, what: "use the server's files (STDIN and STDOUT use the client's)", writes };
    match statement {
        Statement::CopyFrom { path: Some(_), .. } => files(true),
        Statement::CopyTo { path: Some(_), .. } => files(false),
        Statement::User(UserChange::Alter { name, options })
            if user == Some(name) && options.text("role").is_none() =>
        {
            Need { writes: true, ..Need::READ }
        }
        Statement::CreateLink(_) => Need::LINK,
        Statement::Alter { kind, .. } | Statement::Drop { kind, .. } if kind.is_link() => Need::LINK,
        Statement::User(_) => Need { role: Role::Admin, what: "manage users", writes: true },
        Statement::Query(_)
        | Statement::Explain { .. }
        | Statement::ExplainRefresh(_)
        | Statement::CopyTo { .. }
        | Statement::Subscribe(_)
        | Statement::Show(_)
        | Statement::SetTimeZone(_)
        | Statement::Begin { .. }
        | Statement::Savepoint(..) => Need::READ,
        _ => Need::WRITE,
    }
}

impl Client {
    pub fn new(user: Option<String>, interrupt: Arc<Interrupt>) -> Self {
        Self { user, interrupt, input: None }
    }
}

#[doc(hidden)]
impl Connection {
    /// Its calls must then come from a thread that is not running asynchronous tasks.
    pub fn serving(self, client: Client) -> Self {
        Self { client: Some(client), ..self }
    }

    /// What the next `COPY ... FROM STDIN` reads.
    pub fn set_input(&mut self, input: Option<Box<dyn Read + Send>>) {
        if let Some(client) = &mut self.client {
            client.input = input;
        }
    }

    /// Has an open transaction fail, as any error in it does.
    pub fn spoil(&mut self) {
        self.open.iter_mut().for_each(|open| open.failed = true);
    }

    pub fn is_spoiled(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.failed)
    }

    pub fn is_read_only(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.is_read_only)
    }

    pub fn time_zone(&self) -> &str {
        &self.zone
    }

    /// It is looked up each time, so a change to a user counts at once, even inside a transaction.
    pub fn role(&self) -> Result<Role> {
        let Some(name) = self.user() else { return Ok(Role::Admin) };
        let user = users::find(self.db.store.begin()?.base(), name)?;
        user.map(|user| user.role).ok_or_else(|| Error::new(ErrorKind::Denied, format!("user {name} has been dropped")))
    }

    pub(super) fn user(&self) -> Option<&str> {
        self.client.as_ref()?.user.as_deref()
    }

    pub(super) fn authorize(&self, need: Need) -> Result<()> {
        let role = self.role()?;
        if role < need.role {
            let (user, Need { what, role: needed, .. }) = (self.user().unwrap_or_default(), need);
            return Err(Error::new(
                ErrorKind::Denied,
                format!("user {user} is a {role}, and it takes the role {needed} to {what}"),
            ));
        }
        match self.is_read_only() && need.writes {
            true => Err(Error::invalid("the transaction is READ ONLY")),
            false => Ok(()),
        }
    }

    /// A client must never be given the server's own standard input.
    pub(super) fn input(&mut self) -> Result<Box<dyn Read + Send>> {
        match &mut self.client {
            Some(client) => client
                .input
                .take()
                .ok_or_else(|| Error::invalid("COPY FROM STDIN has no input here: use the load route")),
            None => Ok(Box::new(std::io::stdin())),
        }
    }
}
