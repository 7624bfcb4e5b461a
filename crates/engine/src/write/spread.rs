//! Makes a table hold the rows of a dump or a query, none of which pass through this process.
//!
//! A first job samples the keys. The second shuffles the rows into *shares*, which are ranges of the key, so each task
//! reads only the table's files for its range and writes files that overlap no other's. A third deletes missing rows.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::repartition::RepartitionExec;
use evenkeel_store::{Applied, Frame, MOST_SHARES, ObjectId, Replacement, Splits};

use super::Target;
use crate::catalog::TableDetails;
use crate::cluster::reports::{Report, one_for_each};
use crate::cluster::shares::labels_for;
use crate::cluster::step::{Destination, DumpFiles, Step, StepExec, pieces};
use crate::cluster::{Cluster, Plan};
use crate::query::dispatch::{self, Executors, Prepared};
use crate::work::Work;
use crate::{Error, Result};
use evenkeel_error::Code;

/// Of input. A task that is lost has not done much more than this.
const BYTES_PER_TASK: u64 = 256 << 20;
/// For each share. Only the start of each is read.
const SAMPLED_FILES: usize = 4;

pub(crate) struct Replaced {
    pub applied: Applied,
    pub rows: u64,
    pub expired: u64,
    /// Of the watched column.
    pub highest: Option<i64>,
}

/// What the executors have found and written. The table has none of it yet.
#[derive(Default)]
pub(crate) struct Compared {
    reports: BTreeMap<u32, Report>,
    /// For each of a dump's files, what its reader has noted, if it was asked to.
    pub notes: Vec<Option<String>>,
}

fn destination(work: &Work, id: ObjectId, details: TableDetails, zone: &str) -> Result<Destination> {
    let def = work.txn.read(id)?.table()?.clone();
    Ok(Destination { def, details, zone: zone.to_owned(), now: work.db.store.now(), labels: Vec::new(), watched: None })
}

fn splits_from(sampling: &Prepared, to: &Destination, ranges: usize) -> Result<Splits> {
    let samples: Vec<Frame> = sampling.collect()?.iter().map(|batch| to.frame(batch)).collect();
    Ok(Splits::of_sample(&to.def, &Frame::concat(&samples)?, ranges)?)
}

/// `step` makes the table's rows of `input`.
fn writing(
    work: &Work,
    id: ObjectId,
    (input, step): (Plan, &dyn Fn(Destination) -> Step),
    (to, splits): (&Destination, &Splits),
    how: &Replacement,
) -> Result<Plan> {
    // The scheduler would drop a shuffle into one partition.
    let partitions = splits.ranges().max(2);
    let to = Destination { labels: labels_for(partitions)?, ..to.clone() };
    let rows = StepExec::over(input, Arc::new(step(to.clone())), splits.encode()?.into(), None);
    let shuffled = Arc::new(RepartitionExec::try_new(rows, Partitioning::Hash(to.share_column(), partitions))?);
    Ok(StepExec::over(shuffled, Arc::new(Step::Write(to)), work.txn.share_out(id, how)?.into(), None))
}

impl Compared {
    /// Gives the table what was written, and has the executors delete what is missing.
    pub fn apply(self, work: &mut Work, id: ObjectId, how: &Replacement) -> Result<Replaced> {
        let executors = Executors::of(&work.db).ok_or_else(|| Error::internal("there is no cluster"))?;
        let tallies = || self.reports.values().map(|report| &report.tally);
        let rows = tallies().map(|tally| tally.rows).sum();
        let expired = tallies().map(|tally| tally.expired).sum();
        let highest = tallies().filter_map(|tally| tally.highest).max();
        let shares: Vec<Vec<u8>> = self.reports.into_values().map(|report| report.for_store).collect();
        Ok(Replaced { applied: work.txn.replace_from_shares(id, &shares, how, &executors)?, rows, expired, highest })
    }
}

/// `Code::NotForCluster` says that the dump needs more than executors do, and why.
pub(crate) fn compare_dump(
    work: &Work,
    cluster: &dyn Cluster,
    target: &Target,
    (paths, files): (&[PathBuf], &DumpFiles),
    how: &Replacement,
) -> Result<Compared> {
    if !work.txn.can_share_out(target.id)? {
        return Err(Code::NotForCluster.error("this transaction has written too much to the table already"));
    }
    if paths.is_empty() {
        return Ok(Compared::default());
    }
    let to = destination(work, target.id, target.details.clone(), work.zone())?;
    let name = |path: &PathBuf| -> Result<String> {
        let path = if evenkeel_io::files::is_remote(path) { path.clone() } else { path.canonicalize()? };
        Ok(path.to_string_lossy().into_owned())
    };
    let names = paths.iter().map(name).collect::<Result<Vec<_>>>()?;
    let package = |plan| {
        dispatch::package(&work.db, cluster, &work.session, plan, None).map_err(|why| Code::NotForCluster.error(why))
    };
    let read = |to| Step::Read(to, files.clone());

    let shares = ((total_bytes(paths)? / BYTES_PER_TASK) as usize).max(cluster.tasks()).min(MOST_SHARES as usize);
    let sampled = names.iter().step_by(names.len().div_ceil(shares * SAMPLED_FILES));
    let sampling = package(StepExec::plain(dealt_out(sampled, cluster.tasks())?, read(to.clone())))?;
    let splits = splits_from(&sampling, &to, shares)?;

    let all = dealt_out(names.iter(), MOST_SHARES as usize)?;
    let reports = one_for_each(&package(writing(work, target.id, (all, &read), (&to, &splits), how)?)?.collect()?)?;
    let notes: HashMap<_, _> = reports.values().flat_map(|report| report.tally.notes.iter().cloned()).collect();
    Ok(Compared { notes: names.iter().map(|name| notes.get(name).cloned()).collect(), reports })
}

/// A leaf of at most so many `tasks`.
fn dealt_out<'a>(names: impl ExactSizeIterator<Item = &'a String>, tasks: usize) -> Result<Plan> {
    let mut groups = vec![Vec::new(); names.len().min(tasks)];
    for (at, name) in names.enumerate() {
        groups[at % tasks].push(name.clone().into_bytes());
    }
    Ok(pieces(groups)?)
}

/// A few files stand for all, to spare a request for each.
fn total_bytes(paths: &[PathBuf]) -> Result<u64> {
    let sample = paths.iter().step_by(paths.len().div_ceil(16)).map(|path| evenkeel_io::files::stat(path));
    let sizes: Vec<u64> = sample.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().map(|file| file.size).collect();
    Ok(sizes.iter().sum::<u64>() / sizes.len().max(1) as u64 * paths.len() as u64)
}

/// `None` if it is not for the cluster.
pub(crate) fn replace_with_query(
    work: &mut Work,
    id: ObjectId,
    (session, query): (&SessionState, &LogicalPlan),
    zone: &str,
    watched: Option<usize>,
) -> Result<Option<Replaced>> {
    let Some(cluster) = work.db.cluster.clone() else { return Ok(None) };
    if !work.txn.can_share_out(id)? {
        return Ok(None);
    }
    let to = Destination { watched, ..destination(work, id, TableDetails::default(), zone)? };
    let how = Replacement::default();
    let compare = |uses_hash_joins: bool| -> Result<Option<Compared>> {
        let prepare = |complete: &dyn Fn(Plan) -> Result<Plan>| {
            dispatch::prepare_with(&work.db, &*cluster, session, query, uses_hash_joins, complete)
        };
        let Ok(sampling) = prepare(&|rows| Ok(StepExec::plain(rows, Step::Convert(to.clone()))))? else {
            return Ok(None);
        };
        // To sample a query is to run it, so the rows that it gave last time stand in where there are any.
        let table = work.txn.table(id)?;
        let splits = match to.def.key.is_empty() || table.object().row_count() > 0 {
            true => table.splits(cluster.tasks())?,
            false => splits_from(&sampling, &to, cluster.tasks())?,
        };
        let Ok(job) = prepare(&|rows| writing(work, id, (rows, &Step::Convert), (&to, &splits), &how))? else {
            return Ok(None);
        };
        Ok(Some(Compared { reports: one_for_each(&job.collect()?)?, notes: Vec::new() }))
    };
    let compared = match compare(true) {
        // A hash join cannot spill.
        Err(error) if error.code() == Code::OutOfMemory => compare(false)?,
        other => other?,
    };
    compared.map(|compared| compared.apply(work, id, &how)).transpose()
}
