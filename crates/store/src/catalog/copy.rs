//! Copies a catalog, within or between the two kinds.

use std::path::Path;

use rusqlite::types::Value;

use super::sql::Bind;
use super::{Catalog, Home, Sql, sqlite};
use crate::Result;

const TABLES: [(&str, &str); 7] = [
    ("SELECT * FROM head", "INSERT INTO head VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)"),
    ("SELECT * FROM objects", "INSERT INTO objects VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)"),
    ("SELECT * FROM definitions", "INSERT INTO definitions VALUES (?1, ?2, ?3)"),
    ("SELECT * FROM segments", "INSERT INTO segments VALUES (?1, ?2, ?3, ?4, ?5, ?6)"),
    ("SELECT * FROM masks", "INSERT INTO masks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)"),
    ("SELECT * FROM log", "INSERT INTO log VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)"),
    ("SELECT * FROM garbage", "INSERT INTO garbage VALUES (?1, ?2, ?3)"),
];

impl Catalog {
    /// Writes a consistent copy to `path`, as a SQLite file that is marked as a backup.
    pub fn back_up(&self, path: &Path) -> Result<()> {
        match &self.home {
            Home::Folder(sqlite) => sqlite.copy_to(path)?,
            _ => sqlite::draft(path, |copy| self.copy_into(copy))?,
        }
        sqlite::open_draft(path)?.run("UPDATE head SET backed_up_at = version", &[])
    }

    /// Fills empty tables.
    pub fn copy_into(&self, copy: &dyn Sql) -> Result<()> {
        let insert = |sql, rows: &[Vec<Value>]| {
            rows.iter().try_for_each(|row| copy.run(sql, &row.iter().map(|it| it as &dyn Bind).collect::<Vec<_>>()))
        };
        self.read(|catalog| {
            TABLES.into_iter().try_for_each(|(select, sql)| insert(sql, &catalog.query(select, &[])?))?;
            // Blobs are too large to be held all at once.
            for ids in catalog.column::<i64>("SELECT id FROM blobs ORDER BY id", &[])?.chunks(64) {
                let blobs = catalog.query("SELECT * FROM blobs WHERE id BETWEEN ?1 AND ?2", &[&ids[0], &ids.last()])?;
                insert("INSERT INTO blobs VALUES (?1, ?2, ?3)", &blobs)?;
            }
            copy.run("UPDATE head SET backed_up_at = NULL", &[])
        })
    }
}
