//! Pieces of a table as bytes, for a process that reaches the storage but not the catalog.
//!
//! A parcel is JSON and some binary attachments, each after its length. It is never kept, so it is no part of the format.

use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::mask::{Mask, Masks};
use crate::object::Expired;
use crate::parts::{Listed, Part, Parts, Root, RootRef};
use crate::segment::{FileRef, Meta, Segment};
use crate::sharing::Lease;
use crate::store::Context;
use crate::{Definition, Error, Object, ObjectId, Result, Store, Table, Version};

#[derive(Default)]
pub(crate) struct Parcel(Vec<Bytes>);

/// With the number of its attachment: its rows, or its file's summary.
#[derive(Serialize, Deserialize)]
pub(crate) struct PackedSegment(Meta, usize);

#[derive(Serialize, Deserialize)]
pub(crate) struct PackedMask(Version, Version, usize);

#[derive(Serialize, Deserialize)]
pub(crate) struct PackedTable {
    storage: String,
    /// Files are written under the lease of the process that will commit them.
    lease: u64,
    sizes: (usize, usize, usize),
    id: ObjectId,
    definition: Arc<Definition>,
    expired: Arc<Expired>,
    written: Version,
    version: Version,
    provisional: (Version, i64),
    /// The worker reads from the storage the manifests that it needs.
    root: Option<RootRef>,
    amendments: Vec<(usize, Vec<PackedMask>)>,
    loose: Vec<(PackedSegment, Vec<PackedMask>)>,
}

impl PackedSegment {
    pub fn file(&self) -> Option<&FileRef> {
        self.0.file.as_ref()
    }
}

pub(crate) fn malformed() -> Error {
    Error::Internal("a message within the cluster is malformed".into())
}

impl Parcel {
    pub fn attach(&mut self, bytes: Vec<u8>) -> usize {
        self.0.push(bytes.into());
        self.0.len() - 1
    }

    pub fn attachment(&self, number: usize) -> Result<Bytes> {
        self.0.get(number).cloned().ok_or_else(malformed)
    }

    pub fn seal(mut self, content: &impl Serialize) -> Result<Vec<u8>> {
        self.attach(serde_json::to_vec(content)?);
        let mut sealed = Vec::new();
        for bytes in self.0 {
            sealed.extend((bytes.len() as u64).to_le_bytes());
            sealed.extend_from_slice(&bytes);
        }
        Ok(sealed)
    }

    pub fn open<T: DeserializeOwned>(mut sealed: &[u8]) -> Result<(Self, T)> {
        let mut parcel = Self::default();
        while let Ok(length) = sealed.try_get_u64_le() {
            parcel.attach(sealed.split_off(..length as usize).ok_or_else(malformed)?.to_vec());
        }
        let content = serde_json::from_slice(&parcel.0.pop().unwrap_or_default()).map_err(|_| malformed())?;
        Ok((parcel, content))
    }

    pub fn pack_segment(&mut self, context: &Context, segment: &Segment) -> Result<PackedSegment> {
        let summary = segment.summary(context)?;
        let bytes = summary.map_or_else(|| segment.inline(context)?.encode(), |summary| summary.encode())?;
        Ok(PackedSegment(segment.meta.clone(), self.attach(bytes)))
    }

    pub fn pack_mask(&mut self, context: &Context, mask: &Mask) -> Result<PackedMask> {
        Ok(PackedMask(mask.first, mask.last, self.attach(mask.encode(context)?)))
    }

    fn pack_masks(&mut self, context: &Context, masks: &Masks) -> Result<Vec<PackedMask>> {
        masks.list.iter().map(|mask| self.pack_mask(context, mask)).collect()
    }

    /// With `adopter`, its files are deleted unless they are committed.
    pub fn segment(&self, packed: PackedSegment, adopter: Option<&Context>) -> Result<Segment> {
        Segment::received(packed.0, self.attachment(packed.1)?, adopter.map(|context| &context.folder))
    }

    pub fn mask(&self, packed: &PackedMask) -> Result<Mask> {
        Mask::received(packed.0, packed.1, &self.attachment(packed.2)?)
    }

    fn masks(&self, packed: &[PackedMask]) -> Result<Arc<Masks>> {
        let masks = packed.iter().map(|mask| self.mask(mask).map(Arc::new)).collect::<Result<Vec<_>>>()?;
        Ok(Masks::default().adding(masks))
    }

    /// The table as if it had only `parts`.
    pub fn pack_table(&mut self, table: &Table, parts: &Parts) -> Result<PackedTable> {
        let (context, object, config) = (&table.context, &table.object, &table.context.config);
        context.read_summaries(object.id, parts.loose.iter())?;
        let mut amendments = Vec::new();
        for (index, masks) in parts.listed.iter().flat_map(|listed| listed.amendments.within(..)) {
            amendments.push((index, self.pack_masks(context, masks)?));
        }
        let mut loose = Vec::new();
        for part in &parts.loose {
            loose.push((self.pack_segment(context, &part.segment)?, self.pack_masks(context, &part.masks)?));
        }
        Ok(PackedTable {
            storage: context.folder.storage().to_string_lossy().into_owned(),
            lease: table.pin.lease_name,
            sizes: (config.chunk_rows, config.page_rows, config.inline_bytes),
            id: object.id,
            definition: Definition {
                table: Some(table.def().clone()),
                details: Default::default(),
                ..(*object.definition).clone()
            }
            .into(),
            expired: object.expired.clone(),
            written: object.written,
            version: table.version,
            provisional: table.provisional,
            root: parts.root().map(|root| root.reference.clone()),
            amendments,
            loose,
        })
    }

    /// `worker` lends its folder, its cache and its memory limit.
    pub fn table(&self, worker: &Store, packed: PackedTable) -> Result<Table> {
        let PackedTable { storage, lease, sizes, id, definition, expired, written, version, provisional, .. } = packed;
        let (own, mut config) = (&worker.context, worker.context.config.clone());
        (config.chunk_rows, config.page_rows, config.inline_bytes) = sizes;
        let (folder, lease) = (Arc::new(own.folder.reaching(Path::new(&storage))), Lease::borrowed(lease));
        let (catalog, pin) = (Catalog::out_of_reach(folder.clone()), Arc::new(lease.pin(0)));
        let mut context = Context::new(config, folder, catalog, own.registry.clone(), lease, own.memo.clone());
        context.manifests_read = own.manifests_read.clone();
        let mut parts =
            Parts { listed: packed.root.map(|root| Listed::new(Root::new(root, written))), loose: Vec::new() };
        for (segment, masks) in packed.loose {
            parts.loose.push(Part { segment: Arc::new(self.segment(segment, None)?), masks: self.masks(&masks)? });
        }
        for (index, masks) in packed.amendments {
            parts.set_loose_masks(index, self.masks(&masks)?);
        }
        let object = Object {
            id,
            definition,
            progress: Arc::default(),
            created: 0,
            dropped: None,
            defined: 0,
            written,
            touched: 0,
            layout: 0,
            expired,
            updates: None,
            parts,
        };
        Ok(Table::new(Arc::new(context), pin, Arc::new(object), provisional)?.at(version))
    }
}
