//! An assertion is a materialized view that should be empty. This says which are violated, and what they hold back.
//!
//! A violated assertion that holds *taints* the tables that it reads, and whatever follows those. A tainted view is
//! *held*, and does not refresh, unless the assertion itself needs it in order to learn that it is true again. Two
//! assertions could each need what the other holds, so they have an order, and one never holds what an earlier one needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_store::{Object, ObjectId, Snapshot};
use serde::{Deserialize, Serialize};

use super::{Details, Trait, downstream, having, is_refreshed, kind, writer};
use crate::Result;
use crate::sql::{self, ConstraintRule, ObjectKind};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assertion {
    pub on_violation: OnViolation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub constraint: Option<Constraint>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnViolation {
    #[default]
    Reject,
    Hold,
    Warn,
}

/// What makes an assertion part of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constraint {
    pub table: ObjectId,
    pub kind: ConstraintKind,
    /// As in `UNIQUE (code)`, with the names of its time.
    pub clause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConstraintKind {
    Check,
    Unique,
    References,
}

pub fn of(object: &Object) -> Option<&Assertion> {
    Details::of(object).ok()?.view()?.assertion.as_ref()
}

/// The kind by which users know an object. To the engine, an assertion is a materialized view.
pub fn shown_kind(object: &Object) -> Option<ObjectKind> {
    if of(object).is_some() { Some(ObjectKind::Assertion) } else { kind(object) }
}

pub fn constraint(object: &Object) -> Option<&Constraint> {
    of(object)?.constraint.as_ref()
}

/// In the order of their names.
pub fn constraints(snapshot: &Snapshot, table: ObjectId) -> Vec<(&Arc<Object>, &Constraint)> {
    let readers = having(snapshot, Trait::Names(table)).into_iter();
    let mut own: Vec<_> = readers.filter_map(|it| Some((it, constraint(it).filter(|it| it.table == table)?))).collect();
    own.sort_by_key(|(object, _)| object.name());
    own
}

/// A constraint, with the names that its tables and columns have now.
pub struct PresentRule<'a> {
    /// A foreign key always lists the columns that it references.
    pub rule: ConstraintRule,
    pub referenced: Option<&'a Arc<Object>>,
}

pub fn present_rule<'a>(snapshot: &'a Snapshot, object: &Object, constraint: &Constraint) -> Result<PresentRule<'a>> {
    let bindings = &super::view_details(object)?.query.bindings;
    let present = |table: ObjectId, written: &str| {
        let bound = &bindings.iter().find(|binding| binding.object == table)?.columns;
        let (id, _) = bound.iter().find(|(_, name)| name == written)?;
        Some(snapshot.get(table)?.table().ok()?.column(*id).ok()?.name.clone())
    };
    let all = |table, names: Vec<String>| names.into_iter().map(|name| present(table, &name).unwrap_or(name)).collect();
    let own = constraint.table;
    let mut parent = None;
    let rule = match sql::parse_constraint(&constraint.clause)? {
        ConstraintRule::Check(condition) => {
            ConstraintRule::Check(sql::with_column_names(&condition, |name| present(own, name))?)
        }
        ConstraintRule::Unique(columns) => ConstraintRule::Unique(all(own, columns)),
        ConstraintRule::References { columns, referenced, .. } => {
            let other = bindings.iter().map(|binding| binding.object).find(|id| *id != own);
            let table = parent.insert(snapshot.object(other.unwrap_or(own))?);
            let referenced = match Details::of(table)?.table().filter(|_| referenced.is_empty()) {
                Some(details) => {
                    table.table()?.columns_of(&details.primary_key)?.into_iter().map(|it| it.name).collect()
                }
                None => all(table.id, referenced),
            };
            ConstraintRule::References { columns: all(own, columns), table: super::sql_name(table.name()), referenced }
        }
    };
    Ok(PresentRule { rule, referenced: parent })
}

/// One whose query fails proves nothing, and so counts as violated.
pub fn is_violated(assertion: &Object) -> bool {
    assertion.row_count() > 0 || assertion.progress.details.get("error").is_some_and(|error| !error.is_null())
}

fn holds(object: &Object) -> bool {
    of(object).is_some_and(|assertion| assertion.on_violation == OnViolation::Hold)
}

/// What a view or a pipeline reads, or the pipeline that writes a table.
fn inputs(snapshot: &Snapshot, object: &Object) -> Vec<ObjectId> {
    match writer(snapshot, object) {
        Some(pipeline) => vec![pipeline.id],
        None => object.progress.holds.iter().map(|hold| hold.table).collect(),
    }
}

/// An assertion that holds, and all that must refresh before it can, itself included.
struct Guard<'a> {
    assertion: &'a Arc<Object>,
    needs: BTreeSet<ObjectId>,
}

/// Those that need least come first.
fn in_order<'a>(snapshot: &'a Snapshot, assertions: impl IntoIterator<Item = &'a Arc<Object>>) -> Vec<Guard<'a>> {
    let guard = |assertion: &'a Arc<Object>| {
        let mut needs = BTreeSet::new();
        let mut waiting = vec![assertion];
        while let Some(object) = waiting.pop() {
            let above = inputs(snapshot, object);
            if !above.is_empty() && needs.insert(object.id) {
                waiting.extend(above.into_iter().filter_map(|id| snapshot.get(id)));
            }
        }
        Guard { assertion, needs }
    };
    let mut guards: Vec<Guard> = assertions.into_iter().map(guard).collect();
    guards.sort_by_key(|guard| (guard.needs.len(), guard.assertion.id));
    guards
}

/// The views that the changes concern, each after those that it reads, with each assertion before all that it could hold, and with all that one has held in `base`.
pub fn refresh_order(base: &Snapshot, state: &Snapshot, mut changed: BTreeSet<ObjectId>) -> Vec<ObjectId> {
    let order = loop {
        let order = super::graph::concerned(state, &changed);
        let known = changed.len();
        let was_holding = order.iter().filter_map(|&id| base.get(id)).filter(|it| holds(it) && is_violated(it));
        changed.extend(was_holding.flat_map(|assertion| inputs(base, assertion)));
        if changed.len() == known {
            break order;
        }
    };
    let guards = in_order(state, order.iter().filter_map(|&id| state.get(id)).filter(|it| holds(it)));
    let mut order = order;
    if !guards.is_empty() {
        order.sort_by_cached_key(|id| guards.iter().position(|guard| guard.needs.contains(id)).unwrap_or(usize::MAX));
    }
    order
}

/// What the violated assertions keep back. Each object is given with one assertion that does.
#[derive(Default)]
pub struct Holdup {
    tainted: BTreeMap<ObjectId, Arc<Object>>,
    held: BTreeMap<ObjectId, Arc<Object>>,
}

impl Holdup {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut holdup = Self::default();
        let holding = having(snapshot, Trait::Holds);
        if holding.iter().any(|assertion| is_violated(assertion)) {
            let mut needed = BTreeSet::new();
            for Guard { assertion, needs } in in_order(snapshot, holding) {
                needed.extend(needs);
                if is_violated(assertion) {
                    holdup.spread(snapshot, assertion, &needed);
                }
            }
        }
        holdup
    }

    fn spread(&mut self, snapshot: &Snapshot, assertion: &Arc<Object>, needed: &BTreeSet<ObjectId>) {
        let mut tainted = BTreeSet::from_iter(inputs(snapshot, assertion));
        for object in downstream(snapshot, &tainted).into_iter().filter_map(|id| snapshot.get(id)) {
            let inputs = inputs(snapshot, object);
            let is_tainted = of(object).is_none() && inputs.iter().any(|input| tainted.contains(input));
            // Another assertion goes on for as long as it would not compare old rows with new ones.
            let reads_held = inputs.iter().any(|input| self.held.contains_key(input));
            if reads_held || (is_tainted && is_refreshed(object) && !needed.contains(&object.id)) {
                self.held.entry(object.id).or_insert_with(|| assertion.clone());
            }
            if is_tainted {
                tainted.insert(object.id);
            }
        }
        for id in tainted {
            self.tainted.entry(id).or_insert_with(|| assertion.clone());
        }
    }

    /// Why a view, a pipeline or its output stays as it is, if it does.
    pub fn of_view(&self, id: ObjectId) -> Option<String> {
        self.held.get(&id).map(|assertion| cause(assertion))
    }

    /// Why a table's changes must not leave the database, if they must not.
    pub fn of_table(&self, id: ObjectId) -> Option<String> {
        self.tainted.get(&id).map(|assertion| cause(assertion))
    }
}

fn cause(assertion: &Object) -> String {
    format!("assertion {} is violated", assertion.name())
}
