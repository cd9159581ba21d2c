"""Each namespace's facts, kept current by watches so that no review waits for an API call."""

import asyncio
import contextlib
from typing import Any

from qosgate.cluster.client import Collection
from qosgate.cluster.watch import Watch
from qosgate.pods.autoscaler import Autoscaler
from qosgate.pods.limitrange import LimitRange
from qosgate.pods.namespace import NAME_LABEL, Namespace, NamespaceFacts
from qosgate.pods.quota import Quota

NAMESPACES = Collection("v1", "namespaces")
LIMIT_RANGES = Collection("v1", "limitranges")
QUOTAS = Collection("v1", "resourcequotas")
AUTOSCALERS = Collection("autoscaling/v2", "horizontalpodautoscalers")

_NEW_NAMESPACE_WAIT_SECONDS = 0.5
_NONE: dict[str, Any] = {}


class ClusterFacts:
    def __init__(self, stale_after: float) -> None:
        self._stale_after = stale_after
        self._namespace_event = asyncio.Event()
        self._namespaces = Watch(NAMESPACES, Namespace, self._wake_waiters)
        self._limit_ranges = Watch(LIMIT_RANGES, LimitRange)
        self._quotas = Watch(QUOTAS, Quota)
        self._autoscalers = Watch(AUTOSCALERS, Autoscaler)
        self.watches: list[Watch[Any]] = [self._namespaces, self._limit_ranges, self._quotas, self._autoscalers]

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

    def about(self, name: str) -> NamespaceFacts:
        namespace = self._namespaces.objects.get("", _NONE).get(name)
        doubt = None if namespace else "qosgate has not seen this namespace yet"
        for watch in self.watches:
            if watch.is_stale(self._stale_after):
                doubt = f"qosgate's view of {watch.target.resource} is out of date"
        return NamespaceFacts(
            name,
            namespace.metadata.labels if namespace else {NAME_LABEL: name},
            tuple(self._limit_ranges.objects.get(name, _NONE).values()),
            tuple(self._quotas.objects.get(name, _NONE).values()),
            tuple(self._autoscalers.objects.get(name, _NONE).values()),
            doubt,
        )

    def _wake_waiters(self) -> None:
        self._namespace_event.set()
        self._namespace_event.clear()
