"""Nexmark's windowed queries as pipelines: events a second, and whether state and time stay flat."""

import os
import shutil
import subprocess
from pathlib import Path
from statistics import median

import duckdb

from engines import Bench, evenkeel

EVENTS, BATCH = 10_000_000, 100_000
WATERMARK = "WATERMARK FOR ts AS ts - INTERVAL '4 seconds'"
TABLES = {
    "person": "id BIGINT, name TEXT, email_address TEXT, credit_card TEXT, city TEXT, state TEXT, ts TIMESTAMP",
    "auction": """id BIGINT, item_name TEXT, description TEXT, initial_bid BIGINT, reserve BIGINT, ts TIMESTAMP,
                  expires TIMESTAMP, seller BIGINT, category BIGINT""",
    "bid": "auction BIGINT, bidder BIGINT, price BIGINT, channel TEXT, url TEXT, ts TIMESTAMP",
}
TEN = "INTERVAL '10 seconds'"
COUNTS = f"""SELECT auction, window_start, window_end, count(*) AS bids FROM HOP(bid, ts, INTERVAL '2 seconds', {TEN})
             GROUP BY auction, window_start, window_end"""

# Each query's tables and text.
QUERIES = {
    "tumble": (["bid"], f"""SELECT window_start, window_end, channel, count(*) AS bids, sum(price) AS amount
                            FROM TUMBLE(bid, ts, {TEN}) GROUP BY window_start, window_end, channel"""),
    "q5": (["bid"], f"""SELECT auction, window_end, bids FROM ({COUNTS})
                        QUALIFY bids = max(bids) OVER (PARTITION BY window_start, window_end)"""),
    "q7": (["bid"], f"""SELECT auction, bidder, price, ts, window_end FROM TUMBLE(bid, ts, {TEN})
                        QUALIFY price = max(price) OVER (PARTITION BY window_start, window_end)"""),
    "q8": (["person", "auction"], f"""
        SELECT p.id, p.name, p.window_end
        FROM (SELECT id, name, window_start, window_end FROM TUMBLE(person, ts, {TEN}) GROUP BY ALL) p
        JOIN (SELECT seller, window_start, window_end FROM TUMBLE(auction, ts, {TEN}) GROUP BY ALL) a
        ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end"""),
    "q11": (["bid"], f"""SELECT bidder, count(*) AS bids, window_start, window_end FROM SESSION(bid, ts, {TEN}, bidder)
                         GROUP BY bidder, window_start, window_end"""),
}


def _write(folder: Path, scale: float) -> None:
    subprocess.run([os.environ["NEXMARK"], str(folder), str(int(EVENTS * scale)), str(BATCH)], check=True)


def pipelines(bench: Bench) -> None:
    """A batch is one commit: its rows, with every column, and the pipeline's state and output."""
    data, home = bench.inputs("nexmark", bench.scale, _write), bench.scratch / "db"
    batches = int(EVENTS * bench.scale) // BATCH
    for name, (tables, query) in QUERIES.items():
        evenkeel(home, [*(f"CREATE TABLE {table} ({TABLES[table]}, extra TEXT, {WATERMARK})" for table in tables),
                        f"CREATE PIPELINE p INTO result WITH (require_incremental = true) AS {query} EMIT ON WINDOW CLOSE"])
        steps = [step for n in range(batches) for step in (
            "BEGIN", *(f"COPY {table} FROM '{data}/{n}/{table}.parquet'" for table in tables), "COMMIT",
            "SELECT state_rows FROM system.pipelines")]
        run, each = evenkeel(home, steps), len(tables) + 3
        millis = [sum(run.millis[n * each:(n + 1) * each - 1]) for n in range(batches)]
        state = [int(row[0]) for row in run.rows[1::2]]
        _check(home, query)
        rows = sum(duckdb.execute(f"SELECT count(*) FROM '{data}/*/{table}.parquet'").fetchall()[0][0] for table in tables)
        early, late = slice(batches // 10, batches // 5), slice(-(batches // 10), None)
        print(f"{name:7} {rows / run.seconds:9,.0f} events read a second of {rows:,};  batch {median(millis[early]):.0f} "
              f"-> {median(millis[late]):.0f} ms;  state {max(state[early]):,} -> {max(state[late]):,} rows;  "
              f"peak {run.peak_mb} MB", flush=True)
        shutil.rmtree(home)


def _check(home: Path, query: str) -> None:
    """The output is the query's, run from scratch, for the windows that have closed."""
    closed = f"SELECT * FROM ({query}) WHERE window_end <= (SELECT max(window_end) FROM result)"
    counts = evenkeel(home, [f"""WITH closed AS ({closed}) SELECT (SELECT count(*) FROM result), (SELECT count(*) FROM closed),
                                     (SELECT count(*) FROM (FROM closed INTERSECT ALL FROM result))"""]).rows[-1]
    if len(set(counts)) > 1 or counts[0] == "0":
        raise SystemExit(f"the pipeline's output differs from its query: {counts}")
