"""qosgate scan"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qosgate.cli import options
from qosgate.cli.exits import FINDINGS, fail, finish, note, print_json, print_lines

if TYPE_CHECKING:
    from qosgate.cli.inputs import Inputs
    from qosgate.cluster.client import Client
    from qosgate.pods.running import RunningPod
    from qosgate.pods.workloads import Workload
    from qosgate.policy.matching import Policy
    from qosgate.policy.survey import Survey


def scan(
    namespace: options.OneNamespace = None,
    all_namespaces: options.AllNamespaces = False,
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show whom this other policy would affect.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Also submit each would-be pod as a server-side dry run.")
    ] = False,
    output: options.TextOrJson = "text",
    fail_on: options.FailOn = "changed",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show what enforcing would do to the pods that run in a cluster. It changes nothing."""
    from qosgate.cli.inputs import Inputs
    from qosgate.cli.policy import read_policy
    from qosgate.reports.scan import comparison_text, scan_json, scan_text

    async def work(client: "Client") -> "Survey":
        survey = await take_survey(client, inputs, all_namespaces, other)
        if dry_run:
            await _add_dry_runs(client, survey)
        return survey

    if against and dry_run:
        fail("--dry-run tries one policy; pass the other as --policy instead of --against")
    inputs = Inputs(policy, policy_configmap, namespace, kubeconfig, context)
    other = read_policy(against) if against else None
    survey = inputs.in_cluster(work)
    if output == "json":
        print_json(scan_json(survey, inputs.kubectl))
    else:
        print_lines(comparison_text(survey) if against else scan_text(survey, inputs.kubectl))
    if against:
        raise typer.Exit(FINDINGS if fail_on != "never" and any(row.difference for row in survey.rows) else 0)
    finish([row.preview for row in survey.rows], fail_on)


async def take_survey(
    client: "Client",
    inputs: "Inputs",
    all_namespaces: bool,
    against: "Policy | None" = None,
    on_pod: Callable[["Workload", "RunningPod"], None] = lambda *_: None,
) -> "Survey":
    from datetime import UTC, datetime

    from qosgate.cli.inputs import progress_bar
    from qosgate.cluster.reading import read_constraints, running_pods
    from qosgate.pods.namespace import Namespace, Surroundings
    from qosgate.policy.survey import Survey

    namespace = "" if all_namespaces else inputs.namespace or client.default_namespace
    constraints = await read_constraints(client, [namespace])
    if not any(isinstance(each, Namespace) for each in constraints):
        fail(f"there is no namespace {namespace}")
    if not (all_namespaces or inputs.namespace):
        note(f"looking at namespace {namespace}; -A looks at all")
    policy, home = await inputs.policy_and_home(client)
    if against and home:
        against = against.excluding(home)
    survey = Survey(policy, Surroundings(constraints), datetime.now(UTC), against)
    with progress_bar("Pods") as progress:
        async for workload, pod in running_pods(client, namespace, progress):
            survey.add(workload)
            on_pod(workload, pod)
    return survey


async def _add_dry_runs(client: "Client", survey: "Survey") -> None:
    from qosgate.cli.inputs import progress_bar
    from qosgate.cluster.dry_run import try_patched
    from qosgate.policy.engine import evaluate

    changing = [row.preview for row in survey.rows if row.unpatched and row.preview.allowed]
    with progress_bar("Dry runs") as progress:
        for done, preview in enumerate(changing):
            progress(done, len(changing))
            facts = survey.surroundings.about(preview.workload.namespace)
            decide = partial(evaluate, policy=survey.policy, namespace=facts, now=survey.now)
            if finding := await try_patched(client, preview.workload, decide):
                preview.findings.append(finding)
