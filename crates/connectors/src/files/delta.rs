//! Follows a Delta table. Each commit takes our table from one of its versions to the newest, by its change feed where
//! that can be read, and otherwise by comparing all its rows.

use evenkeel_engine::service::{Destination, Feed, LinkProgress};
use evenkeel_engine::sql::Options;
use evenkeel_formats::DeltaTable;
use serde::{Deserialize, Serialize};

use crate::fault::Result;
use crate::run::Run;

const NOTE: &str = "delta";
/// What a source may be given for a dump, and a change feed cannot take.
const DUMP_OPTIONS: [&str; 4] = ["mode", "missing", "max_deleted", "ignore_columns"];

/// The version that our table shows.
#[derive(Serialize, Deserialize)]
struct Reached {
    version: u64,
    /// See [`DeltaTable::commit`].
    commit: Option<String>,
}

pub fn catch_up(run: &mut Run, feed: &mut Feed, table: &DeltaTable, to: &Destination) -> Result<()> {
    let reached: Option<Reached> = feed.recall(NOTE)?.map(|note| serde_json::from_str(&note)).transpose()?;
    let mut continues = None;
    if let Some(Reached { version, commit }) = &reached {
        if table.commit(*version)? == *commit {
            continues = Some(*version);
        }
        // The log is not listed while nothing happens, since each listing is paid for.
        if continues.is_some() && commit.is_some() && table.commit(version + 1)?.is_none() {
            return Ok(());
        }
    }
    let head = table.head()?;
    if continues == Some(head.version) {
        return Ok(());
    }
    let commit = table.commit(head.version)?;
    let paths = [table.log()];
    let version = head.version.to_string();

    let is_dump = to.options.text("mode").is_some_and(|mode| mode.eq_ignore_ascii_case("snapshot"));
    let has_feed = head.has_change_feed && !is_dump && !feed.key_of(to)?.is_empty();
    let by_changes = continues.filter(|last| has_feed && *last < head.version).map(|last| {
        let own = [("delta_changes_from", &*(last + 1).to_string()), ("delta_version", &version)];
        feed.load(&with_options(to, &DUMP_OPTIONS, &own, &[])?, &paths)
    });
    if let Some(Err(error)) = &by_changes {
        run.notice(format!("all rows of {} are compared, since its changes did not load: {error}", table.name()));
    }
    if !matches!(by_changes, Some(Ok(()))) {
        let mut own = vec![("mode", "snapshot"), ("delta_version", &version)];
        let mut defaults = vec![("missing", "delete")];
        if continues.is_some() {
            // A version is never half written, so whatever it lacks was deleted.
            defaults.push(("max_deleted", "1"));
        } else if reached.is_some() {
            // It may be another table, whose versions start again.
            own.push(("new_epoch", "true"));
        }
        feed.load(&with_options(to, &[], &own, &defaults)?, &paths)?;
    }
    feed.remember(NOTE.to_owned(), serde_json::to_string(&Reached { version: head.version, commit })?);
    run.commit(feed, LinkProgress { position: Some(format!("version {version}")), ..run.link.progress.clone() }, 0)
}

/// `own` overrule the source's options, and `defaults` give way to them.
fn with_options(
    to: &Destination,
    without: &[&str],
    own: &[(&str, &str)],
    defaults: &[(&str, &str)],
) -> evenkeel_engine::Result<Destination> {
    let is_kept = |name: &str| !without.contains(&name) && own.iter().all(|(other, _)| *other != name);
    let given = to.options.iter().filter(|(name, _)| is_kept(name));
    let defaults = defaults.iter().copied().filter(|(name, _)| to.options.text(name).is_none());
    Ok(Destination { options: Options::from_pairs(given.chain(defaults).chain(own.iter().copied()))?, ..to.clone() })
}
