"""Judges the pods that run in a cluster."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from qosgate.cluster.client import Client
from qosgate.cluster.dry_run import try_patched
from qosgate.cluster.reading import read_constraints, running_pods
from qosgate.commands.errors import CommandError
from qosgate.commands.inputs import Inputs
from qosgate.commands.policies import read_policy
from qosgate.engine.evaluate import evaluate
from qosgate.engine.facts import Snapshot
from qosgate.kube.namespace import Namespace
from qosgate.kube.running import RunningPod
from qosgate.kube.workloads import Workload
from qosgate.policy.matching import Policy
from qosgate.preview.scan import ClusterScan


def scan(
    inputs: Inputs, *, all_namespaces: bool = False, against: Path | None = None, dry_run: bool = False
) -> ClusterScan:
    async def work(client: Client) -> ClusterScan:
        result = await scan_pods(client, inputs, all_namespaces, other)
        if dry_run:
            await _add_dry_runs(client, inputs, result)
        return result

    if against and dry_run:
        raise CommandError("--dry-run tries only one policy. Pass the other as --policy instead of --against.")
    other = read_policy(against) if against else None
    return inputs.in_cluster(work)


async def scan_pods(
    client: Client,
    inputs: Inputs,
    all_namespaces: bool,
    against: Policy | None = None,
    on_pod: Callable[[Workload, RunningPod], None] = lambda *_: None,
) -> ClusterScan:
    namespace = "" if all_namespaces else inputs.namespace or client.default_namespace
    constraints = await read_constraints(client, [namespace])
    if not any(isinstance(each, Namespace) for each in constraints):
        raise CommandError(f"There is no namespace {namespace}.")
    if not (all_namespaces or inputs.namespace):
        inputs.note(f"Looking at namespace {namespace}. Pass -A to look at all of them.")
    policy, home = await inputs.policy_and_home(client)
    if against and home:
        against = against.excluding(home)
    result = ClusterScan(
        policy, Snapshot(constraints, await inputs.surroundings(client, [namespace])), datetime.now(UTC), against
    )
    with inputs.progress("Pods") as progress:
        async for workload, pod in running_pods(client, namespace, progress):
            result.add(workload)
            on_pod(workload, pod)
    return result


async def _add_dry_runs(client: Client, inputs: Inputs, result: ClusterScan) -> None:
    changing = [row.preview for row in result.rows if row.unpatched and row.preview.allowed]
    with inputs.progress("Dry runs") as progress:
        for done, preview in enumerate(changing):
            progress(done, len(changing))
            facts = result.snapshot.facts(preview.workload.namespace)
            decide = partial(evaluate, policy=result.policy, facts=facts, now=result.now)
            if finding := await try_patched(client, preview.workload, decide):
                preview.findings.append(finding)
