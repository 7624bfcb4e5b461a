DROP TABLE dump;

CREATE MATERIALIZED VIEW best_customers AS
SELECT customer, count(*) AS orders, sum(amount_cents) AS cents
FROM orders
WHERE status <> 'refunded'
GROUP BY customer
ORDER BY cents DESC
LIMIT 5;

CREATE ASSERTION positive_amounts CHECK (NOT EXISTS (SELECT id, amount_cents FROM orders WHERE amount_cents <= 0))
WITH (on_violation = 'hold');

CREATE TABLE visits (page TEXT, at TIMESTAMPTZ, WATERMARK FOR at AS at - INTERVAL '2 seconds');

CREATE PIPELINE count_visits INTO traffic AS
SELECT window_start, page, count(*) AS visits
FROM TUMBLE(visits, at, INTERVAL '10 seconds')
GROUP BY window_start, page
EMIT ON WINDOW CLOSE;
