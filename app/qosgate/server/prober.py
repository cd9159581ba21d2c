"""Gives each kind of node a probe pod. No leader is needed: a pod's name lets only one replica make it."""

import asyncio
import contextlib
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Any

import structlog

from qosgate.client.api import Client, Collection
from qosgate.client.errors import ClusterError
from qosgate.cluster.nodes import NodeCache
from qosgate.cluster.probes import Probe, probe_pod
from qosgate.kube.node import Node

_PAUSE_SECONDS = 1.0
_IDLE_SECONDS = 15.0
_RETRY_AFTER = timedelta(minutes=5)
_RETRY_REJECTED_AFTER = timedelta(seconds=30)
_UNFIT_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")

log = structlog.get_logger()


class Prober:
    def __init__(self, cache: NodeCache, own_pod: tuple[str, str]) -> None:
        self._cache = cache
        self._own_pod = Collection("v1", "pods", *own_pod)
        self._own_manifest: dict[str, Any] = {}

    async def run(self, client: Client) -> None:
        while True:
            self._cache.changed.clear()
            if not (self._cache.node_watch.is_failing or self._cache.probe_watch.is_failing):
                await self._reconcile(client)
            await asyncio.sleep(_PAUSE_SECONDS)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._cache.changed.wait(), _IDLE_SECONDS)

    async def _reconcile(self, client: Client) -> None:
        kinds: dict[str, list[Node]] = {}
        for proof, nodes in self._cache.fleet.by_proof.items():
            if proof.state not in ("virtual", "windows"):
                for node in nodes:
                    kinds.setdefault(node.kind, []).append(node)
        probes = {probe.kind: probe for probe in self._cache.probe_watch.all()}
        for kind in kinds.keys() | probes.keys():
            try:
                if kind not in probes:
                    await self._create(client, kinds[kind])
                elif kind not in kinds or _is_due_for_retry(probes[kind]):
                    metadata = probes[kind].metadata
                    await client.delete(replace(self._own_pod, name=metadata.name), metadata.uid)
            except ClusterError as error:
                # A conflict only means that another replica took the same step first.
                if error.status != HTTPStatus.CONFLICT:
                    log.warning("probe upkeep failed", error=str(error))

    async def _create(self, client: Client, nodes: list[Node]) -> None:
        # At random, so that one broken or full node does not hold up its kind.
        fit = [node for node in nodes if not any(each.key.startswith(_UNFIT_TAINTS) for each in node.spec.taints)]
        node = random.choice(fit or nodes)
        self._own_manifest = self._own_manifest or await client.call("get", self._own_pod)
        pod = probe_pod(node, self._own_manifest)
        await client.call("create", replace(self._own_pod, name=""), pod)
        log.info("probe created", pod=pod["metadata"]["name"], node=node.metadata.name)


def _is_due_for_retry(probe: Probe) -> bool:
    state = probe.proof().state
    was_rejected = state == "unproven" and probe.status.phase == "Failed"
    age = datetime.now(UTC) - datetime.fromisoformat(probe.metadata.creation_timestamp or "")
    return state in ("unproven", "failed") and age > (_RETRY_REJECTED_AFTER if was_rejected else _RETRY_AFTER)
