//! Records deployments, and makes projects of their records.

use std::sync::Arc;

use super::{Plan, Project};
use crate::catalog::deployments::{self, Entry, Record};
use crate::client::login;
use crate::work::{Shared, Work};
use crate::{Error, Result};

fn project(work: &Work, number: u64) -> Result<Option<Project>> {
    let record = deployments::find(&work.txn, number)?;
    Ok(record.map(|record| Project { sources: record.definitions, restores: Some(number) }))
}

pub(super) fn latest(work: &Work) -> Result<Option<Project>> {
    project(work, deployments::count(&work.txn)?)
}

/// The definitions of a deployment, by default the one before the last.
pub(crate) fn deployed(db: &Arc<Shared>, number: Option<u64>) -> Result<Project> {
    let work = super::begin(db)?;
    let count = deployments::count(&work.txn)?;
    project(&work, number.unwrap_or(count.saturating_sub(1)))?.ok_or_else(|| {
        Error::invalid(match (number, count) {
            (_, 0) => "nothing has been deployed to this database".into(),
            (None, _) => "there is no deployment before the only one".into(),
            (Some(number), _) => format!("there is no deployment {number}; they go from 1 to {count}"),
        })
    })
}

/// Returns the deployment's number, unless there is nothing to record.
pub(super) fn write(work: &mut Work, plan: &Plan) -> Result<Option<u64>> {
    if plan.is_empty() && !plan.changes_scope {
        return Ok(None);
    }
    let entries = plan.changes.iter().cloned().map(|change| Entry {
        object: change.object,
        kind: change.kind,
        action: change.action,
        verdict: change.verdict,
        reason: change.reason,
        chosen: change.chosen,
        edits: change.edits,
    });
    let record = Record {
        by: plan.choices.caller.clone().map_or_else(login, |caller| caller.0),
        restores: plan.project.restores,
        definitions: plan.project.sources.clone(),
        changes: entries.collect(),
    };
    deployments::add(&mut work.txn, &record).map(Some)
}
