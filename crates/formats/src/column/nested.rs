//! Lists and structs: each value is split into the cells of its parts, which are built like any other column.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef, Fields};

use super::{Builder, Cell, Kind, Wire};
use crate::error::Result;
use crate::json::Tape;
use crate::value::INVALID;

impl Builder<'_> {
    /// JSON arrays, or PostgreSQL's `{1,2,NULL}`.
    pub(super) fn lists(&mut self, cells: &[Cell], to: &DataType, item: &FieldRef) -> Result<ArrayRef> {
        let texts = self.nested_texts(cells);
        let (mut items, mut lengths, mut valid, mut tape) = (Vec::new(), Vec::new(), Vec::new(), Tape::default());
        for (row, (cell, text)) in cells.iter().zip(&texts).enumerate() {
            let start = items.len();
            let split = text.as_deref().and_then(|text| {
                match tape.parse(text) {
                    Ok(json) if json.is_array() => items.extend(json.children().map(|item| item.value())),
                    _ => items.extend(array_literal(text).or_else(|| self.fail(row, cell, to, INVALID))?),
                }
                Some(())
            });
            if let Wire::List(declared) = self.declarations[cell.declared as usize].wire {
                items[start..].iter_mut().for_each(|item| item.declared = declared);
            }
            lengths.push(items.len() - start);
            valid.push(split.is_some());
        }
        let (offsets, first_failure) = (OffsetBuffer::<i32>::from_lengths(lengths), self.failures.len());
        let values = self.build(&items, item.data_type())?;
        for failure in &mut self.failures[first_failure..] {
            failure.row = offsets.partition_point(|&offset| offset as usize <= failure.row) - 1;
        }
        Ok(Arc::new(ListArray::try_new(item.clone(), offsets, values, Some(valid.into()))?))
    }

    pub(super) fn structs(&mut self, cells: &[Cell], to: &DataType, fields: &Fields) -> Result<ArrayRef> {
        let texts = self.nested_texts(cells);
        let mut parts = vec![vec![Cell::ABSENT; cells.len()]; fields.len()];
        let (mut valid, mut tape) = (vec![false; cells.len()], Tape::default());
        for (row, (cell, text)) in cells.iter().zip(&texts).enumerate() {
            let Some(text) = text else { continue };
            let object = tape.parse(text).ok().filter(|json| json.is_object());
            let Some(object) = object.or_else(|| self.fail(row, cell, to, INVALID)) else { continue };
            valid[row] = true;
            for member in object.children() {
                let name = member.name().text();
                let exact = fields.iter().position(|field| *field.name() == name);
                match exact.or_else(|| fields.iter().position(|field| field.name().eq_ignore_ascii_case(&name))) {
                    Some(part) => {
                        parts[part][row] = Cell { declared: self.member_declared(cell, &name), ..member.value() }
                    }
                    None if member.value().has_value() => _ = self.fail::<()>(row, cell, to, "it has another field"),
                    None => {}
                }
            }
        }
        let parts = fields.iter().zip(&parts).map(|(field, cells)| self.build(cells, field.data_type()));
        Ok(Arc::new(StructArray::try_new(fields.clone(), parts.collect::<Result<_>>()?, Some(valid.into()))?))
    }

    fn member_declared(&self, object: &Cell, name: &str) -> u32 {
        let Wire::Struct(members) = &self.declarations[object.declared as usize].wire else { return 0 };
        members.iter().find(|(member, _)| member == name).map_or(0, |(_, declared)| *declared)
    }

    fn nested_texts<'c>(&self, cells: &[Cell<'c>]) -> Vec<Option<Cow<'c, str>>> {
        let text = |cell: &Cell<'c>| (cell.has_value() && !self.is_null_field(cell, cell.raw)).then(|| cell.text());
        cells.iter().map(text).collect()
    }
}

/// The items of a PostgreSQL array literal.
fn array_literal(text: &str) -> Option<Vec<Cell<'_>>> {
    let text = text.trim();
    let text = text.split_once("]=").filter(|_| text.starts_with('[')).map_or(text, |(_bounds, items)| items);
    let inner = text.strip_prefix('{')?.strip_suffix('}')?;
    let (mut items, mut start, mut depth, mut quoted) = (Vec::new(), 0, 0_u32, false);
    let mut bytes = inner.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => quoted = !quoted,
            b'{' if !quoted => depth += 1,
            b'}' if !quoted => depth = depth.checked_sub(1)?,
            b',' if !quoted && depth == 0 => {
                items.push(array_item(&inner[start..at])?);
                start = at + 1;
            }
            _ => {}
        }
    }
    if !inner.trim().is_empty() {
        items.push(array_item(&inner[start..])?);
    }
    (!quoted && depth == 0).then_some(items)
}

fn array_item(text: &str) -> Option<Cell<'_>> {
    let text = text.trim();
    match text.strip_prefix('"') {
        Some(quoted) => Some(Cell::new(Kind::Backslashed, quoted.strip_suffix('"')?)),
        None if text.eq_ignore_ascii_case("null") => Some(Cell::NULL),
        None => (!text.is_empty()).then_some(Cell::new(Kind::Text, text)),
    }
}
