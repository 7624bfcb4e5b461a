use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};

use super::WriteOptions;
use crate::error::Result;
use crate::types::column_type;
use crate::value::text::TextColumn;

pub(super) fn header(schema: &Schema, options: &WriteOptions, out: &mut String) {
    for (index, field) in schema.fields().iter().enumerate() {
        out.extend((index > 0).then(|| char::from(options.delimiter.unwrap_or(b','))));
        let start = out.len();
        out.push_str(field.name());
        protect(out, start, true, options);
    }
    out.push('\n');
}

pub(super) fn rows(batch: &RecordBatch, options: &WriteOptions, out: &mut String) -> Result<()> {
    let is_text = |of: &DataType| matches!(column_type(of), Ok(DataType::Utf8));
    let columns: Vec<_> =
        batch.columns().iter().map(|array| (TextColumn::new(array), is_text(array.data_type()))).collect();
    for row in 0..batch.num_rows() {
        for (index, (column, is_text)) in columns.iter().enumerate() {
            out.extend((index > 0).then(|| char::from(options.delimiter.unwrap_or(b','))));
            let start = out.len();
            if column.write(row, out)? { protect(out, start, *is_text, options) } else { out.push_str(&options.null) }
        }
        out.push('\n');
    }
    Ok(())
}

/// Quotes the field that begins at `start` if it needs that, and defuses text that would be a formula.
fn protect(out: &mut String, start: usize, is_text: bool, options: &WriteOptions) {
    let guards = is_text && options.safe_for_spreadsheets;
    let field = &out[start..];
    if guards
        && (field.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            || field.starts_with(['\t', '\r', '\n']))
    {
        out.insert(start, '\'');
    }
    let (field, delimiter) = (&out[start..], options.delimiter.unwrap_or(b','));
    // A spreadsheet may split at its own locale's delimiter, and so find a formula in the middle of a field.
    let is_special =
        |byte: u8| byte == delimiter || matches!(byte, b'"' | b'\r' | b'\n') || guards && b",;\t".contains(&byte);
    if field.trim_ascii().is_empty() || field == options.null || field.bytes().any(is_special) {
        let quoted = format!("\"{}\"", field.replace('"', "\"\""));
        out.replace_range(start.., &quoted);
    }
}
