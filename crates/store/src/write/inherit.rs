//! Values that a change leaves out, as PostgreSQL does with large values that an update did not touch.
//!
//! Such a value is that of the key's previous change or, in a key change, that of the key deleted at the same position.
//! The previous change may arrive later, so a record remembers each inherited value's *origin*: the position of the
//! change that gave it, preceded by those of the key changes it came through. A value is replaced only by one of a
//! higher origin, so the order of arrival does not matter, and neither does history that has expired.
//!
//! Say X is set at 1, Y at 2, and 3 leaves the value out. If 3 arrives after 1 it takes X, of origin [1]. When 2
//! arrives it loses, but [2] is higher, so the row is *refilled* with Y.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, UInt8Array, UInt32Array};
use arrow::buffer::BooleanBuffer;

use super::apply::Writing;
use super::{Op, Staged};
use crate::read::Address;
use crate::record::Kind;
use crate::segment::Class;
use crate::sort::{Order, group_starts, partition_point, sort_frame, sort_rows};
use crate::system::{self, *};
use crate::{ColumnId, Error, Frame, KeySet, Result, Table, TableDef, position};

type Origin<'a> = Vec<&'a [u8]>;

fn outranks(origin: &Origin, other: &Origin) -> bool {
    let first_difference = origin.iter().zip(other).map(|(a, b)| position::compare(a, b)).find(|order| order.is_ne());
    first_difference.map_or(origin.len() > other.len(), |order| order.is_gt())
}

/// An `INHERITED` value is, for each column: its id, the number of positions in its origin, and each position after
/// its length. All numbers are four bytes, little-endian.
fn encode<'a>(columns: impl Iterator<Item = (ColumnId, &'a Origin<'a>)>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for (column, origin) in columns {
        bytes.extend([column, origin.len() as u32].map(u32::to_le_bytes).as_flattened());
        for position in origin {
            bytes.extend((position.len() as u32).to_le_bytes());
            bytes.extend(*position);
        }
    }
    (!bytes.is_empty()).then_some(bytes)
}

fn decode(mut bytes: &[u8]) -> Option<Vec<(ColumnId, Origin<'_>)>> {
    fn number(bytes: &mut &[u8]) -> Option<u32> {
        Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?))
    }
    let mut columns = Vec::new();
    while !bytes.is_empty() {
        let (column, count) = (number(&mut bytes)?, number(&mut bytes)?);
        let origin = (0..count).map(|_| number(&mut bytes).and_then(|length| bytes.split_off(..length as usize)));
        columns.push((column, origin.collect::<Option<_>>()?));
    }
    Some(columns)
}

pub(super) fn unresolved(rows: usize, columns: &[(ColumnId, BooleanBuffer)]) -> ArrayRef {
    let none = Origin::new();
    let left_out = |row| encode(columns.iter().filter(|(_, rows)| rows.value(row)).map(|(column, _)| (*column, &none)));
    Arc::new((0..rows).map(left_out).collect::<BinaryArray>())
}

/// The columns that a value of `INHERITED` names.
pub(super) fn columns_in(inherited: &[u8]) -> Vec<ColumnId> {
    decode(inherited).into_iter().flatten().map(|(column, _)| column).collect()
}

/// Concatenates `frames` of records, and gives each inherited value the best origin among them. Also tells which
/// records that improved.
pub(crate) fn resolve(table: &TableDef, frames: &[Frame]) -> Result<(Frame, Vec<bool>)> {
    let all = Frame::concat(frames)?.conform(&table.columns)?;
    let (mut resolved, mut improved) = (all.clone(), vec![false; all.len()]);
    let inherited = (0..all.len()).map(all.bytes(INHERITED)).map(decode).collect::<Option<Vec<_>>>();
    let mut inherited = inherited.ok_or_else(|| Error::Corrupt("a row's inherited columns are unreadable".into()))?;
    let columns: BTreeSet<ColumnId> = inherited.iter().flatten().map(|(column, _)| *column).collect();
    if columns.is_empty() {
        return Ok((resolved, improved));
    }
    let (donors, positions, kinds) = (donors(table, &all)?, all.bytes(POSITION), all.codes(KIND));
    for (column, values) in columns.into_iter().filter_map(|column| Some((column, all.get(column)?))) {
        let mut sources: Vec<Option<u32>> =
            (0..all.len()).map(|row| (!Kind(kinds(row)).is_tombstone()).then_some(row as u32)).collect();
        for &(row, donor) in &donors {
            let Some(slot) = inherited[row].iter().position(|(id, _)| *id == column) else { continue };
            let mut origin: Origin = Kind(kinds(row)).has(Kind::MOVED).then(|| positions(row)).into_iter().collect();
            if let Some(donor) = donor {
                let passed_on = inherited[donor].iter().find(|(id, _)| *id == column);
                origin.extend(passed_on.map_or_else(|| vec![positions(donor)], |(_, origin)| origin.clone()));
            }
            if outranks(&origin, &inherited[row][slot].1) {
                (inherited[row][slot].1, sources[row], improved[row]) =
                    (origin, donor.and_then(|donor| sources[donor]), true);
            }
        }
        resolved.set(column, arrow::compute::take(values, &UInt32Array::from(sources), None)?);
    }
    let encoded = inherited.iter().map(|columns| encode(columns.iter().map(|(column, origin)| (*column, origin))));
    Ok((resolved.with(INHERITED, Arc::new(encoded.collect::<BinaryArray>())), improved))
}

/// Each record that is no tombstone, in the source's order, with the record that it would inherit from.
fn donors(table: &TableDef, all: &Frame) -> Result<Vec<(usize, Option<usize>)>> {
    let keys = all.arrays(&table.key)?;
    let (by_key, same_key) =
        (sort_rows(&keys)?.unwrap_or_else(|| (0..all.len() as u32).collect()), Order::new(&keys, &keys)?);
    let mut key_of = vec![0; all.len()];
    for (key, rows) in by_key.chunk_by(|&a, &b| same_key.cmp(a as usize, b as usize).is_eq()).enumerate() {
        rows.iter().for_each(|&row| key_of[row as usize] = key);
    }
    let (versions, ordinals, positions, kinds) =
        (all.ints(VERSION)?, all.ints(ORDINAL)?, all.bytes(POSITION), all.codes(KIND));
    let is_source_delete = |row: usize| Kind(kinds(row)).is_tombstone() && !Kind(kinds(row)).has(Kind::EDIT);
    let mut rows: Vec<usize> = (0..all.len()).collect();
    let comes_first = |row: usize| is_source_delete(row) && position::is_from_log(positions(row));
    position::sort(&mut rows, |&row| positions(row), |&row| (!comes_first(row), versions[row], ordinals[row], row));

    let (mut last, mut donors) = (vec![None; all.len()], Vec::new());
    // The latest delete, and the record that it deleted.
    let mut deleted: Option<(usize, Option<usize>)> = None;
    for row in rows {
        let here = deleted.filter(|(delete, _)| position::compare(positions(*delete), positions(row)).is_eq());
        let before = last[key_of[row]].replace(row);
        match Kind(kinds(row)) {
            kind if kind.is_tombstone() => {
                let is_repeat = here.is_some_and(|(delete, _)| before == Some(delete));
                deleted = Some((row, if is_repeat { here.and_then(|(_, gone)| gone) } else { before }));
            }
            kind if kind.has(Kind::MOVED) => donors.push((row, here.and_then(|(_, gone)| gone))),
            _ => donors.push((row, before)),
        }
    }
    Ok(donors)
}

/// Staged changes as the records that they would become, after every stored one.
fn as_records(changes: &Frame) -> Frame {
    let kind = |op: Op| if op.is(Op::DELETE) { Kind::TOMBSTONE } else { Kind::INSERT }.with(op.kind_flags()).0;
    let kinds = UInt8Array::from_iter_values((0..changes.len()).map(changes.codes(OP)).map(|op| kind(Op(op))));
    let mut records = changes.clone().with(KIND, Arc::new(kinds));
    records.set_ints(VERSION, vec![i64::MAX; changes.len()]);
    records
}

/// Fills in what the changes of `chunk` leave out, and adds refills for the rows that its late changes improve.
pub(super) fn fill(writing: &Writing, chunk: Frame, linked: &Frame) -> Result<Frame> {
    let table = writing.table;
    let starts = group_starts(&chunk.arrays(&table.def.key)?, chunk.len())?;
    let keys = KeySet::of_groups(table.def.columns_of(&table.def.key)?, &chunk, &starts)?;
    let current = writing.current(table.hits(&keys, &[Class::Rows, Class::Tombstones])?.0, keys.len())?;
    let (mut needed, mut late) = (Vec::new(), Vec::new());
    {
        let (given, left_out) = (chunk.bytes(POSITION), chunk.bytes(INHERITED));
        let (held, inherited) = (current.frame.bytes(POSITION), current.frame.bytes(INHERITED));
        for (key, group) in starts.windows(2).enumerate() {
            let Some((place, address)) = current.of(key) else { continue };
            let changes = || group[0] as usize..group[1] as usize;
            let is_late = changes().any(|change| position::compare(given(change), held(place)).is_lt());
            if changes().any(|change| !left_out(change).is_empty()) || (is_late && !inherited(place).is_empty()) {
                needed.push(address);
                late.extend(is_late.then_some(key as u32));
            }
        }
    }
    if needed.is_empty() && chunk.get(INHERITED).is_none() {
        return Ok(chunk);
    }
    let stored = table.gather(&needed, &Table::record_columns(&table.def.columns))?;
    let past = table.records_of(&KeySet::new(&table.def, &keys.frame().take(late)?)?)?;
    let (resolved, improved) = resolve(&table.def, &[as_records(&chunk), stored.clone(), past, linked.clone()])?;
    let is_staged = |id| chunk.get(id).is_some() || id == INHERITED;
    let filled = resolved.slice(0, chunk.len()).retain(|id, _| is_staged(id));
    let refills = refills(writing, &resolved.slice(chunk.len(), stored.len()), &improved[chunk.len()..])?;
    sort_frame(Frame::concat(&[refills, filled])?, &table.def.key)
}

/// Changes that restate those of the current `records` that were `improved`.
fn refills(writing: &Writing, records: &Frame, improved: &[bool]) -> Result<Frame> {
    let records = records.filter_by(|row| improved[row])?;
    let op = |kind: u8| Op::UPSERT.0 | Kind::REFILL | (kind & Kind::MOVED);
    let ops = UInt8Array::from_iter_values((0..records.len()).map(records.codes(KIND)).map(op));
    let mut refills = records.retain(|id, _| id < FIRST || [POSITION, SOURCE_TIME, INHERITED].contains(&id));
    refills.set_ints(ORDINAL, writing.new_ordinals(refills.len()).collect::<Vec<_>>());
    Ok(refills.with(OP, Arc::new(ops)))
}

/// The refills, sorted by key, that the current rows among `linked` need.
pub(super) fn refills_among(writing: &Writing, linked: &Frame) -> Result<Frame> {
    if linked.is_empty() {
        return Ok(Frame::default());
    }
    let (resolved, improved) = resolve(&writing.table.def, std::slice::from_ref(linked))?;
    let (versions, ends) = (linked.ints(VERSION)?, linked.optional_ints(END_VERSION));
    let is_due: Vec<bool> =
        (0..linked.len()).map(|row| improved[row] && versions[row] != i64::MAX && ends(row).is_none()).collect();
    sort_frame(refills(writing, &resolved, &is_due)?, &writing.table.def.key)
}

/// Every record of the keys on either side of a stored key change that inherits values.
pub(crate) fn stored_links(table: &Table) -> Result<Frame> {
    linked(table, None)
}

/// Every record, stored or staged, of the keys on either side of a key change that inherits values.
///
/// Stored key changes are left out when all staged changes come after them, which spares a log in order the search.
pub(super) fn linked(table: &Table, staged: Option<(&Writing, &Staged)>) -> Result<Frame> {
    let mut moves = Vec::new();
    let mut reaches_back = table.def.last_move.is_some();
    if let Some((writing, staged)) = staged {
        moves = staged.notes.moves.iter().map(|moves| writing.prepare(moves.clone())).collect::<Result<_>>()?;
        let lowest =
            staged.notes.lowest_position.as_ref().map(|at| [&position::epoch_prefix(table.def.epoch)[..], at].concat());
        reaches_back &= lowest.zip(table.def.last_move.as_ref()).is_none_or(|(a, b)| position::compare(&a, b).is_le());
    }
    let arrivals: HashSet<i64> =
        moves.iter().flat_map(|moves: &Frame| moves.ints(ORDINAL).unwrap_or_default()).copied().collect();
    if reaches_back {
        moves.push(stored_where(
            table,
            |meta| meta.moves,
            |kind, at| kind.has(Kind::MOVED) && !position::is_blank(at),
        )?);
    }
    let moves = Frame::concat(&moves)?;
    if moves.is_empty() {
        return Ok(Frame::default());
    }
    let positioned = (0..moves.len()).map(moves.bytes(POSITION)).filter(|at| !position::is_blank(at));
    let at: HashSet<_> = positioned.map(position::identity).collect();
    let chunks =
        || staged.into_iter().flat_map(|(writing, staged)| staged.sorted.iter().map(|chunk| writing.prepare(chunk?)));
    let mut sides = vec![moves.clone()];
    for chunk in chunks() {
        let chunk = chunk?;
        let (ops, positions, ordinals) = (chunk.codes(OP), chunk.bytes(POSITION), chunk.ints(ORDINAL)?);
        let pairs =
            |row: usize| at.contains(&position::identity(positions(row))) || arrivals.contains(&(ordinals[row] + 1));
        sides.push(chunk.filter_by(|row| Op(ops(row)).is(Op::DELETE) && pairs(row))?);
    }
    if reaches_back || sides[1..].iter().map(Frame::len).sum::<usize>() < moves.len() {
        sides.push(stored_where(
            table,
            |meta| meta.class != Class::Rows,
            |kind, held| kind.is_tombstone() && at.contains(&position::identity(held)),
        )?);
    }
    let keys = KeySet::new(&table.def, &Frame::concat(&sides)?.retain(|id, _| table.def.key.contains(&id)))?;
    let mut records = vec![table.records_of(&keys)?];
    for chunk in chunks() {
        let chunk = chunk?;
        let order = Order::new(&keys.keys, &chunk.arrays(&table.def.key)?)?;
        let place = |row| partition_point(0..keys.len(), |key| order.cmp(key, row).is_lt());
        records
            .push(as_records(&chunk.filter_by(|row| place(row) < keys.len() && order.cmp(place(row), row).is_eq())?));
    }
    Frame::concat(&records)
}

/// The keys and positions of the stored records that pass `test`, in the segments that `may_hold` them.
fn stored_where(
    table: &Table,
    may_hold: impl Fn(&crate::parts::Outline) -> bool,
    test: impl Fn(Kind, &[u8]) -> bool,
) -> Result<Frame> {
    let (marks, mut addresses) = (system::columns(&[KIND, POSITION]), Vec::new());
    for (index, part) in table.parts(may_hold)? {
        let frame = part.segment.read(&table.context, &marks, &part.segment.all_rows())?;
        let (kinds, positions) = (frame.codes(KIND), frame.bytes(POSITION));
        addresses.extend(
            (0..frame.len())
                .filter(|&row| test(Kind(kinds(row)), positions(row)))
                .map(|row| Address::new(index, row as u32)),
        );
    }
    table.gather(&addresses, &[table.def.columns_of(&table.def.key)?, marks].concat())
}
