//! What a load would write.

use evenkeel_engine::sql::{Name, quote_name};
use evenkeel_engine::{Connection, LoadReport, Outcome};
use serde_json::{Value, json};

use super::json;
use crate::fault::{DENIED, Result};

const MOST_ROWS: usize = 20;
const NO_SUCH_TABLE: &str = "42P01";

/// The table's columns, and some rows that the load has written in the open transaction. There are none to give if
/// the load made no table, or if its user may load the table but not read it.
pub fn sample(connection: &mut Connection, table: &Name, report: &LoadReport) -> Result<Option<Value>> {
    let parts: Vec<String> = table.schema.iter().chain([&table.name]).map(|part| quote_name(part)).collect();
    let table = parts.join(".");
    let schema = match connection.execute(&format!("SELECT * FROM {table} LIMIT 0")) {
        Ok(Outcome::Rows(rows)) => rows.schema(),
        Err(error) if ![DENIED, NO_SUCH_TABLE].contains(&error.sqlstate()) => return Err(error.into()),
        _ => return Ok(None),
    };
    let mut sample = Vec::new();
    // Only the hidden `_version` tells the load's rows from the others, and a column of that name covers it.
    if report.inserted + report.updated > 0 && !report.dry_run && schema.field_with_name("_version").is_err() {
        let query =
            format!("SELECT * FROM {table} WHERE _version = (SELECT max(_version) FROM {table}) LIMIT {MOST_ROWS}");
        if let Outcome::Rows(rows) = connection.execute(&query)? {
            for batch in rows {
                sample.extend(json::text_rows(&batch?)?);
            }
        }
    }
    Ok(Some(json!({ "columns": json::columns(&schema), "rows": sample })))
}
