"""Loads a Debezium log under a view, its second half first, and prints how the view changes."""

from pathlib import Path

import evenkeel

LOG = Path(__file__).parent.parent / "testdata/debezium/pg-orders/changes.jsonl"

with evenkeel.connect() as db:
    db.sql("""
        CREATE TABLE orders (
            id BIGINT PRIMARY KEY, customer TEXT, status TEXT, amount_cents BIGINT, note TEXT, updated_at TIMESTAMPTZ);
        CREATE MATERIALIZED VIEW report AS
        SELECT status, count(*) AS orders, sum(amount_cents) AS cents FROM orders GROUP BY status
    """)
    changes = db.subscribe("report", timeout=0)

    events = LOG.read_bytes().splitlines(keepends=True)
    half = len(events) // 2
    for part in (events[half:], events[:half], events):
        print(db.load("orders", b"".join(part)))

    for change in changes:
        print(change)
    print(db.sql("SELECT * FROM report ORDER BY status"))
