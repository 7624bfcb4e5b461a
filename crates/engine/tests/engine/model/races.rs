//! Threads with a handle each, as processes would have.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use evenkeel_engine::{ErrorKind, Load};

use super::*;

fn in_parallel(sandbox: &Sandbox, threads: i64, work: impl Fn(&mut Client, i64) + Sync) {
    thread::scope(|scope| {
        for number in 0..threads {
            let work = &work;
            scope.spawn(move || work(&mut sandbox.client(), number));
        }
    });
}

fn miniature() -> (Sandbox, Client) {
    let sandbox = Sandbox::new(Config::default().miniature());
    (sandbox.clone(), sandbox.client())
}

#[test]
fn writers_lose_no_update_and_readers_see_whole_commits() {
    let (sandbox, mut client) = miniature();
    create_table(&mut client, "");
    client.run("INSERT INTO t VALUES (0, 0, 1000), (1, 1, 0)");
    in_parallel(&sandbox, 4, |client, number| {
        for _ in 0..8 {
            match number {
                0 => assert_eq!(
                    numbers(client, "SELECT sum(t.n), sum(groups.n) FROM t JOIN groups USING (g)"),
                    [[1000; 2]]
                ),
                1 => drop(client.run("UPDATE t SET n = n + k * 2 - 1; OPTIMIZE; VACUUM")),
                _ => drop(
                    client.run("BEGIN; UPDATE t SET n = n - 1 WHERE k = 0; UPDATE t SET n = n + 1 WHERE k = 1; COMMIT"),
                ),
            }
        }
    });
    check(&mut client, "", &Rows::from([(0, [0, 976]), (1, [1, 24])]));
    sandbox.verify();
}

#[test]
fn a_transaction_that_read_stale_rows_is_refused_until_it_reads_fresh_ones() {
    let (sandbox, mut client) = miniature();
    client.run("CREATE TABLE counter (n BIGINT); INSERT INTO counter VALUES (0)");
    in_parallel(&sandbox, 3, |client, _| {
        let mut done = 0;
        while done < 5 {
            let next = numbers(client, "BEGIN; SELECT n + 1 FROM counter")[0][0];
            match client.try_run(&format!("UPDATE counter SET n = {next}; COMMIT")) {
                Ok(_) => done += 1,
                Err(error) => assert_eq!(error.kind(), ErrorKind::Conflict, "{error}"),
            }
        }
    });
    assert_eq!(numbers(&mut client, "SELECT n FROM counter"), [[15]]);
}

#[test]
fn racing_consumers_take_each_change_once() {
    let (sandbox, mut client) = miniature();
    client.run("CREATE TABLE t (k BIGINT PRIMARY KEY); CREATE STREAM s ON TABLE t");
    client.run("CREATE TABLE sink1 (k BIGINT); CREATE TABLE sink2 (k BIGINT)");
    let is_over = AtomicBool::new(false);
    in_parallel(&sandbox, 3, |client, number| {
        if number == 0 {
            let written = (0..30).try_for_each(|k| client.try_run(&format!("INSERT INTO t VALUES ({k})")).map(drop));
            is_over.store(true, Ordering::SeqCst);
            return written.unwrap();
        }
        while !is_over.load(Ordering::SeqCst) {
            client.run(&format!("INSERT INTO sink{number} SELECT k FROM s"));
        }
    });
    let all = numbers(&mut client, "SELECT k FROM sink1 UNION ALL SELECT k FROM sink2 UNION ALL SELECT k FROM s");
    assert_eq!(all, (0..30).map(|k| [k]).collect::<Vec<_>>());
}

#[test]
fn loads_race_to_create_a_table_and_to_add_its_columns() {
    let (sandbox, mut client) = miniature();
    sandbox.write("same.csv", "n\n1\n");
    in_parallel(&sandbox, 4, |client, number| {
        let name = format!("{number}.csv");
        sandbox.write(&name, format!("k,c{number}\n{number},1\n"));
        let path = |name: &str| sandbox.path(name).display().to_string();
        client.connection.load(Load::new("t").key(["k"]).path(path(&name))).unwrap();
        client.connection.load(Load::new("bag").path(path("same.csv"))).unwrap();
    });
    assert_eq!(numbers(&mut client, "SELECT sum(c0), sum(c1), sum(c2), sum(c3), count(*) FROM t"), [[1, 1, 1, 1, 4]]);
    assert_eq!(numbers(&mut client, "SELECT * FROM bag"), [[1]]);
}

#[test]
fn a_reader_and_a_backup_hold_one_version_while_the_table_is_rewritten() {
    let (sandbox, mut client) = miniature();
    create_table(&mut client, "WITH (retention = '0')");
    client.run("INSERT INTO t SELECT value, 0, 0 FROM generate_series(1, 300); BEGIN");
    in_parallel(&sandbox, 2, |client, number| {
        for _ in 0..3 {
            match number {
                0 => drop(client.run("UPDATE t SET n = n + 1; VACUUM")),
                _ => drop(sandbox.open().backup(&sandbox.path("copy")).unwrap()),
            }
        }
    });
    assert_eq!(numbers(&mut client, "SELECT count(*), sum(n) FROM t"), [[300, 0]]);
    let copy = evenkeel_engine::Database::open(sandbox.path("copy"), Config::default()).unwrap();
    assert!(copy.verify().unwrap().problems.is_empty());
    client.connection = copy.connect();
    assert_eq!(numbers(&mut client, "SELECT count(*), count(DISTINCT n) FROM t"), [[300, 1]]);
}
