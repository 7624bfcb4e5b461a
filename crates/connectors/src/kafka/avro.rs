//! Avro in Confluent's framing, turned into the JSON that loads read. Its schemas come from a registry.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_formats::AvroSchema;
use percent_encoding::percent_decode_str;
use serde_json::Value as Json;
use ureq::tls::{RootCerts, TlsConfig};

use super::client::TIMEOUT;
use super::topic::Message;
use crate::fault::{Fault, Result, stuck};

pub struct Registry {
    url: String,
    login: Option<String>,
    agent: ureq::Agent,
    schemas: HashMap<u32, Result<AvroSchema, Undecoded>>,
}

/// Why some bytes give no JSON.
#[derive(Clone)]
enum Undecoded {
    /// They need not be Avro at all.
    Foreign(String),
    /// The registry has their schema, and we cannot use it.
    Unsupported(String),
}

impl Registry {
    pub fn new(text: &str) -> Result<Self> {
        let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let Some(mut url) = url else {
            return stuck("option schema_registry must look like https://user:password@host:8081");
        };
        let login = url.password().map(|password| format!("{}:{password}", url.username()));
        let login = login
            .map(|login| format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>())));
        let _ = (url.set_username(""), url.set_password(None));
        let roots = if url.scheme() == "https" { rustls_native_certs::load_native_certs().certs } else { Vec::new() };
        let roots = RootCerts::from(roots.iter().map(|root| ureq::tls::Certificate::from_der(root).to_owned()));
        let tls =
            TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(evenkeel_io::crypto()).build();
        let agent =
            ureq::Agent::config_builder().timeout_global(Some(TIMEOUT)).max_redirects(0).tls_config(tls).build().into();
        Ok(Self { url: url.as_str().trim_end_matches('/').to_owned(), login, agent, schemas: HashMap::new() })
    }

    fn fetch(&self, id: u32) -> Result<Result<AvroSchema, Undecoded>> {
        let request = self.agent.get(format!("{}/schemas/ids/{id}", self.url));
        let request = self.login.iter().fold(request, |request, login| request.header("Authorization", login));
        let body = match request.call().and_then(|mut response| response.body_mut().read_to_string()) {
            Ok(body) => body,
            Err(ureq::Error::StatusCode(404)) => {
                return Ok(Err(Undecoded::Foreign(format!("the registry has no schema {id}"))));
            }
            Err(ureq::Error::StatusCode(401 | 403)) => return stuck("the schema registry refuses our login"),
            Err(cause) => return Err(Fault::Passing(format!("cannot reach the schema registry: {cause}"))),
        };
        let answer: Json = serde_json::from_str(&body)?;
        if answer["schemaType"].as_str().is_some_and(|kind| kind != "AVRO") || answer["references"].get(0).is_some() {
            let reason = format!("schema {id} is not Avro, or refers to other schemas, and cannot be read");
            return Ok(Err(Undecoded::Unsupported(reason)));
        }
        let known = AvroSchema::new(answer["schema"].as_str().unwrap_or_default());
        Ok(known.map_err(|cause| Undecoded::Unsupported(format!("schema {id} cannot be read: {cause}"))))
    }

    /// Turns a message's key and value into JSON, or notes why it is bad. A key that is not Avro is taken as it is.
    pub fn decode(&mut self, message: &mut Message) -> Result<()> {
        match message.key.as_ref().map(|key| self.json(key)).transpose()? {
            Some(Ok(json)) => message.key = Some(json),
            // Only a tombstone needs its key.
            Some(Err(Undecoded::Unsupported(reason))) if message.value.is_none() => message.fault = Some(reason),
            _ => {}
        }
        match message.value.as_ref().map(|value| self.json(value)).transpose()? {
            Some(Ok(json)) => message.value = Some(json),
            Some(Err(Undecoded::Foreign(reason) | Undecoded::Unsupported(reason))) => message.fault = Some(reason),
            None => {}
        }
        Ok(())
    }

    fn json(&mut self, framed: &[u8]) -> Result<Result<Vec<u8>, Undecoded>> {
        let Some((&[0, a, b, c, d], datum)) = framed.split_first_chunk() else {
            return Ok(Err(Undecoded::Foreign("the message does not start with the id of an Avro schema".into())));
        };
        let id = u32::from_be_bytes([a, b, c, d]);
        if !self.schemas.contains_key(&id) {
            self.schemas.insert(id, self.fetch(id)?);
        }
        let misfit = |cause| Undecoded::Foreign(format!("the message does not fit schema {id}: {cause}"));
        Ok(self.schemas[&id].as_ref().map_err(Undecoded::clone).and_then(|known| known.read(datum).map_err(misfit)))
    }
}
