//! The data files and deletion vectors of a published table. Each is named by what it holds, and so written once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use evenkeel_formats::{WriteOptions, Writer, convert};
use evenkeel_io::files;
use evenkeel_store::{StoredRows, Table};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::schema::Published;
use crate::Result;

const BITMAP_MAGIC: u32 = 1_681_511_377;

/// The files that a table's folder holds already.
pub(super) struct Present {
    sizes: HashMap<PathBuf, u64>,
    /// Otherwise the storage is asked about each file that `sizes` lacks.
    is_complete: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Added {
    pub path: String,
    pub size: u64,
    pub rows: u32,
    /// The file of its deletion vector, and the log's description of that.
    pub deleted: Option<(String, serde_json::Value)>,
}

impl Present {
    pub fn listed(folder: &Path) -> Result<Self> {
        Ok(Self {
            sizes: files::list(folder)?.into_iter().map(|file| (file.path, file.size)).collect(),
            is_complete: true,
        })
    }

    /// For a folder that is too large to be listed each time. `known` have been published.
    pub fn at_least<'a>(folder: &Path, known: impl Iterator<Item = &'a Added>) -> Self {
        Self { sizes: known.map(|file| (folder.join(&file.path), file.size)).collect(), is_complete: false }
    }

    fn size(&self, path: &Path) -> Result<Option<u64>> {
        match self.sizes.get(path) {
            None if !self.is_complete => Ok(files::stat(path)?.map(|file| file.size)),
            size => Ok(size.copied()),
        }
    }
}

impl Added {
    /// Of the file and of its deletion vector.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.path].into_iter().chain(self.deleted.as_ref().map(|(name, _)| name))
    }
}

pub(super) fn add(
    table: &Table,
    stored: &StoredRows,
    schema: &Published,
    folder: &Path,
    present: &Present,
) -> Result<Added> {
    let columns = &table.def().columns;
    let own = stored.file.as_ref().filter(|(_, stored)| schema.fits(columns, stored));
    let name = match own {
        Some(_) => format!("{}.parquet", stored.id),
        None => format!("{}-{:016x}.parquet", stored.id, xxh3_64(&serde_json::to_vec(columns)?)),
    };
    let path = folder.join(&name);
    let size = present.size(&path)?;
    // A file system without hard links gets a copy.
    if size.is_none() && own.is_none_or(|(file, _)| files::link(file, &path).is_err()) {
        let mut writer = Writer::create(&path, schema.arrow.clone(), &WriteOptions::default())?;
        for frame in table.read_stored(stored)? {
            let (frame, fields) = (frame?, columns.iter().zip(schema.arrow.fields()));
            let values =
                fields.map(|(column, field)| Ok(convert(&frame.values(column)?, field.data_type(), "+00:00")?));
            writer.write(&RecordBatch::try_new(schema.arrow.clone(), values.collect::<Result<_>>()?)?)?;
        }
        writer.finish()?;
    }
    let deleted = (!stored.masked.is_empty()).then(|| deletion_vector(stored, folder, present)).transpose()?;
    let size = match size {
        Some(size) => size,
        None => files::stat(&path)?.map_or(0, |file| file.size),
    };
    Ok(Added { size, path: name, rows: stored.rows, deleted })
}

/// A 64-bit Roaring bitmap of one 32-bit part, between its length and its checksum.
fn deletion_vector(stored: &StoredRows, folder: &Path, present: &Present) -> Result<(String, serde_json::Value)> {
    let mut bitmap = [&BITMAP_MAGIC.to_le_bytes()[..], &1_u64.to_le_bytes(), &0_u32.to_le_bytes()].concat();
    stored.masked.serialize_into(&mut bitmap)?;
    let id = xxh3_128(&bitmap);
    let name = format!("deletion_vector_{}.bin", guid(id));
    if present.size(&folder.join(&name))?.is_none() {
        let (length, checksum) = ((bitmap.len() as u32).to_be_bytes(), crc32fast::hash(&bitmap).to_be_bytes());
        files::write_whole(&folder.join(&name), [&[1], &length[..], &bitmap, &checksum].concat().as_slice())?;
    }
    let description = serde_json::json!({
        "storageType": "u", "pathOrInlineDv": z85(id), "offset": 1, "sizeInBytes": bitmap.len(), "cardinality": stored.masked.len(),
    });
    Ok((name, description))
}

pub(super) fn guid(id: u128) -> String {
    let digits = format!("{id:032x}");
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}

fn z85(id: u128) -> String {
    const DIGITS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
    let words = (0..4).rev().map(|word| (id >> (32 * word)) as u32);
    words
        .flat_map(|word| (0..5).rev().map(move |place| char::from(DIGITS[(word / 85_u32.pow(place) % 85) as usize])))
        .collect()
}
