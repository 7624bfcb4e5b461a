//! `POST /v1/tables/{table}/load`.
//!
//! The body goes to a scratch file first. A request that is cut off then loads nothing, a load can be tried again after
//! a conflict, and an idempotency key can be tied to the body that it came with.

use std::fs::File;
use std::io::{Seek, Write};
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{self, Path, Query};
use axum::http::HeaderMap;
use axum::{Extension, Json};
use evenkeel_engine::sql::{Options, parse_name};
use evenkeel_engine::{Connection, Error, ErrorKind, Load, LoadReport};
use ring::digest::{Context, SHA256};
use serde_json::json;

use super::guard::Caller;
use super::preview;
use super::reply::{Inlet, blocking};
use crate::counters::Protocol;
use crate::fault::{BAD_VALUE, Fault, Result};
use crate::state::State;

const MOST_KEY_BYTES: usize = 255;
const MOST_TRIES: usize = 8;
/// The query parameters that are not the load's.
const OWN_OPTIONS: [&str; 2] = ["preview", "file_name"];

struct Request {
    table: String,
    /// What messages and the quarantine call the body.
    file_name: String,
    options: Vec<(String, String)>,
    /// The idempotency key, and the digest of the options and the body.
    once: Option<(String, String)>,
    body: File,
}

pub async fn run(
    extract::State(state): extract::State<Arc<State>>,
    Extension(caller): Extension<Caller>,
    Path(table): Path<String>,
    Query(mut options): Query<Vec<(String, String)>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<serde_json::Value>> {
    let key = headers
        .get("idempotency-key")
        .map(|key| key.to_str().ok().filter(|key| (1..=MOST_KEY_BYTES).contains(&key.len())));
    let key = key
        .map(|key| {
            key.ok_or_else(|| {
                Fault::new(BAD_VALUE, format!("an Idempotency-Key has 1 to {MOST_KEY_BYTES} ASCII characters"))
            })
        })
        .transpose()?;
    let own = Options::from_pairs(
        options.extract_if(.., |(name, _)| OWN_OPTIONS.contains(&name.as_str())).collect::<Vec<_>>(),
    )?;
    let is_preview = own.bool("preview")?.unwrap_or(false);
    let file_name = own.text("file_name").unwrap_or("the request's body").to_owned();
    let ticket = state.ticket(None)?;
    let mut connection = ticket.connect(caller.0);
    let name = parse_name(&table)?;
    tokio::task::block_in_place(|| connection.check_load(&name))?;
    let mut inlet = Inlet::new(body, state.options.max_body_bytes, "split it, or raise --max-body-size")?;
    let (mut file, mut digest) = (tempfile::tempfile().map_err(Error::from)?, Context::new(&SHA256));
    options.sort();
    digest.update(json!(options).to_string().as_bytes());
    while let Some(piece) = inlet.next().await? {
        digest.update(&piece);
        tokio::task::block_in_place(|| file.write_all(&piece)).map_err(Error::from)?;
    }
    let request = Request {
        table,
        file_name,
        options,
        once: key.map(|key| (key.to_owned(), hex::encode(digest.finish()))),
        body: file,
    };
    blocking(move || {
        let start = Instant::now();
        ticket.interrupt.arm(state.options.statement_timeout);
        if is_preview {
            // It is never committed, and ends with the connection.
            connection.execute("BEGIN")?;
        }
        let report = request.load(&mut connection);
        state.metrics.record(Protocol::Http, start, report.is_ok());
        let report = report?;
        let notices = connection.take_notices();
        let sample = if is_preview { preview::sample(&mut connection, &name, &report)? } else { None };
        let LoadReport {
            table,
            inserted,
            updated,
            deleted,
            unchanged,
            repeated,
            late,
            quarantined,
            expired,
            skipped,
            unread_partitions,
            dry_run,
            ..
        } = report;
        let mut answer = json!({
            "table": table, "inserted": inserted, "updated": updated, "deleted": deleted, "unchanged": unchanged,
            "repeated": repeated, "late": late, "quarantined": quarantined, "expired": expired, "skipped": skipped,
            "unread_partitions": unread_partitions,
            "dry_run": dry_run || is_preview, "version": state.database.version()?, "notices": notices,
        });
        if let Some(sample) = sample {
            answer["preview"] = sample;
        }
        Ok(Json(answer))
    })
    .await
}

impl Request {
    fn load(mut self, connection: &mut Connection) -> Result<LoadReport, Error> {
        let mut tries = 0;
        loop {
            self.body.rewind()?;
            let mut load = Load::new(&self.table).reader(&self.file_name, Box::new(self.body.try_clone()?));
            for (name, value) in &self.options {
                load = if name == "key" { load.key(value.split(',').map(str::trim)) } else { load.option(name, value) };
            }
            if let Some((key, digest)) = &self.once {
                load = load.once(key, digest.clone());
            }
            tries += 1;
            match connection.load(load) {
                Err(error) if error.kind() == ErrorKind::Conflict && tries < MOST_TRIES => {}
                outcome => return outcome,
            }
        }
    }
}
