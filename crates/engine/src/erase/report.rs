//! What an `ERASE` tells its user: what it has erased and cut, and what is out of its reach.

use std::collections::BTreeMap;

use arrow::datatypes::SchemaRef;
use evenkeel_store::{Object, ObjectId};

use super::reach::{Reach, cloned_from};
use crate::Result;
use crate::catalog::{self, Details, LinkProgress};
use crate::query::{self, Rows};
use crate::sql::ObjectKind;
use crate::work::Work;

const ERASED: &str = "erased";
const CUT: &str = "cut";
const OUT_OF_REACH: &str = "out of reach";
const TELLING_TEXT: &str = "a text that only these keys had";

#[derive(Default)]
pub(super) struct Done {
    pub keys: usize,
    pub earlier_keys: usize,
    /// The current rows that each table has lost.
    pub rows: BTreeMap<ObjectId, u64>,
    pub quarantined: u64,
    /// Of the pipelines that a delete alone would not have cleaned.
    pub states: BTreeMap<ObjectId, StateOutcome>,
}

#[derive(Clone, Copy)]
pub(super) enum StateOutcome {
    Recomputed,
    /// It may be too late to compute it again, so it has lost the rows with a telling text.
    Searched {
        removed: u64,
    },
}

struct Line {
    outcome: &'static str,
    object: String,
    detail: String,
}

#[derive(Default)]
pub(super) struct Report(Vec<Line>);

pub(crate) fn schema() -> Result<SchemaRef> {
    Ok(Report::default().rows()?.schema())
}

fn named(object: &Object) -> String {
    format!("{}{}", if object.dropped.is_some() { "dropped " } else { "" }, catalog::describe(object))
}

impl Report {
    pub fn of_nothing(table: &Object) -> Self {
        Self(vec![Line { outcome: ERASED, object: named(table), detail: "no key matches".into() }])
    }

    pub fn new(work: &Work, reach: &Reach, done: &Done) -> Result<Self> {
        let mut report = Self::default();
        for table in &reach.tables {
            let rows = done.rows.get(&table.id).unwrap_or(&0);
            report.add(ERASED, named(table), format!("keys: {}, of which current: {rows}", done.keys));
        }
        if done.earlier_keys > 0 {
            let detail = format!("{} of the keys, which the same rows had before", done.earlier_keys);
            report.add(ERASED, "earlier keys", detail);
        }
        for pipeline in reach.pipelines() {
            match done.states.get(&pipeline.id) {
                Some(StateOutcome::Recomputed) => report.add(ERASED, named(pipeline), "its state is computed again"),
                Some(StateOutcome::Searched { removed }) => {
                    report.add(ERASED, named(pipeline), format!("rows of its state with {TELLING_TEXT}: {removed}"));
                    report.add(OUT_OF_REACH, named(pipeline), "the rest of its state, until it is replayed");
                }
                None => {}
            }
        }
        for clone in reach.clones_of_views() {
            let rows = done.rows.get(&clone.id).unwrap_or(&0);
            report.add(CUT, named(clone), format!("its past, and its rows with {TELLING_TEXT}: {rows}"));
        }
        if done.quarantined > 0 {
            report.add(ERASED, "system.quarantine", format!("records: {}", done.quarantined));
        }
        reach.views().for_each(|view| report.add(CUT, named(view), "its past, also at tags"));
        for published in reach.all().filter(|it| it.dropped.is_none() && catalog::is_published(it)) {
            report.add(CUT, named(published), "its Delta Lake log starts anew");
        }
        report.add_out_of_reach(work, reach)?;
        Ok(report)
    }

    fn add_out_of_reach(&mut self, work: &Work, reach: &Reach) -> Result<()> {
        let is_reached = |id: &ObjectId| reach.all().any(|object| object.id == *id);
        let is_purged = |id: &ObjectId| reach.tables.iter().any(|table| table.id == *id);
        let mut others: Vec<_> = work.txn.base().objects().chain(work.txn.base().dropped()).collect();
        others.sort_by_key(|object| object.name());
        for object in others.into_iter().filter(|object| !is_purged(&object.id)) {
            let details = Details::of(object)?;
            let is_near = object.dropped.is_none() && details.named().iter().any(is_reached);
            let detail = match details.kind() {
                Some(ObjectKind::Sink) if is_near => "what it has sent; unless it is running, it needs RESYNC",
                Some(ObjectKind::Stream) if is_near => "what was read from it; it does not show the delete",
                Some(ObjectKind::Source)
                    if is_near || catalog::progress::<LinkProgress>(object)?.tables.iter().any(is_purged) =>
                {
                    "what it reads from, which brings the keys back if they change there or are copied again"
                }
                Some(ObjectKind::Table) if cloned_from(object).iter().any(is_reached) => {
                    "it is a clone of derived rows, and may keep what derives from these keys"
                }
                Some(ObjectKind::Table) if is_reached(&object.id) => "a pipeline has written it",
                _ => continue,
            };
            self.add(OUT_OF_REACH, named(object), detail);
        }
        if work.db.store.is_shared() {
            self.add(
                OUT_OF_REACH,
                "other machines",
                "their caches until their next upkeep, and the WAL, replicas and backups of the catalog's server",
            );
        }
        self.add(OUT_OF_REACH, "backups", "until evenkeel backup runs into each again");
        Ok(())
    }

    fn add(&mut self, outcome: &'static str, object: impl Into<String>, detail: impl Into<String>) {
        self.0.push(Line { outcome, object: object.into(), detail: detail.into() });
    }

    pub fn rows(&self) -> Result<Rows> {
        query::Report::new(&self.0)
            .text("outcome", |line| Some(line.outcome.into()))
            .text("object", |line| Some(line.object.clone()))
            .text("detail", |line| Some(line.detail.clone()))
            .rows()
    }
}
