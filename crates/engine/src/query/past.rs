//! Reading the past: versions, times, source times, history and change queries.

use std::sync::Arc;

use arrow::array::{Int64Array, UInt8Array};
use evenkeel_store::{
    Change, ChangeKind, Clock, Column, Frame, FrameIter, Object, Snapshot, Table, Task, Transaction, Version, system,
};

use super::{Provider, stream};
use crate::catalog::options::STREAM_KINDS;
use crate::catalog::{self, StreamKind, format_time};
use crate::layout::{Follow, Layout};
use crate::sql::{self, Options, Planner, Read};
use crate::{Error, Result};
use evenkeel_error::Code;

/// A table that had this name at a tag, and has been dropped since.
pub(crate) fn dropped_at_tag<'a>(snapshot: &'a Snapshot, name: &sql::Name, read: &Read) -> Option<&'a Arc<Object>> {
    let Read::Version(version) = read else { return None };
    let version = number(snapshot, version).ok().filter(|version| snapshot.pins().contains(version))?;
    let name = catalog::qualify(name);
    snapshot.dropped().find(|object| {
        *object.name() == name
            && object.definition.table.is_some()
            && (object.created..object.dropped.unwrap_or(0)).contains(&version)
    })
}

fn number(snapshot: &Snapshot, version: &sql::Version) -> Result<Version> {
    match version {
        sql::Version::Number(number) => Ok(i64::try_from(*number).unwrap_or(i64::MAX)),
        sql::Version::Tag(tag) => catalog::find_tag(snapshot, tag),
    }
}

pub(crate) fn existing(txn: &Transaction, version: &sql::Version) -> Result<Version> {
    match number(txn.state(), version)? {
        version if version <= txn.base().version => Ok(version),
        version => Err(Code::UndefinedTable
            .error(format!("version {version} does not exist yet: the latest is {}", txn.base().version))),
    }
}

fn not_retained(object: &Object, asked: &str, oldest: Version) -> Error {
    let why = match oldest <= object.created {
        true => ", at which it was created",
        false if oldest <= object.cut() => ", at which an ERASE cut its past",
        false => "; a longer retention or a tag keeps more from now on",
    };
    Error::invalid(format!("{} cannot be read {asked}: the oldest version available is {oldest}{why}", object.name()))
}

/// The version that `read` names, if the table can be read at it.
pub(crate) fn version_of(txn: &Transaction, object: &Object, read: &Read) -> Result<Version> {
    let first = object.created.max(object.cut());
    let oldest = txn.store().horizon(object)?.version.max(first);
    let (version, asked) = match read {
        Read::Version(version) => {
            existing(txn, version).map(|version| (Some(version), format!("at version {version}")))?
        }
        Read::Time(time) => (
            txn.store().version_at(object, *time)?.map(|at| at.min(txn.base().version)),
            format!("at {}", format_time(*time)),
        ),
        _ => return Err(Error::invalid("only a version, a tag or a time can stand here")),
    };
    let is_kept = |version: &Version| *version >= oldest || (*version >= first && txn.state().pins().contains(version));
    version.filter(is_kept).ok_or_else(|| not_retained(object, &asked, oldest))
}

pub(super) struct Reading<'a> {
    pub txn: &'a Transaction,
    pub planner: Planner<'a>,
    pub hidden: &'a [String],
    /// Whether a past version shows the columns that it had.
    pub old_columns: bool,
}

impl Reading<'_> {
    pub fn provider(&self, table: Table, read: &Read, layout: impl Fn(&Table) -> Layout) -> Result<Provider> {
        let object = table.object().clone();
        let of_rows = |layout: Layout| layout.with_hidden(self.hidden, false);
        match read {
            Read::SourceTime(time) => {
                let horizon = self.txn.store().horizon(&object)?;
                if let Some(oldest) = horizon.source_time.filter(|oldest| time < oldest) {
                    let asked =
                        format!("at source time {} (the oldest is {})", format_time(*time), format_time(oldest));
                    return Err(not_retained(&object, &asked, horizon.version.max(object.created)));
                }
                let layout = of_rows(layout(&table));
                Ok(Provider::history(table, layout, Clock::Source, horizon.version, Some(*time)))
            }
            Read::History(options) => {
                options.check(&["clock"])?;
                let clock = options.one_of("clock", &[("source", Clock::Source), ("commit", Clock::Commit)])?;
                let (layout, floor) =
                    (of_rows(layout(&table).with_validity()), self.txn.store().horizon(&object)?.version);
                Ok(Provider::history(table, layout, clock.unwrap_or(Clock::Source), floor, None))
            }
            Read::Incr(options) => {
                let (kind, from, to) = self.range(&object, options)?;
                let is_logged = from >= self.txn.store().horizon(&object)?.version;
                let (layout, table) = (layout(&table).with_hidden(self.hidden, true), table.at(to));
                let is_open = options.iter().all(|(name, _)| ["type", "incrementtype"].contains(&name));
                let mut provider = Provider::ordered(table.clone(), layout, move |shown| {
                    let columns = stream::columns_to_read(table.def(), kind, shown, &[]);
                    match is_logged {
                        true => table.feed(kind.into(), Task::run(table.changes(from, &columns, false))),
                        false => difference(&table, from, &columns),
                    }
                });
                provider.follow = if is_open { Follow::Changes(kind) } else { Follow::Never };
                Ok(provider)
            }
            _ => {
                let version = version_of(self.txn, &object, read)?;
                catalog::check_readable_at(self.txn, &object, version)?;
                let table = if self.old_columns { table.as_it_was(version)? } else { table.at(version) };
                let layout = of_rows(layout(&table));
                Ok(Provider::rows(table, layout))
            }
        }
    }

    /// The kind of changes that `@incr` asks for, and their versions (from, to].
    fn range(&self, object: &Object, options: &Options) -> Result<(StreamKind, Version, Version)> {
        options.check(&["type", "from_version", "to_version", "incrementType", "startTimestamp", "endTimestamp"])?;
        for (one, other) in
            [("type", "incrementType"), ("from_version", "startTimestamp"), ("to_version", "endTimestamp")]
        {
            if options.text(one).is_some() && options.text(other).is_some() {
                return Err(Error::invalid(format!("give {one} or {other}, not both")).at(options.place(other)));
            }
        }
        let kind = options
            .one_of("type", &STREAM_KINDS)?
            .or(options.one_of("incrementType", &STREAM_KINDS)?)
            .unwrap_or(StreamKind::MinDelta);
        let (oldest, latest) = (self.txn.store().horizon(object)?.version, self.txn.base().version);
        let bound = |version: &str, time: &str| match (options.text(version), options.text(time)) {
            (Some(version), _) => existing(self.txn, &sql::Version::from_text(version)).map(Some),
            (_, Some(time)) => {
                Ok(Some(self.txn.store().version_at(object, self.planner.instant(time)? - 1)?.unwrap_or(0).min(latest)))
            }
            _ => Ok(None),
        };
        let (from, to) =
            (bound("from_version", "startTimestamp")?, bound("to_version", "endTimestamp")?.unwrap_or(latest));
        let is_kept = |version: Version| {
            version >= oldest || (version >= object.cut() && self.txn.state().pins().contains(&version))
        };
        let can_compare = kind == StreamKind::MinDelta && from.is_some_and(is_kept) && is_kept(to);
        match from.unwrap_or(oldest.min(to)) {
            from if from < oldest && !can_compare => Err(not_retained(object, &format!("from version {from}"), oldest)),
            from if from > to => {
                Err(Error::invalid(format!("the range starts at version {from}, after its end at version {to}")))
            }
            from => Ok((kind, from, to)),
        }
    }
}

/// The net changes since a tag, when the steps between are no longer retained. All count as of the table's version.
pub(crate) fn difference(table: &Table, tagged: Version, columns: &[Column]) -> evenkeel_store::Result<FrameIter> {
    let as_deleted = |frame: evenkeel_store::Result<Frame>| {
        let mut frame = frame?;
        // A row that is in both versions then leaves before it comes back.
        let ordinals = Int64Array::from_iter_values(frame.ints(system::ORDINAL)?.iter().map(|ordinal| ordinal - 1));
        frame.set(system::ORDINAL, Arc::new(ordinals));
        frame.set(system::CHANGE, Arc::new(UInt8Array::from(vec![Change::Delete as u8; frame.len()])));
        Ok(frame)
    };
    let before = Task::run(table.at(tagged).rows_as_changes(columns)?).map(as_deleted);
    let net = table.feed(ChangeKind::MinDelta, Box::new(before.chain(Task::run(table.rows_as_changes(columns)?))))?;
    let (version, mut count) = (table.version(), 0);
    Ok(Box::new(net.map(move |frame| {
        let frame = frame?;
        let (first, rows) = (count, frame.len());
        count += rows as i64;
        Ok(frame
            .with(system::VERSION, Arc::new(Int64Array::from(vec![version; rows])))
            .with(system::ORDINAL, Arc::new(Int64Array::from_iter_values(first..count)))
            .with(system::COMMITTED_AT, Arc::new(Int64Array::new_null(rows))))
    })))
}
