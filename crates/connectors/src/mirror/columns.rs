//! Gives our tables the names and columns that theirs have. Whatever would break a view is refused, and pauses the source.

use arrow::datatypes::DataType;
use evenkeel_engine::service::{ColumnId, TableShape};
use evenkeel_engine::sql::{Alteration, ColumnDefinition, Name};
use evenkeel_formats::widens;

use super::tables::{Mirror, Table, USUAL_DECIMAL};
use super::{Column, Shape};
use crate::fault::{Fault, Result, stuck};

pub(super) fn table_shape(name: Name, shape: &Shape, typing: fn(&str) -> Option<DataType>) -> TableShape {
    let column = |column: &Column| (column.name.clone(), typing(&column.declared).unwrap_or(USUAL_DECIMAL));
    TableShape { name, columns: shape.columns.iter().map(column).collect(), key: shape.key.clone() }
}

fn is_same_column(old: &Column, new: &Column) -> bool {
    if old.number == 0 || new.number == 0 { old.name == new.name } else { old.number == new.number }
}

impl Mirror {
    fn alter(&mut self, at: usize, change: Alteration) -> Result<()> {
        let table = &self.tables[at];
        let explain = |cause| format!("{} has changed, and its mirror cannot follow: {cause}", table.shape.full_name());
        self.feed.alter(table.local, change).map_err(|error| Fault::from(error).explained(explain))
    }

    fn own_columns(&self, at: usize) -> Result<Vec<evenkeel_engine::service::Column>> {
        Ok(self.feed.shape(self.tables[at].local)?.map(|(_, columns, _)| columns).unwrap_or_default())
    }

    pub(super) fn alter_column(
        &mut self,
        at: usize,
        id: ColumnId,
        change: impl FnOnce(String) -> Alteration,
    ) -> Result<()> {
        let column = self.own_columns(at)?.into_iter().find(|column| column.id == id);
        column.map_or(Ok(()), |column| self.alter(at, change(column.name)))
    }

    fn drop_column(&mut self, at: usize, id: ColumnId) -> Result<()> {
        self.alter_column(at, id, |name| Alteration::DropColumn { name, if_exists: false })
    }

    fn add_column(&mut self, at: usize, column: &Column, data_type: DataType, is_copied: bool) -> Result<ColumnId> {
        let default =
            column.initial.as_ref().filter(|_| !is_copied).map(|text| format!("'{}'", text.replace('\'', "''")));
        let definition = ColumnDefinition { name: column.name.clone(), data_type, nullable: true, default };
        self.alter(at, Alteration::AddColumn { column: definition, if_not_exists: false })?;
        self.alter(at, Alteration::SetDefault { column: column.name.clone(), default: None })?;
        Ok(self.own_columns(at)?.last().map_or(0, |added| added.id))
    }

    /// Follows a table's new name. If another table of ours still has that, it is tried again later.
    pub(super) fn rename(&mut self, at: usize, now: &Shape, name: Name) {
        let shape = &self.tables[at].shape;
        let name = Name { schema: name.schema.or(Some("public".into())), ..name };
        if (&shape.schema, &shape.name) != (&now.schema, &now.name) && self.alter(at, Alteration::Rename(name)).is_ok()
        {
            let shape = &mut self.tables[at].shape;
            (shape.schema, shape.name) = (now.schema.clone(), now.name.clone());
            self.generation += 1;
        }
    }

    /// The table has these columns from here on in the log. Where that cannot be followed, it is copied again.
    pub fn reshape(&mut self, at: usize, now: &Shape) -> Result<()> {
        let (known, mut now) = (&self.tables[at].shape, now.clone());
        (now.schema, now.name, now.problem) = (known.schema.clone(), known.name.clone(), None);
        if now == *known {
            return Ok(());
        }
        self.flush(at)?;
        if !self.tables[at].is_stale && !self.align(at, now, false)? {
            self.distrust(at, "its columns have changed");
        }
        Ok(())
    }

    /// For a database whose columns have no numbers, and whose log names a rename instead.
    pub fn rename_column(&mut self, at: usize, from: &str, to: &str) -> Result<()> {
        let table = &self.tables[at];
        let Some(place) = table.shape.columns.iter().position(|it| it.name.eq_ignore_ascii_case(from) && it.name != to)
        else {
            return Ok(());
        };
        let (id, from) = (table.columns[place], table.shape.columns[place].name.clone());
        if self.own_columns(at)?.iter().any(|column| column.name == to) {
            self.distrust(at, "its columns have swapped names");
            return Ok(());
        }
        self.alter_column(at, id, |from| Alteration::RenameColumn { from, to: to.to_owned() })?;
        let Table { shape, as_text, .. } = &mut self.tables[at];
        let names = shape.key.iter_mut().chain(as_text).chain([&mut shape.columns[place].name]);
        names.filter(|name| **name == from).for_each(|name| *name = to.to_owned());
        self.generation += 1;
        Ok(())
    }

    /// Alters our table to match `now`. Unless its rows are about to be copied, `false` says that they have to be.
    pub(super) fn align(&mut self, at: usize, now: Shape, is_copied: bool) -> Result<bool> {
        let (own, table) = (self.own_columns(at)?, &self.tables[at]);
        let old: Vec<(Column, ColumnId)> =
            table.shape.columns.iter().cloned().zip(table.columns.iter().copied()).collect();
        let find = |id: ColumnId| own.iter().find(|column| column.id == id);
        let before = |new: &Column| old.iter().find(|(old, id)| is_same_column(old, new) && find(*id).is_some());
        let is_claimed = |id: ColumnId| now.columns.iter().filter_map(before).any(|(_, claimed)| *claimed == id);
        let namesake = |new: &Column| own.iter().find(|own| own.name == new.name && !is_claimed(own.id));
        let ids: Vec<_> =
            now.columns.iter().map(|new| before(new).map(|it| it.1).or(namesake(new).map(|it| it.id))).collect();
        let is_text = |new: &Column| table.as_text.contains(before(new).map_or(&new.name, |(old, _)| &old.name));
        let as_text: Vec<String> = now.columns.iter().filter(|new| is_text(new)).map(|new| new.name.clone()).collect();
        let typing = self.typing;
        let wanted = |new: &Column| match as_text.contains(&new.name) {
            true => DataType::Utf8,
            false => typing(&new.declared).unwrap_or(USUAL_DECIMAL),
        };
        // A type that the user has declared stays, for as long as theirs does and the values fit.
        let new_type = |new: &Column, id: Option<ColumnId>| {
            let is_due =
                as_text.contains(&new.name) || before(new).is_some_and(|(old, _)| old.declared != new.declared);
            let (own, wanted) = (&find(id?)?.data_type, wanted(new));
            (is_due && *own != wanted && !widens(&wanted, own)).then_some(wanted)
        };
        let needs_copy = |(new, id): (&Column, &Option<ColumnId>)| match before(new) {
            Some((_, own)) => new_type(new, *id).zip(find(*own)).is_some_and(|(to, own)| !widens(&own.data_type, &to)),
            None => {
                id.is_some()
                    || evenkeel_formats::parse_exactly([new.initial.as_deref()].into_iter(), &wanted(new)).is_err()
            }
        };
        if !is_copied && now.columns.iter().zip(&ids).any(needs_copy) {
            return Ok(false);
        }
        self.check_key(at, &now, &ids)?;

        for (_, id) in old.iter().filter(|(_, id)| !ids.contains(&Some(*id))) {
            self.drop_column(at, *id)?;
        }
        let renamed =
            now.columns.iter().filter_map(|new| Some((new, before(new).filter(|(old, _)| old.name != new.name)?.1)));
        // Two columns may have swapped their names.
        for name in [|_: &Column, id| format!("_renamed_{id}"), |new: &Column, _| new.name.clone()] {
            for (new, id) in renamed.clone() {
                self.alter_column(at, id, |from| Alteration::RenameColumn { from, to: name(new, id) })?;
            }
        }
        let mut columns = Vec::new();
        for (new, id) in now.columns.iter().zip(ids) {
            let kept = match (id, new_type(new, id)) {
                (Some(id), Some(data_type)) => {
                    match self.alter_column(at, id, |column| Alteration::SetType { column, data_type }) {
                        Err(_) if is_copied => self.drop_column(at, id).map(|()| None)?,
                        widened => widened.map(|()| Some(id))?,
                    }
                }
                (id, _) => id,
            };
            columns.push(kept.map_or_else(|| self.add_column(at, new, wanted(new), is_copied), Ok)?);
        }
        let table = &mut self.tables[at];
        (table.shape, table.columns, table.as_text) = (now, columns, as_text);
        self.generation += 1;
        self.look_at(at).map(|()| true)
    }

    fn check_key(&self, at: usize, now: &Shape, ids: &[Option<ColumnId>]) -> Result<()> {
        let Some((name, _, key)) = self.feed.shape(self.tables[at].local)? else { return Ok(()) };
        let is_alike = |(new, id): (&Column, &Option<ColumnId>)| {
            now.key.contains(&new.name) == id.is_some_and(|id| key.contains(&id))
        };
        match key.len() == now.key.len() && now.columns.iter().zip(ids).all(is_alike) {
            true => Ok(()),
            false => stuck(format!(
                "the key of {} is ({}), and that of table {name} is not: drop {name}, and it is copied anew",
                now.full_name(),
                now.key.join(", ")
            )),
        }
    }
}
