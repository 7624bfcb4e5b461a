//! The changes in (a, b]: the rows added, and the rows ended, in those versions. No second copy is kept for this.

use std::sync::Arc;

use arrow::array::{AsArray, UInt8Array};
use arrow::datatypes::Int64Type;

use super::{Table, Task};
use crate::mask::End;
use crate::record::{Kind, Reason};
use crate::segment::Class;
use crate::system::{self, *};
use crate::{Column, ColumnId, Frame, Result, Version, ZoneStats};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Append,
    UpdateBefore,
    UpdateAfter,
    Delete,
}

impl Change {
    /// The change that a value of the `CHANGE` column stands for.
    pub fn of(code: u8) -> Self {
        [Self::Append, Self::UpdateBefore, Self::UpdateAfter, Self::Delete][usize::from(code & 3)]
    }

    pub fn adds(self) -> bool {
        matches!(self, Self::Append | Self::UpdateAfter)
    }
}

/// Why rows have left a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Endings {
    /// Some were updated or deleted.
    pub rewritten: bool,
    /// The latest version that stored a row which has expired.
    pub expired: Option<Version>,
}

impl Table {
    /// Of the versions after `from`, up to this one.
    pub fn endings(&self, from: Version) -> Result<Endings> {
        let mut found = Endings::default();
        for (index, part) in self.object.parts.changed_since(&self.context, from)? {
            let last = match part.segment.meta.class {
                Class::Rows => part.masks.last_version(),
                Class::History => part.segment.meta.ends.1,
                Class::Tombstones => continue,
            };
            let ends = if last > from { self.ends(index, from)? } else { Vec::new() };
            let (expired, others): (Vec<End>, Vec<End>) =
                ends.into_iter().partition(|end| end.reason == Reason::EXPIRED);
            found.rewritten |= others.iter().any(|end| end.reason == Reason::UPDATED || end.reason.is_delete());
            if !expired.is_empty() {
                let rows: Vec<u32> = expired.iter().map(|end| end.row).collect();
                let stored = self.take(index, &[system::column(VERSION)], &rows)?;
                found.expired = found.expired.max(stored.ints(VERSION)?.iter().copied().max());
            }
        }
        Ok(found)
    }

    /// The changes after `from`, up to this version, in no order.
    ///
    /// Frames have `columns` and `CHANGE`, and the change's `VERSION` and `ORDINAL`; also its `COMMITTED_AT` if that is
    /// asked for. Of the two halves of an update, the first has an even ordinal and the second the next one. A change
    /// that only raised a position counts as an update if `with_raises` is set.
    pub fn changes(&self, from: Version, columns: &[Column], with_raises: bool) -> Vec<Task> {
        self.find_changes(from, columns, with_raises).unwrap_or_else(|_| {
            // A manifest could not be read. The task tries again, and fails as any other read would.
            let (table, columns) = (self.clone(), columns.to_vec());
            let read = move || table.find_changes(from, &columns, with_raises).map(Task::run);
            vec![Task::new(self.object.row_count() as usize + 1, read)]
        })
    }

    fn find_changes(&self, from: Version, columns: &[Column], with_raises: bool) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        let overlaps = |(first, last): (Version, Version)| last > from && first <= self.version;
        for (index, part) in self.object.parts.changed_since(&self.context, from)? {
            let meta = &part.segment.meta;
            let ended: u32 = part.masks.list.iter().filter(|m| overlaps((m.first, m.last))).map(|m| m.count).sum();
            let ended = if meta.class == Class::History && overlaps(meta.ends) { meta.rows } else { ended };
            let reader = || (self.clone(), columns.to_vec());
            if meta.class != Class::Tombstones && overlaps(meta.versions) {
                let (table, columns) = reader();
                tasks.push(Task::once(meta.rows as usize, move || table.added(index, from, &columns, with_raises)));
            }
            if meta.class != Class::Tombstones && ended > 0 {
                let (table, columns) = reader();
                tasks.push(Task::once(ended as usize, move || table.ended(index, from, &columns, with_raises)));
            }
        }
        Ok(tasks)
    }

    /// The rows of this version, as `changes` would give them had they all been inserted.
    pub fn rows_as_changes(&self, columns: &[Column]) -> Result<Vec<Task>> {
        let tasks = self.scan(&with_identity(columns), None)?.into_iter();
        let as_changes = |frame: Result<Frame>| frame.and_then(|frame| label_added(frame, |_| Change::Append));
        Ok(tasks
            .map(|task| Task::new(task.rows, move || Ok(Box::new(Task::run(vec![task.clone()]).map(as_changes)))))
            .collect())
    }

    /// `columns` of the rows whose version `id` may lie in (`from`, this version], and the numbers of those rows.
    fn around(&self, index: usize, id: ColumnId, from: Version, columns: &[ColumnId]) -> Result<(Frame, Vec<u32>)> {
        let part = self.part(index)?;
        let column = system::column(id);
        let prune = |zones: &ZoneStats| {
            let (lows, highs) = (zones.min(&column)?, zones.max(&column)?);
            let bounds = lows.as_primitive::<Int64Type>().iter().zip(highs.as_primitive::<Int64Type>());
            Some(bounds.map(|(low, high)| low <= Some(self.version) && high.is_none_or(|high| high > from)).collect())
        };
        let ranges = self.pruned(&part, part.segment.meta.committed_at.is_none().then_some(&prune))?;
        let frame = part.segment.read(&self.context, &system::columns(columns), &ranges)?;
        Ok((frame, ranges.into_iter().flatten().collect()))
    }

    fn added(&self, index: usize, from: Version, columns: &[Column], with_raises: bool) -> Result<Frame> {
        let (frame, rows) = self.around(index, VERSION, from, &[VERSION, KIND])?;
        let (versions, kinds) = (frame.ints(VERSION)?, frame.codes(KIND));
        let foreign = self.foreign_rows(index)?;
        let change = |at: usize| match Kind(kinds(at)) {
            _ if versions[at] <= from || versions[at] > self.version || foreign.binary_search(&rows[at]).is_ok() => {
                None
            }
            kind if kind.has(Kind::LATE) || kind.is_tombstone() => None,
            kind if kind.base() == Kind::INSERT => Some(Change::Append),
            kind => (kind.base() == Kind::UPDATE || with_raises).then_some(Change::UpdateAfter),
        };
        let (rows, changes): (Vec<u32>, Vec<Change>) =
            (0..rows.len()).filter_map(|at| Some((rows[at], change(at)?))).unzip();
        self.count_read(rows.len());
        label_added(self.take(index, &with_identity(columns), &rows)?, |at| changes[at])
    }

    fn ended(&self, index: usize, from: Version, columns: &[Column], with_raises: bool) -> Result<Frame> {
        let mut ends = self.ends(index, from)?;
        ends.retain(|end| {
            end.reason.is_delete() || end.reason == Reason::UPDATED || (with_raises && end.reason == Reason::RAISED)
        });
        self.count_read(ends.len());
        let mut frame = self.take(index, columns, &ends.iter().map(|end| end.row).collect::<Vec<_>>())?;
        let versions: Vec<Version> = ends.iter().map(|end| end.version).collect();
        if frame.get(COMMITTED_AT).is_some() {
            frame.set_ints(COMMITTED_AT, self.commit_times(&versions)?);
        }
        frame.set_ints(VERSION, versions);
        frame.set_ints(ORDINAL, ends.iter().map(|end| end.ordinal * 2).collect::<Vec<_>>());
        let change = |end: &End| if end.reason.is_delete() { Change::Delete } else { Change::UpdateBefore } as u8;
        Ok(frame.with(CHANGE, Arc::new(UInt8Array::from_iter_values(ends.iter().map(change)))))
    }

    fn ends(&self, index: usize, from: Version) -> Result<Vec<End>> {
        let part = self.part(index)?;
        if part.segment.meta.class != Class::History {
            return part.masks.ends(&self.context, from, self.version);
        }
        let (frame, rows) = self.around(index, END_VERSION, from, &END)?;
        let (versions, ordinals, reasons) =
            (frame.ints(END_VERSION)?, frame.optional_ints(END_ORDINAL), frame.codes(END_REASON));
        let end = |at: usize| End {
            row: rows[at],
            version: versions[at],
            ordinal: ordinals(at).unwrap_or(0),
            reason: Reason(reasons(at)),
        };
        Ok((0..rows.len()).map(end).filter(|end| end.version > from && end.version <= self.version).collect())
    }
}

fn with_identity(columns: &[Column]) -> Vec<Column> {
    let others = columns.iter().filter(|column| ![VERSION, ORDINAL].contains(&column.id)).cloned();
    others.chain(system::columns(&[VERSION, ORDINAL])).collect()
}

fn label_added(mut frame: Frame, change: impl Fn(usize) -> Change) -> Result<Frame> {
    frame.set_ints(ORDINAL, frame.ints(ORDINAL)?.iter().map(|ordinal| ordinal * 2 + 1).collect::<Vec<_>>());
    let changes = UInt8Array::from_iter_values((0..frame.len()).map(|at| change(at) as u8));
    Ok(frame.with(CHANGE, Arc::new(changes)))
}
