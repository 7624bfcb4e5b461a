//! Erased keys. A table remembers only a digest of each, with the position up to which its changes stay out.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::record::Kind;
use crate::system::{OP, POSITION};
use crate::{Column, Frame, Op, Result, TableDef, position};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyDigest(u64, u64);

impl KeyDigest {
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.0) << 64 | u128::from(self.1)).to_be_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let digest = u128::from_be_bytes(bytes);
        Self((digest >> 64) as u64, digest as u64)
    }
}

/// In the order of their digests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ErasedKeys(Arc<Vec<(KeyDigest, Vec<u8>)>>);

impl ErasedKeys {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn position_of(&self, key: KeyDigest) -> Option<&[u8]> {
        self.0.binary_search_by_key(&key, |(digest, _)| *digest).ok().map(|at| self.0[at].1.as_slice())
    }

    /// Of two positions for one key, the higher stays.
    pub(crate) fn add(&mut self, more: impl IntoIterator<Item = (KeyDigest, Vec<u8>)>) {
        let all = Arc::make_mut(&mut self.0);
        all.extend(more);
        all.sort_by_key(|(digest, _)| *digest);
        all.dedup_by(|next, kept| {
            let is_same_key = next.0 == kept.0;
            if is_same_key && position::compare(&next.1, &kept.1).is_gt() {
                std::mem::swap(next, kept);
            }
            is_same_key
        });
    }
}

impl TableDef {
    /// Of the key of each of `frame`'s rows. It stays the same when a column is widened.
    pub fn key_digests(&self, frame: &Frame) -> Result<Vec<KeyDigest>> {
        digests(&self.columns_of(&self.key)?, frame)
    }

    /// For each of `frame`'s rows, whether it has one of these keys.
    pub(crate) fn has_keys(&self, frame: &Frame, keys: &BTreeSet<KeyDigest>) -> Result<Vec<bool>> {
        Ok(self.key_digests(frame)?.iter().map(|digest| keys.contains(digest)).collect())
    }

    /// Leaves out the changes that are no newer than their key's erasure. An edit, or a row without a position, is new.
    pub(crate) fn without_erased(&self, changes: Frame) -> Result<Frame> {
        if self.erased.is_empty() || !self.keyed {
            return Ok(changes);
        }
        let digests = self.key_digests(&changes)?;
        let (ops, positions) = (changes.codes(OP), changes.bytes(POSITION));
        changes.filter_by(|row| {
            let is_old = |erased: &[u8]| position::compare(positions(row), erased).is_le();
            Op(ops(row)).has(Kind::EDIT)
                || position::is_blank(positions(row))
                || !self.erased.position_of(digests[row]).is_some_and(is_old)
        })
    }
}

/// Of the values that each of `frame`'s rows has in `columns`.
pub(crate) fn digests(columns: &[Column], frame: &Frame) -> Result<Vec<KeyDigest>> {
    let parts = columns.iter().map(|column| spelled(&frame.values(column)?)).collect::<Result<Vec<_>>>()?;
    let digest = |row: usize| {
        let mut hasher = Xxh3::new();
        for (part, column) in parts.iter().zip(columns) {
            let bytes = part.as_binary::<i32>().value(row);
            let bytes = if column.data_type.is_numeric() { without_trailing_zeros(bytes) } else { bytes };
            hasher.update(&(bytes.len() as u64).to_le_bytes());
            hasher.update(bytes);
        }
        KeyDigest::from_bytes(hasher.digest128().to_be_bytes())
    };
    Ok((0..frame.len()).map(digest).collect())
}

/// Numbers in decimal, dates and times as the integers that hold them, and anything else as its text or bytes.
fn spelled(values: &ArrayRef) -> Result<ArrayRef> {
    let text: ArrayRef = match values.data_type() {
        DataType::Binary => return Ok(values.clone()),
        other if other.is_floating() => {
            let floats = cast(values, &DataType::Float64)?;
            let spelled = floats.as_primitive::<Float64Type>().iter().map(|value| value.map(|it| it.to_string()));
            Arc::new(spelled.collect::<arrow::array::StringArray>())
        }
        DataType::Date32 | DataType::Time64(_) | DataType::Timestamp(..) => {
            cast(&cast(values, &DataType::Int64)?, &DataType::Utf8)?
        }
        _ => cast(values, &DataType::Utf8)?,
    };
    Ok(cast(&text, &DataType::Binary)?)
}

fn without_trailing_zeros(number: &[u8]) -> &[u8] {
    let Some(point) = number.iter().position(|&byte| byte == b'.') else { return number };
    let last = number.iter().rposition(|&byte| byte != b'0').unwrap_or(point);
    &number[..if last == point { point } else { last + 1 }]
}
