"""Finds the workloads to explain, in files or in the cluster."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from qosgate.commands.check import check
from qosgate.commands.inputs import Inputs
from qosgate.engine.facts import Snapshot
from qosgate.kube.workloads import WORKLOAD_KINDS, Workload, names_kind
from qosgate.manifests.results import CheckResult
from qosgate.manifests.sources import STDIN, SUFFIXES
from qosgate.patching.record import read_record
from qosgate.patching.undo import as_submitted
from qosgate.preview.workload import Preview, preview

if TYPE_CHECKING:
    from qosgate.cluster.client import Client


def explain(targets: Sequence[str], inputs: Inputs, *, use_cluster: bool = False) -> CheckResult:
    """`targets` are paths, a workload as KIND/NAME, or both."""
    paths = [each for each in targets if each == STDIN or each.endswith(SUFFIXES) or os.path.exists(each)]
    wanted = "/".join(each for each in targets if each not in paths)
    if not paths:
        return CheckResult(inputs.in_cluster(lambda client: _from_cluster(client, inputs, wanted)), [])
    checked = check(paths, inputs, use_cluster=use_cluster)
    return CheckResult([each for each in checked.previews if _is_wanted(each.workload, wanted)], checked.unread)


def _is_wanted(workload: Workload, wanted: str) -> bool:
    kind, _, name = wanted.rpartition("/")
    return name in ("", workload.name) and (not kind or names_kind(kind, workload.kind))


async def _from_cluster(client: "Client", inputs: Inputs, wanted: str) -> list[Preview]:
    """A running pod if there is one, so that injected sidecars count, and as it was before any patch."""
    from qosgate.cluster.reading import read_constraints, read_workload, running_pods

    namespace, (kind, _, name) = inputs.namespace or client.default_namespace, wanted.rpartition("/")
    policy = await inputs.policy(client)
    running = [each async for each, _ in running_pods(client, namespace, lambda *_: None) if _is_wanted(each, wanted)]
    if running:
        workload = max(running, key=lambda each: each.pod.metadata.creation_timestamp or "")
    elif known := next((each for each in WORKLOAD_KINDS if names_kind(kind or "pod", each)), None):
        workload = await read_workload(client, known, namespace, name)
    else:
        return []
    if record := read_record(workload.pod):
        inputs.note(f'Pod {workload.pod.metadata.name} has been patched. Below, "now" is the pod as it was submitted.')
        workload = replace(workload, pod=as_submitted(workload.pod, record))
    snapshot = Snapshot(await read_constraints(client, [namespace]), await inputs.surroundings(client, [namespace]))
    return [preview(workload, policy, snapshot.facts(namespace), datetime.now(UTC))]
