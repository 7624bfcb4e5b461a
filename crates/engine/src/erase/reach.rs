//! Where a table's values can have gone within the database. Dropped objects count, since a tag may keep them.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_store::{Name, Object, ObjectId, Transaction};

use crate::Result;
use crate::catalog::{self, Details, Role};
use crate::sql::ObjectKind;

pub(super) struct Reach {
    /// Those that have its keys: itself, all that is related to it by cloning, and the tables that had its name before.
    pub tables: Vec<Arc<Object>>,
    /// The views and pipelines that read those, or did under an earlier definition, the pipelines' outputs, and
    /// the views' clones.
    pub followers: Vec<Arc<Object>>,
    /// The engine's own tables that have rows of either.
    pub side_tables: Vec<Arc<Object>>,
}

impl Reach {
    pub fn of(txn: &Transaction, table: ObjectId, name: &Name) -> Result<Self> {
        let mut all: Vec<&Arc<Object>> = txn.base().objects().chain(txn.base().dropped()).collect();
        all.sort_by_key(|object| (object.created, object.name()));
        let existing: BTreeSet<ObjectId> = all.iter().map(|object| object.id).collect();

        let is_keyed_table =
            |it: &Object| catalog::kind(it) == Some(ObjectKind::Table) && it.table().is_ok_and(|def| def.keyed);
        let own = all.iter().find(|object| object.id == table).map(|it| catalog::table_details(it)).transpose()?;
        let family: Vec<ObjectId> = own.iter().flat_map(|own| &own.cloned_from).copied().chain([table]).collect();
        let mut tables: Vec<Arc<Object>> = Vec::new();
        for &object in all.iter().filter(|object| is_keyed_table(object)) {
            let ancestors = &catalog::table_details(object)?.cloned_from;
            let mut is_clone = tables.iter().any(|source| ancestors.contains(&source.id));
            // A clone that an earlier release made has no record of its source.
            for source in tables.iter().filter(|_| ancestors.is_empty()) {
                is_clone |= txn.table_of(object)?.shares_rows_with(&txn.table_of(source)?)?;
            }
            let is_predecessor = object.dropped.is_some() && object.name() == name;
            let is_related = ancestors.iter().chain([&object.id]).any(|id| family.contains(id));
            if is_related || is_predecessor || is_clone {
                tables.push(object.clone());
            }
        }

        let views: BTreeSet<ObjectId> = all.iter().filter(|it| is_view(it)).map(|view| view.id).collect();
        let mut waiting = Vec::new();
        for &object in &all {
            let mut sources = sources_ever(txn, object)?;
            sources.extend(cloned_from(object).iter().filter(|id| views.contains(id)));
            waiting.push((object, sources));
        }
        let mut reached: BTreeSet<ObjectId> = tables.iter().map(|table| table.id).collect();
        let mut followers = Vec::new();
        loop {
            // What has been removed altogether may have been any of them.
            let is_reached = |id: &ObjectId| reached.contains(id) || !existing.contains(id);
            let found: Vec<_> = waiting.extract_if(.., |(_, sources)| sources.iter().any(is_reached)).collect();
            if found.is_empty() {
                break;
            }
            reached.extend(found.iter().map(|(object, _)| object.id));
            followers.extend(found.into_iter().map(|(object, _)| object.clone()));
        }

        let has_rows_of_theirs = |object: &&Arc<Object>| match Details::of(object) {
            Ok(Details::Internal { owner, role: Role::State { .. } | Role::Narrow { .. } | Role::Quarantine }) => {
                reached.contains(owner) || !existing.contains(owner)
            }
            _ => false,
        };
        Ok(Self { tables, followers, side_tables: all.into_iter().filter(has_rows_of_theirs).cloned().collect() })
    }

    /// The materialized views and pipelines that still exist.
    pub fn refreshed(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.followers.iter().filter(|object| object.dropped.is_none() && catalog::is_refreshed(object))
    }

    /// The materialized views. Their rows have no key of the table, so their past cannot be cleaned, only cut.
    pub fn views(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.followers.iter().filter(|object| is_view(object))
    }

    pub fn clones_of_views(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.followers.iter().filter(|object| !cloned_from(object).is_empty())
    }

    pub fn pipelines(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.refreshed().filter(|object| !is_view(object))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.tables.iter().chain(&self.followers).chain(&self.side_tables)
    }
}

fn is_view(object: &Object) -> bool {
    catalog::kind(object) == Some(ObjectKind::MaterializedView)
}

pub(super) fn cloned_from(object: &Object) -> &[ObjectId] {
    catalog::table_details(object).map_or(&[], |details| &details.cloned_from)
}

/// What the object's rows come from, or came from under a definition whose rows may still be stored.
fn sources_ever(txn: &Transaction, object: &Object) -> Result<Vec<ObjectId>> {
    let details = Details::of(object)?;
    let Some(query) = details.query() else {
        return Ok(Vec::from_iter(catalog::writer(txn.base(), object).map(|pipeline| pipeline.id)));
    };
    let mut bindings = query.bindings.clone();
    if object.defined > object.created {
        for definition in txn.store().definitions(object.id)?.into_values() {
            bindings.extend(definition.details.get::<Details>()?.query().iter().flat_map(|it| it.bindings.clone()));
        }
    }
    Ok(bindings.iter().map(|binding| binding.object).collect())
}
