//! Builds a small result column by column, from a list of anything.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};

use super::Rows;
use crate::Result;

pub(crate) struct Report<'a, T> {
    items: &'a [T],
    columns: Vec<(&'static str, ArrayRef, bool)>,
}

impl<'a, T> Report<'a, T> {
    pub fn new(items: &'a [T]) -> Self {
        Self { items, columns: Vec::new() }
    }

    /// A column that is already made, with a value for each item.
    pub fn array(mut self, name: &'static str, values: ArrayRef) -> Self {
        self.columns.push((name, values, true));
        self
    }

    fn with(self, name: &'static str, values: impl arrow::array::Array + 'static) -> Self {
        self.array(name, Arc::new(values))
    }

    pub fn text(self, name: &'static str, value: impl Fn(&T) -> Option<String>) -> Self {
        let values: StringArray = self.items.iter().map(value).collect();
        self.with(name, values)
    }

    pub fn integer(self, name: &'static str, value: impl Fn(&T) -> Option<i64>) -> Self {
        let values: Int64Array = self.items.iter().map(value).collect();
        self.with(name, values)
    }

    pub fn float(self, name: &'static str, value: impl Fn(&T) -> Option<f64>) -> Self {
        let values: Float64Array = self.items.iter().map(value).collect();
        self.with(name, values)
    }

    pub fn boolean(self, name: &'static str, value: impl Fn(&T) -> Option<bool>) -> Self {
        let values: BooleanArray = self.items.iter().map(value).collect();
        self.with(name, values)
    }

    pub fn time(self, name: &'static str, zone: &str, value: impl Fn(&T) -> Option<i64>) -> Self {
        let values: TimestampMicrosecondArray = self.items.iter().map(value).collect();
        self.with(name, values.with_timezone(zone))
    }

    pub fn batch(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter_with_nullable(self.columns)?)
    }

    pub fn rows(self) -> Result<Rows> {
        self.batch().map(Rows::of)
    }
}
