//! The second half of a load: applies what was staged. After a conflict, only this half is done again.

use evenkeel_formats::{Notices, widens};
use evenkeel_store::{Applied, Column, Counts, Frame, Name, ObjectId, Source, Staged};
use parking_lot::Mutex;

use super::listing::Listing;
use super::settings::Settings;
use super::snapshot::Dump;
use super::{LoadReport, spread, stager};
use crate::catalog::{self, Details};
use crate::work::Work;
use crate::write::loaded_files::{self, LoadedFile};
use crate::write::{Target, quarantine};
use crate::{Error, Result, sql};
use evenkeel_error::Code;

/// The fields are those of the `Stager` that made it.
pub(crate) struct Intake {
    pub(super) target: Target,
    pub(super) settings: Settings,
    pub(super) files: Vec<LoadedFile>,
    pub(super) notices: Vec<String>,
    pub(super) reading: Notices,
    pub(super) dump_fingerprint: Option<String>,
    pub(super) retried: Option<i64>,
    pub(super) name: Name,
    pub(super) before: Option<Vec<Column>>,
    pub(super) source: Option<Source>,
    pub(super) spared: Vec<Frame>,
    pub(super) skipped: u64,
    pub(super) staged: Staged,
    pub(super) rejects: Staged,
    pub(super) report: Mutex<LoadReport>,
    /// For a dump that a cluster is to read, or of which not every file need be read.
    pub(super) listing: Option<Listing>,
}

/// What applying the rows has come to.
#[derive(Default)]
pub(super) struct Outcome {
    pub counts: Counts,
    pub set_aside: u64,
    /// The rows that a cluster found expired.
    pub expired: u64,
    pub unread_partitions: u64,
}

impl Intake {
    pub fn is_dry_run(&self) -> bool {
        self.settings.dry_run
    }

    /// Of the last `apply`.
    pub fn report(&self) -> LoadReport {
        self.report.lock().clone()
    }

    pub fn apply(&self, work: &mut Work) -> Result<LoadReport> {
        let Some(mut listing) = self.listing.clone() else { return self.apply_as_read(work, None) };
        if let Some(inventory) = &mut listing.inventory {
            // Others may have written to the table since the files were chosen.
            let target = work.txn.state().find(&self.name).map(|table| Target::open(work, table.id)).transpose()?;
            target.iter().try_for_each(|target| inventory.catch_up(work, target))?;
            if !listing.is_spread && !inventory.wanted().is_empty() {
                return self.apply_read_again(work, &listing);
            }
        }
        let mut fork = work.clone();
        match self.apply_as_read(&mut fork, Some(&mut listing)) {
            Err(error) if error.code() == Code::NotForCluster => {
                work.notices.push(spread::notice(error.message()));
                self.apply_read_again(work, &listing)
            }
            other => other.inspect(|_| *work = fork),
        }
    }

    fn apply_read_again(&self, work: &mut Work, listing: &Listing) -> Result<LoadReport> {
        let here = listing.read_here(work)?;
        here.apply(work).inspect(|_| *self.report.lock() = here.report())
    }

    fn apply_as_read(&self, work: &mut Work, listing: Option<&mut Listing>) -> Result<LoadReport> {
        work.notices.extend(self.notices.iter().cloned());
        let Outcome { counts, set_aside, expired, unread_partitions } = match self.reconcile(work)? {
            Some(id) => self.apply_to(work, id, listing)?,
            None if self.rejects.rows() > 0 => {
                return Err(Error::invalid(format!(
                    "no record is good enough to create {} from: load without on_error to see why",
                    self.name
                )));
            }
            None => {
                work.notices.push(format!("the input has no columns, so {} was not created", self.name));
                Default::default()
            }
        };
        let Counts { inserted, updated, deleted, unchanged, repeated, late } = counts;
        let (table, quarantined, dry_run) =
            (self.name.to_string(), self.rejects.rows() + set_aside, self.settings.dry_run);
        let (expired, skipped) = (self.target.expired + expired, self.skipped);
        work.notices.extend(crate::write::expiry_notice(expired));
        let report = LoadReport {
            table,
            inserted,
            updated,
            deleted,
            unchanged,
            repeated,
            late,
            quarantined,
            expired,
            skipped,
            unread_partitions,
            dry_run,
        };
        *self.report.lock() = report.clone();
        Ok(report)
    }

    fn apply_to(&self, work: &mut Work, id: ObjectId, listing: Option<&mut Listing>) -> Result<Outcome> {
        if self.retried.is_some_and(|version| version != quarantine::last_change(work, id)) {
            return Err(Code::OutdatedInput.error("the quarantine changed during the retry; run it again"));
        }
        self.admit_source(work, id)?;
        loaded_files::record(work, id, &self.files, self.settings.force)?;
        quarantine::store(work, id, &self.rejects, self.retried.is_some())?;
        let Some(snapshot) = &self.settings.snapshot else {
            let applied = work.txn.apply(id, &self.staged)?;
            work.notices.extend(self.doubts(&applied));
            let set_aside = quarantine::set_aside(work, id, &applied.too_old)?;
            return Ok(Outcome { counts: applied.counts, set_aside, ..Outcome::default() });
        };
        let dump =
            Dump { staged: &self.staged, listing, spared: &self.spared, fingerprint: self.dump_fingerprint.clone() };
        let unnamed = self.rejects.rows().saturating_sub(self.spared.iter().map(|keys| keys.len() as u64).sum());
        let keeping = (unnamed > 0 && snapshot.deletes()).then(|| snapshot.keeping());
        if keeping.is_some() {
            work.notices.push(format!("no missing row was deleted, because {unnamed} of the quarantined rows have no readable key and could be any of them"));
        }
        keeping.as_ref().unwrap_or(snapshot).apply(work, &Target::open(work, id)?, dump, self.settings.dry_run)
    }

    /// Where positions could not tell which change is the newer.
    fn doubts(&self, applied: &Applied) -> Vec<String> {
        let mut notices = Vec::new();
        if applied.ties > 0 && !self.reading.tells_of_ties() {
            notices.push(format!(
                "{} of the changes tied with a different one to the same key, so their order is unknown; position_column can name a finer position",
                applied.ties
            ));
        }
        if applied.counts.late > 0 && self.reading.has_early_snapshot {
            notices.push(
                "the rows of this snapshot rank below every streamed change; if it is a new snapshot, load it with new_epoch = true".into(),
            );
        }
        notices
    }

    /// Creates the table, or gives it the columns that the input brought. Others may have done the same meanwhile.
    fn reconcile(&self, work: &mut Work) -> Result<Option<ObjectId>> {
        let (staged_for, changed) = (&self.target.def, || {
            Code::OutdatedInput
                .error(format!("{} was changed while the input was being read; load it again", self.name))
        });
        let Some(id) = work.txn.state().find(&self.name).map(|table| table.id) else {
            if self.before.is_some() || staged_for.columns.is_empty() {
                return if self.before.is_some() { Err(changed()) } else { Ok(None) };
            }
            work.claim_schema(&self.name)?;
            let definition =
                Details::Table(self.target.details.clone()).definition(self.name.clone(), Some(staged_for.clone()))?;
            work.txn.create(self.target.id, definition)?;
            return Ok(Some(self.target.id));
        };
        let Target { mut def, mut details, .. } = Target::open(work, id)?;
        let is_same_table = self.before.is_none() || id == self.target.id;
        let was_not_staged = |column: &Column| column.default.is_some() && staged_for.column(column.id).is_err();
        if !is_same_table
            || def.key != staged_for.key
            || details.sequence != self.target.details.sequence
            || def.columns.iter().any(was_not_staged)
        {
            return if self.staged.rows() == 0 && self.listing.is_none() { Ok(Some(id)) } else { Err(changed()) };
        }
        let before = def.clone();
        for column in &staged_for.columns {
            let is_new = self.before.iter().flatten().all(|old| old.id != column.id);
            match def.column(column.id).ok().cloned() {
                Some(own) if is_new && own.name != column.name => return Err(changed()),
                Some(own) if own.data_type == column.data_type || widens(&column.data_type, &own.data_type) => {}
                Some(own) if widens(&own.data_type, &column.data_type) => {
                    catalog::widen(&mut def, &details, own.id, &column.data_type)?;
                    work.notices.push(format!(
                        "column {} of {} was widened to {}",
                        own.name,
                        self.name,
                        sql::type_name(&column.data_type)
                    ));
                }
                None if is_new
                    && column.id == def.next_column_id()
                    && def.columns.iter().all(|own| own.name != column.name) =>
                {
                    def.columns.push(column.clone());
                    details.inferred.push(column.id);
                    work.notices.push(format!(
                        "column {} {} was added to {}",
                        column.name,
                        sql::type_name(&column.data_type),
                        self.name
                    ));
                }
                _ => return Err(changed()),
            }
        }
        if def != before {
            work.txn.define(id, |definition| definition.table = Some(def))?;
            Details::Table(details).save(&mut work.txn, id)?;
        }
        Ok(Some(id))
    }

    fn admit_source(&self, work: &mut Work, id: ObjectId) -> Result<()> {
        if self.settings.new_epoch {
            work.txn.forget_positions(id)?;
            quarantine::close_epoch(work, id)?;
        }
        let def = work.txn.read(id)?.table()?;
        let Some(source) = self.source.clone().filter(|_| def.keyed) else { return Ok(()) };
        let source = stager::joined(def.source.clone(), source).map_err(|(held, other)| {
            Error::invalid(format!(
                "{} holds the positions of {held}, which cannot be compared with those of {other}: load into another table, or after a failover set new_epoch = true",
                self.name
            ))
        })?;
        if def.source.as_ref() != Some(&source) {
            work.txn.define(id, |definition| {
                definition.table.iter_mut().for_each(|def| def.source = Some(source.clone()))
            })?;
        }
        Ok(())
    }
}
