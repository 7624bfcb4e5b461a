"""Live views beside pg_ivm: the time from BEGIN until the committed views have been read.

PG_IVM_BIN names the programs of a PostgreSQL that has pg_ivm. Both servers sync each commit, and must give the same rows.
"""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import psycopg

import servers
from engines import Bench
from shop import BY_DAY, BY_PRODUCT, KEYS, TABLES, VIEWS, Shop, Transaction, read

SETS = {"none": [], **{name: [name] for name in VIEWS}, "all five": list(VIEWS)}
SETTINGS = ["shared_preload_libraries=pg_ivm", "shared_buffers=3GB", "work_mem=256MB", "maintenance_work_mem=1GB",
            "jit=off", "random_page_cost=1.1", "checkpoint_timeout=1h", "wal_level=replica"]
COPIED_FROM_ROWS = 500
PRIMARY_KEYS = {table: f"PRIMARY KEY ({', '.join(key)})" for table, key in KEYS.items()}

Step = Callable[[], object]


@dataclass
class Kept:
    """pg_ivm takes no window, and no aggregate of an outer join. It keeps `query`, and a read computes `rest` from that."""

    query: str
    rest: str
    indexes: tuple[str, ...] = ()


LINES_BY_PRODUCT = "CREATE INDEX IF NOT EXISTS lines_by_product ON lines (product_id)"
KEPT = {
    "by_status": Kept(VIEWS["by_status"], "SELECT status, revenue FROM {kept}"),
    "running_total": Kept(BY_DAY, "SELECT day, (sum(revenue) OVER (ORDER BY day))::BIGINT AS running FROM {kept}"),
    "order_counts": Kept("SELECT customer_id, count(*) AS placed FROM orders GROUP BY customer_id",
                         "SELECT id, coalesce(placed, 0) AS placed FROM customers LEFT JOIN {kept} ON customer_id = id"),
    # With a plain index on the category, pg_ivm would look its groups up by that, and not by the product.
    "best_sellers": Kept(BY_PRODUCT,
                         """SELECT best.* FROM (SELECT DISTINCT category FROM products) c, LATERAL (
                                SELECT id, category, revenue FROM {kept} WHERE category || '' = c.category
                                ORDER BY revenue DESC, id LIMIT 3) best""",
                         (LINES_BY_PRODUCT, "CREATE INDEX ON {kept} ((category || ''), revenue DESC, id)")),
    "by_market": Kept(VIEWS["by_market"], "SELECT category, region, revenue FROM {kept}",
                      (LINES_BY_PRODUCT, "CREATE INDEX IF NOT EXISTS orders_by_customer ON orders (customer_id)")),
}


class Server(ABC):
    def __init__(self, client: psycopg.Connection) -> None:
        self.client = client

    def run(self, *statements: str) -> None:
        for statement in statements:
            self.client.execute(statement.encode(), prepare=False)

    @abstractmethod
    def fill(self, shop: Shop) -> None: ...

    @abstractmethod
    def create(self, views: list[str]) -> None: ...

    @abstractmethod
    def drop(self, views: list[str]) -> None: ...

    @abstractmethod
    def upserts(self, transaction: Transaction, views: list[str]) -> list[Step]:
        """The engine's quickest way to write the rows, with all the encoding done."""


class Evenkeel(Server):
    def fill(self, shop: Shop) -> None:
        self.run(*(f"CREATE TABLE {table} ({columns}, {PRIMARY_KEYS[table]})" for table, columns in TABLES.items()),
                 *shop.fill())

    def create(self, views: list[str]) -> None:
        self.run("OPTIMIZE", *(f"CREATE MATERIALIZED VIEW {view} AS {VIEWS[view]}" for view in views))

    def drop(self, views: list[str]) -> None:
        self.run(*(f"DROP MATERIALIZED VIEW {view}" for view in views))

    def upserts(self, transaction: Transaction, views: list[str]) -> list[Step]:
        def copy(table: str, text: str) -> None:
            with self.client.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)".encode()) as stream:
                stream.write(text)

        steps: list[Step] = []
        for table, rows in transaction.upserts.items():
            if len(rows) < COPIED_FROM_ROWS:
                steps.append(partial(self.run, f"INSERT INTO {table} VALUES {', '.join(map(repr, rows))}"))
            else:
                steps.append(partial(copy, table, "".join(",".join(map(str, row)) + "\n" for row in rows)))
        return steps


class PgIvm(Server):
    def fill(self, shop: Shop) -> None:
        self.run("CREATE EXTENSION pg_ivm",
                 *(f"CREATE TABLE {table} ({columns}) WITH (fillfactor = 90)" for table, columns in TABLES.items()),
                 *shop.fill(), *(f"ALTER TABLE {table} ADD {key}" for table, key in PRIMARY_KEYS.items()))

    def create(self, views: list[str]) -> None:
        for view in views:
            kept, name = KEPT[view], f"kept_{view}"
            self.run(f"SELECT pgivm.create_immv('{name}', $${kept.query}$$)",
                     *(statement.format(kept=name) for statement in (f"CREATE VIEW {view} AS {kept.rest}", *kept.indexes)))
        self.run("VACUUM ANALYZE")

    def drop(self, views: list[str]) -> None:
        self.run(*(f"DROP TABLE kept_{view} CASCADE" for view in views))

    def upserts(self, transaction: Transaction, views: list[str]) -> list[Step]:
        steps: list[Step] = []
        for table, rows in transaction.upserts.items():
            columns = [column.split() for column in TABLES[table].split(", ")]
            arrays = ", ".join(f"%s::{kind}[]" for _, kind in columns)
            assignments = ", ".join(f"{name} = excluded.{name}" for name, _ in columns if name not in KEYS[table])
            upsert = f"""INSERT INTO {table} SELECT * FROM unnest({arrays})
                         ON CONFLICT ({", ".join(KEYS[table])}) DO UPDATE SET {assignments}"""
            # pg_ivm takes a time quadratic in the groups that one statement changes.
            has_many_groups = {"orders": "order_counts", "lines": "best_sellers"}.get(table) in views
            size = len(rows) if not has_many_groups else 500 if len(views) == 1 else 2000
            for start in range(0, len(rows), size):
                values = ["{" + ",".join(map(str, column)) + "}" for column in zip(*rows[start:start + size], strict=True)]
                steps.append(partial(self.client.execute, upsert.encode(), values, prepare=True))
        return steps


@dataclass
class Timing:
    millis: float
    answers: list[list[str]]


def timed(engine: Server, transactions: list[Transaction], views: list[str]) -> Timing:
    times = []
    answers = []
    for transaction in transactions:
        steps: list[Step] = [partial(engine.run, "BEGIN", *transaction.deletes()), *engine.upserts(transaction, views),
                             partial(engine.run, "COMMIT")]
        start = time.perf_counter()
        for step in steps:
            step()
        results = [engine.client.execute(read(view).encode(), prepare=False).fetchall() for view in views]
        times.append((time.perf_counter() - start) * 1000)
        answers += [sorted(" ".join(map(str, row)) for row in rows) for rows in results]
    return Timing(median(times[1:]), answers)


def beside_pg_ivm(bench: Bench) -> None:
    if "PG_IVM_BIN" not in os.environ:
        print("left out: PG_IVM_BIN does not name the programs of a PostgreSQL with pg_ivm")
        return
    shop = Shop(bench.scale)
    with (servers.evenkeel(bench.scratch / "db") as (own_url, _),
          servers.postgres(*SETTINGS, programs=Path(os.environ["PG_IVM_BIN"])) as peer_url,
          psycopg.connect(own_url, autocommit=True) as own_client, psycopg.connect(peer_url, autocommit=True) as peer_client):
        own, peer = Evenkeel(own_client), PgIvm(peer_client)
        own.fill(shop)
        peer.fill(shop)
        ratios: dict[str, list[float]] = {}
        for label, views in SETS.items():
            for kind, (ours, theirs) in _compare([own, peer], shop.series(bench.runs), views).items():
                print(f"{label:14} {kind:14} {ours:8.2f} ms, pg_ivm {theirs:8.2f} ms", flush=True)
                if views:
                    ratios.setdefault(kind, []).append(theirs / ours)
    for kind, each in ratios.items():
        print(f"{kind}: {geometric_mean(each):.2f} times as fast, over all sets of views")


def _compare(engines: list[Server], series: dict[str, list[Transaction]], views: list[str]) -> dict[str, list[float]]:
    """Each engine's milliseconds for each kind of transaction."""
    timings: dict[str, list[Timing]] = {kind: [] for kind in series}
    for engine in engines:
        engine.create(views)
        for kind, transactions in series.items():
            timings[kind].append(timed(engine, transactions, views))
        engine.drop(views)
    for kind, (ours, theirs) in timings.items():
        if ours.answers != theirs.answers:
            raise SystemExit(f"the engines differ after {kind}, under {', '.join(views)}")
    return {kind: [timing.millis for timing in each] for kind, each in timings.items()}
