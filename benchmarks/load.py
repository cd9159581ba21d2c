"""Distinct reviews, a client cheap enough to share two cores with the server, and readings from /proc."""

import json
import socket
import ssl
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from testbed.processes import Process

_SAMPLE = Path(__file__).parent.parent / "tests/oracle/reviews/pod-create-large-with-sidecar.json"


def distinct_reviews(count: int, namespaces: Sequence[str] = ("default",), first: int = 0) -> list[dict[str, Any]]:
    """Pods of about 10 KB, with three containers. No two share a name, a label's value or a limit."""
    sample, reviews = _SAMPLE.read_text(), []
    for number in range(first, first + count):
        review = json.loads(sample.replace("checkout", f"service-{number}"))
        request, namespace = review["request"], namespaces[number % len(namespaces)]
        request["uid"] = f"{number:036}"
        request["namespace"] = request["object"]["metadata"]["namespace"] = namespace
        spec, token = request["object"]["spec"], "kube-api-access-bcdfg"
        spec["serviceAccountName"] = "default"
        spec["volumes"].append({"name": token, "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}})
        for index, container in enumerate(spec["containers"] + spec["initContainers"]):
            container["image"] = f"registry.example.com/{container['name']}:1.{number}"
            container["resources"]["limits"]["cpu"] = f"{600 + 3 * number + index}m"
            mount = {"name": token, "readOnly": True, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
            container.setdefault("volumeMounts", []).append(mount)
        reviews.append(review)
    return reviews


def replicas_of(reviews: Sequence[dict[str, Any]], count: int) -> list[dict[str, Any]]:
    """Each has a token volume with a name of its own, as the API server gives it."""
    texts = [json.dumps(each) for each in reviews]
    return [json.loads(texts[number % len(texts)].replace("bcdfg", f"{number:05}")) for number in range(count)]


def http_request(path: str, review: dict[str, Any]) -> bytes:
    body = json.dumps(review, separators=(",", ":")).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


class Connection:
    def __init__(self, port: int, trust: ssl.SSLContext) -> None:
        plain = socket.create_connection(("127.0.0.1", port), timeout=30)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = trust.wrap_socket(plain, server_hostname="localhost")
        self._reader = self._socket.makefile("rb")

    def send(self, request: bytes) -> None:
        self._socket.sendall(request)

    def receive(self) -> bytes:
        if (status := self._reader.readline()).split()[1:2] != [b"200"]:
            raise RuntimeError(f"answered {status!r}")
        length = 0
        while (header := self._reader.readline()) != b"\r\n":
            if header.lower().startswith(b"content-length"):
                length = int(header.partition(b":")[2])
        return self._reader.read(length)


def exchange(connections: Sequence[Connection], requests: Sequence[bytes]) -> list[bytes]:
    """One request in flight on each connection."""
    answers = []
    for start in range(0, len(requests), len(connections)):
        batch = list(zip(connections, requests[start : start + len(connections)], strict=False))
        for connection, request in batch:
            connection.send(request)
        answers += [connection.receive() for connection, _ in batch]
    return answers


def paced(connection: Connection, requests: Sequence[bytes], per_second: int) -> list[float]:
    """Seconds from when each request was due, so that a stall counts against all that it delays."""
    latencies, start = [], time.perf_counter()
    for number, request in enumerate(requests):
        due = start + number / per_second
        time.sleep(max(due - time.perf_counter(), 0))
        connection.send(request)
        connection.receive()
        latencies.append(time.perf_counter() - due)
    return latencies


def percentile(values: Sequence[float], rank: int) -> float:
    return statistics.quantiles(values, n=100)[rank - 1]


def cpu_seconds(process: Process) -> float:
    """Of all its threads."""
    threads = Path(f"/proc/{process.popen.pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in threads) / 1e9
