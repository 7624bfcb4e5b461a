//! Plans `FROM`: tables, subqueries, functions and the joins between them.

mod asof;
mod events;
mod files;
mod function;
mod join;
mod lateral;
mod lineage;
mod sample;
mod series;
mod table;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SortExpr};
use datafusion::sql::sqlparser::ast::{self, TableAlias, TableFactor};
use evenkeel_error::{Code, Error, Result};

use self::function::Call;
use super::query::Rows;
use super::scope::{Attribute, Range, Scope, mark_repeats};
use super::unsupported::{check_factor, refusal};
use super::{Binder, names, steps};
use crate::Options;
use crate::parser::{fold, place_of};

/// A list of tables is planned as a chain of joins, whose length must be bounded like any other.
const MOST_TABLES: usize = 1000;

/// Rows, with the names by which a query knows their columns.
#[derive(Clone)]
pub(crate) struct Source {
    pub plan: LogicalPlan,
    pub scope: Scope,
    /// The order that the rows were given. It is kept only if something collects them.
    pub order: Vec<SortExpr>,
}

impl Source {
    fn of(plan: LogicalPlan, name: &str, columns: Vec<Attribute>) -> Self {
        let range = Range { name: name.to_owned(), columns, ..Range::default() };
        Self { plan, scope: Scope::of(range), order: Vec::new() }
    }

    /// Under an alias it is one table, whatever it is made of.
    fn aliased(mut self, alias: Option<&TableAlias>) -> Result<Self> {
        let Some(alias) = alias else { return Ok(self) };
        let mut range = match self.scope.ranges.len() {
            1 => self.scope.ranges.remove(0),
            _ => Range::default(),
        };
        range.name = fold(&alias.name);
        range.schema = None;
        range.columns = self.scope.columns;
        rename_columns(&mut range.columns, alias)?;
        Ok(Self { scope: Scope::of(range), ..self })
    }
}

/// In `t AS x (a, b)`, the columns that are not renamed keep their names.
pub(super) fn rename_columns(columns: &mut [Attribute], alias: &TableAlias) -> Result<()> {
    let shown: Vec<_> = columns.iter_mut().filter(|column| !column.is_hidden).collect();
    if alias.columns.len() > shown.len() {
        let message = format!("{} has {} columns, but {} are named", alias.name, shown.len(), alias.columns.len());
        return Err(Code::UndefinedColumn.error(message).at(place_of(&alias.name)));
    }
    for (column, written) in shown.into_iter().zip(&alias.columns) {
        column.name = fold(&written.name);
        column.is_repeat = false;
    }
    Ok(())
}

impl Binder<'_> {
    /// The product of `first` and `others`, each of which may refer to those before it.
    pub(super) fn from(&mut self, first: Option<Source>, others: &[ast::TableWithJoins]) -> Result<Source> {
        let mut all = first;
        for item in others {
            all = Some(match all {
                Some(left) => self.crossed(left, item)?,
                None => self.joined_tables(item)?,
            });
        }
        Ok(all.unwrap_or_else(|| Source { plan: steps::one_row(), scope: Scope::default(), order: Vec::new() }))
    }

    #[recursive::recursive]
    fn factor(&mut self, factor: &TableFactor) -> Result<Source> {
        check_factor(factor)?;
        self.count_tables(1)?;
        match factor {
            TableFactor::Table { name, alias, args: None, sample, .. } => {
                let whole = match files::path_in(name) {
                    Some(path) => self.files(path, &Options::default(), alias.as_ref())?,
                    None => self.table(name, alias.as_ref())?,
                };
                sample.iter().try_fold(whole, |source, sample| self.sampled(source, sample))
            }
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                let hidden = if *lateral { Scope::default() } else { std::mem::take(&mut self.level.scope) };
                let rows = self.query(subquery);
                self.level.scope.append(hidden);
                self.derived(rows?, "subquery")?.aliased(alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.joined_tables(table_with_joins)?.aliased(alias.as_ref())
            }
            _ => self.function_in_from(&Call::of(factor).ok_or_else(|| refusal("this kind of table in FROM"))?),
        }
    }

    pub(super) fn count_tables(&mut self, more: usize) -> Result<()> {
        evenkeel_error::interrupt::check()?;
        self.tables_seen += more;
        if self.tables_seen > MOST_TABLES {
            return Err(Error::limit(format!("the statement reads more than {MOST_TABLES} tables; split it")));
        }
        Ok(())
    }

    /// A query's result as a table.
    pub(super) fn derived(&mut self, rows: Rows, name: &str) -> Result<Source> {
        let mut columns = Vec::new();
        for column in &rows.columns {
            columns.push(Attribute::new(&column.name, self.settled(column.value.clone())?));
        }
        if !self.is_postgres() {
            mark_repeats(&mut columns);
        }
        if self.survey.collects {
            return Ok(Source { order: rows.order, ..Source::of(rows.plan, name, columns) });
        }
        Ok(Source::of(rows.into_plan()?, name, columns))
    }

    /// As `derived`, for a plan that is used more than once or was made elsewhere, so that its columns need new names.
    pub(crate) fn relabelled(&mut self, rows: Rows, name: &str) -> Result<Source> {
        let rows = if self.survey.collects {
            rows
        } else {
            Rows { plan: rows.clone().into_plan()?, order: Vec::new(), ..rows }
        };
        let old = rows.plan.schema().columns();
        let mut headings: Vec<_> = rows.columns.iter().map(|column| column.name.clone()).collect();
        headings.resize(old.len(), "key".to_owned());
        let plan = steps::renamed(rows.plan, &names::distinct(&headings))?;
        let plan = LogicalPlanBuilder::from(plan).alias(self.names.table(name))?.build()?;
        self.names.learn(plan.schema());
        let new = plan.schema().columns();
        let moved = |column: &Column| old.iter().position(|old| old == column).map(|at| Expr::Column(new[at].clone()));
        let order = rows.order.iter().map(|key| Ok(key.with_expr(steps::with_columns(key.expr.clone(), moved)?)));
        let order = order.collect::<Result<_>>()?;
        let column =
            |(own, column): (&Attribute, &Column)| Attribute::new(&own.name, own.value.with_column(column.clone()));
        let columns = rows.columns.iter().zip(&new).map(column).collect();
        self.derived(Rows { plan, columns, order }, name)
    }
}
