//! Keeps tables equal to those of another database, whichever it is.
//!
//! The log is applied in whole transactions, and only to tables that are *trusted*: those for which the source's
//! catalog proves that the log tells everything, and means what it meant. Any other table is *stale*, and is copied
//! into a hidden *draft*. A draft that is whole replaces its table's rows in the same commit as the other tables'
//! changes, so every version shows all tables at one position. The first copy, `RESYNC` and `verify --source` are the
//! same steps with every table stale.
//!
//! | Module | Job |
//! |---|---|
//! | `upstream`, `shape` | What a database must provide, and how it describes a table |
//! | `selection`, `exclusion` | The options |
//! | `follow` | The loop that reads the log, and decides when to commit |
//! | `tables`, `table`, `rows`, `columns` | Our tables, and the changes that are staged for them |
//! | `review`, `renames` | Compares them with the source's catalog |
//! | `copy`, `copier`, `extent`, `courtesy` | How far each copy has come, and reading the source for it |
//! | `notes` | What is stored, and the two kinds of commit |
//! | `compare`, `audit` | `verify --source`, and `audit_every` |

mod audit;
mod columns;
mod compare;
mod copier;
mod copy;
mod courtesy;
mod exclusion;
mod extent;
mod follow;
mod notes;
mod renames;
mod review;
mod rows;
mod selection;
mod shape;
mod table;
mod tables;
mod upstream;
mod usual;

pub use self::audit::Spelling;
pub use self::compare::compare;
pub use self::copier::next_amount;
pub use self::courtesy::{Lookout, session};
pub use self::follow::{lost, run, shapes};
pub use self::rows::Value;
pub use self::selection::{OPTIONS, Selection};
pub use self::shape::{Column, Leaf, Shape, Typing};
pub use self::tables::Mirror;
pub use self::upstream::{
    EachRow, End, Event, OnWait, Position, Preflight, Purpose, Reader, Reading, Sight, Transaction, Upstream, Writer,
};
