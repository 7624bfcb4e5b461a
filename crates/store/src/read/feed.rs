//! Puts changes in order for a consumer, and folds them if it wants only the net change.

use std::sync::Arc;

use arrow::array::UInt8Array;

use super::{Change, FrameIter, Table};
use crate::sort::{Order, group_starts, sort_frame};
use crate::system::{self, *};
use crate::{Frame, Result, Sorter};

/// Shared by the two halves of an update, which keeps them in one chunk.
const PAIR: crate::ColumnId = END_ORDINAL;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// Each key's net change. The changes must have all the table's columns.
    MinDelta,
    AppendOnly,
    Detail,
}

impl Table {
    /// Orders `changes` by version and ordinal. Half an update, whose other half the caller left out, becomes a delete
    /// or an append.
    pub fn feed(&self, kind: ChangeKind, changes: FrameIter) -> Result<FrameIter> {
        let mut ordered = Sorter::new(&self.context, system::columns(&[VERSION, PAIR]));
        let mut push = |mut frame: Frame| {
            frame.set_ints(PAIR, frame.ints(ORDINAL)?.iter().map(|ordinal| ordinal / 2).collect::<Vec<_>>());
            ordered.push(frame)
        };
        if kind == ChangeKind::MinDelta {
            let identity = if self.def.keyed { self.def.key.clone() } else { self.def.column_ids() };
            let mut by_key = Sorter::new(&self.context, self.def.columns_of(&identity)?);
            changes.into_iter().try_for_each(|frame| by_key.push(frame?))?;
            for chunk in by_key.finish()? {
                let chunk = chunk?;
                push(self.net(&chunk, &group_starts(&chunk.arrays(&identity)?, chunk.len())?)?)?;
            }
        } else {
            for frame in changes {
                let frame = frame?;
                let change = frame.codes(CHANGE);
                push(frame.filter_by(|row| kind == ChangeKind::Detail || Change::of(change(row)) == Change::Append)?)?;
            }
        }
        let table = self.clone();
        Ok(Box::new(ordered.finish()?.into_iter().map(move |chunk| {
            let chunk = relabel_halves(sort_frame(chunk?, &[VERSION, ORDINAL])?)?;
            // A change arrives in its own commit, not in that of the row which it ends.
            if chunk.get(system::ARRIVAL).is_some() { table.with_arrival(chunk) } else { Ok(chunk) }
        })))
    }

    fn net(&self, chunk: &Frame, starts: &[u32]) -> Result<Frame> {
        let (versions, ordinals, codes) = (chunk.ints(VERSION)?, chunk.ints(ORDINAL)?, chunk.codes(CHANGE));
        let adds = |row: u32| Change::of(codes(row as usize)).adds();
        let values = chunk.arrays(&self.def.column_ids())?;
        let values = Order::new(&values, &values)?;
        // (the row, the row whose version it takes, its change)
        let (mut net, mut rows): (Vec<(u32, u32, Change)>, Vec<u32>) = (Vec::new(), Vec::new());
        for group in starts.windows(2) {
            rows.clear();
            rows.extend(group[0]..group[1]);
            rows.sort_by_key(|&row| (versions[row as usize], ordinals[row as usize]));
            if !self.def.keyed {
                let side = |adding: bool| rows.iter().copied().filter(move |&row| adds(row) == adding);
                net.extend(side(true).skip(side(false).count()).map(|row| (row, row, Change::Append)));
                net.extend(side(false).skip(side(true).count()).map(|row| (row, row, Change::Delete)));
                continue;
            }
            // Two removals in a row mean that the caller left out a move, and so holds the key twice.
            for chain in rows.chunk_by(|&a, &b| adds(a) || adds(b)) {
                let (first, last) = (chain[0], chain[chain.len() - 1]);
                match (adds(first), adds(last)) {
                    (true, true) => net.push((last, last, Change::Append)),
                    (false, false) => net.push((first, last, Change::Delete)),
                    (false, true) if values.cmp(first as usize, last as usize).is_ne() => {
                        net.extend([(first, last, Change::UpdateBefore), (last, last, Change::UpdateAfter)]);
                    }
                    _ => {}
                }
            }
        }
        let mut frame = chunk.take(net.iter().map(|(row, ..)| *row).collect())?;
        let stamps = chunk.clone().retain(|id, _| id == VERSION || id == COMMITTED_AT);
        for (id, array) in stamps.take(net.iter().map(|(_, stamp, _)| *stamp).collect())?.iter() {
            frame.set(id, array.clone());
        }
        let ordinal =
            |&(_, stamp, change): &(u32, u32, Change)| ordinals[stamp as usize] / 2 * 2 + i64::from(change.adds());
        frame.set_ints(ORDINAL, net.iter().map(ordinal).collect::<Vec<_>>());
        Ok(frame.with(CHANGE, Arc::new(UInt8Array::from_iter_values(net.iter().map(|(.., change)| *change as u8)))))
    }
}

fn relabel_halves(chunk: Frame) -> Result<Frame> {
    let starts = group_starts(&chunk.arrays(&[VERSION, PAIR])?, chunk.len())?;
    let mut changes: Vec<u8> = (0..chunk.len()).map(chunk.codes(CHANGE)).collect();
    for alone in starts.windows(2).filter(|group| group[1] - group[0] == 1) {
        let change = &mut changes[alone[0] as usize];
        *change = if Change::of(*change).adds() { Change::Append } else { Change::Delete } as u8;
    }
    Ok(chunk.with(CHANGE, Arc::new(UInt8Array::from(changes))))
}
