"""Asks the API server about a would-be pod: the only way to find another policy that demands CPU limits."""

import copy
from collections.abc import Callable
from typing import Any

from qosgate.cluster.client import Client, ClusterError, Collection
from qosgate.engine.decision import Decision
from qosgate.engine.findings import Finding, finding
from qosgate.engine.reasons import Reason
from qosgate.kube.blocks import blocks_of
from qosgate.kube.pod import CPU, Pod, from_builtins
from qosgate.kube.workloads import Workload
from qosgate.patching.documents import apply_edits
from qosgate.patching.edits import pod_edits

_REFUSALS = (400, 403, 422)
_NAME = "qosgate-dry-run"  # The same both times, so that equal refusals read the same.
_KEPT_METADATA = ("labels", "annotations", "ownerReferences")


async def try_patched(client: Client, workload: Workload, decide: Callable[[Pod], Decision]) -> Finding | None:
    """Nothing is stored: both the pod as it runs and the patched one are sent with `dryRun=All`."""
    pods = Collection("v1", "pods", workload.namespace)
    running = await client.get_if_present(Collection("v1", "pods", workload.namespace, workload.pod.metadata.name))
    if not running:
        return finding("pod", "warned", None, Reason.NOT_TRIED.explain())
    pod = from_builtins(running, Pod)
    decision = decide(pod)
    metadata = {key: running["metadata"][key] for key in _KEPT_METADATA if key in running["metadata"]}
    running["spec"].pop("ephemeralContainers", None)
    unpatched = {"metadata": {**metadata, "name": _NAME}, "spec": running["spec"]}
    patched = copy.deepcopy(unpatched)
    apply_edits(patched, pod_edits(pod, decision.changes))

    answer = await _submit(client, pods, patched)
    if isinstance(answer, Pod):
        freed = {block.name for block in decision.after if CPU not in block.limits}
        if any(block.name in freed and block.limits.get(CPU) for block in blocks_of(answer.spec)):
            return finding("pod", "warned", None, Reason.PATCH_UNDONE.explain())
        return None
    if await _submit(client, pods, unpatched) != answer:
        return finding("pod", "denied", None, Reason.PATCH_REJECTED.explain(answer=answer))
    return finding("pod", "warned", None, Reason.REJECTED_IN_DRY_RUN.explain(answer=answer))


async def _submit(client: Client, pods: Collection, pod: dict[str, Any]) -> Pod | str:
    """The pod as it would be stored, or why it would not be."""
    try:
        return from_builtins(await client.call("create", pods, pod, dryRun="All"), Pod)
    except ClusterError as error:
        if error.status not in _REFUSALS or error.lacks_permission:
            raise
        return error.answer.rstrip(".")
