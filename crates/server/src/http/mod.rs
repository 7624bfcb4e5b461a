//! The HTTP interface, and the console that is built on it. `openapi.json` describes each route.

mod changes;
mod deploy;
mod guard;
mod json;
mod load;
mod overview;
mod preview;
mod reply;
mod script;
mod session;
mod sql;
mod statements;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::routing::{get, post};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::counters::Protocol;
use crate::fault::{Fault, TOO_MANY_CONNECTIONS};
use crate::state::State;

/// For a handshake or a request's head, and so for an idle connection too.
const HEAD_TIME: Duration = Duration::from_secs(10);

/// The route, the content type and the text of each of the console's files.
const CONSOLE: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/console.rs"));

fn router(state: Arc<State>) -> Router {
    let pages = [
        ("/", "text/html; charset=utf-8", include_str!("../../console/app/index.html")),
        ("/openapi.json", "application/json", include_str!("openapi.json")),
    ];
    let fixed = |router: Router<_>, (path, kind, text): (&str, &'static str, &'static str)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], text) }))
    };
    (pages.into_iter().chain(CONSOLE.iter().copied()).fold(Router::new(), fixed))
        .route("/health", get(overview::health))
        .route("/metrics", get(overview::metrics))
        .route("/v1/objects", get(overview::objects))
        .route("/v1/session", get(session::show).post(session::open).delete(session::close))
        .route("/v1/sql", post(sql::run))
        .route("/v1/script", post(script::run))
        .route("/v1/tables/{table}/load", post(load::run))
        .route("/v1/tables/{table}/changes", get(changes::follow))
        .route("/v1/plan", post(deploy::plan))
        .route("/v1/apply", post(deploy::apply))
        .route("/v1/deployments/{number}", get(deploy::definitions))
        .fallback(async || Fault::new(reply::NO_ROUTE, "there is no such route; /openapi.json lists them"))
        .layer(axum::middleware::from_fn_with_state(state.clone(), guard::check))
        .with_state(state)
}

pub async fn listen(state: Arc<State>, listener: TcpListener) {
    let refusal = Fault::new(TOO_MANY_CONNECTIONS, state.too_many());
    let (router, refuser) =
        (router(state.clone()), Router::new().fallback(async move || ([(CONNECTION, "close")], refusal)));
    loop {
        let ((socket, _), gate) = (crate::accept(&listener).await, state.gate(Protocol::Http));
        let (Some(permit), admitted) = (gate.socket(), gate.admit()) else { continue };
        let (state, router) = (state.clone(), if admitted.is_some() { &router } else { &refuser }.clone());
        tokio::spawn(async move {
            match state.tls.clone().map(TlsAcceptor::from) {
                Some(tls) => {
                    if let Ok(Ok(socket)) = tokio::time::timeout(HEAD_TIME, tls.accept(socket)).await {
                        converse(&state, socket, router).await;
                    }
                }
                None => converse(&state, socket, router).await,
            }
            drop((permit, admitted));
        });
    }
}

async fn converse(state: &State, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router) {
    let (mut builder, mut stopping) = (http1::Builder::new(), state.stopping.subscribe());
    let connection = builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME);
    let mut connection =
        std::pin::pin!(connection.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)));
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = stopping.wait_for(|is_stopping| *is_stopping) => connection.as_mut().graceful_shutdown(),
    }
    drop(connection.await);
}
