//! `plan` and `apply`: makes the database match a folder of `CREATE` statements, in one commit.
//!
//! Both make the same edits to a transaction (`stage`) and judge the result (`review`). A plan then drops the
//! transaction, and `apply` builds what is due and commits it, so the two cannot disagree.

mod choices;
mod comments;
mod constraints;
mod finding;
mod grants;
mod meaning;
mod order;
mod pipelines;
mod plan;
mod preview;
mod project;
mod record;
mod render;
mod review;
mod settings;
mod stage;
mod tables;

use std::sync::Arc;

pub use self::choices::Choices;
pub use self::plan::Plan;
pub use self::project::Project;
pub(crate) use self::record::deployed;
pub(crate) use self::review::run_guarded;
use self::stage::Purpose;
use crate::commit::{Tried, assertions, catch_up, settle, transact, try_commit, upkeep};
use crate::work::{Shared, Work, in_dialect};
use crate::{Error, Result, catalog, views};

/// What `apply` did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deployment {
    /// Its number in `system.deployments`; `None` if the database matched the project already.
    pub number: Option<u64>,
    pub notices: Vec<String>,
}

fn begin(db: &Arc<Shared>) -> Result<Work> {
    let mut work = Work::begin(db, &db.started_session("+00:00")?)?;
    work.session = in_dialect(&work.session, catalog::database_dialect(work.txn.state())?);
    Ok(work)
}

pub(crate) fn plan(db: &Arc<Shared>, project: &Project, choices: &Choices) -> Result<Plan> {
    stage::run(&mut begin(db)?, project, choices, Purpose::Plan)
}

/// The same plan as it would be made now, with more choices.
pub(crate) fn renew(db: &Arc<Shared>, saved: &Plan, more: &Choices) -> Result<Plan> {
    let mut work = begin(db)?;
    saved.check_basis(&work)?;
    stage::run(&mut work, &saved.project, &saved.choices.clone().and(more), Purpose::Plan)
}

pub(crate) fn preview(db: &Arc<Shared>, project: &Project, choices: &Choices) -> Result<Plan> {
    let before = begin(db)?;
    let mut after = before.clone();
    let mut plan = stage::run(&mut after, project, choices, Purpose::Build)?;
    catch_up(&mut after)?;
    let state = after.txn.state();
    for object in after.txn.edited().filter_map(|id| state.get(id)) {
        if catalog::assertions::of(object).is_some() && catalog::assertions::is_violated(object) {
            plan.add_violation(object, assertions::refuses(&after, object));
        }
    }
    for change in &mut plan.changes {
        change.add_preview(preview::rows(&before, &after, change)?);
    }
    Ok(plan)
}

/// A transaction that has a project's edits, and the plan that they come to.
pub(crate) struct Staged {
    work: Work,
    plan: Plan,
}

impl Staged {
    pub fn new(db: &Arc<Shared>, project: &Project, choices: &Choices) -> Result<Self> {
        let mut work = begin(db)?;
        let plan = stage::run(&mut work, project, choices, Purpose::Build)?;
        Ok(Self { work, plan })
    }

    pub fn of_saved(db: &Arc<Shared>, saved: &Plan, more: &Choices) -> Result<Self> {
        let mut work = begin(db)?;
        let plan = restage(&mut work, saved, more)?;
        Ok(Self { work, plan })
    }

    pub fn commit_if<E: From<Error>>(self, approve: impl FnOnce(&Plan) -> Result<(), E>) -> Result<Deployment, E> {
        approve(&self.plan)?;
        Ok(self.commit()?)
    }

    /// The first try takes no lock. Only if another commit has got in its way is the project staged again. That try takes
    /// over the views that the first has built, and holds its locks only while they catch up.
    fn commit(self) -> Result<Deployment> {
        let Self { work: mut aside, plan } = self;
        plan.check()?;
        let number = record::write(&mut aside, &plan)?;
        settle(&mut aside)?;
        let db = aside.db.clone();
        let session = in_dialect(&aside.session, catalog::database_dialect(aside.txn.base())?);
        let read = match try_commit(aside.txn.clone(), "apply")? {
            Tried::Done { edited } => {
                let mut notices = std::mem::take(&mut aside.notices);
                drop(aside);
                upkeep::after_commit(&db, &session, &edited, &mut notices);
                return Ok(Deployment { number, notices });
            }
            Tried::Conflict { read } => read,
        };
        let mut notices = Vec::new();
        let number = transact(&db, &session, &read, "apply", &mut notices, |work| {
            let again = restage(work, &plan, &Choices::default())?;
            again.check()?;
            let number = record::write(work, &again)?;
            views::take_over(work, &aside).map(|()| number)
        })?;
        Ok(Deployment { number, notices })
    }
}

fn restage(work: &mut Work, saved: &Plan, more: &Choices) -> Result<Plan> {
    saved.check_basis(work)?;
    stage::run(work, &saved.project, &saved.choices.clone().and(more), Purpose::Build)
}
