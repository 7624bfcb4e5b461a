//! What a server asks about statements and objects without running or reading them.

use std::collections::BTreeMap;

use arrow::datatypes::SchemaRef;
use evenkeel_error::without_suggestions;
use evenkeel_store::ObjectId;

use super::access::Need;
use super::{Connection, Response};
use crate::query::{Heading, Resolver};
use crate::sql::{Name, ObjectKind, PlannedQuery, Probe, Show, Statement, Type, Usage};
use crate::system::{Relation, relations};
use crate::write::{Target, returning};
use crate::{Error, Result, catalog};

#[derive(Default)]
pub struct Description {
    /// By their numbers. One that nothing speaks for is missing.
    pub parameters: BTreeMap<usize, Type>,
    /// `None` if the statement gives no rows.
    pub columns: Option<SchemaRef>,
}

#[doc(hidden)]
impl Connection {
    /// The statement may have parameters.
    pub fn describe(&mut self, statement: &Statement) -> Result<Description> {
        self.authorized(Need::READ, |connection| {
            let mut statement = statement.clone();
            if !matches!(statement, Statement::Ddl(_)) {
                connection.complete_names(&mut statement)?;
                connection.refuse_unseen(&mut statement)?;
            }
            let (work, probe) = (connection.view_of_database()?, Probe::default());
            let resolver = Resolver::for_view(&work, &work.session);
            let planner = resolver.planner().probing(&probe);
            let columns_of = |query: PlannedQuery| {
                resolver.traced(&query.plan, Heading::new(&query, query.plan.schema().inner()).schema)
            };
            let columns = match &statement {
                Statement::Query(query) => {
                    let first = planner.query(query);
                    // A use of a parameter may come before the one that tells its type.
                    Some(columns_of(if probe.has_found_any() { planner.query(query).or(first) } else { first }?))
                }
                Statement::Explain { query, .. } => {
                    planner.query(query)?;
                    Some(datafusion::logical_expr::LogicalPlan::explain_schema())
                }
                Statement::Write(write) if write.table.schema.as_deref() != Some(catalog::SYSTEM) => {
                    let target = Target::open(&work, catalog::find(work.txn.state(), &write.table)?.id)?;
                    planner.write(write, &target.for_planner())?;
                    let plan = |list| returning::plan(&work, &resolver, &target.def, &[], list, Some(&probe));
                    write.returning.as_ref().map(plan).transpose()?.map(columns_of)
                }
                Statement::ExplainChange(explain) => Some(crate::causes::describe(&work, explain, &probe)?),
                Statement::Erase(_) => Some(crate::erase::report_schema()?),
                _ if statement.gives_rows() => match connection.execute_parsed(statement.clone(), "")? {
                    Response::Rows(rows) | Response::Returned(_, rows) => Some(rows.schema()),
                    Response::Done(_) | Response::Loaded(_) => None,
                },
                _ => None,
            };
            Ok(Description { parameters: probe.finish(), columns })
        })
    }

    /// Every table, view, stream and pipeline.
    pub fn relations(&mut self) -> Result<Vec<Relation>> {
        self.authorized(Need::READ, |connection| relations(&connection.view_of_database()?))
    }

    /// The name of the table that `name` stands for here.
    pub(crate) fn locate(&mut self, mut name: Name) -> Result<Name> {
        self.authorized(Need::READ, |connection| {
            connection.complete_name(&mut name, Usage::Finds(ObjectKind::Table))?;
            connection.refuse_unseen(&mut Statement::Show(Show::Columns(name.clone())))
        })?;
        Ok(name)
    }

    /// A table's or materialized view's id, the last version that wrote to it, and the database's version.
    pub(crate) fn progress_of(&self, name: &Name) -> Result<(ObjectId, i64, i64)> {
        let txn = self.db.store.begin()?;
        let find = || catalog::find(txn.base(), name);
        let object = if self.is_restricted() { without_suggestions(find) } else { find() }?;
        match object.definition.table {
            Some(_) => Ok((object.id, object.written, txn.base().version)),
            None => Err(Error::invalid(format!(
                "{} keeps no rows: subscribe to a table or a materialized view",
                catalog::describe(object)
            ))),
        }
    }

    /// Whether a commit after `version` touches the object within the time.
    pub(crate) fn await_change(&self, id: ObjectId, version: i64, longest: std::time::Duration) -> Result<bool> {
        Ok(self.db.store.await_change(id, version, longest)?)
    }
}
