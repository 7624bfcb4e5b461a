//! Positions that are coarse, missing, or named by the user.

use evenkeel_formats::{Format, Target};

use crate::support::*;

/// Each change is an operation, a key, a value and the fields of its source.
fn log(connector: &str, changes: &[(&str, u32, &str, &str)]) -> String {
    let event = |(op, id, value, source): &(&str, u32, &str, &str)| {
        let image = if *op == "d" { "before" } else { "after" };
        format!(
            r#"{{"op":"{op}","{image}":{{"id":{id},"v":"{value}"}},"source":{{"connector":"{connector}",{source}}}}}"#
        ) + "\n"
    };
    changes.iter().map(event).collect()
}

fn target() -> Target {
    table("id int key, v text")
}

fn assert_in_order(connector: &str, sources: &[(&str, &str)]) {
    // Each has a key of its own, so that the order of the file cannot help.
    let changes: Vec<_> = sources.iter().zip(0..).map(|((op, source), id)| (*op, id, "", *source)).collect();
    load(log(connector, &changes), "", &target()).assert_ascending();
}

#[test]
fn oracle_db2_and_mongodb() {
    assert_in_order(
        "oracle",
        &[
            ("r", r#""scn":"90","snapshot":"true""#),
            ("u", r#""scn":"80","commit_scn":"99","rs_id":"0x0000a1.00000009.0010","ssn":0"#),
            ("u", r#""scn":"80","commit_scn":"99","rs_id":"0x0000a1.0000000a.0008","ssn":0"#),
            ("u", r#""scn":"80","commit_scn":"99","rs_id":"0x0000a1.0000000a.0008","ssn":1"#),
            ("u", r#""scn":"70","commit_scn":"100""#),
            ("u", r#""scn":"1","lcr_position":"00ff""#),
            ("u", r#""scn":"1","lcr_position":"0100""#),
        ],
    );
    assert_in_order(
        "db2",
        &[
            ("r", r#""commit_lsn":"00000000:0000a8f0:000000000004b2c1","change_lsn":null"#),
            (
                "u",
                r#""commit_lsn":"00000000:0000a8f0:000000000004b2c1","change_lsn":"00000000:00000000:0000000005a1b009""#,
            ),
            (
                "u",
                r#""commit_lsn":"00000000:0000a8f1:0000000000000001","change_lsn":"00000000:00000000:0000000005a1b001""#,
            ),
        ],
    );
    assert_in_order(
        "mongodb",
        &[
            ("r", r#""ts_ms":0,"ord":-1,"snapshot":"true""#),
            ("u", r#""ts_ms":5000,"ord":9"#),
            ("u", r#""ts_ms":5000,"ord":10"#),
            ("u", r#""ts_ms":6000,"ord":1"#),
        ],
    );
}

#[test]
fn a_second_snapshot_has_its_place_in_the_log() {
    assert_in_order(
        "mysql",
        &[
            ("r", r#""file":"b.1","pos":4,"row":0,"snapshot":"true""#),
            ("c", r#""file":"b.1","pos":4,"row":0"#),
            ("r", r#""file":"b.9","pos":4,"row":0,"snapshot":"true""#),
            ("u", r#""file":"b.9","pos":4,"row":0"#),
        ],
    );
    let postgresql = log("postgresql", &[("r", 1, "", r#""lsn":9,"snapshot":"true""#)]);
    assert!(load(postgresql, "", &target()).notices.has_early_snapshot);
}

#[test]
fn the_sequence_of_debezium_1_5() {
    assert_in_order(
        "postgresql",
        &[("c", r#""sequence":"[null,\"5\"]","lsn":8"#), ("u", r#""sequence":"[null,\"5\"]","lsn":9"#)],
    );
}

#[test]
fn a_compressed_transaction_numbers_its_rows_again() {
    let row = |number: u32| format!(r#""file":"b.1","pos":700,"row":{number}"#);
    let (zero, one) = (&*row(0), &*row(1));
    let changes =
        [("c", 1, "a", zero), ("c", 2, "a", one), ("u", 2, "b", zero), ("u", 2, "c", zero), ("d", 2, "c", zero)];
    let loaded = load(log("mysql", &changes), "", &target());
    loaded.assert_ascending();
    loaded.assert_told(&["3 changes tied"]);

    let shuffled = load(log("mysql", &[("u", 1, "b", one), ("u", 1, "a", zero), ("u", 1, "b", one)]), "", &target());
    let positions = shuffled.positions();
    assert!(positions[1] < positions[0] && positions[0] == positions[2]);
    shuffled.assert_told(&[]);
}

#[test]
fn order_within_a_file_breaks_a_tie_of_times() {
    let positions = |rows: &[&str]| {
        let csv: String = rows.iter().map(|row| format!("{row},2026-01-01 10:00:00\n")).collect();
        load(format!("Op,id,v,ts\n{csv}"), "position_column=ts", &target()).positions()
    };
    let tied = positions(&["U,1,z", "U,1,a", "D,1,a", "I,1,b", "U,1,c"]);
    assert!(tied.is_sorted_by(|a, b| a < b));
    // A change without a rival means the same in any file, and so does one that is repeated.
    assert_eq!(positions(&["D,2,a", "U,1,z", "U,1,z"])[1..], [tied[0].clone(), tied[0].clone()]);
    let numbered = load("op,seq,id\nd,5,1\nc,5,1\n", "position_column=seq", &target()).positions();
    assert!(numbered[1] < numbered[0]);
}

#[test]
fn position_column_orders_any_log() {
    let debezium = log("vitess", &[("u", 1, "", r#""ts_ms":1000"#), ("u", 2, "", r#""ts_ms":2000"#)]);
    load(&debezium, "position_column=source.ts_ms", &target()).assert_ascending();
    load(&debezium, "position_column=id", &target()).assert_ascending();
    assert_refused(&debezium, "position_column=nothing", &target(), &["nothing", "position_column"]);
    let flat =
        load("id,__op,__source_ts_ms\n1,c,1000\n2,c,2000\n", "position_column=__source_ts_ms", &new_table(&["id"]));
    flat.assert_ascending();
    assert_eq!(flat.columns(), "id BIGINT");

    let held = Target { family: Some("postgresql".into()), ..target() };
    let own = load(log("postgresql", &[("u", 1, "", r#""lsn":5"#)]), "position_column=lsn", &held);
    assert_eq!(own.batches[0].source.as_ref().unwrap().family, "postgresql");
    assert_eq!(own.notices.unused(&options("position_column=lsn")).len(), 1);
}

#[test]
fn flattened_records_with_any_prefix() {
    let usual = load("id,name,__op,__source_lsn\n1,a,u,5\n", "", &new_table(&["id"]));
    for prefix in ["_", "cdc_", "dbz.", ""] {
        let json = format!(r#"{{"id":1,"name":"a","{prefix}op":"u","{prefix}source_lsn":5}}"#);
        for input in [format!("id,name,{prefix}op,{prefix}source_lsn\n1,a,u,5\n"), json] {
            let loaded = load(input, "", &new_table(&["id"]));
            assert_eq!((loaded.rows(), loaded.positions()), (usual.rows(), usual.positions()), "{prefix}");
            loaded.assert_told(&["field_prefix"]);
        }
    }
    assert_eq!(load("id,last_op,shop\n1,x,y\n", "", &new_table(&["id"])).format, Format::Csv);
}

#[test]
fn a_flattened_delete_without_a_position_follows_the_record_before() {
    let loaded = load("id,__lsn,__deleted\n1,100,false\n1,,true\n1,101,false\n", "", &target());
    loaded.assert_ascending();
    loaded.assert_told(&["1 delete had no position"]);
}

#[test]
fn the_images_of_a_delta_version_have_no_order() {
    let feed = "id,v,_change_type,_commit_version\n1,a,insert,0\n1,b,update_postimage,1\n1,a,update_preimage,1\n\
                2,b,update_postimage,2\n1,b,update_preimage,2\n";
    let loaded = load(feed, "", &new_table(&["id"]));
    assert_eq!((loaded.format, loaded.skipped()), (Format::Delta, 1));
    assert_eq!(loaded.rows(), ["Insert 1|a", "Update 1|b", "Update 2|b", "Delete 1|NULL"]);
    let positions = loaded.positions();
    assert!(!positions[0].is_empty() && positions[0] < positions[1] && positions[1] < positions[3]);
}
