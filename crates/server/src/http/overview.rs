//! `/health`, `/metrics` and `/v1/objects`.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::{Extension, Json, extract};
use evenkeel_engine::service::Relation;
use evenkeel_engine::service::{Link, Role, Status};
use evenkeel_engine::sql::type_name;
use serde_json::{Value, json};

use super::guard::Caller;
use super::reply::blocking;
use crate::fault::Result;
use crate::metrics::{self, full_name, lag_seconds};
use crate::state::State;

/// It needs no login, and so tells only that the catalog can be read.
pub async fn health(extract::State(state): extract::State<Arc<State>>) -> Result<Json<Value>> {
    blocking(move || Ok(state.database.version().map(|_| Json(json!({ "status": "ok" })))?)).await
}

/// What the caller may know of.
struct Shown {
    relations: Vec<Relation>,
    links: Vec<(Link, Status)>,
}

fn shown_to(state: &Arc<State>, caller: Caller) -> Result<Shown> {
    let ticket = state.ticket(None)?;
    let mut connection = ticket.connect(caller.0);
    let links = if connection.role()? == Role::Restricted { Vec::new() } else { metrics::links(state)? };
    Ok(Shown { relations: connection.relations()?, links })
}

pub async fn metrics(
    extract::State(state): extract::State<Arc<State>>,
    Extension(caller): Extension<Caller>,
) -> Result<impl IntoResponse> {
    let text = blocking(move || {
        let Shown { relations, links } = shown_to(&state, caller)?;
        Ok(metrics::render(&state, &relations, &links)?)
    })
    .await?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

pub async fn objects(
    extract::State(state): extract::State<Arc<State>>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Value>> {
    blocking(move || {
        let version = state.database.version()?;
        let Shown { relations: all, links } = shown_to(&state, caller)?;
        let places: HashMap<_, _> = all.iter().enumerate().map(|(at, it)| (it.id, at)).collect();
        let object = |it: &Relation| {
            let sources: BTreeSet<usize> = it.sources.iter().filter_map(|id| places.get(id).copied()).collect();
            let names = |places: &[usize]| places.iter().map(|&at| it.columns[at].name.as_str()).collect::<Value>();
            let columns =
                it.columns.iter().map(|column| json!({ "name": column.name, "type": type_name(&column.data_type) }));
            json!({
                "name": full_name(it),
                "path": [it.schema, it.name],
                "kind": it.kind.to_string(),
                "columns": columns.collect::<Value>(),
                "primary_key": names(&it.primary_key),
                "row_key": names(&it.row_key),
                "version": it.version,
                "rows": it.rows,
                "sources": sources.into_iter().map(|at| full_name(&all[at])).collect::<Value>(),
                "lag_seconds": it.behind_since.map(|_| lag_seconds(it)),
                "error": it.error,
                "warning": it.warning,
                "definition": it.definition,
            })
        };
        let link = |(link, status): (Link, Status)| {
            let is_own = |it: &&Relation| {
                link.progress.tables.contains(&it.id)
                    || link.table.as_ref().is_some_and(|table| table.to_string() == full_name(it))
            };
            json!({
                "name": link.name,
                "kind": link.kind.to_string(),
                "connector": link.connector(),
                "tables": all.iter().filter(is_own).map(full_name).collect::<Value>(),
                "state": status.state.to_string(),
                "lag_seconds": link.lag_seconds(&status),
                "error": status.error,
                "warning": status.warning,
            })
        };
        let (objects, links) = (all.iter().map(object), links.into_iter().map(link));
        Ok(Json(
            json!({ "version": version, "objects": objects.collect::<Value>(), "links": links.collect::<Value>() }),
        ))
    })
    .await
}
