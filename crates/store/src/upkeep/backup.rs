//! Copies a live database. Files never change, so a second run copies only the new ones.

use std::fs::{self, File};
use std::path::Path;

use super::sweep::in_use;
use crate::folder::{Folder, sync_folder};
use crate::{Error, Result, Store, Version};

#[derive(Debug, Default)]
pub struct BackupReport {
    pub version: Version,
    pub files_copied: usize,
    pub bytes_copied: u64,
}

impl Store {
    /// Until the last step, `destination` stays the database that it was.
    pub fn backup(&self, destination: &Path) -> Result<BackupReport> {
        let (source, _files_stay) = self.context.snapshot()?;
        let target = Store::open(destination, self.context.config.clone())?;
        let folder = &target.context.folder;
        self.check_destination(&target, &source)?;
        let _alone = crate::Locks::exclusive(folder, "catalog")?;

        let draft = Folder::new(folder.root().join("incoming"));
        let _ = fs::remove_dir_all(draft.root());
        folder.subfolder("incoming")?;
        self.context.catalog.copy_to(&draft.catalog())?;
        let copied = crate::catalog::Catalog::new(Folder::new(draft.root().to_owned()).into())
            .newer_than(&Default::default())?
            .unwrap_or_default();

        let mut report = BackupReport { version: copied.version, ..BackupReport::default() };
        let files = in_use(&copied).0;
        folder.subfolder("data")?;
        for name in files.iter().filter(|name| !folder.data(name).exists()) {
            let (from, partial) = (self.context.folder.data(name), draft.root().join("partial"));
            let copy = || {
                let bytes = fs::copy(&from, &partial)?;
                File::open(&partial)?.sync_all()?;
                fs::rename(&partial, folder.data(name)).map(|()| bytes)
            };
            report.bytes_copied += copy().map_err(|cause| Error::io("copy", &from, cause))?;
            report.files_copied += 1;
        }
        folder.sync_data()?;

        let folder = folder.clone();
        drop(target);
        if folder.root().join("catalog.sqlite-wal").exists() {
            return Err(Error::Invalid(format!("{} is in use: close it, then back up again", destination.display())));
        }
        crate::catalog::install(&folder, &draft.catalog())?;
        let _ = fs::remove_dir_all(draft.root());
        folder
            .list("data")?
            .iter()
            .filter(|name| crate::lease::writer_of(name).is_some() && !files.contains(name.as_str()))
            .try_for_each(|name| folder.delete(name))?;
        sync_folder(folder.root())?;
        Ok(report)
    }

    fn check_destination(&self, target: &Store, source: &crate::Snapshot) -> Result<()> {
        let refuse = |why: &str| Err(Error::Invalid(format!("{} {why}", target.path().display())));
        if !self.exists() {
            return Err(Error::Invalid(format!("{} is not a database", self.path().display())));
        }
        if fs::canonicalize(target.path()).ok() == fs::canonicalize(self.path()).ok() {
            return refuse("is the database itself: back up to another folder");
        }
        if !target.exists() {
            let is_ours = |name: &String| ["data", "locks", "leases", "incoming"].contains(&name.as_str());
            let is_resumed = target.path().join("incoming").exists();
            return match target.context.folder.list("")?.iter().all(|name| is_resumed && is_ours(name)) {
                true => Ok(()),
                false => refuse("is not empty: back up to a new folder, or to an earlier backup"),
            };
        }
        if target.context.catalog.identity()? != self.context.catalog.identity()? {
            return refuse("holds another database: back up to a new folder");
        }
        let earlier = target.context.snapshot()?.0;
        match earlier.version <= source.version && Some(earlier.version) == target.context.catalog.backed_up_at()? {
            true => Ok(()),
            false => {
                refuse("has been written to since it was made, and those writes would be lost: back up to a new folder")
            }
        }
    }
}
