//! Brings together forks of one transaction that have written different objects.

use super::Transaction;
use crate::ObjectId;

impl Transaction {
    /// The objects that this fork has edited or touched since it was the same as `start`.
    pub fn edited_since(&self, start: &Self) -> Vec<ObjectId> {
        let place = |of: &Self, id| of.state.objects.get(id).map(std::sync::Arc::as_ptr);
        let is_new = |id: &ObjectId| !start.edits.contains_key(id) || place(self, *id) != place(start, *id);
        let vanished = start.edited().filter(|id| !self.edits.contains_key(id));
        self.edited().filter(is_new).chain(vanished).collect()
    }

    /// Makes the object what it is in `fork`. This transaction must not have edited it since they parted.
    pub fn take_from(&mut self, fork: &Self, id: ObjectId) {
        match fork.state.objects.get(id).zip(fork.edits.get(&id)) {
            Some((object, edit)) => {
                self.state.objects.put(object.clone());
                self.edits.insert(id, edit.clone());
            }
            None => {
                self.state.objects.remove(id);
                self.edits.remove(&id);
            }
        }
        if fork.untidy.contains(&id) {
            self.untidy.insert(id);
        }
    }
}
