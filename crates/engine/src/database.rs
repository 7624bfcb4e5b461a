//! An open database.

use std::path::Path;
use std::sync::Arc;

use evenkeel_store::Store;

use crate::client::Client;
use crate::connection::{Connection, Groups};
use crate::deploy::{self, Choices, Deployment, Plan, Project};
use crate::verify::{self, Verification};
use crate::work::{Above, Config, Shared};
use crate::{Result, commit, system};

/// Where a database keeps what it does not keep in its folder, for [`Database::init`].
#[derive(Clone, Default)]
#[must_use]
pub struct Site {
    store: evenkeel_store::Site,
    from: Option<std::path::PathBuf>,
}

impl Site {
    /// Keeps the data under `s3://bucket/prefix`, or in another folder.
    pub fn with_storage(mut self, storage: impl Into<String>) -> Self {
        self.store.storage = Some(storage.into());
        self
    }

    /// Keeps the catalog in PostgreSQL, so that machines can share the database. `env:NAME` names a variable with the address.
    pub fn with_catalog(mut self, address: impl Into<String>) -> Self {
        self.store.catalog = Some(address.into());
        self
    }

    /// How much of the data in object storage is also kept in the folder. The default is 10 GB.
    pub fn with_cache_size(mut self, bytes: u64) -> Self {
        self.store.cache_bytes = bytes;
        self
    }

    /// Starts as a copy of another database, which nobody may write to meanwhile.
    pub fn copy_of(self, database: impl AsRef<Path>) -> Self {
        Self { from: Some(database.as_ref().to_owned()), ..self }
    }
}

/// A folder of tables. Any number of handles, in any number of processes, may use it at once.
#[derive(Clone)]
pub struct Database {
    pub(crate) shared: Arc<Shared>,
    groups: Arc<Groups>,
}

/// What a backup copied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Backup {
    pub version: u64,
    pub files_copied: usize,
    pub bytes_copied: u64,
}

impl Database {
    /// The folder is created by the first write.
    pub fn open(path: impl AsRef<Path>, config: Config) -> Result<Self> {
        Self::over(config, |config| Store::open(path.as_ref(), config))
    }

    pub(crate) fn over(
        config: Config,
        open: impl FnOnce(evenkeel_store::Config) -> evenkeel_store::Result<Store>,
    ) -> Result<Self> {
        let above = Above {
            settled: commit::settled,
            describe: system::describe,
            follow_lead: crate::query::ScanExec::follow_lead,
        };
        Ok(Self { shared: Arc::new(Shared::open(config, above, open)?), groups: Arc::default() })
    }

    /// Makes `path` the folder of a database whose data or catalog lies elsewhere.
    /// Returns false if the catalog held one already, which the folder now leads to.
    pub fn init(path: impl AsRef<Path>, site: Site) -> Result<bool> {
        let from = site.from.map(|from| Store::open(&from, Default::default())).transpose()?;
        if let Some(missing) = from.as_ref().filter(|from| !from.exists()) {
            return Err(crate::Error::invalid(format!("there is no database at {}", missing.path().display())));
        }
        Ok(Store::init(path.as_ref(), site.store, from.as_ref())?)
    }

    pub fn connect(&self) -> Connection {
        Connection::new(self.shared.clone(), self.groups.clone(), None)
    }

    /// The connection's calls must come from a thread that is not running asynchronous tasks.
    #[doc(hidden)]
    pub fn connect_for(&self, client: Client) -> Connection {
        Connection::new(self.shared.clone(), self.groups.clone(), Some(client))
    }

    /// What deploying `project` would change. It changes nothing itself.
    pub fn plan(&self, project: &Project, choices: &Choices) -> Result<Plan> {
        deploy::plan(&self.shared, project, choices)
    }

    /// The same, with the rows that each object would gain and lose. It builds them all, and throws them away.
    pub fn preview(&self, project: &Project, choices: &Choices) -> Result<Plan> {
        deploy::preview(&self.shared, project, choices)
    }

    /// Makes a plan again, with further choices. It is refused if a definition that it rests on has changed.
    pub fn replan(&self, plan: &Plan, more: &Choices) -> Result<Plan> {
        deploy::renew(&self.shared, plan, more)
    }

    /// Makes all the changes of a plan in one commit, or none. Readers and loads go on meanwhile.
    pub fn apply(&self, plan: &Plan) -> Result<Deployment> {
        plan.check()?;
        self.deploy_saved(plan, &Choices::default(), |_| Ok(()))
    }

    /// Plans and applies in one pass over the project. `approve` is shown the plan, and its error stops the deployment.
    #[doc(hidden)]
    pub fn deploy<E: From<crate::Error>>(
        &self,
        project: &Project,
        choices: &Choices,
        approve: impl FnOnce(&Plan) -> Result<(), E>,
    ) -> Result<Deployment, E> {
        deploy::Staged::new(&self.shared, project, choices)?.commit_if(approve)
    }

    /// The same for a plan that was saved, with further choices, as in [`Database::replan`].
    #[doc(hidden)]
    pub fn deploy_saved<E: From<crate::Error>>(
        &self,
        plan: &Plan,
        more: &Choices,
        approve: impl FnOnce(&Plan) -> Result<(), E>,
    ) -> Result<Deployment, E> {
        deploy::Staged::of_saved(&self.shared, plan, more)?.commit_if(approve)
    }

    /// The definitions of a deployment, by default the one before the last. To deploy them is to roll back.
    pub fn deployed(&self, number: Option<u64>) -> Result<Project> {
        deploy::deployed(&self.shared, number)
    }

    /// Checks files, keys and offsets, and compares every view with its query run from scratch.
    pub fn verify(&self) -> Result<Verification> {
        verify::run(&self.shared)
    }

    /// Copies the database as it is now to `destination`, which is then a database too. Writers go on meanwhile.
    pub fn backup(&self, destination: &Path) -> Result<Backup> {
        let report = self.shared.store.backup(destination)?;
        Ok(Backup {
            version: report.version as u64,
            files_copied: report.files_copied,
            bytes_copied: report.bytes_copied,
        })
    }
}
