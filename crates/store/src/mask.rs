//! Masks: which rows of a segment have ended, in which commit, and why.
//!
//! A commit stores only its own masks. Upkeep merges those of one segment, so a reader unites only a few bitmaps.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use roaring::RoaringBitmap;

use crate::record::Reason;
use crate::segment::{Class, FileRef, Segment};
use crate::side_file::{self, Span};
use crate::store::{Context, get_or_try_init};
use crate::system::{self, ORDINAL, VERSION};
use crate::varint::{push_signed_varint, signed_varint};
use crate::{Error, Result, Version};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct End {
    pub row: u32,
    pub version: Version,
    pub ordinal: i64,
    pub reason: Reason,
}

#[derive(Debug)]
pub(crate) struct Mask {
    /// The id of its blob in the catalog; `None` until it is committed, and once it is in a manifest.
    pub blob: Option<i64>,
    pub first: Version,
    pub last: Version,
    pub count: u32,
    /// Its manifest, and its place there.
    listed: Option<(Arc<FileRef>, Span)>,
    body: OnceLock<Body>,
}

#[derive(Clone, Debug)]
struct Body {
    rows: RoaringBitmap,
    /// For each row in order: a varint of its version less `first`, one of its ordinal's step, and its reason.
    ends: Vec<u8>,
}

impl Body {
    fn decode(mut bytes: &[u8]) -> Result<Self> {
        let rows = RoaringBitmap::deserialize_from(&mut bytes).map_err(|_| unreadable())?;
        Ok(Self { rows, ends: bytes.to_vec() })
    }
}

impl Mask {
    pub fn received(first: Version, last: Version, bytes: &[u8]) -> Result<Self> {
        let body = Body::decode(bytes)?;
        Ok(Self { blob: None, first, last, count: body.rows.len() as u32, listed: None, body: body.into() })
    }

    /// Rows that have ended for every reader. It does not say when or why.
    pub fn timeless(rows: RoaringBitmap) -> Self {
        let count = rows.len() as u32;
        Self { blob: None, first: 0, last: 0, count, listed: None, body: Body { rows, ends: Vec::new() }.into() }
    }

    pub fn stored(blob: i64, first: Version, last: Version, count: u32) -> Self {
        Self { blob: Some(blob), first, last, count, listed: None, body: OnceLock::new() }
    }

    pub fn listed(manifest: Arc<FileRef>, span: Span, (first, last): (Version, Version), count: u32) -> Self {
        Self { blob: None, first, last, count, listed: Some((manifest, span)), body: OnceLock::new() }
    }

    /// One mask with the ends of all of `masks`.
    pub fn merged(context: &Context, masks: &[Arc<Self>]) -> Result<Self> {
        Self::new(masks.iter().map(|mask| mask.ends(context)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// This mask once it is in the catalog, with versions that are `shift` higher.
    pub fn saved(&self, blob: i64, shift: i64) -> Self {
        Self { body: self.body.clone(), ..Self::stored(blob, self.first + shift, self.last + shift, self.count) }
    }

    pub fn new(mut ends: Vec<End>) -> Result<Self> {
        ends.sort_unstable_by_key(|end| end.row);
        let mut rows = RoaringBitmap::from_sorted_iter(ends.iter().map(|end| end.row))
            .map_err(|_| Error::Internal("a row was ended twice".into()))?;
        rows.optimize();
        let first = ends.iter().map(|end| end.version).min().unwrap_or(0);
        let last = ends.iter().map(|end| end.version).max().unwrap_or(0);
        let (mut encoded, mut previous) = (Vec::with_capacity(ends.len() * 5), 0);
        for end in &ends {
            push_signed_varint(end.version - first, &mut encoded);
            push_signed_varint(end.ordinal - previous, &mut encoded);
            encoded.push(end.reason.0);
            previous = end.ordinal;
        }
        let body = Body { rows, ends: lz4_flex::compress_prepend_size(&encoded) };
        Ok(Self { blob: None, first, last, count: ends.len() as u32, listed: None, body: OnceLock::from(body) })
    }

    fn body(&self, context: &Context) -> Result<&Body> {
        get_or_try_init(&self.body, || match &self.listed {
            Some((manifest, span)) => Body::decode(&side_file::attachment(&context.folder, manifest, span)?),
            None => Body::decode(&context.blob(self.blob)?),
        })
    }

    pub fn encode(&self, context: &Context) -> Result<Vec<u8>> {
        let body = self.body(context)?;
        let mut bytes = Vec::with_capacity(body.rows.serialized_size() + body.ends.len());
        body.rows.serialize_into(&mut bytes).map_err(|_| unreadable())?;
        bytes.extend(&body.ends);
        Ok(bytes)
    }

    pub fn rows(&self, context: &Context) -> Result<&RoaringBitmap> {
        Ok(&self.body(context)?.rows)
    }

    /// In row order.
    pub fn ends(&self, context: &Context) -> Result<Vec<End>> {
        let body = self.body(context)?;
        let encoded = lz4_flex::decompress_size_prepended(&body.ends).map_err(|_| unreadable())?;
        let (mut bytes, mut ordinal) = (&encoded[..], 0);
        let end = |row| {
            let version = self.first + signed_varint(&mut bytes)?;
            ordinal += signed_varint(&mut bytes)?;
            Some(End { row, version, ordinal, reason: Reason(*bytes.split_off_first()?) })
        };
        body.rows.iter().map(end).collect::<Option<_>>().ok_or_else(unreadable)
    }
}

/// All the masks of one segment.
#[derive(Debug, Default)]
pub(crate) struct Masks {
    pub list: Vec<Arc<Mask>>,
    /// The union of the first so many masks, carried over from before the others were added.
    checkpoint: Option<(usize, Arc<RoaringBitmap>)>,
    union: OnceLock<Arc<RoaringBitmap>>,
}

impl Masks {
    pub fn adding(&self, masks: impl IntoIterator<Item = Arc<Mask>>) -> Arc<Self> {
        let checkpoint = self.union.get().map(|union| (self.list.len(), union.clone())).or(self.checkpoint.clone());
        Arc::new(Self { list: self.list.iter().cloned().chain(masks).collect(), checkpoint, union: OnceLock::new() })
    }

    /// With `tail` in the place of all but the first `kept` masks. It has the same rows as they.
    pub fn with_tail(&self, kept: usize, tail: Vec<Mask>) -> Arc<Self> {
        let list = self.list[..kept].iter().cloned().chain(tail.into_iter().map(Arc::new)).collect();
        // A union that has some of the tail's rows is still a start, since they are added again.
        let checkpoint = self.checkpoint.clone().map(|(known, union)| (known.min(kept), union));
        Arc::new(Self { list, checkpoint, union: self.union.clone() })
    }

    pub fn count(&self) -> u64 {
        self.list.iter().map(|mask| u64::from(mask.count)).sum()
    }

    pub fn last_version(&self) -> Version {
        self.list.iter().map(|mask| mask.last).max().unwrap_or(0)
    }

    pub fn all(&self, context: &Context) -> Result<&Arc<RoaringBitmap>> {
        get_or_try_init(&self.union, || {
            let (known, mut union) = self.checkpoint.clone().unwrap_or_default();
            for mask in &self.list[known..] {
                *Arc::make_mut(&mut union) |= mask.rows(context)?;
            }
            Ok(union)
        })
    }

    /// The rows that had ended by `version`.
    pub fn at(&self, context: &Context, version: Version) -> Result<Arc<RoaringBitmap>> {
        if self.last_version() <= version {
            return self.all(context).cloned();
        }
        let mut union = RoaringBitmap::new();
        for mask in self.list.iter().filter(|mask| mask.first <= version) {
            match mask.last <= version {
                true => union |= mask.rows(context)?,
                false => union.extend(mask.ends(context)?.iter().filter(|e| e.version <= version).map(|e| e.row)),
            }
        }
        Ok(Arc::new(union))
    }

    /// The ends in (`from`, `to`], in row order.
    pub fn ends(&self, context: &Context, from: Version, to: Version) -> Result<Vec<End>> {
        let mut ends = Vec::new();
        for mask in self.list.iter().filter(|mask| mask.last > from && mask.first <= to) {
            ends.extend(mask.ends(context)?.into_iter().filter(|end| end.version > from && end.version <= to));
        }
        ends.sort_by_key(|end| end.row);
        Ok(ends)
    }
}

/// Ends of records whose segments have been rewritten, by the records' identities.
#[derive(Default)]
pub(crate) struct Orphans(HashMap<(Class, Version, i64), End>);

impl Orphans {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, context: &Context, old: &Arc<Segment>, mut ends: Vec<End>) -> Result<()> {
        if ends.is_empty() {
            return Ok(());
        }
        ends.sort_unstable_by_key(|end| end.row);
        let rows: Vec<u32> = ends.iter().map(|end| end.row).collect();
        let frame = old.take(context, &system::columns(&[VERSION, ORDINAL]), &rows)?;
        for ((&version, &ordinal), end) in frame.ints(VERSION)?.iter().zip(frame.ints(ORDINAL)?).zip(ends) {
            self.0.insert((old.meta.class, version, ordinal), end);
        }
        Ok(())
    }

    /// Takes out those whose records are now in `new`, as a mask of it.
    pub fn adopt(&mut self, context: &Context, new: &Arc<Segment>) -> Result<Option<Mask>> {
        if self.is_empty() || new.meta.class == Class::History {
            return Ok(None);
        }
        let frame = new.read(context, &system::columns(&[VERSION, ORDINAL]), &new.all_rows())?;
        let rows = frame.ints(VERSION)?.iter().zip(frame.ints(ORDINAL)?).zip(0..);
        let moved =
            |((&version, &ordinal), row)| Some(End { row, ..self.0.remove(&(new.meta.class, version, ordinal))? });
        let ends: Vec<End> = rows.filter_map(moved).collect();
        (!ends.is_empty()).then(|| Mask::new(ends)).transpose()
    }
}

fn unreadable() -> Error {
    Error::Corrupt("a mask is unreadable".into())
}
