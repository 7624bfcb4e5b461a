//! Arrow batches as the input of a load.

use std::sync::Arc;

use evenkeel_engine::arrow::array::{
    ArrayRef, DictionaryArray, Int32Array, LargeStringArray, RecordBatch, StringArray,
};
use evenkeel_engine::arrow::datatypes::Int8Type;
use evenkeel_engine::{Config, Load};

use crate::sandbox::Sandbox;

fn batch(ids: &[i32], name: &str, values: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int32Array::from(ids.to_vec())) as ArrayRef), (name, values)]).unwrap()
}

#[test]
fn batches_create_a_table_and_are_converted_for_one() {
    let mut client = Sandbox::new(Config::default()).client();
    let words = batch(&[1, 2, 1], "word", Arc::new(DictionaryArray::<Int8Type>::from_iter(["a", "b", "c"])));
    let report =
        client.connection.load(Load::new("t").key(["id"]).batches([words.slice(0, 0), words.clone()])).unwrap();
    assert_eq!(report.inserted, 2);
    let large = batch(&[3], "word", Arc::new(LargeStringArray::from(vec!["d"])));
    client.connection.load(Load::new("t").batches([large.clone()]).batches([])).unwrap();
    assert_eq!(client.run("SELECT * FROM t ORDER BY id"), [["1", "c"], ["2", "b"], ["3", "d"]]);
    let mixed = client.connection.load(Load::new("t").batches([words, large])).unwrap_err();
    assert!(mixed.message().contains("differ in their columns"), "{mixed}");

    client.run("CREATE TABLE days (id BIGINT PRIMARY KEY, day DATE)");
    let days = batch(&[1, 2], "day", Arc::new(StringArray::from(vec!["2026-05-01", "soon"])));
    assert!(client.connection.load(Load::new("days").batches([days.clone()])).unwrap_err().message().contains("soon"));
    let report = client.connection.load(Load::new("days").batches([days]).option("on_error", "quarantine")).unwrap();
    assert_eq!((report.inserted, report.quarantined), (1, 1));
}
