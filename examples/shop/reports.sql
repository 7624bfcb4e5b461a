-- A late change corrects its day, however late it is.
CREATE MATERIALIZED VIEW daily_revenue WITH (time_zone = 'Asia/Tokyo') AS
SELECT updated_at::DATE AS day, count(*) AS orders, sum(amount_cents) AS cents
FROM orders
WHERE status <> 'refunded'
GROUP BY day;
