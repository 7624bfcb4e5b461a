//! `POST /v1/sql`.

use std::io::Write;
use std::sync::Arc;
use std::time::Instant;

use axum::Extension;
use axum::body::Body;
use axum::extract::{self, Query};
use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use axum::response::Response;
use evenkeel_engine::sql::{Options, quote_text};
use evenkeel_engine::text::{ParquetWriter, Writer};
use evenkeel_engine::{Connection, Error, Outcome, Place, Rows, split_statements};
use serde_json::json;

use super::guard::Caller;
use super::json;
use super::reply::{Outlet, stream};
use super::statements::{Script, left_open, no_statement};
use crate::counters::Protocol;
use crate::fault::{Fault, Result, unprintable};
use crate::state::State;

const PARQUET: &str = "application/vnd.apache.parquet";
const ARROW: &str = "application/vnd.apache.arrow.stream";

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Json,
    Csv,
    Arrow,
    Parquet,
}

struct Wishes {
    format: Format,
    max_rows: usize,
    as_text: bool,
    safe_for_spreadsheets: bool,
    time_zone: Option<String>,
    dialect: Option<String>,
}

pub async fn run(
    extract::State(state): extract::State<Arc<State>>,
    Extension(caller): Extension<Caller>,
    Query(options): Query<Vec<(String, String)>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let wishes = Wishes::new(&Options::from_pairs(options)?, &headers)?;
    let script = Script::receive(&state, body).await?;
    let own = state.clone();
    stream(&state, caller, move |connection, outlet| {
        let start = Instant::now();
        let outcome =
            execute(connection, outlet, &script, &wishes).and_then(|it| answer(connection, outlet, it, &wishes));
        own.metrics.record(Protocol::Http, start, outcome.is_ok());
        outcome
    })
    .await
}

impl Wishes {
    fn new(options: &Options, headers: &HeaderMap) -> Result<Self> {
        options.check(&["format", "max_rows", "as_text", "safe_for_spreadsheets", "time_zone", "dialect"])?;
        let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let by_header = [("text/csv", Format::Csv), (ARROW, Format::Arrow), (PARQUET, Format::Parquet)]
            .into_iter()
            .find(|(kind, _)| accepted.contains(kind));
        let format = options.one_of(
            "format",
            &[("json", Format::Json), ("csv", Format::Csv), ("arrow", Format::Arrow), ("parquet", Format::Parquet)],
        )?;
        Ok(Self {
            format: format.or(by_header.map(|(_, format)| format)).unwrap_or(Format::Json),
            max_rows: options.number("max_rows")?.unwrap_or(usize::MAX),
            as_text: options.bool("as_text")?.unwrap_or(false),
            safe_for_spreadsheets: options.bool("safe_for_spreadsheets")?.unwrap_or(false),
            time_zone: options.text("time_zone").map(str::to_owned),
            dialect: options.text("dialect").map(str::to_owned),
        })
    }
}

/// Runs the statements in turn, as the command line does, and returns what the last one gave.
fn execute(connection: &mut Connection, outlet: &Outlet, script: &Script, wishes: &Wishes) -> Result<Outcome> {
    connection.restore_settings(&script.settings)?;
    if let Some(zone) = &wishes.time_zone {
        // As an interval, an offset counts east in both dialects.
        let form = if zone.trim_start().starts_with(['+', '-']) { "INTERVAL " } else { "" };
        connection
            .execute(&format!("SET TIME ZONE {form}{}", quote_text(zone.trim())))
            .map_err(Error::without_place)?;
    }
    if let Some(dialect) = &wishes.dialect {
        connection.execute(&format!("SET dialect = {}", quote_text(dialect))).map_err(Error::without_place)?;
    }
    let mut last = None;
    for statement in split_statements(&script.sql) {
        if let Some(Outcome::Rows(rows)) = last.take() {
            rows.into_iter().try_for_each(|batch| batch.map(drop))?;
        }
        outlet.interrupt.arm(connection.statement_timeout());
        let located = |error: Error| Fault {
            place: Some(script.locate(&statement, error.place().unwrap_or(Place { line: 1, column: 1 }))),
            ..error.into()
        };
        last = Some(connection.execute(statement.text).map_err(located)?);
    }
    if connection.in_transaction() { Err(left_open()) } else { last.ok_or_else(no_statement) }
}

fn answer(connection: &mut Connection, outlet: &mut Outlet, outcome: Outcome, wishes: &Wishes) -> Result<()> {
    let notices = connection.take_notices();
    let summary = match outcome {
        Outcome::Rows(rows) => return write_rows(outlet, rows, &notices, wishes),
        Outcome::Done(summary) => summary,
        Outcome::Loaded(report) => report.to_string(),
        _ => String::new(),
    };
    outlet.content_type("application/json");
    Ok(writeln!(outlet, "{}", json!({ "summary": summary, "notices": notices }))?)
}

fn write_rows(outlet: &mut Outlet, mut rows: Rows, notices: &[String], wishes: &Wishes) -> Result<()> {
    let (schema, mut room, mut is_truncated) = (rows.schema(), wishes.max_rows, false);
    let batches = std::iter::from_fn(|| {
        let batch = if is_truncated { None } else { rows.next() }?;
        Some(batch.map(|batch| {
            let count = batch.num_rows().min(room);
            (room, is_truncated) = (room - count, count < batch.num_rows());
            batch.slice(0, count)
        }))
    });
    if wishes.format != Format::Json {
        notices.iter().take(10).for_each(|notice| outlet.header("evenkeel-notice", notice));
    }
    match wishes.format {
        Format::Csv => {
            outlet.content_type("text/csv; charset=utf-8");
            let mut writer = if wishes.safe_for_spreadsheets {
                Writer::csv_for_spreadsheets(outlet, schema)
            } else {
                Writer::csv(outlet, schema)
            };
            batches.into_iter().try_for_each(|batch| writer.write(&batch?).map_err(unprintable))?;
            writer.finish().map_err(unprintable)
        }
        Format::Parquet => {
            outlet.content_type(PARQUET);
            let mut writer = ParquetWriter::to_stream(outlet, &schema).map_err(unprintable)?;
            batches.into_iter().try_for_each(|batch| writer.write(&batch?).map_err(unprintable))?;
            writer.finish().map_err(unprintable)
        }
        Format::Arrow => {
            outlet.content_type(ARROW);
            let mut writer = arrow::ipc::writer::StreamWriter::try_new(outlet, &schema)?;
            batches.into_iter().try_for_each(|batch| Ok::<_, Fault>(writer.write(&batch?)?))?;
            Ok(writer.finish()?)
        }
        Format::Json => {
            outlet.content_type("application/json");
            write!(outlet, r#"{{"columns":{},"rows":["#, json::columns(&schema))?;
            let mut separator = "";
            batches
                .into_iter()
                .try_for_each(|batch| json::write_rows(outlet, &batch?, &mut separator, wishes.as_text))?;
            Ok(writeln!(outlet, r#"],"truncated":{is_truncated},"notices":{}}}"#, json!(notices))?)
        }
    }
}
