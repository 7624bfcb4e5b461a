//! Makes a transaction one commit: checks all that it read, saves its edits, and shows them to this process.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Commit, Transaction};
use crate::catalog::{Masked, Writer};
use crate::latest::Saved;
use crate::mask::Mask;
use crate::parts::Parts;
use crate::{LogEntry, Object, ObjectId, Result, Version};

impl Transaction {
    /// `statement` describes the commit in the log.
    pub fn commit(self, statement: &str) -> Result<Commit> {
        if !self.edits.values().any(|edit| edit.significant) {
            return Ok(Commit::Done(None));
        }
        let context = self.context();
        let staged: Vec<_> = (self.edits.keys().filter_map(|&id| self.state.objects.get(id)))
            .flat_map(|object| object.parts.loose.iter().filter(|part| part.segment.id.is_none()))
            .flat_map(|part| part.segment.files())
            .collect();
        if !staged.is_empty() {
            context.folder.sync_data()?;
        }
        context.lease.hold()?;
        let pending = context.catalog.write(|writer| {
            if !self.is_valid(writer)? || !self.pin.has_held(writer)? {
                return Ok(None);
            }
            writer.version += 1;
            writer.committed_at = match self.needs_exact_version.load(Ordering::Relaxed) {
                true => self.state.committed_at,
                false => self.store.now().max(writer.committed_at + 1),
            };
            let saved = self.save(writer, statement)?;
            // From here the commit may have happened even if it reports an error.
            staged.iter().for_each(|file| file.keep());
            Ok(Some(context.latest.announce(saved)))
        })?;
        let Some(pending) = pending else { return Ok(Commit::Conflict) };
        let version = pending.saved.version;
        if !pending.install() {
            // The commit stands whether or not it can be read back now.
            let _ = context.snapshot();
        }
        context.watchers.wake(|id| self.edits.contains_key(&id));
        Ok(Commit::Done(Some(version)))
    }

    fn is_valid(&self, writer: &Writer) -> Result<bool> {
        if writer.revision == self.base.revision + 1 {
            return Ok(true);
        }
        if self.needs_exact_version.load(Ordering::Relaxed) && writer.version != self.base.version {
            return Ok(false);
        }
        for object in self.edits.keys().filter_map(|&id| self.state.get(id)) {
            if !self.past_is_kept(writer, object)? {
                return Ok(false);
            }
        }
        for before in self.reads.lock().iter().filter_map(|&id| self.base.get(id)) {
            // Masks name rows by their place, so a writer also needs the segments to be as it saw them.
            let writes = self.state.objects.get(before.id).is_some_and(|now| now.written == self.state.version);
            let is_same = |(touched, layout)| touched == before.touched && (layout == before.layout || !writes);
            if !writer.state(before.id)?.is_some_and(is_same) {
                return Ok(false);
            }
        }
        for object in self.edits.keys().filter_map(|&id| self.state.get(id)).filter(|o| o.defined == self.state.version)
        {
            if writer.owner_of(object.name())?.is_some_and(|owner| !self.edits.contains_key(&owner)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Upkeep has not known of a pin or a hold that the object gains, and may have let go of what it is to keep.
    fn past_is_kept(&self, writer: &Writer, object: &Object) -> Result<bool> {
        let before = self.base.get(object.id);
        let held = before.map_or(&[][..], |before| &before.progress.holds);
        for hold in &object.progress.holds {
            let Some(table) = self.base.get(hold.table) else { continue };
            let is_new = !held.iter().any(|old| old.table == hold.table && old.version <= hold.version);
            if is_new && writer.floor(table.id)? > hold.version.max(table.floor()) {
                return Ok(false);
            }
        }
        let pin = object.definition.pin.filter(|&pin| before.is_none_or(|before| before.definition.pin != Some(pin)));
        Ok(pin.is_none() || !writer.has_forgotten_since(self.base.revision)?)
    }

    fn save(&self, writer: &mut Writer, statement: &str) -> Result<Saved> {
        let provisional = self.state.version;
        let version = writer.version;
        let committed_at = writer.committed_at;
        let settle = |at: &mut Version| *at = if *at == provisional { version } else { *at };
        let edited = || self.edits.iter().filter_map(|(id, edit)| Some((self.state.objects.get(*id)?, edit)));
        for (object, _) in edited().filter(|(object, _)| object.defined == provisional || object.dropped.is_some()) {
            writer.free_name(object.id)?;
        }
        let mut objects = Vec::new();
        for (object, edit) in edited() {
            let mut object = Object { touched: version, ..Object::clone(object) };
            let wrote = object.written == provisional;
            if version != provisional {
                [&mut object.created, &mut object.defined, &mut object.written]
                    .into_iter()
                    .chain(&mut object.dropped)
                    .for_each(settle);
                Arc::make_mut(&mut object.progress).holds.iter_mut().for_each(|hold| settle(&mut hold.version));
                object.updates.iter_mut().flat_map(|updates| Arc::make_mut(updates).versions_mut()).for_each(settle);
                if object.defined == version {
                    let table = Arc::make_mut(&mut object.definition).table.iter_mut();
                    table.flat_map(|table| &mut table.retired).for_each(|(_, dropped)| settle(dropped));
                }
            }
            writer.put_object(&object)?;
            if wrote {
                self.save_parts(writer, object.id, &mut object.parts)?;
            }
            if edit.significant {
                let untimed = (edit.untimed || (wrote && edit.entry.source_time.is_none())).then_some(committed_at);
                let (statement, source_time) = (statement.to_owned(), edit.entry.source_time.max(untimed));
                let entry =
                    LogEntry { object: object.id, version, committed_at, statement, source_time, ..edit.entry.clone() };
                writer.log(&entry)?;
            }
            objects.push(Arc::new(object));
        }
        Ok(Saved { revision: writer.revision, version, committed_at, objects })
    }

    /// Saves what is new of the parts, and leaves them as a reader of the catalog would find them.
    fn save_parts(&self, writer: &mut Writer, object: ObjectId, parts: &mut Parts) -> Result<()> {
        for part in parts.loose.iter_mut().filter(|part| part.segment.id.is_none()) {
            let mut meta = part.segment.meta.clone();
            meta.stamp(writer.version, writer.committed_at);
            part.segment = Arc::new(writer.add_segment(self.context(), object, &part.segment, meta)?);
        }
        let shift = writer.version - self.state.version;
        for (index, committed) in parts.with_unsaved_masks(self.state.version) {
            let masks = parts.loose_masks(index);
            let segment = Masked::of(parts, index)?;
            let save = |mask: &Arc<Mask>| writer.add_mask(self.context(), object, segment, mask, shift);
            let saved = masks.list[committed..].iter().map(save).collect::<Result<Vec<_>>>()?;
            parts.set_loose_masks(index, masks.with_tail(committed, saved));
        }
        Ok(())
    }
}
