//! A database whose data or catalog lies outside its folder. The folder then holds `evenkeel.json`, which says where.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use evenkeel_io::files;
use serde::{Deserialize, Serialize};

use crate::catalog::{self, Postgres, Sql, Sqlite};
use crate::folder::Folder;
use crate::{Error, Result, Store};

pub(crate) const FILE: &str = "evenkeel.json";
/// In the storage, it names the one database that may delete files there.
const OWNER_FILE: &str = "evenkeel.owner";

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    /// `s3://bucket/prefix` or a folder.
    pub storage: Option<String>,
    /// The address of a PostgreSQL database, or `env:NAME` for a variable that holds it.
    pub catalog: Option<String>,
    pub cache_bytes: u64,
}

impl Default for Site {
    fn default() -> Self {
        Self { storage: None, catalog: None, cache_bytes: 10 << 30 }
    }
}

impl Site {
    pub(crate) fn read(root: &Path) -> Result<Self> {
        let path = root.join(FILE);
        match std::fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes)
                .map_err(|cause| Error::Invalid(format!("{} cannot be understood: {cause}", path.display()))),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(cause) => Err(Error::io("read", &path, cause)),
        }
    }

    pub(crate) fn folder(&self, root: &Path) -> Arc<Folder> {
        let storage = self.storage.as_ref().map_or(root.to_owned(), PathBuf::from);
        Arc::new(Folder::with_storage(root.to_owned(), storage, self.cache_bytes))
    }

    pub(crate) fn server(&self) -> Result<Option<Arc<Postgres>>> {
        let Some(given) = &self.catalog else { return Ok(None) };
        let url = given.strip_prefix("env:").map_or(Ok(given.clone()), std::env::var).map_err(|_| {
            Error::Invalid(format!("the catalog's address is {given}, and that environment variable is not set"))
        })?;
        Ok(Some(Arc::new(Postgres::new(&url)?)))
    }

    /// Only the owner can read it, since it may hold a password.
    fn write(&self, root: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)?;
        let write = || {
            files::create_folder(root)?;
            let mut draft = tempfile::NamedTempFile::new_in(root)?;
            writeln!(draft, "{text}").and_then(|()| draft.as_file().sync_all())?;
            draft.persist_noclobber(root.join(FILE)).map_err(|error| error.error)?;
            files::sync_folder(root)
        };
        write().map_err(|cause| Error::io("write", &root.join(FILE), cause))
    }
}

impl Store {
    /// Creates a database, empty or as a copy of `from`, unless the catalog has one. Returns whether it did.
    pub fn init(path: &Path, mut site: Site, from: Option<&Store>) -> Result<bool> {
        let root = crate::store::root_at(path)?;
        if !Folder::new(root.clone()).list("")?.is_empty() {
            return Err(Error::Invalid(format!("{} is not empty: give a new folder", path.display())));
        }
        site.storage = site.storage.as_deref().map(normalised).transpose()?;
        let server = site.server()?;
        if let Some(storage) = server.as_ref().map(|server| server.storage()).transpose()?.flatten() {
            if from.is_some() || site.storage.as_ref().is_some_and(|given| *given != storage) {
                return Err(Error::Invalid(format!(
                    "the catalog holds a database already, with its data in {storage}: give only --catalog to use it, \
                     or add ?schema=NAME to the address for a new one"
                )));
            }
            site.storage = Some(storage);
            let folder = site.folder(&root);
            let identity = catalog::Catalog::new(folder.clone(), server).identity()?;
            check_owner(&folder, &identity)?;
            return site.write(&root).map(|()| false);
        }
        let folder = site.folder(&root);
        create(&folder, server.as_deref(), from, || site.write(&root)).map(|()| true)
    }
}

/// The address may have come to name another catalog, or one that was restored to another storage.
pub(crate) fn check_storage(server: &Postgres, folder: &Folder) -> Result<()> {
    let (root, storage) = (folder.root().display(), folder.storage());
    match server.storage()? {
        Some(recorded) if Path::new(&recorded) == storage => Ok(()),
        Some(other) => Err(Error::Invalid(format!(
            "{root} expects the data in {}, and its catalog says {other}: run evenkeel init for a new folder",
            storage.display()
        ))),
        None => Err(Error::Invalid(format!("the catalog that {root} names holds no database"))),
    }
}

pub(crate) fn check_owner(folder: &Folder, identity: &str) -> Result<()> {
    let owner = folder.storage().join(OWNER_FILE);
    match files::read(&owner).map_err(|cause| Error::io("read", &owner, cause))? == identity.as_bytes() {
        true => Ok(()),
        false => Err(Error::Invalid(format!("on this machine, {} holds another database", folder.storage().display()))),
    }
}

fn normalised(storage: &str) -> Result<String> {
    match storage.split_once("://") {
        Some(("s3", bucket)) if bucket.starts_with(char::is_alphanumeric) => {
            Ok(storage.trim_end_matches('/').to_owned())
        }
        Some(_) => Err(Error::Invalid("the storage must be s3://bucket/prefix, or a folder".into())),
        None => Ok(crate::store::root_at(storage.as_ref())?.to_string_lossy().into_owned()),
    }
}

fn create(
    folder: &Arc<Folder>,
    server: Option<&Postgres>,
    from: Option<&Store>,
    link: impl Fn() -> Result<()>,
) -> Result<()> {
    let (storage, owner) = (folder.storage(), folder.storage().join(OWNER_FILE));
    if !files::list(storage).map_err(|cause| Error::io("list", storage, cause))?.is_empty() {
        return Err(Error::Invalid(format!(
            "{} is not empty, and a database needs its storage to itself",
            storage.display()
        )));
    }
    let fill = |catalog: &dyn Sql| {
        match from {
            Some(from) => from.copy_into(catalog, folder)?,
            None => catalog::start(catalog)?,
        }
        let (identity,): (String,) = catalog.head("SELECT id FROM head")?;
        (files::create_folder(storage).and_then(|()| files::write_whole(&owner, identity.as_bytes())))
            .and_then(|_| files::sync_folder(storage))
            .map_err(|cause| Error::io("write", &owner, cause))
    };
    // A folder with a catalog and no link would look for the data in itself.
    match server {
        Some(server) => server.create(&storage.to_string_lossy(), fill).and_then(|()| link()),
        None => {
            folder.subfolder("")?;
            Sqlite::new(folder.clone()).create(|catalog| fill(catalog).and_then(|()| link()))
        }
    }
}
