"""What a dump's partition costs on a cluster, and the requests that a commit makes of S3 and of the catalog."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import duckdb

import workloads
from contenders import snapshot
from engines import Bench, evenkeel

sys.path.append(str(Path(__file__).parents[1] / "tests/clients"))
shared, upstream = import_module("shared"), import_module("upstream")
DAYS = 13


class Exchanges:
    """Passes connections on to a port, and counts how often a client waits for an answer."""

    def __init__(self, port: int) -> None:
        self.listener, self.count = socket.create_server(("127.0.0.1", 0)), 0
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def _accept(self, port: int) -> None:
        while True:
            client, server, asked = self.listener.accept()[0], socket.create_connection(("127.0.0.1", port)), [False]
            for source, target in ((client, server), (server, client)):
                target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pass, args=[source, target, asked, source is client], daemon=True).start()

    def _pass(self, source: socket.socket, target: socket.socket, asked: list[bool], is_request: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.count += asked[0] and not is_request
                asked[0] = is_request
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


def _init(home: Path, storage: str, catalog: str) -> None:
    command = [os.environ["EVENKEEL"], "init", str(home), "--storage", storage, "--catalog", catalog]
    subprocess.run(command, check=True, capture_output=True)


def _partitions(bench: Bench, s3: Any, catalog: str, form: str) -> None:
    data, home, size = bench.inputs("snapshot", bench.scale, workloads.snapshot), bench.scratch / form, 0
    for file in sorted(data.glob("snapshot-*/*.parquet")):
        copy = bench.scratch / f"copy.{form}"
        duckdb.sql(f"COPY (FROM '{file}') TO '{copy}'")
        s3.client.upload_file(str(copy), shared.BUCKET, f"{form}/{file.parent.name}/{file.stem}.{form}")
        size += copy.stat().st_size
    create, first = snapshot(data)["evenkeel"].setup
    first = first.replace(str(data), f"s3://{shared.BUCKET}/{form}").replace("*.parquet", "")
    _init(home, f"s3://{shared.BUCKET}/db-{form}", f"{catalog}?schema={form}")
    evenkeel(home, [create])
    with closing(shared.Cluster(s3.environment())) as cluster:
        for _ in range(2):
            cluster.add_executor(cores=1)
        first = first.replace("missing = 'keep'", "missing = 'delete'")
        second = first.replace("snapshot-1", "snapshot-2")
        jobs = {"first load": first, "second dump": second, "the same again": second, "compaction": "OPTIMIZE sales"}
        for name, statement in jobs.items():
            before = cluster.cpu_seconds()
            own_before = sum(os.times()[2:4])
            seconds = evenkeel(home, [statement], "--cluster", cluster.address, "--cluster-tasks", str(DAYS)).seconds
            spent = cluster.cpu_seconds() - before
            own = sum(os.times()[2:4]) - own_before
            print(f"{form}, {name}: {seconds:.1f} s. A partition of {size / 2 / DAYS / 1e6:.1f} MB takes "
                  f"{spent / DAYS:.2f} core-seconds on executors, and {own / DAYS:.3f} in the client")
    files = evenkeel(home, ["SELECT count(path), sum(bytes) / 1000000 FROM system.files"]).rows[-1]
    print(f"  {files[0]} files, {files[1]} MB")


def _requests(bench: Bench, s3: Any, postgres: Any) -> None:
    home, exchanges, relay = bench.scratch / "requests", Exchanges(postgres.port), shared.Relay(s3)
    os.environ.update(relay.environment())
    _init(home, f"s3://{shared.BUCKET}/requests", f"postgres://postgres@127.0.0.1:{exchanges.listener.getsockname()[1]}/postgres")
    evenkeel(home, ["CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT)", "INSERT INTO t SELECT value, 0 FROM range(1000000)",
                    "CREATE MATERIALIZED VIEW v AS SELECT id % 100 AS g, sum(n) FROM t GROUP BY 1"])
    for rows, commits in ((1, 200), (50_000, 16)):
        relay.requests.clear()
        exchanges.count = 0
        millis = evenkeel(home, [f"INSERT INTO t SELECT value, {n + rows} FROM range({n * rows}, {(n + 1) * rows})"
                                 for n in range(commits)]).millis
        each = ", ".join(f"{count / commits:.2f} {method}" for method, count in relay.requests.items()) or "none"
        print(f"a commit of {rows} rows: {sum(millis) / commits:.0f} ms, {exchanges.count / commits:.0f} catalog round trips; S3: {each}")


def costs(bench: Bench) -> None:
    with closing(shared.S3()) as s3, closing(upstream.Postgres()) as postgres:
        os.environ.update(s3.environment())
        for form in ("csv", "parquet"):
            _partitions(bench, s3, postgres.url("postgres"), form)
        _requests(bench, s3, postgres)
