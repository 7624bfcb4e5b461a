//! Keeps the schema from narrowing between batches, which are parsed apart and each have only their own columns.

use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::{Field, Schema};

use super::finish::batch_of;
use crate::changes::{Changes, Target};
use crate::convert::cast;
use crate::error::Result;
use crate::types::common;

pub(super) struct Growth {
    fields: Vec<Field>,
    /// Never filled with NULL: a batch that lacks one asks for its default.
    defaulted: Vec<String>,
}

impl Growth {
    pub(super) fn new(defaulted: &[String]) -> Self {
        Self { fields: Vec::new(), defaulted: defaulted.to_vec() }
    }

    pub(super) fn conform(&mut self, mut changes: Changes) -> Result<Changes> {
        let (schema, rows) = (changes.rows.schema(), changes.rows.num_rows());
        if schema.fields().iter().map(Arc::as_ref).eq(&self.fields) {
            return Ok(changes);
        }
        schema.fields().iter().for_each(|field| grow(&mut self.fields, field));
        let is_wanted =
            |field: &&Field| schema.index_of(field.name()).is_ok() || !self.defaulted.contains(field.name());
        let fields: Vec<Field> = self.fields.iter().filter(is_wanted).cloned().collect();
        let arrays = fields.iter().map(|field| match changes.rows.column_by_name(field.name()) {
            Some(array) => cast(array, field.data_type()),
            None => Ok(new_null_array(field.data_type(), rows)),
        });
        let arrays = arrays.collect::<Result<_>>()?;
        for (column, _) in &mut changes.unchanged {
            *column = fields.iter().position(|field| field.name() == schema.field(*column).name()).unwrap_or(*column);
        }
        changes.rows = batch_of(fields, arrays, rows)?;
        Ok(changes)
    }

    /// The target as it is once the batches so far are applied.
    pub(super) fn applied_to(&self, target: &Target) -> Target {
        let mut fields: Vec<Field> = target.schema.fields().iter().map(|field| field.as_ref().clone()).collect();
        self.fields.iter().for_each(|field| grow(&mut fields, field));
        Target { schema: Arc::new(Schema::new(fields)), ..target.clone() }
    }
}

fn grow(fields: &mut Vec<Field>, field: &Field) {
    match fields.iter_mut().find(|known| known.name() == field.name()) {
        Some(known) => {
            known.set_data_type(common(known.data_type(), field.data_type()).unwrap_or(field.data_type().clone()))
        }
        None => fields.push(field.clone()),
    }
}
