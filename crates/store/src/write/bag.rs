//! Writes to a table without a key, where equal rows can stand for each other.

use super::apply::Writing;
use super::replace::Seen;
use super::{Applied, Replacement, Staged};
use crate::read::Address;
use crate::record::Reason;
use crate::segment::Class;
use crate::sort::{group_starts, sort_frame};
use crate::system::{self, *};
use crate::{Error, Frame, KeySet, ObjectId, Result, Table, Task, Transaction};

impl Transaction {
    /// Removes one stored row for each row of `rows`. That scans the table, unless it is sorted by them.
    pub fn retract(&mut self, id: ObjectId, rows: Frame) -> Result<()> {
        let table = self.table(id)?;
        let ids: Vec<_> =
            table.def.key.iter().copied().chain(table.def.value_columns().iter().map(|it| it.id)).collect();
        let rows = sort_frame(rows.conform(&table.def.columns)?, &ids)?;
        let starts = group_starts(&rows.arrays(&ids)?, rows.len())?;
        let keys = KeySet::of_groups(table.def.columns_of(&ids)?, &rows, &starts)?;
        let mut owed: Vec<u32> = starts.windows(2).map(|group| group[1] - group[0]).collect();
        let mut addresses = Vec::with_capacity(rows.len());
        for hit in table.hits(&keys, &[Class::Rows])?.0.into_iter().rev() {
            if let Some(rest) = owed[hit.key as usize].checked_sub(1) {
                owed[hit.key as usize] = rest;
                addresses.push(hit.address.0);
            }
        }
        if addresses.len() < rows.len() {
            return Err(Error::Internal(format!("{} lacks a row that was to be retracted", table.object.name())));
        }
        self.remove(id, addresses).map(drop)
    }

    /// Replaces the rows at the ascending `addresses` with the staged ones. A row that comes back as it was stays.
    pub fn replace_rows(&mut self, id: ObjectId, addresses: Vec<i64>, staged: &Staged) -> Result<Applied> {
        let addresses: Vec<Address> = addresses.into_iter().map(Address).collect();
        self.replace_bag(&self.table(id)?, staged, &Replacement::default(), Some(&addresses))
    }

    /// Sorts old and new rows together by their values, and pairs them off. The old rows are all, or those `among`.
    pub(super) fn replace_bag(
        &mut self,
        table: &Table,
        staged: &Staged,
        how: &Replacement,
        among: Option<&[Address]>,
    ) -> Result<Applied> {
        if table.object.row_count() == 0 {
            return self.apply(table.object.id, staged);
        }
        let mut compared = table.def.columns.clone();
        compared.retain(|column| !how.ignore.contains(&column.id));
        let ids: Vec<_> = compared.iter().map(|column| column.id).collect();
        let (mut both, seen) = (self.store().sorter(compared.clone()), Seen::new(table, &how.missing));
        compared.push(system::column(ADDRESS));
        let by_part = || among.unwrap_or_default().chunk_by(|a, b| a.part() == b.part());
        match among {
            Some(_) => by_part().try_for_each(|addresses| both.push(table.gather(addresses, &compared)?))?,
            None => Task::run(table.scan(&compared, None)?).try_for_each(|old| both.push(old?))?,
        }
        for new in staged.sorted.iter() {
            let new = new?.conform(&table.def.columns)?;
            seen.note_partitions(table, &new)?;
            both.push(new)?;
        }

        let mut applied = Applied::default();
        let mut additions =
            self.store().sorter([table.def.columns_of(&table.def.key)?, vec![system::column(ORDINAL)]].concat());
        for chunk in both.finish()? {
            let chunk = chunk?;
            let (address, mut kept, mut added) = (chunk.optional_ints(ADDRESS), Vec::new(), Vec::new());
            for group in group_starts(&chunk.arrays(&ids)?, chunk.len())?.windows(2) {
                // The sort is stable, so the old rows come first.
                let old = (group[0]..group[1]).map_while(|row| address(row as usize)).count() as u32;
                let pairs = old.min(group[1] - group[0] - old);
                kept.extend((group[0]..group[0] + pairs).filter_map(|row| address(row as usize)).map(Address));
                added.extend(group[0] + old + pairs..group[1]);
            }
            applied.counts.unchanged += kept.len() as u64;
            kept.sort_unstable();
            seen.mark(kept.into_iter());
            additions.push(chunk.take(added)?.without(&[ADDRESS]))?;
        }

        let (missing, covered) = seen.missing(table, Class::Rows)?;
        let removing = Writing::new(table, self, 0);
        for (part, mut rows) in missing {
            if among.is_some() {
                let own = by_part().find(|addresses| addresses[0].part() == part).unwrap_or_default();
                rows &= own.iter().map(|address| address.row()).collect::<roaring::RoaringBitmap>();
            }
            applied.counts.deleted += rows.len();
            removing.end_all(rows.iter().map(|row| Address::new(part, row)), Reason::REMOVED)?;
        }
        removing.install(self)?;
        let adding = Writing::new(table, self, staged.notes.rows);
        let outcomes = additions.finish()?.map(|index, chunk| adding.append(index, adding.prepare(chunk)?))?;
        outcomes.into_iter().for_each(|outcome| applied.add(outcome));
        adding.install(self)?;
        applied.covered = covered;
        Ok(applied)
    }
}
