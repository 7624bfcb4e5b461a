//! What an executor does for each step. It reaches the storage, and never the catalog.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array, new_null_array};
use arrow::compute::{filter_record_batch, is_null, max};
use arrow::datatypes::{DataType, Int64Type, UInt32Type};
use datafusion::common::utils::normalize_float_zero;
use evenkeel_error::interrupt::STACK_BYTES;
use evenkeel_store::{Frame, Share, Splits};

use crate::cluster::Wire;
use crate::cluster::reports::{Report, Tally};
use crate::cluster::shares::Sampler;
use crate::cluster::step::{Batches, Destination, DumpFiles, Emit, RunsSteps, Step, StepExec};
use crate::work::{Shared, Work};
use crate::write::Target;
use crate::{Config, Database, Error, Result, load, views};

struct Worker(Arc<Shared>);

/// For an executor, whose cache and spilled rows go in `folder`.
pub fn executor_wire(folder: &Path, cache_bytes: u64, config: Config) -> Result<Wire> {
    let database = Database::over(config, |config| evenkeel_store::Store::worker(folder, cache_bytes, config))?;
    Ok(Wire::with_worker(Arc::new(Worker(database.shared))))
}

impl RunsSteps for Worker {
    fn run(&self, exec: &StepExec, input: Batches, emit: Emit) -> Result<()> {
        match &*exec.step {
            Step::Scan { layout, .. } => each_piece(input, |piece| {
                let mut frames = self.0.store.scan_packed(piece, &layout.needed_as_views())?;
                frames.try_for_each(|frame| layout.batches(frame?).try_for_each(|batch| emit(batch?)))
            }),
            Step::Read(to, files) if to.is_sampled() => {
                each_piece(input, |path| self.sample_file(to, files, &String::from_utf8_lossy(path), emit))
            }
            Step::Read(to, files) => {
                let splits = Splits::decode(&to.def, &exec.attachment)?;
                each_piece(input, |path| self.read_file((to, &splits), files, &String::from_utf8_lossy(path), emit))
            }
            Step::Convert(to) => {
                let mut frames = input.map(|batch| views::to_frame(&batch?, &to.def.columns, &to.zone));
                if to.is_sampled() {
                    let mut sampler = Sampler::default();
                    frames.try_for_each(|rows| sampler.push(&keys(to, &rows?)?))?;
                    return emit(unshared(to, &sampler.kept, None)?);
                }
                let splits = Splits::decode(&to.def, &exec.attachment)?;
                frames.try_for_each(|rows| emit(shared_out(to, &splits, &rows?)?))
            }
            Step::Write(to) => self.write(to, &exec.attachment, input)?.map_or(Ok(()), emit),
            Step::Errands => each_piece(input, |piece| {
                let (errand, number) = piece.split_last_chunk().ok_or_else(|| Error::internal("an errand is empty"))?;
                let report = Report { for_store: self.0.store.run_errand(errand)?, tally: Tally::default() };
                emit(report.numbered(u32::from_le_bytes(*number))?)
            }),
        }
    }
}

impl Worker {
    fn target(&self, to: &Destination) -> Result<(Work, Target)> {
        let work = Work::begin(&self.0, &self.0.started_session(&to.zone)?)?;
        let mut target = Target::new(&work, 0, to.def.clone(), to.details.clone());
        (target.now, target.is_replaced) = (to.now, true);
        Ok((work, target))
    }

    /// Takes only the first batch. A reader parses ahead for each thread of its pool, so it gets a pool of one.
    fn sample_file(&self, to: &Destination, files: &DumpFiles, path: &str, emit: Emit) -> Result<()> {
        let (work, target) = self.target(to)?;
        let mut sampler = Sampler::default();
        let take = |rows| sampler.push(&keys(to, &rows)?).map(ControlFlow::Break);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_BYTES).build();
        let pool = pool.map_err(|cause| Error::storage(format!("cannot start a thread: {cause}")))?;
        pool.install(|| load::read_part(&work, target, files, path, take))?;
        emit(unshared(to, &sampler.kept, None)?)
    }

    fn read_file(
        &self,
        (to, splits): (&Destination, &Splits),
        files: &DumpFiles,
        path: &str,
        emit: Emit,
    ) -> Result<()> {
        let (work, target) = self.target(to)?;
        let pass_on = |rows| emit(shared_out(to, splits, &rows)?).map(ControlFlow::Continue);
        let Some(note) = load::read_part(&work, target, files, path, pass_on)? else { return Ok(()) };
        emit(unshared(to, &Frame::new(1), Some(serde_json::to_string(&(path, note))?))?)
    }

    /// Should a partition get several shares, it takes the lowest one's number, which no other partition has.
    fn write(&self, to: &Destination, assignment: &[u8], input: Batches) -> Result<Option<RecordBatch>> {
        let mut target = self.target(to)?.1;
        let mut staging = self.0.store.unordered_staging();
        let mut tally = Tally::default();
        let mut lowest_label = None;
        for batch in input {
            let mut batch = batch?;
            let labels = batch.column(to.def.columns.len()).as_primitive::<UInt32Type>();
            lowest_label = lowest_label.into_iter().chain(arrow::compute::min(labels)).min();
            let notes = batch.column(to.def.columns.len() + 1).as_string::<i32>();
            if notes.null_count() < notes.len() {
                for note in notes.iter().flatten() {
                    tally.notes.push(serde_json::from_str(note)?);
                }
                batch = filter_record_batch(&batch, &is_null(notes)?)?;
            }
            let highest = to.watched.and_then(|at| max(batch.column(at).as_primitive_opt::<Int64Type>()?));
            tally.highest = tally.highest.max(highest);
            if batch.num_rows() > 0 {
                target.stage(&mut staging, target.with_sequence(to.frame(&batch))?)?;
            }
        }
        let Some(number) = to.labels.iter().position(|&label| Some(label) == lowest_label) else { return Ok(None) };
        let staged = staging.finish()?;
        tally.rows = staged.rows();
        tally.expired = target.expired;
        let for_store = Share::open(&self.0.store, assignment)?.write(number as u32, &staged)?;
        Report { for_store, tally }.numbered(number as u32).map(Some)
    }
}

fn each_piece(input: Batches, mut work: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    for batch in input {
        batch?.column(0).as_binary::<i32>().iter().flatten().try_for_each(&mut work)?;
    }
    Ok(())
}

/// A float's two zeros are one key, and so must be in one share.
fn keys(to: &Destination, rows: &Frame) -> Result<Frame> {
    let mut keys = Frame::new(rows.len());
    for column in to.def.columns_of(&to.def.key)? {
        keys.set(column.id, normalize_float_zero(&rows.values(&column)?));
    }
    Ok(keys)
}

fn shared_out(to: &Destination, splits: &Splits, rows: &Frame) -> Result<RecordBatch> {
    let labels = splits.range_of(&keys(to, rows)?)?.into_iter().map(|range| to.labels[range]);
    batch_of(to, rows, UInt32Array::from_iter_values(labels), new_null_array(&DataType::Utf8, rows.len()))
}

/// For a sample or a note, which may go to any share.
fn unshared(to: &Destination, rows: &Frame, note: Option<String>) -> Result<RecordBatch> {
    let labels = UInt32Array::from_value(to.labels.first().copied().unwrap_or(0), rows.len());
    batch_of(to, rows, labels, Arc::new(StringArray::from(vec![note; rows.len()])))
}

fn batch_of(to: &Destination, rows: &Frame, labels: UInt32Array, notes: ArrayRef) -> Result<RecordBatch> {
    let mut columns = to.def.columns.iter().map(|column| rows.values(column)).collect::<Result<Vec<_>, _>>()?;
    columns.extend([Arc::new(labels), notes]);
    Ok(RecordBatch::try_new(to.schema(), columns)?)
}
