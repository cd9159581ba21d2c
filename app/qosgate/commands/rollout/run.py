"""The entry points: start or undo a namespace at a time, and read how far it has got."""

from collections.abc import Awaitable, Callable

from qosgate.client.api import Client
from qosgate.client.errors import ClusterError
from qosgate.cluster.cache import NAMESPACES
from qosgate.cluster.readers import read_all
from qosgate.commands.errors import CommandError
from qosgate.commands.inputs import Inputs, Setup
from qosgate.commands.rollout.namespace import Conduct, NamespaceRollout
from qosgate.commands.rollout.state import read_state
from qosgate.commands.scan import choose_namespace, take_census
from qosgate.kube.namespace import Namespace
from qosgate.output.rollout import NamespaceStatus


def in_each_namespace(
    step: Callable[[NamespaceRollout], Awaitable[bool]], inputs: Inputs, conduct: Conduct, *, all_namespaces: bool
) -> bool:
    """Whether every one ran to its end. The first that does not stops the rest, except in a dry run."""

    async def work(client: Client) -> bool:
        namespace = choose_namespace(client, inputs, all_namespaces)
        setup = await _installed(client, inputs, namespace)
        excluded = setup.policy.excluded_namespaces
        if namespace in excluded:
            raise CommandError(f"Namespace {namespace} is excluded, so qosgate never sees its pods.")
        names = (
            [namespace] if namespace else [each.metadata.name for each in await read_all(client, NAMESPACES, Namespace)]
        )
        succeeded = True
        for name in sorted(set(names) - excluded):
            rollout = NamespaceRollout(client, inputs, setup, conduct, await read_state(client, name))
            # kube-public and its like are left unlabelled.
            if namespace or rollout.state.is_started or not await rollout.is_empty():
                try:
                    succeeded &= await step(rollout)
                except ClusterError as error:
                    raise CommandError(str(error), "Run the same command again to take the rollout up.") from None
            if not (succeeded or conduct.is_dry_run):
                break
        return succeeded

    return inputs.in_cluster(work)


def status(inputs: Inputs, *, all_namespaces: bool = False) -> list[NamespaceStatus]:
    async def work(client: Client) -> list[NamespaceStatus]:
        namespace = choose_namespace(client, inputs, all_namespaces)
        scan, workloads = await take_census(client, inputs, await _installed(client, inputs, namespace), namespace)
        scan.judge(each for each in workloads if each.workload.namespace not in scan.policy.excluded_namespaces)
        found = []
        for name, totals in scan.namespaces.items():
            progress = (await read_state(client, name)).progress
            found.append(NamespaceStatus(name, totals, progress.watching, progress.put_back))
        return found

    return inputs.in_cluster(work)


async def _installed(client: Client, inputs: Inputs, namespace: str) -> Setup:
    setup = await inputs.setup(client, [namespace])
    if setup.configmap is None or setup.is_policy_unknown:
        raise CommandError("A rollout needs the installed policy. Install the chart, or pass --policy-configmap.")
    return setup
