//! Parts of a plain scan as messages, for a process that reaches the storage but not the catalog.

use std::ops::Range;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::scan::Piece;
use super::{FrameIter, Task};
use crate::mask::{Mask, Masks};
use crate::parcel::{PackedTable, Parcel};
use crate::parts::{Part, Parts};
use crate::{Column, Error, Result, Store};

#[derive(Serialize, Deserialize)]
struct PackedScan {
    /// It has one segment for each of `pieces`.
    table: PackedTable,
    /// The segment's index in the whole table, and the rows to read.
    pieces: Vec<(usize, Vec<Range<u32>>)>,
}

impl Task {
    /// One message for each of `groups`, for `Store::scan_packed`. All their tasks must be of one scan.
    pub fn pack(groups: &[Vec<Self>]) -> Result<Vec<Vec<u8>>> {
        let mut table = None;
        let mut messages = Vec::new();
        for tasks in groups {
            let pieces = tasks.iter().map(Self::piece).collect::<Option<Vec<_>>>();
            let pieces = pieces.ok_or_else(|| Error::Internal("only a scan can be sent".into()))?;
            table = table.or(pieces.first().map(|piece| &piece.table));
            messages.push(pack(&pieces)?);
        }
        table.map_or(Ok(vec![Vec::new(); groups.len()]), |table| table.post(messages))
    }
}

fn pack(pieces: &[&Piece]) -> Result<Vec<u8>> {
    let Some(Piece { table, .. }) = pieces.first() else { return Ok(Vec::new()) };
    let mut parts = Parts::default();
    for Piece { part, ranges, .. } in pieces {
        let mut wanted = RoaringBitmap::new();
        for range in ranges {
            wanted.insert_range(range.clone());
        }
        let masked = &wanted & &*part.masks.at(&table.context, table.version)?;
        table.count_read((wanted.len() - masked.len()) as usize);
        let mask = (!masked.is_empty()).then(|| Mask::timeless(masked).into());
        let segment = part.segment.without_summary().map_or_else(|| part.segment.clone(), Into::into);
        parts.loose.push(Part { segment, masks: Masks::default().adding(mask) });
    }
    let mut parcel = Parcel::default();
    let table = parcel.pack_table(table, &parts)?;
    parcel.seal(&PackedScan { table, pieces: pieces.iter().map(|it| (it.index, it.ranges.clone())).collect() })
}

impl Store {
    pub fn scan_packed(&self, sent: &[u8], columns: &[Column]) -> Result<FrameIter> {
        let message = if sent.is_empty() { Default::default() } else { self.receive(sent)? };
        if message.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let (parcel, PackedScan { table, pieces }) = Parcel::open(&message)?;
        let table = parcel.table(self, table)?;
        let task = |(part, (index, ranges)): (&Part, _)| {
            Task::of_piece(Piece { table: table.clone(), index, part: part.clone(), ranges }, columns.into())
        };
        Ok(Task::run(table.object.parts.loose.iter().zip(pieces).map(task).collect()))
    }
}
