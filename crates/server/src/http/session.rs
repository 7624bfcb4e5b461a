//! `/v1/session`: signing in and out. A browser cannot be made to forget Basic credentials, so it gets a cookie.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, HeaderName, ORIGIN, SET_COOKIE};
use axum::http::uri::Authority;
use axum::response::IntoResponse;
use axum::{Extension, Json, extract};
use serde_json::{Value, json};

use super::guard::Caller;
use super::reply::blocking;
use crate::fault::{BAD_VALUE, Fault, Result};
use crate::state::State;

/// Cookies ignore ports, so two servers on one machine need two names.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = || headers.get(HOST)?.to_str().ok()?.parse::<Authority>().ok()?.port_u16();
    format!("evenkeel_session_{}", port().unwrap_or_default())
}

pub fn token(headers: &HeaderMap) -> Option<&str> {
    let name = cookie_name(headers);
    // Another program's cookie for this host may hold more than ASCII.
    let lines = headers.get_all(COOKIE).iter().filter_map(|line| std::str::from_utf8(line.as_bytes()).ok());
    let mut cookies = lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    cookies.find(|(own, _)| *own == name).map(|(_, token)| token)
}

/// Without a token, it removes the cookie.
fn set_cookie(state: &State, headers: &HeaderMap, token: Option<&str>) -> [(HeaderName, String); 1] {
    // Behind a proxy, only the origin tells that the browser uses TLS.
    let is_tls = state.tls.is_some() || headers.get(ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"https:"));
    let secure = if is_tls { "; Secure" } else { "" };
    let value = token.unwrap_or("; Max-Age=0");
    [(SET_COOKIE, format!("{}={value}; Path=/; HttpOnly; SameSite=Strict{secure}", cookie_name(headers)))]
}

fn describe(state: &Arc<State>, caller: Caller, has_session: bool) -> Result<Json<Value>> {
    let role = state.ticket(None)?.connect(caller.0.clone()).role()?;
    Ok(Json(json!({ "user": caller.0, "role": role.to_string(), "can_sign_out": has_session })))
}

pub async fn show(
    extract::State(state): extract::State<Arc<State>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<Json<Value>> {
    let has_session = caller.0.is_some() && !headers.contains_key(AUTHORIZATION);
    blocking(move || describe(&state, caller, has_session)).await
}

/// The guard has checked the password. A session cannot open another, which would outlive it.
pub async fn open(
    extract::State(state): extract::State<Arc<State>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    blocking(move || {
        let refusal = || Fault::new(BAD_VALUE, "a session takes a user and a password, by Basic authentication");
        let name = caller.0.as_deref().filter(|_| headers.contains_key(AUTHORIZATION)).ok_or_else(refusal)?;
        let user = state.database.user(name)?.ok_or_else(refusal)?;
        if let Some(replaced) = token(&headers) {
            state.sessions.close(replaced);
        }
        let token = state.sessions.open(name, user.secret)?;
        Ok((set_cookie(&state, &headers, Some(&token)), describe(&state, caller, true)?))
    })
    .await
}

pub async fn close(extract::State(state): extract::State<Arc<State>>, headers: HeaderMap) -> impl IntoResponse {
    if let Some(token) = token(&headers) {
        state.sessions.close(token);
    }
    (set_cookie(&state, &headers, None), Json(json!({})))
}
