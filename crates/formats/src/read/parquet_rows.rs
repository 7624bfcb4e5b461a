//! Parquet rows go from the decoder to the table as arrays. Only a slice with a bad row takes the path of text,
//! which knows how to name it and set it aside.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};

use super::draft::Arena;
use super::finish::{batch_of, finish, unknown_column};
use super::parse::parse;
use super::plan::{Column, Plan};
use super::survey::Survey;
use super::window::Window;
use super::{Job, fold};
use crate::changes::{Changes, Target};
use crate::column::{Cell, Declared, Kind, Mode, Rules, Shape, Style, Wire, widened};
use crate::convert::{Converter, cast};
use crate::error::{Error, Result};
use crate::input::{Columnar, Progress, Slice, json_block};
use crate::options::OnNewColumn;
use crate::types::column_type;

const SLICE_ROWS: u64 = 128 << 10;

pub(super) struct ParquetRows {
    shared: Arc<Shared>,
    slices: std::vec::IntoIter<Slice>,
    window: Window<Vec<Changes>>,
}

struct Shared {
    file: Columnar,
    job: Job,
    plan: Plan,
    /// For each column of the file, and then of its folders, its column in the plan.
    planned: Vec<Option<usize>>,
    progress: Progress,
}

impl ParquetRows {
    pub(super) fn new(file: Columnar, mut job: Job, target: &Target, progress: &Progress) -> Result<Self> {
        let fields = file.schema().fields();
        job.partitions.retain(|partition| fields.iter().all(|field| fold(field.name()) != fold(&partition.column)));
        let mut plan = Plan::new(target, &job).into_settled();
        let of_folders = || job.partitions.iter().map(|partition| partition.column.as_str());
        let names: Vec<&str> = fields.iter().map(|field| field.name().as_str()).chain(of_folders()).collect();
        plan.check_columns(&names, &job)?;
        let mut planned = Vec::new();
        for field in fields {
            let name = field.name();
            match (plan.find(name), job.options.on_new_column) {
                (Some(column), _) if planned.contains(&Some(column)) => {
                    return Err(Error::in_file(&job.name, format!("it has the column \"{name}\" twice")));
                }
                (None, policy) if plan.creating || policy == OnNewColumn::Add && !field.data_type().is_null() => {
                    let data_type = column_type(field.data_type()).map_err(|cause| Error::in_file(&job.name, cause))?;
                    plan.add(name, data_type, job.style(name, Style::default()));
                }
                (None, OnNewColumn::Fail) => return Err(Error::in_file(&job.name, unknown_column(name, "fail"))),
                _ => {}
            }
            planned.push(plan.find(name));
        }
        Survey::of_partitions(&job).add_to(&mut plan);
        planned.extend(of_folders().map(|name| plan.find(name)));
        job.note_options(&plan);
        let slices = file.slices(SLICE_ROWS).into_iter();
        Ok(Self {
            shared: Arc::new(Shared { file, job, plan, planned, progress: progress.clone() }),
            slices,
            window: Window::new(),
        })
    }

    pub(super) fn job(&self) -> &Job {
        &self.shared.job
    }

    /// The file's columns, with the types that they would give a new table. One that is all NULL has none yet.
    pub(super) fn own_columns(&self) -> impl Iterator<Item = Field> {
        self.shared.file.schema().fields().iter().map(|field| {
            let data_type = column_type(field.data_type()).ok().filter(|_| !field.data_type().is_null());
            Field::new(field.name(), data_type.unwrap_or(DataType::Null), true)
        })
    }

    pub(super) fn next(&mut self) -> Result<Option<Vec<Changes>>> {
        while self.window.has_room()
            && let Some(slice) = self.slices.next()
        {
            let shared = self.shared.clone();
            self.window.push(move || shared.read(slice).inspect(|_| shared.progress.add(slice.bytes)));
        }
        self.window.pop()
    }
}

impl Shared {
    fn read(&self, slice: Slice) -> Result<Vec<Changes>> {
        let (batch, mut plan) = (self.file.read(slice)?, self.plan.clone());
        if let Some(rows) = self.convert(&batch, &mut plan)? {
            return Ok(vec![Changes::of_rows(rows)]);
        }
        let (block, arena) = (json_block(&batch, slice.first_row)?, Arena::default());
        Ok(finish(parse(&block, &self.job, &plan, &arena)?, &self.job, &plan)?.unwrap_or_default())
    }

    /// The batch in the plan's types, which it may widen; `None` if some row is bad.
    fn convert(&self, batch: &RecordBatch, plan: &mut Plan) -> Result<Option<RecordBatch>> {
        let (mut fields, mut arrays, mut good) = (Vec::new(), Vec::new(), true);
        let one_value = |value: Option<&str>| Arc::new(StringArray::from(vec![value])) as ArrayRef;
        let of_folders: Vec<ArrayRef> = self.job.partitions.iter().map(|it| one_value(it.value.as_deref())).collect();
        for (index, (array, planned)) in batch.columns().iter().chain(&of_folders).zip(&self.planned).enumerate() {
            let Some(column) = planned.map(|planned| &mut plan.columns[planned]) else {
                good &= self.job.options.on_new_column != OnNewColumn::Quarantine
                    || array.logical_null_count() == array.len();
                continue;
            };
            match self.convert_column(array, column) {
                Ok(array) if !column.required || array.null_count() == 0 => {
                    fields.push(Field::new(&column.name, column.data_type.clone(), true));
                    let each_row = || take(&array, &UInt32Array::from_value(0, batch.num_rows()), None);
                    arrays.push(if index < batch.num_columns() { array } else { each_row()? });
                }
                _ => good = false,
            }
        }
        let is_lacking = |(index, column): (usize, &Column)| {
            column.required && !column.defaulted && !self.planned.contains(&Some(index))
        };
        good &= batch.num_rows() == 0 || !plan.columns.iter().enumerate().any(is_lacking);
        good.then(|| batch_of(fields, arrays, batch.num_rows())).transpose()
    }

    /// Writers pick wide types by habit, so a column takes on the file's type only if a value needs it.
    fn convert_column(&self, array: &ArrayRef, column: &mut Column) -> Result<ArrayRef> {
        let style = column.strict_style();
        let converter = |mode| Converter { rules: Rules { mode, ..self.job.rules() }, style };
        let file_type = column_type(array.data_type()).unwrap_or(DataType::Null);
        if column.inferred && (&column.data_type, &file_type) == (&DataType::Float32, &DataType::Float64) {
            column.data_type = DataType::Float64;
        }
        let Some(wider) = widened(&column.data_type, &file_type).filter(|_| !file_type.is_floating()) else {
            return converter(Mode::Rows).convert(array, &column.data_type).or_else(|error| {
                column.data_type = self.holding(array, column).ok_or(error)?;
                converter(Mode::Rows).convert(array, &column.data_type)
            });
        };
        converter(Mode::Log).convert(array, &column.data_type).or_else(|_| {
            column.data_type = wider;
            converter(Mode::Log).convert(array, &column.data_type)
        })
    }

    /// The type that a column of numbers whose type a load chose needs for the digits of these values.
    fn holding(&self, array: &ArrayRef, column: &Column) -> Option<DataType> {
        let texts = (column.inferred && column.data_type.is_numeric()).then(|| cast(array, &DataType::Utf8))?.ok()?;
        let cells: Vec<Cell> =
            texts.as_string::<i32>().iter().flatten().map(|it| Cell::new(Kind::Number, it)).collect();
        let declarations = [Declared::untyped(Wire::Plain)];
        let shape = Shape::of(&cells, &declarations, &column.data_type, &column.style, &self.job.rules());
        Some(shape.widen(&column.data_type, &column.style, true))
    }
}
