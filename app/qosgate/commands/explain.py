"""Finds the workloads to explain, in files or in the cluster."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from qosgate.commands.check import check
from qosgate.commands.inputs import Inputs
from qosgate.kube.pod import Pod
from qosgate.kube.workloads import WORKLOAD_KINDS, Workload, names_kind
from qosgate.manifests.inventory import Selection
from qosgate.manifests.read.sources import STDIN, SUFFIXES
from qosgate.manifests.results import CheckResult
from qosgate.patching.record import read_record
from qosgate.patching.undo import as_submitted
from qosgate.preview.census import LiveWorkload

if TYPE_CHECKING:
    from qosgate.client.api import Client


def explain(selection: Selection, inputs: Inputs, *, use_cluster: bool = False) -> CheckResult:
    """Among the selection's paths there may be a workload, as KIND/NAME."""
    targets = selection.paths
    paths = [each for each in targets if each == STDIN or each.endswith(SUFFIXES) or os.path.exists(each)]
    wanted = "/".join(each for each in targets if each not in paths)
    if not paths:
        return inputs.in_cluster(lambda client: _from_cluster(client, inputs, wanted))
    checked = check(replace(selection, paths=paths), inputs, use_cluster=use_cluster)
    return replace(checked, previews=[each for each in checked.previews if _is_wanted(each.workload, wanted)])


def _is_wanted(workload: Workload, wanted: str) -> bool:
    kind, _, name = wanted.rpartition("/")
    return name in ("", workload.name) and (not kind or names_kind(kind, workload.kind))


async def _from_cluster(client: "Client", inputs: Inputs, wanted: str) -> CheckResult:
    """A workload as `scan` judges it, or else one pod as it was before any patch."""
    from qosgate.cluster.readers import read_workload
    from qosgate.commands.scan import add_what_was_told, take_census

    namespace, (kind, _, name) = inputs.namespace or client.default_namespace, wanted.rpartition("/")
    scan, workloads = await take_census(client, inputs, await inputs.setup(client, [namespace]), namespace)
    found = [each for each in workloads if _is_wanted(each.workload, wanted)]
    if not found and (known := next((each for each in WORKLOAD_KINDS if names_kind(kind or "pod", each)), None)):
        workload = await read_workload(client, known, namespace, name)
        pod, record = workload.pod, read_record(workload.pod)
        submitted = replace(workload, pod=as_submitted(pod, record)) if record else workload
        found = [LiveWorkload(submitted, None, newest=Pod(pod.metadata))]
    scan.judge(found)
    await add_what_was_told(client, namespace, scan.rows)
    told = {str(row.preview.workload): row.told for row in scan.rows}
    return CheckResult([row.preview for row in scan.rows], [], is_policy_unknown=scan.is_policy_unknown, told=told)
