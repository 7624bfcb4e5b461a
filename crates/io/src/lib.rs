//! Blocking access to what lies outside the process: files, object storage and PostgreSQL.

pub mod files;
pub mod postgres;
mod runtime;

pub use runtime::wait_for;

#[expect(deprecated, reason = "the alternative takes a long C build")]
pub fn crypto() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
