//! TLS, with as much checking of the server as libpq's `sslmode` asks for.

use std::fmt::Display;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::{Address, Result, SslMode};

#[derive(Debug)]
struct Verifier {
    /// `None` if the server is not checked.
    roots: Option<(RootCertStore, Vec<CertificateDer<'static>>)>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

fn failed(what: &str, cause: impl Display) -> String {
    format!("cannot use {what}: {cause}")
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|cause| failed(path, cause))
}

pub fn tls_config(address: &Address) -> Result<ClientConfig> {
    let provider = crate::crypto();
    let trusted = match address.get("sslrootcert") {
        _ if address.ssl_mode < SslMode::VerifyCa => None,
        None | Some("system") => Some(rustls_native_certs::load_native_certs().certs),
        Some(path) => Some(certificates(path)?),
    };
    let roots = trusted.map(|trusted| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        (roots, trusted)
    });
    let (checks_name, algorithms) =
        (address.ssl_mode == SslMode::VerifyFull, provider.signature_verification_algorithms);
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|cause| failed("TLS", cause))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { roots, checks_name, algorithms }));
    Ok(match address.get("sslcert").zip(address.get("sslkey")) {
        Some((chain, key)) => {
            let secret = PrivateKeyDer::from_pem_file(key).map_err(|cause| failed(key, cause))?;
            config.with_client_auth_cert(certificates(chain)?, secret).map_err(|cause| failed(chain, cause))?
        }
        None => config.with_no_client_auth(),
    })
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some((roots, trusted)) = &self.roots {
            let parsed = ParsedCertificate::try_from(own)?;
            // PostgreSQL's manual has a server sign its own certificate, which is then its own root.
            if !trusted.contains(own) {
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
