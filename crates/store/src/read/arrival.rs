//! The order in which rows arrived, as one number: the version, then the table, then the ordinal.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::Decimal128Array;

use super::Table;
use crate::column::system::{self, ARRIVAL, ORDINAL, VERSION};
use crate::{Column, Frame, Result};

pub(super) fn is_wanted(columns: &[Column]) -> bool {
    columns.iter().any(|column| column.id == ARRIVAL)
}

/// `columns`, and what the arrival is made from if it is among them.
pub(super) fn stored_columns(columns: &[Column]) -> Cow<'_, [Column]> {
    if !is_wanted(columns) {
        return columns.into();
    }
    let others = columns.iter().filter(|column| ![VERSION, ORDINAL, ARRIVAL].contains(&column.id));
    others.cloned().chain(system::columns(&[VERSION, ORDINAL])).collect()
}

impl Table {
    /// Gives `frame` the column `ARRIVAL`, from its `VERSION` and `ORDINAL`.
    pub fn with_arrival(&self, frame: Frame) -> Result<Frame> {
        let table = i128::from(self.object.id & 0xFFFF) << 64;
        let arrival =
            |(version, ordinal): (&i64, &i64)| i128::from(*version) << 80 | table | i128::from(*ordinal) << 16;
        let values =
            Decimal128Array::from_iter_values(frame.ints(VERSION)?.iter().zip(frame.ints(ORDINAL)?).map(arrival));
        Ok(frame.with(ARRIVAL, Arc::new(values.with_data_type(system::column(ARRIVAL).data_type))))
    }
}
