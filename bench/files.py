"""What the number of a table's files adds to opening it, to a small commit, to a lookup and to a task's message."""

import os
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import servers
from engines import Bench, Result, evenkeel

FEW, MANY = 500, 500_000
PARTITIONS = 730
ROWS_PER_FILE = 8
STATEMENTS = 400
PROCESSES = 15


@dataclass(frozen=True)
class Table:
    home: Path
    files: int

    def some_rows(self, count: int, rng: random.Random) -> list[tuple[int, int]]:
        """The days and ids of rows in different files, so that a small table gains nothing from their pages being cached."""
        ids = [file * ROWS_PER_FILE + rng.randrange(ROWS_PER_FILE) for file in rng.sample(range(self.files), count)]
        return [(row * PARTITIONS // (self.files * ROWS_PER_FILE), row) for row in ids]


@dataclass(frozen=True)
class Job:
    label: str
    statement: str
    """With places for a row's day and id, and for an id that no row has."""
    rows: int
    passes: int = 1

    def run(self, table: Table, rng: random.Random) -> Result:
        rows = table.some_rows(self.rows, rng)
        steps = [self.statement.format(day=day, id=row, new=rng.randrange(1 << 40, 1 << 60)) for day, row in rows]
        return evenkeel(table.home, steps * self.passes)

    def millis(self, result: Result) -> float:
        """The whole process for one statement. Otherwise the last pass's mean, which counts upkeep as no median would."""
        return result.seconds * 1000 if self.rows == 1 else mean(result.millis[-self.rows:])


LOOKUP = "SELECT x FROM t WHERE day = {day} AND id = {id}"
UPDATE = "UPDATE t SET x = x + 1 WHERE day = {day} AND id = {id}"
JOBS = [
    Job("a process that opens it", "SELECT x FROM t LIMIT 0", 1),
    Job("a process with one lookup", LOOKUP, 1),
    Job("a lookup in a file not yet read", LOOKUP, STATEMENTS),
    Job("the same lookup again", LOOKUP, STATEMENTS, passes=2),
    Job("a process with one update", UPDATE, 1),
    Job("a one-row insert", "INSERT INTO t VALUES ({day}, {new}, 0)", STATEMENTS),
    Job("a one-row update", UPDATE, STATEMENTS // 2),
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
        for _ in range(PROCESSES if job.rows == 1 else bench.runs):
            for table in tables:
                results[table].append(job.run(table, rng))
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
