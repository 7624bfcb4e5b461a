//! The record of each `ERASE`. It has no value of any row.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_store::{KeyDigest, Name, Object, ObjectId, Snapshot, Transaction, Version};
use serde::{Deserialize, Serialize};

use super::Details;
use crate::{Error, Result};

/// One moves from the first to the second when it is finished.
const UNFINISHED: &str = "$erasing";
const FINISHED: &str = "$erasures";

/// Stands for a text that may have quoted a value.
pub const ERASED_TEXT: &str = "(erased)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Erasure {
    pub table: ObjectId,
    pub table_name: Name,
    pub by: Option<String>,
    pub started_at: i64,
    pub finished_at: Option<i64>,
    pub key_count: u64,
    /// Until it is finished: the keys, and the last version that can have their records.
    pub keys: BTreeSet<KeyDigest>,
    pub up_to: Version,
}

fn in_schema<'a>(snapshot: &'a Snapshot, schema: &'a str) -> impl Iterator<Item = (&'a Arc<Object>, &'a Erasure)> {
    snapshot.in_schema(schema).filter_map(|object| {
        if let Ok(Details::Erasure(erasure)) = Details::of(object) { Some((object, erasure)) } else { None }
    })
}

pub fn unfinished(snapshot: &Snapshot) -> impl Iterator<Item = (&Arc<Object>, &Erasure)> {
    in_schema(snapshot, UNFINISHED)
}

/// Oldest first.
pub fn all(snapshot: &Snapshot) -> Vec<(&Arc<Object>, &Erasure)> {
    let mut all: Vec<_> = in_schema(snapshot, FINISHED).chain(unfinished(snapshot)).collect();
    all.sort_by_key(|(object, _)| object.created);
    all
}

pub fn begin(txn: &mut Transaction, erasure: Erasure) -> Result<()> {
    let id = Transaction::new_id();
    Ok(txn.create(id, Details::Erasure(erasure).definition(Name::new(UNFINISHED, id.to_string()), None)?)?)
}

pub fn finish(txn: &mut Transaction, id: ObjectId) -> Result<()> {
    let Details::Erasure(erasure) = Details::of(txn.read(id)?)? else { return Ok(()) };
    let finished_at = erasure.finished_at.or(Some(txn.state().committed_at));
    let finished = Erasure { finished_at, keys: BTreeSet::new(), ..erasure.clone() };
    Details::Erasure(finished).save(txn, id)?;
    Ok(txn.define(id, |definition| definition.name.schema = FINISHED.into())?)
}

/// A clone or a restore would carry records that are still to be purged into a later version.
pub fn refuse_while_unfinished(snapshot: &Snapshot) -> Result<()> {
    match unfinished(snapshot).next() {
        Some(_) => Err(Error::conflict("an ERASE is not finished: wait for it, or have VACUUM finish it")),
        None => Ok(()),
    }
}
