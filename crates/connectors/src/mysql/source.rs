//! A MySQL server as a source: its snapshots and its binlog.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::datatypes::DataType;
use evenkeel_engine::service::Link;
use futures::{FutureExt, StreamExt};
use mysql_async::binlog::events::{Event as Logged, EventData, RowsEventData};
use mysql_async::binlog::row::BinlogRow;
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest, Sid};
use tokio::runtime::Runtime;

use super::connection::{Address, Connection};
use super::gtid::GtidSet;
use super::values::Kind;
use super::{catalog, quoted, statements};
use crate::fault::{Fault, Result, stuck};
use crate::mirror::{
    EachRow, End, Event, Mirror, Position, Purpose, Selection, Shape, Snapshot, Upstream, Value, lost,
};
use crate::settings::required;

const QUIET: Duration = Duration::from_millis(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
const NOW: &str = "SELECT @@global.gtid_executed, CAST(unix_timestamp(now(6)) * 1000000 AS SIGNED)";

pub struct Settings {
    address: Address,
    pub selection: Selection,
    pub ignores_cascades: bool,
}

pub struct Source {
    link: Link,
    settings: Settings,
    connection: Connection,
    copying: Option<Connection>,
    log: Option<(BinlogStream, Arc<Runtime>)>,
    heard: Instant,
    applied: GtidSet,
    transaction: Option<Transaction>,
}

struct Transaction {
    origin: String,
    number: u64,
    /// A definition is a transaction of one statement, with no `BEGIN`.
    has_begun: bool,
    /// Its rows are logged when it is prepared, and it may yet be rolled back.
    is_prepared: bool,
}

impl Settings {
    pub fn of(link: &Link) -> Result<Self> {
        let options = link.options()?;
        let address = Address::parse(required(&options, "url")?)?;
        Ok(Self {
            selection: Selection::parse(link, &options, address.database())?,
            ignores_cascades: options
                .one_of("foreign_key_cascades", &[("refuse", false), ("ignore", true)])?
                .unwrap_or(false),
            address,
        })
    }
}

/// A `TIMESTAMP` is an instant.
pub fn data_type(declared: &str) -> Option<DataType> {
    match declared.split('(').next() {
        Some("timestamp") => evenkeel_formats::postgresql_type("timestamptz"),
        Some("vector") => Some(DataType::Binary),
        _ => evenkeel_formats::mysql_type(declared),
    }
}

fn executed(connection: &mut Connection) -> Result<(GtidSet, i64)> {
    let (text, time): (String, i64) = connection.first(NOW)?;
    Ok((GtidSet::parse(&text).ok_or_else(|| Fault::Stuck(format!("{text} is not a GTID set")))?, time))
}

/// One row's values as text.
#[derive(Default)]
struct Texts {
    text: String,
    spans: Vec<Option<(usize, usize)>>,
}

impl Texts {
    fn fill(
        &mut self,
        kinds: &[Kind],
        write: impl Fn(usize, &Kind, &mut String) -> Option<bool>,
    ) -> Option<Vec<Value<'_>>> {
        self.text.clear();
        self.spans.clear();
        for (at, kind) in kinds.iter().enumerate() {
            let start = self.text.len();
            self.spans.push(write(at, kind, &mut self.text)?.then_some((start, self.text.len())));
        }
        Some(
            self.spans
                .iter()
                .map(|span| span.map_or(Value::Null, |(start, end)| Value::Text(&self.text[start..end])))
                .collect(),
        )
    }

    /// `Some(None)` for no row, and `None` for one that is not whole.
    fn of_logged(&mut self, kinds: &[Kind], row: &Option<BinlogRow>) -> Option<Option<Vec<Value<'_>>>> {
        let Some(row) = row else { return Some(None) };
        self.fill(kinds, |at, kind, out| kind.write_logged(row.as_ref(at)?, out)).map(Some)
    }
}

impl Source {
    pub fn connect(link: &Link) -> Result<Self> {
        let settings = Settings::of(link)?;
        let mut connection = Connection::open(&settings.address)?;
        catalog::preflight(&mut connection)?;
        let (copying, log, applied, transaction) = Default::default();
        Ok(Self { link: link.clone(), settings, connection, copying, log, heard: Instant::now(), applied, transaction })
    }

    fn receive(&mut self) -> Result<Option<Logged>> {
        const LOG_IS_GONE: u16 = 1236;
        let (stream, runtime) = self.log.as_mut().ok_or(Fault::Interrupted)?;
        let ready = runtime.block_on(async {
            match stream.next().now_or_never() {
                Some(ready) => Some(ready),
                None => tokio::time::timeout(QUIET, stream.next()).await.ok(),
            }
        });
        match ready {
            None if self.heard.elapsed() > LONGEST_SILENCE => Err(Fault::Passing("MySQL has fallen silent".into())),
            None => Ok(None),
            Some(None) => Err(Fault::Passing("MySQL has ended the stream".into())),
            Some(Some(Err(mysql_async::Error::Server(error)))) if error.code == LOG_IS_GONE => {
                stuck(lost(&self.link, format!("the binlog cannot be read from our position ({})", error.message)))
            }
            Some(Some(event)) => {
                self.heard = Instant::now();
                Ok(Some(event?))
            }
        }
    }

    fn rows(&self, event: &RowsEventData, mirror: &mut Mirror) -> Result<()> {
        let map = self.log.as_ref().and_then(|(stream, _)| stream.get_tme(event.table_id()));
        let Some(map) = map else { return stuck("MySQL has sent a row of no known table") };
        let is_own =
            |it: &Shape| it.name.as_bytes() == map.table_name_raw() && it.schema.as_bytes() == map.database_name_raw();
        let Some(at) = mirror.shapes().position(is_own) else { return Ok(()) };
        let kinds: Vec<Kind> = mirror.shape(at).columns.iter().map(Kind::of).collect();
        let images = event.columns_before_image().into_iter().chain(event.columns_after_image());
        if images.into_iter().any(|present| present.count_ones() < kinds.len() || present[..kinds.len()].not_all()) {
            mirror.distrust(at, "its log has rows that are not whole");
        }
        let (mut before, mut after) = (Texts::default(), Texts::default());
        for pair in event.rows(map) {
            if mirror.is_stale(at) {
                break;
            }
            let (old, new) =
                pair.map_err(|cause| Fault::Stuck(format!("a row of the binlog cannot be read: {cause}")))?;
            match before.of_logged(&kinds, &old).zip(after.of_logged(&kinds, &new)) {
                Some((old, new)) => mirror.change(at, old.as_deref(), new.as_deref())?,
                None => mirror.distrust(at, "its log has values that are not whole"),
            }
        }
        Ok(())
    }

    /// Returns whether the statement ends its transaction.
    fn statement(&mut self, sql: &str, database: &str, mirror: &mut Mirror) -> Result<bool> {
        let Some(transaction) = &mut self.transaction else { return Ok(false) };
        let starts = |words: &str| sql.get(..words.len()).is_some_and(|start| start.eq_ignore_ascii_case(words));
        if sql == "BEGIN" || starts("XA START") || sql.ends_with(" START TRANSACTION") {
            (transaction.has_begun, transaction.is_prepared) = (true, starts("XA"));
        } else if starts("XA COMMIT") || starts("ROLLBACK") {
            (0..mirror.shapes().count())
                .for_each(|at| mirror.distrust(at, "an XA or partly undone transaction may have changed it"));
        } else if sql != "COMMIT" && !starts("XA ") {
            let (connection, settings) = (&mut self.connection, &self.settings);
            statements::apply(sql, database, mirror, &mut |shape| {
                catalog::describe(connection, settings, std::slice::from_mut(shape))
            })?;
        }
        Ok(!transaction.has_begun || sql == "COMMIT" || sql == "ROLLBACK")
    }
}

impl Upstream for Source {
    /// GTIDs name their own servers, and so survive a failover.
    fn identity(&self) -> String {
        String::new()
    }

    fn selection(&self) -> &Selection {
        &self.settings.selection
    }

    fn typing(&self) -> fn(&str) -> Option<DataType> {
        data_type
    }

    fn catalog(&mut self, known: &[Shape]) -> Result<Vec<Shape>> {
        catalog::read(&mut self.connection, &self.settings, known)
    }

    fn end(&mut self) -> Result<End> {
        executed(&mut self.connection).map(|(set, time)| End { number: set.size(), time, retained_bytes: None })
    }

    /// Commits wait for the moment that it takes to open the snapshot and to note its position.
    fn snapshot(&mut self, _: Purpose, known: &[Shape]) -> Result<Snapshot> {
        let mut connection = Connection::open(&self.settings.address)?;
        connection
            .run("SET lock_wait_timeout = 5, max_execution_time = 0, transaction_isolation = 'REPEATABLE-READ'")?;
        connection.run("FLUSH TABLES WITH READ LOCK")?;
        connection.run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")?;
        let ((set, time), shapes) =
            (executed(&mut connection)?, catalog::read(&mut connection, &self.settings, known)?);
        // Having been opened, a table cannot be altered until the snapshot ends.
        shapes.iter().try_for_each(|shape| connection.run(&format!("SELECT 1 FROM {} LIMIT 0", shape.id)))?;
        connection.run("UNLOCK TABLES")?;
        self.copying = Some(connection);
        Ok(Snapshot { position: set.position(), time, shapes })
    }

    /// As a prepared statement, since only the binary protocol gives a `FLOAT` all its digits.
    fn copy(&mut self, table: &Shape, each: EachRow) -> Result<()> {
        let Connection { inner, runtime } = self.copying.as_mut().ok_or(Fault::Interrupted)?;
        let columns: Vec<String> = table.columns.iter().map(|column| quoted(&column.name)).collect();
        let (kinds, mut texts): (Vec<Kind>, _) = (table.columns.iter().map(Kind::of).collect(), Texts::default());
        let mut result =
            runtime.block_on(inner.exec_iter(format!("SELECT {} FROM {}", columns.join(", "), table.id), ()))?;
        while let Some(row) = runtime.block_on(result.next())? {
            let values = texts.fill(&kinds, |at, kind, out| kind.write_selected(row.as_ref(at)?, out));
            each(
                &values.ok_or_else(|| {
                    Fault::Stuck(format!("{} has JSON that nests more than 128 levels deep", table.id))
                })?,
            )?;
        }
        Ok(())
    }

    fn close_snapshot(&mut self) -> Result<()> {
        self.heard = Instant::now();
        self.copying.take().map_or(Ok(()), |Connection { inner, runtime }| Ok(runtime.block_on(inner.disconnect())?))
    }

    fn start(&mut self, from: &Position) -> Result<()> {
        self.applied = GtidSet::parse(&from.text).unwrap_or_default();
        if !executed(&mut self.connection)?.0.contains(&self.applied) {
            return stuck(lost(&self.link, format!("the server lacks some of the transactions {}", from.text)));
        }
        let origins = self.applied.entries().map(|entry| entry.parse::<Sid>()).collect::<Result<Vec<_>, _>>();
        let origins = origins.map_err(|cause| Fault::Stuck(format!("{} is not a GTID set: {cause}", from.text)))?;
        let mut connection = Connection::open(&self.settings.address)?;
        connection.run("SET @source_heartbeat_period = 1000000000, @master_heartbeat_period = 1000000000")?;
        // Two readers with one id would throw each other out.
        let request = BinlogStreamRequest::new(fastrand::u32(1 << 30..)).with_gtid().with_gtid_set(origins);
        let Connection { inner, runtime } = connection;
        (self.log, self.heard) = (Some((runtime.block_on(inner.get_binlog_stream(request))?, runtime)), Instant::now());
        Ok(())
    }

    fn next(&mut self, mirror: &mut Mirror) -> Result<Event> {
        let Some(event) = self.receive()? else {
            return Ok(if self.transaction.is_some() { Event::Within } else { Event::Idle(self.applied.size()) });
        };
        let data = event
            .read_data()
            .map_err(|cause| Fault::Stuck(format!("an event of the binlog cannot be read: {cause}")))?;
        let is_prepared = self.transaction.as_ref().is_some_and(|transaction| transaction.is_prepared);
        let ends = match data {
            Some(EventData::GtidEvent(_)) if self.transaction.is_some() => {
                return stuck("a transaction of the binlog has no end");
            }
            Some(EventData::GtidEvent(gtid)) => {
                let id = hex::encode(gtid.sid());
                let server = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &id[part]).join("-");
                let origin = gtid.tag().map_or(server.clone(), |tag| format!("{server}:{}", tag.as_str()));
                mirror.begin(self.applied.size() + 1, gtid.original_commit_timestamp() as i64);
                self.transaction =
                    Some(Transaction { origin, number: gtid.gno(), has_begun: false, is_prepared: false });
                false
            }
            Some(EventData::AnonymousGtidEvent(_) | EventData::IncidentEvent(_)) => {
                return stuck(lost(&self.link, "the binlog has a gap, or a transaction without a GTID".into()));
            }
            Some(EventData::RowsEvent(rows)) if !is_prepared => self.rows(&rows, mirror).map(|()| false)?,
            Some(EventData::QueryEvent(query)) => self.statement(&query.query(), &query.schema(), mirror)?,
            Some(EventData::ExecuteLoadQueryEvent(load)) => self.statement(&load.query(), &load.schema(), mirror)?,
            Some(EventData::XaPrepareLogEvent(body)) => {
                let is_one_phase = body.first() == Some(&1);
                is_one_phase.then(|| self.statement("XA COMMIT", "", mirror)).transpose().map(|_| true)?
            }
            Some(EventData::XidEvent(_)) => true,
            _ => false,
        };
        if let Some(Transaction { origin, number, .. }) = self.transaction.take_if(|_| ends) {
            self.applied.add(&origin, (number, number));
            mirror.end();
        }
        Ok(if self.transaction.is_some() { Event::Within } else { Event::Between(self.applied.size()) })
    }

    fn position(&self) -> Position {
        self.applied.position()
    }

    fn can_follow(&mut self, known: &Shape, now: &Shape) -> Result<bool> {
        Ok(catalog::is_alike(known, now))
    }
}
