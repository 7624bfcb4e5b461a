//! Rejects, and the context that lets each be read again without its file.

use std::collections::VecDeque;
use std::path::Path;

use arrow::array::{Array, BinaryArray, RecordBatch, TimestampMicrosecondArray};
use serde_json::{Map, Value, json};

use super::draft::Draft;
use super::open::Opening;
use super::plan::Plan;
use super::text::TextReader;
use super::{Batches, Job, fold};
use crate::changes::{Op, Reject, Source};
use crate::column::Style;
use crate::csv::Header;
use crate::error::{Error, Result};
use crate::input::{Block, Partition, is_full_load};
use crate::log::write_stored;
use crate::options::{Format, ReadOptions};
use crate::value::text::JsonObjects;

pub(super) fn rejects(draft: &Draft, job: &Job, plan: &Plan) -> Vec<Reject> {
    if draft.faults.is_empty() {
        return Vec::new();
    }
    let context = context(job, plan);
    let usual = context.to_string();
    let reject = |(&record, reason): (&usize, &String)| {
        let super::draft::Record { bytes, line, .. } = draft.records[record];
        // Text cannot hold bytes that are not UTF-8, and a retry must not load their replacement.
        let context = str::from_utf8(bytes).map_or_else(
            |_| {
                let mut context = context.clone();
                context["bytes"] = hex::encode(bytes).into();
                context.to_string()
            },
            |_| usual.clone(),
        );
        Reject {
            file: job.name.clone(),
            line,
            reason: reason.clone(),
            record: String::from_utf8_lossy(bytes).into_owned(),
            context,
        }
    };
    draft.faults.iter().map(reject).collect()
}

fn context(job: &Job, plan: &Plan) -> Value {
    let options: Map<_, _> =
        job.options.given.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
    let mut styles = job.retry.clone().unwrap_or_default();
    styles.extend(plan.columns.iter().map(|column| (fold(&column.name), column.style)));
    let mut styles: Vec<_> = styles.into_iter().filter_map(|(name, style)| Some((name, style.to_json()?))).collect();
    styles.sort_by(|a, b| a.0.cmp(&b.0));
    let mut context = json!({"format": job.format.name(), "options": options, "styles": Map::from_iter(styles)});
    if let Some(zone) = &job.options.time_zone {
        context["time_zone"] = zone.as_str().into();
    }
    if let Some(header) = &job.csv {
        context["csv"] = header.to_json();
    }
    for Partition { column, value } in &job.partitions {
        context["partitions"][column] = value.as_deref().into();
    }
    if let Some(source) = &job.stored {
        context["stored"] = stored_source(source.as_ref());
    }
    context
}

fn stored_source(source: Option<&Source>) -> Value {
    source.map_or(json!({}), |source| json!({"family": source.family, "name": source.name}))
}

/// Rejects for changes that were read well but cannot be applied; [`crate::Input::Rejected`] restores them.
/// `left_out` gives the columns that a row takes from the change before it.
pub fn reject_rows(
    rows: &RecordBatch,
    left_out: impl Fn(usize) -> Vec<usize>,
    ops: &[Op],
    positions: &BinaryArray,
    source_times: &TimestampMicrosecondArray,
    source: Option<&Source>,
    reason: &str,
) -> Result<Vec<Reject>> {
    if [ops.len(), positions.len(), source_times.len()] != [rows.num_rows(); 3] {
        return Err(Error::Data("every rejected row needs an operation, a position and a source time".into()));
    }
    let context = json!({"format": Format::Changes.name(), "stored": stored_source(source)}).to_string();
    let objects = JsonObjects::new(rows.schema_ref().fields(), rows.columns());
    let reject = |(row, ((op, position), time)): (usize, ((&Op, _), _))| {
        let (mut object, mut left_out) = (String::new(), left_out(row));
        left_out.sort_unstable();
        objects.write_without(row, &left_out, &mut object)?;
        let record = write_stored(*op, position, time, &object, !left_out.is_empty());
        Ok(Reject { file: String::new(), line: 0, reason: reason.to_owned(), record, context: context.clone() })
    };
    ops.iter().zip(positions).zip(source_times).enumerate().map(reject).collect()
}

pub(super) fn runs(rejects: Vec<Reject>) -> VecDeque<Vec<Reject>> {
    let mut runs = VecDeque::<Vec<Reject>>::new();
    for reject in rejects {
        match runs.back_mut().filter(|run| run[0].file == reject.file && run[0].context == reject.context) {
            Some(run) => run.push(reject),
            None => runs.push_back(vec![reject]),
        }
    }
    runs
}

/// Reads rejects that share a file and a context. Options given now overrule those of the first read.
pub(super) fn open(run: Vec<Reject>, opening: &Opening) -> Result<Batches> {
    let Some(first) = run.first() else { return Ok(Batches::Finished) };
    let damaged = || Error::at_line(&first.file, first.line, "the context of the quarantined record is damaged");
    let context: Value = serde_json::from_str(&first.context).map_err(|_| damaged())?;
    let job = restore(&first.file, &context, opening)?.ok_or_else(damaged)?;
    let original = context["bytes"].as_str().map(hex::decode).transpose().map_err(|_| damaged())?;
    let records = run.iter().map(|reject| (reject.line, original.as_deref().unwrap_or(reject.record.as_bytes())));
    let mut blocks = Block::of_records(records).into_iter();
    let first = blocks.next().unwrap_or_default();
    Ok(Batches::Text(Box::new(TextReader::new(job, &opening.target, first, Box::new(blocks.map(Ok)), None)?)))
}

fn restore(name: &str, context: &Value, opening: &Opening) -> Result<Option<Job>> {
    let now = &opening.options;
    let Some(format) = context["format"].as_str() else { return Ok(None) };
    let time_zone = context["time_zone"].as_str().map(str::to_owned);
    let mut options = ReadOptions {
        time_zone,
        quarantine: now.quarantine,
        on_new_column: now.on_new_column,
        ..ReadOptions::default()
    };
    let entries = |name: &str| context[name].as_object().into_iter().flatten();
    for (name, value) in entries("options") {
        options.set(name, value.as_str().unwrap_or_default())?;
    }
    now.given.iter().try_for_each(|(name, value)| options.set(name, value))?;
    let (csv, stored) = (Header::from_json(&context["csv"]), &context["stored"]);
    let name_of_source = stored["name"].as_str().map(str::to_owned);
    let source = stored["family"].as_str().map(|family| Source { family: family.to_owned(), name: name_of_source });
    let partition = |(column, value): (&String, &Value)| Partition {
        column: column.clone(),
        value: value.as_str().map(str::to_owned),
    };
    let job = Job {
        stored: stored.is_object().then_some(source),
        retry: Some(entries("styles").map(|(name, style)| (name.clone(), Style::from_json(style))).collect()),
        csv,
        partitions: entries("partitions").map(partition).collect(),
        is_full_load: is_full_load(Path::new(name)),
        ..Job::new(name, format.parse()?, &options, &opening.target, &opening.notebook)?
    };
    Ok((job.csv.is_some() != context["csv"].is_null()).then_some(job))
}
