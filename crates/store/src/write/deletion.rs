//! Has workers delete the rows that a replacement did not name.
//!
//! A key has one current record, so a worker needs only the segments that it deletes from, and the rows named in those.

use serde::{Deserialize, Serialize};

use super::apply::Writing;
use super::output::Produced;
use super::replace::{Seen, with_op};
use super::shares::{MOST_SHARES, ORDINALS_PER_SHARE, attach_rows, attached_rows};
use super::{Applied, Counts, Missing, Op, Output};
use crate::errand::{Errand, only, run_all};
use crate::parcel::{PackedTable, Parcel};
use crate::parts::{Part, Placed};
use crate::read::Address;
use crate::segment::Class;
use crate::{Frame, KeySet, Result, Store, Table, Transaction, Workers};

/// A lost errand has not done much more than this.
const SEGMENTS_PER_ERRAND: usize = 16;

#[derive(Serialize, Deserialize)]
pub(crate) struct Deletion {
    table: PackedTable,
    first_ordinal: i64,
    missing: Missing,
    /// Attachments: for each segment, the rows that were named; and the partitions that new rows lie in.
    seen: Vec<usize>,
    partitions: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Report {
    counts: Counts,
    covered: u64,
    produced: Produced,
}

impl Transaction {
    /// As `delete_missing`. `table` is as it was before the new rows came.
    pub(super) fn delete_missing_by(
        &mut self,
        workers: &dyn Workers,
        table: &Table,
        seen: &Seen,
        missing: &Missing,
        mut applied: Applied,
    ) -> Result<Applied> {
        let named = Frame::concat(&seen.partitions.lock())?;
        let named = if named.is_empty() { None } else { Some(KeySet::new(&table.def, &named)?) };
        let (doubtful, covered) = in_doubt(table, seen, missing, named.as_ref())?;
        applied.covered = covered;
        let size = doubtful.len().div_ceil(workers.count()).clamp(1, SEGMENTS_PER_ERRAND);
        let groups: Vec<&[Placed]> = doubtful.chunks(size.max(doubtful.len().div_ceil(MOST_SHARES as usize))).collect();
        let first_ordinal = |number: i64| self.next_ordinal(table.object.id) + number * ORDINALS_PER_SHARE;
        let errand = |(group, number): (&&[Placed], i64)| {
            let mut parcel = Parcel::default();
            let deletion = Deletion {
                table: parcel.pack_table(table, &only(group.iter().map(|(_, part)| &**part)))?,
                first_ordinal: first_ordinal(number),
                missing: missing.clone(),
                seen: group
                    .iter()
                    .map(|(index, _)| attach_rows(&mut parcel, &seen.rows[*index].lock()))
                    .collect::<Result<_>>()?,
                partitions: named
                    .as_ref()
                    .map(|keys| keys.frame().encode())
                    .transpose()?
                    .map(|bytes| parcel.attach(bytes)),
            };
            parcel.seal(&Errand::Delete(deletion))
        };
        let output = Output::new(table);
        for (group, report) in groups.iter().zip(run_all(workers, groups.iter().zip(0..).map(errand))?) {
            let (parcel, report): (_, Report) = Parcel::open(&report)?;
            applied.counts += report.counts;
            applied.covered += report.covered;
            let indexes: Vec<usize> = group.iter().map(|(index, _)| *index).collect();
            output.adopt(&parcel, report.produced.of_parts(&indexes))?;
        }
        let next_ordinal = first_ordinal(groups.len() as i64);
        output.install(self, next_ordinal)?;
        Ok(applied)
    }
}

/// The segments that may have missing rows, as far as their summaries tell; and how many rows the others have in question.
/// `named` are the partitions that the new rows lie in.
fn in_doubt<'a>(
    table: &'a Table,
    seen: &Seen,
    missing: &Missing,
    named: Option<&KeySet>,
) -> Result<(Vec<Placed<'a>>, u64)> {
    let parts = match (missing, named) {
        (Missing::Keep, _) | (Missing::DeleteWithin(_), None) => return Ok(Default::default()),
        (_, Some(named)) => table.parts_with(named, |outline| outline.class == Class::Rows)?,
        (_, None) => table.parts_of(Class::Rows)?,
    };
    let is_spared = |part: &Part| -> Result<bool> {
        Ok(match (missing, named.zip(part.segment.summary(&table.context)?)) {
            (Missing::DeleteOutside(spared), _) => {
                table.sole_partition(part, &spared.columns)?.is_some_and(|only| spared.digests.contains(&only))
            }
            (_, Some((named, summary))) => !named.may_lie_in(summary)?.contains(&true),
            (_, None) => false,
        })
    };
    // A row that moves to another partition is named, and the one that it leaves need not be in question.
    let may_move = matches!(missing, Missing::DeleteWithin(by) if by.iter().any(|id| !table.def.key.contains(id)));
    let mut doubtful = Vec::new();
    let mut covered = 0;
    for (index, part) in parts {
        if !may_move && seen.rows[index].lock().len() == part.unmasked() {
            covered += part.unmasked();
        } else if !is_spared(&part)? {
            doubtful.push((index, part));
        }
    }
    Ok((doubtful, covered))
}

impl Deletion {
    pub(crate) fn run(self, worker: &Store, parcel: &Parcel) -> Result<Vec<u8>> {
        let table = &parcel.table(worker, self.table)?;
        let seen = Seen::new(table, &self.missing);
        for (rows, &attachment) in seen.rows.iter().zip(&self.seen) {
            *rows.lock() = attached_rows(parcel, attachment)?;
        }
        let partitions = self.partitions.map(|frame| Frame::decode(parcel.attachment(frame)?)).transpose()?;
        seen.partitions.lock().extend(partitions);
        let (missing, covered) = seen.missing(table, Class::Rows)?;

        let key = table.def.columns_of(&table.def.key)?;
        let mut deletes = worker.staging();
        for (part, rows) in missing.iter().filter(|(_, rows)| !rows.is_empty()) {
            let addresses: Vec<Address> = rows.iter().map(|row| Address::new(*part, row)).collect();
            deletes.push(&table.def, with_op(table.gather(&addresses, &key)?, Op::DELETE.as_edit()))?;
        }
        let deletes = deletes.finish()?;
        let writing = Writing::starting_at(table, self.first_ordinal, deletes.notes.rows);
        let mut counts = Counts::default();
        for applied in deletes.sorted.map(|index, chunk| writing.apply_chunk(index, writing.prepare(chunk)?))? {
            counts += applied.counts;
        }
        let mut answer = Parcel::default();
        let produced = writing.output.hand_over(&mut answer)?;
        answer.seal(&Report { counts, covered, produced })
    }
}
