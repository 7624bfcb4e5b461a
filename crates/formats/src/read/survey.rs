//! What a whole input shows about its columns, and the plan that follows from it.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;
use hashbrown::HashMap;

use super::draft::{Draft, MAX_COLUMNS};
use super::plan::{Column, Plan};
use super::tables::check_tables;
use super::{Job, fold};
use crate::column::{Cell, Clues, Declared, Kind, NullWords, Shape, Style, Wire};
use crate::error::{Error, Result};
use crate::input::Partition;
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
        draft.tell();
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
        let mut columns: Vec<Surveyed> = draft.columns.into_iter().map(survey).collect();
        // The columns of the folders come last, as their writers have them.
        columns.sort_by_key(|column| job.partitions.iter().position(|partition| partition.column == column.name));
        Self { columns, index: HashMap::new(), tables: draft.tables }
    }

    /// What the folders above a file of typed columns show.
    pub(super) fn of_partitions(job: &Job) -> Self {
        let survey = |Partition { column, value }: &Partition| {
            let cell = value.as_deref().map_or(Cell::NULL, |value| Cell::new(Kind::Field, value));
            let declarations = [Declared::untyped(Wire::Plain)];
            let shape = Shape::of(&[cell], &declarations, &DataType::Null, &Style::default(), &job.rules());
            Surveyed { name: column.clone(), planned: None, shape, present: true }
        };
        Self { columns: job.partitions.iter().map(survey).collect(), ..Self::default() }
    }

    /// Adds such columns to a plan that lacks them.
    pub(super) fn add_to(self, plan: &mut Plan) {
        for Surveyed { name, shape, .. } in self.columns {
            if plan.find(&name).is_none() {
                plan.add(&name, shape.infer(&Style::default()).unwrap_or(DataType::Utf8), Style::default());
            }
        }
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
                // Whoever declared the type gets to say what `NA` is.
                let most = if column.guessed { NullWords::All } else { NullWords::Markers };
                admit_null_word(column, shape.null_word, most, job);
            } else if present && (plan.creating || job.options.on_new_column == OnNewColumn::Add) {
                add_column(&mut plan, &name, &shape, style, job);
            }
        }
        Ok(plan)
    }
}

fn add_column(plan: &mut Plan, name: &str, shape: &Shape, style: Style, job: &Job) {
    // A column with nothing but NULL can wait for its type, unless the table cannot.
    let Some(mut data_type) = shape.infer(&style).or(plan.creating.then_some(DataType::Utf8)) else { return };
    if shape.null_word.is_some() && plan.new_key(name).is_some() {
        data_type = DataType::Utf8;
    }
    if let Some(reason) = shape.reason_for_text().filter(|_| data_type == DataType::Utf8) {
        let advice = "for another type set the option null, or create the table first and set on_error";
        job.notebook.say_of_column(name.trim(), format!("is TEXT, because {reason}; {advice}"));
    }
    plan.add(name, data_type, style);
    if let Some(column) = plan.columns.last_mut() {
        admit_null_word(column, shape.null_word, NullWords::All, job);
    }
}

fn admit_null_word(column: &mut Column, word: Option<&str>, most: NullWords, job: &Job) {
    let Some(word) = word.filter(|_| column.data_type != DataType::Utf8) else { return };
    column.style.null_words = NullWords::of(word).min(most);
    if column.style.null_words == NullWords::of(word) {
        job.notebook
            .say_of_column(&column.name, format!("has {word}, which was read as NULL; the option null sets that"));
    }
}
