//! The shapes of the 22 TPC-H queries, on a miniature of its schema.

use evenkeel_incremental::{Options, Source};

use crate::database::Database;
use crate::view::{View, split_all};

/// Name, key columns, number of rows, and the columns of row `n` in round `r`.
const TABLES: [(&str, &[usize], usize, &str); 8] = [
    ("region", &[0], 2, "n AS r_key, 'r' || n AS r_name"),
    ("nation", &[0], 4, "n AS n_key, (n + r) % 2 AS n_region, 'n' || n AS n_name"),
    ("supplier", &[0], 6, "n AS s_key, (n + r) % 4 AS s_nation, n * 7 % 5 AS s_balance"),
    ("part", &[0], 10, "n AS p_key, (n + r) % 3 AS p_type, n % 4 AS p_size"),
    (
        "partsupp",
        &[0, 1],
        20,
        "n / 2 AS ps_part, (n / 2 + n % 2) % 6 AS ps_supp, (n + r) * 7 % 11 AS ps_cost, n AS ps_qty",
    ),
    ("customer", &[0], 24, "n AS c_key, (n + r) % 4 AS c_nation, (n * 5 % 13)::DECIMAL(15, 2) AS c_balance"),
    ("orders", &[0], 40, "n AS o_key, (n * 7 + r) % 18 AS o_cust, n * 3 % 10 AS o_date, n % 3 AS o_priority"),
    (
        "lineitem",
        &[0, 1],
        120,
        "n / 3 AS l_order, n % 3 AS l_line, n * 7 % 10 AS l_part, (n * 7 % 10 + n / 7 % 2) % 6 AS l_supp, \
         ((n + r) * 5 % 9)::DECIMAL(15, 2) AS l_qty, (n % 17 * 1.25)::DECIMAL(15, 2) AS l_price, n % 11 AS l_date",
    ),
];

const QUERIES: [&str; 22] = [
    "SELECT l_line, sum(l_price * (1 - l_qty)), avg(l_qty), count(*) FROM lineitem WHERE l_date < 9 GROUP BY 1 ORDER BY 1",
    "SELECT s_balance, n_name, p_key FROM part, supplier, partsupp, nation, region WHERE p_key = ps_part \
     AND s_key = ps_supp AND p_size < 3 AND s_nation = n_key AND n_region = r_key AND r_name = 'r1' AND ps_cost = (\
     SELECT min(ps_cost) FROM partsupp, supplier, nation, region WHERE p_key = ps_part AND s_key = ps_supp \
     AND s_nation = n_key AND n_region = r_key AND r_name = 'r1') ORDER BY s_balance DESC, n_name LIMIT 5",
    "SELECT l_order, sum(l_price) AS revenue, o_date FROM customer, orders, lineitem WHERE c_nation = 1 \
     AND c_key = o_cust AND l_order = o_key AND o_date < 8 GROUP BY l_order, o_date ORDER BY revenue DESC LIMIT 4",
    "SELECT o_priority, count(*) FROM orders WHERE o_date > 2 \
     AND EXISTS (SELECT * FROM lineitem WHERE l_order = o_key AND l_date < l_qty) GROUP BY 1",
    "SELECT n_name, sum(l_price) FROM customer, orders, lineitem, supplier, nation, region WHERE c_key = o_cust \
     AND l_order = o_key AND l_supp = s_key AND c_nation = s_nation AND s_nation = n_key AND n_region = r_key \
     AND r_name = 'r1' GROUP BY 1",
    "SELECT sum(l_price * l_qty) FROM lineitem WHERE l_date BETWEEN 2 AND 6",
    "SELECT n1.n_name, n2.n_name, sum(l_price) FROM supplier, lineitem, orders, customer, nation n1, nation n2 \
     WHERE s_key = l_supp AND o_key = l_order AND c_key = o_cust AND s_nation = n1.n_key AND c_nation = n2.n_key \
     AND (n1.n_name = 'n1' AND n2.n_name = 'n2' OR n1.n_name = 'n2' AND n2.n_name = 'n1') GROUP BY 1, 2",
    "SELECT o_date, sum(CASE WHEN n2.n_name = 'n1' THEN l_price ELSE 0 END) / sum(l_price + 1) \
     FROM part, supplier, lineitem, orders, customer, nation n1, nation n2, region WHERE p_key = l_part \
     AND s_key = l_supp AND l_order = o_key AND o_cust = c_key AND c_nation = n1.n_key AND n1.n_region = r_key \
     AND r_name = 'r1' AND s_nation = n2.n_key AND p_type = 1 GROUP BY 1",
    "SELECT n_name, o_date, sum(l_price - ps_cost * l_qty) FROM part, supplier, lineitem, partsupp, orders, nation \
     WHERE s_key = l_supp AND ps_supp = l_supp AND ps_part = l_part AND p_key = l_part AND o_key = l_order \
     AND s_nation = n_key AND p_type > 0 GROUP BY 1, 2",
    "SELECT c_key, c_balance, n_name, sum(l_price) AS revenue FROM customer, orders, lineitem, nation \
     WHERE c_key = o_cust AND l_order = o_key AND c_nation = n_key GROUP BY 1, 2, 3 ORDER BY revenue DESC LIMIT 5",
    "SELECT ps_part, sum(ps_cost * ps_qty) FROM partsupp, supplier WHERE ps_supp = s_key AND s_nation = 1 GROUP BY 1 \
     HAVING sum(ps_cost * ps_qty) > (SELECT sum(ps_cost * ps_qty) * 0.1 FROM partsupp, supplier \
     WHERE ps_supp = s_key AND s_nation = 1)",
    "SELECT l_line, sum(CASE WHEN o_priority = 1 THEN 1 ELSE 0 END) FROM orders, lineitem WHERE o_key = l_order GROUP BY 1",
    "SELECT n, count(*) FROM (SELECT c_key, count(o_key) AS n FROM customer \
     LEFT JOIN orders ON c_key = o_cust AND o_priority <> 1 GROUP BY 1) t GROUP BY 1",
    "SELECT 100 * sum(CASE WHEN p_type = 1 THEN l_price ELSE 0 END) / sum(l_price) FROM lineitem, part WHERE l_part = p_key",
    "WITH revenue AS (SELECT l_supp, sum(l_price) AS total FROM lineitem GROUP BY 1) SELECT s_key, total \
     FROM supplier, revenue WHERE s_key = l_supp AND total = (SELECT max(total) FROM revenue)",
    "SELECT p_type, p_size, count(DISTINCT ps_supp) FROM partsupp, part WHERE p_key = ps_part \
     AND ps_supp NOT IN (SELECT s_key FROM supplier WHERE s_nation = 2) GROUP BY 1, 2",
    "SELECT sum(l_price) / 7.0 FROM lineitem, part WHERE p_key = l_part AND p_type = 1 \
     AND l_qty < (SELECT 0.8 * avg(l_qty) FROM lineitem WHERE l_part = p_key)",
    "SELECT c_key, o_key, sum(l_qty) FROM customer, orders, lineitem WHERE c_key = o_cust AND o_key = l_order \
     AND o_key IN (SELECT l_order FROM lineitem GROUP BY 1 HAVING sum(l_qty) > 12) GROUP BY 1, 2 ORDER BY 3 DESC LIMIT 5",
    "SELECT sum(l_price) FROM lineitem, part WHERE p_key = l_part AND p_type = 1 AND l_qty < 4 \
     OR p_key = l_part AND p_type = 2 AND l_qty > 5",
    "SELECT s_key FROM supplier, nation WHERE s_nation = n_key AND n_name <> 'n1' AND s_key IN (SELECT ps_supp \
     FROM partsupp WHERE ps_part IN (SELECT p_key FROM part WHERE p_type = 1) \
     AND ps_qty > (SELECT 0.5 * sum(l_qty) FROM lineitem WHERE l_part = ps_part AND l_supp = ps_supp))",
    "SELECT s_key, count(*) AS n FROM supplier, lineitem l1, orders, nation WHERE s_key = l1.l_supp \
     AND o_key = l1.l_order AND l1.l_qty > 4 AND s_nation = n_key \
     AND EXISTS (SELECT * FROM lineitem l2 WHERE l2.l_order = l1.l_order AND l2.l_supp <> l1.l_supp) \
     AND NOT EXISTS (SELECT * FROM lineitem l3 WHERE l3.l_order = l1.l_order AND l3.l_supp <> l1.l_supp \
     AND l3.l_qty > 6) GROUP BY 1 ORDER BY n DESC LIMIT 3",
    "SELECT c_nation, count(*), sum(c_balance) FROM customer WHERE c_balance > (SELECT avg(c_balance) FROM customer) \
     AND NOT EXISTS (SELECT * FROM orders WHERE o_cust = c_key) GROUP BY 1",
];

/// In each round a different few rows are missing, and a few have that round's values.
fn fill(database: &mut Database, tables: std::ops::Range<usize>, round: usize) {
    for (name, key, rows, columns) in &TABLES[tables] {
        let numbers =
            format!("SELECT value AS n, CASE WHEN value % 5 = {round} THEN {round} ELSE 0 END AS r FROM range({rows})");
        database.put(name, key, &format!("SELECT {columns} FROM ({numbers}) t WHERE n % 13 <> 3 + {round}"));
    }
}

#[test]
fn follows_orders_by_lookups_and_dimensions_correctly() {
    let mut database = Database::empty();
    fill(&mut database, 0..8, 0);
    let mut views: Vec<_> = QUERIES.iter().map(|sql| View::create(&database, sql, &Options::default())).collect();
    views.extend([1, 14, 15].map(|at| View::create(&database, QUERIES[at], &split_all())));
    for round in 1..4 {
        let only_orders = round != 2;
        fill(&mut database, if only_orders { 6..8 } else { 0..8 }, round);
        for (number, view) in (1..).zip(&mut views) {
            let scanned = view.check(&database).read_whole.iter().any(|table| matches!(table, Source::Input(_)));
            assert!(!(only_orders && scanned), "query {number} scanned an input: {:#?}", view.plan.explain());
        }
    }
}
