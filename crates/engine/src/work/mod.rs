//! What a statement works with: a transaction with all that must still happen before it commits, a user, a session
//! with its clock and time zone, and what the database's connections share.

mod access;
mod changes;
mod config;
mod link;
mod plans;
mod shared;
mod sight;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use datafusion::execution::SessionState;
use evenkeel_error::Code;
use evenkeel_store::{ObjectId, Transaction, Version};
use imbl::OrdMap;

pub(crate) use self::access::Access;
use self::changes::Changes;
pub use self::config::Config;
pub use self::link::{Connectors, Link, State, Status as LinkStatus, TableShape};
pub(crate) use self::link::{set_link_options, sweep_secrets};
pub(crate) use self::plans::{Compiled, Scanned};
pub(crate) use self::shared::{Above, SelfDescription, Shared};
pub(crate) use self::sight::{Seen, Sight, Sightings};
use crate::catalog::users::Role;
use crate::catalog::{self, Partition, SearchPath};
use crate::sql::{self, Dialect, RefreshMode};
use crate::{Error, Result};

/// Cloning forks it.
#[derive(Clone)]
pub(crate) struct Work {
    pub db: Arc<Shared>,
    pub txn: Transaction,
    pub session: Arc<SessionState>,
    /// Whose statement defines objects. `None` may do anything.
    pub user: Option<ActingUser>,
    /// Views to refresh at the commit whatever their schedule, since a view takes in a whole commit at once.
    pub due: OrdMap<ObjectId, Due>,
    /// Streams move at the commit, so every statement of a transaction sees the same changes.
    pub consumed: Vec<Consumption>,
    pub notices: Vec<String>,
    /// What the queries of its writes have read, since this was last taken.
    pub sightings: Sightings,
    /// (a pipeline, a view that it reads): the view is rebuilt in this commit, but not in what the pipeline reads of it.
    pub unaffected: BTreeSet<(ObjectId, ObjectId)>,
    /// A deployment redefines readers after what they read, and checks them all at its end.
    pub is_deploying: bool,
    /// For a table that a source fills from several partitions: the time that the slowest of them has reached.
    pub event_times: BTreeMap<ObjectId, Option<i64>>,
    /// Is told if a refresh that was asked for fails on its data. It outlives the transaction, which then fails too.
    pub failed_refresh: Option<Arc<OnceLock<FailedRefresh>>>,
    pub changes: Arc<Changes>,
    /// For each table, the files of the last dump that this transaction has loaded.
    pub dumps: OrdMap<ObjectId, Arc<catalog::dumps::PendingRecord>>,
}

pub(crate) struct FailedRefresh {
    pub id: ObjectId,
    pub cause: Error,
}

#[derive(Clone)]
pub(crate) struct ActingUser {
    pub name: String,
    pub role: Role,
}

impl ActingUser {
    /// `what` goes after "to".
    pub fn require(&self, needed: Role, what: &str) -> Result<()> {
        let Self { name, role } = self;
        if *role < needed {
            let article = if *role == Role::Restricted { "" } else { "a " };
            let message = format!("user {name} is {article}{role}, and it takes the role {needed} to {what}");
            return Err(Code::Denied.error(message));
        }
        Ok(())
    }
}

/// What a statement's write consumes: a whole stream, or some partitions of it.
#[derive(Clone, Debug)]
pub(crate) struct Consumption {
    pub stream: ObjectId,
    pub partitions: Option<Vec<Partition>>,
}

/// Why a view is due. The failure of a refresh that a statement asked for fails that statement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Due {
    Build,
    Scheduled,
    /// Whatever its schedule, but only if it has something to take in.
    IfBehind,
    Refresh(Option<RefreshMode>),
    Replay(Replay),
}

/// Has a pipeline start over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Replay {
    /// It reads the rows that came after this version.
    pub since: Version,
    pub keeps_output: bool,
}

/// The same session, with its clock, under another dialect.
pub(crate) fn in_dialect(session: &Arc<SessionState>, dialect: Dialect) -> Arc<SessionState> {
    let mut session = session.clone();
    if sql::dialect(&session) != dialect {
        sql::set_dialect(Arc::make_mut(&mut session), dialect);
    }
    session
}

impl Work {
    pub fn begin(db: &Arc<Shared>, session: &Arc<SessionState>) -> Result<Self> {
        Ok(Self {
            db: db.clone(),
            txn: db.store.begin()?,
            session: session.clone(),
            user: None,
            due: OrdMap::new(),
            consumed: Vec::new(),
            notices: Vec::new(),
            sightings: Sightings::default(),
            unaffected: BTreeSet::new(),
            is_deploying: false,
            event_times: BTreeMap::new(),
            failed_refresh: None,
            changes: Arc::default(),
            dumps: OrdMap::new(),
        })
    }

    pub fn zone(&self) -> &str {
        sql::time_zone(&self.session)
    }

    pub fn search_path(&self) -> Arc<SearchPath> {
        SearchPath::of(&self.session)
    }

    /// The connection's schema of temporary objects needs no claim, since nobody can drop it.
    pub fn claim_schema(&mut self, name: &evenkeel_store::Name) -> Result<()> {
        let is_temporary = self.search_path().temporary.as_ref() == Some(&name.schema);
        if is_temporary { Ok(()) } else { catalog::claim_schema(&mut self.txn, name) }
    }

    pub fn dialect(&self) -> Dialect {
        sql::dialect(&self.session)
    }

    /// Drops an object, its indexes, and the engine's own tables that serve it.
    pub fn drop_with_owned(&mut self, id: ObjectId) -> Result<()> {
        let indexes = catalog::indexes(self.txn.state(), id).into_iter().map(|(index, _)| index);
        let owned: Vec<ObjectId> = indexes.chain(catalog::owned(self.txn.state(), id)).map(|owned| owned.id).collect();
        owned.into_iter().chain([id]).try_for_each(|id| self.txn.drop_object(id))?;
        self.due.remove(&id);
        Ok(())
    }

    pub fn is_pristine(&self) -> bool {
        self.due.is_empty() && self.txn.edited().next().is_none()
    }
}
