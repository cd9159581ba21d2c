"""Finds and opens a source of usage for a command."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from http import HTTPStatus

from qosgate.client.api import Client
from qosgate.client.errors import ClusterError
from qosgate.cluster.monitoring import likely_stores, proxy_path
from qosgate.cluster.nodes import NODES
from qosgate.cluster.readers import read_if_allowed
from qosgate.commands.errors import CommandError
from qosgate.commands.inputs import Inputs
from qosgate.kube.node import Node
from qosgate.output.terminal import count
from qosgate.preview.scan import ClusterScan
from qosgate.usage.history import History
from qosgate.usage.pods import Pods
from qosgate.usage.sources import CPU_METRIC, Source, UnreachableError
from qosgate.usage.sources.kubelets import Kubelets
from qosgate.usage.sources.prometheus import Endpoint, Prometheus, QueryError, open_prometheus
from qosgate.usage.sources.queries import Queries

_TRIAL_SECONDS = 10


async def nodes_of(client: Client, scan: ClusterScan) -> Sequence[Node]:
    """Empty if the user may not list them."""
    fleet = scan.snapshot.surroundings.fleet
    return fleet.nodes if fleet else await read_if_allowed(client, NODES, Node) or []


async def present_usage(
    client: Client, inputs: Inputs, endpoint: Endpoint | None, seconds: int, pods: Pods, nodes: Sequence[Node]
) -> History:
    """From a Prometheus that is named, else the kubelets, else one that is found. Raises `UnreachableError`."""
    cause = ""
    if endpoint is None or not endpoint.address:
        try:
            return await look_at_kubelets(client, inputs, seconds, pods, nodes)
        except UnreachableError as error:
            if endpoint is None:
                raise
            cause = str(error)
    address, tried = await find_prometheus(client, inputs, endpoint, datetime.now(UTC))
    if address is None:
        raise UnreachableError(f"{cause}, and no Prometheus was found.{tried}".rstrip("."))
    if cause:
        inputs.note(f"That is because {cause}.")
    async with opened_prometheus(client, address, endpoint) as queries:
        return await _look(queries, "Namespaces' usage", inputs, seconds, pods)


async def look_at_kubelets(client: Client, inputs: Inputs, seconds: int, pods: Pods, nodes: Sequence[Node]) -> History:
    """Raises `UnreachableError`."""
    if seconds and pods.nodes:
        inputs.note(f"Reading {count(len(pods.nodes), 'kubelet')} twice, {seconds} s apart.")
    return await _look(Kubelets(client, nodes), "Kubelets' readings", inputs, seconds, pods)


async def _look(source: Source, title: str, inputs: Inputs, seconds: int, pods: Pods) -> History:
    with inputs.progress(title) as progress:
        return await source.look(seconds, pods, progress)


async def find_prometheus(client: Client, inputs: Inputs, endpoint: Endpoint, at: datetime) -> tuple[str | None, str]:
    """The one that is named, or else the first likely Service that has cAdvisor's series. With what was tried."""
    if endpoint.address:
        return endpoint.address, ""
    tried = ""
    for address in await likely_stores(client):
        try:
            async with _opened(client, address, Endpoint(timeout=_TRIAL_SECONDS)) as prometheus:
                if await prometheus.instant(f"count({CPU_METRIC})", at):
                    inputs.note(f"Using the Prometheus at {address}, through the API server.")
                    return address, tried
            tried += f" {address} has no cAdvisor series."
        except (UnreachableError, QueryError) as error:
            tried += f" {address} was tried, but {error}."
    return None, tried


@asynccontextmanager
async def opened_prometheus(client: Client, address: str, endpoint: Endpoint) -> AsyncIterator[Queries]:
    try:
        async with _opened(client, address, endpoint) as prometheus:
            yield Queries(prometheus)
    except (UnreachableError, OSError) as error:
        raise CommandError(f"Cannot use Prometheus at {address}: {error}.") from None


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
