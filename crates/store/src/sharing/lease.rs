//! Each open store has a lease, which says the oldest catalog revision that it is reading.
//!
//! A file that became unreachable at revision `r` may go once every live lease says `r` or more. Files are named after
//! the lease of their writer, so a file that the catalog lacks may go once that lease is dead. A store that loses its
//! lease takes one of another name, and whatever it began under the old one cannot commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::{Entry, Registry};
use crate::Result;
use crate::catalog::Writer;
use crate::parts::MANIFEST;
use crate::post::MESSAGES;
use crate::segment::DataFile;
use crate::store::random;

const IDLE: i64 = i64::MAX;

pub(crate) struct Lease {
    /// `None` if the lease is another process's, which is then to commit the files.
    registry: Option<Arc<dyn Registry>>,
    files_named: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    name: u64,
    /// With the revision that it says.
    entry: Option<(Box<dyn Entry>, i64)>,
    /// How many readers are at each revision.
    pins: BTreeMap<i64, usize>,
}

/// Keeps everything that the catalog held at a revision, or has held since, from being deleted.
pub(crate) struct Pin {
    lease: Arc<Lease>,
    pub lease_name: u64,
    revision: i64,
    /// Files of messages to a cluster, which go when the pin does.
    pub posted: Mutex<Vec<DataFile>>,
}

impl Lease {
    pub fn new(registry: Arc<dyn Registry>) -> Arc<Self> {
        let (patience, state) = (registry.patience(), State { name: random(), ..State::default() });
        let lease = Arc::new(Self { registry: Some(registry), files_named: 0.into(), state: state.into() });
        if let Some(period) = patience {
            let lease = Arc::downgrade(&lease);
            let _ = std::thread::Builder::new().name("lease".into()).spawn(move || {
                while lease.upgrade().map(|lease| lease.state.lock().publish(true)).is_some() {
                    std::thread::sleep(period);
                }
            });
        }
        lease
    }

    /// Many may borrow one lease, so each numbers its files from a random start.
    pub fn borrowed(name: u64) -> Arc<Self> {
        let state = State { name, ..State::default() };
        Arc::new(Self { registry: None, files_named: (random() >> 1).into(), state: state.into() })
    }

    fn is_prompt(&self) -> bool {
        self.registry.as_ref().is_none_or(|registry| registry.patience().is_none())
    }

    /// Makes the lease known if need be. A writer must hold it; a reader of a read-only database goes without.
    pub fn hold(&self) -> Result<()> {
        let mut state = self.state.lock();
        let Some(registry) = self.registry.as_ref().filter(|_| state.entry.is_none()) else { return Ok(()) };
        // What was pinned until now had no protection, unless there was no catalog to sweep yet.
        if !self.is_prompt() {
            state.name = random();
        }
        state.entry = Some((registry.enter(&spelled(state.name))?, -1));
        state.publish(true);
        Ok(())
    }

    pub fn pin(self: &Arc<Self>, revision: i64) -> Pin {
        let mut state = self.state.lock();
        *state.pins.entry(revision).or_default() += 1;
        state.publish(self.is_prompt());
        Pin { lease: self.clone(), lease_name: state.name, revision, posted: Mutex::default() }
    }

    pub fn new_file_name(&self, extension: &str) -> Result<String> {
        self.hold()?;
        let number = self.files_named.fetch_add(1, Ordering::Relaxed);
        Ok(format!("{}-{number:06}.{extension}", spelled(self.state.lock().name)))
    }

    pub fn live(&self) -> Result<BTreeMap<String, i64>> {
        self.state.lock().publish(true);
        self.registry.as_ref().map_or(Ok(BTreeMap::new()), |registry| registry.live())
    }
}

fn spelled(name: u64) -> String {
    format!("{name:016x}")
}

/// The lease that a data file is named after; `None` for a file that is not ours.
pub(crate) fn writer_of(file: &str) -> Option<&str> {
    let (stem, _) =
        file.rsplit_once('.').filter(|(_, extension)| ["parquet", MANIFEST, MESSAGES].contains(extension))?;
    let (lease, number) = stem.split_once('-')?;
    (lease.len() == 16 && u64::from_str_radix(lease, 16).is_ok() && number.parse::<u64>().is_ok()).then_some(lease)
}

impl State {
    /// That it holds more is always said at once, and that it holds less only if `is_prompt`.
    fn publish(&mut self, is_prompt: bool) {
        let oldest = self.pins.keys().next().copied().unwrap_or(IDLE);
        let Some((entry, said)) = &mut self.entry else { return };
        if oldest < *said || (is_prompt && oldest > *said) {
            *said = oldest;
            if !entry.publish(oldest) {
                self.renounce();
            }
        }
    }

    fn renounce(&mut self) {
        (self.entry, self.name) = (None, random());
    }
}

impl Pin {
    pub fn moved_to(self, revision: i64) -> Self {
        let mut moved = self.lease.pin(revision);
        moved.lease_name = self.lease_name;
        moved
    }

    /// Whether it has kept its files all along, and those written since. If so, it does until `writer` commits.
    pub fn has_held(&self, writer: &Writer) -> Result<bool> {
        let Some(registry) = &self.lease.registry else { return Ok(false) };
        let is_entered = registry.is_entered(&spelled(self.lease_name), writer.catalog)?;
        let mut state = self.lease.state.lock();
        if !is_entered && state.name == self.lease_name {
            state.renounce();
        }
        Ok(state.name == self.lease_name)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut state = self.lease.state.lock();
        match state.pins.get_mut(&self.revision) {
            Some(readers) if *readers > 1 => *readers -= 1,
            _ => drop(state.pins.remove(&self.revision)),
        }
        state.publish(self.lease.is_prompt());
    }
}
