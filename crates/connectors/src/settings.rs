//! Options that several connectors share.

use evenkeel_engine::service::{Destination, Link, load_options};
use evenkeel_engine::sql::{Name, Options};

use crate::fault::{Fault, Result};

pub fn required<'a>(options: &'a Options, name: &str) -> Result<&'a str> {
    let value = options.text(name).map(str::trim).filter(|value| !value.is_empty());
    value.ok_or_else(|| Fault::Stuck(format!("option {name} is missing")))
}

/// Those of `COPY` that make sense for every load of a source.
pub fn load_option_names() -> Vec<&'static str> {
    let names =
        load_options().into_iter().filter(|name| !["force", "new_epoch", "dry_run", "snapshot_id"].contains(name));
    names.chain(["key"]).collect()
}

/// `own` are the load options that the connector sees to itself.
pub fn destination(table: Name, options: &Options, own: &[&str]) -> Result<Destination> {
    let passed = options.iter().filter(|(name, _)| load_options().contains(name) && !own.contains(name));
    Ok(Destination { table, key: options.list("key").unwrap_or_default(), options: Options::from_pairs(passed)? })
}

pub fn table_of(link: &Link) -> Result<Name> {
    link.table.clone().ok_or_else(|| Fault::Stuck(format!("name its table: CREATE SOURCE {} INTO table", link.name)))
}

pub fn now() -> i64 {
    chrono::Utc::now().timestamp_micros()
}
