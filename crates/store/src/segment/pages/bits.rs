//! Parquet's two encodings of integers: packed differences, and runs mixed with packed values.
//!
//! Each function gives `None` for bytes that end too early.

use std::ops::Range;

/// Values are unpacked this many at a time, so that a group takes whole bytes at any width.
const GROUP: usize = 32;
/// An unpacker loads whole words, and so reads this far past its group.
const SLACK: usize = 16;

pub(super) use crate::varint::{signed_varint, varint};

/// Calls `each` with the place and the value of each of a group. With the width a constant, every shift is one too.
#[inline(always)]
fn unpack<const WIDTH: usize>(bytes: &[u8], mut each: impl FnMut(usize, u64)) {
    let bytes = &bytes[..WIDTH * GROUP / 8 + SLACK];
    for eight in 0..GROUP / 8 {
        for at in 0..8 {
            let from = &bytes[eight * WIDTH + at * WIDTH / 8..];
            let shift = at * WIDTH % 8;
            let word = match WIDTH {
                ..=56 => from.first_chunk().map_or(0, |word| u64::from_le_bytes(*word) >> shift),
                _ => from.first_chunk().map_or(0, |word| (u128::from_le_bytes(*word) >> shift) as u64),
            };
            each(eight * 8 + at, word & ((1_u128 << WIDTH) - 1) as u64);
        }
    }
}

fn unpack_codes<const WIDTH: usize>(bytes: &[u8], out: &mut [u32; GROUP]) {
    unpack::<WIDTH>(bytes, |at, code| out[at] = code as u32);
}

/// Each value is the one before it, plus `least`, plus what is packed.
fn unpack_sums<const WIDTH: usize>(bytes: &[u8], mut value: i64, least: i64, out: &mut [i64; GROUP]) {
    unpack::<WIDTH>(bytes, |at, delta| {
        value = value.wrapping_add(least.wrapping_add(delta as i64));
        out[at] = value;
    });
}

macro_rules! by_width {
    ($unpacker:ident: $($width:literal)*) => { [$($unpacker::<$width>),*] };
}

type CodeUnpacker = fn(&[u8], &mut [u32; GROUP]);
static CODE_UNPACKERS: [CodeUnpacker; 33] = by_width!(unpack_codes:
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
);

type SumUnpacker = fn(&[u8], i64, i64, &mut [i64; GROUP]);
static SUM_UNPACKERS: [SumUnpacker; 65] = by_width!(unpack_sums:
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
    33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64
);

/// Gives `unpacker` the group that `bytes` start with. What they lack of it reads as zero.
#[inline(always)]
fn with_slack(bytes: &[u8], width: usize, unpacker: impl FnOnce(&[u8])) {
    if bytes.len() >= width * GROUP / 8 + SLACK {
        return unpacker(bytes);
    }
    let mut padded = [0; 64 * GROUP / 8 + SLACK];
    padded[..bytes.len()].copy_from_slice(bytes);
    unpacker(&padded);
}

/// Appends the `wanted` values of a `DELTA_BINARY_PACKED` page.
pub(super) fn deltas(mut bytes: &[u8], mut wanted: &[Range<usize>], out: &mut Vec<i64>) -> Option<()> {
    let [block_values, miniblocks, count] = [varint(&mut bytes)?, varint(&mut bytes)?, varint(&mut bytes)?];
    let groups_per_miniblock = block_values.checked_div(miniblocks)? as usize / GROUP;
    if groups_per_miniblock == 0 || wanted.last().is_some_and(|last| last.end as u64 > count) {
        return None;
    }
    let mut room = Room::at_end(out, wanted);
    let mut value = signed_varint(&mut bytes)?;
    pick(&mut wanted, 0..1, |_| room.fill(&[value]));
    let mut at = 1;
    let mut group = [0; GROUP];
    while !wanted.is_empty() {
        let least = signed_varint(&mut bytes)?;
        for &width in bytes.split_off(..miniblocks as usize)? {
            let width = usize::from(width);
            for _ in 0..groups_per_miniblock {
                let Some(next) = wanted.first() else { return Some(()) };
                let unpacker = SUM_UNPACKERS.get(width)?;
                let is_whole = next.start <= at && next.end > at + GROUP;
                let values = if is_whole { room.next_group()? } else { &mut group };
                with_slack(bytes, width, |bytes| unpacker(bytes, value, least, values));
                value = values[GROUP - 1];
                if !is_whole {
                    pick(&mut wanted, at..at + GROUP, |within| room.fill(&group[within]));
                }
                bytes.split_off(..width * GROUP / 8)?;
                at += GROUP;
            }
        }
    }
    Some(())
}

/// The places for the wanted values that are still to come. Whole groups are unpacked straight into them.
struct Room<'a, T>(&'a mut [T]);

impl<'a, T: Copy + Default> Room<'a, T> {
    fn at_end(out: &'a mut Vec<T>, wanted: &[Range<usize>]) -> Self {
        let start = out.len();
        out.resize(start + wanted.iter().map(Range::len).sum::<usize>(), T::default());
        Self(&mut out[start..])
    }

    #[inline]
    fn next(&mut self, count: usize) -> &'a mut [T] {
        self.0.split_off_mut(..count).unwrap_or_default()
    }

    #[inline]
    fn next_group(&mut self) -> Option<&'a mut [T; GROUP]> {
        self.next(GROUP).try_into().ok()
    }

    #[inline]
    fn fill(&mut self, values: &[T]) {
        self.next(values.len()).copy_from_slice(values);
    }
}

/// Appends the `wanted` values of a stream of runs and packed groups, each value `width` bits wide.
pub(super) fn runs(mut bytes: &[u8], width: usize, mut wanted: &[Range<usize>], out: &mut Vec<u32>) -> Option<()> {
    let unpacker = CODE_UNPACKERS.get(width)?;
    let mut room = Room::at_end(out, wanted);
    let mut at = 0;
    let mut group = [0; GROUP];
    while !wanted.is_empty() {
        let header = u32::try_from(varint(&mut bytes)?).ok()? as usize;
        if header.is_multiple_of(2) {
            let value = bytes.split_off(..width.div_ceil(8))?.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte));
            pick(&mut wanted, at..at + header / 2, |within| room.next(within.len()).fill(value));
            at += header / 2;
            continue;
        }
        let end = at + header / 2 * 8;
        for start in (at..end).step_by(GROUP) {
            let Some(next) = wanted.first().filter(|next| next.start < start + GROUP) else { continue };
            let is_whole = next.start <= start && next.end > start + GROUP && end >= start + GROUP;
            let codes = if is_whole { room.next_group()? } else { &mut group };
            with_slack(bytes.get((start - at) / 8 * width..)?, width, |bytes| unpacker(bytes, codes));
            if !is_whole {
                pick(&mut wanted, start..end.min(start + GROUP), |within| room.fill(&group[within]));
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
