//! A manifest: some files of one class, with their masks and one batch of their statistics.
//!
//! A lookup sifts the statistics as arrays, and unpacks and parses the descriptions of only the files that are left.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, BinaryArray, Int64Array};
use serde::{Deserialize, Serialize};

use super::{MANIFEST, Part};
use crate::mask::{Mask, Masks};
use crate::segment::{DataFile, FileId, FileRef, Item, Meta, Segment};
use crate::side_file::{self, Draft, Span};
use crate::store::{Context, get_or_try_init};
use crate::{ColumnId, Error, Frame, Result, Version, ZoneStats};

/// The two columns of the batch that are no statistics. A root has the first too.
pub(super) const DESCRIPTION: ColumnId = 0;
const SEGMENT_ID: ColumnId = 6 << 26;

/// Descriptions are much alike, and would be most of a manifest. So this many are compressed together.
const DESCRIPTIONS_PER_BLOCK: usize = 16;

/// About what a file takes in memory once its description has been parsed.
const BYTES_PER_PART: usize = 768;

#[derive(Serialize, Deserialize)]
struct Description {
    meta: Meta,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    masks: Vec<ListedMask>,
}

#[derive(Serialize, Deserialize)]
struct ListedMask {
    versions: (Version, Version),
    count: u32,
    span: Span,
}

pub(crate) struct Manifest {
    file: Arc<FileRef>,
    ids: Vec<i64>,
    /// A block is in the row of its first file, and has a line for each.
    descriptions: BinaryArray,
    statistics: Arc<ZoneStats>,
    parts: Vec<OnceLock<Part>>,
}

impl Manifest {
    /// `statistics` has a zone for each of `parts`, which are committed files.
    pub fn write(context: &Context, parts: &[Part], statistics: &ZoneStats) -> Result<DataFile> {
        let mut draft = Draft::default();
        let mut descriptions = Vec::new();
        for part in parts {
            let mut masks = Vec::new();
            for mask in &part.masks.list {
                let span = draft.attach(&mask.encode(context)?);
                masks.push(ListedMask { versions: (mask.first, mask.last), count: mask.count, span });
            }
            descriptions.push(serde_json::to_string(&Description { meta: part.segment.meta.clone(), masks })?);
        }
        let ids: Int64Array = parts.iter().map(|part| part.segment.id).collect();
        let batch = statistics.frame().clone().with(SEGMENT_ID, Arc::new(ids));
        let mut blocks = vec![None; parts.len()];
        for (block, lines) in descriptions.chunks(DESCRIPTIONS_PER_BLOCK).enumerate() {
            blocks[block * DESCRIPTIONS_PER_BLOCK] = Some(lz4_flex::compress_prepend_size(lines.join("\n").as_bytes()));
        }
        let batch = batch.with(DESCRIPTION, Arc::new(BinaryArray::from_iter(blocks)));
        draft.finish(context, MANIFEST, &batch.encode()?)
    }

    pub fn open(context: &Context, file: &FileRef) -> Result<Arc<Self>> {
        context.memo.get_or_load(FileId::of(file), Item::Manifest, || {
            context.manifests_read.fetch_add(1, Ordering::Relaxed);
            let batch = Frame::decode(side_file::tail(&context.folder, file)?)?;
            let bytes = (file.size - file.trailer) as usize + batch.len() * BYTES_PER_PART;
            let manifest = Self {
                file: Arc::new(file.clone()),
                ids: batch.ints(SEGMENT_ID)?.to_vec(),
                descriptions: batch.column(DESCRIPTION)?.as_binary().clone(),
                parts: vec![OnceLock::new(); batch.len()],
                statistics: Arc::new(ZoneStats::of_files(batch.without(&[DESCRIPTION, SEGMENT_ID]))),
            };
            Ok((manifest, bytes))
        })
    }

    /// Of its segments.
    pub fn ids(&self) -> &[i64] {
        &self.ids
    }

    /// A zone for each file.
    pub fn statistics(&self) -> &ZoneStats {
        &self.statistics
    }

    /// Without its amendments.
    pub fn part(&self, at: usize) -> Result<&Part> {
        get_or_try_init(&self.parts[at], || self.parse(at))
    }

    /// Without their amendments. They are parsed anew, so that a pass over a whole table leaves none in memory.
    pub fn parts(&self) -> impl Iterator<Item = Result<Part>> {
        (0..self.ids.len()).map(|at| self.parse(at))
    }

    fn parse(&self, at: usize) -> Result<Part> {
        let unreadable = || Error::Corrupt(format!("data/{} is unreadable", self.file.name));
        let line = at % DESCRIPTIONS_PER_BLOCK;
        let block =
            lz4_flex::decompress_size_prepended(self.descriptions.value(at - line)).map_err(|_| unreadable())?;
        let description =
            str::from_utf8(&block).ok().and_then(|block| block.lines().nth(line)).ok_or_else(unreadable)?;
        let Description { meta, masks } = serde_json::from_str(description)?;
        let mask = |it: ListedMask| Arc::new(Mask::listed(self.file.clone(), it.span, it.versions, it.count));
        Ok(Part {
            segment: Arc::new(Segment::listed(self.ids[at], meta, self.statistics.clone(), at)),
            masks: Masks::default().adding(masks.into_iter().map(mask)),
        })
    }
}
