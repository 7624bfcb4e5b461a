//! The graph of definitions: which object reads, owns or writes which, and which need looking after.
//!
//! Every question here costs as much as its answer is long, however many other objects there are. The store keeps the
//! graph with each snapshot, and updates it by the definitions that have changed.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use evenkeel_store::{Hold, Index, Object, ObjectId, Snapshot};
use imbl::{OrdMap, OrdSet};

use super::assertions::OnViolation;
use super::{Details, IndexDetails, Refresh, is_refreshed, output, writer};
use crate::Result;
use crate::sql::ObjectKind;

/// What an object can be looked up by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trait {
    Kind(ObjectKind),
    /// Its definition names this object.
    Names(ObjectId),
    /// It is one of the engine's own tables, and serves this object.
    Serves(ObjectId),
    Indexes(ObjectId),
    /// A view or pipeline with `refresh = 'every ...'`.
    Periodic,
    /// A table with an `idle_timeout`.
    MayIdle,
    Retired,
    /// An assertion with `on_violation = 'hold'`.
    Holds,
    PrefersOid(i64),
}

#[derive(Clone, Default)]
struct Graph {
    traits: OrdMap<ObjectId, Vec<Trait>>,
    objects: OrdSet<(Trait, ObjectId)>,
}

fn traits(details: &Details) -> Vec<Trait> {
    let assertion = details.view().and_then(|view| view.assertion.as_ref());
    let holds = assertion.filter(|it| it.on_violation == OnViolation::Hold).map(|_| Trait::Holds);
    let own = match details {
        Details::Table(table) => table.idle_timeout.map(|_| Trait::MayIdle),
        Details::MaterializedView(view) | Details::Pipeline(view) => {
            matches!(view.refresh, Refresh::Every(_)).then_some(Trait::Periodic)
        }
        Details::Retired { .. } => Some(Trait::Retired),
        Details::Internal { owner, .. } => Some(Trait::Serves(*owner)),
        Details::Index(index) => Some(Trait::Indexes(index.table)),
        Details::Schema
        | Details::Tag
        | Details::View(_)
        | Details::Stream(_)
        | Details::Source(_)
        | Details::Sink(_)
        | Details::Function { .. }
        | Details::Database { .. }
        | Details::Grants(_)
        | Details::Erasure(_)
        | Details::User(_) => None,
    };
    details
        .named()
        .into_iter()
        .map(Trait::Names)
        .chain(details.kind().map(Trait::Kind))
        .chain(own)
        .chain(holds)
        .collect()
}

impl Index for Graph {
    /// An object whose details are damaged is left out, and fails when it is used.
    fn update(&mut self, id: ObjectId, object: Option<&Object>) {
        for old in self.traits.remove(&id).unwrap_or_default() {
            self.objects.remove(&(old, id));
        }
        if let Some(Ok(details)) = object.map(Details::of) {
            let mut traits = traits(details);
            traits.push(Trait::PrefersOid(super::oids::preferred_oid(id)));
            self.objects.extend(traits.iter().map(|&new| (new, id)));
            self.traits.insert(id, traits);
        }
    }
}

/// In the order of their ids.
pub fn having(snapshot: &Snapshot, wanted: Trait) -> Vec<&Arc<Object>> {
    let graph = snapshot.index::<Graph>();
    let found = graph.objects.range((wanted, ObjectId::MIN)..=(wanted, ObjectId::MAX));
    found.filter_map(|&(_, id)| snapshot.get(id)).collect()
}

fn by_name(mut objects: Vec<&Arc<Object>>) -> Vec<&Arc<Object>> {
    objects.sort_by_key(|object| object.name());
    objects
}

pub fn of_kind(snapshot: &Snapshot, wanted: ObjectKind) -> Vec<&Arc<Object>> {
    by_name(having(snapshot, Trait::Kind(wanted)))
}

/// The engine's own tables that serve `id`.
pub fn owned(snapshot: &Snapshot, id: ObjectId) -> impl Iterator<Item = &Arc<Object>> {
    having(snapshot, Trait::Serves(id)).into_iter()
}

/// Those of a table or a materialized view.
pub fn indexes(snapshot: &Snapshot, id: ObjectId) -> Vec<(&Arc<Object>, &IndexDetails)> {
    let found = by_name(having(snapshot, Trait::Indexes(id))).into_iter();
    found.filter_map(|object| Some((object, Details::of(object).ok()?.index()?))).collect()
}

/// The views, streams, pipelines, sources and sinks that name `id`.
pub fn dependents(snapshot: &Snapshot, id: ObjectId) -> Vec<Arc<Object>> {
    by_name(having(snapshot, Trait::Names(id))).into_iter().cloned().collect()
}

/// All that depends on `id`, directly or not, with the outputs of pipelines.
pub fn all_dependents(snapshot: &Snapshot, id: ObjectId) -> Vec<Arc<Object>> {
    let mut found = Vec::new();
    let mut seen = BTreeSet::from([id]);
    let mut next = vec![id];
    while let Some(id) = next.pop() {
        let written = snapshot.get(id).and_then(|object| snapshot.get(output(object)?)).cloned();
        for dependent in dependents(snapshot, id).into_iter().chain(written) {
            if seen.insert(dependent.id) {
                next.push(dependent.id);
                found.push(dependent);
            }
        }
    }
    found
}

/// What an object's rows come from: what its query names, a stream's table, or the pipeline that writes it.
pub fn source_ids(snapshot: &Snapshot, object: &Object) -> Result<Vec<ObjectId>> {
    match writer(snapshot, object) {
        Some(pipeline) => Ok(vec![pipeline.id]),
        None => Ok(Details::of(object)?.named()),
    }
}

/// All that `object` depends on, directly or not.
pub fn all_sources(snapshot: &Snapshot, object: &Object) -> Result<Vec<Arc<Object>>> {
    let mut found = Vec::new();
    let mut seen = BTreeSet::new();
    let mut next = source_ids(snapshot, object)?;
    while let Some(id) = next.pop() {
        if let Some(source) = snapshot.get(id).filter(|_| seen.insert(id)) {
            next.extend(source_ids(snapshot, source)?);
            found.push(source.clone());
        }
    }
    Ok(found)
}

/// `targets`, and every view, pipeline and output that can refresh with them, each after those that it reads.
///
/// It goes by holds, which reach through plain views to the tables beneath.
pub fn downstream(snapshot: &Snapshot, targets: &BTreeSet<ObjectId>) -> Vec<ObjectId> {
    reached(snapshot, targets, &|_, _| true)
}

/// As `downstream`, without the views for which a table's updates have been in other columns than theirs.
pub(super) fn concerned(snapshot: &Snapshot, changed: &BTreeSet<ObjectId>) -> Vec<ObjectId> {
    reached(snapshot, changed, &|input, reader| {
        // What a view or a pipeline writes is not known yet.
        let is_settled = !is_refreshed(input) && writer(snapshot, input).is_none();
        let passes_over =
            |hold: &Hold| hold.table == input.id && hold.columns.is_some() && !is_unseen(snapshot, input, hold);
        !(is_settled && reader.progress.holds.iter().any(passes_over))
    })
}

/// Whether a table has rows, or columns, that the holder has not seen.
pub fn is_unseen(snapshot: &Snapshot, table: &Object, hold: &Hold) -> bool {
    table.written > hold.reach(table) || (table.defined > hold.version && table.defined == snapshot.version)
}

/// Says whether to go on from an object to a view or pipeline that reads it.
type Follows<'a> = &'a dyn Fn(&Object, &Object) -> bool;

fn reached(snapshot: &Snapshot, targets: &BTreeSet<ObjectId>, follows: Follows) -> Vec<ObjectId> {
    struct Search<'a> {
        snapshot: &'a Snapshot,
        follows: Follows<'a>,
        seen: HashSet<ObjectId>,
        order: Vec<ObjectId>,
    }
    impl Search<'_> {
        fn visit(&mut self, id: ObjectId) {
            if !self.seen.insert(id) {
                return;
            }
            let Self { snapshot, follows, .. } = *self;
            let object = snapshot.get(id);
            let is_next = |reader: &&Arc<Object>| is_refreshed(reader) && object.is_none_or(|it| follows(it, reader));
            let readers = snapshot.holders(id).filter(is_next).map(|reader| reader.id);
            readers.chain(object.and_then(|it| output(it))).for_each(|next| self.visit(next));
            self.order.push(id);
        }
    }
    let mut search = Search { snapshot, follows, seen: HashSet::new(), order: Vec::new() };
    targets.iter().for_each(|&id| search.visit(id));
    search.order.reverse();
    search.order
}

/// `targets`, and the views, pipelines and outputs that refresh with them unasked.
fn moving(snapshot: &Snapshot, targets: &BTreeSet<ObjectId>) -> impl Iterator<Item = ObjectId> {
    let moves = |id: &ObjectId| {
        let Some(object) = snapshot.get(*id) else { return true };
        let mover = writer(snapshot, object).unwrap_or(object);
        let is_manual = Details::of(mover).ok().and_then(Details::view).is_some_and(|it| it.refresh == Refresh::Manual);
        targets.contains(id) || targets.contains(&mover.id) || !is_manual
    };
    downstream(snapshot, targets).into_iter().filter(moves)
}

/// What a write to `targets` is likely to write too.
pub fn affected(snapshot: &Snapshot, targets: &BTreeSet<ObjectId>) -> BTreeSet<ObjectId> {
    moving(snapshot, targets).flat_map(|id| owned(snapshot, id).map(|table| table.id).chain([id])).collect()
}

/// The keepers of all that is `affected`.
pub fn locks_for(snapshot: &Snapshot, targets: &BTreeSet<ObjectId>) -> BTreeSet<ObjectId> {
    moving(snapshot, targets).map(|id| keeper(snapshot, id)).collect()
}

/// The object whose lock stands for that of `id`. The engine's own tables are written with their owner, and a view of
/// one input with that input, so a table under hundreds of such views needs one lock.
pub fn keeper(snapshot: &Snapshot, id: ObjectId) -> ObjectId {
    let above = |id: &ObjectId| {
        let object = snapshot.get(*id)?;
        match (Details::of(object).ok()?, object.progress.holds.as_slice()) {
            (Details::Internal { owner, .. }, _) => Some(*owner).filter(|owner| owner != id),
            (Details::MaterializedView(view), [only]) if view.refresh == Refresh::OnCommit => Some(only.table),
            _ => None,
        }
    };
    std::iter::successors(Some(id), above).last().unwrap_or(id)
}
