"""Runs SQL on evenkeel or a peer, each time in a process of its own, so that every run starts cold."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path


@dataclass
class Bench:
    cache: Path
    scratch: Path
    scale: float
    runs: int

    def inputs(self, name: str, scale: float, write: Callable[[Path, float], None]) -> Path:
        """A folder of input files, written once."""
        folder = self.cache / f"{name}-{scale}"
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            write(folder, scale)
            (folder / "complete").touch()
        return folder


@dataclass
class Result:
    seconds: float
    """From open to close."""
    peak_mb: int
    rows: list[list[str]]
    """For evenkeel, every line printed. For a peer, the last row of the last step."""
    millis: list[float]
    """For evenkeel, the time of each statement."""


def _spawn(command: list[str], stdin: str) -> tuple[str, str, int, float]:
    """Returns standard output and error, the peak of resident memory in MB, and the seconds taken."""
    with (tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+") as out,
          tempfile.TemporaryFile("w+") as err):
        given.write(stdin)
        given.seek(0)
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=given, stdout=out, stderr=err)
        _, status, _ = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        out.seek(0)
        err.seek(0)
        printed, messages = out.read(), err.read()
    if status != 0:
        raise RuntimeError(f"{command[0]} failed: {messages[-2000:]}")
    peak = re.search(r"^peak (\d+)$", messages, re.MULTILINE)
    return printed, messages, int(peak[1]) // 1024 if peak else 0, seconds


# A child's own figure would include the memory of the Python that forked it.
_WITH_PEAK = ["/usr/bin/time", "-f", "peak %M"] if Path("/usr/bin/time").exists() and sys.platform == "linux" else []


def evenkeel(home: Path, steps: Sequence[str], *flags: str) -> Result:
    command = [os.environ["EVENKEEL"], "sql", str(home), "--format", "csv", "--timing", *flags]
    printed, messages, peak_mb, seconds = _spawn(_WITH_PEAK + command, ";\n".join(steps) + ";\n")
    millis = [float(figure) for figure in re.findall(r"^Time: ([\d.]+) ms$", messages, re.MULTILINE)]
    return Result(seconds, peak_mb, list(csv.reader(printed.splitlines())), millis)


def run(engine: str, home: Path, steps: Sequence[str]) -> Result:
    if engine == "evenkeel":
        return evenkeel(home, steps)
    printed, _, peak_mb, _ = _spawn([*_WITH_PEAK, sys.executable, "-B", __file__, engine, str(home)], json.dumps(steps))
    seconds, row = json.loads(printed.splitlines()[-1])
    return Result(seconds, peak_mb, [row], [])


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 2**20


def _duckdb(home: Path, steps: list[str]) -> list[str]:
    home.mkdir(exist_ok=True)
    rows = []
    with import_module("duckdb").connect(str(home / "db")) as db:
        db.execute("SET enable_progress_bar = false")
        for step in steps:
            rows = db.execute(step).fetchall()
    return [str(value) for value in rows[-1]] if rows else []


def _chdb(home: Path, steps: list[str]) -> list[str]:
    db, text = import_module("chdb.session").Session(str(home)), ""
    for step in ["CREATE DATABASE IF NOT EXISTS bench", "USE bench", *steps]:
        text = str(db.query(step, "CSV") or "")
    db.close()
    return text.splitlines()[-1].split(",") if text.strip() else []


def _run_peer(engine: str, home: Path) -> None:
    """Python's start and the peer's import are not timed."""
    module, execute = {"duckdb": ("duckdb", _duckdb), "chdb": ("chdb.session", _chdb)}[engine]
    import_module(module)
    steps, start = json.load(sys.stdin), time.perf_counter()
    row = execute(home, steps)
    print(json.dumps([time.perf_counter() - start, row]))


if __name__ == "__main__":
    _run_peer(sys.argv[1], Path(sys.argv[2]))
