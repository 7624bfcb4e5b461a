//! Conversion, text forms and output.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::DataType;
use evenkeel_formats::*;

use crate::support::*;

fn converted(value: &str, from: &str, to: &str, zone: &str) -> Result<String> {
    Ok(text(&convert(&parsed(&[Some(value)], from), &data_type(to), zone)?, 0).unwrap())
}

#[test]
fn assignment_follows_postgresql() {
    for (value, from, to, expected) in [
        ("2.5", "decimal3.1", "int", "3"),
        ("-1.005", "double", "decimal5.2", "-1.01"),
        ("1.005", "decimal5.3", "decimal5.2", "1.01"),
        ("0.004", "text", "decimal5.2", "0.00"),
        (" 12 ", "text", "int", "12"),
        ("0.1", "decimal5.2", "real", "0.1"),
        ("\\x00ff", "text", "bytea", "00ff"),
        ("ab", "text", "bytea", "6162"),
        ("24:00", "text", "time", "24:00:00"),
        ("12:30 am", "text", "time", "00:30:00"),
        ("0001-01-01", "date", "timestamp", "0001-01-01T00:00:00"),
        ("0044-03-15 BC", "text", "date", "-0043-03-15"),
        ("-infinity", "date", "timestamptz", "-infinity"),
        ("2026-07-01 12:00", "timestamp", "timestamptz", "2026-07-01T10:00:00Z"),
        ("2026-03-29 02:30", "text", "timestamptz", "2026-03-29T01:30:00Z"),
        ("2026-10-25 02:30", "text", "timestamptz", "2026-10-25T01:30:00Z"),
        ("2026-07-01 23:00Z", "timestamptz", "date", "2026-07-02"),
        ("2026-07-01 23:00Z", "timestamptz", "timestamp", "2026-07-02T01:00:00"),
        ("1 year 2 mons -3 days -04:05:06.5", "text", "interval", "P1Y2M-3DT-4H-5M-6.5S"),
        ("{1,NULL}", "int[]", "decimal3.1[]", "[1.0,null]"),
    ] {
        assert_eq!(converted(value, from, to, "Europe/Paris").unwrap(), expected, "{value} to {to}");
    }
}

#[test]
fn a_value_that_does_not_fit_is_named() {
    for (value, from, to) in [
        ("3000000000", "bigint", "int"),
        ("-1", "int", "unsigned"),
        ("1000", "int", "decimal5.2"),
        ("999.995", "decimal6.3", "decimal5.2"),
        ("1e300", "double", "real"),
        ("NaN", "double", "int"),
        ("1.5", "text", "int"),
        ("2026-02-30", "text", "date"),
        ("24:00:01", "text", "time"),
        ("true", "bool", "int"),
    ] {
        assert!(converted(value, from, to, "UTC").unwrap_err().to_string().contains(value), "{value} to {to}");
    }
}

#[test]
fn no_text_makes_a_parser_panic() {
    let pieces = [
        "2026",
        "01",
        "9",
        "99999999999",
        "-",
        "/",
        ".",
        ",",
        ":",
        " ",
        "T",
        "Z",
        "+",
        "e",
        "P",
        "M",
        "é",
        "年",
        "Jan",
        "pm",
        " BC",
        "days",
        "{",
        "}",
        "\"",
    ];
    let mut rng = fastrand::Rng::with_seed(3);
    let mut accepted = 0;
    for _ in 0..3000 {
        let value: String = (0..rng.usize(..9)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        for to in ["int", "decimal9.2", "date", "time", "timestamptz", "interval", "int[]"] {
            accepted += usize::from(converted(&value, "text", to, "Asia/Tokyo").is_ok());
        }
    }
    assert!(accepted > 0);
}

#[test]
fn every_day_and_instant_reads_back() {
    let mut rng = fastrand::Rng::with_seed(4);
    let days: ArrayRef = Arc::new(Date32Array::from_iter_values((-800..800).chain((0..2000).map(|_| rng.i32(..)))));
    let micros = TimestampMicrosecondArray::from_iter_values((0..2000).map(|_| rng.i64(..) >> rng.u32(1..20)));
    for array in [days, Arc::new(micros.with_timezone("America/New_York"))] {
        assert_eq!(
            &convert(&convert(&array, &DataType::Utf8, "UTC").unwrap(), array.data_type(), "UTC").unwrap(),
            &array
        );
    }
    let known: ArrayRef = Arc::new(Date32Array::from_iter_values((-719_162..2_932_897).step_by(997)));
    assert_eq!(
        &convert(&known, &DataType::Utf8, "UTC").unwrap(),
        &arrow::compute::cast(&known, &DataType::Utf8).unwrap()
    );
}

#[test]
fn widening_is_lossless() {
    let widens = |from, to| widens(&data_type(from), &data_type(to));
    assert!(
        widens("int", "bigint")
            && widens("int", "double")
            && widens("decimal5.2", "decimal7.3")
            && widens("int[]", "bigint[]")
    );
    assert!(
        !widens("bigint", "double")
            && !widens("decimal5.2", "decimal5.3")
            && !widens("int", "unsigned")
            && !widens("int", "int")
    );
}

fn export(batch: &RecordBatch, name: &str, options: &WriteOptions) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::create(&folder.path().join(name), batch.schema(), options).unwrap();
    writer.write(batch).unwrap();
    assert!(!folder.path().join(name).exists());
    writer.finish().unwrap();
    std::fs::read(folder.path().join(name)).unwrap()
}

#[test]
fn what_is_written_loads_back() {
    let columns = [
        ("text", ["", " a,\"b\"\r\n;\\\u{1} "]),
        ("double", ["NaN", "1e-300"]),
        ("real", ["-Infinity", "0.1"]),
        ("decimal38.3", ["-0.001", "1.234"]),
        ("unsigned", ["18446744073709551615", "0"]),
        ("bool", ["true", "false"]),
        ("bytea", ["", "\\x00ff"]),
        ("date", ["infinity", "0001-01-01"]),
        ("time", ["24:00", "00:00:00.000001"]),
        ("timestamp", ["-infinity", "9999-12-31 23:59:59.999999"]),
        ("timestamptz", ["1970-01-01 00:00+05:30", "infinity"]),
        ("interval", ["PT0S", "P-1M2DT-0.000001S"]),
        ("date[]", ["{}", "{2026-01-01,NULL}"]),
    ];
    let mut arrays: Vec<_> = columns.iter().map(|(to, [a, b])| (*to, parsed(&[Some(a), None, Some(b)], to))).collect();
    let parts = RecordBatch::try_from_iter(arrays.clone()).unwrap();
    arrays.push(("all", Arc::new(StructArray::from(parts))));
    let batch = RecordBatch::try_from_iter(arrays).unwrap();
    let target = Target { schema: batch.schema(), ..new_table(&[]) };
    for name in ["t.csv", "t.tsv.gz", "t.jsonl.zst", "t.parquet"] {
        assert_eq!(load(export(&batch, name, &WriteOptions::default()), "", &target).rows(), lines(&batch), "{name}");
    }
}

#[test]
fn text_cannot_become_a_formula() {
    let texts = parsed(&[Some("=1+1"), Some(" @x"), Some("a;=b"), Some(""), None], "text");
    let batch = RecordBatch::try_from_iter([("=t", texts), ("n", parsed(&[Some("-1"); 5], "int"))]).unwrap();
    let mut options = WriteOptions::default();
    options.set("safe_for_spreadsheets", "true").unwrap();
    let csv = String::from_utf8(export(&batch, "t.csv", &options)).unwrap();
    assert_eq!(csv, "'=t,n\n'=1+1,-1\n' @x,-1\n\"a;=b\",-1\n\"\",-1\n,-1\n");
}

#[test]
fn midnight_in_utc_falls_on_the_day_of_the_zone() {
    let instants = parsed(&[Some("2026-03-10T00:00:00Z"), Some("2026-03-10T00:00:01Z")], "timestamptz");
    let days = evenkeel_formats::convert(&instants, &data_type("date"), "America/New_York").unwrap();
    assert_eq!([0, 1].map(|row| text(&days, row).unwrap()), ["2026-03-09"; 2]);
}
