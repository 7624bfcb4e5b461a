//! `COPY ... TO`.

use std::path::Path;

use evenkeel_formats::{WriteOptions, Writer};

use crate::database::Shared;
use crate::sql::Options;
use crate::{Error, Outcome, Result, Rows};

/// Without a path the rows go to the caller, like any query's.
pub(crate) fn copy_to(rows: Rows, path: Option<&str>, options: &Options, db: &Shared) -> Result<Outcome> {
    options.check(WriteOptions::NAMES)?;
    let Some(path) = path.map(Path::new) else {
        return match options.iter().find(|(name, _)| !["format", "header"].contains(name)) {
            Some((name, _)) => Err(Error::invalid(format!("option {name} applies only to a file: give COPY a path"))),
            None => Ok(Outcome::Rows(rows)),
        };
    };
    let own = |name: &str| db.store.path().join(name);
    let absolute = std::path::absolute(path)?;
    if ["data", "locks", "leases", "catalog.sqlite", "catalog.sqlite-wal"]
        .iter()
        .any(|name| absolute.starts_with(own(name)))
    {
        return Err(Error::invalid(format!("{} is part of the database: write somewhere else", path.display())));
    }
    let mut settings = WriteOptions::default();
    for (name, value) in options.iter() {
        settings.set(name, value).map_err(|error| Error::from(error).at(options.place(name)))?;
    }
    let (mut writer, mut count) = (Writer::create(path, rows.schema(), &settings)?, 0);
    for batch in rows {
        let batch = batch?;
        count += batch.num_rows();
        writer.write(&batch)?;
    }
    writer.finish()?;
    Ok(Outcome::Done(format!("COPY {count}")))
}
