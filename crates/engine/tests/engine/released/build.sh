#!/usr/bin/env bash
# `build.sh EVENKEEL DB` writes the database that `released.rs` expects.
set -euo pipefail
evenkeel=$(realpath "$1") db=$(realpath -m "$2") scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

mkdir project
cat > project/main.sql <<'SQL'
CREATE SCHEMA app;
CREATE TABLE orders (id BIGINT PRIMARY KEY, shop INT, amount BIGINT, note TEXT) WITH (retention = 'forever');
CREATE TABLE shops (id INT, region TEXT DEFAULT 'none');
CREATE TABLE receipts (at TIMESTAMP, total INT, WATERMARK FOR at AS at - INTERVAL '5 minutes');
CREATE VIEW large AS SELECT id FROM orders WHERE amount >= 6000;
CREATE MATERIALIZED VIEW by_region AS
SELECT region, sum(amount) AS amount, max(amount) AS largest FROM orders JOIN shops ON shop = shops.id GROUP BY region;
CREATE PIPELINE close_hours INTO hourly WITH (require_incremental = true) AS
SELECT window_start, sum(total) AS revenue FROM TUMBLE(receipts, at, INTERVAL '1 hour') GROUP BY 1 EMIT ON WINDOW CLOSE;
SQL
printf 'id,region\n0,north\n1,south\nx,west\n' > shops.csv
EVENKEEL_USER=ann "$evenkeel" apply db project --yes
"$evenkeel" sql db <<'SQL'
CREATE USER ann PASSWORD 'example' ROLE writer;
COPY shops FROM 'shops.csv' WITH (on_error = 'quarantine');
INSERT INTO orders SELECT value, value % 2, value, 'a note that repeats' FROM generate_series(1, 6000);
CREATE TAG loaded;
CREATE TABLE app.copy CLONE orders;
CREATE STREAM audit ON TABLE orders WITH (type = 'detail', max_lag = 'forever');
UPDATE orders SET amount = 100 WHERE id = 1;
DELETE FROM orders WHERE id = 9;
INSERT INTO receipts VALUES ('2025-05-01 09:10', 30), ('2025-05-01 09:50', 12), ('2025-05-01 10:20', 5);
INSERT INTO receipts VALUES ('2025-05-01 09:30', 100);
ALTER DATABASE SET dialect = 'postgres';
CREATE TABLE items (id INT PRIMARY KEY, size ENUM('small', 'large'), doc JSONB, power INT DEFAULT 2 ^ 3);
COMMENT ON COLUMN items.doc IS 'As it came';
CREATE FUNCTION squared(n int) RETURNS int LANGUAGE sql RETURN n ^ 2;
CREATE MATERIALIZED VIEW least_item AS SELECT min(size) AS size, sum(squared(power)) AS squares FROM items;
CREATE INDEX ON items (power);
ALTER TABLE items ADD CHECK (power > 0);
GRANT SELECT (id), INSERT ON items TO PUBLIC;
SET search_path = app;
CREATE VIEW copied AS SELECT count(*) AS n FROM copy;
INSERT INTO public.items (id, size) VALUES (1, 'large');
UPDATE public.items SET doc = '{}';
SQL
"$evenkeel" backup db "$db"
rm -rf "$db/leases" "$db/locks"
