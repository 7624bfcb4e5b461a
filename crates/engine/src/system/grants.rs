//! `system.grants`, and the grants in `SHOW CREATE`. A restricted user sees those that it holds.

use arrow::array::RecordBatch;
use evenkeel_store::Object;

use super::Report;
use crate::Result;
use crate::catalog::grants::{self, Grant};
use crate::catalog::sql_name;
use crate::work::Work;

pub(super) fn shown(work: &Work) -> Result<Vec<(Option<&str>, Grant)>> {
    let state = work.txn.state();
    let access = work.access();
    let is_shown =
        |grantee: &Option<&str>| !access.is_restricted() || grantee.is_none() || *grantee == access.grantee();
    let mut shown = Vec::new();
    for grantee in grants::grantees(state).filter(is_shown) {
        let held = grants::of(state, grantee)?;
        let mut current: Vec<Grant> =
            held.held.iter().copied().filter(|it| it.statement(state, grantee).is_some()).collect();
        current.sort_by_key(|grant| grant.object(state));
        shown.extend(current.into_iter().map(|grant| (grantee, grant)));
    }
    Ok(shown)
}

pub(super) fn report(work: &Work, _: &str) -> Result<RecordBatch> {
    let state = work.txn.state();
    Report::new(&shown(work)?)
        .text("grantee", |(grantee, _)| Some(grantee.unwrap_or("PUBLIC").to_owned()))
        .text("privilege", |(_, grant)| Some(grant.privilege.to_string()))
        .text("kind", |(_, grant)| Some(grant.object(state)?.1.to_string()))
        .text("name", |(_, grant)| Some(sql_name(&grant.object(state)?.0).to_string()))
        .text("column_name", |(_, grant)| grant.column_name(state))
        .batch()
}

pub(super) fn statements(work: &Work, object: &Object) -> Result<Vec<String>> {
    let own = shown(work)?.into_iter().filter(|(_, grant)| grant.on == object.id);
    Ok(own.filter_map(|(grantee, grant)| grant.statement(work.txn.state(), grantee)).collect())
}
