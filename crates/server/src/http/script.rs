//! `POST /v1/script`: runs statements in turn, and tells of each as it ends, in a line of JSON.
//!
//! A client thus knows what was committed when a later statement fails or is cancelled. The server keeps nothing
//! between two requests: the client gets the settings back, and sends them with its next script.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::Body;
use axum::extract::{self, Query};
use axum::response::Response;
use evenkeel_engine::service::Response as Answer;
use evenkeel_engine::sql::{self, Options, Statement};
use evenkeel_engine::{Connection, Rows, ScriptStatement, split_statements};
use serde_json::{Value, json};

use super::guard::Caller;
use super::json;
use super::reply::{Outlet, error_body, stream};
use super::statements::{Script, left_open, no_statement};
use crate::counters::Protocol;
use crate::fault::{BAD_VALUE, Fault, Result};
use crate::state::State;

const DEFAULT_ROWS: usize = 1000;
const MOST_ROWS: usize = 10_000;
/// For how long the last statement's further rows are counted. There may be no end to them.
const COUNTING_TIME: Duration = Duration::from_secs(2);

pub async fn run(
    extract::State(state): extract::State<Arc<State>>,
    Extension(caller): Extension<Caller>,
    Query(options): Query<Vec<(String, String)>>,
    body: Body,
) -> Result<Response> {
    let options = Options::from_pairs(options)?;
    options.check(&["max_rows"])?;
    let max_rows = options.number("max_rows")?.unwrap_or(DEFAULT_ROWS);
    if max_rows > MOST_ROWS {
        return Err(Fault::new(BAD_VALUE, format!("max_rows is at most {MOST_ROWS}; /v1/sql gives any number")));
    }
    let script = Script::receive(&state, body).await?;
    let own = state.clone();
    stream(&state, caller, move |connection, outlet| {
        let start = Instant::now();
        let outcome = Run { connection, outlet, script: &script, max_rows }.all();
        own.metrics.record(Protocol::Http, start, matches!(outcome, Ok(true)));
        outcome.map(drop)
    })
    .await
}

struct Run<'a> {
    connection: &'a mut Connection,
    outlet: &'a mut Outlet,
    script: &'a Script,
    max_rows: usize,
}

impl Run<'_> {
    fn tell(&mut self, event: &Value) -> Result<()> {
        writeln!(self.outlet, "{event}")?;
        Ok(self.outlet.send()?)
    }

    /// Returns whether every statement succeeded.
    fn all(&mut self) -> Result<bool> {
        let statements: Vec<ScriptStatement> = split_statements(&self.script.sql).collect();
        if statements.is_empty() {
            return Err(no_statement());
        }
        self.connection.restore_settings(&self.script.settings)?;
        self.outlet.content_type("application/x-ndjson");
        let listed: Value = statements.iter().map(|it| json!({ "line": it.line, "sql": it.text })).collect();
        self.tell(&json!({ "event": "start", "pid": self.connection.pid(), "statements": listed }))?;

        let mut failure = None;
        for (at, statement) in statements.iter().enumerate() {
            match self.one(statement, at + 1 == statements.len()) {
                Ok(event) => self.tell(&event)?,
                Err(fault) => {
                    let place = fault.place.map(|place| self.script.locate(statement, place));
                    failure = Some(Fault { place, ..fault });
                    break;
                }
            }
        }
        if self.connection.in_transaction() {
            self.connection.execute("ROLLBACK")?;
            failure.get_or_insert_with(left_open);
        }
        let mut end = failure.as_ref().map_or_else(|| json!({}), error_body);
        end["event"] = "end".into();
        end["settings"] = json!(self.connection.changed_settings());
        self.tell(&end)?;
        Ok(failure.is_none())
    }

    fn one(&mut self, statement: &ScriptStatement, is_last: bool) -> Result<Value> {
        let start = Instant::now();
        self.outlet.interrupt.arm(self.connection.statement_timeout());
        self.outlet.interrupt.check()?;
        let parsed = sql::parse(statement.text)?;
        let is_query = parsed.gives_rows() && !matches!(parsed, Statement::Write(_) | Statement::Erase(_));
        let mut event = match self.connection.execute_parsed(parsed, statement.text)? {
            Answer::Rows(rows) => self.read(rows, is_last && is_query)?,
            Answer::Returned(summary, rows) => {
                let mut event = self.read(rows, false)?;
                event["summary"] = summary.to_string().into();
                event
            }
            Answer::Done(summary) => json!({ "summary": summary.to_string() }),
            Answer::Loaded(report) => json!({ "summary": report.to_string() }),
        };
        event["event"] = "statement".into();
        event["is_query"] = is_query.into();
        event["in_transaction"] = self.connection.in_transaction().into();
        event["notices"] = self.connection.take_notices().into();
        event["settings"] = json!(self.connection.changed_settings());
        event["millis"] = (start.elapsed().as_secs_f64() * 1000.0).into();
        Ok(event)
    }

    /// Keeps the first rows, and counts the others. A query that statements follow is read to its end, since an
    /// error in any of its rows must stop them.
    fn read(&self, rows: Rows, may_stop_early: bool) -> Result<Value> {
        let columns = json::columns(&rows.schema());
        let mut kept = Vec::new();
        let mut count = 0;
        let mut is_counted = true;
        let mut counting_since = None;
        for batch in rows {
            let batch = batch?;
            count += batch.num_rows();
            kept.extend(json::text_rows(&batch.slice(0, batch.num_rows().min(self.max_rows - kept.len())))?);
            let is_counting = may_stop_early && count > self.max_rows;
            if is_counting && counting_since.get_or_insert_with(Instant::now).elapsed() > COUNTING_TIME {
                is_counted = false;
                break;
            }
        }
        Ok(json!({ "columns": columns, "rows": kept, "row_count": count, "is_counted": is_counted }))
    }
}
