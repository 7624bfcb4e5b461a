//! What every request must pass: it is not a web page's doing, and it comes from a user.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{self, Request};
use axum::http::header::{ACCEPT, AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use tracing::warn;

use super::reply::blocking;
use super::session;
use crate::fault::{BAD_PASSWORD, DENIED, Fault, Result};
use crate::state::State;

const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// `None` on a server without users.
#[derive(Clone)]
pub struct Caller(pub Option<String>);

pub async fn check(extract::State(state): extract::State<Arc<State>>, mut request: Request, next: Next) -> Response {
    let (headers, path) = (request.headers().clone(), request.uri().path().to_owned());
    let has_body = !axum::body::HttpBody::is_end_stream(request.body());
    let is_from_script = headers.contains_key("x-requested-with");
    let caller = async {
        check_origin(&state, &headers, path == "/")?;
        if is_public(&path, &headers) { Ok(None) } else { blocking(move || authenticate(&state, &headers)).await }
    };
    let mut response = match caller.await {
        Ok(user) => {
            request.extensions_mut().insert(Caller(user));
            next.run(request).await
        }
        Err(fault) => fault.into_response(),
    };
    // A Basic challenge would have the browser open a dialog of its own, over the console's form.
    if let Some(challenge) = response.headers_mut().get_mut(WWW_AUTHENTICATE).filter(|_| is_from_script) {
        *challenge = HeaderValue::from_static(r#"Cookie realm="evenkeel""#);
    }
    // A refusal may leave the body unread, which ends the connection. Untold, a client would send its next request on it.
    if has_body && !response.status().is_success() {
        response.headers_mut().insert(axum::http::header::CONNECTION, HeaderValue::from_static("close"));
    }
    HEADERS
        .into_iter()
        .for_each(|(name, value)| drop(response.headers_mut().insert(name, HeaderValue::from_static(value))));
    response
}

/// The console's files hold no data, and a browser needs them to show the form for signing in.
fn is_public(path: &str, headers: &HeaderMap) -> bool {
    let wants_page = || headers.get(ACCEPT).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains("text/html"));
    path == "/health" || path.starts_with("/console/") || (path == "/" && wants_page())
}

/// Any page can send a request here, and can point a name of its own at this address to read the answer.
fn check_origin(state: &State, headers: &HeaderMap, is_console: bool) -> Result<()> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(HOST.as_str()).unwrap_or_default();
    let name = host.parse::<Authority>().map(|it| it.host().to_ascii_lowercase()).unwrap_or_default();
    let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if !is_address
        && name != "localhost"
        && !state.options.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(&name))
    {
        return Err(Fault::new(
            DENIED,
            format!("this server does not go by the name '{name}'; --allow-host {name} adds it"),
        ));
    }
    let is_foreign = text(ORIGIN.as_str())
        .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, own)| !own.eq_ignore_ascii_case(host)))
        || (!is_console && text("sec-fetch-site").is_some_and(|site| !["same-origin", "none"].contains(&site)));
    if is_foreign {
        Err(Fault::new(DENIED, "the request has the Origin of another site, and so is refused"))
    } else {
        Ok(())
    }
}

fn authenticate(state: &State, headers: &HeaderMap) -> Result<Option<String>> {
    if !state.needs_login()? {
        return Ok(None);
    }
    if let Some(token) = session::token(headers).filter(|_| !headers.contains_key(AUTHORIZATION)) {
        let user = state.sessions.user(&state.database, token)?;
        return user.map(Some).ok_or_else(|| Fault::new(BAD_PASSWORD, "the session has ended: sign in again"));
    }
    let given = || {
        let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?)
            .ok()
            .filter(|_| scheme.eq_ignore_ascii_case("basic"))
    };
    let given = given().unwrap_or_default();
    let (user, password) = given
        .split_once(':')
        .ok_or_else(|| Fault::new(BAD_PASSWORD, "give a user and a password, by Basic authentication"))?;
    if state.secret(user)?.accepts_password(password) {
        return Ok(Some(user.to_owned()));
    }
    warn!(?user, "a login over HTTP failed");
    Err(Fault::new(BAD_PASSWORD, format!("password authentication failed for user \"{user}\"")))
}
