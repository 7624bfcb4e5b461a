//! What a whole input shows about its columns, and the plan that follows from it.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;
use hashbrown::HashMap;

use super::draft::{Draft, MAX_COLUMNS};
use super::plan::Plan;
use super::tables::check_tables;
use super::{Job, fold};
use crate::column::{Clues, Shape, Style};
use crate::error::{Error, Result};
use crate::options::OnNewColumn;

struct Surveyed {
    name: String,
    planned: Option<usize>,
    shape: Shape,
    present: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    columns: Vec<Surveyed>,
    /// By the index in the plan, or else the folded name.
    index: HashMap<Result<usize, String>, usize>,
    pub tables: BTreeSet<String>,
}

impl Survey {
    pub(super) fn of(draft: Draft, job: &Job, plan: &Plan) -> Self {
        let survey = |column: super::draft::Cells| {
            let to = column.planned.map_or(&DataType::Null, |planned| &plan.columns[planned].data_type);
            let shape = Shape::of(
                &column.cells,
                &draft.declarations,
                to,
                &job.style(&column.name, Style::default()),
                &job.rules(),
            );
            Surveyed { name: column.name, planned: column.planned, shape, present: column.present }
        };
        Self { columns: draft.columns.into_iter().map(survey).collect(), index: HashMap::new(), tables: draft.tables }
    }

    /// Adds what a later part of the input shows. `self` must have started out empty.
    pub(super) fn merge(&mut self, later: Self) {
        self.tables.extend(later.tables);
        for column in later.columns {
            let index =
                *self.index.entry(column.planned.ok_or_else(|| fold(&column.name))).or_insert(self.columns.len());
            match self.columns.get_mut(index) {
                Some(known) => {
                    known.shape.merge(&column.shape);
                    known.present |= column.present;
                }
                None => self.columns.push(column),
            }
        }
    }

    /// `begun` says that rows have been read under the first plan, and so with a decimal point.
    pub(super) fn settle(self, first: &Plan, job: &Job, begun: bool) -> Result<Plan> {
        check_tables(&self.tables, job)?;
        let names: Vec<&str> =
            self.columns.iter().filter(|column| column.present).map(|column| column.name.as_str()).collect();
        if names.len() > MAX_COLUMNS {
            return Err(Error::in_file(&job.name, format!("it has more than the limit of {MAX_COLUMNS} columns")));
        }
        if !begun && !names.is_empty() && job.retry.is_none() {
            first.check_columns(&names, job)?;
        }
        let mut file = Clues::default();
        self.columns.iter().filter(|column| !column.shape.is_text()).for_each(|column| file.merge(&column.shape.clues));
        let mut plan = first.clone().into_settled();
        for Surveyed { name, planned, mut shape, present } in self.columns {
            if begun && planned.is_some() {
                shape.clues.only_point = u64::MAX;
            }
            let style = job.style(&name, shape.clues.style(&file, job.delimiter()));
            if let Some(column) = planned.map(|planned| &mut plan.columns[planned]) {
                column.style = style;
                if job.format.is_change_log() || column.inferred {
                    column.data_type = shape.widen(&column.data_type, &style, column.inferred);
                }
            } else if present && (plan.creating || job.options.on_new_column == OnNewColumn::Add) {
                // A column with nothing but NULL can wait for its type, unless the table cannot.
                if let Some(data_type) = shape.infer(&style).or(plan.creating.then_some(DataType::Utf8)) {
                    plan.add(&name, data_type, style);
                }
            }
        }
        Ok(plan)
    }
}
