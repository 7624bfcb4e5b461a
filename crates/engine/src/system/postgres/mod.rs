//! `pg_catalog` and `information_schema`, as ordinary relations whose rows are made when a query scans them.

mod classes;
mod constraints;
mod functions;
mod granted;
mod information;
mod inventory;
mod provider;
mod routines;
mod server;
mod shapes;
mod sheet;
mod spelling;
pub mod types;

use std::sync::{Arc, OnceLock};

use evenkeel_store::Version;

use self::inventory::Inventory;
use self::sheet::{Filled, Request};
use crate::Result;
use crate::catalog::SearchPath;
use crate::catalog::users::{self, Role};
use crate::client::{Backend, OWN_NAME};
use crate::sql::Dialect;
use crate::work::Work;

pub(super) use self::functions::overloads;
pub(super) use self::provider::relation;

/// The database as one statement sees it.
pub(super) struct Catalog {
    pub work: Work,
    path: Arc<SearchPath>,
    backend: Option<Arc<Backend>>,
    inventory: OnceLock<Arc<Inventory>>,
}

/// All that an inventory depends on.
#[derive(PartialEq)]
struct Viewpoint {
    version: Version,
    user: String,
    temporary_schema: Option<String>,
    dialect: Dialect,
}

type Fill = fn(&Catalog, &Request) -> Result<Filled>;

/// A relation that is not here has no rows, since the database has nothing of its kind.
const FILLS: &[(&str, Fill)] = &[
    ("pg_am", server::access_methods),
    ("pg_attrdef", classes::defaults),
    ("pg_attribute", classes::attributes),
    ("pg_class", classes::classes),
    ("pg_collation", routines::collations),
    ("pg_constraint", constraints::in_pg_catalog),
    ("pg_database", server::databases),
    ("pg_depend", classes::dependencies),
    ("pg_description", classes::descriptions),
    ("pg_index", classes::indexes),
    ("pg_indexes", classes::index_definitions),
    ("pg_language", routines::languages),
    ("pg_locks", server::locks),
    ("pg_matviews", classes::materialized_views),
    ("pg_namespace", classes::namespaces),
    ("pg_proc", routines::routines),
    ("pg_rewrite", classes::rules),
    ("pg_roles", server::roles),
    ("pg_settings", server::settings),
    ("pg_stat_activity", server::activity),
    ("pg_stat_all_tables", classes::table_statistics),
    ("pg_stat_database", server::database_statistics),
    ("pg_stat_user_tables", classes::table_statistics),
    ("pg_statio_user_tables", classes::table_statistics),
    ("pg_tables", classes::tables),
    ("pg_tablespace", server::tablespaces),
    ("pg_timezone_names", server::time_zones),
    ("pg_type", routines::types),
    ("pg_user", server::users),
    ("pg_views", classes::views),
    ("character_sets", information::character_sets),
    ("check_constraints", constraints::checks),
    ("column_privileges", granted::column_privileges),
    ("columns", information::columns),
    ("constraint_column_usage", constraints::used_columns),
    ("constraint_table_usage", constraints::used_tables),
    ("enabled_roles", information::enabled_roles),
    ("information_schema_catalog_name", information::catalog_name),
    ("key_column_usage", constraints::key_columns),
    ("parameters", information::parameters),
    ("referential_constraints", constraints::foreign_keys),
    ("role_table_grants", granted::table_privileges),
    ("routines", information::routines),
    ("schemata", information::schemata),
    ("table_constraints", constraints::of_tables),
    ("table_privileges", granted::table_privileges),
    ("tables", information::tables),
    ("view_table_usage", information::view_sources),
    ("views", information::views),
];

impl Catalog {
    pub fn new(work: &Work) -> Self {
        Self {
            work: work.clone(),
            path: work.search_path(),
            backend: Backend::of(&work.session),
            inventory: OnceLock::new(),
        }
    }

    fn inventory(&self) -> &Inventory {
        self.inventory.get_or_init(|| {
            let access = self.work.access();
            let take = || Arc::new(Inventory::take(self.work.txn.state(), &access, &self.path, self.user()));
            if !self.work.is_pristine() || access.is_restricted() {
                return take();
            }
            let viewpoint = Viewpoint {
                version: self.work.txn.base().version,
                user: self.user().to_owned(),
                temporary_schema: self.path.temporary.clone(),
                dialect: self.work.dialect(),
            };
            let mut last = self.work.db.last_inventory.lock();
            let kept = last.as_ref().and_then(|last| last.downcast_ref::<(Viewpoint, Arc<Inventory>)>());
            let inventory = kept.filter(|(own, _)| *own == viewpoint).map_or_else(take, |(_, kept)| kept.clone());
            *last = Some(Box::new((viewpoint, inventory.clone())));
            inventory
        })
    }

    fn user(&self) -> &str {
        self.backend.as_ref().map_or(OWN_NAME, |backend| backend.client.name())
    }

    fn database(&self) -> &str {
        self.backend.as_ref().map_or(OWN_NAME, |backend| backend.client.database_name())
    }

    /// As of now, and not of the transaction's start.
    fn role(&self) -> Result<Role> {
        let Some(name) = self.backend.as_ref().and_then(|backend| backend.client.user.as_ref()) else {
            return Ok(Role::Admin);
        };
        Ok(users::find(self.work.db.store.begin()?.base(), name)?.map_or(Role::Reader, |user| user.role))
    }
}
