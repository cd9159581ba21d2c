"""One-off, read-only looks at a cluster, for the commands."""

from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, TypeVar

from qosgate.cluster.cache import AUTOSCALERS, LIMIT_RANGES, NAMESPACES, QUOTAS
from qosgate.cluster.client import Client, ClusterError, Collection
from qosgate.cluster.nodes import NODES
from qosgate.cluster.probes import Probe, probes_in
from qosgate.cluster.refusals import FAILED_CREATES
from qosgate.engine.facts import Constraint
from qosgate.engine.fleet import Fleet
from qosgate.engine.refusals import Refusal, note_refusal, written_time
from qosgate.kube.autoscaler import Autoscaler
from qosgate.kube.event import Event
from qosgate.kube.limitrange import LimitRange
from qosgate.kube.namespace import Namespace
from qosgate.kube.node import Node
from qosgate.kube.pod import ApiStruct, Metadata, from_builtins
from qosgate.kube.quota import Quota
from qosgate.kube.running import RunningPod
from qosgate.kube.workloads import WORKLOAD_KINDS, Workload, pod_of, workload_of

T = TypeVar("T")
Progress = Callable[[int, int | None], None]
"""Told how many are done, and how many there are if that is known."""

_FINISHED = ("Succeeded", "Failed")


class _Owned(ApiStruct):
    metadata: Metadata


async def read_all(client: Client, target: Collection, shape: type[T]) -> list[T]:
    return [item async for page in client.pages(target, shape) for item in page.items]


async def read_constraints(client: Client, namespaces: Iterable[str]) -> list[Constraint]:
    """The name "" stands for every namespace. Named ones need no cluster-wide permission."""
    found: list[Constraint] = []
    for name in namespaces:
        if not name:
            found += await read_all(client, NAMESPACES, Namespace)
        elif namespace := await client.get_if_present(replace(NAMESPACES, name=name)):
            found.append(from_builtins(namespace, Namespace))
        found += await read_all(client, replace(LIMIT_RANGES, namespace=name), LimitRange)
        found += await read_all(client, replace(QUOTAS, namespace=name), Quota)
        found += await read_all(client, replace(AUTOSCALERS, namespace=name), Autoscaler)
    return found


async def running_pods(
    client: Client, namespace: str, progress: Progress
) -> AsyncIterator[tuple[Workload, RunningPod]]:
    """Every pod that has not finished, under the name of its workload."""
    cron_jobs = {
        (job.metadata.namespace, job.metadata.name): owner.name
        for job in await read_all(client, Collection("batch/v1", "jobs", namespace), _Owned)
        if (owner := job.metadata.controller) and owner.kind == "CronJob"
    }
    done = 0
    # Finished pods are skipped here, because with a field selector the server does not say how many remain.
    async for page in client.pages(Collection("v1", "pods", namespace), RunningPod):
        for pod in page.items:
            if pod.status.phase in _FINISHED:
                continue
            pod.metadata.annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
            kind, name = workload_of(pod.metadata)
            if kind == "Job" and (cron_job := cron_jobs.get((pod.metadata.namespace, name))):
                kind, name = "CronJob", cron_job
            yield Workload(kind, pod.metadata.namespace, name, pod), pod
        done += len(page.items)
        progress(done, done + page.metadata.remaining_item_count)


async def read_workload(client: Client, kind: str, namespace: str, name: str) -> Workload:
    manifest = await client.call(
        "get", Collection(WORKLOAD_KINDS[kind].api_version, f"{kind.lower()}s", namespace, name)
    )
    return Workload(kind, namespace, name, pod_of(kind, manifest))


async def installed_policy(client: Client) -> tuple[str, str] | None:
    """The namespace and name of the ConfigMap that the chart's Deployment reads, if there is exactly one."""
    return await _installed_option(client, "--policy-configmap=")


async def read_fleet(client: Client) -> Fleet | None:
    """The nodes as the installed webhook sees them. None if it does not probe, or if the user may not look."""
    if (own_pod := await _installed_option(client, "--probe-nodes=")) is None:
        return None
    probes = await _read_if_allowed(client, probes_in(own_pod[0]), Probe)
    nodes = await _read_if_allowed(client, NODES, Node)
    return None if probes is None or nodes is None else Fleet(nodes, {each.kind: each.proof() for each in probes})


async def read_refusals(client: Client, namespaces: Iterable[str]) -> dict[str, dict[str, Refusal]]:
    """By namespace. The name "" stands for all of them. A user who may not list Events finds none."""
    found: dict[str, dict[str, Refusal]] = {}
    now = datetime.now(UTC)
    for name in namespaces:
        for event in await _read_if_allowed(client, replace(FAILED_CREATES, namespace=name), Event) or ():
            note_refusal(found.setdefault(event.metadata.namespace, {}), event, written_time(event, now))
    return found


async def _installed_option(client: Client, prefix: str) -> tuple[str, str] | None:
    deployments = Collection("apps/v1", "deployments", label_selector="app.kubernetes.io/name=qosgate")
    values = {
        argument.removeprefix(prefix)
        for manifest in await _read_if_allowed(client, deployments, dict[str, Any]) or ()
        for container in manifest["spec"]["template"]["spec"]["containers"]
        for argument in container.get("args", ())
        if argument.startswith(prefix)
    }
    return values.pop().partition("/")[::2] if len(values) == 1 else None


async def _read_if_allowed(client: Client, target: Collection, shape: type[T]) -> list[T] | None:
    try:
        return await read_all(client, target, shape)
    except ClusterError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return None
