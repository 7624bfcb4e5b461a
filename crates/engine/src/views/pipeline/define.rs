//! Creating and redefining a pipeline and its output table.

use evenkeel_incremental::Plan;
use evenkeel_store::{Hold, Object, ObjectId, Progress, TableDef, Transaction};

use super::inherit::{inherited_shape, inherits_shape};
use crate::catalog::options::ViewSettings;
use crate::catalog::{self, BoundQuery, Course, Details, PipelineDetails, Status, TableDetails, marks};
use crate::sql::{CreatePipeline, ObjectKind};
use crate::views::build::output_definition;
use crate::views::define::{compile_checked, new_settings, set_retention};
use crate::views::reshape;
use crate::work::{Compiled, Due, Work};
use crate::{Error, Result};
use evenkeel_error::Code;

impl Compiled {
    pub fn pipeline_plan(&self) -> Result<&Plan> {
        self.plan
            .as_ref()
            .map_err(|reason| Error::invalid(format!("a pipeline cannot run this query, because {reason}")))
    }

    /// Rows that are only ever appended need no key to be found by.
    pub fn pipeline_output(&self) -> Result<TableDef> {
        let def = output_definition(self)?;
        Ok(if self.pipeline_plan()?.appends() { TableDef { keyed: false, key: Vec::new(), ..def } } else { def })
    }
}

/// The caller judges whether a replaced pipeline can go on with the state and the output that it has.
pub(crate) fn create_pipeline(
    work: &mut Work,
    replaced: Option<ObjectId>,
    query: BoundQuery,
    create: &CreatePipeline,
) -> Result<()> {
    let id = replaced.unwrap_or_else(Transaction::new_id);
    let before = replaced.map(|id| work.txn.read(id).cloned()).transpose()?;
    let into = claim_output(work, id, create)?;
    let pipeline = PipelineDetails { into, emits_on_close: create.emits_on_close, commit_empty: false };
    let ViewSettings { details, retention } = new_settings(work, query, Some(pipeline), &create.options)?;
    let compiled = compile_checked(work, id, &details)?;
    if compiled.inputs.contains(&into)
        || catalog::all_dependents(work.txn.state(), into).iter().any(|it| compiled.inputs.contains(&it.id))
    {
        return Err(Error::invalid(format!("{} would read its own output", create.name)));
    }
    match &before {
        Some(before) => {
            if catalog::output(before) != Some(into) {
                release_output(work, before)?;
            }
            Details::Pipeline(details).save(&mut work.txn, id)?;
        }
        None => work.txn.create(id, Details::Pipeline(details).definition(catalog::qualify(&create.name), None)?)?,
    }
    let old_status = before.as_ref().map(|before| catalog::progress::<Status>(before)).transpose()?;
    let has_same_output = before.as_ref().is_some_and(|before| catalog::output(before) == Some(into));
    shape_output(work, id, into, &compiled, has_same_output && old_status.as_ref().is_some_and(inherits_shape))?;
    set_retention(work, into, retention)?;
    let held = before.as_ref().map_or(&[][..], |before| &before.progress.holds);
    let hold =
        |&table: &ObjectId| held.iter().find(|hold| hold.table == table).cloned().unwrap_or(Hold::new(table, 0, None));
    let course = Course {
        since: 0,
        watermark: marks::NONE,
        late_rows: 0,
        tags_late_rows: true,
        ends_intervals: true,
        inherits_shape: false,
        expired: Default::default(),
    };
    let status = old_status.unwrap_or(Status { needs_build: true, pipeline: Some(course), ..Status::default() });
    let holds = compiled.inputs.iter().map(hold).collect();
    work.txn.set_progress(id, Progress { holds, details: serde_json::to_value(status)? })?;
    work.due.insert(id, Due::Build);
    Ok(())
}

/// A table that exists is taken over only if nothing would be lost. A deployment may also take back the output of a
/// dropped pipeline, since it then asks for a replay.
fn claim_output(work: &mut Work, id: ObjectId, create: &CreatePipeline) -> Result<ObjectId> {
    let (name, state) = (catalog::qualify(&create.into), work.txn.state());
    if name == catalog::qualify(&create.name) {
        return Err(Error::invalid(format!("a pipeline and its output cannot both be named {name}")));
    }
    let Some(table) = state.find(&name).cloned() else {
        let into = Transaction::new_id();
        catalog::claim_schema(&mut work.txn, &name)?;
        work.txn.create(into, Details::Table(TableDetails::default()).definition(name, Some(TableDef::default()))?)?;
        return Ok(into);
    };
    let is_free = |details: &TableDetails| match (catalog::writer(state, &table), details.written_by) {
        (Some(writer), _) => writer.id == id,
        (None, Some(_)) => table.row_count() == 0 || work.is_deploying,
        (None, None) => false,
    };
    match catalog::kind(&table) == Some(ObjectKind::Table) && is_free(catalog::table_details(&table)?) {
        true => Ok(table.id),
        false => Err(Code::NameTaken.error(format!(
            "{} already exists, and a pipeline creates its own output: drop it, or choose another name",
            catalog::describe(&table)
        ))),
    }
}

/// With `may_inherit`, the output keeps the columns and the key that it has. Returns whether those are not the plan's.
pub(super) fn shape_output(
    work: &mut Work,
    id: ObjectId,
    into: ObjectId,
    compiled: &Compiled,
    may_inherit: bool,
) -> Result<bool> {
    let planned = compiled.pipeline_output()?;
    let wanted = if may_inherit { inherited_shape(work.txn.read(into)?.table()?, &planned) } else { planned.clone() };
    reshape::exactly(work, into, &wanted)?;
    let (plan, table) = (compiled.pipeline_plan()?, work.txn.read(into)?.clone());
    let (columns, timed) = (&table.table()?.columns, plan.watermarks().output.iter().filter(|_| plan.appends()));
    let given_watermarks = timed.map(|(at, _)| columns[*at].id).collect();
    let publish = catalog::is_published(&table);
    Details::Table(TableDetails { written_by: Some(id), given_watermarks, publish, ..TableDetails::default() })
        .save(&mut work.txn, into)?;
    Ok(wanted != planned)
}

/// The output of a pipeline that goes stays, as an ordinary table without a key.
pub(crate) fn release_output(work: &mut Work, dropped: &Object) -> Result<()> {
    let Some(table) = catalog::output(dropped).and_then(|into| work.txn.state().get(into)).cloned() else {
        return Ok(());
    };
    work.txn.define(table.id, |definition| {
        definition.table.iter_mut().for_each(|def| (def.keyed, def.key) = (false, Vec::new()))
    })?;
    let details = TableDetails { written_by: Some(0), ..catalog::table_details(&table)?.clone() };
    Details::Table(details).save(&mut work.txn, table.id)
}
