//! What PostgreSQL's catalog says of a table, whether it can be mirrored, and what a change to it means for old rows.

use serde::Deserialize;

use super::client::Client;
use super::{escape_identifier, escape_literal, qualified};
use crate::fault::Result;
use crate::mirror::{Column, Shape};

pub struct Publication {
    pub name: String,
    /// Whether we make and alter it.
    pub is_ours: bool,
}

#[derive(Deserialize)]
struct Described {
    #[serde(flatten)]
    shape: Shape,
    identity: char,
    is_readable: bool,
    is_owned: bool,
    hides_rows: bool,
    /// From version 18 on, publishing such a table makes its own updates fail.
    names_generated: bool,
    leaves: Vec<Leaf>,
}

#[derive(Deserialize)]
struct Leaf {
    id: u32,
    file: u32,
    name: String,
    identity: char,
    is_logged: bool,
}

/// Every table, with whether a wildcard takes it.
pub fn list(client: &mut Client) -> Result<Vec<(Shape, bool)>> {
    let rows = client.query(
        "SELECT c.oid, nspname, relname, relispartition FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE relkind IN ('r', 'p') AND nspname !~ '^pg_' ORDER BY 2, 3",
    )?;
    let table = |row: Vec<Option<String>>| {
        let [id, schema, name, is_partition] = <[_; 4]>::try_from(row).ok()?.map(Option::unwrap_or_default);
        Some((Shape { id, schema, name, ..Shape::default() }, is_partition == "f"))
    };
    Ok(rows.into_iter().filter_map(table).collect())
}

/// Fills in those of `tables` that still exist.
pub fn describe(client: &mut Client, tables: &[Shape], publication: &Publication, user: &str) -> Result<Vec<Shape>> {
    let ids = escape_literal(&format!("{{{}}}", tables.iter().map(|it| it.id.as_str()).collect::<Vec<_>>().join(",")));
    let (_comment, sql) = include_str!("tables.sql").split_once('\n').unwrap_or_default();
    let rows =
        client.query(&sql.replace("$tables", &ids).replace("$publication", &escape_literal(&publication.name)))?;
    let described = rows.into_iter().flatten().flatten().map(|json| serde_json::from_str::<Described>(&json));
    let mut described = described.collect::<Result<Vec<_>, _>>()?;
    let complete = |table: &Shape| {
        let mut found = described.swap_remove(described.iter().position(|it| it.shape.id == table.id)?);
        (found.shape.schema, found.shape.name) = (table.schema.clone(), table.name.clone());
        let (problem, files) =
            (found.problem(publication, user), found.leaves.iter().map(|it| (it.id, it.file)).collect());
        Some(Shape { problem, files, listed_as: table.listed_as.clone(), ..found.shape })
    };
    Ok(tables.iter().filter_map(complete).collect())
}

impl Described {
    /// A table without a replica identity must never enter a publication: its own updates would then fail.
    fn problem(&self, publication: &Publication, user: &str) -> Option<String> {
        let (shape, user) = (&self.shape, escape_identifier(user));
        let (name, is_named) = (qualified(&shape.schema, &shape.name), |identity| match identity {
            'f' => true,
            other => {
                other == self.identity && other != 'n' && !shape.key.is_empty()
                    || other == 'd' && self.identity == 'f' && !shape.key.is_empty()
            }
        });
        let nameless = self.leaves.iter().find(|leaf| !is_named(leaf.identity)).map(|leaf| &leaf.name);
        Some(if let Some(table) = nameless.or((!is_named(self.identity)).then_some(&name)) {
            format!(
                "{table} has no replica identity: give it a primary key, or run ALTER TABLE {table} REPLICA IDENTITY FULL"
            )
        } else if let Some(Leaf { name, .. }) = self.leaves.iter().find(|leaf| !leaf.is_logged) {
            format!("the changes of {name} are not logged: run ALTER TABLE {name} SET LOGGED")
        } else if !self.is_readable {
            let schema = escape_identifier(&shape.schema);
            format!(
                "{name} cannot be read: run GRANT USAGE ON SCHEMA {schema} TO {user}; GRANT SELECT ON {name} TO {user}"
            )
        } else if self.names_generated {
            format!(
                "the replica identity of {name} has a generated column: give it a primary key and REPLICA IDENTITY DEFAULT"
            )
        } else if self.hides_rows {
            format!("row security hides rows of {name}: run ALTER ROLE {user} BYPASSRLS")
        } else if shape.columns.is_empty() || shape.key.iter().any(|key| shape.columns.iter().all(|it| it.name != *key))
        {
            format!("the key of {name} has a generated column, or it has no others, and those are not logged")
        } else if shape.membership.is_some() || publication.is_ours && self.is_owned {
            return None;
        } else if publication.is_ours {
            format!(
                "only its owner can publish {name}: have them run CREATE PUBLICATION evenkeel FOR TABLE {name} \
                 WITH (publish_via_partition_root), and set the option publication = 'evenkeel'"
            )
        } else {
            let publication = escape_identifier(&publication.name);
            format!(
                "publication {publication} must have every change, row and column of {name}, through its root if it is \
                 partitioned: run ALTER PUBLICATION {publication} ADD TABLE {name}"
            )
        })
    }
}

/// Whether every stored row of `now` is what it was in `known`, with the initial values of added columns.
///
/// A column keeps its number through a rename, and a rewrite gives the table another file, so the catalog proves both.
pub fn keeps_rows(known: &Shape, now: &Shape) -> bool {
    let old = |new: &Column| known.columns.iter().find(|old| old.number == new.number);
    let key = |shape: &Shape| {
        shape.columns.iter().filter(|it| shape.key.contains(&it.name)).map(|it| it.number).collect::<Vec<_>>()
    };
    let added = now.columns.iter().filter(|new| old(new).is_none()).count();
    let has_dropped = now.columns.len() - added < known.columns.len();
    let is_altered = now.columns.iter().any(|new| old(new).is_some_and(|old| old.stamp != new.stamp));
    let is_rewritten = known.files.iter().any(|file| !now.files.contains(file));
    // A partition holds its own initial values, and the log does not tell that one was truncated or detached.
    let is_plain_growth =
        !has_dropped && !is_rewritten && !now.is_partitioned && known.highest + added as u32 == now.highest;
    key(known) == key(now)
        && known.membership == now.membership
        && !(is_rewritten && (is_altered || now.is_partitioned))
        && (now.highest == known.highest && added == 0 || is_plain_growth)
}

/// The shape that the log's rows have, when their columns have these `wires`. The catalog may be ahead of the log.
pub fn shape_in_log(known: &Shape, now: &Shape, wires: &[&str]) -> Option<Shape> {
    let mut partly_grown = now.clone();
    if now.highest > known.highest && wires.len() > known.columns.len() {
        partly_grown.columns.truncate(wires.len());
        partly_grown.highest = partly_grown.columns.last()?.number;
    }
    let fits = |shape: &&Shape| shape.columns.iter().map(|column| column.wire.as_str()).eq(wires.iter().copied());
    [now, known, &partly_grown].into_iter().find(fits).cloned()
}
