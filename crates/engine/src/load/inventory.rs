//! Decides which of a dump's files need not be read.
//!
//! A key lies in one partition, so a dump treats each partition by itself. A partition is *settled* if
//!
//! - the terms of the load are those of the last dump's record: the options, and the table's columns and rules;
//! - the same files have rows for it now as then, and no others; and
//! - none of the table's rows in it has changed since, or expired.
//!
//! A file stays unread while all its partitions are settled, and a partition is settled only while all its files stay
//! unread. Say that `a` has Monday, `b` Monday and Tuesday, and `c` Wednesday. If `a` changes, `b` is read too. If the
//! new `a` then turns out to have a row for Wednesday, so is `c`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use evenkeel_error::interrupt::Interrupt;
use evenkeel_io::files::{self, Entry};
use evenkeel_store::{Change, ColumnId, KeyDigest, Partitions, Table, Task, Version, system};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::content::Content;
use crate::catalog::dumps::{self, DumpRecord, Heading, PendingRecord, RecordedFile};
use crate::cluster::step::DumpFiles;
use crate::work::Work;
use crate::write::Target;
use crate::{Error, Result, views};

/// These decide whether a dump is taken, and not what it does.
const NO_TERMS: [&str; 4] = ["snapshot_id", "max_deleted", "dry_run", "force"];
/// To look at an object is all waiting.
const REQUESTS_AT_ONCE: usize = 32;

#[derive(Clone)]
pub(super) struct Inventory {
    how: DumpFiles,
    terms: String,
    partition_by: Vec<ColumnId>,
    /// The version of the record, and how many rows the table had then.
    since: (Version, u64),
    files: Vec<File>,
    /// The files of each partition that is settled.
    settled: HashMap<KeyDigest, Vec<usize>>,
}

#[derive(Clone)]
struct File {
    /// As it was before its fingerprint was taken.
    entry: Entry,
    fingerprint: u128,
    identity: String,
    state: State,
}

#[derive(Clone)]
enum State {
    Unread(Content),
    Wanted,
    Read(Content),
}

impl Inventory {
    /// `None` unless the table's partitions are independent of each other, and the paths are plain files.
    pub fn take(work: &Work, target: &Target, how: DumpFiles, paths: &[PathBuf]) -> Result<Option<Self>> {
        let partition_by = target.details.partition_by.clone();
        let key_tells_partition = !target.def.keyed || partition_by.iter().all(|id| target.def.key.contains(id));
        if !key_tells_partition || !target.def.can_name_partitions(&partition_by) {
            return Ok(None);
        }
        let Some(files) = for_all(paths, File::at)?.into_iter().collect() else { return Ok(None) };
        let terms = terms(work, target, &how)?;
        Ok(Some(Self { how, terms, partition_by, since: (0, 0), files, settled: HashMap::new() }))
    }

    /// Leaves unread what the last dump's record allows.
    pub fn consult_record(&mut self, work: &Work, target: &Target) -> Result<()> {
        let record = dumps::last_record(&work.txn, target.id)?;
        let Some((record, version)) = record.filter(|(it, _)| it.heading.terms == self.terms) else { return Ok(()) };
        self.since = (version, record.heading.table_rows);
        let mut recorded: HashMap<Option<String>, Vec<RecordedFile>> = HashMap::new();
        for file in record.files {
            recorded.entry(file.identity.clone()).or_default().push(file);
        }
        for (number, file) in self.files.iter_mut().enumerate() {
            let Some(same) = recorded.get_mut(&Some(file.identity.clone())).and_then(Vec::pop) else { continue };
            for &partition in &same.partitions {
                self.settled.entry(partition).or_default().push(number);
            }
            let partitions = same.partitions.into_iter().collect();
            file.state = State::Unread(Content { rows: same.rows, partitions, must_be_read: false });
        }
        self.unsettle(recorded.into_values().flatten().flat_map(|gone| gone.partitions).collect());
        self.catch_up(work, target)
    }

    /// Wants the files of the partitions in which the table has changed. It must be called again under the table's lock.
    pub fn catch_up(&mut self, work: &Work, target: &Target) -> Result<()> {
        if !self.has_unread_files() {
            return Ok(());
        }
        let table = work.txn.table(target.id)?;
        let has_same_terms = terms(work, target, &self.how)? == self.terms;
        match if has_same_terms { self.changed_partitions(&table)? } else { None } {
            Some(changed) => self.unsettle(changed),
            None => self.want_all(),
        }
        if let Some((column, cutoff)) = target.expiry().filter(|_| self.has_unread_files()) {
            let columns = target.def.columns_of(&self.partition_by)?;
            for rows in Task::run(table.scan(&columns, Some(&views::may_be_below(column, cutoff)))?) {
                let rows = rows?;
                let expired = target.find_expired(&rows)?.unwrap_or_default();
                self.unsettle(target.def.partitions_of(&self.partition_by, &rows.filter_by(|row| expired[row])?)?);
            }
        }
        Ok(())
    }

    /// `None` if the table's history no longer tells.
    ///
    /// Retention and erasure take rows that have ended out of the history, and never a present one. So whatever is
    /// missing from the changes is a removal, and the count of rows shows it.
    fn changed_partitions(&self, table: &Table) -> Result<Option<Vec<KeyDigest>>> {
        let (version, rows_then) = self.since;
        let object = table.object();
        let mut rows = rows_then as i64;
        let mut changed = BTreeSet::new();
        if object.written > version {
            if object.floor() > version {
                return Ok(None);
            }
            for frame in Task::run(table.changes(version, &table.def().columns_of(&self.partition_by)?, false)) {
                evenkeel_error::interrupt::check()?;
                let frame = frame?;
                let changes = (0..frame.len()).map(frame.codes(system::CHANGE)).map(Change::of);
                rows += changes.map(|change| if change.adds() { 1 } else { -1 }).sum::<i64>();
                changed.extend(table.def().partitions_of(&self.partition_by, &frame)?);
            }
        }
        Ok((rows == object.row_count() as i64).then(|| changed.into_iter().collect()))
    }

    fn unsettle(&mut self, mut partitions: Vec<KeyDigest>) {
        while let Some(partition) = partitions.pop() {
            for number in self.settled.remove(&partition).unwrap_or_default() {
                let state = &mut self.files[number].state;
                if let State::Unread(content) = state {
                    partitions.extend(&content.partitions);
                    *state = State::Wanted;
                }
            }
        }
    }

    fn want_all(&mut self) {
        self.settled.clear();
        for file in self.files.iter_mut().filter(|file| matches!(file.state, State::Unread(_))) {
            file.state = State::Wanted;
        }
    }

    /// The files that are still to be read, each with its number.
    pub fn wanted(&self) -> Vec<(usize, PathBuf)> {
        self.numbered(|state| matches!(state, State::Wanted))
    }

    /// Those, and the files that have been read.
    pub fn needed(&self) -> Vec<(usize, PathBuf)> {
        self.numbered(|state| !matches!(state, State::Unread(_)))
    }

    fn numbered(&self, test: impl Fn(&State) -> bool) -> Vec<(usize, PathBuf)> {
        let chosen = self.files.iter().enumerate().filter(|(_, file)| test(&file.state));
        chosen.map(|(number, file)| (number, file.entry.path.clone())).collect()
    }

    /// More files may be wanted afterwards.
    pub fn has_read(&mut self, number: usize, content: Content) {
        match content.is_too_mixed() {
            true => self.want_all(),
            false => self.unsettle(content.partitions.iter().copied().collect()),
        }
        self.files[number].state = State::Read(content);
    }

    /// To be called when all has been read. What was read of a file that was replaced meanwhile may not be what its
    /// fingerprint stands for.
    pub fn look_again(&mut self) -> Result<()> {
        let (numbers, paths): (Vec<usize>, Vec<PathBuf>) = self.needed().into_iter().unzip();
        for (number, now) in numbers.into_iter().zip(for_all(&paths, |path| Ok(files::stat(path).ok().flatten()))?) {
            let file = &mut self.files[number];
            if let State::Read(content) = &mut file.state {
                content.must_be_read |= now.as_ref() != Some(&file.entry);
            }
        }
        Ok(())
    }

    pub fn fingerprints(&self) -> Vec<u128> {
        self.files.iter().map(|file| file.fingerprint).collect()
    }

    pub fn has_unread_files(&self) -> bool {
        self.files.iter().any(|file| matches!(file.state, State::Unread(_)))
    }

    /// `None` if no partition is settled.
    pub fn unread_partitions(&self) -> Option<Partitions> {
        let digests: BTreeSet<KeyDigest> = self.settled.keys().copied().collect();
        (!digests.is_empty()).then(|| Partitions { columns: self.partition_by.clone(), digests })
    }

    pub fn unread_rows(&self) -> u64 {
        self.files.iter().map(|file| if let State::Unread(content) = &file.state { content.rows } else { 0 }).sum()
    }

    /// For a dump that has been applied. One that has added or widened a column read its files under other terms.
    pub fn record(&self, work: &Work, target: &Target) -> Result<Option<PendingRecord>> {
        let recorded = |file: &File| match &file.state {
            State::Unread(content) | State::Read(content) if !content.is_too_mixed() => Some(RecordedFile {
                identity: (!content.must_be_read).then(|| file.identity.clone()),
                rows: content.rows,
                partitions: content.partitions.iter().copied().collect(),
            }),
            _ => None,
        };
        let Some(files) = self.files.iter().map(recorded).collect() else { return Ok(None) };
        if terms(work, target, &self.how)? != self.terms {
            return Ok(None);
        }
        let heading = Heading { terms: self.terms.clone(), table_rows: work.txn.read(target.id)?.row_count() };
        Ok(Some(PendingRecord {
            record: DumpRecord { heading, files },
            rows_changed: work.txn.rows_changed(target.id),
        }))
    }
}

impl File {
    /// `None` for a Delta table, which is a folder.
    fn at(path: &Path) -> Result<Option<Self>> {
        // The load itself reports a file that cannot be reached.
        let Ok(Some(entry)) = files::stat(path) else { return Ok(None) };
        let fingerprint = evenkeel_formats::entry_fingerprint(&entry)?;
        let identity = format!("{fingerprint:032x} {}", evenkeel_formats::told_by_name(path));
        let identity = format!("{:032x}", xxh3_128(identity.as_bytes()));
        Ok(Some(Self { entry, fingerprint, identity, state: State::Wanted }))
    }
}

/// Another release may read the same bytes differently.
fn terms(work: &Work, target: &Target, how: &DumpFiles) -> Result<String> {
    let options: BTreeMap<_, _> =
        how.options.iter().filter(|(name, _)| !NO_TERMS.contains(&name.as_str())).cloned().collect();
    let table = (target.id, &target.def, &target.details);
    let session = (work.zone(), work.dialect());
    let terms = serde_json::to_vec(&(env!("CARGO_PKG_VERSION"), table, session, &how.columns, options))?;
    Ok(format!("{:032x}", xxh3_128(&terms)))
}

/// Looks at all the files side by side.
fn for_all<T: Send>(paths: &[PathBuf], look: impl Fn(&Path) -> Result<T> + Sync) -> Result<Vec<T>> {
    let interrupt = Interrupt::current();
    let look = |path: &PathBuf| interrupt.iter().try_for_each(|it| it.check()).and_then(|()| look(path));
    let run = || paths.par_iter().map(look).collect();
    if !paths.iter().any(files::is_remote) {
        return run();
    }
    let threads = rayon::ThreadPoolBuilder::new().num_threads(paths.len().min(REQUESTS_AT_ONCE)).build();
    threads.map_err(|cause| Error::storage(format!("cannot start a thread: {cause}")))?.install(run)
}
