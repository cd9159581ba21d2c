"""Works out what would free a cluster's limits. It changes nothing."""

from dataclasses import dataclass, field
from typing import Any

from qosgate.client.api import Client, Collection
from qosgate.client.errors import ClusterError
from qosgate.commands.inputs import Inputs
from qosgate.commands.scan import choose_namespace, take_census, try_patches
from qosgate.kube.pod import LAST_APPLIED_ANNOTATION
from qosgate.preview.plan import NamespacePlan, ObjectEdit, plan_namespaces
from qosgate.preview.scan import ClusterScan

# To anything but a client-side apply, null is a quota of 0. This key is no valid name, so that the object is refused.
_GUARD = "null is only for kubectl apply. Anywhere else, leave out both null keys"


@dataclass
class ClusterPlan:
    scan: ClusterScan
    namespaces: list[NamespacePlan]
    manifests: list[dict[str, Any]] = field(default_factory=list)
    """The edited objects, for `kubectl apply`."""


def plan(inputs: Inputs, *, all_namespaces: bool = False) -> ClusterPlan:
    async def work(client: Client) -> ClusterPlan:
        namespace = choose_namespace(client, inputs, all_namespaces)
        scan, workloads = await take_census(client, inputs, await inputs.setup(client, [namespace]), namespace)
        scan.judge(each for each in workloads if each.workload.namespace not in scan.policy.excluded_namespaces)
        result = ClusterPlan(scan, plan_namespaces(scan))
        await _find_objections(client, inputs, result)
        result.manifests = [await _edited(client, edit) for each in result.namespaces for edit in each.edits]
        return result

    return inputs.in_cluster(work)


async def _find_objections(client: Client, inputs: Inputs, result: ClusterPlan) -> None:
    plans = {each.name: each for each in result.namespaces}
    trials = [
        (row, each.facts)
        for each in result.namespaces
        for row, decision in each.outcomes
        if decision.changes and not decision.denials
    ]
    try:
        for row, finding in await try_patches(client, inputs, result.scan, trials):
            if finding.reason.blocker:
                plans[row.preview.workload.namespace].objections[str(row.preview.workload)] = finding
    except ClusterError as error:
        if not error.lacks_permission:
            raise
        inputs.note(f"Other admission policies were not looked for, as that takes dry runs. {error}")


async def _edited(client: Client, edit: ObjectEdit) -> dict[str, Any]:
    stored = await client.call("get", Collection("v1", f"{edit.kind.lower()}s", edit.namespace, edit.name))
    edit.apply(stored)
    metadata = {key: stored["metadata"].get(key) for key in ("name", "namespace", "labels", "annotations")}
    last_applied = (metadata["annotations"] or {}).pop(LAST_APPLIED_ANNOTATION, "")
    if edit.kind == "ResourceQuota" and '"limits.cpu"' not in last_applied:
        # kubectl apply removes only a key that it has once applied, or one that is null.
        stored["spec"]["hard"] |= {"limits.cpu": None, _GUARD: None}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": "v1", "kind": edit.kind, "metadata": metadata, "spec": stored["spec"]}
