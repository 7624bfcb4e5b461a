//! Every line is a row or is counted, and every guess is told.

use evenkeel_formats::Input;

use crate::support::*;

#[test]
fn a_clean_file_has_nothing_to_tell() {
    let loaded = load("id,name,zip\n1,Müller,00123\n2,NA,45678\n3,Total,7\n4,x,8\n", "", &new_table(&["id"]));
    loaded.assert_told(&[]);
    assert_eq!((loaded.rows().len(), loaded.skipped()), (4, 0));
}

#[test]
fn lines_above_the_header_are_counted() {
    let csv = "Seller\tAcme\nFrom\t2026-06-02\nTo\t2026-06-29\nday\tsku\ttitle\tqty\n2026-06-19\ta\tA\t3\n";
    let loaded = load(csv, "", &new_table(&[]));
    assert_eq!((loaded.rows(), loaded.skipped()), (vec!["2026-06-19|a|A|3".to_owned()], 3));
    loaded.assert_told(&["skipped 3 lines above the header; the option skip_rows"]);
    let asked = load(csv, "skip_rows=3", &new_table(&[]));
    assert_eq!(asked.skipped(), 3);
    asked.assert_told(&[]);
}

#[test]
fn rows_are_not_taken_for_titles() {
    let names = load("name\nAda\nBo\nCy\nDee\nSmith, Al\nJones, Di\n", "", &new_table(&[]));
    assert_eq!(names.rows(), ["Ada", "Bo", "Cy", "Dee", "Smith, Al", "Jones, Di"]);
    names.assert_told(&["one column"]);
    let unnamed = load("name,city,,\nann,rome,x,y\nbob,oslo,x,y\n", "", &new_table(&[]));
    assert_eq!(unnamed.rows(), ["ann|rome|x|y", "bob|oslo|x|y"]);
    unnamed.assert_told(&["no name for column3"]);
    assert_eq!(load("Company,Acme,,\nid,a,b,c\n1,x,y,z\n", "", &new_table(&[])).rows(), ["1|x|y|z"]);
}

#[test]
fn exports_that_were_joined() {
    for target in [new_table(&["id"]), table("id bigint key, v text, w text")] {
        let loaded = load("id,v\n1,a\n2,b\nid,v,w\n3,c,x\n\u{feff}id,v,w\n4,d,y\n", "", &target);
        assert_eq!((loaded.rows().join(" "), loaded.skipped()), ("1|a|NULL 2|b|NULL 3|c|x 4|d|y".to_owned(), 2));
        loaded.assert_told(&["line 4: skipped a repeated header"]);
        assert_refused("id,v\n1,a\nv,id\nb,2\n", "quarantine", &target, &["line 3", "other columns"]);
        assert_refused("id,v\n1,a\nid,w,v\n3,x,c\n", "", &target, &["line 3", "other columns"]);
    }
    assert_eq!(load("a,b\na,b\n", "stray_rows=keep", &new_table(&[])).rows(), ["a|b"]);
}

#[test]
fn a_total_is_left_out_where_it_cannot_be_a_row() {
    let loaded = load("id,item,amount\n1,nut,10\n2,bolt,20\nTotal,,30\n", "", &new_table(&["id"]));
    assert_eq!((loaded.columns().as_str(), loaded.skipped()), ("id BIGINT, item TEXT, amount BIGINT", 1));
    loaded.assert_told(&["line 4: skipped a total"]);
    let brands = "brand,litres\nShell,10\nTotal,10\n";
    let kept = load(brands, "", &new_table(&[]));
    assert_eq!(kept.rows().len(), 2);
    kept.assert_told(&["stray_rows = 'skip'"]);
    assert_eq!(load(brands, "stray_rows=skip", &new_table(&[])).rows(), ["Shell|10"]);
}

#[test]
fn words_for_null_among_numbers() {
    let loaded = load("a,b,c,land\nNULL,\\N,NA,NA\n1.5,2,2026-01-01,DE\n", "", &new_table(&[]));
    assert_eq!(loaded.columns(), "a DOUBLE, b BIGINT, c DATE, land TEXT");
    assert_eq!(loaded.rows()[0], "NULL|NULL|NULL|NA");
    loaded.assert_told(&["\"a\" has NULL", "\"b\" has \\N", "\"c\" has NA"]);
    assert_eq!(load("n\nNA\n", "", &table("n int inferred")).batches[0].rows.column(0).null_count(), 1);
    assert_eq!(load("n\n1\nNULL\n", "null=", &new_table(&[])).columns(), "n TEXT");
}

#[test]
fn a_column_that_a_few_values_make_text_is_named() {
    load("n,v\n1,a\n2,b\ntbd,3\n", "", &new_table(&[])).assert_told(&["\"n\" is TEXT, because one value, 'tbd'"]);
    load("{\"n\":1}\n{\"n\":2}\n{\"n\":\"?\"}", "", &new_table(&[])).assert_told(&["\"n\" is TEXT"]);
    load("d\n25/04/2026\n04/25/2026\n", "", &new_table(&[])).assert_told(&["day first"]);
}

fn texts(loaded: &Loaded, column: usize) -> Vec<Option<String>> {
    let values = loaded.batches[0].rows.column(column);
    (0..values.len()).map(|row| text(values, row)).collect()
}

#[test]
fn sql_servers_exports() {
    let target = table("id int key, v text, n int, b bytea");
    let expected = [None, Some(String::new()), Some("x".to_owned())];
    let studio = load("1,NULL,NULL,0xFF\r\n2,,5,NULL\r\n3,x,6,NULL\r\n", "header=false", &target);
    assert_eq!((texts(&studio, 1), texts(&studio, 3)[0].as_deref()), (expected.to_vec(), Some("ff")));
    studio.assert_told(&["NULL was read as NULL"]);
    let bcp = load("1\t\t\tFF\r\n2\t\0\t5\t\r\n3\tx\t6\t\r\n", "header=false", &target);
    assert_eq!(texts(&bcp, 1), expected);
    let sqlcmd =
        "id ,v    ,n   \n---,-----,----\n  1,NULL ,NULL\n  2,     ,   5\n  3,x    ,   6\n\n(3 rows affected)\n";
    let loaded = load(sqlcmd, "", &new_table(&[]));
    assert_eq!((loaded.columns().as_str(), loaded.skipped()), ("id BIGINT, v TEXT, n BIGINT", 3));
    assert_eq!(texts(&loaded, 1), expected);
    assert_refused("id  v\n--- ---\n  1 a\n", "", &new_table(&[]), &["sqlcmd -s"]);
}

#[test]
fn snowflakes_unload() {
    let target = table("id int key, v text, at timestamptz");
    let csv = "1,\\N,2026-01-01 10:00:00.000 -0800\n2,Smith\\, Bob\\\nC:\\\\x,2026-01-01 10:00:00.000 Z\n";
    let expected = [None, Some("Smith, Bob\nC:\\x".to_owned())];
    let by_name = try_load(named_stream("data_0_0_0.csv.gz", csv), &options(""), &target).unwrap();
    assert_eq!(
        (texts(&by_name, 1), texts(&by_name, 2)[0].as_deref()),
        (expected.to_vec(), Some("2026-01-01T18:00:00Z"))
    );
    by_name.assert_told(&["header", "escape", "null"]);
    let long = load(csv.repeat(30_000), "header=false null=\\N escape=\\", &target);
    assert!(
        long.batches.len() > 1
            && long.rows() == by_name.rows().iter().cycle().take(60_000).cloned().collect::<Vec<_>>()
    );
    long.assert_told(&[]);
    let quoted = load("a,b\n\"x\\\"\",\\\\host\\\n", "escape=\\", &new_table(&[]));
    assert_eq!(quoted.rows(), ["x\"|\\\\host\\"]);
}

#[test]
fn an_encoding_is_the_librarys_guess_and_is_told() {
    let polish = "id,name\n1,Zażółć gęślą jaźń\n2,Łódź leży nad rzeką\n";
    let loaded = load(encoding_rs::WINDOWS_1250.encode(polish).0, "", &new_table(&[]));
    assert_eq!(loaded.rows(), ["1|Zażółć gęślą jaźń", "2|Łódź leży nad rzeką"]);
    loaded.assert_told(&["windows-1250"]);
    for stray in [&b"id,v\n1,\xc3\xa9\n2,\xe9\xff\xe9\n"[..], b"id,v\n2,\xe9\xff\xe9\n1,\xc3\xa9\n"] {
        let loaded = load(stray, "quarantine", &new_table(&[]));
        assert_eq!((loaded.rows(), loaded.rejects().len()), (vec!["1|é".to_owned()], 1));
    }
    load("\u{feff}v\né\n", "encoding=latin1", &new_table(&[])).assert_told(&["encoding had no effect"]);
}

#[test]
fn binary_is_never_csv() {
    let mut rng = fastrand::Rng::with_seed(3);
    for size in [200, 5000] {
        let noise: Vec<u8> = b"id\n".iter().copied().chain((0..size).map(|_| rng.u8(..))).collect();
        assert!(try_load(stream(noise), &options("quarantine"), &new_table(&[])).is_err());
    }
    assert_refused(b"ORC\n\x06\x12\x04", "", &new_table(&[]), &["ORC"]);
    assert_refused(b"PARE\x15\x04", "", &new_table(&[]), &["encrypted"]);
    assert_eq!(load("ORCID,PARENT\na,b\n", "", &new_table(&[])).rows(), ["a|b"]);
}

#[test]
fn an_option_without_effect_is_named() {
    let unused = |input: &str, list: &str, columns: &str| {
        let notices = load(input, list, &table(columns)).notices.unused(&options(list));
        notices.iter().map(|notice| notice.split(':').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let told = unused(r#"{"n":1}"#, "delimiter=; sheet=a time_unit=ms", "n int");
    assert_eq!(told, ["delimiter", "sheet", "time_unit"].map(|name| format!("option {name} had no effect")));
    assert_eq!(unused("n;at\n1;5\n", "delimiter=; time_unit=at=ms", "n int, at timestamp"), [""; 0]);
    assert!(unused("n,at\n1,5\n", "time_unit=at=ms,n=s", "n int, at timestamp")[0].contains("on \"n\""));
}

#[test]
fn a_reject_remembers_what_was_guessed() {
    let csv = "id ,v   ,n\n---,----,--\n  1,NULL,x\n  2,b   ,NULL\n";
    let rejects = load(csv, "quarantine", &table("id int key, v text, n int")).rejects();
    let again = try_load(Input::Rejected(rejects), &options(""), &table("id int key, v text, n text")).unwrap();
    assert_eq!((again.rows(), texts(&again, 1)), (vec!["1|NULL|x".to_owned()], vec![None]));
}
