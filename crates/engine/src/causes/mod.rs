//! `EXPLAIN CHANGE`: the changes to base tables that moved a view's rows between two versions.
//!
//! The view's query is opened down to its base tables (`past`), and `evenkeel_incremental` traces it over their retained
//! changes (`base`). What the trace accounts for is then held against the view's stored rows (`effects`). The rest is the
//! work of a deployment, if there was one, so a range is explained in pieces that each end at a deployment.

mod base;
mod effects;
mod lines;
mod past;
mod subject;

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::AsArray;
use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;
use evenkeel_error::Code;
use evenkeel_incremental::{Trace, difference, is_bundle, trace, trace_as_one};
use evenkeel_store::Version;

use self::base::Stamp;
use self::effects::{Effects, Members};
use self::lines::{Line, Tally};
use self::past::{Past, Span};
use self::subject::Subject;
use crate::query::{self, Resolver, Rows};
use crate::sql::{self, ExplainChange, Probe, Read, ReadClause};
use crate::work::Work;
use crate::{Error, Result};

/// The answer is put together in memory.
const MOST_MOVES: usize = 500_000;

fn check_moves(count: usize) -> Result<()> {
    if count > MOST_MOVES {
        return Err(Error::limit(format!(
            "EXPLAIN CHANGE follows up to {MOST_MOVES} changes to a view's rows: narrow the versions, or add WHERE"
        )));
    }
    Ok(())
}

pub(crate) fn explain(work: &Work, explain: &ExplainChange, notices: &mut Vec<String>) -> Result<Rows> {
    let from = version_at(work, &explain.from)?;
    let to = explain.to.as_ref().map_or(Ok(work.txn.base().version), |to| version_at(work, to))?;
    if from > to {
        return Err(Error::invalid(format!("the range starts at version {from}, after its end at version {to}")));
    }
    let subject = Subject::new(work, explain, to)?;
    subject.check_readable(from)?;
    subject.filtered(subject.stored(from)?, None)?;
    let mut lines = Vec::new();
    let mut start = from;
    while start < to {
        let deployed = first_redefinition(&subject, Span { from: start, to });
        let span = Span { from: start, to: deployed.unwrap_or(to) };
        lines.extend(explain_span(&subject, span, deployed, notices)?);
        check_moves(lines.len())?;
        start = span.to;
    }
    lines::report(&subject, &lines).map(Rows::of)
}

/// The columns of the answer. The statement may have parameters.
pub(crate) fn describe(work: &Work, explain: &ExplainChange, probe: &Probe) -> Result<SchemaRef> {
    let resolver = Resolver::new(work);
    let planner = resolver.planner().probing(probe);
    planner.read(&explain.from)?;
    explain.to.iter().try_for_each(|to| planner.read(to).map(drop))?;
    let subject = Subject::new(work, explain, work.txn.base().version)?;
    subject.filtered(subject.stored(work.txn.base().version)?, Some(probe))?;
    Ok(lines::report(&subject, &[])?.schema())
}

fn version_at(work: &Work, clause: &ReadClause) -> Result<Version> {
    match Resolver::new(work).planner().read(clause)? {
        Read::Version(version) => query::existing_version(&work.txn, &version),
        Read::Time(time) => Ok(*work.db.store.versions_between(0..=work.txn.base().version, i64::MIN..=time)?.end()),
        _ => Err(Error::internal("EXPLAIN CHANGE has neither a version nor a time")),
    }
}

fn numbered(version: Version) -> Read {
    Read::Version(sql::Version::Number(version.max(0).unsigned_abs()))
}

/// The first commit in the span that redefined the view, or anything beneath it.
fn first_redefinition(subject: &Subject, span: Span) -> Option<Version> {
    let past = Past::opening(subject.work, span, None);
    // A query that can no longer be planned has still been seen to change.
    let _ = past.rows(subject.view.id);
    let versions = past.redefinitions().into_iter().map(|it| it.version);
    versions.filter(|&version| version > span.from && subject.check_readable(version).is_ok()).min()
}

fn explain_span(
    subject: &Subject,
    span: Span,
    deployed: Option<Version>,
    notices: &mut Vec<String>,
) -> Result<Vec<Line>> {
    let before = subject.filtered(subject.stored(span.from)?, None)?;
    let after = subject.filtered(subject.stored(span.to)?, None)?;
    let whole = Effects::read(subject, &difference(&before, &after)?)?;

    let past = Past::opening(subject.work, span, deployed);
    let tally = match past.rows(subject.view.id) {
        Ok(query) => tally(subject, &past, &subject.filtered(subject.aligned(&query)?, None)?, notices)?,
        Err(error) if error.is_incidental() || error.code() == Code::Denied => return Err(error),
        // A deployment may have dropped what the earlier query read.
        Err(error) if error.code() == Code::NotSupported || !past.redefinitions().is_empty() => {
            let Span { from, to } = span;
            notices
                .push(format!("the changes from version {from} to {to} cannot be traced{}", subject.because(&error)));
            Tally::default()
        }
        Err(error) => return Err(error),
    };
    tally.into_lines(subject, &past, whole)
}

fn tally(subject: &Subject, past: &Past, query: &LogicalPlan, notices: &mut Vec<String>) -> Result<Tally> {
    let session = &subject.work.session;
    let spans = |scan: &_| Ok(past.span_of(scan)?);
    match trace(query, session, &spans).map_err(Error::from).and_then(|trace| run(subject, &trace)) {
        // Half a commit can have rows that fail the query, such as a sum of 0 that it divides by.
        Err(error) if !error.is_incidental() && error.code() != Code::Limit => {
            let tally = run(subject, &trace_as_one(query, session, &spans)?)?;
            notices
                .push(format!("all changes are candidates, since they fail one at a time{}", subject.because(&error)));
            Ok(tally)
        }
        other => other,
    }
}

fn run(subject: &Subject, trace: &Trace) -> Result<Tally> {
    let effects = Effects::read(subject, &trace.moves)?;
    let mut wanted: BTreeSet<Stamp> = effects.stamps().filter(|stamp| is_bundle(stamp)).cloned().collect();
    let mut members: Members = BTreeMap::new();
    let mut count = 0;
    for plan in &trace.members {
        if wanted.is_empty() {
            break;
        }
        for batch in query::execute(&subject.work.db, &subject.work.session, plan)? {
            let batch = batch?;
            let (bundles, stamps) = (batch.column(0).as_binary::<i32>(), batch.column(1).as_binary::<i32>());
            for (bundle, member) in bundles.iter().flatten().zip(stamps.iter().flatten()) {
                if !wanted.contains(bundle) {
                    continue;
                }
                if is_bundle(member) {
                    wanted.insert(member.to_vec());
                }
                members.entry(bundle.to_vec()).or_default().push(member.to_vec());
                count += 1;
            }
            check_moves(count)?;
        }
    }
    Ok(Tally { effects, members })
}
