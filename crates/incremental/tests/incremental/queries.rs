//! Chosen queries over the generator's tables.

use crate::generator::Generator;
use crate::random::keep_all;

fn check(queries: &[&str]) {
    keep_all((0..).zip(queries).map(|(seed, sql)| (sql.to_string(), Generator::new(seed))));
}

#[test]
fn one_table() {
    check(&[
        "SELECT status, amount * 2 AS doubled FROM orders WHERE amount > 3",
        "SELECT customer, count(*) AS n, count(amount) AS m, sum(amount) AS total FROM orders GROUP BY customer",
        "SELECT count(*) AS n, sum(amount) AS total, min(amount) AS low, max(amount) AS high FROM orders",
        "SELECT status, min(amount) AS low, max(amount) AS high FROM orders GROUP BY status",
        "SELECT id % 3 AS bucket, count(DISTINCT customer) AS buyers FROM orders GROUP BY 1",
        "SELECT status, CAST(floor(avg(amount) * 8) AS BIGINT) AS eighths FROM orders GROUP BY status",
        "SELECT sum(amount) AS total FROM orders GROUP BY customer, status HAVING count(*) > 1",
        "SELECT status, round(stddev(amount + 1000000), 5) AS s, round(var_pop(amount), 5) AS v FROM orders GROUP BY 1",
        "SELECT round(var_samp(amount) FILTER (WHERE id > 3), 5) AS v, round(stddev_pop(id), 5) AS s FROM orders",
        "SELECT DISTINCT customer, pages FROM visits",
        "SELECT customer, pages FROM visits WHERE pages > 0",
    ]);
}

#[test]
fn joins_subqueries_and_windows() {
    check(&[
        "SELECT o.id, c.region, amount FROM orders o INNER JOIN customers c ON o.customer = c.id",
        "SELECT o.id, c.region, amount FROM orders o LEFT JOIN customers c ON o.customer = c.id",
        "SELECT o.id, c.region, amount FROM orders o RIGHT JOIN customers c ON o.customer = c.id",
        "SELECT o.id, c.region, amount FROM orders o FULL JOIN customers c ON o.customer = c.id",
        "SELECT region, count(o.id) AS n, max(amount) AS high FROM orders o RIGHT JOIN customers c ON o.customer = \
         c.id GROUP BY region",
        "SELECT region, pages, amount FROM orders o JOIN customers c ON o.customer = c.id LEFT JOIN visits v ON \
         v.customer = c.id",
        "SELECT a.id AS x, b.id AS y FROM orders a JOIN orders b ON a.customer = b.customer AND a.amount < \
         b.amount",
        "SELECT o.id AS x, c.id AS y FROM orders o JOIN customers c ON o.amount > c.tier",
        "SELECT id, region FROM customers c WHERE EXISTS (SELECT 1 FROM orders o WHERE o.customer = c.id)",
        "SELECT id, region FROM customers c WHERE NOT EXISTS (SELECT 1 FROM visits v WHERE v.customer = c.id)",
        "SELECT id, region FROM customers WHERE id NOT IN (SELECT customer FROM visits WHERE pages = 1)",
        "SELECT id, amount FROM orders WHERE amount = (SELECT max(amount) FROM orders)",
        "SELECT id, (SELECT count(*) FROM orders o WHERE o.customer = c.id) AS n FROM customers c",
        "SELECT customer, amount FROM orders UNION ALL SELECT customer, pages FROM visits",
        "SELECT customer, amount FROM orders UNION SELECT customer, pages FROM visits",
        "SELECT customer, 1 AS one FROM orders EXCEPT SELECT customer, 1 AS one FROM visits",
        "SELECT customer, 1 AS one FROM orders INTERSECT SELECT customer, 1 AS one FROM visits",
        "SELECT n, count(*) AS m FROM (SELECT count(*) AS n FROM orders GROUP BY customer) g GROUP BY n",
        "SELECT status, customer, count(*) AS n FROM orders GROUP BY ROLLUP (status, customer) HAVING count(*) > 0",
        "SELECT id, sum(amount) OVER (PARTITION BY customer ORDER BY id) AS so_far FROM orders",
        "SELECT id, lag(amount) OVER (PARTITION BY status ORDER BY id) AS previous FROM orders",
        "SELECT customer, amount FROM orders QUALIFY row_number() OVER (PARTITION BY customer ORDER BY id DESC) = \
         1",
        "SELECT id, amount FROM orders ORDER BY amount DESC NULLS LAST, id LIMIT 3",
        "WITH t AS (SELECT customer, sum(amount) AS total FROM orders GROUP BY customer) SELECT a.customer, \
         b.total FROM t a JOIN t b ON a.customer = b.customer + 1",
    ]);
}

#[test]
fn ties() {
    check(&[
        "SELECT status, amount FROM orders ORDER BY status LIMIT 4",
        "SELECT customer FROM visits LIMIT 3",
        "SELECT status FROM orders ORDER BY customer DESC LIMIT 3 OFFSET 1",
        "SELECT count(*) FROM (SELECT * FROM orders LIMIT 3) t",
        "SELECT DISTINCT ON (status) status, amount, customer FROM orders",
        "SELECT DISTINCT ON (customer) customer, amount FROM orders ORDER BY customer DESC LIMIT 2",
        "SELECT id, row_number() OVER (PARTITION BY status), rank() OVER (PARTITION BY status ORDER BY amount) \
         FROM orders",
        "SELECT pages, lead(customer) OVER (ORDER BY pages), ntile(3) OVER (ORDER BY pages) FROM visits",
        "SELECT id, sum(amount) OVER (ORDER BY status ROWS 1 PRECEDING), first_value(id) OVER (ORDER BY status) \
         FROM orders",
        "SELECT status, array_agg(amount), string_agg(status, '-'), first_value(id), any_value(customer) FROM \
         orders GROUP BY status",
        "SELECT customer, array_agg(DISTINCT amount), last_value(id ORDER BY status) FROM orders GROUP BY customer",
        "SELECT row_number() OVER () FROM visits",
        "SELECT count(*) OVER () FROM visits",
    ]);
}

#[test]
fn subqueries_in_every_place() {
    check(&[
        "SELECT id, (SELECT region FROM customers c WHERE c.id = o.customer) FROM orders o",
        "SELECT id, customer IN (SELECT customer FROM visits), EXISTS (SELECT 1 FROM visits WHERE pages = 2) FROM \
         orders",
        "SELECT status, sum((SELECT count(*) FROM visits v WHERE v.customer = o.customer)) FROM orders o GROUP BY \
         status",
        "SELECT customer FROM orders GROUP BY customer HAVING sum(amount) > (SELECT avg(amount) FROM orders)",
        "SELECT id FROM orders o ORDER BY (SELECT max(pages) FROM visits v WHERE v.customer = o.customer), id \
         LIMIT 3",
        "SELECT c.id, o.id FROM customers c LEFT JOIN orders o ON o.customer = c.id AND o.amount IN (SELECT pages \
         FROM visits)",
        "SELECT c.id, o.id FROM customers c JOIN orders o ON o.amount = (SELECT max(amount) FROM orders WHERE \
         customer = c.id)",
        "SELECT id FROM customers c WHERE EXISTS (SELECT 1 FROM orders o WHERE o.customer = c.id AND EXISTS \
         (SELECT 1 FROM visits v WHERE v.pages = c.tier AND v.customer = o.amount))",
        "SELECT id, (SELECT sum(amount + c.tier) FROM orders WHERE customer < c.id) FROM customers c",
        "SELECT id FROM customers c WHERE tier IN (SELECT amount FROM orders WHERE customer = c.id UNION SELECT \
         pages FROM visits WHERE customer = c.id)",
        "SELECT id, (SELECT count(*) FROM (SELECT * FROM orders WHERE customer = c.id) o FULL JOIN visits v ON \
         v.pages = o.amount) FROM customers c",
        "SELECT id FROM orders WHERE id IN (SELECT customer FROM orders WHERE amount > 2)",
        "SELECT c.id, t.n FROM customers c LEFT JOIN LATERAL (SELECT count(*) AS n FROM orders WHERE customer = \
         c.id) t ON true",
        "SELECT c.id, t.amount FROM customers c CROSS JOIN LATERAL (SELECT amount FROM orders WHERE customer = \
         c.id) t",
        "SELECT id, sum((SELECT max(pages) FROM visits)) OVER (PARTITION BY status) FROM orders",
    ]);
}

#[test]
fn shapes_that_tempt_the_optimiser() {
    check(&[
        "SELECT * FROM orders o JOIN visits v ON (o.amount IS NOT DISTINCT FROM v.pages) \
         JOIN customers c ON c.region = o.status",
        "SELECT * FROM orders o JOIN customers c ON c.region = o.status \
         JOIN visits v ON (o.amount IS NOT DISTINCT FROM v.pages) WHERE o.id + c.id > v.pages OR v.pages IS NULL",
        "SELECT * FROM orders o, visits v, customers c WHERE (o.status IS NOT DISTINCT FROM c.region) AND v.pages = c.id",
        "SELECT * FROM (SELECT status, max(id) AS m, count(DISTINCT amount) AS n FROM orders GROUP BY status) t \
         JOIN customers c ON c.id < t.n",
        "SELECT * FROM orders o LEFT JOIN customers c ON (o.status IS NOT DISTINCT FROM c.region) WHERE c.id > 0",
        "SELECT t.id, c.id FROM (SELECT id FROM orders ORDER BY amount + customer, id OFFSET 2) t \
         LEFT JOIN customers c ON c.id = t.id",
        "SELECT * FROM (SELECT count(*) AS n, 1 AS one FROM orders) t WHERE one = 2",
        "SELECT * FROM (SELECT status, count(*) FROM orders GROUP BY ROLLUP (status)) t WHERE status IS NULL",
        "SELECT status, count(*) FROM orders WHERE false GROUP BY ROLLUP (status)",
        "SELECT * FROM (SELECT status FROM orders INTERSECT SELECT region FROM customers) t WHERE status IS NULL",
        "SELECT status, sum(amount + 1), sum(amount + 2), count(DISTINCT id) FROM orders GROUP BY status",
        "SELECT c.id, o.amount FROM customers c LEFT JOIN orders o ON o.customer = c.id ORDER BY c.id LIMIT 2",
    ]);
}

#[test]
fn other_shapes() {
    check(&[
        "SELECT 1 AS one",
        "SELECT 1 AS one FROM orders, visits",
        "SELECT count(*) FROM orders, customers",
        "SELECT * FROM orders WHERE false",
        "SELECT * FROM orders JOIN visits USING (customer)",
        "SELECT * FROM orders FULL JOIN visits USING (customer)",
        "SELECT name, count(*) FROM orders JOIN (VALUES (1, 'one'), (2, 'two')) n (id, name) ON n.id = customer \
         GROUP BY name",
        "SELECT id, unnest(range(amount % 3)), unnest([status, 'x']) FROM orders",
        "SELECT unnest(named_struct('x', id, 'y', status)) FROM orders",
        "SELECT x, max(id) FROM (SELECT id, unnest(unnest([[amount], [customer, 1]])) AS x FROM orders) t GROUP BY \
         x",
        "SELECT [customer, pages] AS pair, named_struct('p', pages) AS s FROM visits ORDER BY 1 DESC, 2 LIMIT 4",
        "SELECT [customer % 2] AS odd, max(pages) FROM visits GROUP BY 1",
        "SELECT 12 / amount AS share, max(id) FROM orders WHERE amount <> 0 GROUP BY 1",
        "SELECT (amount - 3) * 0.0::DOUBLE AS zero, max(id) FROM orders GROUP BY 1",
        "SELECT status, avg(amount), avg(id::DECIMAL(9, 2)), sum(id::DECIMAL(50, 1)), sum(amount::INT \
         UNSIGNED) FROM orders GROUP BY status",
        "SELECT status, avg(DISTINCT amount), bit_and(amount), bit_or(amount), bool_and(amount > 2) FROM orders \
         GROUP BY status",
        "SELECT DATE '2026-01-01' + amount::INT AS day, INTERVAL '1 day' AS gap, amount / 2.0 - 2 AS half FROM \
         orders ORDER BY half DESC, day LIMIT 3",
        "SELECT status, customer, grouping(status, customer), max(amount) FROM orders GROUP BY CUBE (status, \
         customer)",
        "SELECT 'all' AS k, count(*) FROM orders GROUP BY 1",
        "SELECT customer, NULL AS nothing FROM visits UNION SELECT id, NULL FROM customers",
    ]);
}
