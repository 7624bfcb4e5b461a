use evenkeel_formats::{Format, OnNewColumn};

use crate::support::*;

#[test]
fn lines_arrays_and_indented_values_are_the_same() {
    let (a, b) = (r#"{"id":1,"v":"\u00e9\ud83e\udd80]\"}","o":{"k":[1]}}"#, "{\"V\":null, \"id\" : 2.0e0}");
    let indented = format!("{}\n{b}", a.replace(",\"", ",\n  \""));
    for json in [format!("{a}\r\n\n{b}"), format!("\u{feff}[\n{a},\n{b}\n]\n"), format!("{a}{b}"), indented] {
        let loaded = load(json, "", &table("id int key, v text, o text"));
        assert_eq!(loaded.format, Format::Json);
        assert_eq!(loaded.rows(), ["1|é🦀]\"}|{\"k\":[1]}", "2|NULL|NULL"]);
    }
    for empty in ["", "[]", " \n"] {
        assert!(load(empty, "", &table("id int key")).rows().is_empty());
    }
}

#[test]
fn malformed_json_is_refused() {
    let deep = format!("{{\"id\":2,\"v\":{}{}}}", "[".repeat(10_000), "]".repeat(10_000));
    let records = [
        r#"{"id":2"#,
        r#"{"id":02}"#,
        r#"{"id":2,}"#,
        r#"{"id":2} x"#,
        r#"{"id":2,"v":"\ud83e"}"#,
        "{\"id\":2,\"v\":\"\t\"}",
        r#"{"id":2,"id":3}"#,
        "7",
        &deep,
    ];
    for record in records {
        assert_refused(format!("{{\"id\":1}}\n{record}\n"), "", &table("id int key, v text"), &["input, line 2"]);
    }
    assert_refused("[{\"id\":1},\n{\"id\":2}", "quarantine", &table("id int key"), &["cut off"]);
    assert_refused("[{\"id\":1},\n\n{\"id\":true}]", "", &table("id int key"), &["line 3"]);
}

#[test]
fn damaged_input_never_panics_and_agrees_with_another_parser() {
    let record = r#"{"lsn":"0/1F","op":"u","id":1,"after":{"v":"é\u00e9\n","n":-1.5e3,"d":"2026-01-02 03:04:05+06","l":[1,null]}}"#;
    let (target, mut rng) =
        (table("id int key, v text, n double, d timestamptz, l int[]"), fastrand::Rng::with_seed(2));
    for _ in 0..1500 {
        let mut bytes = record.as_bytes().to_vec();
        for _ in 0..rng.usize(1..3) {
            let at = rng.usize(1..bytes.len());
            bytes[at] = *rng.choice(b"\"\\{}[],:09e-. u\xc3\xa9").unwrap();
        }
        let rejects = load([record.as_bytes(), b"\n", &bytes].concat(), "quarantine", &target).rejects();
        let is_malformed =
            rejects.iter().any(|reject| reject.reason.contains("malformed JSON") || reject.reason.contains("UTF-8"));
        let other = serde_json::from_slice::<serde_json::Value>(&bytes)
            .err()
            .filter(|error| !error.to_string().contains("out of range"));
        assert_eq!(is_malformed, other.is_some(), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn new_columns_follow_the_table_s_policy() {
    let json = "{\"id\":1,\"extra\":null}\n{\"id\":2,\"extra\":5}";
    let with = |policy| {
        let mut options = options("");
        options.on_new_column = policy;
        try_load(stream(json), &options, &table("id int key"))
    };
    assert_eq!(with(OnNewColumn::Add).unwrap().rows(), ["1|NULL", "2|5"]);
    assert_eq!(with(OnNewColumn::Ignore).unwrap().rows(), ["1", "2"]);
    let loaded = with(OnNewColumn::Quarantine).unwrap();
    assert_eq!((loaded.rows().len(), loaded.rejects()[0].line), (1, 2));
    assert!(with(OnNewColumn::Fail).err().unwrap().to_string().contains("\"extra\""));
}

#[test]
fn a_record_that_lacks_a_defaulted_column_is_in_a_batch_without_it() {
    let target = table("id int key, n int defaulted");
    assert_eq!(load("{\"id\":1,\"n\":5}\n{\"id\":2}\n{\"id\":3,\"n\":6}", "", &target).rows(), ["1|5", "2", "3|6"]);
    assert_refused("{\"id\":1,\"n\":null}", "", &target, &["NOT NULL"]);
    assert_refused("{\"id\":1}", "", &table("id int key, n int required"), &["\"n\"", "NOT NULL"]);
}
