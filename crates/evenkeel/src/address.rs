//! Tells an address from a folder. An address may hold a password, so no message quotes one.

use std::path::Path;

use crate::args::Command;
use crate::failure::{Failure, Result};

/// What comes before `://`, if the argument is written as an address.
fn scheme(path: &Path) -> Option<String> {
    let text = path.to_string_lossy();
    let (scheme, _) = text.split_once("://")?;
    // A colon is let through for `jdbc:postgresql://`. A single letter is a drive of Windows.
    let is_scheme = scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:_".contains(c));
    (is_scheme && scheme.starts_with(|c: char| c.is_ascii_alphabetic())).then(|| scheme.to_ascii_lowercase())
}

pub fn is_server(path: &Path) -> bool {
    scheme(path).is_some_and(|scheme| scheme == "http" || scheme == "https")
}

/// Refuses an address where a folder is meant, since the first write would make a folder of that name.
pub fn check(command: &Command) -> Result<()> {
    match command {
        Command::Plan(args) => deployed_to(&args.database).and_then(|()| folder("DIR", &args.folder)),
        Command::Apply(args) => {
            deployed_to(&args.database)?;
            args.folder.iter().try_for_each(|path| folder("DIR", path))
        }
        Command::Rollback(args) => deployed_to(&args.database),
        Command::Deployments { database, .. } => deployed_to(database),
        Command::Init(args) => {
            local(&args.database)?;
            args.from.iter().try_for_each(|path| folder("--from", path))
        }
        Command::Sql(args) => local(&args.database),
        Command::Load(args) => local(&args.database),
        Command::Serve(args) => local(&args.database),
        Command::Sync { database } | Command::Verify { database, .. } => local(database),
        Command::Backup { database, destination } => local(database).and_then(|()| folder("DEST", destination)),
        Command::Demo(_) | Command::Cluster(_) | Command::Completions { .. } => Ok(()),
    }
}

fn deployed_to(database: &Path) -> Result<()> {
    match scheme(database) {
        Some(scheme) if !is_server(database) => Err(Failure::new(format!(
            "DB must be a folder or a server's HTTP address, such as http://localhost:8433, and not an address with {scheme}://"
        ))),
        _ => Ok(()),
    }
}

fn local(database: &Path) -> Result<()> {
    let Some(scheme) = scheme(database) else { return Ok(()) };
    let advice = match is_server(database) {
        true => "only plan, apply, rollback and deployments take a server's address",
        false => "reach a server with a client such as psql, and shared storage through evenkeel init",
    };
    Err(Failure::new(format!("DB must be a folder, and not an address with {scheme}://; {advice}")))
}

fn folder(argument: &str, path: &Path) -> Result<()> {
    match scheme(path) {
        Some(scheme) => Err(Failure::new(format!("{argument} must be a folder, and not an address with {scheme}://"))),
        None => Ok(()),
    }
}
