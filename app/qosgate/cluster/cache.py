"""Each namespace's facts, kept current by watches so that no review waits for an API call."""

import asyncio
import contextlib
from typing import Any

from qosgate.cluster.client import Collection
from qosgate.cluster.nodes import NodeCache
from qosgate.cluster.watch import Watch
from qosgate.engine.facts import Fact, Facts
from qosgate.engine.fleet import Fleet
from qosgate.kube.autoscaler import Autoscaler
from qosgate.kube.limitrange import LimitRange
from qosgate.kube.namespace import Namespace
from qosgate.kube.quota import Quota

NAMESPACES = Collection("v1", "namespaces")
LIMIT_RANGES = Collection("v1", "limitranges")
QUOTAS = Collection("v1", "resourcequotas")
AUTOSCALERS = Collection("autoscaling/v2", "horizontalpodautoscalers")

_NEW_NAMESPACE_WAIT_SECONDS = 0.5
_NONE: dict[str, Any] = {}


class ClusterCache:
    def __init__(self, stale_after: float, nodes: NodeCache | None) -> None:
        self._nodes = nodes
        self._stale_after = stale_after
        self._namespace_event = asyncio.Event()
        self._namespaces = Watch(NAMESPACES, Namespace, self._wake_waiters)
        self._limit_ranges = Watch(LIMIT_RANGES, LimitRange)
        self._quotas = Watch(QUOTAS, Quota)
        self._autoscalers = Watch(AUTOSCALERS, Autoscaler)
        self.watches: list[Watch[Any]] = [self._namespaces, self._limit_ranges, self._quotas, self._autoscalers]
        if nodes is not None:
            self.watches += [nodes.node_watch, nodes.probe_watch]

    def knows(self, namespace: str) -> bool:
        return namespace in self._namespaces.objects.get("", _NONE)

    async def wait_for(self, namespace: str) -> None:
        """A namespace's first pod can arrive before the watch has told of the namespace."""
        if self._namespaces.is_stale(self._stale_after):
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_NEW_NAMESPACE_WAIT_SECONDS):
                while not self.knows(namespace):
                    await self._namespace_event.wait()

    def facts(self, name: str) -> Facts:
        namespace = self._namespaces.objects.get("", _NONE).get(name)
        doubt = self._why_unknown(self._namespaces) or (
            None if namespace else "qosgate has not seen this namespace yet"
        )
        return Facts(
            name,
            Fact(namespace.metadata.labels if namespace else None, doubt),
            self._fact(self._limit_ranges, name),
            self._fact(self._quotas, name),
            self._fact(self._autoscalers, name),
            self._fleet(),
        )

    def _fleet(self) -> Fact[Fleet | None]:
        if (nodes := self._nodes) is None:
            return Fact(None)
        return Fact(nodes.fleet, self._why_unknown(nodes.node_watch) or self._why_unknown(nodes.probe_watch))

    def _fact(self, watch: Watch[Any], namespace: str) -> Fact[tuple[Any, ...]]:
        return Fact(tuple(watch.objects.get(namespace, _NONE).values()), self._why_unknown(watch))

    def _why_unknown(self, watch: Watch[Any]) -> str | None:
        return (
            f"qosgate's list of {watch.target.resource} is out of date" if watch.is_stale(self._stale_after) else None
        )

    def _wake_waiters(self) -> None:
        self._namespace_event.set()
        self._namespace_event.clear()
