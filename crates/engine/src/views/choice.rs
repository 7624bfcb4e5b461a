//! The choice between following a change and running the query again.

use evenkeel_store::{Hold, Table, Version};

use super::refresh::Refresher;
use crate::sql::RefreshMode;
use crate::work::{Compiled, Due, Shared};
use crate::{Error, Result};

/// A change of fewer rows is always cheap enough.
pub(super) const SMALL_CHANGE_ROWS: u64 = 4096;
/// An incremental refresh holds the change in memory, and takes about this much for each row of it.
const BYTES_PER_CHANGE: u64 = 1024;
/// Comparing this many pairs of rows costs a full run about as much as reading one row.
const PAIRS_PER_ROW: u64 = 16;
/// Each changed row may look up this many others, whatever a full run would cost.
const LOOKUPS_PER_CHANGE: u64 = 8;

/// How many bytes of rows one step of a refresh may hold.
pub(super) fn allowance(db: &Shared) -> usize {
    // No array of text may pass 2 GB, and a step can put two such amounts together.
    (db.memory_limit / 8).min(768 << 20)
}

/// How a view is refreshed, and why.
pub(super) enum Choice {
    Incremental(String, Course),
    /// The changed inputs were empty, so their rows are the change. A build follows it, and can spill to disk.
    FirstRows(String),
    Full(String),
}

#[derive(Clone, Copy)]
pub(super) struct Course {
    /// Whether the change is so large that reading all the inputs once more costs little by comparison.
    pub is_bulk: bool,
    pub limits: Limits,
}

/// Where an incremental refresh gives way to a full run.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Reading a larger table whole is a full run in all but name.
    whole_table: u64,
    /// How many more rows it may look up.
    lookups: u64,
    /// Its `allowance`.
    pub bytes: Option<usize>,
}

impl Limits {
    /// For a pipeline, which has no full run to give way to.
    pub const NONE: Self = Self { whole_table: u64::MAX, lookups: u64::MAX, bytes: None };

    pub fn read_whole(&self, rows: u64) -> Result<()> {
        if rows > self.whole_table {
            return Err(Error::limit("every row could be affected, so running the query again costs less"));
        }
        Ok(())
    }

    pub fn read(&mut self, rows: u64) -> Result<()> {
        let too_many = || Error::limit("the change affects so many rows that running the query again costs less");
        self.lookups = self.lookups.checked_sub(rows).ok_or_else(too_many)?;
        Ok(())
    }
}

impl Choice {
    pub fn mode_and_reason(self) -> (&'static str, String) {
        match self {
            Self::Incremental(reason, _) | Self::FirstRows(reason) => ("incremental", reason),
            Self::Full(reason) => ("full", reason),
        }
    }
}

/// What has happened to some inputs since the view saw them.
#[derive(Default)]
struct Sizes {
    /// An update counts twice: as the row that it removes, and the row that it adds.
    changed: u64,
    rows: u64,
    /// The rows that the changed inputs had then, and that the others have.
    rows_under_change: i64,
    rows_aside: u64,
}

impl std::fmt::Display for Sizes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} changes to inputs of {} rows", self.changed, self.rows)
    }
}

impl Refresher<'_> {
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
        Ok(self.weigh(compiled, &self.all_sizes(compiled)?, self.details.require_incremental || mode.is_some()))
    }

    /// For a view that is failing: a refresh that costs little even if it fails again, if there is one.
    pub fn choose_cheaply(&self, compiled: &Compiled) -> Result<Option<Choice>> {
        if self.obstacle(compiled)?.is_some() {
            return Ok(None);
        }
        let sizes = self.all_sizes(compiled)?;
        let limits = self.limits(&sizes, SMALL_CHANGE_ROWS);
        let choice = Choice::Incremental(sizes.to_string(), Course { is_bulk: false, limits });
        Ok((sizes.changed <= SMALL_CHANGE_ROWS).then_some(choice))
    }

    fn weigh(&self, compiled: &Compiled, sizes: &Sizes, is_forced: bool) -> Choice {
        let fills_empty_tables = sizes.rows_under_change == 0 && sizes.changed > SMALL_CHANGE_ROWS;
        if !is_forced && !self.is_cheap(sizes) {
            Choice::Full(format!("running the query again costs less than following {sizes}"))
        } else if fills_empty_tables && sizes.rows_aside == 0 {
            Choice::FirstRows(format!("{sizes}, which were empty"))
        } else if fills_empty_tables && !self.fits_in_memory(sizes) {
            Choice::FirstRows(format!("{sizes}; the changed inputs were empty, and the others were read whole"))
        } else {
            let pairs = compiled.plan.as_ref().map_or(0, |plan| plan.pairs_compared());
            let full_run = sizes.rows.saturating_add(pairs / PAIRS_PER_ROW);
            let limits = self.limits(sizes, if is_forced { u64::MAX } else { (full_run / 2).max(SMALL_CHANGE_ROWS) });
            Choice::Incremental(sizes.to_string(), Course { is_bulk: sizes.changed * 16 >= sizes.rows, limits })
        }
    }

    fn limits(&self, sizes: &Sizes, most_rows: u64) -> Limits {
        let lookups = most_rows.saturating_add(sizes.changed * LOOKUPS_PER_CHANGE);
        Limits { whole_table: most_rows, lookups, bytes: Some(allowance(&self.work.db)) }
    }

    fn all_sizes(&self, compiled: &Compiled) -> Result<Sizes> {
        let mut sizes = Sizes::default();
        for &input in &compiled.inputs {
            self.measure(&self.work.txn.table(input)?, self.version_of(input), &mut sizes)?;
        }
        Ok(sizes)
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
            _ if self.watermarks(compiled)?.values().any(|(before, now)| now < before) => {
                Some("a replay has set its watermark back".into())
            }
            Ok(plan) if !self.state_fits(compiled, plan)? => {
                Some("the types of its inputs, or evenkeel's release, have changed".into())
            }
            Ok(_) => None,
        })
    }

    fn measure(&self, input: &Table, since: Version, sizes: &mut Sizes) -> Result<()> {
        let (id, rows, base) = (input.object().id, input.object().row_count(), self.work.txn.base());
        let is_behind = base.get(id).is_some_and(|input| input.written > since);
        let log = if is_behind { self.work.db.store.log(id, since, base.version)? } else { Vec::new() };
        let (added, removed) = log.iter().fold((0, 0), |sum, entry| (sum.0 + entry.added, sum.1 + entry.removed));
        let own_changes = if input.object().written > since { self.work.txn.rows_changed(id) } else { 0 };
        let changed = own_changes + (added + removed) as u64;
        if changed == 0 {
            sizes.rows_aside += rows;
        } else {
            sizes.rows_under_change += base.get(id).map_or(0, |input| input.row_count() as i64) - added + removed;
        }
        (sizes.changed, sizes.rows) = (sizes.changed + changed, sizes.rows + rows);
        Ok(())
    }

    fn sizes(&self, input: &Table, since: Version) -> Result<Sizes> {
        let mut sizes = Sizes::default();
        self.measure(input, since, &mut sizes).map(|()| sizes)
    }

    pub fn changed_rows(&self, input: &Table, since: Version) -> Result<u64> {
        Ok(self.sizes(input, since)?.changed)
    }

    pub fn is_small_change(&self, input: &Table, since: Version) -> Result<bool> {
        Ok(self.is_cheap(&self.sizes(input, since)?))
    }

    /// A changed row costs several times what a scanned one does, since its neighbours and its state are looked up.
    fn is_cheap(&self, sizes: &Sizes) -> bool {
        sizes.changed <= SMALL_CHANGE_ROWS || (sizes.changed * 3 <= sizes.rows && self.fits_in_memory(sizes))
    }

    fn fits_in_memory(&self, sizes: &Sizes) -> bool {
        sizes.changed * BYTES_PER_CHANGE <= self.work.db.memory_limit as u64
    }
}
