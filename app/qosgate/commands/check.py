"""Judges the workloads in a set of files."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from qosgate.commands.inputs import Inputs, Setup
from qosgate.commands.policies import read_policy
from qosgate.engine.facts import Constraint, Snapshot
from qosgate.kube.namespace import Namespace
from qosgate.manifests.inventory import Doubt, Inventory, Place, take_inventory
from qosgate.manifests.results import CheckResult
from qosgate.preview.workload import Preview, preview

if TYPE_CHECKING:
    from qosgate.cluster.client import Client


def check(paths: Sequence[str], inputs: Inputs, *, use_cluster: bool = False) -> CheckResult:
    inventory, judged = judge_files(paths, inputs, use_cluster=use_cluster)
    return CheckResult([each for each, _ in judged], inventory.unread, is_policy_unknown=inventory.is_policy_unknown)


def judge_files(
    paths: Sequence[str], inputs: Inputs, *, use_cluster: bool, for_file: bool = False
) -> tuple[Inventory, list[tuple[Preview, Place]]]:
    if use_cluster or inputs.kubeconfig or inputs.context or inputs.policy_configmap:
        setup, inventory, live = inputs.in_cluster(lambda client: _with_cluster(client, paths, inputs))
        policy, surroundings, inventory.is_policy_unknown = setup.policy, setup.surroundings, setup.is_policy_unknown
    else:
        policy, live, surroundings = read_policy(inputs.policy_file), [], None
        inventory = take_inventory(paths, inputs.namespace or "default")
        if inventory.workloads:
            none_given = all(isinstance(each, Namespace) for each in inventory.constraints)
            inputs.note(
                "Assuming nodes on cgroup v2, and that there is no ResourceQuota, LimitRange or HorizontalPodAutoscaler"
                f"{'' if none_given else ' but those in the input'}. Pass --cluster to read the cluster's."
            )
    for (what, advice), number in inventory.passed_over.items():
        inputs.note(f"Not judged: {what} ({number}). {advice}")
    if not inputs.namespace and (stray := inventory.stray_constraint()):
        inventory.doubt = Doubt(f"{stray} may apply to workloads that name no namespace", "Pass -n NAMESPACE.")
        inputs.note(". ".join(inventory.doubt))
    snapshot, now = Snapshot([*live, *inventory.constraints], surroundings), datetime.now(UTC)
    return inventory, [
        (preview(workload, policy, snapshot.facts(workload.namespace), now, for_file=for_file), place)
        for workload, place in inventory.workloads
    ]


async def _with_cluster(
    client: "Client", paths: Sequence[str], inputs: Inputs
) -> tuple[Setup, Inventory, list[Constraint]]:
    from qosgate.cluster.reading import read_constraints

    inventory = take_inventory(paths, inputs.namespace or client.default_namespace)
    namespaces = sorted({workload.namespace for workload, _ in inventory.workloads})
    return await inputs.setup(client, namespaces), inventory, await read_constraints(client, namespaces)
