//! The whole catalog at one moment.
//!
//! Its maps are persistent: a copy shares all that it does not change. So beginning a transaction, forking one and
//! finding an object cost the same however many objects there are.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use imbl::{OrdMap, OrdSet};

use crate::{Error, Name, Object, ObjectId, Result, Version};

#[derive(Clone, Default)]
pub struct Snapshot {
    pub version: Version,
    pub committed_at: i64,
    /// Counts catalog transactions. Compaction takes a revision but no version.
    pub(crate) revision: i64,
    pub(crate) objects: Objects,
}

/// Every object, the dropped ones too, and indexes on them.
#[derive(Clone, Default)]
pub(crate) struct Objects {
    by_id: OrdMap<ObjectId, Arc<Object>>,
    dropped: OrdSet<ObjectId>,
    /// This and the following have only objects that have not been dropped.
    by_name: OrdMap<Name, ObjectId>,
    pins: OrdMap<ObjectId, Version>,
    /// A table, and an object that holds its changes.
    holds: OrdSet<(ObjectId, ObjectId)>,
    index: Arc<LazyIndex>,
}

/// What the layer above derives from the objects' definitions, and from nothing else of them.
pub trait Index: Any + Clone + Default + Send + Sync {
    /// The object has been defined anew, or else is gone.
    fn update(&mut self, id: ObjectId, object: Option<&Object>);
}

type AnyIndex = Arc<dyn Any + Send + Sync>;

/// All snapshots with the same definitions share one. It is made when it is first asked for.
#[derive(Default)]
struct LazyIndex {
    current: OnceLock<AnyIndex>,
    /// An earlier one, and the objects that have been defined or dropped since.
    earlier: Option<(AnyIndex, OrdSet<ObjectId>)>,
}

fn live(object: Option<&Arc<Object>>) -> Option<&Arc<Object>> {
    object.filter(|object| object.dropped.is_none())
}

fn held(object: Option<&Arc<Object>>) -> impl Iterator<Item = ObjectId> {
    object.into_iter().flat_map(|object| &object.progress.holds).map(|hold| hold.table)
}

impl Objects {
    pub fn get(&self, id: ObjectId) -> Option<&Arc<Object>> {
        self.by_id.get(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.by_id.values()
    }

    pub fn put(&mut self, object: impl Into<Arc<Object>>) {
        let new = object.into();
        let old = self.by_id.insert(new.id, new.clone());
        if new.dropped.is_some() {
            self.dropped.insert(new.id);
        }
        self.reindex(new.id, live(old.as_ref()), live(Some(&new)));
    }

    pub fn remove(&mut self, id: ObjectId) {
        let old = self.by_id.remove(&id);
        self.dropped.remove(&id);
        self.reindex(id, live(old.as_ref()), None);
    }

    /// For a change to the object's rows. Whatever an index has must change through `put`.
    pub fn rows_mut(&mut self, id: ObjectId) -> Option<&mut Object> {
        self.by_id.get_mut(&id).map(Arc::make_mut)
    }

    fn reindex(&mut self, id: ObjectId, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        if !held(old).eq(held(new)) {
            for table in held(old) {
                self.holds.remove(&(table, id));
            }
            self.holds.extend(held(new).map(|table| (table, id)));
        }
        if old.zip(new).is_some_and(|(old, new)| Arc::ptr_eq(&old.definition, &new.definition)) {
            return;
        }
        if let Some(old) = old {
            // Objects are loaded in no order, so another may have taken the name already.
            if self.by_name.get(old.name()) == Some(&id) {
                self.by_name.remove(old.name());
            }
            self.pins.remove(&id);
        }
        if let Some(new) = new {
            self.by_name.insert(new.name().clone(), id);
            if let Some(pin) = new.definition.pin {
                self.pins.insert(id, pin);
            }
        }
        let earlier = match self.index.current.get() {
            Some(current) => Some((current.clone(), OrdSet::unit(id))),
            None => self.index.earlier.as_ref().map(|(index, changed)| (index.clone(), changed.update(id))),
        };
        self.index = Arc::new(LazyIndex { current: OnceLock::new(), earlier });
    }
}

impl Snapshot {
    /// Every object that has not been dropped.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.all().filter(|object| object.dropped.is_none())
    }

    pub fn dropped(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.dropped.iter().filter_map(|&id| self.objects.get(id))
    }

    pub fn get(&self, id: ObjectId) -> Option<&Arc<Object>> {
        live(self.objects.get(id))
    }

    pub fn object(&self, id: ObjectId) -> Result<&Arc<Object>> {
        self.get(id).ok_or_else(|| Error::Invalid("an object that this statement needs has been dropped".into()))
    }

    pub fn find(&self, name: &Name) -> Option<&Arc<Object>> {
        self.get(*self.objects.by_name.get(name)?)
    }

    /// In the order of their names.
    pub fn in_schema<'a>(&'a self, schema: &'a str) -> impl Iterator<Item = &'a Arc<Object>> {
        let names = self.objects.by_name.range(Name::new(schema, "")..);
        names.take_while(move |(name, _)| name.schema == schema).filter_map(|(_, &id)| self.get(id))
    }

    /// The objects that hold the changes of `table`.
    pub fn holders(&self, table: ObjectId) -> impl Iterator<Item = &Arc<Object>> {
        let holds = self.objects.holds.range((table, ObjectId::MIN)..=(table, ObjectId::MAX));
        holds.filter_map(|&(_, holder)| self.get(holder))
    }

    /// The versions that tags keep readable.
    pub fn pins(&self) -> Vec<Version> {
        self.objects.pins.values().copied().collect()
    }

    /// It is brought up to date from the last one that was asked for, by the definitions that have changed since.
    /// Only the type that is asked for first is kept.
    pub fn index<I: Index>(&self) -> Arc<I> {
        let current = self.objects.index.current.get_or_init(|| Arc::new(self.derive::<I>()));
        current.clone().downcast().unwrap_or_else(|_| Arc::new(self.derive()))
    }

    fn derive<I: Index>(&self) -> I {
        if let Some((earlier, changed)) = &self.objects.index.earlier
            && let Some(mut index) = earlier.downcast_ref::<I>().cloned()
        {
            changed.iter().for_each(|&id| index.update(id, self.get(id).map(AsRef::as_ref)));
            return index;
        }
        let mut index = I::default();
        self.objects().for_each(|object| index.update(object.id, Some(object)));
        index
    }
}
