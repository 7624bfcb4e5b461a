//! A value never changes its meaning on its way into a column.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use evenkeel_formats::Input;

use crate::support::*;

fn debezium(values: &[&str]) -> String {
    let event = |value| format!(r#"{{"op":"c","source":{{"connector":"x"}},"after":{{"v":{value}}}}}"#) + "\n";
    values.iter().map(event).collect()
}

#[test]
fn a_column_of_counts_has_one_unit() {
    let target = table("v timestamp");
    assert_eq!(
        load(debezium(&["63072000000000000", "1767225600000000000"]), "", &target).rows(),
        ["Insert 1972-01-01T00:00:00", "Insert 2026-01-01T00:00:00"]
    );
    assert_refused(debezium(&["63072000000000000"]), "", &target, &["time_unit"]);
    assert_eq!(load(debezium(&["253402214400000000"]), "", &target).rows(), ["Insert 9999-12-31T00:00:00"]);
    assert_eq!(
        load("v\n1767225600000\n-86400000\n", "", &target).rows(),
        ["2026-01-01T00:00:00", "1969-12-31T00:00:00"]
    );
    assert_refused("v\n1767225600000\n1767225600\n", "", &target, &["line 3", "time_unit"]);
}

#[test]
fn leading_zeros_do_not_fit_a_number_that_was_guessed() {
    for input in ["code\n007\n", r#"{"code":"007"}"#] {
        assert_refused(input, "", &table("code bigint inferred"), &["'007'", "leading zeros", "TEXT"]);
        assert_eq!(load(input, "", &table("code bigint")).rows(), ["7"]);
    }
}

#[test]
fn a_type_that_was_guessed_rounds_nothing() {
    let rows = |values: ArrayRef, column: &str| {
        let input = Input::Batches(vec![RecordBatch::try_from_iter([("n", values)]).unwrap()]);
        try_load(input, &options(""), &table(column)).map(|loaded| loaded.rows())
    };
    let floats = || Arc::new(Float64Array::from(vec![1.23456]));
    assert_eq!(rows(floats(), "n decimal22.2 inferred").unwrap(), ["1.23456"]);
    assert_eq!(rows(floats(), "n bigint inferred").unwrap(), ["1.23456"]);
    assert_eq!(rows(floats(), "n decimal22.2").unwrap(), ["1.23"]);
    let id = Arc::new(Int64Array::from(vec![(1 << 53) + 1]));
    assert!(rows(id, "n double inferred").unwrap_err().to_string().contains("rounded"));
    assert_refused("n\n9007199254740993\n", "", &table("n double inferred"), &["rounded"]);
}

#[test]
fn bytes_are_hexadecimal_or_base64_by_their_column() {
    let target = table("v bytea");
    assert_eq!(load("v\n3q2+7w==\nabcd\n", "", &target).rows(), ["deadbeef", "69b71d"]);
    assert_eq!(load("v\nabcd\n", "", &target).rows(), ["abcd"]);
    assert_eq!(load("v\nabcd\n", "binary_encoding=base64", &target).rows(), ["69b71d"]);
    assert_refused("v\nQUJD\n", "", &target, &["binary_encoding"]);
    let uuid = "\"0b0a35a7-17ad-45b3-af2a-ae46edb40001\"";
    for (value, bytes) in
        [("\"deadbeef\"", "deadbeef"), ("\"QUJD\"", "414243"), (uuid, "0b0a35a717ad45b3af2aae46edb40001")]
    {
        assert_eq!(load(debezium(&[value]), "", &target).rows(), [format!("Insert {bytes}")]);
    }
}

#[test]
fn a_column_that_an_update_leaves_out_is_unchanged() {
    let left_out = |log: &str, list: &str| {
        let loaded = load(log, list, &table("id int key, a text, b text"));
        let columns = loaded.batches[0].unchanged.iter().map(|(column, _)| *column).collect::<Vec<_>>();
        (columns, loaded.notices.guesses().len())
    };
    let maxwell =
        |old: &str| format!(r#"{{"database":"d","table":"t","type":"update","data":{{"id":1,"a":"y"}},"old":{old}}}"#);
    assert_eq!(left_out(&maxwell("{}"), ""), (vec![2], 0));
    assert_eq!(left_out(&maxwell(r#"{"b":"was"}"#), ""), (vec![], 0));
    assert_eq!(left_out(&maxwell("{}"), "missing_fields=null"), (vec![], 0));
    assert_eq!(left_out(r#"{"isDdl":false,"type":"UPDATE","data":[{"a":"y"}],"old":[{"id":"1"}]}"#, ""), (vec![2], 0));
    assert_eq!(left_out("Op,id,a,b\nU,1,y,?\n", "unavailable_value=?"), (vec![2], 0));
    assert_eq!(left_out("Op,id,a\nU,1,y\n", ""), (vec![], 0));
    let with_own_column = load(maxwell(r#"{"a":"x"}"#), "", &table("id int key, a text, loaded text defaulted"));
    assert_eq!(with_own_column.columns(), "id INTEGER, a TEXT");
    let changes = r#"{"lsn":1,"op":"u","id":1,"a":"y"}"#;
    assert_eq!(left_out(changes, ""), (vec![], 1));
    assert_eq!(left_out(changes, "missing_fields=keep"), (vec![2], 0));
}

#[test]
fn mongodbs_documents() {
    let event = |op: &str, image: &str, document: &str| {
        serde_json::json!({"op": op, "source": {"connector": "mongodb", "ord": 1}, image: document}).to_string() + "\n"
    };
    let document = r#"{"_id": {"$oid": "5f"}, "n": {"$numberLong": "7"}, "price": {"$numberDecimal": "1.10"},
        "at": {"$date": 1000}, "raw": {"$binary": "/w==", "$type": "00"}, "tags": ["a"]}"#;
    let loaded = load(event("c", "after", document) + &event("d", "before", document), "", &new_table(&["_id"]));
    assert_eq!(loaded.columns(), "_id TEXT, n BIGINT, price DECIMAL(22,2), at TIMESTAMPTZ, raw BYTEA, tags TEXT");
    assert_eq!(
        loaded.rows(),
        [r#"Insert 5f|7|1.10|1970-01-01T00:00:01Z|ff|["a"]"#, "Delete 5f|NULL|NULL|NULL|NULL|NULL"]
    );
    assert_refused(event("d", "x", ""), "", &new_table(&["_id"]), &["MongoDB", "with_pre_image"]);
}

#[test]
fn other_wrappings_of_an_envelope() {
    let target = table("id int key, v text");
    let avro = r#"{"op":"c","source":{"connector":"postgresql","lsn":{"long":9}},"after":{"s.t.Value":{"id":1,"v":{"string":"a"}}}}"#;
    let bare = r#"{"payload":{"op":"c","source":{"connector":"postgresql","lsn":9},"after":{"id":1,"v":"a"}}}"#;
    let (avro, bare) = (load(avro, "", &target), load(bare, "", &target));
    assert_eq!([avro.rows(), bare.rows()], [["Insert 1|a"]; 2]);
    assert_eq!((avro.positions().len(), avro.positions()), (1, bare.positions()));
    assert_refused(
        r#"{"op":"d","source":{"connector":"postgresql"},"before":null}"#,
        "",
        &target,
        &["replica identity"],
    );
}
