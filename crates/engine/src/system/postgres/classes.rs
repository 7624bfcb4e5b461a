//! The relations of `pg_catalog` that describe schemas, tables, views, their columns and their indexes.

use std::collections::HashSet;

use super::constraints::{check_counts, tables_with_foreign_keys};
use super::granted::Granted;
use super::inventory::{Attribute, Class, KEY_CONSTRAINT, KEY_INDEX, PUBLIC_OID, VIEW_RULE};
use super::routines::collation_of;
use super::server::{BTREE_OID, HEAP_OID};
use super::shapes::oid_of;
use super::sheet::{Filled, Request};
use super::{Catalog, types};
use crate::Result;
use crate::catalog::{Details, part_oid};

pub(super) fn namespaces(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let inventory = catalog.inventory();
    let granted = Granted::of(catalog)?;
    request
        .sheet(&inventory.schemas)
        .set("oid", |schema| schema.oid)
        .set("nspname", |schema| &schema.name)
        .set("nspacl", |schema| granted.on_schema(schema))
        .all(&["nspowner"], inventory.owner)
        .finish()
}

fn indexed_tables(catalog: &Catalog) -> HashSet<i64> {
    catalog.inventory().classes.iter().filter_map(|class| Some(class.index()?.table)).collect()
}

pub(super) fn classes(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let inventory = catalog.inventory();
    let indexed = indexed_tables(catalog);
    let checks = check_counts(catalog);
    let linked = tables_with_foreign_keys(catalog);
    let granted = Granted::of(catalog)?;
    let is_wanted =
        |class: &&Class| request.admits_oid("oid", class.oid) && request.admits_text("relname", &class.name);
    let rows = |class: &Class| class.index().map_or(Some(class), |index| inventory.class(index.table))?.rows();
    request
        .sheet(inventory.classes.iter().filter(is_wanted))
        .set("oid", |class| class.oid)
        .set("relname", |class| &class.name)
        .set("relnamespace", |class| class.namespace)
        .set("relam", |class| match class.kind() {
            "i" => BTREE_OID,
            "v" => 0,
            _ => HEAP_OID,
        })
        .set("reltuples", |class| rows(class).map_or(-1, |rows| rows as i64))
        .set("relhasindex", |class| indexed.contains(&class.oid))
        .set("relpersistence", |class| if catalog.path.temporary.as_ref() == Some(&class.schema) { "t" } else { "p" })
        .set("relkind", |class| class.kind())
        .set("relnatts", |class| catalog.attributes(class).len())
        .set("relchecks", |class| checks.get(&class.oid).copied().unwrap_or(0))
        // PostgreSQL enforces a foreign key by triggers, and its tools look for none where there are no triggers.
        .set("relhastriggers", |class| linked.contains(&class.oid))
        .set("relacl", |class| granted.on_relation(class))
        .set("relhasrules", |class| is_view(class))
        .set("relreplident", |class| if ["r", "m"].contains(&class.kind()) { "d" } else { "n" })
        .all(&["relowner"], inventory.owner)
        .all(&["relispopulated"], true)
        .finish()
}

fn is_view(class: &Class) -> bool {
    class.object().is_some() && class.kind() != "r"
}

pub(super) struct Numbered<'a> {
    pub class: &'a Class,
    /// From 1.
    pub number: usize,
    pub column: &'a Attribute,
}

pub(super) fn columns_of<'a>(catalog: &'a Catalog, class: &'a Class) -> impl Iterator<Item = Numbered<'a>> {
    catalog.attributes(class).iter().zip(1..).map(move |(column, number)| Numbered { class, number, column })
}

pub(super) fn attributes(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let classes = catalog.inventory().classes.iter().filter(|class| request.admits_oid("attrelid", class.oid));
    let granted = Granted::of(catalog)?;
    let type_of = |it: &Numbered| types::of_declared(&it.column.sql_type);
    request
        .sheet(classes.flat_map(|class| columns_of(catalog, class)))
        .set("attrelid", |it| it.class.oid)
        .set("attname", |it| &it.column.name)
        .set("attnum", |it| it.number)
        .set("atttypid", |it| type_of(it).oid())
        .set("atttypmod", |it| types::modifier(&it.column.sql_type))
        .set("attlen", |it| types::size(&type_of(it)))
        .set("attbyval", |it| types::is_by_value(&type_of(it)))
        .set("attalign", |it| types::alignment(&type_of(it)))
        .set("attstorage", |it| types::storage(&type_of(it)))
        .set("attcollation", |it| collation_of(&type_of(it)))
        .set("attndims", |it| i32::from(it.column.sql_type.item().is_some()))
        .set("attnotnull", |it| it.column.not_null)
        .set("attacl", |it| granted.on_column(it.class, it.column))
        .set("atthasdef", |it| it.column.default.is_some())
        .all(&["attstattarget", "attcacheoff"], -1)
        .all(&["attislocal"], true)
        .finish()
}

pub(super) fn defaults(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let tables = catalog.inventory().relations().filter(|it| it.kind() == "r" && request.admits_oid("adrelid", it.oid));
    let has_default = |class: &&Class| {
        let def = class.object().and_then(|object| object.definition.table.as_ref());
        def.is_some_and(|def| def.columns.iter().any(|column| column.default.is_some()))
    };
    request
        .sheet(
            tables
                .filter(has_default)
                .flat_map(|table| columns_of(catalog, table))
                .filter(|it| it.column.default.is_some()),
        )
        .set("oid", |it| part_oid(it.class.oid, &it.column.id.to_string()))
        .set("adrelid", |it| it.class.oid)
        .set("adnum", |it| it.number)
        .set("adbin", |it| it.column.typed_default())
        .finish()
}

pub(super) fn indexes(catalog: &Catalog, request: &Request) -> Result<Filled> {
    request
        .sheet(catalog.inventory().indexes().filter(|(.., table)| request.admits_oid("indrelid", table.oid)))
        .set("indexrelid", |(class, ..)| class.oid)
        .set("indrelid", |(.., table)| table.oid)
        .set("indnatts", |(_, index, _)| index.columns.len())
        .set("indnkeyatts", |(_, index, _)| index.keys)
        .set("indisunique", |(_, index, _)| index.is_unique)
        .set("indisprimary", |(_, index, _)| index.is_primary)
        .set("indkey", |(_, index, table)| catalog.column_numbers(&index.columns, table))
        .set("indcollation", |(_, index, _)| vec![0; index.keys])
        .set("indclass", |(_, index, _)| vec![0; index.keys])
        .set("indoption", |(_, index, _)| vec![0; index.keys])
        .all(&["indimmediate", "indisvalid", "indisready", "indislive"], true)
        .finish()
}

/// A view's query is its one rule.
pub(super) fn rules(catalog: &Catalog, request: &Request) -> Result<Filled> {
    request
        .sheet(catalog.inventory().relations().filter(|class| is_view(class)))
        .set("oid", |view| view.oid + VIEW_RULE)
        .set("ev_class", |view| view.oid)
        .all(&["rulename"], "_RETURN")
        .all(&["ev_type"], "1")
        .all(&["ev_enabled"], "O")
        .all(&["is_instead"], true)
        .finish()
}

/// An object, by the relation that lists it and its OID there.
type Address = (i64, i64);

pub(super) fn dependencies(catalog: &Catalog, request: &Request) -> Result<Filled> {
    const NORMAL: &str = "n";
    const AUTOMATIC: &str = "a";
    const INTERNAL: &str = "i";
    let inventory = catalog.inventory();
    let [classes, schemas, rules, constraints, routines] =
        ["pg_class", "pg_namespace", "pg_rewrite", "pg_constraint", "pg_proc"].map(oid_of);
    let mut edges: Vec<(Address, Address, &str)> = Vec::new();
    for class in inventory.relations() {
        edges.push(((classes, class.oid), (schemas, class.namespace), NORMAL));
        let Some(object) = class.object().filter(|_| is_view(class)) else { continue };
        let rule = (rules, class.oid + VIEW_RULE);
        edges.push((rule, (classes, class.oid), INTERNAL));
        for named in Details::of(object)?.named() {
            edges.extend(inventory.class_of(named).map(|source| (rule, (classes, source.oid), NORMAL)));
            let called = inventory.routines.iter().filter(|routine| routine.object == named);
            edges.extend(called.map(|routine| (rule, (routines, routine.oid), NORMAL)));
        }
    }
    for (class, index, table) in inventory.indexes() {
        if index.is_unique {
            let constraint = (constraints, class.oid - KEY_INDEX + KEY_CONSTRAINT);
            edges.extend([(constraint, (classes, table.oid), AUTOMATIC), ((classes, class.oid), constraint, INTERNAL)]);
        } else {
            edges.push(((classes, class.oid), (classes, table.oid), AUTOMATIC));
        }
    }
    edges.extend(
        inventory.routines.iter().map(|routine| ((routines, routine.oid), (schemas, routine.namespace), NORMAL)),
    );
    request
        .sheet(edges)
        .set("classid", |(dependent, ..)| dependent.0)
        .set("objid", |(dependent, ..)| dependent.1)
        .set("refclassid", |(_, needed, _)| needed.0)
        .set("refobjid", |(_, needed, _)| needed.1)
        .set("deptype", |(.., kind)| *kind)
        .finish()
}

/// PostgreSQL's, so that pg_dump finds nothing to change.
pub(super) const PUBLIC_COMMENT: &str = "standard public schema";

pub(super) fn descriptions(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let classes = oid_of("pg_class");
    let mut comments: Vec<(Address, usize, &str)> = vec![((oid_of("pg_namespace"), PUBLIC_OID), 0, PUBLIC_COMMENT)];
    for class in catalog.inventory().relations() {
        let Some(own) = class.object().map(|it| &it.definition.comments).filter(|it| !it.is_empty()) else { continue };
        let subjects = columns_of(catalog, class).map(|it| (it.number, Some(it.column.name.as_str())));
        let commented = subjects.chain([(0, None)]).filter_map(|(number, column)| Some((number, own.get(column)?)));
        comments.extend(commented.map(|(number, text)| ((classes, class.oid), number, text)));
    }
    request
        .sheet(comments)
        .set("classoid", |(subject, ..)| subject.0)
        .set("objoid", |(subject, ..)| subject.1)
        .set("objsubid", |(_, number, _)| *number)
        .set("description", |(.., text)| *text)
        .finish()
}

fn of_kind<'a>(catalog: &'a Catalog, kind: &'a str) -> impl Iterator<Item = &'a Class> {
    catalog.inventory().classes.iter().filter(move |class| class.kind() == kind)
}

pub(super) fn tables(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let indexed = indexed_tables(catalog);
    request
        .sheet(of_kind(catalog, "r"))
        .set("schemaname", |table| &table.schema)
        .set("tablename", |table| &table.name)
        .set("hasindexes", |table| indexed.contains(&table.oid))
        .all(&["tableowner"], catalog.user())
        .all(&["hasrules", "hastriggers", "rowsecurity"], false)
        .finish()
}

pub(super) fn views(catalog: &Catalog, request: &Request) -> Result<Filled> {
    request
        .sheet(of_kind(catalog, "v").filter(|view| request.admits_text("viewname", &view.name)))
        .set("schemaname", |view| &view.schema)
        .set("viewname", |view| &view.name)
        .set("definition", |view| catalog.view_definition(view))
        .all(&["viewowner"], catalog.user())
        .finish()
}

pub(super) fn materialized_views(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let indexed = indexed_tables(catalog);
    request
        .sheet(of_kind(catalog, "m").filter(|view| request.admits_text("matviewname", &view.name)))
        .set("schemaname", |view| &view.schema)
        .set("matviewname", |view| &view.name)
        .set("hasindexes", |view| indexed.contains(&view.oid))
        .set("definition", |view| catalog.view_definition(view))
        .all(&["matviewowner"], catalog.user())
        .all(&["ispopulated"], true)
        .finish()
}

pub(super) fn index_definitions(catalog: &Catalog, request: &Request) -> Result<Filled> {
    request
        .sheet(catalog.inventory().indexes())
        .set("schemaname", |(class, ..)| &class.schema)
        .set("tablename", |(.., table)| &table.name)
        .set("indexname", |(class, ..)| &class.name)
        .set("indexdef", |(class, ..)| catalog.index_definition(class, false))
        .finish()
}

/// Only rows are counted.
pub(super) fn table_statistics(catalog: &Catalog, request: &Request) -> Result<Filled> {
    request
        .sheet(catalog.inventory().relations().filter(|class| class.rows().is_some()))
        .set("relid", |table| table.oid)
        .set("schemaname", |table| &table.schema)
        .set("relname", |table| &table.name)
        .set("n_live_tup", |table| table.rows())
        .finish()
}
