//! Writers with handles of their own, as separate processes have.

use evenkeel_engine::Config;

use super::{assert_all_incremental, create};
use crate::sandbox::Sandbox;

const JOIN: &str = "SELECT l.k, count(*) AS n, max(r.v) AS high FROM l JOIN r ON l.k = r.k GROUP BY l.k";

fn joined(config: Config) -> Sandbox {
    let sandbox = Sandbox::new(config);
    let mut client = sandbox.client();
    client.run("CREATE TABLE l (id INT PRIMARY KEY, k INT, v INT); CREATE TABLE r (id INT PRIMARY KEY, k INT, v INT)");
    create(&mut client, "joined", JOIN);
    create(&mut client, "unmatched", "SELECT l.id FROM l LEFT JOIN r ON l.k = r.k WHERE r.id IS NULL");
    sandbox
}

#[test]
fn writers_to_both_sides_of_a_join_leave_it_right() {
    let sandbox = joined(Config::default().miniature());
    std::thread::scope(|scope| {
        for (seed, table) in (0..).zip(["l", "r", "l", "r"]) {
            let (mut client, mut random) = (sandbox.client(), fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for turn in 0..8 {
                    let (id, k) = (random.u8(..12), random.u8(..3));
                    client.run(&match turn % 4 {
                        3 => format!("DELETE FROM {table} WHERE id % 4 = {k}"),
                        2 => format!("BEGIN; INSERT INTO {table} VALUES ({id}, {k}, {turn}); COMMIT"),
                        _ => format!("INSERT INTO {table} VALUES ({id}, {k}, {turn})"),
                    });
                }
            });
        }
    });
    let mut client = sandbox.client();
    for row in client.run("SELECT version FROM system.refreshes WHERE name = 'joined' AND version % 3 = 0") {
        let past = |name: &str| format!("{name} FOR VERSION AS OF {}", row[0]);
        let query = format!("WITH a AS (SELECT * FROM {}), b AS (SELECT * FROM {}) ", past("l"), past("r"))
            + &JOIN.replace("l JOIN r", "a l JOIN b r");
        let held = client.run(&format!("SELECT * FROM {} ORDER BY 1", past("joined")));
        assert_eq!(held, client.run(&format!("{query} ORDER BY 1")), "at version {}", row[0]);
    }
    assert_all_incremental(&mut client);
    sandbox.verify();
}

/// Neither transaction sees the other's row, yet the view must have their pair.
#[test]
fn overlapping_transactions_meet_in_the_view() {
    let sandbox = joined(Config::default());
    let (mut left, mut right) = (sandbox.client(), sandbox.client());
    left.run("BEGIN; INSERT INTO l VALUES (1, 7, 0)");
    right.run("BEGIN; INSERT INTO r VALUES (1, 7, 42)");
    left.run("COMMIT");
    right.run("COMMIT");
    assert_eq!(left.run("SELECT * FROM joined"), [["7", "1", "42"]]);
    sandbox.verify();
}

#[test]
fn a_view_created_during_a_transaction_takes_in_its_writes() {
    let sandbox = joined(Config::default());
    let (mut writer, mut other) = (sandbox.client(), sandbox.client());
    writer.run("BEGIN; INSERT INTO l VALUES (1, 7, 5)");
    create(&mut other, "total", "SELECT sum(v) AS v FROM l");
    writer.run("COMMIT");
    assert_eq!(other.run("SELECT * FROM total"), [["5"]]);
}
