//! Hidden tables in which the engine notes something about another table.

use std::sync::Arc;

use evenkeel_store::{Column, ColumnId, Name, Object, ObjectId, TableDef, Transaction};

use crate::Result;
use crate::catalog::{self, Details, Role};

fn side_name(table: ObjectId, role: &Role) -> Name {
    let suffix = match role {
        Role::Quarantine => "quarantine",
        Role::Watermarks => "watermarks",
        Role::Audits => "audits",
        Role::LoadedFiles => "files",
        Role::DumpFiles => "dump",
        Role::Deployments => "deployments",
        Role::Draft => "draft",
        Role::State { .. } => "state",
        Role::Narrow { .. } => "narrow",
    };
    catalog::internal_name(format!("{table}-{suffix}"))
}

/// It exists only once there has been something to note.
pub fn side_table<'a>(txn: &'a Transaction, table: ObjectId, role: &Role) -> Option<&'a Arc<Object>> {
    txn.state().find(&side_name(table, role))
}

/// The same, made if need be. Its first `key_columns` columns are its key.
pub fn ensure_side_table(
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
    let (id, def) = (
        Transaction::new_id(),
        TableDef { columns, keyed: key_columns > 0, key, retention: Some(0), ..TableDef::default() },
    );
    let name = side_name(table, &role);
    txn.create(id, Details::Internal { owner: table, role }.definition(name, Some(def.clone()))?)?;
    Ok((id, def))
}

/// The columns of a table that one of its narrow tables holds, in that one's order.
pub struct NarrowColumns {
    pub columns: Vec<Column>,
    /// How many of them it is sorted by.
    pub keys: usize,
}

/// `None` unless it is a narrow table of nothing but the owner's present columns, in their present types.
pub fn narrow_columns(narrow: &Object, owner: &TableDef) -> Option<NarrowColumns> {
    let Ok(Details::Internal { role: Role::Narrow { keys, columns: payload }, .. }) = Details::of(narrow) else {
        return None;
    };
    let ids = keys.iter().map(|key| key.strip_prefix('#')?.parse().ok()).chain(payload.iter().copied().map(Some));
    let present = |(id, held): (Option<ColumnId>, &Column)| {
        owner.columns.iter().find(|column| Some(column.id) == id && column.data_type == held.data_type).cloned()
    };
    let columns = ids.zip(&narrow.table().ok()?.columns).map(present).collect::<Option<_>>()?;
    Some(NarrowColumns { columns, keys: keys.len() })
}
