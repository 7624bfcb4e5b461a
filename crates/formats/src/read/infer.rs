//! The columns that several files have together.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::plan::Plan;
use super::survey::Survey;
use super::{Batches, Job, fold, read};
use crate::changes::{Input, Target};
use crate::column::Style;
use crate::error::Result;
use crate::input::partitions;
use crate::notices::Notices;
use crate::options::{Format, ReadOptions};
use crate::types::common;

/// What [`infer`] found.
pub struct Inferred {
    pub schema: SchemaRef,
    pub is_change_log: bool,
    /// Skipped lines are not counted, since reading the files will do that.
    pub notices: Notices,
}

/// The columns that a new table will have once all these files are loaded. Reading each file for that schema keeps the
/// first from fixing a type that a later one does not fit.
pub fn infer(paths: &[PathBuf], options: &ReadOptions, target: &Target) -> Result<Inferred> {
    let partition_columns = options.partition_columns.clone().or_else(|| shared_partitions(paths));
    let options = &ReadOptions { partition_columns, ..options.clone() };
    let mut texts = Survey::default();
    let mut folders = Survey::default();
    let mut declared = DeclaredColumns::default();
    let mut last_text = None;
    let mut notices = Notices::default();
    let mut is_change_log = false;
    for path in paths {
        let mut reader = read(Input::File(path.clone()), options, target)?;
        is_change_log |= reader.format.is_change_log();
        match &mut reader.batches {
            Batches::Text(text) => {
                texts.merge(text.survey()?);
                last_text = Some((text.plan.clone(), text.job.clone()));
            }
            Batches::Parquet(rows) => {
                rows.own_columns().for_each(|column| declared.add(column));
                folders.merge(Survey::of_partitions(rows.job()));
            }
            Batches::Finished => {}
        }
        notices.merge(reader.notices());
    }

    let job = Job::new("the files", Format::Csv, options, target, &Default::default())?;
    let (first, job) = last_text.unwrap_or_else(|| (Arc::new(Plan::new(target, &job)), Arc::new(job)));
    // Each file is checked for its key when it is read.
    let mut plan = texts.settle(&first, &job, !declared.fields.is_empty())?;
    for field in declared.fields {
        if plan.find(field.name()).is_none() {
            let data_type = if field.data_type().is_null() { &DataType::Utf8 } else { field.data_type() };
            plan.add(field.name(), data_type.clone(), Style::default());
        }
    }
    folders.add_to(&mut plan);
    job.note_options(&plan);
    notices.merge(job.notebook.lock().clone());
    notices.skipped = 0;
    let fields = plan.columns.into_iter().map(|column| Field::new(column.name, column.data_type, !column.required));
    Ok(Inferred { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), is_change_log, notices })
}

/// A folder is a partition only where every file lies in one of its kind.
fn shared_partitions(paths: &[PathBuf]) -> Option<Vec<String>> {
    let columns = paths.iter().map(|path| partitions(path).into_iter().map(|it| it.column).collect::<Vec<_>>());
    columns.reduce(|shared, own| shared.into_iter().filter(|column| own.contains(column)).collect())
}

/// The columns of files that have types of their own.
#[derive(Default)]
struct DeclaredColumns {
    fields: Vec<Field>,
    by_name: HashMap<String, usize>,
}

impl DeclaredColumns {
    /// Of two types that no third one holds, the first stays, and values of the other are converted to it.
    fn add(&mut self, column: Field) {
        let index = *self.by_name.entry(fold(column.name())).or_insert(self.fields.len());
        let Some(field) = self.fields.get_mut(index) else { return self.fields.push(column) };
        let (old, new) = (field.data_type(), column.data_type());
        // pandas writes integers as floats in any file where one of them is missing.
        let is_wider = old.is_null() || old.is_integer() && new.is_floating();
        let wider = common(old, new).or_else(|| is_wider.then(|| new.clone()));
        field.set_data_type(wider.unwrap_or_else(|| old.clone()));
    }
}
