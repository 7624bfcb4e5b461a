"""What the number of a table's files adds to opening it, to a small commit, to a lookup and to a task's message."""

import os
import random
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import servers
from engines import Bench, Result, evenkeel

FEW, MANY = 500, 500_000
PARTITIONS = 730
ROWS_PER_FILE = 8
STATEMENTS = 2000
PROCESSES = 15


@dataclass(frozen=True)
class Table:
    home: Path
    files: int

    def any_row(self, rng: random.Random) -> tuple[int, int]:
        """Its day and its id, as `small_files` deals them out."""
        rows = self.files * ROWS_PER_FILE
        row = rng.randrange(rows)
        return row * PARTITIONS // rows, row


def _lookup(table: Table, rng: random.Random) -> str:
    day, row = table.any_row(rng)
    return f"SELECT x FROM t WHERE day = {day} AND id = {row}"


def _insert(table: Table, rng: random.Random) -> str:
    return f"INSERT INTO t VALUES ({table.any_row(rng)[0]}, {rng.randrange(1 << 40, 1 << 60)}, 0)"


def _update(table: Table, rng: random.Random) -> str:
    day, row = table.any_row(rng)
    return f"UPDATE t SET x = x + 1 WHERE day = {day} AND id = {row}"


@dataclass(frozen=True)
class Job:
    label: str
    statement: Callable[[Table, random.Random], str]
    statements: int
    """In one process."""
    millis: Callable[[Result], float]


def _whole_process(result: Result) -> float:
    return result.seconds * 1000


def _mean_statement(result: Result) -> float:
    """Unlike the median, it counts the upkeep that some commits are followed by."""
    return sum(result.millis) / len(result.millis)


JOBS = [
    Job("a process that opens it", lambda *_: "SELECT x FROM t LIMIT 0", 1, _whole_process),
    Job("a process with one lookup", _lookup, 1, _whole_process),
    Job("a lookup, among many", _lookup, STATEMENTS, _mean_statement),
    Job("a process with one update", _update, 1, _whole_process),
    Job("a one-row insert, among many", _insert, STATEMENTS, _mean_statement),
    Job("a one-row update, among many", _update, STATEMENTS // 10, _mean_statement),
]


def _small_files(*arguments: object) -> str:
    return subprocess.run([os.environ["SMALL_FILES"], *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def _build(home: Path, files: int) -> Table:
    evenkeel(home, ["CREATE TABLE t (day INT, id BIGINT, x BIGINT, PRIMARY KEY (day, id)) PARTITION BY (day)"])
    _small_files(home, files, PARTITIONS)
    counts = evenkeel(home, ["SELECT files, rows FROM system.tables"]).rows[-1]
    assert counts == [str(files), str(files * ROWS_PER_FILE)], counts
    return Table(home, files)


def _shared_copy(table: Table, catalog: str) -> Table:
    home = table.home.with_name(f"shared-{table.files}")
    places = ["--storage", f"{home}-data", "--catalog", f"{catalog}?schema=files_{table.files}"]
    subprocess.run([os.environ["EVENKEEL"], "init", home, *places, "--from", table.home], check=True, capture_output=True)
    return Table(home, table.files)


def _compare(bench: Bench, catalog: str, tables: list[Table]) -> None:
    rng = random.Random(0)
    for job in JOBS:
        results: dict[Table, list[Result]] = {table: [] for table in tables}
        for _ in range(PROCESSES if job.statements == 1 else bench.runs):
            for table in tables:
                results[table].append(evenkeel(table.home, [job.statement(table, rng) for _ in range(job.statements)]))
        few, many = (median(map(job.millis, results[table])) for table in tables)
        peak = max(result.peak_mb for result in results[tables[1]])
        print(f"{catalog}, {job.label}: {few:.3f} ms with {tables[0].files} files, {many:.3f} ms with {tables[1].files}: "
              f"{many / few:.2f} times, in {peak} MB", flush=True)


def many_files(bench: Bench) -> None:
    tables = [_build(bench.scratch / f"local-{files}", files) for files in (FEW, max(2 * FEW, round(MANY * bench.scale)))]
    for table in tables:
        writing, scanning = _small_files(table.home).split()
        print(f"with {table.files} files, a task is sent {writing} bytes to write, and {scanning} to scan them all", flush=True)
    with servers.postgres() as url:
        shared = [_shared_copy(table, url) for table in tables]
        _compare(bench, "local catalog", tables)
        _compare(bench, "shared catalog", shared)
