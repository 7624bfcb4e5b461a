//! Decodes the usual columns of our own files: numbers, times and text.
//!
//! A lookup wants a few values from each of many pages in many files. The `parquet` crate builds a reader for each
//! column and row group, and steps over each page before the wanted one, which costs more than the values do. Here the
//! page index leads straight to a page. Other types, and long scans of plain text, stay with the crate.
//!
//! With the crate alone, the `receipts` benchmark takes 1.18 times as long, and so does a commit of 150 scattered orders
//! under TPC-H's query 3 at scale 10. Whole scans gain nothing that can be measured.

mod bits;
mod index;
mod page;
mod values;

use std::ops::Range;

use arrow::array::{ArrayRef, NullBufferBuilder, UInt32Array};
use arrow::datatypes::DataType;
use parquet::basic::{Compression, Type};

pub(super) use self::index::{PageAt, PageIndex};
use self::page::Page;
use self::values::Values;
use super::fetched::Fetched;

/// Reads one column, a batch of rows at a time.
pub(super) struct ColumnReader {
    data_type: DataType,
    is_optional: bool,
    is_compressed: bool,
    is_short: bool,
    pub pages: Vec<PageAt>,
    /// The last one that was decoded, by its offset.
    dictionary: Option<(u64, ArrayRef)>,
}

impl ColumnReader {
    /// `None` if the column is left to the `parquet` crate.
    pub fn new(index: &PageIndex, leaf: usize, data_type: &DataType, rows: &[Range<usize>]) -> Option<Self> {
        let chunk = index.metadata.row_groups().first()?.column(leaf);
        // The crate's views point into the page, where ours would be copied first.
        if *data_type == DataType::Utf8View && chunk.dictionary_page_offset().is_none() {
            return None;
        }
        Values::new(data_type, 0)?;
        Some(Self {
            data_type: data_type.clone(),
            is_optional: chunk.column_descr().max_def_level() > 0,
            is_compressed: chunk.compression() == Compression::LZ4_RAW,
            is_short: chunk.column_type() == Type::INT32,
            pages: index.locate(leaf, rows)?,
            dictionary: None,
        })
    }

    /// `rows` ascend, and are `count` of those that the reader was made for. `None` if a page is malformed.
    pub fn read(&mut self, file: &Fetched, mut rows: &[Range<usize>], count: usize) -> Option<ArrayRef> {
        let (mut values, mut nulls) = (Values::new(&self.data_type, count)?, NullBufferBuilder::new(count));
        let (first, mut wanted) = (rows.first()?.start, Vec::new());
        for at in &self.pages[self.pages.partition_point(|page| page.rows.end <= first)..] {
            wanted.clear();
            bits::pick(&mut rows, at.rows.clone(), |within| wanted.push(within));
            if wanted.is_empty() {
                break;
            }
            let is_decoded = self.dictionary.as_ref().is_some_and(|(offset, _)| *offset == at.dictionary.start);
            if !at.dictionary.is_empty() && !is_decoded {
                let page = Page::parse(file.slice(&at.dictionary)?, self.is_compressed)?;
                self.dictionary = Some((at.dictionary.start, values::dictionary(&page, &self.data_type)?));
            }
            let mut page = Page::parse(file.slice(&at.bytes)?, self.is_compressed)?;
            if self.is_optional {
                page.split_nulls(&mut wanted, &mut nulls)?;
            }
            values.append(&page, &wanted, self.dictionary.as_ref().map(|(_, values)| values), &self.data_type)?;
        }
        let values = values.finish(&self.data_type, self.is_short)?;
        let Some(nulls) = nulls.finish() else { return (values.len() == count).then_some(values) };
        if values.is_empty() {
            return Some(arrow::array::new_null_array(&self.data_type, count));
        }
        let mut places = vec![0; nulls.len()];
        nulls.valid_indices().zip(0..).for_each(|(row, place)| places[row] = place);
        arrow::compute::take(&values, &UInt32Array::new(places.into(), Some(nulls)), None).ok()
    }
}

/// Cuts ascending ranges into batches of `batch_rows`, each with its number of rows.
pub(super) fn batches(rows: Vec<Range<usize>>, batch_rows: usize) -> impl Iterator<Item = (Vec<Range<usize>>, usize)> {
    let mut rows = rows.into_iter().peekable();
    std::iter::from_fn(move || {
        let (mut batch, mut count) = (Vec::new(), 0);
        while let Some(next) = rows.peek_mut().filter(|_| count < batch_rows) {
            let taken = next.len().min(batch_rows - count);
            batch.push(next.start..next.start + taken);
            (next.start, count) = (next.start + taken, count + taken);
            rows.next_if(|rest| rest.start == rest.end);
        }
        (count > 0).then_some((batch, count))
    })
}
