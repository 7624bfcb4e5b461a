mod error;
pub mod sql;

pub use error::{Error, ErrorKind, Place, Result};
pub use sql::{ScriptStatement, split_statements};
