//! `information_schema`. Under `evenkeel`, a relation's first columns have that dialect's names for kinds and types.

use super::classes::{Numbered, columns_of};
use super::inventory::{Class, Routine, Source};
use super::shapes::Shape;
use super::sheet::{Filled, Request, Sheet};
use super::{Catalog, types};
use crate::Result;
use crate::catalog::{Details, PG_CATALOG};
use crate::sql::{Dialect, ObjectKind, Type};

/// The columns that `*` stands for under `evenkeel`, where they are not all.
pub(super) fn older_columns(shape: &Shape) -> Option<Vec<&'static str>> {
    let more: &[&str] = match shape.name {
        "schemata" => return Some(vec!["catalog_name", "schema_name"]),
        "tables" => &["table_type"],
        "views" => &["view_definition"],
        "columns" => &["column_name", "ordinal_position", "column_default", "is_nullable", "data_type"],
        "table_constraints" => &["constraint_schema", "constraint_name", "constraint_type"],
        "key_column_usage" => &["constraint_schema", "constraint_name", "column_name", "ordinal_position"],
        _ => return None,
    };
    Some([&["table_catalog", "table_schema", "table_name"], more].concat())
}

pub(super) fn yes_or_no(is_so: bool) -> &'static str {
    if is_so { "YES" } else { "NO" }
}

pub(super) fn is_wanted(request: &Request, table: &Class) -> bool {
    request.admits_text("table_schema", &table.schema) && request.admits_text("table_name", &table.name)
}

pub(super) fn relations<'a>(catalog: &'a Catalog, request: &'a Request) -> impl Iterator<Item = &'a Class> {
    // PostgreSQL lists no materialized views here, and tools that add them from `pg_class` would have them twice.
    let is_listed = |table: &Class| request.dialect == Dialect::Evenkeel || table.kind() != "m";
    catalog.inventory().relations().filter(move |table| is_listed(table) && is_wanted(request, table))
}

/// With the three columns that name each item's table.
pub(super) fn named<'a, 'c, T>(
    catalog: &Catalog,
    request: &'a Request,
    items: impl IntoIterator<Item = T>,
    table: impl Fn(&T) -> &'c Class,
) -> Sheet<'a, T> {
    let sheet = request.sheet(items).all(&["table_catalog", "constraint_catalog", "view_catalog"], catalog.database());
    sheet.set("table_schema", |item| &table(item).schema).set("table_name", |item| &table(item).name)
}

pub(super) fn catalog_name(catalog: &Catalog, request: &Request) -> Result<Filled> {
    request.sheet([()]).all(&["catalog_name"], catalog.database()).finish()
}

pub(super) fn enabled_roles(catalog: &Catalog, request: &Request) -> Result<Filled> {
    request.sheet([()]).all(&["role_name"], catalog.user()).finish()
}

pub(super) fn character_sets(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let sheet = request.sheet([()]).all(&["character_set_name", "form_of_use"], "UTF8");
    sheet.all(&["character_repertoire"], "UCS").all(&["default_collate_catalog"], catalog.database()).finish()
}

pub(super) fn schemata(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let names = match request.dialect {
        Dialect::Evenkeel => crate::system::schema_names(&catalog.work),
        Dialect::Postgres => catalog.inventory().schemas.iter().map(|schema| schema.name.clone()).collect(),
    };
    let sheet = request.sheet(names).set("schema_name", |name| name.clone());
    sheet.all(&["catalog_name"], catalog.database()).all(&["schema_owner"], catalog.user()).finish()
}

pub(super) fn tables(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let table_type = |table: &&Class| match &table.source {
        Source::Relation(_, ObjectKind::Table) if catalog.path.temporary.as_ref() == Some(&table.schema) => {
            "LOCAL TEMPORARY".into()
        }
        Source::Relation(_, ObjectKind::Table) => "BASE TABLE".into(),
        Source::Relation(_, kind) if request.dialect == Dialect::Evenkeel => kind.to_string().to_uppercase(),
        _ => "VIEW".to_owned(),
    };
    named(catalog, request, relations(catalog, request), |table| *table)
        .set("table_type", table_type)
        .set("is_insertable_into", |table| yes_or_no(table.kind() == "r"))
        .all(&["is_typed"], "NO")
        .finish()
}

fn query_of(view: &Class) -> Option<&str> {
    Some(&Details::of(view.object()?).ok()?.query()?.sql)
}

pub(super) fn views(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let fixed = [
        "is_updatable",
        "is_insertable_into",
        "is_trigger_updatable",
        "is_trigger_deletable",
        "is_trigger_insertable_into",
    ];
    named(catalog, request, relations(catalog, request).filter(|view| query_of(view).is_some()), |view| *view)
        .set("view_definition", |view| match request.dialect {
            Dialect::Evenkeel => query_of(view).map(str::to_owned),
            Dialect::Postgres => catalog.view_definition(view),
        })
        .all(&["check_option"], "NONE")
        .all(&fixed, "NO")
        .finish()
}

pub(super) fn view_sources(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let inventory = catalog.inventory();
    let mut pairs = Vec::new();
    for view in inventory.relations() {
        let named =
            view.object().map(|object| Details::of(object)).transpose()?.map(Details::named).unwrap_or_default();
        pairs.extend(named.into_iter().filter_map(|id| Some((view, inventory.class_of(id)?))));
    }
    let sheet = named(catalog, request, pairs, |(_, table)| *table);
    sheet.set("view_schema", |(view, _)| &view.schema).set("view_name", |(view, _)| &view.name).finish()
}

fn standard_name(sql_type: &Type) -> String {
    match sql_type {
        Type::Array(_) => "ARRAY".into(),
        Type::Citext | Type::Enum(_) | Type::Record(_) => "USER-DEFINED".into(),
        other => types::spelled(&types::of_declared(other), None),
    }
}

/// With the columns that describe a type, but for its standard name.
fn typed<'a, T>(catalog: &Catalog, sheet: Sheet<'a, T>, type_of: impl Fn(&T) -> Type) -> Sheet<'a, T> {
    let length = |item: &T| if let Type::Varchar(length) | Type::Char(length) = type_of(item) { length } else { None };
    sheet
        .set("character_maximum_length", length)
        .set("character_octet_length", |item| {
            let bytes = length(item).map_or(1 << 30, |length| length.saturating_mul(4).min(1 << 30));
            matches!(type_of(item), Type::Text | Type::Varchar(_) | Type::Char(_)).then_some(bytes)
        })
        .set("numeric_precision", |item| match type_of(item) {
            Type::SmallInt => Some(16),
            Type::Integer => Some(32),
            Type::BigInt => Some(64),
            Type::Real => Some(24),
            Type::Double => Some(53),
            Type::Numeric(digits) => Some(i32::from(digits.precision)),
            _ => None,
        })
        .set("numeric_precision_radix", |item| match type_of(item) {
            Type::Numeric(_) => Some(10),
            other => other.is_number().then_some(2),
        })
        .set("numeric_scale", |item| type_of(item).digits().map(|digits| i32::from(digits.scale)))
        .set("datetime_precision", |item| match type_of(item) {
            Type::Date => Some(0),
            Type::Time | Type::Timestamp | Type::TimestampTz | Type::Interval => Some(6),
            _ => None,
        })
        .set("udt_name", |item| match type_of(item) {
            own @ (Type::Citext | Type::Enum(_)) => own.to_string(),
            other => types::of_declared(&other).name().to_owned(),
        })
        .all(&["udt_catalog"], catalog.database())
        .all(&["udt_schema"], PG_CATALOG)
}

pub(super) fn columns(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let columns = relations(catalog, request).flat_map(|table| columns_of(catalog, table));
    let sheet = named(catalog, request, columns, |it: &Numbered| it.class);
    typed(catalog, sheet, |it| it.column.sql_type.clone())
        .set("column_name", |it| &it.column.name)
        .set("ordinal_position", |it| it.number)
        .set("dtd_identifier", |it| it.number)
        .set("column_default", |it| match request.dialect {
            Dialect::Evenkeel => it.column.default.clone(),
            Dialect::Postgres => it.column.typed_default(),
        })
        .set("is_nullable", |it| yes_or_no(!it.column.not_null))
        .set("data_type", |it| match request.dialect {
            Dialect::Evenkeel => it.column.held_name.clone(),
            Dialect::Postgres => standard_name(&it.column.sql_type),
        })
        .set("is_updatable", |it| yes_or_no(it.class.kind() == "r"))
        .all(&["is_self_referencing", "is_identity", "identity_cycle"], "NO")
        .all(&["is_generated"], "NEVER")
        .finish()
}

/// Tells overloads apart.
fn specific_name(routine: &Routine) -> String {
    format!("{}_{}", routine.function.name, routine.oid)
}

pub(super) fn routines(catalog: &Catalog, request: &Request) -> Result<Filled> {
    request
        .sheet(&catalog.inventory().routines)
        .set("specific_schema", |routine| &routine.schema)
        .set("specific_name", |routine| specific_name(routine))
        .set("routine_schema", |routine| &routine.schema)
        .set("routine_name", |routine| &routine.function.name)
        .set("data_type", |routine| standard_name(&routine.result_type()))
        .set("type_udt_name", |routine| types::of_declared(&routine.result_type()).name().to_owned())
        .set("routine_definition", |routine| &routine.function.body)
        .set("is_null_call", |routine| yes_or_no(routine.function.is_strict))
        .all(&["specific_catalog", "routine_catalog", "type_udt_catalog"], catalog.database())
        .all(&["type_udt_schema"], PG_CATALOG)
        .all(&["routine_type"], "FUNCTION")
        .all(&["routine_body", "external_language"], "SQL")
        .all(&["security_type"], "INVOKER")
        .finish()
}

pub(super) fn parameters(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let routines = catalog.inventory().routines.iter();
    let all = routines
        .flat_map(|routine| routine.function.parameters.iter().zip(1..).map(move |(own, place)| (routine, own, place)));
    typed(catalog, request.sheet(all), |(_, parameter, _)| parameter.sql_type.clone())
        .set("specific_schema", |(routine, ..)| &routine.schema)
        .set("specific_name", |(routine, ..)| specific_name(routine))
        .set("ordinal_position", |(.., place)| -> i32 { *place })
        .set("parameter_name", |(_, parameter, _)| parameter.name.as_ref())
        .set("data_type", |(_, parameter, _)| standard_name(&parameter.sql_type))
        .set("parameter_default", |(_, parameter, _)| parameter.default.as_ref())
        .all(&["specific_catalog"], catalog.database())
        .all(&["parameter_mode"], "IN")
        .all(&["is_result", "as_locator"], "NO")
        .finish()
}
