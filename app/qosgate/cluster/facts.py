"""Each namespace's facts, kept current by watches so that no review waits for an API call."""

import asyncio
import contextlib
from typing import Any

from qosgate.cluster.client import Client, Collection
from qosgate.cluster.watch import Watch
from qosgate.pods.autoscaler import Autoscaler
from qosgate.pods.limitrange import LimitRange
from qosgate.pods.namespace import NAME_LABEL, Namespace, NamespaceFacts
from qosgate.pods.quota import Quota

_NEW_NAMESPACE_WAIT_SECONDS = 0.5
_NONE: dict[str, Any] = {}


class ClusterFacts:
    def __init__(self, stale_after: float = 60, namespace: str = "") -> None:
        """With `namespace`, only that one is read, which needs no cluster-wide permission."""
        self._stale_after = stale_after
        self._namespace_event = asyncio.Event()
        self._namespaces = Watch(Collection("v1", "namespaces", name=namespace), Namespace, self._wake_waiters)
        self._limit_ranges = Watch(Collection("v1", "limitranges", namespace), LimitRange)
        self._quotas = Watch(Collection("v1", "resourcequotas", namespace), Quota)
        self._autoscalers = Watch(Collection("autoscaling/v2", "horizontalpodautoscalers", namespace), Autoscaler)
        self.watches: list[Watch[Any]] = [self._namespaces, self._limit_ranges, self._quotas, self._autoscalers]

    async def read_once(self, client: Client) -> None:
        for watch in self.watches:
            await watch.list(client)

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
