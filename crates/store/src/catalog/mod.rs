//! The catalog: one SQLite database that says which segments and masks make up each table.

mod load;
mod log;
mod save;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior};
use xxhash_rust::xxh3::xxh3_64;

pub use self::log::LogEntry;
pub(crate) use self::save::Writer;
use crate::folder::{Folder, sync_folder};
use crate::{Error, Locks, Result};

/// The newest format that this build reads, and the one that it writes.
pub const FORMAT_VERSION: i64 = 1;
/// "EVKL", in SQLite's header.
const APPLICATION_ID: i64 = 0x4556_4B4C;

pub(crate) struct Catalog {
    folder: Arc<Folder>,
    /// Two connections, so that a reader does not wait for a writer's fsync.
    reader: Mutex<Option<Connection>>,
    writer: Mutex<Option<Connection>>,
}

impl Catalog {
    pub fn new(folder: Arc<Folder>) -> Self {
        Self { folder, reader: Mutex::default(), writer: Mutex::default() }
    }

    pub fn exists(&self) -> bool {
        self.folder.catalog().exists()
    }

    /// Runs `read` on one consistent state of the catalog. Until the first write there is none, and it is skipped.
    pub fn read<T: Default>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let mut reader = self.reader.lock();
        let connection = match &mut *reader {
            Some(connection) => connection,
            None if self.exists() => reader.insert(self.connect().or_else(|error| self.connect_frozen(error))?),
            None => return Ok(T::default()),
        };
        let transaction = connection.transaction()?;
        read(&transaction)
    }

    /// Runs `write` in one durable transaction, which is committed if it returns `Some`.
    pub fn write<T>(&self, write: impl FnOnce(&mut Writer) -> Result<Option<T>>) -> Result<Option<T>> {
        let mut writer = self.writer.lock();
        // SQLite's own waiting polls, and can starve a writer.
        let _turn = Locks::exclusive(&self.folder, "catalog")?;
        let connection = match &mut *writer {
            Some(connection) => connection,
            None => {
                self.create()?;
                writer.insert(self.connect()?)
            }
        };
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        self.check_format(&transaction)?;
        let mut edit = Writer::new(&transaction)?;
        let result = write(&mut edit)?;
        if result.is_some() {
            edit.finish()?;
            transaction.commit()?;
        }
        Ok(result)
    }

    /// The catalog appears whole or not at all.
    fn create(&self) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        let draft = self.folder.root().join("catalog.new");
        let _ = std::fs::remove_file(&draft);
        let connection = Connection::open(&draft)?;
        connection.execute_batch(&format!(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; {}",
            include_str!("schema.sql")
        ))?;
        drop(connection);
        install(&self.folder, &draft)
    }

    fn connect(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        self.prepare(Connection::open_with_flags(self.folder.catalog(), flags)?)
    }

    /// In a read-only folder SQLite cannot make the files it coordinates through, but then nobody writes either.
    fn connect_frozen(&self, error: Error) -> Result<Connection> {
        let root = self.folder.root();
        if root.join("catalog.sqlite-wal").exists() || tempfile::tempfile_in(root).is_ok() {
            return Err(error);
        }
        let path = self.folder.catalog().to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        self.prepare(Connection::open_with_flags(format!("file:{path}?immutable=1"), flags)?)
    }

    fn prepare(&self, connection: Connection) -> Result<Connection> {
        connection.busy_timeout(Duration::from_secs(600))?;
        connection.set_prepared_statement_cache_capacity(64);
        let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        let root = self.folder.root().display();
        if pragma("application_id")? != APPLICATION_ID {
            return Err(Error::Invalid(format!("{root} is not an evenkeel database")));
        }
        self.check_format(&connection)?;
        connection
            .execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 4194304")?;
        Ok(connection)
    }

    /// Asked again at each new revision, since a newer build may upgrade the catalog while this one has it open.
    fn check_format(&self, connection: &Connection) -> Result<()> {
        let format: i64 = connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?;
        if format > FORMAT_VERSION {
            return Err(Error::Invalid(format!(
                "{} has format version {format}, and this evenkeel reads up to {FORMAT_VERSION}: upgrade evenkeel",
                self.folder.root().display()
            )));
        }
        Ok(())
    }

    pub fn blob(&self, id: i64) -> Result<Vec<u8>> {
        let found = self.read(|catalog| {
            let mut query = catalog.prepare_cached("SELECT data, checksum FROM blobs WHERE id = ?")?;
            Ok(query.query_row([id], |row| Ok((row.get::<_, Vec<u8>>(0)?, row.get::<_, i64>(1)?))).optional()?)
        })?;
        match found {
            Some((data, checksum)) if xxh3_64(&data) as i64 == checksum => Ok(data),
            _ => Err(Error::Corrupt(format!("blob {id} of catalog.sqlite is missing or does not match its checksum"))),
        }
    }

    /// Writes a consistent copy of the catalog to `path`, marked as a backup.
    pub fn copy_to(&self, path: &std::path::Path) -> Result<()> {
        self.connect()?.execute("VACUUM INTO ?", [path.to_string_lossy()])?;
        Connection::open(path)?.execute("UPDATE head SET backed_up_at = version", [])?;
        Ok(())
    }
}

/// Makes the SQLite file `draft` the folder's catalog.
pub(crate) fn install(folder: &Folder, draft: &std::path::Path) -> Result<()> {
    Connection::open(draft)?.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")?;
    let moved = std::fs::File::open(draft)
        .and_then(|file| file.sync_all())
        .and_then(|()| std::fs::rename(draft, folder.catalog()));
    moved.map_err(|cause| Error::io("write", &folder.catalog(), cause))?;
    sync_folder(folder.root())
}
