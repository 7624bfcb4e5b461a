//! Turns batches of changes into staged rows, growing a private copy of the table's columns as they demand.

use std::sync::Arc;

use arrow::array::{Array, Int64Array, RecordBatch, UInt8Array};
use arrow::datatypes::{Field, Schema, SchemaRef};
use evenkeel_formats::{Changes, Notices, Op as SourceOp, Ties};
use evenkeel_store::{Column, Frame, Name, Op, Source, Staging, system};

use super::content::Content;
use super::intake::Intake;
use super::request::Request;
use super::settings::Settings;
use crate::catalog::column_named;
use crate::query::default_values;
use crate::work::Work;
use crate::write::Target;
use crate::write::loaded_files::LoadedFile;
use crate::write::quarantine::Rejects;
use crate::{Error, Result, catalog};

pub(super) struct Stager {
    pub target: Target,
    pub settings: Settings,
    pub files: Vec<LoadedFile>,
    pub notices: Vec<String>,
    /// What the readers of its inputs have to tell.
    pub reading: Notices,
    pub ties: Ties,
    pub dump_fingerprint: Option<String>,
    /// For a retry, the version of the quarantine that was read.
    pub retried: Option<i64>,
    /// The columns of a new table, as all its files together show them.
    pub inferred: Option<SchemaRef>,
    /// Of the file that is being read, if that is to be noted.
    pub content: Option<Content>,
    name: Name,
    /// The table's columns before the load; `None` if it is to be created.
    before: Option<Vec<Column>>,
    pub key: Vec<String>,
    listed: Vec<String>,
    staging: Staging,
    pub rejects: Rejects,
    source: Option<Source>,
    spared: Vec<Frame>,
    pub skipped: u64,
    has_positions: bool,
    /// Whether some changes have a time and no position, and so apply in the order given.
    has_unused_times: bool,
}

impl Stager {
    pub fn new(work: &Work, request: &Request, target: Target, settings: Settings) -> Result<Self> {
        let exists = work.txn.state().get(target.id).is_some();
        Self::for_table(work, request, target, settings, exists)
    }

    pub fn for_table(
        work: &Work,
        request: &Request,
        mut target: Target,
        settings: Settings,
        exists: bool,
    ) -> Result<Self> {
        target.is_replaced = settings.snapshot.is_some();
        let store = &work.db.store;
        let before = exists.then(|| target.def.columns.clone());
        let own_key = target.def.columns_of(&target.details.primary_key)?.into_iter().map(|column| column.name);
        Ok(Self {
            name: catalog::qualify(&request.table),
            key: if before.is_some() { own_key.collect() } else { request.key.clone() },
            listed: request.columns.clone(),
            staging: if settings.snapshot.is_some() { store.unordered_staging() } else { store.staging() },
            rejects: Rejects::new(store),
            before,
            target,
            settings,
            files: Vec::new(),
            notices: Vec::new(),
            reading: Notices::default(),
            ties: Ties::default(),
            dump_fingerprint: None,
            retried: None,
            inferred: None,
            content: None,
            source: None,
            spared: Vec::new(),
            skipped: 0,
            has_positions: false,
            has_unused_times: false,
        })
    }

    pub fn has_key(&self) -> bool {
        !self.key.is_empty()
    }

    /// A new table for which no key was given takes the one that its log declares.
    pub fn adopt_key(&mut self, declared: Vec<String>) {
        if self.before.is_none() && self.key.is_empty() && self.target.def.columns.is_empty() {
            self.key = declared;
        }
    }

    pub fn format_target(&self) -> Result<evenkeel_formats::Target> {
        let all = &self.target.def.columns;
        let columns: Vec<&Column> = match self.listed.is_empty() {
            true => all.iter().collect(),
            false => self.listed.iter().map(|name| column_named(all, name)).collect::<Result<_>>()?,
        };
        let fields = columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), !column.not_null));
        let schema = self
            .inferred
            .clone()
            .filter(|_| all.is_empty())
            .unwrap_or_else(|| Arc::new(Schema::new(fields.collect::<Vec<_>>())));
        let defaulted =
            columns.iter().filter(|column| column.default.is_some()).map(|column| column.name.clone()).collect();
        let details = &self.target.details;
        let may_widen =
            |id| details.inferred.contains(id) && !self.target.def.key.contains(id) && !details.sequence.contains(id);
        let inferred =
            columns.iter().filter(|column| may_widen(&column.id)).map(|column| column.name.clone()).collect();
        let is_guessed = |name: &&String| all.iter().all(|it| it.name != **name || details.inferred.contains(&it.id));
        let guessed = schema.fields().iter().map(|field| field.name()).filter(is_guessed).cloned().collect();
        let family = self.target.def.source.as_ref().filter(|_| !self.settings.new_epoch).map(|it| it.family.clone());
        Ok(evenkeel_formats::Target { schema, key: self.key.clone(), defaulted, inferred, guessed, family })
    }

    /// Names an order that the input or the table has, and that was not used.
    pub fn order_notice(&self) -> Option<String> {
        let has_sequence = !self.target.details.sequence.is_empty();
        if self.has_positions && has_sequence {
            return Some(format!("the sequence of {} was not used, since the log has positions", self.name));
        }
        (self.has_unused_times && self.has_key() && !has_sequence).then(|| {
            "changes without positions were applied in the order given, not by their times; position_column can name an order".to_owned()
        })
    }

    pub fn push(&mut self, work: &Work, changes: Changes) -> Result<()> {
        self.grow(changes.rows.schema_ref())?;
        self.skipped += changes.skipped;
        if changes.positions.is_some() && !std::mem::replace(&mut self.has_positions, true) && !self.has_key() {
            self.notices.push(format!(
                "{} has no primary key, so an event that the log repeats is loaded twice; --key gives a new table one",
                self.name
            ));
        }
        let changes_rows = changes.ops.iter().flatten().any(|op| *op != SourceOp::Insert);
        self.has_unused_times |= changes.positions.is_none() && changes.source_times.is_some() && changes_rows;
        self.rejects.push(&changes.rejects)?;
        if let Some(keys) = changes.rejected_keys.as_ref().filter(|_| self.settings.snapshot.is_some()) {
            let keys = self.frame(keys)?;
            self.content.iter_mut().try_for_each(|content| content.note_partitions(&self.target, &keys))?;
            self.spared.push(keys);
        }
        if let Some(source) = &changes.source {
            self.source = Some(joined(self.source.take(), Source { family: source.family.clone(), name: source.name.clone() }).map_err(
                |(first, second)| Error::invalid(format!("the load mixes changes of {first} and of {second}, whose positions cannot be compared: load them apart")),
            )?);
        }
        let rows = if changes.rows.num_rows() > 0 { self.rows(work, &changes)? } else { Frame::default() };
        self.note(&changes, &rows)?;
        let mut done = 0;
        for truncate in changes.truncates {
            self.stage(rows.slice(done, truncate.before_row - done))?;
            self.staging.truncate(truncate.position, truncate.source_time);
            done = truncate.before_row;
        }
        self.stage(rows.slice(done, rows.len() - done))
    }

    pub fn note(&mut self, changes: &Changes, rows: &Frame) -> Result<()> {
        let Some((content, dump)) = self.content.as_mut().zip(self.settings.snapshot.as_ref()) else { return Ok(()) };
        content.add(&self.target, dump, changes, rows)
    }

    /// Whether the input has added or widened a column.
    pub fn has_grown(&self) -> bool {
        self.before.as_ref() != Some(&self.target.def.columns)
    }

    fn stage(&mut self, rows: Frame) -> Result<()> {
        if rows.is_empty() { Ok(()) } else { self.target.stage(&mut self.staging, rows) }
    }

    pub fn grow(&mut self, schema: &Schema) -> Result<()> {
        let Target { def, details, .. } = &mut self.target;
        if def.columns.is_empty() && !schema.fields().is_empty() {
            let inferred = self.inferred.iter().flat_map(|inferred| inferred.fields().iter());
            def.columns =
                inferred.zip(1..).map(|(field, id)| Column::new(id, field.name(), field.data_type().clone())).collect();
        }
        for field in schema.fields() {
            let id = def.next_column_id();
            match def.columns.iter_mut().find(|column| column.name == *field.name()) {
                Some(column)
                    if evenkeel_formats::widens(&column.data_type, field.data_type()) || self.before.is_none() =>
                {
                    column.data_type = field.data_type().clone();
                }
                Some(_) => {}
                None => def.columns.push(Column::new(id, field.name(), field.data_type().clone())),
            }
        }
        if self.before.is_none() {
            details.inferred = def.columns.iter().map(|column| column.id).collect();
        }
        if self.before.is_none() && !self.key.is_empty() && !def.keyed && !def.columns.is_empty() {
            details.primary_key = catalog::ids_named(&def.columns, &self.key)?;
            catalog::arrange(def, details);
        }
        Ok(())
    }

    fn frame(&self, batch: &RecordBatch) -> Result<Frame> {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        columns.into_iter().try_fold(Frame::new(batch.num_rows()), |frame, (field, values)| {
            Ok(frame.with(column_named(&self.target.def.columns, field.name())?.id, values.clone()))
        })
    }

    pub fn rows(&self, work: &Work, changes: &Changes) -> Result<Frame> {
        let (mut rows, target) = (self.frame(&changes.rows)?, &self.target);
        let only_deletes = changes.ops.as_ref().is_some_and(|ops| ops.iter().all(|op| *op == SourceOp::Delete));
        for column in target.def.columns.iter().filter(|column| column.default.is_some() || column.not_null) {
            if rows.get(column.id).is_none() && !only_deletes {
                rows.set(column.id, target.assign_to(column, &default_values(work, column, rows.len())?)?);
            }
        }
        if let Some(times) = &changes.source_times {
            rows.set(system::SOURCE_TIME, Arc::new(Int64Array::new(times.values().clone(), times.nulls().cloned())));
        }
        let id_at = |at: usize| {
            column_named(&target.def.columns, changes.rows.schema_ref().field(at).name()).map(|column| column.id)
        };
        let left_out = changes
            .unchanged
            .iter()
            .map(|(position, rows)| Ok((id_at(*position)?, rows.clone())))
            .collect::<Result<Vec<_>>>()?;
        if !left_out.is_empty() {
            Staging::leave_out(&mut rows, &left_out);
        }
        let by_sequence = changes.positions.is_none() && !target.details.sequence.is_empty();
        if let Some(ops) = &changes.ops {
            self.check_operations(ops)?;
            let op = |(row, op): (usize, &SourceOp)| match op {
                // A delete carries no sequence to compete with.
                SourceOp::Delete if by_sequence => Op::DELETE.as_edit(),
                SourceOp::Delete => Op::DELETE,
                SourceOp::Insert if left_out.iter().any(|(_, rows)| rows.value(row)) => Op::UPSERT.moved(),
                SourceOp::Insert | SourceOp::Update => Op::UPSERT,
            };
            rows.set(
                system::OP,
                Arc::new(UInt8Array::from_iter_values(ops.iter().enumerate().map(|entry| op(entry).0))),
            );
        }
        match &changes.positions {
            Some(positions) => Ok(rows.with(system::POSITION, Arc::new(positions.clone()))),
            None => target.with_sequence(rows),
        }
    }

    fn check_operations(&self, ops: &[SourceOp]) -> Result<()> {
        let refusal = match () {
            () if ops.iter().all(|op| *op == SourceOp::Insert) => return Ok(()),
            () if self.settings.snapshot.is_some() => "a dump holds only rows: leave out mode = 'snapshot'".to_owned(),
            () if self.target.def.keyed => return Ok(()),
            () if self.before.is_none() => "applying them needs a primary key: name its columns with --key".to_owned(),
            () => format!("{} has no primary key to apply them by: load into a table that has one", self.name),
        };
        Err(Error::invalid(format!("the log has updates or deletes, and {refusal}")))
    }

    pub fn finish(self) -> Result<Intake> {
        let Self {
            target,
            settings,
            files,
            notices,
            reading,
            dump_fingerprint,
            retried,
            name,
            before,
            source,
            spared,
            skipped,
            ..
        } = self;
        let (staged, rejects, report) = (self.staging.finish()?, self.rejects.finish()?, Default::default());
        Ok(Intake {
            target,
            settings,
            files,
            notices: [reading.guesses(), notices].concat(),
            dump_fingerprint,
            retried,
            name,
            before,
            source,
            spared,
            skipped: skipped + reading.skipped,
            reading,
            staged,
            rejects,
            report,
            listing: None,
        })
    }
}

/// The one source that both describe, or else the names of the two.
pub(super) fn joined(known: Option<Source>, new: Source) -> Result<Source, (String, String)> {
    let describe = |source: &Source| {
        source.name.as_ref().map_or(format!("a {} log", source.family), |name| format!("source '{name}'"))
    };
    match known {
        None => Ok(new),
        Some(known)
            if known.family == new.family && (known.name.is_none() || new.name.is_none() || known.name == new.name) =>
        {
            Ok(Source { name: known.name.or(new.name), ..new })
        }
        Some(known) => Err((describe(&known), describe(&new))),
    }
}
