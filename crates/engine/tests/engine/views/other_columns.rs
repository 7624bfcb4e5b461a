//! A view does nothing for an update of columns that it does not read.

use evenkeel_engine::Config;
use evenkeel_store::{Name, Store};

use super::{assert_all_incremental, last_refresh};
use crate::sandbox::{Client, Sandbox};

fn stock() -> Client {
    let mut client = Sandbox::new(Config::default()).client();
    client.run(
        "CREATE TABLE stock (id INT PRIMARY KEY, shelf INT, n INT, note TEXT) WITH (retention = '0 seconds');
         INSERT INTO stock SELECT value, value % 3, 1, '' FROM range(30);
         CREATE INDEX ON stock (shelf);
         CREATE MATERIALIZED VIEW shelves AS SELECT shelf, sum(60 / n) AS n FROM stock GROUP BY shelf;
         CREATE MATERIALIZED VIEW items AS SELECT count(*) AS n FROM stock;
         CREATE MATERIALIZED VIEW notes AS SELECT id FROM stock WHERE note <> ''",
    );
    client
}

/// The views that `script` refreshes.
fn refreshed_by(client: &mut Client, script: &str) -> Vec<String> {
    let before = client.run("SELECT current_version()").remove(0).remove(0);
    client.run(script);
    client.run(&format!("SELECT DISTINCT name FROM system.refreshes WHERE version > {before} ORDER BY 1")).concat()
}

/// Updates that concern only `notes`, whose changes then expire.
fn write_notes(client: &mut Client) {
    for id in 0..20 {
        client.run(&format!("UPDATE stock SET note = note || 'x' WHERE id = {id}"));
    }
    client.run("VACUUM");
}

#[test]
fn only_the_readers_of_a_changed_column_refresh() {
    let mut client = stock();
    assert_eq!(refreshed_by(&mut client, "UPDATE stock SET note = 'torn' WHERE id = 1"), ["notes"]);
    assert_eq!(refreshed_by(&mut client, "INSERT INTO stock VALUES (2, 2, 5, '')"), ["shelves"]);
    let both = "BEGIN; UPDATE stock SET n = 2 WHERE id = 3; UPDATE stock SET note = 'wet' WHERE id = 4; COMMIT";
    assert_eq!(refreshed_by(&mut client, both), ["notes", "shelves"]);
    let with_delete = "BEGIN; DELETE FROM stock WHERE id = 5; UPDATE stock SET note = 'old' WHERE id = 6; COMMIT";
    assert_eq!(refreshed_by(&mut client, with_delete), ["items", "notes", "shelves"]);
    assert_eq!(refreshed_by(&mut client, "UPDATE stock SET id = 40 WHERE id = 7"), ["items", "notes", "shelves"]);
    client.sandbox.verify();
}

#[test]
fn the_updates_that_it_passed_over_expire_and_are_never_read() {
    let mut client = stock();
    write_notes(&mut client);
    let store = Store::open(&client.sandbox.path("db"), Default::default()).unwrap();
    let stock = store.last_seen().find(&Name::new("public", "stock")).unwrap().clone();
    assert_eq!(stock.floor(), stock.written);
    let mut reopened = client.sandbox.client();
    assert_eq!(reopened.run("SELECT note FROM stock WHERE shelf = 1 AND id < 5"), [["x"], ["x"]]);
    reopened.run("UPDATE stock SET n = 60 WHERE id = 0");
    assert_eq!(last_refresh(&mut reopened, "shelves", "reason"), "2 changes to inputs of 30 rows");
    assert_eq!(reopened.run("SELECT n FROM shelves WHERE shelf = 0"), [["541"]]);
    assert_all_incremental(&mut reopened);
    client.sandbox.verify();
}

#[test]
fn a_view_that_is_left_behind_goes_on_from_the_last_update_that_it_passed_over() {
    let hold =
        "CREATE ASSERTION few CHECK (NOT EXISTS (SELECT id FROM stock WHERE n > 9)) WITH (on_violation = 'hold')";
    let stories = [
        "ALTER MATERIALIZED VIEW shelves SET (refresh = 'manual'); UPDATE stock SET n = 2 WHERE id = 0; VACUUM;
         REFRESH MATERIALIZED VIEW shelves",
        "UPDATE stock SET n = 0 WHERE id = 0; VACUUM; UPDATE stock SET n = 2 WHERE id = 0",
        &format!("{hold}; UPDATE stock SET n = 10 WHERE id = 0; VACUUM; UPDATE stock SET n = 2 WHERE id = 0"),
    ];
    for story in stories {
        let mut client = stock();
        write_notes(&mut client);
        client.run(story);
        assert_eq!(last_refresh(&mut client, "shelves", "mode"), "incremental", "{story}");
        assert_eq!(client.run("SELECT n FROM shelves WHERE shelf = 0"), [["570"]], "{story}");
        client.sandbox.verify();
    }
}
