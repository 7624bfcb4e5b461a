//! Rows that derive from the erased keys and cannot be computed again: in a clone of a view, and in a pipeline's state.
//! They have no key of the table, so they are known by a text that only those keys had.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use evenkeel_store::{ObjectId, Task, system};

use super::search::Found;
use crate::Result;
use crate::work::Work;

/// Returns how many rows it has removed.
pub(super) fn remove_telling_rows(work: &mut Work, id: ObjectId, found: &Found) -> Result<u64> {
    let table = work.txn.table(id)?;
    let mut columns = table.def().columns.clone();
    columns.retain(|column| column.data_type == DataType::Utf8 || column.data_type.is_nested());
    let wanted = [columns.clone(), system::columns(&[system::ADDRESS])].concat();
    let mut addresses = Vec::new();
    for rows in Task::run(table.scan(&wanted, None)?) {
        evenkeel_error::interrupt::check()?;
        let rows = rows?;
        let values = columns.iter().map(|column| rows.values(column)).collect::<Result<Vec<_>, _>>()?;
        for (row, &address) in rows.ints(system::ADDRESS)?.iter().enumerate() {
            if values.iter().any(|column| tells(column.as_ref(), row, found)) {
                addresses.push(address);
            }
        }
    }
    if addresses.is_empty() { Ok(0) } else { Ok(work.txn.remove(id, addresses)?) }
}

/// Only a whole value counts, since a part of one may be somebody else's.
fn tells(values: &dyn Array, row: usize, found: &Found) -> bool {
    match values.data_type() {
        _ if values.is_null(row) => false,
        DataType::Utf8 => found.is_telling(values.as_string::<i32>().value(row)),
        DataType::Struct(_) => values.as_struct().columns().iter().any(|field| tells(field.as_ref(), row, found)),
        DataType::List(_) => {
            let items = values.as_list::<i32>().value(row);
            (0..items.len()).any(|item| tells(items.as_ref(), item, found))
        }
        _ => false,
    }
}
