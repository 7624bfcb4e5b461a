use arrow::array::{BinaryArray, TimestampMicrosecondArray};
use evenkeel_formats::*;

use crate::support::*;

fn retry(rejects: Vec<Reject>, target: &Target) -> Loaded {
    try_load(Input::Rejected(rejects), &options("quarantine"), target).unwrap()
}

#[test]
fn a_csv_reject_is_read_again_as_its_file_was() {
    let csv = "Title\nid;n;day;price\n1;5;25/04/2026;1,5\n2;\"ple\nnty\";03/04/2026;1.234\nx;6;;\n3;\"open";
    let loaded = load(csv, "quarantine", &table("id int key, n int, day date, price double"));
    assert_eq!(loaded.rows(), ["1|5|2026-04-25|1.5"]);
    assert_eq!(loaded.rejects().iter().map(|reject| reject.line).collect::<Vec<_>>(), [4, 6, 7]);
    assert_eq!(lines(loaded.batches[0].rejected_keys.as_ref().unwrap()), ["2"]);

    let again = retry(loaded.rejects(), &table("id int key, n text, day date, price double"));
    assert_eq!(again.rows(), ["2|ple\nnty|2026-04-03|1234.0"]);
    assert_eq!(again.rejects(), loaded.rejects()[1..]);
}

#[test]
fn a_change_keeps_its_position_and_its_neighbours_keep_theirs() {
    let log = "{\"seq\":1,\"op\":\"c\",\"id\":1,\"n\":\"plenty\"}\nnonsense\n{\"seq\":2,\"op\":\"d\",\"id\":2}\n";
    let (strict, lenient) = (table("id int key, n int"), table("id int key, n text"));
    let (loaded, whole) =
        (load(log, "quarantine position_column=seq", &strict), load(log, "quarantine position_column=seq", &lenient));
    assert_eq!(loaded.rows(), ["Delete 2|NULL"]);
    assert_eq!(loaded.positions(), whole.positions()[1..]);
    let again = retry(loaded.rejects(), &lenient);
    assert_eq!(again.rows(), ["Insert 1|plenty"]);
    assert_eq!(again.positions(), whole.positions()[..1]);
    assert_eq!(again.rejects()[0].record, "nonsense");
}

#[test]
fn bytes_that_are_not_utf8_stay_rejected() {
    let target = table("v text");
    let loaded = load(b"{\"v\":\"a\"}\n{\"v\":\"\xff\"}\n", "quarantine", &target);
    assert_eq!(loaded.rows(), ["a"]);
    assert_eq!(retry(loaded.rejects(), &target).rejects(), loaded.rejects());
}

#[test]
fn rows_that_the_engine_sets_aside_come_back_exactly() {
    let target = table("id int key, f double, b bytea, at timestamptz, l text[]");
    let rows = load("id,f,b,at,l\n1,NaN,00ff,infinity,\"{a,NULL}\"\n2,,,,\n", "", &target).batches.remove(0).rows;
    let (ops, positions) = ([Op::Update, Op::Delete], BinaryArray::from(vec![Some(&[0x21_u8, 0][..]), None]));
    let (times, source) = (
        TimestampMicrosecondArray::from(vec![None, Some(-1)]),
        Source { family: "postgresql".into(), name: Some("a\"b".into()) },
    );
    let again =
        retry(reject_rows(&rows, |_| vec![], &ops, &positions, &times, Some(&source), "late").unwrap(), &target)
            .batches
            .remove(0);
    assert_eq!(lines(&again.rows), lines(&rows));
    assert_eq!(
        (again.ops, again.positions, again.source_times, again.source),
        (Some(ops.into()), Some(positions), Some(times), Some(source))
    );
}
