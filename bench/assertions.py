"""What an assertion adds to a one-row commit, beside what a materialized view of the same query adds."""

import time
from statistics import median

import psycopg

import servers
from engines import Bench

ROWS, CUSTOMERS, WRITES = 10_000_000, 100_000, 300

# Each query gives the rows that break a rule, and so stays empty.
RULES = {
    "a row's own values": "SELECT id FROM {t} WHERE amount < 0",
    "a total for each customer": "SELECT customer FROM {t} GROUP BY customer HAVING sum(amount) < 0",
    "a reference": "SELECT id FROM {t} o WHERE NOT EXISTS (SELECT 1 FROM {t}_customers c WHERE c.id = o.customer)",
}
FOLLOWERS = {
    "bare": "SELECT 1",
    "viewed": "CREATE MATERIALIZED VIEW {t}_rule AS {query}",
    "asserted": "CREATE ASSERTION {t}_rule CHECK (NOT EXISTS ({query}))",
}


def beside_a_view(bench: Bench) -> None:
    rows = int(ROWS * bench.scale)
    with servers.evenkeel(bench.scratch / "db") as (url, _), psycopg.connect(url, autocommit=True) as client:
        client.execute(f"""CREATE TABLE orders PRIMARY KEY (id) AS
            SELECT value * 2 AS id, value % {CUSTOMERS} AS customer, value % 97 AS amount FROM range({rows})""".encode())
        client.execute(f"CREATE TABLE customers PRIMARY KEY (id) AS SELECT value AS id FROM range({CUSTOMERS})".encode())
        for name, query in RULES.items():
            for table, follower in FOLLOWERS.items():
                client.execute(f"CREATE TABLE {table} CLONE orders; CREATE TABLE {table}_customers CLONE customers".encode())
                client.execute(follower.format(t=table, query=query.format(t=table)).encode())
            bare, viewed, asserted = _commits(client, rows, WRITES * bench.runs)
            print(f"{name:26} alone {bare:5.2f} ms; a view adds {viewed - bare:5.2f} ms, "
                  f"an assertion {asserted - bare:5.2f} ms", flush=True)
            for table in FOLLOWERS:
                client.execute(f"DROP TABLE {table}, {table}_customers CASCADE".encode())


def _commits(client: psycopg.Connection[tuple[object, ...]], rows: int, count: int) -> list[float]:
    """The median milliseconds for each table. They take turns at going first, so that other load slows all alike."""
    tables = list(FOLLOWERS)
    millis: dict[str, list[float]] = {table: [] for table in tables}
    for number in range(count):
        # Stored ids are even, so an odd one lands among them.
        row = (number * 104729 % rows * 2 + 1, number * 7919 % CUSTOMERS, 1)
        first = number % len(tables)
        for table in tables[first:] + tables[:first]:
            start = time.perf_counter()
            client.execute(f"INSERT INTO {table} VALUES {row}".encode())
            millis[table].append((time.perf_counter() - start) * 1000)
    return [median(millis[table]) for table in tables]
