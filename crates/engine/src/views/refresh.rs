//! One refresh of one view: the choice between incremental and full, and the record of what it took.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use evenkeel_incremental::{Plan, Source};
use evenkeel_store::{Hold, ObjectId, Progress, Table, Version};

use super::compile::{Compiled, compile};
use super::data::Tables;
use super::status::{Refreshed, Status, upstream_failure};
use super::tables;
use crate::catalog::{self, DAY_MICROS, ViewDetails};
use crate::sql::RefreshMode;
use crate::work::{Due, Work};
use crate::{Error, ErrorKind, Result};

/// A view that lags further than this stops holding its inputs' changes, and refreshes in full.
pub(super) const MAX_LAG: i64 = 14 * DAY_MICROS;
/// A change of fewer rows is always cheap enough.
const SMALL_CHANGE_ROWS: u64 = 4096;
/// An incremental refresh holds the change in memory, and takes about this much for each row of it.
const BYTES_PER_CHANGE: u64 = 1024;

pub(super) struct Refresher<'w> {
    pub work: &'w mut Work,
    pub id: ObjectId,
    pub details: ViewDetails,
    pub status: Status,
    pub meter: Arc<AtomicU64>,
    holds: Vec<Hold>,
}

pub(super) enum Choice {
    Incremental(String),
    Full(String),
}

/// Refreshes a view. If its query fails, a refresh that was asked for is an error; any other leaves the view behind.
pub(super) fn refresh(work: &mut Work, id: ObjectId, due: Option<Due>) -> Result<Refreshed> {
    let (started, meter) = (Instant::now(), Arc::new(AtomicU64::new(0)));
    let mut attempt = work.clone();
    let outcome = Refresher::new(&mut attempt, id, &meter).and_then(|mut refresher| refresher.run(due));
    let mut record = match outcome {
        Ok(choice) => {
            *work = attempt;
            let (mode, reason) = match choice {
                Choice::Incremental(reason) => ("incremental", reason),
                Choice::Full(reason) => ("full", reason),
            };
            Refreshed { mode: mode.into(), reason, rows_changed: work.txn.rows_changed(id), ..Refreshed::default() }
        }
        Err(error) if due.is_some() || error.kind() == ErrorKind::Storage => {
            return Err(error.without_place().context(catalog::describe(work.txn.read(id)?)));
        }
        Err(error) => leave_behind(work, id, &error)?,
    };
    (record.rows_read, record.millis) =
        (meter.load(Ordering::Relaxed), (started.elapsed().as_micros() as f64) / 1000.0);
    work.txn.note(id, serde_json::to_string(&record)?)?;
    Ok(record)
}

fn leave_behind(work: &mut Work, id: ObjectId, error: &Error) -> Result<Refreshed> {
    let view = work.txn.read(id)?.clone();
    let status = Status {
        error: Some(error.to_string()),
        refreshed_at: work.txn.state().committed_at,
        ..catalog::progress(&view)?
    };
    work.txn
        .set_progress(id, Progress { holds: view.progress.holds.clone(), details: serde_json::to_value(status)? })?;
    work.notices
        .push(format!("view {} was not refreshed, because its query fails on the new data: {error}", view.name()));
    Ok(Refreshed {
        mode: "failed".into(),
        reason: error.to_string(),
        error: Some(error.to_string()),
        ..Refreshed::default()
    })
}

impl<'w> Refresher<'w> {
    pub fn new(work: &'w mut Work, id: ObjectId, meter: &Arc<AtomicU64>) -> Result<Self> {
        let view = work.txn.read(id)?.clone();
        let (details, status) = (catalog::view_details(&view)?, catalog::progress(&view)?);
        Ok(Self { work, id, details, status, meter: meter.clone(), holds: view.progress.holds.clone() })
    }

    pub fn compile(&self) -> Result<Arc<Compiled>> {
        compile(self.work, self.id, &self.details, &self.status.split)
    }

    /// The version of an input that the view reflects.
    pub fn version_of(&self, input: ObjectId) -> Version {
        self.holds.iter().find(|hold| hold.table == input).map_or(0, |hold| hold.version)
    }

    fn run(&mut self, due: Option<Due>) -> Result<Choice> {
        let compiled = self.compile()?;
        if let Some(cause) =
            upstream_failure(self.work.txn.state(), compiled.inputs.iter().copied())?.filter(|_| due.is_some())
        {
            return Err(Error::invalid(cause));
        }
        let mut choice = self.choose(&compiled, due)?;
        if let (Choice::Incremental(reason), Ok(plan)) = (&mut choice, &compiled.plan) {
            let before = (self.work.clone(), self.status.clone());
            match self.follow(&compiled, plan) {
                Ok(remarks) => reason.push_str(&remarks),
                Err(error) if error.kind() == ErrorKind::Storage => return Err(error),
                // Rows that never existed together can meet in a change, so only a full run shows that the query fails.
                Err(error) => {
                    (*self.work, self.status) = before;
                    choice = Choice::Full(format!("the incremental refresh failed: {error}"));
                }
            }
        }
        if matches!(choice, Choice::Full(_)) {
            self.build(compiled.clone())?;
        }
        let (version, max_lag) =
            (self.work.txn.state().version, (!self.details.require_incremental).then_some(MAX_LAG));
        let holds = compiled.inputs.iter().map(|&table| Hold { table, version, max_lag }).collect();
        (self.status.error, self.status.needs_build, self.status.refreshed_at) =
            (None, false, self.work.txn.state().committed_at);
        self.work.txn.set_progress(self.id, Progress { holds, details: serde_json::to_value(&self.status)? })?;
        Ok(choice)
    }

    pub fn choose(&self, compiled: &Compiled, due: Option<Due>) -> Result<Choice> {
        let mode = if let Some(Due::Refresh(mode)) = due { mode } else { None };
        match self.obstacle(compiled)? {
            _ if mode == Some(RefreshMode::Complete) => return Ok(Choice::Full("COMPLETE was asked for".into())),
            Some(obstacle) if mode == Some(RefreshMode::Incremental) => {
                return Err(Error::invalid(format!(
                    "it cannot be refreshed incrementally, because {obstacle}: leave INCREMENTAL out"
                )));
            }
            Some(obstacle) => return Ok(Choice::Full(obstacle)),
            None => {}
        }
        let (mut changed, mut rows) = (0, 0);
        for &input in &compiled.inputs {
            let table = self.work.txn.table(input)?;
            changed += self.changed_rows(&table, self.version_of(input))?;
            rows += table.object().row_count();
        }
        let sizes = format!("{changed} changes to inputs of {rows} rows");
        Ok(match self.details.require_incremental || mode.is_some() || self.is_cheap(changed, rows) {
            true => Choice::Incremental(sizes),
            false => Choice::Full(format!("running the query again costs less than following {sizes}")),
        })
    }

    /// Why the view cannot be refreshed from its inputs' changes this time.
    fn obstacle(&self, compiled: &Compiled) -> Result<Option<String>> {
        let state = self.work.txn.state();
        let has_expired = |hold: &Hold| state.get(hold.table).is_none_or(|input| hold.version < input.floor());
        Ok(match &compiled.plan {
            Err(reason) => Some(format!("the query has no incremental plan: {reason}")),
            _ if self.status.needs_build && state.object(self.id)?.created == state.version => {
                Some("this is the first build".into())
            }
            _ if self.status.needs_build => Some("the query has changed".into()),
            _ if self.holds.iter().any(has_expired) => Some("the changes since the last refresh have expired".into()),
            Ok(plan) if !self.state_fits(compiled, plan)? => {
                Some("the types of its inputs, or evenkeel's release, have changed".into())
            }
            Ok(_) => None,
        })
    }

    /// An update counts twice: as the row that it removes, and the row that it adds.
    fn changed_rows(&self, input: &Table, since: Version) -> Result<u64> {
        let (id, base) = (input.object().id, self.work.txn.base());
        let is_behind = base.get(id).is_some_and(|input| input.written > since);
        let log = if is_behind { self.work.db.store.log(id, since, base.version)? } else { Vec::new() };
        Ok(self.work.txn.rows_changed(id) + log.iter().map(|entry| (entry.added + entry.removed) as u64).sum::<u64>())
    }

    /// A changed row costs several times what a scanned one does, since its neighbours and its state are looked up.
    fn is_cheap(&self, changed: u64, rows: u64) -> bool {
        changed <= SMALL_CHANGE_ROWS
            || (changed * 3 <= rows && changed * BYTES_PER_CHANGE <= self.work.db.memory_limit as u64)
    }

    pub fn is_small_change(&self, input: &Table, since: Version) -> Result<bool> {
        Ok(self.is_cheap(self.changed_rows(input, since)?, input.object().row_count()))
    }

    /// Returns remarks on what it had to do beyond following the change.
    fn follow(&mut self, compiled: &Compiled, plan: &Plan) -> Result<String> {
        self.prepare_narrow_tables(compiled, plan)?;
        let runtime = self.work.db.handle.clone();
        let _entered = runtime.enter();
        let refreshed = plan.refresh(&mut Tables { refresher: self, compiled, plan })?;
        tables::write(self.work, self.id, &refreshed.change, &self.details.time_zone)?;
        let mut remarks = String::new();
        for source in refreshed.read_whole {
            remarks += &match source {
                Source::Input(input) => format!(
                    "; every row of {} could be affected, so all were read",
                    self.work.txn.read(compiled.scans[input as usize].0)?.name()
                ),
                Source::State(_) => "; every row of a kept result could be affected, so all were read".to_owned(),
            };
        }
        if !refreshed.oversized.is_subset(&self.status.split) {
            self.status.split.extend(refreshed.oversized);
            self.build_states(self.compile()?)?;
            remarks += "; a group grew large, so its state was rebuilt in parts";
        }
        Ok(remarks)
    }
}
