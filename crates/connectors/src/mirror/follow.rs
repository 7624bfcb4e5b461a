//! The loop that reads a log, decides when to commit, and copies what has become stale.

use std::time::{Duration, Instant};

use evenkeel_engine::service::{Difference, Feed, Link, LinkProgress, State, TableShape};
use serde::{Deserialize, Serialize};

use super::columns::table_shape;
use super::tables::Table;
use super::{End, Event, Mirror, Position, Purpose, Shape, Snapshot, Upstream, local_name};
use crate::fault::{Fault, Result, stuck};
use crate::registry;
use crate::run::Run;
use crate::settings::now;

/// How long changes wait for others to share their commit: when the source is keeping up, and when it is behind.
const SHORT_BATCH: Duration = Duration::from_millis(50);
const LONG_BATCH: Duration = Duration::from_secs(2);
const PROBE_PERIOD: Duration = Duration::from_secs(1);
const CATALOG_PERIOD: Duration = Duration::from_secs(3);
/// How often a position is committed for its own sake, so that the source can let go of its log.
const IDLE_COMMIT_PERIOD: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Saved {
    identity: String,
    position: Position,
}

/// A look at the end of the log and, just before, at the catalog. It counts once the log has been read that far.
struct Probe {
    at: i64,
    started: Instant,
    end: End,
    /// Whether a `sync` or a `verify` waits for it, and so needs the catalog read and the position committed.
    is_awaited: bool,
    /// With the mirror's generation then.
    catalog: Option<(Vec<Shape>, u64)>,
}

struct Follower<'a> {
    run: &'a mut Run,
    upstream: &'a mut dyn Upstream,
    mirror: Mirror,
    /// Whether tables have come or gone.
    is_incomplete: bool,
    /// The last position that was committed, and when.
    committed: (u64, Instant),
}

/// The tables that a source would make.
pub fn shapes(link: &Link, upstream: &mut dyn Upstream) -> Result<Vec<TableShape>> {
    let shapes = upstream.catalog(&[])?;
    refuse_problems(&shapes, |_| link.progress.position.is_none())?;
    Ok(shapes.iter().map(|it| table_shape(local_name(upstream.selection(), it), it, upstream.typing())).collect())
}

fn refuse_problems(shapes: &[Shape], counts: impl Fn(&Shape) -> bool) -> Result<()> {
    let problems: Vec<&str> =
        shapes.iter().filter(|shape| counts(shape)).filter_map(|it| it.problem.as_deref()).collect();
    if problems.is_empty() { Ok(()) } else { stuck(problems.join("; ")) }
}

pub fn run(run: &mut Run) -> Result<()> {
    let mut upstream = registry::upstream(&run.link)?.ok_or(Fault::Interrupted)?;
    let saved = Option::<Saved>::deserialize(&run.link.progress.state)?;
    let is_same_server = saved.as_ref().is_some_and(|saved| saved.identity == upstream.identity());
    let mirror = Mirror::open(Feed::new(run.link.clone()), upstream.typing())?;
    let mut follower = Follower::new(run, upstream.as_mut(), mirror);
    let position = match saved.filter(|_| !follower.run.link.owes_resync()) {
        Some(_) if !is_same_server => {
            return stuck(lost(&follower.run.link, "it is another server than before".into()));
        }
        Some(saved) => saved.position,
        None => follower.first_copy(is_same_server)?,
    };
    follower.committed.0 = position.number;
    follower.upstream.start(&position)?;
    follower.upstream.acknowledge(position.number);
    follower.follow()
}

pub fn lost(link: &Link, cause: String) -> String {
    format!("{cause}, so changes may be missing: ALTER SOURCE {} RESYNC copies the tables again", link.name)
}

/// Copies the tables at one position, rolls that copy forward to where ours are, and compares the two.
pub fn compare(
    link: Link,
    upstream: &mut dyn Upstream,
    catch_up: &dyn Fn() -> Result<()>,
) -> Result<(String, Vec<Difference>)> {
    let known: Vec<Shape> = Mirror::open(Feed::new(link.clone()), upstream.typing())?.shapes().cloned().collect();
    let (snapshot, mut feed) = (upstream.snapshot(Purpose::Compare, &known)?, Feed::new(link.clone()));
    catch_up()?;
    feed.pin()?;
    let goal = Saved::deserialize(&feed.link().progress.state)?.position;
    let (mirror, mut run) = (Mirror::open(feed, upstream.typing())?, Run::unseen(link));
    let mut follower = Follower::new(&mut run, upstream, mirror);
    follower.mirror.tables.iter_mut().for_each(|table| table.is_stale = true);
    follower.copy(&snapshot)?;
    let Follower { mut mirror, .. } = follower;
    let mut reached = snapshot.position.number;
    if reached < goal.number {
        upstream.start(&snapshot.position)?;
    }
    while reached < goal.number {
        if let Event::Between(number) | Event::Idle(number) = upstream.next(&mut mirror)? {
            reached = number;
        }
    }
    mirror.flush_all()?;
    if mirror.tables.iter().any(|table| table.is_stale) {
        return stuck("a table was altered during the comparison: run it again");
    }
    Ok((goal.text, mirror.feed.compare()?))
}

impl<'a> Follower<'a> {
    fn new(run: &'a mut Run, upstream: &'a mut dyn Upstream, mirror: Mirror) -> Self {
        Self { run, upstream, mirror, is_incomplete: false, committed: (0, Instant::now()) }
    }

    fn known(&self) -> Vec<Shape> {
        self.mirror.shapes().cloned().collect()
    }

    fn first_copy(&mut self, is_same_server: bool) -> Result<Position> {
        for table in &mut self.mirror.tables {
            table.is_stale = true;
            if !is_same_server {
                table.shape.id.clear();
                table.shape.columns.iter_mut().for_each(|column| column.number = 0);
            }
        }
        let shapes = self.upstream.catalog(&self.known())?;
        self.check(&shapes)?;
        self.run.enter(State::Copying);
        let snapshot = self.upstream.snapshot(Purpose::Start, &self.known())?;
        self.copy(&snapshot)?;
        self.commit(snapshot.position.clone(), snapshot.time)?;
        Ok(snapshot.position)
    }

    /// A table that only a wildcard has found since the start is left out, and does not stop the others.
    fn check(&mut self, shapes: &[Shape]) -> Result<()> {
        let is_known = |shape: &Shape| self.mirror.shapes().any(|known| known.id == shape.id);
        refuse_problems(shapes, |shape| self.mirror.tables.is_empty() || shape.listed_as.is_some() || is_known(shape))?;
        let left_out =
            shapes.iter().filter_map(|it| Some(format!("{} is left out: {}", it.full_name(), it.problem.as_ref()?)));
        self.run.warn(&left_out.collect::<Vec<_>>());
        Ok(())
    }

    fn follow(&mut self) -> Result<()> {
        let (mut probe, mut probed, mut reviewed) = (Some(self.probe(true)?), Instant::now(), Instant::now());
        let (mut snapshot, mut oldest_change) = (None::<Snapshot>, None::<Instant>);
        loop {
            let event = self.upstream.next(&mut self.mirror)?;
            self.run.goes_on()?;
            let (Event::Between(reached) | Event::Idle(reached)) = event else { continue };
            if let Some((shapes, generation)) =
                probe.as_mut().filter(|it| reached >= it.end.number).and_then(|it| it.catalog.take())
            {
                match generation == self.mirror.generation {
                    true => self.review(&shapes)?,
                    false => probe = Some(self.probe(true)?),
                }
            }
            let has_passed = probe.as_ref().is_some_and(|probe| reached >= probe.end.number && probe.catalog.is_none());
            let is_behind = probe.as_ref().is_some_and(|it| self.run.is_once || it.started.elapsed() > PROBE_PERIOD);
            oldest_change = oldest_change.or_else(|| self.mirror.has_news().then(Instant::now));
            let has_waited = oldest_change.is_some_and(|since| {
                since.elapsed() >= if is_behind { LONG_BATCH } else { SHORT_BATCH }
                    || !is_behind && matches!(event, Event::Idle(_))
            });
            let is_awaited = probe.as_ref().is_some_and(|probe| probe.is_awaited);
            let is_owed =
                reached > self.committed.0 && (is_awaited || self.committed.1.elapsed() >= IDLE_COMMIT_PERIOD);
            let mut is_due = has_waited || has_passed && (self.mirror.has_news() || is_owed);
            if is_due {
                self.mirror.flush_all()?;
            }
            if self.is_incomplete || self.mirror.tables.iter().any(|table| table.is_stale) {
                if snapshot.is_none() {
                    self.run.enter(State::Copying);
                    snapshot = Some(self.upstream.snapshot(Purpose::Repair, &self.known())?);
                }
                let Some(snapshot) = snapshot.take_if(|snapshot| reached >= snapshot.position.number) else { continue };
                self.mirror.flush_all()?;
                self.copy(&snapshot)?;
                is_due = true;
            }
            let passed = probe.take_if(|_| has_passed);
            let time = passed.as_ref().map_or(0, |probe| probe.end.time).max(self.mirror.completed_time());
            if is_due {
                self.commit(self.upstream.position(), time)?;
                oldest_change = None;
            }
            if let Some(passed) = passed {
                self.run.status.complete_through = Some(time);
                self.run.caught_up(passed.at);
                if self.run.is_once {
                    return Ok(());
                }
            }
            if probe.is_none() && probed.elapsed() >= PROBE_PERIOD {
                let reads_catalog = reviewed.elapsed() >= CATALOG_PERIOD;
                (probe, probed) = (Some(self.probe(reads_catalog)?), Instant::now());
                reviewed = if reads_catalog { probed } else { reviewed };
            }
        }
    }

    fn probe(&mut self, reads_catalog: bool) -> Result<Probe> {
        let (at, started) = (now(), Instant::now());
        let is_awaited = self.run.is_once || self.run.link.is_awaited();
        let shapes = (reads_catalog || is_awaited).then(|| self.upstream.catalog(&self.known())).transpose()?;
        let end = self.upstream.end()?;
        self.run.status.retained_wal_bytes = end.retained_bytes;
        Ok(Probe { at, started, end, is_awaited, catalog: shapes.map(|shapes| (shapes, self.mirror.generation)) })
    }

    /// Follows the changes of definition that no change of a row has brought to light.
    fn review(&mut self, shapes: &[Shape]) -> Result<()> {
        self.check(shapes)?;
        let shapes: Vec<&Shape> = shapes.iter().filter(|shape| shape.problem.is_none()).collect();
        self.is_incomplete |= shapes.len() != self.mirror.tables.len();
        for now in shapes {
            let Some(at) = self.mirror.shapes().position(|known| known.id == now.id) else {
                self.is_incomplete = true;
                continue;
            };
            self.mirror.look_at(at)?;
            self.mirror.rename(at, now, local_name(self.upstream.selection(), now));
            match self.upstream.can_follow(self.mirror.shape(at), now)? {
                true => self.mirror.reshape(at, now)?,
                false => self.mirror.distrust(at, "it has changed in a way that its log does not show"),
            }
        }
        Ok(())
    }

    /// Copies the snapshot's tables that are new or stale, and forgets those that it lacks.
    fn copy(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.check(&snapshot.shapes)?;
        let shapes: Vec<&Shape> = snapshot.shapes.iter().filter(|shape| shape.problem.is_none()).collect();
        for shape in &shapes {
            let known = self.mirror.shapes().position(|known| known.id == shape.id);
            known
                .into_iter()
                .for_each(|at| self.mirror.rename(at, shape, local_name(self.upstream.selection(), shape)));
        }
        let is_gone = |table: &mut Table| shapes.iter().all(|shape| shape.id != table.shape.id);
        let mut gone: Vec<Table> = self.mirror.tables.extract_if(.., is_gone).collect();
        for shape in shapes {
            let at = self.place(shape, &mut gone)?;
            while std::mem::take(&mut self.mirror.tables[at].is_stale) {
                self.copy_table(at, shape, snapshot.time)?;
            }
        }
        let forgotten =
            gone.iter().map(|it| format!("{} is no longer mirrored; its table stays", it.shape.full_name()));
        self.mirror.notices.extend(forgotten);
        (self.is_incomplete, self.mirror.generation) = (false, self.mirror.generation + 1);
        self.upstream.close_snapshot()
    }

    /// Finds or makes the table that mirrors `shape`. One that has taken the name of another takes its mirror too.
    fn place(&mut self, shape: &Shape, gone: &mut Vec<Table>) -> Result<usize> {
        let known = self.mirror.shapes().position(|known| known.id == shape.id);
        if let Some(at) = known {
            if self.mirror.feed.shape(self.mirror.tables[at].local)?.is_some() {
                return Ok(at);
            }
            self.mirror.tables.remove(at);
        }
        let wanted = table_shape(local_name(self.upstream.selection(), shape), shape, self.upstream.typing());
        let local = self.mirror.feed.adopt(&wanted)?;
        if let Some(other) = self.mirror.tables.iter().find(|table| table.local == local) {
            let (one, other) = (shape.full_name(), other.shape.full_name());
            return stuck(format!("{one} and {other} would both be table {}: use a source for each", wanted.name));
        }
        let mut table = gone.extract_if(.., |table| table.local == local).next().unwrap_or_default();
        table.shape.columns.iter_mut().for_each(|column| column.number = 0);
        (table.shape.id, table.shape.schema, table.shape.name) =
            (shape.id.clone(), shape.schema.clone(), shape.name.clone());
        self.mirror.tables.push(Table { local, is_stale: true, ..table });
        Ok(self.mirror.tables.len() - 1)
    }

    fn copy_table(&mut self, at: usize, shape: &Shape, time: i64) -> Result<()> {
        let (local, changes) = (self.mirror.tables[at].local, self.mirror.changes);
        self.mirror.align(at, shape.clone(), true)?;
        self.mirror.feed.start_copy(local)?;
        self.upstream.copy(shape, &mut |row| {
            if self.mirror.changes.is_multiple_of(1024) {
                self.run.goes_on()?;
            }
            self.mirror.copied(at, row, time)
        })?;
        self.mirror.flush(at)?;
        if self.mirror.tables[at].is_stale {
            self.mirror.feed.abandon_copy(local);
            self.mirror.changes = changes;
        }
        Ok(self.mirror.feed.close(local)?)
    }

    fn commit(&mut self, position: Position, time: i64) -> Result<()> {
        self.mirror.save()?;
        let (number, text) = (position.number, position.text.clone());
        let progress = LinkProgress {
            position: Some(text),
            complete_through: self.run.link.progress.complete_through.max(Some(time)),
            tables: self.mirror.tables.iter().map(|table| table.local).collect(),
            state: serde_json::to_value(Saved { identity: self.upstream.identity(), position })?,
            ..LinkProgress::default()
        };
        self.run.commit(&mut self.mirror.feed, progress, std::mem::take(&mut self.mirror.changes))?;
        self.mirror.notices.drain(..).for_each(|notice| self.run.notice(notice));
        self.upstream.acknowledge(number);
        self.committed = (number, Instant::now());
        Ok(())
    }
}
