//! The first half of a load: opens each input, and stages its changes for the table.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use evenkeel_error::interrupt;
use evenkeel_formats::{Changes, Input, Reader};
use evenkeel_store::{TableDef, Transaction};
use xxhash_rust::xxh3::xxh3_128;

use super::content::Content;
use super::intake::Intake;
use super::inventory::Inventory;
use super::listing::Listing;
use super::repeats::PARTS;
use super::request::{Request, Source};
use super::settings::Settings;
use super::spread;
use super::stager::Stager;
use crate::catalog::{self, LastDump, TableDetails, column_named};
use crate::work::Work;
use crate::write::loaded_files;
use crate::write::{Target, quarantine};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    /// A dump is left to the cluster, if there is one that can take it.
    Anywhere,
    Here,
    /// No file stays unread.
    AllHere,
}

pub(crate) fn read(work: &Work, request: &mut Request) -> Result<Intake> {
    read_with(work, request, Reading::Anywhere)
}

pub(super) fn read_with(work: &Work, request: &mut Request, reading: Reading) -> Result<Intake> {
    let target = open_target(work, request)?;
    let mut settings = Settings::parse(&request.options, &target, work.zone())?;
    let is_retry = request.sources.iter().any(|source| matches!(source, Source::Quarantine));
    let inputs = inputs(request)?;
    settings.read.quarantine |= is_retry;
    let paths: Vec<PathBuf> = inputs.iter().filter_map(regular_file).collect();
    let all_are_files = paths.len() == inputs.len() && !is_retry;
    request.is_spent = !all_are_files && !is_retry;

    let mut stager = Stager::new(work, request, target, settings)?;
    if let Some(once) = &request.once {
        match loaded_files::loaded_as(work, stager.target.id, once)? {
            None => stager.files.push(once.clone()),
            Some(digest) if digest == once.name => {
                stager
                    .notices
                    .push("the load was skipped, because one with this idempotency key is committed already".into());
                // A dump without rows would delete the table's.
                stager.settings.snapshot = None;
                return stager.finish();
            }
            Some(_) => return Err(Error::invalid("this idempotency key was used for another load: choose a new key")),
        }
    }
    stager.retried = is_retry.then(|| quarantine::last_change(work, stager.target.id));
    let is_dump_of_files = all_are_files && stager.settings.snapshot.is_some();
    let mut inventory = match is_dump_of_files && !stager.settings.new_epoch {
        true => Inventory::take(work, &stager.target, request.dump_files(), &paths)?,
        false => None,
    };
    if let Some(snapshot) = stager.settings.snapshot.as_ref().filter(|snapshot| snapshot.id.is_some()) {
        let last: LastDump = work
            .txn
            .state()
            .get(stager.target.id)
            .map(|table| catalog::progress(table))
            .transpose()?
            .unwrap_or_default();
        let is_again = snapshot.compare(&last)?.is_eq();
        // The content alone does not tell which part of a file is meant.
        let is_whole = PARTS.iter().all(|part| request.options.text(part).is_none());
        stager.dump_fingerprint =
            (all_are_files && is_whole).then(|| dump_fingerprint(&paths, inventory.as_ref())).transpose()?;
        if is_again && stager.dump_fingerprint.is_some() && stager.dump_fingerprint == last.fingerprint {
            return stager.finish();
        }
    }
    if let Some(inventory) = inventory.as_mut().filter(|_| !stager.settings.force && reading != Reading::AllHere) {
        inventory.consult_record(work, &stager.target)?;
    }
    let listing = |inventory, is_spread| {
        let (table, files) = (request.table.clone(), request.dump_files());
        Listing { table, paths: paths.clone(), files, inventory, is_spread }
    };
    if reading == Reading::Anywhere && work.db.cluster.is_some() && stager.settings.snapshot.is_some() {
        match spread::objection(work, &stager, all_are_files.then_some(&paths)) {
            None => return Ok(Intake { listing: Some(listing(inventory, true)), ..stager.finish()? }),
            Some(reason) => stager.notices.push(spread::notice(reason)),
        }
    }
    if stager.target.def.columns.is_empty() && paths.len() > 1 {
        let inferred = evenkeel_formats::infer(&paths, &stager.settings.read, &stager.format_target()?)?;
        stager.inferred = Some(inferred.schema);
        stager.reading.merge(inferred.notices);
    }
    let mut progress = Progress { done: 0, total: None, request };
    let mut tables = BTreeSet::new();
    if let Some(inventory) = &mut inventory {
        let skips_files = inventory.has_unread_files();
        tables = read_wanted(work, &mut stager, inventory, &mut progress)?;
        // The files that were passed over might read differently into the new columns.
        if skips_files && stager.has_grown() {
            return read_with(work, request, Reading::AllHere);
        }
    } else {
        progress.total = all_are_files.then(|| paths.iter().map(|path| progress.size(path)).sum());
        for input in inputs {
            let bytes = if let Input::File(path) = &input { progress.size(path) } else { 0 };
            tables.extend(read_input(work, &mut stager, input, &progress)?);
            progress.done += bytes;
        }
    }
    if is_retry {
        tables.extend(read_quarantine(work, &mut stager, &progress)?);
    }
    if tables.len() > 1 && request.options.text("source_table").is_none() && !is_retry {
        let tables = tables.into_iter().collect::<Vec<_>>().join(", ");
        return Err(Error::invalid(format!(
            "the files hold changes of several tables ({tables}): pick one with source_table"
        )));
    }
    if let Some(wanted) = request.options.text("source_table").filter(|_| tables.is_empty() && stager.skipped > 0) {
        stager.notices.push(format!("the log has no change to source_table '{wanted}': check that name"));
    }
    for source in &request.sources {
        if let Source::Path(pattern) = source {
            stager.notices.extend(evenkeel_formats::replaced_files_notice(pattern)?);
        }
    }
    // An option may be for just the files that were not read.
    if !inventory.as_ref().is_some_and(Inventory::has_unread_files) {
        stager.notices.extend(stager.reading.unused(&stager.settings.read));
    }
    stager.notices.extend(stager.order_notice());
    Ok(Intake { listing: inventory.is_some().then(|| listing(inventory, false)), ..stager.finish()? })
}

/// Returns the source tables whose changes it found.
fn read_wanted(
    work: &Work,
    stager: &mut Stager,
    inventory: &mut Inventory,
    progress: &mut Progress,
) -> Result<BTreeSet<String>> {
    let mut tables = BTreeSet::new();
    while let wanted = inventory.wanted()
        && !wanted.is_empty()
    {
        progress.total = Some(progress.done + wanted.iter().map(|(_, path)| progress.size(path)).sum::<u64>());
        for (number, path) in wanted {
            let bytes = progress.size(&path);
            stager.content = Some(Content::default());
            tables.extend(read_input(work, stager, Input::File(path), progress)?);
            inventory.has_read(number, stager.content.take().unwrap_or_default());
            progress.done += bytes;
        }
    }
    inventory.look_again()?;
    Ok(tables)
}

fn regular_file(input: &Input) -> Option<PathBuf> {
    match input {
        Input::File(path) if evenkeel_formats::is_regular(path) => Some(path.clone()),
        _ => None,
    }
}

struct Progress<'a> {
    done: u64,
    total: Option<u64>,
    request: &'a Request,
}

impl Progress<'_> {
    /// Nothing, unless somebody is told of the progress.
    fn size(&self, path: &Path) -> u64 {
        let file = self.request.on_progress.as_ref().and_then(|_| evenkeel_io::files::stat(path).ok()?);
        file.map_or(0, |file| file.size)
    }
}

/// For a table that the load will create, this has no columns yet.
pub(super) fn open_target(work: &Work, request: &Request) -> Result<Target> {
    let name = catalog::qualify(&request.table);
    if request.creates && work.txn.state().find(&name).is_none() {
        if work.access().grantee().is_some() {
            return Err(work.access().refusal("create a table by a load"));
        }
        work.clone().claim_schema(&name)?;
        let def = TableDef { retention: Some(catalog::DEFAULT_RETENTION), ..TableDef::default() };
        return Ok(Target::new(work, Transaction::new_id(), def, TableDetails::default()));
    }
    let table = catalog::find(work.txn.state(), &request.table)?;
    work.access().require_to_load(table)?;
    let target = Target::open(work, table.id)?;
    let given =
        request.key.iter().map(|name| Ok(column_named(&target.def.columns, name)?.id)).collect::<Result<BTreeSet<_>>>();
    if !request.key.is_empty() && given.ok() != Some(target.details.primary_key.iter().copied().collect()) {
        let own: Vec<String> =
            target.def.columns_of(&target.details.primary_key)?.into_iter().map(|column| column.name).collect();
        let own =
            if own.is_empty() { "no primary key".to_owned() } else { format!("the primary key ({})", own.join(", ")) };
        return Err(Error::invalid(format!(
            "{name} has {own}, not ({}): leave --key out, or load into a new table",
            request.key.join(", ")
        )));
    }
    Ok(target)
}

fn inputs(request: &mut Request) -> Result<Vec<Input>> {
    let spent = |name: &str| Error::conflict(format!("{name} cannot be read a second time"));
    let mut inputs = Vec::new();
    for source in &mut request.sources {
        match source {
            Source::Path(pattern) => inputs.extend(evenkeel_formats::expand(pattern)?.into_iter().map(Input::File)),
            Source::Stream(name, reader) => {
                let reader = reader.take().ok_or_else(|| spent(name))?;
                inputs.push(Input::Stream { name: name.clone(), reader });
            }
            Source::Batches(batches) => inputs.push(Input::Batches(batches.clone())),
            Source::BatchStream(reader) => {
                inputs.push(Input::BatchStream(reader.take().ok_or_else(|| spent("the batches"))?))
            }
            Source::Quarantine => {}
        }
    }
    // A shell that expands `orders/*` puts a full load after the changes that followed it.
    inputs.sort_by_key(|input| !matches!(input, Input::File(path) if evenkeel_formats::is_full_load(path)));
    Ok(inputs)
}

fn dump_fingerprint(paths: &[PathBuf], inventory: Option<&Inventory>) -> Result<String> {
    let mut hashes = match inventory {
        Some(inventory) => inventory.fingerprints(),
        None => paths.iter().map(|path| evenkeel_formats::cheap_fingerprint(path)).collect::<Result<_, _>>()?,
    };
    hashes.sort_unstable();
    Ok(format!("{:032x}", xxh3_128(&hashes.iter().flat_map(|hash| hash.to_le_bytes()).collect::<Vec<u8>>())))
}

/// Those that cannot be retried stay where they are.
fn read_quarantine(work: &Work, stager: &mut Stager, progress: &Progress) -> Result<BTreeSet<String>> {
    let mut tables = BTreeSet::new();
    for records in quarantine::quarantined(work, stager.target.id)? {
        let (retried, closed): (Vec<_>, Vec<_>) =
            records?.into_iter().map(|record| record.reject).partition(quarantine::can_retry);
        stager.rejects.push(&closed)?;
        if !retried.is_empty() {
            tables.extend(read_input(work, stager, Input::Rejected(retried), progress)?);
        }
    }
    Ok(tables)
}

/// Returns the source tables whose changes it found.
fn read_input(work: &Work, stager: &mut Stager, input: Input, progress: &Progress) -> Result<Vec<String>> {
    let path = regular_file(&input);
    let name = input.name();
    let mut reader: Reader = evenkeel_formats::read(input, &stager.settings.read, &stager.format_target()?)?;
    stager.adopt_key(reader.declared_key());
    reader.follow(std::mem::take(&mut stager.ties));
    let mut head: Vec<Changes> = Vec::new();
    while head.last().is_none_or(|last| last.rows.num_rows() == 0 && last.rejects.is_empty()) {
        interrupt::check()?;
        let Some(changes) = reader.next() else { break };
        head.push(changes?);
    }
    if let Some(path) = path.filter(|path| stager.cannot_tell_repeats(path, &head))
        && !stager.admit_file(work, &path, &reader, &progress.request.options)?
    {
        return Ok(Vec::new());
    }
    let mut head = head.into_iter().map(Ok);
    while let Some(changes) = head.next().or_else(|| reader.next()) {
        interrupt::check()?;
        stager.push(work, changes?).map_err(|error| error.context(&name))?;
        if let Some(report) = &progress.request.on_progress {
            report(progress.done + reader.bytes_read(), progress.total);
        }
    }
    stager.reading.merge(reader.notices());
    let tables = reader.source_tables();
    stager.ties = reader.into_ties();
    Ok(tables)
}
