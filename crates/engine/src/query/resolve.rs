//! Tells the planner what each name in a statement stands for.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use evenkeel_store::{Column, Object, ObjectId, Table, Transaction, Version};

use super::index::Index;
use super::origin::with_origins;
use super::{Provider, Rows, direct, execute, files, past, stream, withheld};
use crate::catalog::marks::Marks;
use crate::catalog::{self, Binding, BoundQuery, Details, SqlColumn};
use crate::client::Backend;
use crate::layout::{Follow, Layout};
use crate::sql::{
    self, CatalogFunction, ObjectKind, PlannedQuery, Planner, Read, Reference, Relation, Relations, SqlFunction,
    Timeline,
};
use crate::work::{Consumption, Due, Seen, SelfDescription, Sight, Sightings, Work, in_dialect};
use crate::{Error, Result};

/// Views on views on views...
const MOST_NESTED_VIEWS: usize = 64;
/// A view stands for its query at each mention, so views that each read the last twice double at every step.
const MOST_TABLES_UNDER_A_VIEW: usize = 4096;

/// The catalog's functions that give one value in every session of a materialized view.
const ALLOWED_IN_VIEWS: [&str; 4] = ["current_catalog", "current_database", "current_schema", "version"];

/// What a statement turned out to read.
#[derive(Default)]
pub(crate) struct Found {
    pub objects: BTreeSet<ObjectId>,
    /// What the statement's own names stand for.
    pub bindings: Vec<Binding>,
    /// The tables and materialized views that it reads, also through plain views.
    pub inputs: BTreeSet<ObjectId>,
    /// The streams that writing its result consumes.
    pub consumed: Vec<Consumption>,
    /// The first thing read that a view cannot follow by its changes, and the first that it cannot read at all.
    pub not_incremental: Option<String>,
    pub not_in_views: Option<String>,
    /// Whether it reads a range that retention shortens as time passes.
    pub reads_history: bool,
    /// The views that must be refreshed before it can be planned.
    pub overdue: BTreeSet<ObjectId>,
    pub notices: Vec<String>,
    sights: Vec<(ObjectId, Sight)>,
}

impl Found {
    /// Ask for it once the statement has been run.
    pub fn sightings(&self) -> Sightings {
        let mut sightings = Sightings::default();
        self.sights.iter().for_each(|(table, sight)| sightings.add(*table, sight.seen()));
        let others = self.objects.iter().filter(|id| self.sights.iter().all(|(table, _)| table != *id));
        others.for_each(|&id| sightings.add(id, Seen::Whole));
        sightings
    }
}

pub(crate) struct Resolver<'a> {
    pub(super) work: &'a Work,
    pub(super) session: &'a SessionState,
    /// Set while views are being refreshed or checked, when each is read as it stands.
    raw: bool,
    /// Reads every table at this version, whether or not retention still promises it.
    pinned: Option<Version>,
    meter: Arc<AtomicU64>,
    settled: OnceCell<Work>,
    /// If set, an overdue view that is not among these ends the planning. The caller commits its refresh and plans
    /// again, so that later reads need not repeat the refresh. Otherwise that happens on a fork.
    refreshed: Option<&'a BTreeSet<ObjectId>>,
    /// As `settled`, with the overdue views refreshed too.
    caught_up: OnceCell<Work>,
    description: OnceCell<Arc<dyn SelfDescription>>,
    /// The bindings of the stored queries that are being planned, innermost last.
    scopes: RefCell<Vec<Vec<Binding>>>,
    /// What the statement's own names stood for, when a stored query is bound again.
    earlier: &'a [Binding],
    found: RefCell<Found>,
}

impl<'a> Resolver<'a> {
    pub fn new(work: &'a Work) -> Self {
        let (meter, settled, description, scopes, found) = Default::default();
        Self {
            work,
            session: &work.session,
            raw: false,
            pinned: None,
            meter,
            settled,
            refreshed: None,
            caught_up: OnceCell::new(),
            description,
            scopes,
            earlier: &[],
            found,
        }
    }

    /// For a materialized view's own query, which has a session of its own.
    pub fn for_view(work: &'a Work, session: &'a SessionState) -> Self {
        Self { session, raw: true, ..Self::new(work) }
    }

    pub fn reporting_overdue(self, refreshed: Option<&'a BTreeSet<ObjectId>>) -> Self {
        Self { refreshed, ..self }
    }

    pub fn pinned(self, version: Version) -> Self {
        Self { pinned: Some(version), ..self }
    }

    /// The names that `earlier` knows keep their meaning, and any others are looked up.
    pub fn rebinding(self, earlier: &'a [Binding]) -> Self {
        Self { earlier, ..self }
    }

    pub fn metered(self, meter: &Arc<AtomicU64>) -> Self {
        Self { meter: meter.clone(), ..self }
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner::new(self.session, self, self.work.txn.base().version as u64)
    }

    pub fn run(&self, plan: &LogicalPlan) -> Result<Rows> {
        match direct::run(self.session, plan) {
            Some(rows) => Ok(Rows::of(rows)),
            None => execute(&self.work.db, self.session, &evenkeel_incremental::correct(plan)?),
        }
    }

    /// A result's columns, with their tables for a client of PostgreSQL's protocol. A view would lead it to the wrong ones.
    pub fn traced(&self, plan: &LogicalPlan, schema: SchemaRef) -> SchemaRef {
        let state = self.work.txn.state();
        let is_wanted = Backend::of(self.session).is_some_and(|backend| backend.client.wants_origins);
        let is_view = |&id: &ObjectId| state.get(id).is_some_and(|it| catalog::kind(it) == Some(ObjectKind::View));
        if is_wanted && !self.found.borrow().objects.iter().any(is_view) {
            with_origins(state, plan, &schema)
        } else {
            schema
        }
    }

    pub fn finish(self) -> Found {
        self.found.into_inner()
    }

    /// Plans a view's stored query.
    pub fn bound(&self, query: &BoundQuery) -> Result<PlannedQuery> {
        self.bound_in(query, self.session, &Read::Current)
    }

    fn bound_in(&self, query: &BoundQuery, session: &SessionState, read: &Read) -> Result<PlannedQuery> {
        if self.scopes.borrow().len() >= MOST_NESTED_VIEWS {
            return Err(Error::limit(format!("views are nested more than {MOST_NESTED_VIEWS} deep")));
        }
        let parsed = sql::parse_query(&query.sql)?;
        self.scopes.borrow_mut().push(query.bindings.clone());
        let mut session = Cow::Borrowed(session);
        if sql::dialect(&session) != query.dialect {
            sql::set_dialect(session.to_mut(), query.dialect);
        }
        let scoped = Scoped { resolver: self, session: &session };
        let planned = Planner::new(&session, &scoped, self.work.txn.base().version as u64)
            .reading(read)
            .query_as(&parsed, &query.names);
        self.scopes.borrow_mut().pop();
        planned.map_err(Error::without_place)
    }

    /// Inside a transaction, a view shows the writes made so far.
    fn transaction_for(&self, object: &Object) -> Result<&Transaction> {
        if !self.raw {
            let mut overdue = catalog::overdue_for(self.work.txn.state(), object, self.work.db.store.now())?;
            overdue.retain(|id| self.refreshed.is_none_or(|refreshed| !refreshed.contains(id)));
            if !overdue.is_empty() {
                return self.catch_up(overdue);
            }
        }
        if self.raw
            || self.work.is_pristine()
            || !(catalog::is_refreshed(object) || catalog::writer(self.work.txn.state(), object).is_some())
        {
            return Ok(&self.work.txn);
        }
        match self.settled.get() {
            Some(settled) => Ok(&settled.txn),
            None => (self.work.db.above.settled)(self.work).map(|settled| &self.settled.get_or_init(|| settled).txn),
        }
    }

    fn catch_up(&self, overdue: BTreeSet<ObjectId>) -> Result<&Transaction> {
        if self.refreshed.is_some() {
            self.found.borrow_mut().overdue.extend(overdue);
            return Err(Error::internal("a view is overdue"));
        }
        if let Some(fork) = self.caught_up.get() {
            return Ok(&fork.txn);
        }
        let mut fork = self.work.clone();
        for id in catalog::all_overdue(fork.txn.state(), fork.db.store.now(), i64::MAX)? {
            fork.due.entry(id).or_insert(Due::Scheduled);
        }
        let fork = (fork.db.above.settled)(&fork)?;
        Ok(&self.caught_up.get_or_init(|| fork).txn)
    }

    /// What a name stood for when the query that is being planned was bound, if it was.
    fn binding(&self, kind: ObjectKind, name: &sql::Name) -> Option<Binding> {
        let among = |bindings: &[Binding]| Binding::among(bindings, kind, name).cloned();
        match self.scopes.borrow().last() {
            Some(scope) => among(scope),
            None => among(self.earlier).inspect(|binding| self.note(binding.clone())),
        }
    }

    /// Whether a name without a binding may be looked up. A deployment binds the callers of its functions last.
    fn looks_up_names(&self) -> bool {
        self.scopes.borrow().is_empty() || self.work.is_deploying
    }

    fn note(&self, binding: Binding) {
        let mut found = self.found.borrow_mut();
        if self.scopes.borrow().is_empty() && !found.bindings.contains(&binding) {
            found.bindings.push(binding);
        }
    }

    /// What a name stands for on the search path, and what a binding of it is called.
    fn locate(&self, kind: ObjectKind, name: &sql::Name) -> (sql::Name, evenkeel_store::Name) {
        let located = self.work.search_path().locate(self.work.txn.state(), kind, name);
        let is_found_by_path = name.schema.is_none() && located.schema.is_some();
        let key =
            if is_found_by_path { catalog::found_by_path(kind, &name.name) } else { catalog::filed_name(kind, name) };
        (located, key)
    }

    fn description(&self) -> Arc<dyn SelfDescription> {
        self.description.get_or_init(|| (self.work.db.above.describe)(self.work)).clone()
    }

    /// The system's schema that a name can only be in. A user's table may have the name of one in `pg_catalog`.
    fn system_schema<'n>(&self, name: &'n sql::Name) -> Option<&'n str> {
        let is_users = || {
            let filed = catalog::qualify(&self.locate(ObjectKind::Table, name).0);
            let exists = self.looks_up_names() && self.work.txn.state().find(&filed).is_some();
            exists || self.binding(ObjectKind::Table, name).is_some()
        };
        match name.schema.as_deref() {
            Some(schema) => {
                [catalog::SYSTEM, catalog::INFORMATION_SCHEMA, catalog::PG_CATALOG].contains(&schema).then_some(schema)
            }
            None => (name.name.starts_with("pg_") && !is_users()).then_some(catalog::PG_CATALOG),
        }
    }

    fn find(&self, reference: &Reference) -> Result<(Arc<Object>, Option<Binding>)> {
        let snapshot = self.work.txn.state();
        if let Some(binding) = self.binding(ObjectKind::Table, &reference.name) {
            if let Some(cause) = &binding.broken {
                return Err(Error::invalid(cause.clone()));
            }
            return Ok((snapshot.object(binding.object)?.clone(), Some(binding)));
        }
        if !self.looks_up_names() {
            return Err(Error::internal(format!("a view does not know what {} stands for", reference.name)));
        }
        let (located, name) = self.locate(ObjectKind::Table, &reference.name);
        if let Some(dropped) = past::dropped_at_tag(snapshot, &located, &reference.read) {
            return Ok((dropped.clone(), None));
        }
        let object = catalog::find(snapshot, &located)?;
        let columns = object.definition.table.iter().flat_map(|table| &table.columns);
        let columns = columns.map(|column| (column.id, column.name.clone())).collect();
        self.note(Binding { name, object: object.id, columns, broken: None });
        Ok((object.clone(), None))
    }

    fn resolve_in(&self, reference: &Reference, session: &SessionState) -> Result<Relation> {
        let zone = sql::time_zone(session);
        if self.system_schema(&reference.name).is_some()
            && let Some(relation) = self.description().relation(&reference.name, reference.dialect, zone)?
        {
            self.found.borrow_mut().not_in_views.get_or_insert(reference.name.to_string());
            return match (&reference.read, &reference.partitions) {
                (Read::Current, None) => Ok(relation),
                _ => Err(Error::invalid(format!("{} has only its present rows", reference.name))),
            };
        }
        let (object, binding) = self.find(reference)?;
        let resolve = || self.object(object.clone(), binding, reference, session);
        // A write has had its own table checked, and a stored query was checked for whoever made it.
        let is_checked = reference.is_target || !self.scopes.borrow().is_empty();
        if is_checked { resolve() } else { withheld::as_granted(self.work, &object, resolve) }
    }

    fn object(
        &self,
        object: Arc<Object>,
        binding: Option<Binding>,
        reference: &Reference,
        session: &SessionState,
    ) -> Result<Relation> {
        let zone = sql::time_zone(session);
        self.found.borrow_mut().objects.insert(object.id);
        let details = Details::of(&object)?;
        if let Details::Stream(stream) = details {
            self.found.borrow_mut().not_in_views.get_or_insert(catalog::describe(&object));
            let (provider, consumption) = stream::read(self.work, &object, stream, reference, zone)?;
            self.found.borrow_mut().consumed.extend(consumption);
            return Ok(provider.into_relation());
        }
        if reference.partitions.is_some() || matches!(reference.read, Read::Snapshot | Read::Reset) {
            return Err(Error::invalid(format!(
                "PARTITION, @snapshot() and @reset() are for streams, not for {}",
                catalog::describe(&object)
            )));
        }
        match (details, &reference.read) {
            (Details::Pipeline(_), _) => {
                let output = self.work.txn.state().object(catalog::output(&object).unwrap_or_default())?;
                Err(Error::invalid(format!(
                    "{} keeps no rows: read its output, {}",
                    catalog::describe(&object),
                    output.name()
                )))
            }
            (Details::View(_), Read::History(_) | Read::Incr(_)) => Err(Error::invalid(format!(
                "{} keeps no rows, so it has no changes: make it a materialized view",
                catalog::describe(&object)
            ))),
            (Details::View(query), read) => {
                self.work.txn.read(object.id)?;
                let planned = self.bound_in(query, session, read)?;
                check_size(&object, &planned.plan)?;
                Ok(planned.into())
            }
            (Details::MaterializedView(view), read @ Read::SourceTime(_)) => {
                let own = self.work.db.session(&view.time_zone)?;
                Ok(self.bound_in(&view.query, &own, read)?.into())
            }
            _ => self.stored(&object, binding.as_ref(), reference, session),
        }
    }

    fn stored(
        &self,
        object: &Arc<Object>,
        binding: Option<&Binding>,
        reference: &Reference,
        session: &SessionState,
    ) -> Result<Relation> {
        let (txn, zone) = (self.transaction_for(object)?, sql::time_zone(session));
        let table =
            if object.dropped.is_some() { txn.table_of(object)? } else { txn.table(object.id)? }.metered(&self.meter);
        self.found.borrow_mut().inputs.insert(object.id);
        let sight = Sight::default();
        self.found.borrow_mut().sights.push((object.id, sight.clone()));
        let layout = |table: &Table| Layout::new(&bound_columns(table, binding), zone);
        let marks = Marks::of(txn, table.object())?;
        if !matches!(reference.read, Read::Current | Read::Lookup) {
            self.found.borrow_mut().not_incremental.get_or_insert(format!("it reads the past of {}", object.name()));
            self.found.borrow_mut().reads_history = true;
            // A stored query keeps to the columns that it was bound to, whatever the table had then.
            let reading = past::Reading {
                txn,
                planner: self.planner(),
                hidden: &reference.hidden,
                old_columns: binding.is_none(),
            };
            let mut provider = reading.provider(table, &reference.read, layout)?;
            provider.marks = marks;
            return Ok(provider.into_relation());
        }
        if !self.raw
            && let Some(warning) = catalog::check_readable(txn.state(), table.object())?
        {
            self.found.borrow_mut().notices.push(warning);
        }
        let table = self.pinned.map_or_else(|| table.clone(), |version| table.at(version));
        let layout = layout(&table).with_hidden(&reference.hidden, false);
        if layout.shows_commits() {
            self.found
                .borrow_mut()
                .not_incremental
                .get_or_insert("it reads _version or _committed_at, which come from the clock".into());
            if table.object().written == txn.state().version {
                txn.need_exact_version();
            }
        }
        let follow = if reference.read == Read::Lookup { Follow::Lookup } else { Follow::Appends };
        let indexes = if self.raw { Vec::new() } else { Index::current(txn, &table, &self.meter)? };
        let mut provider = Provider::rows(table, layout).following(follow, marks).with_indexes(indexes);
        // Inside a transaction, the rows of a view or of a pipeline's output depend on more than their own keys.
        let is_derived = catalog::is_refreshed(object) || catalog::writer(txn.state(), object).is_some();
        provider.sight = (!is_derived).then_some(sight);
        Ok(provider.into_relation())
    }
}

pub(crate) fn check_size(view: &Object, plan: &LogicalPlan) -> Result<()> {
    let mut tables = 0;
    plan.apply_with_subqueries(|step| {
        tables += usize::from(step.inputs().is_empty());
        Ok(if tables > MOST_TABLES_UNDER_A_VIEW { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    if tables > MOST_TABLES_UNDER_A_VIEW {
        return Err(Error::limit(format!(
            "{} reads more than {MOST_TABLES_UNDER_A_VIEW} tables through other views; materialize some of those",
            catalog::describe(view)
        )));
    }
    Ok(())
}

/// A column's default for so many rows. One that gives another value each time, such as `uuid()`, is evaluated for each.
pub(crate) fn default_values(work: &Work, column: &Column, rows: usize) -> Result<ArrayRef> {
    let session = in_dialect(&work.session, column.default_dialect());
    let resolver = Resolver { session: &session, ..Resolver::new(work) };
    let evaluate = || resolver.planner().evaluate(column.default.as_deref().unwrap_or("NULL"));
    let first = evaluate()?;
    if rows == 1 || evaluate()? == first && evaluate()? == first {
        return Ok(first.to_array_of_size(rows)?);
    }
    Ok(ScalarValue::iter_to_array((0..rows).map(|_| evaluate()).collect::<Result<Vec<_>>>()?)?)
}

/// The table's columns, or those that a stored query was bound to, under the names that it knows.
pub(crate) fn bound_columns(table: &Table, binding: Option<&Binding>) -> Vec<Column> {
    let Some(binding) = binding else { return table.def().columns.clone() };
    let column = |(id, name): &(u32, String)| {
        let mut column = table.def().column(*id).ok()?.clone();
        column.name.clone_from(name);
        Some(column)
    };
    binding.columns.iter().filter_map(column).collect()
}

impl Relations for Resolver<'_> {
    fn resolve(&self, reference: &Reference) -> Result<Relation> {
        self.resolve_in(reference, self.session)
    }

    fn files(&self, path: &str, options: &sql::Options) -> Result<Relation> {
        if self.raw {
            return Err(sql::stored_query_of_files());
        }
        let (relation, notices) = files::relation(self.work, path, options, sql::time_zone(self.session))?;
        self.found.borrow_mut().not_in_views.get_or_insert("files".into());
        notices.into_iter().for_each(|notice| self.notice(notice));
        Ok(relation)
    }

    fn functions(&self, name: &sql::Name) -> Result<Vec<Arc<SqlFunction>>> {
        let (located, key) = self.locate(ObjectKind::Function, name);
        let found = self.work.txn.state().find(&catalog::filed_name(ObjectKind::Function, &located));
        let id = match (self.binding(ObjectKind::Function, name), found) {
            (Some(binding), _) => binding.object,
            (None, Some(function)) if self.looks_up_names() => {
                self.note(Binding { name: key, object: function.id, columns: Vec::new(), broken: None });
                function.id
            }
            (None, _) => return Ok(Vec::new()),
        };
        self.found.borrow_mut().objects.insert(id);
        Ok(Details::of(self.work.txn.read(id)?)?.overloads().to_vec())
    }

    fn catalog_functions(&self, name: &str) -> Vec<CatalogFunction> {
        let overloads = self.description().functions(name);
        if !overloads.is_empty() && !ALLOWED_IN_VIEWS.contains(&name) {
            self.found.borrow_mut().not_in_views.get_or_insert(format!("{name}()"));
        }
        overloads
    }

    fn is_postgres_catalog(&self, name: &sql::Name) -> bool {
        self.system_schema(name) == Some(catalog::PG_CATALOG)
    }

    fn notice(&self, text: String) {
        let notices = &mut self.found.borrow_mut().notices;
        if !notices.contains(&text) {
            notices.push(text);
        }
    }

    fn timeline(&self) -> Timeline {
        Provider::TIMELINE
    }
}

/// Resolves names for a stored query, in that query's session. Its notices were given when it was made.
struct Scoped<'a> {
    resolver: &'a Resolver<'a>,
    pub(super) session: &'a SessionState,
}

impl Relations for Scoped<'_> {
    fn resolve(&self, reference: &Reference) -> Result<Relation> {
        self.resolver.resolve_in(reference, self.session)
    }

    fn functions(&self, name: &sql::Name) -> Result<Vec<Arc<SqlFunction>>> {
        self.resolver.functions(name)
    }

    fn catalog_functions(&self, name: &str) -> Vec<CatalogFunction> {
        self.resolver.catalog_functions(name)
    }

    fn is_postgres_catalog(&self, name: &sql::Name) -> bool {
        self.resolver.is_postgres_catalog(name)
    }

    fn timeline(&self) -> Timeline {
        Provider::TIMELINE
    }
}
