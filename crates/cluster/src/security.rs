//! TLS and the shared secret, for every connection that a process makes or takes.
//!
//! Ballista opens its own connections, and lets us change only their endpoints. An endpoint can set one header, the
//! user agent, so a digest of the secret travels there.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri, header::USER_AGENT};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use ballista_core::extension::EndpointOverrideFn;
use ballista_core::utils::GrpcClientConfig;
use evenkeel_engine::{Error, Result};
use ring::digest::{SHA256, digest};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tonic::service::Routes;
use tonic::transport::server::Router;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};

const SECRET_VARIABLE: &str = "EVENKEEL_CLUSTER_SECRET";
/// Nothing slows down a guess, so a short secret would not hold.
const LEAST_SECRET_BYTES: usize = 16;
const TOKEN_PREFIX: &str = "evenkeel-secret/";
/// A peer is asked this often whether it is there, and has this long to answer.
const PATIENCE: Duration = Duration::from_secs(25);

/// The files that the command line names.
#[derive(Clone, Default)]
pub struct SecurityOptions {
    /// Without it, the secret is that of the environment, if any.
    pub secret_file: Option<PathBuf>,
    /// The authorities to trust, in place of the system's.
    pub authorities: Option<PathBuf>,
    /// A certificate chain and its key, for a process that listens.
    pub identity: Option<(PathBuf, PathBuf)>,
}

pub(crate) struct Security {
    token: Option<String>,
    client_tls: Option<ClientTlsConfig>,
    server_tls: Option<ServerTlsConfig>,
    /// Setting TLS up reads all the authorities, and Ballista connects anew for each file that it fetches.
    endpoints: Mutex<HashMap<Uri, Endpoint>>,
}

fn unusable(flag: &str, path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("{flag} {} cannot be used: {cause}", path.display()))
}

fn read(flag: &str, path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| unusable(flag, path, cause))
}

fn read_certificates(flag: &str, path: &Path) -> Result<Vec<u8>> {
    let pem = read(flag, path)?;
    CertificateDer::from_pem_slice(&pem).map_err(|cause| unusable(flag, path, cause))?;
    Ok(pem)
}

fn server_tls(certificate: &Path, key: &Path) -> Result<ServerTlsConfig> {
    let chain = read_certificates("--tls-cert", certificate)?;
    let key_pem = read("--tls-key", key)?;
    PrivateKeyDer::from_pem_slice(&key_pem).map_err(|cause| unusable("--tls-key", key, cause))?;
    let tls = ServerTlsConfig::new().identity(Identity::from_pem(chain, key_pem)).timeout(PATIENCE);
    let trial = Server::builder().tls_config(tls.clone());
    trial.map_err(|cause| unusable("--tls-cert", certificate, crate::root_cause(&cause)))?;
    Ok(tls)
}

fn token(secret_file: Option<&Path>) -> Result<Option<String>> {
    let (secret, source) = match (secret_file, std::env::var_os(SECRET_VARIABLE)) {
        (Some(path), _) => (read("--cluster-secret-file", path)?, path.display().to_string()),
        (None, Some(value)) => (value.into_encoded_bytes(), SECRET_VARIABLE.to_owned()),
        (None, None) => return Ok(None),
    };
    let secret = secret.trim_ascii();
    if secret.len() < LEAST_SECRET_BYTES {
        return Err(Error::invalid(format!(
            "the secret in {source} has fewer than {LEAST_SECRET_BYTES} characters: make one with openssl rand -hex 32"
        )));
    }
    Ok(Some(hex::encode(digest(&SHA256, secret))))
}

impl Security {
    /// A cluster has TLS throughout or not at all, so any sign of it turns it on. `scheduler` is the address as given.
    pub fn new(options: &SecurityOptions, scheduler: &str) -> Result<Arc<Self>> {
        let has_tls = scheduler.starts_with("https://") || options.authorities.is_some() || options.identity.is_some();
        if has_tls && scheduler.starts_with("http://") {
            return Err(Error::invalid(format!("{scheduler} has no TLS, and a flag asks for it: write https://")));
        }
        let trust = match &options.authorities {
            Some(path) => {
                ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read_certificates("--cluster-ca", path)?))
            }
            None => ClientTlsConfig::new().with_native_roots(),
        };
        Ok(Arc::new(Self {
            token: token(options.secret_file.as_deref())?,
            client_tls: has_tls.then(|| trust.timeout(PATIENCE)),
            server_tls: options.identity.as_ref().map(|(chain, key)| server_tls(chain, key)).transpose()?,
            endpoints: Mutex::default(),
        }))
    }

    pub fn has_tls(&self) -> bool {
        self.client_tls.is_some()
    }

    /// Ballista always writes `http://`. Whether there is TLS is decided here, and by no setting that a job brings.
    pub fn secure(&self, endpoint: Endpoint) -> Result<Endpoint, tonic::transport::Error> {
        let endpoint = match &self.client_tls {
            Some(tls) => self.with_tls(endpoint.uri(), tls)?,
            None => endpoint,
        };
        match &self.token {
            Some(token) => endpoint.user_agent(format!("{TOKEN_PREFIX}{token}")),
            None => Ok(endpoint),
        }
    }

    fn with_tls(&self, plain: &Uri, tls: &ClientTlsConfig) -> Result<Endpoint, tonic::transport::Error> {
        let mut endpoints = self.endpoints.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = endpoints.get(plain) {
            return Ok(known.clone());
        }
        let usual = GrpcClientConfig::default();
        // A certificate names an IPv6 address without its brackets.
        let name = plain.host().unwrap_or_default().trim_matches(['[', ']']);
        let endpoint = Endpoint::from_shared(plain.to_string().replacen("http://", "https://", 1))?
            .tls_config(tls.clone().domain_name(name))?
            .connect_timeout(PATIENCE)
            .http2_keep_alive_interval(PATIENCE)
            .keep_alive_timeout(PATIENCE)
            .initial_connection_window_size(usual.initial_connection_window_size)
            .initial_stream_window_size(usual.initial_stream_window_size);
        endpoints.insert(plain.clone(), endpoint.clone());
        Ok(endpoint)
    }

    pub fn for_ballista(self: &Arc<Self>) -> EndpointOverrideFn {
        let own = self.clone();
        Arc::new(move |endpoint| Ok(own.secure(endpoint)?))
    }

    /// A server for `routes`, none of which is reached without the secret. It closes the connection of a peer that
    /// has vanished.
    pub fn server(self: &Arc<Self>, routes: Routes) -> Result<Router> {
        let mut server = Server::builder()
            .accept_http1(true)
            .http2_keepalive_interval(Some(PATIENCE))
            .http2_keepalive_timeout(Some(PATIENCE));
        if let Some(tls) = &self.server_tls {
            server = server.tls_config(tls.clone()).map_err(crate::failed)?;
        } else if self.has_tls() {
            return Err(Error::invalid("with TLS, this process needs a certificate: give --tls-cert and --tls-key"));
        }
        let guarded = routes.into_axum_router().layer(from_fn_with_state(self.clone(), admit));
        Ok(server.add_routes(guarded.into()))
    }

    /// For a process that other machines can reach.
    pub fn warn_if_open(&self) {
        if self.token.is_none() {
            tracing::warn!("whoever reaches this port can use the cluster: set {SECRET_VARIABLE}");
        } else if !self.has_tls() {
            tracing::warn!("whoever reads the network can use the cluster: give --tls-cert and --tls-key");
        }
    }

    fn objection_to(&self, given: Option<&str>) -> Option<String> {
        // The time that it takes to compare two digests tells nothing of the token.
        let hashed = |token: &str| digest(&SHA256, token.as_bytes());
        match (&self.token, given) {
            (None, None) => None,
            (Some(own), Some(given)) if hashed(own).as_ref() == hashed(given).as_ref() => None,
            (Some(_), Some(_)) => Some("the cluster's secret is another".into()),
            (Some(_), None) => Some(format!("it needs the secret: set {SECRET_VARIABLE} or --cluster-secret-file")),
            // Whoever has a secret takes the cluster for closed, and must learn that it is not.
            (None, Some(_)) => Some("it was started without a secret: give the same one to every process".into()),
        }
    }
}

async fn admit(State(security): State<Arc<Security>>, request: Request, next: Next) -> Response {
    let agent = request.headers().get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
    let given = agent.split(' ').find_map(|product| product.strip_prefix(TOKEN_PREFIX));
    let Some(objection) = security.objection_to(given) else { return next.run(request).await };
    let mut refusal = tonic::Status::unauthenticated(objection).into_http();
    *refusal.status_mut() = StatusCode::UNAUTHORIZED;
    refusal
}
