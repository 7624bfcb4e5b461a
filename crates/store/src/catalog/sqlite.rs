//! The catalog as a file in the database's folder.

use std::io::ErrorKind::{InvalidInput, NotFound, PermissionDenied, ReadOnlyFilesystem, Unsupported};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_io::files;
use parking_lot::Mutex;
use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};

use super::checksums::{self, FIRST_CHECKED_FORMAT, PAGE_BYTES};
use super::sql::{Sql, Values};
use super::{FORMAT_VERSION, SCHEMA, check_format, start};
use crate::folder::Folder;
use crate::sharing::FileLock;
use crate::{Error, Result};

/// "EVKL", in SQLite's header.
const APPLICATION_ID: i64 = 0x4556_4B4C;
const WRITER_CACHE_KB: i64 = 24 << 10;

pub(crate) struct Sqlite {
    folder: Arc<Folder>,
    /// Two connections, so that a reader does not wait for a writer's fsync.
    reader: Mutex<Option<Connection>>,
    writer: Mutex<Option<Connection>>,
}

fn bound<'a>(values: Values<'a>) -> impl rusqlite::Params + 'a {
    rusqlite::params_from_iter(values.iter().map(|it| it.value()))
}

impl Sql for Connection {
    fn query(&self, sql: &'static str, values: Values) -> Result<Vec<Vec<Value>>> {
        let mut query = self.prepare_cached(sql)?;
        let columns = query.column_count();
        Ok(query
            .query_map(bound(values), |row| (0..columns).map(|at| row.get(at)).collect())?
            .collect::<Result<_, _>>()?)
    }

    fn run(&self, sql: &'static str, values: Values) -> Result<()> {
        self.prepare_cached(sql)?.execute(bound(values))?;
        Ok(())
    }

    fn format_version(&self) -> Result<i64> {
        Ok(self.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?)
    }

    fn raise_format(&self) -> Result<()> {
        if self.format_version()? < FIRST_CHECKED_FORMAT {
            checksums::mark_unchecked(self, true)?;
        }
        Ok(self.pragma_update(None, "user_version", FORMAT_VERSION)?)
    }

    fn shrink(&self) -> Result<()> {
        self.query("PRAGMA incremental_vacuum", &[]).map(drop)
    }
}

/// A transaction that is rolled back unless it has been committed. `rusqlite`'s own parses its statements each time.
struct Open<'a>(&'a Connection);

impl<'a> Open<'a> {
    fn begin(connection: &'a Connection, sql: &'static str) -> Result<Self> {
        connection.run(sql, &[]).map(|()| Self(connection))
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            let _ = self.0.run("ROLLBACK", &[]);
        }
    }
}

/// A commit whose sync fails is hidden, but stays whole in the log, where a later recovery would find it. So another is
/// written over it. That holds through a crash even if its own sync fails, but not through a loss of power.
fn commit(connection: &Connection) -> Result<()> {
    let Err(cause) = connection.prepare_cached("COMMIT")?.execute([]) else { return Ok(()) };
    let is_cut_short = cause
        .sqlite_error()
        .is_some_and(|error| error.code == ErrorCode::DiskFull || error.extended_code.get() == ffi::SQLITE_IOERR_WRITE);
    match Error::from(cause) {
        Error::Io(cause) if !is_cut_short && overwrite_failed_commit(connection).is_err() => {
            Err(Error::Io(format!("{cause}; the commit may have happened all the same")))
        }
        error => Err(error),
    }
}

/// SQLite writes only pages that change, and an id that is passed over harms nobody.
fn overwrite_failed_commit(connection: &Connection) -> Result<()> {
    if !connection.is_autocommit() {
        connection.run("ROLLBACK", &[])?;
    }
    connection.run("UPDATE head SET next_id = next_id + 1", &[])
}

impl Sqlite {
    pub fn new(folder: Arc<Folder>) -> Self {
        Self { folder, reader: Mutex::default(), writer: Mutex::default() }
    }

    pub fn exists(&self) -> bool {
        self.folder.catalog().exists()
    }

    pub fn read<T: Default>(&self, read: impl FnOnce(&dyn Sql) -> Result<T>) -> Result<T> {
        let mut reader = self.reader.lock();
        let connection = match &mut *reader {
            Some(connection) => connection,
            None if self.exists() => reader.insert(self.connect().or_else(|error| self.connect_frozen(error))?),
            None => return Ok(T::default()),
        };
        let _transaction = Open::begin(connection, "BEGIN")?;
        read(&*connection)
    }

    /// `None` until something has been read.
    pub fn revision(&self) -> Result<Option<i64>> {
        let reader = self.reader.lock();
        let ask = |connection: &Connection| (connection as &dyn Sql).head::<(i64,)>("SELECT revision FROM head");
        Ok(reader.as_ref().map(ask).transpose()?.map(|(revision,)| revision))
    }

    pub fn write<T>(&self, write: impl FnOnce(&dyn Sql) -> Result<Option<T>>) -> Result<Option<T>> {
        // After an open that failed just once, SQLite goes on read-only for as long as the connection lasts.
        self.write_once(write).inspect_err(|_| [&self.writer, &self.reader].iter().for_each(|it| *it.lock() = None))
    }

    fn write_once<T>(&self, write: impl FnOnce(&dyn Sql) -> Result<Option<T>>) -> Result<Option<T>> {
        let mut writer = self.writer.lock();
        // SQLite's own waiting polls, and can starve a writer.
        let _turn = FileLock::exclusive(&self.folder, "catalog")?;
        let connection = match &mut *writer {
            Some(connection) => connection,
            None => {
                if !self.exists() {
                    self.create(start)?;
                }
                let connection = self.connect()?;
                // A commit under hundreds of views changes more pages than the default of 2 MB holds.
                connection.pragma_update(None, "cache_size", -WRITER_CACHE_KB)?;
                // SQLite syncs the name of a new log too, but ignores a failure.
                sync_if_possible(self.folder.root())?;
                writer.insert(connection)
            }
        };
        let _transaction = Open::begin(connection, "BEGIN IMMEDIATE")?;
        let result = write(&*connection)?;
        if result.is_some() {
            commit(connection)?;
        }
        Ok(result)
    }

    /// The catalog appears whole or not at all, with the rows that `fill` gives it.
    pub fn create(&self, fill: impl FnOnce(&dyn Sql) -> Result<()>) -> Result<()> {
        let path = self.folder.root().join("catalog.new");
        let _ = std::fs::remove_file(&path);
        draft(&path, fill).inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        install(&self.folder, &path)
    }

    fn connect(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        self.prepare(checksums::open(self.folder.catalog(), flags)?)
    }

    /// In a read-only folder SQLite cannot make the files it coordinates through, but then nobody writes either.
    fn connect_frozen(&self, error: Error) -> Result<Connection> {
        let root = self.folder.root();
        if root.join("catalog.sqlite-wal").exists() || tempfile::tempfile_in(root).is_ok() {
            return Err(error);
        }
        let path = self.folder.catalog().to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        self.prepare(checksums::open(format!("file:{path}?immutable=1"), flags)?)
    }

    fn prepare(&self, connection: Connection) -> Result<Connection> {
        connection.busy_timeout(Duration::from_secs(600))?;
        connection.set_prepared_statement_cache_capacity(64);
        if connection.pragma_query_value(None, "application_id", |row| row.get::<_, i64>(0))? != APPLICATION_ID {
            return Err(Error::Invalid(format!("{} is not an evenkeel catalog", self.folder.catalog().display())));
        }
        check_format(&connection, &self.folder)?;
        // SQLite has just recovered any commit whose writer was killed before its sync. None may be shown and then lost.
        let log = self.folder.root().join("catalog.sqlite-wal");
        if log.metadata().is_ok_and(|log| log.len() > 0) {
            sync_if_possible(&log).and_then(|()| sync_if_possible(self.folder.root()))?;
        }
        connection
            .execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 4194304")?;
        Ok(connection)
    }

    /// Deleted rows stay in free pages, in the free parts of other pages, and in the log.
    pub fn rewrite(&self) -> Result<()> {
        let _turn = FileLock::exclusive(&self.folder, "catalog")?;
        let connection = self.connect()?;
        connection.execute_batch("VACUUM")?;
        match connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
            0 => sync_if_possible(&self.folder.root().join("catalog.sqlite-wal")),
            _ => Err(Error::Io("cannot empty catalog.sqlite-wal, since another program keeps reading it".into())),
        }
    }

    /// What SQLite finds wrong with its own file.
    pub fn problems(&self) -> Result<Vec<String>> {
        let sql = "SELECT 'catalog.sqlite: ' || quick_check FROM pragma_quick_check WHERE quick_check <> 'ok'";
        self.read(|catalog| catalog.column(sql, &[]))
    }

    /// The copy has the newest format.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        let connection = self.connect()?;
        checksums::reserve_room(&connection)?;
        connection.execute("VACUUM INTO ?", [path.to_string_lossy()])?;
        let copy = open_draft(path)?;
        checksums::mark_unchecked(&copy, false)?;
        Ok(copy.pragma_update(None, "user_version", FORMAT_VERSION)?)
    }
}

pub(super) fn open_draft(path: &Path) -> Result<Connection> {
    let connection = checksums::open(path, OpenFlags::default())?;
    connection.execute_batch("PRAGMA synchronous = OFF")?;
    Ok(connection)
}

/// Writes a catalog that is not durable yet.
pub(super) fn draft(path: &Path, fill: impl FnOnce(&dyn Sql) -> Result<()>) -> Result<()> {
    let connection = open_draft(path)?;
    checksums::reserve_room(&connection)?;
    connection.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = OFF;
         PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; BEGIN; {SCHEMA}"
    ))?;
    fill(&connection)?;
    Ok(connection.execute_batch("COMMIT")?)
}

/// Makes the SQLite file `draft` the folder's catalog.
pub(crate) fn install(folder: &Folder, draft: &Path) -> Result<()> {
    open_draft(draft)?.execute_batch("PRAGMA journal_mode = WAL")?;
    // A process may have been killed between making one of these folders and syncing its name.
    folder.root().ancestors().skip(1).try_for_each(sync_if_possible)?;
    std::fs::File::open(draft)
        .and_then(|file| file.sync_all())
        .and_then(|()| std::fs::rename(draft, folder.catalog()))
        .and_then(|()| files::sync_folder(folder.root()))
        .map_err(|cause| Error::io("write", &folder.catalog(), cause))
}

/// For a file or folder that others have written, and that may be closed to us.
fn sync_if_possible(path: &Path) -> Result<()> {
    match std::fs::File::open(path).and_then(|file| file.sync_all()) {
        Err(cause)
            if !matches!(
                cause.kind(),
                NotFound | PermissionDenied | InvalidInput | ReadOnlyFilesystem | Unsupported
            ) =>
        {
            Err(Error::io("sync", path, cause))
        }
        _ => Ok(()),
    }
}
