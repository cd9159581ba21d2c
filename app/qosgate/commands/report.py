"""Joins a scan with the cluster's history in Prometheus."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from http import HTTPStatus

from qosgate.client.api import Client
from qosgate.client.errors import ClusterError
from qosgate.cluster.monitoring import likely_stores, proxy_path, read_scaled_objects, read_vertical_scalers
from qosgate.cluster.nodes import NODES
from qosgate.cluster.readers import read_all
from qosgate.commands.errors import CommandError
from qosgate.commands.inputs import Inputs
from qosgate.commands.scan import choose_namespace, take_census
from qosgate.engine.raises import read_raises
from qosgate.kube.node import Node
from qosgate.preview.scan import ClusterScan
from qosgate.usage.history import History
from qosgate.usage.report import ClusterView, Report, ReportOptions, build_report
from qosgate.usage.sources.prometheus import Endpoint, Prometheus, QueryError, UnreachableError, open_prometheus
from qosgate.usage.sources.queries import CPU_METRIC, NamespacePods, fetch_history
from qosgate.usage.window import Window

_TRIAL_SECONDS = 10


def report(
    inputs: Inputs,
    endpoint: Endpoint | None,
    windows: Sequence[Window],
    settings: ReportOptions,
    *,
    all_namespaces: bool = False,
) -> Report:
    async def work(client: Client) -> Report:
        view, namespace = (
            ClusterView(client.context or "this cluster"),
            choose_namespace(client, inputs, all_namespaces),
        )
        setup = await inputs.setup(client, [namespace])
        scanned, workloads = await take_census(client, inputs, setup, namespace, lambda *pair: view.pods.append(pair))
        scanned.judge(workloads)
        # Whether a node can go depends on every namespace's pods.
        view.nodes = await _nodes(client, inputs) if all_namespaces else []
        histories = (
            await _histories(client, inputs, endpoint, windows, _pods_by_namespace(scanned, view)) if endpoint else []
        )
        if histories:
            view.scaled_objects = await read_scaled_objects(client, namespace)
            view.vertical_scalers = await read_vertical_scalers(client, namespace)
        return build_report(scanned, view, histories, settings)

    return inputs.in_cluster(work)


async def _nodes(client: Client, inputs: Inputs) -> list[Node]:
    try:
        return await read_all(client, NODES, Node)
    except ClusterError as error:
        inputs.note(f"The report leaves out nodes and pools. {error}")
        return []


def _pods_by_namespace(scan: ClusterScan, view: ClusterView) -> dict[str, NamespacePods]:
    running: dict[str, dict[str, tuple[str, str]]] = {}
    raised: dict[str, set[tuple[str, str]]] = {}
    for workload, pod in view.pods:
        running.setdefault(workload.namespace, {})[pod.metadata.name] = workload.kind, workload.name
        if read_raises(pod):
            raised.setdefault(workload.namespace, set()).add((workload.kind, workload.name))
    return {
        name: NamespacePods(
            {(row.live.workload.kind, row.live.workload.name) for row in totals.rows},
            running.get(name, {}),
            raised.get(name, ()),
        )
        for name, totals in scan.namespaces.items()
    }


async def _histories(
    client: Client,
    inputs: Inputs,
    endpoint: Endpoint,
    windows: Sequence[Window],
    namespaces: Mapping[str, NamespacePods],
) -> list[History]:
    address = endpoint.url or endpoint.service or await _find_store(client, inputs, windows[0])
    if address is None:
        return []
    try:
        async with _opened(client, address, endpoint) as prometheus:
            with inputs.progress("Namespaces' history") as progress:
                return [await fetch_history(prometheus, window, namespaces, progress) for window in windows]
    except (UnreachableError, OSError) as error:
        raise CommandError(f"Cannot use Prometheus at {address}: {error}.") from None


async def _find_store(client: Client, inputs: Inputs, window: Window) -> str | None:
    """The first likely Service that has cAdvisor's series."""
    causes = []
    for address in await likely_stores(client):
        try:
            async with _opened(client, address, Endpoint(timeout=_TRIAL_SECONDS)) as prometheus:
                if await prometheus.instant(f"count({CPU_METRIC})", window.end):
                    inputs.note(f"Using the Prometheus at {address}, through the API server.")
                    return address
            causes.append(f" {address} has no cAdvisor series.")
        except (UnreachableError, QueryError) as error:
            causes.append(f" {address} was tried, but {error}.")
    inputs.note(f"No Prometheus was found, so there is no usage data. Pass --prometheus.{''.join(causes)}")
    return None


@asynccontextmanager
async def _opened(client: Client, address: str, endpoint: Endpoint) -> AsyncIterator[Prometheus]:
    async def send(path: str, fields: Mapping[str, str]) -> tuple[int, bytes]:
        try:
            status, body = await client.fetch(f"{proxy_path(address)}/{path}", fields, endpoint.timeout)
        except ClusterError as error:
            raise QueryError(str(error).rstrip(".")) from None
        if status == HTTPStatus.FORBIDDEN:
            raise UnreachableError("it takes the RBAC permission to get services/proxy in its namespace")
        if status >= HTTPStatus.NOT_FOUND and b'"kind":"Status"' in body.replace(b" ", b""):
            raise UnreachableError(f"the API server cannot reach that Service, and answered {status}")
        return status, body

    if endpoint.url:
        async with open_prometheus(endpoint.url, endpoint) as prometheus:
            yield prometheus
    else:
        yield Prometheus(send, endpoint.matchers)
