//! The catalog: a SQL database that says which segments and masks make up each table.

mod checksums;
mod copy;
mod load;
mod log;
mod postgres;
mod progress;
mod save;
mod session;
mod sql;
mod sqlite;
mod wal;

use std::ops::RangeInclusive;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

pub use self::log::LogEntry;
pub(crate) use self::postgres::Postgres;
pub(crate) use self::save::Writer;
pub(crate) use self::session::Session;
pub(crate) use self::sql::{Sql, values};
pub(crate) use self::sqlite::{Sqlite, install};
use crate::folder::Folder;
use crate::parts::Parts;
use crate::store::random;
use crate::{Error, ObjectId, Result};

/// The newest format that this build reads, and the one that it gives every catalog that it writes to.
pub const FORMAT_VERSION: i64 = 3;
const SCHEMA: &str = include_str!("schema.sql");
/// The row of `segments` with this id names the table's root.
const ROOT_ID: i64 = 0;

/// What a row of `masks` belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Masked {
    /// A loose segment, by its id.
    Loose(i64),
    /// A file in a manifest, by its index.
    Listed(usize),
}

impl Masked {
    pub fn of(parts: &Parts, index: usize) -> Result<Self> {
        let Some(at) = index.checked_sub(parts.first_loose()) else { return Ok(Self::Listed(index)) };
        parts.loose[at].segment.id.map(Self::Loose).ok_or_else(|| Error::Internal("a mask precedes its segment".into()))
    }

    fn encode(self) -> i64 {
        match self {
            Self::Loose(id) => id,
            Self::Listed(index) => -1 - index as i64,
        }
    }

    fn decode(number: i64) -> Self {
        usize::try_from(-1 - number).map_or(Self::Loose(number), Self::Listed)
    }
}

pub(crate) struct Catalog {
    folder: Arc<Folder>,
    home: Home,
}

enum Home {
    Folder(Box<Sqlite>),
    Server(Arc<Postgres>),
    /// As for a worker, which is sent all that it needs.
    OutOfReach,
}

impl Catalog {
    pub fn new(folder: Arc<Folder>, server: Option<Arc<Postgres>>) -> Self {
        Self { home: server.map_or_else(|| Home::Folder(Sqlite::new(folder.clone()).into()), Home::Server), folder }
    }

    pub fn out_of_reach(folder: Arc<Folder>) -> Self {
        Self { folder, home: Home::OutOfReach }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.home, Home::Server(_))
    }

    pub fn exists(&self) -> bool {
        match &self.home {
            Home::Folder(sqlite) => sqlite.exists(),
            _ => true,
        }
    }

    /// Comes before any data file is written, so that files without a catalog can only mean that it was lost.
    pub fn ensure(&self) -> Result<()> {
        if self.exists() { Ok(()) } else { self.write(|_| Ok(None::<()>)).map(drop) }
    }

    /// Runs `read` on one consistent state of the catalog. Until the first write there is none, and it is skipped.
    pub fn read<T: Default>(&self, read: impl FnOnce(&dyn Sql) -> Result<T>) -> Result<T> {
        match &self.home {
            Home::Folder(sqlite) => sqlite.read(read),
            Home::Server(postgres) => postgres.read(read),
            Home::OutOfReach => Err(out_of_reach()),
        }
    }

    /// Runs `write` in one durable transaction, which is committed if it returns `Some`.
    pub fn write<T>(&self, write: impl FnOnce(&mut Writer) -> Result<Option<T>>) -> Result<Option<T>> {
        let edit = |catalog: &dyn Sql| {
            // Older builds must keep out, since they would drop the fields that they do not know.
            if check_format(catalog, &self.folder)? < FORMAT_VERSION {
                catalog.run("CREATE INDEX IF NOT EXISTS object_revisions ON objects (revision)", &[])?;
                catalog.run("CREATE INDEX IF NOT EXISTS log_versions ON log (version)", &[])?;
                catalog.raise_format()?;
            }
            let mut writer = Writer::new(catalog)?;
            write(&mut writer)?.map(|result| writer.finish().map(|()| result)).transpose()
        };
        match &self.home {
            Home::Folder(sqlite) => sqlite.write(edit),
            Home::Server(postgres) => postgres.write(edit),
            Home::OutOfReach => Err(out_of_reach()),
        }
    }

    /// The latest revision, where asking for it alone costs less than a transaction does.
    pub fn revision_at_hand(&self) -> Result<Option<i64>> {
        match &self.home {
            Home::Folder(sqlite) => sqlite.revision(),
            _ => Ok(None),
        }
    }

    /// Must come before the first read, at which SQLite would drop what it cannot recover.
    pub fn check_log(&self) -> Result<()> {
        match &self.home {
            Home::Folder(_) => wal::check(&self.folder.root().join("catalog.sqlite-wal")),
            _ => Ok(()),
        }
    }

    /// Has the catalog's own files keep nothing of what has been deleted from it.
    pub fn rewrite(&self) -> Result<()> {
        match &self.home {
            Home::Folder(sqlite) => sqlite.rewrite(),
            Home::Server(postgres) => {
                postgres.using(|it| it.script("VACUUM FULL blobs, log, objects, statuses".into()))
            }
            Home::OutOfReach => Err(out_of_reach()),
        }
    }

    pub fn problems(&self) -> Result<Vec<String>> {
        match &self.home {
            Home::Folder(sqlite) => sqlite.problems(),
            _ => Ok(Vec::new()),
        }
    }

    /// The sound summaries of the object's loose files with these ids. A file that has been compacted away is left out.
    pub fn summaries(&self, object: ObjectId, ids: RangeInclusive<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        let sql = "SELECT segments.id, data, checksum FROM segments JOIN blobs ON blobs.id = summary
                   WHERE object = ?1 AND segments.id BETWEEN ?2 AND ?3";
        let rows: Vec<(i64, Vec<u8>, i64)> =
            self.read(|catalog| catalog.rows(sql, &[&object, ids.start(), ids.end()]))?;
        let sound = rows.into_iter().filter(|(_, data, checksum)| xxh3_64(data) as i64 == *checksum);
        Ok(sound.map(|(id, data, _)| (id, data)).collect())
    }

    pub fn blob(&self, id: i64) -> Result<Vec<u8>> {
        let sql = "SELECT data, checksum FROM blobs WHERE id = ?1";
        match self.read(|catalog| catalog.row::<(Vec<u8>, i64)>(sql, &[&id]))? {
            Some((data, checksum)) if xxh3_64(&data) as i64 == checksum => Ok(data),
            _ => {
                let place = if self.is_shared() { "the catalog" } else { "catalog.sqlite" };
                Err(Error::Corrupt(format!("blob {id} of {place} is missing or does not match its checksum")))
            }
        }
    }
}

fn out_of_reach() -> Error {
    Error::Internal("a worker needs the catalog".into())
}

/// Fills the tables of a database that has had no commit.
pub(crate) fn start(catalog: &dyn Sql) -> Result<()> {
    catalog.run("INSERT INTO head VALUES (?1, 0, 0, 0, 0, 1, NULL)", &[&format!("{:016x}{:016x}", random(), random())])
}

/// Asked again at each new revision, since a newer build may upgrade the catalog while this one has it open.
fn check_format(catalog: &dyn Sql, folder: &Folder) -> Result<i64> {
    match catalog.format_version()? {
        format if format > FORMAT_VERSION => Err(Error::Invalid(format!(
            "{} has format version {format}, and this evenkeel reads up to {FORMAT_VERSION}: upgrade evenkeel",
            folder.root().display()
        ))),
        format => Ok(format),
    }
}
