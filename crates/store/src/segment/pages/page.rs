//! One Parquet page: its header, its compression and its NULLs.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::NullBufferBuilder;

use super::bits::{pick, runs, signed_varint, varint};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Plain,
    Deltas,
    Dictionary,
}

pub(super) struct Page<'a> {
    /// NULLs included.
    pub values: usize,
    pub encoding: Encoding,
    body: Cow<'a, [u8]>,
    start: usize,
}

/// Reads one struct of Thrift's compact protocol, keeping its first two integers. Those of the struct in it go to `inner`.
fn header(bytes: &mut &[u8], mut inner: Option<&mut [i64; 2]>) -> Option<[i64; 2]> {
    let (mut id, mut first) = (0, [0; 2]);
    loop {
        let tag = *bytes.split_off_first()?;
        id += usize::from(tag >> 4);
        match tag & 15 {
            0 => return Some(first),
            1 | 2 => {}
            5 => {
                let value = signed_varint(bytes)?;
                first.get_mut(id.wrapping_sub(1)).into_iter().for_each(|slot| *slot = value);
            }
            12 => *inner.take()? = header(bytes, None)?,
            _ => return None,
        }
    }
}

impl<'a> Page<'a> {
    /// A dictionary page or a data page of version 1, without statistics, as `encode` writes them.
    pub fn parse(mut bytes: &'a [u8], is_compressed: bool) -> Option<Self> {
        let mut inner = [-1; 2];
        let [_kind, size] = header(&mut bytes, Some(&mut inner))?;
        let encoding = match inner[1] {
            0 => Encoding::Plain,
            5 => Encoding::Deltas,
            8 => Encoding::Dictionary,
            _ => return None,
        };
        let body = match is_compressed && size > 0 {
            true => Cow::Owned(lz4_flex::block::decompress(bytes, usize::try_from(size).ok()?).ok()?),
            false => Cow::Borrowed(bytes),
        };
        Some(Self { values: usize::try_from(inner[0]).ok()?, encoding, body, start: 0 })
    }

    /// The values that are not NULL.
    pub fn body(&self) -> &[u8] {
        &self.body[self.start..]
    }

    /// For a column that may have NULLs: notes which of `rows` are, and makes `rows` the places of the others' values.
    pub fn split_nulls(&mut self, rows: &mut Vec<Range<usize>>, nulls: &mut NullBufferBuilder) -> Option<()> {
        let (length, rest) = self.body.split_first_chunk()?;
        let levels = rest.get(..u32::from_le_bytes(*length) as usize)?;
        self.start = length.len() + levels.len();
        let mut first_run = levels;
        if varint(&mut first_run)? == self.values as u64 * 2 && first_run == [1] {
            nulls.append_n_non_nulls(rows.iter().map(Range::len).sum());
            return Some(());
        }
        let (all, mut present) = (0..rows.last()?.end, Vec::with_capacity(self.values));
        runs(levels, 1, std::slice::from_ref(&all), &mut present)?;
        let (mut places, mut row, mut place) = (Vec::with_capacity(rows.len()), 0, 0);
        let count = |levels: &[u32]| levels.iter().sum::<u32>() as usize;
        pick(&mut &rows[..], all, |within| {
            let start = place + count(&present[row..within.start]);
            (row, place) = (within.end, start + count(&present[within.clone()]));
            present[within].iter().for_each(|&level| nulls.append(level == 1));
            places.extend((start < place).then_some(start..place));
        });
        *rows = places;
        Some(())
    }
}
