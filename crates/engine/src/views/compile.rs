//! Derives a view's plan from its stored text, and caches it for as long as the definitions under it stand.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, Volatility};
use evenkeel_incremental::{Input, Options, Plan, PrepareError};
use evenkeel_store::{Definition, ObjectId};
use parking_lot::Mutex;

use crate::catalog::ViewDetails;
use crate::query::{Layout, Provider, Resolver};
use crate::work::Work;
use crate::{Error, Result};

pub(crate) struct Compiled {
    /// Or why the query has none.
    pub plan: Result<Plan, String>,
    pub schema: SchemaRef,
    pub session: Arc<SessionState>,
    /// The tables that the query reads.
    pub inputs: BTreeSet<ObjectId>,
    /// For each of the plan's inputs, by its id: the table, and the columns that the query knows.
    pub scans: Vec<(ObjectId, Layout)>,
    /// Whether running it twice gives the same rows.
    pub is_repeatable: bool,
    details: ViewDetails,
    split: BTreeSet<u32>,
    /// What it was derived from, with the order of magnitude of each table's size, which guides joins.
    basis: BTreeMap<ObjectId, (Arc<Definition>, u32)>,
}

#[derive(Default)]
pub(crate) struct PlanCache(Mutex<HashMap<ObjectId, Arc<Compiled>>>);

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
    let cached = work.db.plans.0.lock().get(&id).cloned();
    if let Some(cached) = cached.filter(|cached| cached.stands(work, details, split)) {
        return Ok(cached);
    }
    let _entered = work.db.handle.enter();
    let session = work.db.session(&details.time_zone)?;
    let resolver = Resolver::for_view(work, &session);
    let query = resolver.bound(&details.query)?.plan;
    let found = resolver.finish();

    let scans: RefCell<Vec<(ObjectId, Layout)>> = RefCell::default();
    let options = Options { split: split.clone(), max_cell_rows: work.db.max_cell_rows };
    let prepared = match &found.not_incremental {
        Some(reason) => Err(PrepareError::NotIncremental(reason.clone())),
        None => evenkeel_incremental::prepare(&query, &session, &|scan| input(scan, &mut scans.borrow_mut()), &options),
    };
    let plan = match prepared {
        Ok(plan) => Ok(plan),
        Err(PrepareError::NotIncremental(reason)) => Err(reason),
        Err(PrepareError::Invalid(error)) => return Err(Error::from(error).without_place()),
    };
    let basis = |&id: &ObjectId| {
        work.txn.read(id).map(|object| (id, (object.definition.clone(), magnitude(object.row_count()))))
    };
    let compiled = Arc::new(Compiled {
        schema: plan.as_ref().map_or_else(|_| query.schema().inner().clone(), |plan| plan.schema().clone()),
        is_repeatable: !found.reads_history && is_repeatable(&query)?,
        basis: found.objects.iter().map(basis).collect::<Result<_, _>>()?,
        plan,
        session: session.clone(),
        inputs: found.inputs,
        scans: scans.into_inner(),
        details: details.clone(),
        split: split.clone(),
    });
    let mut cache = work.db.plans.0.lock();
    cache.retain(|&id, _| work.txn.state().get(id).is_some());
    cache.insert(id, compiled.clone());
    Ok(compiled)
}

fn is_repeatable(query: &LogicalPlan) -> Result<bool> {
    let varies = |part: &Expr| {
        Ok(matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable))
    };
    let mut repeatable = true;
    query.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            repeatable &= !expr.exists(varies)?;
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(repeatable)
}

/// One table can be scanned with different columns, as through a plain view that was bound earlier.
fn input(scan: &TableScan, scans: &mut Vec<(ObjectId, Layout)>) -> Option<Input> {
    let provider = source_as_provider(&scan.source).ok()?;
    let Provider { table, layout, .. } = (provider.as_ref() as &dyn std::any::Any).downcast_ref()?;
    let ids = |layout: &Layout| layout.needed().iter().map(|column| column.id).collect::<Vec<_>>();
    let (object, columns) = (table.object(), ids(layout));
    let id =
        scans.iter().position(|(known, other)| *known == object.id && ids(other) == columns).unwrap_or(scans.len());
    if id == scans.len() {
        scans.push((object.id, layout.clone()));
    }
    let key =
        table.def().key.iter().filter(|_| table.def().keyed).map(|key| columns.iter().position(|column| column == key));
    Some(Input { id: id as u64, primary_key: key.collect::<Option<_>>().unwrap_or_default(), rows: object.row_count() })
}
