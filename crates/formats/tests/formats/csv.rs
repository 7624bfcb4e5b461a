use crate::support::*;

const CLEAN: &str =
    "id,name,price,day,paid\n1,Müller,1234.5,2026-04-25,true\n2,\"a, \"\"b\"\"\",0.25,2026-04-03,false\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn files_as_people_save_them_give_the_same_table() {
    let variants: Vec<Vec<u8>> = vec![
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', ",\n").into(),
        CLEAN.replace("e\n", "e,\n").into(),
        CLEAN.replace('\n', "\n\n,,,,\n  \n").into(),
        format!("\u{feff}{CLEAN}").into(),
        format!("Sales report\nExported,2026-05-01\n\n{CLEAN}").into(),
        format!("Sales report,,,,\n,,,,\n{CLEAN}").into(),
        format!("# Source: a, b, c, d, e\n{CLEAN}").into(),
        format!("sep=,\n{CLEAN}").into(),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes),
        utf16(CLEAN, u16::to_be_bytes),
        encoding_rs::WINDOWS_1252.encode(CLEAN).0.into(),
        "id;name;price;day;paid\n1;Müller;1.234,5;25.04.2026;TRUE\n2;\"a, \"\"b\"\"\";0,25;03.04.2026;FALSE\n".into(),
        " id \tname\tprice\tday\tpaid\n1\tMüller\t1,234.50\t4/25/2026\tYes\n2\ta, \"b\"\t0.25\t4/3/2026\tNo\n".into(),
        "id, name, price, day, paid\n1, Müller, 1 234.5, 25 Apr 2026, true\n2, \"a, \"\"b\"\"\", .25, \"April 3rd, 2026\", false\n".into(),
    ];
    for target in [new_table(&[]), table("id bigint key, name text, price double, day date, paid bool")] {
        for variant in &variants {
            let (loaded, shown) = (load(variant, "", &target), String::from_utf8_lossy(variant));
            assert_eq!(loaded.columns(), "id BIGINT, name TEXT, price DOUBLE, day DATE, paid BOOLEAN", "{shown}");
            assert_eq!(
                loaded.rows(),
                ["1|Müller|1234.5|2026-04-25|true", "2|a, \"b\"|0.25|2026-04-03|false"],
                "{shown}"
            );
        }
    }
}

#[test]
fn legacy_encodings_are_found_anywhere_in_the_file() {
    for name in ["東京", "山田太郎", "こんにちは"] {
        assert_eq!(
            load(encoding_rs::SHIFT_JIS.encode(&format!("id,name\n1,{name}\n")).0, "", &new_table(&[])).rows(),
            [format!("1|{name}")]
        );
    }
    let text = format!("id,name\n{}2,café\n", format!("1,{}\n", "x".repeat(1000)).repeat(1500));
    assert_eq!(load(encoding_rs::WINDOWS_1252.encode(&text).0, "", &new_table(&[])).rows()[1500], "2|café");
    assert_refused(b"id,name\n1,caf\xe9\n", "encoding=utf-8", &new_table(&[]), &["line 2", "encoding"]);
}

#[test]
fn ambiguity_names_the_option() {
    for target in [new_table(&[]), table("id int, day date")] {
        let csv = "id,day\n1,03/04/2026\n";
        assert_refused(csv, "", &target, &["line 2", "03/04/2026", "date_format"]);
        for format in ["DMY", "DD/MM/YYYY", "%d/%m/%Y"] {
            assert_eq!(load(csv, &format!("date_format={format}"), &target).rows(), ["1|2026-04-03"]);
        }
        assert_eq!(load("id,day\n1,03/04/26\n", "date_format=MM/DD/YY", &target).rows(), ["1|2026-03-04"]);
    }
    assert_refused("id;n\n1;1.234\n", "", &new_table(&[]), &["1.234", "decimal_separator"]);
    assert_eq!(load("id;n\n1;1.234\n", "decimal_separator=,", &new_table(&[])).rows(), ["1|1234"]);
    assert_eq!(load("id,n\n1,\"1,234\"\n", "", &new_table(&[])).rows(), ["1|1234"]);
    assert_refused("1,a\n2,b\n", "", &new_table(&[]), &["header"]);
    assert_eq!(load("1,a\n", "header=false", &table("id int, v text")).rows(), ["1|a"]);
    assert_refused("n\nNA\n", "", &table("n int"), &["'NA'", "null"]);
    assert_eq!(load("n\nNA\n", "null=NA", &table("n int")).rows(), ["NULL"]);
    assert_eq!(load("a,b\nn,m\n1,2\n", "skip_rows=1", &new_table(&[])).columns(), "n BIGINT, m BIGINT");
}

#[test]
fn inference_loses_nothing() {
    let csv = "zip,id,exact,phone,country,none,at\n00123,123456789012345678901,0.12345678901234567890,+4915112345,NO,,2026-01-01\n\
               45678,2,1,+4915154321,NO,,2026-01-01 10:00+02\n";
    let loaded = load(csv, "", &new_table(&[]));
    assert_eq!(
        loaded.columns(),
        "zip TEXT, id DECIMAL(38,0), exact DECIMAL(38,20), phone TEXT, country TEXT, none TEXT, at TIMESTAMPTZ"
    );
    assert!(loaded.rows()[0].starts_with("00123|123456789012345678901|0.12345678901234567890|+4915112345|NO|NULL|"));
}

#[test]
fn columns_match_by_name() {
    let target = table("id int key, v text");
    assert_eq!(load(" V ,ID\n\"\",1\n,2\n", "", &target).rows(), ["1|", "2|NULL"]);
    assert_eq!(load("id,Extra ,empty\n1,2,\n", "", &target).columns(), "id INTEGER, Extra BIGINT");
    assert_eq!(load("id,v\n", "", &target).columns(), "id INTEGER, v TEXT");
    assert_refused("v\na\n", "quarantine", &target, &["key column \"id\" is missing"]);
    assert_refused("x,y\na,b\n", "", &table("v text"), &["shares no column"]);
    assert_refused("id,ID\n1,2\n", "", &target, &["twice"]);
}

#[test]
fn broken_records_are_named_by_line() {
    let target = table("id int key, v text");
    assert_refused("id,v\n1,\"a\nb\"\n2,x,y\n", "", &target, &["line 4", "expected 2 fields, found 3"]);
    assert_refused("id,v\n1,a\n2\n", "", &target, &["line 3", "found 1"]);
    assert_refused("id,v\n1,\"a", "", &target, &["line 2", "never closed"]);
    assert_refused("id,v\n3000000000,a\n", "", &target, &["out of range"]);
    assert_refused("a,b\n1,2,3\n4,5,6\n", "", &new_table(&[]), &["line 2", "found 3"]);
    assert_eq!(load("id,v\n1,\"a\\\"b\"\n", "escape=\\", &target).rows(), ["1|a\"b"]);
}

#[test]
fn blocks_are_cut_between_records() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut csv, mut expected) = (String::from("id,v\r\n"), Vec::new());
    for id in 0..6000 {
        let value: String = (0..rng.usize(1..8))
            .map(|_| ["\"", "\n", "\r\n", ",", &"é".repeat(250)][rng.usize(..5)].to_owned())
            .collect();
        let (written, value) = if id % 7 == 0 {
            ("5\" nail".into(), "5\" nail".into())
        } else {
            (format!("\"{}\"", value.replace('"', "\"\"")), value)
        };
        csv += &format!("{id},{written}\r\n");
        expected.push(format!("{id}|{value}"));
    }
    let loaded = load(&csv, "", &table("id int key, v text"));
    assert!(loaded.batches.len() > 1 && loaded.rows() == expected);
    let line = format!("line {}:", csv.matches('\n').count() + 1);
    assert_refused(csv + "x,y", "", &table("id int key, v text"), &[&line]);
}
