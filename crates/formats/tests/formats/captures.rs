//! Real Debezium logs, shuffled and repeated, give the source's own dump when applied in the order of their positions.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use arrow::array::Array;
use evenkeel_formats::{Changes, Format, Op, Target};

use crate::support::*;

type Row = BTreeMap<String, Option<String>>;

struct Change {
    position: Vec<u8>,
    /// `None` is a truncate.
    op: Option<Op>,
    row: Row,
    unchanged: Vec<String>,
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/debezium")
}

fn changes(batch: &Changes) -> Vec<Change> {
    let schema = batch.rows.schema();
    let truncates = batch.truncates.iter().map(|truncate| Change {
        position: truncate.position.clone().unwrap(),
        op: None,
        row: Row::new(),
        unchanged: vec![],
    });
    let rows = (0..batch.rows.num_rows()).map(|row| Change {
        position: batch.positions.as_ref().map_or(vec![], |positions| positions.value(row).to_vec()),
        op: batch.ops.as_ref().map(|ops| ops[row]),
        row: schema
            .fields()
            .iter()
            .zip(batch.rows.columns())
            .map(|(field, array)| (field.name().clone(), text(array, row)))
            .collect(),
        unchanged: batch
            .unchanged
            .iter()
            .filter(|(_, bits)| bits.value(row))
            .map(|(column, _)| schema.field(*column).name().clone())
            .collect(),
    });
    truncates.chain(rows).collect()
}

fn apply(mut log: Vec<Change>) -> BTreeMap<String, Row> {
    log.sort_by_key(|change| (change.position.clone(), change.op != Some(Op::Delete)));
    let (mut table, mut deleted) = (BTreeMap::<String, Row>::new(), Row::new());
    for Change { op, mut row, unchanged, .. } in log {
        let Some(op) = op else {
            table.clear();
            continue;
        };
        let key = row["id"].clone().unwrap();
        if op == Op::Delete {
            deleted = table.remove(&key).unwrap_or(deleted);
            continue;
        }
        for column in unchanged {
            row.insert(column.clone(), table.get(&key).unwrap_or(&deleted)[&column].clone());
        }
        table.insert(key, row);
    }
    table
}

fn check(case: &str, target: &Target) {
    let log = fs::read_to_string(folder().join(case).join("changes.jsonl")).unwrap();
    let mut records: Vec<&str> = log.lines().chain(log.lines().step_by(2)).collect();
    fastrand::Rng::with_seed(7).shuffle(&mut records);
    let loaded = load(records.join("\n"), "", target);
    assert_eq!(loaded.format, Format::Debezium);
    assert!(loaded.batches.iter().all(|batch| batch.source_times.as_ref().unwrap().null_count() == 0));
    let found = apply(loaded.batches.iter().flat_map(changes).collect());

    let same_columns = Target { schema: loaded.batches[0].rows.schema(), ..target.clone() };
    let dump = load(fs::read(folder().join(case).join("expected.csv")).unwrap(), "", &same_columns);
    let expected: Vec<Row> = dump.batches.iter().flat_map(changes).map(|change| change.row).collect();
    assert_eq!(found.len(), expected.len(), "{case}");
    for row in expected {
        let found = &found[row["id"].as_ref().unwrap()];
        row.iter().for_each(|(column, value)| assert_eq!(&found[column], value, "{case}, {column}"));
    }
}

#[test]
fn captures_without_a_schema() {
    for case in ["pg-orders", "pg-flattened", "mysql-orders", "pg-commit-order", "pg-restart", "pg-truncate"] {
        check(case, &new_table(&["id"]));
    }
    check("pg-flattened", &table("id int key, customer text required, amount_cents bigint, updated_at timestamptz"));
    check("pg-toast", &table("id int key, n int, body text, data bytea"));
}

#[test]
fn captures_with_a_schema() {
    check("pg-types", &new_table(&["id"]));
    check("pg-schema-change", &new_table(&["id"]));
    check("pg-schema-change", &table("id int key, n int"));
}

#[test]
fn logical_types_become_column_types() {
    let loaded = load(fs::read(folder().join("pg-types/changes.jsonl")).unwrap(), "", &new_table(&["id"]));
    assert_eq!(
        loaded.columns(),
        "id INTEGER, price DECIMAL(12,2), ratio DECIMAL(38,26), d DATE, t TIME, ts TIMESTAMP, ts3 TIMESTAMP, \
         tstz TIMESTAMPTZ, span INTERVAL, uid TEXT, doc TEXT, bin BYTEA, ints INTEGER[], tags TEXT[], mood TEXT, \
         flag BOOLEAN, f4 REAL, f8 DOUBLE, i2 SMALLINT, i8 BIGINT, txt TEXT"
    );
    let edges = "Insert 99|NULL|NULL|infinity|24:00:00|infinity|NULL|-infinity|PT10299H|";
    assert!(loaded.rows().iter().any(|row| row.starts_with(edges)), "{:?}", loaded.rows());
}

#[test]
fn without_its_schema_a_log_lands_by_the_column_types() {
    let log = fs::read_to_string(folder().join("pg-types/changes.jsonl")).unwrap();
    let typed = load(&log, "", &new_table(&["id"]));
    let payloads = log.lines().filter_map(|line| line.split_once("\"payload\":")?.1.strip_suffix('}'));
    let target = Target { schema: typed.batches[0].rows.schema(), ..new_table(&["id"]) };
    assert_eq!(load(payloads.collect::<Vec<_>>().join("\n"), "", &target).rows(), typed.rows());
}
