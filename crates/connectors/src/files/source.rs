//! Loads each file of a folder once, and none before it is whole. What was loaded is noted in the same commit.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use evenkeel_engine::service::{Destination, Feed, Link, LinkProgress};
use evenkeel_engine::sql::Period;
use evenkeel_formats::{DeltaTable, load_order, natural_key};
use evenkeel_io::files;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::delta;
use super::writers::open_for_writing;
use crate::fault::{Fault, Result, stuck};
use crate::run::Run;
use crate::settings::{destination, now, required, table_of};

const POLL_PERIOD: Duration = Duration::from_millis(250);
/// Each listing is paid for.
const REMOTE_POLL_PERIOD: Duration = Duration::from_secs(5);
const UNFINISHED: [&str; 7] = ["tmp", "temp", "part", "partial", "filepart", "crdownload", "download"];

pub struct Settings {
    pattern: String,
    ready_file: Option<String>,
    /// How long a file must have stayed as it is.
    settle: Duration,
    is_dump: bool,
    to: Destination,
}

/// What is loaded in one commit: a file, or with `ready_file` a folder.
struct Unit {
    name: PathBuf,
    files: Vec<PathBuf>,
    /// Each file's size and time of change, and last the marker's.
    stamps: Vec<Stamp>,
}

/// What is noted of a unit that was loaded.
#[derive(Serialize, Deserialize)]
struct Loaded {
    stamp: String,
    bytes: u64,
    content: String,
}

/// Where sizes and times come from. One listing spares a request for each object.
enum Seen {
    Now,
    Listed(HashMap<PathBuf, Stamp>),
}

/// A size, and a time of change.
type Stamp = (u64, SystemTime);

impl Seen {
    fn of(pattern: &str, folder: &Path) -> Result<Self> {
        if !files::is_remote(pattern) {
            return Ok(Self::Now);
        }
        Ok(Self::Listed(files::list(folder)?.iter().map(|file| (file.path.clone(), stamp_of(file))).collect()))
    }

    fn stamp(&self, path: &Path) -> Option<Stamp> {
        let listed = if let Self::Listed(all) = self { all.get(path).copied() } else { None };
        listed.or_else(|| files::stat(path).ok().flatten().as_ref().map(stamp_of))
    }

    fn contains(&self, path: &Path) -> bool {
        if let Self::Listed(all) = self { all.contains_key(path) } else { path.exists() }
    }
}

/// A listing may give an object's time more finely than a request for that object does.
fn stamp_of(file: &files::Entry) -> Stamp {
    let seconds = file.modified.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs());
    (file.size, if file.tag.is_some() { SystemTime::UNIX_EPOCH + Duration::from_secs(seconds) } else { file.modified })
}

impl Settings {
    pub fn of(link: &Link) -> Result<Self> {
        let options = link.options()?;
        let settle = match options.duration("settle")? {
            Some(Period::Forever) => return stuck("option settle must be finite"),
            Some(Period::Finite(length)) => length,
            None => Duration::from_secs(2),
        };
        Ok(Self {
            pattern: required(&options, "path")?.to_owned(),
            ready_file: options.text("ready_file").map(str::to_owned),
            settle,
            is_dump: options.text("mode").is_some_and(|mode| mode.eq_ignore_ascii_case("snapshot")),
            to: destination(table_of(link)?, &options, &[])?,
        })
    }

    /// The part of the pattern before its first wildcard.
    fn root(&self) -> PathBuf {
        let wildcard = self.pattern.find(['*', '?', '[']);
        self.pattern[..wildcard.map_or(self.pattern.len(), |at| self.pattern[..at].rfind('/').map_or(0, |end| end + 1))]
            .into()
    }

    fn units(&self) -> Result<Vec<Unit>> {
        let root = self.root();
        // A path with no wildcard may name one file that is yet to come.
        let folder = if root.as_os_str() == self.pattern.as_str() && root.extension().is_some() {
            root.parent().unwrap_or(&root)
        } else {
            &root
        };
        if !folder.as_os_str().is_empty() && !files::is_remote(folder) && !folder.exists() {
            return stuck(format!("the folder {} does not exist", std::path::absolute(folder)?.display()));
        }
        let seen = Seen::of(&self.pattern, folder)?;
        let mut groups: BTreeMap<_, (PathBuf, Vec<PathBuf>)> = BTreeMap::new();
        for file in evenkeel_formats::matching(&self.pattern)? {
            let is_unfinished =
                file.extension().is_some_and(|own| UNFINISHED.iter().any(|it| own.eq_ignore_ascii_case(it)));
            let name = match &self.ready_file {
                _ if is_unfinished || !evenkeel_formats::is_regular(&file) => None,
                Some(marker) if file.ends_with(marker) => None,
                Some(marker) => file
                    .ancestors()
                    .skip(1)
                    .take_while(|it| it.starts_with(folder))
                    .find(|it| seen.contains(&it.join(marker))),
                None => Some(file.as_path()),
            };
            if let Some(name) = name.map(Path::to_path_buf) {
                groups.entry((load_order(&name), name.clone())).or_insert((name, Vec::new())).1.push(file);
            }
        }
        Ok(groups
            .into_values()
            .filter_map(|(name, files)| Some(Unit { stamps: self.stamps(&seen, &name, &files)?, name, files }))
            .collect())
    }

    /// `None` if a file has gone meanwhile.
    fn stamps(&self, seen: &Seen, name: &Path, files: &[PathBuf]) -> Option<Vec<Stamp>> {
        let stamp = |path: PathBuf| seen.stamp(&path);
        files.iter().cloned().chain(self.ready_file.as_ref().map(|marker| name.join(marker))).map(stamp).collect()
    }
}

impl Unit {
    fn stamp(&self) -> String {
        let nanos = |time: &SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos());
        let all: String = self.stamps.iter().map(|(bytes, time)| format!("{bytes} {};", nanos(time))).collect();
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(all.as_bytes()))
    }

    fn bytes(&self) -> u64 {
        self.stamps.iter().take(self.files.len()).map(|(bytes, _)| bytes).sum()
    }

    /// A hash of its first `most` bytes.
    fn content(&self, mut most: u64, is_dump: bool) -> Result<String> {
        let (mut hash, mut buffer) = (Xxh3::new(), vec![0; 1 << 16]);
        for path in &self.files {
            // A dump is never appended to, and may be far too large to fetch twice.
            if is_dump && files::is_remote(path) {
                hash.update(&evenkeel_formats::cheap_fingerprint(path)?.to_le_bytes());
                continue;
            }
            let mut file = files::open(path)?.take(most);
            while let count @ 1.. = file.read(&mut buffer)? {
                hash.update(&buffer[..count]);
            }
            most = file.limit();
        }
        Ok(format!("{:032x}", hash.digest128()))
    }

    /// A time far ahead of our clock is that of another machine, and tells nothing.
    fn wait(&self, settle: Duration) -> Option<Duration> {
        let left = |(_, time): &Stamp| (*time + settle).duration_since(SystemTime::now()).ok();
        self.stamps.iter().filter_map(left).filter(|left| *left <= settle * 2).max()
    }
}

pub fn run(run: &mut Run) -> Result<()> {
    let (mut settings, mut feed) = (Settings::of(&run.link)?, Feed::new(run.link.clone()));
    if run.link.owes_resync() {
        run.commit(&mut feed, run.link.progress.clone(), 0)?;
    }
    // It spares a lookup for every old file in every round.
    let mut done: HashMap<PathBuf, String> = HashMap::new();
    let mut table = None;
    loop {
        let at = now();
        // A prefix that has had files is no table, and each look for a log is paid for.
        if table.is_none() && (done.is_empty() || !files::is_remote(&settings.pattern)) {
            table = DeltaTable::at(&settings.pattern)?;
        }
        let is_settled = match &table {
            Some(table) => delta::catch_up(run, &mut feed, table, &settings.to).map(|()| true)?,
            None => load_new_files(run, &mut feed, &mut settings, &mut done)?,
        };
        if is_settled {
            run.caught_up(at);
        }
        if run.is_once {
            return Ok(());
        }
        run.sleep(if files::is_remote(&settings.pattern) { REMOTE_POLL_PERIOD } else { POLL_PERIOD })?;
        settings.to.table = table_of(&run.link.latest()?.ok_or(Fault::Interrupted)?)?;
    }
}

/// Returns whether all files that are whole have been loaded.
fn load_new_files(
    run: &mut Run,
    feed: &mut Feed,
    settings: &mut Settings,
    done: &mut HashMap<PathBuf, String>,
) -> Result<bool> {
    let mut units = settings.units()?;
    let mut warnings = Vec::new();
    let youngest =
        units.iter().filter(|_| settings.ready_file.is_none()).filter_map(|unit| unit.wait(settings.settle)).max();
    if let Some(wait) = youngest.filter(|_| run.is_once) {
        run.sleep(wait)?;
        units = settings.units()?;
    }
    let (written, mut is_settled) = (LazyCell::new(open_for_writing), true);
    for unit in units.iter().filter(|unit| done.get(&unit.name) != Some(&unit.stamp())).collect::<Vec<_>>() {
        let note = feed.recall(&format!("path {}", unit.name.display()))?;
        let before: Option<Loaded> = note.map(|note| serde_json::from_str(&note)).transpose()?;
        if before.as_ref().is_none_or(|before| before.stamp != unit.stamp()) {
            let is_young = settings.ready_file.is_none() && unit.wait(settings.settle).is_some();
            let is_redone = before.is_some()
                && settings.ready_file.is_some()
                && unit.stamps.iter().any(|it| Some(it.1) > unit.stamps.last().map(|it| it.1));
            if is_young
                || is_redone
                || unit.files.iter().any(|file| file.canonicalize().is_ok_and(|it| written.contains(&it)))
            {
                warnings
                    .push(format!("{} is still being written, and it and those after it wait", unit.name.display()));
                is_settled = !is_young || run.is_once;
                break;
            }
            load(run, feed, settings, unit, before)?;
            settings.to.table = table_of(&run.link)?;
        }
        done.insert(unit.name.clone(), unit.stamp());
        run.goes_on()?;
    }
    run.warn(&warnings);
    Ok(is_settled)
}

fn load(run: &mut Run, feed: &mut Feed, settings: &Settings, unit: &Unit, before: Option<Loaded>) -> Result<()> {
    let (name, last) = (unit.name.display().to_string(), run.link.progress.position.clone());
    let loaded =
        Loaded { stamp: unit.stamp(), bytes: unit.bytes(), content: unit.content(u64::MAX, settings.is_dump)? };
    let is_outdated = settings.is_dump && last.as_ref().is_some_and(|last| natural_key(&name) < natural_key(last));
    let has_grown = |before: &Loaded| {
        before.bytes > 0 && unit.content(before.bytes, false).is_ok_and(|start| start == before.content)
    };
    match before {
        Some(before) if before.content == loaded.content => {}
        _ if is_outdated => run.notice(format!("{name} was skipped, because a later dump is loaded already")),
        Some(before) if !settings.is_dump && feed.key_of(&settings.to)?.is_empty() && has_grown(&before) => {
            return stuck(format!(
                "{name} has grown since it was loaded, and without a primary key its first rows would count twice: \
                 put the new rows in a file of their own"
            ));
        }
        _ if loaded.bytes == 0 => {}
        _ => feed.load(&settings.to, &unit.files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>())?,
    }
    if settings.stamps(&Seen::Now, &unit.name, &unit.files).as_ref() != Some(&unit.stamps) {
        return Err(Fault::Passing(format!("{name} changed while it was being read")));
    }
    feed.remember(format!("path {name}"), serde_json::to_string(&loaded)?);
    let position = if is_outdated { last } else { Some(name) };
    run.commit(feed, LinkProgress { position, ..run.link.progress.clone() }, 0)
}
