//! Files that a query reads where they lie. They are read once for their columns, and again for their rows.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use evenkeel_formats::{Changes, Input, Op, ReadOptions, Target};
use evenkeel_store::Column;

use crate::catalog::users::{self, Role};
use crate::client::Backend;
use crate::layout::Layout;
use crate::sql::{Options, Relation, hidden};
use crate::work::{ActingUser, Work};
use crate::{Error, Result};

/// The relation, and what its user should hear of how the files are read.
pub(super) fn relation(work: &Work, pattern: &str, given: &Options, zone: &str) -> Result<(Relation, Vec<String>)> {
    check_rights(work)?;
    given.check(ReadOptions::NAMES)?;
    let mut options = ReadOptions::default();
    options.time_zone = Some(zone.to_owned());
    for (name, value) in given.iter() {
        options.set(name, value).map_err(|error| Error::from(error).at(given.place(name)))?;
    }
    let paths = evenkeel_formats::expand(pattern)?;
    if let Some(pipe) = paths.iter().find(|path| !evenkeel_formats::is_regular(path)) {
        return Err(Error::invalid(format!("{} can be read only once: load it into a table", pipe.display())));
    }
    let inferred = evenkeel_formats::infer(&paths, &options, &Target::default())?;
    if inferred.schema.fields().is_empty() {
        return Err(Error::invalid(format!("{pattern} has no columns")));
    }
    let mut notices = inferred.notices.guesses();
    notices.extend(inferred.notices.unused(&options));
    notices.extend(evenkeel_formats::replaced_files_notice(pattern)?);

    let fields = inferred.schema.fields();
    let columns: Vec<Column> = fields.iter().map(|it| Column::new(0, it.name(), it.data_type().clone())).collect();
    let mut shown = Layout::new(&columns, zone).schema.fields().to_vec();
    let shows_change = inferred.is_change_log && inferred.schema.index_of(hidden::CHANGE).is_err();
    if shows_change {
        shown.push(Arc::new(Field::new(hidden::CHANGE, DataType::Utf8View, true)));
    }
    let guessed = fields.iter().map(|field| field.name().clone()).collect();
    let target = Target { schema: inferred.schema, guessed, ..Target::default() };
    let schema = Arc::new(Schema::new(shown));
    let scan = Scan(Arc::new(Files { paths, options, target, schema: schema.clone(), shows_change }));
    let table = StreamingTable::try_new(schema, vec![Arc::new(scan)])?;
    Ok((Relation::plain(Arc::new(table), Vec::new()), notices))
}

/// The rights of `COPY`. Work that is no client's statement has none.
fn check_rights(work: &Work) -> Result<()> {
    let backend = Backend::of(&work.session).ok_or_else(|| Error::invalid("only a statement can read files"))?;
    let Some(name) = &backend.client.user else { return Ok(()) };
    let role = users::find(work.db.store.begin()?.base(), name)?.map_or(Role::Restricted, |user| user.role);
    ActingUser { name: name.clone(), role }.require(Role::Admin, "read the server's files")
}

#[derive(Debug)]
struct Files {
    paths: Vec<PathBuf>,
    options: ReadOptions,
    target: Target,
    schema: SchemaRef,
    /// Whether the last column says what each change of a log does.
    shows_change: bool,
}

impl Files {
    fn batch(&self, changes: &Changes) -> Result<RecordBatch> {
        let rows = changes.rows.num_rows();
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        let own = &self.schema.fields()[..self.target.schema.fields().len()];
        let column = |field: &Arc<Field>| match changes.rows.column_by_name(field.name()) {
            Some(values) => cast_with_options(values, field.data_type(), &strictly),
            None => Ok(new_null_array(field.data_type(), rows)),
        };
        let mut columns = own.iter().map(column).collect::<Result<Vec<ArrayRef>, _>>()?;
        if self.shows_change {
            let name = |row: usize| match changes.ops.as_ref().map_or(Op::Insert, |ops| ops[row]) {
                Op::Insert => "insert",
                Op::Update => "update",
                Op::Delete => "delete",
            };
            columns.push(Arc::new(StringViewArray::from_iter_values((0..rows).map(name))));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

/// One partition, so that rows come in the order of their files. Each reader has threads of its own.
#[derive(Debug)]
struct Scan(Arc<Files>);

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (reading, showing) = (self.0.clone(), self.0.clone());
        let changes = self.0.paths.clone().into_iter().flat_map(move |path| {
            let (reader, failure) = match evenkeel_formats::read(Input::File(path), &reading.options, &reading.target) {
                Ok(reader) => (Some(reader), None),
                Err(error) => (None, Some(Err(error))),
            };
            reader.into_iter().flatten().chain(failure)
        });
        let batches = changes.map(move |changes| showing.batch(&changes?));
        let batches = batches.map(|batch| batch.map_err(DataFusionError::from));
        Box::pin(RecordBatchStreamAdapter::new(self.0.schema.clone(), futures::stream::iter(batches)))
    }
}
