//! A replacement that many processes work on. Each takes a *share* of the new rows, and no key is in two shares.
//!
//! A worker compares its share with the table and writes the files, but changes nothing: it only reports them. The
//! transaction takes one report for each share, so a share that was worked on twice still counts once.

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::apply::Writing;
use super::output::Produced;
use super::replace::Seen;
use super::{Applied, Counts, Duplicates, Missing, Output, Replacement, Staged};
use crate::parcel::{PackedTable, Parcel};
use crate::{ColumnId, Error, Frame, ObjectId, Result, Store, Table, Transaction, Workers};

/// Shares are numbered below this, and each number has its own range of ordinals.
pub const MOST_SHARES: u32 = 1 << 12;
pub(super) const ORDINALS_PER_SHARE: i64 = 1 << 33;

#[derive(Serialize, Deserialize)]
struct Assignment {
    table: PackedTable,
    first_ordinal: i64,
    missing: Missing,
    duplicates: Duplicates,
    ignore: Vec<ColumnId>,
}

#[derive(Serialize, Deserialize)]
struct Report {
    counts: Counts,
    produced: Produced,
    /// Attachments: for a segment, the rows that the share names; and the partitions that it lies in.
    seen: Vec<(usize, usize)>,
    partitions: Option<usize>,
}

/// The worker's side.
pub struct Share {
    table: Table,
    first_ordinal: i64,
    how: Replacement,
}

impl Transaction {
    /// Equal rows of a bag would be paired off against the whole table in every share. And ordinals have 48 bits.
    pub fn can_share_out(&self, id: ObjectId) -> Result<bool> {
        let table = self.read(id)?;
        Ok((table.table()?.keyed || table.row_count() == 0) && self.next_ordinal(id) < ORDINALS_PER_SHARE)
    }

    /// What a worker needs besides its rows. The table must stay as it is until `replace_from_shares`.
    pub fn share_out(&self, id: ObjectId, how: &Replacement) -> Result<Vec<u8>> {
        let (table, mut parcel) = (self.table(id)?, Parcel::default());
        let Replacement { missing, duplicates, ignore, .. } = how.clone();
        let packed = parcel.pack_table(&table, &table.object.parts)?;
        let assignment =
            Assignment { table: packed, first_ordinal: self.next_ordinal(id), missing, duplicates, ignore };
        Ok(table.post(vec![parcel.seal(&assignment)?])?.concat())
    }

    /// Like `replace`, from the reports of all shares. The `workers` delete what is missing.
    pub fn replace_from_shares(
        &mut self,
        id: ObjectId,
        reports: &[Vec<u8>],
        how: &Replacement,
        workers: &dyn Workers,
    ) -> Result<Applied> {
        let table = self.table(id)?;
        let (output, seen, mut applied) = (Output::new(&table), Seen::new(&table, &how.missing), Applied::default());
        for report in reports {
            let (parcel, report): (_, Report) = Parcel::open(report)?;
            applied.counts += report.counts;
            output.adopt(&parcel, report.produced)?;
            for (part, rows) in report.seen {
                *seen.rows[part].lock() |= attached_rows(&parcel, rows)?;
            }
            let partitions = report.partitions.map(|frame| Frame::decode(parcel.attachment(frame)?)).transpose()?;
            seen.partitions.lock().extend(partitions);
        }
        output.install(self, self.next_ordinal(id) + i64::from(MOST_SHARES) * ORDINALS_PER_SHARE)?;
        match table.def.keyed {
            // A delete may change what other keys have inherited, and that takes the whole table to find.
            true if table.def.inherits || !how.spared.is_empty() => self.delete_missing(&table, &seen, how, applied),
            true => self.delete_missing_by(workers, &table, &seen, &how.missing, applied),
            false => Ok(applied),
        }
    }
}

/// Returns the attachment's number.
pub(super) fn attach_rows(parcel: &mut Parcel, rows: &RoaringBitmap) -> Result<usize> {
    let mut runs = rows.clone();
    runs.optimize();
    let mut bytes = Vec::new();
    runs.serialize_into(&mut bytes).map_err(internal)?;
    Ok(parcel.attach(bytes))
}

pub(super) fn attached_rows(parcel: &Parcel, number: usize) -> Result<RoaringBitmap> {
    RoaringBitmap::deserialize_from(&parcel.attachment(number)?[..]).map_err(internal)
}

fn internal(cause: std::io::Error) -> Error {
    Error::Internal(cause.to_string())
}

impl Share {
    pub fn open(worker: &Store, assignment: &[u8]) -> Result<Self> {
        let (parcel, Assignment { table, first_ordinal, missing, duplicates, ignore }) =
            Parcel::open(&worker.receive(assignment)?)?;
        let how = Replacement { missing, duplicates, ignore, spared: Vec::new() };
        Ok(Self { table: parcel.table(worker, table)?, first_ordinal, how })
    }

    /// Returns the report. No other share may have this `number`.
    pub fn write(&self, number: u32, staged: &Staged) -> Result<Vec<u8>> {
        let (table, mut parcel) = (&self.table, Parcel::default());
        let first_ordinal = self.first_ordinal + i64::from(number) * ORDINALS_PER_SHARE;
        let (writing, seen) =
            (Writing::starting_at(table, first_ordinal, staged.notes.rows), Seen::new(table, &self.how.missing));
        let mut counts = Counts::default();
        match table.def.keyed {
            true => counts = writing.compare(staged, &self.how, &seen)?.counts,
            false => {
                let appended = staged.sorted.map(|index, chunk| writing.append(index, writing.prepare(chunk)?))?;
                appended.into_iter().for_each(|applied| counts += applied.counts);
            }
        }
        let mut named = Vec::new();
        for (part, rows) in seen.rows.iter().map(|rows| rows.lock()).enumerate().filter(|(_, rows)| !rows.is_empty()) {
            named.push((part, attach_rows(&mut parcel, &rows)?));
        }
        let partitions = Some(Frame::concat(&seen.partitions.lock())?).filter(|frame| !frame.is_empty());
        let partitions = partitions.map(|frame| frame.encode()).transpose()?.map(|bytes| parcel.attach(bytes));
        let produced = writing.output.hand_over(&mut parcel)?;
        parcel.seal(&Report { counts, produced, seen: named, partitions })
    }
}
