//! Positions: bytes that sort as the source's changes do.
//!
//! A position is `[0xF0, epoch as four bytes]`, left out in epoch 0, then a phase byte and the source's own tuple.
//! A row without a position has just its epoch, and so ranks below every positioned change of that epoch.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder};
use arrow::datatypes::{DataType, Decimal256Type, Float64Type, Int64Type};

use crate::frame::cast;
use crate::{Error, Result};

const EPOCH: u8 = 0xF0;
const SEQUENCE: u8 = 0x08;
/// Phases from here up come from a change log, where one position means one change.
const FIRST_LOG_PHASE: u8 = 0x10;
/// Followed by the previous commit's LSN, the change's LSN and, if known, four bytes that name the transaction.
const POSTGRESQL: u8 = 0x21;

pub(crate) fn epoch_prefix(epoch: u32) -> Vec<u8> {
    match epoch {
        0 => Vec::new(),
        _ => [&[EPOCH][..], &epoch.to_be_bytes()].concat(),
    }
}

/// The position's epoch prefix, and the rest.
pub(crate) fn split(position: &[u8]) -> (&[u8], &[u8]) {
    position.split_at(if position.first() == Some(&EPOCH) { position.len().min(5) } else { 0 })
}

pub(crate) fn is_blank(position: &[u8]) -> bool {
    split(position).1.is_empty()
}

pub(crate) fn is_from_log(position: &[u8]) -> bool {
    split(position).1.first().is_some_and(|&phase| phase >= FIRST_LOG_PHASE)
}

/// The epoch and transaction of a PostgreSQL change, and its LSN.
fn transaction_and_lsn(position: &[u8]) -> Option<([&[u8]; 2], &[u8])> {
    let (epoch, tuple) = split(position);
    (tuple.len() == 21 && tuple[0] == POSTGRESQL).then(|| ([epoch, &tuple[17..]], &tuple[9..17]))
}

/// Byte order, except within one PostgreSQL transaction. After a restart Debezium sends its changes again with a
/// higher first number, so there only the LSN counts.
pub(crate) fn compare(a: &[u8], b: &[u8]) -> Ordering {
    match (transaction_and_lsn(a), transaction_and_lsn(b)) {
        (Some((one, a_lsn)), Some((other, b_lsn))) if one == other => a_lsn.cmp(b_lsn),
        // An empty slice points at no memory, on which a `memcmp` with AVX-512 takes a hundred times as long.
        _ if a.is_empty() || b.is_empty() => a.len().cmp(&b.len()),
        _ => a.cmp(b),
    }
}

/// Whether a change that lost may yet be the later one, as an insert is that follows a delete within one second. Its
/// position is the winner's, or lacks only the winner's turn, or has the rank of an insert for that of a delete.
pub(crate) fn shares_place(loser: &[u8], winner: &[u8]) -> bool {
    match (loser, winner) {
        ([place @ .., 0, 1], [other @ .., 0, 3]) => place == other,
        _ => matches!(winner.strip_prefix(loser), Some([] | [0xff, _, _, _, _])),
    }
}

/// Whether they are the same bytes. It spares blank ones the `memcmp`, as `compare` does.
pub(crate) fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}

/// The higher of two positions, either of which may be missing.
pub(crate) fn higher<T: AsRef<[u8]>>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).max_by(|a, b| compare(a.as_ref(), b.as_ref()))
}

/// The same for positions that [`compare`] holds equal.
pub(crate) fn identity(position: &[u8]) -> [&[u8]; 3] {
    transaction_and_lsn(position).map_or([position, &[], &[]], |([epoch, transaction], lsn)| [epoch, transaction, lsn])
}

/// Sorts changes as [`compare`] orders them, and by `rank` on a tie.
///
/// It takes two passes because `compare` is a total order only on well-formed logs.
pub(crate) fn sort<'a, T, R: Ord>(items: &mut [T], position: impl Fn(&T) -> &'a [u8], rank: impl Fn(&T) -> R) {
    items.sort_unstable_by_key(|item| (position(item), rank(item)));
    let transaction = |item: &T| transaction_and_lsn(position(item)).map(|(transaction, _)| transaction);
    for run in items.chunk_by_mut(|a, b| transaction(a).is_some() && transaction(a) == transaction(b)) {
        run.sort_unstable_by_key(|item| (transaction_and_lsn(position(item)).map(|(_, lsn)| lsn), rank(item)));
    }
}

/// The positions of rows whose order is given by their own `columns`. NULL ranks lowest.
pub fn sequence_positions(columns: &[ArrayRef]) -> Result<ArrayRef> {
    let encoders = columns.iter().map(encoder).collect::<Result<Vec<_>>>()?;
    let rows = columns.first().map_or(0, |column| column.len());
    let (mut positions, mut position) = (BinaryBuilder::with_capacity(rows, rows * 12), Vec::new());
    for row in 0..rows {
        position.clear();
        position.push(SEQUENCE);
        for (column, encode) in columns.iter().zip(&encoders) {
            position.push(u8::from(column.is_valid(row)));
            if column.is_valid(row) {
                encode(row, &mut position);
            }
        }
        positions.append_value(&position);
    }
    Ok(Arc::new(positions.finish()))
}

type Encoder = Box<dyn Fn(usize, &mut Vec<u8>)>;

fn encoder(column: &ArrayRef) -> Result<Encoder> {
    let unordered = || Error::Invalid("sequence needs columns that hold numbers, times or text".into());
    Ok(match column.data_type() {
        DataType::UInt64 | DataType::Decimal128(..) | DataType::Decimal256(..) => {
            let scale = match column.data_type() {
                DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => *scale,
                _ => 0,
            };
            let values = cast(column, &DataType::Decimal256(76, scale))?.as_primitive::<Decimal256Type>().clone();
            Box::new(move |row, out| push_integer(&values.value(row).to_be_bytes(), out))
        }
        DataType::Float32 | DataType::Float64 => {
            let values = cast(column, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
            Box::new(move |row, out| {
                let bits = (values.value(row) + 0.0).to_bits();
                out.extend((if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes());
            })
        }
        DataType::Utf8 | DataType::Utf8View | DataType::Binary | DataType::BinaryView => {
            let values = cast(column, &DataType::Binary)?.as_binary::<i32>().clone();
            Box::new(move |row, out| {
                for &byte in values.value(row) {
                    out.push(byte);
                    out.extend((byte == 0).then_some(0xFF));
                }
                out.extend([0, 0]);
            })
        }
        DataType::Interval(_) => return Err(unordered()),
        other if other.is_integer() || other.is_temporal() || *other == DataType::Boolean => {
            let values = cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
            Box::new(move |row, out| push_integer(&values.value(row).to_be_bytes(), out))
        }
        _ => return Err(unordered()),
    })
}

/// A length byte, then the significant bytes: the same for a value whatever the width of its column.
fn push_integer(big_endian: &[u8], out: &mut Vec<u8>) {
    let negative = big_endian.first().is_some_and(|byte| byte & 0x80 != 0);
    let padding = big_endian.iter().take_while(|&&byte| byte == if negative { 0xFF } else { 0 }).count();
    let length = (big_endian.len() - padding) as u8;
    out.push(if negative { 0x7F - length } else { 0x80 + length });
    out.extend(&big_endian[padding..]);
}
