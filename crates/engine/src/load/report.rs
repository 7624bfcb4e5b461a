use std::fmt;

/// What became of a load's records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadReport {
    pub table: String,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    /// Changes that won and left the table's rows as they were.
    pub unchanged: u64,
    /// Changes that had been received before.
    pub repeated: u64,
    /// Changes that lost to a higher position, and entered only the history.
    pub late: u64,
    pub quarantined: u64,
    /// Rows for partitions that have expired.
    pub expired: u64,
    /// Records that carry no row, or belong to another table.
    pub skipped: u64,
    /// A dump's partitions whose files were not read, since neither they nor the table's rows had changed since the last
    /// dump. Their rows count as unchanged.
    pub unread_partitions: u64,
    /// If set, nothing was written.
    pub dry_run: bool,
}

impl fmt::Display for LoadReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { table, inserted, updated, deleted, unchanged, repeated, late, quarantined, .. } = self;
        write!(f, "{table}: {inserted} inserted, {updated} updated, {deleted} deleted, {unchanged} unchanged, ")?;
        write!(f, "{repeated} repeated, {late} late, {quarantined} quarantined")?;
        for (count, what) in [(self.expired, "expired"), (self.skipped, "skipped")] {
            if count > 0 {
                write!(f, ", {count} {what}")?;
            }
        }
        match self.unread_partitions {
            0 => {}
            1 => f.write_str(", 1 partition unread")?,
            count => write!(f, ", {count} partitions unread")?,
        }
        f.write_str(if self.dry_run { " (dry run: nothing was written)" } else { "" })
    }
}
