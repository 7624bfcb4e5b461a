//! Debezium's `source` block: which table a change belongs to, when it was committed, and its position.

use xxhash_rust::xxh3::xxh3_64;

use super::position::{self, POSTGRESQL_STREAM, SNAPSHOT, STREAM, invalid, number};
use super::{Outcome, epoch};
use crate::column::Cell;
use crate::read::Grain;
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
    oracle: Redo<'a>,
    /// MongoDB's count of changes within a second.
    ordinal: Cell<'a>,
}

/// Where a change stands in Oracle's redo log.
#[derive(Default)]
struct Redo<'a> {
    commit_scn: Cell<'a>,
    scn: Cell<'a>,
    in_transaction: Cell<'a>,
    record_set: Cell<'a>,
    statement: Cell<'a>,
    /// All of the above, as XStream gives it.
    lcr_position: Cell<'a>,
    commit_millis: Cell<'a>,
}

impl<'a> Origin<'a> {
    /// Notes a field; returns false if it is not one of Debezium's.
    #[inline]
    pub(super) fn set(&mut self, field: &str, value: Cell<'a>) -> bool {
        *match field {
            "name" => &mut self.name,
            "db" => &mut self.table[0],
            "schema" => &mut self.table[1],
            "table" | "collection" => &mut self.table[2],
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
            "commit_scn" => &mut self.oracle.commit_scn,
            "scn" => &mut self.oracle.scn,
            "txSeq" => &mut self.oracle.in_transaction,
            "rs_id" => &mut self.oracle.record_set,
            "ssn" => &mut self.oracle.statement,
            "lcr_position" => &mut self.oracle.lcr_position,
            "commit_ts_ms" => &mut self.oracle.commit_millis,
            "ord" => &mut self.ordinal,
            _ => return matches!(field, "version" | "server_id" | "gtid" | "thread" | "query" | "xmin"),
        } = value;
        true
    }

    /// Whether a table may have a flattened field as a column, from when it was not known as Debezium's.
    pub(super) fn may_be_column(field: &str) -> bool {
        matches!(
            field,
            "commit_scn" | "scn" | "txSeq" | "rs_id" | "ssn" | "lcr_position" | "commit_ts_ms" | "ord" | "collection"
        )
    }

    pub(super) fn is_mongodb(&self) -> bool {
        self.family() == "mongodb"
    }

    /// Told by the fields, which a flattened record may have without the connector's name.
    pub(super) fn family(&self) -> &'static str {
        match self.connector.word() {
            _ if self.file.has_value() && self.offset.has_value() => "mysql",
            "postgresql" => "postgresql",
            "sqlserver" => "sqlserver",
            "evenkeel" => "evenkeel",
            "oracle" => "oracle",
            "db2" => "db2",
            "mongodb" => "mongodb",
            "" if self.oracle.scn.has_value() || self.oracle.commit_scn.has_value() => "oracle",
            "" if self.ordinal.has_value() => "mongodb",
            "" if self.commit_lsn.raw.len() > "00000025:00000d98:0002".len() => "db2",
            "" if self.commit_lsn.has_value() => "sqlserver",
            "" if self.sequence.has_value() || self.lsn.has_value() => "postgresql",
            _ => "",
        }
    }

    pub(super) fn time(&self) -> Outcome<Option<i64>> {
        if self.oracle.commit_millis.has_value() {
            epoch("commit_ts_ms", self.oracle.commit_millis, Unit::Millis)
        } else if self.micros.has_value() {
            epoch("ts_us", self.micros, Unit::Micros)
        } else {
            epoch("ts_ms", self.millis, Unit::Millis)
        }
    }

    /// A snapshot that knows its place in the log has the start of a position, and so ranks just below the changes made
    /// there. A second snapshot then outranks the stream before it. PostgreSQL's and MongoDB's do not know theirs.
    pub(super) fn write_position(
        &self,
        family: &str,
        is_read: bool,
        time: Option<i64>,
        out: &mut Vec<u8>,
    ) -> Outcome<Grain> {
        let in_snapshot = match self.snapshot.word() {
            "incremental" => false,
            "" | "false" => is_read,
            _ => true,
        };
        match family {
            "postgresql" if in_snapshot => position::write(out, SNAPSHOT, &self.postgresql()?),
            "postgresql" => self.write_postgresql_stream(time, out)?,
            "evenkeel" => position::write(out, STREAM, &[number("lsn", self.lsn)?, number("row", self.row)?]),
            "mysql" if !self.file.raw.is_empty() => {
                let file = position::log_file_number(self.file.raw).ok_or_else(|| invalid("file", self.file))?;
                let place = [file, number("pos", self.offset)?, number("row", self.row)?];
                position::write(out, STREAM, if in_snapshot { &place[..2] } else { &place });
                return Ok(if in_snapshot { Grain::Exact } else { Grain::Binlog });
            }
            "sqlserver" => self.write_sql_server(in_snapshot, out)?,
            "db2" => return self.write_db2(in_snapshot, out).map(|()| Grain::Coarse),
            "oracle" => return self.oracle.write(in_snapshot, out).map(|()| Grain::Coarse),
            "mongodb" => {
                let seconds = time.unwrap_or(0).max(0) as u64 / 1_000_000;
                let ordinal = if self.ordinal.raw.starts_with('-') { 0 } else { number("ord", self.ordinal)? };
                position::write(out, if in_snapshot { SNAPSHOT } else { STREAM }, &[seconds, ordinal]);
                return Ok(Grain::Coarse);
            }
            _ => {}
        }
        Ok(Grain::Exact)
    }

    fn write_sql_server(&self, in_snapshot: bool, out: &mut Vec<u8>) -> Outcome {
        let commit = sql_server("commit_lsn", self.commit_lsn)?;
        let change = sql_server("change_lsn", self.change_lsn)?;
        if commit == 0 && change == 0 {
            return Ok(());
        }
        out.push(STREAM);
        out.extend(&commit.to_be_bytes()[6..]);
        if !in_snapshot {
            out.extend(&change.to_be_bytes()[6..]);
            out.extend(number("event_serial_no", self.serial)?.to_be_bytes());
        }
        Ok(())
    }

    fn write_db2(&self, in_snapshot: bool, out: &mut Vec<u8>) -> Outcome {
        let commit = hexadecimal("commit_lsn", self.commit_lsn)?;
        let change = hexadecimal("change_lsn", self.change_lsn)?;
        if commit != 0 || change != 0 {
            out.push(STREAM);
            out.extend(commit.to_be_bytes());
            if !in_snapshot {
                out.extend(change.to_be_bytes());
            }
        }
        Ok(())
    }

    /// The end of the previous commit, and the change's own LSN.
    fn postgresql(&self) -> Outcome<[u64; 2]> {
        let [commit, change] = sequence(self.sequence.word()).ok_or_else(|| invalid("sequence", self.sequence))?;
        // Debezium 1.5 ends the sequence with an earlier LSN, which all of a transaction share.
        Ok([commit, change.max(number("lsn", self.lsn)?)])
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

impl Redo<'_> {
    /// A change's own SCN is not commit order, so it only follows that of the commit.
    fn write(&self, in_snapshot: bool, out: &mut Vec<u8>) -> Outcome {
        if !self.lcr_position.word().is_empty() && !in_snapshot {
            let bytes = hex::decode(self.lcr_position.raw).map_err(|_| invalid("lcr_position", self.lcr_position))?;
            // The snapshot has only an SCN, which must rank lower.
            position::write(out, STREAM, &[u64::MAX, bytes.len() as u64]);
            out.extend(bytes);
            return Ok(());
        }
        let scn = number("scn", self.scn)?;
        let commit = number("commit_scn", self.commit_scn)?.max(scn);
        if in_snapshot || commit == 0 {
            position::write(out, STREAM, &[commit]);
            return Ok(());
        }
        position::write(out, STREAM, &[commit, scn, number("txSeq", self.in_transaction)?]);
        out.extend(hexadecimal("rs_id", self.record_set)?.to_be_bytes());
        out.extend(number("ssn", self.statement)?.to_be_bytes());
        Ok(())
    }
}

/// Groups of hexadecimal digits, each of a fixed width: `00000000:0000a8f0:000000000004b2c1`, `0x0012ab.00012345.0124`.
fn hexadecimal(field: &str, cell: Cell) -> Outcome<u128> {
    let text = cell.word().trim().trim_start_matches("0x");
    let mut digits = text.chars().filter(|c| text != "NULL" && !matches!(c, ':' | '.'));
    let value = digits.try_fold(0_u128, |sum, digit| sum.checked_mul(16)?.checked_add(digit.to_digit(16)?.into()));
    value.ok_or_else(|| invalid(field, cell))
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
