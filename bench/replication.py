"""A PostgreSQL source beside PostgreSQL's own subscriber: the first copy, catching up, and the delay under load."""

import os
import subprocess
import threading
import time
from pathlib import Path
from statistics import median, quantiles

import psycopg

import servers
from engines import Bench, evenkeel

TRANSACTIONS, BULK_ROWS, RATE, SECONDS = 100_000, 1_000_000, 1000, 30
TOTAL = "SELECT sum(abalance) FROM pgbench_accounts"


def _pgbench(url: str, *args: str) -> None:
    subprocess.run([servers.BIN / "pgbench", *args, url], check=True, capture_output=True)


def _value(db: psycopg.Connection, sql: str) -> str:
    return str(db.execute(sql.encode()).fetchall()[0][0])


def _wait(db: psycopg.Connection, condition: str) -> float:
    """Returns the seconds that it took."""
    start = time.perf_counter()
    while _value(db, f"SELECT {condition}") != "True":
        time.sleep(0.01)
    return time.perf_counter() - start


def _sync(home: Path) -> float:
    start = time.perf_counter()
    subprocess.run([os.environ["EVENKEEL"], "sync", home], check=True, capture_output=True)
    return time.perf_counter() - start


def postgres(bench: Bench) -> None:
    home, scale = bench.scratch / "db", max(1, int(30 * bench.scale))
    with (servers.postgres() as url, servers.postgres() as peer_url, psycopg.connect(url, autocommit=True) as source,
          psycopg.connect(peer_url, autocommit=True) as peer):
        _pgbench(url, "-i", "-s", str(scale))
        _pgbench(peer_url, "-i", "-I", "dtp")
        for db in (source, peer):
            db.execute("ALTER TABLE pgbench_history REPLICA IDENTITY FULL; CREATE TABLE beats (n BIGINT PRIMARY KEY)")
        source.execute("CREATE PUBLICATION peer FOR ALL TABLES")
        evenkeel(home, [f"CREATE SOURCE s WITH (connector = 'postgres', url = '{url}', tables = 'public.*')"])
        ours = _sync(home)
        peer.execute(f"CREATE SUBSCRIPTION peer CONNECTION '{url}' PUBLICATION peer".encode())
        theirs = _wait(peer, "bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel")
        print(f"first copy    {scale * 100_000 / ours:9,.0f} rows a second: {ours:.2f} s, subscriber {theirs:.2f} s", flush=True)
        _wait(peer, "bool_and(srsubstate = 'r') FROM pg_subscription_rel")
        for name in ("pgbench", "bulk update"):
            times = [_catch_up(name, url, home, source, peer) for _ in range(bench.runs)]
            ours, theirs = (median(side) for side in zip(*times, strict=True))
            print(f"{name:13} {ours:.2f} s, subscriber {theirs:.2f} s: {theirs / ours:.2f} times as fast", flush=True)
        print(f"subscriber, commit to table: {_delay(url, source, peer, 'SELECT max(n) FROM beats')}", flush=True)
        peer.execute("DROP SUBSCRIPTION peer")
        evenkeel(home, [
            "CREATE MATERIALIZED VIEW branches AS SELECT bid, sum(abalance) FROM pgbench_accounts GROUP BY bid",
            "CREATE MATERIALIZED VIEW latest AS SELECT max(n) AS n FROM beats"])
        with servers.evenkeel(home) as (own_url, _), psycopg.connect(own_url, autocommit=True) as own:
            print(f"evenkeel, commit to view: {_delay(url, source, own, 'SELECT n FROM latest')}")


def _catch_up(name: str, url: str, home: Path, source: psycopg.Connection, peer: psycopg.Connection) -> tuple[float, float]:
    """The subscriber is timed from when it has connected until the last change is visible, which is before its fsync."""
    slot = "active FROM pg_replication_slots WHERE slot_name = 'peer'"
    peer.execute("ALTER SUBSCRIPTION peer DISABLE")
    _wait(source, f"NOT {slot}")
    if name == "pgbench":
        _pgbench(url + "?options=-csynchronous_commit%3Doff", "-n", "-c4", "-M", "prepared", "-t", str(TRANSACTIONS // 4))
    else:
        source.execute(f"UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid <= {BULK_ROWS}".encode())
    last = _value(source, "INSERT INTO beats SELECT count(*) + 1 FROM beats RETURNING n")
    ours = _sync(home)
    peer.execute("ALTER SUBSCRIPTION peer ENABLE")
    _wait(source, slot)
    theirs = _wait(peer, f"max(n) = {last} FROM beats")
    if len({_value(source, TOTAL), _value(peer, TOTAL), evenkeel(home, [TOTAL]).rows[-1][0]}) > 1:
        raise SystemExit("the copies differ")
    return ours, theirs


def _delay(url: str, source: psycopg.Connection, copy: psycopg.Connection, last_beat: str) -> str:
    """From just before a commit at the source, under pgbench's load, until a query of the copy shows it."""
    first = seen = int(_value(source, "INSERT INTO beats SELECT max(n) + 1 FROM beats RETURNING n"))
    sent: list[float] = []
    delays: list[float] = []

    def beat() -> None:
        for n in range(SECONDS * 50):
            sent.append(time.perf_counter())
            source.execute("INSERT INTO beats VALUES (%s)", [first + 1 + n])
            time.sleep(0.02)

    # PostgreSQL first decodes again the WAL that the slot has kept, which is no part of a steady load.
    _wait(copy, f"({last_beat}) = {first}")
    pgbench = [str(servers.BIN / "pgbench"), "-n", "-c4", f"-R{RATE}", "-T600", url]
    with subprocess.Popen(pgbench, stdout=subprocess.DEVNULL) as load:
        try:
            threading.Thread(target=beat, daemon=True).start()
            while len(delays) < SECONDS * 50:
                latest = int(_value(copy, last_beat))
                delays += [time.perf_counter() - sent[n - first] for n in range(seen, latest)]
                seen = latest
                time.sleep(0.001)
        finally:
            load.kill()
    return f"median {median(delays) * 1000:.1f} ms, p99 {quantiles(delays, n=100)[-1] * 1000:.1f} ms"
