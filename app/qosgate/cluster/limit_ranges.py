"""The watch on LimitRanges, which also knows those that the API server may go on applying after they are deleted.

Where its own watch shows none in a namespace, the LimitRanger plugin lists them, and keeps that list for 30 s.
A pod that comes just after a LimitRange puts it on the list, and deleting it does not take it off.
"""

import asyncio
from typing import Any

from qosgate.cluster.client import Collection
from qosgate.cluster.watch import Watch
from qosgate.kube.limitrange import LimitRange

LIMIT_RANGES = Collection("v1", "limitranges")

# Those 30 s, and ten by which the plugin's watch may be behind.
_NEW_FOR_SECONDS = 40


class LimitRangeWatch(Watch[LimitRange]):
    def __init__(self) -> None:
        super().__init__(LIMIT_RANGES, LimitRange, urgent=True)
        self._new: dict[str, list[LimitRange]] = {}
        """By namespace, oldest first, each as it was first seen."""

    def lingering(self, namespace: str) -> tuple[LimitRange, ...]:
        """Deleted, but perhaps still on the plugin's list."""
        return () if self.objects.get(namespace) else tuple(self._new.get(namespace, ()))

    def _put(self, neighbours: dict[str, Any], item: LimitRange, *, is_live: bool) -> bool:
        namespace = item.metadata.namespace
        if self.get(namespace, item.metadata.name) is None:
            self._new.setdefault(namespace, []).append(item)
            asyncio.get_running_loop().call_later(_NEW_FOR_SECONDS, self._forget_oldest, namespace)
        return super()._put(neighbours, item, is_live=is_live)

    def _forget_oldest(self, namespace: str) -> None:
        self._new[namespace].pop(0)
        if not self._new[namespace]:
            del self._new[namespace]
        self.revision += 1
