//! The view that is explained: its columns, what each is made of, and the rows that the statement asks about.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit, try_cast};
use evenkeel_error::Code;
use evenkeel_incremental::{Role, roles};
use evenkeel_store::{Object, Version};

use super::numbered;
use super::past::{Past, Span};
use crate::catalog::{self, Details};
use crate::query::{self, Resolver};
use crate::sql::{ExplainChange, PlannedQuery, Privilege, Probe, Relation, Type};
use crate::work::Work;
use crate::{Error, Result};

pub(super) struct Subject<'a> {
    pub work: &'a Work,
    pub view: Arc<Object>,
    condition: Option<&'a str>,
    /// The view's columns at the end of the range.
    pub schema: SchemaRef,
    types: Vec<Type>,
    /// The places of the columns that tell its rows apart, of those that have contributions, and of the rest.
    pub keys: Vec<usize>,
    pub totals: Vec<usize>,
    pub others: Vec<usize>,
}

impl<'a> Subject<'a> {
    pub fn new(work: &'a Work, explain: &'a ExplainChange, end: Version) -> Result<Self> {
        let view = catalog::find(work.txn.base(), &explain.view)?.clone();
        work.access().require(Privilege::Select, &view)?;
        if !matches!(Details::of(&view)?, Details::View(_) | Details::MaterializedView(_)) {
            let described = catalog::describe(&view);
            return Err(Error::invalid(format!("{described} is not a view: @incr() lists the changes of a table")));
        }
        check_readable(work, &view, end)?;
        let stored = Past::at(work, end).rows(view.id)?;
        let schema = stored.plan.schema().inner().clone();
        let roles = match Past::opening(work, Span { from: end, to: end }, None).rows(view.id) {
            Ok(query) => roles(&query.plan)?,
            Err(error) if error.is_incidental() || error.code() == Code::Denied => return Err(error),
            Err(_) => own_roles(work, &view, &schema)?,
        };
        let role = |at: usize| match roles.get(at) {
            Some(Role::Total) if !schema.field(at).data_type().is_numeric() => Role::Other,
            role => role.copied().unwrap_or(Role::Plain),
        };
        let having = |wanted: Role| (0..schema.fields().len()).filter(|&at| role(at) == wanted).collect();
        Ok(Self {
            keys: having(Role::Plain),
            totals: having(Role::Total),
            others: having(Role::Other),
            condition: explain.condition.as_deref(),
            types: stored.types,
            work,
            view,
            schema,
        })
    }

    pub fn check_readable(&self, version: Version) -> Result<()> {
        check_readable(self.work, &self.view, version)
    }

    /// Whether it has no aggregate or window, so that nothing but a whole row tells its rows apart.
    pub fn is_plain(&self) -> bool {
        self.totals.is_empty() && self.others.is_empty()
    }

    /// The narrowest that holds a contribution to any of the totals.
    pub fn amount_type(&self) -> DataType {
        let types = || self.totals.iter().map(|&at| self.schema.field(at).data_type());
        let scale = types().filter_map(|it| match it {
            DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => Some(*scale),
            _ => None,
        });
        match scale.max() {
            _ if types().any(DataType::is_floating) => DataType::Float64,
            Some(scale) if types().any(|it| matches!(it, DataType::Decimal256(..))) => DataType::Decimal256(76, scale),
            Some(scale) => DataType::Decimal128(38, scale),
            None => DataType::Int64,
        }
    }

    /// What a query of the view gave at that version.
    pub fn stored(&self, version: Version) -> Result<LogicalPlan> {
        self.aligned(&Past::at(self.work, version).rows(self.view.id)?)
    }

    /// The rows of an earlier definition in the view's columns, which go by name.
    pub fn aligned(&self, query: &PlannedQuery) -> Result<LogicalPlan> {
        let mut exprs = Vec::new();
        for field in self.schema.fields() {
            let found = query.plan.schema().iter().find(|(_, own)| own.name() == field.name());
            let value = match found {
                Some(own) if own.1.data_type() == field.data_type() => Expr::from(own),
                Some(own) if arrow::compute::can_cast_types(own.1.data_type(), field.data_type()) => {
                    try_cast(Expr::from(own), field.data_type().clone())
                }
                _ => lit(ScalarValue::try_from(field.data_type())?),
            };
            exprs.push(value.alias(field.name()));
        }
        Ok(LogicalPlanBuilder::from(query.plan.clone()).project(exprs)?.build()?)
    }

    /// Those of the view's rows that meet the statement's condition.
    pub fn filtered(&self, rows: LogicalPlan, probe: Option<&Probe>) -> Result<LogicalPlan> {
        let Some(condition) = self.condition else { return Ok(rows) };
        let rows = || Relation::Plan { plan: rows.clone(), types: self.types.clone() };
        query::select_where(&Resolver::new(self.work), &self.view.name().name, &rows, "*", condition, probe)
    }

    /// The end of a notice. The error may name what a restricted user cannot see.
    pub fn because(&self, error: &Error) -> String {
        if self.work.access().is_restricted() { String::new() } else { format!(": {error}") }
    }
}

/// For a view that cannot be opened, so that its totals still have their difference.
fn own_roles(work: &Work, view: &Object, schema: &SchemaRef) -> Result<Vec<Role>> {
    let query = Details::of(view)?.query().map(|query| Resolver::for_view(work, &work.session).bound(query));
    let Some(Ok(query)) = query else { return Ok(Vec::new()) };
    let roles = roles(&query.plan)?;
    let role = |name: &str| query.plan.schema().index_of_column_by_name(None, name).map_or(Role::Plain, |at| roles[at]);
    Ok(schema.fields().iter().map(|field| role(field.name())).collect())
}

fn check_readable(work: &Work, view: &Object, version: Version) -> Result<()> {
    if view.definition.table.is_none() {
        return Ok(());
    }
    query::version_of(&work.txn, view, &numbered(version))?;
    catalog::check_readable_at(&work.txn, view, version)
}
