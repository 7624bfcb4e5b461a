"""Reading a large table into Arrow, through the Python package and through the Rust library."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

from engines import Bench, evenkeel

ROWS = 10_000_000
QUERY = "SELECT * FROM t"
PACKAGE = Path(__file__).parent.parent / "crates/python/python/evenkeel"

# As in `read_arrow.rs`, the time runs from opening the database to having all the rows.
READ_IN_PYTHON = """
import sys, time, evenkeel, pyarrow
start = time.perf_counter()
table = evenkeel.connect(sys.argv[1]).sql(sys.argv[2]).arrow()
print(table.num_rows, time.perf_counter() - start)
"""


def _seconds(command: list[str], folder: Path, rows: int) -> float:
    done = subprocess.run([*command, "db", QUERY], cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    count, seconds = done.stdout.split()
    if int(count) != rows:
        raise RuntimeError(f"{command[0]} read {count} rows of {rows}")
    return float(seconds)


def read_arrow(bench: Bench) -> None:
    rows = int(ROWS * bench.scale)
    evenkeel(bench.scratch / "db", [f"""
        CREATE TABLE t PRIMARY KEY (id) AS
        SELECT value AS id, value % 1000 AS shop, value / 100.0::DOUBLE AS price, 'customer ' || value % 100000 AS name
        FROM generate_series(1, {rows})"""])
    # This is the package as a wheel has it, without building its native half a second time.
    built = Path(os.environ["EVENKEEL"]).resolve().parent
    shutil.copytree(PACKAGE, bench.scratch / "evenkeel")
    (bench.scratch / "evenkeel/_evenkeel.abi3.so").symlink_to(built / "lib_evenkeel.so")

    rust: list[float] = []
    python: list[float] = []
    for _ in range(bench.runs):
        rust.append(_seconds([str(built / "examples/read_arrow")], bench.scratch, rows))
        python.append(_seconds([sys.executable, "-B", "-c", READ_IN_PYTHON], bench.scratch, rows))
    ratio = median(python) / median(rust)
    print(f"{rows:,} rows into Arrow: Python {median(python):.3f} s, Rust {median(rust):.3f} s: {ratio:.2f} times")
