"""qosgate explain"""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from qosgate.cli import options
from qosgate.cli.exits import fail, finish, note, print_json, print_lines

if TYPE_CHECKING:
    from qosgate.cli.inputs import Inputs
    from qosgate.cluster.client import Client
    from qosgate.pods.workloads import Workload
    from qosgate.policy.preview import Preview

_SHORT_KINDS = {
    "po": "pod",
    "rc": "replicationcontroller",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "cj": "cronjob",
}


def explain(
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="[PATH]... [KIND/NAME]", help="Files, a workload in them, or a workload in the cluster alone."
        ),
    ],
    node_memory: Annotated[str, typer.Option(metavar="QUANTITY", help="The node's size, for OOM scores.")] = "16Gi",
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    output: options.TextOrJson = "text",
    fail_on: options.FailOn = "changed",
    namespace: options.OneNamespace = None,
    cluster: options.UseCluster = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show what happens to a workload, and why it still has a limit."""
    from qosgate.cli.inputs import Inputs
    from qosgate.policy.schema import memory_quantity
    from qosgate.reports.check import unread_line
    from qosgate.reports.explain import explain_json, explain_text

    try:
        node_size = memory_quantity(node_memory)
    except ValueError as error:
        fail(f"--node-memory: {error}")
    inputs = Inputs(policy, policy_configmap, namespace, kubeconfig, context)
    paths = [
        each for each in targets if each == "-" or each.endswith((".yaml", ".yml", ".json")) or os.path.exists(each)
    ]
    wanted = "/".join(each for each in targets if each not in paths)
    if paths:
        inventory, judged = inputs.judge_files(paths, cluster)
        previews, unread = [each for each, _ in judged if _is_wanted(each.workload, wanted)], inventory.unread
    else:
        previews, unread = inputs.in_cluster(lambda client: _from_cluster(client, inputs, wanted)), []
    for each in unread:
        note(unread_line(each))
    if not previews:
        fail(f"found no workload {wanted}".rstrip())
    if output == "json":
        print_json({"version": 1, "workloads": [explain_json(each, node_size) for each in previews], "unread": unread})
    else:
        print_lines([line for each in previews for line in ("", *explain_text(each, node_size))][1:])
    finish(previews, fail_on, unread=bool(unread))


def _names_kind(written: str, kind: str) -> bool:
    written = written.lower().partition(".")[0]
    return _SHORT_KINDS.get(written, written) in (kind.lower(), f"{kind.lower()}s")


def _is_wanted(workload: "Workload", wanted: str) -> bool:
    kind, _, name = wanted.rpartition("/")
    return name in ("", workload.name) and (not kind or _names_kind(kind, workload.kind))


async def _from_cluster(client: "Client", inputs: "Inputs", wanted: str) -> list["Preview"]:
    """A running pod if there is one, so that injected sidecars count, and as it was before any patch."""
    from dataclasses import replace
    from datetime import UTC, datetime

    from qosgate.cluster.reading import read_constraints, read_workload, running_pods
    from qosgate.pods.namespace import Surroundings
    from qosgate.pods.workloads import WORKLOAD_KINDS
    from qosgate.policy.preview import preview
    from qosgate.policy.record import as_submitted, read_record

    namespace, (kind, _, name) = inputs.namespace or client.default_namespace, wanted.rpartition("/")
    policy = await inputs.policy(client)
    running = [each async for each, _ in running_pods(client, namespace, lambda *_: None) if _is_wanted(each, wanted)]
    if running:
        workload = max(running, key=lambda each: each.pod.metadata.creation_timestamp or "")
    elif known := next((each for each in WORKLOAD_KINDS if _names_kind(kind or "pod", each)), None):
        workload = await read_workload(client, known, namespace, name)
    else:
        return []
    if record := read_record(workload.pod):
        note(f'pod {workload.pod.metadata.name} runs patched; "now" below is the pod as it was submitted')
        workload = replace(workload, pod=as_submitted(workload.pod, record))
    facts = Surroundings(await read_constraints(client, [namespace])).about(namespace)
    return [preview(workload, policy, facts, datetime.now(UTC))]
