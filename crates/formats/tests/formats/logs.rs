//! Maxwell, Canal, wal2json, DMS and `changes`.

use evenkeel_formats::Format;

use crate::support::*;

#[test]
fn maxwell() {
    let log = r#"{"database":"shop","table":"t","type":"bootstrap-start","ts":1700000000,"data":{}}
{"database":"shop","table":"t","type":"insert","ts":1700000000,"position":"bin.000009:70","xoffset":0,"primary_key_columns":["id"],"data":{"id":1,"v":"a"}}
{"database":"shop","table":"t","type":"update","ts":1700000000,"position":"bin.000009:70","commit":true,"data":{"id":1,"v":"b"},"old":{"v":"a"}}
{"database":"shop","table":"other","type":"table-create","sql":"CREATE TABLE other (x int)"}
{"database":"shop","table":"t","type":"delete","ts":1700000001,"position":"bin.000010:4","commit":true,"data":{"id":1,"v":"b"}}"#;
    let loaded = load(log, "", &new_table(&[]));
    assert_eq!((loaded.format, loaded.skipped()), (Format::Maxwell, 2));
    assert_eq!(loaded.key, ["id"]);
    assert_eq!(loaded.rows(), ["Insert 1|a", "Update 1|b", "Delete 1|NULL"]);
    loaded.assert_ascending();

    let log = r#"{"database":"shop","table":"t","type":"update","data":{"id":2,"at":"0000-00-00 00:00:00","b":"/w=="},"old":{"id":1}}"#;
    let loaded = load(log, "", &table("id int key, at timestamp, b bytea"));
    assert_eq!(loaded.rows(), ["Delete 1|NULL|NULL", "Insert 2|NULL|ff"]);
    assert!(loaded.batches[0].positions.is_none());
}

#[test]
fn canal() {
    let types = r#""database":"shop","table":"t","isDdl":false,"es":1700000000000,"pkNames":["id"],"mysqlType":{"id":"bigint(20) unsigned","price":"decimal(6,2)","size":"enum('s','it''s')","tags":"set('x','y','z')","raw":"blob","took":"time"}"#;
    let log = format!(
        r#"{{"type":"INSERT",{types},"data":[{{"id":"1","price":"1.50","size":"2","tags":"5","raw":"ÿ\u0000","took":"-100:00:01"}},{{"id":"2"}}]}}
{{"type":"ALTER","isDdl":true,"table":"other","data":null}}
{{"type":"TRUNCATE","isDdl":true,"database":"shop","table":"t","data":null}}
{{"type":"UPDATE",{types},"data":[{{"id":"3","size":"s"}}],"old":[{{"id":"2"}}]}}"#
    );
    let loaded = load(log, "", &new_table(&[]));
    assert_eq!(loaded.format, Format::Canal);
    assert_eq!(
        loaded.columns(),
        "id BIGINT UNSIGNED, price DECIMAL(6,2), size TEXT, tags TEXT, raw BYTEA, took INTERVAL"
    );
    assert_eq!(loaded.rows()[0], "Insert 1|1.50|it's|x,z|ff00|PT-100H-1S");
    assert_eq!(loaded.rows()[2..], ["Delete 2|NULL|NULL|NULL|NULL|NULL", "Insert 3|NULL|s|NULL|NULL|NULL"]);
    assert_eq!(loaded.batches[0].truncates[0].before_row, 2);
}

#[test]
fn wal2json_format_2() {
    let id = r#"{"name":"id","type":"integer","value":1}"#;
    let log = format!(
        r#"{{"action":"B"}}
{{"action":"I","table":"t","lsn":"0/FF","timestamp":"2026-01-01 10:00:00+02","columns":[{id},{{"name":"n","type":"numeric","value":0.10000000000000000001}},{{"name":"a","type":"text[]","value":"{{x,\"y z\",NULL}}"}}],"pk":[{{"name":"id"}}]}}
{{"action":"U","table":"t","lsn":"1/0","timestamp":"2026-01-01 08:00:00+00","columns":[{id}],"identity":[{id}]}}
{{"action":"D","table":"t","lsn":"0/A0","timestamp":"2026-01-01 08:00:01+00","identity":[{id}]}}
{{"action":"C"}}"#
    );
    let loaded = load(log, "", &new_table(&[]));
    assert_eq!(loaded.format, Format::Wal2json);
    assert_eq!(
        loaded.rows(),
        [r#"Insert 1|0.10000000000000000001|["x","y z",null]"#, "Update 1|NULL|NULL", "Delete 1|NULL|NULL"]
    );
    let unchanged = loaded.batches[0].unchanged.iter().map(|(column, bits)| (*column, bits.set_indices().collect()));
    assert_eq!(unchanged.collect::<Vec<(_, Vec<_>)>>(), [(1, vec![1]), (2, vec![1])]);
    loaded.assert_ascending();
}

#[test]
fn wal2json_format_1_indented() {
    let log = r#"{
        "nextlsn": "0/10",
        "change": [
            {"kind": "insert", "schema": "public", "table": "t", "columnnames": ["id", "at"],
             "columntypes": ["integer", "timestamp(3) without time zone"], "columnvalues": [1, "Sun Apr 26 16:23:59 2020"]},
            {"kind": "delete", "schema": "public", "table": "t", "oldkeys": {"keynames": ["id"], "keyvalues": [1]}}
        ]
    }
    {"change": []}"#;
    let loaded = load(log, "", &table("id int key"));
    assert_eq!(loaded.rows(), ["Insert 1|2020-04-26T16:23:59", "Delete 1|NULL"]);
    loaded.assert_ascending();
}

#[test]
fn dms() {
    let target = table("id int key, v text");
    let log = r#"{"metadata":{"record-type":"control","operation":"create-table"}}
{"data":{"id":1,"v":"a"},"metadata":{"record-type":"data","operation":"load","timestamp":"2026-01-01T00:00:00Z"}}
{"data":{"id":2,"v":"b","BI_id":1,"BI_v":"a"},"metadata":{"record-type":"data","operation":"update"}}"#;
    assert_eq!(load(log, "", &target).rows(), ["Insert 1|a", "Delete 1|NULL", "Insert 2|b"]);
    for csv in ["I,1,a\nD,1,a\n", "Op,id,v\nI,1,a\nD,1,\n", "I,2026-01-01 00:00:00.5,1,a\nD,2026-01-01 00:00:01,1,a\n"]
    {
        let loaded = load(csv, "", &target);
        assert_eq!(loaded.format, Format::Dms);
        assert_eq!(loaded.rows(), ["Insert 1|a", "Delete 1|NULL"]);
    }
    assert_eq!(load("1,a\n", "format=dms", &target).rows(), ["Insert 1|a"]);
    let sequence = "2026010100000000000000000000000000";
    load(format!("Op,AR_H_CHANGE_SEQ,id\nU,{sequence}1,1\nU,{sequence}2,1\n"), "", &target).assert_ascending();
}

#[test]
fn changes_has_its_row_at_the_top_or_under_after() {
    let log = r#"{"lsn":1,"op":"C","id":1,"after":{"v":"a"},"commit_ts":"2026-05-01T10:00:00Z"}
{"lsn":2,"op":"update","id":1,"v":"b","commit_ts":1777629600000}
{"lsn":3,"op":"u","id":1,"after":{"id":2,"v":"c"}}
{"lsn":4,"op":"d","after":null,"before":{"id":2,"v":"c"}}"#;
    let loaded = load(log, "", &new_table(&["id"]));
    assert_eq!((loaded.format, loaded.columns().as_str()), (Format::Changes, "id BIGINT, v TEXT"));
    assert_eq!(loaded.rows(), ["Insert 1|a", "Update 1|b", "Delete 1|NULL", "Insert 2|c", "Delete 2|NULL"]);
    assert_eq!(loaded.batches[0].source_times.as_ref().unwrap().values()[..2], [1_777_629_600_000_000; 2]);
    let csv = "seq,kind,id,after\n1,i,1,\"{\"\"v\"\":\"\"a\"\"}\"\n";
    assert_eq!(load(csv, "position_column=seq op_column=kind", &new_table(&["id"])).rows(), ["Insert 1|a"]);
    assert_refused(log, "position_column=seq", &new_table(&["id"]), &["seq", "position_column"]);
}

fn positioned(positions: &[&str]) -> Loaded {
    let log: String =
        positions.iter().map(|position| format!("{{\"lsn\":{position},\"op\":\"u\",\"id\":1}}\n")).collect();
    load(log, "", &table("id int key"))
}

#[test]
fn positions_compare_as_numbers() {
    let huge = "9".repeat(60);
    positioned(&[
        "-300",
        "-1.5",
        "-1",
        "0.05",
        "0.5",
        "9",
        "\"10\"",
        "10.25",
        "255",
        "256",
        "\"1/0\"",
        "1e19",
        "18446744073709551616",
        &huge,
    ])
    .assert_ascending();
    positioned(&["\"2026-01-01T12:00:00+03:00\"", "\"2026-01-01 10:00:00\"", "\"2026-01-01T10:00:00.000000001Z\""])
        .assert_ascending();
    positioned(&["\"bin.000009:900\"", "\"bin.000010:4\""]).assert_ascending();
    let mut same =
        positioned(&["4294967296", "\"4294967296\"", "\"1/0\"", "4294967296.00", "\"004294967296\""]).positions();
    same.extend(load("lsn,op,id\n4294967296,U,1\n", "", &table("id int key")).positions());
    assert!(same.iter().all(|position| hex::encode(position) == "208501000000000002"), "{same:x?}");
    assert!(positioned(&["0", "\"\"", "null"]).positions().is_empty());
    load("lsn,op,id\n5,r,1\n5,c,1\n5,u,1\n5,d,1\n", "", &table("id int key")).assert_ascending();
    assert_refused("lsn,op,id\nsoon,c,1\n", "", &table("id int key"), &["line 2", "'soon'"]);
}

#[test]
fn a_table_with_these_columns_takes_them_as_data() {
    let loaded = load(r#"{"lsn":1,"op":"d"}"#, "", &table("lsn bigint, op text"));
    assert_eq!((loaded.format, loaded.rows()), (Format::Json, vec!["1|d".to_owned()]));
}
