"""Whether cost follows the change: the receipts batches into a table, and into one ten times as large."""

import shutil
from pathlib import Path
from statistics import median

import workloads
from contenders import CELL, RECEIPTS
from engines import Bench, evenkeel

MEASURES = "count(*) AS receipts, sum(total) AS revenue, max(total) AS largest, count(DISTINCT customer_id) AS customers"
WITH_UUID = "SELECT md5(register_id || '-' || doc_no)::UUID::TEXT AS id, * FROM '{}'"

# Each variant's name, inputs, extra column, primary key and cell.
VARIANTS = [
    ("key and cell in step", "receipts", "", "register_id, doc_no", CELL),
    ("random UUID key", "receipts-uuid", "id TEXT, ", "id", CELL),
    ("cell unrelated to the key", "receipts", "", "register_id, doc_no", "customer_id, date_trunc('day', sold_at)"),
]


def larger_table(bench: Bench) -> None:
    def with_uuid(folder: Path, scale: float) -> None:
        db = workloads.connect()
        for file in bench.inputs("receipts", scale, workloads.receipts).glob("*.parquet"):
            db.sql(f"COPY ({WITH_UUID.format(file)}) TO '{folder / file.name}'")

    for name, inputs, column, key, cell in VARIANTS:
        seconds = []
        for scale in (bench.scale / 10, bench.scale):
            data = bench.inputs(inputs, scale, with_uuid if column else workloads.receipts)
            saved, home = bench.scratch / "saved", bench.scratch / "db"
            evenkeel(saved, [
                f"CREATE TABLE receipts ({column}{RECEIPTS}, PRIMARY KEY ({key}))",
                f"COPY receipts FROM '{data}/base.parquet'",
                f"CREATE MATERIALIZED VIEW cells AS SELECT {cell}, {MEASURES} FROM receipts GROUP BY {cell}"])
            batches = [f"COPY receipts FROM '{data}/batch-{n}.parquet'" for n in range(workloads.BATCHES)]
            seconds.append(median(_time_on_copy(saved, home, batches) for _ in range(bench.runs)))
            shutil.rmtree(saved)
        print(f"{name:26} {seconds[0]:5.2f} s, then {seconds[1]:5.2f} s: {seconds[1] / seconds[0]:.2f} times", flush=True)


def _time_on_copy(saved: Path, home: Path, steps: list[str]) -> float:
    """Data files never change, so the copy links to them."""
    def copy(source: str, target: str) -> None:
        if source.endswith(".parquet"):
            Path(target).hardlink_to(source)
        else:
            shutil.copy(source, target)

    shutil.copytree(saved, home, copy_function=copy)
    seconds = evenkeel(home, steps).seconds
    shutil.rmtree(home)
    return seconds
