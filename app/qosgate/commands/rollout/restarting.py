"""Restarts one workload in its own way, and watches it until it has stayed healthy or has failed."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from qosgate.client.api import Client, Collection
from qosgate.client.errors import ClusterError
from qosgate.cluster.readers import controllers_of, read_all
from qosgate.cluster.refusals import FAILED_CREATES
from qosgate.engine.refusals import TEXT_CHARACTERS, workload_key
from qosgate.formats.text import quoted
from qosgate.kube.controllers import Controller
from qosgate.kube.event import Event
from qosgate.kube.pod import json_decoder
from qosgate.kube.running import Condition, RunningPod
from qosgate.kube.workloads import workload_of
from qosgate.preview.census import LiveWorkload
from qosgate.preview.restarts import crashing_containers, is_down, restarts_of, trouble_in

_POLL_SECONDS = 1.0

_decode_controller = json_decoder(Controller)


@dataclass(frozen=True)
class Pace:
    at_once: int = 3
    healthy_seconds: float = 30
    """How long a workload has to stay ready."""
    timeout_seconds: float = 600
    """How long it may go without progress."""


class Restart:
    def __init__(self, client: Client, live: LiveWorkload, pace: Pace, say: Callable[[str], None]) -> None:
        self.live = live
        self.name = live.workload.kind_and_name
        self._client = client
        self._pace = pace
        self._say = say
        self._target = controllers_of(live.workload.kind, live.workload.namespace, live.workload.name)
        self._old_pods: set[str] = set()
        self._new_pods: set[str] = set()
        self._old_events: set[tuple[str, int]] = set()
        self._crashed_before: set[str] = set()

    async def why_refused(self) -> str | None:
        """If an admission policy would not let the workload be restarted."""
        try:
            await self._restart({}, dryRun="All")
        except ClusterError as error:
            if not error.is_refusal or error.lacks_permission:
                raise
            return f"its restart is refused: {quoted(error.answer, TEXT_CHARACTERS)}"
        return None

    async def begin(self, annotations: dict[str, str] | None = None, *, unstick: bool = False) -> None:
        """`annotations` are added to the pod template. `unstick` is for a workload whose pods may be failing."""
        ours = self._new_pods
        await self.take_baseline(lambda _: True)
        await self._restart(annotations or {})
        if unstick and self.live.workload.kind == "StatefulSet":
            await self._delete_stuck_pods(ours)

    async def _restart(self, annotations: dict[str, str], **query: str) -> None:
        now = datetime.now(UTC)
        if self.live.workload.kind == "Rollout":
            # A changed template would be a new release to it, with all of its canary steps.
            spec: object = {"restartAt": now.strftime("%Y-%m-%dT%H:%M:%SZ")}
        else:
            restarted = {"kubectl.kubernetes.io/restartedAt": now.isoformat(), **annotations}
            spec = {"template": {"metadata": {"annotations": restarted}}}
        await self._client.call("patch", self._target, {"spec": spec}, fieldManager="qosgate-rollout", **query)

    async def take_baseline(self, is_old: Callable[[RunningPod], bool]) -> None:
        old = list(filter(is_old, await self.pods()))
        self._old_pods, self._crashed_before = {pod.metadata.uid for pod in old}, crashing_containers(old)
        self._old_events = {(each.metadata.name, each.count) for each in await self._failed_creates()}

    async def watch(self) -> str | None:
        """What went wrong, or None once it has stayed healthy."""
        best, restarts = (-1, -1), 0
        progressed = unsettled = time.monotonic()
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            controller = await self._controller()
            pods = [pod for pod in await self.pods() if pod.metadata.uid not in self._old_pods]
            self._new_pods = {pod.metadata.uid for pod in pods}
            if trouble := await self._trouble(pods):
                return trouble
            now, (updated, available, wanted) = time.monotonic(), controller.progress()
            ready = sum(Condition("Ready", "True") in pod.status.conditions for pod in pods)
            if controller.is_observed and (updated, ready) > best:
                if ready > best[1]:
                    self._say(f"{self.name}: {ready} of {wanted} new pods are ready.")
                best, progressed = (updated, ready), now
            if not controller.is_settled or restarts_of(pods) > restarts:
                unsettled, restarts = now, restarts_of(pods)
                if now - progressed > self._pace.timeout_seconds:
                    return f"it is stuck with {available} of {wanted} pods available"
            elif now - unsettled >= self._pace.healthy_seconds:
                return None

    async def _delete_stuck_pods(self, ours: set[str]) -> None:
        """A StatefulSet never replaces a pod that is not ready, even once its template is right again.

        Only a pod goes that our own restart has made, or that does not run. Any other may be busy recovering.
        """
        deadline = time.monotonic() + self._pace.timeout_seconds
        while not (await self._controller()).is_observed and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        for pod in await self.pods():
            metadata = pod.metadata
            is_stuck = metadata.uid in self._old_pods and Condition("Ready", "True") not in pod.status.conditions
            if is_stuck and (metadata.uid in ours or is_down(pod)):
                self._say(f"{self.name}: deleting pod {metadata.name}, which it would wait for in vain.")
                await self._client.delete(Collection("v1", "pods", metadata.namespace, metadata.name), metadata.uid)

    async def pods(self) -> list[RunningPod]:
        """Those that are not on their way out."""
        workload, controller = self.live.workload, self.live.controller
        labels = (controller.template().get("metadata", {}).get("labels") or {}) if controller else {}
        target = Collection("v1", "pods", workload.namespace, label_selector=",".join(map("=".join, labels.items())))
        return [
            pod
            for pod in await read_all(self._client, target, RunningPod)
            if workload_of(pod.metadata) == (workload.kind, workload.name) and not pod.metadata.deletion_timestamp
        ]

    async def _controller(self) -> Controller:
        async with self._client.request("get", self._target) as response:
            return _decode_controller(await response.read())

    async def _trouble(self, pods: list[RunningPod]) -> str | None:
        for each in await self._failed_creates():
            # A tight quota holds up any rolling restart until the old pods have gone.
            if (each.metadata.name, each.count) not in self._old_events and "exceeded quota" not in each.message:
                return f"a pod could not be created: {quoted(each.message, TEXT_CHARACTERS)}"
        return next(filter(None, (trouble_in(pod, self._crashed_before) for pod in pods)), None)

    async def _failed_creates(self) -> list[Event]:
        owner = self.live.workload.pod.metadata.controller
        events = await read_all(self._client, replace(FAILED_CREATES, namespace=self._target.namespace), Event)
        key = owner and workload_key(owner.kind, owner.name)
        return [each for each in events if workload_key(each.involved_object.kind, each.involved_object.name) == key]
