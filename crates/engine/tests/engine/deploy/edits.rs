//! Random edits between random loads.

use evenkeel_engine::Config;
use fastrand::Rng;

use super::{changes, choices, project};
use crate::sandbox::{Client, Lines, Sandbox};

/// Each object's head, and the queries that it may have. Every one gives at least the columns `g` and `n`.
const OBJECTS: [(&str, &[&str]); 7] = [
    (
        "VIEW plain",
        &[
            "SELECT g, n FROM t",
            "SELECT g, n FROM t WHERE n > 2",
            "SELECT g, n, k FROM t",
            "SELECT g, n + 1 AS n FROM t",
        ],
    ),
    (
        "MATERIALIZED VIEW kept",
        &[
            "SELECT g, n FROM plain",
            "SELECT g, n, n * 2 AS m FROM plain",
            "SELECT g, n, n * 3 AS m FROM plain",
            "SELECT g, n FROM t WHERE k % 2 = 0",
            "SELECT k, g, n FROM t",
        ],
    ),
    (
        "MATERIALIZED VIEW summed",
        &[
            "SELECT g, sum(n) AS n FROM kept GROUP BY g",
            "SELECT g, max(n) AS n, count(*) AS c FROM kept GROUP BY g",
            "SELECT DISTINCT g, n FROM kept",
            "SELECT g, kept.n FROM kept JOIN u USING (g)",
        ],
    ),
    (
        "PIPELINE copy INTO copied",
        &[
            "SELECT g, n FROM t",
            "SELECT g, n * 10 AS n FROM t",
            "SELECT g, n, k FROM t",
            "SELECT g, n FROM t UNION ALL SELECT g, n FROM u",
            "SELECT g, n FROM plain",
            "SELECT g, n FROM kept",
        ],
    ),
    (
        "PIPELINE total INTO totals",
        &[
            "SELECT g, sum(n) AS n FROM kept GROUP BY g",
            "SELECT x.g, SUM(x.n) n FROM kept x GROUP BY 1",
            "SELECT g, sum(n) AS n FROM kept WHERE n % 2 = 0 GROUP BY g",
            "SELECT g, sum(n) AS n FROM plain GROUP BY g",
            "SELECT g, sum(n) AS n, count(*) AS c FROM t GROUP BY g",
            "SELECT g, t.n + u.n AS n FROM t JOIN u USING (g)",
            "SELECT DISTINCT g, n FROM copied",
        ],
    ),
    (
        "PIPELINE above INTO tops",
        &["SELECT g, max(n) AS n FROM copied GROUP BY g", "SELECT g, count(*) AS n FROM copied GROUP BY g"],
    ),
    ("MATERIALIZED VIEW last", &["SELECT g, n FROM totals", "SELECT g, sum(n) AS n FROM copied GROUP BY g"]),
];

fn sorted(client: &mut Client, query: &str) -> Lines {
    let mut rows = client.run(query);
    rows.sort();
    rows
}

fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let sandbox = Sandbox::new(if seed.is_multiple_of(2) { Config::default() } else { Config::default().miniature() });
    let (database, mut client) = (sandbox.open(), sandbox.client());
    let mut queries = OBJECTS.map(|(_, queries)| rng.choice(queries).unwrap());
    // Whether each pipeline has run with nothing but its present query since it last started.
    let (mut is_pure, mut key) = ([true; OBJECTS.len()], 0);
    for round in 0..10 {
        for at in (0..rng.usize(1..3)).map(|_| rng.usize(..OBJECTS.len())).collect::<Vec<_>>() {
            queries[at] = rng.choice(OBJECTS[at].1).unwrap();
        }
        let mut statements: Vec<String> =
            OBJECTS.iter().zip(queries).map(|((head, _), query)| format!("CREATE {head} AS {query};")).collect();
        statements.push(
            "CREATE TABLE t (k BIGINT PRIMARY KEY, g BIGINT, n BIGINT); CREATE TABLE u (g BIGINT, n BIGINT);".into(),
        );
        rng.shuffle(&mut statements);
        let (project, context) = (project(&sandbox, &statements.join("\n")), format!("seed {seed}, round {round}"));

        let mut flags = if rng.u8(..5) == 0 { "--replay copy=start".to_owned() } else { String::new() };
        let needs = database.plan(&project, &choices(flags.split(' '))).unwrap();
        let needed: Vec<_> =
            changes(&needs).iter().flat_map(|change| change["flags"].as_array().unwrap().clone()).collect();
        assert_eq!(needs.check().is_ok(), needed.is_empty(), "{context}");
        flags.extend(needed.iter().flat_map(|flag| [" ", flag.as_str().unwrap()]));
        let plan = database.plan(&project, &choices(flags.split(' '))).unwrap();
        database.apply(&plan).unwrap_or_else(|error| panic!("{context}: {error}\n{plan}"));
        assert!(database.plan(&project, &Default::default()).unwrap().is_empty(), "{context}");

        for ((head, _), is_pure) in OBJECTS.iter().zip(&mut is_pure) {
            let Some(name) = head.strip_prefix("PIPELINE ").and_then(|rest| rest.split(' ').next()) else { continue };
            let is_edited = changes(&plan).iter().any(|change| change["object"] == name && change["action"] == "alter");
            *is_pure = flags.contains(&format!("--replay {name}=")) || (*is_pure && !is_edited);
        }
        for _ in 0..2 {
            for (((head, _), query), is_pure) in OBJECTS.iter().zip(queries).zip(is_pure) {
                // These inputs only grow, so a fresh pipeline would give what its query gives.
                let stored = sorted(&mut client, &format!("FROM {}", head.rsplit(' ').next().unwrap()));
                assert!(!is_pure || stored == sorted(&mut client, query), "{context}: {head} AS {query}\n{plan}");
            }
            let mut row = || {
                key += 1;
                format!("({key}, {}, {})", rng.u8(..3), rng.u8(..9))
            };
            client.run(&format!("INSERT INTO t VALUES {}, {}; INSERT INTO u VALUES ({}, 1)", row(), row(), key % 3));
        }
        let unasked = "SELECT name, reason FROM system.refreshes WHERE reason LIKE '%updated or deleted%' OR reason LIKE '%no longer fits%'";
        assert_eq!(client.run(unasked), Lines::new(), "{context}: a pipeline replayed unasked\n{plan}");
    }
    sandbox.verify();
}

#[test]
fn views_equal_their_queries_and_pipelines_never_mix() {
    let seeds = std::env::var("SEEDS").map_or(6, |seeds| seeds.parse().unwrap());
    (0..seeds).for_each(run);
}
