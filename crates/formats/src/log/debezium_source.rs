//! Debezium's `source` block: which table a change belongs to, when it was committed, and its position.

use xxhash_rust::xxh3::xxh3_64;

use super::position::{self, POSTGRESQL_STREAM, SNAPSHOT, STREAM, invalid, number};
use super::{Outcome, epoch};
use crate::column::Cell;
use crate::value::Unit;

#[derive(Default)]
pub(super) struct Origin<'a> {
    pub name: Cell<'a>,
    /// Database, schema and table.
    pub table: [Cell<'a>; 3],
    connector: Cell<'a>,
    snapshot: Cell<'a>,
    millis: Cell<'a>,
    micros: Cell<'a>,
    sequence: Cell<'a>,
    lsn: Cell<'a>,
    transaction: Cell<'a>,
    file: Cell<'a>,
    offset: Cell<'a>,
    row: Cell<'a>,
    commit_lsn: Cell<'a>,
    change_lsn: Cell<'a>,
    serial: Cell<'a>,
}

impl<'a> Origin<'a> {
    /// Notes a field; returns false if it is not one of Debezium's.
    #[inline]
    pub(super) fn set(&mut self, field: &str, value: Cell<'a>) -> bool {
        *match field {
            "name" => &mut self.name,
            "db" => &mut self.table[0],
            "schema" => &mut self.table[1],
            "table" => &mut self.table[2],
            "connector" => &mut self.connector,
            "snapshot" => &mut self.snapshot,
            "ts_ms" => &mut self.millis,
            "ts_us" => &mut self.micros,
            "sequence" => &mut self.sequence,
            "lsn" => &mut self.lsn,
            "txId" => &mut self.transaction,
            "file" => &mut self.file,
            "pos" => &mut self.offset,
            "row" => &mut self.row,
            "commit_lsn" => &mut self.commit_lsn,
            "change_lsn" => &mut self.change_lsn,
            "event_serial_no" => &mut self.serial,
            _ => return matches!(field, "version" | "server_id" | "gtid" | "thread" | "query" | "xmin"),
        } = value;
        true
    }

    /// Told by the fields, which a flattened record may have without the connector's name.
    pub(super) fn family(&self) -> &'static str {
        match self.connector.word() {
            _ if self.file.has_value() && self.offset.has_value() => "mysql",
            "postgresql" => "postgresql",
            "sqlserver" => "sqlserver",
            "evenkeel" => "evenkeel",
            "" if self.commit_lsn.has_value() => "sqlserver",
            "" if self.sequence.has_value() || self.lsn.has_value() => "postgresql",
            _ => "",
        }
    }

    pub(super) fn time(&self) -> Outcome<Option<i64>> {
        if self.micros.has_value() {
            epoch("ts_us", self.micros, Unit::Micros)
        } else {
            epoch("ts_ms", self.millis, Unit::Millis)
        }
    }

    pub(super) fn write_position(&self, family: &str, is_read: bool, time: Option<i64>, out: &mut Vec<u8>) -> Outcome {
        let in_snapshot = match self.snapshot.word() {
            "incremental" => false,
            "" | "false" => is_read,
            _ => true,
        };
        let phase = if in_snapshot { SNAPSHOT } else { STREAM };
        match family {
            "postgresql" if in_snapshot => position::write(out, SNAPSHOT, &self.postgresql()?),
            "postgresql" => self.write_postgresql_stream(time, out)?,
            "evenkeel" => position::write(out, STREAM, &[number("lsn", self.lsn)?, number("row", self.row)?]),
            "mysql" if !self.file.raw.is_empty() => {
                let file = position::log_file_number(self.file.raw).ok_or_else(|| invalid("file", self.file))?;
                position::write(out, phase, &[file, number("pos", self.offset)?, number("row", self.row)?]);
            }
            "sqlserver" => {
                let (commit, change) =
                    (sql_server("commit_lsn", self.commit_lsn)?, sql_server("change_lsn", self.change_lsn)?);
                if commit != 0 || change != 0 {
                    out.push(phase);
                    [commit, change].iter().for_each(|lsn| out.extend(&lsn.to_be_bytes()[6..]));
                    out.extend(number("event_serial_no", self.serial)?.to_be_bytes());
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The end of the previous commit, and the change's own LSN.
    fn postgresql(&self) -> Outcome<[u64; 2]> {
        match sequence(self.sequence.word()).ok_or_else(|| invalid("sequence", self.sequence))? {
            [commit, 0] => Ok([commit, number("lsn", self.lsn)?]),
            both => Ok(both),
        }
    }

    fn write_postgresql_stream(&self, time: Option<i64>, out: &mut Vec<u8>) -> Outcome {
        position::write(out, POSTGRESQL_STREAM, &self.postgresql()?);
        if !out.is_empty()
            && let Ok(transaction) = self.transaction.word().parse::<i64>()
        {
            let millis = time.unwrap_or(0).div_euclid(1000);
            let identity = [transaction.to_be_bytes(), millis.to_be_bytes()];
            out.extend((xxh3_64(identity.as_flattened()) as u32).to_be_bytes());
        }
        Ok(())
    }
}

/// The numbers of `["123","456"]`, in which `null` is zero. Its quotes may still be escaped.
fn sequence(text: &str) -> Option<[u64; 2]> {
    let (mut numbers, mut index) = ([0_u64; 2], 0);
    for byte in text.bytes() {
        match byte {
            b'0'..=b'9' => numbers[index] = numbers[index].checked_mul(10)?.checked_add(u64::from(byte - b'0'))?,
            b',' if index == 0 => index = 1,
            b'[' | b']' | b'"' | b'\\' | b' ' | b'n' | b'u' | b'l' => {}
            _ => return None,
        }
    }
    Some(numbers)
}

fn sql_server(field: &str, lsn: Cell) -> Outcome<u128> {
    match lsn.word() {
        "" | "NULL" => Ok(0),
        text => position::sql_server_lsn(text).ok_or_else(|| invalid(field, lsn)),
    }
}
