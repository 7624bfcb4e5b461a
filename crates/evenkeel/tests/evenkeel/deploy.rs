use super::Folder;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn project(sql: &str) -> Folder {
    let folder = Folder::new();
    std::fs::create_dir(folder.0.path().join("project")).unwrap();
    folder.write("project/main.sql", sql);
    folder
}

#[test]
fn the_example_project_deploys_and_runs() {
    let (folder, example) = (Folder::new(), format!("{ROOT}/examples/shop"));
    assert_eq!(folder.run(&["apply", "db", &example, "--yes"]).status, 0);
    let loaded = folder.run(&["load", "db", "orders", &format!("{ROOT}/testdata/debezium/pg-orders/changes.jsonl")]);
    assert_eq!(loaded.status, 0, "{}", loaded.err);
    let late_in_utc = "INSERT INTO orders VALUES (1000, 'c', 'paid', 5, '', '2020-01-01 15:00:00+00')";
    assert_eq!(
        folder.csv("db", &format!("{late_in_utc}; FROM daily_revenue ORDER BY day LIMIT 1")),
        "day,orders,cents\n2020-01-02,1,5\n"
    );
    let pings = "INSERT INTO pings VALUES ('a', '2020-01-01 00:00:00+00'), ('b', '2020-01-01 00:09:00+00')";
    assert_eq!(folder.csv("db", &format!("{pings}; SELECT till FROM silent_tills")), "till\na\n");
    assert_eq!(folder.run(&["plan", "db", &example, "--detailed-exitcode"]).status, 0);
    assert_eq!(folder.run(&["verify", "db"]).status, 0);
}

#[test]
fn a_plan_changes_nothing_and_apply_asks() {
    let folder = project("CREATE TABLE t (n INT)");
    assert_eq!(folder.run(&["plan", "db", "project", "--preview"]).status, 0);
    assert_eq!(folder.run(&["plan", "db", "project", "--detailed-exitcode"]).status, 2);
    let refused = folder.feed(&["apply", "db", "project"], b"");
    assert!(refused.status == 1 && refused.err.contains("--yes"), "{}", refused.err);
    assert!(!folder.0.path().join("db").exists());
}

#[test]
fn a_saved_plan_is_refused_once_a_definition_has_changed() {
    let folder = project("CREATE TABLE t (n INT)");
    assert_eq!(folder.run(&["plan", "db", "project", "--out", "plan"]).status, 0);
    folder.write("project/main.sql", "CREATE TABLE t (n BIGINT)");
    assert!(
        folder
            .run(&["apply", "db", "project", "--plan", "plan"])
            .err
            .contains("main.sql:1: this definition has changed")
    );
    assert!(folder.run(&["apply", "db", "--plan", "project/main.sql"]).err.contains("is not a plan"));
    assert_eq!(folder.run(&["apply", "db", "--plan", "plan"]).status, 0);
    assert!(folder.run(&["apply", "db", "--plan", "plan"]).err.contains("deployment 1 has changed"));
    assert_eq!(folder.run(&["deployments", "db", "1"]).out, "CREATE TABLE t (n INT);\n");
    assert!(folder.run(&["deployments", "db"]).out.contains("create t: safe"));
}

#[test]
fn files_are_read_as_editors_save_them() {
    let folder = project("CREATE VIEW v AS SELECT 'caf\u{e9}\nau lait' AS drink");
    assert_eq!(folder.run(&["apply", "db", "project", "--yes"]).status, 0);
    let text = "\u{feff}CREATE VIEW v AS\r\nSELECT 'caf\u{e9}\r\nau lait' AS drink;\r\n";
    let plan_of = |bytes: &[u8]| {
        std::fs::write(folder.0.path().join("project/main.sql"), bytes).unwrap();
        folder.run(&["plan", "db", "project", "--detailed-exitcode"])
    };
    folder.write("project/._main.sql", "\0\u{5}");
    assert_eq!(plan_of(text.as_bytes()).status, 0);
    assert_eq!(plan_of(&text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).status, 0);
    assert!(plan_of(b"\n-- caf\xe9").err.contains("main.sql:2: the file is not UTF-8"));
}
