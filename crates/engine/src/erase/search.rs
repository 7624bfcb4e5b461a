//! Finds the keys that an `ERASE` is about, in every record that is still stored.

use std::collections::{BTreeSet, HashSet};

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use evenkeel_formats::TextColumn;
use evenkeel_store::{Column, Frame, KeyDigest, Object, Table};

use super::earlier;
use crate::layout::{Layout, as_type};
use crate::query::{self, Provider, Resolver};
use crate::sql::quote_name;
use crate::work::Work;
use crate::{Error, Result};

/// Each is remembered in the table's definition.
const MOST_KEYS: usize = 10_000;
/// A shorter text would be met by chance.
pub(super) const SHORTEST_TELLING_TEXT: usize = 5;

#[derive(Default)]
pub(super) struct Found {
    pub keys: BTreeSet<KeyDigest>,
    /// How many of them did not meet the condition, but were the same rows' before a change of key.
    pub earlier_keys: usize,
    /// Each key's values, as text.
    spelled_keys: Vec<Vec<String>>,
    /// The texts that only these keys have ever had.
    telling_texts: HashSet<String>,
}

impl Found {
    /// A quarantined record is raw text with no key. It counts if it has all of a key's values, or one telling text.
    pub fn is_in(&self, record: &str) -> bool {
        let has_word = |word: &String| {
            record.match_indices(word.as_str()).any(|(at, _)| {
                !record[..at].ends_with(char::is_alphanumeric)
                    && !record[at + word.len()..].starts_with(char::is_alphanumeric)
            })
        };
        self.spelled_keys.iter().any(|key| key.iter().all(has_word))
            || self.telling_texts.iter().any(|it| record.contains(it))
    }

    pub fn is_telling(&self, text: &str) -> bool {
        self.telling_texts.contains(text)
    }

    fn add_keys(&mut self, table: &Table, key: &[Column], rows: &Frame) -> Result<()> {
        let values = key.iter().map(|column| rows.values(column)).collect::<Result<Vec<_>, _>>()?;
        for (row, digest) in table.def().key_digests(rows)?.into_iter().enumerate() {
            if self.keys.insert(digest) {
                let spelled = values.iter().map(|values| {
                    let mut text = String::new();
                    TextColumn::new(values).write(row, &mut text).map(|_| text)
                });
                self.spelled_keys.push(spelled.collect::<Result<_, _>>()?);
            }
            if self.keys.len() > MOST_KEYS {
                return Err(Error::limit(format!(
                    "ERASE takes up to {MOST_KEYS} keys at a time: narrow its condition"
                )));
            }
        }
        Ok(())
    }

    /// Also finds the texts that tell.
    fn add_earlier_keys(&mut self, table: &Table, key: &[Column]) -> Result<()> {
        let mut candidates = earlier::predecessors(table, &self.keys)?;
        loop {
            let keys = self.keys.iter().chain(candidates.keys()).copied().collect();
            self.find_telling_texts(table, &keys)?;
            let count = candidates.len();
            candidates.retain(|_, candidate| candidate.texts.iter().any(|text| self.is_telling(text)));
            if candidates.len() == count {
                break;
            }
        }
        self.earlier_keys = candidates.len();
        candidates.values().try_for_each(|candidate| self.add_keys(table, key, &candidate.key))
    }

    fn find_telling_texts(&mut self, table: &Table, keys: &BTreeSet<KeyDigest>) -> Result<()> {
        self.telling_texts.clear();
        let def = table.def();
        let all = def.columns.iter().chain(def.retired.iter().map(|(column, _)| column));
        let columns: Vec<Column> =
            all.filter(|it| it.data_type == DataType::Utf8 || def.key.contains(&it.id)).cloned().collect();
        for wants_erased in [true, false] {
            for records in table.stored_records(&columns, false) {
                let records = records?;
                let digests = def.key_digests(&records)?;
                let records = records.filter_by(|row| keys.contains(&digests[row]) == wants_erased)?;
                for column in columns.iter().filter(|column| column.data_type == DataType::Utf8) {
                    let values = records.values(column)?;
                    let texts =
                        values.as_string::<i32>().iter().flatten().filter(|it| it.len() >= SHORTEST_TELLING_TEXT);
                    match wants_erased {
                        true => self.telling_texts.extend(texts.map(str::to_owned)),
                        false => texts.for_each(|text| _ = self.telling_texts.remove(text)),
                    }
                }
            }
        }
        Ok(())
    }
}

pub(super) fn keys(work: &Work, object: &Object, condition: &str) -> Result<Found> {
    let table = work.txn.table(object.id)?;
    let def = table.def();
    let key = def.columns_of(&def.key)?;
    // A tombstone's other columns are NULL, which must not be taken for values.
    let is_mentioned = |column: &Column| condition.to_lowercase().contains(&column.name.to_lowercase());
    let with_tombstones = def.columns.iter().all(|column| def.key.contains(&column.id) || !is_mentioned(column));

    let list = key.iter().map(|column| quote_name(&column.name)).collect::<Vec<_>>().join(", ");
    let mut columns = def.columns.clone();
    columns.iter_mut().for_each(|column| column.not_null = false);
    let records = || {
        let stored = table.clone();
        let read = move |shown: &Layout| Ok(stored.stored_records(&shown.needed(), with_tombstones));
        Provider::ordered(table.clone(), Layout::new(&columns, work.zone()), read).into_relation()
    };
    let resolver = Resolver::new(work);
    let plan = query::select_where(&resolver, &object.name().name, &records, &list, condition, None)?;

    let mut found = Found::default();
    for batch in resolver.run(&plan)? {
        let batch = batch?;
        let mut rows = Frame::new(batch.num_rows());
        for (column, values) in key.iter().zip(batch.columns()) {
            rows.set(column.id, as_type(values, &column.data_type)?);
        }
        found.add_keys(&table, &key, &rows)?;
    }
    if !found.keys.is_empty() {
        found.add_earlier_keys(&table, &key)?;
    }
    Ok(found)
}
