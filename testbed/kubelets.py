"""Kubelets that exist only as pages of metrics, behind a real API server's address.

An API server proxies to no loopback address. So this server stands in front of one, answers for its nodes, and passes
every other request on.
"""

import hashlib
import re
import ssl
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from testbed.control_plane import ControlPlane

_PAGE = re.compile(r"/api/v1/nodes/([^/]+)/proxy/metrics/cadvisor")
_OTHER_SERIES = 55  # For each cgroup. A real page has 45 to 70, by the node's disks and networks.
_PERIODS_A_SECOND = 10


@dataclass
class Cgroup:
    """A container that has run steadily for an hour."""

    namespace: str
    pod: str
    container: str = "app"
    cores: float = 0.1
    throttled: float | None = 0
    """None with no quota."""
    started: float = field(default_factory=lambda: time.time() - 3600)
    earlier_periods: int = 0
    """More, from before that hour, none of which was throttled."""
    read_at: float | None = None
    """When cAdvisor last looked. By default, just now."""

    def lines(self) -> Iterator[str]:
        now = round(self.read_at or time.time(), 3)
        labels = _labels(self.namespace, self.pod, self.container, self.started)
        periods = (now - self.started) * _PERIODS_A_SECOND
        values = {"cpu_usage_seconds_total": (now - self.started) * self.cores, "memory_working_set_bytes": 50 << 20}
        if self.throttled is not None:
            values["cpu_cfs_periods_total"] = periods + self.earlier_periods
            values["cpu_cfs_throttled_periods_total"] = periods * self.throttled
        for name, value in values.items():
            yield f"container_{name}{{{labels}}} {value} {round(now * 1000)}\n"
        yield f"container_start_time_seconds{{{labels}}} {self.started}\n"


@dataclass
class StandIn:
    kubeconfig: Path = Path()
    cgroups: dict[str, list[Cgroup]] = field(default_factory=lambda: defaultdict(list))
    """By node."""
    asked: list[tuple[float, str]] = field(default_factory=list)
    before_answer: Callable[[str, int], tuple[int, bytes] | None] = lambda *_: None
    """Is told the node and how often it has been asked, and may answer in its place."""
    pad_to_pods: int = 0
    """Makes each page as large as a real one is for so many pods of two containers."""
    page_bytes: int = 0

    def page(self, node: str) -> bytes:
        """Compressed, as a kubelet's is."""
        start, compressor, size = _padding(self.pad_to_pods)
        lines = [line for each in self.cgroups[node] for line in each.lines()]
        for namespace, pod in {(each.namespace, each.pod) for each in self.cgroups[node]}:
            lines += Cgroup(namespace, pod, "", cores=64, throttled=1).lines()  # The pod's own cgroup.
        text, compressor = "".join(lines).encode(), compressor.copy()
        self.page_bytes = size + len(text)
        return start + compressor.compress(text) + compressor.flush()


@contextmanager
def stand_in_kubelets(plane: ControlPlane) -> Iterator[StandIn]:
    stand_in, times_asked = StandIn(), defaultdict[str, int](int)

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def answer(self) -> None:
            body, headers = self.rfile.read(int(self.headers.get("Content-Length", 0))), {}
            if found := _PAGE.fullmatch(self.path):
                node = found[1]
                stand_in.asked.append((time.monotonic(), node))
                times_asked[node] += 1
                if instead := stand_in.before_answer(node, times_asked[node]):
                    status, content = instead
                else:
                    status, content, headers = 200, stand_in.page(node), {"Content-Encoding": "gzip"}
            else:
                passed = {key: value for key, value in self.headers.items() if key.lower() != "host"}
                response = plane.http.request(self.command, self.path, content=body, headers=passed)
                status, content = response.status_code, response.content
            self.send_response(status)
            for key, value in (headers | {"Content-Length": str(len(content))}).items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PATCH = do_DELETE = answer

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_: object) -> None:
            """Clients hang up on purpose."""

    with Server(("127.0.0.1", 0), Handler) as server:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(plane.directory / "tls.crt", plane.directory / "tls.key")
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        stand_in.kubeconfig = plane.kubeconfig(url=f"https://127.0.0.1:{server.server_port}")
        try:
            yield stand_in
        finally:
            server.shutdown()


def _labels(namespace: str, pod: str, container: str, started: float) -> str:
    name = hashlib.sha256(f"{namespace} {pod} {container} {started}".encode()).hexdigest()
    cgroup = (
        f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{name[:36]}.slice/cri-containerd-{name}.scope"
    )
    image = "registry.example.com/team/app:1.2.3"
    return f'container="{container}",id="{cgroup}",image="{image}",name="{name}",namespace="{namespace}",pod="{pod}"'


@cache
def _padding(pods: int) -> tuple[bytes, "zlib._Compress", int]:
    """Series that qosgate has no use for, compressed once. A pod has its own cgroup, a pause container and two more."""
    cgroups = [
        _labels("team", f"service-5d8f7c9b6-{n:05}", name, 0) for n in range(pods) for name in ("", "", "a", "b")
    ]
    text = "".join(
        f"container_memory_other_{number}_total{{{labels}}} {number * 7919} 1700000000000\n"
        for number in range(_OTHER_SERIES)
        for labels in cgroups
    ).encode()
    compressor = zlib.compressobj(wbits=31)
    return compressor.compress(text), compressor, len(text)
