//! Opens a database of each format version, with every kind of object, and carries on with it.
//!
//! `released/build.sh` made them. None is ever made again: a new format gets a folder of its own.

use std::path::Path;

use evenkeel_engine::Config;
use evenkeel_store::{Commit, Name, Progress, Store};

use crate::sandbox::{Client, Sandbox};

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

#[track_caller]
fn expect(client: &mut Client, answers: &[(&str, &str)]) {
    for (query, expected) in answers {
        let rows: Vec<String> = client.run(query).iter().map(|row| row.join(" ")).collect();
        assert_eq!(rows.join(", "), *expected, "{query}");
    }
}

#[test]
fn a_database_of_format_1_opens_whole() {
    opens_whole(&copy_of("format-1"));
}

#[test]
fn a_database_of_format_2_opens_whole() {
    opens_whole(&copy_of("format-2"));
}

#[test]
fn a_database_of_format_3_opens_whole() {
    let sandbox = copy_of("format-3");
    let mut client = sandbox.client();
    expect(
        &mut client,
        &[
            ("SHOW dialect", "postgres"),
            ("SHOW INDEXES", "items_power_idx index"),
            ("SELECT id FROM items WHERE power = 8", "1"),
            ("FROM app.copied", "6000"),
            // Its last update was of a column that the view does not read.
            ("SELECT doc, squares FROM items, least_item", "{} 64"),
            (
                "ALTER DATABASE RESET dialect; INSERT INTO items (id, size) VALUES (2, 'small'); FROM least_item",
                "small 128",
            ),
        ],
    );
    assert_eq!(client.try_run("UPDATE items SET power = 0").unwrap_err().sqlstate(), "23514");
    assert_eq!(client.run("SELECT privilege FROM system.grants").concat(), ["SELECT", "INSERT"]);
    assert!(client.run("SHOW CREATE TABLE items")[0][0].contains("COMMENT ON COLUMN items.doc IS 'As it came'"));
    opens_whole(&sandbox);
}

#[test]
fn a_released_view_takes_the_present_plan_by_itself() {
    let mut client = copy_of("format-2").client();
    let opened =
        client.run("SELECT max(version) FROM system.refreshes WHERE mode = 'incremental' OR reason LIKE '%first%'");
    client.run("DELETE FROM orders WHERE id = 6000");
    let refreshes = format!(
        "SELECT mode, reason FROM system.refreshes WHERE name = 'by_region' AND version > {} ORDER BY version",
        opened[0][0]
    );
    assert_eq!(
        client.run(&refreshes),
        [
            ["full", "the types of its inputs, or evenkeel's release, have changed"],
            ["incremental", "1 changes to inputs of 6000 rows"]
        ]
    );
}

/// No fixture has such a pipeline, so one is made here and loses the mark that a release did not write.
#[test]
fn a_released_pipeline_that_joins_on_an_interval_still_takes_late_rows() {
    for (is_released, outcome) in [(true, "1 0"), (false, "0 1")] {
        let sandbox = Sandbox::new(Config::default());
        sandbox.client().run(
            "CREATE TABLE ads (id INT, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL '1 minute');
             CREATE TABLE clicks (ad INT, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL '1 minute');
             CREATE PIPELINE pair INTO pairs AS SELECT ad FROM ads a JOIN clicks c
             ON ad = id AND c.at BETWEEN a.at AND a.at + INTERVAL '1 hour'",
        );
        if is_released {
            let store = Store::open(&sandbox.path("db"), Default::default()).unwrap();
            let mut txn = store.begin().unwrap();
            let pipeline = txn.base().find(&Name::new("public", "pair")).unwrap().clone();
            let mut progress = Progress::clone(&pipeline.progress);
            progress.details["pipeline"].as_object_mut().unwrap().remove("ends_intervals").unwrap();
            progress.details["planner"] = "1".into();
            txn.set_progress(pipeline.id, progress).unwrap();
            assert_ne!(txn.commit("as released").unwrap(), Commit::Conflict);
        }
        let script = "INSERT INTO ads VALUES (1, '2025-05-01 09:00'), (2, '2025-05-02 09:00');
                      INSERT INTO clicks VALUES (3, '2025-05-02 09:00');
                      INSERT INTO clicks VALUES (1, '2025-05-01 09:30');
                      SELECT (SELECT count(*) FROM pairs), (SELECT count(*) FROM system.quarantine)";
        expect(&mut sandbox.client(), &[(script, outcome)]);
    }
}

fn copy_of(folder: &str) -> Sandbox {
    let sandbox = Sandbox::new(Config::default());
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine/released").join(folder), &sandbox.path("db"));
    sandbox
}

fn opens_whole(sandbox: &Sandbox) {
    sandbox.verify();
    let (database, mut client) = (sandbox.open(), sandbox.client());
    expect(
        &mut client,
        &[
            ("SELECT count(*), sum(amount) FROM orders", "5999 18003090"),
            ("SELECT sum(amount) FROM orders FOR VERSION AS OF 'loaded'", "18003000"),
            ("SELECT count(*) FROM app.copy", "6000"),
            ("SELECT sum(amount), max(largest) FROM by_region", "18003090 6000"),
            ("FROM large", "6000"),
            ("SELECT _change, id FROM audit", "UPDATE_BEFORE 1, UPDATE_AFTER 1, DELETE 9"),
            ("SELECT revenue FROM hourly", "42"),
            ("SELECT table_name FROM system.quarantine ORDER BY 1", "receipts, shops"),
            ("SHOW USERS", "ann writer"),
            ("SELECT id, deployed_by FROM system.deployments", "1 ann"),
        ],
    );
    let secret: evenkeel_engine::service::Secret = database.user("ann").unwrap().unwrap().secret.parse().unwrap();
    assert!(secret.accepts_password("example"));
    assert!(database.plan(&database.deployed(Some(1)).unwrap(), &Default::default()).unwrap().is_empty());

    client.run("DELETE FROM orders WHERE id = 6000; INSERT INTO receipts VALUES ('2025-05-01 10:30', 2), ('2025-05-01 12:00', 1)");
    expect(
        &mut client,
        &[
            ("SELECT sum(amount), max(largest) FROM by_region", "17997090 5999"),
            ("SELECT revenue FROM hourly ORDER BY window_start", "42, 7"),
            ("OPTIMIZE; VACUUM; SELECT count(*) FROM orders FOR VERSION AS OF 'loaded'", "6000"),
        ],
    );
    sandbox.verify();
}
