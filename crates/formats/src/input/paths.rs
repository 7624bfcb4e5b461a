//! Finding files, and telling one that was seen before.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use evenkeel_io::files;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::load_order;
use crate::delta;
use crate::error::{Error, Result};

/// Symbolic links can make a folder contain itself.
const MAX_FOLDER_DEPTH: usize = 32;
pub(crate) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The files that a path, a folder or a glob names, in the order of their loading. A Delta table is one of them,
/// under the path of its log.
pub fn expand(pattern: &str) -> Result<Vec<PathBuf>> {
    if !pattern.contains(WILDCARDS) && !files::is_remote(pattern) {
        fs::metadata(pattern).map_err(|cause| Error::io(pattern, cause))?;
    }
    Some(matching(pattern)?)
        .filter(|files| !files.is_empty())
        .ok_or_else(|| Error::Data(format!("no files found at '{pattern}'")))
}

/// The same, where there need be none.
pub fn matching(pattern: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let log = Path::new(pattern).join(delta::LOG);
    match fs::metadata(pattern) {
        _ if delta::is_log(Path::new(pattern)) => files.push(pattern.into()),
        Ok(_) if log.is_dir() => files.push(log),
        _ if files::is_remote(pattern) => files = objects(pattern)?,
        Ok(_) => collect(Path::new(pattern), 0, &mut files)?,
        Err(_) => collect_matches(pattern, &mut files)?,
    }
    let is_iceberg = |file: &&PathBuf| {
        file.to_string_lossy().ends_with(".metadata.json") && file.parent().is_some_and(|it| it.ends_with("metadata"))
    };
    if let Some(table) = files.iter().filter(|_| files.len() > 1).find(is_iceberg).and_then(|it| it.ancestors().nth(2))
        && files.iter().any(|file| file.starts_with(table.join("data")))
    {
        return Err(table_among_files(table, "Iceberg"));
    }
    files.sort_by_cached_key(|path| (load_order(path), path.clone()));
    files.dedup();
    Ok(files)
}

/// The objects that a key, a prefix or a glob names. As with files, a match takes in all that lies below it.
fn objects(pattern: &str) -> Result<Vec<PathBuf>> {
    let failed = |cause| Error::io(pattern, cause);
    let pattern = pattern.trim_end_matches('/');
    let plain = pattern.find(WILDCARDS).map_or(pattern.len(), |at| pattern[..at].rfind('/').unwrap_or(0));
    if plain <= "s3://".len() {
        return Err(Error::in_file(pattern, "it must start with the name of one bucket"));
    }
    if let Some(only) = files::stat(Path::new(pattern)).map_err(failed)? {
        return Ok(vec![only.path]);
    }
    let (prefix, wanted) = (Path::new(&pattern[..plain]), pattern[plain..].trim_start_matches('/'));
    let asks_for_hidden = is_hidden(Path::new(wanted));
    let glob = glob::Pattern::new(wanted).map_err(|cause| Error::in_file(pattern, cause))?;
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let is_wanted = |below: &Path| {
        below.ancestors().any(|part| glob.matches_path_with(part, options))
            && (asks_for_hidden || !below.ancestors().any(is_hidden))
    };
    let mut found = files::list_all(prefix).map_err(failed)?;
    let log = prefix.join(delta::LOG);
    if wanted.is_empty() && found.iter().any(|entry| entry.path.starts_with(&log)) {
        return Ok(vec![log]);
    }
    for marker in found.iter().filter_map(|entry| entry.path.ancestors().skip(1).find(|it| table_format(it).is_some()))
    {
        let table = marker.parent().unwrap_or(marker);
        let is_named = wanted.is_empty() || table.strip_prefix(prefix).is_ok_and(|it| it != "" && is_wanted(it));
        if let Some(format) = table_format(marker).filter(|_| is_named && table.starts_with(prefix)) {
            return Err(table_among_files(table, format));
        }
    }
    // Some tools mark each folder with an empty object.
    found.retain(|entry| entry.size > 0 && entry.path.strip_prefix(prefix).is_ok_and(is_wanted));
    Ok(found.into_iter().map(|entry| entry.path).collect())
}

fn collect_matches(pattern: &str, files: &mut Vec<PathBuf>) -> Result<()> {
    let asks_for_hidden = is_hidden(Path::new(pattern));
    let options = glob::MatchOptions { require_literal_leading_dot: !asks_for_hidden, ..glob::MatchOptions::new() };
    for found in glob::glob_with(pattern, options).map_err(|cause| Error::in_file(pattern, cause))? {
        let path = found.map_err(|cause| Error::in_file(pattern, cause))?;
        if asks_for_hidden || !is_hidden(&path) {
            collect(&path, 0, files)?;
        }
    }
    Ok(())
}

fn collect(path: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    if depth == MAX_FOLDER_DEPTH {
        return Err(Error::in_file(path.display(), format!("folders nest more than {MAX_FOLDER_DEPTH} deep")));
    }
    for entry in fs::read_dir(path).map_err(|cause| Error::io(path.display(), cause))? {
        let entry = entry.map_err(|cause| Error::io(path.display(), cause))?.path();
        if let Some(format) = table_format(&entry) {
            return Err(table_among_files(path, format));
        }
        if !is_hidden(&entry) {
            collect(&entry, depth + 1, files)?;
        }
    }
    Ok(())
}

/// The table format that keeps its log in a folder of this name.
fn table_format(folder: &Path) -> Option<&'static str> {
    match folder.file_name()?.to_str()? {
        delta::LOG => Some("Delta"),
        ".hoodie" => Some("Hudi"),
        _ => None,
    }
}

/// A table's folder also holds the files that it has replaced.
fn table_among_files(table: &Path, format: &str) -> Error {
    let advice = if format == "Delta" { "load it by its own path" } else { "export its rows to Parquet" };
    Error::in_file(table.display(), format!("it is a table in the {format} format, not a folder of files; {advice}"))
}

/// Hidden files, and the markers and lock files that other tools leave beside their output.
fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(['.', '_'])
        || name.starts_with("~$")
        || name.ends_with(".crc")
        || matches!(&*name, "Thumbs.db" | "desktop.ini")
}

/// The XXH3 hash of a file's content.
pub fn fingerprint(path: &Path) -> Result<u128> {
    let failed = |cause| Error::io(path.display(), cause);
    if delta::is_log(path) {
        return delta::fingerprint(path);
    }
    let mut file = files::open(path).map_err(failed)?;
    let (mut hash, mut buffer) = (Xxh3::new(), vec![0; 1 << 18]);
    loop {
        match file.read(&mut buffer).map_err(failed)? {
            0 => return Ok(hash.digest128()),
            read => hash.update(&buffer[..read]),
        }
    }
}

/// Equal for equal content, as far as that can be told without fetching an object.
pub fn cheap_fingerprint(path: &Path) -> Result<u128> {
    match files::stat(path).map_err(|cause| Error::io(path.display(), cause))? {
        Some(entry) => entry_fingerprint(&entry),
        None => fingerprint(path),
    }
}

/// The same, for a file that has been looked up already.
pub fn entry_fingerprint(entry: &files::Entry) -> Result<u128> {
    match &entry.tag {
        Some(tag) => Ok(xxh3_128(format!("{} {tag}", entry.size).as_bytes())),
        None => fingerprint(&entry.path),
    }
}

/// Whether it can be read more than once. A pipe has a path too.
pub fn is_regular(path: &Path) -> bool {
    files::is_remote(path) || path.is_file() || delta::is_log(path)
}
