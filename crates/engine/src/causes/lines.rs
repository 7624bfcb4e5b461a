//! From effects to the lines of the answer: one for each cause, row and column.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use evenkeel_incremental::is_bundle;

use super::base::{Edit, Stamp};
use super::effects::{Amount, Effect, Effects, Members, ViewRow};
use super::past::{Past, Redefinition};
use super::subject::Subject;
use crate::Result;
use crate::query::Report;

/// A float's difference is rounding if it is below this part of the values: for one change, and for a whole view.
const ROUNDING_OF_A_CHANGE: f64 = 1e-14;
const ROUNDING_OF_A_VIEW: f64 = 1e-10;

#[derive(Clone)]
enum Cause {
    Change(Edit),
    Deployment(Edit),
    /// What the candidates did together.
    Candidates,
    Other,
}

pub(super) struct Line {
    cause: Cause,
    view_row: ViewRow,
    mark: Mark,
}

/// What a cause did to one column, or else to the whole row.
#[derive(Clone, Copy, Default)]
struct Mark {
    column: Option<usize>,
    contribution: Option<Amount>,
}

/// For each column that may have been moved, the row of the view, if there is only one.
type Suspicions = BTreeMap<Option<usize>, ViewRow>;

fn suspect(suspicions: &mut Suspicions, column: Option<usize>, view_row: &ViewRow) {
    let known = suspicions.entry(column).or_insert_with(|| view_row.clone());
    known.take_if(|known| Some(&*known) != view_row.as_ref());
}

fn marks(subject: &Subject, effect: &Effect, tolerance: f64) -> Vec<Mark> {
    let totals = subject.totals.iter().zip(&effect.amounts).filter(|(_, amount)| !amount.is_zero(tolerance));
    let totals = totals.map(|(&at, &amount)| Mark { column: Some(at), contribution: Some(amount) });
    let others = subject.others.iter().zip(&effect.digests).filter(|(_, digest)| **digest != 0);
    let mut marks: Vec<Mark> =
        totals.chain(others.map(|(&at, _)| Mark { column: Some(at), contribution: None })).collect();
    if marks.is_empty() && effect.presence != 0 {
        marks.push(Mark::default());
    }
    marks
}

/// What a trace has found.
#[derive(Default)]
pub(super) struct Tally {
    pub effects: Effects,
    pub members: Members,
}

impl Tally {
    /// `whole` is the difference between the view's stored rows.
    pub fn into_lines(self, subject: &Subject, past: &Past, whole: Effects) -> Result<Vec<Line>> {
        let mut lines = self.changes(subject, past)?;
        let mut rest: BTreeMap<ViewRow, Effect> = whole.0.into_iter().map(|((_, row), effect)| (row, effect)).collect();
        let mut bundled: BTreeMap<ViewRow, Effect> = BTreeMap::new();
        for ((stamp, view_row), effect) in &self.effects.0 {
            rest.entry(view_row.clone()).or_insert_with(|| Effect::none(subject)).add(effect, -1);
            if is_bundle(stamp) {
                bundled.entry(view_row.clone()).or_insert_with(|| Effect::none(subject)).add(effect, 1);
            }
        }
        let lines_of = |cause: &Cause, effects: &BTreeMap<ViewRow, Effect>| {
            let mut lines = Vec::new();
            for (view_row, effect) in effects {
                let line = |mark| Line { cause: cause.clone(), view_row: view_row.clone(), mark };
                lines.extend(marks(subject, effect, ROUNDING_OF_A_VIEW).into_iter().map(line));
            }
            lines
        };
        lines.extend(lines_of(&Cause::Candidates, &bundled).into_iter().filter(|it| it.mark.contribution.is_some()));

        // A query that is only bound anew is worth a line only if its rows changed.
        let (rewritten, rebound): (Vec<_>, Vec<_>) =
            past.redefinitions().into_iter().partition(|it| it.old_text != it.new_text);
        let cause = match (rewritten.as_slice(), rebound.as_slice()) {
            ([only], _) | ([], [only, ..]) => Cause::Deployment(edit_of(subject, only)),
            ([], []) => Cause::Other,
            _ => Cause::Candidates,
        };
        let unexplained = lines_of(&cause, &rest);
        if rewritten.len() > 1 || unexplained.is_empty() {
            let cause = |it| Cause::Deployment(edit_of(subject, it));
            lines.extend(rewritten.iter().map(|it| Line { cause: cause(it), view_row: None, mark: Mark::default() }));
        }
        lines.extend(unexplained);
        Ok(lines)
    }

    fn changes(&self, subject: &Subject, past: &Past) -> Result<Vec<Line>> {
        let mut marked: BTreeMap<Stamp, BTreeMap<(ViewRow, Option<usize>), Mark>> = BTreeMap::new();
        for ((stamp, view_row), effect) in self.effects.0.iter().filter(|((stamp, _), _)| !is_bundle(stamp)) {
            for mark in marks(subject, effect, ROUNDING_OF_A_CHANGE) {
                marked.entry(stamp.clone()).or_default().insert((view_row.clone(), mark.column), mark);
            }
        }
        for (stamp, suspicions) in self.candidates(subject) {
            let marks = marked.entry(stamp).or_default();
            for (column, view_row) in suspicions {
                marks.entry((view_row, column)).or_insert(Mark { column, contribution: None });
            }
        }
        let mut edits: BTreeMap<Stamp, Edit> = marked.keys().map(|stamp| (stamp.clone(), Edit::default())).collect();
        for base in past.bases().iter().filter(|_| !marked.is_empty()) {
            base.describe(&mut edits, subject.work.zone())?;
        }
        let mut lines = Vec::new();
        for (edit, marks) in edits.into_values().zip(marked.into_values()) {
            let line = |((view_row, _), mark)| Line { cause: Cause::Change(edit.clone()), view_row, mark };
            lines.extend(marks.into_iter().map(line));
            super::check_moves(lines.len())?;
        }
        Ok(lines)
    }

    /// The changes within the bundles that moved something.
    fn candidates(&self, subject: &Subject) -> BTreeMap<Stamp, Suspicions> {
        let mut of_bundles: BTreeMap<&Stamp, Suspicions> = BTreeMap::new();
        for ((stamp, view_row), effect) in self.effects.0.iter().filter(|((stamp, _), _)| is_bundle(stamp)) {
            for mark in marks(subject, effect, ROUNDING_OF_A_VIEW) {
                suspect(of_bundles.entry(stamp).or_default(), mark.column, view_row);
            }
        }
        let mut of_changes: BTreeMap<Stamp, Suspicions> = BTreeMap::new();
        // A bundle has a higher stamp than those among its members, so it has had all that it must hand on.
        while let Some((bundle, suspicions)) = of_bundles.pop_last() {
            for member in self.members.get(bundle).into_iter().flatten() {
                let own = match is_bundle(member) {
                    true => of_bundles.entry(member).or_default(),
                    false => of_changes.entry(member.clone()).or_default(),
                };
                suspicions.iter().for_each(|(column, view_row)| suspect(own, *column, view_row));
            }
        }
        of_changes
    }
}

fn edit_of(subject: &Subject, redefinition: &Redefinition) -> Edit {
    let Redefinition { version, object, old_text, new_text } = redefinition;
    if !subject.work.access().can_see(object) {
        return Edit { version: *version, ..Edit::default() };
    }
    let row = |text: &str| Some(serde_json::json!({ "query": text }).to_string());
    let table = crate::catalog::sql_name(object.name()).to_string();
    Edit { table, version: *version, source_time: None, old_row: row(old_text), new_row: row(new_text) }
}

impl Line {
    fn edit(&self) -> Option<&Edit> {
        match &self.cause {
            Cause::Change(edit) | Cause::Deployment(edit) => Some(edit),
            Cause::Candidates | Cause::Other => None,
        }
    }

    fn change(&self) -> &'static str {
        match &self.cause {
            Cause::Change(Edit { old_row: None, .. }) => "INSERT",
            Cause::Change(Edit { new_row: None, .. }) => "DELETE",
            Cause::Change(_) => "UPDATE",
            Cause::Deployment(_) => "DEPLOYMENT",
            Cause::Candidates => "CANDIDATES",
            Cause::Other => "OTHER",
        }
    }
}

pub(super) fn report(subject: &Subject, lines: &[Line]) -> Result<RecordBatch> {
    let contributions = Amount::array(lines.iter().map(|line| line.mark.contribution), &subject.amount_type())?;
    Report::new(lines)
        .text("table_name", |line| Some(line.edit()?.table.clone()).filter(|name| !name.is_empty()))
        .integer("version", |line| Some(line.edit()?.version))
        .time("source_time", subject.work.zone(), |line| line.edit()?.source_time)
        .text("change", |line| Some(line.change().into()))
        .text("old_row", |line| line.edit()?.old_row.clone())
        .text("new_row", |line| line.edit()?.new_row.clone())
        .text("view_row", |line| line.view_row.clone())
        .text("column_name", |line| Some(subject.schema.field(line.mark.column?).name().clone()))
        .array("contribution", contributions)
        .text("attribution", |line| Some(if line.mark.contribution.is_some() { "exact" } else { "candidate" }.into()))
        .batch()
}
