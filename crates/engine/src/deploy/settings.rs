//! An object's options in full, so that an option left out of a definition goes back to its default.

use evenkeel_store::Object;

use super::finding::{Finding, Verdict};
use crate::catalog::{self, DAY_MICROS, Details, Refresh};
use crate::links::LinkDetails;
use crate::sql::{Alteration, Options, Period};
use crate::system::{column_list, period};
use crate::work::Work;
use crate::{Result, ddl};

/// Shortening one of these lets data go.
const RETENTIONS: [&str; 4] = ["retention", "tombstone_retention", "partition_retention", "max_lag"];

pub(super) type Settings = Vec<(&'static str, String)>;

pub(super) fn of(work: &Work, object: &Object) -> Result<Settings> {
    let publish = |is_on| ("publish", if is_on { "delta" } else { "none" }.to_owned());
    Ok(match Details::of(object)? {
        Details::Table(details) => {
            let def = object.table()?;
            let on_new_column = ddl::NEW_COLUMN_CHOICES.iter().find(|(_, choice)| *choice == details.on_new_column);
            vec![
                ("sequence", column_list(def, &details.sequence)?),
                ("retention", period(def.retention)),
                ("tombstone_retention", period(def.tombstone_retention)),
                ("partition_retention", period(details.partition_retention)),
                ("on_new_column", on_new_column.map(|(name, _)| name.to_string()).unwrap_or_default()),
                publish(details.publish),
                ("idle_timeout", period(details.idle_timeout)),
                ("max_future", period(details.max_future.or(Some(DAY_MICROS)).filter(|limit| *limit < i64::MAX))),
            ]
        }
        Details::MaterializedView(view) | Details::Pipeline(view) => {
            let refresh = match view.refresh {
                Refresh::OnCommit => "on_commit".into(),
                Refresh::Manual => "manual".into(),
                Refresh::Every(micros) => format!("every {}", period(Some(micros))),
            };
            let table = work.txn.state().object(catalog::output(object).unwrap_or(object.id))?;
            vec![
                ("refresh", refresh),
                ("require_incremental", view.require_incremental.to_string()),
                ("time_zone", view.time_zone.replace("+00:00", "UTC")),
                ("retention", period(table.table()?.retention)),
                match view.pipeline {
                    Some(pipeline) => ("commit_empty", pipeline.commit_empty.to_string()),
                    None => ("on_error", if view.serve_stale { "serve_stale" } else { "fail" }.into()),
                },
            ]
            .into_iter()
            .chain(view.pipeline.is_none().then(|| publish(view.publish)))
            .collect()
        }
        Details::Stream(stream) => vec![("max_lag", period(stream.max_lag))],
        _ => Vec::new(),
    })
}

/// Notes each difference, and returns the `ALTER` that would make them.
pub(super) fn compare(old: &Settings, new: &Settings, finding: &mut Finding) -> Result<Option<Alteration>> {
    let length = |text: &str| Period::parse(text).and_then(Period::micros).unwrap_or(i64::MAX);
    let mut changed = Vec::new();
    for ((name, old), (_, new)) in old.iter().zip(new).filter(|(old, new)| old != new) {
        finding.edits.push(format!("~ {name}: '{old}' -> '{new}'"));
        match *name {
            "sequence" => finding.add_loss("under another sequence, its rows lose the positions that they have"),
            _ if RETENTIONS.contains(name) && length(new) < length(old) => {
                finding.add_loss(format!("{name} gets shorter, so what is older than {new} goes"));
            }
            _ => finding.add(Verdict::Safe, format!("{name} changes")),
        }
        changed.push((*name, new.clone()));
    }
    (!changed.is_empty()).then(|| Options::from_pairs(changed).map(Alteration::SetOptions)).transpose()
}

/// Notes how a source or sink changes.
pub(super) fn compare_links(old: &Object, new: &Object, finding: &mut Finding) -> Result<()> {
    let (was, is) = (LinkDetails::of(old)?.options, LinkDetails::of(new)?.options);
    if old.id != new.id {
        finding.add_loss("its connector or table changes, so it starts afresh");
    }
    for name in was.keys().chain(is.keys().filter(|name| !was.contains_key(*name))) {
        match (was.get(name), is.get(name)) {
            (Some(old), Some(new)) if old != new => finding.edits.push(format!("~ {name}: '{old}' -> '{new}'")),
            (Some(old), None) => finding.edits.push(format!("- {name}: '{old}'")),
            (None, Some(new)) => finding.edits.push(format!("+ {name}: '{new}'")),
            _ => continue,
        }
        finding.add(Verdict::Safe, format!("{name} changes"));
    }
    Ok(())
}
