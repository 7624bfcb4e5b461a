//! Deployments beside other writers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use evenkeel_engine::{Config, Database, ErrorKind, Plan};

use super::{choices, project};
use crate::sandbox::Sandbox;

const TABLES: &str =
    "CREATE TABLE t (k BIGINT PRIMARY KEY, g BIGINT, n BIGINT); CREATE TABLE names (g BIGINT PRIMARY KEY, name TEXT);";

fn definitions(floor: u8) -> String {
    format!(
        "{TABLES}
         CREATE MATERIALIZED VIEW v AS SELECT name, max(n) AS n, count(*) FROM t JOIN names USING (g) WHERE n >= {floor} GROUP BY name;
         CREATE MATERIALIZED VIEW w AS SELECT sum(n) + {floor} AS n FROM v;
         CREATE MATERIALIZED VIEW new_{floor} AS SELECT g, count(DISTINCT n) FROM t GROUP BY g;
         CREATE STREAM s ON TABLE v;
         CREATE PIPELINE p INTO total AS SELECT sum(n) AS n FROM t WHERE n >= {floor}"
    )
}

fn plan(sandbox: &Sandbox, database: &Database, floor: u8) -> Plan {
    let flags = if floor == 0 { String::new() } else { format!("--replay p=start --acknowledge new_{}", floor - 1) };
    database.plan(&project(sandbox, &definitions(floor)), &choices(flags.split(' '))).unwrap()
}

fn filled() -> (Sandbox, Database) {
    let sandbox = Sandbox::new(Config::default().miniature());
    let database = sandbox.open();
    database.apply(&plan(&sandbox, &database, 0)).unwrap();
    sandbox.client().run(
        "INSERT INTO names SELECT value, 'g' || value FROM generate_series(0, 9);
         INSERT INTO t SELECT value, value % 10, value % 17 FROM generate_series(1, 300)",
    );
    (sandbox, database)
}

/// A transaction asks the clock just after it has taken its snapshot, so the load lands during the first try.
#[test]
fn a_load_during_the_build_neither_waits_nor_has_the_views_built_twice() {
    let (sandbox, database) = filled();
    let (plan, loader) = (plan(&sandbox, &database, 1), Mutex::new(Some(sandbox.client())));
    let clock = move || {
        if let Some(mut loader) = loader.lock().unwrap().take() {
            loader.run("INSERT INTO t VALUES (1, 3, 99), (1000, 4, 0), (1001, 5, 50); DELETE FROM names WHERE g = 7");
        }
        1_767_225_700_000_000
    };
    let deployer = Database::open(sandbox.path("db"), Config::default().miniature().with_clock(clock)).unwrap();
    assert_eq!(deployer.apply(&plan).unwrap().number, Some(2));
    let mut client = sandbox.client();
    let modes = "SELECT name, mode FROM system.refreshes WHERE version = current_version() ORDER BY name";
    assert_eq!(client.run(modes), [["new_1", "incremental"], ["p", "full"], ["v", "incremental"], ["w", "full"]]);
    sandbox.verify();
    client.run("INSERT INTO t VALUES (2, 4, 77); UPDATE names SET name = 'g1' WHERE g = 2; OPTIMIZE; VACUUM");
    assert_eq!(client.run("FROM total"), client.run("SELECT sum(n) FROM t"));
    sandbox.verify();
}

#[test]
fn deployments_land_under_steady_loads() {
    let ((sandbox, database), is_done) = (filled(), Arc::new(AtomicBool::new(false)));
    let (mut loader, stop) = (sandbox.client(), is_done.clone());
    let loads = std::thread::spawn(move || {
        let mut keys = (1000..).take_while(|_| !stop.load(Ordering::Relaxed));
        keys.try_for_each(|key| {
            loader.try_run(&format!("INSERT INTO t VALUES ({key}, {key} % 10, {key} % 23)")).map(drop)
        })
    });
    let applied = (1..4).try_for_each(|floor| database.apply(&plan(&sandbox, &database, floor)).map(drop));
    is_done.store(true, Ordering::Relaxed);
    assert_eq!((applied, loads.join().unwrap()), (Ok(()), Ok(())));
    let mut client = sandbox.client();
    assert_eq!(client.run("FROM total"), client.run("SELECT sum(n) FROM t WHERE n >= 3"));
    sandbox.verify();
}

#[test]
fn of_two_at_once_one_wins() {
    let (sandbox, database) = filled();
    let plan = plan(&sandbox, &database, 1);
    let outcomes = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| sandbox.open().apply(&plan))).map(|thread| thread.join().unwrap())
    });
    let errors: Vec<_> = outcomes.iter().filter_map(|outcome| Some(outcome.as_ref().err()?.kind())).collect();
    assert_eq!(errors, [ErrorKind::Conflict]);
    assert_eq!(sandbox.client().run("SELECT count(*) FROM system.deployments"), [["2"]]);
    sandbox.verify();
}

#[test]
fn a_plan_outlasts_loads_but_not_a_changed_definition() {
    let (sandbox, database) = filled();
    let (plan, mut client) = (plan(&sandbox, &database, 1), sandbox.client());
    client.run("INSERT INTO t VALUES (0, 0, 0); CREATE TABLE unrelated (n INT)");
    assert!(database.replan(&plan, &Default::default()).is_ok());
    client.run("ALTER TABLE names ADD COLUMN note TEXT");
    assert!(database.apply(&plan).unwrap_err().message().starts_with("the definition of names has changed"));
}
