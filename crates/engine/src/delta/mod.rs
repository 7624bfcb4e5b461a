//! `publish = 'delta'`: a Delta Lake table under `delta` in the storage, made of links to our own files.
//!
//! A link is a hard link, or a copy that the object store makes. It outlives the file's name in `data/`, so VACUUM need
//! not know what is published. The log is derived from the catalog and never read back into it, so a crash can only
//! leave it behind.

mod data;
mod lists;
mod log;
mod schema;
mod stats;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use evenkeel_io::files;
use evenkeel_store::{Object, ObjectId, Store, Transaction};
use parking_lot::Mutex;

use crate::catalog::is_published;
use crate::{Error, Result};

/// One process publishes a table at most this often, unless it is asked to.
const PERIOD_MICROS: i64 = 5_000_000;

/// When each table was last published here, and whether it has changed since.
#[derive(Default)]
pub(crate) struct Publisher(Mutex<HashMap<ObjectId, (i64, bool)>>);

/// Refuses a transaction that makes a published table one that no reader could open.
pub(crate) fn check(txn: &Transaction) -> Result<()> {
    let clash = |object: &Object| match &object.definition.table {
        Some(table) if is_published(object) => schema::clash(&table.columns),
        _ => None,
    };
    for object in txn.edited().filter_map(|id| txn.state().get(id)) {
        // A table that was published so by an earlier release stays writable.
        if let Some([one, other]) = clash(object)
            && txn.base().get(object.id).is_none_or(|before| clash(before).is_none())
        {
            return Err(Error::invalid(format!(
                "{} cannot be published with both \"{one}\" and \"{other}\", since Delta Lake ignores the case of \
                 names: rename one, or set publish = 'none'",
                object.name()
            )));
        }
    }
    Ok(())
}

/// A name's other characters are escaped, so that it cannot lead out of the folder, or be read as a URL's syntax.
fn folder(store: &Store, object: &Object) -> PathBuf {
    let escaped = |part: &str| -> String {
        part.chars()
            .map(|c| {
                if c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' {
                    c.to_string()
                } else {
                    format!("-{:x}-", c as u32)
                }
            })
            .collect()
    };
    let name = evenkeel_store::Name::new(escaped(&object.name().schema), escaped(&object.name().name));
    store.storage().join("delta").join(name.to_string())
}

impl Publisher {
    pub fn note_change(&self, id: ObjectId) {
        self.0.lock().entry(id).or_insert((i64::MIN, true)).1 = true;
    }

    /// Publishes the tables that have changed: all of them, or those whose time has come.
    pub fn publish(&self, store: &Store, is_forced: bool) -> Result<()> {
        let now = store.now();
        let is_due = |(_, (at, is_owed)): &(&ObjectId, &mut (i64, bool))| {
            *is_owed && (is_forced || now.abs_diff(*at) >= PERIOD_MICROS as u64)
        };
        let mut due = Vec::new();
        for (&id, state) in self.0.lock().iter_mut().filter(is_due) {
            *state = (now, false);
            due.push(id);
        }
        // One that fails must not hold up the others.
        let results = due.into_iter().map(|id| publish(store, id).inspect_err(|_| self.note_change(id)));
        results.collect::<Vec<_>>().into_iter().collect()
    }
}

fn publish(store: &Store, id: ObjectId) -> Result<()> {
    let (alone, txn) = (store.lock_named("delta")?, store.begin()?);
    let Some(object) = txn.base().get(id).filter(|object| is_published(object)) else { return Ok(()) };
    let (table, folder) = (txn.table_of(object)?, folder(store, object));
    files::create_folder(&folder.join(log::FOLDER))?;
    let entry = log::Entry::prepare(&folder, &table, store.now() / 1000)?;
    // Whoever took the lock may have published a later version.
    if !alone.is_held() {
        return Err(Error::storage("the connection to the catalog was lost while a table was published"));
    }
    entry.commit(txn.base().version)
}

/// Leaves none of the files and versions that readers would otherwise be given time to finish with.
pub(crate) fn publish_afresh(store: &Store, object: &Object) -> Result<()> {
    if object.dropped.is_some() {
        return Ok(());
    }
    let alone = store.lock_named("delta")?;
    remove_for_good(&folder(store, object))?;
    drop(alone);
    publish(store, object.id)
}

/// The log goes last, since a folder without one is not taken for ours.
fn remove_for_good(folder: &Path) -> Result<()> {
    let log = folder.join(log::FOLDER);
    let data = files::list(folder)?.into_iter().filter(|file| !file.path.starts_with(&log)).collect::<Vec<_>>();
    data.iter().try_for_each(|file| files::remove(&file.path))?;
    if !data.is_empty() {
        files::sync_folder(folder)?;
    }
    files::remove_folder(folder)?;
    Ok(folder.parent().filter(|all| all.is_dir()).map_or(Ok(()), files::sync_folder)?)
}

/// Removes the folders of tables that have been dropped or renamed, or are published no more.
pub(crate) fn withdraw(store: &Store) -> Result<()> {
    let all = store.storage().join("delta");
    let logs =
        files::list(&all)?.into_iter().filter(|file| file.path.parent().is_some_and(|it| it.ends_with(log::FOLDER)));
    let mut folders: BTreeSet<PathBuf> =
        logs.filter_map(|file| Some(all.join(file.path.strip_prefix(&all).ok()?.iter().next()?))).collect();
    if folders.is_empty() {
        return Ok(());
    }
    let (_alone, txn) = (store.lock_named("delta")?, store.begin()?);
    txn.base().objects().filter(|it| is_published(it)).for_each(|it| _ = folders.remove(&folder(store, it)));
    folders.iter().try_for_each(|folder| remove_for_good(folder))
}
