//! Checks what the store can check by itself: checksums, masks, order and keys.

use crate::segment::Class;
use crate::sort::{group_starts, sort_rows};
use crate::{Error, Result, Sorter, Store, Table, side_file};

impl Store {
    pub fn catalog_problems(&self) -> Result<Vec<String>> {
        self.context.catalog.problems()
    }
}

impl Table {
    /// What is wrong with the table, if anything.
    pub fn problems(&self) -> Vec<String> {
        let mut problems: Vec<Error> = match self.check_manifests() {
            Ok(()) => (0..self.object.parts.len()).filter_map(|index| self.check_segment(index).err()).collect(),
            Err(problem) => vec![problem],
        };
        if problems.is_empty() && self.def.keyed {
            problems.extend(self.check_keys().err());
        }
        problems.iter().map(|problem| format!("{}: {problem}", self.object.name())).collect()
    }

    fn check_manifests(&self) -> Result<()> {
        let mut files = self.object.parts.side_files(&self.context)?;
        files.try_for_each(|file| side_file::verified(&self.context.folder, file).map(drop))
    }

    fn check_segment(&self, index: usize) -> Result<()> {
        let (part, context) = (self.part(index)?, &self.context);
        let (segment, meta) = (&part.segment, &part.segment.meta);
        segment.files().try_for_each(|file| file.verified(context).map(drop))?;
        segment.summary(context)?;
        let damaged = |what: &str| {
            let place = meta.file.as_ref().map_or("a segment in the catalog", |file| &file.name);
            Err(Error::Corrupt(format!("{place} {what}")))
        };
        let masked = part.masks.all(context)?;
        if masked.len() != part.masks.ends(context, 0, i64::MAX)?.len() as u64 || masked.max() >= Some(meta.rows) {
            return damaged("has masks that repeat or lie outside it");
        }
        let sorted_by: Vec<_> = meta.sorted_by.iter().map_while(|&id| self.def.column(id).ok().cloned()).collect();
        let keys = segment.read(context, &sorted_by, &segment.all_rows())?;
        if keys.len() != meta.rows as usize {
            return damaged("does not have the rows that the catalog counts");
        }
        match sort_rows(&keys.arrays(&meta.sorted_by[..sorted_by.len()])?)? {
            Some(_) => damaged("is out of order"),
            None => Ok(()),
        }
    }

    /// A key has at most one current record: a row or a tombstone.
    fn check_keys(&self) -> Result<()> {
        let key = self.def.columns_of(&self.def.key)?;
        let mut sorter = Sorter::new(&self.context, key.clone());
        for (_, part) in self.parts(|outline| outline.class != Class::History)? {
            let masked = part.masks.all(&self.context)?;
            let keys = part.segment.read(&self.context, &key, &part.segment.all_rows())?;
            sorter.push(keys.filter_by(|row| !masked.contains(row as u32))?)?;
        }
        let repeats = sorter
            .finish()?
            .map(|_, keys| Ok(keys.len() + 1 - group_starts(&keys.arrays(&self.def.key)?, keys.len())?.len()))?;
        match repeats.iter().sum() {
            0_usize => Ok(()),
            repeats => Err(Error::Corrupt(format!("{repeats} rows repeat the key of another"))),
        }
    }
}
