"""The five live views beside Feldera's dbsp, which shows what is left without a disk, a protocol or SQL to parse."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psycopg

import live
import servers
from engines import Bench
from shop import TABLES, VIEWS, Shop, Transaction

MANIFEST = Path(__file__).parent / "dbsp/Cargo.toml"
WORKERS = (1, 2)

Series = dict[str, list[Transaction]]


def _export(client: psycopg.Connection) -> Iterator[str]:
    for table in TABLES:
        with client.cursor().copy(f"COPY (SELECT '{table}', * FROM {table}) TO STDOUT (FORMAT csv)".encode()) as stream:
            yield from (bytes(piece).decode() for piece in stream)
    yield "commit\n"


def _changes(transaction: Transaction) -> Iterator[str]:
    yield from (f"cancel,{order}\n" for order in transaction.cancelled)
    for table, rows in transaction.upserts.items():
        yield from (",".join(map(str, (table, *row))) + "\n" for row in rows)
    yield "commit\n"


def _in_dbsp(script: Path, series: Series, workers: int) -> dict[str, live.Timing]:
    command = ["cargo", "run", "--quiet", "--release", "--locked", "--manifest-path", str(MANIFEST), str(workers)]
    with script.open() as given:
        printed = subprocess.run(command, stdin=given, stdout=subprocess.PIPE, text=True, check=True).stdout
    # The first commit fills the tables.
    lines = iter(printed.splitlines()[1 + len(VIEWS):])
    timings = {}
    for kind, transactions in series.items():
        times = []
        answers = []
        for _ in transactions:
            times.append(float(next(lines)))
            answers += [sorted(next(lines).split(";")) for _ in VIEWS]
        timings[kind] = live.Timing(median(times[1:]), answers)
    return timings


def beside_dbsp(bench: Bench) -> None:
    shop = Shop(bench.scale)
    series = shop.series(bench.runs)
    script = bench.scratch / "changes"
    with servers.evenkeel(bench.scratch / "db") as (url, _), psycopg.connect(url, autocommit=True) as client:
        own = live.Evenkeel(client)
        own.fill(shop)
        with script.open("w") as file:
            file.writelines(_export(client))
            file.writelines(line for each in series.values() for transaction in each for line in _changes(transaction))
        own.create(list(VIEWS))
        ours = {kind: live.timed(own, transactions, list(VIEWS)) for kind, transactions in series.items()}
    theirs = [_in_dbsp(script, series, workers) for workers in WORKERS]
    for kind, timing in ours.items():
        if any(run[kind].answers != timing.answers for run in theirs):
            raise SystemExit(f"the engines differ after {kind}")
        best = min(run[kind].millis for run in theirs)
        print(f"{kind:14} {timing.millis:8.2f} ms, dbsp {best:8.2f} ms: {timing.millis / best:.1f} times its time")
