//! Columns and rows as JSON.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use evenkeel_engine::service::declared_type;
use evenkeel_engine::sql::{declared_name, type_name};
use evenkeel_engine::text::TextColumn;
use serde_json::{Value, json};

use crate::fault::{Result, unprintable};

pub fn columns(schema: &Schema) -> Value {
    let type_of =
        |field: &Field| declared_type(field).map_or_else(|| type_name(field.data_type()), |of| declared_name(&of));
    schema.fields().iter().map(|field| json!({ "name": field.name(), "type": type_of(field) })).collect()
}

/// Each row as a list of strings and nulls.
pub fn text_rows(batch: &RecordBatch) -> Result<Vec<Value>> {
    let columns: Vec<_> = batch.columns().iter().map(|values| TextColumn::new(values)).collect();
    (0..batch.num_rows()).map(|row| columns.iter().map(|column| text(column, row)).collect()).collect()
}

fn text(column: &TextColumn, row: usize) -> Result<Value> {
    let mut text = String::new();
    let is_present = column.write(row, &mut text).map_err(unprintable)?;
    Ok(if is_present { Value::String(text) } else { Value::Null })
}

/// Writes each row as a list, after `separator`, which is a comma from the first row on.
pub fn write_rows(out: &mut impl Write, batch: &RecordBatch, separator: &mut &str, as_text: bool) -> Result<()> {
    let columns: Vec<_> = batch.columns().iter().map(|values| TextColumn::new(values)).collect();
    let mut line = String::new();
    for row in 0..batch.num_rows() {
        line.clear();
        line.extend([std::mem::replace(separator, ","), "["]);
        for (at, column) in columns.iter().enumerate() {
            if at > 0 {
                line.push(',');
            }
            if as_text {
                line += &text(column, row)?.to_string();
            } else {
                column.write_json(row, &mut line).map_err(unprintable)?;
            }
        }
        write!(out, "{line}]")?;
    }
    Ok(())
}
