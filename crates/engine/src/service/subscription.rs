//! Follows the changes of a table or a materialized view. It keeps nothing: a client resumes by naming a version.

use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};
use evenkeel_store::ObjectId;

use crate::sql::{Name, Options, quote_name};
use crate::{Connection, Error, Outcome, Result, Rows, catalog};

/// The commits to a busy table are read together, so that its subscribers leave time to its writers.
const PAUSE: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(250);

/// Its rows have `_version`, `_change`, and the columns that the table had at the start.
pub struct Subscription {
    name: Name,
    id: ObjectId,
    /// The table and its columns, as SQL.
    table: String,
    columns: String,
    schema: SchemaRef,
    /// All changes up to this one have been given.
    version: i64,
    owes_initial_rows: bool,
    announced: Option<i64>,
    /// The version of the database in which the table was last seen to have no news. `None` while it may have some.
    quiet_at: Option<i64>,
}

pub enum Event {
    /// Of one version.
    Rows(RecordBatch),
    /// All changes up to this version have been given.
    Commit(i64),
}

fn rows(connection: &mut Connection, query: &str) -> Result<Rows> {
    match connection.execute(query).map_err(Error::without_place)? {
        Outcome::Rows(rows) => Ok(rows),
        _ => Err(Error::internal("a query gave no rows")),
    }
}

impl Subscription {
    pub const OPTIONS: [&str; 2] = ["from_version", "show_initial_rows"];

    pub fn start(connection: &mut Connection, name: &Name, options: &Options) -> Result<Self> {
        if connection.in_transaction() {
            return Err(Error::invalid("a transaction sees no new commits: subscribe outside one, with autocommit on"));
        }
        let name = &connection.locate(name.clone())?;
        let ((id, _, latest), qualified) = (connection.progress_of(name)?, catalog::qualify(name));
        let table = format!("{}.{}", quote_name(&qualified.schema), quote_name(&qualified.name));
        let own = rows(connection, &format!("SELECT * FROM {table} LIMIT 0"))?.schema();
        let columns = own.fields().iter().map(|field| quote_name(field.name())).collect::<Vec<_>>().join(", ");
        if let Some(taken) = ["_version", "_change"].iter().find(|name| own.index_of(name).is_ok()) {
            return Err(Error::invalid(format!(
                "{name} has a column {taken}, which a subscription needs for itself: rename it"
            )));
        }
        let version =
            options.number::<u64>("from_version")?.map_or(latest, |version| version.min(i64::MAX as u64) as i64);
        let owes_initial_rows = options.bool("show_initial_rows")?.unwrap_or(false);
        let mut subscription = Self {
            name: name.clone(),
            id,
            table,
            columns,
            schema: own,
            version,
            owes_initial_rows,
            announced: None,
            quiet_at: None,
        };
        // An empty range fails as any other would if the version is not retained.
        subscription.schema = rows(connection, &subscription.changes(version))?.schema();
        Ok(subscription)
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn changes(&self, to: i64) -> String {
        let Self { table, columns, version, .. } = self;
        format!(
            "SELECT _version, _change, {columns} FROM {table}@incr(type => 'detail', from_version => {version}, to_version => {to})"
        )
    }

    /// Gives what has happened since the last call to `take`, in order, and returns whether anything has.
    pub fn relay<E: From<Error>>(
        &mut self,
        connection: &mut Connection,
        mut take: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<bool, E> {
        let mut open = None;
        for batch in self.poll(connection)?.into_iter().flatten() {
            let (batch, mut start) = (batch?, 0);
            for run in batch.column(0).as_primitive::<Int64Type>().values().chunk_by(|a, b| a == b) {
                if let Some(done) = open.replace(run[0]).filter(|done| *done != run[0]) {
                    take(Event::Commit(done))?;
                }
                take(Event::Rows(batch.slice(start, run.len())))?;
                start += run.len();
            }
        }
        let has_moved = self.announced.replace(self.version) != Some(self.version);
        if has_moved {
            take(Event::Commit(self.version))?;
        }
        Ok(has_moved)
    }

    /// Returns once there may be something to relay, or else soon enough for the caller to notice that its client has gone.
    pub fn wait(&mut self, connection: &Connection) -> Result<()> {
        match self.quiet_at {
            Some(version) if connection.await_change(self.id, version, LONGEST_WAIT)? => self.quiet_at = None,
            Some(_) => {}
            None => std::thread::sleep(PAUSE),
        }
        Ok(())
    }

    /// The version with which the rows of the last `poll` end.
    pub fn version(&self) -> i64 {
        self.version
    }

    /// The changes since the last call, for a caller that reads them at its own pace. They end with a whole commit.
    pub fn poll(&mut self, connection: &mut Connection) -> Result<Option<Rows>> {
        if std::mem::take(&mut self.owes_initial_rows) {
            let Self { table, columns, version, .. } = &self;
            let query = format!(
                "SELECT {version} AS _version, 'APPEND' AS _change, {columns} FROM {table} FOR VERSION AS OF {version}"
            );
            return rows(connection, &query).map(Some);
        }
        if self.quiet_at.is_some() {
            return Ok(None);
        }
        match connection.progress_of(&self.name)? {
            (id, ..) if id != self.id => {
                Err(Error::invalid(format!("{} has been replaced by another: subscribe afresh", self.name)))
            }
            (_, written, latest) if written <= self.version => {
                self.quiet_at = Some(latest);
                Ok(None)
            }
            (_, written, _) => {
                let changes = rows(connection, &self.changes(written))?;
                self.version = written;
                Ok(Some(changes))
            }
        }
    }
}
