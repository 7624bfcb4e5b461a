//! evenkeel's SQL engine, and its library interface.
//!
//! ```
//! use evenkeel_engine::{Config, Database, Outcome};
//!
//! let folder = tempfile::tempdir()?;
//! let mut connection = Database::open(folder.path(), Config::default())?.connect();
//! connection.execute("CREATE TABLE sales (id BIGINT PRIMARY KEY, amount BIGINT)")?;
//! connection.execute("CREATE MATERIALIZED VIEW total AS SELECT sum(amount) AS amount FROM sales")?;
//! connection.execute("INSERT INTO sales VALUES (1, 30), (2, 12)")?;
//! if let Outcome::Rows(rows) = connection.execute("SELECT amount FROM total")? {
//!     for batch in rows {
//!         assert_eq!(batch?.num_rows(), 1);
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod catalog;
mod causes;
mod client;
mod cluster;
mod commit;
mod connection;
mod database;
mod ddl;
mod delta;
mod deploy;
mod erase;
mod export;
mod layout;
mod links;
mod load;
mod query;
#[doc(hidden)]
pub mod service;
mod streams;
mod system;
mod verify;
mod views;
mod watermarks;
mod work;
mod write;

pub use arrow;
pub use connection::{Canceller, Connection, Outcome};
pub use database::{Backup, Database, Site};
pub use deploy::{Choices, Deployment, Plan, Project};
pub use evenkeel_error::{Error, ErrorKind, Place, Result};
#[doc(hidden)]
pub use evenkeel_sql as sql;
pub use load::{Load, LoadReport};
pub use query::Rows;
pub use sql::{Parameter, ScriptStatement, split_statements};
pub use verify::Verification;
pub use work::Config;

/// Rows as text, in the forms that the command line prints.
pub mod text {
    #[doc(hidden)]
    pub use evenkeel_formats::{ParquetWriter, json_rows};
    pub use evenkeel_formats::{TextColumn, Writer};
}
