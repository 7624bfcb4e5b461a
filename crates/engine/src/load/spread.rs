//! A dump that a cluster's executors read and compare. They take plain rows that fit the table as it is.

use std::ops::ControlFlow;
use std::path::PathBuf;

use evenkeel_formats::Input;
use evenkeel_store::{Frame, Replacement};

use super::content::Content;
use super::listing::Listing;
use super::request::Request;
use super::settings::Settings;
use super::stager::Stager;
use crate::cluster::step::DumpFiles;
use crate::sql;
use crate::work::Work;
use crate::write::{Compared, Target, compare_dump};
use crate::{Error, Result};
use evenkeel_error::Code;

/// Why the dump is read in this process, if it is.
pub(super) fn objection(work: &Work, stager: &Stager, paths: Option<&[PathBuf]>) -> Option<&'static str> {
    let is_remote = |path: &PathBuf| evenkeel_io::files::is_remote(path);
    // Executors that share a folder of data with us are taken to share the dump's too.
    let is_reached = |paths: &[PathBuf]| paths.iter().all(is_remote) || !is_remote(&work.db.store.storage().into());
    match () {
        () if !paths.is_some_and(is_reached) => Some("its files are not in object storage"),
        () if work.txn.state().get(stager.target.id).is_none() => Some("the table does not exist yet"),
        () if !stager.has_key() => Some("the table has no primary key"),
        () if stager.settings.read.quarantine => Some("it has on_error = 'quarantine'"),
        () => None,
    }
}

/// The job runs again, with more files, if one turns out to have rows for a partition that was to stay unread.
pub(super) fn compare(work: &Work, target: &Target, listing: &mut Listing, how: &Replacement) -> Result<Compared> {
    let cluster = work.db.cluster.as_deref().ok_or_else(|| Error::internal("there is no cluster"))?;
    let Some(inventory) = &mut listing.inventory else {
        return compare_dump(work, cluster, target, (&listing.paths, &listing.files), how);
    };
    let files = DumpFiles { wants_notes: true, ..listing.files.clone() };
    loop {
        let (numbers, paths): (Vec<usize>, Vec<PathBuf>) = inventory.needed().into_iter().unzip();
        let compared = compare_dump(work, cluster, target, (&paths, &files), how)?;
        for (number, note) in numbers.into_iter().zip(&compared.notes) {
            let note = note.as_deref().ok_or_else(|| Error::internal("the cluster has lost a file's note"))?;
            inventory.has_read(number, serde_json::from_str(note)?);
        }
        if inventory.wanted().is_empty() {
            inventory.look_again()?;
            return Ok(compared);
        }
    }
}

pub(super) fn notice(reason: &str) -> String {
    format!("the dump was compared here and not on the cluster, because {reason}")
}

/// On an executor: gives the rows of one file to `take`, and returns its note if one is wanted. `Code::NotForCluster`
/// says that they are not plain, and why.
pub(crate) fn read_part(
    work: &Work,
    target: Target,
    files: &DumpFiles,
    path: &str,
    mut take: impl FnMut(Frame) -> Result<ControlFlow<()>>,
) -> Result<Option<String>> {
    let (request, columns) = (Request::dump(sql::parse_name("dump")?, files, &[])?, target.def.columns.clone());
    let settings = Settings::parse(&request.options, &target, work.zone())?;
    let mut stager = Stager::for_table(work, &request, target, settings, true)?;
    stager.content = files.wants_notes.then(Content::default);
    let mut reader = evenkeel_formats::read(Input::File(path.into()), &stager.settings.read, &stager.format_target()?)?;
    for changes in &mut reader {
        let changes = changes?;
        stager.grow(changes.rows.schema_ref())?;
        let is_log = changes.ops.is_some() || changes.positions.is_some() || changes.source_times.is_some();
        match () {
            () if stager.target.def.columns != columns => {
                return Err(Code::NotForCluster.error(format!("{path} adds or widens a column")));
            }
            () if !changes.rejects.is_empty() => {
                return Err(Code::NotForCluster.error(format!("{path} has rows for the quarantine")));
            }
            () if is_log || changes.skipped > 0 => {
                return Err(Code::NotForCluster.error(format!("{path} is a change log, or has lines to skip")));
            }
            () if changes.rows.num_rows() > 0 => {
                let rows = stager.rows(work, &changes).map_err(|error| error.context(path))?;
                stager.note(&changes, &rows)?;
                if take(rows)?.is_break() {
                    return Ok(None);
                }
            }
            () => {}
        }
    }
    // An executor has no way to pass a notice on.
    match reader.notices().guesses().first() {
        Some(guess) => Err(Code::NotForCluster.error(format!("reading it takes a guess ({guess})"))),
        None => Ok(stager.content.as_ref().map(serde_json::to_string).transpose()?),
    }
}
