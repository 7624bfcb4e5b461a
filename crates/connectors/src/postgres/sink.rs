//! Keeps a PostgreSQL table equal to ours. The version that it has reached is stored there, in the same transaction.

use evenkeel_io::postgres::Address;
use std::fmt::Write;

use arrow::datatypes::{DataType, Schema};
use evenkeel_engine::service::{Change, Changed, Delivery, Drain, Fold, Link};
use evenkeel_engine::sql::{Name, parse_name};
use evenkeel_formats::{TextColumn, type_name};
use xxhash_rust::xxh3::xxh3_64;

use super::address;
use super::client::Client;
use super::{escape_identifier, escape_literal};
use crate::fault::{Result, stuck};
use crate::run::Run;
use crate::settings::table_of;

pub struct Settings {
    address: Address,
    table: Name,
}

struct Target {
    client: Client,
    /// Both as SQL.
    table: String,
    offsets: String,
    /// The sink's row of `offsets`.
    sink: String,
}

impl Settings {
    pub fn of(link: &Link) -> Result<Self> {
        let options = link.options()?;
        let table = match options.text("table") {
            Some(name) => parse_name(name).map_err(|error| error.without_place().context("option table"))?,
            None => Name::bare(table_of(link)?.name),
        };
        Ok(Self { address: address(&options)?, table })
    }
}

pub fn run(run: &mut Run) -> Result<()> {
    let Settings { address, table } = Settings::of(&run.link)?;
    let in_schema = |name: &str| {
        table.schema.iter().map(String::as_str).chain([name]).map(escape_identifier).collect::<Vec<_>>().join(".")
    };
    let (client, sink) =
        (Client::connect(&address, &[])?, escape_literal(&format!("{:x} {}", run.link.id, table.name)));
    let mut target = Target { client, table: in_schema(&table.name), offsets: in_schema("evenkeel_offsets"), sink };
    crate::sink::deliver(run, |drain, delivery| target.deliver(drain, delivery))
}

fn postgresql_type(of: &DataType) -> String {
    match of {
        DataType::Int8 | DataType::UInt8 => "SMALLINT".into(),
        DataType::UInt16 => "INTEGER".into(),
        DataType::UInt32 => "BIGINT".into(),
        DataType::UInt64 => "NUMERIC(20)".into(),
        DataType::Float64 => "DOUBLE PRECISION".into(),
        _ if of.is_nested() => "JSONB".into(),
        _ => type_name(of),
    }
}

impl Target {
    /// Returns the version that the target has now, and how many changes that took.
    fn deliver(&mut self, drain: &Drain, delivery: &Delivery) -> Result<(i64, u64)> {
        let (schema, name) = (delivery.schema(), &drain.link().name);
        let described: Vec<String> =
            schema.fields().iter().map(|it| format!("{} {}", it.name(), it.data_type())).collect();
        let columns = format!("{:016x}", xxh3_64(described.join("\n").as_bytes()));
        let (offsets, sink) = (self.offsets.clone(), self.sink.clone());
        if !self.exists(&offsets)? {
            // Two sinks that both find it missing would otherwise collide.
            self.client.query(&format!(
                "SELECT pg_advisory_xact_lock(hashtext('evenkeel_offsets'));
                 CREATE TABLE IF NOT EXISTS {offsets} (sink TEXT PRIMARY KEY, version BIGINT, columns TEXT)"
            ))?;
        }
        // The lock also waits for a transaction of ours whose fate was not known when its connection broke.
        let [stored, stored_columns] = self.client.first(&format!(
            "BEGIN; INSERT INTO {offsets} VALUES ({sink}) ON CONFLICT (sink) DO UPDATE SET version = evenkeel_offsets.version
             RETURNING version, columns"
        ))?;
        let stored: Option<i64> = stored.parse().ok();
        match (stored, drain.version()) {
            (Some(stored), own)
                if Some(stored) > own && stored <= delivery.to && (own.is_some() || stored == delivery.to) =>
            {
                return self.client.query("ROLLBACK").map(|_| (stored, 0));
            }
            (stored, Some(own)) if stored != Some(own) => {
                return stuck(format!(
                    "the target is not at version {own}, so one of the two has been restored: ALTER SINK {name} RESYNC sends the whole table"
                ));
            }
            _ => {}
        }
        // A new column's value in old rows is no change, so they are all sent again.
        let is_whole = delivery.from.is_none() || stored_columns != columns;
        let whole = delivery.whole();
        let delivery = if is_whole { &whole } else { delivery };
        if is_whole {
            self.shape(&schema, &delivery.key())?;
        }
        let count = self.apply(delivery, is_whole && (delivery.replaces || stored.is_some()))?;
        let to = delivery.to;
        self.client.query(&format!(
            "UPDATE {offsets} SET version = {to}, columns = '{columns}' WHERE sink = {sink}; COMMIT"
        ))?;
        Ok((to, count))
    }

    fn exists(&mut self, table: &str) -> Result<bool> {
        Ok(self.client.first(&format!("SELECT to_regclass({})", escape_literal(table)))? != [""])
    }

    /// Makes the table, or the columns that it lacks.
    fn shape(&mut self, schema: &Schema, key: &[(usize, bool)]) -> Result<()> {
        let table = self.table.clone();
        let column = |field: &arrow::datatypes::FieldRef| {
            format!("{} {}", escape_identifier(field.name()), postgresql_type(field.data_type()))
        };
        if self.exists(&table)? {
            let present = self
                .client
                .query(&format!(
                    "SELECT attname FROM pg_attribute WHERE attrelid = {}::regclass",
                    escape_literal(&table)
                ))?
                .concat();
            let mut missing = schema.fields().iter().filter(|field| !present.contains(&Some(field.name().clone())));
            return missing.try_for_each(|field| {
                self.client.query(&format!("ALTER TABLE {table} ADD {}", column(field))).map(drop)
            });
        }
        self.client.query(&format!(
            "CREATE TABLE {table} ({})",
            schema.fields().iter().map(column).collect::<Vec<_>>().join(", ")
        ))?;
        let names =
            key.iter().map(|(at, _)| escape_identifier(schema.field(*at).name())).collect::<Vec<_>>().join(", ");
        match key.iter().any(|(_, is_nullable)| *is_nullable) {
            _ if key.is_empty() => Ok(()),
            true => self.client.query(&format!("CREATE UNIQUE INDEX ON {table} ({names})")).map(drop),
            false => self.client.query(&format!("ALTER TABLE {table} ADD PRIMARY KEY ({names})")).map(drop),
        }
    }

    /// Copies the changes to a temporary table, and applies them from there. With `replaces`, other rows go.
    fn apply(&mut self, delivery: &Delivery, replaces: bool) -> Result<u64> {
        let (table, key, mut count) = (&self.table, delivery.key(), 0);
        let names: Vec<String> =
            delivery.schema().fields().iter().map(|field| escape_identifier(field.name())).collect();
        let list = names.join(", ");
        self.client.query(&format!(
            "CREATE TEMP TABLE evenkeel_changes ON COMMIT DROP AS SELECT true AS _evenkeel_adds, {list} FROM {table} LIMIT 0"
        ))?;
        let lines = delivery.read(Fold::Net)?.map(|changed| lines(&changed?, !key.is_empty(), &mut count));
        self.client.copy_in("COPY evenkeel_changes FROM STDIN", lines)?;

        let (mut statements, added) =
            (vec!["ANALYZE evenkeel_changes".to_owned()], "evenkeel_changes c WHERE _evenkeel_adds");
        if key.is_empty() {
            statements.push(match replaces {
                true => format!("DELETE FROM {table}"),
                false => format!(
                    "DELETE FROM {table} WHERE (tableoid, ctid) IN (
                        SELECT o, c FROM (SELECT tableoid o, ctid c, ROW({list})::text r,
                                                 row_number() OVER (PARTITION BY ROW({list})::text) n FROM {table}) t
                        JOIN (SELECT ROW({list})::text r, count(*) n FROM evenkeel_changes WHERE NOT _evenkeel_adds GROUP BY 1) g
                        ON t.r = g.r AND t.n <= g.n)"
                ),
            });
            statements.push(format!("INSERT INTO {table} ({list}) SELECT {list} FROM {added}"));
            return self.client.query(&statements.join(";")).map(|_| count);
        }
        // Only `=` can use an index or a hash, so keys with a NULL in them are matched apart.
        let each = |form: &dyn Fn(&str) -> String, by: &str| {
            key.iter().map(|(at, _)| form(&names[*at])).collect::<Vec<_>>().join(by)
        };
        let mut matches = vec![each(&|name| format!("t.{name} = c.{name}"), " AND ")];
        if key.iter().any(|(_, is_nullable)| *is_nullable) {
            let [own, theirs] = ["c", "t"].map(|side| each(&|name| format!("{side}.{name} IS NULL"), " OR "));
            let same = each(&|name| format!("t.{name} IS NOT DISTINCT FROM c.{name}"), " AND ");
            matches.push(format!("({own}) AND ({theirs}) AND {same}"));
        }
        let unmatched = |other: &str| {
            matches
                .iter()
                .map(|on| format!("NOT EXISTS (SELECT FROM {other} WHERE {on})"))
                .collect::<Vec<_>>()
                .join(" AND ")
        };
        statements.extend(replaces.then(|| format!("DELETE FROM {table} t WHERE {}", unmatched("evenkeel_changes c"))));
        let assignments = names.iter().map(|name| format!("{name} = c.{name}")).collect::<Vec<_>>().join(", ");
        for on in &matches {
            statements
                .push(format!("DELETE FROM {table} t USING evenkeel_changes c WHERE NOT _evenkeel_adds AND {on}"));
            statements.push(format!("UPDATE {table} t SET {assignments} FROM {added} AND {on}"));
        }
        statements.push(format!(
            "INSERT INTO {table} ({list}) SELECT {list} FROM {added} AND {}",
            unmatched(&format!("{table} t"))
        ));
        self.client.query(&statements.join(";")).map(|_| count)
    }
}

/// In `COPY`'s text format, each after whether it adds its row.
fn lines(changed: &Changed, is_keyed: bool, count: &mut u64) -> Result<String> {
    let columns: Vec<TextColumn> = changed.rows.columns().iter().map(|values| TextColumn::new(values)).collect();
    let (mut lines, mut value) = (String::new(), String::new());
    for (row, change) in changed.changes.iter().enumerate().filter(|(_, it)| !is_keyed || **it != Change::UpdateBefore)
    {
        lines.push(if change.adds() { 't' } else { 'f' });
        for (column, values) in columns.iter().zip(changed.rows.columns()) {
            value.clear();
            lines.push_str(match column.write(row, &mut value)? {
                true if *values.data_type() == DataType::Binary => "\t\\\\x",
                true => "\t",
                false => "\t\\N",
            });
            for c in value.chars() {
                match c {
                    '\\' | '\t' | '\n' | '\r' => _ = write!(lines, "{}", c.escape_default()),
                    _ => lines.push(c),
                }
            }
        }
        lines.push('\n');
        *count += u64::from(*change != Change::UpdateBefore);
    }
    Ok(lines)
}
