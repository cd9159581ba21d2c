"""Joins a scan with the cluster's history in Prometheus."""

from collections.abc import Sequence

from qosgate.cluster.client import Client, ClusterError
from qosgate.cluster.nodes import NODES
from qosgate.cluster.reading import read_all
from qosgate.commands.errors import CommandError
from qosgate.commands.inputs import Inputs
from qosgate.commands.scan import choose_namespace, take_census
from qosgate.kube.node import POOL_LABELS, Node
from qosgate.kube.running import RunningPod
from qosgate.kube.workloads import Workload
from qosgate.usage.history import History, fetch_history
from qosgate.usage.prometheus import Endpoint, UnreachableError, open_prometheus
from qosgate.usage.report import Report, build_report
from qosgate.usage.sizing import Sizing
from qosgate.usage.window import Window


def report(
    inputs: Inputs,
    prometheus: Endpoint | None,
    windows: Sequence[Window],
    sizing: Sizing,
    *,
    all_namespaces: bool = False,
    pool_label: str | None = None,
    core_price: float | None = None,
) -> Report:
    async def work(client: Client) -> Report:
        pods: list[tuple[Workload, RunningPod]] = []
        namespace = choose_namespace(client, inputs, all_namespaces)
        setup = await inputs.setup(client, [namespace])
        scanned, workloads = await take_census(client, inputs, setup, namespace, lambda *pair: pods.append(pair))
        scanned.judge(each for each in workloads if each.pods)
        # Whether a node can go depends on every namespace's pods.
        nodes = await _nodes(client, inputs) if all_namespaces else []
        histories = await _histories(prometheus, windows, pods, inputs) if prometheus else []
        pool_labels = [pool_label] if pool_label else POOL_LABELS
        return build_report(scanned, pods, nodes, histories, sizing, pool_labels, core_price)

    return inputs.in_cluster(work)


async def _nodes(client: Client, inputs: Inputs) -> list[Node]:
    try:
        return await read_all(client, NODES, Node)
    except ClusterError as error:
        inputs.note(f"The report leaves out nodes and pools. {error}")
        return []


async def _histories(
    endpoint: Endpoint, windows: Sequence[Window], pods: list[tuple[Workload, RunningPod]], inputs: Inputs
) -> list[History]:
    running: dict[str, dict[str, tuple[str, str]]] = {}
    for workload, pod in pods:
        running.setdefault(workload.namespace, {})[pod.metadata.name] = workload.kind, workload.name
    try:
        async with open_prometheus(endpoint) as prometheus:
            with inputs.progress("Namespaces' history") as progress:
                return [await fetch_history(prometheus, window, running, progress) for window in windows]
    except (UnreachableError, OSError) as error:
        raise CommandError(f"Cannot use Prometheus at {endpoint.url}: {error}.") from None
