"""What machines share: an S3 server, a relay that makes it unreliable, and a Ballista cluster. All on loopback."""

import collections
import http.client
import http.server
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions
from upstream import free_port, when_up

KEY, SECRET, BUCKET = "tester", "not-a-secret", "lake"


def free_ports(count):
    """All differ. A port stays free until its server starts, so the system may offer it twice."""
    ports = set()
    while len(ports) < count:
        ports.add(free_port())
    return ports


class S3:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp())
        identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ["master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc",
                 "s3.port.grpc"]
        self.port, *others = free_ports(1 + len(parts))
        command = [os.environ.get("WEED", "weed"), "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3",
                   f"-s3.port={self.port}", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false",
                   "-master.electionTimeout=200ms", "-master.volumeSizeLimitMB=1024", "-volume.max=100",
                   "-volume.minFreeSpace=100MiB", *(f"-{part}={port}" for part, port in zip(parts, others, strict=True))]
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{self.port}", aws_access_key_id=KEY,
                                   aws_secret_access_key=SECRET, region_name="us-east-1",
                                   config=botocore.config.Config(proxies={}, retries={"max_attempts": 0}))
        errors = (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError)
        when_up(lambda: self.client.create_bucket(Bucket=BUCKET), errors)
        when_up(lambda: self.put(f"s3://{BUCKET}/ready", "x" * 10_000), errors)

    def environment(self, port=None):
        return {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}", "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": "us-east-1", "NO_PROXY": "127.0.0.1"}

    @staticmethod
    def place(url):
        return {"Bucket": BUCKET, "Key": url.removeprefix(f"s3://{BUCKET}/")}

    def put(self, url, content):
        return self.client.put_object(**self.place(url), Body=content)

    def get(self, url):
        return self.client.get_object(**self.place(url))["Body"].read()

    def delete(self, url):
        self.client.delete_object(**self.place(url))

    def list(self, url):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=self.place(url)["Key"] + "/")
        return [f"s3://{BUCKET}/{entry['Key']}" for page in pages for entry in page.get("Contents", [])]

    def close(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)


class Relay(http.server.ThreadingHTTPServer):
    """Passes requests on to S3 and counts them. `trouble` is the share that it delays or fails, before or after."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, s3):
        super().__init__(("127.0.0.1", 0), Request)
        self.s3, self.trouble, self.rng = s3, 0, random.Random(1)
        self.requests, self.troubles = collections.Counter(), collections.Counter()
        # The lengths of the answers to GET, by path.
        self.sent = collections.defaultdict(list)
        self.on_request = lambda method, path: None
        # The status with which a request is refused, if any, and a change to each answer that is a listing.
        self.refusal = lambda method, path: None
        self.edit = lambda content: content
        # How long a large body takes, in either direction.
        self.transfer_seconds = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def environment(self):
        return self.s3.environment(self.server_port)

    def handle_error(self, *_):
        """A client that is killed leaves its request unfinished."""


class Request(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def pieces(self, length):
        """The ranges in which a body moves, each when its time has come."""
        count = 50 if self.server.transfer_seconds and length > 300_000 else 1
        for n in range(count):
            time.sleep(self.server.transfer_seconds / count if count > 1 else 0)
            yield length * n // count, length * (n + 1) // count

    def relay(self):
        relay, length = self.server, int(self.headers.get("Content-Length", 0))
        body = b"".join(self.rfile.read(end - start) for start, end in self.pieces(length))
        relay.requests[self.command] += 1
        relay.on_request(self.command, self.path)
        if status := relay.refusal(self.command, self.path):
            return self.answer(status, [("Content-Length", "0")], b"")
        troubles = ["slow", "busy", "error", "answer lost", "answer cut"]
        trouble = relay.rng.choice(troubles) if relay.rng.random() < relay.trouble else None
        relay.troubles[trouble] += 1
        time.sleep(relay.rng.uniform(0, 0.2) if trouble == "slow" else 0)
        if trouble in ("busy", "error"):
            return self.answer(503 if trouble == "busy" else 500, [("Content-Length", "0")], b"")
        upstream = http.client.HTTPConnection("127.0.0.1", relay.s3.port)
        upstream.request(self.command, self.path, body, dict(self.headers))
        reply = upstream.getresponse()
        content = reply.read()
        upstream.close()
        if self.command == "GET":
            relay.sent[self.path].append(len(content))
        headers = [it for it in reply.getheaders() if it[0].lower() != "transfer-encoding"]
        if "list-type=2" in self.path:
            content = relay.edit(content)
            headers = [it for it in headers if it[0].lower() != "content-length"]
        if "content-length" not in (name.lower() for name, _ in headers):
            headers.append(("Content-Length", str(len(content))))
        self.close_connection = trouble in ("answer lost", "answer cut")
        if trouble != "answer lost":
            self.answer(reply.status, headers, content[:len(content) // 2] if trouble == "answer cut" else content)

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        for start, end in self.pieces(len(content)):
            self.wfile.write(content[start:end])

    do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


class Cluster:
    # An executor with no free core reports only every 5 seconds, and must not be taken for lost.
    EXECUTOR_TIMEOUT = 8

    def __init__(self, environment, flags=()):
        """Each of its processes gets the `flags`."""
        self.flags = flags
        self.folder, self.environment, self.processes = Path(tempfile.mkdtemp()), environment, []
        _, self.address = self.start("scheduler", "--listen", "127.0.0.1:0",
                                     "--executor-timeout", str(self.EXECUTOR_TIMEOUT))

    def start(self, *arguments, environment=None):
        log = self.folder / f"{len(self.processes)}.log"
        with open(log, "w") as file:
            process = subprocess.Popen([os.environ["EVENKEEL"], "cluster", *arguments, *self.flags], stderr=file,
                                       env={**os.environ, **(environment or self.environment)})
        self.processes.append(process)

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"ready on (\S+)\n", log.read_text())[1]

        return process, when_up(address, TypeError)

    def add_executor(self, environment=None, cores=2):
        return self.start("executor", "--scheduler", self.address, "--cores", str(cores), "--memory-limit", "4GB",
                          "--work-dir", self.folder / str(len(self.processes)), environment=environment)[0]

    def kill_executors(self):
        for executor in self.processes[1:]:
            executor.kill()
            executor.wait()

    def logs(self):
        return "".join(log.read_text() for log in self.folder.glob("*.log"))

    def cpu_seconds(self):
        """What the executors have used so far."""
        fields = [Path(f"/proc/{it.pid}/stat").read_text().split() for it in self.processes[1:]]
        return sum(int(it[13]) + int(it[14]) for it in fields) / os.sysconf("SC_CLK_TCK")

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        logs = self.logs()
        shutil.rmtree(self.folder)
        assert "panicked" not in logs, logs
