//! Positions as bytes that sort in the source's order. They are stored: a change here is a new storage format.

use super::Outcome;
use crate::changes::Op;
use crate::column::Cell;
use crate::error::quoted;
use crate::value::{Moment, Numeral, Zone};

pub(super) const SNAPSHOT: u8 = 0x10;
pub(super) const STREAM: u8 = 0x20;
pub(super) const POSTGRESQL_STREAM: u8 = 0x21;

/// Ends the position of a `changes` record, so that changes to one key at one position still have an order.
#[derive(Clone, Copy)]
pub(super) enum Rank {
    Read,
    Insert,
    Update,
    Delete,
}

impl Rank {
    pub(super) fn of(op: Op) -> Self {
        match op {
            Op::Insert => Self::Insert,
            Op::Update => Self::Update,
            Op::Delete => Self::Delete,
        }
    }
}

pub(super) fn invalid(field: &str, cell: Cell) -> String {
    format!("{field}: {} is not a valid position", quoted(&cell.text()))
}

/// A whole number, also as PostgreSQL's `16/B374D848`; zero if there is none.
pub(super) fn number(field: &str, cell: Cell) -> Outcome<u64> {
    match cell.word() {
        "" => Ok(0),
        text => text.parse().ok().or_else(|| lsn(&cell.text())).ok_or_else(|| invalid(field, cell)),
    }
}

fn lsn(text: &str) -> Option<u64> {
    let (high, low) = text.split_once('/')?;
    Some(u64::from(u32::from_str_radix(high, 16).ok()?) << 32 | u64::from(u32::from_str_radix(low, 16).ok()?))
}

/// The number that ends a binary log's name, as in `binlog.000042`.
pub(super) fn log_file_number(name: &str) -> Option<u64> {
    name[name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse().ok()
}

/// `binlog.000042:154`
pub(super) fn binlog_position(text: &str) -> Option<(u64, u64)> {
    let (file, offset) = text.rsplit_once(':').filter(|(file, _)| file.contains('.'))?;
    Some((log_file_number(file)?, offset.parse().ok()?))
}

/// SQL Server's `00000025:00000d98:0002`, or the same as `0x...`.
pub(super) fn sql_server_lsn(text: &str) -> Option<u128> {
    if let Some(digits) = text.strip_prefix("0x").or_else(|| text.strip_prefix("\\x")) {
        return u128::from_str_radix(digits, 16).ok();
    }
    let mut parts = text.split(':').map(|part| u32::from_str_radix(part, 16).ok().map(u128::from));
    let (file, block, slot) = (parts.next()??, parts.next()??, parts.next()??);
    (parts.next().is_none() && slot <= 0xffff).then_some(file << 48 | block << 16 | slot)
}

/// The position of a change in a log that is read directly: its transaction's place, and its own within that.
pub fn stream_position(transaction: u64, ordinal: u64) -> [u8; 17] {
    let mut position = [STREAM; 17];
    position[1..].copy_from_slice([transaction.to_be_bytes(), ordinal.to_be_bytes()].as_flattened());
    position
}

/// Writes a phase and a tuple of numbers, or nothing if all are zero.
pub(super) fn write(out: &mut Vec<u8>, phase: u8, numbers: &[u64]) {
    if numbers.iter().any(|&number| number != 0) {
        out.push(phase);
        numbers.iter().for_each(|number| out.extend(number.to_be_bytes()));
    }
}

/// Writes the position of a log that names its own order, or nothing if all its parts are blank or zero.
pub(super) fn write_general(out: &mut Vec<u8>, parts: &[(&str, Cell)], rank: Rank, zone: Zone) -> Outcome {
    out.push(STREAM);
    for (field, cell) in parts {
        let text = cell.text();
        write_part(out, if cell.has_value() { text.trim() } else { "" }, zone).ok_or_else(|| invalid(field, *cell))?;
    }
    if out[1..].chunks(2).all(|part| part == [0x80, 0]) {
        out.clear();
    } else {
        out.push(rank as u8);
    }
    Ok(())
}

/// As a general position, except that version zero is one too.
pub(super) fn write_version(out: &mut Vec<u8>, version: u64, rank: Rank) {
    out.push(STREAM);
    write_number(out, false, &version.to_be_bytes(), "");
    out.push(rank as u8);
}

fn write_part(out: &mut Vec<u8>, text: &str, zone: Zone) -> Option<()> {
    let whole = |out: &mut Vec<u8>, value: u128| write_number(out, false, &value.to_be_bytes(), "");
    if let Some(value) = text.parse::<u64>().ok().or(text.is_empty().then_some(0)).or_else(|| lsn(text)) {
        whole(out, value.into());
    } else if let Some(number) = Numeral::parse(text) {
        let (integer_digits, scale) = number.size();
        let unscaled = Numeral { negative: false, ..number }.scaled(scale.try_into().ok()?, false).ok()?;
        let digits = format!("{:0>1$}", unscaled.to_string(), (integer_digits + scale) as usize);
        let (integer, fraction) = digits.split_at(digits.len() - scale as usize);
        let integer = arrow::datatypes::i256::from_string(&format!("0{integer}"))?;
        write_number(out, number.negative && integer_digits + scale > 0, &integer.to_be_bytes(), fraction);
    } else if let Ok(time) = Moment::parse(text, None, None) {
        let micros = time.instant(zone).ok()?;
        let fraction = text
            .rsplit_once('.')
            .map_or("", |(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or(""));
        let finer = fraction.get(6..).filter(|_| micros >= 0).unwrap_or("");
        write_number(out, micros < 0, &micros.unsigned_abs().to_be_bytes(), finer.trim_end_matches('0'));
    } else {
        let binlog = binlog_position(text).map(|(file, offset)| u128::from(file) << 64 | u128::from(offset));
        whole(out, binlog.or_else(|| sql_server_lsn(text))?);
    }
    Some(())
}

/// `0x80` plus the length of the whole part, the whole part, the digits of the fraction and a zero byte. No such
/// string is a prefix of another, so inverting the bits gives the order of negative numbers.
fn write_number(out: &mut Vec<u8>, negative: bool, whole: &[u8], fraction: &str) {
    let (start, whole) = (out.len(), &whole[whole.iter().take_while(|&&byte| byte == 0).count()..]);
    out.push(0x80 + whole.len() as u8);
    out.extend(whole);
    out.extend(fraction.bytes());
    out.push(0);
    if negative {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}
