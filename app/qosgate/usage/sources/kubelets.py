"""Usage with nothing installed: each kubelet's counters, read through the API server with the user's credentials.

The counters run from a container's start. So one reading gives its whole life, and two give the time between them.
"""

import asyncio
import contextlib
import time
from collections.abc import Container, Iterable, Set
from datetime import UTC, datetime, timedelta

from qosgate.client.api import Client, Collection
from qosgate.client.errors import ClusterError
from qosgate.client.pacing import Pacer
from qosgate.formats.text import quoted
from qosgate.kube.node import Node
from qosgate.usage.history import History, Run
from qosgate.usage.ownership import Ownership
from qosgate.usage.pods import Pods
from qosgate.usage.sources import OnProgress, UnreachableError
from qosgate.usage.sources.cadvisor import ContainerKey, Counters, read_counters
from qosgate.usage.window import Window

_REQUESTS_A_SECOND = 50
_AT_ONCE = 16
_ANSWER_SECONDS = 20
_REFRESH_SECONDS = 30
_POLL_SECONDS = 4
_REFUSED = "reading the kubelets takes the RBAC permission to get nodes/proxy, which you lack"


class _SilentNodeError(Exception):
    """Says why, in words that are the same for all nodes with that fault."""


class Kubelets:
    def __init__(self, client: Client, nodes: Iterable[Node]) -> None:
        self._client = client
        self._nodes = {each.metadata.name: each for each in nodes}
        self._pacer = Pacer(_REQUESTS_A_SECOND, _AT_ONCE)
        self._has_been_answered = self._is_refused = False

    async def look(self, seconds: int, pods: Pods, progress: OnProgress) -> History:
        """With 0 seconds there is one reading, and each container's whole life stands for the present."""
        start, nodes, done = datetime.now(UTC), sorted(pods.nodes), 0
        history = History(Window(start, start + timedelta(seconds=max(seconds, 1))), is_from_kubelets=True)
        owners = {name: Ownership(there.owners, {}, there.workloads) for name, there in pods.items()}

        async def read(node: str) -> dict[ContainerKey, Counters]:
            nonlocal done
            try:
                return await self._read(node, pods)
            finally:
                progress(done := done + 1, len(nodes) * (2 if seconds else 1))

        async def look_at(node: str) -> None:
            try:
                earlier = await read(node) if seconds else {}
                await asyncio.sleep(seconds)
                later = await read(node)
            except _SilentNodeError as error:
                history.silent_nodes[node] = str(error)
                return
            for key, counters in later.items():
                namespace, pod, container = key
                if workload := owners[namespace].of(pod):
                    history.runs[namespace, workload, container][pod] = run_between(earlier.get(key), counters)

        try:
            async with asyncio.TaskGroup() as tasks:
                for node in nodes:
                    tasks.create_task(look_at(node))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        if nodes and len(history.silent_nodes) == len(nodes):
            raise UnreachableError(f"no kubelet could be read. On node {nodes[0]}, {history.silent_nodes[nodes[0]]}")
        return history

    async def runs_on(self, node: str, pods: Set[tuple[str, str]], refreshes: int) -> dict[ContainerKey, Run]:
        """Of these pods, by namespace and name, and as far as they can be read.

        With 0 `refreshes` it is each container's life so far. Otherwise it waits until cAdvisor has taken that many
        new samples, and gives what happened between the last two.
        """
        samples: dict[ContainerKey, list[Counters]] = {}
        deadline = time.monotonic() + refreshes * _REFRESH_SECONDS
        with contextlib.suppress(_SilentNodeError, UnreachableError):
            while True:
                latest = await self._read(node, {namespace for namespace, _ in pods})
                samples = {key: samples.get(key, []) for key in latest if key[:2] in pods}
                for key, own in samples.items():
                    own += [] if own and own[-1].time == latest[key].time else [latest[key]]
                if time.monotonic() > deadline or all(len(own) > refreshes for own in samples.values()):
                    break
                await asyncio.sleep(_POLL_SECONDS)
        complete = {key: own for key, own in samples.items() if len(own) > refreshes}
        return {key: run_between(own[-2] if refreshes else None, own[-1]) for key, own in complete.items()}

    async def _read(self, name: str, namespaces: Container[str]) -> dict[ContainerKey, Counters]:
        if self._is_refused:
            raise UnreachableError(_REFUSED)
        if node := self._nodes.get(name):
            if node.is_windows:
                raise _SilentNodeError("Windows counts no throttling")
            if node.is_virtual and not node.is_fargate:
                raise _SilentNodeError("a virtual kubelet counts no throttling")
        target = Collection("v1", "nodes", name=name, subresource="proxy/metrics/cadvisor")
        try:
            async with self._pacer, asyncio.timeout(_ANSWER_SECONDS), self._client.request("get", target) as response:
                counters = await read_counters(response.content.iter_any(), namespaces, time.time())
        except ClusterError as error:
            if error.lacks_permission and not self._has_been_answered:
                self._is_refused = True
                raise UnreachableError(_REFUSED) from None
            raise _SilentNodeError(_cause(error)) from None
        except TimeoutError:
            raise _SilentNodeError(f"the kubelet did not answer within {_ANSWER_SECONDS} s") from None
        except ValueError as error:
            raise _SilentNodeError(f"the kubelet's page of metrics is of no use: {quoted(str(error))}") from None
        self._has_been_answered = True
        return counters


def _cause(error: ClusterError) -> str:
    if error.lacks_permission:
        return _REFUSED
    if not error.status:
        return "the kubelet's answer broke off"
    return f"the kubelet could not be read, and the API server answered {error.status}"


def run_between(earlier: Counters | None, later: Counters) -> Run:
    run = Run(periods_now=later.periods, throttled_periods_now=later.throttled_periods)
    run.memory_peak = run.memory_now = later.memory
    if earlier is None or _has_restarted(earlier, later):
        is_timed = later.started is not None and (earlier is None or later.started > (earlier.started or 0))
        earlier = Counters(later.cgroup, (later.started or 0) if is_timed else later.time)
    elif later.time <= earlier.time:
        run.is_stale = True
        return run
    if later.periods is not None and later.throttled_periods is not None:
        run.periods = later.periods - (earlier.periods or 0)
        run.throttled_periods = later.throttled_periods - (earlier.throttled_periods or 0)
    if later.cpu_seconds is not None and later.time > earlier.time:
        run.cpu_now = (later.cpu_seconds - (earlier.cpu_seconds or 0)) / (later.time - earlier.time)
        run.cpu, run.cpu_points = (run.cpu_now,), (0,)
    return run


def _has_restarted(earlier: Counters, later: Counters) -> bool:
    pairs = [
        (earlier.cpu_seconds, later.cpu_seconds),
        (earlier.periods, later.periods),
        (earlier.throttled_periods, later.throttled_periods),
    ]
    return later.cgroup != earlier.cgroup or any(old and new is not None and new < old for old, new in pairs)
