"""Joins a scan with the cluster's history in Prometheus, or else with a short look at its kubelets."""

from collections.abc import Sequence

from qosgate.client.api import Client
from qosgate.cluster.monitoring import read_scaled_objects, read_vertical_scalers
from qosgate.commands.inputs import Inputs
from qosgate.commands.scan import choose_namespace, take_census
from qosgate.commands.usage_sources import find_prometheus, look_at_kubelets, nodes_of, opened_prometheus
from qosgate.kube.node import Node
from qosgate.usage.history import History
from qosgate.usage.pods import Pods
from qosgate.usage.report import ClusterView, Report, ReportOptions, build_report
from qosgate.usage.sources import UnreachableError
from qosgate.usage.sources.prometheus import Endpoint
from qosgate.usage.window import Window


def report(
    inputs: Inputs,
    endpoint: Endpoint | None,
    windows: Sequence[Window],
    settings: ReportOptions,
    *,
    kubelet_seconds: int | None,
    all_namespaces: bool = False,
) -> Report:
    """`kubelet_seconds` is None where the windows are in the past, which a kubelet cannot tell of."""

    async def work(client: Client) -> Report:
        view, pods = ClusterView(client.context or "this cluster"), Pods()
        namespace = choose_namespace(client, inputs, all_namespaces)
        setup = await inputs.setup(client, [namespace])
        scanned, workloads = await take_census(client, inputs, setup, namespace, lambda *pair: view.pods.append(pair))
        scanned.judge(workloads)
        for live in workloads:
            pods.add_workload(live.workload)
        for workload, _ in view.pods:
            pods.add(workload)
        nodes = await nodes_of(client, scanned)
        if all_namespaces:  # Whether a node can go depends on every namespace's pods.
            view.nodes = nodes
            if pods.nodes and not nodes:
                inputs.note("The report leaves out nodes and pools, since you may not list nodes.")
        histories = await read_histories(client, endpoint, pods, nodes) if endpoint else []
        if histories:
            view.scaled_objects = await read_scaled_objects(client, namespace)
            view.vertical_scalers = await read_vertical_scalers(client, namespace)
        return build_report(scanned, view, histories, settings)

    async def read_histories(client: Client, endpoint: Endpoint, pods: Pods, nodes: Sequence[Node]) -> list[History]:
        address, tried = await find_prometheus(client, inputs, endpoint, windows[0].end)
        if address:
            async with opened_prometheus(client, address, endpoint) as queries:
                with inputs.progress("Namespaces' history") as progress:
                    return [await queries.history(window, pods, progress) for window in windows]
        inputs.note(f"No Prometheus was found, so there is no history. Pass --prometheus.{tried}")
        if kubelet_seconds is None or not pods.nodes:
            return []
        try:
            return [await look_at_kubelets(client, inputs, kubelet_seconds, pods, nodes)]
        except UnreachableError as error:
            inputs.note(f"There is no usage data either, since {error}.")
            return []

    return inputs.in_cluster(work)
