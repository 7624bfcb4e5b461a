//! Texts that may quote a value: statements, and the errors of refreshes, sources and sinks.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_store::{LogEntry, ObjectId, Version};

use super::reach::Reach;
use crate::Result;
use crate::catalog::erasures::ERASED_TEXT;
use crate::catalog::{self, Refreshed};
use crate::sql::ObjectKind;
use crate::work::{Link, Shared};

/// `deleted` is the version of the erasure's commit.
pub(super) fn strike_out(db: &Arc<Shared>, reach: &Reach, deleted: Version) -> Result<()> {
    let snapshot = db.store.begin()?.base().clone();
    // A commit has an entry for each object, and the table's own may be the first to expire.
    let mut related = BTreeSet::new();
    for object in reach.all() {
        related.insert(object.id);
        related.extend(catalog::owned(&snapshot, object.id).map(|it| it.id));
        related.extend(catalog::dependents(&snapshot, object.id).iter().map(|it| it.id));
    }
    let existing: BTreeSet<ObjectId> = snapshot.objects().chain(snapshot.dropped()).map(|it| it.id).collect();
    db.store.reword_log(deleted, |entry| {
        // What has been removed altogether may have been a clone.
        if related.contains(&entry.object) || !existing.contains(&entry.object) {
            strike_out_entry(entry);
        }
    })?;
    for kind in [ObjectKind::Source, ObjectKind::Sink] {
        Link::all(db, &snapshot, kind)?.iter().try_for_each(Link::strike_out_last_error)?;
    }
    Ok(())
}

fn strike_out_entry(entry: &mut LogEntry) {
    let (user, statement) = catalog::signer_and_statement(&entry.statement);
    if statement.contains(|c: char| c.is_ascii_digit() || ['\'', '$'].contains(&c)) {
        entry.statement = catalog::signed(user, ERASED_TEXT);
    }
    let noted = entry.note.as_deref().and_then(|note| serde_json::from_str::<Refreshed>(note).ok());
    // A reason quotes an error after a colon.
    if let Some(mut noted) = noted.filter(|noted| noted.error.is_some() || noted.reason.contains(':')) {
        noted.reason = ERASED_TEXT.into();
        noted.error = noted.error.map(|_| ERASED_TEXT.into());
        entry.note = serde_json::to_string(&noted).ok();
    }
}
