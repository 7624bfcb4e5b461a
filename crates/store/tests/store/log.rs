//! A random source database: its change log, and what any copy of it must hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{BinaryArray, Int64Array, UInt8Array};
use evenkeel_store::*;
use fastrand::Rng;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Upsert,
    /// An update that leaves `big` out.
    Inherit,
    /// The insert of a key change, which leaves `big` out.
    Move,
    Delete,
    Truncate,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub action: Action,
    /// As the source holds it, with nothing left out.
    pub row: Row,
    /// Serves as its source time too.
    pub step: i64,
    /// Whether it was sent again after a restart.
    pub resent: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub keys: i64,
    pub postgresql: bool,
    pub inherits: bool,
    pub changes_keys: bool,
    pub truncates: bool,
}

impl Source {
    pub fn any(rng: &mut Rng, inherits: bool) -> Self {
        let keys = [4, 12, 40][rng.usize(..3)];
        Self { keys, postgresql: rng.bool(), inherits, changes_keys: true, truncates: rng.bool() }
    }

    pub fn log(&self, rng: &mut Rng, steps: i64) -> Vec<Event> {
        let (mut held, mut log) = (BTreeMap::<i64, Row>::new(), Vec::new());
        for step in 1..=steps {
            let mut emit = |action, row: &Row| log.push(Event { action, row: row.clone(), step, resent: false });
            let (id, other) = (rng.i64(0..self.keys), rng.i64(0..self.keys));
            let fresh = Row { id, n: (rng.u8(..5) > 0).then(|| rng.i64(0..4)), big: Some(format!("v{}", rng.u8(..9))) };
            let (action, row) = match (held.remove(&id), rng.u8(..40)) {
                (_, 0) if self.truncates => {
                    held.clear();
                    (Action::Truncate, fresh)
                }
                (Some(old), 1..8) => (Action::Delete, old),
                (Some(old), 8..12) => (Action::Upsert, old),
                (Some(old), 12..22) if self.changes_keys && other != id && !held.contains_key(&other) => {
                    emit(Action::Delete, &old);
                    (if self.inherits { Action::Move } else { Action::Upsert }, Row { id: other, ..old })
                }
                (Some(old), 22..32) if self.inherits => (Action::Inherit, Row { n: fresh.n, ..old }),
                _ => (Action::Upsert, fresh),
            };
            emit(action, &row);
            if !matches!(action, Action::Delete | Action::Truncate) {
                held.insert(row.id, row);
            }
        }
        log
    }

    fn position(&self, event: &Event) -> Vec<u8> {
        if !self.postgresql {
            return position(event.step as u64);
        }
        // Transactions of five steps, whose own LSNs say nothing of commit order.
        let transaction = event.step / 5;
        let (first, lsn) = (transaction * 10 + i64::from(event.resent), transaction * 37 % 11 * 10_000 + event.step);
        [&[0x21][..], &first.to_be_bytes(), &lsn.to_be_bytes(), &(transaction as u32).to_be_bytes()].concat()
    }

    pub fn stage(&self, store: &Store, table: &TableDef, events: &[Event]) -> Staged {
        let mut staging = store.staging();
        for run in events.chunk_by(|a, b| a.action != Action::Truncate && b.action != Action::Truncate) {
            match run[0].action {
                Action::Truncate => staging.truncate(Some(self.position(&run[0])), Some(run[0].step)),
                _ => run.chunks(7).for_each(|events| staging.push(table, self.frame(events)).unwrap()),
            }
        }
        staging.finish().unwrap()
    }

    fn frame(&self, events: &[Event]) -> Frame {
        let sent = |event: &Event| match event.action {
            Action::Upsert => event.row.clone(),
            Action::Delete => row(event.row.id, -1),
            _ => Row { big: None, ..event.row.clone() },
        };
        let op = |event: &Event| match event.action {
            Action::Delete => Op::DELETE.0,
            Action::Move => Op::UPSERT.moved().0,
            _ => Op::UPSERT.0,
        };
        let mut frame = frame(&events.iter().map(sent).collect::<Vec<_>>())
            .with(system::OP, Arc::new(UInt8Array::from_iter_values(events.iter().map(op))))
            .with(system::POSITION, Arc::new(BinaryArray::from_iter_values(events.iter().map(|e| self.position(e)))))
            .with(system::SOURCE_TIME, Arc::new(Int64Array::from_iter_values(events.iter().map(|e| e.step))));
        let left_out = || events.iter().map(|event| matches!(event.action, Action::Inherit | Action::Move));
        if left_out().any(|left_out| left_out) {
            Staging::leave_out(&mut frame, &[(BIG, left_out().collect())]);
        }
        frame
    }
}

/// The log with repeats, and out of order by a little, by a lot or not at all.
pub fn deliver(rng: &mut Rng, log: &[Event]) -> Vec<Event> {
    let spread = [1, 8, 1_000_000][rng.usize(..3)];
    let mut sent: Vec<(i64, Event)> = Vec::new();
    for event in log {
        sent.push((event.step + rng.i64(0..spread), event.clone()));
        if rng.u8(..4) == 0 {
            sent.push((event.step + rng.i64(0..spread + 20), Event { resent: rng.bool(), ..event.clone() }));
        }
    }
    sent.sort_by_key(|(arrival, _)| *arrival);
    sent.into_iter().map(|(_, event)| event).collect()
}

/// The history that `events` make, whatever their order.
pub fn spans(events: &[Event]) -> Vec<Span> {
    let mut events = events.to_vec();
    events.sort_by_key(|event| event.step);
    let mut spans: Vec<Span> = Vec::new();
    for Event { action, row, step, .. } in events {
        let writes = !matches!(action, Action::Delete | Action::Truncate);
        if writes && spans.iter().any(|(held, _, to)| to.is_none() && *held == row) {
            continue;
        }
        for (_, _, to) in spans.iter_mut().filter(|(held, ..)| action == Action::Truncate || held.id == row.id) {
            to.get_or_insert(step);
        }
        spans.extend(writes.then_some((row, step, None)));
    }
    sorted(spans)
}

pub fn current(spans: &[Span]) -> Vec<Row> {
    spans.iter().filter(|(.., to)| to.is_none()).map(|(row, ..)| row.clone()).collect()
}
