use evenkeel_formats::{Format, Source};

use crate::support::*;

fn event(op: &str, before: &str, after: &str, source: &str) -> String {
    format!(r#"{{"before":{before},"after":{after},"source":{{{source}}},"op":"{op}"}}"#) + "\n"
}

fn insert(after: &str) -> String {
    event("c", "null", after, r#""connector":"postgresql","name":"shop","lsn":1"#)
}

fn log_from(sources: &[(&str, &str)]) -> Loaded {
    let log: String = sources.iter().map(|(op, source)| event(op, "null", r#"{"id":1}"#, source)).collect();
    load(log, "", &table("id int key"))
}

#[test]
fn a_postgresql_position_has_its_stored_form() {
    let source =
        r#""connector":"postgresql","name":"shop","sequence":"[\"2\",\"258\"]","lsn":258,"txId":7,"ts_ms":1000"#;
    let loaded = log_from(&[("u", source), ("u", &source.replace("\\\"2\\\"", "\\\"3\\\""))]);
    let tag = xxhash_rust::xxh3::xxh3_64([7_i64.to_be_bytes(), 1000_i64.to_be_bytes()].as_flattened()) as u32;
    let positions = loaded.positions();
    assert_eq!(hex::encode(&positions[0]), format!("2100000000000000020000000000000102{tag:08x}"));
    assert_eq!(positions[0][9..], positions[1][9..]);
    assert_eq!(loaded.batches[0].source, Some(Source { family: "postgresql".into(), name: Some("shop".into()) }));
}

#[test]
fn sources_keep_their_order() {
    log_from(&[
        ("r", r#""connector":"postgresql","snapshot":"true","sequence":"[null,\"900\"]""#),
        ("u", r#""connector":"postgresql","sequence":"[null,\"99\"]""#),
        ("r", r#""connector":"postgresql","snapshot":"incremental","sequence":"[\"100\",\"120\"]""#),
        ("c", r#""connector":"postgresql","sequence":"[\"1000\",\"110\"]""#),
    ])
    .assert_ascending();
    log_from(&[
        ("c", r#""connector":"mysql","file":"binlog.999999","pos":900,"row":9"#),
        ("c", r#""connector":"mysql","file":"binlog.999999","pos":900,"row":10"#),
        ("c", r#""connector":"mysql","file":"binlog.1000000","pos":4,"row":0"#),
    ])
    .assert_ascending();
    log_from(&[
        ("r", r#""connector":"sqlserver","commit_lsn":"00000025:00000d98:000a","change_lsn":null"#),
        ("c", r#""connector":"sqlserver","commit_lsn":"00000025:00000d98:000a","change_lsn":"00000025:00000d98:0009","event_serial_no":1"#),
        ("c", r#""connector":"sqlserver","commit_lsn":"00000025:00000d98:000a","change_lsn":"00000025:00000d98:0009","event_serial_no":2"#),
        ("c", r#""connector":"sqlserver","commit_lsn":"00000025:00000e00:0001","change_lsn":"00000025:00000d00:0001","event_serial_no":1"#),
    ])
    .assert_ascending();
}

#[test]
fn blank_positions_are_none_and_sources_cut_batches() {
    assert!(
        log_from(&[("c", r#""connector":"mysql","file":"","pos":0"#), ("c", r#""connector":"postgresql","lsn":0"#)])
            .positions()
            .is_empty()
    );
    let loaded = log_from(&[("c", r#""name":"a","lsn":1"#), ("c", r#""name":"b","lsn":1"#)]);
    let names: Vec<_> = loaded.batches.iter().map(|batch| batch.source.clone().unwrap().name.unwrap()).collect();
    assert_eq!(names, ["a", "b"]);
}

#[test]
fn a_key_change_is_a_delete_and_an_insert_and_the_before_image_fills_gaps() {
    let log =
        event("u", r#"{"id":1,"body":"long"}"#, r#"{"id":2,"body":"__debezium_unavailable_value"}"#, r#""lsn":5"#);
    let loaded = load(log, "", &table("id int key, body text required"));
    assert_eq!(loaded.rows(), ["Delete 1|NULL", "Insert 2|long"]);
    assert_eq!(loaded.positions()[0], loaded.positions()[1]);
    assert!(loaded.batches[0].unchanged.is_empty());
}

#[test]
fn placeholders_in_arrays_are_not_data() {
    let bytes = format!("{:?}", b"__debezium_unavailable_value");
    let log = insert(&format!(r#"{{"id":1,"tags":["__debezium_unavailable_value"],"ints":{bytes}}}"#));
    let loaded = load(log, "", &table("id int key, tags text[], ints int[]"));
    assert_eq!((loaded.rows(), loaded.batches[0].unchanged.len()), (vec!["Insert 1|NULL|NULL".to_owned()], 2));
}

#[test]
fn notices_are_skipped() {
    let log = "null\n{\"ts_ms\":1}\n{\"status\":\"BEGIN\",\"id\":\"5\",\"event_count\":null}\n{\"source\":{},\"ddl\":\"DROP\"}\n";
    let loaded =
        load(format!("{log}{{\"schema\":null,\"payload\":null}}\n{}", insert(r#"{"id":1}"#)), "", &table("id int key"));
    assert_eq!((loaded.format, loaded.skipped(), loaded.rows().len()), (Format::Debezium, 5, 1));
    assert_eq!(load(log, "", &table("id int key")).skipped(), 4);
}

#[test]
fn what_cannot_be_known_is_refused_with_its_option() {
    let target = table("id int key, at timestamp, price decimal10.2, big unsigned");
    let log = insert(r#"{"id":1,"at":86400000,"big":-1}"#);
    assert_refused(&log, "", &target, &["line 1", "\"at\"", "86400000", "time_unit"]);
    assert_eq!(load(&log, "time_unit=at=ms", &target).rows(), ["Insert 1|1970-01-02T00:00:00|18446744073709551615"]);
    let log = insert(r#"{"id":1,"price":"1234"}"#);
    assert_refused(&log, "", &target, &["decimal_encoding"]);
    assert_eq!(load(&log, "decimal_encoding=string", &target).rows(), ["Insert 1|1234.00"]);
    assert_eq!(
        load(log + &insert(r#"{"id":2,"price":"0.5"}"#), "", &target).rows(),
        ["Insert 1|1234.00", "Insert 2|0.50"]
    );
}

#[test]
fn columns_widen_for_numbers_and_nothing_else() {
    let target = table("id int key, n int, price decimal5.2");
    let loaded = load(insert(r#"{"id":1,"n":5000000000,"price":12345.678}"#), "", &target);
    assert_eq!(loaded.columns(), "id INTEGER, n BIGINT, price DECIMAL(8,3)");
    assert_eq!(loaded.rows(), ["Insert 1|5000000000|12345.678"]);
    assert_refused(insert(r#"{"id":1,"n":"plenty"}"#), "", &target, &["input, line 1", "\"n\"", "'plenty'", "INTEGER"]);
    assert_refused(insert(r#"{"id":1,"n":1.5}"#), "", &target, &["whole number"]);
    assert_refused(insert(r#"{"id":null}"#), "", &target, &["key column \"id\" is NULL"]);
    assert_refused(event("x", "null", r#"{"id":1}"#, ""), "", &target, &["unknown operation 'x'"]);
}

#[test]
fn decimals_of_any_length_keep_their_digits() {
    use base64::Engine;
    let value = arrow::datatypes::i256::from_string(&format!("-{}", "1234567890".repeat(6))).unwrap();
    let encoded = base64::prelude::BASE64_STANDARD.encode(value.to_be_bytes());
    let loaded =
        load(insert(&format!(r#"{{"id":1,"n":{{"scale":10,"value":"{encoded}"}}}}"#)), "", &new_table(&["id"]));
    assert_eq!(loaded.rows(), [format!("Insert 1|-{}.123456789", "1234567890".repeat(5))]);
}

#[test]
fn a_mixed_log_needs_source_table() {
    let log: String = ["a.orders", "a.lines", "b.orders"]
        .iter()
        .zip(1..)
        .map(|(name, id)| {
            let (schema, table) = name.split_once('.').unwrap();
            event(
                "c",
                "null",
                &format!(r#"{{"id":{id}}}"#),
                &format!(r#""db":"shop","schema":"{schema}","table":"{table}""#),
            )
        })
        .collect();
    let target = table("id int key");
    assert_refused(&log, "", &target, &["shop.a.lines, shop.a.orders, shop.b.orders", "source_table"]);
    assert_refused(&log, "source_table=orders", &target, &["shop.a.orders, shop.b.orders"]);
    let loaded = load(&log, "source_table=lines", &target);
    assert_eq!((loaded.rows(), loaded.skipped()), (vec!["Insert 2".to_owned()], 2));
    assert_eq!(load(&log, "source_table=a.orders,lines", &target).rows(), ["Insert 1", "Insert 2"]);
    assert_eq!(load(&log, "source_table=*.orders", &target).rows(), ["Insert 1", "Insert 3"]);
}
