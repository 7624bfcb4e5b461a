//! Derives a view's plan from its stored text, and caches it for as long as the definitions under it stand.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, ScalarUDF, TableScan, Volatility};
use evenkeel_corrections::for_each_expr;
use evenkeel_incremental::{Facts, Gate, GateKind, Input, Mode, Options, PrepareError, Reading, watermarks_read};
use evenkeel_store::{ColumnId, Definition, ObjectId};

use crate::catalog::{self, PipelineDetails, Status, ViewDetails};
use crate::layout::Follow;
use crate::query::{Provider, Resolver};
use crate::sql::PlannedQuery;
use crate::work::{Compiled, Scanned, Work};
use crate::{Error, Result};

const CLOCKS: [&str; 4] = ["now", "current_date", "current_time", "clock_timestamp"];

impl Compiled {
    fn stands(&self, work: &Work, details: &ViewDetails, split: &BTreeSet<u32>) -> bool {
        let is_same = |(&id, (then, size)): (&ObjectId, &(Arc<Definition>, u32))| {
            work.txn.read(id).is_ok_and(|now| {
                let columns = |definition: &Definition| {
                    definition.table.as_ref().map(|table| (table.columns.clone(), table.keyed, table.key.clone()))
                };
                let is_alike = || then.details == now.definition.details && columns(then) == columns(&now.definition);
                *size == magnitude(now.row_count()) && (Arc::ptr_eq(then, &now.definition) || is_alike())
            })
        };
        self.details == *details && self.split == *split && self.basis.iter().all(is_same)
    }
}

fn magnitude(rows: u64) -> u32 {
    (rows / 1024).max(1).ilog(4)
}

pub(crate) fn compile(
    work: &Work,
    id: ObjectId,
    details: &ViewDetails,
    split: &BTreeSet<u32>,
) -> Result<Arc<Compiled>> {
    if let Some(cached) = work.db.plans.get(id).filter(|cached| cached.stands(work, details, split)) {
        return Ok(cached);
    }
    let _entered = work.db.handle.enter();
    let session = work.db.session(&details.time_zone)?;
    let resolver = Resolver::for_view(work, &session);
    let PlannedQuery { plan: query, types, .. } = resolver.bound(&details.query)?;
    let found = resolver.finish();

    let scans: RefCell<Vec<Scanned>> = RefCell::default();
    let mode = mode(work, id, details)?;
    let options = Options { split: split.clone(), max_cell_rows: work.db.max_cell_rows, mode };
    let prepared = match found.not_incremental.as_ref().filter(|_| mode == Mode::View) {
        Some(reason) => Err(PrepareError::NotIncremental(reason.clone())),
        None => evenkeel_incremental::prepare(
            &query,
            &session,
            &|scan| input(scan, mode, &mut scans.borrow_mut()),
            &options,
        ),
    };
    let scans = scans.into_inner();
    let plan = match prepared {
        Ok(_) if scans.iter().any(|scan| scan.follow == Some(Follow::Never)) => {
            Err("it reads a part of a table's past, and not what comes next".to_owned())
        }
        Ok(plan) => Ok(plan),
        Err(PrepareError::NotIncremental(reason)) => Err(reason),
        Err(PrepareError::Invalid(error)) => return Err(Error::from(error).without_place()),
    };
    let basis = |&id: &ObjectId| {
        work.txn.read(id).map(|object| (id, (object.definition.clone(), magnitude(object.row_count()))))
    };
    let compiled = Arc::new(Compiled {
        schema: plan.as_ref().map_or_else(|_| query.schema().inner().clone(), |plan| plan.schema().clone()),
        watermarks: watermarks_read(&query)?,
        keeps_versions: match mode {
            Mode::View => orders_by_arrival(&query)?,
            _ => scans.iter().any(|scan| !scan.layout.hidden.is_empty()),
        },
        is_repeatable: !found.reads_history
            && (plan.is_ok() || !calls(&query, |it| it.signature().volatility != Volatility::Immutable)),
        reads_clock: calls(&query, |it| CLOCKS.contains(&it.name())),
        basis: found.objects.iter().map(basis).collect::<Result<_, _>>()?,
        plan,
        types,
        session: session.clone(),
        inputs: found.inputs,
        scans,
        details: details.clone(),
        split: split.clone(),
    });
    work.db.plans.insert(work.txn.state(), id, compiled.clone());
    Ok(compiled)
}

fn mode(work: &Work, id: ObjectId, details: &ViewDetails) -> Result<Mode> {
    let Some(PipelineDetails { emits_on_close, .. }) = details.pipeline else { return Ok(Mode::View) };
    let status = work.txn.state().get(id).map(|stored| catalog::progress::<Status>(stored)).transpose()?;
    let course = status.and_then(|status| status.pipeline);
    Ok(Mode::Pipeline { emits_on_close, ends_intervals: emits_on_close || course.is_none_or(|it| it.ends_intervals) })
}

fn orders_by_arrival(query: &LogicalPlan) -> Result<bool> {
    let mut found = false;
    query.apply_with_subqueries(|node| {
        found |= Gate::of(node).is_some_and(|gate| !matches!(gate.kind, GateKind::Closed(_)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

fn calls(query: &LogicalPlan, is_wanted: impl Fn(&ScalarUDF) -> bool) -> bool {
    let mut found = false;
    for_each_expr(query, |expr| found |= matches!(expr, Expr::ScalarFunction(call) if is_wanted(&call.func)));
    found
}

/// One table can be scanned with different columns, as through a plain view that was bound earlier.
fn input(scan: &TableScan, mode: Mode, scans: &mut Vec<Scanned>) -> Option<Input> {
    let provider = source_as_provider(&scan.source).ok()?;
    let provider @ Provider { table, layout, .. } = Provider::of(provider.as_ref())?;
    let (object, follow, columns) =
        (table.object(), (mode != Mode::View).then_some(provider.follow), layout.identities());
    let is_same =
        |known: &Scanned| known.table == object.id && known.follow == follow && known.layout.identities() == columns;
    let id = scans.iter().position(is_same).unwrap_or(scans.len());
    if id == scans.len() {
        scans.push(Scanned { table: object.id, layout: layout.clone(), follow });
    }
    let facts = follow.map_or_else(Facts::default, |follow| Facts {
        reading: if follow == Follow::Lookup { Reading::Lookup } else { Reading::Appends },
        watermarks: (0..columns.len())
            .filter(|_| follow != Follow::Lookup)
            .filter_map(|at| Some((at, provider.watermark(at)?)))
            .collect(),
        table: Some(format!("{} {follow:?}", object.id)),
        identities: columns.clone(),
    });
    // A key can come again among the rows that a pipeline reads, after a delete or an expiry.
    let is_keyed = table.def().keyed && facts.reading != Reading::Appends;
    let place =
        |key: &ColumnId| (0..columns.len()).find(|&at| layout.stored(at).is_some_and(|column| column.id == *key));
    let primary_key = table.def().key.iter().filter(|_| is_keyed).map(place).collect::<Option<_>>().unwrap_or_default();
    Some(Input { id: id as u64, primary_key, rows: object.row_count(), facts })
}
