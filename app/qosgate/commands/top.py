"""Finds who is throttled now. It changes nothing, and needs nothing installed."""

from qosgate.client.api import Client
from qosgate.client.errors import ClusterError
from qosgate.cluster.readers import running_pods
from qosgate.commands.errors import CommandError
from qosgate.commands.inputs import Inputs
from qosgate.commands.scan import choose_namespace, take_census
from qosgate.commands.usage_sources import nodes_of, present_usage
from qosgate.kube.workloads import Workload, workload_of
from qosgate.usage.pods import Pods
from qosgate.usage.sources import UnreachableError
from qosgate.usage.sources.prometheus import Endpoint
from qosgate.usage.top import Top, build_top


def top(inputs: Inputs, endpoint: Endpoint | None, seconds: int, *, all_namespaces: bool = False) -> Top:
    async def work(client: Client) -> Top:
        namespace, pods = choose_namespace(client, inputs, all_namespaces), Pods()
        setup = await inputs.setup(client, [namespace])
        scan, workloads = await take_census(client, inputs, setup, namespace, lambda each, _: pods.add(each))
        scan.judge(each for each in workloads if each.pods)
        knows_neighbours = not (namespace and pods.nodes) or await _add_neighbours(client, inputs, namespace, pods)
        nodes = await nodes_of(client, scan)
        try:
            history = await present_usage(client, inputs, endpoint, seconds, pods, nodes)
        except UnreachableError as error:
            raise CommandError(
                f"There is no usage data, since {error}.",
                "Ask an administrator to run this, or pass --prometheus. qosgate scan needs neither.",
            ) from None
        cluster, is_installed = client.context or "this cluster", setup.configmap is not None
        return build_top(
            cluster, scan, history, pods, nodes, is_installed=is_installed, knows_neighbours=knows_neighbours
        )

    return inputs.in_cluster(work)


async def _add_neighbours(client: Client, inputs: Inputs, namespace: str, pods: Pods) -> bool:
    """The other namespaces' pods on the same nodes. False if the user may not list those."""
    nodes = pods.nodes
    try:
        with inputs.progress("Their neighbours") as progress:
            async for pod in running_pods(client, "", progress):
                if pod.spec.node_name in nodes and pod.metadata.namespace != namespace:
                    kind, name = workload_of(pod.metadata)
                    pods.add(Workload(kind, pod.metadata.namespace, name, pod))
    except ClusterError as error:
        if not error.lacks_permission:
            raise
        return False
    return True
