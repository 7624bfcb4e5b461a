//! Applies one chunk of changes to a table with a key: finds what the walk needs to know, and stores what it decides.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{BinaryArray, Int64Array, UInt8Array, UInt32Array};

use super::apply::Writing;
use super::walk::{Facts, Record, Walk};
use super::{Applied, Op};
use crate::read::{Address, Hit};
use crate::record::Kind;
use crate::segment::Class;
use crate::sort::{Order, group_starts};
use crate::system::{self, *};
use crate::{Column, ColumnId, Frame, KeySet, Result, position};

/// From this many on, a column is read only for the rows that the columns before it have not told apart.
const MANY_CONTENDERS: usize = 64;

/// The current record of each key of a chunk.
pub(super) struct Current {
    hits: Vec<Hit>,
    /// For each key, its place in `hits` and in `frame`.
    places: Vec<u32>,
    /// `POSITION`, `KIND` and `INHERITED`.
    pub frame: Frame,
}

impl Current {
    pub fn of(&self, key: usize) -> Option<(usize, Address)> {
        let place = self.places[key] as usize;
        self.hits.get(place).map(|hit| (place, hit.address))
    }
}

impl Writing<'_> {
    /// `chunk` is prepared, and sorted by key.
    pub fn apply_chunk(&self, index: usize, chunk: Frame) -> Result<Applied> {
        let def = &self.table.def;
        let starts = group_starts(&chunk.arrays(&def.key)?, chunk.len())?;
        let keys = KeySet::of_groups(def.columns_of(&def.key)?, &chunk, &starts)?;
        let (hits, ended) = self.table.hits(&keys, &[Class::Rows, Class::Tombstones])?;
        if hits.is_empty() && keys.len() == chunk.len() && self.are_plain_inserts(&chunk) {
            let mut applied = Applied::default();
            applied.counts.inserted = chunk.len() as u64;
            self.output.add(index, Class::Rows, chunk.without(&[OP]))?;
            return Ok(applied);
        }
        let chunk = in_order_of_application(chunk, &starts)?;
        let current = self.current(hits, keys.len())?;
        let facts = self.facts(&chunk, &starts, &keys, &current, ended)?;
        let walk = Walk::run(self, &chunk, &starts, &current, &facts)?;
        self.output.end(walk.ends)?;
        for class in Class::ALL {
            let records: Vec<&Record> = walk.records.iter().filter(|record| record.class() == class).collect();
            if !records.is_empty() {
                self.output.add(index, class, self.store(&chunk, class, &records)?)?;
            }
        }
        let too_old = (!walk.too_old.is_empty()).then(|| chunk.take(walk.too_old).map(without_epoch)).transpose()?;
        Ok(Applied { counts: walk.counts, too_old: too_old.into_iter().collect(), ties: walk.ties, covered: 0 })
    }

    fn are_plain_inserts(&self, chunk: &Frame) -> bool {
        let ops = chunk.codes(OP);
        let is_plain = |row| [Op::UPSERT, Op::UPSERT.as_edit()].contains(&Op(ops(row)));
        (chunk.get(OP).is_none() || (0..chunk.len()).all(is_plain))
            && self.table.def.floor().is_empty()
            && self.table.object.expired.tombstones.is_none()
            && self.truncated_before == 0
    }

    pub fn current(&self, hits: Vec<Hit>, keys: usize) -> Result<Current> {
        let mut places = vec![u32::MAX; keys];
        hits.iter().zip(0..).for_each(|(hit, place)| places[hit.key as usize] = place);
        let addresses: Vec<Address> = hits.iter().map(|hit| hit.address).collect();
        let frame = self.table.gather(&addresses, &system::columns(&[POSITION, KIND, INHERITED]))?;
        Ok(Current { hits, places, frame })
    }

    /// Reads, for all changes at once, what deciding each of them may need.
    fn facts(&self, chunk: &Frame, starts: &[u32], keys: &KeySet, current: &Current, ended: Vec<Hit>) -> Result<Facts> {
        let (ops, given) = (chunk.codes(OP), chunk.bytes(POSITION));
        let (held, kinds, floor) = (current.frame.bytes(POSITION), current.frame.codes(KIND), self.table.def.floor());
        let (mut contenders, mut ties, mut maybe_late) = (Vec::new(), Vec::new(), Vec::new());
        for (key, group) in starts.windows(2).enumerate() {
            let stored = current.of(key);
            let mut is_late = false;
            for change in group[0] as usize..group[1] as usize {
                let (op, order) =
                    (Op(ops(change)), stored.map(|(place, _)| position::compare(given(change), held(place))));
                let loses = order.is_some_and(|order| order.is_lt()) || position::compare(given(change), floor).is_lt();
                let is_tie = order.is_some_and(|order| order.is_eq()) && position::is_from_log(given(change));
                is_late |= loses && !op.has(Kind::EDIT);
                let Some((place, address)) = stored.filter(|_| !loses || op.has(Kind::EDIT)) else { continue };
                ties.extend(is_tie.then_some((key, change, address)));
                if !op.is(Op::DELETE) && !Kind(kinds(place)).is_tombstone() {
                    contenders.push(Hit { key: change as u32, address });
                }
            }
            maybe_late.extend(is_late.then_some(key as u32));
        }
        contenders.sort_unstable_by_key(|hit| hit.address);
        let values = self.table.def.value_columns();
        let same = self.have_stored_values(chunk, &contenders, &values)?;

        // Two changes at one position break the log's own rules. Their values decide, so that arrival does not.
        ties.retain(|&(_, change, _)| !same[change] && !Op(ops(change)).is(Op::DELETE));
        let stored = self.table.gather(&ties.iter().map(|(.., address)| *address).collect::<Vec<_>>(), &values)?;
        let ids: Vec<_> = values.iter().map(|column| column.id).collect();
        let order = Order::new(&chunk.arrays(&ids)?, &stored.arrays(&ids)?)?;
        let outranking = ties.iter().enumerate().filter(|(at, tie)| order.cmp(tie.1, *at).is_gt());
        let outranks: HashSet<usize> = outranking.map(|(_, tie)| tie.1).collect();
        maybe_late.extend(ties.iter().map(|(key, ..)| *key as u32));
        maybe_late.sort_unstable();
        maybe_late.dedup();
        let (past_keys, past) = self.past(keys, &maybe_late, ended)?;
        Ok(Facts { same, outranks, past_keys, past })
    }

    /// For each change, whether it is one of `contenders` and has the values of its stored row.
    fn have_stored_values(&self, chunk: &Frame, contenders: &[Hit], values: &[Column]) -> Result<Vec<bool>> {
        let mut same = vec![false; chunk.len()];
        if contenders.len() >= MANY_CONTENDERS {
            self.table.equal_pairs(chunk, contenders, values)?.iter().for_each(|hit| same[hit.key as usize] = true);
            return Ok(same);
        }
        contenders.iter().for_each(|hit| same[hit.key as usize] = true);
        let is_unwatched = |column: &Column| self.unwatched.contains(&column.id);
        let (unwatched, others): (Vec<_>, Vec<_>) = values.iter().cloned().partition(is_unwatched);
        let differing = self.tell_apart(chunk, contenders, &others, &mut same)?;
        let alike: Vec<Hit> = contenders.iter().copied().filter(|hit| same[hit.key as usize]).collect();
        self.tell_apart(chunk, &alike, &unwatched, &mut same)?;
        let mut compared = self.compared.lock();
        compared.changes += contenders.len();
        compared.differing.extend(differing.iter().chain(&self.unwatched));
        Ok(same)
    }

    /// Clears `same` for the changes that differ from their stored rows in `columns`. Returns the columns in which any does.
    fn tell_apart(&self, chunk: &Frame, pairs: &[Hit], columns: &[Column], same: &mut [bool]) -> Result<Vec<ColumnId>> {
        let mut differing = Vec::new();
        if pairs.is_empty() || columns.is_empty() {
            return Ok(differing);
        }
        let stored = self.table.gather(&pairs.iter().map(|hit| hit.address).collect::<Vec<_>>(), columns)?;
        for column in columns {
            let order = Order::new(&chunk.arrays(&[column.id])?, &stored.arrays(&[column.id])?)?;
            let changes = pairs.iter().map(|hit| hit.key as usize).enumerate();
            let mut unequal = changes.filter(|&(row, change)| order.cmp(change, row).is_ne()).peekable();
            differing.extend(unequal.peek().map(|_| column.id));
            unequal.for_each(|(_, change)| same[change] = false);
        }
        Ok(differing)
    }

    /// The positions of the ended records of the `wanted` keys, by key: they tell a repeat from a late change.
    fn past(&self, keys: &KeySet, wanted: &[u32], mut ended: Vec<Hit>) -> Result<(Vec<u32>, Frame)> {
        if wanted.is_empty() {
            return Ok(Default::default());
        }
        ended.retain(|hit| wanted.binary_search(&hit.key).is_ok());
        self.table.drop_foreign(&mut ended)?;
        let subset = KeySet::new(&self.table.def, &keys.frame().take(wanted.to_vec())?)?;
        let in_history = self.table.hits(&subset, &[Class::History])?.1;
        ended.extend(in_history.into_iter().map(|hit| Hit { key: wanted[hit.key as usize], ..hit }));
        ended.sort_unstable_by_key(|hit| hit.key);
        let addresses: Vec<Address> = ended.iter().map(|hit| hit.address).collect();
        Ok((ended.iter().map(|hit| hit.key).collect(), self.table.gather(&addresses, &[system::column(POSITION)])?))
    }

    fn store(&self, chunk: &Frame, class: Class, records: &[&Record]) -> Result<Frame> {
        let is_kept = |id| match id {
            OP | POSITION => false,
            _ => class != Class::Tombstones || id >= FIRST || self.table.def.key.contains(&id),
        };
        let mut frame =
            chunk.clone().retain(|id, _| is_kept(id)).take(records.iter().map(|record| record.change).collect())?;
        if records.iter().any(|record| !record.position.is_empty()) {
            frame.set(POSITION, Arc::new(BinaryArray::from_iter_values(records.iter().map(|record| record.position))));
        }
        if records.iter().any(|record| record.kind != Kind::INSERT) {
            frame.set(KIND, Arc::new(UInt8Array::from_iter_values(records.iter().map(|record| record.kind.0))));
        }
        if class == Class::History {
            let ends = || records.iter().filter_map(|record| record.end);
            frame.set_ints(END_ORDINAL, ends().map(|(ordinal, _)| ordinal).collect::<Vec<_>>());
            frame.set(END_REASON, Arc::new(UInt8Array::from_iter_values(ends().map(|(_, reason)| reason.0))));
        }
        self.carry_last_change(frame, records)
    }

    /// A raised row keeps the version and time of its last real change.
    fn carry_last_change(&self, mut frame: Frame, records: &[&Record]) -> Result<Frame> {
        let raised: Vec<Address> = records.iter().filter_map(|record| record.raises).collect();
        if raised.is_empty() {
            return Ok(frame);
        }
        let before =
            self.table.gather(&raised, &system::columns(&[VERSION, COMMITTED_AT, CHANGED_VERSION, CHANGED_AT]))?;
        let versions = before.ints(VERSION)?;
        let mut next = 0..;
        let places: UInt32Array = records.iter().map(|record| record.raises.and_then(|_| next.next())).collect();
        for (changed, own) in [(CHANGED_VERSION, VERSION), (CHANGED_AT, COMMITTED_AT)] {
            let (carried, own) = (before.optional_ints(changed), before.ints(own)?);
            let value = |at: usize| carried(at).or((versions[at] < self.table.provisional.0).then_some(own[at]));
            frame.set_ints(changed, places.iter().map(|place| value(place? as usize)).collect::<Int64Array>());
        }
        Ok(frame)
    }
}

/// Orders each key's changes: by position in a load, and as given in an edit. Ordinals follow that order.
fn in_order_of_application(chunk: Frame, starts: &[u32]) -> Result<Frame> {
    if starts.len() > chunk.len() {
        return Ok(chunk);
    }
    let mut rows: Vec<u32> = (0..chunk.len() as u32).collect();
    let mut ordinals = chunk.ints(ORDINAL)?.to_vec();
    {
        let (ops, positions) = (chunk.codes(OP), chunk.bytes(POSITION));
        for group in starts.windows(2).map(|group| group[0] as usize..group[1] as usize).filter(|group| group.len() > 1)
        {
            match group.clone().any(|row| Op(ops(row)).has(Kind::EDIT)) {
                true => rows[group.clone()].sort_by_key(|&row| Op(ops(row as usize)).is(Op::INSERT)),
                false => position::sort(&mut rows[group.clone()], |&row| positions(row as usize), |&row| row),
            }
            ordinals[group].sort_unstable();
        }
    }
    let mut chunk = if rows.is_sorted() { chunk } else { chunk.take(rows)? };
    chunk.set_ints(ORDINAL, ordinals);
    Ok(chunk)
}

fn without_epoch(frame: Frame) -> Frame {
    let positions =
        BinaryArray::from_iter_values((0..frame.len()).map(frame.bytes(POSITION)).map(|at| position::split(at).1));
    frame.with(POSITION, Arc::new(positions))
}
