//! A dump that a cluster's executors read and compare. They take plain rows that fit the table as it is.

use std::path::PathBuf;

use evenkeel_formats::Input;
use evenkeel_store::Frame;

use super::intake::Intake;
use super::request::{Request, Source};
use super::settings::Settings;
use super::stager::Stager;
use crate::Result;
use crate::cluster::step::DumpFiles;
use crate::sql::{self, Name, Options};
use crate::work::Work;
use crate::write::Target;
use evenkeel_error::Code;

pub(super) struct Spread {
    pub paths: Vec<PathBuf>,
    pub files: DumpFiles,
    table: Name,
}

impl Spread {
    /// An error says why the dump is read in this process.
    pub fn of(
        work: &Work,
        request: &Request,
        stager: &Stager,
        paths: Option<&[PathBuf]>,
    ) -> Result<Self, &'static str> {
        let is_remote = |path: &PathBuf| evenkeel_io::files::is_remote(path);
        // Executors that share a folder of data with us are taken to share the dump's too.
        let is_reached =
            |paths: &&[PathBuf]| paths.iter().all(is_remote) || !is_remote(&work.db.store.storage().into());
        let paths = paths.filter(is_reached).ok_or("its files are not in object storage")?.to_vec();
        match () {
            () if work.txn.state().get(stager.target.id).is_none() => Err("the table does not exist yet"),
            () if !stager.has_key() => Err("the table has no primary key"),
            () if stager.settings.read.quarantine => Err("it has on_error = 'quarantine'"),
            () => {
                let options = request.options.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
                Ok(Self {
                    paths,
                    files: DumpFiles { columns: request.columns.clone(), options },
                    table: request.table.clone(),
                })
            }
        }
    }

    pub fn read_here(&self, work: &Work) -> Result<Intake> {
        let sources = self.paths.iter().map(|path| Source::Path(path.to_string_lossy().into_owned())).collect();
        let mut request = request(self.table.clone(), &self.files, sources)?;
        super::read::read_with(work, &mut request, false)
    }
}

pub(super) fn notice(reason: &str) -> String {
    format!("the dump was compared here and not on the cluster, because {reason}")
}

fn request(table: Name, files: &DumpFiles, sources: Vec<Source>) -> Result<Request> {
    Ok(Request {
        columns: files.columns.clone(),
        ..Request::new(table, sources, Options::from_pairs(files.options.clone())?)
    })
}

/// On an executor: gives the rows of one file to `take`. `Code::NotForCluster` says that they are not plain, and why.
pub(crate) fn read_part(
    work: &Work,
    target: Target,
    files: &DumpFiles,
    path: &str,
    mut take: impl FnMut(Frame) -> Result<()>,
) -> Result<()> {
    let (request, columns) = (request(sql::parse_name("dump")?, files, Vec::new())?, target.def.columns.clone());
    let settings = Settings::parse(&request.options, &target, work.zone())?;
    let mut stager = Stager::for_table(work, &request, target, settings, true)?;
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
                take(stager.rows(work, &changes).map_err(|error| error.context(path))?)?
            }
            () => {}
        }
    }
    // An executor has no way to pass a notice on.
    match reader.notices().guesses().first() {
        Some(guess) => Err(Code::NotForCluster.error(format!("reading it takes a guess ({guess})"))),
        None => Ok(()),
    }
}
