use std::path::Path;

/// What went wrong, by what the caller should do about it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Change the request.
    #[error("{0}")]
    Invalid(String),
    /// Free the disk or fix its permissions, then try again.
    #[error("{0}")]
    Io(String),
    /// Restore from a backup.
    #[error("the database is damaged: {0}")]
    Corrupt(String),
    /// Report it.
    #[error("{0}")]
    Internal(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn io(action: &str, path: &Path, cause: std::io::Error) -> Self {
        Self::Io(format!("cannot {action} {}: {cause}", path.display()))
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Internal(error.to_string())
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        Self::Internal(error.to_string())
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        if error.sqlite_error().is_some_and(|it| it.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_DATA) {
            return Self::Corrupt("a page of catalog.sqlite does not match its checksum".into());
        }
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DatabaseCorrupt | rusqlite::ErrorCode::NotADatabase) => {
                Self::Corrupt(format!("catalog.sqlite: {error}"))
            }
            _ => Self::Io(format!("cannot use catalog.sqlite: {error}")),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Corrupt(format!("unreadable metadata: {error}"))
    }
}
