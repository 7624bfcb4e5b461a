-- Filled from the shop's Debezium log.
CREATE TABLE orders (
    id BIGINT PRIMARY KEY,
    customer TEXT,
    status TEXT,
    amount_cents BIGINT,
    note TEXT,
    updated_at TIMESTAMPTZ
);

-- Each till reports once a minute. When all fall silent, the clock moves the watermark on.
CREATE TABLE pings (
    till TEXT,
    at TIMESTAMPTZ,
    WATERMARK FOR at AS at - INTERVAL '30 seconds'
) WITH (idle_timeout = '1 minute');
