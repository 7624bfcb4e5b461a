//! An object's options, spelled as `WITH` would give them.

use evenkeel_store::Object;

use super::{column_list, period};
use crate::Result;
use crate::catalog::{self, DAY_MICROS, Details, NewColumn, Refresh};
use crate::ddl::NEW_COLUMN_CHOICES;
use crate::work::Work;

/// A name, a value, and whether a definition spells it out. The others have their defaults.
pub(crate) type Setting = (&'static str, String, bool);

/// All that `ALTER ... SET` can change.
pub(crate) fn settings(work: &Work, object: &Object) -> Result<Vec<Setting>> {
    let publish = |is_on| ("publish", if is_on { "delta" } else { "none" }.to_owned(), is_on);
    let optional = |name, micros: Option<i64>| (name, period(micros), micros.is_some());
    Ok(match Details::of(object)? {
        Details::Table(details) => {
            let def = object.table()?;
            let on_new_column = NEW_COLUMN_CHOICES.iter().find(|(_, choice)| *choice == details.on_new_column);
            let on_new_column = on_new_column.map(|(name, _)| name.to_string()).unwrap_or_default();
            let max_future = details.max_future.or(Some(DAY_MICROS)).filter(|limit| *limit < i64::MAX);
            vec![
                ("sequence", column_list(def, &details.sequence)?, !details.sequence.is_empty()),
                ("retention", period(def.retention), true),
                publish(details.publish),
                optional("idle_timeout", details.idle_timeout),
                ("max_future", period(max_future), details.max_future.is_some()),
                optional("tombstone_retention", def.tombstone_retention),
                optional("partition_retention", details.partition_retention),
                ("on_new_column", on_new_column, details.on_new_column != NewColumn::Add),
            ]
        }
        Details::MaterializedView(view) | Details::Pipeline(view) => {
            let refresh = match view.refresh {
                Refresh::OnCommit => "on_commit".into(),
                Refresh::Manual => "manual".into(),
                Refresh::Every(micros) => format!("every {}", period(Some(micros))),
            };
            let flag = |name, is_on: bool| (name, is_on.to_string(), is_on);
            let on_error = ("on_error", if view.serve_stale { "serve_stale" } else { "fail" }.into(), view.serve_stale);
            let table = work.txn.state().object(catalog::output(object).unwrap_or(object.id))?;
            let mut all = vec![("refresh", refresh, true), flag("require_incremental", view.require_incremental)];
            all.extend(view.pipeline.is_none().then(|| [on_error, publish(view.publish)]).into_iter().flatten());
            all.push(("time_zone", view.time_zone.replace("+00:00", "UTC"), true));
            all.extend(view.pipeline.map(|pipeline| flag("commit_empty", pipeline.commit_empty)));
            all.push(("retention", period(table.table()?.retention), true));
            all
        }
        Details::Stream(stream) => vec![("max_lag", period(stream.max_lag), true)],
        _ => Vec::new(),
    })
}
