//! How many rows each step of a plan gives.
//!
//! A join on a column with `d` different values keeps one pair in `d`. That `d` is the table's, before any filter: 200
//! of 200,000 parts meet a thousandth of the order lines.

use std::cell::OnceCell;
use std::rc::Rc;

use datafusion::catalog::Session;
use datafusion::common::{DFSchema, JoinType};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Aggregate, Expr, FetchType, Filter, Join, LogicalPlan};

use super::Sample;

/// The share of rows that pass a condition which could not be tried on a sample.
const UNKNOWN_SHARE: f64 = 0.25;

#[derive(Clone)]
pub(super) struct Estimate {
    pub rows: f64,
    /// One for each column: the table's column that it shows, if it shows one.
    origins: Vec<Option<Rc<Origin>>>,
    /// Set only for a table's own rows.
    sample: Option<Rc<Sample>>,
}

/// A column of a table.
pub(super) struct Origin {
    table: Rc<Sample>,
    column: usize,
    distinct: OnceCell<f64>,
}

/// The two sides of one equality of a join.
pub(super) type KeyOrigins = [Option<Rc<Origin>>; 2];

impl Origin {
    fn distinct(&self) -> f64 {
        *self.distinct.get_or_init(|| self.table.distinct_values(self.column).max(1.0))
    }

    fn is_unique(&self) -> bool {
        self.distinct() >= self.table.rows as f64 * 0.95
    }

    /// How many values two joined columns draw from. The other's values are taken to lie among a unique column's.
    fn domain_with(&self, other: &Self) -> f64 {
        match (self.is_unique(), other.is_unique()) {
            (true, false) => self.distinct(),
            (false, true) => other.distinct(),
            _ => self.distinct().max(other.distinct()),
        }
    }
}

/// How many values a join's whole key can have.
fn key_domain(keys: &[KeyOrigins], sides: [f64; 2]) -> f64 {
    /// The columns by which one table meets another. They vary together, so they have no more values than a table has rows.
    struct Link<'a> {
        tables: [&'a Rc<Sample>; 2],
        domain: f64,
    }
    let mut links: Vec<Link> = Vec::new();
    let mut computed: f64 = 1.0;
    for key in keys {
        let (left, right) = match key {
            [Some(left), Some(right)] => (left, right),
            [Some(known), None] | [None, Some(known)] => {
                computed = computed.max(known.distinct());
                continue;
            }
            [None, None] => {
                computed = computed.max(sides[0].min(sides[1]));
                continue;
            }
        };
        let domain = left.domain_with(right);
        let is_same =
            |link: &&mut Link| Rc::ptr_eq(link.tables[0], &left.table) && Rc::ptr_eq(link.tables[1], &right.table);
        match links.iter_mut().find(is_same) {
            Some(link) => {
                let most = left.table.rows.min(right.table.rows) as f64;
                link.domain = (link.domain * domain).min(most).max(link.domain).max(domain);
            }
            None => links.push(Link { tables: [&left.table, &right.table], domain }),
        }
    }
    computed * links.iter().map(|link| link.domain).product::<f64>()
}

/// The rows of an inner join of sides with these many rows.
pub(super) fn matching_pairs(keys: &[KeyOrigins], has_filter: bool, sides: [f64; 2]) -> f64 {
    let share = if has_filter { UNKNOWN_SHARE } else { 1.0 };
    (sides[0] * sides[1] * share / key_domain(keys, sides)).max(1.0)
}

impl Estimate {
    fn new(rows: f64, origins: Vec<Option<Rc<Origin>>>) -> Self {
        Self { rows: rows.max(1.0), origins, sample: None }
    }

    pub fn of_table(sample: Sample, columns: usize) -> Self {
        let table = Rc::new(sample);
        let origin = |column| Some(Rc::new(Origin { table: table.clone(), column, distinct: OnceCell::new() }));
        let origins = (0..columns).map(origin).collect();
        Self { rows: table.rows.max(1) as f64, origins, sample: Some(table) }
    }

    /// `schema` is that of the step which this estimates.
    pub fn origin(&self, expr: &Expr, schema: &DFSchema) -> Option<Rc<Origin>> {
        match expr {
            Expr::Column(column) => self.origins.get(schema.maybe_index_of_column(column)?)?.clone(),
            Expr::Alias(alias) => self.origin(&alias.expr, schema),
            Expr::Cast(cast) => self.origin(&cast.expr, schema),
            _ => None,
        }
    }

    pub fn projected(&self, exprs: &[Expr], schema: &DFSchema) -> Self {
        Self::new(self.rows, exprs.iter().map(|expr| self.origin(expr, schema)).collect())
    }

    /// For any step but a scan or a join. `None` if it can give any number of rows.
    pub fn of_step(plan: &LogicalPlan, mut inputs: Vec<Self>, session: &dyn Session) -> Option<Self> {
        match plan {
            LogicalPlan::Values(values) => return Some(Self::new(values.values.len() as f64, Vec::new())),
            LogicalPlan::EmptyRelation(_) => return Some(Self::new(1.0, Vec::new())),
            LogicalPlan::Union(_) => return Some(Self::new(inputs.iter().map(|input| input.rows).sum(), Vec::new())),
            _ => {}
        }
        let input = inputs.pop()?;
        let at_most = |rows: Option<usize>| rows.map_or(input.rows, |rows| input.rows.min(rows as f64));
        let rows = match plan {
            LogicalPlan::SubqueryAlias(_) => return Some(input),
            LogicalPlan::Projection(step) => return Some(input.projected(&step.expr, step.input.schema())),
            LogicalPlan::Aggregate(aggregate) => return Some(input.grouped(aggregate)),
            LogicalPlan::Filter(filter) => input.rows * input.share_passing(filter, session),
            LogicalPlan::Window(_) => input.rows,
            LogicalPlan::Sort(sort) => at_most(sort.fetch),
            LogicalPlan::Limit(limit) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(rows)) => at_most(rows),
                _ => input.rows,
            },
            _ => return None,
        };
        Some(Self::new(rows, input.origins))
    }

    fn share_passing(&self, filter: &Filter, session: &dyn Session) -> f64 {
        let try_on_sample = |condition| self.sample.as_ref()?.share_passing(condition, filter.input.schema(), session);
        try_on_sample(&filter.predicate).unwrap_or_else(|| {
            let shares = split_conjunction(&filter.predicate).into_iter().filter_map(try_on_sample);
            UNKNOWN_SHARE * shares.product::<f64>()
        })
    }

    fn grouped(&self, aggregate: &Aggregate) -> Self {
        let keys = self.projected(&aggregate.group_expr, aggregate.input.schema());
        let values = |origin: &Option<Rc<Origin>>| origin.as_ref().map_or(self.rows.sqrt(), |origin| origin.distinct());
        let groups: f64 = keys.origins.iter().map(values).product();
        Self::new(groups.min(self.rows), keys.origins)
    }

    pub fn of_join(join: &Join, left: &Self, right: &Self) -> Self {
        let origins = |(of_left, of_right): &(Expr, Expr)| {
            [left.origin(of_left, join.left.schema()), right.origin(of_right, join.right.schema())]
        };
        let keys: Vec<KeyOrigins> = join.on.iter().map(origins).collect();
        let pairs = matching_pairs(&keys, join.filter.is_some(), [left.rows, right.rows]);
        let both = || {
            let mut origins = left.origins.clone();
            origins.resize(join.left.schema().fields().len(), None);
            origins.extend_from_slice(&right.origins);
            origins
        };
        match join.join_type {
            JoinType::Inner => Self::new(pairs, both()),
            JoinType::Left => Self::new(pairs.max(left.rows), both()),
            JoinType::Right => Self::new(pairs.max(right.rows), both()),
            JoinType::Full => Self::new(pairs.max(left.rows).max(right.rows), both()),
            JoinType::LeftSemi => Self::new(pairs.min(left.rows), left.origins.clone()),
            JoinType::RightSemi => Self::new(pairs.min(right.rows), right.origins.clone()),
            JoinType::LeftAnti | JoinType::LeftMark => Self::new(left.rows, left.origins.clone()),
            JoinType::RightAnti | JoinType::RightMark => Self::new(right.rows, right.origins.clone()),
        }
    }
}
