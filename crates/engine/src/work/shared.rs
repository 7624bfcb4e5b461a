//! What the connections of one open database share.

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::JoinHandle;

use datafusion::execution::SessionState;
use evenkeel_error::interrupt::STACK_BYTES;
use evenkeel_spill::Budget;
use evenkeel_store::{ObjectId, Store};
use evenkeel_tuning::{FollowLead, QuickerSteps};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use super::plans::PlanCache;
use super::{Config, Connectors, Work};
use crate::client::Backends;
use crate::cluster::Cluster;
use crate::delta::Publisher;
use crate::{Result, sql};

/// Each refresh may take an eighth of the memory limit for one step, and holds several steps.
const MOST_REFRESH_THREADS: usize = 4;
const BYTES_PER_REFRESH_THREAD: usize = 1 << 30;
const LARGE_PAGES: usize = 4;

pub(crate) struct Shared {
    pub store: Store,
    pub memory_limit: usize,
    pub budget: Budget,
    pub page_rows: usize,
    /// How many views of one commit may refresh at once.
    pub refresh_threads: usize,
    /// Whether all work stays on the caller's thread.
    pub is_serial: bool,
    pub max_cell_rows: i64,
    pub connectors: Option<Arc<dyn Connectors>>,
    pub cluster: Option<Arc<dyn Cluster>>,
    pub above: Above,
    pub backends: Arc<Backends>,
    /// The last list of objects that `pg_catalog` was made from, since a tool sends many such queries in a row.
    pub last_inventory: Mutex<Option<Box<dyn Any + Send>>>,
    pub opened_at: i64,
    pub plans: PlanCache,
    pub publisher: Publisher,
    pub pace: Pace,
    pub backlog: Mutex<Backlog>,
    pub handle: Handle,
    runtime: Option<Runtime>,
    sessions: Mutex<HashMap<String, Arc<SessionState>>>,
}

/// What the database says about itself to one statement.
pub(crate) trait SelfDescription {
    /// A table of one of the system's schemas, with its times in a zone. `None` if `pg_catalog` has no such table.
    fn relation(self: Arc<Self>, name: &sql::Name, dialect: sql::Dialect, zone: &str) -> Result<Option<sql::Relation>>;

    fn functions(self: Arc<Self>, name: &str) -> Vec<sql::CatalogFunction>;
}

/// What the layers above give to a query: two things that it can read and that take queries to make, and its scans.
pub(crate) struct Above {
    /// A fork of a transaction in which the views have caught up with its writes.
    pub settled: fn(&Work) -> Result<Work>,
    pub describe: fn(&Work) -> Arc<dyn SelfDescription>,
    pub follow_lead: FollowLead,
}

/// Spaces out the upkeep that would cost too much after every commit.
#[derive(Default)]
pub(crate) struct Pace {
    pub compactions: AtomicU64,
    /// Whether this process has looked for views that an earlier release computed.
    pub has_sought_old_views: AtomicBool,
    pub expiry_checked_at: Mutex<HashMap<ObjectId, i64>>,
}

/// The tables that wait for compaction.
#[derive(Default)]
pub(crate) struct Backlog {
    /// If not, each commit compacts before its statement ends.
    pub is_in_background: bool,
    pub tables: BTreeSet<ObjectId>,
    pub worker: Option<JoinHandle<()>>,
    /// Whether the worker will look at `tables` again.
    pub is_being_worked_off: bool,
    /// The last one that has not been reported.
    pub failure: Option<String>,
}

impl Shared {
    pub fn open(
        config: Config,
        above: Above,
        open: impl FnOnce(evenkeel_store::Config) -> evenkeel_store::Result<Store>,
    ) -> Result<Self> {
        let Config { store, max_cell_rows, is_serial, connectors, cluster } = config;
        let mut runtime = if is_serial { Builder::new_current_thread() } else { Builder::new_multi_thread() };
        let runtime = runtime.thread_stack_size(STACK_BYTES).enable_time().build()?;
        let refresh_threads =
            rayon::current_num_threads().min(store.memory_limit / BYTES_PER_REFRESH_THREAD).min(MOST_REFRESH_THREADS);
        Ok(Self {
            refresh_threads: if is_serial { 1 } else { refresh_threads },
            is_serial,
            memory_limit: store.memory_limit,
            budget: Budget::new(store.memory_limit, rayon::current_num_threads()),
            page_rows: store.page_rows,
            opened_at: chrono::Utc::now().timestamp_micros(),
            store: open(store)?,
            max_cell_rows,
            connectors,
            cluster,
            above,
            backends: Arc::default(),
            last_inventory: Mutex::default(),
            plans: PlanCache::default(),
            publisher: Publisher::default(),
            pace: Pace::default(),
            backlog: Mutex::default(),
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            sessions: Mutex::default(),
        })
    }

    /// As `session`, with `now()` at this moment.
    pub fn started_session(&self, zone: &str) -> Result<Arc<SessionState>> {
        let mut session = SessionState::clone(&*self.session(zone)?);
        session.mark_start_execution();
        Ok(Arc::new(session))
    }

    /// The caller may itself be asynchronous, so tokio is asked only if it has no threads of its own.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        match &self.runtime {
            Some(runtime) if self.handle.runtime_flavor() == RuntimeFlavor::CurrentThread => runtime.block_on(future),
            _ => futures::executor::block_on(future),
        }
    }

    /// From this many rows on, a scan makes its plan worth tuning.
    pub fn large_rows(&self) -> usize {
        self.page_rows * LARGE_PAGES
    }

    /// DataFusion's state for a time zone. It has no clock, so it must not run `now()`.
    pub fn session(&self, zone: &str) -> Result<Arc<SessionState>> {
        let mut sessions = self.sessions.lock();
        if let Some(session) = sessions.get(zone) {
            return Ok(session.clone());
        }
        let session = sql::session_builder(zone, Arc::default(), self.budget.partitions())?
            .with_physical_optimizer_rule(Arc::new(QuickerSteps {
                large_rows: self.large_rows(),
                follow_lead: self.above.follow_lead,
            }))
            .build();
        Ok(sessions.entry(zone.to_owned()).or_insert(Arc::new(session)).clone())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // After a failure here, the next commit to the table publishes it.
        let _ = self.publisher.publish(&self.store, true);
        // A runtime that is simply dropped panics if the caller is itself asynchronous.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
