//! `ERASE`, as queries see it. `tests/clients/test_erasure.py` looks into the files.

use std::time::Duration;

use evenkeel_engine::{Config, ErrorKind};

use crate::sandbox::{Client, Sandbox};

fn change(lsn: usize, id: u32, mail: &str) -> String {
    format!("{{\"lsn\":{lsn},\"op\":\"u\",\"id\":{id},\"mail\":\"{mail}\"}}\n")
}

fn load(client: &mut Client, changes: &[String]) {
    client.sandbox.write("log.jsonl", changes.concat());
    client.run("COPY people FROM 'log.jsonl'");
}

const PEOPLE: &str = "
    CREATE TABLE people (id INT PRIMARY KEY, mail TEXT) WITH (retention = 'forever');
    CREATE INDEX ON people (mail);
    CREATE MATERIALIZED VIEW mails AS SELECT mail, count(*) AS n FROM people GROUP BY mail;
    CREATE MATERIALIZED VIEW pairs WITH (refresh = 'manual') AS SELECT a.id, b.mail FROM people a JOIN people b USING (mail);
    CREATE MATERIALIZED VIEW ever AS SELECT mail FROM people@history()";

#[test]
fn other_keys_keep_all_their_past_and_a_replay_brings_nothing_back() {
    for seed in 0..6 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let config = if seed % 2 == 0 { Config::default().miniature() } else { Config::default() };
        let mut client = Sandbox::new(config).client();
        client.run(PEOPLE);
        let mut log: Vec<String> =
            (1..60).map(|lsn| (lsn, rng.u32(..6))).map(|(lsn, id)| change(lsn, id, &format!("m{id}-{lsn}"))).collect();
        rng.shuffle(&mut log);
        for (number, changes) in log.chunks(12).enumerate() {
            load(&mut client, changes);
            let step = ["OPTIMIZE", "DELETE FROM people WHERE id = 3", "REFRESH MATERIALIZED VIEW pairs", "VACUUM"];
            client.run(&format!("{}; CREATE TAG t{number}", step[rng.usize(..4)]));
        }
        client.run(
            "CREATE TABLE early CLONE people FOR VERSION AS OF 't1'; CREATE TABLE later CLONE early; OPTIMIZE later",
        );
        let tags = (0..5).map(|number| format!("people FOR VERSION AS OF 't{number}'"));
        let others = [
            "people",
            "people@history()",
            "people@history(clock => 'commit')",
            "people@incr(type => 'detail')",
            "early",
            "later",
        ];
        let reads: Vec<String> = tags.chain(others.map(String::from)).collect();
        let rows = |client: &mut Client, filter: &str| -> Vec<_> {
            reads
                .iter()
                .map(|read| client.run(&format!("SELECT * FROM {read} WHERE {filter} ORDER BY id, mail")))
                .collect()
        };
        let expected = rows(&mut client, "id <> 3");
        let before = rows(&mut client, "true");
        client.run("ERASE FROM people WHERE mail LIKE 'm3-%' WITH DRY RUN");
        assert_eq!(rows(&mut client, "true"), before);
        assert_ne!(before, expected);

        client.run("ERASE FROM people WHERE mail LIKE 'm3-%'");
        assert_eq!(rows(&mut client, "true"), expected, "seed {seed}");
        for view in ["mails", "pairs", "ever", "mails@history()", "pairs@history()", "ever@history()"] {
            assert_eq!(client.run(&format!("SELECT count(*) FROM {view} WHERE mail LIKE 'm3-%'")), [["0"]], "{view}");
        }
        assert!(client.try_run("FROM mails FOR VERSION AS OF 't0'").unwrap_err().message().contains("ERASE"));

        client.run("ALTER TABLE people ALTER id TYPE BIGINT");
        load(&mut client, &log);
        assert_eq!(client.run("SELECT count(*) FROM people@history() WHERE id = 3"), [["0"]]);
        load(&mut client, &[change(99, 3, "anew")]);
        load(&mut client, &log);
        assert_eq!(client.run("SELECT mail FROM people@history() WHERE id = 3"), [["anew"]]);
        client.sandbox.verify();
    }
}

#[test]
fn it_waits_for_a_reader_and_is_finished_by_whoever_comes_next() {
    let sandbox = Sandbox::new(Config::default().miniature());
    let (mut client, mut reader) = (sandbox.client(), sandbox.client());
    client.run(&format!("{PEOPLE}; INSERT INTO people SELECT value, 'm' || value FROM range(200)"));
    reader.run("BEGIN");
    let canceller = client.connection.canceller();
    std::thread::scope(|scope| {
        let erasing = scope.spawn(|| client.try_run("ERASE FROM people WHERE id = 7"));
        let mut watcher = sandbox.client();
        while watcher.run("SELECT id FROM people@history() WHERE id = 7").len() == 1 {
            std::thread::sleep(Duration::from_millis(20));
        }
        assert_eq!(reader.run("SELECT mail FROM people WHERE id = 7"), [["m7"]]);
        canceller.cancel();
        assert_eq!(erasing.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    });
    assert_eq!(client.try_run("CREATE TABLE copy CLONE people").unwrap_err().kind(), ErrorKind::Conflict);
    client.run("INSERT INTO people VALUES (7, 'newer')");
    reader.run("COMMIT; VACUUM");
    assert_eq!(
        client.run("SELECT table_name, keys, finished_at IS NOT NULL FROM system.erasures"),
        [["people", "1", "true"]]
    );
    assert_eq!(client.run("SELECT mail FROM people@history() WHERE id = 7"), [["newer"]]);
    sandbox.verify();
}

#[test]
fn a_clone_is_erased_with_its_source_and_nothing_happens_on_a_refusal() {
    let mut client = Sandbox::new(Config::default()).client();
    client.run("CREATE TABLE people (id INT PRIMARY KEY, mail TEXT); INSERT INTO people VALUES (1, 'a'), (2, 'b')");
    client.run("CREATE TABLE trial CLONE people; CREATE TABLE notes (person INT REFERENCES people); INSERT INTO notes VALUES (2)");
    let report = client.run("ERASE FROM trial WHERE id = 1");
    assert_eq!(report[0], ["erased", "table people", "keys: 1, of which current: 1"]);
    for (refused, code) in
        [("people WHERE id = 2", "23503"), ("notes WHERE true", "0A000"), ("people WHERE nothing", "42703")]
    {
        assert_eq!(client.try_run(&format!("ERASE FROM {refused}")).unwrap_err().sqlstate(), code);
    }
    assert_eq!(
        client.run("SELECT (SELECT count(*) FROM people), (SELECT count(*) FROM trial), count(*) FROM system.erasures"),
        [["1", "1", "1"]]
    );
}

#[test]
fn deleted_rows_leave_a_clones_files_once_its_source_has_let_go_of_them() {
    let mut client = Sandbox::new(Config::default().miniature()).client();
    client.run(
        "CREATE TABLE t (id INT PRIMARY KEY) WITH (retention = '0 seconds'); INSERT INTO t SELECT value FROM range(50)",
    );
    client.run("CREATE TABLE twin CLONE t; DELETE FROM twin WHERE id = 1; VACUUM");
    let files = "SELECT count(DISTINCT path), sum(masked_rows) FROM system.files";
    assert_eq!(client.run(files), [["1", "1"]]);
    client.run("DELETE FROM t WHERE id = 1; VACUUM");
    assert_eq!(client.run(files), [["2", "0"]]);
}

#[test]
fn a_rows_earlier_keys_go_with_it_and_a_namesakes_do_not() {
    let mut client = Sandbox::new(Config::default()).client();
    client.run(
        "CREATE TABLE people (id INT PRIMARY KEY, mail TEXT, plan TEXT);
         INSERT INTO people VALUES (1, 'ann@example.com', 'basic'), (2, 'bo@example.com', 'basic'), (3, 'cy@example.com', 'basic');
         BEGIN; UPDATE people SET id = 11 WHERE id = 1; DELETE FROM people WHERE id = 2; COMMIT;
         UPDATE people SET id = 21 WHERE id = 11",
    );
    let report = client.run("ERASE FROM people WHERE id = 21");
    assert_eq!(report[1], ["erased", "earlier keys", "2 of the keys, which the same rows had before"]);
    assert_eq!(client.run("SELECT id FROM people@history() ORDER BY id"), [["2"], ["3"]]);

    // A key that somebody else has taken since is theirs.
    client.run("UPDATE people SET id = 13 WHERE id = 3; INSERT INTO people VALUES (3, 'di@example.com', 'basic')");
    client.run("ERASE FROM people WHERE id = 13");
    assert_eq!(client.run("SELECT mail FROM people"), [["di@example.com"]]);
}

#[test]
fn a_pipeline_forgets_the_changes_that_it_has_read() {
    const DAY_MICROS: i64 = 86_400_000_000;
    for is_past_retention in [false, true] {
        let mut client = Sandbox::new(Config::default()).client();
        client.run(
            "CREATE TABLE people (id INT PRIMARY KEY, mail TEXT) WITH (retention = '1 day'); CREATE TABLE visits (person INT);
             CREATE PIPELINE greet INTO greeted AS SELECT mail FROM visits JOIN people@incr(type => 'append_only') ON id = person;
             CREATE PIPELINE tally INTO tallied AS SELECT mail, count(*) AS n FROM people@incr(type => 'detail') GROUP BY mail;
             INSERT INTO people VALUES (1, 'ann@example.com'), (2, 'bo@example.com'), (3, 'cy@example.com');
             INSERT INTO visits VALUES (1); DELETE FROM people WHERE id = 3",
        );
        client.sandbox.advance(if is_past_retention { 2 * DAY_MICROS } else { 0 });
        let report = client.run("ERASE FROM people WHERE id = 1");
        let detail = match is_past_retention {
            true => "rows of its state with a text that only these keys had: 1",
            false => "its state is computed again",
        };
        assert_eq!(report[1], ["erased", "pipeline greet", detail]);
        client.run("INSERT INTO visits VALUES (1), (2); INSERT INTO people VALUES (2, 'bo@example.org')");
        assert_eq!(client.run("FROM greeted ORDER BY mail"), [["ann@example.com"], ["bo@example.com"]]);
        assert_eq!(client.run("SELECT n FROM tallied WHERE mail = 'bo@example.com'"), [["2"]]);
        assert_eq!(client.run("SELECT n FROM tallied WHERE mail LIKE 'ann%'").is_empty(), !is_past_retention);
        client.sandbox.verify();
    }
}

#[test]
fn no_error_of_a_refresh_keeps_a_value() {
    let mut client = Sandbox::new(Config::default()).client();
    client.run(
        "CREATE TABLE people (id INT PRIMARY KEY, age TEXT); CREATE PIPELINE ages INTO aged AS SELECT age::INT FROM people;
         CREATE MATERIALIZED VIEW oldest AS SELECT max(age::INT) AS age FROM people;
         INSERT INTO people VALUES (2, '40'); INSERT INTO people VALUES (1, 'ann@example.com')",
    );
    let quoting = "SELECT count(*) FROM system.refreshes WHERE reason LIKE '%ann@%'";
    assert_eq!(client.run(quoting), [["2"]]);
    client.run("ERASE FROM people WHERE id = 1");
    assert_eq!(client.run(quoting), [["0"]]);
}
