//! Plans a view as it was defined at the start of a span, over its tables as they were at the end.
//!
//! A materialized view that was behind had seen less than its inputs held, so the span beneath it runs between its last
//! refreshes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, TableScan};
use evenkeel_error::Code;
use evenkeel_incremental::TableSpan;
use evenkeel_store::{Definition, Object, ObjectId, Version};

use super::base::Base;
use super::numbered;
use crate::catalog::marks::Marks;
use crate::catalog::{self, Binding, BoundQuery, Details, Refreshed};
use crate::layout::{Follow, Layout};
use crate::query::{self, Provider, Resolver};
use crate::sql::{
    self, CatalogFunction, Name, ObjectKind, PlannedQuery, Planner, Privilege, Read, Reference, Relation, Relations,
    SqlFunction, Timeline,
};
use crate::work::{Work, in_dialect};
use crate::{Error, Result};

/// Materialized views can be stacked without limit, and here each stands for its query.
const MOST_NESTED_VIEWS: usize = 64;

/// The versions (`from`, `to`].
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub from: Version,
    pub to: Version,
}

/// A commit that changed what a view or a function computes.
#[derive(Clone)]
pub(super) struct Redefinition {
    pub version: Version,
    pub object: Arc<Object>,
    pub old_text: String,
    pub new_text: String,
}

pub(super) struct Past<'a> {
    work: &'a Work,
    asked: Span,
    /// Whether a materialized view stands for its query, and not for its stored rows.
    opens_views: bool,
    /// What this commit did to the tables is part of a deployment, and is not traced.
    deployed: Option<Version>,
    depth: Cell<usize>,
    bases: RefCell<Vec<Base>>,
    redefinitions: RefCell<BTreeMap<(Version, ObjectId), Redefinition>>,
}

impl<'a> Past<'a> {
    pub fn opening(work: &'a Work, asked: Span, deployed: Option<Version>) -> Self {
        let (depth, bases, redefinitions) = Default::default();
        Self { work, asked, opens_views: true, deployed, depth, bases, redefinitions }
    }

    /// Reads what a query would have read at that version.
    pub fn at(work: &'a Work, version: Version) -> Self {
        Self { opens_views: false, ..Self::opening(work, Span { from: version, to: version }, None) }
    }

    pub fn rows(&self, id: ObjectId) -> Result<PlannedQuery> {
        let definition = self.definition(&self.object(id)?, self.asked)?;
        let columns = definition.table.iter().flat_map(|table| &table.columns);
        let columns = columns.map(|column| (column.id, column.name.clone())).collect();
        let name = catalog::filed_name(ObjectKind::Table, &Name::bare("explained"));
        let query = BoundQuery {
            sql: "SELECT * FROM explained".into(),
            names: Vec::new(),
            bindings: vec![Binding { name, object: id, columns, broken: None }],
            dialect: self.work.dialect(),
        };
        self.plan(&query, &self.work.session, self.asked)
    }

    /// Those that planning has met, the earliest first.
    pub fn redefinitions(&self) -> Vec<Redefinition> {
        self.redefinitions.borrow().values().cloned().collect()
    }

    pub fn bases(&self) -> Vec<Base> {
        self.bases.borrow().clone()
    }

    pub fn span_of(&self, scan: &TableScan) -> Result<Option<TableSpan>> {
        let Ok(provider) = source_as_provider(&scan.source) else { return Ok(None) };
        let Some(Provider { table, layout, .. }) = Provider::of(provider.as_ref()) else { return Ok(None) };
        let bases = self.bases.borrow();
        let base =
            bases.iter().find(|it| it.table.object().id == table.object().id && it.table.version() == table.version());
        base.map(|base| base.span(layout, self.work.zone())).transpose()
    }

    fn plan(&self, query: &BoundQuery, session: &Arc<SessionState>, span: Span) -> Result<PlannedQuery> {
        if self.depth.get() > MOST_NESTED_VIEWS {
            return Err(Code::NotSupported.error(format!("its views are nested more than {MOST_NESTED_VIEWS} deep")));
        }
        let parsed = sql::parse_query(&query.sql)?;
        let session = in_dialect(session, query.dialect);
        let scope = Scope { past: self, query, session: &session, span, present: Resolver::new(self.work) };
        self.depth.set(self.depth.get() + 1);
        let read = numbered(span.to);
        let planner = Planner::new(&session, &scope, self.work.txn.base().version as u64).reading(&read);
        let planned = planner.query_as(&parsed, &query.names);
        self.depth.set(self.depth.get() - 1);
        planned.map_err(Error::without_place)
    }

    fn object(&self, id: ObjectId) -> Result<Arc<Object>> {
        let snapshot = self.work.txn.base();
        let found = snapshot.get(id).or_else(|| snapshot.dropped().find(|object| object.id == id));
        found.cloned().ok_or_else(|| Code::NotSupported.error("something that the query read has been dropped"))
    }

    /// The one in force at the start of the span. Those that follow within it are noted.
    fn definition(&self, object: &Arc<Object>, span: Span) -> Result<Definition> {
        if object.defined <= span.from {
            return Ok(object.definition.as_ref().clone());
        }
        let all = self.work.db.store.definitions(object.id)?;
        let first = all.range(..=span.from).next_back().or(all.first_key_value());
        let (&made, first) = first.ok_or_else(|| Error::internal(format!("{} has no definition", object.name())))?;
        let mut old: &Details = first.details.get()?;
        for (&version, definition) in all.range(made + 1..).take_while(|(version, _)| **version <= span.to) {
            let new: &Details = definition.details.get()?;
            if !computes_alike(old, new) {
                let redefinition =
                    Redefinition { version, object: object.clone(), old_text: text_of(old), new_text: text_of(new) };
                self.redefinitions.borrow_mut().insert((version, object.id), redefinition);
            }
            old = new;
        }
        Ok(first.clone())
    }

    /// The version of its inputs that a materialized view showed.
    fn last_refresh(&self, view: &Object, version: Version) -> Result<Version> {
        for page in self.work.db.store.log_pages(Some(view.id), 0..=version, true) {
            for entry in page? {
                let refreshed = entry.note.as_deref().map(serde_json::from_str::<Refreshed>).transpose()?;
                if refreshed.is_some_and(|it| it.error.is_none()) {
                    return Ok(entry.version);
                }
            }
        }
        Ok(version)
    }

    fn base(&self, object: &Arc<Object>, binding: &Binding, span: Span) -> Result<Base> {
        let txn = &self.work.txn;
        let access = self.work.access();
        // A contribution tells about the values of every table that it comes from, and not only of the one that changed.
        if self.opens_views && !access.holds(Privilege::Select, object) {
            return Err(
                access.refusal("explain a change without the privilege SELECT on all the tables under its view")
            );
        }
        // A refresh can be older than retention while the version that was asked for is not.
        let readable = |seen: Version, asked: Version| {
            query::version_of(txn, object, &numbered(seen))
                .or_else(|_| query::version_of(txn, object, &numbered(asked)))
        };
        let from = readable(span.from, self.asked.from)?;
        let to = self.deployed.map_or(span.to, |deployed| span.to.min(deployed - 1));
        let to = readable(to, self.asked.to)?.max(from);

        let mut table = txn.table_of(object)?;
        if binding.columns.iter().any(|(id, _)| table.def().column(*id).is_err()) {
            table = table.as_it_was(from)?;
        }
        let mut bases = self.bases.borrow_mut();
        let rank = bases.iter().position(|base| base.table.object().id == object.id).unwrap_or(bases.len()) as u32;
        let base = Base { table: table.at(to), from, is_logged: from >= txn.store().horizon(object)?.version, rank };
        if !bases.iter().any(|known| known.rank == rank && known.table.version() == to) {
            bases.push(base.clone());
        }
        Ok(base)
    }
}

fn computes_alike(old: &Details, new: &Details) -> bool {
    let zone = |details: &Details| details.view().map(|view| view.time_zone.clone());
    old.query() == new.query() && zone(old) == zone(new) && old.overloads() == new.overloads()
}

fn text_of(details: &Details) -> String {
    let bodies = || details.overloads().iter().map(|it| it.body.as_str()).collect::<Vec<_>>().join("; ");
    details.query().map_or_else(bodies, |query| query.sql.clone())
}

/// Resolves the names of one stored query.
struct Scope<'a> {
    past: &'a Past<'a>,
    query: &'a BoundQuery,
    session: &'a Arc<SessionState>,
    span: Span,
    present: Resolver<'a>,
}

impl Scope<'_> {
    fn stored(&self, object: &Arc<Object>, binding: &Binding, reference: &Reference) -> Result<Relation> {
        let table = self.past.base(object, binding, self.span)?.table;
        let layout = Layout::new(&query::bound_columns(&table, Some(binding)), sql::time_zone(self.session));
        let marks = Marks::of(&self.past.work.txn, object)?;
        let provider = Provider::rows(table, layout.with_hidden(&reference.hidden, false));
        if self.past.opens_views && provider.layout.shows_commits() {
            return Err(Code::NotSupported.error("its query reads _version or _committed_at"));
        }
        Ok(provider.following(Follow::Never, marks).into_relation())
    }
}

impl Relations for Scope<'_> {
    fn resolve(&self, reference: &Reference) -> Result<Relation> {
        let Self { past, span, .. } = *self;
        let unsupported = |what: &str| Code::NotSupported.error(format!("its query reads {what} {}", reference.name));
        let binding = self.query.binding(ObjectKind::Table, &reference.name).ok_or_else(|| unsupported("the table"))?;
        if reference.read != numbered(span.to) && reference.read != Read::Lookup {
            return Err(unsupported("the past of"));
        }
        let object = past.object(binding.object)?;
        let planned = match Details::of(&object)? {
            Details::Stream(_) => return Err(unsupported("the stream")),
            Details::View(_) => {
                let definition = past.definition(&object, span)?;
                let query = definition.details.get::<Details>()?.query().ok_or_else(|| unsupported("the view"))?;
                past.plan(query, self.session, span)?
            }
            Details::MaterializedView(_) if past.opens_views => {
                let definition = past.definition(&object, span)?;
                let view = definition.details.get::<Details>()?.view().ok_or_else(|| unsupported("the view"))?;
                let seen =
                    Span { from: past.last_refresh(&object, span.from)?, to: past.last_refresh(&object, span.to)? };
                let planned = past.plan(&view.query, &past.work.db.started_session(&view.time_zone)?, seen)?;
                as_bound(planned, &definition, binding)?
            }
            _ => return self.stored(&object, binding, reference),
        };
        query::check_size(&object, &planned.plan)?;
        Ok(planned.into())
    }

    fn functions(&self, name: &Name) -> Result<Vec<Arc<SqlFunction>>> {
        let Some(binding) = self.query.binding(ObjectKind::Function, name) else { return Ok(Vec::new()) };
        let definition = self.past.definition(&self.past.object(binding.object)?, self.span)?;
        Ok(definition.details.get::<Details>()?.overloads().to_vec())
    }

    fn catalog_functions(&self, name: &str) -> Vec<CatalogFunction> {
        self.present.catalog_functions(name)
    }

    fn timeline(&self) -> Timeline {
        Provider::TIMELINE
    }
}

/// A materialized view's query, with only the columns that its reader knows of, under the names that it knows.
fn as_bound(planned: PlannedQuery, view: &Definition, binding: &Binding) -> Result<PlannedQuery> {
    let stored = view.table.iter().flat_map(|table| &table.columns);
    let columns = planned.plan.schema().columns();
    let mut exprs = Vec::new();
    let mut types = Vec::new();
    for (id, name) in &binding.columns {
        let Some(at) = stored.clone().position(|column| column.id == *id).filter(|at| *at < columns.len()) else {
            continue;
        };
        exprs.push(Expr::Column(columns[at].clone()).alias(name));
        types.push(planned.types[at].clone());
    }
    let plan = LogicalPlanBuilder::from(planned.plan).project(exprs)?.build()?;
    Ok(PlannedQuery { plan, types, ..planned })
}
