//! When the source deleted rows. A change shows the row that has ended, and that has the time at which it began.

use std::collections::HashMap;

use super::Table;
use crate::record::Kind;
use crate::segment::Class;
use crate::system::{self, *};
use crate::{Result, Version};

impl Table {
    /// The source times of the deletes after `from` that left a tombstone, by the version and ordinal of their change.
    pub fn deletion_times(&self, from: Version) -> Result<HashMap<(Version, i64), i64>> {
        let mut times = HashMap::new();
        for (index, part) in self.parts(|outline| outline.class != Class::Rows && outline.versions.1 > from)? {
            let rows: Vec<u32> = (0..part.segment.meta.rows).collect();
            let records = self.take(index, &system::columns(&[VERSION, ORDINAL, KIND, SOURCE_TIME]), &rows)?;
            let (versions, ordinals) = (records.ints(VERSION)?, records.ints(ORDINAL)?);
            let (kinds, source_times) = (records.codes(KIND), records.optional_ints(SOURCE_TIME));
            for row in (0..records.len()).filter(|&row| versions[row] > from && Kind(kinds(row)).is_tombstone()) {
                times.extend(source_times(row).map(|time| ((versions[row], ordinals[row] * 2), time)));
            }
        }
        Ok(times)
    }
}
