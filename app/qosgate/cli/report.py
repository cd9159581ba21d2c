"""qosgate report"""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from qosgate.cli import options
from qosgate.cli.terminal import finish, note, print_bytes, print_json, print_lines
from qosgate.client.access import Access
from qosgate.commands.errors import CommandError

TOKEN_VARIABLE = "QOSGATE_PROMETHEUS_TOKEN"

_WINDOW, _NOW = "7d", "0s"


@options.with_access
def report(
    access: Access,
    prometheus: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Or a Service as NAMESPACE/NAME:PORT, or none.", show_default="the cluster's"),
    ] = None,
    window: Annotated[str, typer.Option(metavar="DURATION", help="How far to look back.")] = _WINDOW,
    until: Annotated[str, typer.Option(metavar="TIME", help="Where the window ends.", show_default="now")] = _NOW,
    compare_to: Annotated[str | None, typer.Option(metavar="TIME", help="Show before and after this moment.")] = None,
    cpu_headroom: Annotated[float, typer.Option(min=0, max=1000, metavar="PERCENT", help="Over the P95.")] = 20,
    memory_headroom: Annotated[float, typer.Option(min=0, max=1000, metavar="PERCENT", help="Over the peak.")] = 20,
    min_history: Annotated[str, typer.Option(metavar="DURATION", help="Needed for a recommendation.")] = "1d",
    core_price: Annotated[float | None, typer.Option(min=0, help="What a core costs you a month.")] = None,
    currency: Annotated[str, typer.Option(help="Of --core-price.")] = "USD",
    team_label: Annotated[str | None, typer.Option(help="The label to group by, rather than by namespace.")] = None,
    top: Annotated[int | None, typer.Option(min=0, help="List only this many containers in the text.")] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Show generated history, with no cluster.")] = False,
    pool_label: Annotated[str | None, typer.Option(help="The node label that names a pool.")] = None,
    prometheus_token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"A bearer token; or set {TOKEN_VARIABLE}.")
    ] = None,
    prometheus_header: Annotated[list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="Repeatable.")] = None,
    prometheus_ca: Annotated[Path | None, typer.Option(metavar="FILE", help="The CA to trust.")] = None,
    prometheus_selector: Annotated[str, typer.Option(metavar="MATCHERS", help='Such as cluster="prod".')] = "",
    prometheus_timeout: Annotated[float, typer.Option(min=0.1, metavar="SECONDS", help="For each query.")] = 120,
    output: Annotated[Literal["text", "json", "html", "csv"], typer.Option("--output", "-o")] = "text",
    namespace: options.OneNamespace = None,
    all_namespaces: options.AllNamespaces = False,
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    fail_on: options.FailOn = "changed",
) -> None:
    """Show who is throttled, what to request, what the autoscalers will do, and what it saves."""
    from qosgate.commands.report import report
    from qosgate.output.page import report_html
    from qosgate.output.report import report_text
    from qosgate.output.report_data import report_csv, report_json
    from qosgate.usage.report import Price, ReportOptions
    from qosgate.usage.sample import sample_report
    from qosgate.usage.sizing import Sizing
    from qosgate.usage.sources.prometheus import Endpoint, label_matchers
    from qosgate.usage.window import parse_duration, windows

    if sample:
        unused = {
            "--window": window != _WINDOW,
            "--until": until != _NOW,
            "--compare-to": compare_to,
            "--prometheus": prometheus,
            "--namespace": namespace,
            "--policy": policy,
            "--policy-configmap": policy_configmap,
        }
        if given := [name for name, value in unused.items() if value]:
            raise CommandError(f"--sample has a cluster, a policy and a week of its own. Leave out {given[0]}.")
    try:
        spans = windows(window, until, compare_to)
        sizing = Sizing(cpu_headroom / 100, memory_headroom / 100, parse_duration(min_history))
        headers = _headers(prometheus_header or [], prometheus_token_file)
        matchers = label_matchers(prometheus_selector)
        endpoint = Endpoint(*_address(prometheus), headers, prometheus_ca, matchers, prometheus_timeout)
    except (ValueError, OverflowError, OSError) as error:
        raise CommandError(f"{error}.") from None

    inputs = options.inputs(policy, policy_configmap, namespace, access)
    settings = ReportOptions(
        sizing, pool_label, team_label, None if core_price is None else Price(core_price, currency)
    )
    if sample:
        result = sample_report(settings)
    else:
        result = report(
            inputs, None if prometheus == "none" else endpoint, spans, settings, all_namespaces=all_namespaces
        )
    if compare_to and result.window is None:
        raise CommandError("--compare-to needs usage data. Pass --prometheus URL.")
    if output in ("html", "csv"):
        print_bytes((report_html if output == "html" else report_csv)(result).encode())
    elif output == "json":
        print_json(report_json(result))
    else:
        print_lines(report_text(result, top))
    for problem in result.problems:
        note(f"Prometheus: {problem}")
    finish([each.preview for each in result.workloads], "never" if sample else fail_on, unread=bool(result.problems))


def _address(text: str | None) -> tuple[str | None, str | None]:
    """A URL or a Service. No message repeats the text, which may hold a password."""
    if text is None or text == "none":
        return None, None
    if "@" in text:
        raise ValueError("Put credentials in --prometheus-header 'Authorization: Basic ...', not in the URL")
    if re.fullmatch(r"[a-z0-9-]+/(https?:)?[a-z0-9-]+:[a-z0-9-]+(/[\w-][\w.-]*)*/?", text):
        return None, text
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:[1-9][0-9]{0,4})?(/[^?#\s]*)?", text):
        raise ValueError(
            "--prometheus takes a URL such as https://prometheus.example.com/prefix, or NAMESPACE/NAME:PORT"
        )
    return text, None


def _headers(given: list[str], token_file: Path | None) -> dict[str, str]:
    token = (token_file.read_text("utf-8-sig") if token_file else os.environ.get(TOKEN_VARIABLE, "")).strip()
    headers, lines = {}, [f"Authorization: Bearer {token}"] if token else []
    for line in lines + given:
        # The value is left out of the message: it may be a secret.
        if not (header := re.fullmatch(r"([\w-]+):[ \t]*([ -~]*)", line, re.ASCII)):
            raise ValueError("Write a header as 'Name: value'. It and the token must each be one line of plain text")
        headers[header[1]] = header[2]
    return headers
