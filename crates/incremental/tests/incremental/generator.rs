//! Seeded SQL: nested queries, and writes to the tables that they read. It depends on nothing but `std`.
//!
//! Every query yields `a BIGINT, b BIGINT, s TEXT`, so any can nest in any other, and has one right answer: whatever
//! depends on order is ordered by all three. Domains are small and hold NULLs, so groups empty, refill and tie.

/// Each table's name and columns. A column called `id` is the primary key.
pub const TABLES: [(&str, &[(&str, &str)]); 3] = [
    ("customers", &[("id", "BIGINT"), ("region", "TEXT"), ("tier", "BIGINT")]),
    ("orders", &[("id", "BIGINT"), ("customer", "BIGINT"), ("status", "TEXT"), ("amount", "BIGINT")]),
    ("visits", &[("customer", "INT"), ("pages", "BIGINT")]),
];

#[derive(Clone, Debug)]
pub enum Write {
    /// Replaces rows with the same key, if the table has one. `rows` is the text after VALUES.
    Insert {
        table: &'static str,
        rows: String,
    },
    Update {
        table: &'static str,
        set: Vec<(&'static str, String)>,
        filter: String,
    },
    Delete {
        table: &'static str,
        filter: String,
    },
}

impl std::fmt::Display for Write {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Insert { table, rows } => write!(f, "INSERT INTO {table} VALUES {rows}"),
            Self::Update { table, set, filter } => {
                let set: Vec<_> = set.iter().map(|(column, value)| format!("{column} = {value}")).collect();
                write!(f, "UPDATE {table} SET {} WHERE {filter}", set.join(", "))
            }
            Self::Delete { table, filter } => write!(f, "DELETE FROM {table} WHERE {filter}"),
        }
    }
}

/// Where the clock of a query that reads it should start: 2026-01-01T00:00:00Z.
pub const START_MICROS: i64 = 1_767_225_600_000_000;

/// Which operators queries have. Each kind includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Shapes {
    Unordered,
    /// Top rows, frames, bands, the clock and recursion.
    Ordered,
    /// `ASOF JOIN` and percentiles, which only evenkeel's own binder knows.
    #[allow(dead_code)]
    All,
}

pub struct Generator {
    state: u64,
    aliases: usize,
    shapes: Shapes,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { state: seed, aliases: 0, shapes: Shapes::Unordered }
    }

    pub fn with(self, shapes: Shapes) -> Self {
        Self { shapes, ..self }
    }

    /// How many microseconds pass between two commits.
    pub fn tick(&mut self) -> i64 {
        [0, 500_000, 1_000_000, 2_000_000][self.below(4)]
    }

    /// A number below `limit`, by SplitMix64.
    pub fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ mixed >> 31) % limit as u64) as usize
    }

    pub fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn number(&mut self, limit: usize) -> String {
        self.below(limit + 1).checked_sub(1).map_or("NULL".to_string(), |number| number.to_string())
    }

    fn word(&mut self) -> &'static str {
        self.pick(&["NULL", "'east'", "'open'", "''"])
    }

    /// An insert into `TABLES[table]`.
    pub fn insert(&mut self, table: usize) -> Write {
        let first = self.below(12);
        let mut row = |at: usize| match table {
            0 => format!("({}, {}, {})", (first + at) % 6, self.word(), self.number(3)),
            1 => format!("({}, {}, {}, {})", (first + 5 * at) % 12, self.number(6), self.word(), self.number(8)),
            _ => format!("({}, {})", self.number(6), self.number(3)),
        };
        Write::Insert { table: TABLES[table].0, rows: (0..3).map(&mut row).collect::<Vec<_>>().join(", ") }
    }

    pub fn write(&mut self) -> Write {
        let (some, other) = (self.below(3), self.number(6));
        let delete = |table, filter| Write::Delete { table, filter };
        match self.below(12) {
            0 => {
                let set = vec![("amount", "amount + 1".to_string()), ("customer", other)];
                Write::Update { table: "orders", set, filter: format!("id % 3 = {some}") }
            }
            1 => Write::Update { table: "visits", set: vec![("customer", other)], filter: format!("pages = {some}") },
            2 => delete("orders", format!("customer = {other} OR amount > {}", 4 + some)),
            3 => delete("customers", format!("id % 3 = {some}")),
            4 => delete("visits", format!("pages = {some} OR customer IS NULL")),
            5 => delete(TABLES[some].0, self.pick(&["true", "false", "false"]).to_string()),
            other => self.insert(other % 3),
        }
    }

    /// A query with operators nested up to `depth` deep.
    pub fn query(&mut self, depth: usize) -> String {
        if depth == 0 {
            return self.table();
        }
        if self.shapes >= Shapes::Ordered && self.below(2) == 0 {
            return match self.below(12) {
                0..=2 => self.frames(depth),
                3 => self.top(depth),
                4 | 5 => self.ordered_aggregate(depth),
                6 if self.shapes == Shapes::All => self.asof(depth),
                6 | 7 => self.band(depth),
                8 | 9 => self.clock(depth),
                _ => self.recursion(depth),
            };
        }
        match self.below(16) {
            0 | 1 => self.row_by_row(depth),
            2..=5 => self.join(depth),
            6..=8 => self.aggregate(depth),
            9 | 10 => self.subquery(depth),
            11 | 12 => self.set_operation(depth),
            13 | 14 => self.window(depth),
            _ => self.limit(depth),
        }
    }

    fn table(&mut self) -> String {
        let query = self.pick(&[
            "SELECT id AS a, tier AS b, region AS s FROM customers",
            "SELECT id AS a, tier AS b, region AS s FROM customers",
            "SELECT customer AS a, amount AS b, status AS s FROM orders",
            "SELECT customer AS a, amount AS b, status AS s FROM orders",
            "SELECT id AS a, customer AS b, status AS s FROM orders",
            "SELECT CAST(customer AS BIGINT) AS a, pages AS b, 'open' AS s FROM visits",
            "SELECT CAST(customer AS BIGINT) AS a, pages AS b, CAST(pages AS TEXT) AS s FROM visits",
            "SELECT value AS a, value % 2 AS b, 'east' AS s FROM generate_series(1, 3)",
        ]);
        query.to_string()
    }

    /// An item for FROM, and its alias.
    fn source(&mut self, depth: usize) -> (String, String) {
        let depth = if self.below(4) == 0 { self.below(depth) } else { depth - 1 };
        let query = self.query(depth);
        self.aliases += 1;
        (format!("({query}) t{}", self.aliases), format!("t{}", self.aliases))
    }

    /// One of the templates, with `$` and `#` standing for two aliases.
    fn fill(&mut self, templates: &[&str], first: &str, second: &str) -> String {
        self.pick(templates).replace('$', first).replace('#', second)
    }

    fn predicate(&mut self, t: &str) -> String {
        let terms = ["$.b > 1", "$.a % 2 = 0", "$.s <> 'east'", "($.a IS NULL OR $.b < 4)", "$.a <> $.b", "$.b = 1"];
        self.fill(&terms, t, "")
    }

    fn condition(&mut self, l: &str, r: &str) -> String {
        let terms = [
            "$.a = #.a",
            "$.a = #.a",
            "$.a = #.a",
            "$.b = #.a",
            "$.a = #.a AND $.s = #.s",
            "$.a = #.b + 1",
            "$.a = #.a AND $.b < #.b",
            "$.a = #.a AND $.b > 1",
            "$.a = #.a AND #.s <> 'open'",
            "($.a IS NOT DISTINCT FROM #.a)",
            "($.b IS NOT DISTINCT FROM #.b) AND $.a = #.a",
            "$.a > #.b + 2",
        ];
        self.fill(&terms, l, r)
    }

    fn row_by_row(&mut self, depth: usize) -> String {
        let (from, t) = self.source(depth);
        let columns = self.pick(&[
            "a, b, s",
            "b AS a, a AS b, s",
            "a % 3 AS a, coalesce(b, 0) AS b, upper(s) AS s",
            "DISTINCT a, b % 2 AS b, s",
            "CASE WHEN b > 2 THEN a END AS a, b, coalesce(s, 'east') AS s",
            "unnest(make_array(a, b)) AS a, b, s",
        ]);
        format!("SELECT {columns} FROM {from} WHERE {}", self.predicate(&t))
    }

    fn join(&mut self, depth: usize) -> String {
        let ((left, l), (right, r)) = (self.source(depth), self.source(depth));
        let columns = [
            "$.a AS a, #.b AS b, #.s AS s",
            "#.a AS a, $.b AS b, $.s AS s",
            "coalesce($.a, #.a) AS a, $.b + #.b AS b, #.s AS s",
            "$.b AS a, #.b AS b, $.s AS s",
        ];
        let (columns, on) = (self.fill(&columns, &l, &r), self.condition(&l, &r));
        match self.pick(&["INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL", "self", "lateral"]) {
            "self" => {
                let body = left.trim_end_matches(&l);
                format!("WITH w{l} AS {body} SELECT {columns} FROM w{l} {l}, w{l} {r} WHERE {on}")
            }
            "lateral" => format!(
                "SELECT {columns} FROM {left}, LATERAL (SELECT * FROM {right} WHERE {on} \
                 ORDER BY {r}.b NULLS LAST, {r}.a NULLS LAST, {r}.s NULLS LAST LIMIT 2) {r}"
            ),
            kind => format!("SELECT {columns} FROM {left} {kind} JOIN {right} ON {on}"),
        }
    }

    fn call(&mut self) -> &'static str {
        self.pick(&[
            "count(*)",
            "count(b)",
            "sum(b)",
            "min(b)",
            "max(b)",
            "max(b) - min(a)",
            "count(DISTINCT b)",
            "sum(DISTINCT b) + count(*)",
            "floor(avg(b) * 8)",
            "floor(avg(CAST(b * 3 AS DECIMAL(12, 2))) * 4)",
            "sum(CAST(b * 3 AS DOUBLE))",
            "floor(avg(CAST(b AS DOUBLE) * 2))",
            "sum(b) FILTER (WHERE s = 'open')",
            "max(b) FILTER (WHERE a > 1)",
            "count(DISTINCT s) FILTER (WHERE b > 0)",
            "bool_or(b > 2)",
            "bit_xor(b)",
            "floor(median(CAST(b AS DOUBLE)))",
        ])
    }

    fn aggregate(&mut self, depth: usize) -> String {
        let (from, _) = self.source(depth);
        let (first, second) = (self.call(), self.call());
        let (a, b) = (format!("CAST({first} AS BIGINT)"), format!("CAST({second} AS BIGINT)"));
        let text = self.pick(&["max(s)", "min(s)", "'open'", "string_agg(s, '' ORDER BY s)"]);
        let having = self.pick(&["", "", " HAVING count(*) > 1", " HAVING max(b) > 1"]);
        let (columns, groups) = match self.below(8) {
            0 => (format!("{a} AS x, {b} AS y, {text} AS z"), ""),
            1 => (format!("{a} AS x, {b} AS y, s AS z"), " GROUP BY s"),
            2 => (format!("a AS x, {b} AS y, s AS z"), " GROUP BY a, s"),
            3 => (format!("a % 2 AS x, {b} AS y, {text} AS z"), " GROUP BY a % 2"),
            4 => {
                let sets =
                    [" GROUP BY ROLLUP (s, a)", " GROUP BY CUBE (a, s)", " GROUP BY GROUPING SETS ((a), (s), (a))"];
                (format!("a AS x, {b} + grouping(s) AS y, s AS z"), self.pick(&sets))
            }
            _ => (format!("a AS x, {b} AS y, {text} AS z"), " GROUP BY a"),
        };
        format!("SELECT x AS a, y AS b, z AS s FROM (SELECT {columns} FROM {from}{groups}{having}) g")
    }

    fn subquery(&mut self, depth: usize) -> String {
        let ((outer, l), (inner, r)) = (self.source(depth), self.source(depth));
        let filter = if self.below(3) == 0 { self.predicate(&r) } else { self.condition(&l, &r) };
        let tests = [
            "EXISTS (SELECT 1 @)",
            "NOT EXISTS (SELECT 1 @)",
            "$.b IN (SELECT #.b @)",
            "$.b NOT IN (SELECT #.b @)",
            "$.b > ALL (SELECT #.b @)",
            "$.b <= ANY (SELECT #.a @)",
            "$.b >= (SELECT max(#.b) @)",
            "(SELECT count(*) @) = 0",
            "$.a < (SELECT sum(#.b) + count(*) @)",
            "$.b = (SELECT #.b @ ORDER BY #.b DESC NULLS LAST LIMIT 1)",
            "EXISTS (SELECT count(*) @ HAVING count(*) <> 1)",
            "$.a IN (SELECT count(*) @ GROUP BY #.s)",
        ];
        let test = self.fill(&tests, &l, &r).replace('@', &format!("FROM {inner} WHERE {filter}"));
        match self.below(4) {
            0 => format!("SELECT {l}.a, CAST({test} AS BIGINT) AS b, {l}.s FROM {outer}"),
            1 => format!("SELECT {l}.a, {l}.b, {l}.s FROM {outer} WHERE {test} OR {}", self.predicate(&l)),
            _ => format!("SELECT {l}.a, {l}.b, {l}.s FROM {outer} WHERE {test}"),
        }
    }

    fn set_operation(&mut self, depth: usize) -> String {
        let ((left, _), (right, _)) = (self.source(depth), self.source(depth));
        let operator = self.pick(&["UNION ALL", "UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]);
        let columns = self.pick(&["a, b, s", "a, b % 2 AS b, 'open' AS s", "a % 2 AS a, a % 2 AS b, 'east' AS s"]);
        format!("SELECT {columns} FROM {left} {operator} SELECT {columns} FROM {right}")
    }

    fn window(&mut self, depth: usize) -> String {
        let (from, _) = self.source(depth);
        let partition = self.pick(&["PARTITION BY a", "PARTITION BY a", "PARTITION BY s", "PARTITION BY a % 2, s", ""]);
        let calls = [
            "row_number() OVER ($ #)",
            "rank() OVER ($ ORDER BY b NULLS FIRST)",
            "lag(b) OVER ($ #)",
            "sum(b) OVER ($)",
            "sum(a) OVER ($ ORDER BY b NULLS LAST)",
            "max(b) OVER ($ # ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)",
            "count(*) OVER ($ ORDER BY b NULLS LAST RANGE BETWEEN 2 PRECEDING AND CURRENT ROW)",
            "first_value(b) OVER ($ #) + count(b) OVER (PARTITION BY s)",
        ];
        let call = self.fill(&calls, partition, "ORDER BY b DESC NULLS LAST, a NULLS LAST, s NULLS LAST");
        match self.below(6) {
            0 => format!("SELECT a, b, s FROM {from} QUALIFY {call} <= 2"),
            1 => format!("SELECT DISTINCT ON (a) a, b, s FROM {from} ORDER BY a, b DESC NULLS LAST, s NULLS LAST"),
            _ => format!("SELECT a, y AS b, s FROM (SELECT a, CAST({call} AS BIGINT) AS y, s FROM {from}) w"),
        }
    }

    fn limit(&mut self, depth: usize) -> String {
        let (from, _) = self.source(depth);
        let order = self.pick(&[
            "b DESC NULLS LAST, a NULLS LAST, s NULLS LAST",
            "s DESC NULLS FIRST, b NULLS FIRST, a DESC NULLS LAST",
            "a + b NULLS LAST, s NULLS FIRST, a NULLS LAST, b NULLS LAST",
        ]);
        let range = self.pick(&["LIMIT 1", "LIMIT 4", "LIMIT 3 OFFSET 2", "OFFSET 3"]);
        format!("SELECT a, b, s FROM {from} ORDER BY {order} {range}")
    }

    fn frames(&mut self, depth: usize) -> String {
        let (from, _) = self.source(depth);
        let partition = self.pick(&["PARTITION BY s", "PARTITION BY a % 2", "", ""]);
        let calls = [
            "lead(a, 2) OVER ($ #)",
            "lag(a, 1, 7) OVER ($ #) + row_number() OVER ($ #)",
            "dense_rank() OVER ($ ORDER BY b DESC NULLS LAST) * 8 + rank() OVER ($ ORDER BY b DESC NULLS LAST)",
            "sum(a - 2) OVER ($ # ROWS UNBOUNDED PRECEDING)",
            "floor(avg(a) OVER ($ ORDER BY b NULLS FIRST) * 8)",
            "min(a) OVER ($ ORDER BY b NULLS LAST) + count(s) OVER ($ ORDER BY b NULLS LAST)",
            "max(a) FILTER (WHERE s = 'open') OVER ($ # ROWS UNBOUNDED PRECEDING)",
            "last_value(a) IGNORE NULLS OVER ($ # ROWS UNBOUNDED PRECEDING)",
            "sum(a) OVER ($ # ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING)",
            "count(a) OVER ($ ORDER BY b NULLS LAST GROUPS BETWEEN CURRENT ROW AND 1 FOLLOWING)",
            "sum(a) OVER ($ ORDER BY b DESC NULLS FIRST RANGE BETWEEN 1 PRECEDING AND 2 FOLLOWING)",
        ];
        let call = self.fill(&calls, partition, "ORDER BY b NULLS FIRST, a DESC NULLS LAST, s NULLS LAST");
        format!("SELECT a, y AS b, s FROM (SELECT a, CAST({call} AS BIGINT) AS y, s FROM {from}) w")
    }

    fn top(&mut self, depth: usize) -> String {
        let (from, _) = self.source(depth);
        let partition = self.pick(&["PARTITION BY s", "PARTITION BY a", ""]);
        let calls = [
            "row_number() OVER ($ ORDER BY b NULLS FIRST, a NULLS LAST, s NULLS LAST)",
            "rank() OVER ($ ORDER BY b DESC NULLS LAST)",
            "dense_rank() OVER ($ ORDER BY b NULLS LAST)",
        ];
        let call = self.fill(&calls, partition, "");
        let test = self.pick(&["= 1", "<= 2", "< 4", "= 2", "BETWEEN 2 AND 3"]);
        let columns = self.pick(&["a, b, s", "a, CAST(y AS BIGINT) AS b, s"]);
        format!("SELECT {columns} FROM (SELECT a, b, s, {call} AS y FROM {from}) w WHERE y {test}")
    }

    fn ordered_aggregate(&mut self, depth: usize) -> String {
        let (from, _) = self.source(depth);
        let calls = [
            "count(*)",
            "max(b)",
            "median(b) * 2",
            "median(CAST(a AS DECIMAL(12, 1))) FILTER (WHERE b > 1) * 2",
            "first_value(a ORDER BY b NULLS FIRST, a NULLS LAST)",
            "last_value(b ORDER BY s DESC NULLS LAST, b NULLS LAST) FILTER (WHERE a < 4)",
            "floor(covar_pop(a, b) * 8 + 0.0137)",
            "regr_count(a, b) + floor(regr_sxx(a, b) + 0.0137)",
            "percentile_disc(0.3) WITHIN GROUP (ORDER BY b DESC)",
            "percentile_cont(0.75) WITHIN GROUP (ORDER BY a) * 4 + percentile_disc(0) WITHIN GROUP (ORDER BY a)",
        ];
        let known = &calls[..if self.shapes == Shapes::All { 10 } else { 8 }];
        let [a, b] = [(); 2].map(|()| format!("CAST({} AS BIGINT)", self.pick(known)));
        let (text, groups) = [("min(s)", ""), ("s", " GROUP BY s"), ("'east'", " GROUP BY a % 2")][self.below(3)];
        format!("SELECT x AS a, y AS b, z AS s FROM (SELECT {a} AS x, {b} AS y, {text} AS z FROM {from}{groups}) g")
    }

    fn band(&mut self, depth: usize) -> String {
        let (left, l) = self.source(depth);
        let (right, r) = self.source(depth);
        let terms = [
            "$.b BETWEEN #.b - 1 AND #.b + 1",
            "$.s = #.s AND #.a > $.a AND #.a <= $.a + 2",
            "$.a >= #.a AND $.a < #.b",
            "$.a < #.b AND #.a < $.b AND ($.s IS NOT DISTINCT FROM #.s)",
        ];
        let on = self.fill(&terms, &l, &r);
        match self.pick(&["INNER", "INNER", "LEFT", "RIGHT", "FULL", "EXISTS", "NOT EXISTS"]) {
            test @ ("EXISTS" | "NOT EXISTS") => {
                format!("SELECT {l}.a, {l}.b, {l}.s FROM {left} WHERE {test} (SELECT 1 FROM {right} WHERE {on})")
            }
            kind => format!("SELECT {l}.a AS a, {r}.b AS b, {r}.s AS s FROM {left} {kind} JOIN {right} ON {on}"),
        }
    }

    fn asof(&mut self, depth: usize) -> String {
        let (left, l) = self.source(depth);
        let (right, r) = self.source(depth);
        let op = self.pick(&[">=", ">", "<=", "<"]);
        let on = self.fill(&["", " ON $.s = #.s", " ON $.a % 2 = #.a % 2"], &l, &r);
        format!(
            "SELECT {l}.b AS a, {r}.a AS b, {r}.s AS s FROM {left} ASOF JOIN {right} MATCH_CONDITION ({l}.b {op} {r}.b){on}"
        )
    }

    fn clock(&mut self, depth: usize) -> String {
        let (from, _) = self.source(depth);
        let tests = [
            "b > #",
            "# >= a + b",
            "b = #",
            "(a >= # - 2 AND a <= #)",
            "(b <= # OR a <> #)",
            "to_timestamp_seconds($ + b % 100) >= now() - INTERVAL '1 second'",
        ];
        let start = START_MICROS / 1_000_000;
        let test = self.fill(&tests, &start.to_string(), &format!("to_unixtime(now()) - {start}"));
        match self.below(5) {
            0 => format!("SELECT a, count(*) FILTER (WHERE {test}) AS b, max(s) AS s FROM {from} GROUP BY a"),
            1 => format!("SELECT a, b, s FROM {from} GROUP BY a, b, s HAVING count(*) > 1 OR {test}"),
            // Inside a CASE, only a plain column can be compared with the clock.
            2 if !test.contains('+') => format!("SELECT a, CASE WHEN {test} THEN a ELSE 1 END AS b, s FROM {from}"),
            _ => format!("SELECT a, b, s FROM {from} WHERE {test}"),
        }
    }

    /// Under `UNION` the edges have cycles. Under `UNION ALL`, a depth or a rising value ends each path.
    fn recursion(&mut self, depth: usize) -> String {
        let (start, _) = self.source(depth);
        let (edges, e) = self.source(depth);
        let steps = [
            "UNION SELECT #.b, $.b, $.s FROM $ JOIN @ ON $.a = #.a",
            "UNION SELECT #.a, #.b % 3, #.s FROM @ JOIN $ ON $.b = #.a OR $.a = #.b",
            "UNION SELECT ($.a + 1) % 5, $.b, $.s FROM $ WHERE NOT EXISTS (SELECT 1 FROM @ WHERE #.b = $.a)",
            "UNION SELECT #.b, $.b, $.s FROM $ LEFT JOIN @ ON $.a = #.a",
            "UNION ALL SELECT #.b, $.b + 4, $.s FROM $ JOIN @ ON $.a = #.a WHERE $.b BETWEEN 0 AND 5",
            "UNION ALL SELECT #.b, $.b, #.s FROM @ JOIN $ ON $.a = #.a AND #.b > #.a AND #.b BETWEEN 1 AND 3",
        ];
        let name = format!("r{e}");
        let step = self.fill(&steps, &name, &e).replace('@', &edges);
        format!(
            "SELECT a, b, s FROM (WITH RECURSIVE {name} AS (SELECT a, b, s FROM {start} {step}) SELECT * FROM {name}) z"
        )
    }
}
