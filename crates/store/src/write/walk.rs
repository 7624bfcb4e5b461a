//! The rules of applying a change. Each key's changes are taken in order against its current record.
//!
//! | The change's position is | It |
//! |---|---|
//! | higher | wins; with the same values it only raises the position |
//! | equal, in a log | is a repeat |
//! | equal, or blank, outside a log | wins, as the later write |
//! | lower, or below a truncate | goes to the history as late, unless it is there already |
//! | any, in an edit | wins, and keeps the position that the key had |

use std::cmp::Ordering;
use std::collections::HashSet;

use arrow::util::display::array_value_to_string;

use super::apply::Writing;
use super::chunk::Current;
use super::{Counts, Op};
use crate::read::Address;
use crate::record::{Kind, Reason};
use crate::segment::Class;
use crate::sort::Order;
use crate::system::*;
use crate::{Error, Frame, Result, TableDef, position};

/// What was read from the table about a chunk's changes.
pub(super) struct Facts {
    /// For each change, whether it has the values of its key's stored row.
    pub same: Vec<bool>,
    /// The changes that tie with the stored row and have the higher values.
    pub outranks: HashSet<usize>,
    /// The ascending keys of ended records, whose positions are in `past`.
    pub past_keys: Vec<u32>,
    pub past: Frame,
}

/// A record to be stored, with the values of a change.
pub(super) struct Record<'a> {
    pub change: u32,
    pub kind: Kind,
    pub position: &'a [u8],
    /// Set if it ended within this write.
    pub end: Option<(i64, Reason)>,
    /// The stored row whose position it raises.
    pub raises: Option<Address>,
}

impl Record<'_> {
    pub fn class(&self) -> Class {
        match self.end {
            Some(_) => Class::History,
            None if self.kind.is_tombstone() => Class::Tombstones,
            None => Class::Rows,
        }
    }
}

#[derive(Clone, Copy)]
enum Place {
    Stored(Address),
    New(usize),
}

/// A key's current record.
#[derive(Clone, Copy)]
struct Holder<'a> {
    place: Place,
    kind: Kind,
    position: &'a [u8],
    inherits: bool,
}

#[derive(Clone, Copy)]
struct Step<'a> {
    change: usize,
    op: Op,
    position: &'a [u8],
    ordinal: i64,
    inherits: bool,
    is_timed: bool,
}

enum Verdict {
    Wins,
    Repeated,
    Late,
    TooOld,
}

pub(super) struct Walk<'a> {
    pub records: Vec<Record<'a>>,
    pub ends: Vec<(Address, i64, Reason)>,
    pub too_old: Vec<u32>,
    pub counts: Counts,
    pub ties: u64,
    facts: &'a Facts,
    /// Compares the values of two changes.
    values: Order,
    floor: &'a [u8],
    dropped_tombstones: Option<&'a [u8]>,
    holder: Option<Holder<'a>>,
    /// The identities of the positions in `Facts::past` for the last key that had many.
    long_past: Option<(u32, HashSet<Identity<'a>>)>,
}

type Identity<'a> = [&'a [u8]; 3];

/// A key's past of up to this many records is searched, and a longer one is put in a set.
const SHORT_PAST: usize = 16;

impl<'a> Walk<'a> {
    pub fn run(
        writing: &'a Writing,
        chunk: &'a Frame,
        starts: &[u32],
        current: &'a Current,
        facts: &'a Facts,
    ) -> Result<Self> {
        let table = writing.table;
        let values = chunk.arrays(&table.def.value_columns().iter().map(|column| column.id).collect::<Vec<_>>())?;
        let mut walk = Self {
            records: Vec::with_capacity(chunk.len()),
            ends: Vec::new(),
            too_old: Vec::new(),
            counts: Counts::default(),
            ties: 0,
            facts,
            values: Order::new(&values, &values)?,
            floor: table.def.floor(),
            dropped_tombstones: table.object.expired.tombstones.as_deref(),
            holder: None,
            long_past: None,
        };
        let (ops, positions, ordinals) = (chunk.codes(OP), chunk.bytes(POSITION), chunk.ints(ORDINAL)?);
        let (inherited, times) = (chunk.bytes(INHERITED), chunk.optional_ints(SOURCE_TIME));
        let (held, kinds, held_inherited) =
            (current.frame.bytes(POSITION), current.frame.codes(KIND), current.frame.bytes(INHERITED));
        for (key, group) in starts.windows(2).enumerate() {
            walk.holder = current.of(key).map(|(at, address)| Holder {
                place: Place::Stored(address),
                kind: Kind(kinds(at)),
                position: held(at),
                inherits: !held_inherited(at).is_empty(),
            });
            let (first_record, mut was_hit) = (walk.records.len(), false);
            for change in (group[0]..group[1]).map(|change| change as usize) {
                let (op, position, ordinal) = (Op(ops(change)), positions(change), ordinals[change]);
                let step = Step {
                    change,
                    op,
                    position,
                    ordinal,
                    inherits: !inherited(change).is_empty(),
                    is_timed: times(change).is_some(),
                };
                let described = || describe_key(&table.def, chunk, change);
                if op.has(Op::ONCE) && std::mem::replace(&mut was_hit, true) {
                    return Err(Error::Invalid(format!(
                        "{} would be changed twice by one statement: make the source match each row at most once",
                        described()
                    )));
                }
                match walk.row() {
                    Some(_) if op.is(Op::INSERT) => {
                        return Err(Error::DuplicateKey(described()));
                    }
                    Some(_) if op.is(Op::INSERT_IF_ABSENT) => walk.counts.unchanged += 1,
                    _ if ordinal < writing.truncated_before => walk.counts.late += 1,
                    _ => walk.take(step, key as u32, first_record),
                }
            }
        }
        Ok(walk)
    }

    fn row(&self) -> Option<Holder<'a>> {
        self.holder.filter(|holder| !holder.kind.is_tombstone())
    }

    fn take(&mut self, mut step: Step<'a>, key: u32, first_record: usize) {
        if step.op.has(Kind::EDIT) && !step.op.has(Op::EXACT) {
            // A tombstone outlives a truncate, so it may lie below the floor.
            let held = position::higher(self.holder.map(|holder| holder.position), Some(self.floor));
            step.position = position::higher(held, Some(step.position)).unwrap_or_default();
        }
        let verdict = self.judge(step);
        self.ties += u64::from(self.is_tie(step, &verdict));
        match verdict {
            Verdict::Wins if step.op.is(Op::DELETE) => self.delete(step),
            Verdict::Wins => self.upsert(step),
            Verdict::Late if !self.is_known(step, key, first_record) => {
                self.counts.late += 1;
                let kind = if step.op.is(Op::DELETE) { Kind::TOMBSTONE } else { Kind::INSERT };
                self.record(step, kind.with(Kind::LATE), None).end = Some((step.ordinal, Reason::UNSEEN));
            }
            Verdict::Late | Verdict::Repeated => self.counts.repeated += 1,
            Verdict::TooOld => self.too_old.push(step.change as u32),
        }
    }

    fn judge(&self, step: Step) -> Verdict {
        if step.op.has(Kind::EDIT) {
            return Verdict::Wins;
        }
        if position::compare(step.position, self.floor).is_lt() {
            return Verdict::Late;
        }
        let Some(holder) = self.holder else {
            let is_too_old =
                self.dropped_tombstones.is_some_and(|highest| position::compare(step.position, highest).is_le());
            return if is_too_old && !position::is_blank(step.position) { Verdict::TooOld } else { Verdict::Wins };
        };
        match position::compare(step.position, holder.position) {
            Ordering::Less => Verdict::Late,
            Ordering::Greater => Verdict::Wins,
            Ordering::Equal if step.op.has(Kind::REFILL) || !position::is_from_log(step.position) => Verdict::Wins,
            Ordering::Equal => self.break_tie(step, holder),
        }
    }

    fn is_tie(&self, step: Step, verdict: &Verdict) -> bool {
        let is_from_log = !step.op.has(Kind::EDIT | Kind::REFILL) && position::is_from_log(step.position);
        self.holder.filter(|_| is_from_log).is_some_and(|holder| match verdict {
            Verdict::Wins => holder.position == step.position,
            Verdict::Late => position::shares_place(step.position, holder.position),
            Verdict::Repeated | Verdict::TooOld => false,
        })
    }

    fn break_tie(&self, step: Step, holder: Holder) -> Verdict {
        match (step.op.is(Op::DELETE), holder.kind.is_tombstone()) {
            _ if holder.kind.has(Kind::EDIT) => Verdict::Repeated,
            (true, true) => Verdict::Repeated,
            (true, false) => Verdict::Wins,
            (false, true) => Verdict::Late,
            (false, false) if step.inherits || holder.inherits => Verdict::Repeated,
            (false, false) => match self.compare_values(step, holder) {
                Ordering::Equal => Verdict::Repeated,
                Ordering::Greater => Verdict::Wins,
                Ordering::Less => Verdict::Late,
            },
        }
    }

    /// Against a stored row, only a tie tells higher values from lower ones.
    fn compare_values(&self, step: Step, holder: Holder) -> Ordering {
        match holder.place {
            Place::New(record) => self.values.cmp(step.change, self.records[record].change as usize),
            Place::Stored(_) if self.facts.same[step.change] => Ordering::Equal,
            Place::Stored(_) if !self.facts.outranks.is_empty() && self.facts.outranks.contains(&step.change) => {
                Ordering::Greater
            }
            Place::Stored(_) => Ordering::Less,
        }
    }

    /// Whether an ended record of the key, or its tombstone below a truncate, has this position.
    fn is_known(&mut self, step: Step<'a>, key: u32, first_record: usize) -> bool {
        let new =
            self.records[first_record..].iter().rev().find(|record| record.end.is_some()).map(|record| record.position);
        let truncated =
            self.holder.map(|holder| holder.position).filter(|at| position::compare(at, self.floor).is_lt());
        let is_recent = new.into_iter().chain(truncated).any(|known| position::compare(known, step.position).is_eq());
        !position::is_blank(step.position) && (is_recent || self.is_in_past(key, position::identity(step.position)))
    }

    fn is_in_past(&mut self, key: u32, wanted: Identity<'a>) -> bool {
        let Facts { past_keys, past, .. } = self.facts;
        let records = past_keys.partition_point(|&other| other < key)..past_keys.partition_point(|&other| other <= key);
        let mut stored = records.map(past.bytes(POSITION)).map(position::identity);
        if stored.len() <= SHORT_PAST {
            return stored.any(|known| known == wanted);
        }
        self.long_past.take_if(|(other, _)| *other != key);
        self.long_past.get_or_insert_with(|| (key, stored.collect())).1.contains(&wanted)
    }

    fn upsert(&mut self, step: Step<'a>) {
        let Some(row) = self.row() else {
            self.counts.inserted += 1;
            return self.replace(step, Kind::INSERT, Reason::UNSEEN, None);
        };
        if self.compare_values(step, row).is_ne() {
            self.counts.updated += 1;
            return self.replace(step, Kind::UPDATE, Reason::UPDATED, None);
        }
        self.counts.unchanged += u64::from(!step.op.has(Kind::REFILL));
        let moves = !position::is_same(step.position, row.position)
            && (step.op.has(Op::EXACT) || !position::is_blank(step.position));
        if moves || step.op.has(Kind::REFILL) {
            let raises = match row.place {
                Place::Stored(address) => Some(address),
                Place::New(record) => self.records[record].raises,
            };
            self.replace(step, Kind::RAISE, Reason::RAISED, raises);
        }
    }

    fn delete(&mut self, step: Step<'a>) {
        let (had_row, is_blank) = (self.row().is_some(), position::is_blank(step.position));
        *if had_row { &mut self.counts.deleted } else { &mut self.counts.unchanged } += 1;
        let is_news = self.holder.is_none_or(|holder| !position::is_same(holder.position, step.position));
        if !had_row && !(is_news && (step.op.has(Op::EXACT) || !step.op.has(Kind::EDIT))) {
            return;
        }
        if !is_blank {
            return self.replace(step, Kind::TOMBSTONE, if had_row { Reason::DELETED } else { Reason::UNSEEN }, None);
        }
        // With no position to keep, a tombstone serves only the history, to which it tells the source's time.
        if had_row && step.is_timed {
            self.replace(step, Kind::TOMBSTONE, Reason::DELETED, None);
        }
        self.end_holder(step.ordinal, if self.row().is_some() { Reason::REMOVED } else { Reason::UNSEEN });
    }

    fn replace(&mut self, step: Step<'a>, kind: Kind, reason: Reason, raises: Option<Address>) {
        self.end_holder(step.ordinal, reason);
        let place = Place::New(self.records.len());
        let kind = self.record(step, kind, raises).kind;
        self.holder = Some(Holder { place, kind, position: step.position, inherits: step.inherits });
    }

    fn record(&mut self, step: Step<'a>, kind: Kind, raises: Option<Address>) -> &mut Record<'a> {
        // An edit needs its mark only to tell it from the change whose position it kept.
        let flags = step.op.kind_flags() & if position::is_blank(step.position) { !Kind::EDIT } else { u8::MAX };
        let index = self.records.len();
        self.records.push(Record {
            change: step.change as u32,
            kind: kind.with(flags),
            position: step.position,
            end: None,
            raises,
        });
        &mut self.records[index]
    }

    fn end_holder(&mut self, ordinal: i64, reason: Reason) {
        match self.holder.take().map(|holder| holder.place) {
            Some(Place::Stored(address)) => self.ends.push((address, ordinal, reason)),
            Some(Place::New(record)) => self.records[record].end = Some((ordinal, reason)),
            None => {}
        }
    }
}

/// As in "key (day, sku) = (2026-05-01, 7)".
pub(super) fn describe_key(table: &TableDef, frame: &Frame, row: usize) -> String {
    let columns = || table.key.iter().filter_map(|&id| Some((table.column(id).ok()?, frame.get(id)?)));
    let names: Vec<&str> = columns().map(|(column, _)| column.name.as_str()).collect();
    let values: Vec<String> =
        columns().map(|(_, values)| array_value_to_string(values, row).unwrap_or_default()).collect();
    format!("key ({}) = ({})", names.join(", "), values.join(", "))
}
