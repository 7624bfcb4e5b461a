//! A full dump: compared with the table, and refused when it is doubtful.

use std::cmp::Ordering;
use std::sync::Arc;

use evenkeel_formats::natural_key;
use evenkeel_store::{Column, Duplicates, Frame, Missing, Progress, Replacement, Staged};

use super::intake::Outcome;
use super::inventory::Inventory;
use super::listing::Listing;
use super::spread;
use crate::catalog::{LastDump, column_named};
use crate::sql::Options;
use crate::work::Work;
use crate::write::{Replaced, Target};
use crate::{Error, Result, catalog};

pub(super) struct Snapshot {
    missing: Missing,
    ignore_columns: Vec<String>,
    pub id: Option<String>,
    max_deleted: f64,
    /// Whether `missing` is other than the options say.
    is_overruled: bool,
}

impl Snapshot {
    pub const NAMES: [&str; 4] = ["missing", "ignore_columns", "snapshot_id", "max_deleted"];

    pub fn parse(options: &Options, target: &Target) -> Result<Self> {
        let partitions = Missing::DeleteWithin(target.details.partition_by.clone());
        let choices = [("keep", Missing::Keep), ("delete", Missing::Delete), ("delete_in_partitions", partitions)];
        let missing = options.one_of("missing", &choices)?.ok_or_else(|| {
            Error::invalid(
                "say what becomes of rows that the dump lacks: missing = 'keep', 'delete' or 'delete_in_partitions'",
            )
        })?;
        if missing == Missing::DeleteWithin(Vec::new()) {
            let message = "missing = 'delete_in_partitions' needs a table with PARTITION BY: use 'keep' or 'delete'";
            return Err(Error::invalid(message).at(options.place("missing")));
        }
        let share = |text: &str| text.parse::<f64>().ok().filter(|share| (0.0..=1.0).contains(share));
        Ok(Self {
            missing,
            ignore_columns: options.list("ignore_columns").unwrap_or_default(),
            id: options.text("snapshot_id").map(|id| id.trim().to_owned()),
            max_deleted: options.parsed("max_deleted", "a share from 0 to 1", share)?.unwrap_or(0.5),
            is_overruled: false,
        })
    }

    /// How this dump's id compares with the last one's; `Greater` if either has none. A lower one is refused.
    pub fn compare(&self, last: &LastDump) -> Result<Ordering> {
        let (Some(id), Some(last)) = (&self.id, &last.snapshot_id) else { return Ok(Ordering::Greater) };
        let order = match (id.parse::<i128>(), last.parse::<i128>()) {
            (Ok(id), Ok(last)) => id.cmp(&last),
            _ => natural_key(id).cmp(&natural_key(last)),
        };
        match order {
            Ordering::Less => Err(Error::invalid(format!(
                "snapshot_id {id} is lower than {last}, which is loaded already: an older dump must not overwrite a newer one"
            ))),
            order => Ok(order),
        }
    }

    pub fn skipped_notice(&self) -> String {
        format!("snapshot_id {} is loaded already, with the same rows: skipped", self.id.as_deref().unwrap_or_default())
    }

    pub fn apply(&self, work: &mut Work, target: &Target, mut dump: Dump, dry_run: bool) -> Result<Outcome> {
        let last: LastDump = catalog::progress(work.txn.read(target.id)?)?;
        let is_again = self.compare(&last)?.is_eq();
        if is_again && dump.fingerprint.is_some() && dump.fingerprint == last.fingerprint {
            work.notices.push(self.skipped_notice());
            return Ok(Default::default());
        }
        let mut how = Replacement {
            missing: self.missing.clone(),
            duplicates: Duplicates::Refuse,
            ignore: self.ignored(target)?,
            spared: dump.spared.to_vec(),
        };
        let compared = match dump.listing.as_deref_mut().filter(|listing| listing.is_spread) {
            Some(listing) => Some(spread::compare(work, target, listing, &how)?),
            None => None,
        };
        let inventory = dump.listing.and_then(|listing| listing.inventory.as_ref());
        let unread = inventory.and_then(Inventory::unread_partitions);
        let unread_rows = inventory.map_or(0, Inventory::unread_rows);
        if let (Missing::Delete, Some(unread)) = (&how.missing, &unread) {
            how.missing = Missing::DeleteOutside(unread.clone());
        }
        let Replaced { mut applied, rows, expired, .. } = match compared {
            Some(compared) => compared.apply(work, target.id, &how)?,
            None => Replaced {
                applied: work.txn.replace(target.id, dump.staged, &how)?,
                rows: dump.staged.rows(),
                expired: 0,
                highest: None,
            },
        };
        let rows = rows + unread_rows;
        applied.counts.unchanged += unread_rows;
        let (counts, id) = (applied.counts, self.id.as_deref().unwrap_or_default());
        if is_again {
            if counts.inserted + counts.updated + counts.deleted > 0 || rows != last.rows {
                return Err(Error::invalid(format!(
                    "snapshot_id {id} is loaded already, with other rows: give a corrected dump a higher snapshot_id"
                )));
            }
            work.notices.push(self.skipped_notice());
        }
        let deletes_too_many = |covered: u64| counts.deleted as f64 > self.max_deleted * covered as f64;
        // The dump covers the partitions that it left unread too. To count their rows may take reading.
        if let Some(unread) = unread.as_ref().filter(|_| deletes_too_many(applied.covered)) {
            applied.covered += work.txn.table(target.id)?.count_within(unread)?;
        }
        if deletes_too_many(applied.covered) {
            let refusal = format!(
                "the dump would delete {} of the {} rows that it covers, which is more than max_deleted = {}: check that it is complete, or raise max_deleted",
                counts.deleted, applied.covered, self.max_deleted
            );
            match dry_run {
                true => work.notices.push(format!("this load would be refused: {refusal}")),
                false => return Err(Error::invalid(refusal)),
            }
        }
        if self.id.is_some() && !is_again {
            let details =
                serde_json::to_value(LastDump { snapshot_id: self.id.clone(), fingerprint: dump.fingerprint, rows })?;
            work.txn.set_progress(target.id, Progress { holds: Vec::new(), details })?;
        }
        if let Some(inventory) = inventory.filter(|_| !self.is_overruled)
            && let Some(record) = inventory.record(work, target)?
        {
            work.dumps.insert(target.id, Arc::new(record));
        }
        let unread_partitions = unread.map_or(0, |unread| unread.digests.len() as u64);
        Ok(Outcome { counts, set_aside: 0, expired, unread_partitions })
    }

    /// Whether a quarantined row that cannot be told from the others could be taken for missing.
    pub fn deletes(&self) -> bool {
        self.missing != Missing::Keep
    }

    /// The same dump, which leaves every missing row alone.
    pub fn keeping(&self) -> Self {
        Self {
            missing: Missing::Keep,
            ignore_columns: self.ignore_columns.clone(),
            id: self.id.clone(),
            is_overruled: true,
            ..*self
        }
    }

    pub fn ignores(&self, target: &Target, column: &Column) -> bool {
        self.ignored(target).is_ok_and(|ignored| ignored.contains(&column.id))
    }

    fn ignored(&self, target: &Target) -> Result<Vec<u32>> {
        let id = |name: &String| {
            let column = column_named(&target.def.columns, name).map_err(|error| error.context("ignore_columns"))?;
            match target.details.primary_key.contains(&column.id) {
                true => {
                    Err(Error::invalid(format!("ignore_columns cannot name {name}, which is part of the primary key")))
                }
                false => Ok(column.id),
            }
        };
        self.ignore_columns.iter().map(id).collect()
    }
}

pub(super) struct Dump<'a> {
    pub staged: &'a Staged,
    pub listing: Option<&'a mut Listing>,
    /// The keys of quarantined rows.
    pub spared: &'a [Frame],
    pub fingerprint: Option<String>,
}
