//! The root: a table's list of manifests. It says enough of each that most questions need not open it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, StringArray};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::manifest::DESCRIPTION;
use super::{MANIFEST, Outline, Part, spanning};
use crate::segment::{Class, DataFile, FileId, FileRef, Item};
use crate::side_file::{self, Draft};
use crate::store::{Context, get_or_try_init};
use crate::{Error, Frame, Result, Version, ZoneStats};

/// What the catalog has of a root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RootRef {
    pub file: FileRef,
    /// How many segments it lists of each class. They are indexed in this order.
    pub files: [usize; Class::ALL.len()],
    /// The table's rows that the manifests' own masks leave.
    pub rows: u64,
    /// The size of all records in memory.
    pub bytes: u64,
    /// The size of the data files.
    pub stored_bytes: u64,
}

/// What a root has of a manifest. It takes no account of amendments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub file: FileRef,
    /// The index of its first segment.
    #[serde(skip)]
    pub first: usize,
    pub files: usize,
    #[serde(rename = "of")]
    pub outline: Outline,
    pub records: u64,
    masked: u64,
    bytes: u64,
    stored_bytes: u64,
    /// The lowest and highest version at which a record ended, by a mask or in history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endings: Option<(Version, Version)>,
    /// Of the files in which every record has ended: the version of the first record, and that of the last end.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub lives: BTreeSet<(Version, Version)>,
    /// The lowest and highest name among its data files, and the `digest` of them all.
    pub names: (String, String),
    pub digest: u64,
}

#[derive(Debug)]
pub(crate) struct Root {
    pub reference: RootRef,
    contents: OnceLock<Arc<Contents>>,
    /// Up to this version, amendments are known to have made no upkeep due. Whoever committed one has looked at it.
    pub examined: AtomicI64,
}

#[derive(Debug)]
struct Contents {
    entries: Vec<Entry>,
    statistics: ZoneStats,
}

/// That of a union of sets is the wrapping sum of theirs.
pub(crate) fn digest<'a>(names: impl IntoIterator<Item = &'a str>) -> u64 {
    names.into_iter().fold(0, |sum, name| sum.wrapping_add(xxh3_64(name.as_bytes())))
}

impl RootRef {
    pub fn len(&self) -> usize {
        self.files.iter().sum()
    }
}

impl Entry {
    /// For the manifest `file`, which lists `parts`.
    pub fn new(file: FileRef, parts: &[Part]) -> Result<Self> {
        let metas = || parts.iter().map(|part| &part.segment.meta);
        let files = || metas().flat_map(|meta| meta.files());
        let names = || files().map(|file| file.name.as_str());
        let outline = metas().map(Outline::of).reduce(Outline::with);
        let outline = outline.ok_or_else(|| Error::Internal("a manifest is empty".into()))?;
        let masks = parts.iter().flat_map(|part| &part.masks.list);
        let life = |part: &Part| Some((part.segment.meta.versions.0, part.ended_by()?));
        Ok(Self {
            file,
            first: 0,
            files: parts.len(),
            outline,
            records: metas().map(|meta| u64::from(meta.rows)).sum(),
            masked: parts.iter().map(|part| part.masks.count()).sum(),
            bytes: metas().map(|meta| meta.bytes).sum(),
            stored_bytes: files().map(|file| file.size).sum(),
            endings: match outline.class {
                Class::History => Some(outline.ends),
                Class::Rows | Class::Tombstones => masks.map(|mask| (mask.first, mask.last)).reduce(spanning),
            },
            lives: parts.iter().filter_map(life).collect(),
            names: (names().min().unwrap_or_default().to_owned(), names().max().unwrap_or_default().to_owned()),
            digest: digest(names()),
        })
    }

    pub fn indexes(&self) -> Range<usize> {
        self.first..self.first + self.files
    }
}

impl Root {
    /// `written` is the table's last write.
    pub fn new(reference: RootRef, written: Version) -> Arc<Self> {
        Arc::new(Self { reference, contents: OnceLock::new(), examined: written.into() })
    }

    /// `entries` are in the order of their classes, and `statistics` has a zone for each.
    pub fn write(context: &Context, entries: &[Entry], statistics: &ZoneStats) -> Result<(DataFile, RootRef)> {
        let descriptions = entries.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        let batch = statistics.frame().clone().with(DESCRIPTION, Arc::new(StringArray::from(descriptions)));
        let file = Draft::default().finish(context, MANIFEST, &batch.encode()?)?;
        let of = |class: Class| entries.iter().filter(move |entry| entry.outline.class == class);
        let reference = RootRef {
            file: file.reference.clone(),
            files: Class::ALL.map(|class| of(class).map(|entry| entry.files).sum()),
            rows: of(Class::Rows).map(|entry| entry.records - entry.masked).sum(),
            bytes: entries.iter().map(|entry| entry.bytes).sum(),
            stored_bytes: entries.iter().map(|entry| entry.stored_bytes).sum(),
        };
        Ok((file, reference))
    }

    pub fn entries(&self, context: &Context) -> Result<&[Entry]> {
        Ok(&self.contents(context)?.entries)
    }

    /// A zone for each manifest.
    pub fn statistics(&self, context: &Context) -> Result<&ZoneStats> {
        Ok(&self.contents(context)?.statistics)
    }

    /// That of the manifest which lists the segment.
    pub fn entry_of(&self, context: &Context, index: usize) -> Result<&Entry> {
        let entries = self.entries(context)?;
        let entry = entries.get(entries.partition_point(|entry| entry.indexes().end <= index));
        entry.ok_or_else(|| Error::Corrupt(format!("data/{} lacks a file", self.reference.file.name)))
    }

    fn contents(&self, context: &Context) -> Result<&Arc<Contents>> {
        let file = &self.reference.file;
        let read = || {
            let batch = Frame::decode(side_file::tail(&context.folder, file)?)?;
            let mut entries: Vec<Entry> = Vec::with_capacity(batch.len());
            for description in batch.column(DESCRIPTION)?.as_string::<i32>().iter().flatten() {
                let first = entries.last().map_or(0, |before| before.indexes().end);
                entries.push(Entry { first, ..serde_json::from_str(description)? });
            }
            let statistics = ZoneStats::of_files(batch.without(&[DESCRIPTION]));
            Ok((Contents { entries, statistics }, 2 * file.size as usize))
        };
        // A worker meets the same root in each of its tasks.
        get_or_try_init(&self.contents, || context.memo.get_or_load(FileId::of(file), Item::Manifest, read))
    }
}
