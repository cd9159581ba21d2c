"""qosgate report"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from qosgate.cli import options
from qosgate.cli.prometheus import with_prometheus
from qosgate.cli.terminal import finish, note, print_bytes, print_json, print_lines
from qosgate.client.access import Access
from qosgate.commands.errors import CommandError

if TYPE_CHECKING:
    from qosgate.usage.sources.prometheus import Endpoint

_WINDOW, _NOW = "7d", "0s"


@options.with_access
@with_prometheus
def report(
    endpoint: "Endpoint | None",
    access: Access,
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
    seconds: options.Seconds = options.SECONDS,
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
    from qosgate.usage.window import parse_duration, windows

    if sample:
        unused = {
            "--window": window != _WINDOW,
            "--until": until != _NOW,
            "--compare-to": compare_to,
            "--prometheus": endpoint is None or endpoint.address,
            "--namespace": namespace,
            "--policy": policy,
            "--policy-configmap": policy_configmap,
        }
        if given := [name for name, value in unused.items() if value]:
            raise CommandError(f"--sample has a cluster, a policy and a week of its own. Leave out {given[0]}.")
    try:
        spans = windows(window, until, compare_to)
        sizing = Sizing(cpu_headroom / 100, memory_headroom / 100, parse_duration(min_history))
    except (ValueError, OverflowError) as error:
        raise CommandError(f"{error}.") from None

    inputs = options.inputs(policy, policy_configmap, namespace, access)
    settings = ReportOptions(
        sizing, pool_label, team_label, None if core_price is None else Price(core_price, currency)
    )
    if sample:
        result = sample_report(settings)
    else:
        look = None if compare_to or until != _NOW else seconds
        result = report(inputs, endpoint, spans, settings, kubelet_seconds=look, all_namespaces=all_namespaces)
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
