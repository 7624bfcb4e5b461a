//! The files that a process on this machine has open for writing. Only Linux tells, and only of those that we may see.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

pub fn open_for_writing() -> HashSet<PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let descriptors = entries(Path::new("/proc")).flat_map(|process| entries(&process.join("fd")));
    // A descriptor's link has the permissions that it was opened with.
    let is_written = |link: &PathBuf| fs::symlink_metadata(link).is_ok_and(|it| !it.permissions().readonly());
    descriptors.filter(is_written).filter_map(|link| fs::read_link(link).ok()).collect()
}
