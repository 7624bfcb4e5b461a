//! What DataFusion is given for a table, for its past, or for its changes.

use evenkeel_incremental::WatermarkId;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use evenkeel_store::{Clock, Column, FrameIter, KeySet, Table, Task, Version, ZoneStats, system};

use super::exec::ScanExec;
use super::index::Index;
use super::prune::Filters;
use crate::Result;
use crate::catalog::marks::Marks;
use crate::catalog::{Details, SqlColumn};
use crate::layout::{Follow, Layout};
use crate::sql::{Relation, Timeline};
use crate::work::Sight;

type Read = dyn Fn(&Layout) -> evenkeel_store::Result<FrameIter> + Send + Sync;

#[derive(Clone)]
enum Source {
    Rows,
    History {
        clock: Clock,
        floor: Version,
        at: Option<i64>,
    },
    /// Frames that must keep their order, and that filters must not reach into.
    Ordered(Arc<Read>),
}

#[derive(Clone)]
pub(crate) struct Provider {
    pub table: Table,
    pub layout: Layout,
    pub follow: Follow,
    pub marks: Marks,
    pub(super) sight: Option<Sight>,
    source: Source,
    indexes: Vec<Index>,
}

/// How a scan will get its rows: from the table's pages, by its key, or by an index.
pub(super) struct Reading {
    label: String,
    pub shown: Layout,
    pub tasks: Vec<Task>,
}

impl Provider {
    pub fn rows(table: Table, layout: Layout) -> Self {
        Self {
            table,
            layout,
            follow: Follow::Never,
            marks: Marks::default(),
            sight: None,
            source: Source::Rows,
            indexes: Vec::new(),
        }
    }

    pub fn history(table: Table, layout: Layout, clock: Clock, floor: Version, at: Option<i64>) -> Self {
        Self { source: Source::History { clock, floor, at }, ..Self::rows(table, layout) }
    }

    pub fn ordered(
        table: Table,
        layout: Layout,
        read: impl Fn(&Layout) -> evenkeel_store::Result<FrameIter> + Send + Sync + 'static,
    ) -> Self {
        Self { source: Source::Ordered(Arc::new(read)), ..Self::rows(table, layout) }
    }

    pub fn following(self, follow: Follow, marks: Marks) -> Self {
        Self { follow, marks, ..self }
    }

    pub(super) fn with_indexes(self, indexes: Vec<Index>) -> Self {
        Self { indexes, ..self }
    }

    /// Without keys, any row may be read.
    pub(super) fn note_read(&self, keys: Option<&KeySet>) {
        self.sight.iter().for_each(|sight| sight.note(keys));
    }

    pub fn shows_rows(&self) -> bool {
        matches!(self.source, Source::Rows)
    }

    pub fn of(provider: &dyn TableProvider) -> Option<&Self> {
        (provider as &dyn std::any::Any).downcast_ref()
    }

    pub const TIMELINE: Timeline = Timeline {
        with_arrival: |provider| {
            let own = Self::of(provider)?;
            Some(Arc::new(Self { layout: own.layout.clone().with_arrival(), ..own.clone() }))
        },
        watermark: |provider, at| {
            let Some((own, id)) = Self::of(provider).and_then(|own| Some((own, own.watermark(at)?))) else {
                return Ok(None);
            };
            Ok(Some((id, own.marks.at(id.1, own.table.version())?)))
        },
    };

    /// That of the column at this position, if it has one.
    pub fn watermark(&self, at: usize) -> Option<WatermarkId> {
        let column = self.layout.stored(at).filter(|column| self.marks.columns.contains(&column.id))?;
        Some((self.table.object().id, column.id))
    }

    pub fn into_relation(self) -> Relation {
        let shown = || (0..self.layout.schema.fields().len()).filter_map(|at| self.layout.stored(at));
        let declared = shown().filter_map(|column| Some((column.name.clone(), column.declared()?.clone()))).collect();
        let table = Details::of(self.table.object()).ok().and_then(Details::table).filter(|_| self.shows_rows());
        let name = |id| Some(shown().find(|column| column.id == id)?.name.clone());
        let key = table.and_then(|table| table.primary_key.iter().copied().map(name).collect()).unwrap_or_default();
        Relation::Table { hidden: self.layout.hidden.clone(), declared, key, provider: Arc::new(self) }
    }

    pub(super) fn reading(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Reading> {
        let shown = projection.map_or_else(|| Ok(self.layout.clone()), |positions| self.layout.project(positions))?;
        let mut tasks = self.tasks(&shown, Filters::new(session, &self.layout, filters)?)?;
        let mut label = self.table.object().name().to_string();
        for index in &self.indexes {
            let rows = tasks.iter().map(|task| task.rows).sum();
            if let Some(fewer) = index.tasks((&self.table, &self.layout), &shown, (session, filters), rows)? {
                tasks = fewer;
                label = format!("{} by index {}", self.table.object().name(), index.name);
            }
        }
        Ok(Reading { label, shown, tasks })
    }

    fn tasks(&self, shown: &Layout, filters: Filters) -> Result<Vec<Task>> {
        let (table, rows) = (self.table.clone(), self.table.object().row_count() as usize);
        Ok(match &self.source {
            Source::Rows => match filters.keys(table.def()) {
                Some(keys) => {
                    self.note_read(Some(&keys));
                    let columns = shown.needed();
                    vec![Task::once(keys.len(), move || table.lookup(&keys, &columns))]
                }
                None => {
                    self.note_read(None);
                    let is_own = |column: &Column| table.def().column(column.id).is_ok().then(|| column.clone());
                    let keep = |zones: &ZoneStats| filters.keep(zones, &is_own);
                    table.scan(&shown.needed_as_views(), filters.can_prune().then_some(&keep))?
                }
            },
            &Source::History { clock, floor, at } => {
                let wants_arrival = shown.needed().iter().any(|column| column.id == system::ARRIVAL);
                vec![Task::new(rows, move || {
                    // A key's versions are read all together or not at all, since each ends where the next begins.
                    let is_key = |column: &Column| {
                        (table.def().keyed && table.def().key.contains(&column.id)).then(|| column.clone())
                    };
                    let (frames, table) = (
                        table.history(clock, floor, at, Some(&|zones: &ZoneStats| filters.keep(zones, &is_key)))?,
                        table.clone(),
                    );
                    Ok(if wants_arrival {
                        Box::new(frames.map(move |frame| table.with_arrival(frame?)))
                    } else {
                        frames
                    })
                })]
            }
            Source::Ordered(read) => {
                let (read, shown) = (read.clone(), shown.clone());
                vec![Task::new(rows, move || read(&shown))]
            }
        })
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table.fmt(f)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let Reading { label, shown, tasks } = self.reading(session, projection, filters)?;
        let is_whole = matches!(self.source, Source::Rows) && filters.is_empty() && self.table.is_current();
        let exact_rows = is_whole.then(|| self.table.object().row_count() as usize);
        Ok(Arc::new(ScanExec::new(label, shown, tasks, session.config(), exact_rows)))
    }
}
