//! How a pipeline goes on when its query is planned differently than it was, as after an upgrade.
//!
//! Its output stays as it is, with its columns and key, and new rows are converted to them. State that no longer fits
//! is computed again from the rows that were read, without writing anything.

use evenkeel_formats::widens;
use evenkeel_incremental::Plan;
use evenkeel_store::{Column, ObjectId, TableDef};

use super::run::Pass;
use crate::catalog::{Details, Status, marks};
use crate::views::build::{kept_states, state_definition};
use crate::views::is_of_old_planner;
use crate::views::refresh::Refresher;
use crate::work::Compiled;
use crate::{Result, catalog};

/// Whether the output may have columns or a key that the present plan would not give it.
pub(super) fn inherits_shape(status: &Status) -> bool {
    is_of_old_planner(status) || status.pipeline.as_ref().is_some_and(|course| course.inherits_shape)
}

/// `wanted`, changed so that every column and row of `own` can stay.
pub(super) fn inherited_shape(own: &TableDef, wanted: &TableDef) -> TableDef {
    let named = |def: &TableDef, name: &str| def.columns.iter().position(|column| column.name == name);
    let mut def = wanted.clone();
    for (at, column) in def.columns.iter_mut().enumerate() {
        let is_renamed =
            |old: &&Column| own.columns.len() == wanted.columns.len() && named(wanted, &old.name).is_none();
        let namesake = named(own, &column.name).map(|at| &own.columns[at]);
        let Some(old) = namesake.or(own.columns.get(at).filter(is_renamed)) else { continue };
        column.name.clone_from(&old.name);
        if old.data_type != column.data_type && !widens(&old.data_type, &column.data_type) {
            column.data_type = old.data_type.clone();
            column.details.clone_from(&old.details);
        }
    }
    let new_id = |id| Some(def.columns[named(&def, &own.column(id).ok()?.name)?].id);
    match own.key.iter().copied().map(new_id).collect() {
        Some(key) => TableDef { keyed: own.keyed, key, ..def },
        None => def,
    }
}

impl Refresher<'_> {
    /// Gives the pipeline the state that its plan needs. Returns why that cannot be done, if it cannot.
    pub(super) fn inherit_state(&mut self, compiled: &Compiled) -> Result<Option<&'static str>> {
        let plan = compiled.pipeline_plan()?;
        let since = self.course()?.since;
        let how = match self.check_reach(compiled, since) {
            Ok(()) => self.recompute_state(compiled).map(|()| "was computed again from the rows that it had read")?,
            Err(error) if error.is_incidental() => return Err(error),
            Err(_) if self.relabel_states(plan)? => {
                "was taken over as it is, since some of the rows that it had read are gone"
            }
            Err(_) => return Ok(Some("its query is planned differently now, and its state no longer fits")),
        };
        let pipeline = catalog::describe(self.work.txn.read(self.id)?);
        self.work.notices.push(format!("{pipeline} is planned differently now: its output stays, and its state {how}"));
        Ok(None)
    }

    pub(super) fn recompute_state(&mut self, compiled: &Compiled) -> Result<()> {
        let seen = std::mem::take(&mut self.status.watermarks);
        let watermark = std::mem::replace(&mut self.course()?.watermark, marks::NONE);
        let since = self.course()?.since;
        self.build_states(self.compile()?)?;
        self.consume(compiled, Pass::Recall { since, watermark })?;
        self.status.watermarks = seen;
        self.course()?.watermark = watermark;
        Ok(())
    }

    /// Takes the stored states for those of `plan`, if they come in the same order and have the same shapes.
    fn relabel_states(&mut self, plan: &Plan) -> Result<bool> {
        let wanted = kept_states(plan).map(|(_, state)| state_definition(state)).collect::<Result<Vec<_>>>()?;
        let stored: Vec<ObjectId> = self.status.states.clone();
        let mut is_alike = wanted.len() == stored.len();
        for ((_, def), &table) in wanted.iter().zip(&stored) {
            let own = self.work.txn.read(table)?.table()?;
            is_alike &= own.columns == def.columns && own.key == def.key && own.keyed == def.keyed;
        }
        if is_alike {
            for ((role, _), table) in wanted.into_iter().zip(stored) {
                Details::Internal { owner: self.id, role }.save(&mut self.work.txn, table)?;
            }
        }
        Ok(is_alike)
    }
}
