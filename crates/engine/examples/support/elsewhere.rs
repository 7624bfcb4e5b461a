//! Moves a test's database to the servers that `TEST_STORAGE`, `TEST_CATALOG` and `TEST_CLUSTER` name, if any do.

use std::env::var;
use std::path::Path;

use evenkeel_engine::{Config, Database, Result, Site};

pub fn prepare(folder: &Path, config: Config) -> Result<Config> {
    let name = format!("test_{:x}", std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), folder));
    let (storage, catalog) = (var("TEST_STORAGE").ok(), var("TEST_CATALOG").ok());
    if storage.is_some() || catalog.is_some() {
        let site = storage.iter().fold(Site::default(), |site, url| site.with_storage(format!("{url}/{name}")));
        Database::init(
            folder,
            catalog.iter().fold(site, |site, url| site.with_catalog(format!("{url}?schema={name}"))),
        )?;
    }
    match var("TEST_CLUSTER") {
        Ok(address) => Ok(config.with_cluster(evenkeel_cluster::Client::new(&address, 3, &Default::default())?)),
        Err(_) => Ok(config),
    }
}
