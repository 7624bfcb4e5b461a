//! Looks for the mark in every file of a folder, with none of the product's code.

use std::fs::{self, File};
use std::path::Path;

use arrow::array::{Array, ArrayData};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::planting::MARK;
use crate::Result;

/// The files that have it, in their bytes or in the values that those decode to.
pub fn holders(folder: &Path) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let path = entry?.into_path();
        if path.is_file() && (has_mark(&fs::read(&path)?) || has_marked_value(&path)?) {
            found.push(path.strip_prefix(folder)?.display().to_string());
        }
    }
    Ok(found)
}

/// Rows in the catalog are not compressed, but a page can end within a value, and a descending key inverts its bytes.
fn has_mark(bytes: &[u8]) -> bool {
    let (first, second) = MARK.as_bytes().split_at(MARK.len() / 2);
    let inverted: Vec<u8> = first.iter().map(|byte| !byte).collect();
    [first, second, &inverted].iter().any(|part| bytes.windows(part.len()).any(|window| window == *part))
}

fn has_marked_value(path: &Path) -> Result<bool> {
    fn in_array(data: &ArrayData) -> bool {
        data.buffers().iter().any(|buffer| has_mark(buffer)) || data.child_data().iter().any(in_array)
    }
    // Any other file, or one that a crash has cut short, has only its bytes.
    let Ok(parquet) = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?) else { return Ok(false) };
    for batch in parquet.build()? {
        if batch?.columns().iter().any(|column| in_array(&column.to_data())) {
            return Ok(true);
        }
    }
    Ok(false)
}
