//! Bytes in text: hexadecimal, with or without `\x` or `0x`; base64, as BigQuery and Debezium write; or a UUID.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder};
use arrow::datatypes::DataType;

use super::wire::base64;
use super::{Builder, Cell, Mode, Wire};
use crate::error::Cause;

const NOT_HEX: Cause = "it is not hexadecimal; if it is base64, set binary_encoding";

impl Builder<'_> {
    /// In SQL, text without `\x` stands for its own bytes.
    pub(super) fn binary(&mut self, cells: &[Cell]) -> ArrayRef {
        let is_base64 = self.style.base64_bytes.unwrap_or_else(|| self.shows_base64(cells));
        let mut values = BinaryBuilder::with_capacity(cells.len(), 0);
        for (row, cell) in cells.iter().enumerate() {
            let bytes = self.decode(row, cell, &DataType::Binary).and_then(|text| {
                let bytes = match text.strip_prefix("\\x") {
                    Some(digits) => hex::decode(digits).map_err(|_| NOT_HEX),
                    None if self.rules.mode == Mode::Assign => Ok(text.as_bytes().to_vec()),
                    None if is_uuid(&text) => hex::decode(text.replace('-', "")).map_err(|_| NOT_HEX),
                    None if is_base64 => base64(&text),
                    None => hex::decode(text.strip_prefix("0x").unwrap_or(&text)).map_err(|_| NOT_HEX),
                };
                bytes.map_or_else(|cause| self.fail(row, cell, &DataType::Binary, cause), Some)
            });
            values.append_option(bytes);
        }
        Arc::new(values.finish())
    }

    /// `deadbeef` is valid either way, so the values beside it decide.
    fn shows_base64(&self, cells: &[Cell]) -> bool {
        let wire = |cell: &Cell| &self.declarations[cell.declared as usize].wire;
        let open = cells.iter().filter(|cell| cell.has_value() && matches!(wire(cell), Wire::Plain | Wire::Connect));
        if self.declarations[0].wire != Wire::Connect {
            return open.into_iter().any(|cell| cell.raw.contains(['=', '+', '/']) && base64(&cell.text()).is_ok());
        }
        // Debezium's hexadecimal is in lower case, as eight characters of base64 hardly ever are.
        let is_hex = |cell: &Cell| cell.raw.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let shows_hex = |cell: &Cell| cell.declared != 0 || cell.raw.len() >= 8 || !cell.raw.len().is_multiple_of(4);
        !(open.clone().all(is_hex) && open.into_iter().any(shows_hex))
    }
}

fn is_uuid(text: &str) -> bool {
    text.len() == 36 && text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}
