"""The 22 TPC-H queries ad hoc, beside DuckDB on its own storage."""

from itertools import islice
from statistics import geometric_mean

import duckdb

import tpch
from engines import Bench, evenkeel


def ad_hoc(bench: Bench) -> None:
    """Each side runs all the queries in one process, and a time is the least of `--runs` runs."""
    data = tpch.inputs(bench)
    home = bench.scratch / "db"
    peer = duckdb.connect(str(bench.scratch / "duckdb"))
    peer.execute("SET enable_progress_bar = false")
    for table in tpch.load(data, home):
        peer.execute(f"CREATE TABLE {table} AS FROM '{data}/{table}.parquet'")
    peer.execute("CHECKPOINT")

    texts = [(data / f"queries/{number}.sql").read_text().strip().removesuffix(";") for number in tpch.QUERIES]
    peers = [min(tpch.timed(peer, text) for _ in range(bench.runs)) for text in texts]
    ours = evenkeel(home, [text for text in texts for _ in range(bench.runs)])
    lines, times = iter(ours.rows), iter(ours.millis)
    ratios = []
    for number, (theirs, expected) in zip(tpch.QUERIES, peers, strict=True):
        for _ in range(bench.runs):
            _header, *found = islice(lines, 1 + len(expected))
            if not tpch.same(found, expected):
                raise SystemExit(f"query {number} differs from DuckDB's answer")
        own = min(islice(times, bench.runs))
        ratios.append(theirs / own)
        print(f"Q{number:<3} {own:8.1f} ms  DuckDB {theirs:8.1f} ms  {theirs / own:6.2f} times as fast")
    print(f"geometric mean {geometric_mean(ratios):.2f} times as fast, and {min(ratios):.2f} at the least")
