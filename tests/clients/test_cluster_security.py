"""A cluster with TLS and a secret: it works, and each of its ports refuses whoever lacks either."""

import contextlib
import http.client
import os
import re
import ssl
import subprocess
from pathlib import Path

import pytest
import requests
import secured
import shared

SECRET = "correct horse battery staple"
VARIABLE = "EVENKEEL_CLUSTER_SECRET"
QUERY = "SELECT count(*), sum(n) FROM (SELECT id % 1000, count(*) AS n FROM t GROUP BY 1)"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    secured.make_certificates(folder)
    (folder / "secret").write_text(f"{SECRET}\n")
    return folder


def tls(certificates, name="named"):
    return ["--tls-cert", certificates / f"{name}.crt", "--tls-key", certificates / f"{name}.key",
            "--cluster-ca", certificates / "root.crt"]


@pytest.fixture(scope="module")
def cluster(certificates):
    with contextlib.closing(shared.Cluster({VARIABLE: SECRET}, tls(certificates))) as cluster:
        cluster.add_executor(cores=1)
        cluster.add_executor(cores=1)
        yield cluster


@pytest.fixture
def client(stopped):
    stopped.cli("CREATE TABLE t AS SELECT value AS id FROM range(300000)")
    return stopped


def listening_ports(process):
    own = {os.readlink(file) for file in Path(f"/proc/{process.pid}/fd").iterdir() if file.is_socket()}
    sockets = [line.split() for name in ("tcp", "tcp6") if Path(f"/proc/net/{name}").exists()
               for line in Path(f"/proc/net/{name}").read_text().splitlines()[1:]]
    return [int(it[1].rsplit(":")[-1], 16) for it in sockets if it[3] == "0A" and f"socket:[{it[9]}]" in own]


def test_a_client_needs_tls_and_the_secret(cluster, client, certificates):
    trust, secret = ["--cluster-ca", certificates / "root.crt"], ["--cluster-secret-file", certificates / "secret"]
    query = ["--cluster", cluster.address, "--format", "csv", "-c", QUERY]
    assert "300000" in client.succeeds("sql", *query, *trust, *secret)
    assert "it needs the secret" in client.fails("sql", *query, *trust)
    assert "write https://" in client.fails("sql", *query, *secret)
    assert "UnknownIssuer" in client.fails("sql", *query, *secret, "--cluster-ca", certificates / "stranger.crt")
    client.environment = {VARIABLE: SECRET.upper()}
    assert "secret is another" in client.fails("sql", *query, *trust)
    client.environment = {VARIABLE: SECRET, "SSL_CERT_FILE": str(certificates / "root.crt")}
    assert "300000" in client.succeeds("sql", "--cluster", f"https://{cluster.address}", *query[2:])
    assert SECRET not in cluster.logs()


def test_every_port_demands_the_secret(cluster, client, certificates):
    calls = ["healthz", "ballista.protobuf.SchedulerGrpc/ExecuteQuery", "arrow.flight.protocol.FlightService/DoGet"]
    trust = ssl.create_default_context(cafile=certificates / "root.crt")
    for process in cluster.processes:
        (port,) = listening_ports(process)
        for call in calls:
            with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", port, timeout=30, context=trust)) as connection:
                connection.request("POST", f"/{call}")
                answer = connection.getresponse()
                assert (answer.status, answer.headers["grpc-status"]) == (401, "16")
        with pytest.raises(requests.ConnectionError):
            client.web.get(f"http://127.0.0.1:{port}/healthz", timeout=30)


def test_a_process_that_is_set_up_wrongly_says_how(cluster, certificates):
    def refusal(*arguments, secret=SECRET):
        done = subprocess.run([os.environ["EVENKEEL"], "cluster", *arguments, "--listen", "127.0.0.1:0"], text=True,
                              capture_output=True, timeout=60, check=False, env={**os.environ, VARIABLE: secret})
        assert done.returncode == 1 and secret not in done.stderr, done.stderr
        return done.stderr

    executor = ["executor", "--scheduler", cluster.address]
    assert "secret is another" in refusal(*executor, *tls(certificates), secret=SECRET.upper())
    assert "write https://" in refusal(*executor)
    assert "give --tls-cert" in refusal(*executor, "--cluster-ca", certificates / "root.crt")
    assert "fewer than 16 characters" in refusal("scheduler", secret="hunter2")
    assert re.search("--tls-key .* cannot be used", refusal("scheduler", *tls(certificates)[:3], certificates / "root.crt"))
    assert "cannot be used" in refusal("scheduler", *tls(certificates)[:3], certificates / "stranger.key")


def test_a_cluster_without_a_secret_does_not_pass_for_one_with(client):
    with contextlib.closing(shared.Cluster({})) as cluster:
        assert client.web.get(f"http://{cluster.address}/healthz", timeout=30).text == "ok"
        client.environment = {VARIABLE: SECRET}
        assert "started without a secret" in client.fails("sql", "--cluster", cluster.address, "-c", QUERY)
