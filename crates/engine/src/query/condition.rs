//! A statement's own `WHERE`, over rows that no name stands for.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;

use super::Resolver;
use crate::sql::{
    self, CatalogFunction, Name, Planner, Probe, Reference, Relation, Relations, SqlFunction, quote_name,
};
use crate::{Error, Result};

/// The schema in which the query finds those rows. No real one can have this name.
const GIVEN_SCHEMA: &str = "$given";

/// Plans `SELECT list FROM name WHERE condition`, where `name` stands for `rows`. Subqueries read the database.
pub(crate) fn select_where(
    resolver: &Resolver,
    name: &str,
    rows: &dyn Fn() -> Relation,
    list: &str,
    condition: &str,
    probe: Option<&Probe>,
) -> Result<LogicalPlan> {
    let text = format!("SELECT {list} FROM {}.{} WHERE {condition}", quote_name(GIVEN_SCHEMA), quote_name(name));
    let relations = WithRows { resolver, rows };
    let planner = Planner::new(resolver.session, &relations, resolver.work.txn.base().version as u64);
    let planner = probe.map_or(planner, |probe| planner.probing(probe));
    Ok(sql::parse_query(&text).and_then(|query| planner.query(&query)).map_err(Error::without_place)?.plan)
}

struct WithRows<'a> {
    resolver: &'a Resolver<'a>,
    rows: &'a dyn Fn() -> Relation,
}

impl Relations for WithRows<'_> {
    fn resolve(&self, reference: &Reference) -> Result<Relation> {
        let is_given = reference.name.schema.as_deref() == Some(GIVEN_SCHEMA);
        if is_given { Ok((self.rows)()) } else { self.resolver.resolve(reference) }
    }

    fn functions(&self, name: &Name) -> Result<Vec<Arc<SqlFunction>>> {
        self.resolver.functions(name)
    }

    fn catalog_functions(&self, name: &str) -> Vec<CatalogFunction> {
        self.resolver.catalog_functions(name)
    }
}
