//! A Bloom filter over a file's text keys. Random keys fall inside every page's range, so only this spares the pages.
//!
//! A key's XXH3 hash picks one 64-byte block, and one bit in each of the block's eight words.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use xxhash_rust::xxh3::xxh3_64;

const BLOCK_BYTES: usize = 64;
/// Sixteen bits a key, for about one false match in a thousand.
const KEYS_PER_BLOCK: usize = 32;

/// The hash of each value, for a column that a filter can be built on.
pub(super) fn hashes(column: &ArrayRef) -> Option<Box<dyn Fn(usize) -> u64 + '_>> {
    match column.data_type() {
        DataType::Utf8 => {
            let values = column.as_string::<i32>();
            Some(Box::new(move |row| if column.is_valid(row) { xxh3_64(values.value(row).as_bytes()) } else { 0 }))
        }
        DataType::Binary => {
            let values = column.as_binary::<i32>();
            Some(Box::new(move |row| if column.is_valid(row) { xxh3_64(values.value(row)) } else { 0 }))
        }
        _ => None,
    }
}

/// The bytes, and the bit in each, that stand for `hash`.
fn bits(hash: u64, filter_bytes: usize) -> impl Iterator<Item = (usize, u8)> {
    let block = (((hash >> 32) * (filter_bytes / BLOCK_BYTES) as u64) >> 32) as usize;
    let mixed = hash.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 16;
    (0..8).map(move |word| {
        let bit = (mixed >> (6 * word)) as usize & 63;
        (block * BLOCK_BYTES + word * 8 + bit / 8, 1 << (bit % 8))
    })
}

/// `distinct` lists one row for each distinct value.
pub(super) fn build(column: &ArrayRef, distinct: &[u32]) -> Option<Vec<u8>> {
    let hash = hashes(column)?;
    let length = distinct.len().div_ceil(KEYS_PER_BLOCK).max(1) * BLOCK_BYTES;
    let mut filter = vec![0; length];
    distinct.iter().flat_map(|&row| bits(hash(row as usize), length)).for_each(|(byte, bit)| filter[byte] |= bit);
    Some(filter)
}

pub(super) fn may_contain(filter: &[u8], hash: u64) -> bool {
    bits(hash, filter.len()).all(|(byte, bit)| filter[byte] & bit != 0)
}
