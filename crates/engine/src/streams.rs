//! Moves the offsets of streams.

use evenkeel_store::{Hold, ObjectId, Progress};

use crate::Result;
use crate::catalog::{self, Details, Offset, StreamDetails};
use crate::query::stream::tidied_offset;
use crate::work::{Consumption, Work};

pub(crate) fn save(work: &mut Work, id: ObjectId, stream: &StreamDetails, offset: &Offset) -> Result<()> {
    let holds = vec![Hold::new(stream.table, offset.version, stream.max_lag)];
    Ok(work.txn.set_progress(id, Progress { holds, details: serde_json::to_value(offset)? })?)
}

/// Moves the offsets of what the transaction consumed to the version that it read.
pub(crate) fn advance(work: &mut Work) -> Result<()> {
    let now = work.txn.base().version;
    for Consumption { stream: id, partitions } in std::mem::take(&mut work.consumed) {
        let Some(object) = work.txn.state().get(id).cloned() else { continue };
        let Details::Stream(stream) = Details::of(&object)? else { continue };
        let mut offset = catalog::progress::<Offset>(&object)?;
        let written = work.txn.base().get(stream.table).map_or(0, |table| table.written);
        if written <= offset.version && !offset.initial_rows {
            continue;
        }
        match partitions {
            None => offset = Offset { version: now, ..Offset::default() },
            Some(partitions) => {
                offset.partitions.retain(|(known, _)| !partitions.contains(known));
                offset.partitions.extend(partitions.into_iter().map(|partition| (partition, now)));
                save(work, id, stream, &offset)?;
                offset = tidied_offset(work, work.txn.read(id)?, stream)?;
            }
        }
        save(work, id, stream, &offset)?;
    }
    Ok(())
}
