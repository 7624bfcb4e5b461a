//! Loads. The input is read and sorted first, without any lock (`read`); then it is applied as one commit (`intake`).

mod files;
mod intake;
mod quarantine;
mod read;
mod report;
mod request;
mod settings;
mod snapshot;
mod stager;

pub(crate) use self::files::forget_loads;
pub(crate) use self::quarantine::{discard, quarantined, set_aside};
pub(crate) use self::read::read;
pub use self::report::LoadReport;
pub use self::request::Load;
pub(crate) use self::request::Request;

use evenkeel_store::{Column, Name, Object, ObjectId, TableDef, Transaction};

use crate::Result;
use crate::catalog::{self, Details, Role};

fn side_name(table: ObjectId, role: &Role) -> Name {
    catalog::internal_name(format!("{table}-{}", if *role == Role::Quarantine { "quarantine" } else { "files" }))
}

/// The table in which the engine notes something about the loads of `table`, if it has had to yet.
fn side_table<'a>(txn: &'a Transaction, table: ObjectId, role: &Role) -> Option<&'a std::sync::Arc<Object>> {
    txn.state().find(&side_name(table, role))
}

/// The same, made if need be. Its first `key_columns` columns are its key.
fn ensure_side_table(
    txn: &mut Transaction,
    table: ObjectId,
    role: Role,
    columns: Vec<Column>,
    key_columns: usize,
) -> Result<(ObjectId, TableDef)> {
    if let Some(object) = side_table(txn, table, &role) {
        return Ok((object.id, object.table()?.clone()));
    }
    let key = columns[..key_columns].iter().map(|column| column.id).collect();
    let (id, def) =
        (Transaction::new_id(), TableDef { columns, keyed: true, key, retention: Some(0), ..TableDef::default() });
    let name = side_name(table, &role);
    txn.create(id, Details::Internal { owner: table, role }.definition(name, Some(def.clone()))?)?;
    Ok((id, def))
}
