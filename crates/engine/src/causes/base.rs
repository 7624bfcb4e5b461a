//! A base table's changes over a span, each with its stamp.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, Int64Array};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::datasource::provider_as_source;
use evenkeel_error::Code;
use evenkeel_formats::json_rows;
use evenkeel_incremental::TableSpan;
use evenkeel_store::{Change, Column, ColumnId, Frame, FrameIter, Table, Task, Version, system};

use crate::Result;
use crate::layout::Layout;
use crate::query::{self, Provider};

/// A zero byte, then a change's version, its table's rank and its place in the commit. Both halves of an update have one.
pub(super) type Stamp = Vec<u8>;

const STAMP: ColumnId = ColumnId::MAX;
const WEIGHT: ColumnId = ColumnId::MAX - 1;

#[derive(Clone)]
pub(super) struct Base {
    /// At the end of the span.
    pub table: Table,
    pub from: Version,
    /// Whether each change is retained. Otherwise only the two ends are, by tags.
    pub is_logged: bool,
    /// Within a commit, the changes of a table of lower rank come first.
    pub rank: u32,
}

/// One change, as it is shown.
#[derive(Clone, Default)]
pub(super) struct Edit {
    pub table: String,
    pub version: Version,
    pub source_time: Option<i64>,
    pub old_row: Option<String>,
    pub new_row: Option<String>,
}

impl Base {
    /// For a scan that shows these columns.
    pub fn span(&self, layout: &Layout, zone: &str) -> Result<TableSpan> {
        let columns =
            (0..layout.schema.fields().len()).map(|at| layout.stored(at).cloned()).collect::<Option<Vec<_>>>();
        let unsupported = || Code::NotSupported.error("it reads _version or _committed_at");
        let own = [Column::new(STAMP, "$stamp", DataType::Binary), Column::new(WEIGHT, "$weight", DataType::Int64)];
        let own_fields = own.iter().map(|it| Arc::new(Field::new(&it.name, it.data_type.clone(), true)));
        let schema = Schema::new(layout.schema.fields().iter().cloned().chain(own_fields).collect::<Vec<_>>());
        let stamped = Layout::typed(&[columns.ok_or_else(unsupported)?, own.to_vec()].concat(), schema.into(), zone);

        let base = self.clone();
        let read = move |shown: &Layout| {
            let mut columns = shown.needed();
            columns.retain(|column| ![STAMP, WEIGHT].contains(&column.id));
            base.changes(&columns)
        };
        let source = |provider: Provider| provider_as_source(Arc::new(provider));
        Ok(TableSpan {
            before: source(Provider::rows(self.table.at(self.from), layout.clone())),
            after: source(Provider::rows(self.table.clone(), layout.clone())),
            changes: source(Provider::ordered(self.table.clone(), stamped, read)),
        })
    }

    fn changes(&self, columns: &[Column]) -> evenkeel_store::Result<FrameIter> {
        let frames = if self.is_logged {
            let with_raises = columns.iter().any(|column| [system::SOURCE_TIME, system::ARRIVAL].contains(&column.id));
            Task::run(self.table.changes(self.from, columns, with_raises))
        } else {
            let others = columns.iter().filter(|column| column.is_system()).cloned();
            let whole: Vec<Column> = self.table.def().columns.iter().cloned().chain(others).collect();
            query::difference(&self.table, self.from, &whole)?
        };
        let base = self.clone();
        Ok(Box::new(frames.map(move |frame| base.stamped(frame?))))
    }

    fn stamped(&self, changes: Frame) -> evenkeel_store::Result<Frame> {
        let (versions, ordinals) = (changes.ints(system::VERSION)?, changes.ints(system::ORDINAL)?);
        let kinds: Vec<Change> = (0..changes.len()).map(changes.codes(system::CHANGE)).map(Change::of).collect();
        let stamp = |row: usize| {
            let place = match self.is_logged {
                true => ordinals[row] / 2,
                false => ordinals[row] - i64::from(kinds[row] == Change::UpdateAfter),
            };
            [&[0][..], &versions[row].to_be_bytes(), &self.rank.to_be_bytes(), &place.to_be_bytes()].concat()
        };
        let stamps = BinaryArray::from_iter_values((0..changes.len()).map(stamp));
        let weights = Int64Array::from_iter_values(kinds.iter().map(|kind| if kind.adds() { 1 } else { -1 }));
        Ok(changes.with(STAMP, Arc::new(stamps)).with(WEIGHT, Arc::new(weights)))
    }

    /// Fills in those of the `wanted` changes that are this table's.
    pub fn describe(&self, wanted: &mut BTreeMap<Stamp, Edit>, zone: &str) -> Result<()> {
        let columns = &self.table.def().columns;
        let layout = Layout::new(columns, zone);
        let mut deletion_times: Option<HashMap<(Version, i64), i64>> = None;
        for changes in self.changes(&[columns.clone(), system::columns(&[system::SOURCE_TIME])].concat())? {
            evenkeel_error::interrupt::check()?;
            let changes = changes?;
            let stamps = changes.column(STAMP)?.as_binary::<i32>();
            let changes = changes.filter_by(|row| wanted.contains_key(stamps.value(row)))?;
            let stamps = changes.column(STAMP)?.as_binary::<i32>();
            let codes = changes.codes(system::CHANGE);
            let (versions, ordinals) = (changes.ints(system::VERSION)?, changes.ints(system::ORDINAL)?);
            let source_times = changes.optional_ints(system::SOURCE_TIME);
            for (row, values) in json_rows(&layout.batch(&changes)?)?.into_iter().enumerate() {
                let Some(edit) = wanted.get_mut(stamps.value(row)) else { continue };
                edit.table = self.table.object().name().to_string();
                edit.version = versions[row];
                let change = Change::of(codes(row));
                if change.adds() {
                    edit.new_row = Some(values);
                    edit.source_time = source_times(row);
                    continue;
                }
                edit.old_row = Some(values);
                if change == Change::Delete && self.is_logged {
                    let times = match &mut deletion_times {
                        Some(times) => times,
                        unread => unread.insert(self.table.deletion_times(self.from)?),
                    };
                    edit.source_time = times.get(&(versions[row], ordinals[row])).copied();
                }
            }
        }
        Ok(())
    }
}
