//! The start of a connection: TLS, cancellation, and SCRAM-SHA-256 (RFC 5802).

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_engine::service::random_bytes;
use pgwire::messages::SslNegotiationMetaMessage as Request;
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, PasswordMessageFamily, SecretKey};
use tracing::warn;

use super::wire::{Backend, Frontend, Wire, violation};
use crate::fault::{BAD_PASSWORD, Fault, NOT_SUPPORTED, Result};
use crate::state::State;

const MECHANISM: &str = "SCRAM-SHA-256";

/// Returns the client's parameters, unless it came only to cancel a statement.
pub fn greet(state: &State, wire: &mut Wire) -> Result<Option<BTreeMap<String, String>>> {
    let mut is_encrypted = false;
    loop {
        match (wire.receive_first()?, &state.tls) {
            (Frontend::SslNegotiation(Request::PostgresSsl(_)), Some(tls)) if !is_encrypted => {
                wire.send(Backend::SslResponse(SslResponse::Accept))?;
                wire.encrypt(tls)?;
                is_encrypted = true;
            }
            (Frontend::SslNegotiation(Request::PostgresSsl(_)), _) => {
                wire.send(Backend::SslResponse(SslResponse::Refuse))?
            }
            (Frontend::SslNegotiation(_), _) => wire.send(Backend::GssEncResponse(GssEncResponse::Refuse))?,
            (Frontend::CancelRequest(request), _) => {
                if let SecretKey::I32(key) = request.secret_key {
                    state.cancel(request.pid, key);
                }
                return Ok(None);
            }
            (Frontend::Startup(_), Some(_)) if !is_encrypted => {
                return Err(Fault::new("28000", "this server takes only TLS connections: set sslmode=require"));
            }
            (Frontend::Startup(startup), _) if startup.protocol_number_major == 3 => {
                let unknown: Vec<String> =
                    startup.parameters.keys().filter(|name| name.starts_with("_pq_.")).cloned().collect();
                if startup.protocol_number_minor > 0 || !unknown.is_empty() {
                    wire.send(Backend::NegotiateProtocolVersion(NegotiateProtocolVersion::new(3 << 16, unknown)))?;
                }
                return Ok(Some(startup.parameters));
            }
            _ => return Err(Fault::new(NOT_SUPPORTED, "this server speaks version 3 of the PostgreSQL protocol")),
        }
    }
}

fn reply(wire: &mut Wire, to: Authentication) -> Result<Vec<u8>> {
    wire.send(Backend::Authentication(to))?;
    match wire.receive()? {
        Frontend::PasswordMessageFamily(PasswordMessageFamily::Raw(body)) => Ok(body.to_vec()),
        _ => Err(violation("it did not answer the request for a password")),
    }
}

pub fn authenticate(state: &State, wire: &mut Wire, user: &str) -> Result<()> {
    let malformed = || violation("its SCRAM message is malformed");
    let first = reply(wire, Authentication::SASL(vec![MECHANISM.into()]))?;
    // The mechanism's name ends in a zero, and the length of the rest follows it.
    let first = first
        .strip_prefix(MECHANISM.as_bytes())
        .and_then(|rest| std::str::from_utf8(rest.get(5..)?).ok())
        .ok_or_else(malformed)?;
    let (header, bare) =
        first.split_at_checked(3).filter(|(header, _)| ["n,,", "y,,"].contains(header)).ok_or_else(malformed)?;
    let client_nonce = bare.split(',').find_map(|part| part.strip_prefix("r=")).ok_or_else(malformed)?;

    let (secret, nonce) = (state.secret(user)?, format!("{client_nonce}{}", BASE64_STANDARD.encode(random_bytes()?)));
    let challenge = format!("r={nonce},s={},i={}", BASE64_STANDARD.encode(&secret.salt), secret.iterations);
    let last = String::from_utf8(reply(wire, Authentication::SASLContinue(challenge.clone().into()))?)
        .map_err(|_| malformed())?;
    let (signed, proof) = last.rsplit_once(",p=").ok_or_else(malformed)?;
    let proof = BASE64_STANDARD.decode(proof).map_err(|_| malformed())?;

    let is_ours = signed == format!("c={},r={nonce}", BASE64_STANDARD.encode(header));
    let Some(signature) = secret.answer(&format!("{bare},{challenge},{signed}"), &proof).filter(|_| is_ours) else {
        warn!(?user, peer = ?wire.socket.peer_addr().ok(), "a login failed");
        return Err(Fault::new(BAD_PASSWORD, format!("password authentication failed for user \"{user}\"")));
    };
    wire.send(Backend::Authentication(Authentication::SASLFinal(
        format!("v={}", BASE64_STANDARD.encode(signature)).into(),
    )))
}
