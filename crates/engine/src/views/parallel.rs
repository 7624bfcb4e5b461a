//! Refreshes views that do not read each other on several threads.
//!
//! Views that share a narrow table form a *team*, and take turns. Each team works on a fork of the transaction, and the
//! forks are then merged. A fork that has done more than expected is thrown away, and its team goes again afterwards.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use evenkeel_error::interrupt::Interrupt;
use evenkeel_store::ObjectId;

use super::refresh::refresh;
use crate::work::Work;
use crate::{Result, catalog};

/// Views that are due, and of which none reads another.
#[derive(Default)]
pub(super) struct Wave {
    teams: Vec<Vec<ObjectId>>,
    views: HashSet<ObjectId>,
    /// The team that uses each narrow table.
    users: HashMap<ObjectId, usize>,
}

/// What the threads share.
struct Job {
    start: Work,
    teams: Vec<Vec<ObjectId>>,
    next_team: AtomicUsize,
}

struct Done {
    team: usize,
    fork: Result<Work>,
}

impl Wave {
    pub fn has(&self, view: ObjectId) -> bool {
        self.views.contains(&view)
    }

    pub fn add(&mut self, view: ObjectId, narrow_tables: &[ObjectId]) {
        let place = self.teams.len();
        let mut team = vec![view];
        for &table in narrow_tables {
            if let Some(other) = self.users.insert(table, place).filter(|&other| other != place) {
                team.append(&mut self.teams[other]);
                self.users.values_mut().filter(|user| **user == other).for_each(|user| *user = place);
            }
        }
        self.teams.push(team);
        self.views.insert(view);
    }

    /// Refreshes the views, and leaves the wave empty.
    pub fn run(&mut self, work: &mut Work) -> Result<()> {
        let mut teams = std::mem::take(self).teams;
        teams.retain(|team| !team.is_empty());
        let threads = work.db.refresh_threads.min(teams.len());
        // A simulation forks and merges too, on its one thread.
        if teams.len() < 2 || (threads < 2 && !work.db.is_serial) {
            return teams.iter().try_for_each(|team| refresh_in_turn(work, team));
        }
        let start = Work { notices: Vec::new(), ..work.clone() };
        let job = Arc::new(Job { start, teams, next_team: AtomicUsize::new(0) });
        let mut merged = HashSet::new();
        let mut again = Vec::new();
        for (team, fork) in job.teams.iter().zip(job.run_on(threads)) {
            let fork = fork.transpose()?;
            if !fork.is_some_and(|fork| merge(work, &job.start, fork, team, &mut merged)) {
                again.push(team);
            }
        }
        again.into_iter().try_for_each(|team| refresh_in_turn(work, team))
    }
}

fn refresh_in_turn(work: &mut Work, views: &[ObjectId]) -> Result<()> {
    views.iter().try_for_each(|&view| refresh(work, view, None).map(drop))
}

impl Job {
    /// Each team's fork, unless its thread has panicked. The calling thread is one of the `threads`.
    fn run_on(self: &Arc<Self>, threads: usize) -> Vec<Option<Result<Work>>> {
        let (sender, from_helpers) = mpsc::channel();
        for _ in 1..threads {
            // A helper that starts too late to help must not keep the transaction's files.
            let job = Arc::downgrade(self);
            let help = move || job.upgrade().map(|job| job.work_off()).unwrap_or_default();
            let sender = sender.clone();
            let interrupt = Interrupt::current();
            // Not on rayon's threads: a full refresh waits for DataFusion, whose scans need those.
            self.start.db.handle.spawn_blocking(move || drop(sender.send(Interrupt::scope(interrupt, help))));
        }
        drop(sender);
        let done = self.work_off().into_iter().chain(from_helpers.iter().flatten());
        let mut forks: Vec<_> = self.teams.iter().map(|_| None).collect();
        for Done { team, fork } in done.take(self.teams.len()) {
            forks[team] = Some(fork);
        }
        forks
    }

    fn work_off(&self) -> Vec<Done> {
        let mut done = Vec::new();
        loop {
            let team = self.next_team.fetch_add(1, Ordering::Relaxed);
            let Some(views) = self.teams.get(team) else { return done };
            let mut fork = self.start.clone();
            done.push(Done { team, fork: refresh_in_turn(&mut fork, views).map(|()| fork) });
        }
    }
}

/// Takes over what `fork` has done, unless it has defined anything outside its team, or edited what is `merged` already.
fn merge(work: &mut Work, start: &Work, mut fork: Work, team: &[ObjectId], merged: &mut HashSet<ObjectId>) -> bool {
    let edited = fork.txn.edited_since(&start.txn);
    let is_expected = |id: &ObjectId| match (start.txn.state().get(*id), fork.txn.state().get(*id)) {
        _ if merged.contains(id) => false,
        (Some(before), Some(now)) if Arc::ptr_eq(&before.definition, &now.definition) => true,
        (before, now) => before.or(now).and_then(|it| catalog::owner(it)).is_some_and(|owner| team.contains(&owner)),
    };
    if !edited.iter().all(is_expected) || fork.due != start.due {
        return false;
    }
    edited.iter().for_each(|&id| work.txn.take_from(&fork.txn, id));
    merged.extend(edited);
    work.notices.append(&mut fork.notices);
    true
}
