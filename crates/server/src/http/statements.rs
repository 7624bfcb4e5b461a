//! What `/v1/sql` and `/v1/script` share: the request's body, and places in it.

use std::collections::BTreeMap;

use axum::body::Body;
use evenkeel_engine::sql::Value;
use evenkeel_engine::{Parameter, Place, ScriptStatement};
use serde::Deserialize;

use super::reply::Inlet;
use crate::fault::{BAD_VALUE, Fault, Result};
use crate::state::State;

const MOST_BYTES: usize = 16 << 20;

/// Statements, with their parameters filled in, and the settings that they start with.
pub struct Script {
    pub sql: String,
    pub settings: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sent {
    #[serde(alias = "query")]
    sql: String,
    params: Option<Vec<serde_json::Value>>,
    #[serde(default)]
    settings: BTreeMap<String, String>,
}

impl Script {
    pub async fn receive(state: &State, body: Body) -> Result<Self> {
        let mut inlet = Inlet::new(body, MOST_BYTES.min(state.options.max_body_bytes), "send rows to the load route")?;
        let mut bytes = Vec::new();
        while let Some(piece) = inlet.next().await? {
            bytes.extend_from_slice(&piece);
        }
        let text = String::from_utf8(bytes).map_err(|_| Fault::new("22021", "the body is not UTF-8 text"))?;
        // No statement starts with a brace, so the body itself tells whether it is JSON.
        if !text.trim_start().starts_with('{') {
            return Ok(Self { sql: text, settings: BTreeMap::new() });
        }
        let sent: Sent = serde_json::from_str(&text).map_err(|error| {
            Fault::new(BAD_VALUE, format!("the body must be SQL, or JSON with sql and params: {error}"))
        })?;
        // Without `params`, the text is taken as a plain body is: a `$1` may be that of a function.
        let sql = match sent.params {
            Some(given) => {
                let parameters = given.iter().map(|it| value(it).map(Parameter::from)).collect::<Result<Vec<_>>>()?;
                Parameter::fill(&sent.sql, &parameters)?
            }
            None => sent.sql,
        };
        Ok(Self { sql, settings: sent.settings })
    }

    /// Turns a place in one of its statements into a place in the script.
    pub fn locate(&self, statement: &ScriptStatement, place: Place) -> Place {
        let before = self.sql[..statement.offset].rsplit('\n').next().unwrap_or_default();
        let indent = if place.line == 1 { before.chars().count() } else { 0 };
        Place { line: statement.line + place.line - 1, column: place.column + indent }
    }
}

fn value(given: &serde_json::Value) -> Result<Value> {
    use serde_json::Value as Json;
    Ok(match given {
        Json::Null => Value::Null(None),
        Json::Bool(value) => Value::Boolean(*value),
        Json::Number(number) => Value::number(&number.to_string(), None)?,
        Json::String(text) => Value::Text(text.clone()),
        Json::Array(items) => Value::List(items.iter().map(value).collect::<Result<_>>()?, "TEXT"),
        Json::Object(_) => Value::Text(given.to_string()),
    })
}

pub fn no_statement() -> Fault {
    Fault::new(BAD_VALUE, "the body holds no statement")
}

pub fn left_open() -> Fault {
    Fault::new("25001", "the request ended inside a transaction, which was rolled back: end it with COMMIT")
}
