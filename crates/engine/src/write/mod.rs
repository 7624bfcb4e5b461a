//! `INSERT`, `UPDATE`, `DELETE` and `MERGE`: each runs as a query, and its rows are applied as changes.

mod assign;
pub(crate) mod loaded_files;
pub(crate) mod quarantine;
pub(crate) mod returning;
mod rights;
mod spread;
mod target;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{Int8Type, UInt64Type};
use evenkeel_store::{Counts, Frame, Name, Op, Order, Staging};

pub(crate) use self::assign::assign;
use self::returning::Kept;
pub(crate) use self::rights::check_rights;
pub(crate) use self::spread::{Compared, Replaced, compare_dump, replace_with_query};
pub(crate) use self::target::{Target, expiry_notice, with_op};
use crate::query::Resolver;
use crate::sql::{Action, Privilege, Summary, Verb, Write, WritePlan};
use crate::work::Work;
use crate::{Error, Result, catalog};

/// What the client is told of a write.
#[derive(Clone, PartialEq)]
pub(crate) struct Wrote {
    pub summary: Summary,
    /// The rows of `RETURNING`.
    pub returned: Option<RecordBatch>,
}

impl From<Summary> for Wrote {
    fn from(summary: Summary) -> Self {
        Self { summary, returned: None }
    }
}

pub(crate) fn run(work: &mut Work, write: &Write) -> Result<Wrote> {
    if write.verb() == Verb::Delete && catalog::qualify(&write.table) == Name::new(catalog::SYSTEM, "quarantine") {
        return match write.returning {
            Some(_) => Err(Error::invalid("system.quarantine takes no RETURNING: query it first")),
            None => quarantine::discard(work, write).map(Wrote::from),
        };
    }
    let table = catalog::find(work.txn.state(), &write.table)?;
    let mut target = Target::open(work, table.id)?;
    check_rights(work, write, table)?;
    target.is_replaced = write.overwrites();
    let resolver = Resolver::new(work);
    let mut rows = Collected::new(work);
    rows.kept = write.returning.as_ref().map(|_| Kept::new(work));
    // To insert a key that is present is to update its row.
    rows.may_replace = !target.def.keyed || work.access().holds(Privilege::Update, table);
    let op = if write.skips_conflicts() && target.def.keyed { Op::INSERT_IF_ABSENT } else { Op::UPSERT };
    match resolver.planner().write(write, &target.for_planner())? {
        WritePlan::Literals(literals) => rows.insert(&mut target, |target| target.assign_literals(&literals), op)?,
        WritePlan::Rows(plan) => {
            for batch in resolver.run(&plan)? {
                let batch = batch?;
                rows.insert(&mut target, |target| target.assign(batch.columns(), batch.num_rows()), op)?;
            }
        }
        WritePlan::Changes(plan) => {
            resolver.run(&plan)?.try_for_each(|batch| rows.change(&mut target, write, &batch?))?
        }
    }
    let found = resolver.finish();
    work.sightings.merge(found.sightings());
    work.consumed.extend(found.consumed);
    work.notices.extend(found.notices.into_iter().chain(expiry_notice(target.expired)));
    let count = rows.count;
    let kept = rows.kept.take();
    let counts = rows.apply(work, &target, write.overwrites())?;
    if counts.late > 0 {
        work.notices
            .push(format!("{} of the rows lost to a higher sequence, and entered only the history", counts.late));
    }
    let skips_conflicts = op == Op::INSERT_IF_ABSENT;
    let returned =
        kept.zip(write.returning.as_ref()).map(|(kept, list)| kept.finish(work, &target, skips_conflicts, list));
    let summary = write.verb().counting(if skips_conflicts { counts.inserted } else { count });
    Ok(Wrote { summary, returned: returned.transpose()? })
}

/// Plain inserts of literals into one table, gathered from several statements and applied at once.
#[derive(Default)]
pub(crate) struct Inserts {
    rows: Option<(Target, Collected)>,
    statements: usize,
}

/// Each takes far more memory than the limit counts for a row or two.
const MOST_GATHERED_STATEMENTS: usize = 1024;

impl Inserts {
    /// If not, those so far must be applied before this one is added.
    pub fn has_room_for(&self, work: &Work, write: &Write) -> bool {
        let table = || catalog::find(work.txn.state(), &write.table).ok().map(|table| table.id);
        self.statements < MOST_GATHERED_STATEMENTS && self.rows.as_ref().is_none_or(|(own, _)| Some(own.id) == table())
    }

    /// Returns the statement's summary, or `None` if it is not such an insert.
    pub fn add(&mut self, work: &Work, write: &Write) -> Result<Option<Summary>> {
        if write.verb() != Verb::Insert || write.returning.is_some() || work.access().grantee().is_some() {
            return Ok(None);
        }
        let mut target = Target::open(work, catalog::find(work.txn.state(), &write.table)?.id)?;
        // What the client is told of the others depends on the table's rows.
        let is_plain = !write.overwrites()
            && !write.skips_conflicts()
            && target.expiry().is_none()
            && target.details.sequence.is_empty();
        let Some(literals) = write.literals(&target.for_planner())?.filter(|_| is_plain) else { return Ok(None) };
        let assigned = target.assign_literals(&literals)?;
        self.statements += 1;
        let mut rows = self.rows.take().map_or_else(|| Collected::new(work), |(_, rows)| rows);
        let inserted = rows.insert(&mut target, |_| Ok(assigned), Op::UPSERT);
        self.rows = Some((target, rows));
        inserted.map(|()| Some(Verb::Insert.counting(literals.rows as u64)))
    }

    pub fn apply(&mut self, work: &mut Work) -> Result<()> {
        let Some((target, rows)) = std::mem::take(self).rows else { return Ok(()) };
        rows.apply(work, &target, false)?;
        Ok(work.txn.tidy()?)
    }
}

/// The changes of one statement.
struct Collected {
    staging: Staging,
    /// In a table without a key: the rows to remove, and those of them that are updated.
    addresses: Vec<i64>,
    updated: Vec<i64>,
    count: u64,
    kept: Option<Kept>,
    may_replace: bool,
}

impl Collected {
    fn new(work: &Work) -> Self {
        Self {
            staging: work.db.store.staging(),
            addresses: Vec::new(),
            updated: Vec::new(),
            count: 0,
            kept: None,
            may_replace: true,
        }
    }

    fn keep(&mut self, keep: impl FnOnce(&mut Kept) -> Result<()>) -> Result<()> {
        self.kept.as_mut().map_or(Ok(()), keep)
    }

    fn insert(&mut self, target: &mut Target, rows: impl FnOnce(&Target) -> Result<Frame>, op: Op) -> Result<()> {
        let rows = rows(target)?;
        let op = if op.is(Op::UPSERT) && !self.may_replace { Op::INSERT } else { op };
        self.count += rows.len() as u64;
        self.keep(|kept| kept.store(target, &rows))?;
        // With a sequence, an insert competes like a loaded row. Without one it is an edit, and always wins.
        let rows = match target.details.sequence.is_empty() {
            true => with_op(rows, op.as_edit()),
            false => with_op(target.with_sequence(rows)?, op),
        };
        target.stage(&mut self.staging, rows)
    }

    /// See `WritePlan::Changes` for the columns of `batch`.
    fn change(&mut self, target: &mut Target, write: &Write, batch: &RecordBatch) -> Result<()> {
        let actions = batch.column(0).as_primitive::<Int8Type>();
        let width = target.details.primary_key.len().max(1);
        // The rows come in no order, so only a sequence can decide between two with one new key.
        let insert =
            if target.def.keyed && target.details.sequence.is_empty() { Op::UPSERT.once() } else { Op::UPSERT };
        for action in [Action::Delete, Action::Update, Action::Insert] {
            let rows = arrow::compute::filter_record_batch(
                batch,
                &BooleanArray::from_unary(actions, |code| code == action as i8),
            )?;
            let (identity, values) = rows.columns()[1..].split_at(width);
            match action {
                _ if rows.num_rows() == 0 => continue,
                Action::Insert => self.insert(target, |target| target.assign(values, rows.num_rows()), insert)?,
                Action::Update => {
                    let new = target.assign_some(values, rows.num_rows(), |column| write.may_update(&column.name))?;
                    self.update(target, identity, new)?
                }
                Action::Delete => self.delete(target, identity)?,
            }
            self.count += if action == Action::Insert { 0 } else { rows.num_rows() as u64 };
        }
        Ok(())
    }

    fn delete(&mut self, target: &mut Target, identity: &[ArrayRef]) -> Result<()> {
        if target.def.keyed {
            let keys = target.key_of(identity)?;
            self.keep(|kept| kept.remove_keys(target, &keys))?;
            return target.stage(&mut self.staging, with_op(keys, Op::DELETE.as_edit()));
        }
        let addresses: Vec<i64> = addresses(&identity[0]).collect();
        self.keep(|kept| kept.remove_at(target, &addresses))?;
        self.addresses.extend(addresses);
        Ok(())
    }

    fn update(&mut self, target: &mut Target, identity: &[ArrayRef], new: Frame) -> Result<()> {
        self.keep(|kept| kept.store(target, &new))?;
        if !target.def.keyed {
            self.updated.extend(addresses(&identity[0]));
            return target.stage(&mut self.staging, new);
        }
        let old = target.key_of(identity)?;
        let keys =
            |frame: &Frame| target.def.key.iter().map(|&id| frame.column(id).cloned()).collect::<Result<Vec<_>, _>>();
        let order = Order::new(&keys(&old)?, &keys(&new)?)?;
        let stays = |row| order.cmp(row, row).is_eq();
        target.stage(&mut self.staging, with_op(new.filter_by(stays)?, Op::UPSERT.as_edit().once()))?;
        target.stage(&mut self.staging, with_op(old.filter_by(|row| !stays(row))?, Op::DELETE.as_edit().once()))?;
        let moved = target.with_sequence(new.filter_by(|row| !stays(row))?)?;
        target.stage(&mut self.staging, with_op(moved, Op::INSERT.as_edit()))
    }

    fn apply(mut self, work: &mut Work, target: &Target, overwrite: bool) -> Result<Counts> {
        let staged = self.staging.finish()?;
        if overwrite {
            return target.overwrite(work, &staged, &Default::default());
        }
        self.updated.sort_unstable();
        if self.updated.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(Error::invalid(
                "a row would be changed twice by one statement: make the source match each row at most once",
            ));
        }
        work.txn.remove(target.id, self.addresses)?;
        if !self.updated.is_empty() {
            return Ok(work.txn.replace_rows(target.id, self.updated, &staged)?.counts);
        }
        let applied = work.txn.apply(target.id, &staged)?;
        quarantine::set_aside(work, target.id, &applied.too_old)?;
        Ok(applied.counts)
    }
}

fn addresses(column: &ArrayRef) -> impl Iterator<Item = i64> + '_ {
    column.as_primitive::<UInt64Type>().values().iter().take(column.len()).map(|&address| address as i64)
}
