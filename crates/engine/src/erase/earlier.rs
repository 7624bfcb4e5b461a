//! The keys that a row had before its key was changed.
//!
//! The store has a change of key as a delete and an insert in one commit. So a key is taken for an earlier one if it was
//! deleted in the commit that inserted an erased key, has no row now, and shares a text with it that no other key has had.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use evenkeel_store::{Change, Column, ColumnId, Frame, KeyDigest, KeySet, Table, Task, Version, system};

use super::search::SHORTEST_TELLING_TEXT;
use crate::Result;

/// A key that may be an earlier one.
pub(super) struct Predecessor {
    /// One row, with the key's columns.
    pub key: Frame,
    /// What it shares with its successor.
    pub texts: Vec<String>,
}

/// A text that a commit wrote to a column, or took from it.
type Trace = (Version, ColumnId, String);

/// The predecessors of `keys`, theirs, and so on. Whether others have had the texts is left to the caller.
pub(super) fn predecessors(table: &Table, keys: &BTreeSet<KeyDigest>) -> Result<BTreeMap<KeyDigest, Predecessor>> {
    let mut found = BTreeMap::new();
    let mut successors = keys.clone();
    while !successors.is_empty() && table.endings(0)?.rewritten {
        let mut inserted = HashSet::new();
        for_each_text(table, Change::Append, |digest, trace, _| {
            if successors.contains(&digest) {
                inserted.insert(trace);
            }
            Ok(())
        })?;
        let mut round: BTreeMap<KeyDigest, Predecessor> = BTreeMap::new();
        for_each_text(table, Change::Delete, |digest, trace, row| {
            if inserted.contains(&trace) && !keys.contains(&digest) && !found.contains_key(&digest) {
                let key = row()?.retain(|id, _| table.def().key.contains(&id));
                if table.lookup(&KeySet::new(table.def(), &key)?, &[])?.is_empty() {
                    round.entry(digest).or_insert(Predecessor { key, texts: Vec::new() }).texts.push(trace.2);
                }
            }
            Ok(())
        })?;
        successors = round.keys().copied().collect();
        found.append(&mut round);
    }
    Ok(found)
}

/// Visits the long texts in the stored changes of one kind, each with its key and a way to get its row.
fn for_each_text(
    table: &Table,
    kind: Change,
    mut visit: impl FnMut(KeyDigest, Trace, &dyn Fn() -> evenkeel_store::Result<Frame>) -> Result<()>,
) -> Result<()> {
    let def = table.def();
    let is_text = |column: &&Column| column.data_type == DataType::Utf8 && !def.key.contains(&column.id);
    let texts: Vec<Column> = def.columns.iter().filter(is_text).cloned().collect();
    if texts.is_empty() {
        return Ok(());
    }
    for changes in Task::run(table.changes(0, &[def.columns_of(&def.key)?, texts.clone()].concat(), false)) {
        evenkeel_error::interrupt::check()?;
        let changes = changes?;
        let codes = changes.codes(system::CHANGE);
        let changes = changes.filter_by(|row| Change::of(codes(row)) == kind)?;
        let digests = def.key_digests(&changes)?;
        let versions = changes.ints(system::VERSION)?;
        for column in &texts {
            let values = changes.values(column)?;
            for (row, text) in values.as_string::<i32>().iter().enumerate() {
                let Some(text) = text.filter(|text| text.len() >= SHORTEST_TELLING_TEXT) else { continue };
                visit(digests[row], (versions[row], column.id, text.to_owned()), &|| changes.take(vec![row as u32]))?;
            }
        }
    }
    Ok(())
}
