//! A PostgreSQL database as a source: its slot, its publication, its snapshots and its stream.

use evenkeel_io::postgres::Address;
use std::collections::HashMap;
use std::time::Duration;

use arrow::datatypes::DataType;
use evenkeel_engine::service::Link;

use super::address;
use super::catalog::{self, Publication};
use super::client::Client;
use super::pgoutput::{self, Message};
use super::stream::Stream;
use super::{escape_identifier, escape_literal, lsn_text, parse_lsn, qualified};
use crate::fault::{Fault, Result, stuck};
use crate::mirror::{EachRow, End, Event, Mirror, Position, Purpose, Selection, Shape, Snapshot, Upstream, lost};

const OWN_NAMES: (&str, &str) = ("search_path", "pg_catalog");
const MICROS_NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1e6)::int8";

pub struct Settings {
    address: Address,
    selection: Selection,
    publication: Publication,
}

pub struct Source {
    link: Link,
    settings: Settings,
    client: Client,
    identity: String,
    /// The connection that holds the open snapshot.
    copying: Option<Client>,
    /// The connection that made a slot which is yet to be read, and that slot.
    made: Option<(Client, String)>,
    stream: Option<Stream>,
    reached: u64,
    is_within: bool,
    /// The columns of each table in the log, and its place in the mirror as of some generation.
    relations: HashMap<u32, Relation>,
}

struct Relation {
    columns: Vec<(String, bool)>,
    place: Option<(u64, Option<usize>)>,
}

/// Of the slot, and of the publication unless the user brings one.
fn own_name(link: &Link) -> String {
    format!("evenkeel_{:x}", link.id)
}

impl Settings {
    pub fn of(link: &Link) -> Result<Self> {
        let options = link.options()?;
        let given = options.text("publication").map(str::to_owned);
        Ok(Self {
            address: address(&options)?,
            selection: Selection::parse(link, &options, Some("public"))?,
            publication: Publication { is_ours: given.is_none(), name: given.unwrap_or_else(|| own_name(link)) },
        })
    }
}

/// Ends whatever session still reads the slot, and drops it.
fn drop_slot(client: &mut Client, slot: &str) -> Result<()> {
    let of_slot = format!("FROM pg_replication_slots WHERE slot_name = '{slot}'");
    for _ in 0..100 {
        if client.query(&format!("SELECT pg_terminate_backend(active_pid) {of_slot} AND active"))?.is_empty() {
            break;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    client.query(&format!("SELECT pg_drop_replication_slot(slot_name) {of_slot}")).map(drop)
}

pub fn release(link: &Link) -> Result<()> {
    let name = own_name(link);
    let release = || {
        let mut client = Client::connect(&address(&link.options()?)?, &[OWN_NAMES])?;
        drop_slot(&mut client, &name)?;
        client.query(&format!("DROP PUBLICATION IF EXISTS {name}")).map(drop)
    };
    match release() {
        // It makes no slot without first saying that it is copying.
        Err(_) if link.progress.position.is_none() && !link.status().has_begun => Ok(()),
        other => other.map_err(|fault| fault.explained(|cause| format!("its slot {name} may still hold WAL: {cause}"))),
    }
}

impl Source {
    pub fn connect(link: &Link) -> Result<Self> {
        let settings = Settings::of(link)?;
        let mut client = Client::connect(&settings.address, &[OWN_NAMES, ("synchronous_commit", "local")])?;
        preflight(&mut client, &settings)?;
        let [identity] = client.first("SELECT oid FROM pg_database WHERE datname = current_database()")?;
        let mut replication = replication(&settings.address)?;
        let [system] = replication.first("IDENTIFY_SYSTEM")?;
        let (link, identity, made) =
            (link.clone(), format!("{system}/{identity}"), Some((replication, own_name(link))));
        let (copying, stream, reached, is_within, relations) = Default::default();
        Ok(Self { link, settings, client, identity, copying, made, stream, reached, is_within, relations })
    }

    fn publish(&mut self, shapes: &[Shape]) -> Result<()> {
        let Publication { name, is_ours: true } = &self.settings.publication else { return Ok(()) };
        let wanted: Vec<&Shape> = shapes.iter().filter(|shape| shape.problem.is_none()).collect();
        let [exists, count] = self.client.first(&format!(
            "SELECT true, (SELECT count(*) FROM pg_publication_rel WHERE prpubid = p.oid) FROM pg_publication p WHERE pubname = '{name}'"
        ))?;
        if wanted.is_empty() || count == wanted.len().to_string() && wanted.iter().all(|it| it.membership.is_some()) {
            return Ok(());
        }
        let tables: Vec<String> = wanted.iter().map(|it| format!("ONLY {}", qualified(&it.schema, &it.name))).collect();
        let (tables, how) =
            (tables.join(", "), "(publish = 'insert, update, delete, truncate', publish_via_partition_root)");
        let is_broken = wanted.iter().all(|shape| shape.membership.is_none());
        let statement = match exists.is_empty() {
            true => format!("CREATE PUBLICATION {name} FOR TABLE {tables} WITH {how}"),
            false if is_broken => {
                format!("ALTER PUBLICATION {name} SET {how}; ALTER PUBLICATION {name} SET TABLE {tables}")
            }
            false => format!("ALTER PUBLICATION {name} SET TABLE {tables}"),
        };
        self.client.query(&statement).map(drop)
    }

    /// The table's place in the mirror, once that has the columns which the log's rows have.
    fn place(&mut self, table: u32, mirror: &mut Mirror) -> Result<Option<usize>> {
        let Some(relation) = self.relations.get(&table) else {
            return stuck("PostgreSQL has sent a row of no known table");
        };
        let place = match relation.place {
            Some((generation, place)) if generation == mirror.generation() => return Ok(place),
            _ => mirror.shapes().position(|shape| shape.id == table.to_string()),
        };
        if let Some(at) = place.filter(|&at| !mirror.is_stale(at)) {
            let (known, columns) = (mirror.shape(at).clone(), relation.columns.clone());
            let now = describe(&mut self.client, &self.settings, std::slice::from_ref(&known))?
                .pop()
                .unwrap_or(known.clone());
            let wires: Vec<&str> = columns.iter().map(|(wire, _)| wire.as_str()).collect();
            let is_named = |shape: &Shape| {
                shape
                    .columns
                    .iter()
                    .zip(&columns)
                    .all(|(it, (_, is_sent))| *is_sent || !shape.key.is_empty() && !shape.key.contains(&it.name))
            };
            match catalog::shape_in_log(&known, &now, &wires).filter(is_named) {
                Some(shape) if self.can_follow(&known, &now)? => mirror.reshape(at, &shape)?,
                _ => mirror.distrust(at, "it has changed in a way that its log does not show"),
            }
        }
        self.relations.entry(table).and_modify(|relation| relation.place = Some((mirror.generation(), place)));
        Ok(place)
    }
}

fn replication(address: &Address) -> Result<Client> {
    Client::connect(address, &[OWN_NAMES, ("replication", "database")])
}

fn describe(client: &mut Client, settings: &Settings, tables: &[Shape]) -> Result<Vec<Shape>> {
    catalog::describe(client, tables, &settings.publication, &settings.address.user())
}

fn read_catalog(client: &mut Client, settings: &Settings, known: &[Shape]) -> Result<Vec<Shape>> {
    let picked = settings.selection.pick(catalog::list(client)?, known)?;
    describe(client, settings, &picked)
}

fn preflight(client: &mut Client, settings: &Settings) -> Result<()> {
    let [version, level, is_standby, replicates, creates, database] = client.first(&format!(
        "SELECT current_setting('server_version_num'), current_setting('wal_level'), pg_is_in_recovery(),
             rolsuper OR rolreplication
                 OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER')),
             has_database_privilege(current_database(), 'CREATE') OR EXISTS (SELECT FROM pg_publication WHERE pubname = {}),
             quote_ident(current_database())
         FROM pg_roles WHERE rolname = current_user",
        escape_literal(&settings.publication.name)
    ))?;
    let user = escape_identifier(&settings.address.user());
    let problems = [
        (version.parse().is_ok_and(|version: u32| version < 130_000), "it takes PostgreSQL 13 or later".to_owned()),
        (is_standby == "t", "the server is a standby: connect to its primary".to_owned()),
        (
            level != "logical",
            format!("wal_level is {level}: run ALTER SYSTEM SET wal_level = logical, and restart PostgreSQL"),
        ),
        (replicates != "t", format!("the user may not replicate: run ALTER ROLE {user} REPLICATION")),
        (
            creates != "t" && settings.publication.is_ours,
            format!(
                "the user may not make a publication: run GRANT CREATE ON DATABASE {database} TO {user}, or name one in the option publication"
            ),
        ),
    ];
    let found: Vec<String> =
        problems.into_iter().filter_map(|(is_found, problem)| is_found.then_some(problem)).collect();
    if found.is_empty() { Ok(()) } else { stuck(found.join("; ")) }
}

impl Upstream for Source {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    fn selection(&self) -> &Selection {
        &self.settings.selection
    }

    fn typing(&self) -> fn(&str) -> Option<DataType> {
        evenkeel_formats::postgresql_type
    }

    fn catalog(&mut self, known: &[Shape]) -> Result<Vec<Shape>> {
        read_catalog(&mut self.client, &self.settings, known)
    }

    /// Only flushed WAL is sent, and a commit need not wait for its flush. A commit of our own flushes what precedes it.
    fn end(&mut self) -> Result<End> {
        const PAGE_HEADER_BYTES: u32 = 40;
        let [time] = self.client.first(&format!(
            "SELECT {MICROS_NOW}, CASE WHEN pg_current_wal_insert_lsn() - pg_current_wal_flush_lsn() > {PAGE_HEADER_BYTES}
                                      THEN pg_logical_emit_message(true, 'evenkeel', '') END"
        ))?;
        let [end, retained] = self.client.first(&format!(
            "SELECT lsn, (SELECT (lsn - restart_lsn)::int8 FROM pg_replication_slots WHERE slot_name = '{}')
             FROM pg_current_wal_flush_lsn() lsn",
            own_name(&self.link)
        ))?;
        Ok(End {
            number: parse_lsn(&end).unwrap_or(0),
            time: time.parse().unwrap_or(0),
            retained_bytes: retained.parse().ok(),
        })
    }

    fn snapshot(&mut self, purpose: Purpose, known: &[Shape]) -> Result<Snapshot> {
        if purpose != Purpose::Compare {
            let shapes = self.catalog(known)?;
            self.publish(&shapes)?;
        }
        let (mut slot, mut kind) = (own_name(&self.link), "");
        match purpose {
            Purpose::Start => drop_slot(&mut self.client, &slot)?,
            _ => (slot, kind) = (format!("{slot}_{:x}", fastrand::u32(..)), "TEMPORARY"),
        }
        let mut maker =
            self.made.take().map_or_else(|| replication(&self.settings.address), |(client, _)| Ok(client))?;
        let [_, lsn, name] =
            maker.first(&format!("CREATE_REPLICATION_SLOT {slot} {kind} LOGICAL pgoutput EXPORT_SNAPSHOT"))?;
        let mut client = Client::connect(&self.settings.address, &[OWN_NAMES])?;
        let [time] = client.first(&format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {}; SELECT {MICROS_NOW}",
            escape_literal(&name)
        ))?;
        let shapes = read_catalog(&mut client, &self.settings, known)?;
        (self.copying, self.made) = (Some(client), (purpose != Purpose::Repair).then_some((maker, slot)));
        let position = Position { number: parse_lsn(&lsn).unwrap_or(0), text: lsn };
        Ok(Snapshot { position, time: time.parse().unwrap_or(0), shapes })
    }

    fn copy(&mut self, table: &Shape, each: EachRow) -> Result<()> {
        let (client, name) = (self.copying.as_mut().ok_or(Fault::Interrupted)?, qualified(&table.schema, &table.name));
        let only = if table.is_partitioned { "" } else { "ONLY" };
        // To an older snapshot, a table that has been truncated or rewritten since looks empty.
        let is_replaced = |(id, file): &(u32, u32)| format!("pg_relation_filenode({id}) IS DISTINCT FROM {file}::oid");
        let tests = table.files.iter().map(is_replaced).chain([format!(
            "{}::regclass <> {}::oid",
            escape_literal(&name),
            table.id
        )]);
        let test = format!("SELECT FROM {only} {name} LIMIT 0; SELECT {}", tests.collect::<Vec<_>>().join(" OR "));
        if client.first(&test)? == ["t"] {
            return Err(Fault::Passing(format!("{name} was rewritten before it could be copied")));
        }
        let columns: Vec<String> = table.columns.iter().map(|column| escape_identifier(&column.name)).collect();
        client.copy_out(&format!("COPY (SELECT {} FROM {only} {name}) TO STDOUT", columns.join(", ")), |line| {
            pgoutput::copied_row(line, |row| {
                if row.len() == columns.len() { each(row) } else { stuck("a copied row is cut off") }
            })
        })
    }

    fn close_snapshot(&mut self) -> Result<()> {
        self.copying.take().map_or(Ok(()), |mut client| client.query("COMMIT").map(drop))
    }

    fn start(&mut self, from: &Position) -> Result<()> {
        let (mut client, slot) = self.made.take().ok_or(Fault::Interrupted)?;
        let check = |control: &mut Client| {
            let [state, confirmed, end] = control.first(&format!(
                "SELECT coalesce(wal_status, 'lost'), confirmed_flush_lsn, pg_current_wal_lsn() FROM pg_replication_slots WHERE slot_name = '{slot}'"
            ))?;
            let cause = match state.as_str() {
                "" => format!("the replication slot {slot} is gone"),
                "lost" => format!("the replication slot {slot} has lost its WAL"),
                _ if parse_lsn(&confirmed) > Some(from.number) => {
                    format!(
                        "the replication slot {slot} has been advanced to {confirmed}, past our position {}",
                        from.text
                    )
                }
                _ if parse_lsn(&end) < Some(from.number) => format!("the server has gone back to before {}", from.text),
                _ => return Ok(()),
            };
            stuck(lost(&self.link, cause))
        };
        check(&mut self.client)?;
        let publication = escape_identifier(&self.settings.publication.name).replace('\'', "''");
        let options = format!("proto_version '1', publication_names '{publication}'");
        client.start(&format!("START_REPLICATION SLOT {slot} LOGICAL {} ({options})", from.text), b'W')?;
        // The server would silently skip ahead, and only now can nobody else move the slot.
        check(&mut self.client)?;
        (self.stream, self.reached) = (Some(Stream::new(client)?), from.number);
        Ok(())
    }

    fn next(&mut self, mirror: &mut Mirror) -> Result<Event> {
        // Several messages at a time, so that the rows of a transaction do not each go round the caller's loop.
        for _ in 0..256 {
            let Some(body) = self.stream.as_mut().ok_or(Fault::Interrupted)?.next()? else {
                return Ok(if self.is_within { Event::Within } else { Event::Idle(self.reached) });
            };
            let (mut old, mut new) = (Vec::new(), Vec::new());
            let reached = match pgoutput::parse(&body, &mut old, &mut new)? {
                Message::Keepalive(lsn) if !self.is_within => lsn,
                Message::Begin { commit_lsn, time } => {
                    mirror.begin(commit_lsn, time);
                    self.is_within = true;
                    commit_lsn
                }
                Message::Commit { end_lsn } => {
                    mirror.end();
                    self.is_within = false;
                    end_lsn
                }
                Message::Relation { table, columns } => {
                    self.relations.insert(table, Relation { columns, place: None });
                    continue;
                }
                Message::Change { table, has_old, has_new } => {
                    if let Some(at) = self.place(table, mirror)? {
                        mirror.change(at, has_old.then_some(&old), has_new.then_some(&new))?;
                    }
                    continue;
                }
                Message::Truncate(tables) => {
                    for table in tables {
                        self.place(table, mirror)?.map_or(Ok(()), |at| mirror.truncate(at))?;
                    }
                    continue;
                }
                Message::Keepalive(_) | Message::Other => continue,
            };
            self.reached = self.reached.max(reached);
            return Ok(Event::Between(self.reached));
        }
        Ok(Event::Within)
    }

    fn position(&self) -> Position {
        Position { number: self.reached, text: lsn_text(self.reached) }
    }

    fn acknowledge(&mut self, lsn: u64) {
        self.stream.iter().for_each(|stream| stream.acknowledge(lsn));
    }

    /// A partition that was attached with rows brings them past the log.
    fn can_follow(&mut self, known: &Shape, now: &Shape) -> Result<bool> {
        let mut follows = catalog::keeps_rows(known, now);
        for (id, _) in now.files.iter().filter(|(id, _)| known.files.iter().all(|(old, _)| old != id)) {
            let [name, is_readable] =
                self.client.first(&format!("SELECT {id}::regclass, has_table_privilege({id}, 'SELECT')"))?;
            follows &= is_readable == "t" && self.client.query(&format!("SELECT FROM {name} LIMIT 1"))?.is_empty();
        }
        Ok(follows)
    }
}
