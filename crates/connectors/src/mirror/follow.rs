//! The loop that reads a log, decides when to commit, and says when the source has caught up.

use std::time::{Duration, Instant};

use evenkeel_engine::service::{Feed, Link, State, TableShape};
use serde::Deserialize;

use super::audit::Audits;
use super::columns::table_shape;
use super::copier::Copier;
use super::copy::Stage;
use super::notes::{FreshStart, Saved};
use super::review::refuse_to_begin;
use super::usual::Usual;
use super::{End, Event, Mirror, Preflight, Purpose, Shape, Upstream};
use crate::fault::{Fault, Result, stuck};
use crate::run::Run;
use crate::settings::now;

/// How long changes may wait for others to share their commit: when the source is keeping up, and when it is behind.
const SHORT_BATCH: Duration = Duration::from_millis(50);
const LONG_BATCH: Duration = Duration::from_secs(2);
const PROBE_PERIOD: Duration = Duration::from_secs(1);
/// How often the catalog is read although its digest is the same. Rights, for one, are not in that.
const CATALOG_PERIOD: Duration = Duration::from_secs(3);
/// How often a position is committed for its own sake, so that the source can let go of its log.
const IDLE_COMMIT_PERIOD: Duration = Duration::from_secs(10);
/// Checkpoints grow apart as a copy goes on, so that a long one is written in large files.
const FIRST_CHECKPOINT_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_CHECKPOINT_PERIOD: Duration = Duration::from_secs(60);
/// After each look at the catalog for a commit, the source gets this many times as long without one.
const REST_AFTER_PROOF: u32 = 4;

/// A look at the end of the log and, just before, at the catalog. It counts once the log has been read that far.
struct Probe {
    at: i64,
    started: Instant,
    end: End,
    /// Whether a `sync` or a `verify` waits for it, and so needs the position committed.
    is_awaited: bool,
    /// `None` if nothing has changed since the last review.
    catalog: Option<Catalog>,
}

struct Catalog {
    shapes: Vec<Shape>,
    digest: String,
    /// The mirror's, when it was read.
    generation: u64,
}

/// When something was last done, and to what effect.
struct Last<T> {
    value: T,
    at: Instant,
}

struct Follower<'a> {
    run: &'a mut Run,
    upstream: &'a mut dyn Upstream,
    mirror: Mirror,
    copier: Copier,
    audits: Option<Audits>,
    server_warnings: Vec<String>,
    table_warnings: Vec<String>,
    /// One that the log has not come up to yet.
    probe: Option<Probe>,
    /// One that it has, until that is reported.
    passed: Option<Probe>,
    probed_at: Option<Instant>,
    /// The digest of the last catalog that was adopted.
    reviewed: Last<Option<String>>,
    /// The digest of the last catalog that was judged.
    proved: Option<String>,
    rests_until: Instant,
    committed: Last<Saved>,
    digest_time: Usual,
    /// Changes wait no longer than a commit takes, so commits take about half of the time at most.
    commit_time: Usual,
    /// With the start of the copies that it was for.
    checkpoint: Option<Last<Instant>>,
    oldest_change: Option<Instant>,
}

impl<T> Last<T> {
    fn now(value: T) -> Self {
        Self { value, at: Instant::now() }
    }
}

pub fn lost(link: &Link, cause: String) -> String {
    format!("{cause}, so changes may be missing: ALTER SOURCE {} RESYNC copies the tables again", link.name)
}

/// Returns the warnings.
pub(super) fn pass(preflight: Preflight) -> Result<Vec<String>> {
    let problems = [preflight.gaps, preflight.refusals].concat();
    if problems.is_empty() { Ok(preflight.warnings) } else { stuck(problems.join("; ")) }
}

/// The tables that a source would make.
pub fn shapes(link: &Link, upstream: &mut dyn Upstream) -> Result<Vec<TableShape>> {
    pass(upstream.preflight()?)?;
    let shapes = upstream.catalog(&[])?;
    if link.progress.position.is_none() {
        refuse_to_begin(upstream.selection(), &shapes)?;
    }
    let healthy = shapes.iter().filter(|shape| shape.problem.is_none());
    Ok(healthy.map(|shape| table_shape(upstream.selection().local_name(shape), shape, upstream.typing())).collect())
}

pub fn run<U: Upstream>(run: &mut Run, connect: fn(&Link) -> Result<U>) -> Result<()> {
    let mut attempt = |divergence| {
        let mut upstream = connect(&run.link)?;
        run_on_one_log(run, &mut upstream, divergence)
    };
    let Some(cause) = attempt(None)? else { return Ok(()) };
    attempt(Some(cause))?.map_or(Ok(()), |cause| Err(Fault::Passing(cause)))
}

/// Returns why the log is another than before, if it turns out to be. Given such a cause, it starts afresh.
fn run_on_one_log(run: &mut Run, upstream: &mut dyn Upstream, divergence: Option<String>) -> Result<Option<String>> {
    let mut mirror = Mirror::open(Feed::new(run.link.clone()), upstream.selection(), upstream.typing())?;
    let preflight = upstream.preflight()?;
    if !preflight.gaps.is_empty() && !mirror.entries.is_empty() {
        (0..mirror.entries.len()).for_each(|at| mirror.restart_copy(at, Stage::Owed));
        mirror.checkpoint()?;
    }
    let server_warnings = pass(preflight)?;
    let identity = upstream.identity()?;
    let committed = Option::<Saved>::deserialize(&run.link.progress.state)?;
    let resumable = match &mirror.notes.fresh_start {
        Some(fresh) => fresh.saved.clone().filter(|it| fresh.resyncs == run.link.resyncs() && it.identity == identity),
        None => committed.clone().filter(|_| !run.link.owes_resync()),
    };
    let saved = match resumable.filter(|_| divergence.is_none()) {
        Some(saved) if saved.identity != identity => {
            return stuck(lost(&run.link, "it is another server than before".into()));
        }
        Some(saved) => saved,
        None => {
            if let Some(cause) = divergence {
                run.notice(format!("every table is copied again, because {cause}"));
            }
            if committed.is_some_and(|committed| committed.identity != identity) {
                mirror.forget_ids();
            }
            start_afresh(run, upstream, &mut mirror, identity)?
        }
    };
    mirror.reached = saved.position.number;
    if saved.position.lineage.is_null() {
        let unproved: Vec<usize> =
            (0..mirror.entries.len()).filter(|&at| mirror.entries[at].copy().is_none()).collect();
        unproved.into_iter().for_each(|at| mirror.owe_copy(at, "the release that mirrored it kept no fingerprint"));
    }
    upstream.start(&saved.position)?;
    upstream.acknowledge(saved.position.number);
    Follower::new(run, upstream, mirror, saved, server_warnings)?.follow()
}

/// Opens a new log, and has every table copied.
fn start_afresh(run: &mut Run, upstream: &mut dyn Upstream, mirror: &mut Mirror, identity: String) -> Result<Saved> {
    let resyncs = run.link.resyncs();
    mirror.notes.fresh_start = Some(FreshStart { resyncs, saved: None });
    (0..mirror.entries.len()).for_each(|at| mirror.restart_copy(at, Stage::Owed));
    let shapes = upstream.catalog(&mirror.all_known())?;
    mirror.judge(upstream, &shapes)?;
    run.enter(State::Copying);
    // The old log is about to go, so its position must not be taken up again after a crash.
    mirror.notes.has_drafted = true;
    mirror.checkpoint()?;
    // Whatever has to wait is published later, when its copy is planned.
    upstream.publish(&shapes)?;
    let position = upstream.open_log(Purpose::Follow, &mut |waits| {
        run.wait_for(waits);
        run.goes_on()
    })?;
    run.wait_for(&[]);
    let saved = Saved { identity, position };
    mirror.notes.fresh_start = Some(FreshStart { resyncs, saved: Some(saved.clone()) });
    mirror.notes.has_drafted = true;
    Ok(saved)
}

impl<'a> Follower<'a> {
    fn new(
        run: &'a mut Run,
        upstream: &'a mut dyn Upstream,
        mirror: Mirror,
        saved: Saved,
        server_warnings: Vec<String>,
    ) -> Result<Self> {
        let period = mirror.selection.audit_every.filter(|_| !run.is_once);
        Ok(Self {
            audits: period.map(|period| Audits::new(&mirror, period)).transpose()?,
            run,
            upstream,
            mirror,
            copier: Copier::new(Purpose::Follow),
            server_warnings,
            table_warnings: Vec::new(),
            probe: None,
            passed: None,
            probed_at: None,
            reviewed: Last::now(None),
            proved: None,
            rests_until: Instant::now(),
            committed: Last::now(saved),
            digest_time: Usual::default(),
            commit_time: Usual::default(),
            checkpoint: None,
            oldest_change: None,
        })
    }

    fn follow(&mut self) -> Result<Option<String>> {
        loop {
            let event = self.upstream.next(&mut self.mirror)?;
            self.run.goes_on()?;
            let is_idle = matches!(event, Event::Idle(_));
            self.mirror.reached = match event {
                Event::Within => continue,
                Event::Diverged(cause) => return Ok(Some(cause)),
                Event::Between(reached) | Event::Idle(reached) => reached,
            };
            if self.probe.is_none() && self.probed_at.is_none_or(|at| at.elapsed() >= PROBE_PERIOD) {
                self.probe(false)?;
            }
            if let Some(probe) = self.probe.take_if(|probe| self.mirror.reached >= probe.end.number) {
                self.review(probe)?;
            }
            self.copy(is_idle)?;
            if self.is_commit_due(is_idle)? {
                self.commit()?;
            }
            if self.mirror.has_news() {
                continue;
            }
            if self.report_caught_up()? && self.run.is_once {
                return Ok(None);
            }
            if let Some(audits) = &mut self.audits
                && audits.step(self.upstream, &mut self.mirror)?
            {
                self.tell();
            }
        }
    }

    fn probe(&mut self, needs_catalog: bool) -> Result<()> {
        let at = now();
        let started = Instant::now();
        let is_awaited = self.run.is_once || self.run.link.is_awaited();
        let digest = self.upstream.digest(&self.mirror)?;
        let is_known = self.reviewed.value.as_ref() == Some(&digest) && self.reviewed.at.elapsed() < CATALOG_PERIOD;
        let mut catalog = None;
        if needs_catalog || is_awaited || !is_known {
            let shapes = self.upstream.catalog(&self.mirror.all_known())?;
            catalog = Some(Catalog { shapes, digest, generation: self.mirror.generation });
        }
        let end = self.upstream.end()?;
        self.run.status.retained_wal_bytes = end.retained_bytes;
        self.probe = Some(Probe { at, started, end, is_awaited, catalog });
        self.probed_at = Some(Instant::now());
        Ok(())
    }

    /// For a probe that the log has come up to. It is made again if it no longer tells how the tables are.
    fn review(&mut self, mut probe: Probe) -> Result<()> {
        match probe.catalog.take() {
            Some(catalog) if catalog.generation == self.mirror.generation => {
                self.judge(&catalog.shapes)?;
                self.mirror.adopt(&catalog.shapes)?;
                // A table that has left the selection leaves the publication. One that cannot yet is tried next time.
                self.upstream.publish(&catalog.shapes)?;
                self.proved = Some(catalog.digest.clone());
                self.reviewed = Last::now(Some(catalog.digest));
            }
            None if self.reviewed.value == Some(self.upstream.digest(&self.mirror)?) => {}
            _ => return self.probe(true),
        }
        self.passed = Some(probe);
        Ok(())
    }

    fn judge(&mut self, shapes: &[Shape]) -> Result<()> {
        self.table_warnings = self.mirror.judge(self.upstream, shapes)?;
        self.tell();
        Ok(())
    }

    /// Passes the warnings and notices on.
    fn tell(&mut self) {
        let found = self.audits.iter().flat_map(Audits::warnings);
        let warnings: Vec<String> =
            self.server_warnings.iter().chain(&self.table_warnings).chain(found).cloned().collect();
        self.run.warn(&warnings);
        self.mirror.notices.drain(..).for_each(|notice| self.run.notice(notice));
    }

    fn copy(&mut self, is_idle: bool) -> Result<()> {
        if self.mirror.is_copying && self.run.status.state != State::Copying {
            self.run.enter(State::Copying);
            self.tell();
        }
        // Until the first review, our tables may have names that the source has given to others.
        if self.reviewed.value.is_some() && self.copier.step(self.upstream, &mut self.mirror, is_idle)? {
            self.run.wait_for(&self.copier.waits(&self.mirror));
        }
        if !self.mirror.is_copying {
            self.checkpoint = None;
            return Ok(());
        }
        let last = self.checkpoint.get_or_insert_with(|| Last::now(Instant::now()));
        let period = (last.value.elapsed() / 8).clamp(FIRST_CHECKPOINT_PERIOD, LONGEST_CHECKPOINT_PERIOD);
        if last.at.elapsed() < period || !self.mirror.notes.has_drafted {
            return Ok(());
        }
        // While every table is a draft, nothing needs the log before here any more.
        let position = self.upstream.position()?;
        let fresh = self.mirror.notes.fresh_start.as_mut().and_then(|fresh| fresh.saved.as_mut());
        let released = fresh.map(|saved| {
            saved.position = position;
            saved.position.number
        });
        self.mirror.checkpoint()?;
        released.into_iter().for_each(|number| self.upstream.acknowledge(number));
        last.at = Instant::now();
        self.run.has_advanced = true;
        self.tell();
        Ok(())
    }

    fn is_commit_due(&mut self, is_idle: bool) -> Result<bool> {
        let has_news = self.mirror.has_news();
        if has_news && self.oldest_change.is_none() {
            self.oldest_change = Some(Instant::now());
        }
        let is_behind = self.probe.as_ref().is_some_and(|it| self.run.is_once || it.started.elapsed() > PROBE_PERIOD);
        let has_waited = self.oldest_change.is_some_and(|since| match is_behind {
            true => since.elapsed() >= LONG_BATCH,
            false => is_idle || since.elapsed() >= self.commit_time.at_most(SHORT_BATCH),
        });
        let is_fresh = self.mirror.notes.fresh_start.is_some();
        let is_due = has_waited || self.mirror.has_whole_draft() || is_fresh || self.is_position_owed()?;
        let is_asked = self.passed.is_some() && !self.mirror.is_copying && has_news;
        Ok((is_due || is_asked) && Instant::now() >= self.rests_until && !self.mirror.is_held())
    }

    /// Whether the position is to be committed for its own sake.
    fn is_position_owed(&self) -> Result<bool> {
        let Some(passed) = &self.passed else { return Ok(false) };
        let is_wanted =
            passed.is_awaited && !self.mirror.is_copying || self.committed.at.elapsed() >= IDLE_COMMIT_PERIOD;
        Ok(is_wanted && self.upstream.position()? != self.committed.value.position)
    }

    /// Makes sure that nothing has happened to a table, up to here, that its log does not show.
    fn prove(&mut self) -> Result<()> {
        if self.upstream.logs_definitions() {
            return Ok(());
        }
        let started = Instant::now();
        let digest = self.upstream.digest(&self.mirror)?;
        let digested = Instant::now();
        self.digest_time.note(digested - started);
        if self.proved.as_ref() != Some(&digest) {
            let shapes = self.upstream.catalog(&self.mirror.all_known())?;
            self.judge(&shapes)?;
            self.proved = Some(digest);
        }
        let cost = self.digest_time.at_most(digested - started) + digested.elapsed();
        self.rests_until = Instant::now() + cost * REST_AFTER_PROOF;
        Ok(())
    }

    /// Commits, unless a table turns out to be stale.
    fn commit(&mut self) -> Result<()> {
        let started = Instant::now();
        self.mirror.flush_all()?;
        self.prove()?;
        if self.mirror.is_held() {
            return Ok(());
        }
        let saved = Saved { position: self.upstream.position()?, ..self.committed.value.clone() };
        let is_complete = self.mirror.copies().all(|copy| copy.is_whole(self.mirror.reached));
        let time = self.complete_through();
        self.mirror.commit(self.run, &saved, is_complete.then_some(time))?;
        self.upstream.acknowledge(saved.position.number);
        self.committed = Last::now(saved);
        self.commit_time.note(started.elapsed());
        self.oldest_change = None;
        if !self.mirror.is_copying && self.run.status.state == State::Copying {
            self.run.wait_for(&[]);
            self.run.enter(State::Running);
        }
        self.tell();
        Ok(())
    }

    fn complete_through(&self) -> i64 {
        let copied = self.mirror.copies().filter_map(|copy| Some(copy.filling()?.time)).max();
        let probed = self.passed.as_ref().map(|probe| probe.end.time);
        self.mirror.completed_time.max(probed.max(copied).unwrap_or(0))
    }

    /// For when every change so far has been committed. Returns whether a probe has shown that no other is missing.
    fn report_caught_up(&mut self) -> Result<bool> {
        if self.mirror.is_copying || self.mirror.notes.fresh_start.is_some() || self.is_position_owed()? {
            return Ok(false);
        }
        let time = self.complete_through();
        let Some(passed) = self.passed.take() else { return Ok(false) };
        self.run.status.complete_through = Some(time);
        self.run.caught_up(passed.at);
        Ok(true)
    }
}
