//! Parquet's two encodings of integers: packed differences, and runs mixed with packed values.
//!
//! Each function gives `None` for bytes that end too early.

use std::ops::Range;

/// Values are unpacked this many at a time, so that a group takes whole bytes at any width.
const GROUP: usize = 32;
/// An unpacker loads whole words, and so reads this far past its group.
const SLACK: usize = 16;

pub(super) use crate::varint::{signed_varint, varint};

/// With the width a constant, every shift is one too.
fn unpack_at<const WIDTH: usize>(bytes: &[u8], out: &mut [u64; GROUP]) {
    let bytes = &bytes[..WIDTH * GROUP / 8 + SLACK];
    for (eight, values) in out.chunks_exact_mut(8).enumerate() {
        for (at, value) in values.iter_mut().enumerate() {
            let (from, shift) = (&bytes[eight * WIDTH + at * WIDTH / 8..], at * WIDTH % 8);
            let word = match WIDTH {
                ..=56 => from.first_chunk().map_or(0, |word| u64::from_le_bytes(*word) >> shift),
                _ => from.first_chunk().map_or(0, |word| (u128::from_le_bytes(*word) >> shift) as u64),
            };
            *value = word & ((1_u128 << WIDTH) - 1) as u64;
        }
    }
}

/// Unpacks the group that `bytes` start with. What they lack of it reads as zero.
fn unpack(bytes: &[u8], width: usize, out: &mut [u64; GROUP]) -> Option<()> {
    macro_rules! unpackers {
        ($($width:literal)*) => { [$(unpack_at::<$width>),*] };
    }
    type Unpacker = fn(&[u8], &mut [u64; GROUP]);
    static UNPACKERS: [Unpacker; 65] = unpackers!(
        0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
        33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64
    );
    let unpacker = UNPACKERS.get(width)?;
    if bytes.len() >= width * GROUP / 8 + SLACK {
        unpacker(bytes, out);
    } else {
        let mut padded = [0; 64 * GROUP / 8 + SLACK];
        padded[..bytes.len()].copy_from_slice(bytes);
        unpacker(&padded, out);
    }
    Some(())
}

/// Appends the `wanted` values of a `DELTA_BINARY_PACKED` page. A group that holds none of them is only summed.
pub(super) fn deltas(mut bytes: &[u8], mut wanted: &[Range<usize>], out: &mut Vec<i64>) -> Option<()> {
    let [block_values, miniblocks, count] = [varint(&mut bytes)?, varint(&mut bytes)?, varint(&mut bytes)?];
    let groups_per_miniblock = block_values.checked_div(miniblocks)? as usize / GROUP;
    if groups_per_miniblock == 0 || wanted.last().is_some_and(|last| last.end as u64 > count) {
        return None;
    }
    let (mut value, mut at, mut group) = (signed_varint(&mut bytes)?, 1, [0; GROUP]);
    if let Some(first) = wanted.first().filter(|first| first.start == 0) {
        out.push(value);
        wanted = &wanted[usize::from(first.end == 1)..];
    }
    while !wanted.is_empty() {
        let (least, widths) = (signed_varint(&mut bytes)?, bytes.split_off(..miniblocks as usize)?);
        for width in widths.iter().flat_map(|&width| std::iter::repeat_n(usize::from(width), groups_per_miniblock)) {
            let Some(next) = wanted.first() else { break };
            unpack(bytes, width, &mut group)?;
            bytes.split_off(..width * GROUP / 8)?;
            let end = at + GROUP;
            if next.start >= end {
                let sum = group.iter().fold(0_u64, |sum, delta| sum.wrapping_add(*delta));
                value = value.wrapping_add(sum as i64).wrapping_add(least.wrapping_mul(GROUP as i64));
            } else {
                let mut values = [0; GROUP];
                for (slot, delta) in values.iter_mut().zip(group) {
                    value = value.wrapping_add(least.wrapping_add(delta as i64));
                    *slot = value;
                }
                if next.start <= at && next.end > end {
                    out.extend_from_slice(&values);
                } else {
                    pick(&mut wanted, at..end, |within| out.extend_from_slice(&values[within]));
                }
            }
            at = end;
        }
    }
    Some(())
}

/// Appends the `wanted` values of a stream of runs and packed groups, each value `width` bits wide.
pub(super) fn runs(mut bytes: &[u8], width: usize, mut wanted: &[Range<usize>], out: &mut Vec<u32>) -> Option<()> {
    let (mut at, mut group) = (0, [0; GROUP]);
    while !wanted.is_empty() {
        let header = u32::try_from(varint(&mut bytes)?).ok()? as usize;
        if header.is_multiple_of(2) {
            let value = bytes.split_off(..width.div_ceil(8))?.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte));
            pick(&mut wanted, at..at + header / 2, |within| out.resize(out.len() + within.len(), value));
            at += header / 2;
            continue;
        }
        let end = at + header / 2 * 8;
        for start in (at..end).step_by(GROUP) {
            if wanted.first().is_some_and(|next| next.start < start + GROUP) {
                unpack(bytes.get((start - at) / 8 * width..)?, width, &mut group)?;
                let append = |within: Range<usize>| out.extend(group[within].iter().map(|&value| value as u32));
                pick(&mut wanted, start..end.min(start + GROUP), append);
            }
        }
        bytes.split_off(..header / 2 * width)?;
        at = end;
    }
    Some(())
}

/// Calls `take` with each wanted part of `span`, counted from its start, and drops the ranges that end in it.
#[inline]
pub(super) fn pick(wanted: &mut &[Range<usize>], span: Range<usize>, mut take: impl FnMut(Range<usize>)) {
    while let Some(next) = wanted.first().filter(|next| next.start < span.end) {
        take(next.start.max(span.start) - span.start..next.end.min(span.end) - span.start);
        if next.end > span.end {
            break;
        }
        *wanted = &wanted[1..];
    }
}
