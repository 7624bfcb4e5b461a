//! The definitions, comments and sizes of objects.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, ListArray, StringArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use datafusion::common::ScalarValue;
use evenkeel_functions::{quote_ident, reserved_words};
use evenkeel_store::Object;

use super::super::Catalog;
use super::super::classes::PUBLIC_COMMENT;
use super::super::inventory::{Class, PUBLIC_OID, Routine};
use super::super::server::UTF8;
use super::{Arguments, Registry};
use crate::Result;
use crate::catalog;

/// The functions about things of which there are none.
const ABOUT_NOTHING: [(&str, &str); 9] = [
    ("pg_get_function_sqlbody", "oid"),
    ("pg_get_partkeydef", "oid"),
    ("pg_get_partition_constraintdef", "oid"),
    ("pg_get_ruledef", "oid | oid bool"),
    ("pg_get_serial_sequence", "text text"),
    ("pg_get_statisticsobjdef", "oid"),
    ("pg_get_statisticsobjdef_columns", "oid"),
    ("pg_get_triggerdef", "oid | oid bool"),
    ("shobj_description", "oid name"),
];

pub(super) fn register(registry: &mut Registry) {
    for (name, signatures) in ABOUT_NOTHING {
        registry.add(name, signatures, "text", |_, _| Ok(ScalarValue::Null));
    }
    // A default is kept as its text.
    registry.add("pg_get_expr", "text oid | text oid bool", "text", |_, given| Ok(given.text(0).to_owned()));
    registry.add("pg_get_viewdef", "regclass | regclass bool | regclass int4", "text", |catalog, given| {
        Ok(catalog.inventory().class(given.oid()).and_then(|view| catalog.view_definition(view)))
    });
    registry
        .add("pg_get_indexdef", "oid | oid int4 bool", "text", |catalog, given| Ok(index_definition(catalog, given)));
    registry.add("pg_get_constraintdef", "oid | oid bool", "text", |catalog, given| {
        let found = catalog.inventory().constraints.iter().find(|constraint| constraint.oid == given.oid());
        Ok(found.and_then(|constraint| constraint.definition(catalog)))
    });
    let about_routine = |registry: &mut Registry, name, spell: fn(&Routine) -> String| {
        registry
            .add(name, "oid", "text", move |catalog, given| Ok(catalog.inventory().routine(given.oid()).map(spell)));
    };
    about_routine(registry, "pg_get_functiondef", Routine::definition);
    about_routine(registry, "pg_get_function_result", Routine::result);
    about_routine(registry, "pg_get_function_arguments", |routine| routine.parameters(true));
    about_routine(registry, "pg_get_function_identity_arguments", |routine| routine.parameters(false));

    registry.add("obj_description", "oid | oid name", "text", |catalog, given| {
        Ok(if given.oid() == PUBLIC_OID { Some(PUBLIC_COMMENT.to_owned()) } else { comment(catalog, given.oid(), 0) })
    });
    registry.add("col_description", "oid int4", "text", |catalog, given| {
        Ok(given.number(1).and_then(|number| comment(catalog, given.oid(), number.try_into().ok()?)))
    });

    let sizes = [
        ("pg_relation_size", true, false),
        ("pg_table_size", true, false),
        ("pg_indexes_size", false, true),
        ("pg_total_relation_size", true, true),
    ];
    for (name, with_rows, with_indexes) in sizes {
        registry.add(name, "regclass", "int8", move |catalog, given| {
            catalog
                .inventory()
                .class(given.oid())
                .map(|class| size(catalog, class, with_rows, with_indexes))
                .transpose()
        });
    }
    registry.add("pg_database_size", "name | oid", "int8", |catalog, _| {
        catalog.work.txn.state().objects().map(|object| bytes(catalog, object)).sum::<Result<u64>>()
    });

    registry.add("pg_relation_is_publishable", "regclass", "bool", |_, _| Ok(false));
    // No table is a partition.
    registry.add("pg_partition_ancestors", "regclass", "regclass[]", |_, _| Ok(Vec::<i64>::new())).gives_rows = true;
    // Scans are not counted.
    registry.add("pg_stat_get_numscans", "oid", "int8", |_, _| Ok(ScalarValue::Null));
    registry.add("pg_char_to_encoding", "name", "int4", |_, given| {
        Ok(if ["utf8", "utf-8", "unicode"].contains(&given.text(0).to_lowercase().as_str()) { UTF8 } else { -1 })
    });
    registry.add("pg_tablespace_location", "oid", "text", |_, _| Ok(""));
    registry.add("pg_encoding_to_char", "int4", "name", |_, given| {
        Ok(if given.oid() == i64::from(UTF8) { "UTF8" } else { "" })
    });
    registry
        .add("pg_options_to_table", "text[]", "", options)
        .rows_of(&[("option_name", "text"), ("option_value", "text")]);
    let about_words =
        [("word", "text"), ("catcode", "text"), ("barelabel", "bool"), ("catdesc", "text"), ("baredesc", "text")];
    registry.add("pg_get_keywords", "", "", |_, _| key_words()).rows_of(&about_words);
}

/// Or the name of one of its columns. Past the last it is empty, which is how a driver finds the end.
fn index_definition(catalog: &Catalog, given: &Arguments) -> Option<String> {
    let class = catalog.inventory().class(given.oid()).filter(|class| class.index().is_some())?;
    match given.number(1) {
        None | Some(0) => catalog.index_definition(class, given.is_true(2)),
        Some(number) => {
            let column = usize::try_from(number - 1).ok().and_then(|at| catalog.attributes(class).get(at));
            Some(column.map(|column| quote_ident(&column.name)).unwrap_or_default())
        }
    }
}

/// Column 0 is the relation itself.
fn comment(catalog: &Catalog, oid: i64, number: usize) -> Option<String> {
    let class = catalog.inventory().class(oid)?;
    let comments = Some(&class.object()?.definition.comments).filter(|comments| !comments.is_empty())?;
    let column = if number == 0 { None } else { Some(catalog.attributes(class).get(number - 1)?.name.as_str()) };
    comments.get(column).map(str::to_owned)
}

fn bytes(catalog: &Catalog, object: &Arc<Object>) -> Result<u64> {
    if object.definition.table.is_none() {
        return Ok(0);
    }
    // The inventory's copy may be from before a compaction.
    let object = catalog.work.txn.state().object(object.id)?;
    Ok(catalog.work.txn.table_of(object)?.size().bytes)
}

fn size(catalog: &Catalog, class: &Class, with_rows: bool, with_indexes: bool) -> Result<u64> {
    let state = catalog.work.txn.state();
    let own = class.object().or_else(|| state.get(class.index()?.entries?)).filter(|_| with_rows);
    let indexes =
        class.object().filter(|_| with_indexes).into_iter().flat_map(|table| catalog::indexes(state, table.id));
    let entries = indexes.filter_map(|(_, index)| state.get(index.entries?));
    own.into_iter().chain(entries).map(|object| bytes(catalog, object)).sum()
}

/// One list of records, from their columns.
fn records(columns: Vec<(&str, ArrayRef)>) -> Result<ScalarValue> {
    let records: ArrayRef = Arc::new(StructArray::try_from(columns)?);
    let field = Arc::new(Field::new_list_field(records.data_type().clone(), true));
    Ok(ScalarValue::List(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths([records.len()]),
        records,
        None,
    )?)))
}

fn options(_: &Catalog, given: &Arguments) -> Result<ScalarValue> {
    let items = given.items(0)?;
    let options = items.iter().filter_map(|item| item.try_as_str().flatten());
    let parts =
        options.map(|option| option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value))));
    let (names, values): (Vec<&str>, Vec<Option<&str>>) = parts.unzip();
    records(vec![
        ("option_name", Arc::new(StringArray::from(names))),
        ("option_value", Arc::new(StringArray::from(values))),
    ])
}

/// Only those that need quotes to be a name.
fn key_words() -> Result<ScalarValue> {
    let words: Vec<&str> = reserved_words().collect();
    let repeated = |text: &str| -> ArrayRef { Arc::new(StringArray::from(vec![text; words.len()])) };
    records(vec![
        ("word", Arc::new(StringArray::from(words.clone()))),
        ("catcode", repeated("R")),
        ("barelabel", Arc::new(BooleanArray::from(vec![false; words.len()]))),
        ("catdesc", repeated("reserved")),
        ("baredesc", repeated("requires AS")),
    ])
}
