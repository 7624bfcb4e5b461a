//! A table's present rows as they are stored, for a log through which other engines read them.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use roaring::RoaringBitmap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{FrameIter, Table};
use crate::segment::{Class, Segment, ZoneStats};
use crate::{Column, Result};

const BATCH_ROWS: usize = 8192;

pub struct StoredRows {
    /// No other segment of the database has had it.
    pub id: i64,
    pub rows: u32,
    pub masked: Arc<RoaringBitmap>,
    /// With the columns that it has, named as they were then. `None` for rows that the catalog holds.
    pub file: Option<(PathBuf, Vec<Column>)>,
    segment: Arc<Segment>,
}

/// Segments that change together: those of one manifest, or the loose ones.
pub struct StoredGroup {
    /// For a manifest's. It differs whenever their rows do.
    pub fingerprint: Option<u128>,
    indexes: Range<usize>,
}

impl Table {
    /// Together they have all the rows. The table must have no uncommitted writes.
    pub fn stored_groups(&self) -> Result<Vec<StoredGroup>> {
        let parts = &self.object.parts;
        let mut groups = Vec::new();
        for entry in parts.entries(&self.context)?.iter().filter(|entry| entry.outline.class == Class::Rows) {
            // A manifest's rows change only by more masks, so their number tells.
            let amendments = parts.listed.iter().flat_map(|listed| listed.amendments.within(entry.indexes()));
            let masked: u64 = amendments.map(|(_, masks)| masks.count()).sum();
            let fingerprint = xxh3_128_with_seed(entry.file.name.as_bytes(), masked);
            groups.push(StoredGroup { fingerprint: Some(fingerprint), indexes: entry.indexes() });
        }
        groups.push(StoredGroup { fingerprint: None, indexes: parts.first_loose()..parts.len() });
        Ok(groups)
    }

    /// The group's segments that have rows.
    pub fn stored_rows(&self, group: &StoredGroup) -> Result<Vec<StoredRows>> {
        let parts = group.indexes.clone().map(|index| self.part(index)).collect::<Result<Vec<_>>>()?;
        let parts = parts.iter().filter(|part| part.segment.meta.class == Class::Rows && part.unmasked() > 0);
        let stored = parts.map(|part| {
            let file = part
                .segment
                .file()
                .map(|file| file.columns(&self.context).map(|it| (self.context.folder.data(&file.reference.name), it)));
            Ok(StoredRows {
                id: part.segment.id.unwrap_or(0),
                rows: part.segment.meta.rows,
                masked: part.masks.all(&self.context)?.clone(),
                file: file.transpose()?,
                segment: part.segment.clone(),
            })
        });
        stored.collect()
    }

    /// Shows `read` the statistics of all the rows as one zone, masked rows included.
    pub fn with_statistics(&self, stored: &StoredRows, read: impl FnOnce(&ZoneStats)) -> Result<()> {
        match stored.segment.summary(&self.context)? {
            Some(summary) => read(summary),
            None => read(&ZoneStats::compute(stored.segment.inline(&self.context)?, &[], stored.rows as usize)?.1),
        }
        Ok(())
    }

    /// In today's columns and in stored order, masked rows included.
    pub fn read_stored(&self, stored: &StoredRows) -> Result<FrameIter> {
        stored.segment.batches(&self.context, &self.def.columns, &stored.segment.all_rows(), BATCH_ROWS)
    }
}
