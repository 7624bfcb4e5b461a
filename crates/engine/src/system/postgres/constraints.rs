//! Primary keys and the constraints that are assertions, in `pg_catalog` and `information_schema`.

use std::collections::{BTreeSet, HashMap, HashSet};

use evenkeel_store::{ColumnId, Object, ObjectId, Snapshot};

use super::Catalog;
use super::information::{is_wanted, named};
use super::inventory::{Attribute, Class, KEY_CONSTRAINT, KEY_INDEX};
use super::sheet::{Filled, Request, Sheet};
use super::spelling::listed;
use crate::Result;
use crate::catalog::assertions::{self, PresentRule};
use crate::catalog::{self, Details};
use crate::sql::{self, ConstraintRule};
use crate::work::Access;

#[derive(Clone)]
pub(super) struct Constraint {
    pub oid: i64,
    pub schema: String,
    pub name: String,
    pub table: i64,
    pub columns: Vec<ColumnId>,
    pub kind: ConstraintType,
}

#[derive(Clone, PartialEq)]
pub(super) enum ConstraintType {
    PrimaryKey,
    Unique,
    Check(String),
    ForeignKey { table: i64, columns: Vec<ColumnId> },
}

impl Constraint {
    /// Those of the tables that the user sees, but for foreign keys to others.
    pub fn all(snapshot: &Snapshot, access: &Access, oids: &HashMap<ObjectId, i64>) -> Vec<Self> {
        let mut all = Vec::new();
        for table in snapshot.objects().filter(|it| access.can_see(it)) {
            let Some(details) = Details::of(table).ok().and_then(Details::table) else { continue };
            let own = |object: &Object, name: String, columns, kind| Self {
                oid: oids[&object.id] + KEY_CONSTRAINT,
                schema: table.name().schema.clone(),
                table: oids[&table.id],
                name,
                columns,
                kind,
            };
            if !details.primary_key.is_empty() {
                let name = format!("{}_pkey", table.name().name);
                all.push(own(table, name, details.primary_key.clone(), ConstraintType::PrimaryKey));
            }
            for (assertion, stored) in assertions::constraints(snapshot, table.id) {
                let present = assertions::present_rule(snapshot, assertion, stored).ok();
                let present = present.filter(|it| it.referenced.is_none_or(|parent| access.can_see(parent)));
                let parts = present.and_then(|present| parts(table, present, oids));
                all.extend(parts.map(|(columns, kind)| own(assertion, assertion.name().name.clone(), columns, kind)));
            }
        }
        all.sort_by(|a, b| (&a.schema, &a.name).cmp(&(&b.schema, &b.name)));
        all
    }

    /// The OID of the index that stands for a primary key or for `UNIQUE`.
    pub fn index(&self) -> i64 {
        self.oid - KEY_CONSTRAINT + KEY_INDEX
    }

    fn is_key(&self) -> bool {
        matches!(self.kind, ConstraintType::PrimaryKey | ConstraintType::Unique)
    }

    /// The table and the columns that a foreign key references.
    fn parent(&self) -> Option<(i64, &[ColumnId])> {
        if let ConstraintType::ForeignKey { table, columns } = &self.kind { Some((*table, columns)) } else { None }
    }

    /// The key that a foreign key references, if those columns are one.
    fn parent_key<'a>(&self, catalog: &'a Catalog) -> Option<&'a Self> {
        let (table, columns) = self.parent()?;
        let has_columns =
            |key: &Self| key.columns.len() == columns.len() && columns.iter().all(|it| key.columns.contains(it));
        catalog.inventory().constraints.iter().find(|key| key.is_key() && key.table == table && has_columns(key))
    }

    pub fn definition(&self, catalog: &Catalog) -> Option<String> {
        let list = |table, columns| {
            Some(listed(attributes(catalog, catalog.inventory().class(table)?, columns).map(|it| &it.name)))
        };
        let own = list(self.table, &self.columns)?;
        Some(match &self.kind {
            ConstraintType::PrimaryKey => format!("PRIMARY KEY ({own})"),
            ConstraintType::Unique => format!("UNIQUE ({own})"),
            ConstraintType::Check(condition) => format!("CHECK ({condition})"),
            ConstraintType::ForeignKey { table, columns } => {
                let parent = catalog.class_name(catalog.inventory().class(*table)?);
                format!("FOREIGN KEY ({own}) REFERENCES {parent}({})", list(*table, columns)?)
            }
        })
    }
}

fn parts(
    table: &Object,
    present: PresentRule,
    oids: &HashMap<ObjectId, i64>,
) -> Option<(Vec<ColumnId>, ConstraintType)> {
    let ids = |table: &Object, names: &[String]| catalog::ids_named(&table.table().ok()?.columns, names).ok();
    Some(match present.rule {
        ConstraintRule::Check(condition) => {
            let mut read = BTreeSet::new();
            let note = |name: &str| {
                read.extend(ids(table, &[name.to_owned()]).unwrap_or_default());
                None
            };
            sql::with_column_names(&condition, note).ok()?;
            (read.into_iter().collect(), ConstraintType::Check(condition))
        }
        ConstraintRule::Unique(columns) => (ids(table, &columns)?, ConstraintType::Unique),
        ConstraintRule::References { columns, referenced, .. } => {
            let parent = present.referenced?;
            let kind = ConstraintType::ForeignKey { table: oids[&parent.id], columns: ids(parent, &referenced)? };
            (ids(table, &columns)?, kind)
        }
    })
}

fn attributes<'a>(
    catalog: &'a Catalog,
    table: &'a Class,
    columns: &'a [ColumnId],
) -> impl Iterator<Item = &'a Attribute> {
    columns.iter().filter_map(|id| catalog.attributes(table).iter().find(|column| column.id == *id))
}

/// By the table's OID.
pub(super) fn check_counts(catalog: &Catalog) -> HashMap<i64, i64> {
    let mut counts = HashMap::new();
    for check in catalog.inventory().constraints.iter().filter(|it| matches!(it.kind, ConstraintType::Check(_))) {
        *counts.entry(check.table).or_default() += 1;
    }
    counts
}

/// At either end.
pub(super) fn tables_with_foreign_keys(catalog: &Catalog) -> HashSet<i64> {
    catalog.inventory().constraints.iter().filter_map(|it| Some([it.table, it.parent()?.0])).flatten().collect()
}

/// Each with its table. Those in another connection's temporary schema have none.
fn with_tables(catalog: &Catalog) -> impl Iterator<Item = (&Constraint, &Class)> {
    catalog.inventory().constraints.iter().filter_map(|it| Some((it, catalog.inventory().class(it.table)?)))
}

pub(super) fn in_pg_catalog(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let letter_if_foreign = |it: &Constraint, letter| if it.parent().is_some() { letter } else { " " };
    request
        .sheet(with_tables(catalog).filter(|(_, table)| request.admits_oid("conrelid", table.oid)))
        .set("oid", |(it, _)| it.oid)
        .set("conname", |(it, _)| &it.name)
        .set("connamespace", |(_, table)| table.namespace)
        .set("conrelid", |(_, table)| table.oid)
        .set(
            "conindid",
            |(it, _)| if it.is_key() { it.index() } else { it.parent_key(catalog).map_or(0, Constraint::index) },
        )
        .set("conkey", |(it, table)| catalog.column_numbers(&it.columns, table))
        .set("contype", |(it, _)| match it.kind {
            ConstraintType::PrimaryKey => "p",
            ConstraintType::Unique => "u",
            ConstraintType::Check(_) => "c",
            ConstraintType::ForeignKey { .. } => "f",
        })
        .set("conbin", |(it, _)| if let ConstraintType::Check(condition) = &it.kind { Some(condition) } else { None })
        .set("confrelid", |(it, _)| it.parent().map_or(0, |(table, _)| table))
        .set("confkey", |(it, _)| {
            let (table, columns) = it.parent()?;
            Some(catalog.column_numbers(columns, catalog.inventory().class(table)?))
        })
        .set("confupdtype", |(it, _)| letter_if_foreign(it, "a"))
        .set("confdeltype", |(it, _)| letter_if_foreign(it, "a"))
        .set("confmatchtype", |(it, _)| letter_if_foreign(it, "s"))
        .set("connoinherit", |(it, _)| !matches!(it.kind, ConstraintType::Check(_)))
        .all(&["convalidated", "conislocal"], true)
        .finish()
}

/// A row of `information_schema` that is about a constraint, and some table.
struct Usage<'a> {
    constraint: &'a Constraint,
    table: &'a Class,
    /// With its place in the constraint, from 1.
    column: Option<(&'a Attribute, usize)>,
}

fn usages<'a>(catalog: &'a Catalog) -> impl Iterator<Item = Usage<'a>> {
    with_tables(catalog).map(|(constraint, table)| Usage { constraint, table, column: None })
}

/// A foreign key uses the table that it references.
fn at_parent<'a>(catalog: &'a Catalog, own: Usage<'a>) -> Option<(Usage<'a>, &'a [ColumnId])> {
    let (table, columns) = own.constraint.parent().unwrap_or((own.constraint.table, &own.constraint.columns));
    Some((Usage { table: catalog.inventory().class(table)?, ..own }, columns))
}

fn by_column<'a>(catalog: &'a Catalog, usage: Usage<'a>, columns: &'a [ColumnId]) -> impl Iterator<Item = Usage<'a>> {
    attributes(catalog, usage.table, columns).zip(1..).map(move |column| Usage { column: Some(column), ..usage })
}

fn sheet<'a, 'c>(
    catalog: &Catalog,
    request: &'a Request,
    usages: impl Iterator<Item = Usage<'c>>,
) -> Sheet<'a, Usage<'c>> {
    named(catalog, request, usages.filter(|it| is_wanted(request, it.table)), |it| it.table)
        .set("constraint_schema", |it| &it.constraint.schema)
        .set("constraint_name", |it| &it.constraint.name)
        .set("column_name", |it| it.column.map(|(column, _)| &column.name))
}

fn is_check(usage: &Usage) -> bool {
    matches!(usage.constraint.kind, ConstraintType::Check(_))
}

pub(super) fn of_tables(catalog: &Catalog, request: &Request) -> Result<Filled> {
    sheet(catalog, request, usages(catalog))
        .set("constraint_type", |it| match it.constraint.kind {
            ConstraintType::PrimaryKey => "PRIMARY KEY",
            ConstraintType::Unique => "UNIQUE",
            ConstraintType::Check(_) => "CHECK",
            ConstraintType::ForeignKey { .. } => "FOREIGN KEY",
        })
        .all(&["is_deferrable", "initially_deferred"], "NO")
        .all(&["enforced"], "YES")
        .finish()
}

pub(super) fn key_columns(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let keys = usages(catalog).filter(|it| !is_check(it));
    let columns = keys.flat_map(|it| {
        let columns = &it.constraint.columns;
        by_column(catalog, it, columns)
    });
    sheet(catalog, request, columns)
        .set("ordinal_position", |it| it.column.map(|(_, place)| place))
        .set("position_in_unique_constraint", |it| {
            let referenced = it.constraint.parent()?.1.get(it.column?.1 - 1)?;
            Some(it.constraint.parent_key(catalog)?.columns.iter().position(|id| id == referenced)? + 1)
        })
        .finish()
}

pub(super) fn used_tables(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let keys = usages(catalog).filter(|it| !is_check(it));
    sheet(catalog, request, keys.filter_map(|it| Some(at_parent(catalog, it)?.0))).finish()
}

pub(super) fn used_columns(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let used = usages(catalog).filter_map(|it| at_parent(catalog, it));
    sheet(catalog, request, used.flat_map(|(it, columns)| by_column(catalog, it, columns))).finish()
}

pub(super) fn checks(catalog: &Catalog, request: &Request) -> Result<Filled> {
    sheet(catalog, request, usages(catalog).filter(is_check))
        .set("check_clause", |it| Some(it.constraint.definition(catalog)?.strip_prefix("CHECK ")?.to_owned()))
        .finish()
}

pub(super) fn foreign_keys(catalog: &Catalog, request: &Request) -> Result<Filled> {
    sheet(catalog, request, usages(catalog).filter(|it| it.constraint.parent().is_some()))
        .set("unique_constraint_catalog", |it| it.constraint.parent_key(catalog).map(|_| catalog.database()))
        .set("unique_constraint_schema", |it| it.constraint.parent_key(catalog).map(|key| &key.schema))
        .set("unique_constraint_name", |it| it.constraint.parent_key(catalog).map(|key| &key.name))
        .all(&["match_option"], "NONE")
        .all(&["update_rule", "delete_rule"], "NO ACTION")
        .finish()
}
