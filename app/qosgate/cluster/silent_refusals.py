"""Notices a refusal that no Event tells of.

Before Kubernetes 1.33, a controller's Events about the pods that it has created use up the allowance for its failures
too. Such a controller shows itself by sending pod after pod, with nothing coming of it.
"""

import asyncio
import contextlib
from collections import Counter
from dataclasses import replace
from typing import Any

from qosgate.client.api import Client, Collection
from qosgate.client.errors import ClusterError
from qosgate.cluster.refusals import FAILED_CREATES, RefusalWatch
from qosgate.kube.event import Event, ObjectReference
from qosgate.kube.pod import ApiStruct, Identity, Metadata

FIRST_MINOR_WITHOUT = 33

_KINDS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job")
_LABELS_OF_ONE_POD = ("pod-name", "pod-index", "job-completion-index")
_SUSPICIOUS_TRIES = 4
_MOST_CONTROLLERS = 1000
_MOST_LOOKS = 20
_SECONDS_TO_BE_STORED = 2
_TEXT = "its controller keeps sending pods that are not created, and writes no Event about it"

_Controller = tuple[str, str, str]
"""Namespace, kind and name."""


class _Uid(ApiStruct):
    uid: str = ""


class _Stored(ApiStruct):
    metadata: _Uid


class SilentRefusals:
    def __init__(self, client: Client, refusals: RefusalWatch) -> None:
        self._client = client
        self._refusals = refusals
        self._tries = Counter[_Controller]()
        self._seen: dict[_Controller, set[int]] = {}
        self._looks: dict[_Controller, asyncio.Task[Any]] = {}

    def note_patch(self, namespace: str, pod: Metadata) -> None:
        owner = pod.controller
        if owner is None or owner.kind not in _KINDS:
            return
        if len(self._tries) > _MOST_CONTROLLERS:
            self._tries.clear()
            self._seen.clear()
        key = namespace[:63], owner.kind, owner.name[:253]
        self._tries[key] += 1
        if self._tries[key] >= _SUSPICIOUS_TRIES and key not in self._looks and len(self._looks) < _MOST_LOOKS:
            shared = [f"{name}={value}" for name, value in pod.labels.items() if not name.endswith(_LABELS_OF_ONE_POD)]
            self._looks[key] = asyncio.create_task(self._look(key, ",".join(shared)))

    async def _look(self, key: _Controller, selector: str) -> None:
        """The try that started this came after the last look, so something has to be new."""
        namespace, kind, name = key
        await asyncio.sleep(_SECONDS_TO_BE_STORED)
        with contextlib.suppress(ClusterError):
            signs = await self._signs_of_life(key, selector)
            # With no pod at all, either it has not used up its Events or another webhook changes the labels.
            if signs and signs <= self._seen.get(key, set()):
                self._refusals.add(Event(Identity("", namespace), ObjectReference(kind, name), _TEXT))
            self._seen[key] = signs
        del self._looks[key]

    async def _signs_of_life(self, key: _Controller, selector: str) -> set[int]:
        """Hashes of its pods, and of the failures that it has told of."""
        namespace, _, name = key
        signs: set[int] = set()
        async for pods in self._client.pages(Collection("v1", "pods", namespace, label_selector=selector), _Stored):
            signs.update(hash(each.metadata.uid) for each in pods.items)
        async for events in self._client.pages(replace(FAILED_CREATES, namespace=namespace), Event):
            own = [each for each in events.items if each.involved_object.name == name]
            signs.update(hash((each.metadata.name, each.count)) for each in own)
        return signs
