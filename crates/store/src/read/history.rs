//! Every version of every row, with the time for which it held.
//!
//! A key's timeline is the records that won, in the order they won, with the late ones and the source's truncates
//! slipped in by position. After A at 1, A at 3 and a late B at 2 it reads A, B, A. Without B the two As are one.

use std::cmp::Reverse;

use arrow::array::Int64Array;

use super::{FrameIter, Pruner, Table};
use crate::record::{Kind, Reason};
use crate::sort::{Order, group_starts};
use crate::system::*;
use crate::write::inherit;
use crate::{Frame, Result, Sorter, Version, position};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// When the source committed each change, or else when this database did.
    Source,
    /// When this database committed it. Changes that lost on arrival never held by this clock.
    Commit,
}

#[derive(Clone, Copy)]
struct Event<'a> {
    /// The record that holds from now on; `None` for a delete.
    row: Option<usize>,
    position: &'a [u8],
    time: i64,
    late: bool,
}

impl Table {
    /// Frames with all columns, `VALID_FROM` and `VALID_TO`. Records that had ended by version `floor` are left out,
    /// and with a time `at`, those that did not hold then. `prune` may look only at key columns.
    pub fn history(&self, clock: Clock, floor: Version, at: Option<i64>, prune: Option<Pruner>) -> Result<FrameIter> {
        let key = if self.def.keyed { self.def.columns_of(&self.def.key)? } else { Vec::new() };
        let mut by_key = Sorter::new(&self.context, key);
        for (index, part) in self.parts_left_by(prune, |_| true)? {
            let rows: Vec<u32> = self.pruned(&part, prune)?.into_iter().flatten().collect();
            let records = self.records(index, &self.def.columns, &rows)?;
            let ends = records.optional_ints(END_VERSION);
            by_key.push(records.filter_by(|row| ends(row).is_none_or(|end| end > floor))?)?;
        }
        let resolves = clock == Clock::Source && self.def.inherits && self.def.keyed;
        let linked = if resolves { Some(inherit::stored_links(self)?) } else { None };
        let table = self.clone();
        Ok(Box::new(by_key.finish()?.into_iter().map(move |chunk| {
            let mut chunk = chunk?;
            if let Some(linked) = &linked {
                chunk = inherit::resolve(&table.def, &[chunk.clone(), linked.clone()])?.0.slice(0, chunk.len());
            }
            table.spans(&chunk, clock, at)
        })))
    }

    fn spans(&self, chunk: &Frame, clock: Clock, at: Option<i64>) -> Result<Frame> {
        let starts = match self.def.keyed {
            true => group_starts(&chunk.arrays(&self.def.key)?, chunk.len())?,
            false => (0..=chunk.len() as u32).collect(),
        };
        let values = chunk.arrays(&self.def.column_ids())?;
        let values = Order::new(&values, &values)?;
        let mut timeline = self.timeline(chunk, clock)?;
        let (mut rows, mut from, mut to, mut events) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for group in starts.windows(2) {
            timeline(group[0] as usize..group[1] as usize, &mut events);
            // A higher position wins from its time on, so no record starts after the one that follows it.
            for next in (1..events.len()).rev() {
                events[next - 1].time = events[next - 1].time.min(events[next].time);
            }
            events.dedup_by(|next, kept| {
                let is_same = next.row.zip(kept.row).is_some_and(|(a, b)| values.cmp(a, b).is_eq());
                kept.late &= next.late || !is_same;
                is_same
            });
            for (index, event) in events.iter().enumerate() {
                let end = events.get(index + 1).map(|next| next.time);
                let holds = at.is_none_or(|at| event.time <= at && end.is_none_or(|end| at < end));
                if let Some(row) = event.row.filter(|_| holds && (end.is_some() || !event.late)) {
                    rows.push(row as u32);
                    from.push(event.time);
                    to.push(end);
                }
            }
        }
        let mut spans = chunk.take(rows)?;
        spans.set_ints(VALID_FROM, from);
        spans.set_ints(VALID_TO, Int64Array::from(to));
        Ok(spans)
    }

    /// A function that lists the events of one key's records.
    fn timeline<'a>(
        &'a self,
        chunk: &'a Frame,
        clock: Clock,
    ) -> Result<impl FnMut(std::ops::Range<usize>, &mut Vec<Event<'a>>)> {
        let (versions, ordinals, committed) = (chunk.ints(VERSION)?, chunk.ints(ORDINAL)?, chunk.ints(COMMITTED_AT)?);
        let (kinds, positions, reasons) = (chunk.codes(KIND), chunk.bytes(POSITION), chunk.codes(END_REASON));
        let (source_times, ends) = (chunk.optional_ints(SOURCE_TIME), chunk.optional_ints(END_VERSION));
        let by_source = clock == Clock::Source;
        let leaves_no_record = move |reason| match Reason(reason) {
            Reason::TRUNCATED => !by_source,
            other => other == Reason::REMOVED || other == Reason::EXPIRED,
        };
        let removed = (0..chunk.len()).map(|row| ends(row).filter(|_| leaves_no_record(reasons(row))));
        let removed_at = self.commit_times(&removed.map(|end| end.unwrap_or(i64::MAX)).collect::<Vec<_>>())?;
        let mut records = Vec::new();
        Ok(move |rows: std::ops::Range<usize>, events: &mut Vec<Event<'a>>| {
            let event = |row: usize| Event {
                row: (!Kind(kinds(row)).is_tombstone()).then_some(row),
                position: positions(row),
                time: source_times(row).filter(|_| by_source).unwrap_or(committed[row]),
                late: Kind(kinds(row)).has(Kind::LATE),
            };
            records.clear();
            records.extend(rows);
            records.sort_by_key(|&row| (versions[row], ordinals[row]));
            events.clear();
            for &row in records.iter().filter(|&&row| !event(row).late) {
                match events.last_mut() {
                    Some(last)
                        if by_source && Kind(kinds(row)).has(Kind::REFILL) && last.position == positions(row) =>
                    {
                        last.row = Some(row)
                    }
                    _ => events.push(event(row)),
                }
                events.extend(leaves_no_record(reasons(row)).then(|| Event {
                    row: None,
                    time: removed_at[row],
                    ..event(row)
                }));
            }
            if by_source {
                let late = records.iter().map(|&row| event(row)).filter(|event| event.late);
                let truncates = self.def.truncates.iter();
                let truncates =
                    truncates.map(|it| Event { row: None, position: &it.position, time: it.time, late: true });
                slip_in(events, late.chain(truncates));
            }
        })
    }
}

/// Positions go back only where a table was restored, so the late events' places are after the last such step. Of those
/// with one position, the last to arrive comes first.
fn slip_in<'a>(events: &mut Vec<Event<'a>>, late: impl Iterator<Item = Event<'a>>) {
    let mut late: Vec<(usize, Event)> = late.enumerate().collect();
    if late.is_empty() {
        return;
    }
    position::sort(&mut late, |(_, event)| event.position, |(arrival, _)| Reverse(*arrival));
    let is_lower = |a: &Event, b: &Event| position::compare(a.position, b.position).is_lt();
    let last_step = events.windows(2).rposition(|pair| is_lower(&pair[1], &pair[0])).map_or(0, |before| before + 1);
    let mut rising = events.split_off(last_step).into_iter().peekable();
    for (_, event) in late {
        events.extend(std::iter::from_fn(|| rising.next_if(|next| is_lower(next, &event))));
        events.push(event);
    }
    events.extend(rising);
}
