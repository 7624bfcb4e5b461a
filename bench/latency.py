"""Small commits, single rows, and the cost of masks in a scan."""

import os
import random
import time
from pathlib import Path
from statistics import median

import workloads
from contenders import ORDERS
from engines import Bench, evenkeel, megabytes

TABLE = f"CREATE TABLE orders ({ORDERS}, PRIMARY KEY (order_id))"
VIEW = "CREATE MATERIALIZED VIEW spent AS SELECT customer_id, count(*), sum(amount) FROM orders GROUP BY customer_id"
COMMITS, WINDOW = 20_000, 1000


def _upserts(count: int, keys: int, customers: int) -> list[str]:
    rng = random.Random(1)
    return [f"INSERT INTO orders VALUES ({rng.randrange(keys)}, {rng.randrange(customers)}, 'paid', {n}, 'note {n}')"
            for n in range(count)]


def _orders(bench: Bench) -> tuple[Path, Path, int]:
    """A database with the orders of the cdc job, their Parquet file, and how many they are."""
    home, base = bench.scratch / "db", bench.inputs("cdc", bench.scale, workloads.cdc) / "base.parquet"
    loaded = evenkeel(home, [TABLE, f"COPY orders FROM '{base}'", "SELECT count(*) FROM orders"])
    return home, base, int(loaded.rows[-1][0])


def _fsync_millis(folder: Path) -> float:
    """The median time to overwrite 32 KB and sync it, which is about what a small commit asks of the disk."""
    times = []
    with open(folder / "fsync", "wb", buffering=0) as file:
        for _ in range(200):
            start = time.perf_counter()
            os.pwrite(file.fileno(), bytes(32 << 10), 0)
            os.fsync(file.fileno())
            times.append(time.perf_counter() - start)
    return median(times) * 1000


def small_commits(bench: Bench) -> None:
    home = bench.scratch / "db"
    evenkeel(home, [TABLE, VIEW])
    millis = evenkeel(home, _upserts(COMMITS, keys=COMMITS, customers=1000)).millis
    first, last = sum(millis[:WINDOW]), sum(millis[-WINDOW:])
    print(f"first {WINDOW} commits {first:.0f} ms, last {WINDOW} {last:.0f} ms: {last / first:.2f} times")
    print(f"{len(list(home.glob('data/*')))} files, {megabytes(home):.1f} MB in all")


def single_rows(bench: Bench) -> None:
    home, _, rows = _orders(bench)
    evenkeel(home, [VIEW])
    millis = evenkeel(home, _upserts(1000, keys=rows, customers=1_000_000)).millis
    print(f"one upsert under a view: median {median(millis):.2f} ms; an fsync takes {_fsync_millis(bench.scratch):.2f} ms")
    lookups = [evenkeel(home, [f"SELECT * FROM orders WHERE order_id = {key}"]) for key in range(1, rows, rows // 21)]
    print(f"cold lookup by key: median {median(lookup.seconds for lookup in lookups) * 1000:.1f} ms")


def masked_scan(bench: Bench) -> None:
    """Both tables have the same rows, in the same kind of files. One also holds the 5% that were deleted."""
    home, _, _ = _orders(bench)
    evenkeel(home, ["DELETE FROM orders WHERE customer_id % 20 = 0", TABLE.replace("orders", "unmasked"),
                    "INSERT INTO unmasked SELECT * FROM orders"])
    for query in ("SELECT status, count(*), sum(amount) FROM {} GROUP BY status",
                  "SELECT sum(amount), max(customer_id) FROM {}"):
        masked, plain = (median(evenkeel(home, [query.format(table)] * 9).millis) for table in ("orders", "unmasked"))
        print(f"{masked:6.1f} ms, without masks {plain:6.1f} ms: {masked / plain:.2f} times  {query.format('orders')}")
