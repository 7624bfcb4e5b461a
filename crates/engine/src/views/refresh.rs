//! One refresh of one view: running it, and the record of what it took.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use evenkeel_incremental::{Plan, Source, WatermarkId};
use evenkeel_store::{Hold, ObjectId, Progress, Version};

use super::choice::{Choice, Course, Limits};
use super::compile::compile;
use super::data::{Feed, Tables};
use super::setback::{leave_behind, owe_retry};
use super::{holds, tables};
use crate::catalog::{self, DAY_MICROS, Refreshed, Status, ViewDetails, marks, upstream_failure};
use crate::work::{Compiled, Due, FailedRefresh, Work};
use crate::{Error, ErrorKind, Result};

/// A view that lags further than this stops holding its inputs' changes, and refreshes in full.
pub(super) const MAX_LAG: i64 = 14 * DAY_MICROS;
/// Splitting a group reads all the inputs, so a small change leaves it until the group is this many times too large.
const PATIENCE: i64 = 4;

pub(super) struct Refresher<'w> {
    pub work: &'w mut Work,
    pub id: ObjectId,
    pub details: ViewDetails,
    pub status: Status,
    pub meter: Arc<AtomicU64>,
    pub holds: Vec<Hold>,
    /// What the view's clock is being moved to. It never goes back.
    pub now: i64,
}

/// How far a refresh got without an error.
enum Outcome {
    Done {
        mode: &'static str,
        reason: String,
    },
    /// The view was failing, and no cheap step has mended it.
    Owed {
        is_far_behind: bool,
    },
}

/// Refreshes a view. If its query fails, a refresh that was asked for is an error; any other leaves the view behind.
pub(super) fn refresh(work: &mut Work, id: ObjectId, due: Option<Due>) -> Result<Refreshed> {
    let started = work.db.store.now();
    let meter = Arc::new(AtomicU64::new(0));
    let asked = due.filter(|due| !matches!(due, Due::Scheduled | Due::IfBehind));
    let mut attempt = work.clone();
    let output = catalog::output(work.txn.read(id)?);
    let outcome = Refresher::new(&mut attempt, id, &meter).and_then(|mut refresher| match output {
        Some(_) => refresher.advance(asked).map(|(mode, reason)| Outcome::Done { mode, reason }),
        None if due.is_none() && refresher.is_dear_to_retry()? => refresher.run_cheaply(),
        None => refresher.run(asked).map(Outcome::from),
    });
    let micros = (work.db.store.now() - started).max(0);
    let mut record = match outcome {
        Ok(Outcome::Done { mode, reason }) => {
            *work = attempt;
            Refreshed {
                mode: mode.into(),
                reason,
                rows_changed: work.txn.rows_changed(output.unwrap_or(id)),
                ..Refreshed::default()
            }
        }
        Ok(Outcome::Owed { is_far_behind }) => owe_retry(work, id, is_far_behind)?,
        Err(error) if asked.is_some() || error.is_incidental() => {
            let cause = error.without_place();
            if let Some(listener) = work.failed_refresh.as_ref().filter(|_| !cause.is_incidental()) {
                listener.get_or_init(|| FailedRefresh { id, cause: cause.clone() });
            }
            return Err(cause.context(catalog::describe(work.txn.read(id)?)));
        }
        Err(error) => leave_behind(work, id, &error, micros)?,
    };
    record.rows_read = meter.load(Ordering::Relaxed);
    record.millis = micros as f64 / 1000.0;
    work.txn.note(id, serde_json::to_string(&record)?)?;
    Ok(record)
}

impl From<Choice> for Outcome {
    fn from(choice: Choice) -> Self {
        let (mode, reason) = choice.mode_and_reason();
        Self::Done { mode, reason }
    }
}

impl<'w> Refresher<'w> {
    pub fn new(work: &'w mut Work, id: ObjectId, meter: &Arc<AtomicU64>) -> Result<Self> {
        let view = work.txn.read(id)?.clone();
        let details = catalog::view_details(&view)?.clone();
        let status: Status = catalog::progress(&view)?;
        let now = work.db.store.now().max(status.clock.unwrap_or(i64::MIN));
        let reached = |hold: &Hold| Hold::new(hold.table, holds::reach(&work.txn, hold), hold.max_lag);
        let holds = view.progress.holds.iter().map(reached).collect();
        Ok(Self { work, id, details, status, meter: meter.clone(), holds, now })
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
        // Its last good rows stay as they are, and do not mix old rows of one input with new rows of another.
        if let Some(cause) = upstream_failure(self.work.txn.state(), compiled.inputs.iter().copied())? {
            return Err(Error::invalid(cause));
        }
        self.pin_version(&compiled);
        let mut choice = self.choose(&compiled, due)?;
        if let (Choice::Incremental(reason, course), Ok(plan)) = (&mut choice, &compiled.plan) {
            let before = (self.work.clone(), self.status.clone());
            match self.follow(&compiled, plan, *course) {
                Ok(remarks) => reason.push_str(&remarks),
                Err(error) if error.is_incidental() => return Err(error),
                Err(error) if error.kind() == ErrorKind::Internal => {
                    (*self.work, self.status) = before;
                    choice = Choice::Full(format!("the incremental refresh met an internal error: {error}"));
                    self.report_defect(&error)?;
                }
                // Rows that never existed together can meet in a change, so only a full run shows that the query fails.
                Err(error) => {
                    (*self.work, self.status) = before;
                    choice = Choice::Full(format!("the incremental refresh stopped: {error}"));
                }
            }
        }
        if !matches!(choice, Choice::Incremental(..)) {
            self.build(compiled.clone())?;
        }
        self.finish(&compiled).map(|()| choice)
    }

    fn run_cheaply(&mut self) -> Result<Outcome> {
        let compiled = self.compile()?;
        let is_near = self.status.setback.is_some_and(|setback| !setback.is_far_behind);
        let choice = if is_near { self.choose_cheaply(&compiled)? } else { None };
        let (Some(Choice::Incremental(reason, course)), Ok(plan)) = (choice, &compiled.plan) else {
            return Ok(Outcome::Owed { is_far_behind: true });
        };
        self.pin_version(&compiled);
        match self.follow(&compiled, plan, course) {
            Ok(remarks) => self.finish(&compiled).map(|()| Choice::Incremental(reason + &remarks, course).into()),
            Err(error) if error.is_incidental() => Err(error),
            Err(_) => Ok(Outcome::Owed { is_far_behind: false }),
        }
    }

    fn finish(&mut self, compiled: &Compiled) -> Result<()> {
        self.status.watermarks = self.watermarks(compiled)?.into_iter().map(|(id, (_, now))| (id, now)).collect();
        self.note_clock(compiled)?;
        self.save(compiled, (!self.details.require_incremental).then_some(MAX_LAG))
    }

    /// Records how the view depends on the time.
    fn note_clock(&mut self, compiled: &Compiled) -> Result<()> {
        self.status.follows_clock = !compiled.is_repeatable;
        self.status.ages = compiled.plan.is_err() && compiled.reads_clock;
        self.status.clock = None;
        self.status.next_change = None;
        if !compiled.reads_clock {
            return Ok(());
        }
        // A build may have split an aggregate, and so changed the plan.
        let compiled = self.compile()?;
        if let Some(plan) = compiled.plan.as_ref().ok().filter(|plan| plan.follows_clock()) {
            let feed = Feed::View(BTreeMap::new());
            let mut data =
                Tables { refresher: self, compiled: &compiled, plan, feed, limits: Limits::NONE, outlet: None };
            self.status.next_change = plan.next_change(&mut data)?;
            self.status.clock = Some(self.now);
        }
        Ok(())
    }

    /// A full run gives the right rows, but must not hide that the incremental one is at fault.
    fn report_defect(&mut self, error: &Error) -> Result<()> {
        self.status.internal_errors += 1;
        let name = self.work.txn.read(self.id)?.name();
        let notice = format!("view {name} was refreshed in full, after an internal error; please report it: {error}");
        self.work.notices.push(notice);
        Ok(())
    }

    /// Each watermark that the query reads, as the view last saw it and as it is now.
    pub fn watermarks(&self, compiled: &Compiled) -> Result<BTreeMap<WatermarkId, (i64, i64)>> {
        let both = |&id: &WatermarkId| Ok((id, (self.status.watermark(id), marks::current(&self.work.txn, id)?)));
        compiled.watermarks.iter().map(both).collect()
    }

    /// Rows of this commit carry a provisional version, which is wrong if another commit gets in first.
    pub fn pin_version(&self, compiled: &Compiled) {
        let state = self.work.txn.state();
        let is_new = |&input: &ObjectId| state.get(input).is_some_and(|input| input.written == state.version);
        if compiled.keeps_versions && compiled.inputs.iter().any(is_new) {
            self.work.txn.need_exact_version();
        }
    }

    /// Records that it has caught up.
    pub fn save(&mut self, compiled: &Compiled, max_lag: Option<i64>) -> Result<()> {
        let holds = holds::after_refresh(compiled, self.work.txn.state().version, max_lag)?;
        self.status.error = None;
        self.status.setback = None;
        self.status.owes_retry = false;
        self.status.needs_build = false;
        self.status.refreshed_at = self.work.txn.state().committed_at;
        Ok(self.work.txn.set_progress(self.id, Progress { holds, details: serde_json::to_value(&self.status)? })?)
    }

    /// Returns remarks on what it had to do beyond following the change.
    fn follow(&mut self, compiled: &Compiled, plan: &Plan, course: Course) -> Result<String> {
        self.prepare_narrow_tables(compiled, plan)?;
        let runtime = self.work.db.handle.clone();
        let _entered = runtime.enter();
        let feed = Feed::View(self.watermarks(compiled)?);
        let mut data = Tables { refresher: self, compiled, plan, feed, limits: course.limits, outlet: None };
        let refreshed = plan.refresh(&mut data)?;
        match data.outlet {
            Some(mut outlet) => {
                outlet.push(&refreshed.change, &self.details.time_zone)?;
                outlet.write(self.work, &self.details.time_zone)?;
            }
            None => tables::write(self.work, self.id, &refreshed.change, &self.details.time_zone)?,
        }
        let mut remarks = String::new();
        for source in refreshed.read_whole {
            remarks += &match source {
                Source::Input(input) => format!(
                    "; every row of {} could be affected, so all were read",
                    self.work.txn.read(compiled.scans[input as usize].table)?.name()
                ),
                Source::State(_) => "; every row of a kept result could be affected, so all were read".to_owned(),
            };
        }
        let most = self.work.db.max_cell_rows * if course.is_bulk { 1 } else { PATIENCE };
        let oversized = if refreshed.largest_group > most { refreshed.oversized } else { Default::default() };
        if self.split_more(plan, 0..plan.states().len(), oversized, most)? {
            self.build(self.compile()?)?;
            remarks += "; a group grew large, so its state was rebuilt in parts";
        }
        Ok(remarks)
    }
}
