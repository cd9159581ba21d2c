"""qosgate report"""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import urlsplit

import typer

from qosgate.cli import options
from qosgate.cli.exits import fail, finish, note, print_json, print_lines

if TYPE_CHECKING:
    from qosgate.cluster.client import Client
    from qosgate.pods.running import Node, RunningPod
    from qosgate.pods.workloads import Workload
    from qosgate.usage.evidence import Evidence
    from qosgate.usage.history import History
    from qosgate.usage.prometheus import Endpoint
    from qosgate.usage.window import Window

TOKEN_VARIABLE = "QOSGATE_PROMETHEUS_TOKEN"


def report(
    prometheus: Annotated[str | None, typer.Option(metavar="URL", help="With its path prefix, if any.")] = None,
    window: Annotated[str, typer.Option(metavar="DURATION", help="How far to look back.")] = "7d",
    until: Annotated[str, typer.Option(metavar="TIME", help="Where the window ends.", show_default="now")] = "0s",
    compare_to: Annotated[str | None, typer.Option(metavar="TIME", help="Show before and after this moment.")] = None,
    cpu_headroom: Annotated[float, typer.Option(min=0, max=1000, metavar="PERCENT", help="Over the P95.")] = 20,
    memory_headroom: Annotated[float, typer.Option(min=0, max=1000, metavar="PERCENT", help="Over the peak.")] = 20,
    min_history: Annotated[str, typer.Option(metavar="DURATION", help="Needed for a recommendation.")] = "1d",
    core_price: Annotated[float | None, typer.Option(min=0, help="What a core costs you a month.")] = None,
    pool_label: Annotated[str | None, typer.Option(help="The node label that names a pool.")] = None,
    prometheus_token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"A bearer token; or set {TOKEN_VARIABLE}.")
    ] = None,
    prometheus_header: Annotated[list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="Repeatable.")] = None,
    prometheus_ca: Annotated[Path | None, typer.Option(metavar="FILE", help="The CA to trust.")] = None,
    prometheus_selector: Annotated[str, typer.Option(metavar="MATCHERS", help='Such as cluster="prod".')] = "",
    prometheus_timeout: Annotated[float, typer.Option(min=0.1, metavar="SECONDS", help="For each query.")] = 120,
    output: Annotated[Literal["text", "json", "html"], typer.Option("--output", "-o")] = "text",
    namespace: options.OneNamespace = None,
    all_namespaces: options.AllNamespaces = False,
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    fail_on: options.FailOn = "changed",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show who is throttled, what to request, what the autoscalers will do, and what it saves."""
    from qosgate.cli.inputs import Inputs
    from qosgate.cli.scan import take_survey
    from qosgate.reports.evidence import evidence_json, evidence_text
    from qosgate.reports.page import evidence_html
    from qosgate.usage.capacity import POOL_LABELS
    from qosgate.usage.evidence import gather_evidence
    from qosgate.usage.prometheus import Endpoint, label_matchers
    from qosgate.usage.sizing import Sizing
    from qosgate.usage.window import parse_duration, windows

    if compare_to and not prometheus:
        fail("--compare-to needs --prometheus")
    try:
        spans = windows(window, until, compare_to)
        sizing = Sizing(cpu_headroom / 100, memory_headroom / 100, parse_duration(min_history))
        headers = _headers(prometheus_header or [], prometheus_token_file)
        matchers = label_matchers(prometheus_selector)
        endpoint = (
            Endpoint(_url(prometheus), headers, prometheus_ca, matchers, prometheus_timeout) if prometheus else None
        )
    except (ValueError, OverflowError, OSError) as error:
        fail(str(error))

    async def work(client: "Client") -> "Evidence":
        pods: list[tuple[Workload, RunningPod]] = []
        survey = await take_survey(client, inputs, all_namespaces, on_pod=lambda *pair: pods.append(pair))
        # Whether a node can go depends on every namespace's pods.
        nodes = await _nodes(client) if all_namespaces else []
        histories = await _histories(endpoint, spans, pods) if endpoint else []
        pool_labels = [pool_label] if pool_label else POOL_LABELS
        return gather_evidence(survey, pods, nodes, histories, sizing, pool_labels, core_price)

    inputs = Inputs(policy, policy_configmap, namespace, kubeconfig, context)
    evidence = inputs.in_cluster(work)
    if output == "html":
        typer.echo(evidence_html(evidence).encode())
    elif output == "json":
        print_json(evidence_json(evidence, inputs.kubectl))
    else:
        print_lines(evidence_text(evidence))
    for problem in evidence.problems:
        note(f"Prometheus: {problem}")
    finish([each.preview for each in evidence.workloads], fail_on, unread=bool(evidence.problems))


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.port == 0:
        raise ValueError("--prometheus takes a URL such as https://prometheus.example.com/prefix")
    if "@" in parts.netloc:
        raise ValueError("put credentials in --prometheus-header 'Authorization: Basic ...', not in the URL")
    return text


def _headers(given: list[str], token_file: Path | None) -> dict[str, str]:
    token = (token_file.read_text("utf-8-sig") if token_file else os.environ.get(TOKEN_VARIABLE, "")).strip()
    headers = {}
    for line in [f"Authorization: Bearer {token}"] * bool(token) + given:
        # The value is left out of the message: it may be a secret.
        if not (header := re.fullmatch(r"([\w-]+):[ \t]*([ -~]*)", line, re.ASCII)):
            raise ValueError("a header must be 'Name: value', and it and the token must be one line of plain text")
        headers[header[1]] = header[2]
    return headers


async def _nodes(client: "Client") -> list["Node"]:
    from qosgate.cluster.client import ClusterError, Collection
    from qosgate.cluster.reading import read_all
    from qosgate.pods.running import Node

    try:
        return await read_all(client, Collection("v1", "nodes"), Node)
    except ClusterError as error:
        note(f"leaving out nodes and pools: {error}")
        return []


async def _histories(
    endpoint: "Endpoint", spans: list["Window"], pods: list[tuple["Workload", "RunningPod"]]
) -> list["History"]:
    from qosgate.cli.inputs import progress_bar
    from qosgate.usage.history import fetch_history
    from qosgate.usage.prometheus import UnreachableError, open_prometheus

    running: dict[str, dict[str, tuple[str, str]]] = {}
    for workload, pod in pods:
        running.setdefault(workload.namespace, {})[pod.metadata.name] = workload.kind, workload.name
    try:
        async with open_prometheus(endpoint) as prometheus:
            with progress_bar("Namespaces' history") as progress:
                return [await fetch_history(prometheus, span, running, progress) for span in spans]
    except (UnreachableError, OSError) as error:
        fail(f"cannot use Prometheus at {endpoint.url}: {error}")
