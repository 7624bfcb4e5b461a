use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Field, Int32Type, Int64Type};
use evenkeel_formats::{Format, Input};
use parquet::arrow::ArrowWriter;

use crate::support::*;

fn file(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn any_arrow_type_gets_a_column_type() {
    let bytes = file(vec![
        ("d", Arc::new(DictionaryArray::<Int32Type>::from_iter(["a"]))),
        ("at", Arc::new(TimestampNanosecondArray::from(vec![-1]).with_timezone("Asia/Tokyo"))),
        ("t", Arc::new(Time32MillisecondArray::from(vec![1500]))),
        ("l", Arc::new(LargeListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])]))),
    ]);
    let loaded = load(bytes, "", &new_table(&[]));
    assert_eq!(
        (loaded.format, loaded.columns().as_str()),
        (Format::Parquet, "d TEXT, at TIMESTAMPTZ, t TIME, l INTEGER[]")
    );
    assert_eq!(loaded.rows(), ["a|1969-12-31T23:59:59.999999Z|00:00:01.500|[1,null]"]);
}

#[test]
fn a_large_row_group_comes_in_order_and_widens_only_when_it_must() {
    let path = tempfile::NamedTempFile::new().unwrap();
    let values = || (0..300_000).chain([1 << 40]);
    std::fs::write(&path, file(vec![("N", Arc::new(Int64Array::from_iter_values(values())))])).unwrap();
    let loaded = try_load(Input::File(path.path().into()), &options(""), &table("n int")).unwrap();
    assert_eq!(
        (loaded.batches[0].rows.column(0).data_type(), loaded.columns().as_str()),
        (&data_type("int"), "n BIGINT")
    );
    let arrays = loaded
        .batches
        .iter()
        .map(|changes| arrow::compute::cast(changes.rows.column(0), &data_type("bigint")).unwrap());
    assert!(arrays.flat_map(|array| array.as_primitive::<Int64Type>().values().to_vec()).eq(values()));
}

#[test]
fn bad_rows_are_named_or_set_aside() {
    let bytes = file(vec![
        ("id", parsed(&[Some("1"), Some("2"), None], "int")),
        ("n", parsed(&[Some("5"), Some("plenty"), None], "text")),
    ]);
    let target = table("id int key, n int");
    assert_refused(&bytes, "", &target, &["line 2", "plenty"]);
    let loaded = load(&bytes, "quarantine", &target);
    assert_eq!((loaded.rows(), loaded.rejects().len()), (vec!["1|5".to_owned()], 2));
    let again =
        try_load(Input::Rejected(loaded.rejects()), &options("quarantine"), &table("id int key, n text")).unwrap();
    assert_eq!(again.rows(), ["2|plenty"]);
    assert_refused(&bytes[..bytes.len() - 9], "quarantine", &target, &["cut off"]);
    assert_refused(&bytes, "format=csv", &target, &["content is parquet"]);
}

#[test]
fn a_change_log_keeps_its_types_and_has_the_positions_of_json() {
    let price = parsed(&[Some("1.5")], "decimal6.2");
    let after = StructArray::from(vec![(Arc::new(Field::new("price", price.data_type().clone(), true)), price)]);
    let one = |value, to| parsed(&[Some(value)], to);
    let bytes = file(vec![
        ("lsn", one("77", "decimal20.2")),
        ("op", one("u", "text")),
        ("id", one("1", "int")),
        ("after", Arc::new(after)),
    ]);
    let loaded = load(bytes, "", &new_table(&["id"]));
    assert_eq!((loaded.format, loaded.columns().as_str()), (Format::Changes, "id INTEGER, price DECIMAL(6,2)"));
    assert_eq!(loaded.positions(), load(r#"{"lsn":77,"op":"u","id":1}"#, "", &new_table(&["id"])).positions());
    let dms = file(vec![("Op", one("D", "text")), ("id", one("1", "int"))]);
    assert_eq!(load(dms, "", &new_table(&["id"])).rows(), ["Delete 1"]);
}
