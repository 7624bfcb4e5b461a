//! The server's certificate.

use std::path::Path;
use std::sync::Arc;

use evenkeel_engine::{Error, Result};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[expect(deprecated, reason = "`ring` has no post-quantum key exchange, but its successor is a long C build")]
pub fn load(certificate: &Path, key: &Path) -> Result<Arc<ServerConfig>> {
    let unusable = |flag: &str, path: &Path, error: &dyn std::fmt::Display| {
        Error::invalid(format!(
            "{flag} {}: {error}; it must be a PEM file, and a key must have no passphrase",
            path.display()
        ))
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| unusable("--tls-cert", certificate, &error))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable("--tls-key", key, &error))?;
    ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map(Arc::new)
        .map_err(|error| unusable("--tls-cert", certificate, &error))
}
