//! Copies a live database. Files never change, so a second run copies only the new ones.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::Path;

use bytes::Buf;
use evenkeel_io::files;

use super::reach::Reach;
use crate::catalog::{Catalog, Sql};
use crate::folder::{Folder, INCOMING};
use crate::parts::{Manifest, Part};
use crate::segment::FileRef;
use crate::sharing::FileLock;
use crate::{Error, Result, Snapshot, Store, Version, side_file};

#[derive(Debug, Default)]
pub struct BackupReport {
    pub version: Version,
    pub files_copied: usize,
    pub bytes_copied: u64,
}

/// A folder that is being filled with data files.
struct Filling<'a> {
    to: &'a Folder,
    present: HashSet<String>,
    report: BackupReport,
}

impl Filling<'_> {
    fn unless_present<R: Read>(&mut self, file: &FileRef, read: impl FnOnce() -> Result<R>) -> Result<()> {
        if self.present.insert(file.name.clone()) {
            let path = self.to.data(&file.name);
            let written = files::write_whole(&path, read()?);
            self.report.bytes_copied += written.map_err(|cause| Error::io("write", &path, cause))?;
            self.report.files_copied += 1;
        }
        Ok(())
    }
}

impl Store {
    /// Until the last step, `destination` stays the database that it was.
    pub fn backup(&self, destination: &Path) -> Result<BackupReport> {
        let (source, _files_stay) = self.context.snapshot()?;
        if files::is_remote(destination) || destination.join(crate::site::FILE).exists() {
            return Err(Error::Invalid(format!("a backup is a plain folder, which {} is not", destination.display())));
        }
        let target = Store::destination(destination, self.context.config.clone())?;
        let folder = &target.context.folder;
        self.check_destination(&target, &source)?;
        let _alone = FileLock::exclusive(folder, "catalog")?;

        // The folder of an earlier try stays, since only it shows that the data files beside it are a backup's.
        let draft = Folder::new(folder.subfolder(INCOMING)?);
        for path in draft.list("")?.iter().map(|name| draft.root().join(name)) {
            fs::remove_file(&path).map_err(|cause| Error::io("delete", &path, cause))?;
        }
        self.context.catalog.back_up(&draft.catalog())?;
        let copied = Catalog::new(Folder::new(draft.root().to_owned()).into(), None).newer_than(&Snapshot::default())?;
        let copied = copied.unwrap_or_default();
        let report = self.copy_files(&copied, folder)?;

        let folder = folder.clone();
        drop(target);
        if folder.root().join("catalog.sqlite-wal").exists() {
            return Err(Error::Invalid(format!("{} is in use: close it, then back up again", destination.display())));
        }
        crate::catalog::install(&folder, &draft.catalog())?;
        let _ = fs::remove_dir_all(draft.root());
        let is_ours = |name: &str| crate::sharing::writer_of(name).is_some() || name.starts_with(files::DRAFT_PREFIX);
        let ours = folder.data_files()?.into_iter().filter(|name| is_ours(name));
        Reach::of_snapshot(&self.context, &copied)?.unreached(ours)?.iter().try_for_each(|name| folder.delete(name))?;
        Ok(report)
    }

    /// Fills an empty catalog and its storage. This database must stand still meanwhile.
    pub(crate) fn copy_into(&self, catalog: &dyn Sql, folder: &Folder) -> Result<()> {
        let (source, _files_stay) = self.context.snapshot()?;
        self.copy_files(&source, folder)?;
        self.context.catalog.copy_into(catalog)?;
        match catalog.head::<(i64,)>("SELECT revision FROM head")? == (source.revision,) {
            true => Ok(()),
            false => Err(Error::Invalid(format!(
                "{} was written to meanwhile: copy from a backup of it",
                self.path().display()
            ))),
        }
    }

    /// Copies those that `to` lacks. A damaged file is an error, so that it cannot pass unnoticed into a backup.
    fn copy_files(&self, snapshot: &Snapshot, to: &Folder) -> Result<BackupReport> {
        let context = &self.context;
        to.sync_data()?;
        let mut copy = Filling {
            to,
            present: to.data_files()?.into_iter().collect(),
            report: BackupReport { version: snapshot.version, ..BackupReport::default() },
        };
        let incomplete = Reach::of_snapshot(context, snapshot)?.beyond(copy.present.iter().cloned());
        let mut copy_part = |part: &Part| {
            part.segment.files().try_for_each(|file| copy.unless_present(&file.reference, || file.verified(context)))
        };
        snapshot.objects.all().flat_map(|object| &object.parts.loose).try_for_each(&mut copy_part)?;
        for entry in incomplete {
            Manifest::open(context, &entry.file)?.parts().try_for_each(|part| copy_part(&part?))?;
        }
        for object in snapshot.objects.all() {
            for file in object.parts.side_files(context)? {
                copy.unless_present(file, || side_file::verified(&context.folder, file).map(Buf::reader))?;
            }
        }
        to.sync_data().map(|()| copy.report)
    }

    fn check_destination(&self, target: &Store, source: &Snapshot) -> Result<()> {
        let refuse = |why: &str| Err(Error::Invalid(format!("{} {why}", target.path().display())));
        if !self.exists() {
            return Err(Error::Invalid(format!("{} is not a database", self.path().display())));
        }
        if fs::canonicalize(target.path()).ok() == fs::canonicalize(self.path()).ok() {
            return refuse("is the database itself: back up to another folder");
        }
        if !target.exists() {
            let is_resumed = target.path().join(INCOMING).exists();
            let is_ours = |name: &String| {
                name == "locks" || (is_resumed && ["data", "leases", INCOMING].contains(&name.as_str()))
            };
            return match target.context.folder.list("")?.iter().all(is_ours) {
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
