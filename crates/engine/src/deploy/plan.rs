//! A plan: the verdict on each object that would change, and what it was made from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use evenkeel_store::{Name, Object};
use serde::{Deserialize, Serialize};

use super::choices::{Wish, flag};
use super::finding::{Action, Finding, Findings, Verdict, shown};
use super::preview::{Preview, Sample};
use super::project::Definition;
use super::{Choices, Project};
use crate::sql::ObjectKind;
use crate::work::{Due, Work};
use crate::{Error, Result, catalog, system};
use evenkeel_error::suggestion;

/// Of a saved plan. One is refused by a release that would judge it differently.
const FILE_FORMAT: u32 = 1;

/// What deploying a project would change. It prints as `evenkeel plan` shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    evenkeel_plan: u32,
    pub(super) changes: Vec<Change>,
    /// The objects that match their definitions, and that no deployment has defined before.
    pub(super) adopted: Vec<String>,
    /// Whether the objects that are defined are other ones than in the last deployment.
    pub(super) changes_scope: bool,
    pub(super) project: Project,
    pub(super) choices: Choices,
    /// How many deployments there had been, and a digest of each definition that has a bearing on the verdicts.
    deployments: u64,
    basis: Vec<(Name, Option<String>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Change {
    pub object: String,
    pub kind: String,
    pub action: Action,
    pub verdict: Verdict,
    pub reason: String,
    pub edits: Vec<String>,
    pub downstream: Vec<String>,
    pub warnings: Vec<String>,
    /// Those that `apply` still needs.
    pub flags: Vec<String>,
    /// The flags that were given for it.
    pub chosen: Vec<String>,
    /// This and the rest are a preview's. They are no struct of their own, since serde cannot flatten raw JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_added: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_removed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_added: Option<Vec<Sample>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_removed: Option<Vec<Sample>>,
}

/// What `plan --json` prints.
#[derive(Serialize)]
struct Summary<'a> {
    changes: &'a [Change],
    adopted: &'a [String],
}

impl Plan {
    pub(super) fn new(
        before: &Work,
        after: &Work,
        (project, choices): (&Project, &Choices),
        definitions: &[Definition],
        previous: &[Definition],
        Findings(findings): Findings,
    ) -> Result<Self> {
        let (wishes, acknowledged) = (choices.wishes()?, choices.acknowledged()?);
        let names = |of: &[Definition]| of.iter().map(|it| it.name.clone()).collect::<BTreeSet<Name>>();
        let (defined, managed) = (names(definitions), names(previous));
        let known: Vec<String> =
            defined.iter().chain(&managed).chain(findings.iter().map(|it| &it.name)).map(shown).collect();
        if let Some(name) = acknowledged.iter().find(|name| !known.contains(name)) {
            let hint = suggestion(name, known.iter().map(String::as_str));
            return Err(Error::invalid(format!("--acknowledge {name}: the deployment has no such object{hint}")));
        }
        let findings: Vec<&Finding> = findings.iter().filter(|finding| finding.verdict().is_some()).collect();
        let change = |finding: &&Finding| {
            let mut change = Change::new(finding, wishes.get(&finding.name), &acknowledged);
            change.downstream = downstream(after, finding, &findings)?;
            Ok(change)
        };
        let is_adopted =
            |name: &&Name| !managed.contains(name) && findings.iter().all(|finding| finding.name != **name);

        let (state, mut basis) = (before.txn.state(), BTreeMap::new());
        for name in
            definitions.iter().chain(previous).flat_map(Definition::names).chain(findings.iter().map(|it| &it.name))
        {
            basis.insert(name.clone(), digest(before, name)?);
            let sources =
                after.txn.state().find(name).map(|it| catalog::all_sources(after.txn.state(), it)).transpose()?;
            let is_changed = findings.iter().any(|finding| finding.name == *name);
            let readers = state.find(name).filter(|_| is_changed).map(|it| catalog::all_dependents(state, it.id));
            for related in sources.into_iter().chain(readers).flatten() {
                if !basis.contains_key(related.name()) {
                    basis.insert(related.name().clone(), digest(before, related.name())?);
                }
            }
        }
        Ok(Self {
            evenkeel_plan: FILE_FORMAT,
            changes: findings.iter().map(change).collect::<Result<_>>()?,
            adopted: defined.iter().filter(is_adopted).map(shown).collect(),
            changes_scope: defined != managed,
            project: project.clone(),
            choices: choices.clone(),
            deployments: catalog::deployments::count(&before.txn)?,
            basis: basis.into_iter().collect(),
        })
    }

    /// Whether the database matches the project already.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// `{"changes": [...]}`, as `evenkeel plan --json` prints it.
    pub fn to_json(&self) -> String {
        // Nothing in it can fail to be written.
        serde_json::to_string_pretty(&Summary { changes: &self.changes, adopted: &self.adopted }).unwrap_or_default()
    }

    /// Refuses a plan that needs a replay or an acknowledgement which was not chosen.
    pub fn check(&self) -> Result<()> {
        let unmet = self.changes.iter().filter(|change| !change.flags.is_empty());
        let lines: Vec<String> = unmet
            .map(|it| format!("\n  {} {} needs {}: {}", it.kind, it.object, it.flags.join(" "), it.reason))
            .collect();
        if lines.is_empty() { Ok(()) } else { Err(Error::invalid(format!("nothing was deployed{}", lines.concat()))) }
    }

    /// Refuses a plan that was made from other definitions than these.
    pub fn check_project(&self, project: &Project) -> Result<()> {
        let (planned, given) = (self.project.statements(), project.statements());
        let added = project.sources.iter().find(|source| !planned.contains(source.sql.as_str()));
        match added.or_else(|| self.project.sources.iter().find(|source| !given.contains(source.sql.as_str()))) {
            Some(source) => {
                Err(source.locate(Error::invalid("this definition has changed since the plan was made: plan again")))
            }
            None => Ok(()),
        }
    }

    /// For a preview. The deployment may break an assertion that it does not change.
    pub(super) fn add_violation(&mut self, assertion: &Object, is_refused: bool) {
        let name = shown(assertion.name());
        let kind = ObjectKind::Assertion;
        if self.changes.iter().all(|change| change.object != name || change.kind != kind.to_string()) {
            let mut finding = Finding::new(assertion.name(), kind, Action::Alter);
            finding.add(Verdict::Safe, "the rows that it reads change");
            self.changes.push(Change::new(&finding, None, &BTreeSet::new()));
        }
        let warning = if is_refused { "it is violated, so apply would be refused" } else { "it would be violated" };
        let own = self.changes.iter_mut().filter(|change| change.object == name && change.kind == kind.to_string());
        own.for_each(|change| change.warnings.push(warning.into()));
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        std::fs::write(path, serde_json::to_vec_pretty(self)?)
            .map_err(|error| Error::storage(format!("cannot write {}: {error}", path.display())))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path)
            .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
        let plan = serde_json::from_reader::<_, Self>(std::io::BufReader::new(file)).ok();
        plan.filter(|plan| plan.evenkeel_plan == FILE_FORMAT).ok_or_else(|| {
            Error::invalid(format!(
                "{} is not a plan that this evenkeel saved: make one with evenkeel plan --out",
                path.display()
            ))
        })
    }

    pub(super) fn check_basis(&self, work: &Work) -> Result<()> {
        // A plan that a server is sent has not been through `load`.
        if self.evenkeel_plan != FILE_FORMAT {
            return Err(Error::invalid("the plan was made by another release of evenkeel: plan again"));
        }
        let outdated = |what: String| {
            Err(Error::conflict(format!("{what} since the plan was made, so nothing was deployed: plan again")))
        };
        match catalog::deployments::count(&work.txn)? {
            count if count > self.deployments => {
                return outdated(format!("deployment {count} has changed the definitions"));
            }
            count if count < self.deployments => return outdated("the database has changed".into()),
            _ => {}
        }
        for (name, then) in &self.basis {
            if digest(work, name)? != *then {
                return outdated(format!("the definition of {} has changed", shown(name)));
            }
        }
        Ok(())
    }
}

/// It goes by the `CREATE` statement, since loads change other parts of a table's stored definition.
fn digest(work: &Work, name: &Name) -> Result<Option<String>> {
    let Some(object) = work.txn.state().find(name) else { return Ok(None) };
    let text = if catalog::kind(object) == Some(ObjectKind::Schema) {
        String::new()
    } else {
        system::create_statement(work, object)?
    };
    Ok(Some(format!("{:016x}-{:016x}", object.id, xxhash_rust::xxh3::xxh3_64(text.as_bytes()))))
}

impl Change {
    fn new(finding: &Finding, wish: Option<&Wish>, acknowledged: &BTreeSet<String>) -> Self {
        let (object, verdict) = (shown(&finding.name), finding.verdict().unwrap_or(Verdict::Safe));
        let (mut flags, mut chosen) = (Vec::new(), Vec::new());
        match wish {
            Some(wish) => {
                chosen.push(flag("--replay", &format!("{object}={}", wish.from)));
                chosen.extend(wish.keeps_output.then(|| flag("--keep-output", &object)));
            }
            None => {
                flags.extend((verdict == Verdict::ReplayRequired).then(|| flag("--replay", &format!("{object}=start"))))
            }
        }
        if finding.loses_data || (verdict == Verdict::Acknowledge && wish.is_none()) {
            if acknowledged.contains(&object) { &mut chosen } else { &mut flags }.push(flag("--acknowledge", &object));
        }
        let mut warnings = finding.warnings.clone();
        if wish.is_none()
            && finding.action == Action::Alter
            && [Verdict::ReplayOptional, Verdict::ReplayRequired].contains(&verdict)
        {
            warnings.push(format!(
                "a replay resets the output; with {} old rows stay, and may be duplicated",
                flag("--keep-output", &object)
            ));
        }
        Self {
            object,
            kind: finding.kind.to_string(),
            action: finding.action,
            verdict,
            reason: finding.reason(),
            edits: finding.edits.clone(),
            downstream: Vec::new(),
            warnings,
            flags,
            chosen,
            rows_added: None,
            rows_removed: None,
            sample_added: None,
            sample_removed: None,
        }
    }

    pub(super) fn add_preview(&mut self, preview: Preview) {
        self.rows_added = Some(preview.rows_added);
        self.rows_removed = Some(preview.rows_removed);
        self.sample_added = Some(preview.sample_added);
        self.sample_removed = Some(preview.sample_removed);
    }
}

/// What becomes of the objects that read one whose rows change.
fn downstream(work: &Work, finding: &Finding, findings: &[&Finding]) -> Result<Vec<String>> {
    let state = work.txn.state();
    let changes_rows = |object: &&std::sync::Arc<Object>| {
        finding.verdict() == Some(Verdict::Rebuild) || matches!(work.due.get(&object.id), Some(Due::Replay(_)))
    };
    let Some(object) = state.find(&finding.name).filter(|_| finding.action == Action::Alter).filter(changes_rows)
    else {
        return Ok(Vec::new());
    };
    let effect = |reader: &std::sync::Arc<Object>| {
        let own = findings.iter().find(|finding| finding.name == *reader.name());
        let effect = match (catalog::kind(reader)?, own.map(|own| (own.action, own.verdict()))) {
            (_, Some((Action::Create, _))) | (ObjectKind::Table | ObjectKind::Source, _) => return None,
            (_, Some((_, Some(Verdict::ReplayRequired)))) => "must replay",
            (ObjectKind::MaterializedView, Some((_, Some(Verdict::Rebuild)))) => "is rebuilt",
            (ObjectKind::View, _) => "shows the new rows",
            (ObjectKind::Pipeline, _) => "goes on",
            _ => "gets the difference",
        };
        Some(format!("{} {effect}", catalog::describe(reader)))
    };
    Ok(catalog::all_dependents(state, object.id).iter().filter_map(effect).collect())
}
