//! `verify` must notice a view that differs from its query.

use evenkeel_engine::Config;
use evenkeel_store::{Commit, Store};

use super::create;
use crate::sandbox::Sandbox;

/// Empties a table through the store, which knows nothing of views.
fn problems_after_emptying(name: &str) -> Vec<String> {
    let sandbox = Sandbox::new(Config::default());
    let mut client = sandbox.client();
    client.run("CREATE TABLE t (k INT PRIMARY KEY, x DOUBLE); INSERT INTO t VALUES (1, 0.5), (2, 1)");
    create(&mut client, "total", "SELECT count(*) AS n, sum(x) AS x FROM t");
    sandbox.verify();
    let mut txn = Store::open(&sandbox.path("db"), Default::default()).unwrap().begin().unwrap();
    let id = txn.base().objects().find(|object| object.name().to_string() == name).unwrap().id;
    txn.truncate(id).unwrap();
    assert!(matches!(txn.commit("behind the engine's back").unwrap(), Commit::Done(_)));
    sandbox.open().verify().unwrap().problems
}

#[test]
fn a_missing_row_is_found() {
    assert_eq!(problems_after_emptying("total"), ["materialized view total: it has 0 rows, and its query gives 1"]);
}

#[test]
fn a_wrong_value_is_found() {
    assert_eq!(problems_after_emptying("t"), ["materialized view total: column n has '2' where its query gives '0'"]);
}
