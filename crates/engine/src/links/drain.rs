//! A sink's reads: a stream of its table, whose offset moves only after the target has the changes.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{SchemaRef, UInt8Type};
use evenkeel_store::{Change, ChangeKind, FrameIter, Hold, Progress, Table, Task, Transaction, Version, system};
use serde::{Deserialize, Serialize};

use crate::catalog::LinkProgress;
use crate::catalog::assertions::Holdup;
use crate::catalog::options::DEFAULT_MAX_LAG;
use crate::commit::transact;
use crate::layout::Layout;
use crate::sql::Period;
use crate::work::Link;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Offset {
    version: Version,
    /// Whether the table's rows at `version` are still to be delivered.
    owes_rows: bool,
    /// Where the next delivery ends, once that has been promised.
    until: Option<Version>,
    /// Whether they follow a `RESYNC`, and so replace what the target has.
    replaces: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    /// Each key's net change.
    Net,
    /// Every change, under the version and ordinal that it always has.
    Every,
}

pub struct Drain {
    link: Link,
    offset: Offset,
    max_lag: Option<i64>,
}

/// The table's rows at one version, or its changes up to it.
pub struct Delivery {
    table: Table,
    /// `None` for the rows.
    pub from: Option<Version>,
    pub to: Version,
    pub replaces: bool,
}

/// Rows, with what happened to each and when.
pub struct Changed {
    pub rows: RecordBatch,
    pub changes: Vec<Change>,
    pub versions: Vec<Version>,
    pub ordinals: Vec<i64>,
    pub commit_times: Vec<i64>,
}

impl Changed {
    pub fn none(schema: SchemaRef) -> Self {
        let (changes, versions, ordinals, commit_times) = Default::default();
        Self { rows: RecordBatch::new_empty(schema), changes, versions, ordinals, commit_times }
    }
}

impl Drain {
    /// A sink that is new, or was told to `RESYNC`, starts with the table's rows as they are now.
    pub fn open(link: Link) -> Result<Self> {
        let max_lag = link.options()?.duration("max_lag")?.map_or(Some(DEFAULT_MAX_LAG), Period::micros);
        let offset = Option::<Offset>::deserialize(&link.progress.state)?;
        let mut drain = Self { offset: offset.unwrap_or_default(), link, max_lag };
        if offset.is_none() || drain.link.owes_resync() {
            let (version, replaces) = (drain.link.db.store.begin()?.base().version, drain.link.owes_resync());
            drain.save(Offset { version, owes_rows: true, until: None, replaces })?;
        }
        Ok(drain)
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    /// All changes up to it have been delivered; `None` before the first delivery.
    pub fn version(&self) -> Option<Version> {
        (!self.offset.owes_rows).then_some(self.offset.version)
    }

    pub fn latest_version(&self) -> Result<Version> {
        Ok(self.table_in(&self.link.db.store.begin()?)?.version())
    }

    /// Why it is given nothing for now, if an assertion sees to that.
    pub fn holdup(&self) -> Result<Option<String>> {
        let holdup = Holdup::of(self.link.db.store.begin()?.base());
        Ok(holdup
            .of_table(self.link.details.table.unwrap_or_default())
            .map(|cause| format!("it is held, because {cause}")))
    }

    fn table_in(&self, txn: &Transaction) -> Result<Table> {
        Ok(txn.table(self.link.details.table.unwrap_or_default())?.at(txn.base().version))
    }

    /// What is to be delivered next, if anything is.
    pub fn pending(&self) -> Result<Option<Delivery>> {
        let txn = self.link.db.store.begin()?;
        let table = self.table_in(&txn)?;
        let Offset { version, owes_rows, until, replaces } = self.offset;
        if until.is_none() && Holdup::of(txn.base()).of_table(table.object().id).is_some() {
            return Ok(None);
        }
        if self.link.db.store.has_lapsed(&self.hold(version), table.object())? {
            return Err(Error::invalid(format!(
                "its changes waited longer than max_lag: ALTER SINK {} RESYNC sends the whole table",
                self.link.name
            )));
        }
        let (from, to) = if owes_rows { (None, version) } else { (Some(version), until.unwrap_or(table.version())) };
        let is_due = owes_rows || until.is_some() || table.object().written.max(table.object().defined) > version;
        Ok(is_due.then(|| Delivery { table: table.at(to), from, to, replaces }))
    }

    /// Has [`Drain::pending`] give the same delivery until it is done, also after a crash.
    pub fn promise(&mut self, delivery: &Delivery) -> Result<()> {
        self.save(Offset { until: delivery.from.map(|_| delivery.to), ..self.offset })
    }

    /// Records that the target has everything up to `version`.
    pub fn advance(&mut self, version: Version) -> Result<()> {
        self.save(Offset { version, ..Offset::default() })
    }

    fn hold(&self, version: Version) -> Hold {
        Hold::new(self.link.details.table.unwrap_or_default(), version, self.max_lag)
    }

    fn save(&mut self, offset: Offset) -> Result<()> {
        let (link, holds) = (&self.link, vec![self.hold(offset.version)]);
        let progress = LinkProgress {
            position: (!offset.owes_rows).then(|| format!("version {}", offset.version)),
            resyncs: link.details.resyncs,
            state: serde_json::to_value(offset)?,
            ..LinkProgress::default()
        };
        let stored = Progress { holds, details: serde_json::to_value(&progress)? };
        transact(
            &link.db,
            &link.db.session("+00:00")?,
            &[link.id].into(),
            &link.to_string(),
            &mut Vec::new(),
            |work| {
                link.validate(work)?;
                Ok(work.txn.set_progress(link.id, stored.clone())?)
            },
        )?;
        (self.link.progress, self.offset) = (progress, offset);
        Ok(())
    }
}

impl Delivery {
    /// All the rows, at the version where this delivery ends.
    pub fn whole(&self) -> Self {
        Self { table: self.table.clone(), from: None, ..*self }
    }

    fn layout(&self) -> Layout {
        Layout::new(&self.table.def().columns, "+00:00")
    }

    pub fn schema(&self) -> SchemaRef {
        self.layout().schema
    }

    /// The places of the columns that tell rows apart, and whether they can be NULL. Empty if rows can repeat.
    pub fn key(&self) -> Vec<(usize, bool)> {
        let def = self.table.def();
        let key = def.key.iter().filter(|_| def.keyed).filter_map(|&id| def.columns.iter().position(|it| it.id == id));
        key.map(|at| (at, !def.columns[at].not_null)).collect()
    }

    /// The rows come as appends. The two halves of an update follow each other.
    pub fn read(&self, fold: Fold) -> Result<impl Iterator<Item = Result<Changed>> + use<>> {
        let columns = [self.table.def().columns.clone(), system::columns(&[system::COMMITTED_AT])].concat();
        let kind = if fold == Fold::Net { ChangeKind::MinDelta } else { ChangeKind::Detail };
        let frames: FrameIter = match self.from {
            Some(from) => self.table.feed(kind, Task::run(self.table.changes(from, &columns, false)))?,
            None => Task::run(self.table.rows_as_changes(&columns)?),
        };
        let layout = self.layout();
        Ok(frames.map(move |frame| {
            let frame = frame?;
            let codes: &ArrayRef = frame.column(system::CHANGE)?;
            Ok(Changed {
                rows: layout.batch(&frame)?,
                changes: codes.as_primitive::<UInt8Type>().values().iter().copied().map(Change::of).collect(),
                versions: frame.ints(system::VERSION)?.to_vec(),
                ordinals: frame.ints(system::ORDINAL)?.to_vec(),
                commit_times: frame.ints(system::COMMITTED_AT)?.to_vec(),
            })
        }))
    }
}
