use evenkeel_engine::{ErrorKind, Place, sql};

use super::Front;

#[test]
fn columns_are_named_as_in_postgresql() {
    Front::new().check(
        "SELECT count(*), sum(v), sum(v), 1, 1, max(k)::text FROM t
        => count,sum,sum,?column?,?column?,max; 3,40,40,1,1,3

        SELECT a.k, b.k, a.k FROM t a JOIN u b ON a.k + 1 = b.k ORDER BY b.k DESC LIMIT 1
        => k,k,k; 3,4,3

        SELECT *, k, k + 1 FROM t ORDER BY k DESC FETCH FIRST 1 ROW ONLY
        => k,v,s,k,?column?; 3,30,-,3,4

        SELECT k, count(*) FROM u GROUP BY 1 ORDER BY count
        => k,count; 4,1; 2,2

        SELECT sum(sum) FROM (SELECT sum(v) FROM t GROUP BY k) x HAVING sum(sum) > 1 ORDER BY sum(sum)
        => sum; 40

        SELECT DISTINCT k + 1, k::text FROM u ORDER BY k + 1
        => ?column?,k; 3,2; 5,4

        SELECT k, k FROM t UNION SELECT 7, 7 ORDER BY k DESC LIMIT 1
        => k,k; 7,7

        SELECT 1 AS a, 2 AS a, unnest([5])
        => a,a,unnest; 1,2,5

        SELECT k + 1, count(*) FILTER (WHERE k * 2 > 4) FROM u GROUP BY ROLLUP (k + 1) ORDER BY 1
        => ?column?,count; 3,0; 5,1; -,1

        SELECT k, sum(v + 1) OVER (ORDER BY k + 1) FROM t QUALIFY row_number() OVER (ORDER BY k DESC) = 1
        => k,sum; 3,43

        SELECT orderid, f.ORDERID + 1 AS next FROM file f WHERE orderid = 7
        => OrderID,next; 7,8

        SELECT value FROM generate_series(1, 1 + 1)
        => value; 1; 2

        WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT sum(n) FROM r
        => sum; 6

        SELECT k, (SELECT count(*) + 1 FROM u WHERE u.k = t.k) FROM t ORDER BY k
        => k,?column?; 1,1; 2,3; 3,1",
    );
}

#[test]
fn hidden_columns_stay_out_of_wildcards() {
    Front::new().check(
        "SELECT * FROM t WHERE _version = 9 AND k = 1
        => k,v,s; 1,10,a

        SELECT _version, t.* FROM t WHERE k = 1
        => _version,k,v,s; 9,1,10,a

        SELECT *, u._version FROM t JOIN u USING (k) WHERE x < 1
        => k,v,s,x,_version; 2,0,b,0.25,9

        SELECT * FROM (SELECT *, _change FROM u) WHERE _change = 9 AND k = 4
        => k,x,_change; 4,0.5,9

        SELECT * FROM file, u, (SELECT 1 AS one) WHERE u._version = 9 AND k = 4
        => OrderID,_version,k,x,one; 7,real,4,0.5,1

        SELECT * FROM u AS w (a, b) WHERE a = 4 AND __DORIS_STREAM_SEQUENCE_COL__ = 9
        => a,b; 4,0.5

        SELECT (SELECT max(_version) FROM t) - (SELECT max(_version) FROM t FOR VERSION AS OF 1) AS d
        => d; 8

        SELECT t._version FROM t NATURAL JOIN u
        => _version; 9; 9",
    );
}

#[test]
fn outer_joins_merge_the_columns_of_using() {
    Front::new().check(
        "SELECT * FROM t FULL JOIN u USING (k) WHERE k > 2 ORDER BY k
        => k,v,s,x; 3,30,-,-; 4,-,-,0.5

        SELECT k, count(t.k) FROM t RIGHT JOIN u USING (k) GROUP BY k ORDER BY k
        => k,count; 2,2; 4,0

        SELECT *, t._version FROM t FULL JOIN u USING (k) LEFT JOIN (SELECT 4 AS k, 1 AS n) USING (k) WHERE n = 1
        => k,v,s,x,n,_version; 4,-,-,0.5,1,-

        SELECT * FROM t NATURAL FULL JOIN u WHERE k <> 2 ORDER BY k
        => k,v,s,x; 1,10,a,-; 3,30,-,-; 4,-,-,0.5",
    );
}

#[test]
fn numbers_keep_their_values() {
    Front::new().check(
        "SELECT 0.1 + 0.2 AS a, 1e3 AS b, 1.0 / 3 AS c, 7 / 2 AS d, 1::float AS e
        => a,b,c,d,e; 0.3,1000.0,0.333333333333,3,1.0

        SELECT count(*) FROM u WHERE x > 0.3 AND x NOT IN (0.1, 0.2) AND x NOT BETWEEN 0.6 AND 0.7
        => count; 2

        SELECT max(coalesce(x, 0.5)), max(CASE WHEN k = 4 THEN 0.5 ELSE x END * 1.0) FROM u
        => max,max; 1e30,1e30

        SELECT 0.5 AS x UNION ALL SELECT x FROM u ORDER BY x DESC LIMIT 1
        => x; 1e30

        SELECT round(2.567, 1) AS a, sqrt(2.25) AS b, percentile_cont(0.5) WITHIN GROUP (ORDER BY k) AS c FROM t
        => a,b,c; 2.6,1.5,2.0

        SELECT v * 9223372036854775807 FROM t
        => error out of range

        SELECT 9223372036854775807 + 1
        => error out of range

        SELECT (k + 1) * 2 - v, k - (v - 1), DATE '2026-01-01' + INTERVAL '1 hour' FROM t WHERE k = 1
        => ?column?,?column?,?column?; -6,-8,2026-01-01T01:00:00

        SELECT k / v FROM t
        => error division by zero",
    );
}

#[test]
fn times_are_microseconds_in_the_connections_zone() {
    let mut front = Front::new();
    sql::set_time_zone(&mut front.state, "asia/tokyo").unwrap();
    front.check(
        r#"SELECT TIMESTAMP '0001-01-01 00:00:00.000001' AS a, '9999-12-31'::timestamptz AS b
        => a,b; 0001-01-01T00:00:00.000001,9999-12-31T00:00:00+09:00

        SELECT count(*) FROM times WHERE t > '9999-01-01' AND t > now() AND t = DATE '9999-12-31' AND t > current_date
        => count; 1

        SELECT count(*) FROM times WHERE z = '2026-01-02 05:00:00' AND z BETWEEN DATE '2026-01-02' AND '2026-01-02 06:00'
        => count; 1

        SELECT z::date, z::timestamp, extract(hour FROM z), date_trunc('day', z) FROM times
        => z,z,extract,date_trunc; 2026-01-02,2026-01-02T05:00:00,5,2026-01-02T00:00:00+09:00

        SELECT z AT TIME ZONE 'Europe/Paris' AS a, TIMESTAMP '2026-01-01' AT TIME ZONE 'UTC' AS b FROM times
        => a,b; 2026-01-01T21:00:00,2026-01-01T09:00:00+09:00

        SELECT arrow_typeof(now()) AS a, now() < 'infinity' AS b
        => a,b; Timestamp(µs, "Asia/Tokyo"),true

        SELECT count(*) FROM generate_series(TIMESTAMP '2026-01-01', TIMESTAMP '2026-01-03', INTERVAL '1 day')
        => count; 3"#,
    );
}

#[test]
fn clauses_without_effect_are_refused() {
    Front::new().check(
        "SELECT * FROM t TABLESAMPLE (10 PERCENT)
        => error TABLESAMPLE

        SELECT * FROM t FOR UPDATE SKIP LOCKED
        => error SKIP LOCKED

        SELECT * FROM (SELECT * INTO x FROM t) AS s
        => error SELECT INTO

        SELECT k FROM t GROUP BY k WITH ROLLUP
        => error ROLLUP

        SELECT * FROM t@inc()
        => error @incr()

        SELECT * FROM t FOR VERSION AS OF -1
        => error a version is

        SELECT * FROM t FOR TIME AS OF 'noon'
        => error noon

        WITH t AS (SELECT 1) SELECT * FROM t@history()
        => error WITH query

        WITH d AS (DELETE FROM t) SELECT 1
        => error statement of its own",
    );
}

#[test]
fn reads_reach_the_catalog() {
    let front = Front::new();
    let query = r#"WITH u AS (SELECT k FROM u FOR VERSION AS OF current_version() - 1)
        SELECT count(*) FROM u, t@incr(type => 'detail', from_version => 1 + 2) a, "t"@incr("endTimestamp" = "x") AS b,
        t c FOR TIME AS OF '1970-01-01 00:00:01', public.t FOR VERSION AS OF 'may' d
        WHERE EXISTS (SELECT 1 FROM t@reset() PARTITION ('v', (1, NULL)) JOIN wide@history() USING (k))"#;
    front.run(query).unwrap();
    assert_eq!(
        front.resolved.take(),
        [
            "u@version(8)",
            "t@incr(type=detail, from_version=3)",
            "t@incr(endtimestamp=x)",
            "t@time(1000000)",
            "public.t@tag(may)",
            r#"t@reset() partition [[Some("v")], [Some("1"), None]]"#,
            "wide@history()",
        ]
    );
}

#[test]
fn errors_have_places() {
    for (text, line, column) in [
        ("SELECT k,\n  vv FROM t", 2, 3),
        ("SELECT 1 FROM nowhere", 1, 15),
        ("SELECT '日本' +", 1, 14),
        ("UPDATE t SET q = 1", 1, 14),
        ("SELECT k FROM t, u", 1, 8),
        ("SELECT 'open", 1, 8),
        ("SELECT k,\n  substring(k FROM true) FROM t", 2, 13),
        ("SELECT k,\n  k ILIKE 3 FROM t", 2, 3),
        ("SELECT k,\n  (SELECT 1) + true FROM t", 2, 4),
    ] {
        let error = Front::new().run(text).unwrap_err();
        assert_eq!(error.place(), Some(Place { line, column }), "{text}: {error}");
    }
}

#[test]
fn large_statements_run_or_are_refused() {
    let chain = |links| format!("SELECT count(*) FROM t WHERE k = 1{}", " OR k > v".repeat(links));
    let nest = |depth| format!("SELECT {}1{} AS n", "(".repeat(depth), ")".repeat(depth));
    let test = move || {
        let front = Front::new();
        assert_eq!(front.run(&chain(300)).unwrap(), "count; 2");
        assert_eq!(front.run(&nest(60)).unwrap(), "n; 1");
        assert_eq!(front.run(&format!("SELECT k{} AS n FROM t LIMIT 1", " + 1".repeat(100))).unwrap(), "n; 101");
        assert!(
            ["CAST(", "CASE WHEN a THEN ", "a.b["]
                .iter()
                .all(|open| front.run(&format!("SELECT {}1 +", open.repeat(60))).is_err())
        );
        for text in [
            chain(50_000),
            nest(50_000),
            "SELECT 1, 2 UNION ".repeat(5000),
            format!("SELECT 1{}", "::int".repeat(5000)),
        ] {
            assert_eq!(front.run(&text).unwrap_err().kind(), ErrorKind::Limit);
        }
    };
    std::thread::Builder::new().stack_size(64 << 20).spawn(test).unwrap().join().unwrap();
}
