"""Runs benchmarks and prints their figures. `bench/run` sets up what this needs."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import assertions
import catalog
import embedded
import files
import growth
import in_memory
import jobs
import latency
import limits
import live
import nexmark
import queries
import replication
import scaling
import server
import shapes
import small
import tpch
from engines import Bench

BENCHMARKS: dict[str, Callable[[Bench], None]] = {
    "cdc": lambda bench: jobs.beside_peers(bench, "cdc"),
    "snapshot": lambda bench: jobs.beside_peers(bench, "snapshot"),
    "receipts": lambda bench: jobs.beside_peers(bench, "receipts"),
    "memory": jobs.within_memory,
    "limits": limits.under_a_limit,
    "growth": growth.larger_table,
    "shapes": shapes.one_row,
    "commits": latency.small_commits,
    "live": live.beside_pg_ivm,
    "dbsp": in_memory.beside_dbsp,
    "small": small.small_transactions,
    "assertions": assertions.beside_a_view,
    "lookup": latency.single_rows,
    "scan": latency.masked_scan,
    "catalog": catalog.many_objects,
    "files": files.many_files,
    "tpch": tpch.views,
    "queries": queries.ad_hoc,
    "nexmark": nexmark.pipelines,
    "server": server.mixed_load,
    "python": embedded.read_arrow,
    "replication": replication.postgres,
    "scaling": scaling.costs,
}


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    cli.add_argument("--scale", type=float, default=1.0, help="multiplies the tables; batches keep their size")
    cli.add_argument("--runs", type=int, default=3, help="a figure is the median of this many")
    cli.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "evenkeel-bench",
                     help="where input files are kept between runs")
    args = cli.parse_args()
    for name in args.names:
        if name not in BENCHMARKS:
            cli.error(f"there is no benchmark {name}")
    args.cache.mkdir(parents=True, exist_ok=True)
    for name in args.names or BENCHMARKS:
        print(f"== {name}, scale {args.scale:g}", flush=True)
        with tempfile.TemporaryDirectory(dir=args.cache) as scratch:
            BENCHMARKS[name](Bench(args.cache, Path(scratch), args.scale, args.runs))


if __name__ == "__main__":
    main()
